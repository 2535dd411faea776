"""What follows from predictions.csv: pooled metrics, results by group, and confusion matrices."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mklrun.base import Array
from mklrun.report.analysis.primary_metric import users_metrics
from mklrun.report.analysis.summary import Row, groups, keyed, setting_columns, with_positions
from mklrun.storage.pooling import HeldOut, fold_runs, mean_metric, together
from mklrun.storage.run import Run
from mklrun.tasks.catalogue import task_from
from mklrun.tasks.metrics import METRICS, Measure
from mklrun.tasks.predictions import Predictions
from mklrun.tasks.task import Task

MOST_GROUPS = 100  # more are patients rather than sites, and have too few rows each for a metric


@dataclass(frozen=True, eq=False)
class Tested:
    """One setting's test rows, in the splits whose status is `ok`."""

    position: int  # of its row in the summary
    setting: Row  # with `method`
    task: Task
    splits: dict[int, HeldOut]  # by their numbers
    groups: dict[int, Array] | None  # of each split's rows
    fold_rows: int | None  # how many rows a whole repeat of folds would test; None if a split has no answer
    replaced: Collection[str] = ()  # the names of our metrics that a user's own have taken

    @cached_property
    def everything(self) -> HeldOut:
        """The rows of all splits in turn."""
        return together(list(self.splits.values()))

    @cached_property
    def fold_runs(self) -> list[slice]:
        """The splits of each repeat of cross-validation."""
        return fold_runs(list(self.splits.values()), self.fold_rows) if self.fold_rows else []

    @cached_property
    def repeats(self) -> list[HeldOut]:
        """The rows of each repeat of cross-validation."""
        return [together(list(self.splits.values())[run]) for run in self.fold_runs]

    @property
    def folds_are_groups(self) -> bool:
        """Whether its splits are folds that each hold out whole groups."""
        return self.groups is not None and bool(self.fold_runs)

    @property
    def metrics(self) -> list[Measure]:
        """Those of ours that its predictions define."""
        has_probabilities = self.everything.predicted.probabilities is not None
        ours = [metric() for name, metric in METRICS.items() if name not in self.replaced]
        return [metric for metric in ours if metric.is_defined_for(self.task, has_probabilities)]

    def pooled(self) -> dict[str, float]:
        """Each metric over a repeat's rows, averaged over the repeats, by its column in summary.csv."""
        values = {f"pooled_{m.name}": mean_metric(m, self.repeats) for m in self.metrics}
        return {name: value for name, value in values.items() if value is not None}

    def confusion(self) -> Array:
        """Counts of (true class, predicted class), over all splits."""
        from sklearn.metrics import confusion_matrix

        rows = self.everything
        return confusion_matrix(rows.y, rows.predicted.y, labels=range(self.task.class_count))


def tested_settings(run: Run, cells: pd.DataFrame, summary: pd.DataFrame) -> list[Tested]:
    """The settings that kept their predictions."""
    if run.predictions.empty:
        return []
    keys = setting_columns(run)
    answered = cells.loc[cells["status"] == "ok", [*keys, "split", "task", "positive_class", "n_train", "n_test"]]
    predictions = keyed(run.predictions, run).merge(with_positions(answered, run, summary), on=[*keys, "split"])
    tested = []
    for position, rows in predictions.sort_values("split", kind="stable").groupby("position"):
        setting, first = summary.loc[position], rows.iloc[0]
        task = _task(run, rows)
        whole = HeldOut(rows["id"].tolist(), task.labels_in(rows), predictions_in(rows, task))
        places = rows.groupby("split").indices
        splits = {split: whole.take(at) for split, at in places.items()}
        has_groups = "group" in rows and rows["group"].notna().all()
        named = {split: rows["group"].iloc[at].to_numpy() for split, at in places.items()} if has_groups else None
        size = first["n_train"] + first["n_test"] if len(splits) == setting["splits"] else None
        tested.append(
            Tested(position, setting[[*keys, "method"]].to_dict(), task, splits, named, size, users_metrics(run))
        )
    return tested


def predictions_in(rows: pd.DataFrame, task: Task) -> Predictions:
    """The scores in these rows of a table, with their probabilities if all have any."""
    scores = rows[task.output_columns()].to_numpy(float).T
    probabilities = rows.reindex(columns=task.output_columns("probability")).to_numpy(float).T
    return Predictions(task, scores, None if np.isnan(probabilities).any() else probabilities)


def _task(run: Run, rows: pd.DataFrame) -> Task:
    """The task of these predictions. A varied key can give one data set's name several lists of classes."""
    first, labels = rows.iloc[0], set(rows["label"])
    positive = None if pd.isna(first["positive_class"]) else first["positive_class"]
    for entry in run.manifest.entries(first["dataset"]):
        task = task_from(
            entry.task or {"name": first["task"], "classes": list(entry.classes) or None, "positive": entry.positive}
        )
        if (task.name, task.positive) == (first["task"], positive) and labels <= set(task.classes or labels):
            return task
    return task_from({"name": first["task"]})


def by_group(tested: Sequence[Tested]) -> pd.DataFrame:
    """The rows of groups.csv. A group that several splits test has all their predictions pooled."""
    return pd.DataFrame([row for method in tested for row in _group_rows(method)])


def _group_rows(tested: Tested) -> Iterator[Row]:
    if not tested.groups or len(set(names := np.concatenate(list(tested.groups.values())))) > MOST_GROUPS:
        return
    for group, rows in groups(pd.DataFrame({"group": names, "id": tested.everything.ids}), ["group"]):
        values = {metric.column: tested.everything.value(metric, rows.index.to_numpy()) for metric in tested.metrics}
        yield tested.setting | group | {"rows": rows["id"].nunique()} | values


def confusions(tested: Sequence[Tested]) -> pd.DataFrame:
    """The rows of confusion.csv."""
    rows = [
        method.setting | {"label": classes[true], "prediction": classes[predicted], "count": count}
        for method in tested
        if (classes := method.task.classes)
        for (true, predicted), count in np.ndenumerate(method.confusion())
    ]
    return pd.DataFrame(rows)
