"""Everything that is derived from a run's rows."""

import base64
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib.style

from mklrun.report import findings, text
from mklrun.report.figures.canvas import FORMATS, Canvas
from mklrun.report.figures.curves import curve_plots
from mklrun.report.figures.forest import difference_plots
from mklrun.report.figures.importance_plots import importance_plots
from mklrun.report.figures.method_plots import method_plots
from mklrun.report.figures.sample_plots import sample_plots
from mklrun.report.figures.style import SETTINGS
from mklrun.report.figures.survival_plots import survival_plots
from mklrun.report.figures.target_plots import target_plots
from mklrun.report.figures.weight_plots import weight_plots
from mklrun.report.importance_findings import importance_sentences, permuted_weight_sentences, weight_sentences
from mklrun.report.privacy import AnonymousRun
from mklrun.report.study import AnalysedRun
from mklrun.report.sweep_findings import learning_sentences, sweep_sentences
from mklrun.report.tables import standard
from mklrun.report.tables.importance import importance_table, variance_table
from mklrun.report.tables.sweep import sweep_table
from mklrun.report.tables.targets import target_table
from mklrun.storage.files import safe_name, to_csv
from mklrun.storage.ledger import Ledger
from mklrun.storage.names import is_of_report
from mklrun.storage.run import Run

FIGURES = (
    *(difference_plots, curve_plots, method_plots, survival_plots, target_plots),
    *(importance_plots, weight_plots, sample_plots),
)
USUAL = Canvas()
MOST_OPEN = 3  # with more data sets, each starts folded


class Picture(NamedTuple):
    """A figure on the page."""

    dataset: str | None
    caption: str
    stem: str  # of its files
    png: str  # in base 64


def report_files(run: Run, public: bool, canvas: Canvas = USUAL) -> dict[str, bytes]:
    """The report's files by their relative names.

    The page holds no sample's name or values, and in a `public` report no other file does.
    """
    named = AnalysedRun.of(run)
    anonymous = AnonymousRun.like(named)
    study = anonymous if public else named
    files = {f"{name}.csv": to_csv(table).encode() for name, table in study.tables().items()}
    pictures = _write_plots(anonymous, files, public, canvas)
    return files | {"report.html": _page(anonymous, pictures).encode()}


def write_report(run: Run, folder: Path, public: bool = False, canvas: Canvas = USUAL) -> None:
    """Replace the folder's report. What an earlier one had beyond this one goes."""
    files, ledger = report_files(run, public, canvas), Ledger(folder)
    ledger.write(files)
    ledger.discard(lambda name: is_of_report(name) and name not in files)


def _write_plots(study: AnalysedRun, files: dict[str, bytes], public: bool, canvas: Canvas) -> list[Picture]:
    """Add each figure to `files` in every format, and return the pictures for the page."""
    pictures: list[Picture] = []
    with matplotlib.style.context(SETTINGS, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # such a name shows as boxes; its caption has it whole
        for plot in (plot for draw in FIGURES for plot in draw(study, canvas)):
            if plot.shows_samples and public:
                continue
            stem = safe_name(plot.name)
            if f"plots/{stem}.png" in files:
                stem += f"-{len(pictures)}"
            for suffix in FORMATS:
                files[f"plots/{stem}.{suffix}"] = plot.rendered(suffix)
            if not plot.shows_samples:
                png = base64.b64encode(files[f"plots/{stem}.png"]).decode()
                pictures.append(Picture(plot.dataset, plot.caption, stem, png))
    return pictures


def _shown(value: Any) -> Any:
    return text.printable(value) if type(value) is str else value


def _page(study: AnalysedRun, pictures: list[Picture]) -> str:
    """report.html: one file with no script and no link to anything outside it."""
    environment = jinja2.Environment(
        autoescape=True, finalize=_shown, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    manifest = study.run.manifest
    return template.render(
        study=study,
        tables=standard,
        sweep_table=sweep_table,
        importance_table=importance_table,
        target_table=target_table,
        variance_table=variance_table,
        counted=text.counted,
        manifest=manifest,
        sources=manifest.sources,
        unfolded=len(study.datasets) <= MOST_OPEN,
        pictures=pictures,
        cautions=findings.caution_sentences(study) + manifest.notes,
        findings=[
            *sweep_sentences(study),
            *findings.metric_sentences(study),
            *importance_sentences(study),
            *findings.comparison_sentences(study),
            *learning_sentences(study),
            *findings.across_sentences(study),
            *findings.permutation_sentences(study),
            *permuted_weight_sentences(study),
            *weight_sentences(study),
            *findings.bound_sentences(study),
        ],
    )
