"""Columns such as age or site, whose effect is removed from the kernels. They are never features."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mklrun.base import Array, InputError
from mklrun.data.features import Features, Kind, checked_features, infer_kinds
from mklrun.data.join.assembly import Assembly
from mklrun.data.spec import DataSpec
from mklrun.io.numbers import dense
from mklrun.io.table import Table

# Whole numbers may be codes, as for sites. One that has few values is a category, which removes a linear effect too.
FEW_VALUES, ROWS_FOR_A_VALUE = 10, 10
MOST_COLUMNS = 200  # with one for each level of a category. Each costs a product with every kernel


def read_confounds(spec: DataSpec, assembly: Assembly) -> Features:
    """Those of the training rows and then of the test rows."""
    table = assembly.train
    names = list(dict.fromkeys(table.find(name, "confounds") for name in spec.confounds))
    for name in set(names).intersection(assembly.label_columns):
        raise InputError(f"{table.source}: `confounds` lists the label {name!r}. Remove it from that list.")
    categorical = {table.find(name, "categorical") for name in spec.categorical}
    confounds = checked_features(table, _kinds(table, names, categorical), categorical)
    for name, gaps in missing(confounds).items():
        if gaps.all():
            raise InputError(f"{table.origin(name).source}: the confound {name!r} is empty. Fill it in, or remove it.")
    widths = {name: len(set(confounds.words[name])) if name in confounds.words else 1 for name in confounds.kinds}
    if sum(widths.values()) > (most := min(MOST_COLUMNS, len(table) // 2)):
        widest = max(widths, key=widths.__getitem__)
        raise InputError(
            f"{table.origin(widest).source}: the confounds make {sum(widths.values()):,} columns, of which {widest!r} "
            f"has {widths[widest]:,}, and {len(table):,} rows allow {most:,}. Merge its values, or list fewer. "
            "A column of subjects belongs under `groups`."
        )
    if not assembly.test:
        return confounds
    test = assembly.test
    test = replace(test, columns={name: test.columns[test.find(name, "confounds")] for name in names})
    return confounds.followed_by(confounds.read_alike(test))


def _kinds(table: Table, names: list[str], categorical: Collection[str]) -> dict[str, Kind]:
    kinds = infer_kinds(table, names, categorical, ())
    for name in [name for name, kind in kinds.items() if kind == "number"]:
        values, stray = table.parse(name)
        values = np.unique(values[~np.isnan(values)])
        is_few = len(values) <= min(MOST_COLUMNS // 2, max(FEW_VALUES, len(table) // ROWS_FOR_A_VALUE))
        if is_few and not stray.any() and (values == np.round(values)).all():
            kinds[name] = "category"
    return kinds


def missing(confounds: Features) -> dict[str, Array]:
    """For each confound, which rows lack it."""
    numeric = dict(zip(confounds.names("number"), np.isnan(dense(confounds.numbers)).T, strict=True))
    return {name: numeric[name] if name in numeric else confounds.words[name] == "" for name in confounds.kinds}


def confounds_note(confounds: Features) -> str:
    """What the opening line says of them."""
    parts = []
    for name, gaps in missing(confounds).items():
        kind = f"{len(set(confounds.words[name]) - {''})} categories" if name in confounds.words else "a number"
        parts.append(f"{name} ({kind}" + (f", {gaps.sum():,} missing)" if gaps.any() else ")"))
    return f"kernels are cleared of {', '.join(parts)}"
