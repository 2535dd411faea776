"""What a bound declares, and the shape of its answer."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from mklrun.bounds.evidence import Evidence, Inapplicable
from mklrun.model.dependence import Dependence
from mklrun.model.spec import ModelSpec
from mklrun.parts import Part
from mklrun.problems.losses import LOSSES

Standing = Literal["certified", "plug-in", "estimate", "rate only"]
Names = tuple[str, ...]

# The lists are written out, so that a new loss or method gets no bound until someone has proved it.
MARGIN_LOSSES: Names = ("hard_margin", "hinge", "squared_hinge")
SVM_OPTIMA: Names = ("sum", "uniform", "fixed", "best_single", "simplex", "lp", "trace", "ball", "subset", "alignment")
COMBINATIONS: Names = (*SVM_OPTIMA, "pac_bayes")


@dataclass(frozen=True)
class Value:
    """A bound is the sum of its three parts."""

    standing: Standing
    empirical: float | None
    complexity: float
    confidence: float = 0.0
    note: str = ""

    @property
    def total(self) -> float | None:
        return None if self.empirical is None else self.empirical + self.complexity + self.confidence

    def unless(self, flaw: str) -> "Value":
        """The value, no longer certified if there is a flaw."""
        if flaw and self.standing == "certified":
            return replace(self, standing="plug-in", note=f"not certified: {flaw}")
        return self


class Bound(Part):
    """List a new bound in `catalogue.BOUNDS`. What it does not declare, it does not cover."""

    _kind: ClassVar[str] = "bound"
    name: ClassVar[str]
    source: ClassVar[str]
    applies: ClassVar[str] = "two classes, θ ≥ 0"
    standing: ClassVar[Standing] = "plug-in"  # the best that it can have
    losses: ClassVar[tuple[str, ...] | None] = ()  # None for any
    methods: ClassVar[tuple[str, ...] | None] = ()
    tolerates: ClassVar[frozenset[Dependence]] = frozenset()  # what a fit may take from the rows, and be certified
    needs_fit: ClassVar[bool] = True  # if not, a finished cell's row is enough

    @property
    def column(self) -> str:
        return f"bound_{self.name}"

    def evaluate(self, fit: Evidence) -> Value:
        """The value for a fit that it covers. Raises Inapplicable."""
        raise NotImplementedError

    def declines(self, spec: ModelSpec) -> str | None:
        """Why it does not cover the model, if it does not."""
        method, loss = spec.method, spec.loss
        if self.methods is not None and not method.uses_loss:
            return "it is for kernel machines"
        if self.losses is not None and loss.name not in self.losses:
            if self.losses and all(LOSSES[name].regression != loss.regression for name in self.losses):
                return "it is for classifiers" if loss.regression else "it is for ridge regression"
            return f"it covers only these losses: {', '.join(self.losses)}"
        if self.methods is not None and method.type not in self.methods:
            if not method.combines_base_kernels and set(self.methods) <= set(COMBINATIONS):
                return "it covers weighted sums of the base kernels only"
            return f"it covers only these methods: {', '.join(self.methods)}"
        return None

    def assess(self, fit: Evidence) -> Value:
        """The value with the standing that it has for this fit. Raises Inapplicable."""
        if reason := self.declines(fit.spec):
            raise Inapplicable(reason)
        value = self.evaluate(fit).unless(fit.sampling)
        for stage in Dependence:
            if stage in fit.depends_on and stage not in self.tolerates:
                value = value.unless(stage.value)
        return value
