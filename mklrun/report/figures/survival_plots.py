"""Kaplan-Meier curves of the held-out risk groups."""

from collections.abc import Iterator

import numpy as np
from matplotlib.lines import Line2D

from mklrun.report.analysis.risk_groups import risk_groups
from mklrun.report.figures.canvas import Canvas, Plot, name_panel
from mklrun.report.figures.style import label, styles
from mklrun.report.study import AnalysedRun
from mklrun.tasks.survival import Survival

MOST_PANELS = 6
STEPS = 150  # of a grid of times, so that the page holds no row's own
LINES = {"low": ":", "lower": ":", "middle": "--", "high": "-", "higher": "-"}


def survival_plots(study: AnalysedRun, canvas: Canvas) -> Iterator[Plot]:
    """For each data set of survival times, a panel for each method."""
    looks = styles(study.summary["constraint"])
    for dataset in study.datasets:
        methods = [m for m in study.last_tested if m.setting["dataset"] == dataset and isinstance(m.task, Survival)]
        if not (panels := [(method, groups) for method in methods if (groups := risk_groups(method))][:MOST_PANELS]):
            continue
        lines = {group.name: LINES[group.name.split()[0]] for _, groups in panels for group in groups}
        title = f"{dataset}: survival of the test rows, by their predicted risk (Kaplan-Meier)"
        legend = [Line2D([], [], ls=line, c="0.3", label=name) for name, line in lines.items()]
        figure, grid = canvas.panels(title, len(panels), legend)
        for axes, (method, groups) in zip(grid, panels, strict=True):
            times = np.linspace(0, float(f"{method.everything.y[:, 0].max():.2g}"), STEPS)
            color = looks[method.setting["constraint"]]["color"]
            for group in groups:
                axes.step(times, group.survival(times), where="post", ls=lines[group.name], c=color, gid=group.name)
            sizes = ", ".join(str(len(group.y)) for group in groups)
            axes.set(xlim=(0, None), ylim=(0, 1.02), ylabel="share with no event")
            axes.set_xlabel(label(f"{vars(method.task)['time']} (groups of {sizes} rows)"))
            name_panel(axes, study.title_of(method.setting))
        caption = f"{title}. Each row counts once, and goes by its mean rank among the test rows of its splits."
        yield Plot(f"{dataset}-survival", dataset, caption, figure)
