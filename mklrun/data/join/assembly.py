"""A data set's files as one table of training rows and one of test rows, with its kernels' rows placed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from mklrun.base import Array, InputError, suggest
from mklrun.base.row_weights import unless_all_one
from mklrun.data.features import match_columns
from mklrun.data.join.kept_rows import dropped_codes, left_out, row_weights
from mklrun.data.join.label_column import LabelPlace, find_label
from mklrun.data.join.matching import LABELS, Member, Pairing, counted, pair
from mklrun.data.join.precomputed import KernelFile
from mklrun.data.sources import open_source
from mklrun.data.spec import LABELS_VIEW, DataSpec
from mklrun.data.synthetic import Draw
from mklrun.io.index_base import check_index_base, usage_of
from mklrun.io.names import Match, RowIndex, match, match_keys
from mklrun.io.options import FileSpec, Join, ReadOptions
from mklrun.io.reading import read_table
from mklrun.io.table import MISSING_WORDS, Hints, Table, fold, spelling_key

MISPAIRED = "Correct it. If the files list their rows in different orders, name the column that tells with `id`."


@dataclass(frozen=True, eq=False)
class Assembly:
    """The joined tables, with where each of their rows and columns came from."""

    train: Table
    test: Table | None
    label: str | None
    label_columns: list[str]  # that one, and any others that the label has
    task: str | None  # if the source knows it
    file_columns: list[str]  # in the order of a new file that has no header
    unused: set[str]  # columns that name the rows, or that come with the labels
    views: dict[str, str]  # the view of each column
    absent: dict[str, Array]  # for a view or kernel that some rows lack, which rows those are
    kernel_rows: dict[str, Array]  # each row's place in a kernel's file, or in its test file
    names: Array | None
    name_columns: set[str]  # that files were matched by
    reordered: bool
    lead: str  # the view that holds the label, whose order the rows keep
    reading: dict[str, dict]  # for each view, how a new file of it is to be read
    weights: Array | None
    positions: Array  # of the rows in the label's file, and then in its test file
    missing_codes: set[str]  # labels such as -9, whose rows were left out
    keys: dict[str, str]  # for each view or kernel whose samples several rows share, the column that names them


def assemble(
    spec: DataSpec, seed: int, needs_label: bool, kernels: Mapping[str, KernelFile], draw: Draw | None = None
) -> Assembly:
    """Read the data set's files, find its label, and join their rows in the order of the label's file."""
    files, task = _files(spec), None
    keys = {name: file.key for name, file in (files | {k: v.spec for k, v in kernels.items()}).items() if file.key}
    spec = _with_keys_set_aside(spec, keys)
    tables = {
        key: read_table(file.source(_frame_name(key)), file, _hints(spec, key, file)) for key, file in files.items()
    }
    if not files:
        tables[""], task = open_source(spec, seed, _hints(spec, "", None), draw)
    _refuse_idle_features(spec, tables)
    members = {key: _member(spec, key, table, files.get(key)) for key, table in tables.items()}
    _check_id(spec, members)
    label = find_label(spec, members, needs_label)
    if label.column and "" in tables and label.key == LABELS and not tables[LABELS].named:
        label = _headed(tables[LABELS], label)
    if label.column:
        tables[label.key].label = label.column
        members[label.key] = replace(lead := members[label.key], spare=set(lead.spare) - set(label.others))
    if label.key in keys:
        raise InputError(f"{tables[label.key].source}: it holds the label, so `key` belongs on the other files.")
    spec = spec.model_copy(update={"weights": spec.weights or tables[label.key].weights})
    first = next(iter(tables.values()))
    parts, file_columns = [members], [name for name in first.columns if name != first.weights]
    if any(file.test_path or file.test_frame for file in files.values()):
        parts.append(_test_members(spec, files, members, label))
    leads = [part[label.key] for part in parts]
    weights = [row_weights(spec, lead, label.columns, is_training=lead is leads[0]) for lead in leads]
    others = _row_indexes(parts, label, kernels)
    is_bare = label.key == LABELS and not spec.features
    pairings = _pair_all(leads, is_bare, others, keys, spec.join, [of_rows > 0 for of_rows in weights])
    train, *test = (_joined(spec, part, label, pairing, keys) for part, pairing in zip(parts, pairings, strict=True))
    train.notes += left_out(np.concatenate(weights))
    if others:
        sizes = {key: sum(index.size for index in indexes) for key, indexes in others.items()}
        titles = {key: Path(key).name if key in kernels else key or "the features" for key in others}
        train.notes.append(counted(pairings, sizes, titles, keys))
    train.warnings = [text for table in tables.values() for text in table.warnings]
    train.warnings += dict.fromkeys(text for pairing in pairings for text in pairing.warnings)
    train.warnings += _labelled_elsewhere(members, label, pairings[0]) if spec.join == "outer" else []
    rows = {key: np.concatenate([pairing.rows[key] for pairing in pairings]) for key in others}
    positions = np.concatenate([pairing.lead + part * len(weights[0]) for part, pairing in enumerate(pairings)])
    names = [pairing.names.values[pairing.lead] for pairing in pairings if pairing.names]
    ids = {member.full_name(member.id_column) for member in members.values() if member.id_column}
    label_features = _label_features(spec, members, label)
    views = _views_of_columns(members) | dict.fromkeys(label_features, LABELS_VIEW)
    reading = {key: _reading(file, members[key]) for key, file in files.items() if key != LABELS}
    reading |= {LABELS: {"features": label_features}} if label_features and label.key == LABELS else {}
    return Assembly(
        train=train,
        test=test[0] if test else None,
        label=label.column,
        label_columns=label.columns,
        task=task,
        file_columns=list(train.columns) if spec.views else file_columns,
        unused=ids | (train.columns.keys() - views.keys()) | _key_columns(spec, train, keys),
        views=views,
        absent={key: places < 0 for key, places in rows.items() if (places < 0).any()},
        kernel_rows={key: rows[key] for key in kernels},
        names=np.concatenate(names) if len(names) == len(pairings) else None,
        name_columns=_name_columns(members, label, pairings[0]),
        reordered=any(pairing.reorders for pairing in pairings),
        lead=label.key,
        reading=reading,
        weights=unless_all_one(np.concatenate(weights)[positions]),
        positions=positions,
        missing_codes=dropped_codes(spec, leads, label.column, weights),
        keys=keys,
    )


def _with_keys_set_aside(spec: DataSpec, keys: Mapping[str, str]) -> DataSpec:
    """A key's column is read as typed, and under one name whichever files have it."""
    if keys and spec.groups is None:
        column = next(iter(keys.values()))
        raise InputError(
            f"rows that share a {column!r} are not independent, so say what the test rows should be. Give the data set "
            f"`groups: {column}` to predict new ones, or `groups: false` to predict known ones in other rows."
        )
    return spec.model_copy(update={"drop": [*spec.drop, *keys.values()]})


def _key_columns(spec: DataSpec, table: Table, keys: Mapping[str, str]) -> set[str]:
    """Those that are not asked for as features."""
    columns = set(filter(None, map(table.lookup, keys.values())))
    return columns - set(map(table.lookup, [*spec.features, *spec.keep]))


def _refuse_idle_features(spec: DataSpec, tables: Mapping[str, Table]) -> None:
    """The key could be taken for a choice among the features."""
    for table, name in () if LABELS in tables else product(tables.values(), spec.features):
        column = table.lookup(name)
        if column and column not in {*table.annotations, *map(table.lookup, spec.set_aside)}:
            raise InputError(
                f"{table.source}: `features` adds columns of a `labels` file, and {name!r} is a feature already. "
                "To use only some columns, `drop` the others, or give the kernels `features`."
            )


def _label_features(spec: DataSpec, members: Mapping[str, Member], label: LabelPlace) -> list[str]:
    """The columns under `features` that the label's file has, by their full names."""
    table = members[label.key].table
    columns = [table.find(name, "features") for name in spec.features]
    for name in set(columns).intersection(label.columns):
        raise InputError(f"{table.source}: `features` lists the label, {name!r}. Remove it there.")
    for name in columns if label.key == LABELS and "" in members else ():
        if name in members[""].table.columns:
            raise InputError(f"{table.source}: {members[''].table.source} has a column {name!r} too. Rename one.")
    return [name if name in spec.set_aside else members[label.key].full_name(name) for name in columns]


def _views_of_columns(members: Mapping[str, Member]) -> dict[str, str]:
    """The view of each column, by its full name."""
    views: dict[str, str] = {}
    for key, member in members.items():
        for name in member.table.columns if key != LABELS else ():
            if name in member.table.annotations:
                continue
            if (first := views.setdefault(member.full_name(name), key)) != key:
                raise InputError(
                    f"{member.table.source}: its column {name!r} and one of {members[first].table.source} would both "
                    f"be named {member.full_name(name)!r}. Rename the view {key!r} or {first!r}."
                )
    return views


def _name_columns(members: Mapping[str, Member], label: LabelPlace, pairing: Pairing) -> set[str]:
    of_lead = {label.key: pairing.names.column} if pairing.by_name and pairing.names else {}
    return {members[key].full_name(name) for key, name in (of_lead | pairing.by_name).items() if name}


def _labelled_elsewhere(members: Mapping[str, Member], label: LabelPlace, pairing: Pairing) -> list[str]:
    lead = members[label.key].table
    return [
        f"{member.table.source} has labels for {surplus:,} samples that {lead.source} lacks, and they are left out. "
        "To keep them, list every label in one file, as `labels`."
        for key, member in members.items()
        if key != label.key and member.table.named and label.column in member.table.columns
        if label.key != LABELS and (surplus := len(member.table) - (pairing.rows[key] >= 0).sum())
    ]


def _headed(table: Table, label: LabelPlace) -> LabelPlace:
    """A label that has no heading must not go by x1, which may be a feature."""
    names = {name: f"label{j}" if label.others else "label" for j, name in enumerate(label.columns, 1)}
    table.columns = {names.get(name, name): cells for name, cells in table.columns.items()}
    first, *others = names.values()
    return replace(label, column=first, others=tuple(others))


def _files(spec: DataSpec) -> dict[str, FileSpec]:
    """Views take the data set's reading keys unless they have their own. The labels take `missing` and `encoding`."""
    shared = spec.model_dump(include=set(ReadOptions.model_fields))

    def inheriting(file: FileSpec, keys: Mapping[str, object]) -> FileSpec:
        return file.model_copy(update={key: keys[key] for key in keys.keys() - file.model_fields_set})

    files = {view: inheriting(file, shared) for view, file in (spec.views or {}).items()}
    if spec.path or spec.frame:
        sources = {key: value for key in ("path", "test_path", "frame", "test_frame") if (value := getattr(spec, key))}
        files[""] = FileSpec(**sources, **shared)
    if spec.labels:
        inherited = {key: shared[key] for key in ("missing", "encoding")} if files else shared
        files[LABELS] = inheriting(spec.labels, inherited)
    return files


def _frame_name(key: str) -> str:
    return "the labels' frame" if key == LABELS else f"the frame {key}".strip()


def _id(spec: DataSpec, file: FileSpec | None) -> str | None:
    return (file and (file.id or file.key)) or spec.id


def _hints(spec: DataSpec, key: str, file: FileSpec | None) -> Hints:
    given = [*spec.label_names, _id(spec, file), *spec.set_aside, *spec.features, *spec.categorical, *spec.text]
    named = [name.removeprefix(f"{key}.") for name in given if name]
    return Hints(named, named, _id(spec, file))


def _member(spec: DataSpec, key: str, table: Table, file: FileSpec | None) -> Member:
    view, wanted = None if key == LABELS else key or None, _id(spec, file)
    id_column = table.lookup(wanted) or (table.at_position(wanted) if wanted else None)
    if file and file.id and not id_column and fold(file.id) != fold(table.row_heading):
        table.find(file.id, "id")
    member = Member(table, view, id_column, stated=bool(wanted) and fold(str(wanted)) == fold(table.row_heading))
    table.annotations -= set(map(member.lookup, [*spec.keep, *spec.features]))
    spare = {*filter(None, map(member.lookup, spec.set_aside)), *table.annotations}
    spare |= {column for name in spec.drop for column in table.headed(name.removeprefix(f"{view}."))}
    return replace(member, spare=set(table.columns) if key == LABELS else spare)


def _check_id(spec: DataSpec, members: Mapping[str, Member]) -> None:
    if spec.id and not any(member.id_column or member.stated for member in members.values()):
        columns = [name for member in members.values() for name in list(member.table.columns)[:1000]]
        sources = ", ".join(member.table.source for member in members.values())
        raise InputError(
            f"{sources}: `id` names the column {spec.id!r}, which is not there. {suggest(spec.id, columns)} "
            "Row names need no `id`."
        )


def _reading(file: FileSpec, member: Member) -> dict:
    keys = {"transpose": file.transpose, "missing": file.missing, "zero_based": member.table.zero_based, "id": file.id}
    keys |= file.model_dump(include={"variable", "id_pattern", "key"}, exclude_none=True)
    keys |= {"pivot": member.table.pivot.model_dump()} if member.table.pivot else {}
    return keys | ({"columns": list(member.table.columns)} if member.view and not member.table.named else {})


def _test_members(
    spec: DataSpec, files: Mapping[str, FileSpec], members: Mapping[str, Member], label: LabelPlace
) -> dict[str, Member]:
    """A file that has no test file must hold the test rows itself, under their names."""
    if not files[label.key].test_source(""):
        source, key = members[label.key].table.source, "test_frame" if files[label.key].frame else "test_path"
        raise InputError(f"{source}: it holds the label, so it needs a `{key}` too, with the test rows' labels.")
    test_members = dict(members)
    for key, file in files.items():
        if not (test_source := file.test_source(_frame_name(key))):
            continue
        train, member = members[key].table, members[key]
        is_label = label.columns if key == label.key else []
        optional = {*member.spare, *label.columns}.difference(is_label)
        optional -= set(map(member.lookup, spec.features)) if key == label.key else set()
        wanted = [name for name in train.columns if name not in optional and name != member.id_column]
        hints = _hints(spec, key, file)
        hints = replace(hints, headings=wanted if train.named else (), as_typed=[*hints.as_typed, *is_label[:1]])
        options = file.model_copy(update={"zero_based": train.kernel or train.zero_based, "pivot": train.pivot})
        test = read_table(test_source, options, hints)
        if not train.kernel:
            check_index_base(test, partial(usage_of, train), file.zero_based is not None)
        match_columns(test, wanted, list(train.columns), train.source)
        if train.zero_based is not None:  # features that are zero in every training row
            train.columns |= {name: np.zeros(len(train)) for name in test.columns if name not in train.columns}
        test.label = train.label
        test_members[key] = _member(spec, key, test, file)
    return test_members


def _row_indexes(
    parts: Sequence[Mapping[str, Member]], label: LabelPlace, kernels: Mapping[str, KernelFile]
) -> dict[str, list[RowIndex]]:
    """For each view and kernel but the label's, the index of its file, and that of its test file if it has one."""
    indexes = {key: list(dict.fromkeys(part[key].row_index for part in parts)) for key in parts[0] if key != label.key}
    for key, file in kernels.items():
        if file.test and len(parts) == 1:
            raise InputError(f"{file.test.source}: it is a kernel's `test_path`, so the data set needs one too.")
        indexes[key] = [file.square.rows, file.test.rows] if file.test else [file.square.rows]
    return indexes


def _pair_all(
    members: list[Member],
    is_bare: bool,
    others: Mapping[str, list[RowIndex]],
    keys: Mapping[str, str],
    join: Join,
    wanted: list[Array],
) -> list[Pairing]:
    """The pairing of the training rows, and that of the test rows if they have files of their own."""
    leads, matches = [member.row_index for member in members], {}
    for name, indexes in others.items():
        if name in keys:
            parts = zip(members, [indexes[0], indexes[-1]], wanted, strict=False)
            matches[name] = [match_keys(member.keys(keys[name]), index, join, rows) for member, index, rows in parts]
        else:
            matches[name] = _match_parts(leads, indexes, join, wanted)
    return [
        pair(lead, {key: matches[key][part] for key in matches}, join, wanted[part], is_bare)
        for part, lead in enumerate(leads)
    ]


def _match_parts(leads: list[RowIndex], indexes: list[RowIndex], join: Join, wanted: list[Array]) -> list[Match]:
    """A match for each of the `leads`: with a file of its own, or with one that holds training and test rows."""
    if len(indexes) == len(leads):
        return [match(lead, index, join, rows) for lead, index, rows in zip(leads, indexes, wanted, strict=True)]
    (train, test), (index,) = leads, indexes
    if index.size == train.size and not (index.names or index.is_named):
        raise InputError(
            f"{index.source}: it has the {train.size:,} training rows, and must cover the {test.size:,} test rows "
            "too. Add them after those, or give it a `test_path` (for a kernel: test rows by training rows)."
        )
    both = match(train.followed_by(test), index, join, np.concatenate(wanted))
    return [both.part(slice(train.size)), both.part(slice(train.size, None))]


def _joined(
    spec: DataSpec, members: Mapping[str, Member], label: LabelPlace, pairing: Pairing, keys: Collection[str]
) -> Table:
    """The label and the columns that are set aside without a view keep their own names, whichever files hold them."""
    parts = {
        key: member.table.repeated(pairing.rows[key])
        if key in keys
        else member.table.take(pairing.rows.get(key, pairing.lead))
        for key, member in members.items()
    }
    lead = parts[label.key]
    if len(parts) == 1 and not spec.views:
        return replace(lead, notes=[*lead.notes, *lead.remarks])
    title = f"views {', '.join(spec.views)}" if spec.views else f"{parts[''].source} with {lead.source}"
    joined = Table(title, {}, label=label.column, kernel=lead.kernel)
    if "" in parts:
        joined.zero_based, joined.notes = parts[""].zero_based, list(parts[""].notes)
    remarks = ((key, remark) for key, part in parts.items() if key != LABELS for remark in part.remarks)
    joined.notes += [f"{key}: {remark}" if key else remark for key, remark in remarks]
    shared = {fold(name): name for name in spec.set_aside}
    of_label = set(label.columns)
    for key, part in parts.items():
        copies = set() if part is lead else {part.label, _copy_of_label(part, lead, label.column)}
        copies |= of_label if part.named and lead.named and part is not lead else set()
        for name in part.columns:
            full_name = members[key].full_name(name)
            if part is lead and name in of_label:
                joined.adopt(name, part, name)
            elif fold(name) in shared and (part.named or part is lead) and name not in copies:
                _share(joined, shared[fold(name)], part, name, spec, checked=not pairing.by_name)
                if part is lead and keys:  # the others have a row for each sample
                    joined.adopt(shared[fold(name)], part, name)
            elif name not in copies and full_name not in joined.columns:
                joined.adopt(full_name, part, name)
    return joined


def _share(joined: Table, full_name: str, part: Table, name: str, spec: DataSpec, checked: bool) -> None:
    """Rows that were paired by position must agree in every column that the files share. Any must in `groups`."""
    if full_name not in joined.columns:
        joined.adopt(full_name, part, name)
        return
    first, first_name = joined.origins[full_name]
    must_agree = full_name == spec.groups or (checked and spec.join != "position")
    if must_agree and (row := _disagreement(first, first_name, part, name)) is not None:
        raise InputError(f"{part.place(name, row)}: it differs in {first.source}. {MISPAIRED}")
    if (joined.words(full_name) == "").sum() > (part.words(name) == "").sum():
        joined.adopt(full_name, part, name)


def _copy_of_label(part: Table, lead: Table, label: str | None) -> str | None:
    """The column in which another file repeats the label. It must not become a feature."""
    name = part.lookup(label) if part.named else next(reversed(part.columns), None)
    if label is None or name is None or name in part.annotations:
        return None
    if part.named and name == label and (row := _disagreement(lead, label, part, name)) is not None:
        raise InputError(f"{part.place(name, row)}: the label differs in {lead.source}. {MISPAIRED}")
    repeats_it = _disagreement(lead, label, part, name) is None and any(part.words(name))
    return name if repeats_it or (part.named and name == label) else None


def _disagreement(first: Table, name: str, second: Table, other_name: str) -> int | None:
    """The first row in which both columns have a value, and not the same one."""
    for row, (word, other) in enumerate(zip(first.words(name), second.words(other_name), strict=True)):
        if word not in MISSING_WORDS and other not in MISSING_WORDS and spelling_key(word) != spelling_key(other):
            return row
    return None
