"""The exponent b in αᵀKα ≈ c·m^b."""

import numpy as np
import pandas as pd

from mklrun.report.statistics import t_test
from mklrun.report.summary import METHOD, groups
from mklrun.results.run import Run

COVERS = "the choice of split only: every split has the same rows to draw from, and the same kernels in the same order"
COLUMNS = ("exponent", "low", "high", "splits", "points", "m_min", "m_max", "r2", "interval_covers")


def fit_exponents(run: Run, cells: pd.DataFrame) -> pd.DataFrame:
    """The mean over splits of the least-squares slope of log αᵀKα on log m, with a t interval."""
    keys = ["dataset", *run.varied, *METHOD, "method"]
    usable = cells[(cells["status"] == "ok") & ~cells["baseline"] & cells["aKa"].between(0, np.inf, "neither")]
    rows = []
    for values, group in groups(usable, keys):
        # Only the m that every split answered, or the slopes would measure different parts of the curve.
        curves = group.pivot(index="m", columns="split", values="aKa").dropna()
        if len(curves) < 2:
            continue
        x, y = np.log(curves.index.to_numpy(float)), np.log(curves.to_numpy(float))
        x, y = x - x.mean(), y - y.mean(axis=0)
        slopes = x @ y / (x @ x)
        found, total = t_test(slopes), (y**2).sum()
        r2 = (slopes**2).sum() * (x @ x) / total if total > 1e-20 else np.nan
        figures = (found.mean, found.low, found.high, len(slopes), len(x), curves.index.min(), curves.index.max(), r2)
        rows.append(values | dict(zip(COLUMNS, (*figures, COVERS), strict=True)))
    return pd.DataFrame(rows, columns=[*keys, *COLUMNS])
