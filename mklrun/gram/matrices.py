"""Whole kernel matrices, for methods that combine them again and again."""

from collections.abc import Iterator

import numpy as np

from mklrun.base import Array
from mklrun.gram.bank import Bank


class HeldMatrices:
    """A bank's m matrices, each as diag(roots) K_t diag(roots). They are held if the budget allows."""

    def __init__(self, bank: Bank, roots: Array | None = None, is_worth_it: bool = True) -> None:
        self.bank, self.roots = bank, None if roots is None or (roots == 1).all() else roots
        has_room = is_worth_it and bank.m * bank.n**2 <= bank.budget.cached_entries
        self._held = np.empty((bank.m if has_room else 0, bank.n, bank.n))
        for t, K in enumerate(self._held):
            K[:] = self._computed(np.arange(bank.m) == t)

    def _computed(self, theta: Array) -> Array:
        K = self.bank.block(theta.astype(float))
        if self.roots is not None:
            K *= self.roots
            K *= self.roots[:, None]
        return K

    def __iter__(self) -> Iterator[Array]:
        m = self.bank.m
        return iter(self._held) if len(self._held) else (self._computed(np.arange(m) == t) for t in range(m))

    def combined(self, theta: Array) -> Array:
        """Their weighted sum, as a new array."""
        return np.tensordot(theta, self._held, 1) if len(self._held) else self._computed(theta)
