"""Labels that are quantities."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from mklrun.base import Array, InputError
from mklrun.base.row_weights import mean_and_deviation
from mklrun.io.table import Table, to_number
from mklrun.tasks.labels import read_classes, read_targets, refuse_coded_targets, target_size_fault
from mklrun.tasks.task import LabelColumn, Task

QUANTILE_BINS = 5


class Regression(Task):
    """The one score of a row is its predicted target. Words that `classes` lists stand for 0, 1, and so on."""

    name, audience = "regression", "regression of one target"
    default_loss = "squared"
    error_title, error_heading = "mean squared error", "MSE"
    costs_per_decade = 2  # a squared error is smooth enough in C to tell half decades apart

    @classmethod
    def read(cls, column: LabelColumn) -> tuple[Self, Array]:
        tables = [table for table in (column.train, column.test) if table]
        are_words = column.classes and np.isnan([to_number(name) for name in column.classes]).any()
        task = cls(spellings={name: value for value, name in enumerate(column.classes or ())} if are_words else {})
        y = np.concatenate([task.read_new(table, column.name) for table in tables])
        if column.is_predicted and (fault := target_size_fault(y[: len(column.train)])):
            raise InputError(f"{column.train.source}: column {column.name!r}: {fault}")
        if column.is_predicted and not (column.is_vouched_for or are_words):
            for table in tables:
                refuse_coded_targets(table, column.name)
        return task, y

    def read_new(self, table: Table, column: str) -> Array:
        if self.spellings:
            return read_classes(table, column, list(self.spellings))[0].astype(float)
        return read_targets(table, column)

    def describe(self, y: Array, is_predicted: bool) -> str:
        return f"a {self.name} target"

    def bins(self, y: Array) -> Array:
        return np.searchsorted(np.sort(y), y) * QUANTILE_BINS // len(y)

    def targets(self, y: Array) -> Array:
        return y[None].astype(float)

    def deviation(self, targets: Array, weights: Array | None) -> float:
        return float(mean_and_deviation(targets[0], weights)[1]) if np.ptp(targets) else 1.0

    def constant_scores(self, targets: Array, weights: Array) -> Array:
        return np.average(targets, axis=1, weights=weights)

    def predict(self, scores: Array) -> Array:
        return scores[0]

    def row_errors(self, y: Array, scores: Array) -> Array:
        return (self.predict(scores) - y) ** 2

    def parse(self, texts: Sequence[str]) -> Array:
        return np.array(list(map(float, texts)))
