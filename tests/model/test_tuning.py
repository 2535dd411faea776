"""Tuning against GridSearchCV, and the baselines against scikit-learn's estimators."""

import gc
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC

from mklrun import InputError, MKLClassifier, MKLRegressor, load_model, run_study
from mklrun.gram.row_cache import RowCache
from mklrun.model.tuning import TuningGrid
from mklrun.resampling.cross_validation import CrossValidation
from mklrun.tasks.metrics import Error
from tests.helpers import command, real_data, small_study, task_of, with_stated_C, write_config

pytestmark = pytest.mark.usefixtures("in_tmp")
COSTS, GAMMAS = [0.03, 0.3, 3.0, 30.0], [0.003, 0.03, 0.3]


def our_folds(y, regression=False):
    """Those of an estimator, and of a study's first split."""
    folds = CrossValidation(task_of("squared" if regression else "hinge"), y[None], Error(), (0, 1)).folds(5)
    assert len({len(rows) for _, rows in folds}) == 1
    return folds


def best(search, order):
    """GridSearchCV's choice, with means that differ only by rounding taken as tied."""
    table = pd.DataFrame(search.cv_results_["params"]).assign(score=search.cv_results_["mean_test_score"].round(10))
    assert table["score"].nunique() > 1
    return table[table["score"] == table["score"].max()].sort_values(order, kind="stable").iloc[0]


def study_on(X, y, n, **keys):
    """The first n rows train, and the others test."""
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    dataset = {"name": "d", "frame": table[:n], "test_frame": table[n:], "label": "y"}
    study = {"datasets": [dataset], "preprocess": "none", "normalize": "trace", "constraints": ["sum"]}
    return with_stated_C(study | {"bounds": {"include": []}} | keys)


@pytest.mark.parametrize("name", ["heart", "ionosphere"])
@pytest.mark.parametrize("weights", [None, {-1: 1, 1: 6}, {-1: 6, 1: 1}])
@pytest.mark.slow
def test_a_width_and_C_are_those_of_a_grid_search_over_SVC(name, weights):
    X, y = real_data(name, 120)

    def weighted_accuracy(truth, predicted):
        return ((truth == predicted) * np.array([(weights or {}).get(label, 1) for label in truth])).sum()

    grid, scoring = {"C": COSTS, "gamma": GAMMAS}, make_scorer(weighted_accuracy)
    search = GridSearchCV(SVC(class_weight=weights, tol=1e-8), grid, cv=our_folds(y), scoring=scoring).fit(X, y)
    expected = best(search, ["C", "gamma"])
    kernel = {"type": "rbf", "gamma": {"cv": GAMMAS}, "normalize": "trace"}
    ours = MKLClassifier([kernel], "sum", C={"cv": COSTS[::-1]}, class_weight=weights).fit(X, y)
    assert ours.chosen_ == {"kernels.0.gamma": expected["gamma"], "C": expected["C"]}
    twin = SVC(C=expected["C"], gamma=expected["gamma"], class_weight=weights, tol=1e-8).fit(X, y)
    assert ours.decision_function(X) == pytest.approx(twin.decision_function(X), abs=2e-3)

    fixed = GridSearchCV(
        SVC(gamma=0.03, class_weight=weights, tol=1e-8), {"C": COSTS}, cv=our_folds(y), scoring=scoring
    )
    alone = MKLClassifier([kernel | {"gamma": 0.03}], "sum", C={"cv": COSTS}, class_weight=weights).fit(X, y)
    assert best(fixed.fit(X, y), ["C"])["C"] == alone.C_


def test_each_fold_learns_its_own_widths_and_lambda_goes_by_its_rows():
    X, y = real_data("diabetes", 100)
    kernels, norms, strengths = ["linear", "rbf", "laplacian"], [1, 1.5, 4], [0.001, 0.03, 1]
    grid = {"constraint": [{"type": "lp", "p": p} for p in norms], "reg_lambda": strengths}
    search = GridSearchCV(MKLRegressor(kernels), grid, cv=our_folds(y, True), scoring="neg_mean_squared_error").fit(
        X, y
    )
    ours = MKLRegressor(kernels, {"type": "lp", "p": {"cv": norms}}, reg_lambda={"cv": strengths}).fit(X, y)
    expected = search.best_params_
    assert ours.chosen_ == {"constraint.p": expected["constraint"]["p"], "lambda": expected["reg_lambda"]}
    assert ours.predict(X) == pytest.approx(search.predict(X), abs=1e-4)


def test_the_metric_tunes():
    X, y = real_data("heart", 200)
    costs = [0.3, 1, 3, 10, 30]  # under a smaller C all rows get one class, and tuning by AUC passes over that
    keys = {"kernels": [{"type": "rbf", "gamma": 0.03}], "model": {"C": {"cv": costs}}}
    chosen = {}
    for metric, scoring in (("error", "accuracy"), ("roc_auc", "roc_auc")):
        search = GridSearchCV(SVC(gamma=0.03, tol=1e-8), {"C": costs}, cv=our_folds(y[:150]))
        expected = best(search.set_params(scoring=scoring).fit(X[:150], y[:150]), ["C"])["C"]
        row = run_study(study_on(X, y, 150, metric=metric, **keys)).iloc[0]
        assert json.loads(row["chosen"]) == {"C": expected}
        scores = SVC(gamma=0.03, C=expected, tol=1e-8).fit(X[:150], y[:150]).decision_function(X[150:])
        assert row["roc_auc"] == pytest.approx(roc_auc_score(y[150:], scores), abs=2e-3)
        chosen[metric] = expected
    assert chosen["error"] != chosen["roc_auc"]


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.slow
def test_each_baseline_equals_its_twin(regression):
    X, y = real_data("diabetes" if regression else "heart", 160)
    n, folds = 100, our_folds(y[:100], regression)
    scoring = "neg_mean_squared_error" if regression else "accuracy"
    distances = euclidean_distances(X[:n], squared=True)[np.triu_indices(n, 1)]
    widths = {"best_single_cv": GAMMAS, "rbf_svm": list(np.array([0.25, 1, 4]) / np.median(distances))}
    baselines = [
        {"type": "knn", "name": "knn"},
        {"type": "best_single_cv", "name": "best_single_cv", "costs": COSTS},
        {"type": "rbf_svm", "name": "rbf_svm", "costs": COSTS, "multipliers": [0.25, 1, 4]},
    ]
    keys = {"kernels": [{"type": "rbf", "gamma": GAMMAS}], "model": {"intercept": not regression}}
    results = run_study(study_on(X, y, n, baselines=baselines, **keys), out="run").set_index("constraint")
    neighbours = KNeighborsRegressor() if regression else KNeighborsClassifier()
    search = GridSearchCV(neighbours, {"n_neighbors": [1, 3, 5, 9, 15, 25]}, cv=folds, scoring=scoring).fit(
        X[:n], y[:n]
    )
    twins = {"knn": neighbours.set_params(n_neighbors=int(best(search, ["n_neighbors"])["n_neighbors"]))}
    for name, gammas in widths.items():
        model = KernelRidge(kernel="rbf") if regression else SVC(tol=1e-8)
        grid = {"gamma": gammas} | ({"alpha": [1 / C for C in COSTS]} if regression else {"C": COSTS})
        search = GridSearchCV(model, grid, cv=folds, scoring=scoring).fit(X[:n], y[:n])
        twins[name] = model.set_params(**best(search, list(grid)).drop("score"))
    for name, twin in twins.items():
        predicted = twin.fit(X[:n], y[:n]).predict(X[n:])
        error = np.mean((predicted - y[n:]) ** 2 if regression else predicted != y[n:])
        assert results["test_error"][name] == pytest.approx(error, rel=1e-6), name
        saved = load_model(f"run/{results['model'][name]}").predict(X[n:])
        assert saved.to_numpy(float) == pytest.approx(predicted, abs=1e-6), name
    assert json.loads(results["chosen"]["knn"]) == {"neighbours": twins["knn"].n_neighbors}


def test_a_sweep_tunes_only_the_kernels_that_it_uses_and_resumes_from_its_own_config():
    kernels = ["linear", {"type": "rbf", "gamma": ["median", {"cv": ["1e-2", 1]}]}]
    study = small_study(kernels=kernels, constraints=[{"type": "lp", "p": {"cv": [2, 1], "folds": 3}}])
    results = run_study(study, kernels="1,3", out="run")
    assert set(results["constraint"]) == {"lp(p={cv: [2, 1], folds: 3})"}
    assert [list(json.loads(text)) for text in results["chosen"][:2]] == [
        ["constraint.p"],
        ["kernels.1.gamma.1", "constraint.p"],
    ]
    assert run_study("run/config.yaml", out="run").equals(results)
    kernels[1]["gamma"][1]["cv"].append(2)
    with pytest.raises(InputError, match="`kernels` changed"):
        run_study(study, kernels="1,3", out="run")


def test_a_tuned_option_voids_the_certificates_that_did_not_pay_for_it():
    bounds = {"include": ["holdout", "moment_certified"], "calibration": 10}
    tuned = {"type": "lp", "p": {"cv": [1, 2]}, "name": "tuned"}
    run_study(small_study(constraints=["lp", tuned], model={"C": {"cv": [1, 2]}}, bounds=bounds), out="run")
    standings = pd.read_csv("run/bounds.csv").groupby(["constraint", "bound"])["standing"].agg(set)
    assert standings.pop(("tuned", "moment_certified")) == {"plug-in"}
    assert list(standings) == [{"certified"}] * 3


def test_tuning_a_precomputed_width_matches_the_same_kernel_from_features():
    X, y = real_data("heart", 80)
    np.savez("d.npz", X=X, y=y)
    np.save("D.npy", euclidean_distances(X, squared=True))
    study = small_study(datasets=["d.npz"], preprocess="none", constraints=["sum"])
    entries = {"type": "rbf"}, {"type": "precomputed", "path": "D.npy", "distance": True}
    ours, theirs = (run_study(study | {"kernels": [entry | {"gamma": {"cv": GAMMAS}}]}) for entry in entries)
    assert ours["chosen"].equals(theirs["chosen"])
    assert ours["objective"].to_numpy() == pytest.approx(theirs["objective"].to_numpy())


WIDE = {"cv": list(range(1, 31))}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"kernels": [{"type": "rbf", "gamma": WIDE, "multiplier": WIDE}], "model": {"C": WIDE}}, "27,000 points"),
        ({"kernels": [{"type": "rbf", "gamma": {"cv": [1, -1]}}]}, "greater than 0"),
        ({"kernels": [{"type": "rbf", "gamma": {"cv": []}}]}, "write `gamma` as"),
        ({"kernels": [{"type": "rbf", "count": {"cv": [1, 2]}}]}, "`count` cannot be tuned"),
        ({"kernels": [{"type": "rbf", "normalize": {"cv": ["trace", "none"]}}]}, "not a number"),
        ({"constraints": [{"type": "trace", "signed": {"cv": [True, False]}}]}, "not a number"),
        ({"constraints": [{"type": "lp", "p": {"cv": [1, 1.5]}}], "solver": {"backend": "cvxopt"}}, "p = 1, 2"),
        (
            {"constraints": [{"type": "lp", "p": WIDE | {"folds": 3}}], "model": {"C": WIDE | {"folds": 4}}},
            "same folds",
        ),
        ({"metric": "r2"}, "does not suit"),
    ],
)
def test_check_refuses_a_grid_that_cannot_run(tmp_path, changes, words):
    done = command("check", write_config(tmp_path, small_study(**changes)))
    assert done.exit_code == 2
    assert words in done.stderr
    assert "study.yaml" in done.stderr


@pytest.mark.parametrize("constraint", ["uniform", "simplex"])
def test_leaving_beaten_costs_early_and_starting_from_other_folds_changes_no_result(constraint, monkeypatch):
    X, y = real_data("ionosphere", 300)
    kernels, dropped, racing = ["linear", {"type": "rbf", "multiplier": [1, 4]}], [], CrossValidation.beaten
    target = np.sin(X[:, 0]) + y
    monkeypatch.setattr(CrossValidation, "beaten", lambda *given: dropped.append(racing(*given)) or dropped[-1])
    raced = MKLRegressor(kernels, constraint, C="auto").fit(X, target)
    monkeypatch.setattr(CrossValidation, "beaten", lambda self, rows, scores: np.zeros(len(scores), dtype=bool))
    assert np.concatenate(dropped).any()
    assert raced.C_ == MKLRegressor(kernels, constraint, C="auto").fit(X, target).C_
    cold = MKLRegressor(kernels, constraint, C=raced.C_).fit(X, target)
    assert raced.objective_ == pytest.approx(cold.objective_, rel=1e-6)


def test_candidates_that_are_equally_good_seldom_drop_out():
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    validation = CrossValidation(task_of("squared"), y[None], Error(), (0,))
    draws = [
        validation.beaten(np.arange(200), y + rng.normal(size=(3, 1, 200)) * [[[1]], [[1]], [[2]]]) for _ in range(200)
    ]
    first, second, noisier = np.mean(draws, axis=0)
    assert max(first, second) < 0.06
    assert noisier == 1


def test_folds_at_fixed_weights_evaluate_no_kernel_entry_twice():
    X, y = real_data("heart", 200)
    study = study_on(X, y, 180, kernels=[{"type": "rbf", "gamma": GAMMAS}], model={"C": {"cv": COSTS}})
    assert 0 < run_study(study)["kernel_queries"].item() <= len(GAMMAS) * 180**2


def test_a_fit_frees_its_kernels_without_a_search_for_cycles():
    gc.collect()
    gc.disable()
    try:
        before = sum(isinstance(held, RowCache) for held in gc.get_objects())
        MKLClassifier(["rbf"], "uniform", C=1).fit(*real_data("heart", 50))
        assert sum(isinstance(held, RowCache) for held in gc.get_objects()) == before
    finally:
        gc.enable()


def test_folds_do_not_repeat_the_newton_steps_that_stalled_on_another(caplog):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(2, size=(200, 4)), rng.normal(size=(200, 4))]
    y = np.where(rng.random(200) < 0.15, 1 - X[:, 0], X[:, 0])  # many rows tie on the margin, so J has kinks
    with caplog.at_level("INFO", "mklrun.solvers.dispatch"):
        model = MKLClassifier([{"type": "rbf", "features": "each"}], C={"cv": [0.1]}).fit(X, y)
    assert caplog.text.count("(interior point after newton)") == 1 <= caplog.text.count("(interior point)")
    assert model.status_ == "ok"


def test_no_fold_keeps_weights_that_were_learned_from_its_held_out_rows(monkeypatch):
    """On noise at a tiny C, such weights would give errors below chance."""
    found, losses = [], CrossValidation.losses
    monkeypatch.setattr(CrossValidation, "losses", lambda *given: found.append(losses(*given)) or found[-1])
    X, y = np.random.default_rng(1).normal(size=(100, 60)), np.arange(100) % 2
    model = MKLClassifier([{"type": "rbf", "features": "each"}], C={"cv": [1e-5, 1e-4, 1e-3, 0.1]})
    model.fit(X, y)
    monkeypatch.setattr(TuningGrid, "_remember", lambda *given: None)
    model.fit(X, y)
    assert found[0]["loss"] == pytest.approx(found[1]["loss"])
