"""Labels that are classes. Two have one score, and each of more is set against the rest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from mklrun.base import Array, InputError
from mklrun.io.table import Table
from mklrun.tasks.labels import merge_classes, read_classes
from mklrun.tasks.positive_class import known_positive
from mklrun.tasks.task import LabelColumn, Task

TIE = 1e-10  # the solver and a saved model round a score differently, which must not decide a class
SHOWN_CLASSES = 10


def class_codes(scores: Array) -> Array:
    """Predicted classes, (n,), from scores of shape (outputs, n). Of classes that tie, it is the first."""
    if len(scores) == 1:
        return (scores[0] > TIE).astype(int)
    return (scores >= scores.max(axis=0) - TIE).argmax(axis=0)


def for_each_class(probabilities: Array) -> Array:
    """(classes, n), from probabilities that are shaped like the scores."""
    return np.vstack([1 - probabilities, probabilities]) if len(probabilities) == 1 else probabilities


class Classification(Task):
    """y holds positions in `classes`, and the targets are ±1."""

    name, audience = "classification", "classifiers"
    default_loss = "hinge"
    usual_metrics = ("accuracy", "roc_auc")
    error_is_rate = has_probabilities = True
    classes: list[str]

    @classmethod
    def read(cls, column: LabelColumn) -> tuple[Self, Array]:
        y, classes = read_classes(column.train, column.name, column.classes)
        if column.is_predicted:
            _check_classes(column, y, classes)
        if column.test:
            y = np.concatenate([y, read_classes(column.test, column.name, classes)[0]])
        positive = _positive(column, classes) if len(classes) == 2 else None
        if positive == classes[0]:
            y, classes = 1 - y, classes[::-1]
        return cls(classes, positive, {name: code for code, name in enumerate(classes)}), y

    def read_new(self, table: Table, column: str) -> Array:
        codes = np.array(list(self.spellings.values()))
        return codes[read_classes(table, column, list(self.spellings))[0]]

    def merged(self, y: Array, positive: list[str], table: Table) -> tuple[Self, Array]:
        codes, classes = merge_classes(table, self.classes, positive)
        spellings = dict(zip(self.classes, codes.tolist(), strict=True))
        return replace(self, classes=classes, positive=classes[1], spellings=spellings), codes[y]

    def describe(self, y: Array, is_predicted: bool) -> str:
        sizes = np.bincount(y, minlength=self.class_count)
        listed = [f"{name}: {size}" for name, size in zip(self.classes, sizes, strict=True)]
        if len(listed) > SHOWN_CLASSES:
            listed[SHOWN_CLASSES:] = ["..."]
        text = f"classes ({', '.join(listed)})"
        if self.class_count != 2 or not is_predicted:
            return text
        if self.positive:
            return f"{text}, of which {self.positive} is positive"
        return f"{text}, of which neither is positive until `positive` names one"

    def strata(self, y: Array) -> Array:
        return y

    def stratum_name(self, code: int) -> str:
        return f"class {self.classes[code]!r}"

    def bins(self, y: Array) -> Array:
        return y

    def targets(self, y: Array) -> Array:
        codes = np.arange(1, 2) if self.class_count == 2 else np.arange(self.class_count)
        return np.where(y == codes[:, None], 1.0, -1.0)

    def can_learn_from(self, targets: Array) -> bool:
        return bool((np.ptp(targets, axis=1) > 0).all())

    def constant_scores(self, targets: Array, weights: Array) -> Array:
        # Class shares as scores would differ between folds, against the held-out class, and pool to an AUC of 0.
        commonest = class_codes(np.average(targets, axis=1, weights=weights)[:, None])
        return self.targets(commonest)[:, 0]

    def predict(self, scores: Array) -> Array:
        return class_codes(scores)

    def row_errors(self, y: Array, scores: Array) -> Array:
        return (class_codes(scores) != y).astype(float)

    def shown(self, y: Array) -> Array:
        return np.array(self.classes, dtype=object)[y]

    def parse(self, texts: Sequence[str]) -> Array:
        codes = {name: code for code, name in enumerate(self.classes)}
        return np.array([codes[text] for text in texts])

    def output_columns(self, what: str = "score") -> list[str]:
        return [f"{what}_{name}" for name in self.classes] if self.class_count > 2 else [what]


def _positive(column: LabelColumn, classes: list[str]) -> str | None:
    if column.classes or column.merged or not column.is_predicted:
        return classes[1]
    return column.positive if column.positive in classes else known_positive(classes)


def _check_classes(column: LabelColumn, y: Array, classes: list[str]) -> None:
    source, sizes = column.train.source, np.bincount(y, minlength=len(classes))
    among = ", in the rows whose weight is above 0" if column.has_weights else ""
    if len(classes) == 1:
        raise InputError(
            f"{source}: the label column {column.name!r} holds one class, {classes[0]!r}{among}. "
            "A classifier needs two. If another column is the label, name it with `label`."
        )
    if not sizes.all():
        raise InputError(
            f"{source}: no row has the class {classes[sizes.argmin()]!r}{among}. Remove it from `classes`."
        )
