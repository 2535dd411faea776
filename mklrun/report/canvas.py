"""Figures laid out in inches. An automatic layout would draw each of them once more for each format."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mklrun.report.style import label

WIDTH = 9.6
FORMATS = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}  # without dates, a rebuild is identical


@dataclass(frozen=True)
class Plot:
    name: str  # any text; its file name is made from it
    dataset: str | None
    caption: str
    figure: Figure

    def rendered(self, suffix: str) -> bytes:
        stream = io.BytesIO()
        self.figure.savefig(stream, format=suffix, dpi=130, metadata=FORMATS[suffix])
        return stream.getvalue()


def titled_figure(title: str, height: float) -> Figure:
    figure = Figure(figsize=(WIDTH, height))
    figure.text(0.01, 1 - 0.1 / height, label(title, 100), va="top", weight="bold", size=10.5)
    return figure


def add_axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    across, up = figure.get_size_inches()
    axes = figure.add_axes((left / across, bottom / up, width / across, height / up))
    axes.set_title("", y=1.0)  # a stated place spares matplotlib a search at every draw
    return axes


def panels(title: str, count: int, legend: Sequence[Line2D]) -> tuple[Figure, list[Axes]]:
    """`count` panels, at most three in a row, above a legend."""
    names = [label(str(line.get_label())) for line in legend]
    widths = [0.65 + 0.07 * len(name) for name in names]
    across = len(legend) if sum(widths) < WIDTH else int(WIDTH / max(widths))
    foot = 0.1 + 0.2 * math.ceil(len(legend) / across)
    columns = 2 if count in (1, 2, 4) else 3
    rows, width = math.ceil(count / columns), WIDTH / columns
    figure = titled_figure(title, 0.35 + 2.8 * rows + foot)
    figure.legend(legend, names, loc="lower left", ncols=across, borderaxespad=0.3)
    places = [divmod(position, columns) for position in range(count)]
    return figure, [
        add_axes(figure, c * width + 0.65, foot + 2.8 * (rows - 1 - r) + 0.5, width - 0.85, 2) for r, c in places
    ]
