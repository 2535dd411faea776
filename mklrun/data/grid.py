"""Find the table in rows of text cells, as a delimited file or a spreadsheet holds them."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from mklrun.base import Array, InputError
from mklrun.data.spec import ReadOptions
from mklrun.data.table import COMMA_NUMBER, MISSING_NUMBERS, TEXT, THOUSANDS, Table, check_size, fold, to_number

Row = tuple[int, list[str]]  # a line number and its cells
SAMPLE_ROWS = 200


def to_table(source: str, rows: Iterable[Row], options: ReadOptions, expected: Iterable[str] = ()) -> Table:
    """`expected` are column names that the caller knows of: a first row that holds one is a header."""
    filled = (row for row in rows if any(row[1]))
    sample = list(itertools.islice(filled, SAMPLE_ROWS))
    if not sample:
        raise InputError(f"{source}: the file is empty.")
    width = Counter(len(cells) for _, cells in reversed(sample)).most_common(1)[0][0]
    first = 0 if options.skip_rows and isinstance(options.skip_rows, int) else _first_row(sample, width)
    notes = [f"skipped {first} title line(s)"] if first else []
    sample[first] = sample[first][0], _without_hash(sample[first][1], width)
    top, below = sample[first], [cells for _, cells in sample[first + 1 :] if len(cells) == width]
    one_name_short = len(top[1]) == width - 1 and options.header is not False and not any(map(_is_number, top[1]))
    if one_name_short and not any(cells[-1] for cells in below):
        top = top[0], [*top[1], ""]  # only the rows end in a separator
    elif one_name_short and len({cells[0] for cells in below}) == len(below):
        top = top[0], ["", *top[1]]  # R's write.table gives row names no heading
    header = _is_header(source, top, below, expected) if options.header is None else options.header
    lines: list[int] = []

    def body() -> Iterator[list[str]]:
        for line, cells in itertools.chain(sample[first + header :], filled):
            cells = _fitted(source, (line, cells), width)
            lines.append(line)
            check_size(source, len(lines), width)
            yield cells

    names = _fitted(source, top, width) if header else [f"x{j + 1}" for j in range(width)]
    remaining = body()  # read in batches: an array of text takes a quarter of the memory of Python strings
    batches = iter(lambda: list(itertools.islice(remaining, 1 + 100_000 // width)), [])
    grid = np.concatenate([np.empty((0, width), dtype=TEXT), *(np.array(batch, dtype=TEXT) for batch in batches)])
    if not len(grid):
        raise InputError(f"{source}: there is a header but no rows of data.")
    table = Table(source, {}, np.array(lines), named=header, notes=notes + ["no header"] * (not header))
    for j, name in enumerate(names):
        if not (header and name) and (grid[:, j] == "").all():
            continue  # a separator at the end of each line, or a margin in a sheet
        if j == 0 and re.fullmatch(r"|Unnamed: 0", name) and len(set(grid[:, 0].tolist())) == len(grid):
            table.notes.append("the first column holds row names")
        elif name in table.columns:
            raise InputError(f"{source}, line {top[0]}: two columns are named {name!r}. Rename one, or set `header`.")
        else:
            table.columns[name or f"x{j + 1}"] = grid[:, j]
    table.decimal = options.decimal or _decimal_mark(table, options)
    table.notes += ["decimal commas"] * (table.decimal == ",")
    return table


def _without_hash(cells: list[str], width: int) -> list[str]:
    """numpy.savetxt writes its header as a comment."""
    if cells[0] == "#" and len(cells) == width + 1:
        return cells[1:]
    return [cells[0].removeprefix("# "), *cells[1:]]


def _fitted(source: str, row: Row, width: int) -> list[str]:
    line, cells = row
    if len(cells) < width or any(cells[width:]):
        raise InputError(
            f"{source}, line {line}: there are {len(cells)} fields, but {width} in most lines. Mend the line "
            f"(quote a field that holds the separator), leave it out with `skip_rows: [{line}]`, or set `sep`."
        )
    return cells[:width]


def _is_number(cell: str) -> bool:
    return not np.isnan(to_number(cell)) or bool(COMMA_NUMBER.fullmatch(cell))


def _first_row(sample: list[Row], width: int) -> int:
    """The position of the first row that is no title. A title is short or mostly empty, and starts with a word."""
    used = sum(map(any, zip(*(cells for _, cells in sample if len(cells) == width), strict=True)))
    for position, (_, cells) in enumerate(sample[:-1]):
        cells = _without_hash(cells, width)
        words = [cell for cell in cells if cell]
        later = [row for _, row in sample[position + 1 : position + 12] if len(row) == width]
        header_follows = any(
            sum(bool(cell) and not _is_number(cell) for cell in row) >= used - (not row[0]) for row in later
        )
        has_numbers = any(map(_is_number, sample[-1][1]))
        sparse = len(cells) != width or len(words) < used - (not cells[0])
        lone = len(words) == 1 and used > 2
        if not (sparse and not _is_number(words[0]) and (lone or (header_follows and has_numbers) or len(cells) == 1)):
            return position
    return len(sample) - 1


def _is_header(source: str, top: Row, below: list[list[str]], expected: Iterable[str]) -> bool:
    line, cells = top
    if not below:
        return not any(map(_is_number, cells))
    names = {fold(name) for name in expected if not _is_number(name)}
    words = numbers = recurring = unique = 0
    for cell, column in zip(cells, zip(*below, strict=True), strict=False):
        present = [other for other in column if other not in MISSING_NUMBERS]
        if cell in MISSING_NUMBERS or not present:
            continue
        if 2 * sum(map(_is_number, present[:20])) > len(present[:20]):
            numbers, words = numbers + _is_number(cell), words + (not _is_number(cell))
        else:
            recurring += cell in present
            unique += cell not in present and 3 * len(set(present)) <= len(present)
    counting = len(cells) > 3 and cells[:-1] in ([str(j + start) for j in range(len(cells) - 1)] for start in (0, 1))
    indexed = len(cells) > 2 and cells == ["", *map(str, range(len(cells) - 1))]  # as pandas saves a bare array
    if indexed or words > numbers or names & set(map(fold, cells)) or not (numbers or recurring):
        return True
    if not (words or counting) and (recurring or not unique):
        return False
    if (counting or cells[0] == "") and (words or unique):
        return True
    raise InputError(
        f"{source}, line {line}: this could be column names or a row of data ({', '.join(cells[:6])[:80]}). "
        "Set `header: true` or `header: false`."
    )


def _decimal_mark(table: Table, options: ReadOptions) -> str:
    commas, points = _spelled_with(table, ","), _spelled_with(table, ".")
    if not commas:
        return "."
    name, row, _ = commas[0]
    if points or (options.sep != ";" and all(THOUSANDS.fullmatch(cell) for _, _, cell in commas)):
        doubt = f"but {points[0][2]!r} has a point" if points else "which may separate thousands"
        raise InputError(
            f"{table.place(name, row)}: {commas[0][2]!r} has a comma, {doubt}. Remove thousands separators, and set "
            '`decimal: ","` or `decimal: "."`.'
        )
    return ","


def _spelled_with(table: Table, mark: str) -> list[tuple[str, int, str]]:
    """Some cells that are numbers with this decimal mark, in columns of numbers: (column, row, cell)."""
    found: list[tuple[str, int, str]] = []
    for name, column in table.columns.items():
        rows: Array = np.flatnonzero(np.strings.find(column, mark) >= 0)[:SAMPLE_ROWS]
        if len(rows) and 2 * sum(_is_number(c) or c in MISSING_NUMBERS for c in column[:20].tolist()) > len(
            column[:20]
        ):
            found += [(name, int(row), column[row]) for row in rows if _is_number(column[row])]
        if len(found) >= SAMPLE_ROWS:
            break
    return found
