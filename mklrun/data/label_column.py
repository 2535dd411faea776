"""Which column of which file is the label."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from mklrun.base import InputError, suggest
from mklrun.data.join import Member
from mklrun.data.labels import MAX_CLASSES
from mklrun.data.spec import DataSpec
from mklrun.data.table import LABEL_NAMES, Table, fold


@dataclass(frozen=True)
class LabelColumn:
    key: str  # of its file, whose order the rows keep
    column: str | None  # None if the study needs no label, and there is none
    warnings: list[str] = field(default_factory=list)


def find_label(spec: DataSpec, members: Mapping[str, Member], labels_key: str, needed: bool) -> LabelColumn:
    """The labels' own file is the only place to look, if there is one."""
    members = {labels_key: members[labels_key]} if labels_key in members else members
    if spec.label:
        return _named(spec.label, members)
    (key, first), *others = members.items()
    table, candidates = first.table, _candidates(spec, first)
    if table.label in table.columns or (table.label and needed and not others):
        return LabelColumn(key, table.find(str(table.label), "label"))
    if not candidates:
        raise InputError(f"{table.source}: `drop`, `groups`, `weights` and `id` leave no column to be the label.")
    if fold(candidates[-1]) in LABEL_NAMES:
        return LabelColumn(key, candidates[-1])
    lone = {view: own[0] for view, member in others if len(own := _candidates(spec, member)) == 1}
    for view, member in others:
        if (
            member.table.label in member.table.columns and table.label
        ):  # the first file's format has labels, but it none
            return LabelColumn(view, member.table.label)
        if view in lone and fold(view).removesuffix("s") in LABEL_NAMES and len(candidates) > 1:
            return LabelColumn(view, lone[view], [f"the view {view!r} is the label. {_as_labels(member)}"])
    if not (needed or others or key == labels_key or _looks_like_classes(spec, table, candidates)):
        return LabelColumn(key, None)
    last = candidates[-1]
    chosen = f"the last column{f' of {table.source}' if others else ''}, {last!r}, is the label."
    warnings = [
        f"{chosen} Set `label: {name}` if that is meant."
        for member in members.values()
        for name in _candidates(spec, member)
        if name.lower() in LABEL_NAMES[:3]
    ]
    if len(candidates) > 1 and not warnings:
        warnings = [
            f"{chosen} The view {view!r} has one column, which may be meant. {_as_labels(members[view])}"
            for view in lone
            if len(set(members[view].table.words(lone[view]))) <= len(members[view].table) / 2
            or not table.parse(last)[1].any()
        ]
    if not warnings and len(candidates) > 1 and not _looks_like_classes(spec, table, candidates):
        warnings = [f"{chosen} {doubt}" for doubt in _rivals(spec, others, needed)]
    if not warnings and key == labels_key and len(rest := _not_names(first, candidates)) > 1:
        warnings = [f"{chosen} {table.source} also has {', '.join(rest[:-1][:5])}. Set `label` to settle it."]
    if _looks_transposed(table, candidates):
        warnings.append(
            f"{chosen} It is named like the other columns, which may be samples. If so, set `transpose: true`, and "
            "give the labels' file as `labels`; if not, set `label`."
        )
    return LabelColumn(key, last, warnings)


def _rivals(spec: DataSpec, others: list[tuple[str, Member]], needed: bool) -> list[str]:
    """Why the first view's last column, which holds no classes, may be a feature."""
    for _, member in others:
        if (own := _candidates(spec, member)) and _looks_like_classes(spec, member.table, own):
            return [f"{member.table.source} ends in classes: set `label: {own[-1]}` if that is meant."]
    return ["It is not clustered. If it is a feature, join the views into one table."] if others and not needed else []


def _not_names(member: Member, columns: list[str]) -> list[str]:
    names = {names.column for names in member.roster.candidates}
    return [name for name in columns if name not in names or name == columns[-1]]


def _as_labels(member: Member) -> str:
    return f"If it holds the labels, make it `labels: {member.table.source}`; otherwise set `label`."


def _named(label: str, members: Mapping[str, Member]) -> LabelColumn:
    for key, member in members.items():
        if label in member.table.columns:
            return LabelColumn(key, label)
    for key, member in members.items():
        if column := member.table.lookup(label.removeprefix(f"{member.view}.")):
            return LabelColumn(key, column)
    key, first = next(iter(members.items()))
    if column := first.table.at_position(label):
        return LabelColumn(key, column)
    tables = [member.table for member in members.values()]
    hint = suggest(label, [name for table in tables for name in table.columns])
    if any(table.row_names is not None and label in table.row_names for table in tables):
        hint = "It is a row: set `transpose: true`."
    sources = ", ".join(table.source for table in tables)
    raise InputError(f"{sources}: `label` names the column {label!r}, which is not there. {hint}")


def _candidates(spec: DataSpec, member: Member) -> list[str]:
    reserved = {member.id_column, *map(member.lookup, spec.set_aside)}
    return [name for name in member.table.columns if name not in reserved]


def _looks_like_classes(spec: DataSpec, table: Table, candidates: list[str]) -> bool:
    last = candidates[-1]
    declared = last in {table.find(name, "categorical") for name in [*spec.categorical, *spec.text]}
    wordy = len(candidates) > 1 and not declared and table.parse(last)[1].all()
    return bool(wordy and len(set(table.words(last))) <= min(MAX_CLASSES, len(table) / 2))


def _looks_transposed(table: Table, candidates: list[str]) -> bool:
    """Named rows, and columns of numbers whose headings all hold a serial number, the last one's too."""
    has_row_names = table.row_names is not None or table.parse(candidates[0])[1].all()
    if not (table.named and has_row_names and len(candidates) > 3) or table.parse(candidates[-1])[1].any():
        return False
    return all(re.search(r"\d", name) for name in candidates[1:])
