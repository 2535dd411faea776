"""Figures that have a point for each sample, and so stay in the run's own folder."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from mklrun.report import text
from mklrun.report.analysis.summary import at_largest_m, with_positions
from mklrun.report.figures.canvas import Canvas, Plot, name_panel
from mklrun.report.figures.style import MARKERS, styles
from mklrun.report.study import AnalysedRun
from mklrun.tasks.metrics import Pearson

MOST_PANELS = 6
MOST_POINTS = 2000  # of a panel
MOST_IN_LEGEND = 12
SHADES = colormaps["viridis"]  # of labels. The colours of `style` stand for methods


def sample_plots(study: AnalysedRun, canvas: Canvas) -> Iterator[Plot]:
    """For each data set, the samples under the learned kernel; and for a regression, predicted against observed."""
    for dataset in study.datasets:
        yield from _map(study, canvas, dataset)
        yield from _observed(study, canvas, dataset)


def _map(study: AnalysedRun, canvas: Canvas, dataset: str) -> Iterator[Plot]:
    if study.run.map.empty:
        return
    settings = at_largest_m(study.rows(dataset), study.varied)
    rows = with_positions(study.run.map, study.run, settings)
    if rows.empty:
        return
    position, has_classes = study.leading(settings), bool(study.run.manifest.dataset(dataset).classes)
    rows = rows[rows["position"] == (position if position in set(rows["position"]) else rows["position"].iloc[0])]
    if has_classes:
        codes, classes = pd.factorize(rows["label"], sort=True)
        colours = SHADES(np.linspace(0, 0.85, len(classes)))
        shades, kinds = colours[codes], codes
        legend = [
            Line2D([], [], ls="", marker=MARKERS[k % len(MARKERS)], ms=5, color=colours[k], label=name)
            for k, name in enumerate(classes[:MOST_IN_LEGEND])
        ]
    else:
        y = rows["label"].astype(float).to_numpy()
        scale = Normalize(y.min(), y.max())
        shades, kinds = SHADES(scale(y)), np.zeros(len(y), dtype=int)
        legend = [
            Line2D([], [], ls="", marker="o", ms=5, color=SHADES(scale(value)), label=f"target {text.number(value)}")
            for value in np.linspace(y.min(), y.max(), 3)
        ]
    method = study.title_of(settings.loc[rows["position"].iloc[0]].to_dict())
    title = f"{dataset}: the first split's samples under the kernel of {method} (kernel PCA)"
    parts = {"train": "training rows", "test": "test rows"}
    parts = {part: heading for part, heading in parts.items() if (rows["part"] == part).any()}
    figure, grid = canvas.panels(title, len(parts), legend)
    points = rows[["component_1", "component_2"]].to_numpy()
    for axes, (part, heading) in zip(grid, parts.items(), strict=True):
        for kind in np.unique(kinds):
            drawn = (kinds == kind) & (rows["part"] == part).to_numpy()
            across, up = points[drawn].T
            axes.scatter(across, up, s=12, c=shades[drawn], marker=MARKERS[kind % len(MARKERS)], lw=0, gid=part)
        axes.update_datalim(points)
        axes.set(xlabel="component 1", ylabel="component 2")
        name_panel(axes, heading)
    yield Plot(f"{dataset}-map", dataset, title, figure, shows_samples=True)


def _observed(study: AnalysedRun, canvas: Canvas, dataset: str) -> Iterator[Plot]:
    tested = [method for method in study.last_tested if method.setting["dataset"] == dataset]
    if not (
        tested := [method for method in tested if Pearson().suits(method.task) and not method.task.columns][
            :MOST_PANELS
        ]
    ):
        return
    title = f"{dataset}: predicted against observed values of the test rows"
    figure, grid = canvas.panels(title, len(tested), [Line2D([], [], ls=":", c="0.5", label="predicted = observed")])
    looks = styles(study.summary["constraint"])
    for axes, method in zip(grid, tested, strict=True):
        rows = method.everything
        drawn = np.sort(np.random.default_rng(0).permutation(len(rows.y))[:MOST_POINTS])
        color = looks[method.setting["constraint"]]["color"]
        axes.scatter(rows.y[drawn], rows.predicted.y[drawn], s=8, color=color, alpha=0.5, lw=0, gid="observed")
        axes.plot([rows.y.min(), rows.y.max()], [rows.y.min(), rows.y.max()], ls=":", c="0.5", lw=1)
        axes.set(xlabel="observed", ylabel="predicted")
        name_panel(axes, study.title_of(method.setting))
    yield Plot(f"{dataset}-observed", dataset, title, figure, shows_samples=True)
