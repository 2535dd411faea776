"""Linear systems in K_θ + ridge on rows too many to hold as one matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve

from mklrun.base import Array
from mklrun.gram.bank import Bank
from mklrun.problems.risk_sets import Coupling
from mklrun.solvers.limits import Limits
from mklrun.solvers.newton.box import Factor, cholesky

MOST_STEPS = 2000
LANDMARKS = 1000


@dataclass(eq=False)
class ImplicitSystem:
    """Conjugate gradients, preconditioned by a low-rank part of the kernel plus a diagonal.

    For kernels held as few vectors the low-rank part is the whole kernel, and one or two steps are exact.
    """

    bank: Bank
    theta: Array
    ridge: Array  # of all rows
    has_equality: bool
    free: Array
    limits: Limits
    coupling: Coupling | None = None  # added to the ridge, if every row is free

    @staticmethod
    def suits(bank: Bank, theta: Array) -> bool:
        """Whether this beats a dense factor when every row is free."""
        few_vectors = bank.ranks is not None and 0 < bank.ranks[theta > 0].sum() < bank.n / 2 and bank.n > 1000
        return few_vectors or bank.n > bank.budget.block_rows

    @cached_property
    def _exact(self) -> bool:
        ranks = self.bank.ranks
        return ranks is not None and ranks[self.theta > 0].sum() <= min(len(self.free), self.bank.budget.block_rows)

    @cached_property
    def _landmarks(self) -> Array:
        """Φᵀ of a Nyström approximation."""
        count = int(np.clip(self.bank.budget.block_rows**2 // len(self.free), 1, LANDMARKS))
        chosen = np.random.default_rng(0).permutation(len(self.free))[:count]
        rows = self.bank.block(self.theta, self.free[chosen], self.free)
        values, vectors = np.linalg.eigh(rows[:, chosen])
        kept = values > 1e-12 * values[-1]
        return (vectors[:, kept] / np.sqrt(values[kept])).T @ rows

    def _features(self, s: slice) -> Array:
        return self.bank.features(self.theta, self.free[s]) if self._exact else self._landmarks[:, s]

    @cached_property
    def _row_blocks(self) -> list[slice]:
        return self.bank.store.context.row_blocks(len(self.free), len(self._features(slice(0, 1))))

    @cached_property
    def _woodbury(self) -> tuple[Array, Array]:
        """The diagonal D, and the factor of I + Φᵀ D⁻¹ Φ."""
        full = self.bank.diagonal(self.theta)[self.free]
        diagonal = self.ridge[self.free] + 1e-12 * full.max() + 1e-100
        if not self._exact:
            diagonal += np.maximum(full - np.einsum("ki,ki->i", self._landmarks, self._landmarks), 0).mean()
        inner = np.eye(len(self._features(slice(0, 1))))
        for s in self._row_blocks:
            scaled = self._features(s) / np.sqrt(diagonal[s])
            inner += scaled @ scaled.T
        return diagonal[:, None], cholesky(inner)[0]

    def _project(self, X: Array) -> Array:
        return np.sum([self._features(s) @ X[s] for s in self._row_blocks], axis=0)

    def _expand(self, coefficients: Array) -> Array:
        return np.concatenate([self._features(s).T @ coefficients for s in self._row_blocks])

    def _precondition(self, X: Array) -> Array:
        diagonal, R = self._woodbury
        return (X - self._expand(cho_solve((R, False), self._project(X / diagonal)))) / diagonal

    def _multiply(self, X: Array) -> Array:
        if self._exact:
            product = self._expand(self._project(X))
        elif self.bank.ranks is not None:  # Φ(Φᵀx) is linear in the rows, however many the features
            bank = self.bank.restrict(self.free)
            product = np.column_stack([bank.apply(self.theta, x) for x in X.T])
        else:
            kernel, row_blocks = self.bank.combined(self.theta), self.bank.store.context.row_blocks
            product = np.concatenate([kernel.block(self.free[s], self.free) @ X for s in row_blocks(len(X), len(X))])
        product += self.ridge[self.free, None] * X
        return product + self.coupling.times(X) if self.coupling else product

    def matrix(self) -> Array:
        """The whole matrix on the free rows."""
        Q = self.bank.combined(self.theta).block(self.free, self.free)
        Q[np.diag_indices_from(Q)] += self.ridge[self.free]
        if self.coupling:
            Q += self.coupling.matrix()
        return Q

    def solve(self, B: Array, tol: float, start: Array | None = None) -> Array:
        """X with (K + ridge) X = B. With an intercept, that holds up to a constant, and X sums to zero."""
        has_equality = self.has_equality
        ones = self._precondition(np.ones((len(B), 1))) if has_equality else np.empty(0)

        def precondition(residual: Array) -> Array:
            if not has_equality:
                return self._precondition(residual)
            residual -= ones.T @ residual / ones.sum()  # the constant that the intercept absorbs
            Z = self._precondition(residual)
            return Z - Z.mean(axis=0)

        X = np.zeros(B.shape) if start is None else start.copy()
        residual = B - self._multiply(X) if X.any() else B.copy()
        direction = precondition(residual)
        progress, goal = (residual * direction).sum(axis=0), tol * np.linalg.norm(B, axis=0)
        for _ in range(MOST_STEPS):
            if (np.linalg.norm(residual, axis=0) <= goal).all() or self.limits.expired:
                break
            image = self._multiply(direction)
            length = progress / np.maximum((direction * image).sum(axis=0), 1e-300)
            X += length * direction
            residual -= length * image
            Z = precondition(residual)
            previous, progress = progress, (residual * Z).sum(axis=0)
            direction = Z + progress / np.maximum(previous, 1e-300) * direction
        return X

    def whiten(self, G: Array) -> Array:
        """As `Factor.whiten`, to the few digits that a Newton step needs."""
        if not len(G):
            return G
        if len(G) <= (1000 if self._exact else self.bank.budget.block_rows):
            Q = self.matrix()
            lift = np.diagonal(Q).mean() * self.has_equality
            return Factor(cholesky(Q + lift)[0], self.free, self.has_equality).whiten(G)
        basis, coefficients = np.linalg.qr(G)
        values, vectors = np.linalg.eigh(basis.T @ self.solve(basis, 1e-3))
        return (vectors * np.sqrt(np.maximum(values, 0))).T @ coefficients
