"""How a config names a data set."""

from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from mklrun.base import Count, NonNegative, Spec
from mklrun.io.options import FileSpec, GivenFrame, Join, ReadOptions, Word, WordOrFalse, Words, as_word_list, file_stem
from mklrun.tasks.catalogue import TASKS

TaskName: TypeAlias = Literal[tuple(TASKS)]  # type: ignore[valid-type]
SyntheticName = Literal[
    "gaussian_mixture", "friedman", "weston_linear", "weston_nonlinear", "ridge_hard_instance", "kmeans_hard_instance"
]
LABELS_VIEW = "labels"  # that of the columns under `features`


class TimeAndEvent(Spec):
    """The columns of a survival label."""

    time: Word
    event: Word


class TargetPattern(Spec):
    """The targets are the columns whose names match, as `voxel*` does."""

    pattern: Word


Label = Word | Annotated[list[Word], Field(min_length=1)] | TimeAndEvent | TargetPattern


class DataSpec(ReadOptions):
    """A data set's entry in a config: where its rows come from, and the roles of its columns."""

    name: Annotated[str, Field(min_length=1)] | None = None
    source: str | None = None  # the set to find by name, if `name` is only a title
    path: str | None = None
    test_path: str | None = None
    frame: GivenFrame = None
    test_frame: GivenFrame = None
    views: Annotated[dict[str, FileSpec], Field(min_length=1)] | None = None
    labels: FileSpec | None = None
    openml: Count | None = None
    synthetic: SyntheticName | None = None

    task: TaskName | None = None
    label: Label | None = None
    classes: Annotated[list[str], Field(min_length=2), BeforeValidator(as_word_list)] | None = None
    positive: Words = []  # these classes against the rest, as a two-class problem; or the values that mean an event
    groups: WordOrFalse = None  # by default an ID that repeats
    weights: Word | None = None  # a column: 2 is the row twice in training, and 0 leaves it out
    confounds: Words = []  # columns whose effect is removed from the kernels
    features: Words = []  # columns of the label's file that are features too
    drop: Words = []
    keep: Words = []  # features, although they look like IDs or like the label
    categorical: Words = []
    text: Words = []
    id: Word | None = None  # the column that names the rows
    join: Join = "exact"
    drop_unlabelled: bool = False
    independent: bool = False  # the user vouches that the rows of all its files are independent draws
    unlabelled_path: str | None = None  # rows with no label, for the `disagreement` bound

    n: Annotated[int, Field(ge=4, le=10_000_000)] | None = None
    d: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    k: Annotated[int, Field(ge=1, le=1000)] | None = None
    separation: NonNegative | None = None
    epsilon: Annotated[float, Field(ge=1e-3, le=0.5)] | None = None
    seed: Annotated[int, Field(ge=0)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"path" if "." in given or "/" in given else "name": given}
        return given

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sources = [key for key in ("source", "path", "frame", "views", "openml", "synthetic") if getattr(self, key)]
        if len(sources) > 1 or not (sources or self.name or self.labels):
            raise ValueError("give one of `source`, `path`, `views`, `openml` and `synthetic`, or a `name` alone")
        if self.labels and sources not in ([], ["path"], ["frame"], ["views"]):
            raise ValueError("`labels` goes with `path` or `views`, or stands alone beside precomputed kernels")
        if (self.test_path or self.test_frame) and self.views:
            raise ValueError(
                "give each view its own `test_path`, as in `views: {a: {path: a.csv, test_path: a-test.csv}}`"
            )
        if (self.test_path or self.test_frame) and not (self.path or self.frame):
            raise ValueError("`test_path` needs `path`" if self.test_path else "`test_frame` needs `frame`")
        if self.features and LABELS_VIEW in (self.views or ()):
            raise ValueError(f"the columns under `features` make up the view {LABELS_VIEW!r}, so rename the other one")
        if not isinstance(self.label, str | None) and self.task not in (None, *self.tasks_of_label):
            raise ValueError(f"such a `label` is for `task: {self.tasks_of_label[0]}`. Correct one of the two")
        if self.confounds and self.unlabelled_path:
            raise ValueError("`unlabelled_path` has no `confounds`. Remove it to use the test rows")
        for key in ("n", "d", "k", "separation", "epsilon", "seed"):
            if getattr(self, key) is not None and not self.synthetic:
                raise ValueError(f"`{key}` is for synthetic data; to train on fewer rows, set `split.train_size`")
        return self

    @property
    def tasks_of_label(self) -> tuple[str, ...]:
        """What `task` may say of a label that has several columns."""
        return ("survival",) if isinstance(self.label, TimeAndEvent) else ("regression", "many_targets")

    @property
    def label_names(self) -> list[str]:
        """The columns that `label` names one by one. An event comes before its time."""
        if isinstance(self.label, TimeAndEvent):
            return [self.label.event, self.label.time]
        return self.label if isinstance(self.label, list) else [self.label] if isinstance(self.label, str) else []

    @property
    def set_aside(self) -> list[str]:
        """The columns that are named as neither feature nor label."""
        return [name for name in (*self.drop, *self.confounds, self.groups, self.weights) if name]

    @property
    def title(self) -> str:
        """What the `dataset` column shows."""
        if named := self.name or self.source or self.synthetic or (self.openml and f"openml-{self.openml}"):
            return named
        if self.views:
            return "+".join(self.views)
        return file_stem(self.path or (self.labels and self.labels.path) or "frame")
