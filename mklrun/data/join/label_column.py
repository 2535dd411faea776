"""Which column of which file is the label, for a study and for `init`."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mklrun.base import InputError, suggest
from mklrun.data.checks.follow_up import follow_ups
from mklrun.data.join.matching import LABELS, Member
from mklrun.data.spec import DataSpec, TargetPattern
from mklrun.io.headings import LABEL_NAMES, NAMING, ends_like_id, meaning
from mklrun.io.options import file_stem
from mklrun.io.table import Table, fold
from mklrun.io.transposing import is_wordy
from mklrun.tasks.labels import MAX_CLASSES

SURE_NAMES = ("label", "class", "target")
LIKELY_NAMES = ("y", "outcome", "diagnosis", "response", "phenotype", "status")  # a feature may be called so too
FEATURE_HEADING = re.compile(
    r"(?i)(^|[\W_])(gene(s|id)?|symbol|probe(set|id)?|id_ref|transcript|feature|otu|taxon)($|[\W_])"
)
MOST_GUESSED_CLASSES = 20
WAYS = "`label` in the config, or with --label for `init` and `mmd`"
NAME_IT = f"Name the label with {WAYS}."


@dataclass(frozen=True)
class LabelPlace:
    """The file and the column that hold the label."""

    key: str  # of its file, whose order the rows keep
    column: str | None  # None if the study needs no label, and there is none
    others: tuple[str, ...] = ()  # an event's time, or the further targets

    @property
    def columns(self) -> list[str]:
        """All that the label has."""
        return [self.column, *self.others] if self.column else []


def find_label(spec: DataSpec, members: Mapping[str, Member], needed: bool) -> LabelPlace:
    """The column that is stated, or that the format marks, or that is named like a label, or else the last one.

    The last one is refused if it has a rival. The labels' own file is the only place to look, if there is one.
    """
    members = {LABELS: members[LABELS]} if LABELS in members else members
    if spec.label:
        return _stated(spec, members)
    (key, first), *others = members.items()
    table = first.table
    if table.label in table.columns or (table.label and needed and not others):
        return LabelPlace(key, table.find(str(table.label), "label"))
    candidates = {view: _candidates(spec, member) for view, member in members.items()}
    annotations = [name for name in candidates[key] if name in table.annotations]
    if key != LABELS and not others and table.only_features and not annotations and needed:
        raise InputError(
            f"{table.source}: it has features and no label. Give the labels' file as `labels`, or to `init` beside it."
        )
    if annotations and (needed or any(sounds_like_label(table, name) for name in annotations)):
        return LabelPlace(key, _in_labels_file(first, annotations))
    if not needed and (annotations or table.only_features):
        return LabelPlace(key, None)
    if not candidates[key]:
        raise InputError(f"{table.source}: `drop`, `groups`, `weights` and `id` leave no column to be the label.")
    if marked := _called_a_label(members, candidates):
        return marked
    if key == LABELS:
        return LabelPlace(key, _in_labels_file(first, candidates[key]))
    if not needed:
        return LabelPlace(key, _optional_label(spec, members, candidates))
    last = candidates[key][-1]
    if not sounds_like_label(table, last):
        _refuse_last_sample(first, candidates[key])
        _refuse_names(table, last)
        if rivals := _rivals(members, candidates):
            raise _doubt(members, [(key, last), *rivals])
    return LabelPlace(key, last)


def file_of_label(tables: Mapping[Path, Table]) -> Path:
    """Of files that have no roles yet, the narrowest of those that show the strongest sign of holding the label."""
    paths = sorted(tables, key=lambda path: len(tables[path].columns))
    signs = {path: sign for path in paths if (sign := _sign_of_label(path, tables[path]))}
    strongest = max((strength for strength, _ in signs.values()), default=0)
    columns = {path: column for path, (strength, column) in signs.items() if strength == strongest}
    if len(set(map(fold, columns.values()))) > 1:
        choices = " or ".join(f"{column!r} of {path}" for path, column in columns.items())
        raise InputError(f"the label could be {choices}. Name it with --label.")
    return next(iter(columns), paths[0])


def _sign_of_label(path: Path, table: Table) -> tuple[int, str] | None:
    """How strong the file's best sign of holding the label is, and the column that it points to."""
    columns = [name for name in table.columns if name in table.annotations or not table.only_features]
    columns = [name for name in columns if name not in table.annotations or any(table.words(name))]
    if sure := [name for name in columns if fold(name) in SURE_NAMES]:
        return 5, sure[-1]
    if pairs := [pair for pair in follow_ups(table) if pair.endpoint is not None]:
        return 4, pairs[0].event
    if columns == [table.label] or (columns and _is_called_labels(file_stem(path.name))):
        return 4, columns[-1]
    if likely := [
        name for name in columns if sounds_like_label(table, name) or name == table.label in table.annotations
    ]:
        is_alone = len(_besides_names(Member(table, spare=set(columns)), columns)) <= 1
        return 3 if is_alone else 2, likely[-1]
    if columns and _holds_classes(table, columns[-1]) and (is_wordy(table, columns[-1]) or len(columns) <= 3):
        return 1, columns[-1]
    return None


def _is_called_labels(name: str) -> bool:
    return fold(name).removesuffix("s") in LABEL_NAMES


def sounds_like_label(table: Table, name: str, names: Sequence[str] = (*SURE_NAMES, *LIKELY_NAMES)) -> bool:
    """Whether the heading is one of `names`. Beside an x, y is a coordinate."""
    return fold(name) in names and not (fold(name) == "y" and table.lookup("x"))


def _holds_classes(table: Table, name: str) -> bool:
    """Whether the column has a few values that repeat, be they words or numbers."""
    return len(set(table.words(name))) <= min(MOST_GUESSED_CLASSES, len(table) / 2)


def _doubt(members: Mapping[str, Member], columns: Sequence[tuple[str, str]], remedy: str = NAME_IT) -> InputError:
    """`columns` are those that could be meant, each after the key of its file."""
    sources = ", ".join(dict.fromkeys(members[key].table.source for key, _ in columns))
    names = [repr(members[key].full_name(name)) for key, name in columns]
    shown = names if len(names) <= 6 else [*names[:6], "another"]
    return InputError(f"{sources}: the label could be {' or '.join(shown)}. {remedy}")


def _called_a_label(members: Mapping[str, Member], candidates: Mapping[str, list[str]]) -> LabelPlace | None:
    """The column that its heading, its format or its view's name marks as the label."""
    (key, first), *others = members.items()
    last = candidates[key][-1]
    if fold(last) in SURE_NAMES:
        return LabelPlace(key, last)
    ends_in_label = sounds_like_label(first.table, last)
    for view, member in [] if ends_in_label else others:
        if member.table.label in member.table.columns and first.table.label:  # its format has labels, but it none
            return LabelPlace(view, member.table.label)
        if len(candidates[view]) == 1 < len(candidates[key]) and _is_called_labels(view):
            return LabelPlace(view, candidates[view][0])
    marked = [(view, name) for view, names in candidates.items() for name in names if fold(name) in SURE_NAMES]
    if ends_in_label and (marked or fold(last) in LABEL_NAMES):
        marked.append((key, last))
    if len({fold(name) for _, name in marked}) > 1:  # one name in several views is one label
        raise _doubt(members, marked)
    return LabelPlace(*marked[0]) if marked else None


def _in_labels_file(member: Member, columns: list[str]) -> str:
    """The only column that does not name the rows, or the only one that is named like a label."""
    columns = _besides_names(member, columns) or columns[-1:]
    likely = [name for name in columns if sounds_like_label(member.table, name)] or columns
    if len(likely) > 1:
        _refuse_last_sample(member, columns)
        raise _doubt({"": member}, [("", name) for name in likely])
    return likely[0]


def _besides_names(member: Member, columns: list[str]) -> list[str]:
    """Those of a labels' file's columns that do not name its rows."""
    naming = {names.column for names in member.row_index.candidates if names.sure or names.column == columns[0]}
    return [name for name in columns if name not in naming and not ends_like_id(name)]


def _optional_label(spec: DataSpec, members: Mapping[str, Member], candidates: Mapping[str, list[str]]) -> str | None:
    """A lone table's last column, if it holds a few words. In a view such a column is as likely a feature."""
    wordy = [(key, columns[-1]) for key, columns in candidates.items() if _ends_in_words(spec, members[key], columns)]
    if not wordy:
        return None
    key, last = wordy[0]
    if len(members) == 1 or (key == next(iter(members)) and sounds_like_label(members[key].table, last)):
        return last
    raise _doubt(members, wordy, "If it is, name it with `label`. If it is a feature, list it under `categorical`.")


def _rivals(members: Mapping[str, Member], candidates: Mapping[str, list[str]]) -> list[tuple[str, str]]:
    """The columns that may be meant in place of the first file's last one, each after the key of its file."""
    (key, first), *others = members.items()
    last = candidates[key][-1]
    rivals = [
        (view, name)
        for view, names in candidates.items()
        for name in names
        if sounds_like_label(members[view].table, name, LIKELY_NAMES)
    ]
    last_has_classes = _holds_classes(first.table, last)
    for view, member in others if len(candidates[key]) > 1 else ():
        for name in candidates[view][-1:]:
            signs = _holds_classes(member.table, name) + (len(candidates[view]) == 1)
            if signs > last_has_classes and fold(name) != fold(last):
                rivals.append((view, name))
    return list(dict.fromkeys(rivals))


def _refuse_last_sample(member: Member, columns: list[str]) -> None:
    """A table of genes by samples has no label, whichever way round it is read."""
    table, last = member.table, columns[-1]
    if len(columns) < 3 or last in table.annotations or not table.named or table.parse(last)[1].any():
        return
    if _holds_classes(table, last) and not _holds_classes(table, columns[-2]):
        return
    if table.column_lines is not None:
        raise InputError(
            f"{table.source}: its last line, {last!r}, is like the others, and may be no label. Give the labels' file "
            f"as `labels`, or to `init` beside this one and without --transpose. "
            f"If it is the label, say so with {WAYS}."
        )
    heading = member.id_column or table.row_heading or next(iter(table.columns))
    is_named = member.id_column or table.row_names is not None or table.parse(heading)[1].all()
    lists_features = FEATURE_HEADING.search(heading) and (is_named or ends_like_id(heading))
    if lists_features or (is_named and _are_serial(columns[1:][-10:])):
        raise InputError(
            f"{table.source}: its last column, {last!r}, is like the others, and may be no label. If the columns are "
            "samples, set `transpose: true` (--transpose) and give the labels' file as `labels`; `init` writes both if "
            f"it is given that file too. If it is the label, say so with {WAYS}."
        )


def _refuse_names(table: Table, last: str) -> None:
    numbers, are_words = table.parse(last)
    is_headed = ends_like_id(last) and not (numbers % 1 > 0).any()  # an index with fractions is a measurement
    if is_headed or (are_words.all() and 2 < len(set(table.words(last))) == len(table)):
        raise InputError(f"{table.source}: its last column, {last!r}, may name the rows and be no label. {NAME_IT}")


def _are_serial(headings: list[str]) -> bool:
    """Whether all hold a number, and the last is not the odd one out, as pm25 is after f1, f2 and f3."""
    *shapes, last = (re.sub(r"\d+", "0", name) for name in headings)
    numbered = all("0" in shape for shape in (*shapes, last))
    return len(headings) > 2 and numbered and (last in shapes or len(set(shapes)) > 1)


def _stated(spec: DataSpec, members: Mapping[str, Member]) -> LabelPlace:
    """All the columns of a label are in one file."""
    if isinstance(spec.label, TargetPattern):
        return _matching(spec.label.pattern, spec, members)
    first, *others = spec.label_names
    place = _named(first, members)
    columns = [str(_named(name, {place.key: members[place.key]}).column) for name in others]
    if len({place.column, *columns}) <= len(columns):
        raise InputError(f"{members[place.key].table.source}: `label` names one column twice. Name each once.")
    return LabelPlace(place.key, place.column, tuple(columns))


def _matching(pattern: str, spec: DataSpec, members: Mapping[str, Member]) -> LabelPlace:
    """The columns of the one file that has any such, but for those that name the rows or have another role."""
    places = []
    for key, member in members.items():
        matches = re.compile(fnmatch.translate(fold(pattern.removeprefix(f"{member.view}.")))).match
        columns = [name for name in _candidates(spec, member) if matches(fold(name))]
        if columns := [name for name in columns if meaning(name) not in NAMING]:
            places.append(LabelPlace(key, columns[0], tuple(columns[1:])))
    if len(places) > 1:
        sources = " and ".join(members[place.key].table.source for place in places)
        raise InputError(f"{sources}: the pattern {pattern!r} matches columns of each. Give the targets' as `labels`.")
    if not places:
        table = next(iter(members.values())).table
        raise InputError(f"{table.source}: no column matches the pattern {pattern!r}. {table.nearest(pattern)}")
    return places[0]


def _named(label: str, members: Mapping[str, Member]) -> LabelPlace:
    for key, member in members.items():
        if label in member.table.columns:
            return LabelPlace(key, member.table.lookup(label))
    for key, member in members.items():
        if column := member.table.lookup(label.removeprefix(f"{member.view}.")):
            return LabelPlace(key, column)
    key, first = next(iter(members.items()))
    if column := first.table.at_position(label):
        return LabelPlace(key, column)
    tables = [member.table for member in members.values()]
    for table in tables:
        if table.headed(label):
            table.find(label, "label")  # refuses, and names the choices
    hint = (
        tables[0].nearest(label) if len(tables) == 1 else suggest(label, [name for t in tables for name in t.columns])
    )
    if any(table.row_names is not None and label in table.row_names for table in tables):
        hint = "It is a row: set `transpose: true`."
    sources = ", ".join(table.source for table in tables)
    raise InputError(f"{sources}: `label` names the column {label!r}, which is not there. {hint}")


def _candidates(spec: DataSpec, member: Member) -> list[str]:
    reserved = {member.id_column, member.table.weights, *map(member.lookup, [*spec.set_aside, *spec.features])}
    return [name for name in member.table.columns if name not in reserved]


def _ends_in_words(spec: DataSpec, member: Member, columns: list[str]) -> bool:
    """Whether the last of several columns holds a few repeated words, and is not declared a feature."""
    if len(columns) < 2 or columns[-1] in map(member.lookup, [*spec.categorical, *spec.text]):
        return False
    table, last = member.table, columns[-1]
    return bool(table.parse(last)[1].all() and len(set(table.words(last))) <= min(MAX_CLASSES, len(table) / 2))
