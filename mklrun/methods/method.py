"""What every method declares, be it a constraint on θ, a kernel learner or a baseline."""

from typing import Any, ClassVar, Self

import numpy as np

from mklrun.base import Array, InputError
from mklrun.base.tunable import Tunable
from mklrun.problems.losses import Loss
from mklrun.problems.sets import Point, WeightSet


class Method(Tunable):
    """An entry under `constraints:`: a way to choose the kernel."""

    type: str
    name: str | None = None
    tasks: ClassVar[tuple[str, ...] | None] = ("classification", "regression")  # None if any will do
    alternative: ClassVar[str] = ""  # what to use for another task
    uses_base_kernels: ClassVar[bool] = True  # if not, it builds its own from the features, whatever m is
    combines_base_kernels: ClassVar[bool] = False  # its kernel is a weighted sum of all m
    fixed_beforehand: ClassVar[bool] = False  # and the weights of that sum do not depend on the data
    multiplies_kernels: ClassVar[bool] = False
    uses_loss: ClassVar[bool] = True
    reads_features: ClassVar[bool] = True
    takes_approximation: ClassVar[bool] = False  # it can work on Nyström approximations of the base kernels
    ignores_approximation: ClassVar[bool] = False  # it may stand in such a study all the same, and stays exact
    takes_weights: ClassVar[bool] = False  # it treats a row of weight 2 as that row twice
    two_classes_only: ClassVar[bool] = False
    uses_working_set: ClassVar[bool] = False  # it is solved on a few of the kernels at a time
    relative_option: ClassVar[str] = ""  # one that acts as a C does
    dense: ClassVar[bool] = False  # it holds whole n×n matrices
    factorizes_kernel: ClassVar[bool] = False  # so does this one, unless the kernels have fewer than n features in all

    @property
    def label(self) -> str:
        """What the `constraint` column shows."""
        given = [key for key in type(self).model_fields if key in self.model_fields_set - {"type", "name"}]
        values = self.model_dump(include=set(given))
        values |= {key: inner.label for key in given if isinstance(inner := getattr(self, key), Method)}
        options = ", ".join(f"{key}={_shown(values[key])}" for key in given)
        return self.name or (f"{self.type}({options})" if options else self.type)

    def options_for(self, m: int) -> dict[str, Any]:
        """The options that a fit of the first m kernels depends on."""
        options = self.model_dump(exclude={"name"})
        return options | {key: values[:m] for key, values in self._kernel_lists().items()}

    def _kernel_lists(self) -> dict[str, list[float]]:
        """The options that have a value for each kernel."""
        return {key: value for key, value in self if key in ("weights", "center") and isinstance(value, list)}

    def in_order(self, positions: Array) -> Self:
        """The method for the kernels at these positions of the study's list. Its label stays."""
        changes: dict[str, Any] = {key: value.in_order(positions) for key, value in self if isinstance(value, Method)}
        for key, values in self._kernel_lists().items():
            if len(values) < len(positions):
                raise InputError(
                    f"{self.label}: each split takes the {len(positions):,} kernels in its own order, and `{key}` has "
                    f"{len(values)} values. Give one for each kernel, or set `sweep.order: listed`."
                )
            changes[key] = [values[position] for position in positions]
        return self.model_copy(update=changes | {"name": self.label}) if changes else self

    @property
    def sets_C(self) -> bool:
        """Whether the method finds C for itself."""
        return False

    @property
    def searches_per_target(self) -> bool:
        """Whether each of many targets can take its θ from a few candidates that all of them share."""
        return self.fixed_beforehand

    def estimates_C(self, loss: Loss) -> bool:
        """Whether it can stand in for the grid of `C: auto`, on independent rows."""
        return False

    def declines(self, loss: Loss, m: int) -> str | None:
        """Why the method cannot be used with this loss and number of kernels, if it cannot."""
        return None

    def declines_size(self, n: int, d: int) -> str | None:
        """Why it cannot be used with n training rows of d features, if it cannot."""
        return None

    def declines_sharing(self, balanced: bool) -> str | None:
        """Why more than two classes cannot share its kernel, if they cannot."""
        return None

    def for_views(self, views: dict[str, list[int]]) -> "list[Method]":
        """The methods that this entry stands for, given the positions of the kernels that read each view alone."""
        return [self]

    def starts_at(self) -> int:
        """The least m at which a sweep has a cell of it."""
        return 1

    @property
    def norm(self) -> float:
        """The p at which ‖θ‖_p is reported."""
        return 1.0

    @property
    def inner(self) -> "Method | None":
        """The method that this one wraps, if it wraps one."""
        return None

    @property
    def builds_kernels(self) -> bool:
        """Whether it fits with any kernel that is not a listed one."""
        return not self.combines_base_kernels

    def declines_confounds(self, are_given: bool) -> str | None:
        """Why it cannot be used on a data set that has, or has no, confounds, if it cannot."""
        if are_given and self.reads_features and self.builds_kernels:
            return "`confounds` are removed from the listed kernels only, so it could score by them. Remove it"
        return None

    def finite_choices(self, m: int) -> int:
        """Among how many convex problems, each fixed beforehand, the method picks one."""
        return 1

    def holds_matrices(self) -> bool:
        """Whether it needs whole n×n matrices in memory."""
        return self.dense

    def solved_set(self, m: int) -> WeightSet:
        """A set of the shape that the backend will be given."""
        return Point(np.ones(m))

    def largest_total(self, traces: Array) -> float:
        """A ceiling on Σθ, for kernels of these mean diagonals."""
        return len(traces)

    def kernel_variance(self, variances: Array, traces: Array) -> float:
        """About the variance of the kernel that it fits with, given the base kernels' and their mean diagonals."""
        return float(variances.mean())

    @property
    def view_kernel(self) -> int | None:
        """If it is to see only the rows that have one view, the position of a kernel on that view."""
        return None

    @property
    def follows_units(self) -> bool:
        """Whether its `relative_option` is unstated, and so in the units of the target and of the rows' weights."""
        return bool(self.relative_option) and self.relative_option not in self.model_fields_set


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_shown(inner)}' for key, inner in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value[:6]))}{', ...' if len(value) > 6 else ''}]"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)
