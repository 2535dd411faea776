"""Checks of tables that neither a digest nor the cells vouch for. They may have been edited, or saved again."""

from pathlib import Path

import numpy as np
import pandas as pd

from mklrun.base import InputError
from mklrun.report.analysis.summary import STANDINGS
from mklrun.storage.run import CELL_COLUMNS, Run
from mklrun.tasks.catalogue import TASKS, task_from
from mklrun.tasks.task import Task

NEEDED = {
    "results": ("status", "message", "task", "multiclass", "baseline", "backend", "model"),
    "bounds": ("bound", "standing", "note"),
    "weights": ("class", "kernel"),
    "predictions": ("id", "label", "prediction"),
}
NUMBERS = {
    "results": ("n_train", "n_test", "train_error", "test_error", "aKa"),
    "bounds": ("value",),
    "weights": ("theta",),
    "predictions": (),
}


def check_run(run: Run, folder: Path) -> None:
    """Refuse tables that lack a column or a value that the report needs."""
    if fault := _table_fault(run):
        raise InputError(f"{folder}: {fault}. Run the study again to rebuild it.")


def _table_fault(run: Run) -> str | None:
    cell = [*CELL_COLUMNS, *run.varied]
    for name, needed in NEEDED.items():
        table = getattr(run, name)
        for column in (*cell, *needed, *NUMBERS[name]):
            if column not in table:
                return f"{name}.csv has no column {column!r}"
        for column in ("split", "m", "C", "lambda", *NUMBERS[name]):
            if not _is_numeric(table, column):
                return f"the column {column!r} of {name}.csv holds text"
    if run.results.empty:
        return "results.csv has no rows"
    if run.results[["dataset", "split", "m", "constraint", "status"]].isna().any(axis=None):
        return "results.csv has an incomplete row"
    if run.results.duplicated(cell).any():
        return "results.csv holds a cell twice"
    if not run.results["dataset"].isin(run.manifest.dataset_names).all():
        return "results.csv names a data set that run.json does not"
    if fault := _prediction_fault(run):
        return fault
    return None if run.bounds["standing"].dropna().isin(STANDINGS).all() else "bounds.csv has an unknown standing"


def _prediction_fault(run: Run) -> str | None:
    if not {"permutation", "statistic", "splits"} <= set(run.permuted) or not _is_numeric(run.permuted, "value"):
        return "permuted.csv is damaged"
    for name, rows in run.predictions.groupby("dataset"):
        kinds = TASKS.keys() & set(run.results.loc[run.results["dataset"] == name, "task"])
        entries = run.manifest.entries(str(name))
        tasks = [
            task_from(e.task or {"name": kind, "classes": list(e.classes) or None}) for kind in kinds for e in entries
        ]
        if not _has_labels(tasks, rows):
            return "predictions.csv has a label that the data set has not"
        needed = [task.output_columns() for task in tasks]
        scored = [rows[names].notna().all(axis=1) for names in needed if all(_is_numeric(rows, c) for c in names)]
        if not scored or not pd.concat(scored, axis=1).any(axis=1).all():
            return "predictions.csv has a row without its scores"
    return None


def _has_labels(tasks: list[Task], rows: pd.DataFrame) -> bool:
    if all(task.classes for task in tasks):
        return set(rows["label"]) <= {name for task in tasks for name in task.classes or ()}
    try:
        return all(np.isfinite(task.labels_in(rows)).all() for task in tasks if not task.classes)
    except (KeyError, ValueError):
        return False


def _is_numeric(table: pd.DataFrame, column: str) -> bool:
    return column in table and (table.empty or pd.api.types.is_numeric_dtype(table[column]))
