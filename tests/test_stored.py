"""Run folders and models that released versions wrote. They must open, report, predict and resume."""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from mklrun.report.findings import UNCHECKED, caution_sentences
from mklrun.report.study import Study
from mklrun.results.run import Run
from tests.helpers import command

STORED = Path(__file__).parent / "stored"
MISPAIRED = "format-1-views-in-other-orders"
FOLDERS = sorted(path.name for path in STORED.glob("format-*"))


@pytest.fixture
def folder(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / request.param, tmp_path / "copy"))
    return Path.cwd()


def resume(*options):
    verb = json.loads(Path("run/run.json").read_text())["command"]
    return command(verb, "study.yaml", "--quiet", "--out", "run", *options)


@pytest.mark.parametrize(
    "folder", [name for name in FOLDERS if (STORED / name / "scores.json").exists()], indirect=True
)
def test_models_predict_what_they_did(folder):
    arguments = Path("predict.txt").read_text().split() if Path("predict.txt").exists() else ["data.csv"]
    for name, scores in json.loads(Path("scores.json").read_text()).items():
        done = command("predict", folder / "run" / name, *arguments, "--scores")
        assert done.exit_code == 0, done.stderr
        assert pd.read_csv(io.StringIO(done.stdout)).iloc[:, -1].tolist() == pytest.approx(scores)


@pytest.mark.parametrize("folder", [name for name in FOLDERS if name != MISPAIRED], indirect=True)
def test_folders_report_and_resume_with_their_numbers(folder, no_report):
    before, models = Run.read(folder / "run"), sorted(folder.glob("run/models/*"))
    stored = {path.stem: pd.read_csv(path, nrows=0).columns for path in folder.glob("run/*.csv")}
    assert command("report", "run").exit_code == 0
    done = resume()
    assert done.exit_code == 0, done.stderr
    after = Run.read(folder / "run")
    for table in ("results", "bounds", "weights", "kernels"):
        old, new = getattr(before, table), getattr(after, table)
        if table == "bounds":  # a study that names no bounds gets the later ones too
            new = new[new["bound"].isin(old["bound"])].reset_index(drop=True)
        pd.testing.assert_frame_equal(new[stored[table]], old[stored[table]])  # `seconds` too
    assert sorted(folder.glob("run/models/*")) == models


@pytest.mark.parametrize("folder", [MISPAIRED], indirect=True)
def test_a_folder_whose_rows_were_mispaired_resumes_only_when_told_how(folder, no_report):
    before = Run.read(folder / "run").results
    assert command("report", "run").exit_code == 0
    refused = resume()
    assert (refused.exit_code, "--force" in refused.stderr, "`join: position`" in refused.stderr) == (2, True, True)
    assert resume("--set", "datasets.0.join=position").exit_code == 0
    assert Run.read(folder / "run").results["seconds"].equals(before["seconds"])
    assert resume("--force").exit_code == 0
    in_order = Run.read(STORED / "format-1-views" / "run").results
    assert Run.read(folder / "run").results["objective"].tolist() == pytest.approx(in_order["objective"].tolist())


@pytest.mark.parametrize("folder", ["format-1"], indirect=True)
def test_certificates_of_format_1_carry_a_caution_until_the_rows_are_checked(folder, no_report):
    assert UNCHECKED in caution_sentences(Study.of(Run.read(folder / "run")))
    assert resume().exit_code == 0
    assert UNCHECKED not in caution_sentences(Study.of(Run.read(folder / "run")))


@pytest.mark.parametrize("folder", ["format-1"], indirect=True)
def test_a_later_format_asks_for_an_upgrade(folder):
    (folder / "run" / "run.json").write_text('{"format": 999}')
    assert "Upgrade mklrun" in command("report", "run").stderr
