"""Many targets, against one regression for each."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.optimize import minimize_scalar
from scipy.signal import lfilter
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold

from mklrun import InputError, MKLRegressor, load_model, load_run
from mklrun.data.dataset import load_dataset
from mklrun.data.spec import DataSpec
from mklrun.problems.ridge_path import RidgePath
from mklrun.report.build import report_files
from mklrun.storage.run import Run
from tests.helpers import command, write_config

N = 50


def views_and_targets(targets, n=N, seed=0):
    """The even targets follow the first view, and the odd ones the second. Each has its own unit and mean."""
    rng = np.random.default_rng(seed)
    views = [rng.normal(size=(n, 3)), rng.normal(size=(n, 5))]
    Y = np.column_stack([views[j % 2] @ rng.normal(size=(3, 5)[j % 2]) for j in range(targets)])
    return views, (Y + 0.5 * rng.normal(size=Y.shape) + 100) * 10 ** rng.uniform(-3, 3, targets)


def kernels(targets):
    views, Y = views_and_targets(targets)
    return [X @ X.T for X in views], Y


def fitted(Ks, Y, constraint, weights=None, groups=None, **options):
    return MKLRegressor("precomputed", constraint, normalize="none", **options).fit(Ks, Y, weights, groups)


@pytest.mark.parametrize("constraint", ["uniform", "simplex", "evidence"])
@pytest.mark.parametrize("targets", ["per_target", "shared"])
@pytest.mark.parametrize("intercept", [True, False])
def test_each_target_is_the_ridge_regression_at_its_weights_and_C(constraint, targets, intercept):
    (Ks, Y), weights = kernels(3), 1.0 + np.arange(N) % 3
    model = fitted(Ks, Y, constraint, weights, targets=targets, intercept=intercept, C="auto")
    for y, predicted, theta, C in zip(Y.T, model.predict(Ks).T, model.weights_, np.resize(model.C_, 3), strict=True):
        alone = fitted(Ks, y, {"type": "fixed", "weights": list(theta)}, weights, intercept=intercept, C=C)
        assert predicted == pytest.approx(alone.predict(Ks), abs=1e-6 * y.std())
    assert targets == "per_target" or not np.ptp(model.weights_, axis=0).any()
    assert model.status_ == "ok"


@pytest.mark.parametrize("targets", [4, 70])
def test_shared_weights_minimise_the_sum_over_the_standardised_targets(targets):
    Ks, Y = kernels(targets)
    Z, H = (Y - Y.mean(axis=0)) / Y.std(axis=0), np.eye(N) - 1 / N

    def objective(t):
        return np.vdot(Z, np.linalg.solve(H @ (t * Ks[0] + (1 - t) * Ks[1]) @ H + np.eye(N) / 0.1, Z)) / 2

    best, model = minimize_scalar(objective, bounds=(0, 1)), fitted(Ks, Y, "simplex", targets="shared", C=0.1)
    assert model.objective_ == pytest.approx(best.fun, rel=1e-6)
    assert model.weights_[0, 0] == pytest.approx(best.x, abs=2e-3)
    assert model.gap_ <= 1e-6


def test_the_evidence_is_the_restricted_likelihood():
    (K, _), Y = kernels(2)
    weights, Z, costs = 1.0 + np.arange(N) % 3, np.c_[np.ones(N), np.arange(N)], np.array([0.01, 1, 30])

    def surprise(y, C):
        inverse = np.linalg.inv(K + np.diag(1 / (C * weights)))
        P = inverse - inverse @ Z @ np.linalg.solve(Z.T @ inverse @ Z, Z.T @ inverse)
        return (N - 2) * np.log(y @ P @ y) - np.linalg.slogdet(inverse)[1] + np.linalg.slogdet(Z.T @ inverse @ Z)[1]

    expected = np.array([[surprise(y, C) for C in costs] for y in Y.T])
    assert np.diff(RidgePath.of(K.copy(), Z, weights).surprises(Y.T, costs)) == pytest.approx(
        np.diff(expected), abs=1e-4
    )


def test_each_target_finds_its_own_view_and_a_constant_one_does_no_harm():
    Ks, Y = kernels(40)
    model = fitted(Ks, np.c_[Y, np.full(N, 0.1)], "evidence")
    assert (model.weights_[:40].argmax(axis=1) == np.arange(40) % 2).all()
    assert model.predict(Ks)[:, -1].tolist() == [0.1] * N
    assert model.gap_ < 1e-12


def test_with_groups_C_has_the_least_error_on_left_out_groups():
    (Ks, Y), groups, costs = kernels(6), np.arange(N) % 7, [0.001, 0.03, 1, 30]
    K, Y, errors = np.sum(Ks, axis=0), Y - Y.mean(axis=0), np.zeros((4, 6))
    for train, test in GroupKFold(5).split(K, groups=groups):
        for error, C in zip(errors, costs, strict=True):
            ridge = KernelRidge(1 / C, kernel="precomputed").fit(K[np.ix_(train, train)], Y[train])
            error += ((ridge.predict(K[np.ix_(test, train)]) - Y[test]) ** 2).sum(axis=0)
    model = fitted(Ks, Y, "sum", groups=groups, C={"cv": costs}, intercept=False)
    assert model.C_.tolist() == np.array(costs)[errors.argmin(axis=0)].tolist()


def test_a_time_series_of_noise_is_not_taken_for_signal():
    rng = np.random.default_rng(0)
    X, Y = (lfilter([1], [1, -0.9], rng.normal(size=(300, width)), axis=0) for width in (200, 20))
    with pytest.warns(UserWarning, match="Name the runs with `groups`"):
        model = MKLRegressor(["linear"], "evidence").fit(X[:200], Y[:200])
    order = rng.permutation(200)  # which hides the series, so that neighbours vouch for each other
    misled = MKLRegressor(["linear"], "evidence").fit(X[order], Y[order])
    of_the_mean = r2_score(Y[200:], np.tile(Y[:200].mean(axis=0), (100, 1)))
    assert of_the_mean - model.score(X[200:], Y[200:]) < (of_the_mean - misled.score(X[200:], Y[200:])) / 3


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        (501, {}, "use `evidence`"),
        (2, {"loss": "epsilon_insensitive"}, "use `loss: squared`"),
        (2, {"approximation": {"rank": 5}}, "no `approximation`"),
        (2, {"constraint": {"type": "lp", "p": {"cv": [1, 2]}}}, "targets: shared"),
    ],
)
def test_what_many_targets_cannot_have_is_refused(targets, options, message):
    with pytest.raises(InputError, match=message):
        MKLRegressor(**options).fit(*views_and_targets(targets))


def write_files(targets):
    views, Y = views_and_targets(targets, 80)
    ids = pd.Index([f"s{i}" for i in range(80)], name="id")
    for name, X in zip("ab", views, strict=True):
        pd.DataFrame(X, ids).add_prefix("f").to_csv(f"{name}.csv")
    labels = pd.DataFrame(Y, ids).add_prefix("voxel")
    labels.to_csv("y.csv")
    return labels


def test_a_missing_target_is_refused_or_its_row_left_out(in_tmp):
    labels = write_files(3)
    labels.iloc[4, 2] = np.nan
    labels.to_csv("y.csv")
    keys = {"path": "a.csv", "labels": "y.csv", "id": "id", "label": {"pattern": "*"}}
    with pytest.raises(InputError, match="line 6, column 'voxel2'"):
        load_dataset(DataSpec(**keys))
    assert load_dataset(DataSpec(**keys, drop_unlabelled=True)).y.tolist() == labels.dropna().to_numpy().tolist()


@pytest.mark.parametrize("targets", [3, 60])
def test_a_study_gives_each_targets_figures_and_stores_them_as_arrays(in_tmp, targets):
    labels = write_files(targets)
    study = yaml.safe_load(command("init", "a.csv", "b.csv", "y.csv", "--label", "voxel*").stdout)
    study |= {"split": {"repeats": 2}, "constraints": ["evidence"], "importance": "none"}
    assert command("fit", write_config(Path(), study), "--out", "run").exit_code == 0
    run, each = load_run("run"), []
    for cell in run.results.itertuples():
        ids = run.splits.query(f"split == {cell.split} and part == 'test'")["id"]
        predicted = load_model(Path("run", cell.model)).predict({"a": "a.csv", "b": "b.csv"})
        each.append(r2_score(labels.loc[ids], predicted.loc[ids, labels.columns], multioutput="raw_values"))
        assert cell.r2 == pytest.approx(each[-1].mean())
    table = run.targets
    assert table["target"].tolist() == list(labels)
    assert table["r2"].to_numpy() == pytest.approx(np.mean(each, axis=0))
    assert table.filter(like="theta_").sum(axis=1).to_numpy() == pytest.approx(1)
    assert ("predictions" in run.tables) == (targets == 3)
    if targets == 3:
        return
    assert not [path for path in Path("run").rglob("*.json") if "voxel7" in path.read_text()]
    assert "plots/a+b-target-weights.png" in report_files(Run.read(Path("run")), public=True)

    Path("run/targets.csv").write_text("")
    with pytest.warns(UserWarning, match="rebuilt from the cells"):
        assert load_run("run").targets.equals(table)
    next(Path("run/cells").glob("*.npz")).write_bytes(b"damaged")
    assert "1 cell(s) are damaged" in command("fit", "study.yaml", "--out", "run").stderr
    assert load_run("run").targets.equals(table)


@pytest.mark.usefixtures("in_tmp")
def test_arrays_hold_views_and_targets():
    (A, B), Y = views_and_targets(4)
    for name, array in {"A": A, "B": B, "Y": Y, "first": Y[:, 0]}.items():
        np.save(name, array)
    np.savez("both", X=A, y=Y)
    views = {"views": {"a": "A.npy", "b": "B.npy"}, "join": "position"}
    for keys in (
        views | {"labels": "Y.npy", "label": {"pattern": "*"}},
        {"path": "both.npz", "label": {"pattern": "y*"}},
    ):
        assert load_dataset(DataSpec(**keys)).y == pytest.approx(Y)
    one = load_dataset(DataSpec(**views, labels="first.npy"))
    assert np.c_[one.features.numbers, one.y] == pytest.approx(np.c_[A, B, Y[:, 0]])
