"""Columns that are features by default, and probably should not be."""

from collections.abc import Collection

import numpy as np

from mklrun.base import Array
from mklrun.data.features import Features
from mklrun.data.sparse import Sparse
from mklrun.data.table import ID_HEADING, Table

FEWEST_ROWS = 20  # with fewer, a feature may follow the label by chance


def _scanned(features: Features) -> Array:
    """Sparse features are not looked into: they have no gaps, and seldom an ID."""
    return np.empty((len(features), 0)) if isinstance(features.numbers, Sparse) else features.numbers


def id_like_columns(table: Table, features: Features, name_columns: Collection[str]) -> list[str]:
    """The features that look like IDs. Files were matched by the `name_columns`."""
    n, numbers, numeric, alike = len(table), _scanned(features), features.names("number"), []
    first = next(iter(table.columns))
    rising: Array = np.all(np.diff(numbers[:10], axis=0) > 0, axis=0)
    for j in np.flatnonzero((np.floor(numbers[:10]) == numbers[:10]).all(axis=0)) if n >= 10 else ():
        name, values = numeric[j], numbers[:, j]
        headed_so = ID_HEADING.search(name)
        if (rising[j] or name == first or headed_so) and (np.floor(values) == values).all():
            distinct = len(np.unique(values)) / n
            counts_up = (np.diff(values) == 1).all() or (n >= FEWEST_ROWS and (np.diff(values) > 0).all())
            if counts_up or (distinct > 0.9 and name == first) or (distinct > 0.3 and headed_so):
                alike.append(name)
    alike += [name for name in features.names("category") if n >= 10 and len(set(features.words[name])) > n / 2]
    return list(dict.fromkeys([*alike, *(name for name in name_columns if name in numeric)]))


def column_warnings(table: Table, features: Features, id_like: list[str], joined: bool) -> list[str]:
    """Of IDs, and of empty columns."""
    numbers, numeric, warnings = _scanned(features), features.names("number"), []
    for name in id_like:
        remedy = f"`id: {table.origins.get(name, (table, name))[1]}`" if joined else f"`drop: [{name}]`"
        warnings.append(f"column {name!r} looks like an ID. If it is one, add {remedy}.")
    empty = [numeric[j] for j in np.flatnonzero(np.isnan(numbers).all(axis=0))]
    return warnings + [f"column {name!r} has no values, and counts as constant." for name in empty]


def copies_of_label(features: Features, y: Array, has_classes: bool) -> list[str]:
    """The columns that are the label in another coding or unit."""
    if len(y) < FEWEST_ROWS:
        return []
    X, names = _scanned(features), features.names("number")
    if not has_classes:
        centred, target = X[:200] - X[:200].mean(axis=0), y[:200] - y[:200].mean()
        products = np.linalg.norm(centred, axis=0) * np.linalg.norm(target)
        return [names[j] for j in np.flatnonzero(np.abs(target @ centred) > (1 - 1e-9) * products)]
    first = X[y == y[0]][:50]
    steady = np.flatnonzero(np.fmin.reduce(first, axis=0) == np.fmax.reduce(first, axis=0))
    columns = {names[j]: (X[:, j], ~np.isnan(X[:, j])) for j in steady.tolist()}
    columns |= {name: (features.words[name], features.words[name] != "") for name in features.names("category")}
    return [name for name, (values, known) in columns.items() if _one_to_one(values[known], y[known])]


def _one_to_one(values: Array, y: Array) -> bool:
    pairs = set(zip(values.tolist(), y.tolist(), strict=True))
    return len(y) >= FEWEST_ROWS and 1 < len(pairs) == len(set(y.tolist())) == len(set(values.tolist()))
