"""Refuse a model that cannot be fitted, by name, before any fitting."""

import itertools

from mklrun.base import InputError
from mklrun.base.machine import Budget
from mklrun.base.tunable import MAX_CANDIDATES
from mklrun.gram.nystrom import most_landmarks
from mklrun.methods.method import Method
from mklrun.model.spec import ModelSpec
from mklrun.solvers.backends import Size
from mklrun.solvers.dispatch import SolverOptions
from mklrun.tasks.catalogue import only_for

MOST_SOLVED_TARGETS = 500
MOST_KERNELS_OF_TARGETS = 200


def check_model(
    spec: ModelSpec, shape: tuple[int, int], options: SolverOptions, budget: Budget, weighted: bool = False
) -> None:
    """Raises InputError. `shape` is that of the training features."""
    (n, d), stated, spec = shape, spec, spec.unwrapped
    try:
        _check_task(stated)
        if weighted and not stated.method.takes_weights:
            raise InputError("it takes no row weights; remove them, or this method")
        _check_grid(spec)
        if spec.task.has_many_targets and spec.method.uses_loss:
            _check_many_targets(spec, n, budget)
        rank_one = all(recipe.vectors(n, d) == 1 for recipe in spec.recipes)
        outputs = min(n, len(spec.task.output_columns())) if spec.shared else 1
        places = [axis.place for axis in spec.method.axes]
        for values in itertools.product(*(axis.values for axis in spec.method.axes)):
            method = spec.method.at(dict(zip(places, values, strict=True)))
            _check_method(method, spec, shape, budget)
            options.choose(Size(method.solved_set(spec.m), spec.loss, n, spec.m, outputs, rank_one, budget.memory))
        _check_approximation(stated, n, budget)
    except InputError as error:
        raise InputError(f"{stated.method.label} with loss {spec.loss.name}: {error}.") from None


def _check_grid(spec: ModelSpec) -> None:
    if spec.grid_size > MAX_CANDIDATES:
        sizes = " × ".join(f"{len(axis.values):,} of `{axis.name}`" for axis in spec.axes[:8])
        raise InputError(
            f"its grid has {spec.grid_size:,} points ({sizes}), and the limit is {MAX_CANDIDATES:,}. "
            "Tune fewer numbers, or list fewer values"
        )
    if len(stated := {axis.folds: axis.name for axis in spec.axes if axis.folds}) > 1:
        listed = " and ".join(f"{folds} for `{name}`" for folds, name in stated.items())
        raise InputError(f"all values are tuned on the same folds, but `folds` is {listed}. State it once")


def _check_task(spec: ModelSpec) -> None:
    task = spec.task
    if not (task.takes(spec.loss) or spec.loss.name == task.default_loss):
        raise InputError(f"the loss does not suit the task {task.name}; use `loss: {task.default_loss}`")
    if not spec.metric.suits(task):
        raise InputError(f"the metric {spec.metric.name} does not suit the task {task.name}")
    for method in (spec.method, spec.unwrapped.method):
        if not task.takes(method):
            raise InputError("; ".join(filter(None, (only_for(method.tasks), method.alternative))))


def _check_many_targets(spec: ModelSpec, n: int, budget: Budget) -> None:
    method, count = spec.method, len(spec.task.columns)
    if spec.approximates:
        raise InputError("many targets take no `approximation`; remove it")
    if any(step.reads_labels for step in spec.preprocess):
        raise InputError("a step of `preprocess` reads the label, and there are many; use `most_variable`, or none")
    if n > budget.block_rows:
        need = budget.memory * (n / budget.block_rows) ** 2
        raise InputError(f"many targets need n×n matrices, and `solver.memory` of {need / 1e9:.3g} GB for {n:,} rows")
    if spec.m > MOST_KERNELS_OF_TARGETS:
        raise InputError(f"many targets take at most {MOST_KERNELS_OF_TARGETS} kernels, not {spec.m:,}")
    if spec.shared:
        return
    if not method.combines_base_kernels or spec.option_axes:
        raise InputError("each target can choose its own θ and C, and nothing else; set `model.targets: shared`")
    if not method.searches_per_target and count > MOST_SOLVED_TARGETS:
        raise InputError(
            f"it solves each target alone, and takes at most {MOST_SOLVED_TARGETS}, not {count:,}; "
            "use `evidence`, or set `model.targets: shared`"
        )


def _check_method(method: Method, spec: ModelSpec, shape: tuple[int, int], budget: Budget) -> None:
    (n, d), classes = shape, spec.task.class_count
    if spec.metric.two_classes_only and classes > 2:
        raise InputError(f"the metric {spec.metric.name} is for two classes; `positive` merges classes into two")
    if reason := method.declines(spec.loss, spec.m) or method.declines_size(n, d):
        raise InputError(reason)
    if method.multiplies_kernels and any(recipe.center for recipe in spec.recipes):
        raise InputError("it multiplies kernels that are not centred; remove `center`, or this method")
    if method.two_classes_only and classes > 2:
        raise InputError("it is for two classes; `positive` in the data set merges classes into two")
    if method.reads_features and not method.uses_base_kernels and not d:
        raise InputError("it reads numeric features, and the data has none")
    if spec.shared and classes > 2 and (reason := method.declines_sharing(spec.balanced)):
        raise InputError(reason)
    if method.holds_matrices() and n > budget.block_rows:
        need = budget.memory * (n / budget.block_rows) ** 2
        raise InputError(f"it holds n×n matrices, and needs `solver.memory` of {need / 1e9:.3g} GB for {n:,} rows")
    if method.factorizes_kernel and (side := min(n, _feature_count(spec, n, d))) > budget.block_rows:
        need = budget.memory * (side / budget.block_rows) ** 2
        raise InputError(
            f"it factorises a matrix of {side:,} rows. Raise `solver.memory` to {need / 1e9:.3g} GB, or set "
            f"`approximation.rank` to at most {budget.block_rows // spec.m:,}"
        )


def _feature_count(spec: ModelSpec, n: int, d: int) -> int:
    """How many vectors the kernels are held as in all. One that is held as a matrix counts as n."""
    if spec.approximation:
        return spec.m * (spec.approximation.rank or n)
    return sum(recipe.vectors(n, d) or n for recipe in spec.recipes)


def _check_approximation(spec: ModelSpec, n: int, budget: Budget) -> None:
    approximation, method = spec.approximation, spec.method
    if not approximation or method.ignores_approximation:
        return
    if method.inner:
        raise InputError("`approximation` would draw landmarks from rows that were not picked; remove one of the two")
    if not method.takes_approximation:
        raise InputError("`approximation` covers weighted sums of the listed kernels only; remove one of the two")
    if approximation.epsilon and (method.sets_C or not spec.loss.soft):
        raise InputError("`approximation.epsilon` is relative to 1/C, and this fit states no C; give `rank` instead")
    if min(n, approximation.rank or 1) > (most := most_landmarks(n, spec.m, budget)):
        raise InputError(
            f"`solver.memory` of {budget.memory / 1e9:.3g} GB allows `approximation.rank` up to {most:,} for "
            f"{n:,} rows and {spec.m:,} kernels; lower the rank, or raise the memory"
        )
