"""Named sets of features, such as pathways or regions: a GMT file, or a table of set and member."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mklrun.base import InputError
from mklrun.data.formats import read_table, reading
from mklrun.data.lines import lines_of, suffix_of
from mklrun.data.spec import ReadOptions
from mklrun.data.table import Hints, fold


@dataclass(frozen=True)
class FeatureSets:
    members: dict[str, tuple[str, ...]]  # each set's features, in the data's order
    note: str


def read_feature_sets(path: Path, features: Sequence[str], views: Sequence[str], min_size: int) -> FeatureSets:
    """A member is a feature's name, with or without that of its view, as spelt or else in another letter case."""
    spelt: dict[str, list[int]] = {}
    for position, name in enumerate(features):
        own_names = {name, *(name.removeprefix(f"{view}.") for view in views)}
        for key in own_names | {f"\0{fold(own)}" for own in own_names}:
            spelt.setdefault(key, []).append(position)

    def positions(member: str) -> list[int]:
        return spelt.get(member) or spelt.get(f"\0{fold(member)}", [])

    listed = _read_gmt(path) if suffix_of(path) == ".gmt" else _read_pairs(path, positions)
    found = {name: sorted({j for member in members for j in positions(member)}) for name, members in listed.items()}
    kept = {name: tuple(features[j] for j in own) for name, own in found.items() if len(own) >= min_size}
    everyone = dict.fromkeys(member for members in listed.values() for member in members)
    unmeasured = sum(not positions(member) for member in everyone)
    if not kept:
        raise InputError(
            f"{path}: none of its {len(listed):,} sets has {min_size} or more members among the features. It lists "
            f"{', '.join(list(everyone)[:3]) or 'none'}, and the features start with {', '.join(features[:3])}. "
            "Name them alike, or lower `min_size`."
        )
    note = f"{path.name}: {len(kept):,} sets; {unmeasured:,} of its {len(everyone):,} members are not measured"
    small = len(listed) - len(kept)
    return FeatureSets(kept, note + (f", and {small:,} sets with fewer than {min_size} are left out" if small else ""))


def _read_gmt(path: Path) -> dict[str, list[str]]:
    """Each line has a set's name, a description and its members, between tabs."""
    sets: dict[str, list[str]] = {}
    with reading(path, ReadOptions()):
        for number, line in enumerate(lines_of(path, ReadOptions()), 1):
            name, *rest = (cell.strip().strip('"') for cell in line.split("\t"))
            if name and (len(rest) < 2 or name in sets):
                fault = f"{name!r} is listed twice" if name in sets else "it has no members"
                raise InputError(
                    f"{path}, line {number}: {fault}. Give each set one line: its name, a description and its members, "
                    "between tabs."
                )
            if name:
                sets[name] = [member for member in rest[1:] if member]
    return sets


def _read_pairs(path: Path, positions: Callable[[str], list[int]]) -> dict[str, list[str]]:
    """The members are the column with the most features in it, and the sets the first other one."""
    table = read_table(path, ReadOptions(header=False), Hints(as_typed=["x1", "x2", "x3"]))
    columns = [table.words(name) for name in table.columns]
    if len(columns) < 2:
        raise InputError(f"{path}: it needs a column of sets and one of their members, or the suffix .gmt.")
    members = max(reversed(columns), key=lambda words: sum(bool(positions(word)) for word in set(words)))
    others = [words for words in columns if words is not members]
    names = others[len(others) > 1 and others[0][0] == ""]  # past R's and pandas' row numbers
    first = int(not positions(members[0]) and names[0] not in names[1:])  # a header
    sets: dict[str, list[str]] = {}
    for name, member in zip(names[first:], members[first:], strict=True):
        if name and member:
            sets.setdefault(name, []).append(member)
    return sets
