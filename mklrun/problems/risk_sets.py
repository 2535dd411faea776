"""The mathematics of Cox's loss, with Breslow's rule for ties.

A target is the rank of the row's time: positive for an event, and negative if it is censored. Period k starts at the
k-th distinct time of an event. With c the rows' costs, D_k is the cost of the events that start it, S_k is Σ c exp(f)
over the rows of that period and all later ones, and the loss is

    Σ_k D_k ln(S_k / D_k) - Σ over the events of c f.

That is minus the log partial likelihood, less its least possible value. Ranks need no sorting, so every function here
takes one pass over the rows.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from mklrun.base import Array


def _from_here_on(values: Array) -> Array:
    return np.cumsum(values[::-1], axis=0)[::-1]


@dataclass(frozen=True, eq=False)
class Coupling:
    """Σ_k strengths[k] u_k u_kᵀ, where u_k marks the rows of period k and before."""

    period: Array  # of each row
    strengths: Array

    def times(self, X: Array) -> Array:
        """The product with X, (n, columns)."""
        sums = np.zeros((len(self.strengths), X.shape[1]))
        np.add.at(sums, self.period, X)
        return _from_here_on(self.strengths[:, None] * np.cumsum(sums, axis=0))[self.period]

    def matrix(self) -> Array:
        """(n, n)."""
        diagonal = _from_here_on(self.strengths)[self.period]
        return np.minimum.outer(diagonal, diagonal)


class RiskSets:
    """The periods of some rows. Period 0 holds those that were censored before any event."""

    def __init__(self, y: Array, cost: Array) -> None:
        ranks = np.abs(y).astype(int)
        self.cost, self.events = cost, cost * (y > 0)
        at_rank = np.bincount(ranks, self.events)
        self.period = np.cumsum(at_rank > 0)[ranks]
        self.D = np.r_[0, at_rank[at_rank > 0]]

    def _by_period(self, values: Array) -> Array:
        return np.bincount(self.period, values, len(self.D))

    def _log_sums(self, scores: Array) -> tuple[Array, Array]:
        """ln S_k, and ln Λ_k of the cumulative hazard Λ_k = Σ D_l / S_l over l <= k. Scores may differ by thousands."""
        tops = np.full(len(self.D), -np.inf)
        np.maximum.at(tops, self.period, scores)
        with np.errstate(divide="ignore"):
            of_period = tops + np.log(self._by_period(self.cost * np.exp(scores - tops[self.period])))
            log_S = np.logaddexp.accumulate(of_period[::-1])[::-1]
            return log_S, np.logaddexp.accumulate(np.log(self.D) - log_S)

    def loss(self, scores: Array) -> float:
        """The loss above."""
        D, log_S = self.D[1:], self._log_sums(scores)[0][1:]
        return max(0.0, float(D @ (log_S - np.log(D)) - self.events @ scores))

    def expected(self, scores: Array) -> Array:
        """μ = c exp(f) Λ, the events that the model expects of each row. The gradient is μ less the `events`."""
        return self.cost * np.exp(scores + self._log_sums(scores)[1][self.period])

    def coupling(self, scores: Array, floor: float) -> Coupling:
        """On moves that sum to zero, the Hessian's inverse is diag(1/μ) plus this. `floor` is the least curvature."""
        log_S, log_hazard = self._log_sums(scores)
        B = np.maximum(np.exp(log_hazard[1:-1] + log_S[2:]), floor)
        strengths = np.zeros(len(self.D))
        strengths[1:-1] = self.D[2:] / B / (B + self.D[2:])
        return Coupling(self.period, strengths)

    def spread_of_means(self, scores: Array, blocks: Callable[[Array], Iterable[tuple[slice, Array]]]) -> Array:
        """Σ_k D_k x_k x_kᵀ, where x_k is the mean of the features at risk. The Hessian in w is Φᵀdiag(μ)Φ less this.

        `blocks` gives Φᵀ of the rows in a given order, a few at a time.
        """
        latest_first = np.argsort(-self.period, kind="stable")
        risks = (self.cost * np.exp(scores - scores.max()))[latest_first]
        is_last = np.diff(self.period[latest_first], append=-1) != 0
        S, D = np.cumsum(risks), self.D[self.period[latest_first]] * is_last
        factors = np.divide(np.sqrt(D), S, out=np.zeros(len(S)), where=S > 1e-250)  # leaving one out is safe

        spread, total = np.zeros((1, 1)), np.zeros((1, 1))
        for rows, features in blocks(latest_first):
            sums = total + np.cumsum(features * risks[rows], axis=1)
            counted = np.flatnonzero(factors[rows])
            means, total = sums[:, counted] * factors[rows][counted], sums[:, -1:]
            spread = spread + means @ means.T
        return spread

    def gain(self, v: Array) -> float:
        """The least loss + vᵀf that any f gives. With μ = events - v, and B_k = Σ v up to period k, it is

        Σ_k (B_{k-1} + D_k) ln(B_{k-1} + D_k) - B_{k-1} ln B_{k-1} - D_k ln D_k  -  Σ μ ln(μ / c).
        """
        from scipy.special import xlog1py, xlogy

        D, B = self.D[1:], np.maximum(np.cumsum(self._by_period(v))[:-1], 0)
        of_periods = xlog1py(D, B / D) - xlogy(B, B / (B + D))
        is_event, expected = self.events > 0, self.events - v
        of_events = xlog1py(expected[is_event], -(v / self.cost)[is_event])
        of_others = xlogy(expected[~is_event], (expected / self.cost)[~is_event])
        return float(of_periods.sum() - of_events.sum() - of_others.sum())

    def feasible(self, v: Array) -> Array:
        """v moved to where the gain is finite: μ >= 0, every B_k >= 0, and the last is 0."""
        v = np.minimum(v, self.events)
        sums = self._by_period(v)
        B = np.maximum(np.cumsum(sums), 0)
        B[-1] = 0
        excess = sums - np.diff(B, prepend=0)
        # Each period's excess is shared out in proportion to μ, which keeps that from going negative.
        shares = self.events - v
        shares = np.where(self._by_period(shares)[self.period] > 0, shares, self.cost)
        return np.minimum(v - excess[self.period] * (shares / self._by_period(shares)[self.period]), self.events)
