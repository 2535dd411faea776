"""The tutorial's commands, run as a reader would run them, and the shipped studies' configs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from sklearn.datasets import load_wine

from mklrun.cli import main
from tests.report.programs import compile_latex

ROOT = Path(__file__).parents[2]


def test_tutorial(tmp_path):
    table = load_wine(as_frame=True).frame.query("target < 2").iloc[::3].rename(columns={"target": "diagnosis"})
    table.assign(diagnosis=table["diagnosis"].map({0: "ill", 1: "well"})).to_csv(tmp_path / "patients.csv", index=False)
    commands = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text("utf-8"), re.DOTALL)
    script = "\n".join([f'mklrun() {{ "{sys.executable}" -m mklrun "$@"; }}', *commands])
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(["bash", "-e", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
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
