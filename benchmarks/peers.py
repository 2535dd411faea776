"""What mklrun is measured against, each as a skilled user would write it."""

import contextlib
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR


def matrices(kernels: list[dict[str, Any]], X: np.ndarray, Z: np.ndarray | None = None) -> np.ndarray:
    Ks = np.empty((len(kernels), len(X), len(X if Z is None else Z)))
    for K, kernel in zip(Ks, kernels, strict=True):
        columns = kernel["features"]
        K[:] = rbf_kernel(X[:, columns], None if Z is None else Z[:, columns], gamma=kernel["gamma"])
    return Ks


def svc(K: np.ndarray, y: np.ndarray, C: float, tol: float) -> tuple[np.ndarray, float]:
    """v = α∘y from LIBSVM, and the primal objective."""
    model = SVC(kernel="precomputed", C=C, tol=tol, cache_size=1000).fit(K, y)
    v = np.zeros(len(y))
    v[model.support_] = model.dual_coef_[0]
    f = K @ v
    return v, v @ f / 2 + C * np.maximum(0, 1 - y * (f + model.intercept_[0])).sum()


def svr(K: np.ndarray, y: np.ndarray, C: float, tol: float, epsilon: float) -> tuple[np.ndarray, float]:
    model = SVR(kernel="precomputed", C=C, epsilon=epsilon, tol=tol, cache_size=1000).fit(K, y)
    v = np.zeros(len(y))
    v[model.support_] = model.dual_coef_[0]
    f = K @ v
    return v, v @ f / 2 + C * np.maximum(0, np.abs(y - f - model.intercept_[0]) - epsilon).sum()


def svc_gap(K: np.ndarray, y: np.ndarray, v: np.ndarray, primal: float) -> float:
    return 1 - (y @ v - v @ K @ v / 2) / primal


def _solve(
    Ks: np.ndarray, theta: np.ndarray, y: np.ndarray, C: float, tol: float, epsilon: float | None = None
) -> tuple[float, np.ndarray, float]:
    """The dual's linear part, a and the primal objective. Both passes over the kernels are single BLAS calls."""
    K = np.tensordot(theta, Ks, 1)
    v, primal = svc(K, y, C, tol) if epsilon is None else svr(K, y, C, tol, epsilon)
    return y @ v - (epsilon or 0) * np.abs(v).sum(), (Ks.reshape(-1, len(y)) @ v).reshape(len(Ks), -1) @ v, primal


class _Closed(Exception):
    pass


def slsqp_simplex(Ks: np.ndarray, y: np.ndarray, C: float, tol: float, epsilon: float | None = None) -> float:
    """SLSQP on θ with the exact gradient. It stops at the gap, or after 15 solves that fail to improve it."""
    m, gaps, scale = len(Ks), [], []

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        total, a, primal = _solve(Ks, np.maximum(theta, 0), y, C, tol, epsilon)
        gaps.append(1 - (total - a.max() / 2) / primal)
        if gaps[-1] <= tol or (min(gaps) < 1e-4 and len(gaps) - np.argmin(gaps) > 15):
            raise _Closed
        scale.append(primal)
        return (total - theta @ a / 2) / scale[0], -a / (2 * scale[0])

    unit_sum = {"type": "eq", "fun": lambda theta: theta.sum() - 1, "jac": lambda theta: np.ones(m)}
    options = {"ftol": 1e-14, "maxiter": 300}
    try:
        minimize(
            objective,
            np.full(m, 1 / m),
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * m,
            constraints=unit_sum,
            options=options,
        )
    except _Closed:
        return min(gaps)
    return min(gaps)


def closed_form_l2(Ks: np.ndarray, y: np.ndarray, C: float, tol: float) -> float:
    """The update θ_t ∝ (θ_t² a_t)^(1/3) of Kloft et al. It stops at the gap, or when that no longer falls."""
    theta, best = np.full(len(Ks), len(Ks) ** -0.5), np.inf
    while True:
        total, a, primal = _solve(Ks, theta, y, C, tol)
        gap = 1 - (total - np.linalg.norm(a) / 2) / primal
        if gap <= tol or gap > 0.95 * best:
            return min(gap, best)
        theta, best = np.cbrt(theta**2 * a), gap
        theta /= np.linalg.norm(theta)


def running_sum_sweep(kernels: list[dict[str, Any]], X: np.ndarray, y: np.ndarray, C: float, tol: float) -> float:
    K, worst = np.zeros((len(y), len(y))), 0.0
    for kernel in kernels:
        K += rbf_kernel(X[:, kernel["features"]], gamma=kernel["gamma"])
        worst = max(worst, svc_gap(K, y, *svc(K, y, C, tol)))
    return worst


def _alternating(Ks: np.ndarray, y: np.ndarray, C: float, p: float | None) -> tuple[np.ndarray, SVC]:
    """Kloft's update around `SVC` at its defaults, until no weight moves by 0.01. With no p, the average."""
    theta = np.full(len(Ks), len(Ks) ** (-1 / (p or 1)))
    for _ in range(50):
        model = SVC(kernel="precomputed", C=C).fit(np.tensordot(theta, Ks, 1), y)
        if not p:
            break
        v = np.bincount(model.support_, model.dual_coef_[0], len(y))
        new = (theta**2 * ((Ks.reshape(-1, len(y)) @ v).reshape(len(Ks), -1) @ v)) ** (1 / (p + 1))
        new /= np.linalg.norm(new, p)
        if np.abs(new - theta).max() < 0.01:
            break
        theta = new
    return theta, model


def tuned_study(X: np.ndarray, y: np.ndarray, splits: list[tuple[np.ndarray, np.ndarray]]) -> float:
    """The mean test error of the average, L1 and L2 weights of five kernels, with C tuned in each split."""

    def error(Ks: np.ndarray, train: np.ndarray, test: np.ndarray, C: float, p: float | None) -> float:
        theta, model = _alternating(Ks[np.ix_(range(len(Ks)), train, train)], y[train], C, p)
        return np.mean(model.predict(np.tensordot(theta, Ks[np.ix_(range(len(Ks)), test, train)], 1)) != y[test])

    errors, costs = [], [0.1, 1, 10, 100]
    for train, test in splits:
        Z = StandardScaler().fit(X[train]).transform(X)
        gamma, inner = 1 / np.median(pdist(Z[train], "sqeuclidean")), Z @ Z.T
        Ks = np.array([inner, (inner + 1) ** 2, *(rbf_kernel(Z, gamma=k * gamma) for k in (0.25, 1, 4))])
        Ks /= np.array([np.diagonal(K)[train].mean() - K[np.ix_(train, train)].mean() for K in Ks])[:, None, None]
        folds = list(StratifiedKFold(5).split(train, y[train]))
        for p in (None, 1, 2):
            losses = [sum(error(Ks, train[a], train[b], C, p) for a, b in folds) for C in costs]
            errors.append(error(Ks, train, test, costs[np.argmin(losses)], p))
    return float(np.mean(errors))


def mklpy(name: str, kernels: list[dict[str, Any]], X: np.ndarray, y: np.ndarray, **options: Any) -> np.ndarray:
    """The weights that one of MKLpy's algorithms finds."""
    import torch
    from MKLpy import algorithms

    torch.set_num_threads(1)
    with contextlib.redirect_stdout(None):  # it prints as it goes
        model = getattr(algorithms, name)(**options).fit(
            list(torch.from_numpy(matrices(kernels, X))), torch.from_numpy(y)
        )
    return model.solution.weights.numpy()


def himalaya_ridge(kernels: list[dict[str, Any]], X: np.ndarray, y: np.ndarray) -> Any:
    """Random search over θ and the ridge by cross-validation, at its default of 100 draws."""
    from himalaya.kernel_ridge import MultipleKernelRidgeCV

    options = {"alphas": np.logspace(-2, 1, 4), "progress_bar": False}
    model = MultipleKernelRidgeCV(kernels="precomputed", solver_params=options, random_state=0)
    return model.fit(matrices(kernels, X), (y - y.mean())[:, None])
