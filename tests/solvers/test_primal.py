"""The route in w, beside the dual route and a tiny budget."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mklrun import InputError, MKLClassifier, MKLRegressor, run_study
from mklrun.base.machine import Budget
from mklrun.gram.bank import Bank
from mklrun.gram.feature_gram import FeatureGram
from mklrun.kernels.families import Linear
from mklrun.kernels.kernel import BaseKernel
from mklrun.kernels.points import Points
from mklrun.problems.losses import LOSSES
from mklrun.problems.problem import Problem, Subproblem
from mklrun.problems.sets import Point
from mklrun.solvers import rank_one
from mklrun.solvers.dispatch import Solver, SolverOptions
from mklrun.solvers.newton.primal import rounds
from tests.helpers import ROW_LOSSES

SOFT = [name for name in ROW_LOSSES if LOSSES[name].soft]
OVERLAPPING = [{"type": "linear", "features": list(range(j, j + 4))} for j in range(0, 22, 2)]
EACH = {"type": "linear", "features": "each"}


def awkward(n, d, loss, classes=2, noise=0.5):
    """With a repeated, a constant and a zero column."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) + 0.5
    X[:, 1], X[:, 2], X[:, 3] = X[:, 0], 3, 0
    f = X[:, 0] - X[:, 5] + 0.5 * X[:, 9] + noise * rng.normal(size=n)
    return X, f if LOSSES[loss].on_residuals else np.digitize(f, np.quantile(f, np.arange(1, classes) / classes))


@pytest.fixture
def routes(monkeypatch):
    """Fits in w, which must converge by themselves, then by the dual, and then within a tiny budget."""
    statuses, solve = [], rounds.solve_in_w

    def watched(*arguments):
        statuses.append((solution := solve(*arguments)).status)
        return solution

    def fit(X, y, kernels, loss, weights=None, **options):
        kind = MKLRegressor if LOSSES[loss].on_residuals else MKLClassifier
        for name in ("FEWEST_ROWS", "FEWEST_ROWS_AT_FIXED_KINKS"):
            monkeypatch.setattr(rounds, name, 0)
        monkeypatch.setattr(rounds, "solve_in_w", watched)
        primal = kind(kernels, loss=loss, **options).fit(X, y, weights)
        assert set(statuses) == {"ok"}
        tiny = kind(kernels, loss=loss, memory="200KB", **options).fit(X, y, weights)
        monkeypatch.setattr(rounds, "suits", lambda problem: False)
        dual = kind(kernels, loss=loss, **options).fit(X, y, weights)
        for other in (dual, tiny):
            assert (other.status_, other.objective_) == ("ok", pytest.approx(primal.objective_, rel=2e-6))
        return primal, dual

    return fit


@pytest.mark.slow
@pytest.mark.parametrize("loss", SOFT)
@pytest.mark.parametrize("constraint", ["sum", "simplex", "trace", {"type": "lp", "p": 1.3}, "elastic_net", "ball"])
def test_the_routes_agree_on_overlapping_groups(routes, loss, constraint):
    X, y = awkward(100, 24, loss)
    options = {"constraint": constraint, "intercept": constraint != "trace", "C": 0.5}
    primal, dual = routes(X, y, OVERLAPPING, loss, 1 + np.arange(100) % 3, **options)
    assert primal.aKa_ == pytest.approx(dual.aKa_, rel=1e-4)


@pytest.mark.parametrize("loss", SOFT)
def test_the_routes_agree_with_more_features_than_rows(routes, loss):
    primal, dual = routes(*awkward(70, 200, loss), EACH, loss, C=0.1)
    assert np.array_equal(primal.weights_[2:] > 0, dual.weights_[2:] > 0)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("multiclass", ["shared", "per_class"])
def test_the_routes_agree_on_three_classes(routes, loss, multiclass):
    routes(*awkward(90, 24, loss, 3), OVERLAPPING, loss, multiclass=multiclass, class_weight="balanced")


def test_the_routes_agree_on_a_hard_margin(routes):
    routes(*awkward(60, 24, "hinge", noise=0), OVERLAPPING, "hard_margin")


def test_overlapping_classes_have_no_hard_margin():
    with pytest.raises(InputError, match="no hard margin"):
        MKLClassifier(OVERLAPPING, loss="hard_margin").fit(*awkward(300, 24, "hinge", noise=2))


def test_the_routes_choose_the_same_cost(routes):
    primal, dual = routes(*awkward(120, 24, "squared"), OVERLAPPING, "squared", C={"cv": [0.001, 0.03, 1, 30]})
    assert primal.C_ == dual.C_


def test_the_route_is_chosen_by_size():
    def route(n, d):
        study = {"datasets": [{"synthetic": "gaussian_mixture", "n": n, "d": d}], "kernels": ["linear"]}
        study |= {"constraints": ["sum"], "model": {"loss": "logistic"}, "split": {"repeats": 1}}
        return run_study(study | {"bounds": {"include": []}})["route"][0]

    assert [route(400, 20), route(400, 400), route(60, 5)] == ["newton in w", "fixed weights", "fixed weights"]


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["squared", "squared_hinge", "hinge"])
def test_streamed_features_give_what_held_ones_give(loss):
    X, y = awkward(3000, 10, loss)
    kind, kernels = MKLRegressor if loss == "squared" else MKLClassifier, ["rbf", "laplacian", "polynomial"]
    held, streamed = (
        kind(kernels, loss=loss, approximation={"rank": 20}, memory=memory, threads=2).fit(X, y)
        for memory in ("1GB", "2MB")
    )
    assert streamed.kernel_queries_ > 2 * held.kernel_queries_
    assert streamed.objective_ == pytest.approx(held.objective_, rel=2e-6)
    scores = kind.predict if loss == "squared" else kind.decision_function
    assert scores(streamed, X[:50]) == pytest.approx(scores(held, X[:50]), abs=1e-3)


def test_features_too_many_to_factor_are_multiplied_without_forming_the_kernel():
    X = np.random.default_rng(0).normal(size=(1500, 5))
    kernels, y = [{"type": "rbf", "gamma": [0.05, 0.3, 1]}], np.sin(2 * X[:, 0]) + X[:, 1]
    held, streamed = (
        MKLRegressor(kernels, approximation={"rank": 50}, memory=size).fit(X, y) for size in ("1GB", "1MB")
    )
    assert (streamed.status_, streamed.objective_) == ("ok", pytest.approx(held.objective_, rel=2e-6))
    assert streamed.kernel_queries_ < 1000 * held.kernel_queries_


@given(st.integers(0, 10_000))
def test_a_gram_matrix_that_is_updated_equals_a_fresh_one(seed):
    rng = np.random.default_rng(seed)
    X, columns = rng.normal(size=(40, 8)), [rng.choice(8, rng.integers(1, 4)) for _ in range(6)]
    whole, d = Bank.of([BaseKernel("", Linear(), chosen) for chosen in columns], Points(X), Budget()), rng.random(40)
    for _ in range(5):
        which, rows = rng.permutation(6)[: rng.integers(3, 7)], np.flatnonzero(rng.random(40) < 0.9)
        d = rng.choice([1, 7]) * np.where(rng.random(40) < 0.1, rng.random(40), d)
        gram = FeatureGram.of(whole.select(which).restrict(rows), 0, d[rows], 1 + 1e-12)
        features = X[np.ix_(rows, np.concatenate([columns[t] for t in which]))]
        assert np.allclose(gram.H, features.T * d[rows] @ features) and np.allclose(gram.h, d[rows] @ features)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("C", [0.01, 1, 1000])
def test_rank_one_kernels_searched_together_give_their_own_optima(intercept, C):
    X, y = awkward(48, 40, "hinge")
    bank = Bank.of([BaseKernel("", Linear(), np.array([j])) for j in range(40)], Points(X), Budget())
    subproblem = Subproblem(LOSSES["hinge"], 2.0 * y - 1, C * (1 + np.arange(48) % 3), intercept)
    problem, solver = Problem(bank, (subproblem,), Point(np.ones(40))), Solver(SolverOptions())
    assert rank_one.suits(problem)
    assert rank_one.optima(problem) == pytest.approx([solver.single(problem, t).upper for t in range(40)], rel=1e-8)


def test_the_hinge_at_a_C_far_above_every_alpha_needs_no_fallback(monkeypatch):
    rng, solutions, solve = np.random.default_rng(0), [], rounds.solve_in_w
    X = rng.normal(size=(200, 600))
    monkeypatch.setattr(rounds, "solve_in_w", lambda *given: solutions.append(solve(*given)) or solutions[-1])
    MKLClassifier([EACH], C=1e5).fit(X, X[:, :40].sum(axis=1) > 0)
    assert [solution.status for solution in solutions] == ["ok"]
