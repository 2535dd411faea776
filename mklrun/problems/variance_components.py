"""The restricted likelihood of y ~ N(Zb, σ²V), with V = Σ r_t K_t + W⁻¹ and W the rows' weights.

r_t = s_t/s₀ is a kernel's variance over that of the noise. With P = V⁻¹ - V⁻¹Z(ZᵀV⁻¹Z)⁻¹ZᵀV⁻¹ and a = Py, the
likelihood and its derivatives follow from the sums in `Terms`. Outputs share every variance, and their sums are added.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, orth
from scipy.linalg.lapack import dpotri

from mklrun.base import Array
from mklrun.gram.bank import Bank
from mklrun.gram.matrices import HeldMatrices

COLLINEAR = 1e-9  # a direction of Z that is shorter than this share of the longest is rounding


class Terms(NamedTuple):
    """What one factorisation gives. u_t is r_t K_t a."""

    log_determinant: float  # ln|V| + ln|ZᵀV⁻¹Z|, up to a constant
    squares: float  # yᵀPy
    traces: Array  # r_t tr(P K_t), (m,)
    fits: Array  # aᵀu_t, (m,)
    overlaps: Array  # u_tᵀP u_s, (m, m)


class Likelihood:
    """Of `targets` (outputs, n), with the `fixed` effects Z (n, q). Rows are scaled by √w, so that W is I."""

    def __init__(self, bank: Bank, targets: Array, fixed: Array, weights: Array) -> None:
        self.bank, self.roots = bank, np.sqrt(weights)
        self.Z = orth(self.roots[:, None] * fixed, COLLINEAR) if fixed.any() else fixed[:, :0]
        Y = (targets * self.roots).T
        self.Y = Y - self.Z @ (self.Z.T @ Y)
        self.outputs = len(targets)
        self.freedom = self.outputs * (bank.n - self.Z.shape[1])

    def terms(self, ratios: Array) -> Terms:
        """At these r. It raises LinAlgError if V is not positive definite."""
        raise NotImplementedError

    def derivatives(self, log_ratios: Array) -> tuple[float, Array, Array]:
        """Minus the log likelihood at the best σ², with its gradient and average information in ln r."""
        terms = self.terms(np.exp(log_ratios))
        if not terms.squares > 0:
            raise np.linalg.LinAlgError
        noise = terms.squares / self.freedom
        value = (self.outputs * terms.log_determinant + self.freedom * np.log(noise)) / 2
        gradient = (self.outputs * terms.traces - terms.fits / noise) / 2
        information = (terms.overlaps - np.outer(terms.fits, terms.fits) / terms.squares) / (2 * noise)
        return float(value), gradient, information


class DenseLikelihood(Likelihood):
    """It factorises V, and holds the m matrices if the budget allows."""

    def __init__(self, bank: Bank, targets: Array, fixed: Array, weights: Array) -> None:
        super().__init__(bank, targets, fixed, weights)
        self.matrices = HeldMatrices(bank, self.roots)

    def terms(self, ratios: Array) -> Terms:
        V = self.matrices.combined(ratios)
        V.flat[:: len(V) + 1] += 1
        factor = cholesky(V.T, overwrite_a=True, check_finite=False), False  # the transpose has LAPACK's order
        solved_Z = cho_solve(factor, self.Z, check_finite=False)
        inner = np.linalg.cholesky(self.Z.T @ solved_Z)
        F = np.linalg.solve(inner, solved_Z.T).T  # P = V⁻¹ - FFᵀ

        def times_P(X: Array) -> Array:
            return cho_solve(factor, X, check_finite=False) - F @ (F.T @ X)

        A, half_inverse = times_P(self.Y), _half_inverse(factor[0])
        traces, U = np.empty(self.bank.m), np.empty((self.bank.n, self.outputs, self.bank.m))
        for t, K in enumerate(self.matrices):
            KA, KF = np.split(K @ np.hstack([A, F]), [self.outputs], axis=1)
            traces[t] = ratios[t] * (2 * np.vdot(K, half_inverse) - np.vdot(F, KF))
            U[:, :, t] = ratios[t] * KA
        log_determinant = 2 * (np.log(np.diagonal(factor[0])).sum() + np.log(np.diagonal(inner)).sum())
        overlaps = np.tensordot(U, times_P(U.reshape(len(U), -1)).reshape(U.shape), ([0, 1], [0, 1]))
        return Terms(log_determinant, float(np.vdot(self.Y, A)), traces, np.einsum("ic,ict->t", A, U), overlaps)


def _half_inverse(upper: Array) -> Array:
    """H with H + Hᵀ = V⁻¹, from V's upper Cholesky factor."""
    half = dpotri(upper)[0].T  # it leaves the other triangle at zero
    half.flat[:: len(half) + 1] /= 2
    return half


class LowRankLikelihood(Likelihood):
    """For K_t = Φ_t Φ_tᵀ. After one pass over the rows, Woodbury's identity needs only ΦᵀΦ and Φᵀy, less Z's part."""

    def __init__(self, bank: Bank, targets: Array, fixed: Array, weights: Array) -> None:
        super().__init__(bank, targets, fixed, weights)
        self.ranks = np.asarray(bank.ranks)
        every, width = np.ones(bank.m), int(self.ranks.sum())
        on_Z = np.zeros((width, self.Z.shape[1]))
        for rows, features in bank.feature_blocks(every):
            on_Z += (features * self.roots[rows]) @ self.Z[rows]
        self.gram, self.on_Y = np.zeros((width, width)), np.zeros((width, self.outputs))
        for rows, features in bank.feature_blocks(every):
            features = features * self.roots[rows] - on_Z @ self.Z[rows].T
            self.gram += features @ features.T
            self.on_Y += features @ self.Y[rows]

    def terms(self, ratios: Array) -> Terms:
        scales, starts = np.repeat(np.sqrt(ratios), self.ranks), np.cumsum(self.ranks) - self.ranks
        identity = np.eye(len(scales))
        factor = cholesky(identity + self.gram * np.outer(scales, scales), check_finite=False), False
        right = scales[:, None] * self.on_Y
        G = cho_solve(factor, right, check_finite=False)  # √r Φᵀa
        half_inverse = _half_inverse(factor[0])
        smoother = identity - half_inverse - half_inverse.T  # √r ΦᵀPΦ √r
        return Terms(
            2 * np.log(np.diagonal(factor[0])).sum(),
            float(np.vdot(self.Y, self.Y) - np.vdot(right, G)),
            np.add.reduceat(np.diagonal(smoother), starts),
            np.add.reduceat((G**2).sum(axis=1), starts),
            np.add.reduceat(np.add.reduceat(smoother * (G @ G.T), starts), starts, axis=1),
        )


def likelihood_of(bank: Bank, targets: Array, fixed: Array, weights: Array) -> Likelihood:
    """In whichever form has the smaller matrix."""
    is_low_rank = bank.ranks is not None and bank.ranks.sum() < bank.n
    return (LowRankLikelihood if is_low_rank else DenseLikelihood)(bank, targets, fixed, weights)
