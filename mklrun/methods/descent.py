"""Local minimisation, for the methods that are not convex."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mklrun.base import Array
from mklrun.methods.job import Learned
from mklrun.problems.certificate import Solution
from mklrun.problems.problem import Problem
from mklrun.solvers.limits import Limits

Objective = Callable[[Array], tuple[float, Array]]  # a positive value, and its gradient
STATIONARY = 1e-3


@dataclass(frozen=True, eq=False)
class Descent:
    x: Array
    value: float
    stationarity: float  # the largest entry of the projected gradient of log(value)


def descend(
    objective: Objective, x: Array, limits: Limits, lower: Array | float = -np.inf, upper: Array | float = np.inf
) -> Descent:
    """L-BFGS-B on the logarithm of the objective, so that stationarity has no units."""
    from scipy.optimize import Bounds, minimize

    def logarithm(x: Array) -> tuple[float, Array]:
        value, gradient = objective(x)
        return np.log(max(value, 1e-300)), gradient / max(value, 1e-300)

    def stop_if_late(_: Array) -> None:
        if limits.expired:
            raise StopIteration

    options = {"gtol": STATIONARY, "ftol": 1e-12, "maxiter": 1000, "maxfun": 2000}
    found = minimize(
        logarithm, x, jac=True, method="L-BFGS-B", bounds=Bounds(lower, upper), options=options, callback=stop_if_late
    )
    projected = found.x - np.clip(found.x - found.jac, lower, upper)
    return Descent(found.x, float(np.exp(found.fun)), float(np.abs(projected).max(initial=0)))


def local_result(problem: Problem, solution: Solution, C: float | None, descent: Descent) -> Learned:
    if solution.status == "ok" and descent.stationarity > STATIONARY:
        message = f"the descent stopped at stationarity {descent.stationarity:.1e}, above {STATIONARY:g}; any optimum is local"
        solution = replace(solution, status="not_converged", message=message)
    elif solution.status == "ok":
        solution = replace(solution, message="a local optimum")
    return Learned(problem, solution, C, descent.stationarity)
