"""Logistic regression, least squares or Cox's model under the elastic net, along a path as in glmnet."""

import builtins
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from mklrun.base import Array, Floats, Positive
from mklrun.base.row_weights import mean_and_deviation
from mklrun.kernels.points import Points
from mklrun.methods.base import Baseline, BaselineModel, TrainingSet
from mklrun.methods.selection import INNER_TOL, cross_validate
from mklrun.problems.losses import LOSSES
from mklrun.problems.problem import Subproblem
from mklrun.resampling.cross_validation import Folds, first_least
from mklrun.solvers.elastic_net import ElasticNetPath

TOLERANCE = 1e-7  # of a gradient, in the units of the first penalty
SMOOTH_LOSSES = {"classification": "logistic", "regression": "squared", "survival": "cox"}


class Coefficients(BaselineModel):
    """A linear model of the encoded features."""

    type: Literal["coefficients"] = "coefficients"
    weights: Floats  # (outputs, d)
    intercepts: Floats
    strength: float
    solved: bool

    def scores(self, X: Array) -> Array:
        return self.weights @ X.T + self.intercepts[:, None]

    @property
    def feature_weights(self) -> Array | None:
        return self.weights

    @property
    def chosen(self) -> dict[str, Any]:
        return {"strength": self.strength}

    @property
    def converged(self) -> bool:
        return self.solved

    @property
    def remark(self) -> str:
        return "" if self.solved else "the elastic net did not converge; list larger `strengths`"


class PenalizedLinear(Baseline):
    """The elastic net, with λ tuned among `strengths` times the least λ that makes every weight zero."""

    type: Literal["linear"] = "linear"
    l1_ratio: Annotated[float, Field(gt=0, le=1)] = 0.5
    strengths: Annotated[list[Positive], Field(min_length=1)] = [0.8, 0.4, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002]
    folds: Folds = 5
    tasks = tuple(SMOOTH_LOSSES)
    takes_weights = True
    _revision = 2
    model: ClassVar[builtins.type[Coefficients]] = Coefficients

    def learn(self, training: TrainingSet) -> BaselineModel:
        strengths = sorted(self.strengths, reverse=True)

        def trial(whole: TrainingSet, train: Array, held_out: Array) -> list[Array]:
            path, points = self._path(whole.restrict(train), strengths, INNER_TOL), whole.bank.points[held_out]
            return [model.scores_of(points) for model in path]

        best = first_least(cross_validate(training, self.folds, trial)) if len(strengths) > 1 else 0
        return self._path(training, strengths[: best + 1], TOLERANCE)[-1]

    def _path(self, training: TrainingSet, strengths: Sequence[float], tol: float) -> list[Coefficients]:
        X, weights = self.model.inputs(training.bank.points), training.bank.points.weights
        middle, spread = mean_and_deviation(X, weights)
        spread[np.ptp(X, axis=0) == 0] = np.inf
        Z = np.asfortranarray((X - middle) / spread)
        unit = training.task.deviation(training.targets, weights)
        loss, paths = LOSSES[SMOOTH_LOSSES[training.task.name]], []
        for y in training.targets:
            shares = training.weights_for(y) / training.weights_for(y).sum()
            paths.append(
                ElasticNetPath(Z, Subproblem(loss, y / unit, shares, True), self.l1_ratio).along(strengths, tol)
            )
        models = []
        for strength, steps in zip(strengths, zip(*paths, strict=True), strict=True):
            w, b, solved = map(np.array, zip(*steps, strict=True))
            w = unit * w / spread
            models.append(
                self.model(weights=w, intercepts=unit * b - w @ middle, strength=strength, solved=bool(solved.all()))
            )
        return models


class ConfoundCoefficients(Coefficients):
    """A linear model of the confounds."""

    type: Literal["confound_coefficients"] = "confound_coefficients"  # type: ignore[assignment]

    @staticmethod
    def inputs(points: Points) -> Array:
        return np.asarray(points.confounds)

    @property
    def feature_weights(self) -> None:
        return None


class ConfoundsOnly(PenalizedLinear):
    """The elastic net on the confounds alone: what a model could score without reading a feature."""

    type: Literal["confounds_only"] = "confounds_only"  # type: ignore[assignment]
    model = ConfoundCoefficients
    reads_features = False

    def declines_confounds(self, are_given: bool) -> str | None:
        return None if are_given else "the data set lists no `confounds`. Name their columns, or remove it"

    def learn(self, training: TrainingSet) -> BaselineModel:
        return super().learn(replace(training, relearn=None))  # it has no use for a fold's kernels
