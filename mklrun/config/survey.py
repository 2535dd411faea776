"""What some files are to each other, for a starter config: views, labels or kernels, and how they join."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mklrun.base import InputError
from mklrun.data.dataset import Dataset, load_dataset
from mklrun.data.formats import read_table
from mklrun.data.labels import decide_task, unlabelled
from mklrun.data.lines import suffix_of
from mklrun.data.names import Names, Roster
from mklrun.data.precomputed import KernelFile
from mklrun.data.spec import DataSpec, MatrixSpec, ReadOptions, file_stem
from mklrun.data.table import ID_HEADING, LABEL_NAMES, Hints, Table, fold
from mklrun.data.transposing import is_wordy

MOST_GUESSED_CLASSES = 20


@dataclass(frozen=True)
class Survey:
    keys: dict[str, Any]  # of the data set's entry
    kernels: list[KernelFile]
    data: Dataset
    guessed: bool  # the task is a guess
    in_cells: bool  # one file holds several views


def survey(paths: Sequence[Path], options: ReadOptions, label: str | None, id: str | None) -> Survey:
    paths = list(dict.fromkeys(path.resolve() for path in paths))
    kernels = {path: file for path in paths if len(paths) > 1 and (file := _as_kernel(path))}
    named = [name for name in (label, id) if name]
    tables = {path: read_table(path, options, Hints(named, named)) for path in paths if path not in kernels}
    if not tables:
        raise InputError("every file is a kernel. Add the file that holds the labels.")
    kernels |= {path: KernelFile.read(MatrixSpec(path=str(path))) for path, table in tables.items() if table.kernel}
    lead = _holder_of_label(tables, label)
    turned = {path for path, table in tables.items() if path != lead and _has_samples_across(table, tables[lead])}
    tables |= {path: read_table(path, options.model_copy(update={"transpose": True})) for path in turned}
    ids = _id_columns(tables, lead, list(kernels.values()), id)
    table = tables[lead]
    label = table.find(label, "--label") if label else _likely_label(table, ids.get(lead), len(paths) > 1)
    keys = _files(tables, lead, label, turned, ids, alone=len(paths) == 1) | options.model_dump(exclude_defaults=True)
    keys |= {"label": label} | ({"id": id or ids[lead]} if id or lead in ids else {})
    keys |= _wordy_columns(tables, keys, lead, label, ids)
    keys |= {"drop_unlabelled": True} if _lacks_labels(table, label) else {}
    try:
        keys["task"], guessed = decide_task(table, label), False
    except InputError:
        keys["task"] = "classification" if len(set(table.words(label))) <= MOST_GUESSED_CLASSES else "regression"
        guessed = True
    files = {file.spec.key: file for file in kernels.values()}
    data = load_dataset(DataSpec(**keys, join="outer"), kernels=files)
    keys |= {"join": "outer"} if data.features.absent else {}
    in_cells = suffix_of(lead) == ".mat" and "view1.x1" in table.columns
    return Survey(keys, list(files.values()), data, guessed, in_cells)


def _as_kernel(path: Path) -> KernelFile | None:
    """If the file is a symmetric matrix, or a stack of them."""
    with suppress(InputError):
        first = (file := KernelFile.read(MatrixSpec(path=str(path)))).square.layers[0]
        if len(first) > 2 and np.allclose(first[:500, :500], first[:500, :500].T, rtol=1e-3, equal_nan=True):
            return file if np.diagonal(first).any() else KernelFile.read(MatrixSpec(path=str(path), distance=True))
    return None


def _holder_of_label(tables: dict[Path, Table], label: str | None) -> Path:
    """The file that has the column, or one called like a label, or else the narrowest."""
    for name in [label] if label else LABEL_NAMES:
        for path, table in tables.items():
            if table.lookup(name):
                return path
    return next(iter(tables)) if label else min(tables, key=lambda path: len(tables[path].columns))


def _candidates(table: Table) -> Sequence[Names]:
    return Roster.of_table(table, None, list(table.columns)[:1]).candidates


def _has_samples_across(table: Table, lead: Table) -> bool:
    headings = table.columns.keys() if table.named else set()
    return any(2 * len(names.distinct & headings) > min(len(lead), len(headings)) > 2 for names in _candidates(lead))


def _id_columns(tables: dict[Path, Table], lead: Path, kernels: list[KernelFile], id: str | None) -> dict[Path, str]:
    """In each table, the column that shares the most names with the other files."""
    if id:
        return {path: column for path, table in tables.items() if (column := table.lookup(id))}
    candidates = {path: _candidates(table) for path, table in tables.items()}
    in_kernels = [names for file in kernels for names in file.square.rows.candidates]
    found = {}
    for path, own in candidates.items():
        elsewhere = [names for other, theirs in candidates.items() if other != path for names in theirs] + in_kernels
        overlaps = {
            names.column: len(names.distinct & theirs.distinct)
            for names in own
            for theirs in sorted(elsewhere, key=lambda theirs: len(names.distinct & theirs.distinct))[-1:]
            if not names.are_numbers
            or ID_HEADING.search(names.column or "")
            or names.column == theirs.column
            or not theirs.are_default
        }
        if overlaps and 2 * max(overlaps.values()) > min(len(tables[path]), len(tables[lead])):
            found[path] = max(overlaps, key=lambda column: overlaps[column])
    return {path: column for path, column in found.items() if column}


def _likely_label(table: Table, id_column: str | None, several: bool) -> str:
    columns = [name for name in table.columns if name != id_column]
    if not columns:
        raise InputError(f"{table.source}: it has no column to be the label. Name one with --label.")
    called_so = [name for name in columns if fold(name) in LABEL_NAMES and several]
    return table.find(table.label or next(iter(called_so), columns[-1]), "--label")


def _files(
    tables: dict[Path, Table], lead: Path, label: str, turned: set[Path], ids: dict[Path, str], alone: bool
) -> dict[str, Any]:
    """`path`, or `views` and `labels`. A file that holds more than names and the label is a view."""
    if alone:
        return {"path": str(lead)}

    def entry(path: Path) -> Any:
        keys: dict[str, Any] = {"transpose": True} if path in turned else {}
        keys |= {"id": ids[path]} if path in ids and fold(ids[path]) != fold(ids.get(lead, "")) else {}
        return {"path": str(path), **keys} if keys else str(path)

    only_labels = tables[lead].columns.keys() <= {label, ids.get(lead)}
    views, seen = {}, Counter[str]()
    for path in (path for path in tables if path != lead or not only_labels):
        seen[stem := re.sub(r"\W+", "_", file_stem(path.name))] += 1
        views[stem if seen[stem] == 1 else f"{stem}_{seen[stem]}"] = entry(path)
    return ({"views": views} if views else {}) | ({"labels": entry(lead)} if only_labels else {})


def _wordy_columns(
    tables: dict[Path, Table], keys: dict[str, Any], lead: Path, label: str, ids: dict[Path, str]
) -> dict[str, list[str]]:
    """Columns whose words nearly all differ are `text` if their file has nothing else, and are else dropped."""
    prefixes = {
        file if isinstance(file, str) else file["path"]: f"{view}." for view, file in keys.get("views", {}).items()
    }
    found: dict[str, list[str]] = {}
    for path, table in tables.items():
        others = [name for name in table.columns if name not in (label, ids.get(path))]
        wordy = [name for name in others if is_wordy(table, name) and 2 * len(set(table.words(name))) > len(table)]
        wordy = [name for name in wordy if table.columns[name].dtype != object and name not in table.categorical]
        if wordy:
            key = "text" if wordy == others else "drop"
            found.setdefault(key, []).extend(prefixes.get(str(path), "") + name for name in wordy)
    return found


def _lacks_labels(table: Table, label: str) -> bool:
    """NA may be a class of its own, where there is only one other."""
    missing, words = unlabelled(table, label, None), table.words(label)
    return bool(missing.any()) and len(set(words[~missing])) > 1
