"""Choose the cvxopt program for a problem, and finish its answer."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mklrun.base import Array
from mklrun.problems.certificate import Answer, Solution, certify
from mklrun.problems.problem import Problem
from mklrun.problems.sets import Point, Polytope, SignedTrace
from mklrun.solvers.limits import Limits
from mklrun.solvers.reference.cones import ConeFailure, solve_task
from mklrun.solvers.reference.qcqp import cone_program, rank_one_program
from mklrun.solvers.reference.sdp import signed_program


def solve(problem: Problem, start: Answer | None, limits: Limits) -> Solution:
    solutions = []
    try:
        for answer in _answers(problem, limits):
            solutions.append(certify(problem, replace(answer, note="cvxopt got no nearer"), limits.tol))
            if solutions[-1].status != "not_converged":
                return solutions[-1]
    except ConeFailure as failure:
        nothing = Answer(problem.theta_set.start(), problem.zeros(), note=f"cvxopt failed ({failure})", route="none")
        solutions.append(certify(problem, nothing, limits.tol))
    return min(solutions, key=lambda solution: solution.gap)


def _fixed(problem: Problem, theta: Array, limits: Limits) -> Array:
    K = problem.bank.block(theta)
    return np.array([solve_task(K, task, limits) for task in problem.tasks])


def _answers(problem: Problem, limits: Limits) -> Iterator[Answer]:
    """Answers to try, the cleanest first."""
    weights, bank = problem.theta_set, problem.bank
    pilot = Answer(weights.start(), _fixed(problem, weights.start(), limits), route="quadratic program")
    if isinstance(weights, Point):
        yield pilot
        return
    if not problem.loss.soft and certify(problem.at(pilot.theta), pilot, limits.tol).status == "not_separable":
        # No θ separates what the mean of all kernels does not, since every K_θ has its range inside that one's.
        yield (
            replace(pilot, lower=problem.at(pilot.theta).lower_bound(pilot.V))
            if isinstance(weights, SignedTrace)
            else pilot
        )
    if isinstance(weights, SignedTrace):
        for tolerance in (1e-8, 1e-9, 1e-7):
            found = replace(signed_program(problem, limits, tolerance), route="semidefinite program")
            yield replace(found, V=_fixed(problem, found.theta, limits))
            yield found
        return
    rank_one = bank.ranks is not None and (bank.ranks == 1).all() and len(problem.tasks) == 1
    program = rank_one_program if rank_one and isinstance(weights, Polytope) and weights.is_simplex else cone_program
    found = replace(program(problem, pilot.V, limits), route="cone program")
    # An interior-point method leaves no weight at exactly zero, and its α proves a lower bound for any predictor.
    lower, theta = problem.lower_bound(problem.feasible(found.V)), weights.retract(found.theta)
    shares = theta * bank.traces
    for candidate in (weights.retract(np.where(shares > 1e-7 * shares.max(), theta, 0)), theta):
        yield Answer(candidate, _fixed(problem, candidate, limits), lower, route=found.route)
    yield found
