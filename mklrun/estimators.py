"""The scikit-learn face of the same solvers."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from mklrun.base import Array, InputError
from mklrun.config.document import Document
from mklrun.config.load import plain_data, validated
from mklrun.config.schema import Config
from mklrun.data.features import Features, match_columns, read_features
from mklrun.data.frames import from_frame
from mklrun.data.in_memory import frame_features, match_rows, names_of, rows_of
from mklrun.data.precomputed import uneven_traces
from mklrun.kernels.entries import Columns, expand
from mklrun.learning.checks import check_combination
from mklrun.learning.given_matrices import GivenMatrices
from mklrun.learning.model import Model
from mklrun.learning.training import Sample, Training
from mklrun.methods.selection import class_codes

KernelList = Sequence[Mapping[str, Any] | str] | Mapping[str, Any] | str | None
DEFAULT_KERNELS = ({"type": "linear"}, {"type": "rbf", "gamma": "median", "multiplier": [0.25, 1, 4]})
ASK_TO_NORMALIZE = 'To normalise them, use kernels={"type": "precomputed", "normalize": "trace"}.'
MODEL_KEYS = ("loss", "intercept", "class_weight", "multiclass")
SOLVER_KEYS = ("backend", "tol", "memory", "threads", "time_limit", "node_limit")


class _MKL(BaseEstimator):
    """The arguments are the config's keys, with `reg_lambda` for `lambda` (it replaces C). See docs/python.md."""

    _frame_columns: list[str]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._precomputed
        tags.input_tags.allow_nan = not self._precomputed
        return tags

    @property
    def _matrix_entry(self) -> dict[str, Any] | None:
        """The options of "precomputed" or {"type": "precomputed", ...}, under which X holds the matrices."""
        entry = self.kernels[0] if isinstance(self.kernels, list | tuple) and len(self.kernels) == 1 else self.kernels
        entry = {"type": entry} if isinstance(entry, str) else entry
        is_matrices = isinstance(entry, Mapping) and entry.get("type") == "precomputed" and "path" not in entry
        return dict(entry) if is_matrices else None

    @property
    def _precomputed(self) -> bool:
        return self._matrix_entry is not None

    def _config(self, matrices: Sequence[str]) -> Config:
        given = self.get_params(deep=False)
        model = {key: given[key] for key in MODEL_KEYS if key in given and not isinstance(given[key], Mapping)}
        model |= {"C": self.C} if self.reg_lambda is None else {"lambda": self.reg_lambda}
        kernels = [{**(self._matrix_entry or {}), "path": key} for key in matrices] or self.kernels or DEFAULT_KERNELS
        keys = {
            "datasets": ["X"],
            "kernels": kernels,
            "constraints": [self.constraint],
            "normalize": self.normalize or "trace",
        }
        keys |= {"seed": self.random_state or 0, "model": model, "solver": {key: given[key] for key in SOLVER_KEYS}}
        keys["approximation"] = self.approximation
        return validated(Config, Document(type(self).__name__, plain_data(keys)))

    def _training_sample(self, X: Any, y: Any) -> tuple[Sample, Array]:
        """The rows in the order of y, and the place of each in X."""
        if self._precomputed:
            entry: Any = (self._config(["X"]).kernels or [])[0]
            self._matrices, sample, order = GivenMatrices.for_training(X, y, entry, self.check_kernels)
            self.n_features_in_ = self._matrices.columns[0].width
            if not entry.normalize and self.normalize not in (None, "none"):
                warnings.warn(f"`normalize` leaves precomputed kernels as given. {ASK_TO_NORMALIZE}", stacklevel=3)
            elif not entry.normalize and not entry.distance:
                sizes = {key: float(rows.diagonal.mean()) for key, rows in sample.matrices.items()}
                for text in uneven_traces(sizes, ASK_TO_NORMALIZE):
                    warnings.warn(text, stacklevel=3)
            return sample, order
        sample = self._sample(X, fitting=True)
        found = (
            match_rows(rows_of("y", y), rows_of("X", X)) if names_of(X) is not None or names_of(y) is not None else None
        )
        return (sample[found.rows], found.rows) if found else (sample, np.arange(len(sample.features)))

    def _sample(self, X: Any, fitting: bool) -> Sample:
        if self._precomputed:
            return self._matrices.for_prediction(X, self._model.support.matrices)
        has_words = hasattr(X, "columns") and any(getattr(kind, "kind", "f") not in "fiub" for kind in X.dtypes)
        if not has_words and (fitting or set(self._model.encoder.kinds.values()) == {"number"}):
            X = validate_data(self, X, reset=fitting, dtype=np.float64, ensure_all_finite="allow-nan")
            names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
            self._frame_columns = list(names) if fitting else self._frame_columns
            return Sample(Features(dict.fromkeys(names, "number"), X, {}))
        validate_data(self, X, reset=fitting, skip_check_array=True)
        table = from_frame("X", X if hasattr(X, "columns") else pd.DataFrame(X, columns=self._frame_columns))
        if fitting:
            self._frame_columns = list(table.columns)
            text = {entry.column for entry in self._config([]).kernels or () if entry.family.reads == "text"}
            return Sample(frame_features(table, text))
        encoder = self._model.encoder
        match_columns(table, encoder.kinds, self._frame_columns, "the training data")
        return Sample(read_features(table, encoder.kinds, encoder.levels))

    def _scored_rows(self, X: Any, y: Any) -> Array | slice:
        """Which of the predictions for X belong to the rows of y."""
        first = X[0] if self._precomputed and isinstance(X, list | tuple) else X
        named = names_of(first) is not None or names_of(y) is not None
        found = match_rows(rows_of("y", y), rows_of("X", first)) if named else None
        return found.rows if found else slice(None)

    def _fit(self, sample: Sample, order: Array, y: Array, classes: int, row_weights: Array | None = None) -> Self:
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
        support = np.flatnonzero(V.any(axis=0))
        support = support[np.argsort(order[support])]
        self.support_, self.dual_coef_ = order[support], V[:, support]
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
        normalize: str | None = None,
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
        (sample, order), y = self._training_sample(X, y), _targets(y, None)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y holds one class, and a classifier needs two.")
        weights = compute_sample_weight(self.class_weight, y) if isinstance(self.class_weight, Mapping) else None
        if weights is not None and not (np.isfinite(weights) & (weights > 0)).all():
            raise InputError("each value of class_weight must be a positive number.")
        return self._fit(sample, order, codes, len(self.classes_), weights)

    def decision_function(self, X: Any) -> Array:
        scores = self._scores(X)
        return scores[0] if len(scores) == 1 else scores.T

    def predict(self, X: Any) -> Array:
        codes = class_codes(self._scores(X))
        return self.classes_[codes]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, with the rows of DataFrames matched by name."""
        return float(accuracy_score(y, self.predict(X)[self._scored_rows(X, y)], sample_weight=sample_weight))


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
        normalize: str | None = None,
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
        return self._fit(*self._training_sample(X, y), _targets(y, np.float64), 0)

    def predict(self, X: Any) -> Array:
        return self._scores(X)[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², with the rows of DataFrames matched by name."""
        return float(r2_score(y, self.predict(X)[self._scored_rows(X, y)], sample_weight=sample_weight))


def _targets(y: Any, dtype: Any) -> Array:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    return column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)
