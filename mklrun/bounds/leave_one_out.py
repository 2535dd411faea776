"""Estimates of the leave-one-out error at fixed θ and C. They are optimistic once θ was tuned on the same rows."""

import numpy as np

from mklrun.base import Array
from mklrun.bounds.evidence import Bound, Evidence, Value
from mklrun.problems.problem import Task

NOT_HINGE = "two classes, hard margin or squared hinge"


def enclosing_ball(K: Array) -> tuple[float, Array]:
    """The squared radius of the smallest ball around the points, and the weights β of its centre."""
    from mklrun.solvers.tuned.box import BoxProblem

    n, diagonal = len(K), np.diagonal(K)
    beta = np.eye(1, n, int(diagonal.argmax()))[0]
    box = BoxProblem(K, K @ beta - diagonal / 2, beta, np.zeros(n), np.full(n, np.inf), has_equality=True)
    box.approach(1e-4 * diagonal.max(), 50 * n)
    box.finish(1e-12 * diagonal.max())
    return float(beta @ diagonal - beta @ K @ beta), beta


def bordered_inverse(K: Array, intercept: bool) -> Array:
    """M⁻¹ of (5.3), for the kernel on the support vectors."""
    M = np.pad(K, (0, int(intercept)), constant_values=1.0)
    M[len(K) :, len(K) :] = 0
    return np.linalg.inv(M + np.diag(np.r_[1e-13 * np.diagonal(K), [0.0] * intercept]))


def _task(fit: Evidence, hinge_too: bool) -> tuple[Task, Array]:
    fit.require_classifier()
    fit.require_optimum()
    fit.require(hinge_too or fit.problem.loss.name != "hinge", "it needs a hard margin or the squared hinge")
    return fit.problem.tasks[0], np.abs(fit.solution.V[0])


class SupportVectors(Bound):
    name, source, standing = "support_vectors", "the fraction of support vectors (5.1)", "estimate"

    def evaluate(self, fit: Evidence) -> Value:
        return Value("estimate", 0.0, float((_task(fit, True)[1] > 0).mean()))


class JaakkolaHaussler(Bound):
    name, source, standing = "jaakkola_haussler", "Jaakkola and Haussler 1999 (5.1)", "estimate"
    applies = "two classes, θ ≥ 0, no intercept"

    def evaluate(self, fit: Evidence) -> Value:
        alpha = _task(fit, True)[1]
        fit.require(not fit.problem.intercept, "it needs `intercept: false`")
        return Value(
            "estimate", 0.0, float((fit.margins <= alpha * fit.problem.bank.diagonal(fit.theta) + 1e-9).mean())
        )


class RadiusMargin(Bound):
    name, source, standing = "radius_margin", "Vapnik's radius-margin bound, with the smallest ball (5.2)", "estimate"
    applies = NOT_HINGE

    def evaluate(self, fit: Evidence) -> Value:
        (task, alpha), bank = _task(fit, False), fit.problem.bank
        if task.intercept:
            fit.afford_matrix("the enclosing ball")
            reach = 4 * enclosing_ball(bank.block(fit.theta) + np.diag(task.ridge))[0]
        else:
            reach = float((bank.diagonal(fit.theta) + task.ridge).max())
        return Value("estimate", 0.0, reach * float(fit.solution.aKa + task.ridge @ alpha**2) / fit.n)


class Span(Bound):
    name, source, standing = "span", "the span estimate of Vapnik and Chapelle 2000 (5.3)", "estimate"
    applies = NOT_HINGE

    def evaluate(self, fit: Evidence) -> Value:
        task, alpha = _task(fit, False)
        fit.afford_matrix("the spans")
        support = np.flatnonzero(alpha)
        K = fit.problem.bank.block(fit.theta, support, support) + np.diag(task.ridge[support])
        fit.require(np.diagonal(K).all(), "a support vector has k(x, x) = 0")
        inverse_spans = np.diagonal(bordered_inverse(K, task.intercept))[: len(support)]
        return Value("estimate", 0.0, float((alpha[support] >= inverse_spans).sum() / fit.n))
