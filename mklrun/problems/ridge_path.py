"""One eigendecomposition of a kernel, which gives the ridge regression of every target at every C."""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import eigh, orth

from mklrun.base import Array
from mklrun.problems.variance_components import COLLINEAR


class RidgePath(NamedTuple):
    """With row weights W, the ridge regression of y has v = U diag(1 / (values + 1/C)) Uᵀy.

    U is √W times the eigenvectors of √W K √W, among the directions that are orthogonal to the fixed effects.
    """

    values: Array
    U: Array  # (n, n less the fixed effects)

    @classmethod
    def of(cls, K: Array, fixed: Array, weights: Array) -> Self:
        """From K (n, n), which it overwrites, and the fixed effects (n, q), such as a column of ones."""
        roots = np.sqrt(weights)[:, None]
        K *= roots
        K *= roots.T
        Z = orth(roots * fixed, COLLINEAR) if fixed.any() else fixed[:, :0]
        K -= Z @ (Z.T @ K)
        K -= (K @ Z) @ Z.T
        # Z's directions get negative eigenvalues, so that they come first and mix with no other null direction.
        K -= (np.abs(np.diagonal(K)).mean() or 1.0) * Z @ Z.T
        values, vectors = eigh(K, overwrite_a=True, check_finite=False, driver="evd")
        return cls(np.maximum(values[Z.shape[1] :], 0), roots * vectors[:, Z.shape[1] :])

    def duals(self, Y: Array, costs: Array) -> Array:
        """v of each target in Y (targets, n), at its own C."""
        return ((Y @ self.U) / (self.values + 1 / costs[:, None])) @ self.U.T

    def surprises(self, Y: Array, costs: Array) -> Array:
        """-2 ln evidence of each target at each C, (targets, costs), up to a constant for each target."""
        variances = self.values[:, None] + 1 / costs
        squares = np.square(Y @ self.U.astype(Y.dtype)) @ (1 / variances).astype(Y.dtype)
        return len(self.values) * np.log(squares.astype(float) + 1e-300) + np.log(variances).sum(axis=0)
