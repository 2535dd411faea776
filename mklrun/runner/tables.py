"""The tables of a run, from its records and from what the plan knows of each cell."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mklrun.kernels.naming import short_names
from mklrun.resampling.split_file import PARTS
from mklrun.runner.batch import Batch, CellsByKey, split_rows
from mklrun.runner.inputs import Inputs
from mklrun.storage.cell import CellRecord, by_setting
from mklrun.storage.contents import run_files
from mklrun.storage.files import to_csv
from mklrun.storage.from_cells import ShownCells, tables_of
from mklrun.storage.manifest import Manifest
from mklrun.storage.pooling import HeldOut, mean_metric, repeats
from mklrun.storage.run import Permuted, Run
from mklrun.tasks.metrics import METRICS

MAX_SPLIT_ROWS = 5_000_000  # of splits.csv


def finished_run(manifest: Manifest, records: Sequence[CellRecord], cells: CellsByKey) -> tuple[Run, dict[str, str]]:
    """The run, and the text of each of its files. `records` are in the tables' order."""
    views: dict[tuple[Inputs, bool], ShownCells] = {}
    observed, shuffled = [], []
    for record in (record for record in records if not record.is_refit):
        batch, cell = cells[record.key]
        kind = batch.inputs, batch.permuted
        if kind not in views:
            views[kind] = _view(batch)
        shown = views[kind].shown(record, cell.spec.method.uses_base_kernels)
        if batch.permuted:
            shuffled.append(shown)
        else:
            observed.append(shown)
            views[kind].cells[cell.key] = cell.spec.method.uses_base_kernels
    run, texts = tables_of(manifest, observed, _permuted(shuffled, cells))
    if len(splits := _splits(list(dict.fromkeys(batch.inputs for batch, _ in cells.values())))):
        texts = {"splits.csv": to_csv(splits)} | texts
    return run, run_files(manifest, texts, [view for view in views.values() if view.cells])


def _view(batch: Batch) -> ShownCells:
    listed = None if batch.permuted else (short_names(batch.inputs.kernels), batch.inputs.views)
    return ShownCells(batch.wanted.identities, [bound.name for bound in batch.wanted.bounds], listed)


def _permuted(records: Sequence[CellRecord], cells: CellsByKey) -> Permuted:
    """The statistic of each setting and shuffle. It is the metric's mean, or pooled where no split defines it."""
    statistics, weights = [], []
    for setting, its_records in by_setting(records, "split", "permutation"):
        inputs = cells[its_records[0].key][0].inputs
        metric = inputs.config.metric
        if any(record.row.get(metric.column) is not None for record in its_records):
            statistic = metric.column
        else:
            poolable = type(metric) in METRICS.values() and any(record.predictions for record in its_records)
            statistic = f"pooled_{metric.name}" if poolable else "test_error"
        for shuffle, splits in by_setting(its_records, "split"):
            if len(splits) == inputs.split_count and all(record.status != "skipped" for record in splits):
                figures = {
                    "statistic": statistic,
                    "value": _statistic(statistic, splits, inputs),
                    "splits": len(splits),
                }
                named = setting | {"permutation": shuffle["permutation"]}
                statistics.append(named | figures)
                weights += [named | shares for shares in _mean_shares(splits)]
    return Permuted(statistics, weights)


def _mean_shares(splits: Sequence[CellRecord]) -> Iterator[dict[str, Any]]:
    """Each kernel's share of the weight, averaged over the splits that have an answer, if they kept it."""
    shares = [record.details.get("shares") for record in splits if record.status == "ok"]
    if shares and all(shares):
        means = np.mean(np.array(shares), axis=0).tolist()
        yield {"index": list(range(1, len(means) + 1)), "share": means, "splits": len(splits)}


def _statistic(name: str, splits: Sequence[CellRecord], inputs: Inputs) -> float | None:
    """As summary.csv computes it for the true labels."""
    rows = [record.row for record in splits if record.status == "ok"]
    if not name.startswith("pooled_"):
        values = [row[name] for row in rows if row.get(name) is not None]
        return float(np.mean(values)) if values else None
    if len(rows) < len(splits):
        return None
    stored = [record.predictions for record in splits if record.predictions]
    folds = [HeldOut.stored(part, inputs.task) for part in stored]
    whole = repeats(folds, rows[0]["n_train"] + rows[0]["n_test"])
    return mean_metric(inputs.config.metric, whole)


def _splits(studied: Sequence[Inputs]) -> pd.DataFrame:
    """The varied keys are columns only if they change some data set's splits."""
    studied = [inputs for inputs in studied if not inputs.redraw]
    first = {inputs.data.name: inputs for inputs in reversed(studied)}

    def scheme(inputs: Inputs) -> Any:
        return inputs.data.digest, inputs.config.split, inputs.config.seed, inputs.config.bounds.calibration

    varying = any(scheme(inputs) != scheme(first[inputs.data.name]) for inputs in studied)
    shown = [inputs for inputs in studied if varying or inputs is first[inputs.data.name]]
    if not 0 < sum(inputs.split_count * len(inputs.data) for inputs in shown) <= MAX_SPLIT_ROWS:
        return pd.DataFrame()
    return pd.concat(_splits_of(inputs).assign(**inputs.varied if varying else {}) for inputs in shown)


def _splits_of(inputs: Inputs) -> pd.DataFrame:
    parts = np.full((inputs.split_count, len(inputs.data)), -1, dtype=np.int8)
    for split in range(inputs.split_count):
        for code, rows in enumerate(split_rows(inputs, split)):
            parts[split, rows] = code
    splits, rows = np.nonzero(parts >= 0)
    listed = {"split": splits, "id": inputs.data.ids[rows], "part": np.array(PARTS)[parts[splits, rows]]}
    return pd.DataFrame({"dataset": inputs.data.name} | listed)
