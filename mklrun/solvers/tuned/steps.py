"""The Newton step: minimise the model -aᵀd/2 + ‖Bd‖²/2 of J(θ + d) over the set of weights."""

import numpy as np
from scipy.linalg import cho_solve

from mklrun.base import Array
from mklrun.kernels.parts import chunks
from mklrun.problems.sets import NormBall, Polytope, WeightSet, norm
from mklrun.solvers.tuned.box import BoxProblem, cholesky


def newton_target(weights: WeightSet, theta: Array, a: Array, B: Array) -> Array:
    if isinstance(weights, Polytope):
        return _over_polytope(weights, theta, a, B)
    assert isinstance(weights, NormBall)
    return _over_ball(weights, theta, a, np.linalg.qr(B, mode="r") if len(B) > len(a) else B)


def _over_polytope(weights: Polytope, theta: Array, a: Array, B: Array) -> Array:
    """In the variables costs∘θ this is the same problem as an SVM dual."""
    costs = weights.costs
    Q, gradient = B.T @ B / np.outer(costs, costs), -a / (2 * costs)
    scale = float(np.abs(gradient).max())
    Q[np.diag_indices_from(Q)] += 1e-9 * scale / weights.total  # equal kernels then share their weight
    box = BoxProblem(Q, gradient, theta * costs, weights.lower * costs, weights.upper * costs, balanced=True)
    if len(a) > 200:
        box.approach(1e-4 * scale, 20 * len(a))
    box.finish(1e-13 * scale)
    return box.x / costs


def _over_ball(ball: NormBall, theta: Array, a: Array, B: Array) -> Array:
    """Newton's method on the step's dual, whose size is the number of rows of B, so nothing is m×m.

    The dual is ψ(z) = ‖z‖²/2 + zᵀBθ + support(u) with u = a/2 - Bᵀz, and the new weights are ∇support(u).
    """
    q, anchor = ball.q, B @ theta

    def dual(z: Array) -> float:
        return z @ (z / 2 + anchor) + ball.support(a / 2 - z @ B)

    z, target = np.zeros(len(B)), theta
    value = dual(z)
    for _ in range(200):
        u = np.maximum(a / 2 - z @ B, 0)
        if not (size := norm(u, q)):
            break
        u /= size
        direction = u ** (q - 1)
        target = ball.center + ball.radius * direction
        gradient = z + anchor - B @ target
        if not len(z):
            break
        curvature, stretch = direction / np.maximum(u, 1e-12), ball.radius * (q - 1) / size
        image = B @ direction
        hessian = -np.outer(image, image)
        for s in chunks(len(a), 2048):
            scaled = B[:, s] * np.sqrt(curvature[s])
            hessian += scaled @ scaled.T
        step = -cho_solve((cholesky(stretch * hessian + np.eye(len(z)))[0], False), gradient)
        decrease = -gradient @ step
        if gradient @ gradient <= 1e-4 * (z @ z) + 1e-20 * value:
            break
        for length in 0.5 ** np.arange(40):
            if (trial := dual(z + length * step)) <= value - 1e-4 * length * decrease + 1e-15 * abs(value):
                break
        else:
            break
        z, value = z + length * step, trial
    return target
