"""Features that are the label in another coding or unit."""

import math
from collections.abc import Collection

import numpy as np

from mklrun.base import Array
from mklrun.data.features import Features
from mklrun.io.headings import heading_words, meaning
from mklrun.io.numbers import columns_of, dense
from mklrun.io.sparse import Sparse
from mklrun.tasks.labels import MISSING_CODES

CHANCE = 1e-3  # at most, that any of a table's unrelated columns follows the label so closely
SCREENED_ROWS = 50  # enough to rule out nearly every column of a wide table at once
STRAIGHT = 1 - 1e-6  # a correlation that allows for rounding, and for no noise


def recodings(features: Features, y: Array, is_nominal: bool, label: str) -> dict[str, bool]:
    """The columns that are a function of the label, and whether each is surely a copy of it.

    If y `is_nominal`, any value may stand for any of its codes. Else a copy keeps its order.
    """
    copies, traits = {}, {}
    for name, (values, present) in _candidates(features, y, is_nominal).items():
        values, labels = values[present], y[present]
        levels, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
        distinct = len(np.unique(labels))
        if 2 * len(labels) < len(y) or len(set(zip(codes.tolist(), labels.tolist(), strict=True))) > distinct:
            continue
        log_orders = math.lgamma(len(labels) + 1) - sum(math.lgamma(size + 1) for size in sizes.tolist())
        if is_nominal:
            log_orders -= math.lgamma(len(levels) + 1)  # any value may stand for any class
        if log_orders < math.log(len(features.kinds) / CHANCE):
            continue
        named_after = f" {heading_words(label)} " in f" {heading_words(name)} "
        if is_nominal:
            if len(levels) == distinct or named_after:  # a trait that some classes share is a real feature
                copies[name] = True
            else:
                traits[name] = dict(zip(labels.tolist(), codes.tolist(), strict=True))
        elif (np.diff(codes[np.argsort(labels)]) != 0).sum() == len(levels) - 1:  # each value is a range of the label
            numeric = values.dtype.kind == "f"
            if named_after or (numeric and abs(np.corrcoef(values, labels)[0, 1]) > STRAIGHT):
                copies[name] = True
            elif meaning(name) != "measure":
                copies[name] = False
    if traits and _tell_classes_apart(traits.values(), set(y.tolist())):
        copies |= dict.fromkeys(traits, False)
    return copies


def _tell_classes_apart(traits: Collection[dict[int, int]], classes: set[int]) -> bool:
    """Whether they spell out the label together, as its dummy columns do. Each gives its value for each class."""
    return len({tuple(trait.get(label) for trait in traits) for label in classes}) == len(classes)


def _candidates(features: Features, y: Array, is_nominal: bool) -> dict[str, tuple[Array, Array]]:
    """Columns that a few rows do not rule out, each with the rows that have a value. Sparse ones are passed over."""
    columns = {name: (features.words[name], features.words[name] != "") for name in features.names("category")}
    if isinstance(X := features.numbers, Sparse):
        return columns
    if is_nominal:
        rows = _without_codes(dense(X[np.flatnonzero(y == np.bincount(y).argmax())[:SCREENED_ROWS]]))
        possible = ~(np.fmin.reduce(rows, axis=0) < np.fmax.reduce(rows, axis=0))
    else:
        steps = np.diff(dense(X[np.argsort(y)[:: max(1, len(y) // SCREENED_ROWS)]]), axis=0)
        possible = ~((steps > 0).any(axis=0) & (steps < 0).any(axis=0))
    names = features.names("number")
    numbers = {
        names[j]: _without_codes(dense(columns_of(X, np.array([j])))[:, 0]) for j in np.flatnonzero(possible).tolist()
    }
    return {name: (values, ~np.isnan(values)) for name, values in numbers.items()} | columns


def _without_codes(values: Array) -> Array:
    return np.where(np.isin(values, MISSING_CODES), np.nan, values)
