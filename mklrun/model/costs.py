"""The candidates of `C: auto`, in units that follow the scale of the kernels, the weights and the target."""

import numpy as np

from mklrun.base import Array
from mklrun.data.row_weights import mean_and_deviation

DECADES = (-4, 5)  # the search goes no further, in powers of ten
FIRST_DECADES = (-1, 2)  # and tries all of these


def relative_costs(regression: bool, decades: tuple[int, int] = DECADES) -> list[float]:
    """Ascending. A squared error is smooth enough in C to tell half decades apart, and a count of mistakes is not."""
    steps = 2 if regression else 1
    return [10.0 ** (k / steps) for k in range(steps * decades[0], steps * decades[1] + 1)]


def target_deviation(y: Array, weights: Array | None) -> float:
    """The standard deviation, or 1 for a constant target."""
    return float(mean_and_deviation(np.asarray(y, dtype=float), weights)[1]) if np.ptp(y) else 1.0
