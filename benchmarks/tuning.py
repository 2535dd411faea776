"""What tuning costs, and a whole tuned study beside the same study as a scikit-learn script. One thread.

python -m benchmarks.tuning [tuned] [choice] [fallback] [linear] [study]
"""

import logging
import tempfile
import warnings
from functools import partial
from logging.handlers import BufferingHandler
from statistics import geometric_mean

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.common import heading, load, random_kernels, row, run_named, timed
from mklrun import MKLClassifier, MKLRegressor, load_run, run_study
from mklrun.resampling.cross_validation import CrossValidation

STARTER = ["linear", {"type": "polynomial", "degree": 2}, {"type": "rbf", "multiplier": [0.25, 1, 4]}]
CASES = [
    ("magic04", 300, 5, "hinge"),
    ("magic04", 2000, 5, "hinge"),
    ("magic04", 2000, 64, "hinge"),
    ("spambase", 2000, 5, "hinge"),
    ("spambase", 2000, 64, "hinge"),
    ("abalone", 1500, 5, "squared"),
]


def estimator(d, m, loss, constraint, C):
    kind = MKLRegressor if loss == "squared" else MKLClassifier
    return kind(STARTER if m == 5 else random_kernels(m, d), constraint, loss=loss, C=C, threads=1)


def tuned():
    """The single fit is at the C that the tuned one chose."""
    heading("θ", "data", "n", "m", "loss", "tuned, s", "single, s", "in single fits", "C")
    for constraint in ("uniform", "simplex"):
        ratios = []
        for name, n, m, loss in CASES:
            name, X, y = load(name, n)
            model = estimator(X.shape[1], m, loss, constraint, "auto")
            seconds, _ = timed(lambda: model.fit(X, y))  # noqa: B023
            single, _ = timed(lambda: model.set_params(C=model.C_).fit(X, y), 1.0)  # noqa: B023
            ratios.append(seconds / single)
            row(constraint, name, n, m, loss, seconds, single, ratios[-1], model.C_)
        row(constraint, "geometric mean", *[""] * 5, geometric_mean(ratios), "")


def choice():
    """The same search with no value of C left early, on 600 training rows and the rest as test rows."""
    heading("data", "draws", "same C", "test error or MSE", "the full grid's")
    racing = CrossValidation.beaten

    def nobody(self, rows, scores):
        return np.zeros(len(scores), dtype=bool)

    for name, loss in [
        *((name, "hinge") for name in ("magic04", "spambase")),
        ("abalone", "squared"),
        ("friedman", "squared"),
    ]:
        found = []
        for seed in range(15):
            name, X, y = load(name, 3000, seed)
            for rule in (nobody, racing):
                CrossValidation.beaten = rule
                model = estimator(X.shape[1], 5, loss, ("uniform", "simplex")[seed % 2], "auto").fit(X[:600], y[:600])
                misses = model.predict(X[600:]) - y[600:]
                found.append((model.C_, np.mean(misses**2 if loss == "squared" else misses != 0)))
        full, ours = np.array(found[::2]), np.array(found[1::2])
        row(
            name,
            len(ours),
            int((full[:, 0] == ours[:, 0]).sum()),
            *(f"{part[:, 1].mean():.4f}" for part in (ours, full)),
        )


def fallback():
    """An RBF kernel on each feature of australian, whose binary ones give J kinks. The fits of one tuning, by route."""
    handler, log = BufferingHandler(10_000), logging.getLogger("mklrun.solvers.dispatch")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    for seed in range(5):
        MKLClassifier([{"type": "rbf", "features": "each"}], C="auto", threads=1).fit(
            *load("australian", 550, seed)[1:]
        )
    log.setLevel(logging.NOTSET)
    fits = pd.DataFrame([(record.args[5], record.args[-1]) for record in handler.buffer], columns=["route", "seconds"])
    heading("route", "fits", "median seconds")
    for route, seconds in fits.groupby("route")["seconds"]:
        row(route, len(seconds), seconds.median())


def linear():
    """The baseline on 48 rows of 9,000 features that share five factors. Both sides try 9 strengths on 5 folds."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(48, 5))
    X = factors @ rng.normal(size=(5, 9000)) + rng.normal(size=(48, 9000))
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), factors[:, 0] + 0.5 * rng.normal(size=48) > 0
    least = 1 / np.abs(X.T @ (y - y.mean())).max()  # the C at which liblinear's first weight leaves 0
    lasso = LogisticRegression(l1_ratio=1, solver="liblinear")
    theirs, _ = timed(lambda: GridSearchCV(lasso, {"C": least / np.geomspace(0.8, 0.002, 9)}).fit(X, y))
    study = {
        "datasets": [{"name": "wide", "frame": pd.DataFrame(X).add_prefix("x").assign(label=y)}],
        "kernels": ["linear"],
    }
    study |= {
        "constraints": ["uniform"],
        "baselines": ["linear"],
        "split": {"test_fraction": 0},
        "bounds": {"include": []},
    }
    ours = min(run_study(study, jobs=1)["seconds"].iloc[-1] for _ in range(3))
    heading("the `linear` baseline, s", "liblinear's cross-validation, s", "ratio")
    row(ours, theirs, ours / theirs)


def study(sizes=(300, 2000, 10_000)):
    """The study that `init` writes, of magic04. The script has no `evidence`, bounds or report."""
    heading("rows", "study", "seconds", "mean test error")
    for n in sizes:
        _, X, y = load("magic04", n)
        data = {"name": "magic", "frame": pd.DataFrame(X).add_prefix("x").assign(label=y.astype(int))}
        alike = {"datasets": [data], "kernels": STARTER, "split": {"repeats": 5 if n <= 2000 else 1}}
        alike |= {"constraints": ["uniform", "simplex", {"type": "lp", "p": 2}], "solver": {"threads": 1}}
        whole = alike | {"constraints": [*alike["constraints"], *["evidence"] * (n <= 2000)]}
        with tempfile.TemporaryDirectory() as folder:
            seconds, results = timed(partial(run_study, whole, out=folder, jobs=1), 1e-9)
            row(n, "as `init` writes it", seconds, results["test_error"].mean())
            parts = load_run(folder).splits.astype({"id": int}).groupby(["split", "part"])["id"].apply(np.array)
        seconds, results = timed(partial(run_study, alike | {"bounds": {"include": []}}, jobs=1), 1e-9)
        row(n, "what the script does", seconds, results["test_error"].mean())
        if n <= 2000:
            splits = [(parts[split, "train"], parts[split, "test"]) for split in parts.index.levels[0]]
            row(n, "the script", *timed(partial(peers.tuned_study, X, y, splits), 1e-9))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        estimator(10, 5, "hinge", "simplex", 1).fit(*load("magic04", 300)[1:])  # compiling is not timed
        run_named([tuned, choice, fallback, linear, study])
