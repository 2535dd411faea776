"""Survival from a user's files to the report."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from statsmodels.duration.survfunc import SurvfuncRight

from mklrun import InputError, MKLSurvival, load_model, load_run
from mklrun.data.dataset import load_dataset
from mklrun.data.spec import DataSpec
from mklrun.report.analysis.risk_groups import risk_groups
from mklrun.report.study import AnalysedRun
from mklrun.storage.run import Run
from mklrun.tasks.concordance import concordance
from tests.helpers import command, write_config
from tests.tasks.test_cox import cohort

X, Y = cohort(90)
TIME, EVENT = Y[:, 0] + np.arange(90) / 1000, Y[:, 1].astype(int)
GENES = pd.DataFrame(X).add_prefix("gene")
LABEL = {"time": "time", "event": "event"}
pytestmark = pytest.mark.usefixtures("in_tmp")


def coded(censored, event):
    return np.array([censored, event])[EVENT]


def loaded(columns, **keys):
    GENES.assign(**columns).to_csv("data.csv", index=False)
    return load_dataset(DataSpec(path="data.csv", **keys))


@pytest.mark.parametrize(
    ("time", "event", "values"),
    [
        ("os_time", "os_event", coded(0, 1)),
        ("OS_MONTHS", "OS_STATUS", coded("0:LIVING", "1:DECEASED")),
        ("OS.time", "OS", coded(0, 1)),
        ("t.tdm", "e.tdm", coded("FALSE", "TRUE")),
        ("Overall Survival (Months)", "vital_status", coded("Alive", "Dead")),
        ("time", "DEATH_EVENT", coded("no", "yes")),
        ("OS", "OS_status", coded(0, 1)),
        ("dtime", "death", coded(0, 1)),
    ],
)
def test_init_finds_a_time_and_its_event_and_no_other_endpoint_is_a_feature(time, event, values):
    others = {"DFS_MONTHS": TIME / 2 + X[:, 3] ** 2, "DFS_STATUS": EVENT | (X[:, 3] > 1)}
    others |= {"PFS": TIME / 3 + X[:, 2] ** 2, "PFS_status": EVENT | (X[:, 2] > 1)}
    smoking = {"smoking_years": X[:, 2] ** 2, "smoking_status": (X[:, 1] > 0).astype(int)}
    GENES.assign(**{time: TIME, event: values}, **smoking, **others).to_csv("data.csv", index=False)
    (entry,) = yaml.safe_load(command("init", "data.csv").stdout)["datasets"]
    data = load_dataset(DataSpec(**entry))
    assert entry["label"] == {"time": time, "event": event}
    assert data.y == pytest.approx(np.c_[TIME, EVENT])
    assert list(data.features.kinds) == [*GENES, *smoking]


@pytest.mark.parametrize(
    ("columns", "options", "label"),
    [
        ({"months": TIME, "status": coded("approved", "rejected")}, "--label status", "status"),
        ({"years": TIME, "status": EVENT}, "--label status --keep years", "status"),
        ({"days": TIME, "disease": EVENT}, "--label days", "days"),
        ({"OS": coded("ios", "android"), "days": X[:, 0] ** 2, "price": TIME}, "", "price"),
        ({"week": TIME, "arrest": EVENT}, "--label week,arrest", {"time": "week", "event": "arrest"}),
        ({"years": X[:, 0] ** 2, "fu_months": TIME, "death": EVENT}, "", {"time": "fu_months", "event": "death"}),
    ],
)
def test_init_tells_survival_from_an_ordinary_table(columns, options, label):
    GENES.assign(**columns).to_csv("data.csv", index=False)
    assert yaml.safe_load(command("init", "data.csv", *options.split()).stdout)["datasets"][0]["label"] == label


@pytest.mark.parametrize(("label", "other"), [("os_event", "os_time"), ("os_time", "os_event")])
def test_half_of_a_survival_label_is_never_predicted_from_the_other_half(label, other):
    data = loaded({"os_time": TIME, "os_event": EVENT}, label=label)
    assert list(data.features.kinds) == list(GENES)
    assert "label: {time: os_time, event: os_event}" in data.warnings[0]
    assert other in loaded({"os_time": TIME, "os_event": EVENT}, label=label, keep=[other]).features.kinds


@pytest.mark.parametrize(
    ("columns", "keys", "message"),
    [
        ({"time": TIME - 0.5}, {}, "line .*negative"),
        ({"event": 0 * EVENT}, {}, "no row has an event"),
        ({"event": EVENT + 1}, {}, "whether '2' means an event"),
        ({"censored": 1 - EVENT}, {"label": LABEL | {"event": "censored"}}, "`positive`"),
        ({"time": pd.date_range("2020-01-01", periods=90)}, {}, "it is a date"),
        ({"time": np.where(EVENT, TIME, np.nan)}, {"drop_unlabelled": True}, "bias"),
        ({"time": np.where(EVENT & (np.arange(90) % 3 == 0), np.nan, TIME)}, {"drop_unlabelled": True}, "bias"),
        ({"time": np.r_[np.nan, TIME[1:]]}, {}, "line 2.*drop_unlabelled"),
        ({}, {"label": "event", "task": "survival"}, "two columns"),
        ({}, {"label": {"time": "time", "event": "time"}}, "twice"),
    ],
)
def test_a_doubtful_label_is_refused(columns, keys, message):
    with pytest.raises(InputError, match=message):
        loaded({"time": TIME, "event": EVENT} | columns, **{"label": LABEL} | keys)


def test_positive_names_the_events():
    assert loaded({"time": TIME, "event": EVENT + 1}, label=LABEL, positive=2).y[:, 1].tolist() == EVENT.tolist()


def test_a_study_from_views_to_curves_and_a_new_cohort():
    ids = pd.Index([f"P{i}" for i in range(90)], name="PATIENT_ID")
    GENES.iloc[:, :2].set_axis(ids).to_csv("signal.csv")
    GENES.iloc[:, 2:].set_axis(ids).assign(OS_MONTHS=TIME).to_csv("noise.csv")
    clinical = pd.DataFrame({"OS_STATUS": coded("0:LIVING", "1:DECEASED"), "OS_MONTHS": TIME.astype(str)}, ids)
    clinical.iloc[0, 1] = "[Not Available]"
    clinical[::-1].to_csv("clinical.txt", sep="\t")
    study = yaml.safe_load(command("init", "signal.csv", "noise.csv", "clinical.txt").stdout)
    study |= {"constraints": ["simplex"], "baselines": ["linear"], "split": {"folds": 3, "stratify": True}}
    study |= {"kernels": [{"type": "linear", "features": "each_view"}], "model": {"C": 1}, "permutations": 2}
    assert command("fit", write_config(Path(), study), "--out", "run").exit_code == 0

    run = load_run("run")
    for cell in run.results.itertuples():
        rows = run.predictions.query(f"split == {cell.split} and constraint == '{cell.constraint}'")
        assert cell.c_index == pytest.approx(concordance(rows[["label", "event"]].to_numpy(), rows["score"].to_numpy()))
        assert cell.test_error == pytest.approx(1 - cell.c_index)
    assert run.bounds["value"].isna().all()
    analysed = AnalysedRun.of(Run.read(Path("run")))
    importance = analysed.importance.set_index("name")
    assert importance["alone"]["noise"] < 0.6 < 0.7 < importance["alone"]["signal"]

    low, middle, high = risk_groups(analysed.tested[0])
    expected = SurvfuncRight(*high.y.T)
    assert sorted(len(group.y) for group in (low, middle, high))[1] in (29, 30)
    assert high.survival(expected.surv_times) == pytest.approx(expected.surv_prob)
    assert high.survival(np.array([0.5])) < low.survival(np.array([0.5]))

    model, views = Path("run", run.results["model"][0]), {"signal": "signal.csv", "noise": "noise.csv"}
    figures = command("evaluate", model, *map("=".join, views.items()), "--labels", "clinical.txt").stdout
    assert f"{concordance(np.c_[TIME, EVENT][1:], load_model(model).predict(views).to_numpy()[1:]):.4g}" in figures
    assert "cell(s)" not in command("fit", "run/config.yaml", "--out", "run").stderr


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"baselines": ["knn"]}, "it is for classifiers or regression"), ({"split": {"folds": "leave_one_out"}}, "pairs")],
)
def test_what_does_not_apply_declines(keys, message):
    loaded({"time": TIME, "event": EVENT}, label=LABEL)
    study = {"datasets": [{"path": "data.csv", "label": LABEL}], "kernels": ["linear"]} | keys
    assert message in command("check", write_config(Path(), study)).stderr


def test_the_estimator_reads_the_headings_of_y():
    model, y = MKLSurvival(["linear"], C=1), pd.DataFrame({"event": EVENT, "time": TIME})
    assert model.fit(X, y[["time", "event"]]).predict(X) == pytest.approx(model.fit(X, y).predict(X))
    with pytest.raises(InputError, match="may mean no event"):
        model.fit(X, y.rename(columns={"event": "censored"}))
