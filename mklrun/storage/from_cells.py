"""The tables that follow from the stored cells alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from mklrun.storage.cell import CellRecord, Listing, by_setting
from mklrun.storage.files import to_csv
from mklrun.storage.manifest import Manifest
from mklrun.storage.run import UNPERMUTED, Permuted, Run


@dataclass(frozen=True)
class ShownCells:
    """What the tables show of one data set's cells."""

    identities: dict[str, str]  # of the code and options that each column must have come from
    bounds: list[str]
    listed: Listing | None
    cells: dict[str, bool] = field(default_factory=dict)  # by key, in order: whether it uses the base kernels

    def shown(self, record: CellRecord, uses_base_kernels: bool) -> CellRecord:
        """The record without what is no longer asked for, or came from other code."""
        current = {column for column, identity in record.computed.items() if self.identities.get(column) == identity}
        outdated = record.computed.keys() - current
        bounds = {row["bound"]: row for row in record.bounds}
        return replace(
            record,
            row={column: value for column, value in record.row.items() if column not in outdated},
            bounds=[bounds[name] for name in self.bounds if f"bound_{name}" in current],
            details={name: detail for name, detail in record.details.items() if name in current},
            listing=self.listed if uses_base_kernels else None,
        )


def tables_of(
    manifest: Manifest, shown: Sequence[CellRecord], permuted: Permuted = UNPERMUTED
) -> tuple[Run, dict[str, str]]:
    """The run, and the text of each of its files."""
    run, weights = Run.from_records(manifest, shown, permuted), _feature_weights(shown)
    return run, ({"feature_weights.csv": to_csv(weights)} if len(weights) else {}) | run.texts()


def _feature_weights(records: Sequence[CellRecord]) -> pd.DataFrame:
    """A category's level that a split never saw has weight 0 there."""
    tables = []
    usable = [record for record in records if record.details.get("feature_weights") and record.status == "ok"]
    for setting, its_records in by_setting(usable, "split"):
        stored = [record.details["feature_weights"] for record in its_records]
        for output, name in enumerate(stored[0]["classes"]):
            columns = [pd.Series(part["weights"][output], part["features"]) for part in stored]
            splits = pd.concat(columns, axis=1).fillna(0)
            unit = splits.abs().max(axis=1).replace(0, 1)  # a tiny feature's weight is too large to square
            spread = splits.div(unit, axis=0).std(axis=1) * unit
            figures = {"feature": splits.index, "weight_mean": splits.mean(axis=1), "weight_std": spread}
            tables.append(pd.DataFrame(setting | {"class": name} | figures | {"selected": (splits != 0).mean(axis=1)}))
    return pd.concat(tables) if tables else pd.DataFrame()
