"""The scikit-learn face of the same solvers."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length

from mklrun.base import Array, InputError
from mklrun.estimators.base import BaseMKL
from mklrun.estimators.given_labels import as_classes, as_quantities, as_survival
from mklrun.problems.losses import LOSSES
from mklrun.tasks.classification import Classification, for_each_class
from mklrun.tasks.concordance import concordance
from mklrun.tasks.labels import target_size_fault
from mklrun.tasks.many_targets import ManyTargets, size_fault
from mklrun.tasks.regression import Regression
from mklrun.tasks.survival import Survival

Kernels = Any  # see the docstrings
Seed = int | np.random.RandomState | np.random.Generator | None


class MKLClassifier(ClassifierMixin, BaseMKL):
    """A support vector machine that learns its kernel weights. More than two classes are each set against the rest.

    Parameters
    ----------
    kernels : list, default: a linear kernel and RBF kernels of three widths, or a linear and an RBF one for each view
        The base kernels. Each is a name or a dict as under `kernels` in a config, a function ``f(X, Z)`` that returns
        a matrix, a kernel of ``sklearn.gaussian_process``, or an instance of ``mklrun.extend.Kernel``. Any of the last
        three can be the ``"type"`` of a dict with ``"features"``. With ``"precomputed"``, X holds the matrices.
    constraint : str or dict, default="simplex"
        The set of kernel weights θ, or another method, as under `constraints` in a config.
    C : float, dict or "auto", default=1.0
        The weight of the loss.
        Like any number in `kernels` and `constraint`, it can be ``{"cv": [values]}``: all such numbers are then tuned
        together by cross-validation inside `fit`. "auto" tunes it on a grid that follows the problem's scale.
    reg_lambda : float or dict, optional
        λ in (1/n) Σ loss + λ‖f‖². It replaces C.
    loss : {"hinge", "squared_hinge", "hard_margin", "logistic"}, default="hinge"
        What a small or negative margin costs.
    probability : bool, default=False
        Whether to fit `predict_proba` by cross-validation inside `fit`. The logistic loss has it without.
    intercept : bool, default=True
        Whether the predictor has a constant term.
    class_weight : "balanced" or dict, optional
        It multiplies C, and the errors that tuning counts, for each class.
    multiclass : {"shared", "per_class"}, default="shared"
        Whether more than two classes share one θ.
    normalize : {"variance", "trace", "diagonal", "none"}, optional
        How each kernel, precomputed or not, is scaled on the training rows. By default "variance".
    approximation : dict, optional
        A Nyström approximation, such as ``{"rank": 200}``.
    backend : {"auto", "newton", "cvxopt", "silp"}, default="auto"
        The solver.
    tol : float, default=1e-6
        The relative duality gap at which a fit has converged.
    memory : int or str, optional
        The budget for kernel values, such as "2GB".
    threads : int, optional
        By default, one for each core.
    time_limit : float, optional
        In seconds.
    node_limit : int, default=2000
        The size of the search tree for ``"subset"``.
    check_kernels : bool, default=True
        Whether precomputed matrices are checked for symmetry and definiteness.
    random_state : int, RandomState or Generator, default=0
        It draws random kernels, folds and landmarks. None is 0.

    Attributes
    ----------
    weights_ : ndarray of shape (m,), or (classes, m) under "per_class"
        The kernel weights θ.
    kernel_names_ : list of str
        The kernels that they belong to.
    chosen_ : dict
        What cross-validation picked.
    C_ : float or None
        The C of the fit.
    objective_, gap_ : float
        The optimal value, and the relative duality gap that proves it. A local method has no gap.
    aKa_ : float
        The predictor's squared norm, αᵀK_θα.
    status_ : {"ok", "not_converged"}
        The second comes with a ConvergenceWarning.
    support_ : ndarray of shape (support vectors,)
        Their positions in X.
    dual_coef_, intercept_ : ndarrays of shapes (outputs, support vectors) and (outputs,)
        α∘y and b: of the second of two classes, or of each of more.
    classes_ : ndarray
        The classes, in the order of the scores.
    kernel_queries_ : int
        How many entries of the base kernels the fit evaluated.
    """

    def __init__(
        self,
        kernels: Kernels = None,
        constraint: str | Mapping[str, Any] = "simplex",
        *,
        C: float | str | Mapping[str, Any] = 1.0,
        reg_lambda: float | Mapping[str, Any] | None = None,
        loss: str = "hinge",
        probability: bool = False,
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
        random_state: Seed = 0,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit on X of shape (n, d), on a list or dict of such views, or on m matrices of shape (n, n).

        A weight of 2 is a row twice, and 0 drops it. Cross-validation inside the fit keeps each of the `groups` whole.
        """
        sample, order = self._weighted_rows(X, y, as_classes, sample_weight, groups)
        y = np.asarray(sample.y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y holds one class, and a classifier needs two.")
        sample, task = replace(sample, y=codes), Classification(list(map(str, self.classes_)))
        if not isinstance(self.class_weight, Mapping):
            return self._fit(sample, order, task)
        if not all(isinstance(weight, Real) and 0 < float(weight) < np.inf for weight in self.class_weight.values()):
            raise InputError("each value of class_weight must be a positive number.")
        weights = compute_class_weight(dict(self.class_weight), classes=self.classes_, y=y)
        return self._fit(sample, order, task, tuple(weights))

    def _has_probabilities(self) -> bool:
        if self.probability or any(loss.log_odds and name == self.loss for name, loss in LOSSES.items()):
            return True
        raise AttributeError('predict_proba needs probability=True, or loss="logistic".')

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Probabilities of shape (n, classes)."""
        probabilities = self._predictions(X).probabilities
        if probabilities is None:
            raise NotFittedError("the model was fitted without probabilities. Fit it again.")
        return for_each_class(probabilities).T

    def decision_function(self, X: Any) -> Array:
        """Scores of shape (n,), positive for the second of two classes, or else (n, classes)."""
        scores = self._predictions(X).scores
        return scores[0] if len(scores) == 1 else scores.T

    def predict(self, X: Any) -> Array:
        """Predictions of shape (n,). Precomputed matrices are of new rows by training rows."""
        codes = self._predictions(X).y
        return self.classes_[codes]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. As in `fit`, rows are paired by position, and indexes that disagree are refused."""
        self._check_indexes(X, y, sample_weight)
        return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))


class MKLRegressor(RegressorMixin, BaseMKL):
    """Kernel ridge or support vector regression that learns its kernel weights.

    Parameters
    ----------
    kernels : list, default: a linear kernel and RBF kernels of three widths, or a linear and an RBF one for each view
        The base kernels. Each is a name or a dict as under `kernels` in a config, a function ``f(X, Z)`` that returns
        a matrix, a kernel of ``sklearn.gaussian_process``, or an instance of ``mklrun.extend.Kernel``. Any of the last
        three can be the ``"type"`` of a dict with ``"features"``. With ``"precomputed"``, X holds the matrices.
    constraint : str or dict, default="simplex"
        The set of kernel weights θ, or another method, as under `constraints` in a config.
    C : float, dict or "auto", optional
        The weight of the loss: by default 1, times the standard deviation of y under "epsilon_insensitive".
        Like any number in `kernels` and `constraint`, it can be ``{"cv": [values]}``: all such numbers are then tuned
        together by cross-validation inside `fit`. "auto" tunes it on a grid that follows the problem's scale.
    reg_lambda : float or dict, optional
        λ in (1/n) Σ loss + λ‖f‖². It replaces C.
    loss : {"squared", "epsilon_insensitive"}, default="squared"
        What a residual costs.
    epsilon : float, dict or "auto", default="auto"
        The size of a residual that "epsilon_insensitive" ignores, in the units of y. "auto" is 0.1 of its deviation.
    targets : {"per_target", "shared"}, default="per_target"
        Whether each column of a 2-D y has its own θ and C. For more than a few, use ``constraint="evidence"``.
    intercept : bool, default=True
        Whether the predictor has a constant term.
    normalize : {"variance", "trace", "diagonal", "none"}, optional
        How each kernel, precomputed or not, is scaled on the training rows. By default "variance".
    approximation : dict, optional
        A Nyström approximation, such as ``{"rank": 200}``.
    backend : {"auto", "newton", "cvxopt", "silp"}, default="auto"
        The solver.
    tol : float, default=1e-6
        The relative duality gap at which a fit has converged.
    memory : int or str, optional
        The budget for kernel values, such as "2GB".
    threads : int, optional
        By default, one for each core.
    time_limit : float, optional
        In seconds.
    node_limit : int, default=2000
        The size of the search tree for ``"subset"``.
    check_kernels : bool, default=True
        Whether precomputed matrices are checked for symmetry and definiteness.
    random_state : int, RandomState or Generator, default=0
        It draws random kernels, folds and landmarks. None is 0.

    Attributes
    ----------
    weights_ : ndarray of shape (m,), or (targets, m) for a 2-D y
        The kernel weights θ.
    kernel_names_ : list of str
        The kernels that they belong to.
    chosen_ : dict
        What cross-validation picked.
    C_ : float, or ndarray of shape (targets,) under "per_target"
        The C of the fit.
    objective_, gap_ : float
        The optimal value, and the relative duality gap that proves it. A local method has no gap.
    aKa_ : float
        The predictor's squared norm, αᵀK_θα.
    status_ : {"ok", "not_converged"}
        The second comes with a ConvergenceWarning.
    support_ : ndarray of shape (support vectors,)
        Their positions in X.
    dual_coef_, intercept_ : ndarrays of shapes (outputs, support vectors) and (outputs,)
        α and b, of each target.
    kernel_queries_ : int
        How many entries of the base kernels the fit evaluated.
    """

    def __init__(
        self,
        kernels: Kernels = None,
        constraint: str | Mapping[str, Any] = "simplex",
        *,
        C: float | str | Mapping[str, Any] | None = None,
        reg_lambda: float | Mapping[str, Any] | None = None,
        loss: str = "squared",
        epsilon: float | str | Mapping[str, Any] = "auto",
        targets: str = "per_target",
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
        random_state: Seed = 0,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit on X of shape (n, d), on a list or dict of such views, or on m matrices of shape (n, n).

        A weight of 2 is a row twice, and 0 drops it. Cross-validation inside the fit keeps each of the `groups` whole.
        """
        read = partial(as_quantities, takes_many=self.loss == "squared")
        sample, order = self._weighted_rows(X, y, read, sample_weight, groups)
        y = np.asarray(sample.y)
        names = [f"y{j}" for j in range(y.shape[1])] if y.ndim == 2 else []
        if fault := size_fault(y, names) if names else target_size_fault(y):
            raise InputError(f"y: {fault}")
        return self._fit(sample, order, ManyTargets(names=names) if names else Regression())

    def predict(self, X: Any) -> Array:
        """Predictions of shape (n,), or (n, targets). Precomputed matrices are of new rows by training rows."""
        return self._predictions(X).y

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.loss == "squared"
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². As in `fit`, rows are paired by position, and indexes that disagree are refused."""
        self._check_indexes(X, y, sample_weight)
        return float(r2_score(y, self.predict(X), sample_weight=sample_weight))


class MKLSurvival(BaseMKL):
    """Cox's proportional hazards model on a kernel whose weights it learns. Ties follow Breslow's rule.

    Every parameter but `C` is as for `MKLRegressor`.

    Parameters
    ----------
    C : float, dict or "auto", default="auto"
        The weight of the loss. "auto" tunes it by the concordance inside `fit`, and ``{"cv": [values]}`` among those.

    Attributes
    ----------
    weights_ : ndarray of shape (m,)
        The kernel weights θ. The other attributes are those of `MKLRegressor` too.
    """

    def __init__(
        self,
        kernels: Kernels = None,
        constraint: str | Mapping[str, Any] = "simplex",
        *,
        C: float | str | Mapping[str, Any] = "auto",
        reg_lambda: float | Mapping[str, Any] | None = None,
        normalize: str | None = None,
        approximation: Mapping[str, Any] | None = None,
        backend: str = "auto",
        tol: float = 1e-6,
        memory: int | str | None = None,
        threads: int | None = None,
        time_limit: float | None = None,
        node_limit: int = 2000,
        check_kernels: bool = True,
        random_state: Seed = 0,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit on X as the other estimators take it. y has an event and a time for each row, in either order.

        It is a structured array, as in scikit-survival, or a DataFrame of two columns. An event is True or 1.
        """
        sample, order = self._weighted_rows(X, y, as_survival, sample_weight, groups)
        if fault := Survival().fault(np.asarray(sample.y)):
            raise InputError(f"y: {fault}")
        return self._fit(sample, order, Survival())

    def predict(self, X: Any) -> Array:
        """Risks of shape (n,): the log of each row's hazard over that of the mean training row. Higher is sooner."""
        return self._predictions(X).y

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance. It is NaN if no row is followed beyond another's event."""
        self._check_indexes(X, y, sample_weight)
        y, risks = as_survival(y), self.predict(X)
        check_consistent_length(y, risks, sample_weight)
        share = concordance(y, risks, None if sample_weight is None else np.asarray(sample_weight, dtype=float))
        return np.nan if share is None else share
