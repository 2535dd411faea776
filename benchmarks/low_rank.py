"""Linear kernels on groups of features, beside solvers of the same problem that are told its λ. One thread."""

from statistics import geometric_mean
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import heading, row, run_named, timed
from mklrun import MKLClassifier, MKLRegressor

SMOOTH = [
    ("squared", 300, 20_000, 50, 0.05),
    ("squared", 2000, 5000, 10, 0.03),
    ("squared", 20_000, 1000, 10, 0.003),
    ("squared_hinge", 300, 20_000, 1, 0.3),
    ("squared_hinge", 2000, 5000, 1, 0.1),
]


def draw(n: int, d: int, classes: bool) -> tuple[np.ndarray, np.ndarray]:
    """Standardised features with one shared factor. The first 40 make the target."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) + 0.5 * rng.normal(size=(n, 1))
    X = np.asfortranarray((X - X.mean(axis=0)) / X.std(axis=0))
    y = X[:, :40] @ rng.normal(size=40) / 6 + 0.5 * rng.normal(size=n)
    return X, np.sign(y) if classes else y


def estimator(loss: str, d: int, group: int, C: Any) -> Any:
    kernels: list[Any] = [{"type": "linear", "features": "each"}]
    if group > 1:
        kernels = [{"type": "linear", "features": list(range(j, j + group))} for j in range(0, d, group)]
    kind = MKLRegressor if loss == "squared" else MKLClassifier
    return kind(kernels, loss=loss, C=C, intercept=False, normalize="none", threads=1)


def peer(loss: str, X: np.ndarray, y: np.ndarray, group: int, C: float, strength: float) -> tuple[float, float]:
    """Its time, and our objective at its w."""
    from celer import GroupLasso
    from sklearn.svm import LinearSVC

    if loss == "squared":
        model = GroupLasso(group, alpha=strength / (C * len(y)), tol=1e-8, fit_intercept=False)
    else:
        model = LinearSVC(penalty="l1", C=C / (2 * strength), tol=1e-5, fit_intercept=False, max_iter=10_000)
    seconds, fitted = timed(lambda: model.fit(X, y))
    w = fitted.coef_.ravel()
    residuals = y - X @ w if loss == "squared" else np.maximum(0, 1 - y * (X @ w))
    return seconds, (np.linalg.norm(w.reshape(-1, group), axis=1).sum() ** 2 + C * residuals @ residuals) / 2


def smooth() -> None:
    ratios = []
    for loss, n, d, group, C in SMOOTH:
        X, y = draw(n, d, loss != "squared")
        elapsed, model = timed(lambda: estimator(loss, d, group, C).fit(X, y))  # noqa: B023
        theirs, objective = peer(loss, X, y, group, C, model.aKa_**0.5)
        ratios.append(theirs / elapsed)
        work = f"{loss}, n={n}, d={d}, groups of {group}, {np.count_nonzero(model.weights_)} used"
        excess = f"J is {objective / model.objective_ - 1:.0e} higher"
        row(work, elapsed, f"{model.gap_:.0e}", theirs, excess, f"{ratios[-1]:.2f}×")
    row("geometric mean", *[""] * 4, f"{geometric_mean(ratios):.2f}×")


def hinge() -> None:
    for _, n, d, group, C in SMOOTH[3:]:
        X, y = draw(n, d, True)
        (elapsed, model), (theirs, squared) = (
            timed(lambda: estimator(loss, d, group, C).fit(X, y))  # noqa: B023
            for loss in ("hinge", "squared_hinge")
        )
        work = f"hinge, n={n}, d={d}; our squared hinge"
        row(work, elapsed, f"{model.gap_:.0e}", theirs, f"{squared.gap_:.0e}", f"{theirs / elapsed:.2f}×")


def large_C() -> None:
    """Rows that can be fitted exactly, where C is far above every α."""
    for n, d in ((200, 5000), (250, 2000), (220, 20_000), (400, 5000)):
        X, y = draw(n, d, True)
        (elapsed, model), (usual, _) = (timed(lambda: estimator("hinge", d, 1, C).fit(X, y)) for C in (1000, 1))  # noqa: B023
        row(f"hinge, n={n}, d={d}, C=1000; C=1", elapsed, f"{model.gap_:.0e}", usual, "", f"{usual / elapsed:.2f}×")


def celer_cv(X: np.ndarray, y: np.ndarray, alphas: list[float]) -> Any:
    """What celer's GroupLassoCV does, at its default tolerance. The class itself fails on scikit-learn 1.9."""
    from celer import GroupLasso, celer_path
    from sklearn.model_selection import KFold

    errors, alphas = 0, sorted(alphas, reverse=True)
    for train, test in KFold(5).split(X):
        W = celer_path(np.asfortranarray(X[train]), y[train], "grouplasso", alphas=alphas, groups=50, tol=1e-4)[1]
        errors += ((X[test] @ W - y[test, None]) ** 2).sum(axis=0)
    return GroupLasso(50, alpha=alphas[np.argmin(errors)], tol=1e-4, fit_intercept=False).fit(X, y)


def path() -> None:
    """The peer's 20 strengths are those that our 20 values of C give on all rows."""
    (X, y), costs = draw(300, 20_000, False), np.geomspace(1e-4, 0.1, 20).tolist()
    alphas = [estimator("squared", 20_000, 50, C).fit(X, y).aKa_ ** 0.5 / (C * len(y)) for C in costs]
    elapsed, model = timed(lambda: estimator("squared", 20_000, 50, {"cv": costs}).fit(X, y))
    theirs, _ = timed(lambda: celer_cv(X, y, alphas))
    row("20 values of C, 5 folds; celer", elapsed, f"{model.gap_:.0e}", theirs, "tol=1e-4", f"{theirs / elapsed:.2f}×")


if __name__ == "__main__":
    estimator("hinge", 50, 1, 1).fit(*draw(300, 50, True))  # compiling is not timed
    heading("work; peer", "ours, s", "gap", "peer, s", "peer's accuracy", "speed-up")
    with threadpool_limits(1):
        run_named([smooth, hinge, large_C, path])
