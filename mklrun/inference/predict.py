"""Apply a saved model to new files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mklrun.base import InputError
from mklrun.base.paths import expanded
from mklrun.data.checks.empty_cells import refuse_empty_columns, refuse_empty_rows
from mklrun.data.join.new_rows import NewRows, TrainingColumns, join_new_rows, new_block
from mklrun.data.join.precomputed import with_triangles_mirrored
from mklrun.inference.kernel_names import GivenKernels, in_models_order
from mklrun.inference.new_tables import Given, NewTables, TableSource
from mklrun.inference.saved import ModelRecord
from mklrun.inference.side_tables import Warn, matched, new_confounds, read_side_table
from mklrun.inference.unfamiliar import unfamiliar
from mklrun.io.matrices import Matrices, named_like, read_matrices, stack_axis
from mklrun.io.options import Join, MatrixSpec, ReadOptions
from mklrun.kernels.points import MatrixRows
from mklrun.model.sample import Sample
from mklrun.solvers.dispatch import SolverOptions
from mklrun.tasks.predictions import Predictions


def files_by_view(model: ModelRecord, arguments: Sequence[str]) -> Given:
    """A command line's FILE, or VIEW=FILE for each view."""
    if not (model.layout.views and arguments and "=" in arguments[0]):
        return list(map(Path, arguments))
    files = {view: Path(file) for view, _, file in (item.partition("=") for item in arguments)}
    if len(files) < len(arguments):
        raise InputError("a view is given twice. Give VIEW=FILE for each.")
    return files


def kernels_by_name(arguments: Sequence[str]) -> GivenKernels:
    """A command line's FILE or NAME=FILE for each --kernel."""
    given = []
    for text in arguments:
        name, equals, file = text.partition("=")
        given.append((name, expanded(file)) if equals and not Path(text).exists() else (None, Path(text)))
    return given


@dataclass(frozen=True, eq=False)
class Scored:
    """New rows as they were read, as the model takes them, and with its predictions."""

    rows: NewRows
    sample: Sample
    predicted: Predictions
    has_read_labels: bool  # the columns of the labels' file are among the rows'


def score_new_rows(
    model: ModelRecord,
    data: Given,
    options: ReadOptions,
    kernels: GivenKernels,
    warn: Warn,
    join: Join | None = None,
    confounds: TableSource | None = None,
    labels: TableSource | None = None,
    fill_missing: bool = False,
) -> Scored:
    """Read, match and check new files, and predict their rows.

    `labels` is like the study's file of labels, for the features, keys and confounds that were in that.
    """
    layout = model.layout
    if join == "outer" != layout.join:
        raise InputError("--join outer is for a model of a study with `join: outer`.")
    join = join or layout.join
    in_order = in_models_order(layout.kernel_files, kernels)
    matrices = [_read_kernel(file, *named) for file, named in zip(layout.kernel_files, in_order, strict=True)]
    reader = NewTables(model, options, fill_missing)
    members, views = reader.read(data, labels, join)
    if not (members or matrices):
        raise InputError("give a data file, with a row for each prediction.")
    keys: dict[str | int, str] = {t: file.key for t, file in enumerate(layout.kernel_files) if file.key}
    keys |= {view: key for view in members if (key := layout.reading.get(view, {}).get("key"))}
    if keys.keys() & list(members)[:1]:
        raise InputError(
            f"the model needs each row's {layout.keys[0]!r}. Give their file with --labels, or as its view."
        )
    encoder = model.predictor.encoder
    new = join_new_rows(members, matrices, encoder.kinds, encoder.levels, views, join, keys)
    usual_gaps = model.predictor.usual_gaps() | dict.fromkeys(reader.filled, 1.0)
    refuse_empty_columns(new.features, new.table, usual_gaps, "list it under `drop` and fit again")
    refuse_empty_rows(new.features, new.table.source, new.names, new.kernel_rows)
    cautions = [*reader.warnings, *new.warnings, *unfamiliar(encoder, new.features, new.table, reader.filled)]
    if layout.id and new.names is None and len(members) + len(matrices) - len(keys) > 1 and join != "position":
        cautions.append(f"no file has the column {layout.id!r}, so rows are paired by position, and `id` counts them.")
    sample = _sample(model, new, matrices, join, warn)
    if coder := model.predictor.preprocessor.confounds:
        tables = [new.table]
        if side := confounds or (None if reader.has_read_labels else labels):
            table = read_side_table(layout, side, options, list(coder.kinds))
            tables.insert(0, matched(table, layout, new.row_index, join, warn))
        sample = replace(sample, confounds=(values := new_confounds(coder, tables, layout.views)))
        cautions += filter(None, [(remark := coder.unplaced(values)) and f"{remark}."])
        far_out = coder.far_out(values)
        cautions += [f"the confound {name!r} lies far outside its training range. Check its unit." for name in far_out]
    for text in filter(None, [new.note, *(f"warning: {text}" for text in cautions)]):
        warn(text)
    return Scored(new, sample, model.predictor.predict(sample, SolverOptions().budget()), reader.has_read_labels)


def prediction_table(scored: Scored, scores: bool, proba: bool = False) -> pd.DataFrame:
    """A row for each new sample, indexed by the rows' names if they have any."""
    predicted, task, names = scored.predicted, scored.predicted.task, scored.rows.names
    if proba and not task.has_probabilities:
        raise InputError(f"the model is for {task.audience}, and has no probabilities.")
    if proba and predicted.probabilities is None:
        raise InputError(
            "the model has no probabilities. Fit it with `probability: true` under `model`, or `loss: logistic`."
        )
    columns = task.prediction_columns(predicted.scores)
    columns |= predicted.score_columns() if scores and not task.has_many_targets else {}
    columns |= predicted.probability_columns() if proba else {}
    return pd.DataFrame(columns, None if names is None else pd.Index(names, dtype=object))


def _read_kernel(file: TrainingColumns, name: str, kernel: Any) -> Matrices:
    """One triangle of the study's own matrix is mirrored, as it was for the fit."""
    if isinstance(kernel, Path):
        matrices = read_matrices(MatrixSpec(path=str(kernel), variable=file.variable), file.like)
    else:
        matrices = _as_matrices(file, f"the kernel {name}", kernel)
    if matrices.shape[0] == matrices.shape[1] in (file.width, len(file.rows)):
        matrices, _ = with_triangles_mirrored(matrices)
    return matrices.with_shared_names() if isinstance(kernel, Path) else matrices


def _as_matrices(file: TrainingColumns, source: str, kernel: Any) -> Matrices:
    values = np.asarray(kernel)
    if values.ndim not in (2, 3) or values.dtype.kind not in "fiu":
        raise InputError(f"{source}: it must be a matrix of numbers, of new rows by training rows.")
    layers = values[None] if values.ndim == 2 else np.moveaxis(values, stack_axis(values, file.like), 0)
    return named_like(kernel, source, list(layers.astype(float)))


def _sample(model: ModelRecord, new: NewRows, matrices: Sequence[Matrices], join: Join, warn: Warn) -> Sample:
    """The new rows as the model takes them, with each matrix's columns in the order of training."""
    blocks, absent, repaired = {}, dict(new.features.absent), model.repaired_matrices()
    supports = {key: (kept.index, kept.diagonal) for key, kept in model.predictor.support.matrices.items()}
    for file, given, rows in zip(model.layout.kernel_files, matrices, new.kernel_rows, strict=True):
        if repaired.intersection(file.keys):
            given = file.repair(given, rows, supports, join)
        columns, warning = file.locate(given, model.predictor.support.matrices[file.keys[0]].index, join)
        if warning:
            warn(f"warning: {warning}")
        for layer, key in enumerate(file.keys):
            block, diagonal = new_block(given, layer, rows, columns, np.inf if file.distance else 0.0)
            support = model.predictor.support.matrices[key]
            is_square = len(block) == block.shape[1]
            if is_square and np.allclose(np.diagonal(block)[support.index], support.diagonal, rtol=1e-12, atol=0):
                diagonal = np.diagonal(block).astype(float)  # it is the training matrix
            blocks[key] = MatrixRows(block, np.arange(len(block)), diagonal)
            absent |= {key: rows < 0} if (rows < 0).any() else {}
    return Sample(replace(new.features, absent=absent), blocks)
