"""The label column, as classes or as a regression target."""

import numpy as np

from mklrun.base import Array, InputError, suggest
from mklrun.data.table import MISSING_WORDS, Table, to_number

MAX_CLASSES = 500


def decide_task(table: Table, label: str, guess: bool = False) -> str:
    """Text or two values mean classes, and fractions mean regression. `guess` settles whole numbers unasked."""
    values, stray = table.parse(label)
    distinct = np.unique(values[~np.isnan(values)])
    if label in table.categorical or len(distinct) <= 2 or stray.sum() > len(table) / 2:
        return "classification"
    if (distinct != np.round(distinct)).any():
        return "regression"
    if guess:
        return "classification" if len(distinct) <= min(MAX_CLASSES, len(table) / 2) else "regression"
    raise InputError(
        f"{table.source}: the label column {label!r} holds {len(distinct)} different whole numbers, "
        "which could be classes "
        "or a quantity. Set `task: classification` or `task: regression`, or name another column with `label`."
    )


def read_targets(table: Table, label: str) -> Array:
    values = table.numbers(label, "Correct it, or set `task: classification`.")
    _refuse_missing(table, label, np.isnan(values))
    return values


def _refuse_missing(table: Table, label: str, missing: Array) -> None:
    if missing.any():
        raise InputError(
            f"{table.place(label, int(missing.argmax()))}: the label is missing. Fill it in, or, "
            "if the line is not data (such as a row of units), list it under `skip_rows`."
        )


def read_classes(table: Table, label: str, classes: list[str] | None) -> tuple[Array, list[str]]:
    """Each row's position in the classes, which are sorted unless given. Of two, the second is the positive one."""
    words = table.words(label)
    _refuse_missing(table, label, (words == "") | ((words == "?") & ("?" not in (classes or ()))))
    if classes is None:
        table.check_spellings(label, words, "list every class under `classes` if they differ.")
        classes = sorted(set(words))
        others = [name for name in classes if name not in MISSING_WORDS]
        if (
            len(others) > 1 and not np.isnan([to_number(name) for name in others]).any()
        ):  # among numbers, NA is no class
            _refuse_missing(table, label, np.isin(words, MISSING_WORDS))
        if not np.isnan([to_number(name) for name in classes]).any():
            classes.sort(key=to_number)
        if len(classes) > MAX_CLASSES:
            raise InputError(
                f"{table.source}: the label column {label!r} has {len(classes):,} different values, and the limit is "
                f"{MAX_CLASSES} classes. Name the right column with `label`, or set `task: regression`."
            )
    codes = {name: code for code, name in enumerate(classes)}
    for word in dict.fromkeys(words):
        if word not in codes:
            place = table.place(label, int((words == word).argmax()))
            raise InputError(f"{place}: {word!r} is not one of the classes. {suggest(word, classes)}")
    return np.array([codes[word] for word in words]), classes


def merge_classes(table: Table, y: Array, classes: list[str], positive: list[str]) -> tuple[Array, list[str]]:
    """The `positive` classes against the rest."""
    for name in positive:
        if name not in classes:
            raise InputError(
                f"{table.source}: `positive` lists {name!r}, which is not a class. {suggest(name, classes)}"
            )
    chosen = np.isin(classes, positive)
    if chosen.all():
        raise InputError(f"{table.source}: `positive` lists every class. Leave at least one out.")
    return chosen[y].astype(int), ["+".join(np.array(classes)[side]) for side in (~chosen, chosen)]
