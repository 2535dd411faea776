"""The label column, as classes or as a regression target."""

import re
from collections.abc import Collection

import numpy as np

from mklrun.base import Array, InputError, suggest
from mklrun.io.table import LARGEST, MISSING_NUMBERS, MISSING_WORDS, Table, to_number

MAX_CLASSES = 500
MISSING_CODES = (-9, -99, -999, -9999)
HIGH_CODES = (99, 999, 9999)
# Not None or none, which are often classes.
MISSING_LABELS = (*MISSING_WORDS, ".", "--", "---")
# In any letter case, and with any punctuation.
UNKNOWN = re.compile(r"nan?|null|missing|unknown|not(available|applicable|reported|evaluated|determined)")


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


def unlabelled(table: Table, label: str, classes: list[str] | None, codes: bool = True) -> Array:
    """The rows that `drop_unlabelled` leaves out: every spelling of a missing value that is not a declared class.

    Without `codes`, a label such as -9 is taken at its word.
    """
    words = table.words(label)
    spellings = {""}
    if label not in table.categorical:
        values, stray = table.parse(label)
        spellings = set(MISSING_NUMBERS if (~np.isnan(values)).sum() > stray.sum() else MISSING_WORDS)
    if codes:
        spellings.update(missing_codes({*words, *(classes or ())}))
    missing = {word for word in spellings if _class_of(word, classes or []) is None}
    return np.array([word in missing for word in words], dtype=bool)


def missing_codes(labels: Collection[str]) -> list[str]:
    """Those of the distinct labels that stand for a missing one, if two or more real ones remain.

    A number such as -9 does so only if it lies far under the other labels, and one such as 999 far over them.
    """
    numbers = {word: to_number(word) for word in labels}
    codes = {word for word in labels if word in MISSING_LABELS or _means_unknown(word)}
    codes |= {"-"}.intersection(labels) if not any("+" in word for word in labels) else set()
    highest = max((n for n in numbers.values() if n >= 0 and n not in HIGH_CODES), default=np.inf)
    codes |= {word for word, number in numbers.items() if number in HIGH_CODES and number > 10 * highest}
    lowest = min((number for number in numbers.values() if number < 0 and number not in MISSING_CODES), default=0)
    codes |= {word for word, number in numbers.items() if number in MISSING_CODES and number < 2 * lowest}
    return sorted(codes) if len(labels) - len(codes) >= 2 else []


def _means_unknown(word: str) -> bool:
    return word != "Na" and bool(UNKNOWN.fullmatch(re.sub(r"[\s_./#<>\[\]()]", "", word.casefold())))  # Na is sodium


def read_targets(table: Table, label: str) -> Array:
    """The label column as numbers, (n,). None may be missing."""
    values = table.numbers(label, "Correct it, or set `task: classification`.")
    refuse_missing(table, label, np.isnan(values))
    return values


def target_size_fault(targets: Array) -> str | None:
    """Errors and objectives are squares of the targets, and must be numbers that a float can hold."""
    largest = float(np.abs(targets).max())
    if largest and not 1 / LARGEST <= largest <= LARGEST:
        size = "small" if largest < 1 else "large"
        return f"the largest target is {largest:.3g}, which is too {size} to square. Give them in another unit."
    return None


def refuse_coded_targets(table: Table, label: str) -> None:
    """Refuse a target such as -9 or 999 that lies far from the others."""
    if not np.isin(table.parse(label)[0], (*MISSING_CODES, *HIGH_CODES)).any():
        return
    words = table.words(label)
    for code in missing_codes(set(words)):
        raise _coded(table, label, words, code, f"If it is a real value, add `keep: [{label}]`.")


def _coded(table: Table, label: str, words: Array, code: str, otherwise: str) -> InputError:
    rows = np.flatnonzero(words == code)
    return InputError(
        f"{table.place(label, int(rows[0]))}: the label is missing, if that is what {code!r} stands for. Set "
        f"`drop_unlabelled: true` to leave out the {len(rows):,} such row(s). {otherwise}"
    )


def refuse_missing(table: Table, label: str, missing: Array) -> None:
    """Refuse if any of the rows is `missing` its label."""
    if not missing.any():
        return
    row, lines = int(missing.argmax()), table.origin(label).lines
    remedy = f"Fill it in, or set `drop_unlabelled: true` to leave out the {missing.sum():,} such row(s)."
    if lines is not None:
        remedy += f" If the line is not data (such as a row of units), set `skip_rows: [{lines[row]}]`."
    raise InputError(f"{table.place(label, row)}: the label is missing. {remedy}")


def read_classes(table: Table, label: str, classes: list[str] | None) -> tuple[Array, list[str]]:
    """Each row's position in the classes, which are sorted unless given."""
    words = table.words(label)
    refuse_missing(table, label, (words == "") | ((words == "?") & ("?" not in (classes or ()))))
    if classes is None:
        table.check_spellings(label, words, "list every class under `classes` if they differ.")
        classes = in_order(set(words))
        others = [name for name in classes if name not in MISSING_WORDS]
        are_numbers = len(others) > 1 and not np.isnan([to_number(name) for name in others]).any()
        if are_numbers and label not in table.categorical:  # among numbers, NA is no class
            refuse_missing(table, label, np.isin(words, MISSING_WORDS))
        for word in missing_codes(classes):
            raise _coded(table, label, words, word, "If it is a class, list every class under `classes`.")
        if len(classes) > MAX_CLASSES:
            raise InputError(
                f"{table.source}: the label column {label!r} has {len(classes):,} different values, and the limit is "
                f"{MAX_CLASSES} classes. Name the right column with `label`, or set `task: regression`."
            )
    codes = {word: _class_of(word, classes) for word in dict.fromkeys(words)}
    for word, code in codes.items():
        if code is None:
            place = table.place(label, int((words == word).argmax()))
            raise InputError(f"{place}: {word!r} is not one of the classes. {suggest(word, classes)}")
    return np.array([codes[word] for word in words]), classes


def in_order(classes: Collection[str]) -> list[str]:
    """Sorted by value if all are numbers, and else as words."""
    words = sorted(classes)
    return words if np.isnan([to_number(word) for word in words]).any() else sorted(words, key=to_number)


def _class_of(word: str, classes: list[str]) -> int | None:
    """The position of the class that is spelt so, or else of the only one that is the same number: +1 for 1."""
    equal = [code for code, name in enumerate(classes) if to_number(name) == to_number(word)]
    return classes.index(word) if word in classes else equal[0] if len(equal) == 1 else None


def merge_classes(table: Table, classes: list[str], positive: list[str]) -> tuple[Array, list[str]]:
    """The `positive` classes against the rest: the new code of each class, and the two new names."""
    for name in positive:
        if _class_of(name, classes) is None:
            raise InputError(
                f"{table.source}: `positive` lists {name!r}, which is not a class. {suggest(name, classes)}"
            )
    chosen = np.array([any(_class_of(name, classes) == code for name in positive) for code in range(len(classes))])
    if chosen.all():
        raise InputError(f"{table.source}: `positive` lists every class. Leave at least one out.")
    return chosen.astype(int), ["+".join(np.array(classes)[side]) for side in (~chosen, chosen)]
