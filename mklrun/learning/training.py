"""One set of training rows with its kernels, and the fits made on it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mklrun.base import Array
from mklrun.data.encoding import Encoder, Scaling
from mklrun.data.features import Features
from mklrun.gram.bank import Bank
from mklrun.gram.nystrom import Approximated, Approximation
from mklrun.kernels.entries import Recipe, learn_kernels
from mklrun.kernels.points import MatrixRows, Points
from mklrun.learning.fit import Fit
from mklrun.learning.options import CrossValidated, Setting
from mklrun.machine import Budget
from mklrun.methods.job import Job
from mklrun.methods.linear import learn
from mklrun.methods.selection import cross_validate
from mklrun.problems.certificate import Answer
from mklrun.problems.constraints import Constraint, Method
from mklrun.solvers.dispatch import Solver, SolverOptions


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows as they were read: features, rows of precomputed kernels, and class codes or targets."""

    features: Features
    matrices: dict[str, MatrixRows] = field(default_factory=dict)
    y: Array | None = None
    groups: Array | None = None

    def __getitem__(self, rows: Array) -> "Sample":
        if np.array_equal(rows, np.arange(len(self.features))):
            return self
        y, groups = (None if values is None else values[rows] for values in (self.y, self.groups))
        return Sample(self.features[rows], {key: matrix[rows] for key, matrix in self.matrices.items()}, y, groups)

    def points(self, encoder: Encoder) -> Points:
        return Points(*encoder.encode(self.features), self.matrices, self.features.absent)


class Training:
    """Scaling, widths and normalisation are learned from `calibration` if it is given, and else from `sample`."""

    def __init__(
        self,
        sample: Sample,
        classes: int,
        recipes: Sequence[Recipe],
        scaling: Scaling,
        options: SolverOptions,
        budget: Budget,
        seed: tuple[int, ...],
        calibration: Sample | None = None,
        approximation: Approximation | None = None,
        row_weights: Array | None = None,
    ) -> None:
        self.y, self.groups, self.classes, self.seed = sample.y, sample.groups, classes, seed
        self.encoder = Encoder.learn((calibration or sample).features, scaling)
        points = sample.points(self.encoder)
        kernels = learn_kernels(
            recipes, calibration.points(self.encoder) if calibration else points, self.encoder.layout()
        )
        self.exact = self.bank = Bank.of(kernels, points, budget)  # `bank` is what the latest fit used
        self.approximation, self.row_weights = approximation, row_weights
        self.approximated: Approximated | None = None
        self.solver = Solver(options)
        self._starts: dict[Hashable, tuple[int, Answer]] = {}

    @cached_property
    def targets(self) -> Array:
        """A row for each task: the regression target, the second of two classes, or each class against the rest."""
        assert self.y is not None
        if not self.classes:
            return self.y[None].astype(float)
        return np.where(self.y == np.arange(self.classes)[int(self.classes == 2) :, None], 1.0, -1.0)

    def job(self, setting: Setting, m: int) -> Job:
        return Job(
            self.bank.select(slice(m)),
            self.targets,
            setting.loss,
            setting.stated_C(self.bank.n) or 1.0,
            setting.intercept,
            self.solver,
            self.solver.limits(),
            setting.balanced,
            self.seed,
            self.groups,
            self.encoder.column_names,
            row_weights=self.row_weights,
        )

    def prepare(self, method: Method, setting: Setting, m: int) -> Approximated | None:
        """Point `bank` at the kernels for this fit, and return their approximation if they are one."""
        options, self.bank = self.approximation, self.exact
        if not (options and method.uses_base_kernels):
            return None
        view, ridge = self.exact, None
        if options.epsilon:  # K_θ - K̂_θ ⪯ (ε/C) I, which gives ‖α̂ - α‖ <= ε‖α‖ in ridge regression
            view, total = self.exact.select(slice(m)), float(m)
            if isinstance(method, Constraint) and method.type != "alignment":
                total = method.feasible_set(m, view.traces / view.n).support(np.ones(m))  # the largest Σθ
            C = max(setting.C.cv) if isinstance(setting.C, CrossValidated) else setting.stated_C(view.n) or 1.0
            ridge = options.epsilon / (C * (total if 0 < total < np.inf else m))
        if not self.approximated or (self.approximated.ridge, self.approximated.exact.m) != (ridge, view.m):
            self.approximated = None  # so that two sets of features are not held at once
            self.solver.forget()
            self.approximated = Approximated(view, options, ridge, self.seed)
        self.bank = self.approximated.bank
        return self.approximated

    def fit(self, method: Method, setting: Setting, m: int) -> Fit:
        self.prepare(method, setting, m)
        job, remark = self.job(setting, m), ""
        if isinstance(setting.C, CrossValidated):
            costs = sorted(setting.C.cv)
            errors, unconverged = cross_validate(method, job, costs, setting.C.folds, setting.shared)
            job = replace(job, C=costs[int(errors.argmin())], limits=self.solver.limits())
            remark = f"{unconverged} of the fits that chose C did not converge" if unconverged else ""
        parts = []
        for group, targets in enumerate([job.targets] if setting.shared else job.targets[:, None]):
            key = (repr(method), replace(setting, C=None, lambda_=None), group)
            size, start = self._starts.pop(key, (0, None))  # the last fit: at the previous m, or the previous C
            parts.append(learn(method, replace(job, targets=targets, start=start if size <= m else None)))
            if resume := parts[-1].resume:
                self._starts[key] = m, resume
        return Fit(parts, remark)
