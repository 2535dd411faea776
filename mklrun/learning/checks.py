"""Refuse an unsupported combination by name, before any fitting."""

from collections.abc import Sequence

import numpy as np

from mklrun.base import InputError
from mklrun.gram.nystrom import Approximation, most_landmarks
from mklrun.kernels.entries import Recipe
from mklrun.learning.options import Setting
from mklrun.machine import Budget
from mklrun.methods.baselines import BASELINES
from mklrun.problems.constraints import Constraint, Method
from mklrun.problems.sets import Point
from mklrun.solvers.backends import Size
from mklrun.solvers.dispatch import SolverOptions


def check_combination(
    method: Method,
    setting: Setting,
    recipes: Sequence[Recipe],
    shape: tuple[int, int],
    classes: int,
    options: SolverOptions,
    budget: Budget,
    approximation: Approximation | None = None,
) -> None:
    """`shape` is that of the training features, and `classes` is 0 for regression."""
    (n, d), m = shape, len(recipes)
    try:
        if setting.loss.regression == bool(classes):
            raise InputError(f"the loss does not suit a {'classification' if classes else 'regression'} task")
        if reason := method.declines(setting.loss, m) or method.declines_size(n, d):
            raise InputError(reason)
        if method.two_classes_only and classes > 2:
            raise InputError("it is for two classes; `positive` in the data set merges classes into two")
        if not method.uses_base_kernels and not d:
            raise InputError("it builds its kernel from numeric features, and the data has none")
        if method.sets_C and method.type == "trace" and setting.balanced and setting.shared and classes > 2:
            raise InputError("`learn_C` with balanced classes needs `multiclass: per_class`")
        if (method.dense or (method.sets_C and method.type == "trace")) and n > budget.block_rows:
            need = budget.memory * (n / budget.block_rows) ** 2
            raise InputError(f"it holds n×n matrices, and needs `solver.memory` of {need / 1e9:.3g} GB for {n:,} rows")
        if approximation and (method.uses_base_kernels or not isinstance(method, BASELINES)):
            _check_approximation(approximation, method, setting, n, m, budget)
        weights = (
            method.feasible_set(m, np.ones(m))
            if isinstance(method, Constraint) and method.type != "alignment"
            else Point(np.ones(m))
        )
        tasks = classes if classes > 2 and setting.shared else 1
        options.choose(Size(weights, n, m, tasks, all(recipe.vectors(n, d) == 1 for recipe in recipes), budget.memory))
    except InputError as error:
        raise InputError(f"{method.label} with loss {setting.loss_name}: {error}.") from None


def _check_approximation(
    approximation: Approximation, method: Method, setting: Setting, n: int, m: int, budget: Budget
) -> None:
    if not (isinstance(method, BASELINES) or (method.uses_base_kernels and method.combines_base_kernels)):
        raise InputError("`approximation` covers weighted sums of the listed kernels only; remove one of the two")
    if approximation.epsilon and (method.sets_C or not setting.loss.soft):
        raise InputError("`approximation.epsilon` is relative to 1/C, and this fit states no C; give `rank` instead")
    if min(n, approximation.rank or 1) > (most := most_landmarks(n, m, budget)):
        raise InputError(
            f"`solver.memory` of {budget.memory / 1e9:.3g} GB allows `approximation.rank` up to {most:,} for "
            f"{n:,} rows and {m:,} kernels; lower the rank, or raise the memory"
        )
