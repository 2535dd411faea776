"""Choosing among candidates by cross-validation inside the training rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from mklrun.base import Array, InputError
from mklrun.tasks.link import Link
from mklrun.tasks.metrics import Error, Measure
from mklrun.tasks.predictions import Predictions
from mklrun.tasks.task import Task

FOLD_STREAM = 2
BLOCKS, ROWS_IN_A_BLOCK = 10, 10  # held-out rows are dealt into blocks, of at least this size, to see a metric's noise
BEATEN = 2.26  # standard errors behind the leader: Student's 97.5% point for so many blocks
Folds = Annotated[int, Field(ge=2)]
Fold = tuple[Array, Array]  # the rows to train on, and the rows held out
# For a fold: each candidate's scores of the rows held out, or None if it has no fit.
Trial = Callable[[Array, Array], Iterable[Array | None]]
# `loss` is the metric's mean over the folds, signed so that less is better. Under a metric that is blind to one class,
# `noise` is its standard error, and `skill` the balanced accuracy above chance, or -1 if one class is predicted.
CANDIDATE = np.dtype([("loss", float), ("noise", float), ("skill", float)])


class NoFolds(InputError):
    """The rows cannot be cross-validated."""


class NoMetric(InputError):
    """No fold's held-out rows define the metric."""


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Folds of the training rows, and the loss by which candidates are ranked."""

    task: Task
    targets: Array  # (outputs, n)
    metric: Measure
    seed: tuple[int, ...]
    groups: Array | None = None
    balanced: bool = False
    weights: Array | None = None  # of the rows, times those of their classes
    row_weights: Array | None = None  # of the rows alone
    log_odds: bool = False  # the candidates' scores give probabilities as they are

    @cached_property
    def y(self) -> Array:
        """The labels, (n,). For one class against the rest they are 0 and 1."""
        return self.task.labels_of(self.targets)

    def folds(self, count: int) -> list[Fold]:
        """Those whose training part can be learned from. They keep groups together, or else are stratified."""
        from sklearn.model_selection import GroupKFold

        n = self.targets.shape[1]
        if self.groups is None:
            order = np.random.default_rng([*self.seed, FOLD_STREAM]).permutation(n)
            if (strata := self.task.strata(self.y)) is not None:
                order = order[np.argsort(strata[order], kind="stable")]
            held_out = [np.sort(order[fold::count]) for fold in range(min(count, n))]
        else:
            count = min(count, len(np.unique(self.groups)))
            splits = GroupKFold(count).split(self.groups, groups=self.groups) if count > 1 else ()
            held_out = [rows for _, rows in splits]
        pairs = [(np.delete(np.arange(n), rows), rows) for rows in held_out]
        usable = [
            (train, rows) for train, rows in pairs if len(train) and self.task.can_learn_from(self.targets[:, train])
        ]
        if not usable:
            raise NoFolds(
                "there are too few training rows or groups for cross-validation: each class must be in two of them. "
                "Use more, or a method and a C that need none."
            )
        return usable

    def link(self, folds: Sequence[Fold], scores: Sequence[Array]) -> Link:
        """The link that is fitted to the scores of each fold's held-out rows."""
        rows = np.concatenate([rows for _, rows in folds])
        weights = np.ones(len(rows)) if self.row_weights is None else self.row_weights[rows]
        return Link.fitted(self.y[rows], np.hstack(scores), weights)

    def _predictions(self, folds: Sequence[Fold], scores: Sequence[Array | None]) -> list[Predictions | None]:
        """One candidate's for each fold, with probabilities if the metric reads them. None where it has none."""
        link = None
        if self.metric.reads_probabilities:
            fitted = [fold for fold in scores if fold is not None]
            if len(fitted) < len(folds) and not self.log_odds:
                return [None] * len(folds)
            link = Link() if self.log_odds else self.link(folds, fitted)
        return [
            None if fold is None else Predictions(self.task, fold, link.probabilities(fold) if link else None)
            for fold in scores
        ]

    @cached_property
    def _counted(self) -> Array:
        """What each row weighs in the metric."""
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        return weights / np.bincount(self.y, weights)[self.y] if self.balanced else weights

    def _judged(self, rows: Array, predicted: Predictions | None) -> tuple[float, float, bool]:
        """The metric as a loss, the fold's part of the balanced error, and whether one class is predicted."""
        if predicted is None:
            return np.inf, np.inf, False
        metric, y = self.metric, self.y[rows]
        value = metric.of(y, predicted, self._counted[rows] if metric.tunes_by_weight else None)
        loss = np.nan if value is None else -value if metric.greater_is_better else value
        if not metric.blind_to_one_class:
            return loss, 0.0, False
        sizes = np.bincount(self.y)
        return loss, (1 / sizes[y[predicted.y != y]]).sum() / len(sizes), not np.ptp(predicted.y)

    def beaten(self, rows: Array, scores: Sequence[Array]) -> Array:
        """Which candidates are so far behind on these held-out rows that further folds would be wasted on them."""
        metric, none = self.metric, np.zeros(len(scores), dtype=bool)
        ranks_by_loss_alone = not (metric.blind_to_one_class or metric.reads_probabilities)
        if self.groups is not None or not ranks_by_loss_alone or len(rows) < BLOCKS * ROWS_IN_A_BLOCK:
            return none
        order = np.random.default_rng([*self.seed, FOLD_STREAM]).permutation(len(rows))
        blocks = np.array_split(order, BLOCKS)
        losses = np.array([[self._judged(rows[b], Predictions(self.task, f[:, b]))[0] for b in blocks] for f in scores])
        if not np.isfinite(losses).all():
            return none
        behind = losses - losses[losses.mean(axis=1).argmin()]
        return behind.mean(axis=1) > BEATEN * behind.std(axis=1, ddof=1) / np.sqrt(BLOCKS)

    def losses(self, count: int, trial: Trial) -> Array:
        """A record of type CANDIDATE for each candidate."""
        if self.metric.relative_to_rows and self.groups is not None:  # the error ranks as the pooled value does
            return replace(self, metric=Error()).losses(count, trial)
        folds = self.folds(count)
        by_fold = [list(trial(*fold)) for fold in folds]
        by_candidate = [self._predictions(folds, scores) for scores in zip(*by_fold, strict=True)]
        table = [[self._judged(rows, parts[k]) for parts in by_candidate] for k, (_, rows) in enumerate(folds)]
        values, errors, one_class = np.moveaxis(np.array(table), 2, 0)  # each is (folds, candidates)
        defined = ~np.isnan(values).all(axis=1)  # a fold of one class has no AUC
        if not defined.any():
            cause = "Use fewer `folds`, or" if self.groups is None else "Folds keep groups whole. Tune nothing, or use"
            raise NoMetric(f"no fold of the training rows has a {self.metric.name}. {cause} `metric: error`.")
        values = np.where(np.isnan(values), np.inf, values)[defined]
        sizes = np.array([self._counted[rows].sum() for _, rows in folds])[defined]
        candidates = np.zeros(values.shape[1], CANDIDATE)
        candidates["loss"] = np.average(values, axis=0, weights=sizes)
        if self.metric.blind_to_one_class:
            chance = 1 - 1 / (self.y.max() + 1)
            spread = np.where(np.isfinite(values), values, 0).std(axis=0)
            candidates["skill"] = np.where(one_class.all(axis=0), -1, chance - errors.sum(axis=0))
            candidates["noise"] = spread / np.sqrt(max(1, len(values) - 1))
        return candidates


def first_least(losses: Array) -> int:
    """The position of the best candidate. Ties go to the most skilled, and then to the first.

    A tiny C can rank the rows well and give nearly all of them one class. So a candidate is passed over if another,
    whose loss is within two standard errors of the least, has more than twice its skill.
    """
    loss, noise, skill = (losses[name].ravel() for name in ("loss", "noise", "skill"))
    best = loss.argmin()
    most = skill[_within(loss - 2 * np.hypot(noise, noise[best]), loss[best])].max()
    kept = np.flatnonzero(skill >= min(most, most / 2))
    kept = kept[_within(loss[kept], loss[kept].min())]
    return int(kept[_within(-skill[kept], -skill[kept].max())][0])


def _within(values: Array, limit: float) -> Array:
    """Up to rounding."""
    return values <= limit + 1e-12 * abs(limit)
