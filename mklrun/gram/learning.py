"""Fit the base kernels' widths and normalisation to the training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mklrun.gram.bank import Bank
from mklrun.kernels.families import InnerProduct
from mklrun.kernels.kernel import Kernel
from mklrun.kernels.points import Points
from mklrun.kernels.recipes import Recipe
from mklrun.machine import Budget

VARIANCE_ROWS = 20_000  # the mean of a matrix is taken over at most this many training rows
CONSTANT = 1e-12  # a kernel of mean diagonal 1 whose variance is less has none but rounding


def learn_kernels(
    recipes: Sequence[Recipe], train: Points, layout: Mapping[str, range], budget: Budget
) -> list[Kernel]:
    """`layout` gives each feature's columns in `train.X`."""
    positions = {None: np.arange(train.width)} | {
        features: np.array([column for feature in features for column in layout[feature]], dtype=int)
        for features in {recipe.features for recipe in recipes}
        if features is not None
    }
    kernels = []
    by_variance: dict[tuple[str | None, bool], list[int]] = {}
    for t, recipe in enumerate(recipes):
        columns, rows = positions[recipe.features], train.having(recipe.view)
        family = recipe.family.learn(rows, columns)
        kernels.append(Kernel.normalized(recipe.name(t, family), family, columns, recipe.normalize, rows, recipe.view))
        if recipe.normalize == "variance":
            by_variance.setdefault((recipe.view, isinstance(family, InnerProduct)), []).append(t)
    for (view, as_vectors), members in by_variance.items():
        rows = train.having(view)
        if len(rows) > VARIANCE_ROWS and not as_vectors:
            rows = rows[np.random.default_rng(0).choice(len(rows), VARIANCE_ROWS, replace=False)]
        for t, kernel in zip(members, _with_unit_variance([kernels[t] for t in members], rows, budget), strict=True):
            kernels[t] = kernel
    return kernels


def _with_unit_variance(kernels: list[Kernel], rows: Points, budget: Budget) -> list[Kernel]:
    """mean(diag K) - mean(K) is the variance of the rows in feature space. A constant kernel keeps its scale."""
    bank = Bank.across(kernels, rows, rows, budget)
    shares = bank.row_weights / bank.row_weights.sum()
    variances = bank.mean_diagonals - bank.quadratic(shares)
    return [
        replace(kernel, scale=kernel.scale / variance) if variance > CONSTANT else kernel
        for kernel, variance in zip(kernels, variances.tolist(), strict=True)
    ]
