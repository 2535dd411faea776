"""Ridge regressions of many targets at one C, which share K_θ + ridge and so its factorisation."""

from dataclasses import dataclass

import numpy as np

from mklrun.base import Array
from mklrun.gram.matrices import HeldMatrices
from mklrun.problems.certificate import Answer
from mklrun.problems.problem import Problem
from mklrun.problems.sets import Curved, Point
from mklrun.solvers.limits import Limits
from mklrun.solvers.newton.box import Factor, cholesky
from mklrun.solvers.newton.steps import newton_target
from mklrun.solvers.newton.weights import backtrack

MOST_STEPS = 200
HESSIAN_OUTPUTS = 32  # so many random mixtures of the targets give a Hessian that serves as well as the whole one


@dataclass(frozen=True, eq=False)
class _Ridges:
    """The optima at one θ. A is (n, outputs), and `value` is J(θ)."""

    theta: Array
    A: Array
    value: float
    factor: Factor


def suits(problem: Problem) -> bool:
    """Whether there are several targets with the same squared loss, on rows that one matrix holds."""
    first, *others = problem.subproblems
    is_ridge = bool(others) and problem.loss.quadratic and first.unbounded
    has_room = problem.bank.n <= problem.bank.budget.block_rows
    return is_ridge and has_room and all(np.array_equal(first.cost, other.cost) for other in others)


def solve_shared(problem: Problem, theta: Array, limits: Limits) -> Answer:
    """Newton's method on J(θ) = ½ Σ yᵀ(K_θ + ridge)⁻¹y over the targets y."""
    weights, rows = problem.theta_set, np.arange(problem.bank.n)
    matrices = HeldMatrices(problem.bank, is_worth_it=not isinstance(weights, Point))
    Y = np.column_stack([subproblem.target for subproblem in problem.subproblems])

    def at(theta: Array) -> _Ridges:
        Q = matrices.combined(theta)
        Q[rows, rows] += problem.subproblems[0].ridge
        factor = Factor(cholesky(Q)[0], rows, problem.intercept)
        A = factor.solve(Y, 0)
        return _Ridges(theta, A, float(np.vdot(Y, A)) / 2, factor)

    goal = min(limits.tol / 2, 100 * limits.tol**2) if isinstance(weights, Curved) else limits.tol / 2
    current = at(theta)
    for _ in range(0 if isinstance(weights, Point) else MOST_STEPS):
        a, slopes = _derivatives(matrices, current)
        if weights.support(a) - current.theta @ a <= 2 * goal * current.value or limits.expired:
            break
        step = newton_target(weights, current.theta, a, slopes) - current.theta
        better, _ = backtrack(at, weights, current, step, a @ step / 2, 1e-12 * current.value)
        if better is None:
            break
        current = better
    return Answer(current.theta, current.A.T, route="one factorisation")


def _derivatives(matrices: HeldMatrices, point: _Ridges) -> tuple[Array, Array]:
    """a_t = Σ vᵀK_t v, and a root of the Hessian of J."""
    mixtures = point.A
    if mixtures.shape[1] > HESSIAN_OUTPUTS:
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (mixtures.shape[1], HESSIAN_OUTPUTS))
        mixtures = point.A @ signs / np.sqrt(HESSIAN_OUTPUTS)
    outer, a, roots = point.A @ point.A.T, [], []
    for K in matrices:
        a.append(max(0.0, float(np.vdot(K, outer))))
        roots.append(point.factor.whiten(K @ mixtures).ravel())
    return np.array(a), np.column_stack(roots)
