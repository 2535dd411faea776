"""Bounds that are often well below 1: hold-out, PAC-Bayes, and stability for ridge regression."""

import math

import numpy as np

from mklrun.base import Array
from mklrun.bounds import formulas
from mklrun.bounds.evidence import Bound, Evidence, Inapplicable, Prior, Value
from mklrun.gram.bank import Bank
from mklrun.kernels.families import ChiSquared, Cosine, Exponential
from mklrun.problems.certificate import Solution
from mklrun.problems.sets import NormBall

PRIOR_SCALES = 2.0 ** np.arange(10)


class Holdout(Bound):
    name, source, standing = "holdout", "the binomial tail of the test errors (8.1)", "certified"
    applies = "any classifier with test rows"

    def evaluate(self, fit: Evidence) -> Value:
        fit.require(not fit.problem.loss.regression, "the squared loss has no upper limit")
        return holdout_value(*fit.test_errors, fit.delta, fit.sampling)


def holdout_value(errors: int, rows: int, delta: float, flaw: str) -> Value:
    if not rows:
        raise Inapplicable("there are no test rows")
    return Value("certified", errors / rows, 0.0, formulas.holdout_bound(errors, rows, delta) - errors / rows).unless(
        flaw
    )


def concatenated_geometry(bank: Bank, solution: Solution, prior: Prior, intercept: bool) -> tuple[float, float, Array]:
    """(8.3): ‖w‖, the cosine between w and the prior's direction, and ‖φ(x)‖ of each training row."""
    used = prior.nu > 0
    view, nu, theta, theta0 = bank.select(used), prior.nu[used], solution.theta[used], prior.theta[used]
    v, b, b0, rows = solution.V[0], solution.intercepts[0], prior.intercept, np.flatnonzero(prior.v)
    length = math.sqrt(theta**2 / nu @ view.quadratic(v) + b**2)
    length0 = math.sqrt(theta0**2 / nu @ view.quadratic(prior.v) + b0**2)
    inner = view.restrict(rows, np.arange(bank.n)).apply(theta * theta0 / nu, v) @ prior.v[rows] + b * b0
    cosine = float(np.clip(inner / (length * length0), -1, 1)) if length * length0 else 0.0
    return length, cosine, np.sqrt(view.diagonal(nu) + intercept)


def pac_bayes_value(margins: Array, cosine: float, scales: Array, delta: float) -> Value:
    """(8.2) at the best posterior and prior scales, from the normalised margins of the rows outside the prior's."""
    from scipy.special import ndtr

    def parts(mu: Array) -> tuple[Array, Array]:
        gibbs = ndtr(-np.outer(mu, margins)).mean(axis=1)
        divergence = ((mu[:, None] ** 2 + scales**2) / 2 - np.outer(mu, scales) * cosine).min(axis=1)
        return gibbs, formulas.kl_inverse(
            gibbs, formulas.pac_bayes_budget(divergence, len(margins), len(scales), delta)
        )

    near_priors = (scales[:, None] * max(cosine, 0) + np.arange(-2, 6.1, 0.5)).ravel()
    mu = np.r_[np.geomspace(0.1, 100, 40), near_priors[near_priors > 0]]
    mu = mu[parts(mu)[1].argmin()]
    mu = mu + min(0.5 + mu / 20, 0.9 * mu) * np.linspace(-1, 1, 41)
    gibbs, bound = parts(mu)
    best = int(bound.argmin())
    floor = float(formulas.kl_inverse(gibbs[best], formulas.pac_bayes_budget(0.0, len(margins), len(scales), delta)))
    return Value(
        "certified", 2 * float(gibbs[best]), 2 * (float(bound[best]) - floor), 2 * (floor - float(gibbs[best]))
    )


class PacBayes(Bound):
    name, source, standing = "pac_bayes", "PAC-Bayes with a prior learned on part of the rows (8.2)", "certified"

    def evaluate(self, fit: Evidence) -> Value:
        fit.require_classifier()
        if fit.method.type != "pac_bayes":
            fit.afford(max(fit.n / 5000, fit.m / 5000), "fitting the prior")
        prior = fit.prior()
        fit.require(prior.nu.any(), "every weight is zero")
        length, cosine, radii = concatenated_geometry(fit.problem.bank, fit.solution, prior, fit.problem.intercept)
        margins = np.delete(fit.margins / np.maximum(length * radii, 1e-300), prior.rows)
        return fit.certified(
            pac_bayes_value(margins, cosine, PRIOR_SCALES if prior.v.any() else np.zeros(1), fit.delta)
        )


class Stability(Bound):
    name, source, standing = "stability", "Bousquet and Elisseeff 2002 (4.4)", "certified"
    applies = "ridge regression, fixed θ, no intercept; a rate only for θ in an L2 ball"

    def evaluate(self, fit: Evidence) -> Value:
        (task, *_), bank = fit.problem.tasks, fit.problem.bank
        fit.require(task.loss.regression, "it is for ridge regression")
        fit.require_combination()
        if isinstance(fit.problem.theta_set, NormBall) and fit.p == 2:
            note = (
                "O(√(m/n) + √(1/n)) for orthogonal kernels (Cortes, Mohri and Rostamizadeh 2009); "
                "no constant is published"
            )
            return Value("rate only", None, math.sqrt(fit.m / fit.n) + math.sqrt(1 / fit.n), note=note)
        fit.require(fit.fixed_weights, "it needs weights that are fixed beforehand")
        fit.require(not task.intercept, "it needs `intercept: false`")
        observed = max(float(np.abs(task.y).max()), fit.largest_target if fit.target_range else 0)
        fit.require(observed <= (fit.target_range or observed), "a target lies outside `bounds.target_range`")
        bounded = all(k.unit_diagonal or isinstance(k.family, Exponential | ChiSquared | Cosine) for k in bank.kernels)
        R = math.sqrt(fit.theta @ [k.scale for k in bank.kernels] if bounded else bank.diagonal(fit.theta).max())
        terms = formulas.stability_terms(fit.n, R, fit.target_range or observed, 1 / (fit.n * task.cost[0]), fit.delta)
        error = float(np.mean((task.y - fit.solution.scores[0]) ** 2))
        flaws = {
            "the range of the targets was read from the data; state it in `bounds.target_range`": not fit.target_range,
            "the largest k(x, x) was read from the data; use `normalize: diagonal`": not bounded,
            "C was chosen on the same rows": fit.tuned_C,
        }
        flaw = next((reason for reason, present in flaws.items() if present), "")
        return fit.certified(Value("certified", error, *terms)).unless(flaw)
