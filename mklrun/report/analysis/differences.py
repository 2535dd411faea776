"""How far two methods differ on one data set, by the test that suits the way it was split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from mklrun.base import Array
from mklrun.report import text
from mklrun.report.analysis import statistics
from mklrun.report.analysis.predictions import Tested
from mklrun.report.analysis.primary_metric import PrimaryMetric
from mklrun.report.analysis.statistics import Estimate
from mklrun.storage.pooling import HeldOut, together
from mklrun.tasks.metrics import Error, Measure

BY_SPLIT, MCNEMAR, BOOTSTRAP = PAIRED_TESTS = ("nadeau_bengio", "mcnemar", "bootstrap")
# A variance needs a few hundred resamples. Those of one comparison are shared out among its splits.
RESAMPLES, FEWEST_RESAMPLES = 1000, 200
FEW_GROUPS = 20  # in a split's test rows


@dataclass(frozen=True)
class Difference:
    """A method's value less the reference's."""

    value: float
    reference_value: float
    estimate: Estimate
    test: str = BY_SPLIT
    pooled: bool = False
    notes: tuple[str, ...] = ()
    limit: float = np.nan  # on its size, where the estimate has no interval

    @property
    def within(self) -> float:
        """How large it can be, at 95% confidence."""
        return self.limit if np.isnan(self.estimate.error) else self.estimate.within

    def untested(self, reason: str) -> "Difference":
        """The same difference, with this reason in place of its test."""
        return replace(self, estimate=Estimate(self.estimate.mean), test=BY_SPLIT, notes=(reason,), limit=np.nan)


@dataclass(frozen=True, eq=False)
class PairedPredictions:
    """The predictions of a method and of the reference, for the same rows of the same splits."""

    ours: Sequence[HeldOut]
    theirs: Sequence[HeldOut]
    metric: Measure

    @property
    def counts_mistakes(self) -> bool:
        """Whether the metric is a share of wrong rows."""
        return isinstance(self.metric, Error) and self.ours[0].predicted.task.error_is_rate

    def difference(self, split: int, rows: Array) -> float:
        """The difference in the metric on these of a split's test rows. NaN if they do not define it."""
        a, b = (side[split].value(self.metric, rows) for side in (self.ours, self.theirs))
        return np.nan if a is None or b is None else a - b

    def mean_difference(self, rows: Array) -> float:
        """The mean of that over splits that all test the same rows."""
        return float(np.mean([self.difference(split, rows) for split in range(len(self.ours))]))

    def row_differences(self, split: int) -> Array:
        """Each test row's difference in error."""
        a, b = (part.predicted.errors(part.y) for part in (self.ours[split], self.theirs[split]))
        return a - b


@dataclass(frozen=True)
class Design:
    """How one data set's methods are compared."""

    primary: PrimaryMetric
    redrawn: bool  # its repeats are independent samples
    one_test_set: bool  # every split tests the same rows

    def pools(self, tested: Tested) -> bool:
        """Whether the setting is compared by its pooled metric. A pooled ranking has a bias that differs by method."""
        measure = self.primary.measure
        return tested.folds_are_groups and measure is not None and not measure.ranks_rows

    def difference(
        self,
        a: Array,
        b: Array,
        overlap: float,
        splits: list[int],
        count: int,
        ours: Tested | None,
        theirs: Tested | None,
    ) -> Difference:
        """From the two methods' values `a` and `b` in `splits`, of `count` in all. `overlap` is n_test / n_train."""
        estimate = statistics.t_test(exact_differences(a, b), 0 if self.redrawn else overlap)
        result, both = Difference(a.mean(), b.mean(), estimate), self._predictions(ours, theirs, splits)
        groups = [ours.groups[split] for split in splits] if ours and both and ours.groups else None
        if count == 1 or self.one_test_set:
            if not both:
                cause = "with a metric of your own" if self.primary.measure is None else "without `predictions: true`"
                return result.untested(f"one {'split' if count == 1 else 'test set'} gives no test {cause}")
            result = _on_shared_rows(result, both, groups[0] if groups else None)
        elif ours and theirs and ours.folds_are_groups and theirs.folds_are_groups:
            result = self._over_groups(result, ours, theirs, overlap)
        elif both and groups:
            result = _over_few_groups(result, both, groups, overlap)
        elif self.redrawn:
            result = replace(result, notes=("the repeats are independent, so this is the plain paired t-test",))
        if not np.isnan(result.estimate.error):
            return result
        if len(splits) == 1:
            notes = result.notes or ("one split gives no test",)
        else:
            same = "the difference is the same in every split" if result.estimate.mean else "the two tie in every split"
            notes = (*result.notes, same)
        limit = _limit_by_disagreement(both) if both and both.counts_mistakes and not groups else np.nan
        return replace(result, notes=notes, limit=limit)

    def _over_groups(self, by_split: Difference, ours: Tested, theirs: Tested, overlap: float) -> Difference:
        if self.pools(ours):
            both = self._predictions(ours, theirs, list(ours.splits))
            return (both and _pooled_over_folds(both, ours.fold_runs, overlap)) or by_split
        values = [side.pooled().get(f"pooled_{self.primary.name}") for side in (ours, theirs)]
        shown = " against ".join(text.number(value) for value in values if value is not None)
        note = f"pooled, {shown}; the test is on each fold's own {self.primary.title}, which pooling would bias"
        return by_split if None in values else replace(by_split, notes=(note,))

    def _predictions(self, ours: Tested | None, theirs: Tested | None, splits: list[int]) -> PairedPredictions | None:
        """None unless both methods kept theirs, for the same rows, and the metric is one of ours."""
        if not (ours and theirs and self.primary.measure and {*splits} <= ours.splits.keys() & theirs.splits.keys()):
            return None
        a, b = ([side.splits[split] for split in splits] for side in (ours, theirs))
        if [part.ids for part in a] != [part.ids for part in b]:
            return None
        return PairedPredictions(a, b, self.primary.measure)


def exact_differences(a: Array, b: Array) -> Array:
    """a - b, with zero where only rounding parts them."""
    return np.where(np.isclose(a, b, rtol=1e-12, atol=0), 0.0, a - b)


def _pooled_over_folds(both: PairedPredictions, repeats: Sequence[slice], overlap: float) -> Difference | None:
    """The difference in the pooled metric, or None if some rows do not define it. `repeats` select each one's folds.

    The corrected t-test takes the folds' jackknife pseudo-values. For a mean over equal folds, those are the folds'
    own differences.
    """
    values, pseudo_values = [], []
    for folds in repeats:
        ours, theirs = together(both.ours[folds]), together(both.theirs[folds])
        whole = replace(both, ours=[ours], theirs=[theirs])
        sizes = [len(part.y) for part in both.ours[folds]]
        fold_of_row = np.repeat(np.arange(len(sizes)), sizes)
        without = np.array([whole.difference(0, fold_of_row != fold) for fold in range(len(sizes))])
        if np.isnan(without).any():
            return None
        a, b = np.array([side.value(both.metric) for side in (ours, theirs)], dtype=float)
        values.append((a, b))
        pseudo_values.append(exact_differences(a, b) + (len(sizes) - 1) * exact_differences(without.mean(), without))
    a, b = np.mean(values, axis=0)
    return Difference(a, b, statistics.t_test(np.concatenate(pseudo_values), overlap), pooled=True)


def _on_shared_rows(by_split: Difference, both: PairedPredictions, groups: Array | None) -> Difference:
    """The difference with the sampling of the test rows in its interval, where every split tests the same ones."""
    fits, size = len(both.ours), len(both.ours[0].y)
    units = np.arange(size) if groups is None else pd.factorize(groups)[0]
    separate = units.max() + 1 == size
    scope = "so it speaks of these two fitted models only"
    if fits == 1 and separate and both.counts_mistakes:
        estimate = statistics.mcnemar(both.row_differences(0))
        return replace(by_split, estimate=estimate, test=MCNEMAR, notes=(f"McNemar's test on one split, {scope}",))
    freedom = _scarcest(both, units) - 1
    if freedom < 1:
        return by_split.untested(f"the test {'rows' if separate else 'groups'} are too few for a test")
    if separate and isinstance(both.metric, Error):
        variance = np.mean([both.row_differences(split) for split in range(fits)], axis=0).var(ddof=1) / size
    else:
        count = max(FEWEST_RESAMPLES, RESAMPLES // fits)
        variance = statistics.bootstrap_variance(both.mean_difference, units, count) * (freedom + 1) / freedom
    estimate = by_split.estimate.widened(variance, freedom)
    if fits > 1:
        return replace(by_split, estimate=estimate, notes=("the interval covers the sampling of the test rows too",))
    note = f"a bootstrap over the test {'rows' if separate else 'groups'} of one split, {scope}"
    return replace(by_split, estimate=estimate, test=BOOTSTRAP, notes=(note,))


def _over_few_groups(
    by_split: Difference, both: PairedPredictions, groups: Sequence[Array], overlap: float
) -> Difference:
    """With the splits' spread at least what drawing their test `groups` implies. Few groups often agree by chance."""
    units = [pd.factorize(names)[0] for names in groups]
    counts = [int(codes.max()) + 1 for codes in units]
    if np.isnan(by_split.estimate.error) or not 1 < min(counts) < FEW_GROUPS:
        return by_split
    resamples = max(20, FEWEST_RESAMPLES // len(units))
    variances = [
        statistics.bootstrap_variance(partial(both.difference, split), codes, resamples) * count / (count - 1)
        for split, (codes, count) in enumerate(zip(units, counts, strict=True))
    ]
    spread = pd.Series(variances).mean() / (1 + overlap)  # the groups are drawn without replacement
    least, estimate = np.sqrt(spread * (1 / len(units) + overlap)), by_split.estimate
    if not least > estimate.error:
        return by_split
    note = "the interval allows for how few groups a split tests"
    return replace(by_split, estimate=Estimate.of(estimate.mean, least, estimate.freedom), notes=(note,))


def _scarcest(both: PairedPredictions, units: Array) -> int:
    """How many units the estimate rests on. A metric that takes each class apart rests on those of the smallest."""
    y = both.ours[0].y
    classes = both.metric.classes_apart(y)
    return min((len(np.unique(units[y == code])) for code in classes), default=int(units.max()) + 1)


def _limit_by_disagreement(both: PairedPredictions) -> float:
    """Two error rates differ by at most the share of rows on which just one method errs. This is its upper limit."""
    differences = np.concatenate([both.row_differences(split) for split in range(len(both.ours))])
    rows = len({name for part in both.ours for name in part.ids})
    return statistics.upper_limit_of_share(float(np.mean(differences != 0)), rows)
