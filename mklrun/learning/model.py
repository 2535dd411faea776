"""A fitted predictor with its preprocessing, and its form as plain data."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from mklrun.base import Array, by_type
from mklrun.data.encoding import Encoder
from mklrun.gram.bank import Bank
from mklrun.gram.nystrom import is_approximate, on_landmarks
from mklrun.kernels.families import FAMILIES
from mklrun.kernels.kernel import Kernel
from mklrun.kernels.learned import LEARNED_FAMILIES
from mklrun.kernels.points import MatrixRows, Points
from mklrun.learning.fit import Fit
from mklrun.learning.training import Sample
from mklrun.machine import Budget


@dataclass(frozen=True, eq=False)
class Expansion:
    """f_c(x) = Σ_i V[c, i] Σ_t θ_t k_t(x, support_i) + intercepts[c]. V[t, c, i] gives each kernel its own."""

    kernels: list[Kernel]
    theta: Array
    V: Array
    intercepts: Array

    def scores(self, bank: Bank) -> Array:
        if self.V.ndim == 2:
            return np.array([bank.apply(self.theta, v) for v in self.V]) + self.intercepts[:, None]
        out = np.zeros((len(self.intercepts), bank.n))
        for t, V in enumerate(self.V):
            out += [bank.select(slice(t, t + 1)).apply(self.theta[t : t + 1], v) for v in V]
        return out + self.intercepts[:, None]


@dataclass(frozen=True, eq=False)
class Model:
    encoder: Encoder
    support: Points
    expansions: list[Expansion]
    about: dict[str, Any] = field(default_factory=dict)  # the classes, and what reading a new file needs

    @classmethod
    def of(cls, fit: Fit, encoder: Encoder, about: dict[str, Any] | None = None) -> "Model":
        rows, expansions = (_on_landmarks if is_approximate(fit.parts[0].problem.bank) else _on_support)(fit)
        points = fit.parts[0].problem.bank.points
        support = points if rows.all() else points[rows]
        # Of a precomputed kernel, only which columns are support vectors is kept, and how many there were.
        stubs = {
            key: MatrixRows(np.empty((0, rows.matrix.shape[1])), rows.index, rows.diagonal)
            for key, rows in support.matrices.items()
        }
        return cls(encoder, Points(support.X, support.text, stubs, support.absent), expansions, about or {})

    def scores(self, sample: Sample, budget: Budget) -> Array:
        """Decision values, with a row for each task."""
        n = len(sample.features)
        out = np.empty((sum(len(expansion.intercepts) for expansion in self.expansions), n))
        batch = max(256, budget.stored_entries // (4 * max(self.support.X.shape[1], 1000)))
        for start in range(0, n, batch):
            rows = np.arange(start, min(start + batch, n))
            points = sample[rows].points(self.encoder)
            out[:, rows] = np.vstack(
                [e.scores(Bank.across(e.kernels, points, self.support, budget)) for e in self.expansions]
            )
        return out

    def to_plain(self) -> dict[str, Any]:
        """Nested dicts, lists, numbers, text and numeric arrays."""
        support = self.support
        read = np.unique(np.concatenate([np.arange(0), *(k.columns for e in self.expansions for k in e.kernels)]))
        return {
            "about": self.about,
            "encoder": vars(self.encoder),
            "X": support.X if len(read) == support.X.shape[1] else support.X[:, read],  # the columns that are read
            "columns": read,
            "width": support.X.shape[1],
            "text": {name: column.tolist() for name, column in support.text.items()},
            "absent": support.absent,
            "matrices": {
                key: [rows.matrix.shape[1], rows.index, rows.diagonal] for key, rows in support.matrices.items()
            },
            "expansions": [
                vars(e) | {"kernels": [_kernel_to_plain(k, support.X.shape[1]) for k in e.kernels]}
                for e in self.expansions
            ],
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Model":
        families: TypeAdapter[Any] = TypeAdapter(by_type((*FAMILIES, *LEARNED_FAMILIES)))
        every, X = np.arange(plain["width"]), np.zeros((len(plain["X"]), plain["width"]), order="F")
        X[:, plain["columns"]] = plain["X"]

        def kernel(stored: dict[str, Any]) -> Kernel:
            columns = every if stored["columns"] is None else every[np.array(stored["columns"], dtype=int)]
            family = families.validate_python(stored["family"])
            return Kernel(stored["name"], family, columns, stored["scale"], stored["unit_diagonal"], stored.get("view"))

        text = {name: np.array(column, dtype=object) for name, column in plain["text"].items()}
        matrices = {key: MatrixRows(np.empty((0, width)), *rest) for key, (width, *rest) in plain["matrices"].items()}
        expansions = [
            Expansion(**stored | {"kernels": list(map(kernel, stored["kernels"]))}) for stored in plain["expansions"]
        ]
        for e in expansions:
            shape = len(e.kernels), len(e.intercepts), len(plain["X"])
            if e.V.shape not in (shape, shape[1:]) or len(e.theta) != len(e.kernels):
                raise ValueError("its arrays do not fit each other")
        return cls(
            Encoder(**plain["encoder"]), Points(X, text, matrices, plain.get("absent", {})), expansions, plain["about"]
        )


def _on_support(fit: Fit) -> tuple[Array, list[Expansion]]:
    """Which training rows the model keeps, and its expansions on them."""
    rows: Array = np.count_nonzero(np.vstack([part.solution.V for part in fit.parts]), axis=0) > 0
    rows[0] |= not rows.any()
    expansions = []
    for part in fit.parts:
        solution, used = part.solution, part.solution.theta != 0
        kernels = part.problem.bank.select(used).kernels
        expansions.append(Expansion(kernels, solution.theta[used], solution.V[:, rows], solution.intercepts))
    return rows, expansions


def _on_landmarks(fit: Fit) -> tuple[Array, list[Expansion]]:
    """A fit of approximate kernels is an expansion of each exact kernel on its own landmarks."""
    terms = [on_landmarks(part.problem.bank.select(part.solution.theta != 0), part.solution.V) for part in fit.parts]
    rows = np.zeros(fit.parts[0].problem.bank.n, dtype=bool)
    rows[np.concatenate([landmarks for own in terms for _, landmarks, _ in own] or [np.arange(1)])] = True
    position, expansions = np.cumsum(rows) - 1, []
    for part, own in zip(fit.parts, terms, strict=True):
        theta, intercepts = part.solution.theta, part.solution.intercepts
        V = np.zeros((len(own), len(intercepts), rows.sum()))
        for t, (_, landmarks, coefficients) in enumerate(own):
            V[t][:, position[landmarks]] = coefficients
        expansions.append(Expansion([kernel for kernel, _, _ in own], theta[theta != 0], V, intercepts))
    return rows, expansions


def _kernel_to_plain(kernel: Kernel, width: int) -> dict[str, Any]:
    whole = np.array_equal(kernel.columns, np.arange(width))
    return {
        "name": kernel.name,
        "family": kernel.family.model_dump(),
        "columns": None if whole else kernel.columns.tolist(),
        "scale": kernel.scale,
        "unit_diagonal": kernel.unit_diagonal,
        "view": kernel.view,
    }
