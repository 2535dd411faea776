"""The tutorial's commands, run as a reader would run them, and the shipped studies' configs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from sklearn.datasets import load_wine

from mklrun import load_run
from mklrun.cli import main
from tests.report.programs import compile_latex

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


def run_commands(commands, folder):
    script = "\n".join([f'mklrun() {{ "{sys.executable}" -m mklrun "$@"; }}', *commands])
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(["bash", "-e", "-c", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_tutorial_with_views(tmp_path):
    subprocess.run([sys.executable, "-c", *blocks("tutorial-views.md", "python")], cwd=tmp_path, check=True)
    (tmp_path / "study.yaml").write_text(*blocks("tutorial-views.md", "yaml"))
    done = run_commands(
        [block.replace("count: 99", "count: 2") for block in blocks("tutorial-views.md", "sh")], tmp_path
    )
    assert "13 incomplete" in done.stderr
    assert "against 2 shuffles" in done.stdout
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


def test_tutorial(tmp_path):
    table = load_wine(as_frame=True).frame.query("target < 2").iloc[::3].rename(columns={"target": "diagnosis"})
    table.assign(diagnosis=table["diagnosis"].map({0: "ill", 1: "well"})).to_csv(tmp_path / "patients.csv", index=False)
    done = run_commands(blocks("tutorial.md", "sh"), tmp_path)
    assert "between simplex and uniform" in done.stdout
    assert (tmp_path / "results" / "growth" / "plots" / "patients-fit-m.pdf").exists()
    tables = (tmp_path / "tables.tex").read_text()
    assert r"rbf\_svm" in tables
    assert "Output written" in compile_latex(tables, tmp_path)


@pytest.mark.parametrize(
    "name", re.findall(r"make study-([a-z][\w-]+)", (ROOT / "docs" / "studies.md").read_text("utf-8"))
)
def test_each_documented_study_is_valid(name):
    result = CliRunner().invoke(main, ["check", str(ROOT / "configs" / f"{name}.yaml")])
    assert result.exit_code == 0, result.output
    assert (ROOT / "results" / "published" / name / "summary.csv").exists()
