"""A file's cells before they are given a meaning, and how a column of them becomes numbers or words."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from mklrun.base import Array, InputError, suggest

TEXT = np.dtypes.StringDType()
MAX_CELLS = 200_000_000
MISSING_WORDS = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan")
MISSING_NUMBERS = (*MISSING_WORDS, "na", "NAN", "null", "NULL", "Null", "None", "none", "<NA>", "-", ".")
COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
DRESSED_NUMBER = re.compile(r"[-+(]?[$€£¥]?\s?-?\d[\d.,'\s]*[)-]?\s?(%|[^\W\d]{1,4}|[$€£¥°]\w?)?")


@dataclass(eq=False)
class Table:
    """Columns of floats (NaN for missing) or of text as typed. `lines` places each row in its file."""

    source: str
    columns: dict[str, Array]
    lines: Array | None = None
    label: str | None = None  # the label column, where the format says which it is
    categorical: set[str] = field(default_factory=set)  # likewise
    named: bool = True  # False if the columns were numbered for want of a header
    decimal: str = "."
    zero_based: bool | None = None  # for LIBSVM files, whose absent columns are zeros
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def place(self, name: str, row: int) -> str:
        where = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.source}, {where}, column {name!r}"

    def find(self, name: str, key: str) -> str:
        """The column that a config means: by name, by name in any letter case, or by position from 0."""
        names = list(self.columns)
        alike = [other for other in names if fold(other) == fold(name)]
        if name in self.columns or len(alike) == 1:
            return name if name in self.columns else alike[0]
        if re.fullmatch(r"-?[0-9]{1,9}", name) and -len(names) <= int(name) < len(names):
            return names[int(name)]
        raise InputError(
            f"{self.source}: `{key}` names the column {name!r}, which is not there. {suggest(name, names)}"
        )

    def parse(self, name: str) -> tuple[Array, Array]:
        """The column as floats, and which cells are neither numbers nor missing."""
        cells = self.columns[name]
        if cells.dtype.kind in "fiub":
            return cells.astype(float, copy=False), np.zeros(len(cells), dtype=bool)
        if self.decimal == ",":  # a point is then a thousands separator, or a slip: never guess which
            cells = np.strings.replace(np.strings.replace(cells, ".", "_"), ",", ".")
        if (np.strings.find(cells, "_") < 0).all():
            try:
                return cells.astype(float), np.zeros(len(cells), dtype=bool)
            except ValueError:
                pass
        spelled = cells.tolist()
        known = {cell: to_number(cell) for cell in set(spelled)}
        values = np.array([known[cell] for cell in spelled], dtype=float)
        return values, np.isnan(values) & ~np.isin(self.columns[name], np.array(MISSING_NUMBERS, dtype=TEXT))

    def numbers(self, name: str, remedy: str) -> Array:
        """The column as finite numbers, with NaN where a cell is missing."""
        return self.checked(name, *self.parse(name), remedy)

    def checked(self, name: str, values: Array, stray: Array, remedy: str) -> Array:
        if stray.any():
            row = int(stray.argmax())
            raise InputError(
                f"{self.place(name, row)}: {str(self.columns[name][row])[:60]!r} is not a number. {remedy}"
            )
        if (huge := np.abs(values) > 1e100).any():
            row = int(huge.argmax())
            fault = "infinite" if np.isinf(values[row]) else "too large to square"
            raise InputError(f"{self.place(name, row)}: the value is {fault}. Correct it, or empty the cell.")
        return values

    def words(self, name: str) -> Array:
        """The column as Python strings, in one Unicode form. Whole numbers are written without a point."""
        cells = self.columns[name]
        if cells.dtype.kind == "f":
            words = ["" if x != x else str(int(x)) if x.is_integer() else repr(x) for x in cells.tolist()]
        else:
            words = [unicodedata.normalize("NFC", str(cell)) for cell in cells.tolist()]
        return np.array(words, dtype=object)

    def check_spellings(self, name: str, words: Array, remedy: str) -> None:
        """Refuse `Yes` beside `yes`, or `1` beside `1.0`: they would silently be two classes."""
        commonest: dict[str, str] = {}
        for word, _ in Counter(words).most_common():
            key = spelling_key(word)
            if (other := commonest.setdefault(key, word)) != word and key:
                place = self.place(name, int((words == word).argmax()))
                raise InputError(f"{place}: {word!r} is spelt {other!r} elsewhere. Spell them alike, or {remedy}")


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def spelling_key(word: str) -> str:
    """The same for `Yes` and `yes`, and for `2` and `2.0`."""
    return re.sub(r"^\+|\.0*$", "", fold(word))


def to_number(cell: str) -> float:
    try:
        return np.nan if "_" in cell else float(cell.replace("−", "-"))
    except ValueError:
        return np.nan


def check_size(source: str, rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{source}: {rows:,} rows of {columns:,} columns are more than the limit of {MAX_CELLS:,} cells. "
            "Use fewer rows or columns, or give a precomputed kernel."
        )


def numbered(source: str, X: Array, y: Array | None = None) -> Table:
    """A table with the columns x1, x2, ... and label."""
    columns = {f"x{j + 1}": column for j, column in enumerate(X.T)}
    return Table(source, columns | ({} if y is None else {"label": y}), label=None if y is None else "label")
