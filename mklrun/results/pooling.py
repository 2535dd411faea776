"""Metrics over the out-of-fold predictions of a whole repeat of cross-validation."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mklrun.base import Array
from mklrun.metrics import Measure


class HeldOut(NamedTuple):
    """The test rows of one split."""

    ids: Sequence[str]
    y: Array  # class codes or targets
    scores: Array  # (tasks, n)


def together(parts: Sequence[HeldOut]) -> HeldOut:
    ids = [name for part in parts for name in part.ids]
    return HeldOut(ids, np.concatenate([part.y for part in parts]), np.hstack([part.scores for part in parts]))


def repeats(splits: Iterable[HeldOut], rows: int) -> Iterator[HeldOut]:
    """Each run of consecutive splits that are folds: they test no row twice, and at least `rows` in all."""
    runs: list[list[HeldOut]] = [[]]
    seen: set[str] = set()
    for split in splits:
        if not seen.isdisjoint(split.ids):
            runs.append([])
            seen.clear()
        runs[-1].append(split)
        seen.update(split.ids)
    return (together(folds) for folds in runs if sum(len(fold.y) for fold in folds) >= rows)


def mean_metric(metric: Measure, parts: Iterable[HeldOut], regression: bool) -> float | None:
    """Over the parts that define it."""
    values = [value for part in parts if (value := metric.of(part.y, part.scores, regression)) is not None]
    return float(np.mean(values)) if values else None
