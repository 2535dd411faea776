"""When to solve in w, and the rounds that choose the kernels to work on and tighten the smoothing."""

from dataclasses import replace

import numpy as np

from mklrun.base import Array
from mklrun.gram.feature_gram import feature_positions
from mklrun.problems.certificate import Answer, Solution, certify
from mklrun.problems.problem import Problem
from mklrun.problems.sets import Point
from mklrun.solvers.limits import Limits
from mklrun.solvers.tuned.primal.descent import Primal, descend
from mklrun.solvers.tuned.primal.smoothing import SmoothLoss

FEWEST_ROWS = 200  # with fewer, a dense dual costs less than this route's bookkeeping
FEWEST_ROWS_AT_FIXED_KINKS = 3000  # at fixed θ the dual of a loss with kinks has a compiled solver
FIRST_KERNELS = 10
MOST_ROUNDS = 60
MOST_IDLE_ROUNDS = 4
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
    """The most features to work on. Each task has a Gram matrix, a centred copy and two factors."""
    return min(problem.bank.n, int(problem.bank.budget.block_rows * (2 / len(problem.tasks)) ** 0.5))


def solve_in_w(problem: Problem, start: Answer | None, limits: Limits) -> Solution:
    """The answer does not converge if the kernels in use outgrow the room, or if rounding stops it."""
    rounds, idle, least = _Rounds(problem, start), 0, np.inf
    # The gap is quadratic in the error of w, and so of αᵀKα: it is driven further than the tolerance.
    final = max(min(limits.tol / 2, 100 * limits.tol**2), 1e-14) if problem.loss.smooth else limits.tol / 4
    for _ in range(MOST_ROUNDS):
        if not rounds.choose_kernels():
            break
        rounds.advance(final, limits)
        idle = idle + 1 if rounds.gap > 0.9 * least and rounds.settled else 0
        least = min(least, rounds.gap) if rounds.settled else least
        if idle == MOST_IDLE_ROUNDS or limits.expired:
            break
        if (rounds.gap <= max(final, limits.tol / 2) and rounds.goal <= final) or rounds.diverges:
            solution = certify(problem, rounds.answer, limits.tol)
            if solution.status != "not_converged":
                return solution
            final /= 100  # the certificate's w is θΦᵀv, which magnifies the error of v
    return certify(problem, rounds.answer, limits.tol)


class _Rounds:
    def __init__(self, problem: Problem, start: Answer | None) -> None:
        self.problem, self.weights, self.ranks = problem, problem.theta_set, np.asarray(problem.bank.ranks)
        self.gap, self.goal, self.settled, self.width = 1.0, 1.0, False, 1.0
        warm = start is not None and start.V.any()
        theta = start.theta if start else self.weights.start()
        if self.weights.sparse and not (warm and self.ranks[theta > 0].sum() <= _room(problem)):
            theta, warm = np.zeros(len(theta)), False
        self.which = np.flatnonzero(theta if self.weights.sparse or isinstance(self.weights, Point) else self.ranks)
        self.V = start.V if start and warm else problem.zeros()
        Z, F = np.zeros((len(self.V), self.ranks[self.which].sum())), problem.zeros()
        self.point = Primal(problem, self._losses(), theta[self.which], Z, F)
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
    def diverges(self) -> bool:
        return self.problem.gain(self.V) > self.problem.inseparable_threshold(self.theta) / 100

    def _losses(self) -> list[SmoothLoss]:
        """A kink is rounded over `width`, in units of the targets."""
        problem, losses = self.problem, []
        for task, v in zip(problem.tasks, self.V, strict=True):
            softness = np.zeros(len(v))
            if not problem.loss.smooth:
                reach = task.cost if problem.loss.soft else 1 / (problem.bank.squared_radii.max() or 1.0)
                softness += self.width * (float(np.sqrt(np.mean(task.target**2))) or 1.0) / reach
            losses.append(SmoothLoss(task, v, softness))
        return losses

    def _part(self, which: Array) -> Problem:
        weights = self.weights if len(which) == self.problem.bank.m else self.weights.select(which)
        return Problem(self.problem.bank.select(which), self.problem.tasks, weights)

    def choose_kernels(self) -> bool:
        """Those in use, those that nearly are, and the best of the others. False if the first do not fit."""
        which, theta, self.settled = self.which, self.theta, True
        if self.weights.sparse:
            merit = self.a / self.weights.constraint(np.zeros(len(theta)))[1]
            merit[self.weights.start() == 0] = -np.inf
            used = np.flatnonzero(theta)
            eager = self.weights.contends(theta, self.a, 0.0) if len(used) else merit > -np.inf
            near = np.isin(np.arange(len(theta)), which) & self.weights.contends(theta, self.a, 0.1) if len(used) else 0
            others = np.flatnonzero((eager | near) & (theta == 0) & (merit > -np.inf))
            others = others[np.argsort(-merit[others], kind="stable")[: max(FIRST_KERNELS, len(used))]]
            room = _room(self.problem) - self.ranks[used].sum()
            taken = others[np.cumsum(self.ranks[others]) <= room]
            if len(others) and not len(taken) and eager[others[0]]:
                return False
            self.settled = bool(np.isin(taken, which).all())
            which = np.union1d(used, taken)
        part, point = self._part(which), self.point
        Z = np.zeros((len(point.Z), self.ranks[which].sum()))
        _, old, new = np.intersect1d(self.which, which, return_indices=True)
        Z[:, feature_positions(self.ranks[which], new)] = point.Z[:, feature_positions(self.ranks[self.which], old)]
        theta = theta[which] if theta.any() else part.theta_set.start()
        self.which, self.point = which, Primal(part, self._losses(), theta, Z, point.F)
        return True

    def advance(self, final: float, limits: Limits) -> None:
        problem, whole = self.problem, len(self.which) == self.problem.bank.m or not self.weights.sparse
        exact = problem.loss.smooth and (whole or self.settled)
        self.goal = final if exact else max(final, min(self.gap, self.width) / 30)
        point = self.point = descend(self.point, self.goal, limits)
        self.V = point.V
        if whole:
            self.a = np.bincount(self.which[point.owner], (point.G**2).sum(axis=0), problem.bank.m)
        else:
            self.a = problem.quadratic(self.V)
        upper = 0.0
        for task, w, z, f in zip(problem.tasks, point.W, point.Z, point.F, strict=True):
            upper += task.loss.primal(task.target, f, w @ z, task.cost)
        self.gap = min(1.0, 1 - problem.lower_bound(self.V, self.a) / upper) if upper > 0 else 0.0
        if not problem.loss.smooth and (self.settled or whole):
            self.width /= TIGHTENING
