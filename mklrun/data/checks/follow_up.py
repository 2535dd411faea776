"""Follow-up times and their events, known by their headings. A time gives its event away, and so is no feature."""

import re
from typing import NamedTuple

import numpy as np

from mklrun.io.headings import heading_words
from mklrun.io.table import Table
from mklrun.tasks.labels import unlabelled
from mklrun.tasks.survival import event_code

TIME = {"time", "times", "days", "weeks", "months", "years", "yrs", "duration", "futime", "survtime", "tte", "lenfol"}
EVENT = {
    *("event", "events", "status", "fustat", "fstat"),
    *("dead", "death", "died", "deceased", "cens", "censor", "censored"),
}
SURVIVAL = {"os", "overall", "survival", "surv"}
NEUTRAL = {*SURVIVAL, "vital", "follow", "up", "followup", "fu", "to", "last", "contact", "in"}
ABBREVIATIONS = {"dfs", "pfs", "rfs", "dss", "efs", "mfs", "dmfs", "dfi", "pfi", "tdm", "bcr"}
OUTCOMES = {*ABBREVIATIONS, "relapse", "recurrence", "progression", "metastasis"}
ENDPOINTS = {*OUTCOMES, "disease", "specific", "free", "distant"}
SPELT_OUT = {"dtime": "death time", "rtime": "recurrence time", "ptime": "progression time", "recur": "recurrence"}
MAY_BE_TIME = re.compile(rf"(?i){'|'.join(sorted(TIME | ABBREVIATIONS))}|surv|^t[\W_]|^os$")
MOST_CODES = 3  # of an event, with a competing one


class FollowUp(NamedTuple):
    """Two columns that may be a time and an event."""

    time: str
    event: str
    endpoint: frozenset[str] | None  # the words that name it, and none for death. None if the two name different ones


def follow_ups(table: Table) -> list[FollowUp]:
    """Every such pair of the table's columns, those that speak of death first."""
    headings = {name: table.origins.get(name, (table, name))[1] for name in table.columns}
    times = {name: _words(text) for name, text in headings.items() if MAY_BE_TIME.search(text)}
    times = {name: words for name, words in times.items() if _is_time(table, name, words)}
    events = {name: _words(text) for name, text in headings.items() if name not in times} if times else {}
    events = {name: words for name, words in events.items() if _is_event(table, name, words)}
    pairs = []
    for time, time_words in times.items():
        for event, event_words in events.items():
            ours, theirs = _endpoint(time_words), _endpoint(event_words)
            if ours | theirs <= ENDPOINTS or (ours == theirs and "event" in event_words):
                pairs.append(FollowUp(time, event, ours if ours == theirs else None))
    return sorted(pairs, key=lambda pair: (pair.endpoint is None, bool(pair.endpoint)))


def _words(heading: str) -> set[str]:
    """GEO's t.rfs and e.rfs are a time and an event, as are R's rtime and recur."""
    words = heading_words(heading)
    first, *others = SPELT_OUT.get(words, words).split() or [""]
    return {{"t": "time", "e": "event"}.get(first, first) if others else first, *others}


def _endpoint(words: set[str]) -> frozenset[str]:
    return frozenset(words - TIME - EVENT - NEUTRAL)


def _is_time(table: Table, name: str, words: set[str]) -> bool:
    if not (words & TIME or (words <= NEUTRAL | ABBREVIATIONS and words & (SURVIVAL | ABBREVIATIONS))):
        return False
    values, stray = table.parse(name)
    return stray.mean() < 0.5 and len(np.unique(values[~np.isnan(values)])) > MOST_CODES


def _is_event(table: Table, name: str, words: set[str]) -> bool:
    if not (words & EVENT or (words <= SURVIVAL | ENDPOINTS and words & (SURVIVAL | OUTCOMES))):
        return False
    values = set(table.words(name)[~unlabelled(table, name, None)])
    if len(values) > MOST_CODES:
        return False
    is_vague = words <= {"status", "os"}  # of a loan, a marriage or a telephone, unless its values say otherwise
    return any(not is_vague or value.isdecimal() or event_code(value, "") is not None for value in values)
