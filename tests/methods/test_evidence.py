"""Weights by the marginal likelihood, against its formula, finite differences and statsmodels' REML."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mklrun import InputError, MKLClassifier, MKLRegressor, load_model, load_run, run_study
from mklrun.base.machine import Budget
from mklrun.problems.variance_components import DenseLikelihood, LowRankLikelihood, likelihood_of
from tests.helpers import make_bank, matrices

BLOCKS = [[0, 1, 2], [3, 4, 5, 6], [7, 8]]
LINEAR = [{"type": "linear", "features": block} for block in BLOCKS]
MIXED = [*LINEAR[:2], {"type": "rbf", "features": BLOCKS[2]}]
REML = {"type": "evidence", "spread": np.inf}


def drawn(seed=0, n=60, scales=(1.0, 0.5, 0.7)):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 9))
    w = np.concatenate([scale * rng.normal(size=len(block)) for scale, block in zip(scales, BLOCKS, strict=True)])
    return X, 3 + X @ w + rng.normal(size=n)


def restricted_likelihood(K, Y, Z, weights, log_ratios):
    """Minus the log density of error contrasts, at the best scale, up to a constant."""
    from scipy.linalg import null_space

    Q = null_space(Z.T) if Z.size else np.eye(len(Z))
    V = Q.T @ (np.tensordot(np.exp(log_ratios), K, 1) + np.diag(1 / weights)) @ Q
    contrasts = Y @ Q
    scale = np.sum(contrasts.T * np.linalg.solve(V, contrasts.T)) / contrasts.size
    return (len(Y) * np.linalg.slogdet(V)[1] + contrasts.size * np.log(scale)) / 2


@given(st.integers(0, 10**6), st.sampled_from(["low rank", "held", "recomputed"]), st.integers(0, 3), st.integers(1, 3))
def test_the_likelihood_and_its_gradient(seed, form, effects, outputs):
    rng, n = np.random.default_rng(seed), 25
    bank = make_bank(
        rng.normal(size=(n, 9)),
        LINEAR if form == "low rank" else MIXED,
        memory=20_000 if form == "recomputed" else Budget.memory,
    )
    Y, Z, weights = rng.normal(size=(outputs, n)), rng.normal(size=(n, effects)), rng.uniform(0.3, 3, n)
    likelihood = likelihood_of(bank, Y, Z, weights)
    assert (
        isinstance(likelihood, LowRankLikelihood)
        if form == "low rank"
        else bool(len(likelihood.matrices._held)) == (form == "held")
    )

    def expected(x):
        return restricted_likelihood(matrices(bank), Y, Z, weights, x)

    x, other = rng.normal(size=(2, 3))
    value, gradient, _ = likelihood.derivatives(x)
    assert value - likelihood.derivatives(other)[0] == pytest.approx(expected(x) - expected(other), abs=1e-8)
    differences = [(expected(x + step) - expected(x - step)) / 2e-5 for step in 1e-5 * np.eye(3)]
    assert gradient == pytest.approx(differences, abs=1e-6)


def test_both_forms_give_one_information():
    X, y = drawn()
    arguments = make_bank(X, LINEAR), np.array([y, y**2]), np.ones((60, 1)), np.linspace(0.5, 2, 60)
    dense, low_rank = (
        form(*arguments).derivatives(np.array([0.3, -1, 1])) for form in (DenseLikelihood, LowRankLikelihood)
    )
    assert dense[2] == pytest.approx(low_rank[2], rel=1e-8)


@pytest.mark.parametrize("with_confound", [False, True])
def test_the_components_are_those_of_statsmodels(tmp_path, no_report, with_confound):
    from statsmodels.regression.mixed_linear_model import MixedLM, VCSpec

    X, y = drawn(n=80)
    age = np.random.default_rng(1).normal(size=80) + X[:, 0]
    y = y + with_confound * 2 * age
    fixed = np.column_stack([np.ones(80), age][: 1 + with_confound])
    spec = VCSpec(list("abc"), [[list(map(str, block))] for block in BLOCKS], [[X[:, block]] for block in BLOCKS])
    theirs = MixedLM(y, fixed, np.zeros(80), exog_re=np.zeros((80, 0)), exog_vc=spec).fit(method="bfgs", gtol=1e-7)

    table = pd.DataFrame(X, columns=[f"{view}.x{j}" for view, block in zip("abc", BLOCKS, strict=True) for j in block])
    table = table.assign(age=age, y=y)
    entry = {"frame": table, "test_frame": table[:5] + 1, "label": "y", "confounds" if with_confound else "drop": "age"}
    kernels = [{"type": "linear", "features": {"pattern": f"{view}.*"}} for view in "abc"]
    config = {"datasets": [entry], "kernels": kernels, "constraints": [REML], "preprocess": "none", "normalize": "none"}
    (row,) = run_study(config | {"importance": "none"}, out=tmp_path / "run").to_dict("records")
    weights = load_run(tmp_path / "run").weights
    assert weights["theta"].tolist() == pytest.approx(theirs.vcomp / theirs.vcomp.sum(), rel=2e-3)
    assert row["C_chosen"] == pytest.approx(theirs.vcomp.sum() / theirs.scale, rel=2e-3)
    residuals = X - fixed @ np.linalg.lstsq(fixed, X)[0]
    explained = theirs.vcomp * [residuals[:, block].var(axis=0).sum() for block in BLOCKS]
    assert weights["variance_share"].tolist() == pytest.approx(explained / (explained.sum() + theirs.scale), rel=2e-3)
    assert (row["status"], row["solves"]) == ("ok", 1)
    assert np.isnan(row["gap"]) and row["stationarity"] <= 1e-3


@pytest.mark.parametrize("spread", [0.5, 2])
@pytest.mark.parametrize("classes", [0, 3])
def test_the_pull_towards_the_average(spread, classes):
    from scipy.optimize import minimize

    X, y = drawn(scales=(1, 0, 0.3))
    y = np.searchsorted(np.quantile(y, [0.3, 0.6]), y) if classes else y
    Y = np.where(y == np.arange(3)[:, None], 1.0, -1.0) if classes else y[None]
    K = matrices(make_bank(X, MIXED, "variance"))

    def objective(x):
        return restricted_likelihood(K, Y, np.ones((60, 1)), np.ones(60), x) + 3 * x.var() / (2 * spread**2)

    ratios = np.exp(minimize(objective, np.zeros(3)).x)
    model = (MKLClassifier if classes else MKLRegressor)(MIXED, constraint={"type": "evidence", "spread": spread})
    assert model.fit(X, y).weights_ == pytest.approx(ratios / ratios.sum(), rel=5e-3)


def test_no_spread_is_uniform():
    assert MKLRegressor(MIXED, constraint={"type": "evidence", "spread": 0}).fit(*drawn()).weights_ == pytest.approx(
        [1 / 3] * 3
    )


def test_a_stated_C_stays():
    assert MKLRegressor(MIXED, constraint="evidence", C=0.25).fit(*drawn()).C_ == 0.25


@pytest.mark.parametrize("kernels", [LINEAR, MIXED])
def test_weights_are_copies_and_units_change_nothing(kernels):
    (X, y), times = drawn(), np.arange(60) % 3 + 1

    def fitted(X, y, **weights):
        return MKLRegressor(kernels, constraint="evidence").fit(X, y, **weights)

    weighted = fitted(X, y, sample_weight=times).predict(X)
    assert np.abs(weighted - fitted(X, y).predict(X)).max() > 0.01
    assert fitted(X.repeat(times, axis=0), y.repeat(times)).predict(X) == pytest.approx(weighted, abs=1e-4)
    assert fitted(X, 1e9 * y, sample_weight=50 * times).predict(X) / 1e9 == pytest.approx(weighted, abs=1e-4)


def test_replicates_that_differ_all_count():
    """Pooled within the four cells, the noise has variance 1, and the cells' means are known to within 0.1."""
    rng = np.random.default_rng(0)
    X = np.eye(4).repeat(100, axis=0)
    y = X @ [-3, -1, 1, 3] + rng.choice([-1, 1], 400)
    model = MKLRegressor("linear", constraint="evidence", normalize="none").fit(X, y)
    assert pytest.approx(20 / 3, rel=0.15) == model.C_


def test_nystrom_of_full_rank_is_exact_and_of_low_rank_holds_no_matrix():
    X, y = drawn()
    exact = MKLRegressor(MIXED, constraint="evidence").fit(X, y)
    full = MKLRegressor(MIXED, constraint="evidence", approximation={"rank": 60}).fit(X, y)
    assert full.predict(X) == pytest.approx(exact.predict(X), abs=1e-3)
    X, y = drawn(n=3000)
    with pytest.raises(InputError, match=r"factorises a matrix of 3,000 rows.*approximation\.rank"):
        MKLRegressor(MIXED, constraint="evidence", memory="64MB").fit(X, y)
    assert (
        MKLRegressor(MIXED, constraint="evidence", memory="64MB", approximation={"rank": 20}).fit(X, y).score(X, y)
        > 0.6
    )


@pytest.mark.parametrize("target", ["constant", "noise", "exact"])
def test_targets_with_nothing_or_everything_to_explain(target):
    X, y = drawn(n=400, scales=(0, 0, 0))
    y = {"constant": np.ones(400), "noise": y, "exact": X[:, 0]}[target]
    model = MKLRegressor(MIXED, constraint="evidence").fit(X, y)
    assert model.status_ == "ok"
    new = drawn(seed=1)[0]
    expected = new[:, 0] if target == "exact" else np.full(60, y.mean())
    assert np.std(model.predict(new) - expected) < (0.3 if target == "noise" else 1e-4)


def test_a_constant_kernel_gets_no_weight():
    X, y = drawn()
    X[:, BLOCKS[1]] = 1
    assert MKLRegressor(MIXED, constraint="evidence").fit(X, y).weights_[1] == 0


def test_running_out_of_time_is_said():
    with pytest.warns(match="time_limit"):
        assert MKLRegressor(MIXED, constraint="evidence", time_limit=1e-9).fit(*drawn()).status_ == "not_converged"


def test_groups_tune_C_and_a_saved_model_gives_the_run_s_scores(tmp_path, no_report):
    X, y = drawn()
    table = pd.DataFrame(X).add_prefix("x").assign(site=[f"site {i % 10}" for i in range(60)], y=y)
    config = {"datasets": [{"frame": table, "label": "y", "groups": "site"}], "split": {"folds": 2}}
    results = run_study(config | {"kernels": MIXED, "constraints": ["evidence"]}, out=tmp_path / "run")
    assert (results["solves"] > 20).all()
    rows = load_run(tmp_path / "run").predictions.query("split == 0")
    model = load_model(tmp_path / "run" / results["model"][0])
    assert model.predict(table.loc[rows["id"]]).tolist() == pytest.approx(rows["score"].tolist())
