"""The scikit-learn face of the same solvers."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from mklrun.base import Array, InputError
from mklrun.config.document import Document
from mklrun.config.load import plain_data, validated
from mklrun.config.schema import Config
from mklrun.data.features import Features, read_features
from mklrun.data.formats import from_frame
from mklrun.data.matrices import checked_kernel
from mklrun.kernels.entries import Columns, expand
from mklrun.kernels.points import MatrixRows
from mklrun.learning.checks import check_combination
from mklrun.learning.model import Model
from mklrun.learning.training import Sample, Training
from mklrun.methods.selection import class_codes

KernelList = Sequence[Mapping[str, Any]] | str | None
DEFAULT_KERNELS = ({"type": "linear"}, {"type": "rbf", "gamma": "median", "multiplier": [0.25, 1, 4]})
MODEL_KEYS = ("loss", "intercept", "class_weight", "multiclass")
SOLVER_KEYS = ("backend", "tol", "memory", "threads", "time_limit", "node_limit")


class _MKL(BaseEstimator):
    """The arguments are the config's keys, with `reg_lambda` for `lambda` (it replaces C). See docs/python.md."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._precomputed
        tags.input_tags.allow_nan = not self._precomputed
        return tags

    @property
    def _precomputed(self) -> bool:
        return isinstance(self.kernels, str) and self.kernels == "precomputed"

    def _config(self, matrices: Sequence[str]) -> Config:
        given = self.get_params(deep=False)
        model = {key: given[key] for key in MODEL_KEYS if key in given and not isinstance(given[key], Mapping)}
        model |= {"C": self.C} if self.reg_lambda is None else {"lambda": self.reg_lambda}
        kernels = [{"type": "precomputed", "path": key} for key in matrices] or self.kernels or DEFAULT_KERNELS
        keys = {"datasets": ["X"], "kernels": kernels, "constraints": [self.constraint], "normalize": self.normalize}
        keys |= {"seed": self.random_state or 0, "model": model, "solver": {key: given[key] for key in SOLVER_KEYS}}
        keys["approximation"] = self.approximation
        return validated(Config, Document(type(self).__name__, plain_data(keys)))

    def _matrices(self, X: Any, fitting: bool) -> Sample:
        stack = list(X) if isinstance(X, list | tuple) else np.moveaxis(np.atleast_3d(X), 2, 0)
        checks = {"dtype": [np.float64, np.float32], "order": "C", "ensure_all_finite": not fitting}
        matrices = [check_array(K, input_name="a kernel", **checks) for K in stack]
        if fitting:
            self.n_features_in_, self._m = matrices[0].shape[1], len(matrices)
            for t, K in enumerate(matrices):
                checked_kernel(f"kernel {t}", K, len(matrices[0]), definite=self.check_kernels)
        elif len(matrices) != self._m or {K.shape for K in matrices} != {(len(matrices[0]), self.n_features_in_)}:
            raise InputError(
                f"prediction needs {self._m} matrices of new rows by the {self.n_features_in_} training rows."
            )
        rows = {f"kernel {t}": MatrixRows.whole(K, same_points=fitting) for t, K in enumerate(matrices)}
        return Sample(Features({}, np.empty((len(matrices[0]), 0)), {}), rows)

    def _sample(self, X: Any, fitting: bool) -> Sample:
        if self._precomputed:
            return self._matrices(X, fitting)
        has_words = hasattr(X, "columns") and any(getattr(kind, "kind", "f") not in "fiub" for kind in X.dtypes)
        if not has_words and (fitting or set(self._model.encoder.kinds.values()) == {"number"}):
            X = validate_data(self, X, reset=fitting, dtype=np.float64, ensure_all_finite="allow-nan")
            names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
            return Sample(Features(dict.fromkeys(names, "number"), X, {}))
        validate_data(self, X, reset=fitting, skip_check_array=True)
        table = from_frame("X", X)
        if not fitting:
            return Sample(read_features(table, self._model.encoder.kinds))
        wordy = [name for name, column in table.columns.items() if column.dtype.kind != "f"]
        text = {entry.column or wordy[0] for entry in self._config([]).kernels or () if entry.family.reads == "text"}
        kinds: Any = {
            name: "text" if name in text else "category" if name in wordy else "number" for name in table.columns
        }
        return Sample(read_features(table, kinds))

    def _fit(self, sample: Sample, y: Array, classes: int, row_weights: Array | None = None) -> Self:
        check_consistent_length(sample.features.numbers, y)
        config, features = self._config(list(sample.matrices)), sample.features
        if not sample.matrices and any(entry.family.reads == "matrix" for entry in config.kernels or ()):
            raise InputError('an estimator reads no files: use kernels="precomputed", and pass the matrices as X.')
        columns = Columns(features.names("number", "category"), features.names("text"))
        recipes, (method,) = expand(config.kernels or [], columns, config.normalize, config.seed), config.constraints
        setting, *others = config.model.settings(method, regression=not classes)
        if others:
            raise InputError("an estimator takes one loss and one C. Use C={'cv': [...]}, or GridSearchCV.")
        budget = config.solver.budget()
        check_combination(
            method,
            setting,
            recipes,
            (len(y), len(columns.features)),
            classes,
            config.solver,
            budget,
            config.approximation,
        )
        with budget.linear_algebra():
            training = Training(
                Sample(features, sample.matrices, y),
                classes,
                recipes,
                "none",
                config.solver,
                budget,
                (config.seed, 1),
                approximation=config.approximation,
                row_weights=row_weights,
            )
            fit = training.fit(method, setting, len(recipes))
        if fit.status == "not_separable":
            raise InputError(f"no hard margin separates the data: {fit.message}. Use a soft loss.")
        if fit.status != "ok":
            warnings.warn(fit.message, ConvergenceWarning, stacklevel=3)
        figures, parts = fit.figures(), fit.weights()
        names, weights = parts[0][0], [values for _, values in parts]
        if any(own != names for own, _ in parts):  # each class built its own kernels
            tables = [dict(zip(*part, strict=True)) for part in parts]
            names = list(dict.fromkeys(name for table in tables for name in table))
            weights = [[table.get(name, 0.0) for name in names] for table in tables]
        self._model, self._budget = Model.of(fit, training.encoder), budget
        self.kernel_names_, self.weights_ = names, np.array(weights[0] if len(weights) == 1 else weights)
        self.objective_, self.gap_, self.aKa_, self.C_ = (
            figures[key] for key in ("objective", "gap", "aKa", "C_chosen")
        )
        self.status_, self.kernel_queries_ = fit.status, (training.approximated or training.bank).queries
        V = np.vstack([part.solution.V for part in fit.parts])
        self.support_ = np.flatnonzero(V.any(axis=0))
        self.dual_coef_ = V[:, self.support_]
        self.intercept_ = np.concatenate([part.solution.intercepts for part in fit.parts])
        return self

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        return self._model.scores(self._sample(X, fitting=False), self._budget)


class MKLClassifier(ClassifierMixin, _MKL):
    """A support vector machine that learns its kernel weights. More than two classes are each set against the rest."""

    def __init__(
        self,
        kernels: KernelList = None,
        constraint: str | Mapping[str, Any] = "simplex",
        *,
        C: float | Mapping[str, Any] = 1.0,
        reg_lambda: float | None = None,
        loss: str = "hinge",
        intercept: bool = True,
        class_weight: str | Mapping[Any, float] | None = None,
        multiclass: str = "shared",
        normalize: str = "trace",
        approximation: Mapping[str, Any] | None = None,
        backend: str = "auto",
        tol: float = 1e-6,
        memory: int | str | None = None,
        threads: int | None = None,
        time_limit: float | None = None,
        node_limit: int = 2000,
        check_kernels: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: Any, y: Any) -> Self:
        sample, y = self._sample(X, fitting=True), _targets(y, None)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y holds one class, and a classifier needs two.")
        weights = compute_sample_weight(self.class_weight, y) if isinstance(self.class_weight, Mapping) else None
        if weights is not None and not (np.isfinite(weights) & (weights > 0)).all():
            raise InputError("each value of class_weight must be a positive number.")
        return self._fit(sample, codes, len(self.classes_), weights)

    def decision_function(self, X: Any) -> Array:
        scores = self._scores(X)
        return scores[0] if len(scores) == 1 else scores.T

    def predict(self, X: Any) -> Array:
        codes = class_codes(self._scores(X))
        return self.classes_[codes]


class MKLRegressor(RegressorMixin, _MKL):
    """Kernel ridge regression that learns its kernel weights."""

    def __init__(
        self,
        kernels: KernelList = None,
        constraint: str | Mapping[str, Any] = "simplex",
        *,
        C: float | Mapping[str, Any] = 1.0,
        reg_lambda: float | None = None,
        loss: str = "squared",
        intercept: bool = True,
        normalize: str = "trace",
        approximation: Mapping[str, Any] | None = None,
        backend: str = "auto",
        tol: float = 1e-6,
        memory: int | str | None = None,
        threads: int | None = None,
        time_limit: float | None = None,
        node_limit: int = 2000,
        check_kernels: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(self._sample(X, fitting=True), _targets(y, np.float64), 0)

    def predict(self, X: Any) -> Array:
        return self._scores(X)[0]


def _targets(y: Any, dtype: Any) -> Array:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    return column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)
