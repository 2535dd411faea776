"""A SmoothLoss at fixed θ, by Newton's method on the primal.

With the loss's derivatives -u and d at the scores, a step solves (K + diag(1/d)) Δv = (u - v)/d. At the optimum v = u.
Under Cox's loss a `Coupling` stands beside diag(1/d), on both sides.
"""

from dataclasses import dataclass

import numpy as np

from mklrun.base import Array
from mklrun.gram.bank import Bank
from mklrun.problems.losses import SmoothLoss
from mklrun.problems.problem import Subproblem
from mklrun.problems.risk_sets import Coupling
from mklrun.solvers.limits import Limits
from mklrun.solvers.newton.box import Factor, cholesky
from mklrun.solvers.newton.implicit import ImplicitSystem
from mklrun.solvers.newton.svm import EXACT, SubproblemFit

MOST_STEPS = 200
DRIFT = 1.25  # a factor is reused while no row's d has changed by more than this ratio


@dataclass(frozen=True, eq=False)
class _Point:
    """v, with f = Kv and the best intercept for it."""

    v: Array
    f: Array
    scores: Array
    primal: float

    @classmethod
    def of(cls, subproblem: Subproblem, v: Array, f: Array) -> "_Point":
        scores = f + subproblem.best_intercept(f)
        return cls(v, f, scores, subproblem.primal(scores, v @ f))


class _Steps:
    """Newton steps, and the factor of the last."""

    system: Factor | ImplicitSystem

    def __init__(self, bank: Bank, theta: Array, subproblem: Subproblem, limits: Limits) -> None:
        self.bank, self.theta, self.subproblem, self.limits = bank, theta, subproblem, limits
        self.kernel = bank.combined(theta)
        self.trace = float(np.abs(theta) @ bank.traces) or 1.0
        self.d = np.zeros(bank.n)
        self.coupling: Coupling | None = None

    def step(self, point: _Point, anchor: Array) -> Array:
        """Δv, for the quadratic model of the loss around the scores `anchor`."""
        u, d = self.subproblem.derivatives(anchor)
        floor = 1e-4 * min(1 / self.trace, d.mean()) + 1e-100  # too small to matter beside K
        d, risk_sets = np.maximum(d, floor), self.subproblem.risk_sets
        coupling = risk_sets.coupling(anchor, floor) if risk_sets else None
        if _drifted(self.d, d) or (
            self.coupling and coupling and _drifted(self.coupling.strengths, coupling.strengths)
        ):
            self.d, self.coupling = d, coupling
            self._factor()
        residual = (u - point.v)[:, None]
        right = (anchor - point.scores)[:, None] + residual / self.d[:, None]
        return self.system.solve(right + self.coupling.times(residual) if self.coupling else right, 1e-6)[:, 0]

    def _factor(self) -> None:
        rows, sums_to_zero = np.arange(len(self.d)), self.subproblem.intercept or bool(self.coupling)
        # It holds nothing until it is used, so the last factor is let go before the next is made.
        self.system = ImplicitSystem(self.bank, self.theta, 1 / self.d, sums_to_zero, rows, self.limits, self.coupling)
        if not ImplicitSystem.suits(self.bank, self.theta):
            self.system = Factor(cholesky(self.system.matrix())[0], rows, sums_to_zero)


def _drifted(old: Array, new: Array) -> bool:
    return bool((new > DRIFT * old).any() or (old > DRIFT * new).any())


def solve_smooth(bank: Bank, theta: Array, subproblem: Subproblem, v: Array, limits: Limits) -> SubproblemFit:
    """The optimum, from the feasible v."""
    steps = _Steps(bank, theta, subproblem, limits)
    point, previous = _first_point(steps, v), np.inf
    for _ in range(MOST_STEPS):
        step = steps.step(point, point.scores)
        size, before = np.abs(step).max(), point.primal
        point = _line_search(subproblem, point, step, steps.kernel.apply(step))
        rounding_decides = size > previous / 2 and point.primal > before * (1 - 1e-13)
        if size <= EXACT * np.abs(point.v).max() or rounding_decides or limits.expired:
            break
        previous = size
    misplaced = (np.sign(point.v) != subproblem.sides) & (subproblem.sides != 0)  # rounding can do that to a tiny v
    v = subproblem.feasible(np.where(misplaced, subproblem.derivatives(point.scores)[0], point.v))
    return SubproblemFit(v, subproblem.gain(v) - v @ steps.kernel.apply(v) / 2, steps.system)


def _first_point(steps: _Steps, v: Array) -> _Point:
    """A v from another θ or C gives poor scores Kv, but the scores that its α implies are still good."""
    subproblem, zeros = steps.subproblem, np.zeros(len(v))
    origin = _Point.of(subproblem, zeros, zeros)
    if not v.any():
        return origin
    start, free = _Point.of(subproblem, v, steps.kernel.apply(v)), subproblem.free(v)
    if subproblem.risk_sets:  # no row's α implies its score alone
        return min(origin, start, key=lambda point: point.primal)
    assert isinstance(subproblem.loss, SmoothLoss)
    implied = start.scores.copy()
    implied[free] = subproblem.loss.scores_at(subproblem.y[free], v[free], subproblem.cost[free])
    v = v + steps.step(start, implied)
    return min(origin, start, _Point.of(subproblem, v, steps.kernel.apply(v)), key=lambda point: point.primal)


def _line_search(subproblem: Subproblem, point: _Point, step: Array, image: Array) -> _Point:
    """Halve the step until the primal does not rise. It cannot see a move of v that leaves Kv as it is."""
    for length in 0.5 ** np.arange(40):
        trial = _Point.of(subproblem, point.v + length * step, point.f + length * image)
        if trial.primal <= point.primal * (1 + 1e-12):
            return trial
    return point
