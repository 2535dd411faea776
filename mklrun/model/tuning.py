"""Cross-validation inside the training rows: it chooses the `{cv: [...]}` values jointly, and fits probabilities."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mklrun.base import Array, InputError
from mklrun.methods.link import Link
from mklrun.methods.selection import CrossValidation, first_least, ranking_limits
from mklrun.metrics import class_codes, for_each_class
from mklrun.model.fit import Fit
from mklrun.model.spec import ModelSpec
from mklrun.model.workspace import Workspace
from mklrun.tunable import Place

DEFAULT_FOLDS = 5

MOST_DISAGREEMENT = 0.15


@dataclass
class Choice:
    """The best point of the grid, and what finding it took."""

    values: dict[Place, Any] = field(default_factory=dict)
    unconverged: int = 0
    solves: int = 0
    queries: int = 0


def choose(spec: ModelSpec, workspace: Workspace, fit: Callable[[ModelSpec, Workspace], Fit]) -> Choice:
    """Ties go to the least C, and then to the values listed first. C varies fastest, which suits warm starts."""
    axes, choice = spec.axes, Choice()
    places = [axis.place for axis in axes]
    grid = [dict(zip(places, values, strict=True)) for values in itertools.product(*(axis.values for axis in axes))]
    limits = ranking_limits(workspace.limits or workspace.solver.limits())

    def trial(train: Array, rows: Array) -> Iterator[Array | None]:
        inner = replace(workspace.subset(train, limits), chain="grid")
        for values in grid:
            found = fit(spec.at(values), inner)
            choice.unconverged += found.status == "not_converged"
            choice.solves += found.solves
            choice.queries += found.queries
            scores = None if found.status == "not_separable" else _held_out_scores(found, workspace, rows)
            del found  # it holds its kernels, and the next fit may learn others
            yield scores

    losses = _validation(spec, workspace).losses(fold_count(spec), trial)
    costs = len(spec.cost_axis.values) if spec.cost_axis else 1
    by_cost = np.arange(len(grid)).reshape(-1, costs).T.ravel()
    choice.values = grid[by_cost[first_least(losses[by_cost])]]
    return choice


def calibrated(found: Fit, stated: ModelSpec, workspace: Workspace, fit: Callable[[ModelSpec, Workspace], Fit]) -> Fit:
    """The fit, with a link from the held-out scores of the same model on each fold."""
    began, validation = time.perf_counter(), _validation(stated, workspace)
    limits = ranking_limits(workspace.limits or workspace.solver.limits())
    if not stated.method.inner:  # a wrapped method learns its kernels from some of the rows
        workspace = replace(workspace, fixed=found.prepared)
    folds, scores, unconverged = validation.folds(fold_count(stated)), [], 0
    for train, rows in folds:
        inner = fit(found.spec, workspace.subset(train, limits))
        if inner.status == "not_separable":
            raise InputError(
                "no hard margin separates a fold of the training rows. For probabilities, use a soft loss."
            )
        # A method that tunes itself may choose otherwise on a fold, and so give its scores another scale.
        stretch = _spread(found) / _spread(inner) if stated.method.sets_C else 1.0
        scores.append(stretch * _held_out_scores(inner, workspace, rows))
        unconverged += inner.status == "not_converged"
        found = replace(found, solves=found.solves + inner.solves, queries=found.queries + inner.queries)
    remark = f"{unconverged} of the fits that gave the probabilities did not converge" if unconverged else ""
    link = validation.link(folds, scores)
    assert link
    return replace(
        found,
        link=link,
        remark="; ".join(filter(None, (found.remark, remark, _disagreement(link, found.training_scores)))),
        seconds=found.seconds + time.perf_counter() - began,
    )


def _spread(fit: Fit) -> float:
    return float(fit.training_scores.std(axis=1).max()) or 1.0


def _disagreement(link: Link, scores: Array) -> str:
    share = np.mean(for_each_class(link.probabilities(scores)).argmax(axis=0) != class_codes(scores))
    text = f"on {share:.0%} of the training rows the predicted class is not the most probable one; try a larger C"
    return text if share > MOST_DISAGREEMENT else ""


def fold_count(spec: ModelSpec) -> int:
    return next((axis.folds for axis in spec.axes if axis.folds), DEFAULT_FOLDS)


def _validation(spec: ModelSpec, workspace: Workspace) -> CrossValidation:
    return CrossValidation(
        workspace.targets,
        spec.loss.regression,
        spec.metric,
        workspace.seed,
        workspace.train.groups,
        spec.balanced,
        workspace.row_weights(spec),
        workspace.train.weights,
        spec.log_odds,
    )


def _held_out_scores(found: Fit, workspace: Workspace, rows: Array) -> Array:
    if workspace.fixed:
        return found.scores_at(workspace.fixed.bank, rows)
    return found.predictor.scores(workspace.train[rows], workspace.budget)
