"""Thousands of targets, each with its own weights: `evidence` beside himalaya's random search, on one thread.

python -m benchmarks.many_targets [peer] [growth] [study]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import r2_score
from threadpoolctl import threadpool_limits

from benchmarks.common import heading, in_fresh_process, row, run_named
from mklrun import MKLRegressor

TRAIN, TEST, TARGETS = 1000, 300, 10_000
WIDTHS = (20, 100, 300, 1000)  # of the four views
RUNS = 10  # of consecutive rows
SEARCH = {"n_iter": 20, "alphas": np.logspace(-3, 4.5, 16), "n_targets_batch": 2000, "progress_bar": False}


def smoothed(X, rho):
    """Each column as an autoregressive series of variance 1, which starts again in every run."""
    for i in range(1, len(X)):
        if i % (TRAIN // RUNS):
            X[i] = rho * X[i - 1] + np.sqrt(1 - rho**2) * X[i]
    return X


def draw(kind, targets, seed=0):
    """Four views and the targets. A third are noise, and the others have up to 70% signal, split at random."""
    rng, n = np.random.default_rng(seed), TRAIN + TEST
    views = [smoothed(rng.normal(size=(n, width)), 0.8 * (kind == "runs")) for width in WIDTHS]
    shares = rng.dirichlet(np.full(len(WIDTHS), 0.5), targets) * rng.uniform(-0.35, 0.7, (targets, 1)).clip(0)
    Y = rng.standard_t(3, (n, targets)) / np.sqrt(3) if kind == "misfit" else rng.normal(size=(n, targets))
    Y = smoothed(Y, 0.8) if kind == "runs" else Y
    Y *= np.sqrt(1 - shares.sum(axis=1)) * (np.exp(views[0][:, :1] / 2 - 0.25) if kind == "misfit" else 1)
    for X, share in zip(views, shares.T, strict=True):
        for block in np.array_split(np.arange(targets), max(1, targets // 5000)):
            weights = rng.normal(size=(X.shape[1], len(block)))
            if kind == "misfit":  # few features matter, and through a saturating response
                weights *= rng.random(weights.shape) < 5 / X.shape[1]
            signal = X @ (weights / np.maximum(np.linalg.norm(weights, axis=0), 1e-9))
            Y[:, block] += (np.tanh(2 * signal) / 0.8 if kind == "misfit" else signal) * np.sqrt(share[block])
    return np.array([X @ X[:TRAIN].T / X.shape[1] for X in views]), Y[:TRAIN], Y[TRAIN:]


def ours(Ks, Y):
    model = MKLRegressor(
        "precomputed", "evidence", intercept=False, threads=1, check_kernels=False
    )  # nor has the peer one
    return model.fit(list(Ks[:, :TRAIN]), Y).predict(list(Ks[:, TRAIN:]))


def himalaya(Ks, Y):
    """In single precision, as its tutorials advise. Its five folds are consecutive rows, and so whole runs."""
    from himalaya.kernel_ridge import MultipleKernelRidgeCV

    Ks, model = Ks.astype(np.float32), MultipleKernelRidgeCV("precomputed", solver_params=SEARCH, cv=5, random_state=0)
    return model.fit(Ks[:, :TRAIN], Y.astype(np.float32)).predict(Ks[:, TRAIN:])


def timed(predict, *arguments):
    began = time.process_time()
    with threadpool_limits(1):
        return predict(*arguments), time.process_time() - began


def peer():
    heading("data", "solver", "seconds", "mean test R²")
    for kind in ("model", "misfit", "runs"):
        Ks, Y, truth = draw(kind, TARGETS)
        for name, predict in {"evidence": ours, "himalaya": himalaya}.items():
            predicted, seconds = timed(predict, Ks, Y)
            row(kind, name, seconds, f"{r2_score(truth, predicted):.4f}")


def one_size(targets):
    Ks, Y, _ = draw("model", targets)
    return {"seconds": timed(ours, Ks, Y)[1]}


def growth():
    heading("targets", "seconds", "peak GB, with the data")
    for targets in (TARGETS, 10 * TARGETS):
        row(targets, *in_fresh_process("benchmarks.many_targets", "one_size", targets=targets).values())


def study():
    """A whole `mklrun fit` of one split, with its files."""
    heading("targets", "seconds", "peak GB", "largest JSON, kB", "page, kB")
    for targets in (TARGETS, 10 * TARGETS):
        with tempfile.TemporaryDirectory() as scratch:
            folder, (Ks, Y, _) = Path(scratch), draw("model", targets)
            np.save(folder / "K.npy", Ks[:, :TRAIN])
            np.save(folder / "Y.npy", Y)
            del Y, _
            (folder / "study.yaml").write_text(
                "datasets: [{labels: Y.npy, label: {pattern: '*'}}]\nkernels: [{type: precomputed, path: K.npy}]\n"
                "constraints: [evidence]\nsplit: {repeats: 1}\nimportance: none\n"
            )
            began = time.perf_counter()
            command = [sys.executable, "-m", "mklrun", "fit", "study.yaml", "--out", "run", "--quiet"]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
            json, page = (max(path.stat().st_size for path in folder.rglob(kind)) for kind in ("*.json", "*.html"))
            row(targets, seconds, peak, json / 1e3, page / 1e3)


if __name__ == "__main__":
    run_named([peer, growth, study])
