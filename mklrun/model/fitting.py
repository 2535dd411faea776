"""Fit a model in a workspace."""

import time
from dataclasses import replace
from typing import Any

from mklrun.methods.base import Baseline, KernelMachine, TrainingSet
from mklrun.methods.catalogue import PickToLearn
from mklrun.methods.dispatch import learn
from mklrun.model.dependence import Dependence
from mklrun.model.fit import Fit
from mklrun.model.many_targets import fit_targets
from mklrun.model.picking import pick_to_learn, start_rows
from mklrun.model.spec import ModelSpec
from mklrun.model.tuning import CHAIN, calibrated, choose
from mklrun.model.workspace import Workspace
from mklrun.tasks.link import Link


def fit(spec: ModelSpec, workspace: Workspace) -> Fit:
    """A model of the workspace's training rows, with probabilities if it is to have any."""
    fitted = fit_scores(spec, workspace)
    if spec.calibrates and fitted.status != "not_separable":
        return calibrated(fitted, spec, workspace, fit_scores)
    return replace(fitted, link=Link()) if spec.log_odds else fitted


def fit_scores(spec: ModelSpec, workspace: Workspace) -> Fit:
    """Choose every tuned or `auto` value inside the workspace's training rows, and fit on all of them."""
    if isinstance(spec.method, PickToLearn):
        return pick_to_learn(spec, workspace, start_rows(spec.method, workspace), fit_scores)
    if spec.task.has_many_targets and spec.method.uses_loss:
        return fit_targets(spec, workspace, _fit_tuned)
    return _fit_tuned(spec, workspace)


def _fit_tuned(spec: ModelSpec, workspace: Workspace) -> Fit:
    spec = replace(spec, loss=spec.loss.for_targets(workspace.deviation))
    if spec.can_estimate_C and workspace.train.groups is None:  # a likelihood would take a group's likeness for signal
        spec = replace(spec, C=None)
    if not spec.axes:
        return _fit_as_stated(spec, workspace)
    began = time.perf_counter()
    if _folds_share_kernels(spec, workspace):
        workspace = replace(workspace, fixed=workspace.prepare(spec))
    choice = choose(spec, workspace, _fit_as_stated)
    started = replace(workspace, chain=CHAIN, starts=choice.starts) if choice.starts else workspace
    fitted = _fit_as_stated(spec.at(choice.values), started)
    tuned = {
        Dependence.OPTIONS: spec.option_axes,
        Dependence.COST: spec.cost_axis,
        Dependence.COST_UNIT: spec.C == "auto" and not workspace.calibration,
    }
    what = "the tuned values" if spec.option_axes else "C"
    unconverged = f"{choice.unconverged} of the fits that chose {what} did not converge" if choice.unconverged else ""
    return replace(
        fitted,
        depends_on=fitted.depends_on | {stage for stage, present in tuned.items() if present},
        chosen={axis.name: choice.values[axis.place] for axis in spec.axes} | fitted.chosen,
        remark="; ".join(filter(None, (choice.remark, unconverged))),
        seconds=time.perf_counter() - began,
        solves=fitted.solves + choice.solves,
        queries=fitted.queries + choice.queries,
    )


def _folds_share_kernels(spec: ModelSpec, workspace: Workspace) -> bool:
    """C alone is tuned on the kernels of all the training rows, unless each fold or each C needs its own."""
    follows_C = spec.C == "auto" and spec.approximates and spec.approximation and spec.approximation.epsilon
    return workspace.folds_share_kernels(spec) and not (spec.option_axes or follows_C)


def _fit_as_stated(spec: ModelSpec, workspace: Workspace) -> Fit:
    if not workspace.fixed:
        workspace.exact_kernels(spec)  # every fit of a sweep shares them, so they count towards the time of none
    began, solves = time.perf_counter(), workspace.solver.solves
    prepared = workspace.prepare(spec)
    training, queries = workspace.training_set(spec, prepared), prepared.queries
    if isinstance(spec.method, Baseline):
        machines, baseline = [], spec.method.learn(training)
    else:
        machines, baseline = _train_machines(spec, training, workspace), None
    looked = {
        Dependence.OWN_KERNELS: spec.method.builds_kernels,
        Dependence.COST: spec.method.sets_C or spec.C_is_open,
        Dependence.CLASS_WEIGHTS: spec.balanced,
        Dependence.ROW_WEIGHTS: workspace.train.weights is not None,
    }
    return Fit(
        spec,
        prepared,
        training,
        machines,
        baseline,
        depends_on=prepared.depends_on | {stage for stage, present in looked.items() if present},
        chosen=baseline.chosen if baseline else _chosen_by(machines),
        seconds=time.perf_counter() - began,
        solves=workspace.solver.solves - solves,
        queries=prepared.queries - queries + prepared.setup_queries,
    )


def _train_machines(spec: ModelSpec, training: TrainingSet, workspace: Workspace) -> list[KernelMachine]:
    """Each starts from the last fit of its kind: that of the previous m, C or point of a grid."""
    machines = []
    for number, targets in enumerate([training.targets] if spec.shared else training.targets[:, None]):
        kind = (
            workspace.chain or repr(spec.method),
            spec.loss.name,
            spec.intercept,
            spec.balanced,
            spec.shared,
            number,
        )
        m, start = workspace.starts.pop(kind, (0, None))
        machines.append(learn(spec.method, replace(training, targets=targets, start=start if m <= spec.m else None)))
        if resume := machines[-1].resume:
            workspace.starts[kind] = spec.m, resume
    return machines


def _chosen_by(machines: list[KernelMachine]) -> dict[str, Any]:
    """With a machine for each class, each value is a list."""
    if len(machines) == 1:
        return machines[0].chosen
    return {key: [machine.chosen[key] for machine in machines] for key in machines[0].chosen}
