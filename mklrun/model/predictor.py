"""A fitted predictor with its preprocessing, and its form as plain data."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from mklrun.base import Array, InputError, by_type
from mklrun.base.machine import Budget
from mklrun.gram.bank import Bank
from mklrun.gram.nystrom import is_approximate, on_landmarks
from mklrun.io.numbers import columns_of, dense, from_plain, row_blocks, to_plain
from mklrun.io.sparse import Sparse
from mklrun.kernels.families import FAMILIES, FromDistances, Precomputed
from mklrun.kernels.kernel import BaseKernel, Centre
from mklrun.kernels.learned import LEARNED_FAMILIES
from mklrun.kernels.points import MatrixRows, Points
from mklrun.methods.base import BaselineModel, KernelMachine
from mklrun.methods.baselines import BASELINE_MODELS
from mklrun.model.sample import Pattern, Sample
from mklrun.preprocess.encoding import Encoder
from mklrun.preprocess.preprocessor import Preprocessor
from mklrun.tasks.link import Link
from mklrun.tasks.predictions import Predictions
from mklrun.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Expansion:
    """f_c(x) = Σ_i V[c, i] Σ_t θ_t k_t(x, support_i) + intercepts[c]. V[t, c, i] gives each kernel its own.

    θ[t, c] gives each output its own weights.
    """

    kernels: list[BaseKernel]
    theta: Array
    V: Array
    intercepts: Array

    def scores(self, bank: Bank) -> Array:
        """(outputs, n), from a bank of n rows by the support rows."""
        if self.V.ndim == 2 and self.theta.ndim == 1:
            return bank.apply_to_each(self.theta, self.V) + self.intercepts[:, None]
        out = np.zeros((len(self.intercepts), bank.n))
        for t, weights in enumerate(self.theta):
            part = bank.select(slice(t, t + 1)).apply_to_each(np.ones(1), self.V[t] if self.V.ndim == 3 else self.V)
            part *= np.c_[weights]
            out += part
        out += self.intercepts[:, None]
        return out


@dataclass(frozen=True, eq=False)
class Coverage:
    """Which rows a predictor is for, by which of the `views` they lack, and the predictors for other rows."""

    views: list[str]
    patterns: list[Pattern]
    refits: dict[Pattern, "Predictor"]


@dataclass(frozen=True, eq=False)
class Predictor:
    """The one way to score rows, whether it was just fitted or read from a file."""

    task: Task
    preprocessor: Preprocessor
    support: Points
    expansions: list[Expansion]
    baseline: BaselineModel | None = None  # in place of the expansions
    link: Link | None = None
    coverage: Coverage | None = None  # without one, it is for every row

    @classmethod
    def of(
        cls,
        task: Task,
        preprocessor: Preprocessor,
        machines: list[KernelMachine],
        baseline: BaselineModel | None,
        coverage: Coverage | None = None,
    ) -> "Predictor":
        """The predictor of fitted machines, which keeps only the rows that they need; or that of a baseline."""
        if baseline:
            no_rows = Points(np.empty((0, len(preprocessor.column_names))))
            return cls(task, preprocessor, no_rows, [], baseline, coverage=coverage)
        bank = machines[0].problem.bank
        rows, expansions = _on_landmarks(machines) if is_approximate(bank) else _on_support(machines)
        points = bank.points
        support = points if rows.all() else points[rows]
        # A centre reads every training row, and a refit has other support vectors.
        if any(kernel.centre for e in expansions for kernel in e.kernels) or (coverage and coverage.refits):
            support = bank.store.context.left
            expansions = [replace(e, V=_spread(e.V, bank.rows[rows], len(support))) for e in expansions]
        # Of a precomputed kernel, only which columns are support vectors is kept, and how many there were.
        stubs = {
            key: MatrixRows(np.empty((0, rows.matrix.shape[1])), rows.index, rows.diagonal)
            for key, rows in support.matrices.items()
        }
        return cls(task, preprocessor, replace(support, matrices=stubs, weights=None), expansions, coverage=coverage)

    @property
    def encoder(self) -> Encoder:
        """What it knows of the training features as they were read."""
        return self.preprocessor.encoder

    def predict(self, sample: Sample, budget: Budget) -> Predictions:
        """The sample's scores, with probabilities if the model has any."""
        parts, positions = [], []
        for predictor, rows in self._by_pattern(sample):
            scores, link = predictor._scores(sample[rows], budget), self.link and (predictor.link or self.link)
            parts.append(Predictions(self.task, scores, link.probabilities(scores) if link else None))
            positions.append(rows)
        return parts[0] if len(parts) == 1 else Predictions.joined(parts)[np.argsort(np.concatenate(positions))]

    def _by_pattern(self, sample: Sample) -> Iterator[tuple["Predictor", Array]]:
        """The predictors for the sample, each with its rows."""
        if not (self.coverage and sample.features.absent and len(sample)):
            yield self, np.arange(len(sample))
            return
        predictors = dict.fromkeys(self.coverage.patterns, self) | self.coverage.refits
        rows: dict[Predictor, list[int]] = {}
        for row, pattern in enumerate(sample.patterns(self.coverage.views)):
            if pattern not in predictors:
                raise InputError(
                    f"row {row + 1} lacks {' and '.join(pattern)}, and the model has no fit for such rows. Leave them "
                    "out with `--join inner`, fit a study without what they lack, or make them its `test_path`."
                )
            rows.setdefault(predictors[pattern], []).append(row)
        yield from ((predictor, np.array(listed)) for predictor, listed in rows.items())

    def _scores(self, sample: Sample, budget: Budget) -> Array:
        n = len(sample)
        if self.baseline:
            return self.baseline.scores_of(sample.points(self.preprocessor)) if n else np.empty((1, 0))
        out = np.empty((sum(len(expansion.intercepts) for expansion in self.expansions), n))
        batch = max(256, budget.stored_entries // (4 * max(self.support.width, 1000)))
        for start in range(0, n, batch):
            rows = np.arange(start, min(start + batch, n))
            points = sample[rows].points(self.preprocessor)
            out[:, rows] = np.vstack(
                [e.scores(Bank.across(e.kernels, points, self.support, budget)) for e in self.expansions]
            )
        return out

    def in_support(self, sample: Sample) -> Array:
        """Whether each row equals a support row in all the features that the kernels read, or in their matrices."""
        read, texts = self._read_columns(), self.support.text

        def contents(points: Points) -> list[tuple[Any, ...]]:
            rows = itertools.chain.from_iterable(row_blocks(columns_of(points.numbers, read)))
            digests = (hashlib.sha256(row.tobytes()).digest() for row in rows)
            return list(zip(digests, *(points.text[name] for name in texts), strict=True))

        if len(read) or texts:
            support, points = set(contents(self.support)), sample.points(self.preprocessor)
            return np.array([row in support for row in contents(points)])
        same = np.full((len(sample), len(self.support)), bool(self.support.matrices))
        for key, kept in self.support.matrices.items():  # k(x, z) = k(z, z) all but says that x is z
            new = sample.matrices[key]
            same &= np.isclose(new.matrix[np.ix_(new.index, kept.index)], kept.diagonal, rtol=1e-12, atol=0)
        return np.count_nonzero(same, axis=1) > 0

    def read_features(self) -> set[str]:
        """The features that the scores can depend on."""
        if self.baseline:
            return self.preprocessor.sources(np.arange(self.support.width))
        names = self.preprocessor.sources(self._read_columns())
        return names.union(self.support.text, *(refit.read_features() for refit in self._refits))

    @property
    def _refits(self) -> list["Predictor"]:
        return list(self.coverage.refits.values()) if self.coverage else []

    def usual_gaps(self) -> dict[str, float]:
        """The share of training rows that lack each feature, or 1 for a feature whose values make no difference."""
        idle = (self.encoder.kinds.keys() - self.read_features()) | self.encoder.constant_features()
        return self.encoder.missing | dict.fromkeys(idle, 1.0)

    def nonzero_shares(self) -> dict[str, float]:
        """For the numeric features whose values it keeps, the share of support vectors that were not zero there."""
        if self.baseline or (zeros := self.preprocessor.zeros()) is None:
            return {}
        numbers, read = self.support.numbers, replace(self, coverage=None).read_features()
        names = self.encoder.numeric_names
        if isinstance(numbers, Sparse):
            shares = (numbers.stored != 0).sum(axis=0) / len(numbers)
            shares[-numbers.offset / numbers.spread != zeros] = np.nan  # centring has filled their zeros
        else:
            shares = (dense(numbers)[:, : len(names)] != zeros).mean(axis=0)
        return {name: share for name, share in zip(names, shares.tolist(), strict=True) if name in read}

    def read_matrices(self) -> set[str]:
        """The keys of the precomputed matrices that the scores depend on."""
        expansions = [expansion for predictor in (self, *self._refits) for expansion in predictor.expansions]
        families: list[Any] = [kernel.family for expansion in expansions for kernel in expansion.kernels]
        for family in families:  # it grows, since a term may have terms
            families += [term.family for term in getattr(family, "terms", ())]
        return {family.path for family in families if isinstance(family, Precomputed | FromDistances)}

    def _read_columns(self) -> Array:
        return np.unique(np.concatenate([np.arange(0), *(k.columns for e in self.expansions for k in e.kernels)]))

    def to_plain(self) -> dict[str, Any]:
        """Nested dicts, lists, numbers, text and numeric arrays."""
        support, read = self.support, self._read_columns()
        return {
            "baseline": self.baseline and self.baseline.model_dump(),
            "link": self.link and self.link.model_dump(exclude_unset=True),
            "preprocessor": self.preprocessor.to_plain(),
            "X": to_plain(columns_of(support.numbers, read)),  # the columns that are read
            "columns": read,
            "width": support.width,
            "text": {name: column.tolist() for name, column in support.text.items()},
            "absent": support.absent,
            "confounds": support.confounds,
            "matrices": {
                key: [rows.matrix.shape[1], rows.index, rows.diagonal] for key, rows in support.matrices.items()
            },
            "coverage": self.coverage and _coverage_to_plain(self.coverage),
            "expansions": [
                vars(e) | {"kernels": [_kernel_to_plain(k, support.width) for k in e.kernels]} for e in self.expansions
            ],
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any], task: Task, extensions: Sequence[type] = ()) -> "Predictor":
        """The inverse of `to_plain`."""
        families: TypeAdapter[Any] = TypeAdapter(by_type((*FAMILIES, *LEARNED_FAMILIES)))
        every, X = np.arange(plain["width"]), from_plain(plain["X"], plain["columns"], plain["width"])

        text = {name: np.array(column, dtype=object) for name, column in plain["text"].items()}
        matrices = {key: MatrixRows(np.empty((0, width)), *rest) for key, (width, *rest) in plain["matrices"].items()}
        support = Points(X, text, matrices, plain["absent"], confounds=plain["confounds"])

        def kernel(stored: dict[str, Any]) -> BaseKernel:
            columns = every if stored["columns"] is None else every[np.array(stored["columns"], dtype=int)]
            family, centre = families.validate_python(stored["family"], context=extensions), None
            if "centre" in stored:
                shares, means = stored["centre"].reshape(2, -1, len(support))
                support.means[centre := Centre(support, shares, stored["centred_unit_diagonal"])] = means.T
            options = stored["scale"], stored["unit_diagonal"], stored["view"], centre
            return BaseKernel(stored["name"], family, columns, *options)

        expansions = [
            Expansion(**stored | {"kernels": list(map(kernel, stored["kernels"]))}) for stored in plain["expansions"]
        ]
        for e in expansions:
            shape = len(e.kernels), len(e.intercepts), len(X)
            if e.V.shape not in (shape, shape[1:]) or len(e.theta) != len(e.kernels):
                raise ValueError("its arrays do not fit each other")
        baseline = plain["baseline"] and TypeAdapter(by_type(BASELINE_MODELS)).validate_python(plain["baseline"])
        link = None if plain["link"] is None else Link(**plain["link"])
        if coverage := plain["coverage"]:
            refits = {tuple(pattern): cls.from_plain(refit, task, extensions) for pattern, refit in coverage["refits"]}
            coverage = Coverage(coverage["views"], list(map(tuple, coverage["own"])), refits)
        return cls(task, Preprocessor.from_plain(plain["preprocessor"]), support, expansions, baseline, link, coverage)


def _spread(V: Array, rows: Array, n: int) -> Array:
    """Coefficients of some rows as those of all n."""
    out = np.zeros((*V.shape[:-1], n))
    out[..., rows] = V
    return out


def _on_support(machines: list[KernelMachine]) -> tuple[Array, list[Expansion]]:
    """Which training rows the model keeps, and its expansions on them."""
    rows: Array = np.logical_or.reduce([machine.solution.V.any(axis=0) for machine in machines])
    rows[0] |= not rows.any()
    expansions = []
    for machine in machines:
        solution, used = machine.solution, machine.solution.theta != 0
        kernels = machine.problem.bank.select(used).kernels
        theta = solution.theta if machine.thetas is None else machine.thetas.T
        V = solution.coefficients if rows.all() else solution.coefficients[:, rows]
        expansions.append(Expansion(kernels, theta[used], V, solution.intercepts))
    return rows, expansions


def _on_landmarks(machines: list[KernelMachine]) -> tuple[Array, list[Expansion]]:
    """A fit of approximate kernels is an expansion of each exact kernel on its own landmarks."""
    terms = [
        on_landmarks(machine.problem.bank.select(machine.solution.theta != 0), machine.solution.coefficients)
        for machine in machines
    ]
    rows = np.zeros(machines[0].problem.bank.n, dtype=bool)
    rows[np.concatenate([landmarks for parts in terms for _, landmarks, _ in parts] or [np.arange(1)])] = True
    position, expansions = np.cumsum(rows) - 1, []
    for machine, parts in zip(machines, terms, strict=True):
        theta, intercepts = machine.solution.theta, machine.solution.intercepts
        V = np.zeros((len(parts), len(intercepts), rows.sum()))
        for t, (_, landmarks, coefficients) in enumerate(parts):
            V[t][:, position[landmarks]] = coefficients
        expansions.append(Expansion([kernel for kernel, _, _ in parts], theta[theta != 0], V, intercepts))
    return rows, expansions


def _coverage_to_plain(coverage: Coverage) -> dict[str, Any]:
    refits = [[list(pattern), refit.to_plain()] for pattern, refit in coverage.refits.items()]
    return {"views": coverage.views, "own": list(map(list, coverage.patterns)), "refits": refits}


def _kernel_to_plain(kernel: BaseKernel, width: int) -> dict[str, Any]:
    whole, centre = np.array_equal(kernel.columns, np.arange(width)), kernel.centre
    return {
        "name": kernel.name,
        "family": kernel.family.model_dump(),
        "columns": None if whole else kernel.columns.tolist(),
        "scale": kernel.scale,
        "unit_diagonal": kernel.unit_diagonal,
        "view": kernel.view,
        **({"centre": np.array([centre.shares, centre.rows.means[centre].T])} if centre else {}),
        "centred_unit_diagonal": bool(centre and centre.unit_diagonal),
    }
