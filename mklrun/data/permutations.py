"""Labels shuffled as the null hypothesis allows: they say nothing about the features."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, model_validator

from mklrun.base import Array, InputError, Spec
from mklrun.data.dataset import Dataset
from mklrun.data.spec import Word

PERMUTATION_STREAM = 13


class PermutationOptions(Spec):
    count: Annotated[int, Field(ge=0)] = 0
    within: Word | None = None  # labels change places only among rows that agree in this column

    @model_validator(mode="before")
    @classmethod
    def _bare_count(cls, given: Any) -> Any:
        return given if isinstance(given, dict | cls) else {"count": given}


@dataclass(frozen=True, eq=False)
class Shuffler:
    """A unit is a row, or a group that has one label. Units exchange labels with those of their own block."""

    units: Array  # of each row
    labels: Array  # of each unit
    blocks: Array

    @classmethod
    def of(cls, data: Dataset, folds: Array | None = None) -> "Shuffler":
        """Rows keep to their file, their level of `within` and their fold, if these are given."""
        y, rows = np.asarray(data.y), np.arange(len(data))
        in_test_file = rows >= len(data) - data.given_test
        limits = [in_test_file, *(codes for codes in (data.strata, folds) if codes is not None)]
        units = rows
        if data.groups is not None:
            groups = _joint_codes(data.groups, np.where(in_test_file, rows, 0))  # a test file's rows have no group
            if _is_constant(y, groups):
                units = groups
            else:
                limits.append(data.groups)
        blocks, first = _joint_codes(*limits), np.unique(units, return_index=True)[1]
        if not _is_constant(blocks, units):
            raise InputError(
                "whole groups exchange labels, and a group spans several levels of `permutations.within`. "
                "Name a column that is constant in each group."
            )
        if _is_constant(y, blocks):
            raise InputError(
                "no shuffle would change a label: rows that agree in `permutations.within` all have the same one. "
                "Name a coarser column, or none."
            )
        return cls(units, y[first], blocks[first])

    def shuffled(self, seed: int, index: int) -> Array:
        keys = np.random.default_rng([seed, index, PERMUTATION_STREAM, 1]).random(len(self.labels))
        labels = np.empty_like(self.labels)
        labels[np.argsort(self.blocks, kind="stable")] = self.labels[np.lexsort([keys, self.blocks])]
        return labels[self.units]


def _joint_codes(*columns: Array) -> Array:
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()


def _is_constant(values: Array, codes: Array) -> bool:
    """Whether rows with the same code have the same value."""
    return bool((values[np.unique(codes, return_index=True)[1]][codes] == values).all())
