"""The keys of a config, assembled from the parts' own options."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from mklrun.analyses.options import ClusterOptions
from mklrun.base import ONE_OR_MORE, Positive, Spec
from mklrun.base.parts import Part, required_options
from mklrun.base.paths import PATH_KEYS, expanded
from mklrun.bounds.bound import BaseBound
from mklrun.bounds.catalogue import BoundOptions
from mklrun.config.ranges import parse_sizes
from mklrun.data.spec import LABELS_VIEW, DataSpec
from mklrun.gram.nystrom import Approximation
from mklrun.io.options import FileSpec
from mklrun.kernels.entries import Entries
from mklrun.kernels.kernel import Normalization
from mklrun.kernels.listing import Order
from mklrun.methods.catalogue import AnyBaseline, AnyMethod
from mklrun.methods.constraints import Simplex, Sum
from mklrun.model.options import ModelOptions
from mklrun.preprocess.catalogue import AnySteps, Preprocessing
from mklrun.preprocess.scaling import Rescaling, Standardize, Unscaled
from mklrun.problems.losses import LOSSES
from mklrun.resampling.permutations import PermutationOptions
from mklrun.resampling.splits import SplitOptions
from mklrun.solvers.dispatch import SolverOptions
from mklrun.tasks.metrics import AnyMetric, Error, Measure, Metric, every_metric

Methods = Annotated[list[AnyMethod], Field(min_length=1), ONE_OR_MORE]
OVERRIDES = ("kernels", "constraints", "baselines", "split", "preprocess", "metric")


class ViewEntry(FileSpec):
    """A view's file, with any steps that replace the data set's."""

    preprocess: AnySteps | None = None


class DatasetEntry(DataSpec):
    """A data set, with any settings of the study that it replaces. `model` is merged key by key."""

    views: Annotated[dict[str, ViewEntry], Field(min_length=1)] | None = None  # type: ignore[assignment]
    model: ModelOptions | None = None
    kernels: Entries | None = None
    constraints: Methods | None = None
    baselines: Annotated[list[AnyBaseline], ONE_OR_MORE] | None = None
    split: SplitOptions | None = None
    preprocess: AnySteps | None = None
    metric: AnyMetric | None = None


class CompareOptions(Spec):
    """What the methods are tested against."""

    reference: Annotated[str, Field(min_length=1)] | None = None  # by default `uniform`, if the study has it
    equivalence: Positive | None = None  # the largest difference in the metric that does not matter


class SweepOptions(Spec):
    """The `sweep:` options. `sweep: 1..64` is short for `sweep: {kernels: 1..64}`."""

    kernels: str | None = None  # the default of `sweep --kernels`
    order: Order = "auto"

    @model_validator(mode="before")
    @classmethod
    def _bare_sizes(cls, given: Any) -> Any:
        return given if isinstance(given, dict | cls) else {"kernels": given}

    @field_validator("kernels", mode="before")
    @classmethod
    def _sizes(cls, given: Any) -> Any:
        text = ",".join(map(str, given)) if isinstance(given, list) else None if given is None else str(given)
        return text if text is None or parse_sizes(text) else None


class Config(Spec):
    """A study for mklrun."""

    format: Annotated[int, Field(ge=1, le=1)] = 1
    name: Annotated[str, Field(min_length=1)] = "study"
    seed: Annotated[int, Field(ge=0)] = 0
    datasets: Annotated[list[DatasetEntry], Field(min_length=1), ONE_OR_MORE]
    preprocess: AnySteps = (Standardize(),)
    split: SplitOptions = SplitOptions()
    kernels: Entries | None = None
    normalize: Normalization = "variance"
    center: bool = False
    constraints: Methods = [Sum(), Simplex()]
    baselines: Annotated[list[AnyBaseline], ONE_OR_MORE] = []
    model: ModelOptions = ModelOptions()
    metric: AnyMetric = Error()  # it tunes, compares and leads the tables
    compare: CompareOptions = CompareOptions()
    permutations: PermutationOptions = PermutationOptions()
    importance: Literal["auto", "views", "kernels", "none"] = "auto"  # what is left out in turn
    predictions: bool | None = None  # by default `fit` keeps them, and `sweep` does not
    solver: SolverOptions = SolverOptions()
    bounds: BoundOptions = BoundOptions()
    approximation: Approximation | None = None
    cluster: ClusterOptions = ClusterOptions()
    refit: bool = False  # `fit` also saves a model trained on all rows
    sweep: SweepOptions = SweepOptions()
    vary: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    _extensions: tuple[type[Part], ...] = PrivateAttr(())

    def model_post_init(self, context: Any) -> None:
        self._extensions = tuple(context or ())

    @property
    def extensions(self) -> tuple[type[Part], ...]:
        """The user's kernels, bounds and metrics that it was validated with."""
        return self._extensions

    @property
    def wanted_bounds(self) -> list[BaseBound]:
        """The bounds to compute for each cell."""
        return self.bounds.bounds(self._extensions)

    @property
    def wanted_metrics(self) -> list[Measure]:
        """Ours and every extension's. The one that `metric` names has the options given there."""
        return list({metric.name: metric for metric in (*every_metric(self._extensions), self.metric)}.values())

    @property
    def idle_extensions(self) -> list[str]:
        """A warning for each bound or metric that is not computed for want of an option."""
        used = {type(part) for part in (*self.wanted_bounds, *self.wanted_metrics)}
        return [
            f"{part.key()} is not computed, as `{options[0]}` has no default. Give it one, or name it with a value."
            for part in self._extensions
            if issubclass(part, BaseBound | Metric) and part not in used and (options := required_options(part))
        ]

    @property
    def steps(self) -> Preprocessing:
        """Those of the first data set's views. The columns under `features` are only scaled."""
        views = self.datasets[0].views or {}
        of_views = tuple((name, view.preprocess) for name, view in views.items() if view.preprocess)
        scalings = tuple(step for step in self.preprocess if isinstance(step, Rescaling))
        if self.datasets[0].features and scalings != self.preprocess:
            of_views += ((LABELS_VIEW, scalings or (Unscaled(),)),)
        return Preprocessing(self.preprocess, of_views)

    @property
    def sweep_sizes(self) -> list[int]:
        """The values of m that `sweep` fits, or none if they are not stated."""
        return parse_sizes(self.sweep.kernels) if self.sweep.kernels else []

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.kernels and not all(entry.kernels for entry in self.datasets):
            raise ValueError("`kernels` is missing. List at least one, as in `kernels: [{type: rbf}]`")
        _distinct("data sets", [entry.title for entry in self.datasets])
        for entry in self.datasets:
            baselines = self.baselines if entry.baselines is None else entry.baselines
            _distinct(
                "constraints", [method.label for method in (*(entry.constraints or self.constraints), *baselines)]
            )
        return self

    def for_dataset(self, entry: DatasetEntry) -> "Config":
        """The study as it applies to one data set."""
        changes = {key: getattr(entry, key) for key in OVERRIDES if getattr(entry, key) is not None}
        tasks = (entry.task,) if isinstance(entry.label, str | None) else entry.tasks_of_label
        other_task = any(tasks) and self.model.task not in (None, *tasks)
        inherited = self.model.model_copy(update={"loss": None}) if other_task else self.model
        return self.model_copy(update=changes | {"datasets": [entry], "model": inherited.overridden_by(entry.model)})

    def resolved(self) -> dict[str, Any]:
        """Plain data that validates to the same study. List entries keep only what was given: that names them."""
        sparse = self.model_dump(mode="json", by_alias=True, exclude_unset=True, include={"datasets", "kernels"})
        methods = {
            key: [m.model_dump(mode="json", exclude_unset=True) | {"type": m.type} for m in getattr(self, key)]
            for key in ("constraints", "baselines")
        }
        unstated = {"metric"} - self.model_fields_set  # its default is each task's own
        return self.model_dump(mode="json", by_alias=True, exclude=unstated) | sparse | methods

    @property
    def has_probabilities(self) -> bool:
        """Whether the loss, `model.probability` or the metric calls for probabilities."""
        native = any(LOSSES[name].log_odds for name in self.model.losses)
        return native or self.model.probability or self.metric.reads_probabilities

    def relative_to(self, folder: Path) -> "Config":
        """The same with absolute paths."""

        def absolute(path: str) -> str:
            return str((folder / expanded(path)).resolve())

        def placed(part: Any) -> Any:
            changes: dict[str, Any] = {key: absolute(path) for key in PATH_KEYS if (path := getattr(part, key, None))}
            if views := getattr(part, "views", None):
                changes["views"] = {view: placed(file) for view, file in views.items()}
            for key in ("labels", "features", "split"):
                changes |= {key: placed(inner)} if isinstance(inner := getattr(part, key, None), Spec) else {}
            if isinstance(part, DatasetEntry) and (part.path or part.labels) and not part.name:
                changes["name"] = part.title  # before a link is followed
            for key in ("datasets", "kernels"):
                changes |= {key: list(map(placed, parts))} if (parts := getattr(part, key, None)) else {}
            return part.model_copy(update=changes)

        return placed(self)


def _distinct(what: str, names: list[str]) -> None:
    if repeated := [name for name in set(names) if names.count(name) > 1]:
        raise ValueError(f"two {what} are both called {repeated[0]!r}. Give each its own `name`")
