"""The duality gap: the one judge of every backend's answer."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from mklrun.base import Array
from mklrun.gram.bank import FEW_VECTORS
from mklrun.problems.problem import SEPARABLE_MARGIN, Problem
from mklrun.problems.sets import Point, Subsets

Status = Literal["ok", "not_separable", "not_converged", "failed"]


@dataclass(frozen=True, eq=False)
class Answer:
    """What a backend returns. `lower` is a bound proved from other dual points, such as those of a search tree."""

    theta: Array
    V: Array
    lower: float = -np.inf
    note: str = ""  # why it may fall short
    route: str = ""  # which of the backend's algorithms found it
    is_twin: bool = False  # as a start: it solved the same model on other rows, so its route is likely to suit


@dataclass(frozen=True, eq=False)
class Solution:
    """A feasible answer, with everything that follows from it."""

    theta: Array
    V: Array
    intercepts: Array
    scores: Array = field(repr=False)  # of the training rows
    aKa: float
    objective: float
    lower: float
    upper: float
    gap: float
    status: Status
    message: str
    note: str = ""
    route: str = ""
    constant: Array | None = None  # the outputs whose w is zero, so that K_θ V[c] is only the solver's error

    @property
    def coefficients(self) -> Array:
        """The predictor of output c is K_θ coefficients[c] + intercepts[c]."""
        return self.V if self.constant is None else self.V * ~self.constant[:, None]


def certify(problem: Problem, answer: Answer, tol: float) -> Solution:
    """Bound the optimum from both sides, using the kernels and the answer alone."""
    theta, V = problem.theta_set.retract(answer.theta), problem.feasible(answer.V)
    bank = problem.bank
    if bank.ranks is None and len(V) <= FEW_VECTORS:
        scores = np.array(list(map(bank.combined(theta).apply, V)))
    else:
        scores = bank.apply_to_each(theta, V)
    norms = np.maximum(np.einsum("ci,ci->c", V, scores), 0)
    intercepts, upper = np.zeros(len(V)), 0.0
    for c, subproblem in enumerate(problem.subproblems):
        intercepts[c] = subproblem.best_intercept(scores[c])
        upper += subproblem.primal(scores[c] + intercepts[c], norms[c])
    objective = problem.gain(V) - norms.sum() / 2
    if isinstance(problem.theta_set, Point):
        lower = objective
    elif isinstance(problem.theta_set, Subsets) and answer.lower > -np.inf:
        lower = answer.lower
    else:
        lower = max(answer.lower, problem.lower_bound(V))

    # A constant regression target has J = 0. Bounds that cross do so by rounding, which counts against the fit.
    resolution = 1e-24 * sum(abs(sub.cost) @ sub.y**2 for sub in problem.subproblems if sub.loss.on_residuals)
    gap = abs(upper - lower) / max(upper, resolution, 1e-300) if np.isfinite(upper + lower) else 1.0
    status: Status = "ok"
    message = ""
    if not gap <= tol:
        status, message = "not_converged", f"the duality gap is {gap:.1e}, above the tolerance {tol:g}"
        if answer.note:
            message += f": {answer.note}"
        if not problem.loss.soft and (ratio := _relative_margin(problem, V, lower)) < SEPARABLE_MARGIN:
            status, message = "not_separable", f"the margin is at most {ratio:.1e} of the data's radius"
    scores += intercepts[:, None]
    figures = float(norms.sum()), objective, lower, upper, gap
    return Solution(theta, V, intercepts, scores, *figures, status, message, answer.note, answer.route)


def _relative_margin(problem: Problem, V: Array, lower: float) -> float:
    """A proven ceiling on the hard margin of the worst subproblem, under every θ in the set, over the data's radius."""
    ceilings = [len(V) / (2 * lower) if lower > 0 else np.inf]
    for v in filter(np.any, V):
        a = problem.bank.quadratic(v) + 1e-16 * (v @ v) * problem.bank.squared_radii  # with its rounding error
        ceilings.append(problem.theta_set.support(a) / np.abs(v).sum() ** 2)
    squared_radius = problem.squared_radius(problem.theta_set.start())
    return float(np.sqrt(min(ceilings) / squared_radius)) if squared_radius > 0 else 0.0
