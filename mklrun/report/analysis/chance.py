"""Whether a model does better than chance. If it is not shown to, nothing can be said to matter to it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from mklrun.report.analysis.predictions import Tested
from mklrun.report.analysis.statistics import LEVEL, t_test
from mklrun.report.analysis.summary import with_positions
from mklrun.storage.pooling import HeldOut
from mklrun.storage.run import Run

FEWEST_SHUFFLES = 19  # with fewer, no p reaches the level
FEWEST_ROWS = 5  # of a group, for a correlation of its own


def at_chance(run: Run, summary: pd.DataFrame, tested: Sequence[Tested], permutations: pd.DataFrame) -> set[int]:
    """The positions of the settings that are not shown to beat it: by their shuffles, or else by their predictions."""
    p = {}
    for method in tested:
        setting = summary.loc[method.position]
        shares_test_rows = run.manifest.dataset(setting["dataset"]).one_test_set or len(method.splits) == 1
        overlap = None if shares_test_rows else setting["n_test_mean"] / setting["n_train_mean"]
        tests = [correlation_p(method, overlap), *filter(np.isfinite, [within_groups_p(method, overlap)])]
        p[method.position] = len(tests) * min(tests)  # Bonferroni
    shuffled = permutations[permutations["count"] >= FEWEST_SHUFFLES].dropna(subset="p")
    if len(shuffled):
        p |= with_positions(shuffled, run, summary).set_index("position")["p"].to_dict()
    return {position for position, value in p.items() if not value <= LEVEL}


def correlation_p(tested: Tested, overlap: float | None) -> float:
    """The two-sided p of a positive correlation between scores and targets, and 1 for any other.

    On h independent rows or groups, that of a useless model has variance 1/(h - 1). Its mean over J splits gets Nadeau
    and Bengio's factor 1/J + `overlap`, which is None if the splits test the same rows.
    """
    parts = list(tested.splits.values())
    names = tested.groups.values() if tested.groups else [part.ids for part in parts]
    units = np.mean([len(set(in_split)) for in_split in names])
    correlations = pd.Series(map(_correlation, parts), dtype=float)
    if units < 3 or correlations.isna().all():  # as under leave-one-out
        correlation, freedom = _correlation(tested.everything), units
    else:
        correlation, freedom = correlations.mean(), units - 1
    variance = (1 if overlap is None else 1 / len(parts) + overlap) / freedom
    return float(2 * ndtr(-correlation / np.sqrt(variance))) if correlation > 0 else 1.0


def within_groups_p(tested: Tested, overlap: float | None) -> float:
    """The same by a corrected t-test of each group's own correlation, which a few large groups can pass.

    It is NaN unless the targets vary within some groups.
    """
    by_group: dict[str, list[float]] = {}
    for split, names in (tested.groups or {}).items():
        for name, rows in pd.Series(names).groupby(names).indices.items():
            if len(rows) >= FEWEST_ROWS:
                by_group.setdefault(str(name), []).append(_correlation(tested.splits[split].take(rows)))
    correlations = np.array([np.mean(values) for values in by_group.values()])
    if (is_defined := ~np.isnan(correlations)).sum() < 2:
        return np.nan
    test = t_test(correlations[is_defined], overlap or 0.0)
    return test.p if test.mean > 0 else 1.0


def _correlation(rows: HeldOut) -> float:
    """The mean over the outputs whose targets vary, or NaN if none does. A constant score has correlation 0."""
    task = rows.predicted.task
    pairs = zip(task.responses(task.targets(rows.y)), rows.predicted.scores, strict=True)
    values = [np.corrcoef(y / np.ptp(y), f / np.ptp(f))[0, 1] if np.ptp(f) else 0.0 for y, f in pairs if np.ptp(y)]
    return float(np.mean(values)) if values else np.nan
