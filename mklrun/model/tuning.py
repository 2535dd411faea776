"""Cross-validation inside the training rows: it chooses the `{cv: [...]}` values jointly, and fits probabilities."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mklrun.base import Array, InputError
from mklrun.base.tunable import Place
from mklrun.methods.selection import ranking_limits
from mklrun.model.costs import FIRST_DECADES, relative_costs
from mklrun.model.fit import Fit
from mklrun.model.spec import ModelSpec
from mklrun.model.workspace import Starts, Workspace
from mklrun.problems.certificate import Answer
from mklrun.resampling.cross_validation import CrossValidation, NoFolds, NoMetric, first_least
from mklrun.tasks.classification import class_codes, for_each_class
from mklrun.tasks.link import Link
from mklrun.tasks.metrics import Error

DEFAULT_FOLDS = 5
CHAIN = "grid"

LEAST_GAIN = 1e-3  # relative: a step along C that lowers the loss by less is the last
ALIKE_FOLDS_ROWS = 100  # with fewer, the folds' fits differ more than those at neighbouring values of C
LEAST_NORM_SHARE = 0.1  # αᵀKα over J: only that part of J depends on θ
MOST_DISAGREEMENT = 0.15  # of rows whose predicted class is not the most probable one, before the fit remarks on it

Point = tuple[int, int]  # a row and a column of the grid
Fitter = Callable[[ModelSpec, Workspace], Fit]


@dataclass
class Choice:
    """The best point of the grid, and what finding it took."""

    values: dict[Place, Any] = field(default_factory=dict)
    unconverged: int = 0
    solves: int = 0
    queries: int = 0
    remark: str = ""
    starts: Starts = field(default_factory=dict)  # for the fit on all rows


class TuningGrid:
    """A row for each C, ascending, and a column for each combination of the other tuned values."""

    def __init__(self, spec: ModelSpec, workspace: Workspace, fit: Fitter) -> None:
        self.spec, self.workspace, self.fit, self.choice = spec, workspace, fit, Choice()
        places, lists = [axis.place for axis in spec.option_axes], [axis.values for axis in spec.option_axes]
        self.options = [dict(zip(places, values, strict=True)) for values in itertools.product(*lists)]
        self.costs = spec.cost_axis.values if spec.cost_axis else (None,)
        self.units = [workspace.auto_unit(spec.at(values)) for values in self.options] if spec.C == "auto" else []
        self.starts: dict[Point, Starts] = {}  # of each point, on all rows, from the folds so far

    def point(self, row: int, column: int) -> dict[Place, Any]:
        """The tuned values at one point."""
        cost, axis = self.costs[row], self.spec.cost_axis
        if self.units:
            cost = float(f"{cost * self.units[column]:.12g}")
        return self.options[column] | ({axis.place: cost} if axis else {})

    def losses(self, validation: CrossValidation, rows: range, races: bool = False) -> Array:
        """A CANDIDATE for each of these rows and every column. In a race, one that falls far behind has no loss."""
        limits = ranking_limits(self.workspace.limits or self.workspace.solver.limits())
        # C varies fastest, so that the kernels seldom change.
        points = [(row, column) for column in range(len(self.options)) for row in rows]
        running: dict[Point, list[Any]] = {point: [] for point in points}  # with their scores on the folds so far
        seen: list[Array] = []

        def trial(train: Array, held_out: Array) -> list[Array | None]:
            if races and seen and all(fold is not None for folds in running.values() for fold in folds):
                beaten = validation.beaten(np.hstack(seen), [np.hstack(folds) for folds in running.values()])
                for point in list(itertools.compress(running, beaten)):
                    del running[point]
            inner = replace(self.workspace.subset(train, limits), chain=CHAIN, only_ranks_C=not self.spec.option_axes)
            for point, folds in running.items():
                folds.append(self._scores(point, inner, train, held_out))
            seen.append(held_out)
            return [running[point][-1] if point in running else None for point in points]

        return validation.losses(fold_count(self.spec), trial).reshape(-1, len(rows)).T

    def _scores(self, point: Point, inner: Workspace, train: Array, held_out: Array) -> Array | None:
        # The same point on another fold is a nearer start than the last point on this one.
        for kind, (m, answer) in self.starts.get(point, {}).items():
            inner.starts[kind] = m, replace(answer, V=answer.V[:, train])
        fitted = self.fit(self.spec.at(self.point(*point)), inner)
        if len(self.workspace.train) >= ALIKE_FOLDS_ROWS:
            self._remember(point, train, inner.starts if _gap_settles_theta(fitted) else _routes_only(inner.starts))
        self.choice.unconverged += fitted.status == "not_converged"
        self.choice.solves += fitted.solves
        self.choice.queries += fitted.queries
        return None if fitted.status == "not_separable" else _held_out_scores(fitted, self.workspace, held_out)

    def _remember(self, point: Point, train: Array, starts: Starts) -> None:
        for kind, (m, answer) in starts.items():
            known = self.starts.setdefault(point, {})
            V = known[kind][1].V if kind in known else np.zeros((len(answer.V), len(self.workspace.train)))
            V[:, train] = answer.V
            known[kind] = m, replace(answer, V=V, is_twin=True)

    def best(self, validation: CrossValidation) -> Point:
        """The row and column of the best of all points."""
        return divmod(first_least(self.losses(validation, range(len(self.costs)))), len(self.options))

    def search(self, validation: CrossValidation) -> Point:
        """The best point of the first rows, which are extended for as long as the one at an end beats all others."""
        first = relative_costs(self.spec.task, FIRST_DECADES)
        low, high = self.costs.index(first[0]), self.costs.index(first[-1])
        losses, width = self.losses(validation, range(low, high + 1), races=True), len(self.options)
        while True:
            row, column = divmod(first_least(losses), width)
            if low + row == high < len(self.costs) - 1 and _gains(losses[-2:]):
                high += 1
                losses = np.vstack([losses, self.losses(validation, range(high, high + 1))])
            elif row == 0 and low > 0 and _gains(losses[1::-1]):
                low -= 1
                losses = np.vstack([self.losses(validation, range(low, low + 1)), losses])
            else:
                return low + row, column


def _gap_settles_theta(fitted: Fit) -> bool:
    """At a tiny C almost any θ closes the gap. The next fold would then keep one that knows its held-out labels."""
    return all(machine.solution.aKa > LEAST_NORM_SHARE * machine.solution.objective for machine in fitted.machines)


def _routes_only(starts: Starts) -> Starts:
    """Those on which Newton's method stalled, with nothing left of their answers."""
    stalled = {kind: start for kind, start in starts.items() if start[1].route.startswith("interior point")}
    return {
        kind: (m, Answer(np.ones(len(old.theta)), 0 * old.V, route=old.route)) for kind, (m, old) in stalled.items()
    }


def _gains(rows: Array) -> bool:
    """Whether the step from the first row to the second was worth another: a loss levels off as C grows."""
    before, after = rows["loss"].min(axis=1)
    return bool(before - after > LEAST_GAIN * abs(after))


def choose(spec: ModelSpec, workspace: Workspace, fit: Fitter) -> Choice:
    """Ties go to the least C, and then to the values listed first. `C: auto` alone makes do with any rows."""
    grid, validation = TuningGrid(spec, workspace, fit), validation_of(spec, workspace)
    find, remark = grid.search if spec.C == "auto" else grid.best, ""
    try:
        best = find(validation)
    except (NoFolds, NoMetric) as obstacle:
        if spec.C != "auto" or spec.option_axes:
            raise
        if isinstance(obstacle, NoFolds):
            best, remark = (grid.costs.index(1), 0), "C is not tuned, as the training rows or groups are too few"
        else:
            best = find(replace(validation, metric=Error()))
            remark = f"C is tuned by the error, as no fold of the training rows has a {spec.metric.name}"
    return replace(grid.choice, values=grid.point(*best), remark=remark, starts=grid.starts.get(best, {}))


def calibrated(fitted: Fit, stated: ModelSpec, workspace: Workspace, fit: Fitter) -> Fit:
    """The fit, with a link from the held-out scores of the same model on each fold."""
    began, validation = time.perf_counter(), validation_of(stated, workspace)
    limits = ranking_limits(workspace.limits or workspace.solver.limits())
    if workspace.folds_share_kernels(stated) and not stated.method.inner:  # which learns them from some of the rows
        workspace = replace(workspace, fixed=fitted.prepared)
    folds, scores, unconverged = validation.folds(fold_count(stated)), [], 0
    for train, rows in folds:
        inner = fit(fitted.spec, workspace.subset(train, limits))
        if inner.status == "not_separable":
            raise InputError(
                "no hard margin separates a fold of the training rows. For probabilities, use a soft loss."
            )
        # A method that tunes itself may choose otherwise on a fold, and so give its scores another scale.
        stretch = _spread(fitted) / _spread(inner) if stated.method.sets_C else 1.0
        scores.append(stretch * _held_out_scores(inner, workspace, rows))
        unconverged += inner.status == "not_converged"
        fitted = replace(fitted, solves=fitted.solves + inner.solves, queries=fitted.queries + inner.queries)
    remark = f"{unconverged} of the fits that gave the probabilities did not converge" if unconverged else ""
    link = validation.link(folds, scores)
    return replace(
        fitted,
        link=link,
        remark="; ".join(filter(None, (fitted.remark, remark, _disagreement(link, fitted, stated)))),
        seconds=fitted.seconds + time.perf_counter() - began,
    )


def _spread(fit: Fit) -> float:
    return float(fit.training_scores.std(axis=1).max()) or 1.0


def _disagreement(link: Link, fitted: Fit, stated: ModelSpec) -> str:
    scores = fitted.training_scores
    share = np.mean(for_each_class(link.probabilities(scores)).argmax(axis=0) != class_codes(scores))
    text = f"on {share:.0%} of the training rows the predicted class is not the most probable one"
    if share <= MOST_DISAGREEMENT:
        return ""
    return f"{text}; try a larger C" if stated.has_one_C else text


def fold_count(spec: ModelSpec) -> int:
    """The number of inner folds."""
    return next((axis.folds for axis in spec.axes if axis.folds), DEFAULT_FOLDS)


def validation_of(spec: ModelSpec, workspace: Workspace) -> CrossValidation:
    """The inner folds of the training rows, judged by the model's metric."""
    return CrossValidation(
        workspace.task,
        workspace.targets,
        spec.metric,
        workspace.seed,
        workspace.train.groups,
        spec.balanced,
        workspace.row_weights(spec),
        workspace.train.weights,
        spec.log_odds,
    )


def _held_out_scores(fitted: Fit, workspace: Workspace, rows: Array) -> Array:
    if workspace.fixed:
        return fitted.scores_at(workspace.fixed.bank, rows)
    return fitted.predictor.predict(workspace.train[rows], workspace.budget).scores
