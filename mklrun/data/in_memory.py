"""Arrays and DataFrames that are given to an estimator, matched by the names in their indexes."""

import warnings
from typing import Any

import numpy as np

from mklrun.base import Array, InputError
from mklrun.data.features import Features, Kind, read_features
from mklrun.data.frames import index_names, spread_lists
from mklrun.data.matrices import Matrices
from mklrun.data.names import Match, Roster, match
from mklrun.data.table import Table

MOST_NUMBERED_LEVELS = 20  # text that is more different whole numbers than this gets a warning


def names_of(data: Any, axis: str = "index") -> Array | None:
    index = getattr(data, axis, None)
    return index_names(index) if hasattr(index, "to_numpy") else None


def rows_of(source: str, data: Any) -> Roster:
    return Roster.of_names(source, len(data), names_of(data))


def match_rows(ours: Roster, theirs: Roster) -> Match | None:
    """None if the rows are to be paired by position, as scikit-learn pairs them.

    Whole numbers are names only if both sides have the same ones: splitting, filtering and `reset_index` leave
    frames with numbers that mean nothing to each other.
    """
    if not (ours.names and theirs.names):
        named = ours.names or theirs.names
        if named and not named.are_row_numbers and named.distinct == set(map(str, range(ours.size))):
            warn(
                f"one of {ours.source} and {theirs.source} has a shuffled index, and the other the default one. "
                "They are paired by position. To match them by name, give both a named index; to say that the order "
                "is right, use reset_index(drop=True)."
            )
        return None
    numbers = ours.names.are_numbers and theirs.names.are_numbers
    if numbers and not (ours.names.distinct <= theirs.names.distinct and len(theirs.names.distinct) == theirs.size):
        if ours.size == theirs.size and not np.array_equal(ours.names.values, theirs.names.values):
            warn(
                f"{ours.source} and {theirs.source} have different indexes, and are paired by position. "
                "Select the same rows of both; or, if the order is right, use reset_index(drop=True)."
            )
        return None
    try:
        found = match(ours, theirs)
    except InputError as error:
        raise InputError(
            f"{str(error).partition('. ')[0]}. Give both the same index, or pass arrays to pair them by position."
        ) from None
    if found.warning and not found.names:
        warn(f"{theirs.source} and {ours.source} have no index value in common, so they are paired by position.")
    return found if found.names else None


def warn(text: str) -> None:
    warnings.warn(text, stacklevel=5)


def as_matrices(source: str, given: Any, matrix: Array) -> Matrices:
    """`matrix` holds the values of `given`, which may be a DataFrame."""
    return Matrices(source, [matrix], names_of(given), names_of(given, "columns"))


def frame_features(table: Table, text: set[str | None]) -> Features:
    """Numbers are numeric whatever their dtype. `text` holds each string kernel's column, or None for the first."""
    kinds: dict[str, Kind] = {
        name: "number" if _holds_numbers(table, name) else "category"
        for name in spread_lists(table, list(table.columns))
    }
    wordy = [name for name, kind in kinds.items() if kind == "category"]
    for name in text:
        if name in kinds or (name is None and wordy):
            kinds[name or wordy[0]] = "text"
    return read_features(table, kinds)


def _holds_numbers(table: Table, name: str) -> bool:
    """Text counts if it has fractions. Whole numbers that are kept as text are codes, such as 007."""
    if table.columns[name].dtype.kind in "fiu" or name in table.categorical:
        return name not in table.categorical
    values, stray = table.parse(name)
    numbers = np.unique(values[~np.isnan(values)])
    if 2 * stray.sum() >= len(values) or not len(numbers):
        return False
    if (numbers % 1 == 0).all() and len(numbers) > MOST_NUMBERED_LEVELS:
        warn(f"column {name!r} holds whole numbers as text, and is one-hot encoded. Convert it if it is a quantity.")
    return bool((numbers % 1 != 0).sum() > 2)
