"""Fit any method. For a constraint, that is one convex problem."""

from dataclasses import replace

import numpy as np

from mklrun.gram.bank import Bank
from mklrun.kernels.families import Precomputed
from mklrun.kernels.kernel import BaseKernel
from mklrun.kernels.points import MatrixRows
from mklrun.methods.base import KernelMachine, Learner, TrainingSet
from mklrun.methods.constraints import Constraint
from mklrun.methods.method import Method
from mklrun.problems.certificate import Answer, certify
from mklrun.problems.losses import LOSSES


def learn(method: Method, training: TrainingSet) -> KernelMachine:
    """The method's kernel machine for these rows."""
    if isinstance(method, Learner):
        return method.learn(training)
    assert isinstance(method, Constraint)
    if method.sets_C:
        return _with_identity(method, training)
    weights = method.weight_set(training.bank, training.task.responses(training.targets))
    problem, start = training.problem(weights), training.start
    if start:  # from fewer kernels, or from another C
        start = replace(start, theta=problem.theta_set.extend(start.theta))
    solution = training.solve(problem, start)
    resume = Answer(solution.theta, solution.V, route=solution.route) if solution.status == "ok" else None
    return KernelMachine(problem, solution, training.C if training.loss.soft else None, resume=resume)


def _with_identity(method: Constraint, training: TrainingSet) -> KernelMachine:
    """The squared hinge is a hard margin on K + I/C, so 1/C can be learned as the weight of one more kernel."""
    bank, key = training.bank, "\0identity"
    ridge, weights = replace(training, C=1.0).problem().subproblems[0].ridge, bank.row_weights
    traces = np.r_[bank.mean_diagonals, np.average(weights * ridge, weights=weights)]  # as if the rows were repeated
    points = replace(bank.points, matrices=bank.points.matrices | {key: MatrixRows.whole(np.diag(ridge))})
    extended = Bank.of(
        [*bank.kernels, BaseKernel("identity", Precomputed(path=key), np.arange(0))], points, bank.budget
    )
    hard = replace(training, loss=LOSSES["hard_margin"])
    joint = training.solve(hard.problem(method.feasible_set(extended.m, traces), extended))
    theta, tau = joint.theta[:-1], float(joint.theta[-1])
    problem = (replace(training, C=1 / tau) if tau else hard).problem().at(theta)
    plain = certify(problem, Answer(theta, joint.V), training.limits.tol)
    solution = replace(joint, theta=theta, scores=plain.scores, intercepts=plain.intercepts, aKa=plain.aKa)
    return KernelMachine(problem, solution, 1 / tau if tau else np.inf)
