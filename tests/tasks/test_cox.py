"""Cox's loss and the concordance, against their definitions and other solvers."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.duration.hazard_regression import PHReg

from mklrun import InputError, MKLClassifier, MKLRegressor, MKLSurvival
from mklrun.problems.losses import LOSSES
from mklrun.problems.problem import Subproblem
from mklrun.problems.risk_sets import RiskSets
from mklrun.solvers.elastic_net import ElasticNetPath
from mklrun.tasks.concordance import concordance, pseudo_values
from mklrun.tasks.survival import Survival
from tests.helpers import make_bank, make_problem, matrices, solve

KERNELS = [{"type": "linear", "features": ["x0", "x1"]}, {"type": "rbf", "gamma": [0.1, 1]}]


def cohort(n, seed=0, d=4):
    """Features, and times with ties."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    time, end = rng.exponential(size=n) / np.exp(X[:, 0] + np.sin(2 * X[:, 1])), rng.exponential(2, n)
    return X, np.c_[np.minimum(time, end).round(1), time <= end]


def records(y):
    return np.rec.fromarrays([y[:, 1] > 0, y[:, 0]], names="event,time")


def breslow(y, f, log_sum_exp=cp.log_sum_exp):
    """Minus the log partial likelihood, less its least value."""
    times, counts = np.unique(y[y[:, 1] > 0, 0], return_counts=True)
    return sum(d * (log_sum_exp(f[y[:, 0] >= t]) - np.log(d)) for t, d in zip(times, counts, strict=True)) - y[:, 1] @ f


@given(st.integers(0, 10**6), st.integers(2, 25), st.sampled_from([0.1, 3, 1000]))
def test_the_loss_its_gradient_and_its_conjugate_agree_with_the_definition(seed, n, scale):
    rng, y = np.random.default_rng(seed), cohort(n, seed)[1]
    f, counts = scale * rng.normal(size=n), rng.integers(1, 4, n)
    sets = RiskSets(Survival().targets(y)[0], counts.astype(float))
    loss = breslow(y.repeat(counts, axis=0), f.repeat(counts), np.logaddexp.reduce)
    v = sets.events - sets.expected(f)
    assert sets.loss(f) == pytest.approx(loss, abs=1e-9 * scale)
    assert sets.gain(sets.feasible(v)) == pytest.approx(loss + v @ f, abs=1e-8 * max(1, scale))
    other = sets.feasible(rng.normal(size=n))
    assert abs(other.sum()) < 1e-12
    assert sets.gain(other) <= loss + other @ f + 1e-9 * scale


def test_both_forms_of_the_hessian_agree_with_finite_differences():
    X, y = cohort(12, 3)
    X, y = X[y[:, 0] >= y[y[:, 1] > 0, 0].min()], y[y[:, 0] >= y[y[:, 1] > 0, 0].min()]
    sets, f, eye = RiskSets(Survival().targets(y)[0], 1 + X[:, 3] ** 2), X[:, 0], np.eye(len(y))
    H = np.array([sets.expected(f + step) - sets.expected(f - step) for step in 1e-5 * eye]) / 2e-5
    mu, coupling = sets.expected(f), sets.coupling(f, 0)
    assert np.diag(mu) - sets.spread_of_means(f, lambda order: [(slice(None), eye[order].T)]) == pytest.approx(
        H, abs=1e-7
    )
    assert H @ (np.diag(1 / mu) + coupling.matrix()) @ H == pytest.approx(H, abs=1e-7)
    assert coupling.times(X) == pytest.approx(coupling.matrix() @ X)


@pytest.mark.parametrize(
    ("constraint", "feasible"),
    [
        ("uniform", lambda theta: [theta == 1 / 3]),
        ("simplex", lambda theta: [cp.sum(theta) <= 1]),
        ({"type": "lp", "p": 1.5}, lambda theta: [cp.pnorm(theta, 1.5) <= 1]),
        ("elastic_net", lambda theta: [cp.sum(theta) + cp.sum_squares(theta) <= 2]),
        ({"type": "ball", "radius": 0.5}, lambda theta: [cp.norm(theta - 1) <= 0.5]),
    ],
)
def test_the_optimum_is_that_of_cvxpy(constraint, feasible):
    X, y = cohort(30)
    bank, theta, W = make_bank(X, KERNELS), cp.Variable(3, nonneg=True), cp.Variable((3, 30))
    roots = [vectors * np.sqrt(values.clip(0)) for values, vectors in map(np.linalg.eigh, matrices(bank))]
    f, norm = sum(root @ W[t] for t, root in enumerate(roots)), sum(cp.quad_over_lin(W[t], theta[t]) for t in range(3))
    expected = cp.Problem(cp.Minimize(norm / 2 + 2 * breslow(y, f)), feasible(theta)).solve(cp.CLARABEL)
    solution = solve(make_problem(bank, Survival().targets(y), constraint, "cox", C=2))
    assert solution.status == "ok"
    assert (solution.lower, solution.upper) == pytest.approx((expected, expected), rel=2e-6)


@pytest.mark.parametrize("options", [{"backend": "cvxopt"}, {"backend": "silp"}, {"memory": 100_000}])
def test_every_route_finds_the_same_optimum(options):
    X, y = cohort(50)
    usual, other = (MKLSurvival(KERNELS, C=1, **given).fit(X, records(y)) for given in ({}, options))
    assert other.objective_ == pytest.approx(usual.objective_, rel=2e-6)


def test_linear_kernels_are_solved_in_w_and_give_the_usual_cox_model():
    X, y = cohort(250)
    kernels = [{"type": "linear", "features": "each"}]
    solution = solve(make_problem(make_bank(X, kernels), Survival().targets(y), "simplex", "cox", C=1e6))
    expected = X @ PHReg(y[:, 0], X, y[:, 1], ties="breslow").fit().params
    assert (solution.route, solution.status) == ("newton in w", "ok")
    assert solution.scores[0] == pytest.approx(expected - expected.mean(), abs=1e-4)


def test_a_weight_of_two_is_the_row_twice():
    (X, y), counts = cohort(40), np.arange(40) % 3
    weighted = MKLSurvival(KERNELS, C=1).fit(X, records(y), counts)
    repeated = MKLSurvival(KERNELS, C=1).fit(X.repeat(counts, axis=0), records(y).repeat(counts))
    assert weighted.predict(X) == pytest.approx(repeated.predict(X), abs=2e-3)


def test_the_linear_baseline_is_the_elastic_net_of_cvxpy():
    X, y = cohort(25, d=40)
    path = ElasticNetPath(X, Subproblem(LOSSES["cox"], Survival().targets(y)[0], np.full(25, 1 / 25), True), 0.5)
    w, penalty = cp.Variable(40), 0.1 * path.largest
    cp.Problem(cp.Minimize(breslow(y, X @ w) / 25 + penalty * (cp.norm1(w) + cp.sum_squares(w) / 2))).solve(cp.CLARABEL)
    found, _, converged = path.along([0.1], 1e-7)[0]
    assert converged
    assert found == pytest.approx(w.value, abs=1e-4)


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_the_concordance_counts_pairs_as_harrell_does(seed, n):
    (X, y), weights = cohort(n, seed), np.random.default_rng(seed).integers(1, 4, n).astype(float)
    risk, (time, event) = X[:, 0].round(), y.T
    later = (time > time[:, None]) | ((time == time[:, None]) & (event == 0))
    pairs = np.outer(weights * event, weights) * later
    if not pairs.any():
        assert concordance(y, risk, weights) is None
        assert not Survival().can_learn_from(Survival().targets(y))
        return
    assert Survival().can_learn_from(Survival().targets(y))
    assert concordance(y, risk, weights) == pytest.approx(
        np.average((1 + np.sign(risk[:, None] - risk)) / 2, None, pairs)
    )
    slopes = [(concordance(y, risk, 1 + step) - concordance(y, risk, 1 - step)) / 2e-6 for step in 1e-6 * np.eye(n)[:3]]
    assert pseudo_values(y, risk)[:3] == pytest.approx(concordance(y, risk) + n * np.array(slopes), abs=1e-6)


def test_the_estimator_works_in_a_pipeline_and_a_search():
    X, y = cohort(120)
    search = GridSearchCV(make_pipeline(StandardScaler(), MKLSurvival()), {"mklsurvival__C": [0.1, 1]}, cv=2)
    assert search.fit(X[:80], records(y[:80])).score(X[80:], records(y[80:])) > 0.65
    assert "C" in MKLSurvival(["linear"]).fit(X, records(y)).chosen_


@pytest.mark.parametrize(
    ("estimator", "change", "message"),
    [
        (MKLClassifier(), records, "Use MKLSurvival"),
        (MKLRegressor(), records, "Use MKLSurvival"),
        (MKLSurvival(), lambda y: y[:, 0], "structured array"),
        (MKLSurvival(), lambda y: np.rec.fromarrays([y[:, 1] + 1, y[:, 0]], names="event,time"), "more than 0 and 1"),
        (MKLSurvival(), lambda y: records(y - [1, 0]), "negative"),
        (MKLSurvival(), lambda y: records(y * [1, 0]), "no row has an event"),
        (MKLSurvival(constraint="evidence"), records, "Gaussian model"),
    ],
)
def test_what_is_no_survival_study_is_refused(estimator, change, message):
    X, y = cohort(20)
    with pytest.raises(InputError, match=message):
        estimator.fit(X, change(y))
