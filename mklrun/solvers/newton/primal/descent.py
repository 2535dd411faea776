"""Proximal Newton steps on a smooth problem. Σ‖w_t‖²/θ_t is convex in w and θ together, so a line joins two points."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from mklrun.base import Array
from mklrun.gram.feature_gram import FeatureGram
from mklrun.problems.losses import Dual
from mklrun.problems.problem import Problem
from mklrun.solvers.limits import Limits
from mklrun.solvers.newton.primal.model import QuadraticModel
from mklrun.solvers.newton.primal.smoothing import SmoothedLoss

MOST_STEPS = 60
MOST_IDLE_STEPS = 3
DRIFT = 1.5  # a row's curvature is renewed in the Gram matrix when it is off by more than this ratio


@dataclass(frozen=True, eq=False)
class Primal:
    """w = θ∘Z on the kernels of `problem`, and the scores F = Φw + b. Z and F have a row for each output."""

    problem: Problem
    losses: list[SmoothedLoss]
    theta: Array
    Z: Array
    F: Array

    @cached_property
    def owner(self) -> Array:
        """The kernel of each feature."""
        return np.repeat(np.arange(len(self.theta)), np.asarray(self.problem.bank.ranks))

    @cached_property
    def W(self) -> Array:
        """w, (outputs, features)."""
        return self.theta[self.owner] * self.Z

    @cached_property
    def V(self) -> Array:
        """The dual variables that the scores imply, (outputs, n)."""
        return np.array([loss.dual(f) for loss, f in zip(self.losses, self.F, strict=True)])

    @cached_property
    def G(self) -> Array:
        """Φᵀv, (outputs, features). At the optimum it is Z."""
        return np.array([self.problem.bank.project(v) for v in self.V])

    @cached_property
    def a(self) -> Array:
        """Σ over the outputs of vᵀK_t v, (m,)."""
        return np.bincount(self.owner, (self.G**2).sum(axis=0))

    @cached_property
    def value(self) -> float:
        """The smooth problem's objective."""
        return float(np.vdot(self.W, self.Z)) / 2 + sum(map(SmoothedLoss.value, self.losses, self.F))

    def with_best_intercepts(self) -> "Primal":
        """The same w, with the b of least loss."""
        return replace(self, F=np.array(list(map(SmoothedLoss.with_best_intercept, self.losses, self.F))))

    def gaps(self) -> tuple[float, float]:
        """The two parts of the smooth problem's duality gap: that of w, and that of θ."""
        of_w = self.theta[self.owner] @ ((self.G - self.Z) ** 2).sum(axis=0)
        return float(of_w) / 2, (self.problem.theta_set.support(self.a) - float(self.theta @ self.a)) / 2


def descend(point: Primal, goal: float, limits: Limits) -> Primal:
    """Take at least one step, and go on until the gap is below `goal` times the objective."""
    point, least, idle = point.with_best_intercepts(), np.inf, 0
    for _ in range(MOST_STEPS):
        model, means = _model(point)
        gap = sum(point.gaps())
        minimum = model.minimise(point.problem.theta_set, max(gap / 100, goal * point.value / 4), 3)
        move = minimum.theta[point.owner] * minimum.Z - point.W
        shift = np.array([point.problem.bank.expand(w) for w in move]) - (means * move).sum(axis=1, keepdims=True)
        target = replace(point, theta=minimum.theta, Z=minimum.Z, F=point.F + shift)
        promised = float(np.vdot(point.W, point.Z)) / 2 - minimum.value
        before, whole = point.value, target.value <= point.value * (1 + 1e-13) - promised / 4
        point = (target if whole else _line_search(point, target)).with_best_intercepts()
        gap = sum(point.gaps())
        idle = idle + 1 if gap > least / 2 and point.value > before * (1 - 1e-13) else 0
        least = min(least, gap)
        # Only a whole step leaves weights at exactly 0.
        if (whole and gap <= goal * point.value) or idle == MOST_IDLE_STEPS or limits.expired:
            break
    return point


def _model(point: Primal) -> tuple[QuadraticModel, Array]:
    """With an intercept, b follows w so that the scores keep their weighted mean. Also the features' means."""
    problem, hessians, means = point.problem, [], np.zeros_like(point.Z)

    def features_in(order: Array) -> Iterator[tuple[slice, Array]]:
        return problem.bank.restrict(order).feature_blocks(np.ones(problem.bank.m))

    for c, loss in enumerate(point.losses):
        risk_sets = loss.subproblem.risk_sets
        drift = DRIFT if problem.loss.dual is Dual.SMOOTH and not risk_sets else 1 + 1e-9
        gram = FeatureGram.of(problem.bank, c, loss.curvature(point.F[c], point.V[c]), drift)
        if risk_sets:
            H = gram.H - risk_sets.spread_of_means(point.F[c], features_in)
        else:
            H, means[c] = gram.centred() if problem.intercept else (gram.H, 0)
        hessians.append(H)
    G = point.G - means * point.V.sum(axis=1, keepdims=True)
    return QuadraticModel(point.owner, point.theta, point.Z, G, hessians), means


def _line_search(start: Primal, end: Primal) -> Primal:
    """The least objective between two points."""
    move, shift, change = end.W - start.W, end.F - start.F, (end.theta - start.theta)[start.owner]

    def between(length: float) -> Primal:
        theta = (1 - length) * start.theta + length * end.theta
        share = np.divide(length * end.theta, theta, out=1.0 * (end.theta > 0), where=theta > 0)[start.owner]
        return replace(start, theta=theta, Z=start.Z + share * (end.Z - start.Z), F=start.F + length * shift)

    def slope(length: float) -> float:
        point = between(length)
        return float(np.vdot(point.Z, move - change * point.Z / 2) - np.vdot(point.V, shift))

    if slope(1) <= 0:
        return end
    return between(brentq(slope, 0, 1, xtol=1e-12, rtol=1e-3, disp=False)) if slope(0) < 0 else start
