"""The one interface through which solvers, bounds and predictions get kernel values."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mklrun.base import Array
from mklrun.base.machine import Budget
from mklrun.gram.row_cache import RowCache
from mklrun.gram.storages import Context, Exponentials, Masked, MatrixStorage, Storage, UnitDiagonal
from mklrun.gram.vectors import HeldVectors, Implicit, SparseVectors, StreamedVectors, Vectors, reads_columns
from mklrun.kernels.families import InnerProduct, Precomputed
from mklrun.kernels.kernel import BaseKernel
from mklrun.kernels.points import Points

T = TypeVar("T")
FEW_VECTORS = 32  # more are multiplied by blocks of the kernel, and not one by one


class Holding(NamedTuple):
    """How a kernel is held. Kernels that are held alike share a storage."""

    kind: type[Storage]
    masked: bool = False  # vectors mask and centre themselves
    view: str | None = None
    unit_diagonal: bool = False  # after centring

    @classmethod
    def of(cls, kernel: BaseKernel, context: Context) -> "Holding":
        """The way that suits the kernel on these points."""
        family = kernel.family
        if context.is_sparse and reads_columns(kernel, context):
            return cls(SparseVectors)
        is_shared = context.shares_rows(kernel)
        if isinstance(family, InnerProduct) and not is_shared:
            return cls(StreamedVectors if isinstance(family, Implicit) and family.streamed else HeldVectors)
        kind = Exponentials if family.compiled and not is_shared else MatrixStorage
        if not context.masks(kernel):
            return cls(kind)
        return cls(kind, True, kernel.view, bool(kernel.centre and kernel.centre.unit_diagonal))

    def storage(self, kernels: Sequence[BaseKernel], context: Context) -> Storage:
        """A storage of kernels that are held in this way."""
        storage = self.kind(kernels, context)
        storage = Masked(storage, self.view) if self.masked else storage
        return UnitDiagonal(storage) if self.unit_diagonal else storage


class KernelStore:
    """The kernels on two sets of points, sorted into storages. Every view of a bank shares one."""

    def __init__(self, kernels: Sequence[BaseKernel], context: Context) -> None:
        self.kernels, self.context = kernels, context
        holdings = [Holding.of(kernel, context) for kernel in kernels]
        self.storages: list[Storage] = []
        self.storage, self.position = np.empty(len(kernels), dtype=int), np.empty(len(kernels), dtype=int)
        for number, holding in enumerate(dict.fromkeys(holdings)):
            members = [t for t, other in enumerate(holdings) if other == holding]
            self.storage[members], self.position[members] = number, np.arange(len(members))
            self.storages.append(holding.storage([kernels[t] for t in members], context))
        self.diagonal_summaries: dict[bytes, Array] = {}
        self.combined: RowCache | None = None
        self.grams: dict[int, Any] = {}  # of the features, for each output: fits along a path share them
        self._memo: dict[Hashable, Any] = {}

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute once what several fits need of these kernels."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]


@dataclass(frozen=True, eq=False)
class Bank:
    """m kernels between `rows` of the left points and `cols` of the right ones, which in training are the same."""

    store: KernelStore = field(repr=False)
    ids: Array
    rows: Array
    cols: Array

    @classmethod
    def of(cls, kernels: Sequence[BaseKernel], left: Points, budget: Budget, right: Points | None = None) -> "Bank":
        """The kernels between the `left` points and the `right` ones, which by default are the same."""
        context = Context(left, left if right is None else right, budget, budget.stored_entries)
        for kernel in kernels:
            for points in (kernel.centre.rows, context.left, context.right) if kernel.centre else ():
                _measure_means(kernel, points, budget)
        sizes = len(kernels), len(context.left), len(context.right)
        return cls(KernelStore(kernels, context), *map(np.arange, sizes))

    @classmethod
    def across(cls, kernels: Sequence[BaseKernel], new: Points, support: Points, budget: Budget) -> "Bank":
        """A bank for one pass of prediction, which stores no matrix."""
        bank = cls.of(kernels, new, budget, support)
        bank.store.context.spare_entries = 0
        return bank

    @property
    def m(self) -> int:
        """The number of kernels."""
        return len(self.ids)

    @property
    def n(self) -> int:
        """The number of left points."""
        return len(self.rows)

    @property
    def budget(self) -> Budget:
        """The memory and threads that it may use."""
        return self.store.context.budget

    @property
    def queries(self) -> int:
        """Entries of base kernels evaluated so far, through any view."""
        return self.store.context.queries

    @property
    def kernels(self) -> list[BaseKernel]:
        """The m kernels of this view."""
        return [self.store.kernels[t] for t in self.ids]

    @cached_property
    def points(self) -> Points:
        """The left points."""
        left = self.store.context.left
        return left if np.array_equal(self.rows, np.arange(len(left))) else left[self.rows]

    @cached_property
    def row_weights(self) -> Array:
        """The weight of each left point, (n,)."""
        weights = self.store.context.left.weights
        return np.ones(self.n) if weights is None else weights[self.rows]

    def select(self, which: Array | slice) -> "Bank":
        """A view of some of the kernels."""
        return replace(self, ids=self.ids[which])

    def restrict(self, rows: Array, cols: Array | None = None) -> "Bank":
        """A view of some of the points."""
        return replace(self, rows=self.rows[rows], cols=self.cols[rows if cols is None else cols])

    def _by_storage(self, chosen: Array) -> Iterator[tuple[Storage, Array, Array]]:
        """Each storage, with the chosen kernels that it holds: their places in the bank, and `which` in the storage."""
        for number, storage in enumerate(self.store.storages):
            places = chosen[self.store.storage[self.ids[chosen]] == number]
            if len(places):
                yield storage, places, self.store.position[self.ids[places]]

    def add_block(self, theta: Array, rows: Array, cols: Array, out: Array) -> None:
        """out += K_θ[rows, cols]."""
        for storage, places, which in self._by_storage(np.flatnonzero(theta)) if out.size else ():
            storage.add_block(which, theta[places], self.rows[rows], self.cols[cols], out)

    def block(self, theta: Array, rows: Array | None = None, cols: Array | None = None) -> Array:
        """K_θ[rows, cols], by default all of it."""
        rows = np.arange(self.n) if rows is None else rows
        cols = np.arange(len(self.cols)) if cols is None else cols
        out = np.zeros((len(rows), len(cols)))
        self.add_block(theta, rows, cols, out)
        return out

    def matrix(self, t: int) -> Array:
        """K_t, (n, len(cols))."""
        return self.select(slice(t, t + 1)).block(np.ones(1))

    def row_blocks(self, theta: Array) -> Iterator[tuple[slice, Array]]:
        """K_θ, a few rows at a time."""
        for s in self.store.context.row_blocks(self.n, len(self.cols)):
            yield s, self.block(theta, np.arange(s.start, s.stop))

    def products(self, v: Array, rows: Array) -> Array:
        """K_t[rows] v for every t, as an (m, len(rows)) array. Zeros of v cost nothing."""
        cols = np.flatnonzero(v)
        pieces = [
            (places, storage.products(which, v[cols], self.rows[rows], self.cols[cols]))
            for storage, places, which in self._by_storage(np.arange(self.m if len(cols) and len(rows) else 0))
        ]
        if len(pieces) == 1:
            return pieces[0][1]
        out = np.zeros((self.m, len(rows)))
        for places, piece in pieces:
            out[places] = piece
        return out

    def apply(self, theta: Array, v: Array) -> Array:
        """K_θ v, without keeping anything."""
        cols, out = np.flatnonzero(v), np.zeros(self.n)
        for storage, places, which in self._by_storage(np.flatnonzero(theta)) if len(cols) else ():
            out += storage.apply(which, theta[places], v[cols], self.rows, self.cols[cols])
        return out

    def apply_to_each(self, theta: Array, V: Array) -> Array:
        """K_θ v for each row v of V, as (len(V), n)."""
        if len(V) <= FEW_VECTORS:
            return np.array([self.apply(theta, v) for v in V])
        out = np.empty((len(V), self.n))
        for s, block in self.row_blocks(theta):
            np.matmul(V, block.T, out=out[:, s])
        return out

    def quadratic(self, v: Array) -> Array:
        """vᵀK_t v for every t. Rounding below zero is clipped."""
        cols, out = np.flatnonzero(v), np.zeros(self.m)
        for storage, places, which in self._by_storage(np.arange(self.m)) if len(cols) else ():
            out[places] = storage.quadratic(which, v[cols], self.cols[cols])
        return np.maximum(out, 0)

    def quadratic_forms(self, theta: Array, U: Array) -> Array:
        """uᵀK_θ u for each column u of U."""
        if self.ranks is not None and self.ranks[theta != 0].sum() <= self.n:
            return (self._projections(theta, U) ** 2).sum(axis=0)
        return np.sum([np.einsum("ij,ij->j", U[s], block @ U) for s, block in self.row_blocks(theta)], axis=0)

    def forms_of_each(self, U: Array) -> Array:
        """uᵀK_t u, as (m, columns of U)."""
        if self.ranks is None or self.ranks.max() > self.n:
            return np.array([self.select(slice(t, t + 1)).quadratic_forms(np.ones(1), U) for t in range(self.m)])
        out = np.empty((self.m, U.shape[1]))
        for s in self.store.context.row_blocks(self.m, int(self.ranks.max()) * U.shape[1]):
            ranks = self.ranks[s]
            squares = self.select(s)._projections(np.ones(len(ranks)), U) ** 2
            out[s] = squares if len(squares) == len(ranks) else np.add.reduceat(squares, np.cumsum(ranks) - ranks)
        return out

    def _projections(self, theta: Array, U: Array) -> Array:
        """ΦᵀU, for the features of K_θ."""
        return reduce(np.add, (features @ U[s] for s, features in self.feature_blocks(theta)))

    def feature_blocks(self, theta: Array) -> Iterator[tuple[slice, Array]]:
        """`features`, a few rows at a time."""
        for s in self.store.context.row_blocks(self.n, int(np.asarray(self.ranks)[theta != 0].sum())):
            yield s, self.features(theta, np.arange(s.start, s.stop))

    def diagonal(self, theta: Array) -> Array:
        """k_θ(x, x) of each left point."""
        blocks = self._diagonals(np.flatnonzero(theta))
        return sum((theta[places] @ block for places, block in blocks), np.zeros(self.n))

    def diagonals(self) -> Array:
        """k_t(x, x), as an (m, n) array."""
        out = np.empty((self.m, self.n))
        for places, block in self._diagonals(np.arange(self.m)):
            out[places] = block
        return out

    def _diagonals(self, chosen: Array) -> Iterator[tuple[Array, Array]]:
        """A few of the chosen kernels at a time, and their k_t(x, x) as rows."""
        for storage, places, which in self._by_storage(chosen):
            for s in self.store.context.row_blocks(len(places), self.n):
                if isinstance(storage, Vectors):
                    yield places[s], storage.diagonals(which[s], self.rows)
                else:
                    yield places[s], np.array([storage.kernels[t].diagonal(self.points) for t in which[s]])

    @cached_property
    def _diagonal_summary(self) -> Array:
        summaries, key = self.store.diagonal_summaries, self.rows.tobytes()
        if key not in summaries:
            summaries[key] = np.full((3, len(self.store.kernels)), np.nan)
        summary = summaries[key]
        for places, block in self._diagonals(np.flatnonzero(np.isnan(summary[0, self.ids]))):
            summary[:, self.ids[places]] = block.sum(axis=1), block.max(axis=1), (block * self.row_weights).sum(axis=1)
        return summary[:, self.ids]

    @property
    def traces(self) -> Array:
        """tr K_t of each kernel, (m,)."""
        return self._diagonal_summary[0]

    @property
    def squared_radii(self) -> Array:
        """The largest k_t(x, x) of each kernel."""
        return self._diagonal_summary[1]

    @property
    def mean_diagonals(self) -> Array:
        """tr K_t / n, with each row counted by its weight."""
        return self._diagonal_summary[2] / self.row_weights.sum()

    @cached_property
    def _vectors(self) -> tuple[Any, Array]:
        """The storage of vectors that holds all the kernels, or None, and their positions in it."""
        (storage, _, which), *others = self._by_storage(np.arange(self.m))
        return storage if isinstance(storage, Vectors) and not others else None, which

    @cached_property
    def ranks(self) -> Array | None:
        """The number of vectors that each kernel is held as, or None unless all are held so."""
        storage, which = self._vectors
        return storage.ranks[which] if storage else None

    def is_direct(self, theta: Array) -> bool:
        """Whether K_θ is as quick to use in place as through a cache: few vectors, or one precomputed matrix."""
        if self.ranks is not None:
            return bool(self.ranks[theta != 0].sum() < len(self.cols) / 4)
        used = self.select(np.flatnonzero(theta)[:2]).kernels
        return len(used) == 1 and isinstance(used[0].family, Precomputed) and not used[0].unit_diagonal

    def features(self, theta: Array, rows: Array) -> Array:
        """Φᵀ, with K_θ[rows, rows] = Φ Φᵀ, for a bank that has `ranks`."""
        (storage, which), used = self._vectors, theta != 0
        out: Array = storage.features(which[used], self.rows[rows])
        if (theta[used] != 1).any():
            out *= np.sqrt(theta[used])[storage.owners(which[used]), None]
        return out

    def project(self, v: Array) -> Array:
        """Φᵀv, with the features of one kernel after another, for a bank that has `ranks`."""
        (storage, which), cols = self._vectors, np.flatnonzero(v)
        return storage.project(which, v[cols], self.cols[cols]) if len(cols) else np.zeros(storage.ranks[which].sum())

    def expand(self, w: Array) -> Array:
        """Φw, for a bank that has `ranks`."""
        storage, which = self._vectors
        return storage.expand(which, w, self.rows)

    def combined(self, theta: Array, is_final: bool = False) -> RowCache:
        """K_θ with a cache of its rows. There is one cache for all views: asking for another θ reuses it."""
        if self.store.combined is None:
            self.store.combined = RowCache()
        self.store.combined.set_weights(self, theta, is_final)
        return self.store.combined


def _measure_means(kernel: BaseKernel, points: Points, budget: Budget) -> None:
    """Give the points their inner products with the kernel's centre, unless they have them."""
    if (centre := kernel.centre) and centre not in points.means:
        uncentred = Bank.across([replace(kernel, centre=None)], points, centre.rows, budget)
        if len(centre.shares) == 1 or uncentred.ranks is not None:
            points.means[centre] = np.column_stack([uncentred.apply(np.ones(1), shares) for shares in centre.shares])
        else:  # one pass serves all the covariates
            points.means[centre] = np.empty((len(points), len(centre.shares)))
            for rows, block in uncentred.row_blocks(np.ones(1)):
                points.means[centre][rows] = block @ centre.shares.T
