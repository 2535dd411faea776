"""The distance between two samples' kernel mean embeddings, with a permutation test."""

import numpy as np

from mklrun.base import Array
from mklrun.gram.bank import Bank


def permutation_test(
    bank: Bank, first: int, permutations: int, rng: np.random.Generator, groups: Array | None = None
) -> tuple[Array, Array]:
    """MMD and its p-value for each kernel and then for their sum. The first `first` rows are one sample.

    MMD² = uᵀKu, with u = 1/n₁ on one sample and -1/n₂ on the other. The observed split counts as one of the
    permutations, so P(p <= level) <= level exactly if the rows are exchangeable. With `groups`, numbered from 0
    and each within one sample, whole groups are permuted, and only they need be exchangeable.
    """
    units = np.arange(bank.n) if groups is None else groups
    in_first = np.bincount(units[:first], minlength=units.max() + 1) > 0

    def contrast(chosen: Array) -> Array:
        rows = chosen[units]
        return np.where(rows, 1 / rows.sum(), -1 / (~rows).sum())

    forms = np.empty((bank.m + 1, permutations + 1))
    batch = max(1, bank.budget.cached_entries // (2 * bank.n))
    for start in range(0, permutations + 1, batch):
        draws = range(start, min(start + batch, permutations + 1))
        U = np.column_stack([contrast(rng.permutation(in_first) if draw else in_first) for draw in draws])
        for t in range(bank.m):
            forms[t, draws] = bank.select(slice(t, t + 1)).quadratic_forms(np.ones(1), U)
    forms[-1] = forms[:-1].sum(axis=0)
    rounding = 1e-14 * np.append(bank.squared_radii, bank.squared_radii.sum())  # a tie must count as a tie
    p_values = (forms >= forms[:, :1] - rounding[:, None]).mean(axis=1)
    return np.sqrt(np.maximum(forms[:, 0], 0)), p_values
