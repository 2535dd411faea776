"""Kernel matrices that are given to an estimator as X: arrays, a stack, or DataFrames whose names are matched."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from mklrun.base import Array, InputError
from mklrun.data.features import Features
from mklrun.data.in_memory import as_matrices, match_rows, names_of, rows_of, warn
from mklrun.data.kernel_checks import ROUNDING, Square, check_distances, check_kernel, share
from mklrun.data.matrices import Matrices, stack_axis
from mklrun.data.names import Roster
from mklrun.data.new_rows import TrainingColumns, new_block
from mklrun.data.precomputed import cut, whole
from mklrun.data.spec import MatrixSpec
from mklrun.kernels.points import MatrixRows
from mklrun.model.sample import Sample


@dataclass(frozen=True, eq=False)
class GivenMatrices:
    """What is kept of the training matrices, so as to read the columns of new ones."""

    columns: list[TrainingColumns]

    @classmethod
    def for_training(cls, X: Any, y: Any, spec: MatrixSpec, check: bool) -> tuple["GivenMatrices", Sample, Array]:
        """Also the rows, in the order of y if it has their names, and the place of each in the first matrix."""
        given, axis = _unpack(X, None)
        squares = [whole(matrices) if check else (matrices.squared(), []) for matrices in given]
        for text in (text for _, own in squares for text in own):
            warn(text)
        first = squares[0][0].rows
        lead, order = _leading_rows(y, [square.rows for square, _ in squares])
        columns, rows = [], {}
        for square, _ in squares:
            own = _rows_in(lead, square, order, first)
            names = None if square.row_names is None else square.row_names[own]
            K = np.ascontiguousarray(cut(square.layers[0], own, own))
            if check or spec.repair:
                K, change = (check_distances if spec.distance else check_kernel)(
                    Square(square.source, K, names), spec.repair
                )
                if change > ROUNDING:
                    warn(f"`repair` changed {square.source} by {share(change)}, in the Frobenius norm.")
            rows[square.source] = MatrixRows.whole(K)
            listed = None if square.row_names is None else square.row_names.tolist()
            columns.append(
                TrainingColumns([square.source], square.shape[1], own, listed, not square.reordered, stack_axis=axis)
            )
        return cls(columns), _sample(rows), order

    def for_prediction(self, X: Any, support: Mapping[str, MatrixRows]) -> Sample:
        """The rows, in the order of the first matrix."""
        m, width = len(self.columns), self.columns[0].width
        given, _ = _unpack(X, (m, width, self.columns[0].stack_axis))
        if len(given) != m or any(
            new.column_names is None and new.shape[1] != own.width for new, own in zip(given, self.columns, strict=True)
        ):
            raise InputError(f"prediction needs {m} matrices of new rows by the {width} training rows.")
        lead, rows = given[0].rows, {}
        for new, trained in zip(given, self.columns, strict=True):
            columns, warning = trained.locate(new, support[new.source].index, "exact")
            if warning:
                warn(f"the columns of {new.source} have none of training's names, so they are paired by position.")
            block, diagonal = new_block(new, 0, _rows_in(lead, new, np.arange(lead.size), lead), columns, 0.0)
            rows[new.source] = MatrixRows(block, np.arange(len(block)), diagonal)
        return _sample(rows)


def _unpack(X: Any, like: tuple[int, int, int] | None) -> tuple[list[Matrices], int]:
    """The matrices, and the axis that counted them if X is a stack."""
    layers, axis = X, 2
    if not isinstance(X, list | tuple):
        axis = stack_axis(np.asarray(X), like) if np.ndim(X) == 3 else 2
        layers = np.moveaxis(np.asarray(X), axis, 0) if np.ndim(X) == 3 else [X]
    if not len(layers):
        raise InputError("X holds no kernel. Give a list of matrices, or a stack of them.")
    checks = {"dtype": [np.float64, np.float32], "order": "C", "ensure_all_finite": like is not None}
    return [
        as_matrices(f"kernel {t}", K, check_array(K, input_name="a kernel", **checks)) for t, K in enumerate(layers)
    ], axis


def _leading_rows(y: Any, kernels: list[Roster]) -> tuple[Roster, Array]:
    """The rows of y if a kernel has their names, and else a kernel's; and the place of each in the first kernel."""
    named = next((roster for roster in kernels if roster.names), kernels[0])
    if (named.names or names_of(y) is not None) and (found := match_rows(rows_of("y", y), named)):
        return rows_of("y", y), found.rows if named is kernels[0] else np.arange(kernels[0].size)
    return named, np.arange(kernels[0].size)


def _rows_in(lead: Roster, matrices: Matrices, order: Array, first: Roster) -> Array:
    """Each of the leading rows in this matrix. One without their names is in the order of the first matrix."""
    if lead.names and matrices.row_names is not None and (found := match_rows(lead, matrices.rows)):
        return found.rows
    if matrices.shape[0] != first.size:
        raise InputError(
            f"{matrices.source}: it has {matrices.shape[0]:,} rows, but {first.source} has {first.size:,}."
        )
    return order


def _sample(rows: dict[str, MatrixRows]) -> Sample:
    return Sample(Features({}, np.empty((len(next(iter(rows.values()))), 0)), {}), rows)
