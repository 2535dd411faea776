"""What a kind of target declares. List a new one in `catalogue.TASKS`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from mklrun.base import Array
from mklrun.io.table import Table


@dataclass(frozen=True, eq=False)
class LabelColumn:
    """A data set's label, with what its config says of it."""

    name: str
    train: Table
    test: Table | None = None
    classes: list[str] | None = None  # as stated, with the positive one last
    positive: str | None = None  # the class that the data's source calls positive
    is_predicted: bool = True  # clustering only compares with it, so it need not be fit to learn from
    is_vouched_for: bool = False  # a value such as -9 is no code for a missing one
    has_weights: bool = False  # the rows of weight 0 were left out
    others: tuple[str, ...] = ()  # the further columns of a label that has several
    merged: tuple[str, ...] = ()  # what the config lists under `positive`


class ListsTasks(Protocol):
    """A loss, method, metric or bound."""

    @property
    def tasks(self) -> tuple[str, ...] | None:
        """The names of the tasks that it is for, or None if its mathematics holds for any target."""


@dataclass(frozen=True, eq=False)
class Task:
    """A data set's kind of target: how it is read, what is fitted to it, and what the scores of a fit mean.

    Labels y have shape (n,), or (n, columns) if the label has several. A fit gives scores of shape (outputs, n), and
    solves a subproblem for each output.
    """

    name: ClassVar[str] = ""  # this class itself is the task of data with no label
    audience: ClassVar[str]  # completes "it is for ..."
    default_loss: ClassVar[str]  # these two suit the task, whether or not they list it
    default_metric: ClassVar[str] = "error"
    error_title: ClassVar[str] = "error"
    error_heading: ClassVar[str] = "error"  # the same, for a narrow column
    error_is_rate: ClassVar[bool] = False  # it counts mistakes, so that a bound of 1 says nothing
    usual_metrics: ClassVar[tuple[str, ...]] = ("r2", "pearson")  # that the main table shows
    has_probabilities: ClassVar[bool] = False
    has_many_targets: ClassVar[bool] = False  # they are fitted together, as arrays
    fewest_test_rows: ClassVar[int] = 1  # that can have an error
    _revision: ClassVar[int] = 1  # raise it when its code changes a fit's numbers
    costs_per_decade: ClassVar[int] = 1  # of `C: auto`

    classes: list[str] | None = None  # if there are any, y holds positions among them
    positive: str | None = None  # the second of two classes, if it is known to be the positive one
    spellings: dict[str, int] = field(default_factory=dict)  # the code of each class as the file spells it

    @classmethod
    def read(cls, column: LabelColumn) -> tuple[Self, Array]:
        """The task, and the checked labels of the training rows and then of the test rows."""
        raise NotImplementedError

    def read_new(self, table: Table, column: str) -> Array:
        """The labels of rows that a fitted model is evaluated on."""
        raise NotImplementedError

    @property
    def columns(self) -> list[str]:
        """The columns that `read_new` reads, if the label has several. It is given the first."""
        return []

    def merged(self, y: Array, positive: list[str], table: Table) -> tuple[Self, Array]:
        """The task and labels with the `positive` classes set against the rest."""
        return self, y

    def describe(self, y: Array, is_predicted: bool) -> str:
        """Completes "label 'name' as ..." in a run's opening line."""
        raise NotImplementedError

    def takes(self, part: ListsTasks) -> bool:
        """Whether the loss, method, metric or bound is for this task."""
        return part.tasks is None or self.name in part.tasks

    def strata(self, y: Array) -> Array | None:
        """Codes (n,) that every split and fold should hold in proportion, or None if it has none."""
        return None

    def stratum_name(self, code: int) -> str:
        """What a message calls one of the strata."""
        raise NotImplementedError

    def bins(self, y: Array) -> Array:
        """Codes (n,) of a few groups of rows with like labels, for a test of association."""
        raise NotImplementedError

    def codings(self, y: Array) -> list[tuple[Array, bool]]:
        """What a feature, or lacking a view, could give away: values (n,), and whether they are codes of no order."""
        strata = self.strata(y)
        return [(y, False) if strata is None else (strata, True)]

    def targets(self, y: Array) -> Array:
        """What the loss compares the scores with, (outputs, n)."""
        raise NotImplementedError

    def labels_of(self, targets: Array) -> Array:
        """Labels that have these targets, as far as any metric can tell."""
        return self.predict(targets)

    def responses(self, targets: Array) -> Array:
        """(outputs, n): numbers that a good score correlates with."""
        return targets

    def can_learn_from(self, targets: Array) -> bool:
        """Whether rows with these targets determine a model."""
        return True

    def deviation(self, targets: Array, weights: Array | None) -> float:
        """The unit of the targets, which C and a loss's options follow."""
        return 1.0

    def constant_scores(self, targets: Array, weights: Array) -> Array:
        """(outputs,): the scores of the best model that reads no feature."""
        raise NotImplementedError

    def predict(self, scores: Array) -> Array:
        """What a model predicts, from its scores."""
        raise NotImplementedError

    def row_errors(self, y: Array, scores: Array) -> Array:
        """(n,): their mean is the `error`, and their spread gives its standard error."""
        raise NotImplementedError

    def error(self, y: Array, scores: Array, weights: Array | None = None) -> float | None:
        """The `error` that tables show, or None if these rows do not define it."""
        return float(np.average(self.row_errors(y, scores), weights=weights))

    def shown(self, y: Array) -> Array:
        """Labels as users know them, (n,)."""
        return y

    def parse(self, texts: Sequence[str]) -> Array:
        """Labels from the text of what `shown` gave."""
        raise NotImplementedError

    def label_columns(self, y: Array) -> dict[str, list[Any]]:
        """What predictions.csv shows of the true labels. `labels_in` is the inverse."""
        return {"label": list(map(str, self.shown(y).tolist()))}

    def labels_in(self, columns: Mapping[str, Any]) -> Array:
        """The true labels in some rows of predictions.csv."""
        return self.parse(list(columns["label"]))

    def prediction_columns(self, scores: Array) -> dict[str, Array]:
        """What `mklrun predict` prints."""
        return {"prediction": self.shown(self.predict(scores))}

    @property
    def tables_predictions(self) -> bool:
        """Whether its scores are few enough to be columns of predictions.csv."""
        return True

    def output_columns(self, what: str = "score") -> list[str]:
        """What the tables call each output's scores, or its probabilities."""
        return [what]

    def to_plain(self) -> dict[str, Any]:
        """Its name and its fields, which must be plain JSON. `catalogue.task_from` is the inverse."""
        return {"name": self.name, **vars(self)}

    def outline(self) -> dict[str, Any]:
        """As `to_plain`, with only what a report needs."""
        return self.to_plain()

    @property
    def class_count(self) -> int:
        """0 if the target has no classes."""
        return len(self.classes or ())

    @property
    def lacks_positive(self) -> bool:
        """Whether it has two classes, and nothing says which is the positive one."""
        return self.class_count == 2 and self.positive is None
