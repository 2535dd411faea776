"""How predictions are judged, on test rows and in cross-validation. List a new metric in METRICS."""

import math
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, PlainSerializer, ValidationInfo

from mklrun.base import Array
from mklrun.parts import Part, as_named, loaded, named_part, users_code


def class_codes(scores: Array) -> Array:
    """Predicted classes, (n,), from scores of shape (tasks, n). A score of exactly 0 is the first class."""
    return (scores[0] > 0).astype(int) if len(scores) == 1 else scores.argmax(axis=0)


class Measure(Part):
    """A metric as the package sees it. Users subclass `Metric`."""

    _kind: ClassVar[str] = "metric"
    name: ClassVar[str]
    tasks: ClassVar[tuple[str, ...]] = ("classification",)
    greater_is_better: ClassVar[bool] = False

    @property
    def column(self) -> str:
        return self.name

    def suits(self, regression: bool) -> bool:
        return ("regression" if regression else "classification") in self.tasks

    def of(self, y: Array, scores: Array, regression: bool, weights: Array | None = None) -> float | None:
        """The value for class codes or targets (n,) and scores (tasks, n), or None if these rows do not define it."""
        raise NotImplementedError


class Error(Measure):
    """The share of mistakes, or the mean squared error. Only this metric heeds class weights."""

    name = "error"
    tasks = ("classification", "regression")

    @property
    def column(self) -> str:
        return "test_error"

    def of(self, y: Array, scores: Array, regression: bool, weights: Array | None = None) -> float:
        return float(np.average((scores[0] - y) ** 2 if regression else class_codes(scores) != y, weights=weights))


class R2(Measure):
    name = "r2"
    tasks = ("regression",)
    greater_is_better = True

    def of(self, y: Array, scores: Array, regression: bool, weights: Array | None = None) -> float | None:
        return 1 - Error().of(y, scores, regression) / float(y.var()) if np.ptp(y) else None


class BalancedAccuracy(Measure):
    """The mean recall of the classes that are present."""

    name = "balanced_accuracy"
    greater_is_better = True

    def of(self, y: Array, scores: Array, regression: bool, weights: Array | None = None) -> float | None:
        right = class_codes(scores) == y
        return float(np.mean([right[y == code].mean() for code in np.unique(y)])) if np.ptp(y) else None


def _roc_curves(y: Array, scores: Array) -> list[tuple[Array, Array]]:
    """False and true positive rates: of the second of two classes, or of each class present against the rest."""
    from sklearn.metrics import roc_curve

    ranked = [(1, scores[0])] if len(scores) == 1 else [(code, scores[code]) for code in np.unique(y)]
    return [roc_curve(y == code, values, drop_intermediate=False)[:2] for code, values in ranked]


class RocAuc(Measure):
    name = "roc_auc"
    greater_is_better = True

    def of(self, y: Array, scores: Array, regression: bool, weights: Array | None = None) -> float | None:
        from sklearn.metrics import auc

        return float(np.mean([auc(*curve) for curve in _roc_curves(y, scores)])) if np.ptp(y) else None


class TruePositivesAtOnePercent(Measure):
    """The true positive rate at a false positive rate of at most 1%."""

    name = "tp_at_1fp"
    greater_is_better = True

    def of(self, y: Array, scores: Array, regression: bool, weights: Array | None = None) -> float | None:
        if not np.ptp(y):
            return None
        return float(np.mean([true[false <= 0.01].max() for false, true in _roc_curves(y, scores)]))


METRICS: dict[str, type[Measure]] = {
    metric.name: metric for metric in (Error, R2, BalancedAccuracy, RocAuc, TruePositivesAtOnePercent)
}


class Metric(Measure):
    """A metric of your own. It becomes a column of results.csv, and tunes if the config's `metric` names it.

    Fields with a type annotation are its options in a config.

    Attributes
    ----------
    name : str
        Its name in a config, and that of its column.
    tasks : tuple of {"classification", "regression"}, default=("classification", "regression")
        What it applies to.
    greater_is_better : bool, default=False
        Which way tuning goes.
    """

    tasks = ("classification", "regression")

    def value(self, y: Array, scores: Array) -> float | None:
        """The metric on some held-out rows.

        Parameters
        ----------
        y : ndarray of shape (n,)
            Regression targets, or classes as 0, 1, ... in the order of the data set's classes.
        scores : ndarray of shape (n,), or (n, classes) for more than two classes
            Predicted targets, or decision values. Of two classes, a positive value means class 1.

        Returns
        -------
        float or None
            None if these rows do not define it.
        """
        raise NotImplementedError

    def of(self, y: Array, scores: Array, regression: bool, weights: Array | None = None) -> float | None:
        with users_code(f"the metric {self.name}"):
            value = self.value(y.copy(), (scores[0] if len(scores) == 1 else scores.T).copy())
            return None if value is None or math.isnan(value) else float(value)


def _metric(given: Any, info: ValidationInfo) -> Measure:
    return named_part(given, METRICS | loaded(Metric, info), "metric", info)


AnyMetric = Annotated[Measure, BeforeValidator(_metric), PlainSerializer(as_named)]
