"""min over θ in Θ of J(θ), the summed dual optima of one or more subproblems that share the kernel K_θ."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mklrun.base import Array
from mklrun.gram.bank import FEW_VECTORS, Bank
from mklrun.problems.losses import Loss, SmoothLoss
from mklrun.problems.risk_sets import RiskSets
from mklrun.problems.sets import Point, WeightSet

SEPARABLE_MARGIN = 1e-6  # as a fraction of the data's radius


@dataclass(frozen=True, eq=False)
class Subproblem:
    """One two-class or regression problem. See `losses` for its dual."""

    loss: Loss
    y: Array
    cost: Array
    intercept: bool

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """The lower and upper bounds on v, each (n,)."""
        return self.loss.box(self.y, self.cost)

    @cached_property
    def ridge(self) -> Array:
        """What the loss adds to the kernel's diagonal, (n,)."""
        return self.loss.ridge(self.cost)

    @cached_property
    def target(self) -> Array:
        """y, centred where the intercept makes that free: a large mean would cost digits."""
        return self.y - self.y.mean() if self.loss.on_residuals and self.intercept else self.y

    @cached_property
    def unbounded(self) -> bool:
        """Whether v has no bounds, which makes a quadratic dual a linear system."""
        return bool(np.isinf(self.box).all())

    @cached_property
    def risk_sets(self) -> RiskSets | None:
        """What joins the rows, if the loss is no sum over them. Its v always sums to zero."""
        return self.loss.risk_sets(self.y, self.cost) if isinstance(self.loss, SmoothLoss) else None

    @property
    def sides(self) -> Array:
        """The sign that the box gives each v, or 0 where it allows both."""
        return np.sign(self.box[0]) + np.sign(self.box[1])

    def gain(self, v: Array) -> float:
        """The part of the dual objective that does not depend on the kernel."""
        return self.loss.gain(self.target, v, self.cost)

    def primal(self, scores: Array, squared_norm: float) -> float:
        """The primal objective of a predictor with these scores and this ‖w‖²."""
        return self.loss.primal(self.y, scores, squared_norm, self.cost)

    def best_intercept(self, f: Array) -> float:
        """The b at which the scores f + b have the least loss, or 0 if there is no intercept."""
        return self.loss.best_intercept(self.y, f, self.cost) if self.intercept else 0.0

    def derivatives(self, scores: Array) -> tuple[Array, Array]:
        """Of a SmoothLoss: minus its first derivative in each score, which at the optimum is v, and its second."""
        assert isinstance(self.loss, SmoothLoss)
        return self.loss.dual_at(self.y, scores, self.cost), self.loss.hessian(self.y, scores, self.cost)

    def free(self, v: Array) -> Array:
        """Whether each v moves with the kernel: it is strictly inside its box, and not at the kink of a tube."""
        inside = (v > self.box[0]) & (v < self.box[1])
        return inside & (v != 0) if self.loss.tube else inside

    def curvature(self, v: Array) -> Array:
        """Minus the second derivative of the gain, (n,). It holds on the free rows."""
        return self.loss.curvature(v, self.cost)

    def feasible(self, v: Array) -> Array:
        """v moved into the box, with the heavier side scaled down until Σv = 0."""
        if self.risk_sets:
            return self.risk_sets.feasible(v)
        v = np.clip(v, *self.box)
        if not self.intercept:
            return v
        if self.unbounded:
            return v - v.mean()
        excess = v.sum()
        heavier = v * np.sign(excess) > 0
        inside = heavier & self.free(v)
        if abs(excess) > 1e-15 * np.abs(v).sum():
            shrunk = inside if abs(v[inside].sum()) >= abs(excess) else heavier
            v[shrunk] *= max(0.0, 1 - excess / v[shrunk].sum())
        return v

    def in_units_of(self, unit: float) -> "Subproblem":
        """A BOX_QP with its targets and v divided by `unit`, and J by its square."""
        return replace(self, y=self.y / unit, cost=self.cost if self.loss.quadratic else self.cost / unit)

    def restrict(self, rows: Array) -> "Subproblem":
        """The subproblem on some of its rows."""
        return replace(self, y=self.y[rows], cost=self.cost[rows])


@dataclass(frozen=True, eq=False)
class Problem:
    """Subproblems whose kernel is a weighted sum of the bank's. Dual variables V have shape (outputs, n)."""

    bank: Bank
    subproblems: tuple[Subproblem, ...]
    theta_set: WeightSet

    @property
    def loss(self) -> Loss:
        """The loss that all subproblems have."""
        return self.subproblems[0].loss

    @property
    def intercept(self) -> bool:
        """Whether the subproblems have intercepts."""
        return self.subproblems[0].intercept

    @property
    def key(self) -> Hashable:
        """Equal for problems on one bank that differ only in their kernels and weights."""
        data = tuple((sub.y.tobytes(), sub.cost.tobytes()) for sub in self.subproblems)
        return self.bank.store, self.bank.rows.tobytes(), self.loss, self.intercept, data

    def at(self, theta: Array) -> "Problem":
        """The problem with θ fixed."""
        return replace(self, theta_set=Point(theta))

    def single(self, t: int) -> "Problem":
        """The problem on kernel t alone."""
        return Problem(self.bank.select(slice(t, t + 1)), self.subproblems, Point(np.ones(1)))

    def zeros(self) -> Array:
        """V = 0, which is always feasible."""
        return np.zeros((len(self.subproblems), self.bank.n))

    def feasible(self, V: Array) -> Array:
        """V with each row made feasible for its subproblem."""
        return np.array([sub.feasible(v) for sub, v in zip(self.subproblems, V, strict=True)])

    def gain(self, V: Array) -> float:
        """The sum of the subproblems' gains."""
        return sum(sub.gain(v) for sub, v in zip(self.subproblems, V, strict=True))

    def quadratic(self, V: Array) -> Array:
        """a_t = Σ over the subproblems of vᵀK_t v."""
        if len(V) > FEW_VECTORS:
            return np.maximum(self.bank.forms_of_each(V.T).sum(axis=1), 0)
        return np.sum([self.bank.quadratic(v) for v in V], axis=0)

    def lower_bound(self, V: Array, a: Array | None = None) -> float:
        """No θ in the set has a smaller J than this, for any feasible V."""
        return self.gain(V) - self.theta_set.support(self.quadratic(V) if a is None else a) / 2

    def squared_radius(self, theta: Array) -> float:
        """At least max k_θ(x, x) over the training rows."""
        return float(np.abs(theta) @ self.bank.squared_radii)

    def inseparable_threshold(self, theta: Array) -> float:
        """A dual value that only a hard margin under the separable limit reaches: J = 1/(2 margin²)."""
        if self.loss.soft:
            return np.inf
        return len(self.subproblems) / (SEPARABLE_MARGIN**2 * (self.squared_radius(theta) or 1.0))

    def diverges(self, theta: Array, V: Array) -> bool:
        """Whether V has grown so large that the certificate may prove that there is no hard margin."""
        return self.gain(V) > self.inseparable_threshold(theta) / 100
