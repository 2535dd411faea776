"""A saved model's metrics and hold-out bound on labelled rows."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mklrun.base import Array, InputError, suggest
from mklrun.bounds.certificates import holdout_value
from mklrun.bounds.evidence import Inapplicable
from mklrun.data.checks.repeats import Repeats, find_repeats, row_digests
from mklrun.data.join.kept_rows import lacking_label
from mklrun.inference.predict import Scored
from mklrun.inference.saved import ModelRecord
from mklrun.inference.side_tables import Warn, matched, read_side_table
from mklrun.io.names import RowIndex
from mklrun.io.options import Join, ReadOptions
from mklrun.io.table import Table
from mklrun.model.sample import Sample
from mklrun.tasks.metrics import Measure


@dataclass(frozen=True)
class Labels:
    """Where the true labels are: in this file, or else among the data's columns."""

    path: Path | None
    column: str | None  # by default, as in training
    options: ReadOptions
    join: Join


def evaluate(
    model: ModelRecord, scored: Scored, labels: Labels, metrics: list[Measure], delta: float, warn: Warn
) -> dict[str, Any]:
    """Figures under the names that they have in results.csv."""
    rows, y = _true_labels(model, scored, labels, warn)
    task, sample, predicted = model.task, scored.sample[rows], scored.predicted[rows]
    figures: dict[str, Any] = {"n_test": len(y)} | ({"positive_class": task.positive} if task.positive else {})
    has_probabilities = predicted.probabilities is not None
    figures |= {m.column: m.of(y, predicted) for m in metrics if m.is_defined_for(task, has_probabilities)}
    if task.classes and np.ptp(y) and not np.ptp(predicted.y):
        warn(f"warning: the model predicts only {task.classes[predicted.y[0]]!r}.")
    repeats, overlap = find_repeats(sample.features), _overlap(model, sample)
    counted = ~repeats.unexplained
    try:
        bound = holdout_value(y[counted], predicted[counted], delta, model.layout.target_range, np.abs(y).max())
    except Inapplicable as reason:
        warn(f"There is no hold-out bound: {reason}.")
        if overlap:
            warn(f"warning: {overlap}.")
        return figures
    if flaw := overlap or _flaw(model, repeats):
        warn(f"warning: {flaw}, so the hold-out bound is not certified.")
    standing = "plug-in" if flaw else bound.standing
    return figures | {"bound_holdout": bound.total, "standing_holdout": standing, "delta": delta}


def _overlap(model: ModelRecord, sample: Sample) -> str | None:
    """Why the model may have seen some of these rows."""
    if model.predictor.baseline and model.row_digests is None:
        return "this model cannot tell new rows from those that it was trained on"
    seen = model.predictor.in_support(sample)
    if model.row_digests is not None:
        seen |= np.isin(row_digests(sample.features), model.row_digests)
    return f"{seen.sum():,} of the rows equal training rows" if seen.any() else None


def _flaw(model: ModelRecord, repeats: Repeats) -> str | None:
    """Why these rows may not be independent draws."""
    if model.repaired_matrices():
        return "a repaired kernel depends on every row"
    if shared := model.layout.groups or next(iter(model.layout.keys), None):
        return f"rows of one {shared!r} are not independent draws"
    if repeats.too_many(slice(None)):
        return "rows are copies of others, beyond what chance explains"
    return None


def _true_labels(model: ModelRecord, scored: Scored, labels: Labels, warn: Warn) -> tuple[Array, Array]:
    """The rows that have a label, and its class code or value."""
    if labels.column and model.task.columns:
        raise InputError("the model's label has several columns, which are found by their names. Remove --label.")
    name = labels.column or model.layout.label
    is_apart = labels.path and not scored.has_read_labels
    table = _from_file(model, scored.rows.row_index, labels, name, warn) if is_apart else scored.rows.table
    column = _label_column(model, table, name, labels.path is not None)
    others = {other: _label_column(model, table, other, False) for other in model.task.columns[1:]}
    rows = np.flatnonzero(~lacking_label(table, [column, *others.values()], list(model.task.spellings) or None))
    if not len(rows):
        raise InputError(f"{table.source}: no row has a value of {column!r}. Name the label with --label.")
    if left_out := len(table) - len(rows):
        warn(f"warning: {left_out:,} of the {len(table):,} rows have no label, and are left out.")
    first = str(name) if others else column
    return rows, model.task.read_new(_only(table, {first: column} | others, rows), first)


def _only(table: Table, columns: dict[str, str], rows: Array) -> Table:
    """These rows of some columns, each under its key, and with their places in its own file."""
    part, taken = Table(table.source, {}), cache(lambda origin: origin.take(rows))
    for name, column in columns.items():
        origin, name_there = table.origins.get(column, (table, column))
        part.adopt(name, taken(origin), name_there)
    return part


def _from_file(model: ModelRecord, new_rows: RowIndex, labels: Labels, name: str | None, warn: Warn) -> Table:
    """The labels' file, with a row for each new row."""
    assert labels.path
    table = read_side_table(model.layout, labels.path, labels.options, [name] if name else [])
    if not table.named and model.task.has_many_targets and len(table.columns) == len(model.task.columns):
        table.columns, table.named = dict(zip(model.task.columns, table.columns.values(), strict=True)), True
    table.label = _label_column(model, table, name, True)
    return matched(table, model.layout, new_rows, labels.join, warn)


def _label_column(model: ModelRecord, table: Table, name: str | None, is_labels_file: bool) -> str:
    """The column of that name. Without a name, it is the one column that is no feature."""
    views = model.layout.views if name else ()
    for column in (table.lookup(name), *(table.lookup(f"{view}.{name}") for view in views)):
        if column:
            return column
    spare = [column for column in table.columns if column not in model.predictor.encoder.kinds]
    if is_labels_file and not (table.named or model.task.columns):
        return list(table.columns)[-1]
    if len(spare) == 1 and not (name and table.named) and not model.task.columns:
        return spare[0]
    lacking = f"it has no column {name!r}" if name else "the model does not say which column is the label"
    nearest = f" {suggest(name or '', spare)}" if spare else ""
    remedy = "Rename it" if model.task.columns else "Name it with --label"
    raise InputError(f"{table.source}: {lacking}. {remedy}, or give its file with --labels.{nearest}")
