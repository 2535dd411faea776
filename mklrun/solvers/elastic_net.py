"""Minimise loss(Zw + b) + λ (r‖w‖₁ + (1 - r)‖w‖²/2) by Newton's method on the features in use.

With their signs held, a step is a quadratic program over a box, which an active set solves exactly however alike the
features are. Coordinate descent takes thousands of sweeps there.
"""

from collections.abc import Sequence

import numpy as np

from mklrun.base import Array
from mklrun.problems.losses import SmoothLoss
from mklrun.problems.problem import Subproblem
from mklrun.solvers.newton.box import BoxProblem

MOST_STEPS = 200
FIRST_FEATURES = 30  # a step takes in so many, or as many as are in use
PathPoint = tuple[Array, float, bool]  # w, the intercept, and whether they converged


class ElasticNetPath:
    """For features Z (n, d), and a squared or smooth loss whose costs sum to 1."""

    def __init__(self, Z: Array, subproblem: Subproblem, l1_ratio: float) -> None:
        self.Z, self.subproblem, self.l1_ratio = Z, subproblem, l1_ratio
        self.w, self.scores = np.zeros(Z.shape[1]), self._with_intercept(np.zeros(len(Z)))
        self.largest = float(np.abs(self._derivatives()[0] @ Z).max()) or 1.0  # the least λr at which w is 0

    def along(self, strengths: Sequence[float], tol: float) -> list[PathPoint]:
        """The optimum at each of the descending λ, which are shares of the least that makes w zero."""
        path = []
        for strength in strengths:
            converged = self._solve(strength * self.largest, tol * self.largest)
            used = np.flatnonzero(self.w)
            path.append((self.w.copy(), float(np.mean(self.scores - self.Z[:, used] @ self.w[used])), converged))
        return path

    def _with_intercept(self, f: Array) -> Array:
        return f + self.subproblem.best_intercept(f)

    def _derivatives(self) -> tuple[Array, Array]:
        """Minus the loss's gradient in the scores, and the diagonal term of its Hessian."""
        subproblem = self.subproblem
        if isinstance(subproblem.loss, SmoothLoss):
            return subproblem.derivatives(self.scores)
        return subproblem.cost * (subproblem.y - self.scores), subproblem.cost

    def _hessian(self, X: Array, curvature: Array) -> Array:
        """In the weights of the features X, with the intercept following them."""
        X = X - curvature @ X / curvature.sum()
        scaled = X * np.sqrt(curvature)[:, None]
        H, risk_sets = scaled.T @ scaled, self.subproblem.risk_sets
        return H - risk_sets.spread_of_means(self.scores, lambda order: [(slice(None), X[order].T)]) if risk_sets else H

    def _solve(self, l1: float, tol: float) -> bool:
        """Whether the optimality conditions are met to `tol`."""
        l2 = l1 * (1 - self.l1_ratio) / self.l1_ratio
        for _ in range(MOST_STEPS):
            v, curvature = self._derivatives()
            pull, is_used = v @ self.Z - l2 * self.w, self.w != 0
            signs = np.where(is_used, np.sign(self.w), np.sign(pull))
            excess = signs * pull - l1
            if np.where(is_used, np.abs(excess), excess).max() <= tol:
                return True
            wanted = np.flatnonzero(~is_used & (excess > 0))
            wanted = wanted[np.argsort(-excess[wanted], kind="stable")[: max(FIRST_FEATURES, is_used.sum())]]
            which = np.r_[np.flatnonzero(is_used), wanted]

            X, sizes = self.Z[:, which] * signs[which], np.abs(self.w[which])
            H = self._hessian(X, curvature)
            H[np.diag_indices_from(H)] += l2 + 1e-12 * np.abs(np.diagonal(H)).max()
            box = BoxProblem(H, -excess[which], sizes.copy(), np.zeros(len(which)), np.full(len(which), np.inf), False)
            box.approach(0.01 * np.abs(excess[which]).max(), 10 * len(which))
            box.finish(tol / 10)
            self.w[which] = signs[which] * self._line_search(X, sizes, box.x - sizes, l1, l2)
        return False

    def _line_search(self, X: Array, sizes: Array, step: Array, l1: float, l2: float) -> Array:
        """The new |w|, after halving the step until the objective does not rise. It moves the scores there."""

        def objective(x: Array, scores: Array) -> float:
            return self.subproblem.primal(scores, l2 * x @ x) + l1 * x.sum()

        before, shift = objective(sizes, self.scores), X @ step
        for length in 0.5 ** np.arange(30):
            scores = self._with_intercept(self.scores + length * shift)
            if objective(sizes + length * step, scores) <= before * (1 + 1e-13):
                self.scores = scores
                return sizes + length * step
        return sizes
