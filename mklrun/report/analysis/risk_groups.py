"""The survival of held-out rows, by the risk that a method gave them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mklrun.base import Array
from mklrun.report.analysis.predictions import Tested

ROWS_FOR_THIRDS = 60
NAMES = {2: ("lower risk", "higher risk"), 3: ("low risk", "middle risk", "high risk")}


class RiskGroup(NamedTuple):
    """Some rows' times and events, (n, 2)."""

    name: str
    y: Array

    def survival(self, times: Array) -> Array:
        """Kaplan and Meier's estimate at these times, or NaN once no row is followed."""
        from scipy.stats import CensoredData, ecdf

        estimate = ecdf(CensoredData.right_censored(self.y[:, 0], self.y[:, 1] == 0)).sf.evaluate(times)
        return np.where(times <= self.y[:, 0].max(), estimate, np.nan)


def risk_groups(tested: Tested) -> list[RiskGroup]:
    """Thirds of the tested rows, or halves if they are few. None if the method tells no rows apart.

    Two fits' risks are on different scales, so a row goes by its rank in its split. One that was tested several times
    counts once, at its mean rank.
    """
    rows = tested.everything
    ranks = np.concatenate([pd.Series(part.predicted.y).rank() / (len(part.y) + 1) for part in tested.splits.values()])
    each = pd.DataFrame({"rank": ranks, "time": rows.y[:, 0], "event": rows.y[:, 1]}).groupby(list(rows.ids))
    distinct = each.agg({"rank": "mean", "time": "first", "event": "first"})
    names = NAMES[3 if len(distinct) >= ROWS_FOR_THIRDS else 2]
    places = distinct["rank"].round(12).rank().to_numpy() - 0.5
    codes, y = (places * len(names) // len(places)).astype(int), distinct[["time", "event"]].to_numpy()
    groups = [RiskGroup(name, y[codes == code]) for code, name in enumerate(names) if (codes == code).any()]
    return groups if len(groups) > 1 else []
