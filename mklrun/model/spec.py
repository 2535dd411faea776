"""All that decides a fit, as one value."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from mklrun.base.tunable import Axis, CrossValidated, Place
from mklrun.data.features import Features
from mklrun.gram.nystrom import Approximation
from mklrun.kernels.listing import KernelList
from mklrun.kernels.recipes import Recipe
from mklrun.methods.method import Method
from mklrun.model.costs import FIRST_DECADES, relative_costs
from mklrun.preprocess.catalogue import Preprocessing
from mklrun.problems.losses import Loss
from mklrun.tasks.metrics import Error, Measure
from mklrun.tasks.task import Task

Strength = float | CrossValidated | None


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """The first m kernels, a method and a loss. `C` and `lambda_` are both None where neither has a use."""

    task: Task
    kernels: KernelList
    m: int
    method: Method
    loss: Loss
    C: Strength | Literal["auto"] = None
    lambda_: Strength = None
    intercept: bool = True
    balanced: bool = False
    class_weights: tuple[float, ...] | None = None  # by class code; they multiply C
    shared: bool = True  # one θ for all classes, or one θ and C for all targets
    probability: bool = False
    preprocess: Preprocessing = field(default_factory=Preprocessing)
    approximation: Approximation | None = None
    metric: Measure = field(default_factory=Error)  # what tuning goes by

    @property
    def recipes(self) -> list[Recipe]:
        """Those of its m kernels."""
        return self.kernels.recipes[: self.m]

    @property
    def unwrapped(self) -> "ModelSpec":
        """The same model with the method that its own wraps, if it wraps one."""
        return replace(self, method=self.method.inner) if self.method.inner else self

    @property
    def approximates(self) -> bool:
        """Whether it fits with Nyström approximations of the kernels."""
        return bool(self.approximation) and self.method.takes_approximation

    @property
    def log_odds(self) -> bool:
        """Whether its scores give probabilities as they are."""
        return self.loss.log_odds and self.method.uses_loss

    @property
    def calibrates(self) -> bool:
        """Whether probabilities are to be fitted to its scores."""
        wanted = self.probability or self.metric.reads_probabilities
        return wanted and self.task.has_probabilities and not self.log_odds

    @property
    def has_one_C(self) -> bool:
        """Whether C is stated, and not tuned."""
        return self.stated_C(1) is not None

    @property
    def C_is_open(self) -> bool:
        """Whether the loss has a C, which is left to the method."""
        return self.loss.soft and self.C is None and self.lambda_ is None

    @property
    def can_estimate_C(self) -> bool:
        """Whether its method can stand in for the grid of `C: auto`. Landmarks for an `epsilon` need C beforehand."""
        needs_C = self.approximation and self.approximation.epsilon
        return self.C == "auto" and self.method.estimates_C(self.loss) and not needs_C

    @property
    def only_view(self) -> str | None:
        """The view or precomputed kernel whose rows alone it is fitted and tested on."""
        position = self.method.view_kernel
        return None if position is None else self.kernels.recipes[position].view

    def views_read(self, features: Features) -> set[str]:
        """The views and precomputed kernels that its predictions depend on."""
        method, every = self.unwrapped.method, set(features.views.values())
        if not method.uses_base_kernels:
            return every if method.reads_features else set()
        if self.only_view:
            return {self.only_view}
        views = {part.view for recipe in self.recipes for part in recipe.parts}
        return {view for view in views if view} | (every if None in views else set())

    def stated_C(self, n: float) -> float | None:
        """C for n training rows, counted by their weights, or None if it is tuned or has no use."""
        if isinstance(self.lambda_, int | float):
            return self.loss.cost_from_lambda(self.lambda_, n)
        return self.C if isinstance(self.C, int | float) else None

    def candidate_costs(self, n: float) -> list[float]:
        """Every C that a fit on n rows may take, ascending. Of `auto`, the first tried on kernels of variance 1."""
        if self.C == "auto":
            variance = self.method.kernel_variance(np.ones(self.m), np.ones(self.m)) or 1.0
            return [cost / variance for cost in relative_costs(self.task, FIRST_DECADES)]
        if isinstance(self.lambda_, CrossValidated):
            return sorted(self.loss.cost_from_lambda(value, n) for value in self.lambda_.cv)
        return sorted(self.C.cv) if isinstance(self.C, CrossValidated) else [self.stated_C(n) or 1.0]

    @cached_property
    def option_axes(self) -> list[Axis]:
        """The tuned numbers of the steps, of the kernels in use, of the method and of the loss."""
        kernels = self.kernels.axes(self.m) if self.method.uses_base_kernels else []
        steps = self.preprocess.axes if self.method.reads_features else []
        return [
            *(axis.under("preprocess") for axis in steps),
            *(axis.under("kernels") for axis in kernels),
            *(axis.under("constraint") for axis in self.method.axes),
            *(self.loss.axes if self.method.uses_loss else ()),
        ]

    @cached_property
    def cost_axis(self) -> Axis | None:
        """Tuned C or λ, from the least C upward. The values of `auto` are relative ones."""
        if self.C == "auto":
            return Axis(("C",), tuple(relative_costs(self.task)))
        if isinstance(self.C, CrossValidated):
            return replace(Axis.of(("C",), self.C), values=tuple(sorted(set(self.C.cv))))
        if isinstance(self.lambda_, CrossValidated):
            return replace(Axis.of(("lambda",), self.lambda_), values=tuple(sorted(set(self.lambda_.cv), reverse=True)))
        return None

    @property
    def axes(self) -> list[Axis]:
        """Every tuned number, C last."""
        return [*self.option_axes, *filter(None, [self.cost_axis])]

    @property
    def grid_size(self) -> int:
        """How many combinations of the tuned values there are."""
        return math.prod(len(axis.values) for axis in self.axes)

    def at(self, choice: Mapping[Place, Any]) -> "ModelSpec":
        """The model with a value at the place of each axis."""

        def under(key: str) -> dict[Place, Any]:
            return {place[1:]: value for place, value in choice.items() if place[0] == key}

        return replace(
            self,
            preprocess=self.preprocess.at(under("preprocess")),
            kernels=self.kernels.at(under("kernels")),
            method=self.method.at(under("constraint")),
            loss=self.loss.at({axis.place: choice.get(axis.place, axis.values[0]) for axis in self.loss.axes}),
            C=choice.get(("C",), self.C),
            lambda_=choice.get(("lambda",), self.lambda_),
        )
