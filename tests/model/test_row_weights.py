"""A row of weight 2 is that row twice, and one of weight 0 is no row."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from mklrun import InputError, MKLClassifier, MKLRegressor, run_study
from mklrun.base.row_weights import median
from mklrun.data.dataset import load_dataset
from mklrun.data.spec import DataSpec
from mklrun.methods.catalogue import METHODS
from mklrun.problems.losses import LOSSES
from tests.evaluation.cohorts import cohort, config_of, study_of
from tests.helpers import ROW_LOSSES

RNG = np.random.default_rng(0)
WEIGHTS = RNG.integers(0, 4, 40)
REPEATS = np.repeat(np.arange(40), WEIGHTS)
KERNELS = [
    "linear",
    "rbf",
    {"type": "polynomial", "normalize": "variance"},
    {"type": "matern", "normalize": "variance"},
]
CONSTRAINTS = [
    *(
        "sum",
        "uniform",
        "best_single",
        "simplex",
        "lp",
        "elastic_net",
        "trace",
        "ball",
        "alignment",
        {"type": "easymkl", "lambda": 0.1},
    ),
    *({"type": "fixed", "weights": [1, 2, 0, 1]}, {"type": "subset", "size": 2}, {"type": "trace", "signed": True}),
    *({"type": "easymkl", "lambda": 1}, "continuous", "polynomial"),
]


def both_ways(model, X, y):
    weighted = model.fit(X, y, WEIGHTS)
    found = weighted.objective_, weighted.weights_, weighted.aKa_
    model.fit(X.iloc[REPEATS].reset_index(drop=True), y[REPEATS])
    assert found[0] == pytest.approx(model.objective_, rel=2e-6)
    assert found[1] == pytest.approx(model.weights_, abs=2e-3)
    assert found[2] == pytest.approx(model.aKa_, rel=1e-3)


def features_and_labels(**options):
    table = cohort(40, **options)
    return table.filter(like="x"), table["y"].to_numpy()


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 5)), min_size=1), st.sampled_from([1, 0.1, 1e-9]))
def test_the_median_is_that_of_the_repeats(pairs, unit):
    values, counts = np.array(pairs).T
    assert median(values, unit * counts) == np.median(np.repeat(values, counts))


@pytest.mark.parametrize("constraint", CONSTRAINTS, ids=str)
def test_every_constraint(constraint):
    both_ways(MKLClassifier(KERNELS, constraint, class_weight="balanced"), *features_and_labels())


@pytest.mark.parametrize("loss", ROW_LOSSES)
def test_every_loss_under_lambda(loss):
    regression = LOSSES[loss].on_residuals
    model = (MKLRegressor if regression else MKLClassifier)(KERNELS, "lp", loss=loss, reg_lambda=0.01)
    both_ways(model, *features_and_labels(classes=None if regression else list("abc")))


@pytest.mark.parametrize("class_weight", [None, "balanced", {"ill": 3}])
def test_a_learned_C(class_weight):
    model = MKLClassifier(KERNELS, {"type": "trace", "learn_C": True}, loss="squared_hinge", class_weight=class_weight)
    both_ways(model, *features_and_labels())


def test_alignment_of_rank_one_kernels_and_the_commonest_grams():
    X, y = features_and_labels()
    X = X.assign(text=["".join(RNG.choice(list("ACGT"), 8)) for _ in y])
    kernels = [{"type": "linear", "features": "each"}, {"type": "ngram", "k": 2, "count": 3, "column": "text"}]
    both_ways(MKLClassifier(kernels, "alignment"), X, y)


def test_the_median_of_given_distances():
    X, y = features_and_labels()
    D, model = cdist(X, X), MKLClassifier({"type": "precomputed", "distance": True})
    expected = model.fit([D[np.ix_(REPEATS, REPEATS)]], y[REPEATS]).decision_function([D[:, REPEATS]])
    assert model.fit([D], y, WEIGHTS).decision_function([D]) == pytest.approx(expected, abs=1e-6)
    assert WEIGHTS[model.support_].all()


def test_a_series_of_weights_is_as_an_array():
    table = cohort(40).set_index("id").assign(w=WEIGHTS)
    X, y = table.filter(like="x"), table["y"]
    assert MKLClassifier().fit(X, y, table["w"]).aKa_ == MKLClassifier().fit(X, y, WEIGHTS).aKa_


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*copies")
@pytest.mark.parametrize("preprocess", ["standardize", "minmax"])
def test_a_study_scales_and_fills_by_the_weights(tmp_path, preprocess):
    table, test = cohort(40).drop(columns="id"), cohort(30, seed=1).drop(columns="id")
    table["site"], test["site"] = RNG.choice(["a", "b", "c", None], 40), RNG.choice(["a", "b", None], 30)
    table.loc[::3, "x1"] = np.nan
    study = {
        "split": {},
        "preprocess": preprocess,
        "model": {"lambda": 0.01},
        "baselines": ["majority", {"type": "linear", "strengths": [0.1]}],
    }
    weighted, repeated = (
        study_of(rows, tmp_path / name, {"id": None, "test_frame": test, **entry}, **study)
        for name, rows, entry in (
            ("weighted", table.assign(W=WEIGHTS), {"weights": "w"}),
            ("repeated", table.iloc[REPEATS].reset_index(drop=True), {}),
        )
    )
    assert weighted.results["C"][0] == repeated.results["C"][0] == pytest.approx(1 / (0.02 * WEIGHTS.sum()))
    assert weighted.results["n_train"][0] == np.count_nonzero(WEIGHTS)
    assert weighted.predictions["score"].tolist() == pytest.approx(repeated.predictions["score"].tolist(), abs=2e-3)


def test_weights_beside_the_labels_of_views_are_no_feature():
    table = cohort(40).assign(w=WEIGHTS)
    views = {"a": table[["id", "x0", "w"]][::-1], "b": table[["id", "x1"]]}
    data = load_dataset(DataSpec(views=views, labels=table[["id", "y", "w"]], id="id", weights="w"))
    assert (data.label, list(data.features.kinds)) == ("y", ["a.x0", "b.x1"])
    assert data.weights.tolist() == WEIGHTS[WEIGHTS > 0].tolist()
    assert data.features.numbers[:, 0].tolist() == table["x0"][WEIGHTS > 0].tolist()
    assert f"{(WEIGHTS == 0).sum()} rows of weight 0 left out" in data.describe()
    with pytest.raises(InputError, match="not in this file, that of the label"):
        load_dataset(DataSpec(views=views, labels=table[["id", "y"]], id="id", weights="w"))


@pytest.mark.parametrize(("cell", "fault"), [("-1", "negative"), ("", "missing"), ("two", "not a number")])
def test_a_bad_weight_is_named(tmp_path, cell, fault):
    (tmp_path / "rows.csv").write_text(f"x,y,w\n1,a,1\n2,b,{cell}\n3,a,2\n4,b,1\n")
    with pytest.raises(InputError, match=f"line 3, column 'w'.*{fault}"):
        load_dataset(DataSpec(path=str(tmp_path / "rows.csv"), weights="w"))


def test_a_method_that_would_ignore_weights_refuses_them():
    takers = {method.model_fields["type"].default for method in METHODS if method.takes_weights}
    assert not takers & {"knn", "pac_bayes", "pick_to_learn", "span", "hierarchical"}
    with pytest.raises(InputError, match=r"knn.*takes no row weights"):
        run_study(config_of(cohort(40).assign(w=WEIGHTS), {"weights": "w"}, baselines=["knn"]))


@pytest.mark.slow
def test_other_weights_are_another_study(tmp_path):
    study_of(cohort(40).assign(w=WEIGHTS + 1), tmp_path, dataset={"weights": "w"})
    with pytest.raises(InputError, match="the data changed"):
        study_of(cohort(40).assign(w=WEIGHTS + 2), tmp_path, dataset={"weights": "w"})


@pytest.mark.parametrize(("classes", "bound"), [("ab", "compression"), (None, "stability")])
def test_bounds_that_count_each_row_once_are_not_certified(classes, bound):
    table = cohort(40, classes=classes and list(classes))
    study = {
        "kernels": [{"type": "rbf", "gamma": 0.2}],
        "normalize": "trace",
        "constraints": ["sum"],
        "preprocess": "none",
        "model": {"intercept": False},
        "bounds": {"include": [bound, "holdout"], "target_range": 9},
    }
    plain, weighted = (
        run_study(config_of(table.assign(w=w), {"weights": "w"}, **study)).iloc[0] for w in (1, WEIGHTS + 1)
    )
    assert plain[f"standing_{bound}"] == weighted["standing_holdout"] == "certified"
    assert pd.isna(weighted[f"bound_{bound}"]) or weighted[f"standing_{bound}"] == "plug-in"


@pytest.mark.slow
def test_ids_are_positions_in_the_files_and_a_test_file_keeps_every_row(tmp_path):
    table, test = (cohort(40, seed, classes=None).drop(columns="id").assign(w=WEIGHTS) for seed in (0, 1))
    found = study_of(table, tmp_path / "folds", {"id": None, "weights": "w"}).predictions
    assert found["label"].astype(float).tolist() == pytest.approx(table["y"][found["id"].astype(int)].tolist())
    found = study_of(table, tmp_path / "given", {"id": None, "weights": "w", "test_frame": test}, split={}).predictions
    assert found["id"].astype(int).tolist() == list(range(40, 80))
