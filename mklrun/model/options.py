"""The `model:` options."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from mklrun.base import Positive, Spec
from mklrun.kernels.listing import KernelList
from mklrun.model.spec import ModelSpec
from mklrun.problems.constraints import Method
from mklrun.problems.losses import LOSSES, LossName
from mklrun.tunable import CrossValidated

Values = Annotated[list[Positive], Field(min_length=1)]


class ModelOptions(Spec):
    loss: LossName | Annotated[list[LossName], Field(min_length=1)] | None = None
    C: Positive | Values | CrossValidated | None = None
    lambda_: Positive | Values | CrossValidated | None = Field(None, alias="lambda")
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

    def specs(self, kernels: KernelList, m: int, method: Method, regression: bool, **rest: Any) -> list[ModelSpec]:
        """A model for each listed loss and C that the method has a use for. `rest` are further fields of each."""
        names = list(dict.fromkeys(self.losses)) or ["squared" if regression else "hinge"]
        key, given = ("lambda_", self.lambda_) if self.lambda_ else ("C", self.C or 1.0)
        strengths: list[dict[str, Any]] = [
            {key: value} for value in (dict.fromkeys(given) if isinstance(given, list) else [given])
        ]
        rest |= {
            "intercept": self.intercept,
            "balanced": bool(self.class_weight) and not regression,
            "shared": self.multiclass == "shared",
        }
        return [
            ModelSpec(kernels, m, method, LOSSES[name], **strength, **rest)
            for name in (names if method.uses_loss else names[:1])
            for strength in (strengths if LOSSES[name].soft and not method.sets_C else [{}])
        ]
