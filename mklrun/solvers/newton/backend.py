"""The Newton backend's pieces together: starts, the working set of kernels, and the hand-over to the safety net."""

from contextlib import nullcontext, suppress
from dataclasses import replace

import numpy as np

from mklrun.base.machine import THREADED_BLAS_ROWS
from mklrun.problems.certificate import Answer, Solution, certify
from mklrun.problems.problem import Problem
from mklrun.problems.sets import Point, Polytope
from mklrun.solvers.limits import Limits
from mklrun.solvers.newton import shared_ridge
from mklrun.solvers.newton.interior import DUALS, fits_in_memory, interior_point
from mklrun.solvers.newton.primal import rounds
from mklrun.solvers.newton.weights import evaluate, newton

FEW_KERNELS = 128  # above this, a simplex is solved on a working set of kernels
PILOT_ROWS = 1200  # above this, a cold fit starts from θ learned on a quarter of the rows
SOLVES_BEFORE_HANDOVER = 40
SOLVES_WITHOUT_NET = 400


def solve(problem: Problem, start: Answer | None, limits: Limits) -> Solution:
    """The certified answer: in w where that suits the problem, and otherwise in the dual."""
    weights = problem.theta_set
    start = start and replace(start, theta=weights.retract(start.theta), V=problem.feasible(start.V))
    if shared_ridge.suits(problem):
        theta = start.theta if start else weights.start()
        return certify(problem, shared_ridge.solve_shared(problem, theta, limits), limits.tol)
    if rounds.suits(problem):
        with suppress(ArithmeticError):  # centring a Gram matrix can cancel every digit
            in_w = rounds.solve_in_w(problem, start, limits)
            if in_w.status != "not_converged" or limits.expired:
                return in_w
            start = Answer(in_w.theta, in_w.V) if in_w.gap < 0.5 else start
    bank = problem.bank
    if isinstance(weights, Point) and bank.ranks is None:
        bank.combined(weights.theta, is_final=True)
    # With few free rows the time goes to evaluating kernels, on our own threads.
    evaluating = bank.ranks is None and not problem.loss.smooth and bank.n >= THREADED_BLAS_ROWS
    with bank.budget.linear_algebra(0) if evaluating else nullcontext():
        start = start or _cold_start(problem, limits)
        if isinstance(weights, Polytope) and weights.is_simplex and bank.m > FEW_KERNELS:
            return _by_working_set(problem, weights, start, limits)
        return _with_safety_net(problem, start, limits)


def _cold_start(problem: Problem, limits: Limits) -> Answer:
    bank, weights, theta = problem.bank, problem.theta_set, problem.theta_set.start()
    if bank.n > PILOT_ROWS and bank.m > 1 and bank.ranks is None and not isinstance(weights, Point):
        rows = np.sort(np.random.default_rng(0).permutation(bank.n)[: bank.n // 4])
        subproblems = tuple(replace(sub.restrict(rows), cost=2 * sub.cost[rows]) for sub in problem.subproblems)
        if all(np.ptp(sub.y) > 0 for sub in subproblems):
            pilot = solve(Problem(bank.restrict(rows), subproblems, weights), None, replace(limits, tol=0.05))
            theta = pilot.theta if pilot.status == "ok" else theta
    return Answer(theta, problem.zeros())


def _has_kinks(problem: Problem) -> bool:
    """Whether J is far from smooth: low-rank kernels, sparse weights, and an α that need not be unique."""
    ranks = problem.bank.ranks
    low_rank = ranks is not None and ranks.max() < problem.bank.n / 10
    return low_rank and not problem.loss.smooth and isinstance(problem.theta_set, Polytope) and problem.bank.m > 1


def _with_safety_net(problem: Problem, start: Answer, limits: Limits, rough: bool = False) -> Solution:
    """Try one algorithm after another until the certificate accepts an answer, whose `route` says which."""

    def judged(answer: Answer, route: str) -> Solution:
        return certify(problem, replace(answer, route=route), limits.tol)

    has_net, fixed = problem.loss.dual in DUALS and fits_in_memory(problem), isinstance(problem.theta_set, Point)
    will_stall = start.is_twin and start.route.startswith("interior point")
    if has_net and (will_stall or (_has_kinks(problem) and problem.bank.n <= 20 * problem.bank.m + 300)):
        solution = judged(interior_point(problem, start, limits, rough), "interior point")
        if solution.status != "not_converged" or limits.expired:
            return solution
    solves = SOLVES_BEFORE_HANDOVER if has_net else SOLVES_WITHOUT_NET
    answer = newton(problem, start.theta, start.V, limits, solves, screen=True)
    solution = judged(answer, "fixed weights" if fixed else "newton")
    if solution.status == "not_converged" and problem.theta_set.sparse:  # the screening guessed wrong
        answer = newton(problem, answer.theta, answer.V, limits, solves // 2)
        solution = judged(answer, "newton without screening")
    if solution.status == "not_converged" and not fixed and not np.isfinite(solution.upper):
        # The start did not separate the data. The mean of all kernels does, if any θ does.
        answer = newton(problem, problem.theta_set.start(), problem.zeros(), limits, solves)
        solution = judged(answer, "newton from equal weights")
    if solution.status != "not_converged" or limits.expired:
        return solution
    if not has_net:
        note = "Newton's method stalled"
        if problem.loss.dual in DUALS:
            note += ", and the interior-point method does not fit in `solver.memory`"
        return judged(replace(answer, note=note), solution.route)
    return judged(interior_point(problem, answer, limits, rough), "interior point after newton")


def _by_working_set(problem: Problem, weights: Polytope, start: Answer, limits: Limits) -> Solution:
    """Solve on a few kernels, add those whose a_t / cost_t beats them, and repeat. Nothing is m×m."""
    theta, V, usable = start.theta, start.V, weights.upper > 0
    if (theta > 0).sum() > max(FEW_KERNELS, problem.bank.m // 2):  # a dense start: only its α is of use
        spread = np.flatnonzero(usable)[:: max(1, int(usable.sum()) // FEW_KERNELS)]
        theta = weights.retract(np.bincount(spread, 1 / weights.costs[spread], len(theta)))
    if not V.any():
        V = evaluate(problem, theta, V, limits).V
    # With kinks, a round costs n³ whatever its size.
    batch = max(FEW_KERNELS // 2, problem.bank.n * 3 // 4 if _has_kinks(problem) else 0)
    chosen, gap, tol = theta > 0, 1.0, 1.0
    note, route = "", "start"
    for attempt in range(200):
        a = problem.quadratic(V)
        merit = np.where(usable, a / weights.costs, 0)
        value, previous = problem.gain(V) - theta @ a / 2, gap
        gap = (weights.support(a) - theta @ a) / (2 * max(abs(value), 1e-300))
        better = np.flatnonzero(~chosen & (merit > merit[chosen].max() if attempt else usable))
        if limits.expired or (attempt and (gap <= limits.tol / 2 or not len(better)) and tol <= limits.tol):
            break
        used = theta * weights.costs > 1e-3 * tol * weights.total / len(np.flatnonzero(theta))
        if gap < 0.9 * previous:  # idle kernels leave only while there is progress, so that none cycles
            best = merit[chosen].max()
            chosen &= (used & (merit > 0.3 * best)) | (merit > 0.9 * best) if attempt else used
        chosen[better[np.argsort(-merit[better])[: max(batch, int(used.sum()) // 2)]]] = True
        which = np.flatnonzero(chosen)
        tol = float(np.clip(gap / 30, limits.tol, 0.03)) if len(better) else limits.tol
        part = Problem(problem.bank.select(which), problem.subproblems, weights.select(which))
        solution = _with_safety_net(part, Answer(theta[which], V), replace(limits, tol=tol), rough=tol > limits.tol)
        theta, V = np.bincount(which, solution.theta, len(theta)), solution.V
        note, route = solution.note, solution.route
    return certify(problem, Answer(theta, V, note=note, route=f"{route} on a working set"), limits.tol)
