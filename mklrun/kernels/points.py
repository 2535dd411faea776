"""The rows that kernels are evaluated on."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from mklrun.base import Array

Value = TypeVar("Value")


@dataclass(frozen=True)
class MatrixRows:
    """Rows of a precomputed kernel: point i is row (and, as a training point, column) `index[i]`."""

    matrix: Array
    index: Array
    diagonal: Array  # k(x, x) of each point; NaN where the matrix does not hold it

    @classmethod
    def whole(cls, matrix: Array, same_points: bool = True) -> "MatrixRows":
        diagonal = np.diagonal(matrix).astype(float) if same_points else np.full(len(matrix), np.nan)
        return cls(matrix, np.arange(len(matrix)), diagonal)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Array | slice) -> "MatrixRows":
        return MatrixRows(self.matrix, self.index[rows], self.diagonal[rows])


@dataclass(frozen=True, eq=False)
class Points:
    """Numeric features (n, d), text columns and rows of precomputed kernels, all of length n."""

    X: Array
    text: dict[str, Array] = field(default_factory=dict)
    matrices: dict[str, MatrixRows] = field(default_factory=dict)
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Array | slice) -> "Points":
        return Points(
            self.X[rows],
            {name: column[rows] for name, column in self.text.items()},
            {name: matrix[rows] for name, matrix in self.matrices.items()},
        )

    def remember(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute once what many kernels need from these rows, such as a median distance."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]
