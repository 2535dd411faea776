"""Labels that are several quantities for each row, such as traits or voxels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from mklrun.base import Array, InputError
from mklrun.io.numbers import dense
from mklrun.io.table import Table
from mklrun.tasks.labels import HIGH_CODES, MISSING_CODES, refuse_coded_targets, refuse_missing, target_size_fault
from mklrun.tasks.regression import Regression
from mklrun.tasks.task import LabelColumn, Task

MOST_TABLED = 50  # targets that predictions.csv has columns for, and that features are screened against
BLOCK_ENTRIES = 1 << 21


def target_blocks(targets: int, n: int) -> list[slice]:
    """A few targets at a time, so that temporary arrays stay small."""
    size = max(1, BLOCK_ENTRIES // max(n, 1))
    return [slice(start, start + size) for start in range(0, targets, size)]


def size_fault(y: Array, names: list[str]) -> str | None:
    """`target_size_fault` of the smallest and the largest of the targets, (n, targets)."""
    sizes = np.maximum(y.max(axis=0), -y.min(axis=0))
    extremes = int(sizes.argmax()), int(np.where(sizes > 0, sizes, np.inf).argmin())
    return next((f"column {names[j]!r}: {fault}" for j in extremes if (fault := target_size_fault(y[:, j]))), None)


@dataclass(frozen=True, eq=False)
class ManyTargets(Task):
    """y is (n, targets), and a row has a score for each target: its prediction."""

    name, audience = "many_targets", "regression of many targets"
    default_loss, default_metric = "squared", "r2"  # the mean squared error would follow the target of largest unit
    error_title, error_heading = Regression.error_title, Regression.error_heading
    costs_per_decade = Regression.costs_per_decade
    has_many_targets = True

    names: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, column: LabelColumn) -> tuple[Self, Array]:
        task, tables = cls(names=[column.name, *column.others]), [t for t in (column.train, column.test) if t]
        parts = [task.read_new(table, column.name) for table in tables]
        if column.is_predicted and (fault := size_fault(parts[0], task.names)):
            raise InputError(f"{column.train.source}: {fault}")
        for table, y in zip(tables, parts, strict=True) if column.is_predicted and not column.is_vouched_for else ():
            has_code = np.isin(y.min(axis=0), MISSING_CODES) | np.isin(y.max(axis=0), HIGH_CODES)
            for j in np.flatnonzero(has_code):
                refuse_coded_targets(table, task.names[j])
        return task, np.vstack(parts) if column.test else parts[0]

    def read_new(self, table: Table, column: str) -> Array:
        y = dense(table.block(self.names, "Every target must be a number."))
        for j in np.flatnonzero(np.isnan(y.sum(axis=0))):
            refuse_missing(table, self.names[j], np.isnan(y[:, j]))
        return y

    @property
    def columns(self) -> list[str]:
        return self.names

    def describe(self, y: Array, is_predicted: bool) -> str:
        return f"the first of {len(self.names):,} regression targets, which end with {self.names[-1]!r}"

    def bins(self, y: Array) -> Array:
        return Regression().bins(y.mean(axis=1))

    def codings(self, y: Array) -> list[tuple[Array, bool]]:
        return [(target, False) for target in y.T[:MOST_TABLED]]

    def targets(self, y: Array) -> Array:
        return y.T

    def constant_scores(self, targets: Array, weights: Array) -> Array:
        return targets @ weights / weights.sum()

    def predict(self, scores: Array) -> Array:
        return scores.T

    def row_errors(self, y: Array, scores: Array) -> Array:
        squares = [((scores[s] - y.T[s]) ** 2).sum(axis=0) for s in target_blocks(*scores.shape)]
        return np.sum(squares, axis=0) / len(scores)

    def label_columns(self, y: Array) -> dict[str, list[Any]]:
        return dict(zip(self.output_columns("label"), y.T.tolist(), strict=True))

    def labels_in(self, columns: Mapping[str, Any]) -> Array:
        return np.column_stack([columns[name] for name in self.output_columns("label")]).astype(float)

    def prediction_columns(self, scores: Array) -> dict[str, Array]:
        return dict(zip(self.names, scores, strict=True))

    @property
    def tables_predictions(self) -> bool:
        return len(self.names) <= MOST_TABLED

    def output_columns(self, what: str = "score") -> list[str]:
        return [f"{what}_{name}" for name in self.names]

    def outline(self) -> dict[str, Any]:
        return self.to_plain() | ({} if self.tables_predictions else {"names": []})
