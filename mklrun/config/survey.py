"""What some files are to each other, for a starter config: views, labels or kernels, and how they join."""

import itertools
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mklrun.base import InputError
from mklrun.config.surveyed_file import SurveyedFile, id_pattern, key_column, row_index
from mklrun.config.surveyed_label import named_column, survey_label
from mklrun.data.dataset import Dataset, load_dataset
from mklrun.data.join.kept_rows import lacking_label
from mklrun.data.join.label_column import file_of_label
from mklrun.data.join.precomputed import KernelFile
from mklrun.data.spec import DataSpec
from mklrun.io.headings import ends_like_id
from mklrun.io.lines import suffix_of
from mklrun.io.names import RowIndex, are_texts, likeliest_pair
from mklrun.io.options import MatrixSpec, ReadOptions, file_stem
from mklrun.io.table import Table, fold
from mklrun.io.transposing import is_wordy


@dataclass(frozen=True)
class Survey:
    """A data set's entry for the files, and what it gives."""

    keys: dict[str, Any]
    kernels: list[KernelFile]
    data: Dataset
    guesses: set[str]  # the keys whose values are guesses
    has_views: bool  # in several files, or in the cells of one
    unused: list[str]  # the columns of the label's file that are no features


def survey(
    paths: Sequence[Path],
    options: ReadOptions,
    label: str | None,
    id: str | None,
    drop: Sequence[str],
    keep: Sequence[str],
    positive: Sequence[str],
) -> Survey:
    """The roles of the files, given what the command line says of their columns."""
    paths = list(dict.fromkeys(path.resolve() for path in paths))
    kernels = {path: file for path in paths if len(paths) > 1 and (file := _as_kernel(path))}
    named = [name for name in (label, id) if name]
    files = {path: SurveyedFile.read(path, options, named, len(paths) > 1) for path in paths if path not in kernels}
    tables = {path: file.table for path, file in files.items()}
    if not tables:
        raise InputError("every file is a kernel. Add the file that holds the labels.")
    kernels |= {path: KernelFile.read(MatrixSpec(path=str(path))) for path, table in tables.items() if table.kernel}
    lead = _file_with(label, tables) if label else file_of_label(tables)
    table = tables[lead]
    files |= {path: file.arranged_like(table) for path, file in files.items() if path != lead}
    tables = {path: file.table for path, file in files.items()}
    others = {path: row_index(tables[path]) for path in tables if path != lead}
    others |= {path: file.square.rows for path, file in kernels.items() if path != lead}
    if pattern := next(filter(None, (id_pattern(row_index(table), theirs) for theirs in others.values())), None):
        files[lead] = files[lead].with_keys(id_pattern=pattern)
        table = tables[lead] = files[lead].table
    sample_keys = {path: key for path, theirs in others.items() if (key := key_column(table, theirs, label))}
    ids = _id_columns(tables, lead, {path: index for path, index in others.items() if path not in sample_keys}, id)
    several = len(paths) > 1
    found = survey_label(table, label, ids.get(lead), several, [*drop, *sample_keys.values()], keep)
    label, of_label = found.columns[0], set(found.columns)
    idle = {path: _idle_columns(tables[path], of_label, ids.get(path)) if several else [] for path in tables}
    # The label's file is no view: its site or diagnosis must not become predictors unasked. A format may say otherwise.
    is_view = table.only_features and len(table.columns) > len(table.annotations)
    spare = list(table.columns) if several and not is_view else [c for c in table.columns if c in table.annotations]
    placed = {*of_label, ids.get(lead), table.weights, *idle[lead], *sample_keys.values()}
    unused = [name for name in spare if name not in placed]
    views: dict[Path, str] = {}
    for path in sorted(
        (path for path in tables if path != lead or (several and is_view)), key=lambda path: path != lead
    ):
        views[path] = _view_name(path, views.values())
    for path, key in sample_keys.items():
        if path in kernels:
            kernels[path] = replace(kernels[path], spec=kernels[path].spec.model_copy(update={"key": key}))
    keys: dict[str, Any] = {"path": str(lead), **files[lead].keys}
    if several:
        keys = _files(views, lead, files, ids, sample_keys) | options.model_dump(
            exclude_defaults=True, include={"missing"}
        )
    keys |= {"groups": next(iter(sample_keys.values()))} if sample_keys else {}
    keys |= {"label": found.value} | ({"positive": list(positive)} if positive else {})
    keys |= {"id": id or ids[lead]} if id or lead in ids else {}
    prefixes = {path: f"{view}." for path, view in views.items()} if several else {lead: ""}
    for path, prefix in prefixes.items():
        stated = [tables[path].lookup(name.removeprefix(prefix)) for name in (*drop, *keep)]
        settled = {
            *of_label,
            ids.get(path),
            *stated,
            *tables[path].annotations,
            tables[path].lookup(sample_keys.get(path)),
        }
        for name, key in _roles_of_words(tables[path], settled, [c for c in idle[path] if c not in settled]).items():
            keys.setdefault(key, []).append(prefix + name)
    keys |= {"drop": [*keys.get("drop", []), *drop]} if drop else {}
    keys |= {"keep": list(keep)} if keep else {}
    keys |= {"drop_unlabelled": True} if found.lacks_some(table) else {}
    keys["task"] = found.task
    data = load_dataset(DataSpec(**keys, join="outer"), kernels={k.spec.name_in_study: k for k in kernels.values()})
    labelled = int((~lacking_label(table, found.columns, None)).sum()) if "drop_unlabelled" in keys else len(table)
    if data.features.absent or (several and len(data) < labelled):
        keys["join"] = "outer" if data.features.absent else "inner"
    in_cells = not several and suffix_of(lead) == ".mat" and "view1.x1" in table.columns
    return Survey(keys, list(kernels.values()), data, found.guesses, bool(views) or in_cells, unused)


def _as_kernel(path: Path) -> KernelFile | None:
    """The file as a kernel or as distances, if it is a symmetric matrix or a stack of them."""
    with suppress(InputError):
        first = (file := KernelFile.read(MatrixSpec(path=str(path)))).square.layers[0]
        if len(first) > 2 and np.allclose(first[:500, :500], first[:500, :500].T, rtol=1e-3, equal_nan=True):
            return file if np.diagonal(first).any() else KernelFile.read(MatrixSpec(path=str(path), distance=True))
    return None


def _id_columns(tables: dict[Path, Table], lead: Path, others: dict[Path, RowIndex], id: str | None) -> dict[Path, str]:
    """In each table, the column that shares most of its names with the label's file."""
    if id:
        return {path: column for path, table in tables.items() if (column := table.lookup(id))}
    ours = row_index(tables[lead])
    columns: dict[Path, str | None] = {}
    for path, theirs in others.items():
        if pair := likeliest_pair(ours, theirs):
            our_names, their_names = pair
            if 2 * len(our_names.distinct & their_names.distinct) > min(ours.size, theirs.size):
                ours = replace(ours, candidates=[our_names])
                columns |= {lead: our_names.column, path: their_names.column}
    return {path: column for path, column in columns.items() if path in tables and column}


def _idle_columns(table: Table, label: Collection[str], id_column: str | None) -> list[str]:
    """Beside other files, the columns that can only name the rows."""
    if len(table.columns.keys() - {id_column}) == 1:
        return []
    return [
        names.column
        for names in row_index(table).candidates
        if names.column and names.column not in label and names.column != id_column
        if (ends_like_id(names.column) or not names.are_numbers) and not are_texts(names.values)
    ]


def _file_with(label: str, tables: dict[Path, Table]) -> Path:
    """The narrowest that has the column, or the last that a pattern matches. Else the first, whose error says so."""
    having = [path for path in sorted(tables, key=lambda path: len(tables[path].columns)) if tables[path].lookup(label)]
    matching = [path for path in reversed(tables) if named_column(tables[path], label)]
    return [*having, *matching, *tables][0]


def _files(
    views: dict[Path, str],
    lead: Path,
    files: dict[Path, SurveyedFile],
    ids: dict[Path, str],
    sample_keys: dict[Path, str],
) -> dict[str, Any]:
    """The keys `views` and `labels`."""

    def entry(path: Path) -> Any:
        keys = {key: value for key, value in files[path].keys.items() if key != "missing"}
        keys |= {"id": ids[path]} if path in ids and fold(ids[path]) != fold(ids.get(lead, "")) else {}
        keys |= {"key": sample_keys[path]} if path in sample_keys else {}
        return {"path": str(path), **keys} if keys else str(path)

    entries = {view: entry(path) for path, view in views.items()}
    return ({"views": entries} if entries else {}) | ({} if lead in views else {"labels": entry(lead)})


def _view_name(path: Path, taken: Collection[str]) -> str:
    """The file's stem, with a number if another view has that name."""
    stem = re.sub(r"\W+", "_", file_stem(path.name))
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)


def _roles_of_words(table: Table, settled: Collection[str | None], idle: list[str]) -> dict[str, str]:
    """`text` or `drop` for each column of words that mostly differ. Text is all that its file has, besides IDs."""
    others = [name for name in table.columns if name not in settled]
    wordy = [name for name in others if is_wordy(table, name) and 2 * len(set(table.words(name))) > len(table)]
    wordy = [name for name in wordy if table.columns[name].dtype != object and name not in table.categorical]
    ids = [name for name in others if name in idle or (name in wordy and ends_like_id(name))]
    is_all_text = set(others) <= {*wordy, *ids}
    return {name: "text" if is_all_text and name not in ids else "drop" for name in (*ids, *wordy)}
