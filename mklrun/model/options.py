"""The `model:` options."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from mklrun.base import NonNegative, Positive, Spec
from mklrun.base.tunable import MAX_CANDIDATES, Candidates, CrossValidated
from mklrun.kernels.listing import KernelList
from mklrun.methods.method import Method
from mklrun.model.spec import ModelSpec
from mklrun.problems.losses import LOSSES, Loss, LossName
from mklrun.tasks.task import Task

Values = Annotated[list[Positive], Field(min_length=1)]


class TubeWidths(Candidates):
    """Values of ε for cross-validation inside the training rows to choose among."""

    cv: Annotated[list[NonNegative], Field(min_length=1, max_length=MAX_CANDIDATES)]


class ModelOptions(Spec):
    """The loss, C and what else `model:` says of every method."""

    loss: LossName | Annotated[list[LossName], Field(min_length=1)] | None = None
    C: Positive | Values | CrossValidated | Literal["auto"] | None = None  # `auto`, unless lambda is given
    lambda_: Positive | Values | CrossValidated | None = Field(None, alias="lambda")
    epsilon: NonNegative | TubeWidths | Literal["auto"] = "auto"
    probability: bool = False
    intercept: bool = True
    class_weight: Literal["balanced"] | None = None
    multiclass: Literal["shared", "per_class"] = "shared"
    targets: Literal["per_target", "shared"] = "per_target"  # whose θ and C, if the label has many

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.C is not None and self.lambda_ is not None:
            raise ValueError("give `C` or `lambda`, not both")
        if len({LOSSES[name].tasks for name in self.losses}) > 1:
            listed = ", and ".join(f"`{name}` is for {' or '.join(LOSSES[name].tasks)}" for name in self.losses)
            raise ValueError(f"{listed}. List the losses of one task")
        return self

    @property
    def losses(self) -> list[str]:
        """The names that are stated."""
        return self.loss if isinstance(self.loss, list) else [self.loss] if self.loss else []

    @property
    def task(self) -> str | None:
        """The task that the stated loss implies."""
        return LOSSES[self.losses[0]].tasks[0] if self.losses else None

    def idle_options(self, task: Task) -> list[str]:
        """A warning for each option that is set and has no use."""
        warnings = [
            f"`model.{key}` has no effect without `loss: {name}`."
            for name, loss in LOSSES.items()
            for key, default in loss
            if task.takes(loss) and name not in self.losses and getattr(self, key) != default
        ]
        if self.targets == "shared" and not task.has_many_targets:
            warnings.append("`model.targets` has no effect unless the label is a list of columns.")
        if self.probability and not task.has_probabilities:
            warnings.insert(0, f"`model.probability` has no effect on a {task.name}.")
        return warnings

    def overridden_by(self, other: "ModelOptions | None") -> "ModelOptions":
        """These options, with those that a data set's own `model:` states."""
        changes = {key: getattr(other, key) for key in other.model_fields_set} if other else {}
        return self.model_copy(
            update=({"C": None, "lambda_": None} if {"C", "lambda_"} & changes.keys() else {}) | changes
        )

    def _with_options(self, loss: Loss) -> Loss:
        return type(loss).model_validate(self.model_dump(include=set(type(loss).model_fields), exclude_unset=True))

    def specs(self, task: Task, kernels: KernelList, m: int, method: Method, **rest: Any) -> list[ModelSpec]:
        """A model for each listed loss and C that the method has a use for. `rest` are further fields of each."""
        names = list(dict.fromkeys(self.losses)) or [task.default_loss]
        key, given = ("lambda_", self.lambda_) if self.lambda_ else ("C", self.C or "auto")
        strengths: list[dict[str, Any]] = [
            {key: value} for value in (dict.fromkeys(given) if isinstance(given, list) else [given])
        ]
        rest |= {
            "intercept": self.intercept,
            "probability": self.probability,
            "balanced": bool(self.class_weight and task.classes),
            "shared": (self.targets if task.has_many_targets else self.multiclass) == "shared",
        }
        return [
            ModelSpec(task, kernels, m, method, self._with_options(LOSSES[name]), **strength, **rest)
            for name in (names if method.uses_loss else names[:1])
            for strength in (strengths if LOSSES[name].soft and not method.sets_C else [{}])
        ]
