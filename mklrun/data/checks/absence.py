"""Whether lacking a view goes with the label, as when a test is mostly ordered for cases."""

from collections.abc import Mapping

import numpy as np

from mklrun.base import Array

LEVEL = 0.01  # for all views together


def telling_views(absent: Mapping[str, Array], y: Array, is_nominal: bool, tests: int = 1) -> list[str]:
    """The views whose absence goes with y, (n,): by χ² if its values have no order, and else by Mann-Whitney.

    The level is shared among so many `tests` of other values of y.
    """
    partial = {view: lacking for view, lacking in absent.items() if lacking.any() and not lacking.all()}
    if not partial:
        return []
    from scipy import stats

    def p_value(lacking: Array) -> float:
        if is_nominal:
            return float(stats.chi2_contingency(stats.contingency.crosstab(lacking, y).count).pvalue)
        return float(stats.mannwhitneyu(y[lacking], y[np.logical_not(lacking)]).pvalue)

    return [view for view, lacking in partial.items() if p_value(lacking) < LEVEL / len(partial) / tests]
