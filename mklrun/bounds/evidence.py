"""What a bound may know about a fit, and the shape of its answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from mklrun.base import Array
from mklrun.bounds.diagnostics import Diagnostics
from mklrun.problems.certificate import Solution
from mklrun.problems.constraints import Constraint, Method
from mklrun.problems.problem import Problem
from mklrun.problems.sets import NormBall, Point, SignedTrace, WeightSet, norm
from mklrun.solvers.dispatch import Solver

Standing = Literal["certified", "plug-in", "estimate", "rate only"]


class Inapplicable(Exception):
    """A bound's assumption is not met. The message says which."""


@dataclass(frozen=True)
class Value:
    """A bound is the sum of its three parts."""

    standing: Standing
    empirical: float | None
    complexity: float
    confidence: float = 0.0
    note: str = ""

    @property
    def total(self) -> float | None:
        return None if self.empirical is None else self.empirical + self.complexity + self.confidence

    def unless(self, flaw: str) -> "Value":
        return replace(self, standing="plug-in", note=f"not certified: {flaw}") if flaw else self


@dataclass(frozen=True, eq=False)
class Prior:
    """A PAC-Bayes prior: a predictor fitted on `rows` alone, and the feature map's kernel weights `nu`."""

    rows: Array
    nu: Array
    theta: Array
    v: Array  # zero outside `rows`
    intercept: float


@dataclass(frozen=True, eq=False)
class Evidence:
    """One fit. With more than two classes, `problem` and `solution` are those of the first class."""

    method: Method
    problem: Problem
    solution: Solution
    solver: Solver
    diagnostics: Diagnostics
    prior: Callable[[], Prior]
    delta: float
    binary: bool
    linear: bool  # the kernel is a weighted sum of the base kernels
    test_errors: tuple[int, int]  # mistakes, and test rows
    tuned_C: bool = False
    sweeping: bool = False
    forced: bool = False  # compute it whatever it costs
    frugal: bool = False  # unless forced, compute nothing costly
    target_range: float | None = None
    largest_target: float = 0.0  # over the test rows too
    dependence: str = ""  # how the kernels depend on the training rows, if they do
    sampling: str = ""  # why the training or test rows are not independent draws, if they are not

    @property
    def n(self) -> int:
        return self.problem.bank.n

    @property
    def m(self) -> int:
        return self.problem.bank.m

    @property
    def theta(self) -> Array:
        return self.solution.theta

    @property
    def margins(self) -> Array:
        return self.problem.tasks[0].y * self.solution.scores[0]

    @property
    def b(self) -> float:
        return float(self.solution.intercepts[0])

    @property
    def radius(self) -> float:
        """R: the longest training row under any one kernel."""
        return math.sqrt(self.problem.bank.squared_radii.max())

    @cached_property
    def weight_class(self) -> WeightSet | None:
        """A set chosen before the data that holds θ, or None where only a multiple of the simplex is."""
        if not isinstance(self.method, Constraint) or self.method.type == "trace":
            return None
        return self.method.feasible_set(self.m, np.ones(self.m))

    @property
    def fixed_weights(self) -> bool:
        return isinstance(self.weight_class, Point)

    @property
    def p(self) -> float:
        """The norm in which the constraint measures θ."""
        return self.weight_class.p if isinstance(self.weight_class, NormBall) else 1.0

    def length(self, p: float) -> float:
        """Λ: the predictor's norm once θ is scaled to ‖θ‖_p = 1."""
        return math.sqrt(self.solution.aKa * norm(self.theta, p))

    def require(self, condition: object, reason: str) -> None:
        if not condition:
            raise Inapplicable(reason)

    def require_combination(self) -> None:
        self.require(self.linear, "it covers weighted sums of the base kernels only")
        self.require(not isinstance(self.problem.theta_set, SignedTrace), "it needs weights that are not negative")

    def require_classifier(self) -> None:
        self.require(not self.problem.loss.regression, "it is for classifiers")
        self.require(self.binary, "it is for two classes")
        self.require_combination()

    def require_optimum(self) -> None:
        self.require(isinstance(self.method, Constraint), "it holds for the SVM's own optimum")

    def afford(self, work: float, what: str) -> None:
        """`work` is 1 at about a minute's computing."""
        self.require(self.forced or not self.frugal, f"{what} is switched off by `bounds.diagnostics`")
        self.require(
            self.forced or work <= 1, f"{what} would be slow at this size; name it under `bounds.include` to get it"
        )

    def afford_matrix(self, what: str, count: int = 1) -> None:
        self.require(self.n <= self.problem.bank.budget.block_rows, f"{what} would not fit in `solver.memory`")
        self.afford(max(self.n / 2000, count * self.n**3 / 3e11, count / 5000), what)

    def certified(self, value: Value) -> Value:
        """The value, lowered to plug-in if the sample does not meet the theorem's terms."""
        return value.unless(self.sampling or self.dependence)


class Bound:
    """List a new bound in `catalogue.BOUNDS`."""

    name: ClassVar[str]
    standing: ClassVar[Standing] = "plug-in"  # the best that it can have
    source: ClassVar[str]
    applies: ClassVar[str] = "two classes, θ ≥ 0"

    def evaluate(self, fit: Evidence) -> Value:
        """Raises Inapplicable."""
        raise NotImplementedError
