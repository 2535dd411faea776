"""The combined kernel K_θ, with a cache of the rows that a solver touches."""

import weakref
from typing import TYPE_CHECKING

import numpy as np

from mklrun.base import Array
from mklrun.gram import loops

if TYPE_CHECKING:
    from mklrun.gram.bank import Bank


class RowCache:
    """Rows of K_θ are computed when first needed. If not all fit, the least recently used make way.

    The cache holds `weights`, and θ = `scale` · `weights`. So a sweep over sums or means adds only its new kernel.
    It may span all of the store's points while it stands for some of them. Folds at one θ then share their rows.
    """

    def __init__(self) -> None:
        self._memory = np.empty(0)
        self._points = (np.empty(0), np.empty(0))
        self._weights = np.empty(0)
        self._spanning: Array = np.empty(0)  # the θ that spans all points, if one does
        self._part: Array = np.arange(0)  # the points that it stands for, among those that it holds
        self._filled = 0

    def set_weights(self, bank: "Bank", theta: Array, is_final: bool = False) -> None:
        """Stand for this K_θ from now on, keeping the cached rows if they can be brought up to date.

        A θ that `is_final` is not about to change, so that other folds may have it too.
        """
        store, cheap = bank.store, bank.is_direct(theta)
        weights = np.bincount(bank.ids, theta, len(store.kernels))
        spans = (is_final or self.spans(bank, theta)) and not cheap and _is_most_of_its_store(bank)
        self._spanning, self._part = (weights, bank.rows) if spans else (np.empty(0), np.arange(bank.n))
        points = [np.arange(len(store.context.left))] * 2 if spans else [bank.rows, bank.cols]
        # The store holds the cache. A strong reference back would keep their memory until the next search for cycles.
        self._bank = type(bank)(weakref.proxy(store), np.arange(len(store.kernels)), *points)
        if not (self._filled and self._extend(weights)):
            self._reset(weights, cheap)

    def spans(self, bank: "Bank", theta: Array) -> bool:
        """Whether it holds this K_θ between all of the store's points."""
        return np.array_equal(self._spanning, np.bincount(bank.ids, theta, len(bank.store.kernels)))

    def _extend(self, weights: Array) -> bool:
        """Keep the cached rows if the new weights are a multiple of the old, with more kernels at most."""
        bank, old = self._bank, self._weights != 0
        if not (old.any() and all(map(np.array_equal, self._points, (bank.rows, bank.cols)))):
            return False
        ratios = weights[old] / self._weights[old]
        if ratios[0] <= 0 or (ratios != ratios[0]).any():
            return False
        self._scale = float(ratios[0])
        added = np.where(old, 0, weights / self._scale)
        if added.any():
            self._forget_idle_rows(int(old.sum()))
            self._add(added, self._owner[: self._filled], self._cache[: self._filled])
            self._weights = self._weights + added
        return True

    def _forget_idle_rows(self, kernels: int) -> None:
        """Drop a row once keeping it up to date has cost as much as computing it afresh would."""
        idle = 2 * self._kernels_at_use[: self._filled] < kernels
        kept = self._filled - int(idle.sum())
        holes, movers = np.flatnonzero(idle[:kept]), kept + np.flatnonzero(~idle[kept:])
        self._slot[self._owner[: self._filled][idle]] = -1
        for table in (self._cache, self._owner, self._last_use, self._kernels_at_use):
            table[holes] = table[movers]
        self._slot[self._owner[holes]], self._filled = holes, kept

    def _reset(self, weights: Array, cheap: bool) -> None:
        bank = self._bank
        width, count = len(bank.cols), bank.n
        capacity = 0 if cheap else min(count, bank.budget.cached_entries // width)
        if len(self._memory) < capacity * width:
            self._memory = np.empty(capacity * width)
        self._cache = self._memory[: capacity * width].reshape(capacity, width)
        self._slot = np.full(count, -1)
        self._owner, self._last_use = np.full(capacity, -1), np.zeros(capacity, dtype=int)
        self._points, self._weights, self._scale = (bank.rows, bank.cols), weights, 1.0
        self._kernels_at_use = np.zeros(capacity, dtype=int)
        self._filled = self._clock = 0

    def _add(self, weights: Array, rows: Array, out: Array) -> None:
        self._bank.add_block(weights, rows, np.arange(out.shape[1]), out)

    def _load(self, rows: Array) -> Array:
        """The cache slots of these rows, which must fit."""
        self._clock += 1
        slots = self._slot[rows]
        self._last_use[slots[slots >= 0]] = self._clock
        missing = rows[slots < 0]
        fresh = missing[: len(self._cache) - self._filled]
        if len(fresh):
            free = np.arange(self._filled, self._filled + len(fresh))
            out = self._cache[free[0] : free[-1] + 1]
            context = self._bank.store.context  # on threads, as new pages are slow to touch
            list(context.map(lambda s: out[s].fill(0), context.shares(len(out), out.size / 4), out.size / 4))
            self._add(self._weights, fresh, out)
            self._filled += len(fresh)
            self._assign(fresh, free)
        if len(rest := missing[len(fresh) :]):
            evicted = np.argsort(self._last_use, kind="stable")[: len(rest)]
            self._slot[self._owner[evicted]] = -1
            for s in self._bank.store.context.row_blocks(len(rest), self._cache.shape[1]):
                self._cache[evicted[s]] = self._bank.block(self._weights, rest[s])
            self._assign(rest, evicted)
        self._kernels_at_use[self._slot[rows]] = np.count_nonzero(self._weights)
        return self._slot[rows]

    def _assign(self, rows: Array, slots: Array) -> None:
        self._slot[rows], self._owner[slots], self._last_use[slots] = slots, rows, self._clock

    def block(self, rows: Array, cols: Array) -> Array:
        """K_θ[rows, cols], for a bank between the training points and themselves."""
        rows, cols = self._part[rows], self._part[cols]
        if len(rows) > len(self._cache):
            return self._bank.block(self._scale * self._weights, rows, cols)
        out = np.zeros((len(rows), len(cols)))
        loops.add_entries(self._cache, self._scale, self._load(rows), cols, False, out)
        return out

    def apply(self, v: Array) -> Array:
        """K_θ v, likewise."""
        return self.at_all_points(self._part, v)[self._part]

    def at_all_points(self, cols: Array, coefficients: Array) -> Array:
        """K_θ[:, cols] times the coefficients, in the numbering of the points that it spans."""
        v = np.bincount(cols, coefficients, len(self._slot))
        support = np.flatnonzero(v)
        if len(self._cache) == len(self._slot):
            self._load(support)
        cached = support[self._slot[support] >= 0]
        rest = v.copy()
        rest[cached] = 0
        return self._scale * (
            loops.combine_rows(self._cache, self._slot[cached], v[cached]) + self._bank.apply(self._weights, rest)
        )

    def matvec(self, v: Array) -> Array:
        """K_θ v, for a bank between new points and the training points. Worth it only along a sweep of sums."""
        if len(self._cache) < len(self._slot):
            return self._scale * self._bank.apply(self._weights, v)
        slots = self._load(np.arange(len(self._slot)))
        return self._scale * (self._cache @ v)[slots]


def _is_most_of_its_store(bank: "Bank") -> bool:
    """Whether the bank has most of its store's points, once each, and a cache has room for them all."""
    context, n = bank.store.context, len(bank.store.context.left)
    is_ordered = context.symmetric(bank.rows, bank.cols) and bool((np.diff(bank.rows) > 0).all())
    return is_ordered and 3 * bank.n >= 2 * n and n * n <= bank.budget.cached_entries
