"""Write everything that is derived from a run's rows."""

import itertools
import warnings
from pathlib import Path

import matplotlib.style

from mklrun.report.canvas import FORMATS
from mklrun.report.curves import curve_plots
from mklrun.report.forest import difference_plots
from mklrun.report.method_plots import method_plots
from mklrun.report.page import Picture, render_page
from mklrun.report.study import Study
from mklrun.report.style import SETTINGS
from mklrun.report.weight_plots import weight_plots
from mklrun.results.files import safe_name, write_atomically, write_csv
from mklrun.results.run import Run


def write_report(run: Run, folder: Path) -> None:
    study = Study.of(run)
    write_csv(folder / "summary.csv", study.summary)
    write_csv(folder / "comparisons.csv", study.comparisons)
    write_csv(folder / "exponents.csv", study.exponents)
    write_csv(folder / "rates.csv", study.rates)
    for name, table in study.further_tables().items():
        if len(table):
            write_csv(folder / f"{name}.csv", table)
    write_atomically(folder / "report.html", render_page(study, _write_plots(study, folder / "plots")))


def _write_plots(study: Study, folder: Path) -> list[Picture]:
    pictures: list[Picture] = []
    with matplotlib.style.context(SETTINGS, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # such a name shows as boxes; its caption has it whole
        for plot in itertools.chain(
            difference_plots(study), curve_plots(study), method_plots(study), weight_plots(study)
        ):
            stem = safe_name(plot.name)
            if any(picture.stem == stem for picture in pictures):
                stem += f"-{len(pictures)}"
            files = {suffix: plot.rendered(suffix) for suffix in FORMATS}
            for suffix, content in files.items():
                write_atomically(folder / f"{stem}.{suffix}", content)
            pictures.append(Picture(plot.dataset, plot.caption, stem, files["png"]))
    return pictures
