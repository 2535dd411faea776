"""What is wrong or doubtful about a data set with its config: refusals, warnings, and flaws of the sample."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mklrun.base import Flaw, InputError
from mklrun.data.checks.absence import telling_views
from mklrun.data.checks.independence import VOUCH
from mklrun.data.join.precomputed import uneven_traces
from mklrun.preprocess.preprocessor import Preprocessor

if TYPE_CHECKING:
    from mklrun.runner.inputs import Inputs


def check_absence(inputs: "Inputs") -> None:
    """Refuse what would score by which rows lack a view. Centring hides that from a weighted sum of kernels only."""
    for recipe in (recipe for recipe in inputs.recipes if recipe.factors and inputs.absent):
        if any(factor.view is None or factor.view in inputs.absent for factor in recipe.factors):
            raise InputError(
                f"some rows lack a view or kernel that the interaction {recipe.family.title} reads. Use `join: inner`."
            )
    if not (views := _telling_views(inputs)):
        return
    methods = (*inputs.config.constraints, *inputs.config.baselines)
    readers = [method.label for method in methods if (method.inner or method).multiplies_kernels]
    readers += inputs.fills_absent_views if set(views) & set(inputs.data.features.views.values()) else []
    if readers:
        remedy = "give each kernel one view with `features: each_view`" if readers == ["a kernel"] else "remove it"
        raise InputError(
            f"lacking {' and '.join(views)} goes with the label, and what reads several views at once "
            f"({', '.join(readers)}) would score by that alone. Use `join: inner`, or {remedy}."
        )


def check_outputs(inputs: "Inputs") -> None:
    """Refuse what the task cannot give."""
    task, split = inputs.task, inputs.config.split
    if task.fewest_test_rows > 1 and split.rebalance:  # it is settled so only where each fold is one row
        raise InputError(f"one test row has no {task.default_metric}, which compares pairs. Use fewer `split.folds`.")
    if inputs.config.predictions and not task.tables_predictions:
        raise InputError(
            "its targets are too many for predictions.csv. Remove `predictions`. For a test, use several splits, and "
            "for the predictions, `mklrun predict`."
        )


def _telling_views(inputs: "Inputs") -> list[str]:
    """The views whose absence goes with the label."""
    if inputs.data.y is None:
        return []
    rows = slice(len(inputs.data) - inputs.data.given_test)
    absent = {view: lacking[rows] for view, lacking in inputs.absent.items()}
    codings = inputs.task.codings(inputs.data.y[rows]) if absent else []
    views = dict.fromkeys(
        view for y, is_nominal in codings for view in telling_views(absent, y, is_nominal, len(codings))
    )
    return [inputs.short_keys.get(view, view) for view in views]


def sampling_flaws(inputs: "Inputs") -> Iterator[Flaw]:
    """Why the rows are not independent draws that the kernels have not seen."""
    split, entry = inputs.config.split, inputs.config.datasets[0]
    if split.stratify:
        yield Flaw("stratified splits are not independent draws", "set `split.stratify: false`, if no class is rare")
    if split.rebalance:
        yield Flaw("rebalanced splits are not independent draws", "use a split other than leave-one-out")
    if inputs.data.groups is not None:
        remedy = "keep one row of each group" + (", and remove `groups`" if entry.groups else "")
        yield Flaw("rows of one group are not independent draws", remedy)
    if inputs.listed and not entry.independent:
        yield Flaw("a file's splits may have been chosen by the labels", f"set {VOUCH} if they were drawn at random")
    if any(getattr(part.family, "repair", False) for recipe in inputs.recipes for part in recipe.parts):
        yield Flaw("a repaired kernel depends on every row", "give a kernel that needs no `repair`")
    yield from inputs.independence.flaws


def study_warnings(inputs: "Inputs") -> Iterator[str]:
    """What is doubtful about the data set under this config. A report publishes these: none may quote a sample."""
    config, data = inputs.config, inputs.data
    yield from (*_uneven_traces(inputs), *config.idle_extensions)
    if inputs.independence.warning:
        yield inputs.independence.warning
    for name, words in data.confounds.words.items() if data.confounds and data.groups is not None else ():
        if len(set(zip(words, np.asarray(data.groups), strict=True))) == len(set(words)):
            yield (
                f"each value of the confound {name!r} lies within one group, so training never sees those of the test "
                "rows, and their effect stays."
            )
    if data.keys and data.groups is None:
        yield "rows share samples, and intervals and p-values take them as independent, so they may be too sure."
    if data.y is not None:
        yield from config.model.idle_options(inputs.task)
    if inputs.listed and (used := len(np.unique(np.r_[*chain(*inputs.listed)]))) < len(data):
        yield f"only {used:,} of its {len(data):,} rows are in a split of `split.file`."
    if not any(step.learns_from_rows or step.reads_labels for step in inputs.config.steps):
        yield from Preprocessor.learn(inputs.config.steps, data.features).warnings
    limit = None if inputs.task.error_is_rate or inputs.task.columns else config.bounds.target_range
    if limit and data.y is not None and np.abs(data.y).max() > limit:
        yield "a target lies outside `bounds.target_range`, so no bound uses that. Raise it."
    tied_to_rows = [recipe.family.title for recipe in inputs.recipes if not recipe.family.holds_on_other_rows]
    if tied_to_rows and (config.bounds.calibration or any(method.inner for method in config.constraints)):
        yield (
            f"a `{tied_to_rows[0]}` kernel has its stated spectrum only on the rows that it is learned from. Under "
            "`bounds.calibration` or `pick_to_learn` those are not all the training rows, and their number "
            "limits its rank. Remove one of the two."
        )
    for view in _telling_views(inputs):
        yield (
            f"lacking {view} goes with the label. The kernels are centred so as not to use that, but the rows that "
            "have it are no random sample."
        )
    if readers := inputs.fills_absent_views:
        remedy = " With `features: each_view`, each kernel is zero for the rows that lack its view."
        yield (
            f"for what reads several views at once ({', '.join(readers)}), a missing view is filled with the "
            f"training medians.{remedy if 'a kernel' in readers else ''}"
        )


def _uneven_traces(inputs: "Inputs") -> list[str]:
    sizes, as_given = {}, False
    for recipe in inputs.recipes if inputs.matrices else ():
        placed = inputs.matrices.get(recipe.view or "")
        if placed and placed.mean_diagonal and recipe.normalize == "none":
            sizes[Path(str(recipe.view)).name], as_given = placed.mean_diagonal, True
        elif recipe.normalize != "none":
            sizes["a normalised kernel"] = 1.0
    return uneven_traces(sizes, "Remove `normalize: none`.") if as_given else []
