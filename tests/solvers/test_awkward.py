"""The default backend on the cases that stall simpler solvers, and the certificate's honesty."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mklrun.problems.certificate import Answer, certify
from mklrun.problems.losses import LOSSES, Dual
from mklrun.solvers.limits import Limits
from mklrun.solvers.newton.interior import interior_point
from mklrun.solvers.newton.weights import _derivatives, evaluate
from tests.helpers import ROW_LOSSES, make_bank, make_problem, random_rbf, real_data, solve

RANK_ONE = [{"type": "linear", "features": "each"}]


def awkward(name):
    X, y = real_data("breast_cancer", 120)
    if name == "duplicate rows":
        X, y = real_data("breast-wisconsin", 150)
    if name == "contradictory rows":
        X, y = np.vstack([X[:60], X[:60]]), np.r_[y[:60], y[:30], -y[30:60]]
    if name == "different scales":
        scaled = [{"type": "linear", "features": [0]}, {"type": "linear", "features": [1]}, random_rbf(2)]
        return make_bank(X * np.r_[1e3, 1e-3, np.ones(28)], scaled, "none"), y
    kernels = {
        "duplicate kernels": [{"type": "rbf", "gamma": [0.1, 0.1, 0.01, 0.01]}, {"type": "linear", "count": 2}],
        "low rank": RANK_ONE,
        "ill-conditioned": [{"type": "rbf", "features": {"random": 1}, "count": 12}],
    }
    return make_bank(X, kernels.get(name, [random_rbf(6)])), y


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("constraint", ["sum", "simplex", "lp"])
@pytest.mark.parametrize(
    "name",
    ["duplicate rows", "contradictory rows", "duplicate kernels", "low rank", "ill-conditioned", "different scales"],
)
@pytest.mark.slow
def test_closes_the_gap(name, constraint, intercept):
    bank, y = awkward(name)
    for loss in ("hinge", "squared_hinge"):
        for C in (1e-4, 1, 1e3, 1e6):
            solution = solve(make_problem(bank, y, constraint, loss, C, intercept))
            assert solution.gap <= 1e-6, (loss, C)
    hard = solve(make_problem(bank, y, constraint, "hard_margin", 1, intercept))
    assert hard.status == ("not_separable" if name == "contradictory rows" else "ok")


def test_with_no_free_support_vector_the_intercept_is_the_midpoint():
    X, y = np.array([[0.0], [1], [3], [5]]), np.array([-1, -1, 1, 1])
    solution = solve(make_problem(make_bank(X, [{"type": "linear"}], "none"), y, "sum", C=1e-3))
    assert solution.V[0] == pytest.approx(1e-3 * y)
    assert solution.intercepts[0] == pytest.approx(-7e-3 * 5 / 2)  # w = 7C, and b lies in [-1, 1 - 5w]


@pytest.mark.parametrize("backend", ["newton", "cvxopt", "silp"])
@pytest.mark.parametrize("constraint", ["sum", "simplex"])
def test_inseparable_data_is_proved_so(backend, constraint):
    X, y = real_data("heart", 200)
    solution = solve(make_problem(make_bank(X, RANK_ONE), y, constraint, "hard_margin"), backend=backend)
    assert solution.status == "not_separable"
    assert "margin is at most" in solution.message


@pytest.mark.parametrize(
    "constraint", ["best_single", {"type": "subset", "size": 2}, {"type": "trace", "signed": True}]
)
def test_inseparable_data_under_the_other_sets(constraint):
    X, y = real_data("heart", 100)
    assert solve(make_problem(make_bank(X[:, :5], RANK_ONE), y, constraint, "hard_margin")).status == "not_separable"


@pytest.mark.parametrize("loss", [name for name, loss in LOSSES.items() if loss.dual is not Dual.SMOOTH])
@pytest.mark.parametrize("constraint", ["sum", "simplex", {"type": "lp", "p": 1.5}, "ball", "elastic_net"])
def test_the_safety_net_solves_every_shape_alone(constraint, loss):
    X, y = real_data("heart", 70)
    problem = make_problem(make_bank(X, [random_rbf(5, 6)]), y, constraint, loss, C=10)
    solution = certify(
        problem, interior_point(problem, Answer(problem.theta_set.start(), problem.zeros()), Limits()), 1e-6
    )
    expected = solve(problem)
    assert solution.status == "ok"
    assert solution.aKa == pytest.approx(expected.aKa, rel=1e-4)
    assert (solution.V != 0).tolist() == (expected.V != 0).tolist()


@pytest.mark.parametrize("intercept", [True, False])
def test_gradient_and_hessian_match_finite_differences(intercept):
    X, y = real_data("heart", 60)
    problem, theta = (
        make_problem(make_bank(X, [random_rbf(3, 6)]), y, intercept=intercept, C=5),
        np.array([0.2, 0.5, 0.3]),
    )

    def at(theta):
        point = evaluate(problem, theta, problem.zeros(), Limits())
        a, (slopes,) = _derivatives(problem, point, np.ones(3, dtype=bool))
        return point.value, -a / 2, point.fits[0].system.whiten(slopes)

    _, gradient, root = at(theta)
    for t, step in enumerate(1e-6 * np.eye(3)):
        up, down = at(theta + step), at(theta - step)
        assert (up[0] - down[0]) / 2e-6 == pytest.approx(gradient[t], rel=1e-6)
        assert (up[1] - down[1]) / 2e-6 == pytest.approx((root.T @ root)[t], rel=1e-5)


@given(st.integers(0, 10**6), st.sampled_from(ROW_LOSSES), st.booleans(), st.sampled_from(["simplex", "lp", "ball"]))
def test_the_certificate_brackets_the_optimum_for_any_answer(seed, loss, intercept, constraint):
    rng = np.random.default_rng(seed)
    y = rng.permutation([1, -1] * 6)
    problem = make_problem(make_bank(rng.normal(size=(12, 5)), [random_rbf(3)]), y, constraint, loss, 1, intercept)
    best = solve(problem)
    spoiled = certify(problem, Answer(best.theta + rng.random(3), best.V + rng.normal(size=12)), 1e-6)
    assert best.status == "ok"
    assert spoiled.status == "not_converged"
    assert spoiled.lower <= best.objective <= spoiled.upper


@pytest.mark.parametrize("backend", ["newton", "cvxopt", "silp"])
def test_a_time_limit_is_reported(backend):
    X, y = real_data("heart", 150)
    solution = solve(make_problem(make_bank(X, [random_rbf(6)]), y), backend=backend, time_limit=1e-9)
    assert solution.status == "not_converged"
    assert "time_limit" in solution.message


def test_degenerate_inputs_have_their_closed_forms():
    X, y = real_data("heart", 30)
    nothing = make_bank(0 * X, RANK_ONE)
    assert solve(make_problem(nothing, y)).objective == pytest.approx(2 * min((y > 0).sum(), (y < 0).sum()))
    assert solve(make_problem(nothing, y, "trace", "hard_margin")).status == "not_separable"
    constant = solve(make_problem(make_bank(X, [random_rbf(3)]), np.full(30, 0.1), loss="squared"))
    assert (constant.status, constant.intercepts[0]) == ("ok", pytest.approx(0.1))


@pytest.mark.parametrize("factor", [1e-30, 1e5, 1e30])
@pytest.mark.parametrize("constraint", [{"type": "trace", "signed": True}, "simplex"])
def test_the_target_s_unit_only_rescales_the_objective(constraint, factor):
    X, y = real_data("diabetes", 20)
    bank = make_bank(X[:, :2], ["linear", "rbf", "polynomial"])
    plain, scaled = (solve(make_problem(bank, y * f, constraint, "squared"), backend="cvxopt") for f in (1, factor))
    assert scaled.status == "ok"
    assert scaled.objective / factor**2 == pytest.approx(plain.objective, rel=1e-6)


def test_signed_weights_where_the_tube_holds_every_row():
    X, y = real_data("diabetes", 20)
    bank = make_bank(X[:, :2], ["linear", "rbf"])
    solution = solve(make_problem(bank, y / 1e6, {"type": "trace", "signed": True}, "epsilon_insensitive"))
    assert (solution.status, solution.objective) == ("ok", 0)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("p", [1.01, 1.1, 1.33])
@pytest.mark.parametrize("kernels", [RANK_ONE, [{"type": "rbf", "features": "each"}, "polynomial"]])
def test_lp_at_a_huge_C_on_tied_rows(kernels, p, loss):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        X = np.round(rng.normal(size=(int(rng.integers(15, 90)), 2)))
        y = X[:, 0] + rng.normal(size=len(X)) > 0
        solution = solve(make_problem(make_bank(X, kernels), 2 * y - 1, {"type": "lp", "p": p}, loss, 1e6))
        assert solution.status == "ok", seed
