"""A finished run: its tables and its manifest."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mklrun.base import InputError
from mklrun.results.columns import BOUND_COLUMNS, CELL_COLUMNS, CLASS_COLUMNS, KERNEL_COLUMNS, RESULT_COLUMNS
from mklrun.results.files import read_csv, to_csv, write_csv

FORMAT = 2  # in 2 a cell lists its bounds and metrics apart from its identity, so that more can be added
TABLES = ("results", "bounds", "weights", "kernels", "classes")


@dataclass(frozen=True, eq=False)
class Run:
    """Empty cells are NaN. The tables are the same whether just computed or read back."""

    manifest: dict[str, Any]
    results: pd.DataFrame
    bounds: pd.DataFrame
    weights: pd.DataFrame
    kernels: pd.DataFrame
    classes: pd.DataFrame

    @property
    def varied(self) -> list[str]:
        """The config keys that were varied, each of which is a column."""
        return self.manifest["varied"]

    @classmethod
    def from_records(cls, manifest: dict[str, Any], records: Sequence[dict[str, Any]]) -> "Run":
        cell = [*CELL_COLUMNS, *manifest["varied"]]
        results = [record["cell"] | _result_row(record) for record in records]
        extra = dict.fromkeys(key for row in results for key in row if key not in RESULT_COLUMNS and key not in cell)
        classes = [record["cell"] | row for record in records for row in _class_rows(record)]
        bounds = [record["cell"] | bound for record in records for bound in record["bounds"]]
        weights = [
            (*values, part["class"], kernel, theta)
            for record in records
            for values in [[record["cell"].get(key) for key in cell]]
            for part in record["weights"]
            for kernel, theta in zip(part["kernels"], part["theta"], strict=True)
        ]
        kernels = pd.DataFrame(
            [record["cell"] | kernel for record in records for kernel in record["kernels"]],
            columns=[*(key for key in cell if key not in ("m", "constraint")), *KERNEL_COLUMNS],
        )
        frames = (
            pd.DataFrame(results, columns=[*cell, *RESULT_COLUMNS, *extra], dtype=object),
            pd.DataFrame(bounds, columns=[*cell, *BOUND_COLUMNS]),
            pd.DataFrame(weights, columns=[*cell, "class", "kernel", "theta"]),
            kernels.drop_duplicates([key for key in kernels if key in cell] + ["kernel", "optimum_C_factor"]),
            pd.DataFrame(classes, columns=[*cell, *CLASS_COLUMNS]),
        )
        return cls(manifest, *(read_csv(io.StringIO(to_csv(frame))) for frame in frames))

    @classmethod
    def read(cls, folder: Path) -> "Run":
        manifest = read_manifest(folder)
        if manifest.get("command") == "cluster":
            raise InputError(
                f"{folder}: this is a run of `mklrun cluster`, which has no report. "
                "Its tables are results.csv and assignments.csv; repeat its command to print them."
            )
        if not (folder / "results.csv").exists():
            raise InputError(f"{folder}: the run has not finished. Repeat its command to resume it.")
        tables = {name: read_csv(folder / f"{name}.csv") for name in TABLES if name != "classes"}
        classes = pd.DataFrame(
            columns=[*CELL_COLUMNS, *manifest.get("varied", ()), *CLASS_COLUMNS]
        )  # format 1 has none
        if (folder / "classes.csv").exists():
            classes = read_csv(folder / "classes.csv")
        return cls(manifest, **tables, classes=classes)

    def write(self, folder: Path) -> None:
        for name in reversed(TABLES):  # results.csv last: it marks a finished run
            write_csv(folder / f"{name}.csv", getattr(self, name))


def _result_row(record: dict[str, Any]) -> dict[str, Any]:
    """The stored row, with each bound's standing beside it, and the generalization gap."""
    standings, row = {f"bound_{bound['bound']}": bound for bound in record["bounds"]}, {}
    for column, value in record["row"].items():
        row[column] = value
        if bound := standings.get(column):
            row[f"standing_{bound['bound']}"] = bound.get("standing")
    if row.get("test_error") is not None:
        row["generalization_gap"] = row["test_error"] - row["train_error"]
    return row


def _class_rows(record: dict[str, Any]) -> list[dict[str, Any]]:
    """A class's hold-out bound has the standing of its cell's, and is shown only with that."""
    standing = next((bound.get("standing") for bound in record["bounds"] if bound["bound"] == "holdout"), None)
    shown = {"standing_holdout": standing} if standing else {"bound_holdout": None}
    return [row | shown for row in record.get("classes", ())]


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / "run.json"
    try:
        manifest = json.loads(path.read_bytes())
        version = int(manifest["format"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder}: this is not a run folder: its run.json is missing or damaged.") from None
    if version > FORMAT:
        raise InputError(f"{path}: it has format {version}, and this mklrun reads up to {FORMAT}. Upgrade mklrun.")
    return manifest
