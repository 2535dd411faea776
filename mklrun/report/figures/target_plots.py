"""How well each of many targets is predicted, and by which kernels."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from mklrun.report.figures.canvas import Canvas, Plot, name_panel
from mklrun.report.figures.style import variant_styles
from mklrun.report.study import AnalysedRun
from mklrun.storage.targets import WEIGHT

MOST_METHODS = 8
MOST_KERNELS = 20
MOST_POINTS = 201
PREDICTED = 0.05  # the test R² above which a target's weights are shown: those of noise mean nothing
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
HOW_TO_READ = "A line spans 90% of the targets, a box half of them, and a bar is their median."


def target_plots(study: AnalysedRun, canvas: Canvas) -> Iterator[Plot]:
    """For each data set of many targets, the distribution of their R², and that of their weights."""
    for dataset in study.datasets:
        if tables := dict(list(study.targets_of(dataset).items())[:MOST_METHODS]):
            looks = variant_styles(study.summary["constraint"], {t: study.constraints_by_title[t] for t in tables})
            yield from _distribution(canvas, dataset, tables, looks)
            yield from _weights(canvas, dataset, tables, looks)


def _distribution(canvas: Canvas, dataset: str, tables: dict[str, pd.DataFrame], looks: dict) -> Iterator[Plot]:
    values = {method: rows["r2"].dropna() for method, rows in tables.items() if rows["r2"].notna().any()}
    if not values:
        return
    title = f"{dataset}: test R² of each target"
    figure, (axes,) = canvas.panels(
        title, 1, [Line2D([], [], label=method, ms=4, **looks[method]) for method in values]
    )
    for method, r2 in values.items():
        places = np.unique(np.linspace(0, len(r2) - 1, MOST_POINTS).round().astype(int))
        style = looks[method] | {"ms": 3.5, "markevery": max(1, len(places) // 10)}
        axes.plot(np.sort(r2)[::-1][places], places + 1, gid="targets", **style)
    axes.axvline(0, ls=":", c="0.5", lw=1)
    axes.set(xlim=(max(-0.5, axes.get_xlim()[0]), None), ylim=(0, None))
    axes.set(xlabel="test R², mean over the splits", ylabel="targets with at least that")
    yield Plot(f"{dataset}-targets", dataset, f"{title}. targets.csv has every one.", figure)


def _weights(canvas: Canvas, dataset: str, tables: dict[str, pd.DataFrame], looks: dict) -> Iterator[Plot]:
    shares = {}
    for method, rows in tables.items():
        thetas = rows.loc[rows["r2"] > PREDICTED, [name for name in rows if name.startswith(WEIGHT)]].dropna(axis=1)
        if thetas.size and np.ptp(thetas.to_numpy(), axis=0).max() > 1e-9:
            of_each = thetas.div(thetas.sum(axis=1), axis=0)
            shares[f"{method}: {len(thetas):,} targets", method] = of_each[of_each.mean().nlargest(MOST_KERNELS).index]
    if not shares:
        return
    title = f"{dataset}: each kernel's share of the weight, over the targets whose test R² is above {PREDICTED:g}"
    names = [[name.removeprefix(WEIGHT) for name in table] for table in shares.values()]
    figure, grid = canvas.strips(title, names, HOW_TO_READ)
    for axes, ((heading, method), table) in zip(grid, shares.items(), strict=True):
        least, low, median, high, most = table.quantile(QUANTILES).to_numpy()
        lines, color = np.arange(len(median)), looks[method]["color"]
        axes.hlines(lines, least, most, color=color, lw=1)
        axes.barh(lines, high - low, 0.6, low, color=color, alpha=0.5, gid="middle half")
        axes.vlines(median, lines - 0.38, lines + 0.38, color="black", lw=1.6)
        axes.set(xlim=(-0.03, 1.03), xlabel="share of the weight")
        name_panel(axes, heading)
    yield Plot(f"{dataset}-target-weights", dataset, f"{title}. {HOW_TO_READ}", figure)
