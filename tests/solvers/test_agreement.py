"""Every backend against an independent model, on real data."""

import numpy as np
import pytest

from mklrun.methods.constraints import CONSTRAINTS
from mklrun.problems.losses import LOSSES
from mklrun.solvers.backends import BACKENDS, Size
from tests.helpers import ROW_LOSSES, make_bank, make_problem, matrices, random_rbf, real_data, solve
from tests.solvers import oracle

pytestmark = pytest.mark.filterwarnings(
    "ignore:Solution may be inaccurate", "ignore:pnorm with p", "ignore:divide by zero"
)

KERNELS = [{"type": "polynomial", "gamma": 0.2}, {"type": "laplacian", "gamma": 0.1}, random_rbf(2, 7)]
SETS = [
    *({"type": name} for name in ("sum", "uniform", "best_single", "simplex", "alignment")),
    {"type": "fixed", "weights": [0.5, 0, 2, 1]},
    *({"type": "lp", "p": p} for p in (1, 1.25, 2, 4, np.inf)),
    *({"type": "elastic_net", "l1_ratio": r} for r in (0, 0.1, 0.5, 0.95, 1)),
    {"type": "trace", "total": 3},
    {"type": "ball", "radius": 0.7, "center": [0.2, 0, 1, 0.5]},
    {"type": "subset", "size": 2},
]


def data_for(loss, n=50):
    return real_data("diabetes" if LOSSES[loss].on_residuals else "heart", n)


def test_every_constraint_is_covered():
    assert {entry["type"] for entry in SETS} == {kind.model_fields["type"].default for kind in CONSTRAINTS}


@pytest.mark.slow
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", ROW_LOSSES)
@pytest.mark.parametrize(
    "constraint", SETS, ids=lambda entry: f"{entry['type']}{entry.get('p', entry.get('l1_ratio', ''))}"
)
def test_backends_agree_with_cvxpy(constraint, loss, intercept):
    X, y = data_for(loss)
    bank = make_bank(X, KERNELS, "none")
    objective, squared_norm, _ = oracle.solve(matrices(bank), y, constraint, loss, 2.0, intercept)
    problem = make_problem(bank, y, constraint, loss, 2.0, intercept)
    able = [
        name for name, backend in BACKENDS.items() if not backend.declines(Size(problem.theta_set, problem.loss, 50, 4))
    ]
    assert "newton" in able
    for backend in able:
        solution = solve(problem, backend=backend)
        assert (solution.status, backend) == ("ok", backend)
        assert solution.objective == pytest.approx(objective, rel=1e-6), backend
        assert solution.aKa == pytest.approx(squared_norm, rel=1e-4), backend
        assert solution.lower * (1 - 1e-7) <= objective <= solution.upper * (1 + 1e-7)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", ROW_LOSSES)
def test_signed_weights_agree_with_lanckriets_program(loss, intercept):
    X, y = data_for(loss, 24)
    bank = make_bank(X, [{"type": "polynomial"}, {"type": "rbf", "gamma": [0.02, 0.3]}, {"type": "linear"}])
    solution = solve(make_problem(bank, y, {"type": "trace", "total": 2, "signed": True}, loss, 1.0, intercept))
    assert solution.status == "ok"
    assert solution.objective == pytest.approx(oracle.signed(matrices(bank), y, 2, loss, 1.0, intercept), rel=1e-6)
    assert solution.theta.min() < 0
    assert np.linalg.eigvalsh(np.tensordot(solution.theta, matrices(bank), 1))[0] > -1e-10


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("loss", ["hard_margin", "hinge", "squared_hinge", "logistic"])
def test_classes_that_share_weights(backend, loss):
    X, codes = real_data("wine", 45)
    Y, bank = np.where(codes == np.arange(3)[:, None], 1.0, -1.0), make_bank(X, KERNELS)
    objective, squared_norm, _ = oracle.solve(matrices(bank), Y, {"type": "simplex"}, loss, 1.0, True)
    solution = solve(make_problem(bank, Y, "simplex", loss), backend=backend)
    assert solution.status == "ok"
    assert (solution.objective, solution.aKa) == (
        pytest.approx(objective, rel=1e-6),
        pytest.approx(squared_norm, rel=1e-4),
    )


@pytest.mark.parametrize("backend", ["newton", "cvxopt"])
@pytest.mark.parametrize(
    ("loss", "C"),
    [("hinge", 1), ("hinge", 100), ("hard_margin", 1), ("squared", 10), ("logistic", 10), ("epsilon_insensitive", 1)],
)
def test_rank_one_kernels(backend, loss, C):
    X, y = real_data("breast_cancer", 80)
    bank = make_bank(X, [{"type": "linear", "features": "each"}])
    solution = solve(make_problem(bank, y, "simplex", loss, C), backend=backend)
    assert solution.status == "ok"
    assert solution.objective == pytest.approx(
        oracle.solve(matrices(bank), y, {"type": "simplex"}, loss, C, True)[0], rel=1e-6
    )


def test_a_working_set_of_kernels_finds_the_optimum_of_them_all():
    X = np.random.default_rng(0).normal(size=(40, 500))
    y, bank = np.sign(X[:, :3].sum(axis=1)), make_bank(X, [{"type": "linear", "features": "each"}])
    for loss in ("hinge", "hard_margin"):
        problem = make_problem(bank, y, "simplex", loss)
        ours, conic = solve(problem), solve(problem, backend="cvxopt")
        assert (ours.status, conic.status) == ("ok", "ok")
        assert ours.objective == pytest.approx(conic.objective, rel=1e-6)


def test_subset_matches_brute_force_and_reports_an_honest_gap_when_stopped():
    X, y = real_data("heart", 60)
    bank = make_bank(X, [random_rbf(8, 3)])
    problem, (objective, _, theta) = (
        make_problem(bank, y, {"type": "subset", "size": 3}, C=10),
        oracle.best_subset(matrices(bank), y, 3, "hinge", 10, True),
    )
    exact, stopped = solve(problem), solve(problem, node_limit=1)
    assert (exact.status, exact.theta.tolist()) == ("ok", theta.tolist())
    assert stopped.status == "not_converged"
    assert "node_limit" in stopped.message
    assert stopped.lower < objective <= stopped.upper * (1 + 1e-8)


HEART = {
    "hard_margin": ([1562.87, 41.55249, None], 26.35189, [0, 2.6407, 0.3593], -0.0750),
    "hinge": ([75.96396, 41.55249, 93.95589], 26.35189, [0, 2.6407, 0.3593], -0.0750),
    "squared_hinge": ([43.27197, 31.49107, 58.38298], 19.68880, [0, 2.5189, 0.4811], -0.0758),
}


@pytest.mark.parametrize("backend", ["newton", "cvxopt"])
@pytest.mark.parametrize("loss", HEART)
def test_exact_heart_values(loss, backend):
    (X, y), (singles, learned, theta, intercept) = real_data("heart"), HEART[loss]
    bank = make_bank(X, [{"type": "polynomial"}, {"type": "rbf", "gamma": 1}, {"type": "linear"}], "diagonal")
    for weights, expected in zip(3 * np.eye(3), singles, strict=True):
        solution = solve(make_problem(bank, y, {"type": "fixed", "weights": weights.tolist()}, loss), backend=backend)
        assert solution.status == ("ok" if expected else "not_separable")
        assert not expected or solution.objective == pytest.approx(expected, rel=1e-4)
    solution = solve(make_problem(bank, y, {"type": "trace", "total": 3}, loss), backend=backend)
    assert solution.objective == pytest.approx(learned, rel=1e-4)
    assert [*solution.theta, *solution.intercepts] == pytest.approx([*theta, intercept], abs=1e-3)
