"""Intervals and tests, on plain arrays."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from mklrun.base import Array

LEVEL = 0.05


@dataclass(frozen=True)
class Estimate:
    """A mean, its 95% interval, and the two-sided test that it is zero. NaN where the data cannot say."""

    mean: float
    low: float = np.nan
    high: float = np.nan
    statistic: float = np.nan
    p: float = np.nan


def t_test(values: Array, overlap: float = 0.0) -> Estimate:
    """Student's t, with the variance of the mean of J values taken as (1/J + overlap) s².

    With overlap = n_test / n_train this is the corrected resampled t-test of Nadeau and Bengio (2003).
    """
    count, mean = len(values), float(np.mean(values))
    if count < 2:
        return Estimate(mean)
    if not values.any():
        return Estimate(0.0, 0.0, 0.0, 0.0, 1.0)
    spread = float(np.std(values, ddof=1))
    if spread <= 1e-9 * abs(mean):  # error counts often tie by chance, which must not read as certainty
        return Estimate(mean)
    error = spread * np.sqrt(1 / count + overlap)
    half = error * stdtrit(count - 1, 1 - LEVEL / 2)
    return Estimate(mean, mean - half, mean + half, mean / error, 2 * stdtr(count - 1, -abs(mean) / error))


def holm(p: Array) -> Array:
    """Holm's (1979) adjusted p-values. A NaN is no test, and stays NaN."""
    p = np.asarray(p, dtype=float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return adjusted


def wilcoxon(differences: Array) -> tuple[float, float]:
    """The signed-rank statistic and its two-sided p-value. Zeros are dropped."""
    from scipy import stats

    differences = differences[differences != 0]
    if len(differences) < 2:
        return 0.0, 1.0
    result = stats.wilcoxon(differences)
    return float(result.statistic), float(result.pvalue)


def friedman(errors: Array) -> tuple[float, float]:
    """Friedman's chi-squared and its p-value, for errors of shape (data sets, methods)."""
    from scipy import stats

    if (errors == errors[:, :1]).all():
        return 0.0, 1.0
    result = stats.friedmanchisquare(*errors.T)
    return float(result.statistic), float(result.pvalue)
