"""Harrell's concordance, in n log² n steps. y is (n, 2): each row's time, and 1 if that is of an event.

A pair is comparable if one row had its event while the other was still followed: that row's time is later, or the same
and censored. Equal risks count half.
"""

import numpy as np

from mklrun.base import Array


def _ranks(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def _places(y: Array) -> Array:
    """The order in which the rows leave. At one time, events come before censoring."""
    return _ranks(2 * _ranks(y[:, 0]) + (y[:, 1] == 0))


def _later(places: Array, risks: Array, weights: Array) -> tuple[Array, Array]:
    """For each row, the weight of the rows at later places, and of those among them that have a lower risk."""
    n, ranks = len(places), _ranks(risks)
    lower = np.zeros(n)
    for bit in range(int(places.max()).bit_length()):  # two places first differ in one bit, which the later has set
        is_later, starts = (places >> bit) & 1 == 1, (places >> (bit + 1)) * n
        keys = starts + ranks
        order = np.argsort(keys[is_later])
        sorted_keys, sums = keys[is_later][order], np.r_[0, np.cumsum(weights[is_later][order])]
        first, below, not_above = sums[np.searchsorted(sorted_keys, np.array([starts, keys, keys + 1])[:, ~is_later])]
        lower[~is_later] += (below + not_above) / 2 - first
    from_here_on = np.cumsum(np.bincount(places, weights)[::-1])[::-1]
    return np.r_[from_here_on[1:], 0][places], lower


def concordance(y: Array, risks: Array, weights: Array | None = None) -> float | None:
    """The share of comparable pairs whose earlier row has the higher risk, or None if no pair is comparable."""
    if not len(y):
        return None
    weights = np.ones(len(y)) if weights is None else weights
    pairs, concordant = (float(weights * y[:, 1] @ counts) for counts in _later(_places(y), risks, weights))
    return min(1.0, concordant / pairs) if pairs else None


def pseudo_values(y: Array, risks: Array) -> Array:
    """(n,): their mean is the concordance, and their variance over n is its own, by the infinitesimal jackknife."""
    places, events = _places(y), y[:, 1]
    as_earlier = events * np.array(_later(places, risks, np.ones(len(y))))
    pairs, concordant = as_earlier + _later(places.max() - places, -risks, events)
    if not pairs.any():
        return np.full(len(y), np.nan)
    share = concordant.sum() / pairs.sum()
    return share + (concordant - share * pairs) * 2 / pairs.mean()
