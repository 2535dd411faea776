"""Apply a saved model to a new file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mklrun.base import InputError
from mklrun.data.encoding import level_positions
from mklrun.data.features import match_columns, read_features
from mklrun.data.formats import read_table
from mklrun.data.matrices import read_matrix
from mklrun.data.spec import ReadOptions
from mklrun.data.table import Table
from mklrun.kernels.points import MatrixRows
from mklrun.learning.model import Model
from mklrun.learning.training import Sample
from mklrun.methods.selection import class_codes
from mklrun.results.archive import unpack
from mklrun.solvers.dispatch import SolverOptions


def load_model(path: Path) -> Model:
    content = unpack(path)
    try:
        return Model.from_plain(content)
    except (KeyError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise InputError(f"{path}: the model is damaged ({str(error).splitlines()[0]}). Fit it again.") from None


def predict_file(
    model: Model,
    data: Sequence[str],
    options: ReadOptions,
    kernels: Sequence[Path],
    scores: bool,
    warn: Callable[[str], None],
) -> pd.DataFrame:
    about, kinds = model.about, model.encoder.kinds
    options = options.model_copy(update={"zero_based": about["zero_based"]})
    table = _read_views(data, about["views"], options) if about["views"] and "=" in data[0] else None
    if table is None and len(data) > 1:
        raise InputError("give one data file, or VIEW=FILE for each view of the model.")
    table = table or read_table(Path(data[0]), options, about["columns"])
    match_columns(table, kinds, about["columns"], "the training data")
    sample = Sample(read_features(table, kinds), _kernel_rows(model, kernels, len(table)))
    for name, levels in model.encoder.levels.items():
        if len(new := np.flatnonzero(level_positions(levels, sample.features.words[name]) < 0)):
            warn(f"warning: {table.place(name, new[0])}: training never saw this category ({len(new)} such rows).")
    values, classes = model.scores(sample, SolverOptions().budget()), about["classes"]
    frame = pd.DataFrame({"prediction": np.array(classes, dtype=object)[class_codes(values)] if classes else values[0]})
    if scores:
        frame[["score"] if len(values) == 1 else [f"score_{name}" for name in classes]] = values.T
    return frame


def _read_views(data: Sequence[str], views: list[str], options: ReadOptions) -> Table:
    paths = dict(item.partition("=")[::2] for item in data)
    if sorted(paths) != sorted(views):
        raise InputError(f"the model has the views {', '.join(views)}. Give VIEW=FILE for each.")
    tables = {view: read_table(Path(path), options) for view, path in paths.items()}
    if len({(len(table), table.decimal) for table in tables.values()}) > 1:
        raise InputError(f"{', '.join(paths.values())}: the views must have the same rows and decimal mark.")
    columns = {f"{view}.{name}": column for view, table in tables.items() for name, column in table.columns.items()}
    return Table(", ".join(paths.values()), columns, decimal=tables[views[0]].decimal)


def _kernel_rows(model: Model, paths: Sequence[Path], n: int) -> dict[str, MatrixRows]:
    stored = model.support.matrices
    if len(paths) != len(stored):
        names = ", ".join(Path(key).name for key in stored) or "none"
        raise InputError(
            f"the model has {len(stored)} precomputed kernel(s) ({names}). Give --kernel FILE for each, in that order."
        )
    found = {}
    for (key, support), path in zip(stored.items(), paths, strict=True):
        matrix, width = read_matrix(path), support.matrix.shape[1]
        if matrix.shape != (n, width) or not all(np.isfinite(row).all() for row in matrix):
            raise InputError(
                f"{path}: it must be finite and of shape ({n}, {width}): a row for each new row, "
                "and a column for each row "
                f"of the original data set. Its shape is {matrix.shape}."
            )
        rows = MatrixRows.whole(matrix, same_points=False)
        if n == width and np.array_equal(np.diagonal(matrix)[support.index], support.diagonal):  # the original matrix
            rows = replace(rows, diagonal=np.diagonal(matrix).astype(float))
        found[key] = rows
    return found
