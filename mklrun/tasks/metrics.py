"""How predictions are judged, on test rows and in cross-validation. List a new metric in METRICS."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, PlainSerializer, ValidationInfo

from mklrun.base import Array
from mklrun.base.parts import Part, as_named, loaded, named_part, users_code, with_defaults
from mklrun.tasks.classification import for_each_class
from mklrun.tasks.concordance import concordance
from mklrun.tasks.many_targets import target_blocks
from mklrun.tasks.predictions import Predictions
from mklrun.tasks.task import Task


class Measure(Part):
    """A metric as the package sees it. Users subclass `Metric`."""

    _kind: ClassVar[str] = "metric"
    name: ClassVar[str]
    tasks: ClassVar[tuple[str, ...] | None] = ("classification",)
    greater_is_better: ClassVar[bool] = False
    title: ClassVar[str] = ""  # in tables and figures, if not its name
    ceiling: ClassVar[float] = math.inf
    two_classes_only: ClassVar[bool] = False
    needs_positive: ClassVar[bool] = False  # of two classes, it matters which is the positive one
    takes_weights: ClassVar[bool] = True  # `of` heeds them
    tunes_by_weight: ClassVar[bool] = False  # cross-validation gives it the weights of rows and classes
    ranks_rows: ClassVar[bool] = False  # it sets scores against each other, which is biased if several fits gave them
    fair_to_constants: ClassVar[bool] = False  # a model that gives one class scores the same whichever that is
    # A model that always gives one class can be best by it, so that ties in tuning go by balanced accuracy.
    blind_to_one_class: ClassVar[bool] = False
    # It is the error over the spread of the rows that it is taken on, which one group's rows understate.
    relative_to_rows: ClassVar[bool] = False
    reads_probabilities: ClassVar[bool] = False

    @property
    def column(self) -> str:
        """Its name in results.csv."""
        return self.name

    def suits(self, task: Task) -> bool:
        """Whether it is for this kind of target."""
        return task.takes(self) or self.name == task.default_metric

    def is_defined_for(self, task: Task, has_probabilities: bool) -> bool:
        """Whether a model of this task has a value of it."""
        lacks_positive = self.needs_positive and task.lacks_positive
        return self.suits(task) and not lacks_positive and (has_probabilities or not self.reads_probabilities)

    def classes_apart(self, y: Array) -> Sequence[int]:
        """The classes whose rows it averages over separately, so that the smallest limits its precision."""
        return np.unique(y).tolist() if self.fair_to_constants else []

    def of(self, y: Array, predicted: Predictions, weights: Array | None = None) -> float | None:
        """The value for true labels (n,), or None if these rows do not define it."""
        raise NotImplementedError

    def column_value(self, y: Array, predicted: Predictions, weights: Array | None) -> float | None:
        """What results.csv shows for test rows of these weights. Each row counts once."""
        return self.of(y, predicted)


class WeightedMetric(Measure):
    """The column in which each row counts by its weight."""

    name = "weighted"
    metric: Measure

    @property
    def column(self) -> str:
        return f"weighted_{self.metric.name}"

    def identity(self) -> str:
        return self.metric.identity()

    def column_value(self, y: Array, predicted: Predictions, weights: Array | None) -> float | None:
        return self.metric.of(y, predicted, weights)


class Error(Measure):
    """The task's own error: the share of mistakes or of discordant pairs, or the mean squared error."""

    name = "error"
    tasks = None
    tunes_by_weight = True

    @property
    def column(self) -> str:
        return "test_error"

    def of(self, y: Array, predicted: Predictions, weights: Array | None = None) -> float | None:
        return predicted.task.error(y, predicted.scores, weights)


def _from_sklearn(function: str, *arguments: Array, **options: Any) -> Any:
    """Without the checks of its arguments, which cost more than the metric."""
    import sklearn.metrics

    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        return getattr(sklearn.metrics, function)(*arguments, **options)


class TargetMeasure(Measure):
    """A metric of regression. Of many targets, it is the mean over those that define it."""

    tasks = ("regression", "many_targets")

    def of_rows(self, Y: Array, F: Array, weights: Array | None) -> Array:
        """The value of each target, or NaN, from the true and the predicted values, (targets, n)."""
        raise NotImplementedError

    def of_each(self, y: Array, predicted: Predictions, weights: Array | None = None) -> Array:
        """The value of each target, or NaN."""
        Y, F = np.atleast_2d(y.T), np.atleast_2d(predicted.y.T)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.concatenate([self.of_rows(Y[s], F[s], weights) for s in target_blocks(*Y.shape)])

    def of(self, y: Array, predicted: Predictions, weights: Array | None = None) -> float | None:
        values = self.of_each(y, predicted, weights)
        return None if np.isnan(values).all() else float(np.nanmean(values))


class R2(TargetMeasure):
    """1 less the squared error over the variance of these rows' targets."""

    name, title = "r2", "R²"
    relative_to_rows = True
    greater_is_better, ceiling = True, 1

    def of_rows(self, Y: Array, F: Array, weights: Array | None) -> Array:
        deviations = Y - np.average(Y, 1, weights, keepdims=True)
        unexplained = np.average((Y - F) ** 2, 1, weights) / np.average(deviations**2, 1, weights)
        return np.where(np.ptp(Y, axis=1) > 0, 1 - unexplained, np.nan)


class MeanAbsoluteError(TargetMeasure):
    """The mean size of the residuals."""

    name, title = "mae", "MAE"

    def of_rows(self, Y: Array, F: Array, weights: Array | None) -> Array:
        return np.average(np.abs(Y - F), 1, weights)


class MeanSquaredError(TargetMeasure):
    """Each target's part of the `error`."""

    name = "test_error"

    def of_rows(self, Y: Array, F: Array, weights: Array | None) -> Array:
        return np.average((Y - F) ** 2, 1, weights)


class Pearson(TargetMeasure):
    """The correlation of predicted and true targets."""

    name, title = "pearson", "Pearson's r"
    greater_is_better, ceiling = True, 1
    ranks_rows = relative_to_rows = True
    takes_weights = False

    def of_rows(self, Y: Array, F: Array, weights: Array | None) -> Array:
        Y, F = ((X - X.mean(axis=1, keepdims=True)) / np.ptp(X, axis=1, keepdims=True) for X in (Y, F))
        return np.clip((Y * F).sum(axis=1) / np.sqrt((Y**2).sum(axis=1) * (F**2).sum(axis=1)), -1, 1)


class Spearman(Pearson):
    """The correlation of their ranks."""

    name, title = "spearman", "Spearman's r"

    def of_rows(self, Y: Array, F: Array, weights: Array | None) -> Array:
        from scipy.stats import rankdata

        return super().of_rows(rankdata(Y, axis=1), rankdata(F, axis=1), weights)


class Concordance(Measure):
    """Harrell's C: of the pairs in which one row is known to have had its event first, how often its risk is higher."""

    name, title = "c_index", "C-index"
    tasks = ("survival",)
    greater_is_better, ceiling = True, 1
    ranks_rows = tunes_by_weight = True

    def of(self, y: Array, predicted: Predictions, weights: Array | None = None) -> float | None:
        return concordance(y, predicted.scores[0], weights)


def _mean_recall(y: Array, predicted: Predictions, codes: Sequence[int], weights: Array | None) -> float:
    """scikit-learn's `recall_score` takes longer than a small fit does."""
    weights = np.ones(len(y)) if weights is None else weights
    recalled, sizes = np.bincount(y, weights * (predicted.y == y)), np.bincount(y, weights)
    return float(np.mean(recalled[codes] / sizes[codes]))


class BalancedAccuracy(Measure):
    """The mean recall of the classes that are present."""

    name, title = "balanced_accuracy", "balanced accuracy"
    greater_is_better, ceiling = True, 1
    fair_to_constants = True

    def of(self, y: Array, predicted: Predictions, weights: Array | None = None) -> float | None:
        return _mean_recall(y, predicted, np.unique(y).tolist(), weights) if np.ptp(y) else None


class Sensitivity(Measure):
    """The recall of the positive class, which is the second of two."""

    name = "sensitivity"
    greater_is_better, ceiling = True, 1
    two_classes_only = needs_positive = blind_to_one_class = True
    code: ClassVar[int] = 1

    def classes_apart(self, y: Array) -> Sequence[int]:
        return [self.code]

    def of(self, y: Array, predicted: Predictions, weights: Array | None = None) -> float | None:
        return (
            _mean_recall(y, predicted, [self.code], weights) if len(predicted.scores) == 1 and self.code in y else None
        )


class Specificity(Sensitivity):
    """The recall of the first of two classes."""

    name, code = "specificity", 0


class F1(Measure):
    """The harmonic mean of the positive class's precision and recall."""

    name, title = "f1", "F1"
    greater_is_better, ceiling = True, 1
    two_classes_only = needs_positive = blind_to_one_class = True

    def classes_apart(self, y: Array) -> Sequence[int]:
        return [1]

    def of(self, y: Array, predicted: Predictions, weights: Array | None = None) -> float | None:
        if len(predicted.scores) > 1 or not np.ptp(y):
            return None
        return float(_from_sklearn("f1_score", y, predicted.y, sample_weight=weights))


class MacroF1(Measure):
    """The mean F1 of the classes that are present or predicted."""

    name, title = "f1_macro", "macro F1"
    greater_is_better, ceiling = True, 1

    def classes_apart(self, y: Array) -> Sequence[int]:
        return np.unique(y).tolist()

    def of(self, y: Array, predicted: Predictions, weights: Array | None = None) -> float | None:
        if not np.ptp(y):
            return None
        return float(_from_sklearn("f1_score", y, predicted.y, average="macro", sample_weight=weights))


class Matthews(Measure):
    """The correlation of predicted and true classes. It is 0 for a model that gives one class."""

    name, title = "mcc", "MCC"
    greater_is_better, ceiling = True, 1
    fair_to_constants = True

    def of(self, y: Array, predicted: Predictions, weights: Array | None = None) -> float | None:
        return float(_from_sklearn("matthews_corrcoef", y, predicted.y, sample_weight=weights)) if np.ptp(y) else None


def rankings(y: Array, scores: Array) -> list[tuple[Array, Array]]:
    """Which rows are positive, with their scores: for the second of two classes, or for each class present."""
    return [(y == 1, scores[0])] if len(scores) == 1 else [(y == code, scores[code]) for code in np.unique(y)]


def _roc_curves(y: Array, scores: Array, weights: Array | None) -> list[tuple[Array, Array]]:
    """False and true positive rates."""
    options = {"sample_weight": weights, "drop_intermediate": False}
    return [_from_sklearn("roc_curve", *ranking, **options)[:2] for ranking in rankings(y, scores)]


class RocAuc(Measure):
    """The area under the ROC curve. Of more than two classes, its mean over each against the rest."""

    name, title = "roc_auc", "AUC"
    greater_is_better, ceiling = True, 1
    ranks_rows = fair_to_constants = True
    blind_to_one_class = True

    def of(self, y: Array, predicted: Predictions, weights: Array | None = None) -> float | None:
        if not np.ptp(y):
            return None
        return float(np.mean([_from_sklearn("auc", *curve) for curve in _roc_curves(y, predicted.scores, weights)]))


class TruePositivesAtOnePercent(Measure):
    """The true positive rate at a false positive rate of at most 1%."""

    name, title = "tp_at_1fp", "TP at 1% FP"
    greater_is_better, ceiling = True, 1
    needs_positive = ranks_rows = fair_to_constants = True
    blind_to_one_class = True

    def of(self, y: Array, predicted: Predictions, weights: Array | None = None) -> float | None:
        if not np.ptp(y):
            return None
        return float(np.mean([true[false <= 0.01].max() for false, true in _roc_curves(y, predicted.scores, weights)]))


class AveragePrecision(Measure):
    """The area under the curve of precision against recall. Of more than two classes, its mean over each."""

    name, title = "average_precision", "average precision"
    greater_is_better, ceiling = True, 1
    needs_positive = ranks_rows = fair_to_constants = True
    blind_to_one_class = True

    def of(self, y: Array, predicted: Predictions, weights: Array | None = None) -> float | None:
        if not np.ptp(y):
            return None
        each = rankings(y, predicted.scores)
        return float(np.mean([_from_sklearn("average_precision_score", *pair, sample_weight=weights) for pair in each]))


class LogLoss(Measure):
    """The mean of -ln p(true class)."""

    name, title = "log_loss", "log loss"
    reads_probabilities = True
    blind_to_one_class = True  # the link moves the threshold, and the predicted classes do not follow it

    def of(self, y: Array, predicted: Predictions, weights: Array | None = None) -> float | None:
        if predicted.probabilities is None:
            return None
        by_class = for_each_class(predicted.probabilities).T
        return float(_from_sklearn("log_loss", y, by_class, sample_weight=weights, labels=range(by_class.shape[1])))


METRICS: dict[str, type[Measure]] = {
    metric.name: metric
    for metric in (
        *(Error, R2, MeanAbsoluteError, Pearson, Spearman),
        *(BalancedAccuracy, RocAuc, Sensitivity, Specificity, TruePositivesAtOnePercent, LogLoss),
        *(F1, MacroF1, AveragePrecision, Matthews, Concordance),
    )
}


class Metric(Measure):
    """A metric of your own. It becomes a column of results.csv, and tunes if the config's `metric` names it.

    Fields with a type annotation are its options in a config.

    Attributes
    ----------
    name : str
        Its name in a config, and that of its column.
    tasks : tuple of {"classification", "regression", "survival"}, default=("classification", "regression")
        What it applies to.
    greater_is_better : bool, default=False
        Which way tuning goes.
    """

    tasks = ("classification", "regression")
    takes_weights = False

    def value(self, y: Array, scores: Array) -> float | None:
        """The metric on some held-out rows.

        Parameters
        ----------
        y : ndarray of shape (n,)
            Regression targets, or classes as 0, 1, ... in the order of the data set's classes. For survival it is
            (n, 2): the time, and 1 for an event.
        scores : ndarray of shape (n,), or (n, classes) for more than two classes
            Predicted targets, or decision values. Of two classes, a positive value means class 1.

        Returns
        -------
        float or None
            None if these rows do not define it.
        """
        raise NotImplementedError

    def of(self, y: Array, predicted: Predictions, weights: Array | None = None) -> float | None:
        scores = predicted.scores
        with users_code(f"the metric {self.name}"):
            value = self.value(y.copy(), (scores[0] if len(scores) == 1 else scores.T).copy())
            return None if value is None or math.isnan(value) else float(value)


def every_metric(extensions: Sequence[type[Part]]) -> list[Measure]:
    """Ours, and those of the extensions that need no option. An extension replaces ours of its name."""
    return with_defaults((METRICS | {part.key(): part for part in extensions if issubclass(part, Metric)}).values())


def _metric(given: Any, info: ValidationInfo) -> Measure:
    return named_part(given, METRICS | loaded(Metric, info), "metric", info)


AnyMetric = Annotated[Measure, BeforeValidator(_metric), PlainSerializer(as_named)]
