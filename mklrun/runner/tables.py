"""The tables of a run, from its records and from what the plan knows of each cell."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mklrun.data.split_file import PARTS
from mklrun.kernels.naming import short_names
from mklrun.metrics import METRICS
from mklrun.results.files import write_csv
from mklrun.results.folder import Record
from mklrun.results.pooling import HeldOut, mean_metric, repeats
from mklrun.results.run import Run
from mklrun.runner.batch import REFIT, Batch, Cell, split_rows
from mklrun.runner.inputs import Inputs

MAX_SPLIT_ROWS = 5_000_000  # of splits.csv
Known = dict[str, tuple[Batch, Cell]]


def write_tables(folder: Path, manifest: dict[str, Any], records: Sequence[Record], known: Known) -> Run:
    names = cache(lambda inputs: short_names(inputs.kernels))
    own = [record for record in records if record["cell"]["split"] != REFIT]
    observed = [_with_kernel_names(r, *known[r["key"]], names) for r in own if "permutation" not in r["cell"]]
    permuted = _permuted([record for record in own if "permutation" in record["cell"]], known)
    studied = list(dict.fromkeys(batch.inputs for batch, _ in known.values()))
    for name, table in {"splits": _splits(studied), "feature_weights": _feature_weights(observed)}.items():
        if len(table):
            write_csv(folder / f"{name}.csv", table)
    run = Run.from_records(manifest, observed, list(permuted))
    run.write(folder)
    return run


def _with_kernel_names(record: Record, batch: Batch, cell: Cell, names: Any) -> Record:
    """A method that builds its own kernels has no `listed` ones."""
    if not (record["weights"] and cell.spec.method.uses_base_kernels):
        return record
    return record | {"listed": (names(batch.inputs), batch.inputs.views)}


def _settings(records: Sequence[Record], *without: str) -> Iterator[tuple[dict[str, Any], list[Record]]]:
    """The records that differ only in these columns. A C that follows from lambda varies with the split."""
    found: dict[str, tuple[dict[str, Any], list[Record]]] = {}
    for record in records:
        cell = {key: value for key, value in record["cell"].items() if key not in without}
        cell |= {"C": None} if cell["lambda"] else {}
        found.setdefault(repr(cell), (cell, []))[1].append(record)
    return iter(found.values())


def _permuted(records: Sequence[Record], known: Known) -> Iterator[dict[str, Any]]:
    """The statistic of each setting and shuffle. It is the metric's mean, or pooled where no split defines it."""
    for setting, own in _settings(records, "split", "permutation"):
        inputs = known[own[0]["key"]][0].inputs
        metric = inputs.config.metric
        if any(record["row"].get(metric.column) is not None for record in own):
            statistic = metric.column
        else:
            poolable = metric.name in METRICS and any(record["predictions"] for record in own)
            statistic = f"pooled_{metric.name}" if poolable else "test_error"
        for shuffle, splits in _settings(own, "split"):
            if len(splits) == inputs.split_count and all(record["row"]["status"] != "skipped" for record in splits):
                found = {"statistic": statistic, "value": _statistic(statistic, splits, inputs), "splits": len(splits)}
                yield setting | {"permutation": shuffle["permutation"]} | found


def _statistic(name: str, splits: Sequence[Record], inputs: Inputs) -> float | None:
    """As summary.csv computes it for the true labels."""
    rows = [record["row"] for record in splits if record["row"]["status"] == "ok"]
    if not name.startswith("pooled_"):
        values = [row[name] for row in rows if row.get(name) is not None]
        return float(np.mean(values)) if values else None
    if len(rows) < len(splits):
        return None
    stored = [record["predictions"] for record in splits if record["predictions"]]
    folds = [HeldOut(part["id"], np.array(part["y"]), np.array(part["scores"])) for part in stored]
    whole = repeats(folds, rows[0]["n_train"] + rows[0]["n_test"])
    return mean_metric(inputs.config.metric, whole, not inputs.classes)


def _feature_weights(records: Sequence[Record]) -> pd.DataFrame:
    """A category's level that a split never saw has weight 0 there."""
    tables = []
    usable = [record for record in records if record["feature_weights"] and record["row"]["status"] == "ok"]
    for setting, own in _settings(usable, "split"):
        stored = [record["feature_weights"] for record in own]
        for task, name in enumerate(stored[0]["classes"]):
            splits = pd.concat([pd.Series(part["weights"][task], part["features"]) for part in stored], axis=1).fillna(
                0
            )
            figures = {"feature": splits.index, "weight_mean": splits.mean(axis=1), "weight_std": splits.std(axis=1)}
            tables.append(pd.DataFrame(setting | {"class": name} | figures | {"selected": (splits != 0).mean(axis=1)}))
    return pd.concat(tables) if tables else pd.DataFrame()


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
