"""Losses. Each dual is written in v = α∘y (v = α for regression):

    maximise  yᵀv - ½ vᵀ(K + diag(ridge)) v   over  lower <= v <= upper,  with Σv = 0 if there is an intercept.

`cost` is C for each row, so it carries the class weights.
"""

from enum import Enum, auto
from typing import Literal, TypeAlias

import numpy as np

from mklrun.base import Array


class Dual(Enum):
    """The kinds of dual problem. A backend lists those that it solves."""

    BOX_QP = auto()  # the one above


class Loss:
    """List a new loss in LOSSES. It gets the backends that solve its `dual`, and the bounds that name it."""

    name: str
    dual: Dual | None = None
    regression = False
    soft = True  # whether C means anything
    quadratic = False

    def largest_alpha(self, cost: Array) -> Array:
        return np.full(len(cost), np.inf)

    def box(self, y: Array, cost: Array) -> tuple[Array, Array]:
        largest = self.largest_alpha(cost)
        if self.regression:
            return -largest, largest
        return np.where(y > 0, 0.0, -largest), np.where(y > 0, largest, 0.0)

    def ridge(self, cost: Array) -> Array:
        return 1 / cost if self.quadratic else np.zeros(len(cost))

    def cost_from_lambda(self, regularization: float, n: int) -> float:
        """The C that matches (1/n) Σ loss + λ‖f‖²."""
        return 1 / (n * regularization * (1 if self.quadratic else 2))

    def best_intercept(self, y: Array, f: Array, cost: Array) -> float:
        raise NotImplementedError

    def primal(self, y: Array, scores: Array, squared_norm: float, cost: Array) -> float:
        """The primal objective of a predictor with these scores and this ‖w‖²."""
        raise NotImplementedError


class HardMargin(Loss):
    name = "hard_margin"
    dual = Dual.BOX_QP
    soft = False

    def best_intercept(self, y: Array, f: Array, cost: Array) -> float:
        return -(f[y > 0].min() + f[y < 0].max()) / 2

    def primal(self, y: Array, scores: Array, squared_norm: float, cost: Array) -> float:
        least = (y * scores).min()  # w is rescaled to make this 1
        return squared_norm / (2 * least**2) if least > 0 else np.inf


class Hinge(Loss):
    name = "hinge"
    dual = Dual.BOX_QP

    def largest_alpha(self, cost: Array) -> Array:
        return cost

    def best_intercept(self, y: Array, f: Array, cost: Array) -> float:
        # The slope in b starts at minus the cost of the positive class, and gains cost_i at each kink y_i - f_i.
        order = np.argsort(y - f)
        slope, flat = np.cumsum(cost[order]) - cost[y > 0].sum(), 1e-9 * cost.min()
        ends = np.minimum(np.searchsorted(slope, [-flat, flat]), len(y) - 1)
        return float((y - f)[order[ends]].mean())

    def primal(self, y: Array, scores: Array, squared_norm: float, cost: Array) -> float:
        # A large C magnifies margins that rounding left just under 1. Stretching w a little is the same classifier.
        stretch = np.array([1, *(1 + 10.0 ** np.arange(-13, -6.5, 0.5))])
        return float((stretch**2 * squared_norm / 2 + np.maximum(0, 1 - np.outer(stretch, y * scores)) @ cost).min())


class SquaredHinge(Loss):
    name = "squared_hinge"
    dual = Dual.BOX_QP
    quadratic = True

    def best_intercept(self, y: Array, f: Array, cost: Array) -> float:
        from scipy.optimize import brentq

        def slope(b: float) -> float:
            return -(cost * y) @ np.maximum(0, 1 - y * (f + b))

        reach = 2 * np.abs(f).max() + 2
        return brentq(slope, -reach, reach, xtol=1e-15, maxiter=500, disp=False)

    def primal(self, y: Array, scores: Array, squared_norm: float, cost: Array) -> float:
        return float(squared_norm + cost @ np.maximum(0, 1 - y * scores) ** 2) / 2


class Squared(Loss):
    name = "squared"
    dual = Dual.BOX_QP
    regression = True
    quadratic = True

    def best_intercept(self, y: Array, f: Array, cost: Array) -> float:
        return float(np.average(y - f, weights=cost))

    def primal(self, y: Array, scores: Array, squared_norm: float, cost: Array) -> float:
        return float(squared_norm + cost @ (y - scores) ** 2) / 2


LOSSES: dict[str, Loss] = {loss.name: loss for loss in (HardMargin(), Hinge(), SquaredHinge(), Squared())}
LossName: TypeAlias = Literal[tuple(LOSSES)]  # type: ignore[valid-type]
