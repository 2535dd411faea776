"""A finished run: its tables and its manifest."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mklrun.base import InputError
from mklrun.storage.cell import CellRecord, Row, by_setting
from mklrun.storage.columns import (
    BOUND_COLUMNS,
    CELL_COLUMNS,
    CLASS_COLUMNS,
    DETAIL_COLUMNS,
    KERNEL_COLUMNS,
    PERMUTED_COLUMNS,
    PERMUTED_WEIGHT_COLUMNS,
    PREDICTION_COLUMNS,
    RESULT_COLUMNS,
    TARGET_COLUMNS,
    WEIGHT_COLUMNS,
)
from mklrun.storage.files import read_csv, to_csv
from mklrun.storage.manifest import Manifest, required_manifest
from mklrun.storage.migrate.tables import LATER_TABLES, upgraded_table
from mklrun.storage.pooling import HeldOut
from mklrun.storage.targets import target_rows
from mklrun.tasks.catalogue import task_from

OPTIONAL = ("predictions", "permuted", "permuted_weights", *DETAIL_COLUMNS, "targets")  # an empty one is not written
TABLES = ("results", "bounds", "weights", "kernels", "classes", *OPTIONAL)


class Permuted(NamedTuple):
    """The rows of permuted.csv, and those of permuted_weights.csv in blocks."""

    statistics: Sequence[Row] = ()
    weights: Sequence[Row] = ()


UNPERMUTED = Permuted()


@dataclass(frozen=True, eq=False)
class Run:
    """A run's manifest and tables, which are the same whether just computed or read back. Empty entries are NaN."""

    manifest: Manifest
    results: pd.DataFrame
    bounds: pd.DataFrame
    weights: pd.DataFrame
    kernels: pd.DataFrame
    classes: pd.DataFrame
    predictions: pd.DataFrame
    permuted: pd.DataFrame
    permuted_weights: pd.DataFrame
    ablations: pd.DataFrame
    ablation_predictions: pd.DataFrame
    alignments: pd.DataFrame
    map: pd.DataFrame
    targets: pd.DataFrame

    @property
    def varied(self) -> list[str]:
        """The config keys that were varied, each of which is a column."""
        return self.manifest.varied

    @classmethod
    def from_records(cls, manifest: Manifest, records: Sequence[CellRecord], permuted: Permuted = UNPERMUTED) -> "Run":
        """The run of these cells."""
        cell = [*CELL_COLUMNS, *manifest.varied]
        results = [record.cell | _result_row(record) for record in records]
        extra = dict.fromkeys(key for row in results for key in row if key not in RESULT_COLUMNS and key not in cell)
        classes = [record.cell | row for record in records for row in _class_rows(record)]
        bounds = [record.cell | bound for record in records for bound in record.bounds]
        weights = pd.DataFrame(
            [row for record in records for row in _weight_rows(record, cell)],
            columns=[*cell, *WEIGHT_COLUMNS, "variance_share"],
        )
        if weights["variance_share"].isna().all():
            del weights["variance_share"]
        kernels = pd.DataFrame(
            [record.cell | kernel for record in records for kernel in record.kernels],
            columns=[*(key for key in cell if key not in ("m", "constraint")), *KERNEL_COLUMNS],
        )
        frames = (
            pd.DataFrame(results, columns=[*cell, *RESULT_COLUMNS, *extra], dtype=object),
            pd.DataFrame(bounds, columns=[*cell, *BOUND_COLUMNS]),
            weights.astype({"index": "Int64"}),
            kernels.drop_duplicates([key for key in kernels if key in cell] + ["kernel", "optimum_C_factor"]),
            pd.DataFrame(classes, columns=[*cell, *CLASS_COLUMNS]),
            _predictions([record for record in records if record.predictions], cell),
            pd.DataFrame(list(permuted.statistics), columns=[*_without_split(cell), *PERMUTED_COLUMNS]),
            _expanded(permuted.weights, [*_without_split(cell), *PERMUTED_WEIGHT_COLUMNS]),
            *(
                _expanded([r.cell | row for r in records for row in r.details.get(name) or ()], [*cell, *columns])
                for name, columns in DETAIL_COLUMNS.items()
            ),
        )
        with_targets = [record for record in records if record.details.get("targets") and record.status == "ok"]
        targets = target_rows(by_setting(with_targets, "split"), _without_split(cell))
        return cls(manifest, *(read_csv(io.StringIO(to_csv(frame))) for frame in (*frames, targets)))

    @classmethod
    def read(cls, folder: Path, manifest: Manifest | None = None, texts: Mapping[str, str] = {}) -> "Run":
        """The run as its files are. `manifest`, and `texts` by file name, stand in for damaged ones."""
        manifest = manifest or Manifest.from_plain(required_manifest(folder), folder)
        if manifest.command == "cluster":
            raise InputError(
                f"{folder}: this is a run of `mklrun cluster`, which has no report. "
                "Its tables are results.csv and assignments.csv; repeat its command to print them."
            )
        cell = [*CELL_COLUMNS, *manifest.varied]
        empty = {
            "classes": [*cell, *CLASS_COLUMNS],
            "predictions": [*cell, *PREDICTION_COLUMNS],
            "permuted": [*_without_split(cell), *PERMUTED_COLUMNS],
            "permuted_weights": [*_without_split(cell), *PERMUTED_WEIGHT_COLUMNS],
            "targets": [*_without_split(cell), *TARGET_COLUMNS],
        } | {name: [*cell, *columns] for name, columns in DETAIL_COLUMNS.items()}
        tables = {}
        for name in TABLES:
            path = folder / f"{name}.csv"
            if path.name in texts:
                tables[name] = read_csv(io.StringIO(texts[path.name]))
            elif name in (*OPTIONAL, *LATER_TABLES) and not path.exists():
                tables[name] = pd.DataFrame(columns=empty[name])
            else:
                tables[name] = upgraded_table(name, read_csv(path))
        return cls(manifest, **tables)

    def texts(self) -> dict[str, str]:
        """The text of each table by its file name, with results.csv last: it marks a finished run."""
        tables = {name: getattr(self, name) for name in reversed(TABLES)}
        tables["weights"] = self.weights.astype({"index": "Int64"})
        return {f"{name}.csv": to_csv(table) for name, table in tables.items() if len(table) or name not in OPTIONAL}


def _without_split(cell: Sequence[str]) -> list[str]:
    return [key for key in cell if key != "split"]


def _expanded(blocks: Sequence[Row], first: Sequence[str]) -> pd.DataFrame:
    """A table of blocks of rows. A block's value is a list with an item for each row, or else the same in all."""
    sizes = [next((len(value) for value in block.values() if isinstance(value, list)), 1) for block in blocks]

    def column(name: str) -> Iterator[Any]:
        for block, size in zip(blocks, sizes, strict=True):
            yield from value if isinstance(value := block.get(name), list) else [value] * size

    names = dict.fromkeys([*first, *(name for block in blocks for name in block)])
    return pd.DataFrame({name: list(column(name)) for name in names}, dtype=object)


def _weight_rows(record: CellRecord, cell: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """The values of the `cell` columns, those of WEIGHT_COLUMNS, and the share of the variance."""
    values = [record.cell.get(key) for key in cell]
    names, views = record.listing or ((), ())
    for machine in record.weights:
        shares: Sequence[float | None] = machine.variance_shares or [None] * len(machine.theta)
        for kernel, theta, index, share in zip(machine.kernels, machine.theta, machine.indices, shares, strict=True):
            listed_as = (index, names[index - 1], views[index - 1]) if names and index else (None, kernel, None)
            yield *values, machine.class_name, kernel, theta, *listed_as, share


def _predictions(records: Sequence[CellRecord], cell: Sequence[str]) -> pd.DataFrame:
    blocks = [r.cell | _prediction_columns(r.details["predictions"], r.row["task"]) for r in records]
    return _expanded(blocks, [*cell, *PREDICTION_COLUMNS])


def _prediction_columns(stored: dict[str, Any], task_name: str) -> dict[str, Any]:
    task = task_from(stored.get("task") or {"name": task_name, "classes": stored["classes"]})
    ids, y, predicted = HeldOut.stored(stored, task)
    columns: dict[str, Any] = {"id": ids} | task.label_columns(y)
    if not task.has_many_targets:  # whose scores are their predictions
        columns["prediction"] = list(map(str, task.shown(predicted.y).tolist()))
    columns |= {
        name: row.tolist() for name, row in (predicted.score_columns() | predicted.probability_columns()).items()
    }
    return columns | ({"group": stored["group"]} if stored["group"] else {})


def _result_row(record: CellRecord) -> dict[str, Any]:
    """The stored row, with each bound's standing beside it, and the generalization gap."""
    standings, row = {f"bound_{bound['bound']}": bound for bound in record.bounds}, {}
    for column, value in record.row.items():
        row[column] = value
        if bound := standings.get(column):
            row[f"standing_{bound['bound']}"] = bound.get("standing")
    if row.get("test_error") is not None:
        row["generalization_gap"] = row["test_error"] - row["train_error"]
    return row


def _class_rows(record: CellRecord) -> list[dict[str, Any]]:
    """A class's hold-out bound has the standing of its cell's, and is shown only with that."""
    standing = next((bound.get("standing") for bound in record.bounds if bound["bound"] == "holdout"), None)
    shown = {"standing_holdout": standing} if standing else {"bound_holdout": None}
    return [row | shown for row in record.classes]
