"""The `model:` options."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from mklrun.base import Positive, Spec
from mklrun.problems.constraints import Method
from mklrun.problems.losses import LOSSES, Loss, LossName

Values = Annotated[list[Positive], Field(min_length=1)]


class CrossValidated(Spec):
    cv: Values
    folds: Annotated[int, Field(ge=2)] = 5


@dataclass(frozen=True)
class Setting:
    """One choice among the options. Where the loss or the method has no use for C, `C` and `lambda_` are None."""

    loss_name: str
    C: float | CrossValidated | None
    lambda_: float | None
    intercept: bool
    balanced: bool
    shared: bool

    @property
    def loss(self) -> Loss:
        return LOSSES[self.loss_name]

    def stated_C(self, n: int) -> float | None:
        if self.lambda_:
            return self.loss.cost_from_lambda(self.lambda_, n)
        return None if isinstance(self.C, CrossValidated) else self.C


class ModelOptions(Spec):
    loss: LossName | Annotated[list[LossName], Field(min_length=1)] | None = None
    C: Positive | Values | CrossValidated | None = None
    lambda_: Positive | Values | None = Field(None, alias="lambda")
    intercept: bool = True
    class_weight: Literal["balanced"] | None = None
    multiclass: Literal["shared", "per_class"] = "shared"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.C is not None and self.lambda_ is not None:
            raise ValueError("give `C` or `lambda`, not both")
        if len({LOSSES[name].regression for name in self.losses}) > 1:
            raise ValueError("`squared` is for regression, and cannot be listed with a loss for classes")
        return self

    @property
    def losses(self) -> list[str]:
        return self.loss if isinstance(self.loss, list) else [self.loss] if self.loss else []

    @property
    def task(self) -> str | None:
        """The task that the stated loss implies."""
        return ("regression" if LOSSES[self.losses[0]].regression else "classification") if self.losses else None

    def overridden_by(self, other: "ModelOptions | None") -> "ModelOptions":
        changes = {key: getattr(other, key) for key in other.model_fields_set} if other else {}
        return self.model_copy(
            update=({"C": None, "lambda_": None} if {"C", "lambda_"} & changes.keys() else {}) | changes
        )

    def settings(self, method: Method, regression: bool) -> list[Setting]:
        given = self.lambda_ or self.C or 1.0
        strengths: list[tuple[Any, Any]] = [
            (None, value) if self.lambda_ else (value, None)
            for value in (given if isinstance(given, list) else [given])
        ]
        settings = [
            Setting(
                name,
                C,
                lambda_,
                self.intercept,
                bool(self.class_weight) and not regression,
                self.multiclass == "shared",
            )
            for name in self.losses or ["squared" if regression else "hinge"]
            for C, lambda_ in (strengths if LOSSES[name].soft and not method.sets_C else [(None, None)])
        ]
        return list({repr(setting): setting for setting in settings}.values())
