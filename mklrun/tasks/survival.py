"""Labels that are times to an event, which for some rows are censored."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from mklrun.base import Array, InputError, suggest
from mklrun.io.dates import is_date
from mklrun.io.headings import heading_words
from mklrun.io.table import Table, spelling_key
from mklrun.tasks.concordance import concordance, pseudo_values
from mklrun.tasks.labels import refuse_coded_targets, refuse_missing, unlabelled
from mklrun.tasks.task import LabelColumn, Task

# These say what happened, whatever the column is called.
EVENT = re.compile(r"dead|deceased|died|death|event|relapsed?|recurred( progressed)?|recurrence|progress(ed|ion)")
NO_EVENT = re.compile(r"alive|living|censored|no (event|relapse|recurrence|progression)|(disease|event) ?free")
NUMBERED = re.compile(r"([01]):(.*)")  # as cBioPortal's 1:DECEASED
ANSWERS = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0}
REVERSED_HEADING = re.compile(r"cens|alive|living|survived|free$")  # its 1 may mean that nothing happened
MOST_LISTED = 6


def event_code(word: str, heading: str) -> int | None:
    """1 if the word surely stands for an event in a column of this heading, and 0 if for censoring. Else None."""
    if numbered := NUMBERED.fullmatch(word):
        return int(numbered[1])
    if EVENT.fullmatch(words := heading_words(word)) or NO_EVENT.fullmatch(words):
        return int(bool(EVENT.fullmatch(words)))
    return None if REVERSED_HEADING.search(heading_words(heading)) else ANSWERS.get(spelling_key(word))


@dataclass(frozen=True, eq=False)
class Survival(Task):
    """y is (n, 2): the time, and 1 for an event. The one score of a row is its risk: the log of its relative hazard."""

    name, audience = "survival", "survival times"
    default_loss, default_metric = "cox", "c_index"
    error_title, error_heading = "share of discordant pairs", "1 - C-index"
    usual_metrics = ("c_index",)
    fewest_test_rows = 2

    event: str = "event"
    time: str = "time"
    stated: dict[str, int] = field(default_factory=dict)  # the code of each spelling, if `positive` named the events

    @classmethod
    def read(cls, column: LabelColumn) -> tuple[Self, Array]:
        table = column.train
        if not column.others:
            raise InputError(
                f"{table.source}: a survival study needs two columns. Write `label: {{time: COLUMN, event: COLUMN}}`."
            )
        task = cls(event=column.name, time=column.others[0], stated=_stated_codes(column))
        if not column.is_vouched_for:
            refuse_coded_targets(table, task.time)
        y = np.vstack([task.read_new(part, column.name) for part in (table, column.test) if part])
        if column.is_predicted and (fault := task.fault(y[: len(table)])):
            raise InputError(f"{table.source}: columns {task.time!r} and {task.event!r}: {fault}")
        return task, y

    def fault(self, y: Array) -> str | None:
        """Why nothing can be learned from these labels, if nothing can."""
        if not y[:, 1].any():
            return "no row has an event, so there is nothing to learn. Check how the events are coded."
        if not self.can_learn_from(self.targets(y)):
            return "no row is followed beyond another's event, so there is nothing to learn. Check the times."
        return None

    def read_new(self, table: Table, column: str) -> Array:
        return np.column_stack([self._times(table), self._events(table)])

    def _times(self, table: Table) -> Array:
        refuse_missing(table, self.time, unlabelled(table, self.time, None) & np.isnan(table.parse(self.time)[0]))
        times = table.numbers(self.time, "A follow-up time is a number from 0 upward. List a code under `missing`.")
        refuse_missing(table, self.time, np.isnan(times))
        if is_date(table.words(self.time)[0]):
            raise InputError(
                f"{table.place(self.time, 0)}: it is a date. Give the time from the start of each row's follow-up."
            )
        if (times < 0).any():
            row = int((times < 0).argmax())
            raise InputError(
                f"{table.place(self.time, row)}: the time is negative, as {(times < 0).sum():,} in all are. Correct "
                f"it. If it stands for an unknown time, set `missing: [{times[row]:g}]` and `drop_unlabelled: true`."
            )
        return times

    def _events(self, table: Table) -> Array:
        words = table.words(self.event)
        refuse_missing(table, self.event, unlabelled(table, self.event, None))
        codes = {
            word: self.stated.get(spelling_key(word)) if self.stated else event_code(word, self.event)
            for word in dict.fromkeys(words)
        }
        for word in (word for word, code in codes.items() if code is None):
            seen = ", ".join(sorted(codes)[:MOST_LISTED]) + (", ..." if len(codes) > MOST_LISTED else "")
            remedy = "Name the values that mean an event with `positive`, or with --positive for `init`."
            raise InputError(
                f"{table.place(self.event, int((words == word).argmax()))}: it is not clear whether {word!r} means an "
                f"event or censoring (the column holds {seen}). "
                + (f"The study's were {', '.join(sorted(self.stated))}: spell them so." if self.stated else remedy)
            )
        return np.array([codes[word] for word in words], dtype=float)

    @property
    def columns(self) -> list[str]:
        return [self.event, self.time]

    def describe(self, y: Array, is_predicted: bool) -> str:
        events = int(y[:, 1].sum())
        return f"survival to the time {self.time!r} ({events:,} events, {len(y) - events:,} censored)"

    def strata(self, y: Array) -> Array:
        return (y[:, 1] == 0).astype(int)

    def stratum_name(self, code: int) -> str:
        return ("the group with events", "the censored group")[code]

    def bins(self, y: Array) -> Array:
        return 2 * self.strata(y) + (y[:, 0] > np.median(y[:, 0]))

    def codings(self, y: Array) -> list[tuple[Array, bool]]:
        return [(self.strata(y), True), (y[:, 0], False)]

    def targets(self, y: Array) -> Array:
        """The rank of each time from 1, and its negative for a censored row."""
        ranks = 1.0 + np.unique(y[:, 0], return_inverse=True)[1]
        return np.where(y[:, 1] > 0, ranks, -ranks)[None]

    def labels_of(self, targets: Array) -> Array:
        return np.column_stack([np.abs(targets[0]), targets[0] > 0])

    def responses(self, targets: Array) -> Array:
        """The log-rank scores: each row's event, less Nelson and Aalen's cumulative hazard at its time."""
        ranks, is_event = np.abs(targets[0]).astype(int), targets[0] > 0
        at_risk = np.cumsum(np.bincount(ranks)[::-1])[::-1]
        return (is_event - np.cumsum(np.bincount(ranks, is_event) / at_risk)[ranks])[None]

    def can_learn_from(self, targets: Array) -> bool:
        first = targets[targets > 0].min(initial=np.inf)
        return bool((targets > first).any() or (-targets >= first).any())

    def constant_scores(self, targets: Array, weights: Array) -> Array:
        return np.zeros(1)

    def predict(self, scores: Array) -> Array:
        return scores[0]

    def row_errors(self, y: Array, scores: Array) -> Array:
        return 1 - pseudo_values(y, scores[0])

    def error(self, y: Array, scores: Array, weights: Array | None = None) -> float | None:
        share = concordance(y, scores[0], weights)
        return None if share is None else 1 - share

    def label_columns(self, y: Array) -> dict[str, list[Any]]:
        return super().label_columns(y[:, 0]) | {"event": y[:, 1].astype(int).tolist()}

    def labels_in(self, columns: Mapping[str, Any]) -> Array:
        return np.column_stack([list(map(float, columns[name])) for name in ("label", "event")])


def _stated_codes(column: LabelColumn) -> dict[str, int]:
    """The values under `positive` are events, and all the others that the files hold are censored."""
    if not column.merged:
        return {}
    tables = [table for table in (column.train, column.test) if table]
    spellings = sorted({spelling_key(word) for table in tables for word in table.words(column.name)})
    for word in (word for word in column.merged if spelling_key(word) not in spellings):
        raise InputError(
            f"{column.train.source}: `positive` lists {word!r}, which {column.name!r} does not hold. "
            f"{suggest(word, spellings)}"
        )
    return {word: int(word in map(spelling_key, column.merged)) for word in spellings}
