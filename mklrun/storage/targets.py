"""The figures of each of many targets: as a cell's arrays, and as the rows of targets.csv."""

import io
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from mklrun.base import Array
from mklrun.storage.cell import CellRecord, Row
from mklrun.storage.columns import TARGET_COLUMNS

WEIGHT = "theta_"  # starts the heading of a kernel's column, which ends with its name


def packed(names: Sequence[str], figures: Mapping[str, Array]) -> bytes:
    """The content of a cell's .npz file. Each of the figures is (targets,)."""
    stream = io.BytesIO()
    values = np.array(list(figures.values()))
    np.savez_compressed(stream, allow_pickle=False, names=np.array(names), columns=list(figures), values=values)
    return stream.getvalue()


def _unpacked(content: bytes) -> pd.DataFrame:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return pd.DataFrame(arrays["values"].T, arrays["names"], arrays["columns"])


def target_rows(settings: Iterable[tuple[Row, list[CellRecord]]], first: Sequence[str]) -> pd.DataFrame:
    """Each setting's targets, with their means over the splits that have a value. C's is the geometric mean."""
    tables = []
    for setting, records in settings:
        splits = [_unpacked(record.details["targets"]) for record in records]
        splits = [
            split.assign(C_chosen=np.log(split["C_chosen"])) if "C_chosen" in split else split for split in splits
        ]
        means = pd.concat(splits).groupby(level=0, sort=False).mean()
        means = means.assign(C_chosen=np.exp(means["C_chosen"])) if "C_chosen" in means else means
        columns = {"target": means.index, "splits": len(splits)} | {name: means[name].to_numpy() for name in means}
        tables.append(pd.DataFrame(setting | columns))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=[*first, *TARGET_COLUMNS])
