"""The label of a starter config: one column, a time and an event, or many targets."""

import fnmatch
from collections.abc import Sequence
from typing import Any, NamedTuple

from mklrun.base import InputError
from mklrun.data.checks.follow_up import FollowUp, follow_ups
from mklrun.data.join.kept_rows import lacking_label
from mklrun.data.join.label_column import MOST_GUESSED_CLASSES, find_label, sounds_like_label
from mklrun.data.join.matching import LABELS, Member
from mklrun.data.spec import DataSpec
from mklrun.io.headings import heading_words
from mklrun.io.table import Table, fold
from mklrun.tasks.labels import decide_task


class SurveyedLabel(NamedTuple):
    """The data set's `label` and `task`, the columns that they mean, and which of the two keys are guesses."""

    value: Any
    task: str
    columns: list[str]
    guesses: set[str]

    def lacks_some(self, table: Table) -> bool:
        """Whether some labels are missing. NA may be a class of its own, where there is only one other."""
        missing = lacking_label(table, self.columns, None)
        return bool(missing.any()) and len(set(table.words(self.columns[0])[~missing])) > 1


def named_column(table: Table, given: str) -> str | None:
    """The first column that --label means: it is a name, several with commas between them, or a pattern."""
    matching = (name for name in table.columns if fnmatch.fnmatchcase(fold(name), fold(given)))
    return table.lookup(given) or table.lookup(given.partition(",")[0]) or next(matching, None)


def survey_label(
    table: Table, given: str | None, id_column: str | None, several: bool, drop: Sequence[str], keep: Sequence[str]
) -> SurveyedLabel:
    """The label that --label names, or else that a study finds: in its only table, or in one of `several`."""
    if not table.columns.keys() - {id_column}:
        raise InputError(f"{table.source}: it has no column to be the label. Name one with --label.")
    is_labels_file = several and not table.annotations
    member = Member(table, id_column=id_column, spare=set(table.columns) if is_labels_file else table.annotations)

    def columns_of(label: Any) -> list[str]:
        spec = DataSpec(path=table.source, drop=list(drop), label=label)
        return find_label(spec, {LABELS if is_labels_file else "": member}, needed=True).columns

    placed = set(map(table.lookup, [*drop, *keep]))
    pairs = [pair for pair in follow_ups(table) if placed.isdisjoint(pair[:2])]
    if given and not table.lookup(given) and set(given) & set(",*?["):
        value: Any = [name.strip() for name in given.split(",")] if "," in given else {"pattern": given}
        columns = columns_of(value)
        if stated := [pair for pair in pairs if set(pair[:2]) == set(columns)]:
            return _survival(table, stated, set())
        events = [name for name in columns[:2] if set(table.words(name)) - {""} == {"0", "1"}]
        if len(columns) == 2 and len(events) == 1:
            (time,) = set(columns) - set(events)
            return _survival(table, [FollowUp(time, events[0], None)], {"label"})
        return SurveyedLabel(value, "regression", columns, set())

    guesses, alike = set() if given else {"label"}, [pair for pair in pairs if pair.endpoint is not None]
    try:
        (column,) = [table.find(given, "--label")] if given else columns_of(None)
    except InputError:
        if given or not alike:
            raise
        return _survival(table, alike, guesses)
    if own := [pair for pair in pairs if column == pair.event or (column == pair.time and pair in alike)]:
        # The last column is no better a guess than death is.
        return _survival(table, own if given or not alike else alike, {"label"})
    if alike and not (given or sounds_like_label(table, column)):
        return _survival(table, alike, guesses)
    try:
        return SurveyedLabel(column, decide_task(table, column), [column], guesses)
    except InputError:
        task = "classification" if len(set(table.words(column))) <= MOST_GUESSED_CLASSES else "regression"
        return SurveyedLabel(column, task, [column], guesses | {"task"})


def _survival(table: Table, pairs: list[FollowUp], guesses: set[str]) -> SurveyedLabel:
    """Of the first event's times, the one that most rows have, and then the one whose heading says most."""
    event = pairs[0].event
    times = [pair.time for pair in pairs if pair.event == event and pair.endpoint == pairs[0].endpoint]
    time = min(times, key=lambda name: (lacking_label(table, [name], None).sum(), -len(heading_words(name).split())))
    return SurveyedLabel({"time": time, "event": event}, "survival", [event, time], guesses)
