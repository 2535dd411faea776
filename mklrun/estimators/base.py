"""What the estimators share: reading X, and fitting."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from mklrun.base import Array, InputError
from mklrun.base.row_weights import unless_all_one
from mklrun.data.features import Features, frame_features, match_columns, read_features
from mklrun.data.join.precomputed import uneven_traces
from mklrun.estimators.arguments import Arguments
from mklrun.estimators.given_matrices import indexes_of_matrices, new_matrices, training_matrices
from mklrun.estimators.given_views import named_views, side_by_side
from mklrun.estimators.indexes import check_indexes, index_of
from mklrun.io.frames import from_frame
from mklrun.io.numbers import compact
from mklrun.kernels.entries import Columns
from mklrun.kernels.listing import KernelList
from mklrun.model.checks import check_model
from mklrun.model.fit import Fit
from mklrun.model.fitting import fit
from mklrun.model.sample import Sample
from mklrun.model.workspace import Workspace
from mklrun.solvers.dispatch import Solver
from mklrun.tasks.predictions import Predictions
from mklrun.tasks.task import Task

DEFAULT_KERNELS = ({"type": "linear"}, {"type": "rbf", "gamma": "median", "multiplier": [0.25, 1, 4]})
DEFAULT_KERNELS_OF_VIEWS = ({"type": "linear", "features": "each_view"}, {"type": "rbf", "features": "each_view"})


class BaseMKL(BaseEstimator):
    """An estimator less its task: it reads X, fits, and sets the fitted attributes."""

    _frame_columns: list[str]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._precomputed
        tags.input_tags.allow_nan = tags.input_tags.sparse = not self._precomputed
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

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

    def _arguments(self, matrices: Sequence[str], seeded: bool = False, has_views: bool = False) -> Arguments:
        """Only with `seeded` is a RandomState drawn from."""
        default = DEFAULT_KERNELS_OF_VIEWS if has_views else DEFAULT_KERNELS
        kernels = [{**(self._matrix_entry or {}), "path": key} for key in matrices] or self.kernels or default
        given = self.get_params(deep=False) | ({} if seeded else {"random_state": 0})
        return Arguments.of(type(self).__name__, given, kernels)

    def _training_sample(self, X: Any) -> Sample:
        if self._precomputed:
            entry: Any = self._arguments(["X"]).kernels[0]
            self._matrices, sample = training_matrices(X, entry, self.check_kernels)
            self.n_features_in_ = self._matrices[0].width
            if (entry.normalize or self.normalize) == "none" and not entry.distance:
                sizes = {key: float(rows.diagonal.mean()) for key, rows in sample.matrices.items()}
                for text in uneven_traces(sizes, 'Remove normalize="none".'):
                    warnings.warn(text, stacklevel=3)
            return sample
        return self._sample(X, fitting=True)

    def _check_indexes(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> None:
        if self._precomputed:
            indexes = indexes_of_matrices(X)
        else:
            indexes = {name: index_of(view) for name, view in (named_views(X) or {"X": X}).items()}
        others = {"y": y, "sample_weight": sample_weight, "groups": groups}
        check_indexes(indexes | {name: index_of(given) for name, given in others.items()})

    def _weighted_rows(
        self, X: Any, y: Any, read: Callable[[Any], Array], sample_weight: Any, groups: Any
    ) -> tuple[Sample, Array]:
        """The rows that have weight, with y as `read` gives it, and the place of each in X."""
        for name in [name for name in vars(self) if name.endswith("_") or name == "_model"]:
            delattr(self, name)  # if this fit fails, an earlier model must not answer with the new classes
        self._check_indexes(X, y, sample_weight, groups)
        sample = self._training_sample(X)
        if y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        targets = read(y)
        rows = np.arange(len(sample))
        check_consistent_length(rows, targets, groups)
        sample = replace(sample, y=targets, groups=None if groups is None else _group_codes(groups))
        if sample_weight is None:
            return sample, rows
        weights = _row_weights(sample_weight, len(targets))
        kept = np.flatnonzero(weights)
        return replace(sample[kept], weights=unless_all_one(weights[kept])), kept

    def _sample(self, X: Any, fitting: bool) -> Sample:
        if self._precomputed:
            self._check_indexes(X)
            return new_matrices(X, self._matrices, self._model.support.matrices, type(self).__name__)
        if not (views := named_views(X)):
            return self._table_sample(X, fitting)
        self._check_indexes(X)
        frame, view_of = side_by_side(views)
        if not fitting and set(frame.columns) == set(self._frame_columns):
            frame = frame[self._frame_columns]  # a dict's order means nothing
        features = self._table_sample(frame, fitting).features
        view_of = {name: view_of.get(name) or view_of[name.rpartition(".")[0]] for name in features.kinds}
        return Sample(replace(features, views=view_of))

    def _table_sample(self, X: Any, fitting: bool) -> Sample:
        has_words = hasattr(X, "columns") and any(getattr(kind, "kind", "f") not in "fiub" for kind in X.dtypes)
        if not has_words and (fitting or set(self._model.encoder.kinds.values()) == {"number"}):
            X = validate_data(self, X, reset=fitting, accept_sparse="csc", dtype=float, ensure_all_finite="allow-nan")
            X = compact(X) if issparse(X) else X
            names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
            self._frame_columns = list(names) if fitting else self._frame_columns
            return Sample(Features(dict.fromkeys(names, "number"), X, {}))
        validate_data(self, X, reset=fitting, skip_check_array=True)
        table = from_frame("X", X if hasattr(X, "columns") else pd.DataFrame(X, columns=self._frame_columns))
        if fitting:
            self._frame_columns = list(table.columns)
            text = {entry.column for entry in self._arguments([]).kernels if entry.family.reads == "text"}
            return Sample(frame_features(table, text))
        encoder = self._model.encoder
        match_columns(table, encoder.kinds, self._frame_columns, "the training data")
        return Sample(read_features(table, encoder.kinds, encoder.levels))

    def _fit(self, sample: Sample, order: Array, task: Task, class_weights: tuple[float, ...] | None = None) -> Self:
        features = sample.features
        given = self._arguments(list(sample.matrices), seeded=True, has_views=bool(features.views))
        if not sample.matrices and any(entry.family.reads == "matrix" for entry in given.kernels):
            raise InputError('an estimator reads no files: use kernels="precomputed", and pass the matrices as X.')
        names = features.names("number", "category"), features.names("text")
        columns = Columns(*names, features.views, without_diagonal=list(sample.matrices))
        kernels = KernelList(given.kernels, columns, given.normalize, given.random_state)
        spec, *others = given.model.specs(
            task,
            kernels,
            len(kernels),
            given.constraint,
            approximation=given.approximation,
            class_weights=class_weights,
        )
        if not spec.method.uses_loss:
            raise InputError("an estimator is a kernel machine, and cannot wrap this method.")
        if others:
            raise InputError("an estimator takes one loss and one C. Use C={'cv': [...]}, or GridSearchCV.")
        for text in given.model.idle_options(task):
            warnings.warn(text, stacklevel=3)
        budget = given.solver.budget()
        check_model(spec, (len(sample), len(columns.features)), given.solver, budget, sample.weights is not None)
        workspace = Workspace(sample, task, Solver(given.solver), budget, (given.random_state, 1))
        if spec.C == "auto" and given.model.C is None and not spec.can_estimate_C:  # nothing is tuned unasked
            spec = replace(spec, C=spec.loss.cost_unit(workspace.deviation))
        try:
            with budget.linear_algebra(len(sample)):
                fitted = fit(spec, workspace)
        except MemoryError as error:
            error.add_note(f"Lower `memory`, which allowed {budget.memory / 1e9:.3g} GB for kernel values.")
            raise
        if fitted.status == "not_separable":
            raise InputError(f"no hard margin separates the data: {fitted.message}. Use a soft loss.")
        if fitted.status != "ok":
            warnings.warn(fitted.message, ConvergenceWarning, stacklevel=3)
        elif fitted.rounding_decides or fitted.remark:
            warnings.warn(fitted.message, stacklevel=3)
        for text in fitted.predictor.preprocessor.warnings:
            warnings.warn(text, stacklevel=3)
        self._model, self._budget = fitted.predictor, budget
        self._describe(fitted, order[fitted.rows])
        return self

    def _describe(self, fit: Fit, order: Array) -> None:
        """Set the fitted attributes. `order` is the place in X of each training row."""
        figures, parts = fit.figures(), fit.weights()
        names, weights = parts[0][0], [values for _, values in parts]
        if any(others != names for others, _ in parts):  # each class built its own kernels
            tables = [dict(zip(*part, strict=True)) for part in parts]
            names = list(dict.fromkeys(name for table in tables for name in table))
            weights = [[table.get(name, 0.0) for name in names] for table in tables]
        self.kernel_names_, self.weights_ = names, np.array(weights[0] if len(weights) == 1 else weights)
        self.objective_, self.gap_, self.aKa_, self.C_ = (
            figures[key] for key in ("objective", "gap", "aKa", "C_chosen")
        )
        self.status_, self.kernel_queries_, self.chosen_ = fit.status, fit.queries, fit.chosen
        first, *others = (machine.solution.coefficients for machine in fit.machines)
        V = np.vstack([first, *others]) if others else first
        support = np.flatnonzero(V.any(axis=0))
        support = support[np.argsort(order[support])]
        self.support_ = order[support]
        self.dual_coef_ = V if np.array_equal(support, np.arange(V.shape[1])) else V[:, support]
        if fit.spec.task.has_many_targets:
            self.weights_ = np.array(np.broadcast_to(fit.thetas, (len(V), len(names))))
            self.C_ = self.C_ if fit.machines[0].costs is None else fit.machines[0].costs
        self.intercept_ = np.concatenate([machine.solution.intercepts for machine in fit.machines])

    def _predictions(self, X: Any) -> Predictions:
        check_is_fitted(self)
        return self._model.predict(self._sample(X, fitting=False), self._budget)


def _group_codes(groups: Any) -> Array:
    codes = pd.factorize(column_or_1d(groups), sort=True)[0]
    if codes.min() < 0:
        raise InputError(f"groups is missing in row {codes.argmin()}. Give every row a group.")
    return codes


def _row_weights(given: Any, n: int) -> Array:
    values = np.full(n, given) if isinstance(given, Real) else given
    weights = check_array(values, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n,):
        raise InputError(f"sample_weight has the shape {weights.shape}. Give one number for each of the {n:,} rows.")
    if weights.min() < 0 or not weights.any():
        raise InputError("no sample_weight may be negative, and some weight must be above zero.")
    return weights
