"""The primal problems in cvxpy. The package solves duals, so the two share no formulation."""

import itertools

import cvxpy as cp
import numpy as np

EPSILON = 0.1


def roots(Ks):
    for K in Ks:
        values, vectors = np.linalg.eigh(K)
        kept = values > 1e-13 * values[-1]
        yield vectors[:, kept] * np.sqrt(values[kept])


def primal(Ks, Y, constraint, loss, C, intercept):
    """(J, ‖w‖², θ), from min Σ ‖w_t‖²/(2θ_t) + loss. `constraint` is θ itself, or a function that constrains it."""
    fixed = not callable(constraint)
    if fixed:
        Ks, theta = [np.tensordot(constraint, Ks, 1)], np.ones(1)
    else:
        theta = cp.Variable(len(Ks), nonneg=True)
    rules, norm, penalty, factors = [] if fixed else constraint(theta), 0, 0, list(roots(Ks))
    for y in np.atleast_2d(Y):
        w = [cp.Variable(factor.shape[1]) for factor in factors]
        f = sum(factor @ part for factor, part in zip(factors, w, strict=True)) + (cp.Variable() if intercept else 0)
        norm += sum(cp.quad_over_lin(part, theta[t]) for t, part in enumerate(w))
        if loss == "logistic":
            penalty += cp.sum(cp.multiply(C, cp.logistic(-cp.multiply(y, f))))
            continue
        if loss == "epsilon_insensitive":
            penalty += cp.sum(cp.multiply(C, cp.pos(cp.abs(y - f) - EPSILON)))
            continue
        slack = 0 if loss == "hard_margin" else cp.Variable(len(y), nonneg=loss == "hinge")
        rules.append(y - f == slack if loss == "squared" else cp.multiply(y, f) >= 1 - slack)
        if loss != "hard_margin":
            penalty += cp.sum(cp.multiply(C, slack if loss == "hinge" else cp.square(slack) / 2))
    program = cp.Problem(cp.Minimize(norm / 2 + penalty), rules)
    options = {"solver": "CLARABEL", "tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
    try:
        program.solve(**options)
    except cp.SolverError:  # this close to rounding, it stalls on some processors unless its steps are shorter
        program.solve(**options, max_step_fraction=0.9)
    value = program.solution.opt_val  # evaluating the norm again would divide by the weights that are 0
    return value, 2 * (value - getattr(penalty, "value", 0)), constraint if fixed else theta.value


def best_subset(Ks, y, size, *model):
    choices = itertools.combinations(range(len(Ks)), size)
    fits = [primal(Ks, y, np.isin(range(len(Ks)), chosen) * 1.0, *model) for chosen in choices]
    return min(fits, key=lambda fit: fit[0])


def aligned(Ks, y):
    H = np.eye(len(y)) - 1 / len(y)
    u = cp.Variable(len(Ks), nonneg=True)
    columns = np.column_stack([(H @ K @ H).ravel() for K in Ks])
    cp.Problem(cp.Minimize(cp.sum_squares(columns @ u - np.outer(y, y).ravel()))).solve(
        solver="CLARABEL", tol_gap_rel=1e-12
    )
    return u.value / np.linalg.norm(u.value)


def signed(Ks, y, total, loss, C, intercept):
    """Lanckriet's own semidefinite program, in the multipliers of the dual."""
    n, theta, t = len(y), cp.Variable(len(Ks)), cp.Variable((1, 1))
    K = sum(theta[k] * Ks[k] for k in range(len(Ks)))
    if loss in ("logistic", "epsilon_insensitive"):
        return _signed_in_scores(K, t, y, total, loss, C, intercept)
    low, high = cp.Variable(n, nonneg=True), cp.Variable(n, nonneg=True)
    edge = y + (cp.Variable() if intercept else 0)
    edge = edge + (0 if loss == "squared" else cp.multiply(y, low - high if loss == "hinge" else low))
    column = cp.reshape(edge, (n, 1), order="F")
    block = cp.bmat([[K + ("squared" in loss) * np.eye(n) / C, column], [column.T, t]])
    rules = [K >> 0, block >> 0, cp.trace(K) == total * n]
    return cp.Problem(cp.Minimize(t[0, 0] / 2 + C * cp.sum(high)), rules).solve(solver="CLARABEL", tol_gap_rel=1e-10)


def _signed_in_scores(K, t, y, total, loss, C, intercept):
    f = cp.Variable((len(y), 1))
    scores = f[:, 0] + (cp.Variable() if intercept else 0)
    losses = cp.logistic(-cp.multiply(y, scores)) if loss == "logistic" else cp.pos(cp.abs(y - scores) - EPSILON)
    rules = [cp.bmat([[K, f], [f.T, t]]) >> 0, cp.trace(K) == total * len(y)]
    return cp.Problem(cp.Minimize(t[0, 0] / 2 + C * cp.sum(losses)), rules).solve(solver="CLARABEL", tol_gap_rel=1e-10)


def solve(Ks, y, constraint, *model):
    m, kind = len(Ks), constraint["type"]
    if kind in ("best_single", "subset"):
        return best_subset(Ks, y, constraint.get("size", 1), *model)
    traces = np.trace(Ks, axis1=1, axis2=2) / Ks.shape[1]
    sets = {
        "sum": lambda: np.ones(m),
        "uniform": lambda: np.ones(m) / m,
        "fixed": lambda: np.array(constraint["weights"]),
        "alignment": lambda: aligned(Ks, y),
        "simplex": lambda: lambda theta: [cp.sum(theta) == 1],
        "lp": lambda: lambda theta: [cp.norm(theta, constraint["p"]) <= 1],
        "elastic_net": lambda: (
            lambda theta: [(r := constraint["l1_ratio"]) * cp.sum(theta) + (1 - r) * cp.sum_squares(theta) <= 1]
        ),
        "trace": lambda: lambda theta: [traces @ theta == constraint["total"]],
        "ball": lambda: lambda theta: [cp.norm(theta - np.array(constraint["center"])) <= constraint["radius"]],
    }
    return primal(Ks, y, sets[kind](), *model)
