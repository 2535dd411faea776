"""A subproblem's loss as a smooth function of the scores f.

    loss(f) = max over v of  gain(v) - vᵀf - Σ (v - anchor)² / (2 stiffness)

A smooth loss needs no last term. For one with a kink it makes the augmented Lagrangian: minimising, and then moving
the anchor to v, is a proximal step on the dual.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from mklrun.base import Array
from mklrun.problems.losses import SmoothLoss
from mklrun.problems.problem import Subproblem


@dataclass(frozen=True, eq=False)
class SmoothedLoss:
    """The function above. Its scores f are those of the subproblem's `target`."""

    subproblem: Subproblem
    anchor: Array
    softness: Array  # 1 / stiffness

    @cached_property
    def _curvature(self) -> Array:
        return 1 / (self.subproblem.ridge + self.softness)

    @cached_property
    def _target(self) -> Array:
        return self.subproblem.target + self.softness * self.anchor

    def dual(self, f: Array) -> Array:
        """The maximiser v, which is minus the gradient."""
        subproblem = self.subproblem
        if isinstance(subproblem.loss, SmoothLoss):
            return subproblem.loss.dual_at(subproblem.target, f, subproblem.cost)
        residual = self._target - f
        if tube := subproblem.loss.tube:
            residual -= np.clip(residual, -tube, tube)
        return np.minimum(np.maximum(residual * self._curvature, subproblem.box[0]), subproblem.box[1])

    def curvature(self, f: Array, v: Array) -> Array:
        """The second derivative in each score, (n,), given v = dual(f)."""
        subproblem = self.subproblem
        if isinstance(subproblem.loss, SmoothLoss):
            return subproblem.loss.hessian(subproblem.target, f, subproblem.cost)
        return self._curvature * subproblem.free(v)

    def value(self, f: Array) -> float:
        """loss(f), summed over the rows."""
        if risk_sets := self.subproblem.risk_sets:
            return risk_sets.loss(f)
        v = self.dual(f)
        return self.subproblem.gain(v) - float(v @ f + self.softness @ (v - self.anchor) ** 2 / 2)

    def with_best_intercept(self, f: Array) -> Array:
        """f plus the constant at which Σv = 0."""
        if not self.subproblem.intercept or self.subproblem.risk_sets:
            return f

        def total(b: float) -> float:
            return float(self.dual(f + b).sum())

        v = self.dual(f)
        at_zero, slope = float(v.sum()), float(self.curvature(f, v).sum())
        if abs(at_zero) <= 1e-15 * np.abs(v).sum():
            return f
        scale = float(np.abs(self.subproblem.target).max() + np.abs(f).max())
        reach = np.clip(1.5 * at_zero / slope, -scale, scale) if slope else np.sign(at_zero) * scale / 1000
        while total(reach) * at_zero > 0 and abs(reach) < 1e6 * scale:
            reach *= 4
        if total(reach) * at_zero > 0:
            return f
        return f + brentq(total, 0, reach, xtol=1e-17 * scale, disp=False)
