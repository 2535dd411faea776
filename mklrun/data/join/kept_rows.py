"""Which rows of the label's file a study keeps, and their weights."""

from collections.abc import Collection, Sequence

import numpy as np

from mklrun.base import Array, InputError, suggest
from mklrun.data.join.matching import Member
from mklrun.data.spec import DataSpec, TimeAndEvent
from mklrun.io.table import Table
from mklrun.tasks.labels import HIGH_CODES, MISSING_CODES, unlabelled

WEIGHT = "A row's weight is a number from 0 upward."


def lacking_label(
    table: Table, columns: Sequence[str], classes: list[str] | None, vouched: Collection[str | None] = ()
) -> Array:
    """The rows that are `unlabelled` in any of the columns. In the `vouched` ones, -9 is a value."""
    lacking = np.zeros(len(table), dtype=bool)
    for name in columns:
        values = table.parse(name)[0]  # so that thousands of whole columns are not spelt out
        if not np.isfinite(values).all() or np.isin(values, (*MISSING_CODES, *HIGH_CODES)).any():
            lacking |= unlabelled(table, name, classes, codes=name not in vouched)
    return lacking


def _refuse_times_of_one_kind(table: Table, event: str, time: str) -> None:
    """As in a column of days to death. Without the other rows, the study would be of the dead alone."""
    words, lacks_time = table.words(event), unlabelled(table, time, None)
    if lacks_time.all() or not lacks_time.any():
        return
    from scipy.stats import hypergeom

    for word in set(words[~unlabelled(table, event, None)]):
        theirs = lacks_time[words == word]
        chance = hypergeom.sf(theirs.sum() - 1, len(table), lacks_time.sum(), len(theirs))
        if theirs.mean() > 0.5 or (theirs.mean() > 0.1 and chance < 1e-3):
            raise InputError(
                f"{table.source}: {theirs.mean():.0%} of the rows whose {event!r} is {word!r} have no {time!r}, and "
                "leaving them out would bias the study. Make one column of times: to the event, or else to the last "
                "follow-up."
            )


def row_weights(spec: DataSpec, lead: Member, label: Sequence[str], is_training: bool) -> Array:
    """(n,): NaN where `drop_unlabelled` leaves the row out. Rows above 0 are kept. A test file's weights are 1."""
    table = lead.table
    labelled, weights = np.ones(len(table), dtype=bool), np.ones(len(table))
    if spec.drop_unlabelled and label:
        labelled = ~lacking_label(table, label, spec.classes, set(map(lead.lookup, spec.keep)))
        if isinstance(spec.label, TimeAndEvent):
            _refuse_times_of_one_kind(table, *label)
        if not labelled.any():
            raise InputError(
                f"{table.source}: no row has a value of {' and '.join(map(repr, label[:3]))}. Check `label`."
            )
    if spec.weights and is_training:
        column = _weights_column(spec.weights, lead, label)
        weights = table.numbers(column, WEIGHT, "write 0 to leave the row out")
        if (faulty := labelled & ~(weights >= 0)).any():
            row = int(faulty.argmax())
            fault = "missing" if np.isnan(weights[row]) else "negative"
            raise InputError(f"{table.place(column, row)}: the weight is {fault}. {WEIGHT}")
        if not weights[labelled].any():
            raise InputError(f"{table.source}: every weight in {column!r} is 0, which leaves no row. Check `weights`.")
    return np.where(labelled, weights, np.nan)


def _weights_column(name: str, lead: Member, label: Sequence[str]) -> str:
    column = lead.lookup(name)
    if not column:
        raise InputError(
            f"{lead.table.source}: `weights` names the column {name!r}, which is not in this file, that of the label. "
            f"{suggest(name, lead.table.columns)}"
        )
    if column in label:
        raise InputError(f"{lead.table.source}: {column!r} cannot be both `label` and `weights`. Name another column.")
    return column


def dropped_codes(spec: DataSpec, leads: Sequence[Member], label: str | None, weights: Sequence[Array]) -> set[str]:
    """The labels such as -9 that were taken for missing ones."""
    codes: set[str] = set()
    for lead, of_rows in zip(leads, weights, strict=True):
        if label and (dropped := np.isnan(of_rows)).any():
            codes.update(lead.table.words(label)[dropped & ~unlabelled(lead.table, label, spec.classes, codes=False)])
    return codes


def left_out(weights: Array) -> list[str]:
    """What the opening line says of the rows that are not kept."""
    counts = {"unlabelled rows": np.isnan(weights).sum(), "rows of weight 0": (weights == 0).sum()}
    return [f"{count:,} {what} left out" for what, count in counts.items() if count]
