"""The global maximum of a(γ) = Σ c_k exp(-γ d_k) on an interval, by branch and bound on a difference of convex sums."""

import numpy as np

from mklrun.base import Array

TERMS = 16
BIN = np.log(1.2)  # distances within 10 % of a centre: the series below then errs by under 1e-15 Σc
ROUNDING = 4e-15  # that error and floating point's, as a fraction of Σ|c|
MOST_INTERVALS = 50_000


class ExponentialSum:
    """Σ c_k exp(-γ d_k) for 0 <= γ <= 1, as a Taylor series in each bin of d: a value costs nothing per term."""

    def __init__(self, c: Array, d: Array) -> None:
        bins = np.ceil(np.log(np.maximum(10 * d, 1)) / BIN).astype(int)  # bin 0 holds d <= 0.1
        self.centers = np.r_[0, np.exp(BIN * (np.arange(1, bins.max(initial=0) + 1) - 0.5)) / 10]
        self.moments = np.empty((len(self.centers), TERMS))
        offsets, term = self.centers[bins] - d, c.copy()
        for k in range(TERMS):
            self.moments[:, k] = np.bincount(bins, term, len(self.centers))
            term *= offsets
            term /= k + 1

    def __call__(self, gammas: Array) -> Array:
        series = np.exp(-np.outer(gammas, self.centers)) @ self.moments
        return np.einsum("gk,gk->g", series, np.vander(gammas, TERMS, increasing=True))


def best_width(c: Array, d: Array, least: float, most: float, precision: float) -> tuple[float, float]:
    """A γ in [least, most], and a proven ceiling on a that exceeds a(γ) by about `precision` at most."""
    felt = least * d < 700  # the other terms underflow
    c, d = c[felt], most * d[felt]
    rising, falling = c > 0, c < 0
    convex, concave = ExponentialSum(c[rising], d[rising]), ExponentialSum(-c[falling], d[falling])
    steepness = ExponentialSum(-c[falling] * d[falling], d[falling])
    noise = ROUNDING * float(np.abs(c).sum())
    left, right = np.array([least / most]), np.ones(1)
    ends = np.r_[left, right]
    values = convex(ends) - concave(ends)
    gamma, best, ceiling = ends[values.argmax()], values.max(), values.max()
    while len(left):
        middle = np.sqrt(left * right)
        height, slope = concave(middle), steepness(middle)
        values = convex(middle) - height
        if values.max() > best:
            gamma, best = middle[values.argmax()], values.max()
        # The chord of the first sum, less a tangent of the second, is a line above a: it peaks at an end.
        bounds = np.maximum(*(convex(end) - height + slope * (end - middle) for end in (left, right)))
        split = (bounds > best + precision + noise) & (right > left * (1 + 1e-12)) & (len(left) < MOST_INTERVALS)
        ceiling = max(ceiling, bounds[~split].max(initial=best))
        left, right = np.r_[left[split], middle[split]], np.r_[middle[split], right[split]]
    return float(np.clip(gamma * most, least, most)), float(ceiling + noise)
