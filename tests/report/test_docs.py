"""The README and the tutorials, run as a reader would run them, and the shipped studies' configs."""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from PIL import Image
from sklearn.datasets import load_wine

from mklrun import load_run
from mklrun.cli import main
from mklrun.config.load import load_study
from tests.report.programs import compile_latex

ROOT = Path(__file__).parents[2]
SHUFFLES = 19 if os.environ.get("INSTALLED") else 1  # the tutorial's number takes minutes


@pytest.fixture(autouse=True)
def as_wide_as_the_pages(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


def follow(page, folder, without=()):
    """Run a page's Python, save its YAML as study.yaml, and run its commands. `make walkthrough` sets INSTALLED."""
    if installed := os.environ.get("INSTALLED"):
        python, preamble, environment = f"{installed}/python", f'PATH="{installed}:$PATH"', os.environ
    else:
        python, environment = sys.executable, os.environ | {"PYTHONPATH": str(ROOT)}
        preamble = f'mklrun() {{ "{python}" -m mklrun "$@"; }}'
    for code in blocks(page, "python"):
        subprocess.run([python, "-c", code], cwd=folder, env=environment, check=True)
    for config in blocks(page, "yaml"):
        (folder / ("views.yaml" if "README" in page else "study.yaml")).write_text(config, encoding="utf-8")
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if not line.startswith(without)]
    script = "\n".join([preamble, *lines]).replace("count: 19", f"count: {SHUFFLES}")
    done = subprocess.run(["bash", "-e", "-c", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def assert_current(page, folder, printed):
    """What the page shows is what its commands printed and drew. A line of three dots stands for any text."""
    for excerpt in (part for block in blocks(page, "text") for part in block.split("...\n")):
        assert " ".join(excerpt.split()) in " ".join(printed.split())
    for name in re.findall(r"\(figures/(.*?)\)", (ROOT / "docs" / page).read_text("utf-8")):
        drawn, shown = next(folder.glob(f"results/*/plots/{name}")), ROOT / "docs" / "figures" / name
        if os.environ.get("REDRAW"):
            shutil.copy(drawn, shown)
        # Releases of matplotlib smooth edges differently, so the pictures are compared at a tenth of their size.
        new, old = (np.asarray(Image.open(path).convert("L").reduce(10), float) for path in (drawn, shown))
        assert new.shape == old.shape and np.abs(new - old).max() < 25, name


@pytest.mark.slow
def test_the_readme_followed(tmp_path):
    """Its `make` and `pip` lines need the repository, and CI runs those. The reader brings the data files."""
    load_wine(as_frame=True).frame.iloc[::3].to_csv(tmp_path / "mine.csv", index=False)
    subprocess.run([sys.executable, "-c", *blocks("tutorial-views.md", "python")], cwd=tmp_path, check=True)
    follow("../README.md", tmp_path, without=("make ", "pip "))
    assert (tmp_path / "results" / "study" / "report.html").exists()
    assert set(load_run(tmp_path / "results" / "views").view_weights["view"]) == {"rna", "blood"}


@pytest.mark.slow
@pytest.mark.long
def test_the_tutorial_with_views_followed(tmp_path):
    done = follow("tutorial-views.md", tmp_path)
    assert_current("tutorial-views.md", tmp_path, done.stdout)
    assert "13 incomplete" in done.stderr
    assert f"against {SHUFFLES} shuffle" in done.stdout
    assert float(re.search(r"^roc_auc +(\S+)", done.stdout, re.MULTILINE)[1]) > 0.85
    weights = load_run(tmp_path / "results" / "study").weights_summary.query("method == 'simplex'")
    assert set(weights.nlargest(2, "share_mean")["name"]) == {"linear(pathway0)", "linear(blood)"}
    assert (tmp_path / "new-predictions.csv").read_text().startswith("id,prediction,score\nP5")
    assert len(list(tmp_path.glob("cohort-*.pdf"))) == 2
    table = (tmp_path / "table.tex").read_text()
    assert table.count(r"\begin{table}") == 1
    log = compile_latex(table, tmp_path)
    assert "Output written" in log
    assert "Overfull" not in log


@pytest.mark.slow
@pytest.mark.long
def test_the_tutorial_followed(tmp_path):
    done = follow("tutorial.md", tmp_path)
    assert_current("tutorial.md", tmp_path, done.stdout)
    assert (tmp_path / "results" / "growth" / "plots" / "patients-fit-m.pdf").exists()
    tables = (tmp_path / "tables.tex").read_text()
    assert r"rbf\_svm" in tables
    assert "Output written" in compile_latex(tables, tmp_path)


@pytest.mark.slow
@pytest.mark.long
def test_the_generalization_tutorial_followed(tmp_path):
    assert_current("tutorial-generalization.md", tmp_path, follow("tutorial-generalization.md", tmp_path).stdout)
    assert "Output written" in compile_latex((tmp_path / "tables.tex").read_text(), tmp_path)


@pytest.mark.slow
@pytest.mark.long
def test_the_readme_s_sweep_followed(tmp_path):
    """`make sweep` is this command, in the repository."""
    python = f"{os.environ['INSTALLED']}/python" if os.environ.get("INSTALLED") else sys.executable
    command = [python, "-m", "mklrun", "sweep", "--kernels", "1..64", "--out", tmp_path / "run"]
    done = subprocess.run(
        command, cwd=tmp_path if os.environ.get("INSTALLED") else ROOT, capture_output=True, text=True
    )
    assert_current("../README.md", tmp_path, done.stdout)


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/*.md")), ids=lambda path: path.stem)
def test_each_page_is_short_and_in_the_contents(page):
    assert len(re.findall(r"\S*\w\S*", page.read_text("utf-8"))) <= 2000
    for contents in ("README.md", "mkdocs.yml"):
        assert f"docs/{page.name}" in (ROOT / contents).read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.stem)
def test_each_study_is_valid_and_in_the_index(config):
    assert load_study(config).variants
    assert f"`{config.stem}`" in (ROOT / "docs" / "studies.md").read_text("utf-8")
    if "MKLRUN_DATA" not in config.read_text("utf-8") and "kmeans" not in config.stem:
        result = CliRunner().invoke(main, ["check", str(config)])
        assert result.exit_code == 0, result.output


def test_the_citation_has_the_package_s_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))["version"] == version("mklrun")
