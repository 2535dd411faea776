"""What a method is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mklrun.base import Array, Spec
from mklrun.gram.bank import Bank
from mklrun.kernels.points import Points
from mklrun.methods.method import Method
from mklrun.methods.priors import Prior
from mklrun.problems.certificate import Answer, Solution
from mklrun.problems.losses import Loss
from mklrun.problems.problem import Problem, Subproblem
from mklrun.problems.sets import Point, WeightSet
from mklrun.problems.settling import settled
from mklrun.solvers.dispatch import Solver
from mklrun.solvers.limits import Limits
from mklrun.tasks.metrics import Error, Measure
from mklrun.tasks.task import Task


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The kernels and labels of the training rows, with all that a method needs to make problems of them."""

    bank: Bank
    task: Task
    targets: Array  # (outputs, n), of the outputs that share the kernel
    loss: Loss
    C: float
    intercept: bool
    solver: Solver
    limits: Limits
    balanced: bool = False
    seed: tuple[int, ...] = (0,)
    groups: Array | None = None
    feature_names: tuple[str, ...] = ()  # of the columns of the points
    start: Answer | None = None
    row_weights: Array | None = None  # multiply C: the bank's, times any that are stated for the classes
    metric: Measure = field(default_factory=Error)  # what a method that tunes itself goes by
    C_is_open: bool = False  # none is stated or tuned, so the method may estimate it
    only_ranks_C: bool = False  # the fit is on an inner fold, and serves to choose C alone
    cost_unit: float = 1.0  # the C that 1 stands for, given the units of the targets and of the rows' weights
    # Set if the kernels know these rows' labels or confounds: the bank again, as learned from some of the rows.
    relearn: Callable[[Array], Bank] | None = None

    def rng(self, purpose: int) -> np.random.Generator:
        """A random stream of this fit's own."""
        return np.random.default_rng([*self.seed, purpose])

    def restrict(self, rows: Array) -> "TrainingSet":
        """Some of the rows, with the same kernels."""
        groups, weights = (None if values is None else values[rows] for values in (self.groups, self.row_weights))
        part = replace(self, bank=self.bank.restrict(rows), targets=self.targets[:, rows], start=None)
        if self.relearn:
            part = replace(part, relearn=lambda some: self.learned_from(rows[some]).bank.restrict(rows))
        return replace(part, groups=groups, row_weights=weights)

    def of_first_target(self) -> "TrainingSet":
        """The same rows, with only the first of the targets."""
        return replace(self, targets=self.targets[:1])

    def learned_from(self, rows: Array) -> "TrainingSet":
        """All rows, with kernels that owe nothing to the labels or the confounds of any but these."""
        return replace(self, bank=self.relearn(rows), relearn=None) if self.relearn else self

    def problem(self, weights: WeightSet | None = None, bank: Bank | None = None) -> Problem:
        """The problem over a set of weights: by default, that of the plain sum of the kernels."""
        bank = bank or self.bank
        subproblems = tuple(
            Subproblem(self.loss, y, self.C * self.weights_for(y), self.intercept) for y in self.targets
        )
        return Problem(bank, subproblems, weights or Point(np.ones(bank.m)))

    def weights_for(self, y: Array) -> Array:
        """Each row's weight in the subproblem with these targets, (n,)."""
        weights = np.ones(len(y)) if self.row_weights is None else self.row_weights
        if not self.balanced:
            return weights
        return weights * weights.sum() / (2 * np.where(y > 0, weights[y > 0].sum(), weights[y < 0].sum()))

    def solve(self, problem: Problem, start: Answer | None = None) -> Solution:
        """The certified optimum."""
        return settled(problem, self.solver.solve(problem, start, self.limits), self.limits.tol)


@dataclass(frozen=True, eq=False)
class KernelMachine:
    """A predictor: `solution` weighs the kernels of `problem`, which need not be the training set's."""

    problem: Problem
    solution: Solution
    C: float | None
    stationarity: float | None = None  # set by methods whose optimum is local: they have no gap
    parameters: dict[str, float] | None = None  # what weights.csv shows, if not θ
    variance_shares: Array | None = None  # of the targets' variance, for each kernel, if the method estimates them
    prior: Prior | None = field(default=None, repr=False)
    resume: Answer | None = field(default=None, repr=False)  # a start for a neighbouring fit
    chosen: dict[str, Any] = field(default_factory=dict)  # what the method tuned for itself
    # If each of many targets has its own: (targets, m) and (targets,). `problem` is then the first target's, and the
    # solution has their mean θ.
    thetas: Array | None = field(default=None, repr=False)
    costs: Array | None = field(default=None, repr=False)

    def scores(self, whole: Bank, rows: Array) -> Array:
        """Decision values, (outputs, len(rows)), at some rows of the bank that the training set was restricted from."""
        bank, solution, V = self.problem.bank, self.solution, self.solution.coefficients
        if bank.store is whole.store and bank.ranks is not None:  # their vectors are held already
            cross = replace(bank, rows=whole.rows[rows])
            return cross.apply_to_each(solution.theta, V) + solution.intercepts[:, None]
        if bank.store is whole.store and (cache := bank.store.combined) and cache.spans(bank, solution.theta):
            scores = [cache.at_all_points(bank.rows, v)[whole.rows[rows]] for v in V]
            return np.array(scores) + solution.intercepts[:, None]
        used, support = solution.theta != 0, np.flatnonzero(solution.V.any(axis=0))
        cross = Bank.across(bank.select(used).kernels, whole.points[rows], bank.points[support], bank.budget)
        return cross.apply_to_each(solution.theta[used], V[:, support]) + solution.intercepts[:, None]


class Learner(Method):
    """A method that is more than a set of weights."""

    def learn(self, training: TrainingSet) -> KernelMachine:
        """One kernel machine for all of the training set's outputs."""
        raise NotImplementedError


class BaselineModel(Spec):
    """A predictor that is no kernel machine. Its fields are what a saved model holds."""

    type: str

    def scores(self, X: Array) -> Array:
        """Decision values, (outputs, n), for its `inputs`."""
        raise NotImplementedError

    @staticmethod
    def inputs(points: Points) -> Array:
        """What it reads of some rows, (n, d)."""
        return points.X

    def scores_of(self, points: Points) -> Array:
        """Their decision values, (outputs, n)."""
        return self.scores(self.inputs(points))

    @property
    def chosen(self) -> dict[str, Any]:
        """What was tuned."""
        return {}

    @property
    def feature_weights(self) -> Array | None:
        """(outputs, d), if it is linear."""
        return None

    @property
    def converged(self) -> bool:
        """Whether its own solver reached its tolerance."""
        return True

    @property
    def remark(self) -> str:
        """What results.csv should say of it."""
        return ""


class Baseline(Method):
    """A method that uses no kernel, no loss and no C."""

    uses_base_kernels = False
    uses_loss = False
    ignores_approximation = True

    @property
    def sets_C(self) -> bool:
        return True

    def learn(self, training: TrainingSet) -> BaselineModel:
        """The fitted model."""
        raise NotImplementedError
