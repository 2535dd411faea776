"""The shapes that a set Θ of kernel weights can have. Backends solve shapes; constraints only name them."""

from dataclasses import dataclass

import numpy as np

from mklrun.base import Array


class WeightSet:
    def start(self) -> Array:
        """A member that gives weight to every kernel that can have some."""
        raise NotImplementedError

    def support(self, a: Array) -> float:
        """max θᵀa over the set, for a >= 0. It turns any feasible α into a lower bound."""
        raise NotImplementedError

    def retract(self, theta: Array) -> Array:
        """A member near θ. J falls as weights grow, so it is on the set's upper boundary."""
        raise NotImplementedError

    def extend(self, theta: Array) -> Array:
        """A start for this set from the weights of its first few kernels. The others get the mean weight."""
        return self.retract(np.pad(theta, (0, len(self.start()) - len(theta)), mode="mean"))


@dataclass(frozen=True, eq=False)
class Point(WeightSet):
    theta: Array

    def start(self) -> Array:
        return self.theta

    def support(self, a: Array) -> float:
        return float(self.theta @ a)

    def retract(self, theta: Array) -> Array:
        return self.theta


@dataclass(frozen=True, eq=False)
class Polytope(WeightSet):
    """lower <= θ <= upper and costsᵀθ = total, with positive costs."""

    costs: Array
    total: float
    lower: Array
    upper: Array

    @classmethod
    def simplex(cls, costs: Array, total: float = 1.0) -> "Polytope":
        """θ >= 0 and costsᵀθ = total. A kernel of cost 0 is a zero kernel, and gets no weight."""
        used = (costs > 0) | (costs <= 0).all()
        return cls(np.where(costs > 0, costs, 1.0), total, np.zeros(len(costs)), np.where(used, np.inf, 0.0))

    @property
    def is_simplex(self) -> bool:
        return not self.lower.any() and bool(np.isin(self.upper, (0, np.inf)).all())

    def select(self, which: Array) -> "Polytope":
        return Polytope(self.costs[which], self.total, self.lower[which], self.upper[which])

    def start(self) -> Array:
        return self.retract(self.lower)

    def extend(self, theta: Array) -> Array:
        return self.retract(np.pad(theta, (0, len(self.costs) - len(theta))))

    def support(self, a: Array) -> float:
        order = np.argsort(-a / self.costs)  # a fractional knapsack
        spare = self.total - self.costs @ self.lower
        spent = np.minimum(np.cumsum((self.costs * (self.upper - self.lower))[order]), spare)
        return float(a @ self.lower + np.diff(spent, prepend=0) @ (a / self.costs)[order])

    def retract(self, theta: Array) -> Array:
        theta = np.clip(theta, self.lower, self.upper)
        missing, above = self.total - self.costs @ theta, theta - self.lower
        room = np.minimum(self.upper - theta, self.total / self.costs)
        # Weights that are at a bound stay there, if the others can make up the difference.
        direction = np.minimum(above, room)
        if self.costs @ direction < abs(missing):
            direction = above if missing < 0 or (self.is_simplex and above.any()) else room
        share = self.costs @ direction
        return np.clip(theta + direction * (missing / share), self.lower, self.upper) if share > 0 else theta


@dataclass(frozen=True, eq=False)
class NormBall(WeightSet):
    """‖θ - center‖_p <= radius and θ >= 0, for 1 < p < ∞. The optimum has θ >= center."""

    center: Array
    radius: float
    p: float

    @property
    def q(self) -> float:
        return self.p / (self.p - 1)

    def start(self) -> Array:
        return self.center + self.radius / len(self.center) ** (1 / self.p)

    def support(self, a: Array) -> float:
        return float(self.center @ a + self.radius * norm(np.maximum(a, 0), self.q))

    def retract(self, theta: Array) -> Array:
        offset = np.maximum(theta - self.center, 0)
        return self.center + offset * (self.radius / norm(offset, self.p)) if offset.any() else self.start()


@dataclass(frozen=True)
class Subsets(WeightSet):
    """θ in {0, 1}^m with `size` ones."""

    m: int
    size: int

    def relaxation(self) -> Polytope:
        return Polytope(np.ones(self.m), self.size, np.zeros(self.m), np.ones(self.m))

    def start(self) -> Array:
        return self.retract(np.ones(self.m))

    def support(self, a: Array) -> float:
        return float(np.sort(a)[-self.size :].sum())

    def retract(self, theta: Array) -> Array:
        chosen = np.zeros(self.m)
        chosen[np.argsort(-theta, kind="stable")[: self.size]] = 1
        return chosen


@dataclass(frozen=True, eq=False)
class SignedTrace(WeightSet):
    """θ of any sign with K_θ positive semidefinite and costsᵀθ = total."""

    costs: Array
    total: float

    def start(self) -> Array:
        return np.full(len(self.costs), self.total / self.costs.sum())

    def support(self, a: Array) -> float:
        return np.inf  # a semidefinite program: the backend that solves this set proves its own lower bound

    def retract(self, theta: Array) -> Array:
        return theta * (self.total / (self.costs @ theta))


def norm(x: Array, p: float) -> float:
    """‖x‖_p for x >= 0, without overflow at a large p."""
    largest = x.max()
    return float(largest * np.linalg.norm(x / largest, p)) if largest > 0 else 0.0
