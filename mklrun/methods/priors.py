"""PAC-Bayes priors, and the inequality (8.2) of docs/certificates.md that both the method and the bound use."""

import math
from dataclasses import dataclass

import numpy as np

from mklrun.base import Array

PRIOR_SCALES = 2.0 ** np.arange(10)


@dataclass(frozen=True, eq=False)
class Prior:
    """A PAC-Bayes prior: a predictor fitted on `rows` alone, and the feature map's kernel weights `nu`."""

    rows: Array
    nu: Array
    theta: Array
    v: Array  # zero outside `rows`
    intercept: float


def kl_inverse(a: Array | float, c: Array | float) -> Array:
    """The largest b with kl(a, b) <= c, for c > 0.

    kl is convex in u = -ln(1 - b), so Newton's method from above stays above: the result errs on the safe side.
    """
    from scipy.special import entr

    a = np.minimum(a, 1 - 1e-12)
    target = c + entr(a) + entr(1 - a)
    u = target / (1 - a)
    for _ in range(100):
        b = -np.expm1(-u)
        step = ((1 - a) * u - a * np.log(b) - target) * b / (b - a)
        u = u - step
        if np.all(step <= 1e-9 * u):
            break
    return -np.expm1(-u)


def pac_bayes_budget(divergence: Array | float, rows: int, priors: int, delta: float) -> Array | float:
    """The second argument of klinv in (8.2)."""
    return (divergence + math.log(2 * math.sqrt(rows) * priors / delta)) / rows
