"""When to solve in w, and the rounds that choose the kernels to work on and tighten the smoothing."""

from dataclasses import replace

import numpy as np

from mklrun.base import Array
from mklrun.gram.feature_gram import feature_positions
from mklrun.problems.certificate import Answer, Solution, certify
from mklrun.problems.problem import Problem
from mklrun.problems.sets import Point
from mklrun.solvers.limits import Limits
from mklrun.solvers.newton.primal.descent import Primal, descend
from mklrun.solvers.newton.primal.smoothing import SmoothedLoss

FEWEST_ROWS = 200  # with fewer, a dense dual costs less than this route's bookkeeping
FEWEST_ROWS_AT_FIXED_KINKS = 3000  # at fixed θ the dual of a loss with kinks has a compiled solver
FIRST_KERNELS = 10
MOST_ROUNDS = 100
MOST_IDLE_ROUNDS = 3
LEAST_GAP = 1e-15
TIGHTENING = 4.0


def suits(problem: Problem) -> bool:
    """Whether the kernels that are likely to be used have fewer features than there are rows."""
    bank, weights = problem.bank, problem.theta_set
    kinks_at_fixed = not problem.loss.smooth and isinstance(weights, Point)
    if bank.ranks is None or bank.n < (FEWEST_ROWS_AT_FIXED_KINKS if kinks_at_fixed else FEWEST_ROWS):
        return False
    ranks = bank.ranks[weights.start() > 0]
    return 0 < (np.sort(ranks)[-FIRST_KERNELS:] if weights.sparse else ranks).sum() <= _room(problem)


def _room(problem: Problem) -> int:
    """The most features to work on. Each subproblem has a Gram matrix, a centred copy and two factors."""
    return min(problem.bank.n, int(problem.bank.budget.block_rows * (2 / len(problem.subproblems)) ** 0.5))


def _typical_alpha(problem: Problem, cost: Array, v: Array, unit: float) -> Array | float:
    """C is only a ceiling. Where the rows can be fitted exactly, α stays far below a large one."""
    if not problem.loss.soft:
        return 1 / (problem.bank.squared_radii.max() or 1.0)
    return np.minimum(cost, max(unit / (problem.bank.mean_diagonals.max() or 1.0), np.abs(v).max()))


def solve_in_w(problem: Problem, start: Answer | None, limits: Limits) -> Solution:
    """The answer does not converge if the kernels in use outgrow the room, or if rounding stops it."""
    rounds, idle, least = _Rounds(problem, start), 0, np.inf
    # The gap is quadratic in the error of w, and so of αᵀKα: it is driven further than the tolerance.
    final = min(limits.tol / 2, 100 * limits.tol**2) if problem.loss.smooth else limits.tol / 4
    for _ in range(MOST_ROUNDS):
        if not rounds.choose_kernels():
            break
        rounds.advance(final := max(final, LEAST_GAP), limits)
        if (rounds.gap <= limits.tol / 2 and rounds.goal == final) or problem.diverges(rounds.theta, rounds.V):
            solution = certify(problem, rounds.answer, limits.tol)
            if solution.status != "not_converged":
                return solution
            final /= 100  # the certificate's w is θΦᵀv, which magnifies the error of v
        if rounds.stalled or (rounds.settled and not rounds.is_rough):
            idle, least = (idle + 1, least) if rounds.stalled or rounds.gap > 0.9 * least else (0, rounds.gap)
        if idle == MOST_IDLE_ROUNDS or limits.expired:
            break
    return certify(problem, rounds.answer, limits.tol)


class _Rounds:
    """The point on the working set `which`, and what the last pass over all kernels found there."""

    def __init__(self, problem: Problem, start: Answer | None) -> None:
        self.problem, self.weights, self.ranks = problem, problem.theta_set, np.asarray(problem.bank.ranks)
        self.usable = self.weights.start() > 0
        self.gap = self.goal = 1.0  # of the whole problem, and of the last descent
        self.width = 1.0  # over which a kink is rounded, in units of the targets
        self.settled = False  # no new kernel came in
        theta = start.theta if start else self.weights.start()
        warm = start is not None and start.V.any() and self.ranks[theta > 0].sum() <= _room(problem)
        theta = theta * (warm or not self.weights.sparse)
        self.which = np.flatnonzero(theta if self.weights.sparse else self.usable)
        self.V = start.V if start and warm else problem.zeros()
        Z = np.zeros((len(self.V), self.ranks[self.which].sum()))
        self.point = Primal(problem, self._losses(), theta[self.which], Z, problem.zeros())
        if warm:
            part = self._part(self.which)
            point = replace(self.point, problem=part, Z=np.array([part.bank.project(v) for v in self.V]))
            self.point = replace(point, F=np.array([part.bank.expand(w) for w in point.W]))
        if self.weights.sparse:
            self.a = problem.quadratic(self.point.with_best_intercepts().V)

    @property
    def theta(self) -> Array:
        return np.bincount(self.which, self.point.theta, self.problem.bank.m)

    @property
    def answer(self) -> Answer:
        return Answer(self.theta, self.V, route="newton in w")

    @property
    def is_rough(self) -> bool:
        """Whether the smoothing is still too wide for the gap to show any progress."""
        return not self.problem.loss.smooth and self.gap > 0.1 and self.width > 1e-14

    @property
    def stalled(self) -> bool:
        return sum(self.point.gaps()) > 100 * self.goal * self.point.value

    def _losses(self) -> list[SmoothedLoss]:
        problem, losses = self.problem, []
        for subproblem, v in zip(problem.subproblems, self.V, strict=True):
            softness = np.zeros(len(v))
            if not problem.loss.smooth:
                unit = float(np.sqrt(np.mean(subproblem.target**2))) or 1.0
                softness += self.width * unit / _typical_alpha(problem, subproblem.cost, v, unit)
            losses.append(SmoothedLoss(subproblem, v, softness))
        return losses

    def _part(self, which: Array) -> Problem:
        weights = self.weights if len(which) == self.problem.bank.m else self.weights.select(which)
        return Problem(self.problem.bank.select(which), self.problem.subproblems, weights)

    def _working_set(self) -> Array | None:
        """The kernels in use, and up to as many of the best that earn a weight or nearly do. None if too wide."""
        theta, used = self.theta, np.flatnonzero(self.theta)
        earning = wanted = self.usable
        if len(used):
            earning = self.usable & self.weights.contends(theta, self.a, 0.0)
            wanted = earning.copy()
            wanted[self.which] |= self.weights.contends(theta, self.a, 0.1)[self.which]
        others, merit = np.flatnonzero(wanted & (theta == 0)), self.a / self.weights.constraint(0 * theta)[1]
        others = others[np.argsort(-merit[others], kind="stable")[: max(FIRST_KERNELS, len(used))]]
        taken = others[np.cumsum(self.ranks[others]) <= _room(self.problem) - self.ranks[used].sum()]
        return None if earning[others].any() and not len(taken) else np.union1d(used, taken)

    def choose_kernels(self) -> bool:
        """Move the point to the next working set and the next smoothing. False if there is no room."""
        if (which := self._working_set() if self.weights.sparse else self.which) is None:
            return False
        part, point = self._part(which), self.point
        Z = np.zeros((len(point.Z), self.ranks[which].sum()))
        _, old, new = np.intersect1d(self.which, which, return_indices=True)
        Z[:, feature_positions(self.ranks[which], new)] = point.Z[:, feature_positions(self.ranks[self.which], old)]
        theta = self.theta[which] if point.theta.any() else part.theta_set.start()
        self.settled = len(which) in (len(old), self.usable.sum())
        self.which, self.point = which, Primal(part, self._losses(), theta, Z, point.F)
        return True

    def advance(self, final: float, limits: Limits) -> None:
        problem, smooth = self.problem, self.problem.loss.smooth
        self.goal = final if smooth and self.settled else max(final, min(self.gap, self.width) / 30)
        point = self.point = descend(self.point, self.goal, limits)
        self.V = point.V
        if len(self.which) == self.usable.sum():
            self.a = np.bincount(self.which, point.a, problem.bank.m)
        else:
            self.a = problem.quadratic(self.V)
        parts = zip(problem.subproblems, point.W, point.Z, point.F, strict=True)
        upper = sum(sub.loss.primal(sub.target, f, w @ z, sub.cost) for sub, w, z, f in parts)
        self.gap = min(1.0, 1 - problem.lower_bound(self.V, self.a) / upper) if upper > 0 else 0.0
        if self.settled and not smooth:
            self.width /= TIGHTENING
