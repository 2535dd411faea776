"""Fit many targets: with one θ and C for all of them, or with each one's own."""

import time
from dataclasses import replace

import numpy as np

from mklrun.base import Array
from mklrun.base.tunable import CrossValidated
from mklrun.methods.base import KernelMachine
from mklrun.methods.constraints import Constraint
from mklrun.methods.marginal_likelihood import MarginalLikelihood
from mklrun.methods.per_target import Ridges, Spectra, by_evidence, by_folds, candidate_weights, standardized
from mklrun.model.costs import DECADES, relative_costs
from mklrun.model.fit import WORST_FIRST, Fit
from mklrun.model.spec import ModelSpec
from mklrun.model.tuning import Fitter, fold_count, validation_of
from mklrun.model.workspace import Workspace
from mklrun.problems.certificate import Solution
from mklrun.resampling.cross_validation import NoFolds
from mklrun.tasks.many_targets import target_blocks
from mklrun.tasks.metrics import Error
from mklrun.tasks.regression import Regression

EVIDENCE_STEPS = 4  # values of C in a decade. They cost next to nothing there
FEWEST_IN_SERIES = 10  # targets. A table of fewer may merely be sorted by one of them
IN_SERIES = (
    "neighbouring rows have like targets, as in a time series, so stretches of rows were held out to choose θ and C. "
    "Name the runs with `groups`: random test rows give scores that are too high"
)
ROUNDING = 1e-12  # of the largest eigenvalue


def fit_targets(spec: ModelSpec, workspace: Workspace, fit: Fitter) -> Fit:
    """`fit` is the usual fit, which makes a subproblem of each target. The result has one machine for all."""
    began, train = time.perf_counter(), workspace.train
    if is_series := train.groups is None and _follow_in_series(workspace.targets):
        stretches = np.arange(len(train)) * fold_count(spec) // len(train)
        workspace = replace(workspace, train=replace(train, groups=stretches))
    if spec.shared:
        fitted = _shared(spec, workspace, fit)
    elif spec.method.searches_per_target:
        fitted = _searched(spec, workspace)
    else:
        fitted = _one_by_one(spec, workspace, fit)
    remark = "; ".join(filter(None, (fitted.remark, IN_SERIES if is_series else "")))
    return replace(fitted, seconds=time.perf_counter() - began, remark=remark)


def _follow_in_series(targets: Array) -> bool:
    """Whether most targets are like those of the row before. A likelihood would take that for signal."""
    some = standardized(targets[:: max(1, len(targets) // 1000)], np.ones(targets.shape[1]), True)
    if len(some := some[some.any(axis=1)]) < FEWEST_IN_SERIES:
        return False
    return bool(np.median((some[:, 1:] * some[:, :-1]).mean(axis=1)) > max(0.1, 3 / np.sqrt(targets.shape[1])))


def _relabelled(workspace: Workspace, y: Array) -> Workspace:
    return replace(workspace, train=replace(workspace.train, y=y), starts={})


def _shared(spec: ModelSpec, workspace: Workspace, fit: Fitter) -> Fit:
    """θ and C depend on the standardised targets Y through YᵀY alone, so at most n stand in for all of them."""
    weights = np.ones(len(workspace.train)) if workspace.train.weights is None else workspace.train.weights
    stand_ins = _stand_ins(workspace.targets, weights, spec.intercept)
    inner = fit(replace(spec, metric=Error()), _relabelled(workspace, stand_ins.T))
    (found,), count = inner.machines, len(workspace.targets)
    training = replace(inner.training, targets=workspace.targets)
    on_its_kernels = replace(training, bank=found.problem.bank)
    spectra = Spectra.of(on_its_kernels, found.solution.theta[None])
    ridges = Ridges.solved(on_its_kernels, spectra, np.zeros(count, dtype=int), np.full(count, found.C))
    every = ridges.machine(on_its_kernels).solution
    worst = _worst([found.solution, every])
    solution = replace(
        every,
        theta=found.solution.theta,
        objective=found.solution.objective,
        gap=max(found.solution.gap, every.gap),
        status=worst.status,
        message=worst.message,
        route=found.solution.route,
    )
    return replace(inner, training=training, machines=[replace(found, solution=solution)])


def _stand_ins(targets: Array, weights: Array, intercept: bool) -> Array:
    """R, of at most n rows, with RᵀR = YᵀY."""
    if len(targets) <= len(weights):
        return standardized(targets, weights, intercept)
    gram = np.zeros((len(weights), len(weights)))
    for s in target_blocks(*targets.shape):
        Y = standardized(targets[s], weights, intercept)
        gram += Y.T @ Y
    values, vectors = np.linalg.eigh(gram)
    kept = values >= ROUNDING * values[-1]
    return (vectors[:, kept] * np.sqrt(values[kept])).T


def _worst(solutions: list[Solution]) -> Solution:
    return min(solutions, key=lambda solution: WORST_FIRST.index(solution.status))


def _searched(spec: ModelSpec, workspace: Workspace) -> Fit:
    """Each target takes the best of a few candidates for θ, and of a grid for C."""
    prepared = workspace.prepare(spec)
    training, method, remark = workspace.training_set(spec, prepared), spec.method, ""
    if isinstance(method, MarginalLikelihood):
        thetas = candidate_weights(training, method.spread)
    else:
        assert isinstance(method, Constraint)
        thetas = method.feasible_set(spec.m, training.bank.mean_diagonals).start()[None]
    spectra, count = Spectra.of(training, thetas), len(training.targets)
    unit, is_listed = workspace.auto_unit(spec), isinstance(spec.C or spec.lambda_, CrossValidated)
    stated = spec.stated_C(workspace.train.total_weight)
    candidates, costs = np.zeros(count, dtype=int), np.full(count, stated or unit)

    if isinstance(method, MarginalLikelihood) and workspace.train.groups is None and not is_listed:
        grid = np.logspace(*DECADES, EVIDENCE_STEPS * (DECADES[1] - DECADES[0]) + 1)
        best = by_evidence(training, spectra, unit * grid)
        candidates, costs = best.candidates, costs if stated else best.costs
    elif len(thetas) > 1 or not stated:
        listed = spec.candidate_costs(workspace.train.total_weight)
        grid = np.array(listed) if stated or is_listed else unit * np.array(relative_costs(spec.task))
        try:
            best = by_folds(training, thetas, grid, validation_of(spec, workspace).folds(fold_count(spec)))
            candidates, costs = best.candidates, best.costs
        except NoFolds:
            if is_listed or len(thetas) > 1:
                raise
            remark = "C is not tuned, as the training rows or groups are too few"
    is_cut_short = training.limits.expired and len(thetas) > 1
    machine = Ridges.solved(training, spectra, candidates, costs).machine(training)
    if is_cut_short:
        message = "`solver.time_limit` ran out before every candidate for θ was tried"
        machine = replace(machine, solution=replace(machine.solution, status="not_converged", message=message))
    return Fit(spec, prepared, training, [machine], remark=remark, queries=prepared.queries)


def _one_by_one(spec: ModelSpec, workspace: Workspace, fit: Fitter) -> Fit:
    """Each target is a regression of its own, on the same kernels."""
    single, prepared = replace(spec, task=Regression(), metric=Error()), workspace.prepare(spec)
    fits = [fit(single, replace(_relabelled(workspace, y), task=single.task)) for y in workspace.targets]
    machines = [fitted.machines[0] for fitted in fits]
    solutions = [machine.solution for machine in machines]
    thetas, costs = np.array([s.theta for s in solutions]), np.array([machine.C for machine in machines])
    solution = replace(
        _worst(solutions),
        theta=thetas.mean(axis=0),
        V=np.vstack([s.coefficients for s in solutions]),
        intercepts=np.concatenate([s.intercepts for s in solutions]),
        scores=np.vstack([s.scores for s in solutions]),
        aKa=sum(s.aKa for s in solutions),
        objective=sum(s.objective for s in solutions),
        gap=max(s.gap for s in solutions),
        constant=None,
    )
    C = None if np.ptp(costs) else float(costs[0])
    return Fit(
        spec,
        prepared,
        workspace.training_set(spec, prepared),
        [KernelMachine(machines[0].problem, solution, C, thetas=thetas, costs=costs)],
        remark=next(filter(None, (fitted.remark for fitted in fits)), ""),
        solves=sum(fitted.solves for fitted in fits),
        queries=sum(fitted.queries for fitted in fits),
    )
