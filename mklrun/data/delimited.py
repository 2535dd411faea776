"""Text files with a separator between the fields."""

import csv
import gzip
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from mklrun.base import InputError
from mklrun.data.grid import Row, to_table
from mklrun.data.spec import ReadOptions
from mklrun.data.table import Table

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}  # the likeliest first
MAX_LINE = 1 << 26


def open_text(path: Path, encoding: str) -> IO[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding=encoding, newline="")


def lines_of(path: Path, options: ReadOptions) -> Iterator[str]:
    """The file's lines. Skipped ones come out blank, so that line numbers stay true."""
    skipped = range(1, options.skip_rows + 1) if isinstance(options.skip_rows, int) else set(options.skip_rows)
    with open_text(path, options.encoding) as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE or "\0" in line:
                fault = "holds a NUL character" if "\0" in line else f"is longer than {MAX_LINE:,} characters"
                raise InputError(f"{path}, line {number}: the line {fault}. Mend it, or set `encoding` or `format`.")
            yield "\n" if number in skipped or line.startswith("```") else line


def read_delimited(path: Path, options: ReadOptions, expected: Iterable[str]) -> Table:
    sep = options.sep or _sniff(path, options)
    options = options.model_copy(update={"sep": sep})
    try:
        table = to_table(str(path), _rows(path, options, csv.QUOTE_MINIMAL), options, expected)
    except _BadQuotes:
        if sep != "\t":
            raise
        table = to_table(str(path), _rows(path, options, csv.QUOTE_NONE), options, expected)  # plain TSV has no quoting
    table.notes.insert(0, f"separated by {SEPARATORS.get(sep, repr(sep))}")
    return table


class _BadQuotes(InputError):
    pass


def _sniff(path: Path, options: ReadOptions) -> str:
    text = "".join(itertools.islice(lines_of(path, options), 60))
    lines = re.split(r"[\r\n]+", re.sub(r"[\"']", "", re.sub(r'"[^"]*"', "text", text)))
    lines = [re.sub(" +", " ", line.strip(" "))[:100_000] for line in lines if line.strip()]
    sniffer = csv.Sniffer()
    # One that the header shares with the rows beats one that stands in a text field of every row.
    throughout = [sep for sep in "\t;,|" if len({line.count(sep) for line in lines}) == 1 and sep in lines[0]]
    sniffer.preferred = [*throughout, *SEPARATORS]
    try:  # on the later lines, which are past any title
        return sniffer.sniff("\n".join(lines[len(lines) // 2 :]), "".join(SEPARATORS)).delimiter
    except csv.Error:  # one column, or uneven lines, which the reader then names
        return max(",;\t", key=text.count)


def _rows(path: Path, options: ReadOptions, quoting: int) -> Iterator[Row]:
    sep, lines = str(options.sep), lines_of(path, options)
    if sep == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    else:  # blanks after a closing quote are no fault
        lines = (re.sub(f'" +(?={re.escape(sep)}|[\r\n]|$)', '"', line) if '" ' in line else line for line in lines)
    csv.field_size_limit(MAX_LINE)
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, quoting=quoting, strict=True)  # type: ignore[arg-type]
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and sep == "\t" and any("\t" in cell for cell in cells):
                raise csv.Error("a quotation runs over several rows")
            if not (line == 1 and cells and cells[0].startswith("sep=")):  # Excel's hint
                yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise _BadQuotes(
            f"{path}, line {line}: a quoted field is not closed properly ({error}). Mend its quotes."
        ) from None
