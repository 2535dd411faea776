"""Each baseline against scikit-learn, or against the study that it stands for."""

import json

import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import ElasticNet

from mklrun import InputError, load_model
from mklrun.methods.baselines import forest
from mklrun.solvers import elastic_net
from tests.evaluation.cohorts import cohort, study_of

WHOLE = {"split": {"test_fraction": 0}, "preprocess": "none"}


def scores_of(run, table):
    return load_model(run.path / run.results["model"].iloc[-1]).decision_function(table).to_numpy()


@pytest.mark.parametrize("d", [4, 100])
def test_the_logistic_elastic_net_meets_its_optimality_conditions(d):
    table = cohort(d=d)
    run = study_of(table, baselines=[{"type": "linear", "strengths": [0.05], "l1_ratio": 0.7}], **WHOLE)
    X, ill = table.filter(like="x").to_numpy(), (table["y"] == "ill").to_numpy()
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    w = run.feature_weights.query("constraint != 'simplex'")["weight_mean"].to_numpy() * X.std(axis=0)
    penalty, residuals = 0.05 * abs(ill @ Z).max() / 48 / 0.7, ill - expit(scores_of(run, table))
    pull = (residuals @ Z / 48 - 0.3 * penalty * w) / (0.7 * penalty)
    assert residuals.mean() == pytest.approx(0, abs=1e-6)
    assert pull[w != 0] == pytest.approx(np.sign(w[w != 0]), abs=1e-3)
    assert abs(pull).max() < 1.001


def test_the_least_squares_elastic_net_is_sklearns():
    table = cohort(classes=())
    run = study_of(table, baselines=[{"type": "linear", "strengths": [0.2]}], **WHOLE)
    X, y = table.filter(like="x").to_numpy(), table["y"].to_numpy() / table["y"].std(ddof=0)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    expected = ElasticNet(0.2 * abs(y @ Z).max() / 48 / 0.5, tol=1e-10).fit(Z, y).predict(Z)
    assert scores_of(run, table) == pytest.approx(expected * table["y"].std(ddof=0), abs=1e-4)


def test_an_elastic_net_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(elastic_net, "MOST_STEPS", 1)
    with pytest.warns(UserWarning, match="did not converge"):
        run = study_of(cohort(), baselines=["linear"], **WHOLE)
    assert run.results["status"].tolist() == ["ok", "not_converged"]


@pytest.mark.parametrize("classes", [("a", "b"), ("a", "b", "c"), ()])
@pytest.mark.slow
def test_a_saved_forest_is_sklearns(classes):
    table, new = cohort(classes=classes), cohort(seed=1, classes=classes)
    run = study_of(table, baselines=[{"type": "random_forest", "trees": 20}], **WHOLE)
    seed = int(np.random.default_rng([0, 1, forest.FOREST_STREAM]).integers(2**32))
    X, X_new = table.filter(like="x"), new.filter(like="x")
    if classes:
        expected = 2 * RandomForestClassifier(20, random_state=seed).fit(X, table["y"]).predict_proba(X_new) - 1
    else:
        model = RandomForestRegressor(20, max_features=1 / 3, min_samples_leaf=5, random_state=seed)
        expected = model.fit(X, table["y"]).predict(X_new)
    assert scores_of(run, new) == pytest.approx(expected[:, 1] if len(classes) == 2 else expected)


def viewed():
    return cohort(signal=3).rename(columns={"x0": "good.a", "x1": "good.b", "x2": "noise.a", "x3": "noise.b"})


@pytest.mark.slow
def test_each_view_is_the_uniform_study_of_that_view_and_the_best_is_chosen():
    kernels, costs = [{"type": kind, "features": "each_view"} for kind in ("linear", "rbf")], [0.1, 10]
    baselines = [{"type": kind, "costs": costs, "name": kind} for kind in ("each_view", "best_view")]
    run = study_of(viewed(), kernels=kernels, baselines=baselines, compare={"reference": "best_view"})
    results = run.results.set_index("constraint")
    for view in ("good", "noise"):
        own = [kernel | {"features": {"view": view}} for kernel in kernels]
        alone = study_of(viewed(), view, kernels=own, constraints=["uniform"], model={"C": {"cv": costs}}).results
        assert results.loc[f"each_view({view})", "objective"].tolist() == pytest.approx(
            alone["objective"].tolist(), rel=1e-5
        )
    assert {json.loads(chosen)["view"] for chosen in results.loc["best_view", "chosen"]} == {"good"}
    assert set(run.comparisons["reference"]) == {"best_view"}


@pytest.mark.slow
def test_a_view_joins_a_sweep_with_its_first_kernel():
    run = study_of(
        viewed(), kernels=[{"type": "linear", "features": "each_view"}], baselines=["each_view"], sweep="1..2"
    )
    assert run.summary.query("baseline")[["method", "m"]].to_numpy().tolist() == [
        ["each_view(good)", 1],
        ["each_view(good)", 2],
        ["each_view(noise)", 2],
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"baselines": ["best_view"]}, "features: each_view"), ({"compare": {"reference": "simplx"}}, "mean 'simplex'")],
)
def test_what_cannot_be_compared_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        study_of(cohort(), **changes)


@pytest.mark.slow
def test_ties_in_auc_do_not_go_to_a_model_that_gives_one_class():
    table = cohort(signal=20, d=1)
    table = table.drop(table.query("y == 'ill'").index[:14])
    keys = {"kernels": ["linear"], "baselines": ["linear", "best_single_cv"], "split": {"folds": 2, "stratify": True}}
    results = study_of(table, metric="roc_auc", model={"C": {"cv": [1e-4, 10]}}, **keys).results
    assert results["sensitivity"].min() > 0.7


def test_the_commonest_class_has_a_pooled_auc_of_a_half():
    table = cohort(12, classes=("a", "b", "c")).replace("b", "a")
    run = study_of(table, baselines=["majority"], split={"folds": "leave_one_out"})
    assert run.summary[["pooled_roc_auc", "pooled_error"]].iloc[-1].tolist() == pytest.approx([1 / 2, 1 / 3])
