"""Losses. Each dual is written in v = α∘y (v = α for regression):

    maximise  gain(v) - ½ vᵀKv   over  lower <= v <= upper,  with Σv = 0 if there is an intercept.

`cost` is C for each row, so it carries the row and class weights.
"""

from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from typing import ClassVar, Literal, Self, TypeAlias

import numpy as np

from mklrun.base import Array, NonNegative
from mklrun.base.tunable import Tunable
from mklrun.problems.risk_sets import RiskSets


class Dual(Enum):
    """The kinds of dual problem, by their gain. A backend lists those that it solves."""

    BOX_QP = auto()  # yᵀv - ½ Σ ridge v²
    TUBE_QP = auto()  # yᵀv - ε‖v‖₁
    SMOOTH = auto()  # whatever a SmoothLoss states


class Loss(Tunable):
    """List a new loss in LOSSES. It gets the backends that solve its `dual`, and the bounds that name it.

    Its fields are its options under `model:`.
    """

    name: ClassVar[str]
    dual: ClassVar[Dual | None] = None
    tasks: ClassVar[tuple[str, ...]] = ("classification",)  # a config that states it and no task gets the first
    on_residuals: ClassVar[bool] = False  # it is a function of y - f, and not of the margin y·f
    soft: ClassVar[bool] = True  # whether C means anything
    quadratic: ClassVar[bool] = False
    smooth: ClassVar[bool] = False  # it has no kink, so α is unique
    log_odds: ClassVar[bool] = False  # its scores are those of a probability

    @property
    def tube(self) -> float:
        """The ε of a TUBE_QP."""
        return 0.0

    def largest_alpha(self, cost: Array) -> Array:
        """The ceiling on each |v|, (n,)."""
        return np.full(len(cost), np.inf)

    def box(self, y: Array, cost: Array) -> tuple[Array, Array]:
        """The lower and upper bounds on v, each (n,)."""
        largest = self.largest_alpha(cost)
        if self.on_residuals:
            return -largest, largest
        return np.where(y > 0, 0.0, -largest), np.where(y > 0, largest, 0.0)

    def ridge(self, cost: Array) -> Array:
        """What a quadratic loss adds to the kernel's diagonal, (n,)."""
        return 1 / cost if self.quadratic else np.zeros(len(cost))

    def gain(self, y: Array, v: Array, cost: Array) -> float:
        """The part of the dual objective that does not depend on the kernel."""
        return float(y @ v - (self.ridge(cost) * v) @ v / 2)

    def curvature(self, v: Array, cost: Array) -> Array:
        """Minus the second derivative of the gain, on the free rows."""
        return self.ridge(cost)

    def cost_from_lambda(self, regularization: float, n: float) -> float:
        """The C that matches (1/n) Σ loss + λ‖f‖²."""
        return 1 / (n * regularization * (1 if self.quadratic else 2))

    def cost_unit(self, deviation: float) -> float:
        """What C must be multiplied by to give the same fit of targets with this standard deviation in place of 1."""
        return 1.0

    def for_targets(self, deviation: float) -> Self:
        """The loss with its `auto` options filled in."""
        return self

    def best_intercept(self, y: Array, f: Array, cost: Array) -> float:
        """The b at which the scores f + b have the least loss."""
        raise NotImplementedError

    def middle_intercept(self, y: Array, f: Array, cost: Array, flat: float) -> float | None:
        """For a loss of straight pieces: the middle of the b at which its slope is within ±flat."""
        return None

    def primal(self, y: Array, scores: Array, squared_norm: float, cost: Array) -> float:
        """The primal objective of a predictor with these scores and this ‖w‖²."""
        raise NotImplementedError


class SmoothLoss(Loss):
    """A convex loss ℓ(y, f) with a positive second derivative. Every backend solves it by Newton's method.

    State `value`, `slope` and `hessian`; the same three of its conjugate, which are `gain`, `scores_at` and
    `curvature`; and `largest_alpha`, if the slope is bounded. All arrays have shape (n,).
    """

    dual = Dual.SMOOTH
    smooth = True

    def value(self, y: Array, scores: Array) -> Array:
        """ℓ of each row."""
        raise NotImplementedError

    def slope(self, y: Array, scores: Array) -> Array:
        """-dℓ/df of each row. At the optimum, v = cost · slope."""
        raise NotImplementedError

    def dual_at(self, y: Array, scores: Array, cost: Array) -> Array:
        """Minus the gradient of the whole loss in the scores."""
        return cost * self.slope(y, scores)

    def risk_sets(self, y: Array, cost: Array) -> RiskSets | None:
        """What joins the rows, if the loss is no sum over them. `hessian` is then only the diagonal term."""
        return None

    def hessian(self, y: Array, scores: Array, cost: Array) -> Array:
        """cost · d²ℓ/df² of each row."""
        raise NotImplementedError

    def gain(self, y: Array, v: Array, cost: Array) -> float:
        """Σ over the rows of the least cost · ℓ + v f that any f gives: minus the conjugate, at -v."""
        raise NotImplementedError

    def scores_at(self, y: Array, v: Array, cost: Array) -> Array:
        """The gradient of the gain: the scores at which cost · slope = v, for a v strictly inside its box."""
        raise NotImplementedError

    def curvature(self, v: Array, cost: Array) -> Array:
        raise NotImplementedError

    def best_intercept(self, y: Array, f: Array, cost: Array) -> float:
        def slope(b: float) -> float:
            return -cost @ self.slope(y, f + b)

        if self.on_residuals:
            return _zero_of(slope, np.abs(y - f).max() + 1)
        return _zero_of(slope, np.abs(f).max() + abs(np.log(cost[y > 0].sum() / cost[y < 0].sum())) + 1)

    def primal(self, y: Array, scores: Array, squared_norm: float, cost: Array) -> float:
        return float(squared_norm / 2 + cost @ self.value(y, scores))


def _zero_of(rising: Callable[[float], float], reach: float) -> float:
    """Where a rising function is 0. The search starts within ±reach, and widens if it must."""
    from scipy.optimize import brentq

    for _ in range(60):
        with suppress(ValueError):  # it has one sign at both ends
            return brentq(rising, -reach, reach, xtol=1e-15, maxiter=500, disp=False)
        reach *= 2
    return 0.0  # it overflows, and so does the primal at any intercept


def _least_of_hinges(kinks: Array, slopes: Array, flat: float = 0.0) -> float:
    """The middle of the b that minimise Σ max(0, slope · (kink - b)). A derivative within ±flat counts as zero."""
    # The derivative starts at minus the sum of the positive slopes, and gains |slope| at each kink.
    order, sizes = np.argsort(kinks), np.abs(slopes)
    derivative, flat = np.cumsum(sizes[order]) - slopes[slopes > 0].sum(), max(flat, 1e-9 * sizes.min())
    ends = np.minimum(np.searchsorted(derivative, [-flat, flat]), len(kinks) - 1)
    return float(kinks[order[ends]].mean())


class HardMargin(Loss):
    """Every margin y f must be at least 1."""

    name = "hard_margin"
    dual = Dual.BOX_QP
    soft = False

    def best_intercept(self, y: Array, f: Array, cost: Array) -> float:
        return -(f[y > 0].min() + f[y < 0].max()) / 2

    def primal(self, y: Array, scores: Array, squared_norm: float, cost: Array) -> float:
        least = (y * scores).min()  # w is rescaled to make this 1
        return squared_norm / (2 * least**2) if least > 0 else np.inf


class Hinge(Loss):
    """max(0, 1 - y f)"""

    name = "hinge"
    dual = Dual.BOX_QP

    def largest_alpha(self, cost: Array) -> Array:
        return cost

    def best_intercept(self, y: Array, f: Array, cost: Array) -> float:
        return self.middle_intercept(y, f, cost, 0.0)

    def middle_intercept(self, y: Array, f: Array, cost: Array, flat: float) -> float:
        return _least_of_hinges(y - f, y * cost, flat)

    def primal(self, y: Array, scores: Array, squared_norm: float, cost: Array) -> float:
        # A large C magnifies margins that rounding left just under 1. Stretching w a little is the same classifier.
        stretch = np.array([1, *(1 + 10.0 ** np.arange(-13, -6.5, 0.5))])
        return float((stretch**2 * squared_norm / 2 + np.maximum(0, 1 - np.outer(stretch, y * scores)) @ cost).min())


class SquaredHinge(Loss):
    """max(0, 1 - y f)² / 2"""

    name = "squared_hinge"
    dual = Dual.BOX_QP
    quadratic = smooth = True

    def best_intercept(self, y: Array, f: Array, cost: Array) -> float:
        return _zero_of(lambda b: -(cost * y) @ np.maximum(0, 1 - y * (f + b)), 2 * np.abs(f).max() + 2)

    def primal(self, y: Array, scores: Array, squared_norm: float, cost: Array) -> float:
        return float(squared_norm + cost @ np.maximum(0, 1 - y * scores) ** 2) / 2


class Squared(Loss):
    """(y - f)² / 2"""

    name = "squared"
    dual = Dual.BOX_QP
    tasks, on_residuals = ("regression",), True
    quadratic = smooth = True

    def best_intercept(self, y: Array, f: Array, cost: Array) -> float:
        return float(np.average(y - f, weights=cost))

    def primal(self, y: Array, scores: Array, squared_norm: float, cost: Array) -> float:
        return float(squared_norm + cost @ (y - scores) ** 2) / 2


class Logistic(SmoothLoss):
    """log(1 + exp(-y f)). Its gain is Σ C H(α/C), where H is the binary entropy."""

    name = "logistic"
    log_odds = True

    def largest_alpha(self, cost: Array) -> Array:
        return cost

    def value(self, y: Array, scores: Array) -> Array:
        return np.logaddexp(0, -y * scores)

    def slope(self, y: Array, scores: Array) -> Array:
        from scipy.special import expit

        return y * expit(-y * scores)

    def hessian(self, y: Array, scores: Array, cost: Array) -> Array:
        from scipy.special import expit

        return cost * expit(-y * scores) * expit(y * scores)

    def gain(self, y: Array, v: Array, cost: Array) -> float:
        from scipy.special import entr, xlog1py

        share = np.abs(v) / cost
        return float(cost @ (entr(share) - xlog1py(1 - share, -share)))

    def scores_at(self, y: Array, v: Array, cost: Array) -> Array:
        return y * (np.log(cost - np.abs(v)) - np.log(np.abs(v)))

    def curvature(self, v: Array, cost: Array) -> Array:
        return 1 / np.maximum(np.abs(v) * (1 - np.abs(v) / cost), 1e-100)


class Cox(SmoothLoss):
    """Minus the log of Cox's partial likelihood: see `risk_sets`. A constant added to the scores changes nothing."""

    name = "cox"
    tasks = ("survival",)

    def risk_sets(self, y: Array, cost: Array) -> RiskSets:
        return RiskSets(y, cost)

    def box(self, y: Array, cost: Array) -> tuple[Array, Array]:
        return np.full(len(y), -np.inf), cost * (y > 0)

    def dual_at(self, y: Array, scores: Array, cost: Array) -> Array:
        return cost * (y > 0) - self.hessian(y, scores, cost)

    def hessian(self, y: Array, scores: Array, cost: Array) -> Array:
        return RiskSets(y, cost).expected(scores)

    def gain(self, y: Array, v: Array, cost: Array) -> float:
        return RiskSets(y, cost).gain(v)

    def best_intercept(self, y: Array, f: Array, cost: Array) -> float:
        return -float(np.average(f, weights=cost))  # any is best, and this gives the mean training row a risk of 0

    def primal(self, y: Array, scores: Array, squared_norm: float, cost: Array) -> float:
        return squared_norm / 2 + RiskSets(y, cost).loss(scores)


class EpsilonInsensitive(Loss):
    """max(0, |y - f| - epsilon)"""

    name = "epsilon_insensitive"
    dual = Dual.TUBE_QP
    tasks, on_residuals = ("regression",), True
    epsilon: NonNegative | Literal["auto"] = "auto"

    @property
    def tube(self) -> float:
        return float(self.epsilon)

    def cost_unit(self, deviation: float) -> float:
        return deviation

    def for_targets(self, deviation: float) -> Self:
        return self.model_copy(update={"epsilon": 0.1 * deviation}) if self.epsilon == "auto" else self

    def largest_alpha(self, cost: Array) -> Array:
        return cost

    def gain(self, y: Array, v: Array, cost: Array) -> float:
        return float(y @ v - self.tube * np.abs(v).sum())

    def best_intercept(self, y: Array, f: Array, cost: Array) -> float:
        return self.middle_intercept(y, f, cost, 0.0)

    def middle_intercept(self, y: Array, f: Array, cost: Array, flat: float) -> float:
        return _least_of_hinges(np.r_[y - f - self.tube, y - f + self.tube], np.r_[cost, -cost], flat)

    def primal(self, y: Array, scores: Array, squared_norm: float, cost: Array) -> float:
        return float(squared_norm / 2 + cost @ np.maximum(0, np.abs(y - scores) - self.tube))


class OneSided(Loss):
    """max(0, cost · (y - f)), where a cost may be negative: one edge of a tube. No config names it."""

    name = "one_sided"
    dual = Dual.BOX_QP
    tasks, on_residuals = ("regression",), True

    def box(self, y: Array, cost: Array) -> tuple[Array, Array]:
        return np.minimum(cost, 0), np.maximum(cost, 0)

    def best_intercept(self, y: Array, f: Array, cost: Array) -> float:
        return _least_of_hinges(y - f, cost)

    def primal(self, y: Array, scores: Array, squared_norm: float, cost: Array) -> float:
        return float(squared_norm / 2 + np.maximum(0, cost * (y - scores)).sum())


LOSSES: dict[str, Loss] = {
    loss.name: loss
    for loss in (HardMargin(), Hinge(), SquaredHinge(), Logistic(), Squared(), EpsilonInsensitive(), Cox())
}
LossName: TypeAlias = Literal[tuple(LOSSES)]  # type: ignore[valid-type]
