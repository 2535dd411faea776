"""configs/survival.yaml beside scikit-survival's models, on the same splits and one thread.

python -m benchmarks.survival [files] [ridge] [study]

`files` writes the study's data to $MKLRUN_DATA/survival, from the copies that scikit-survival ships.
"""

import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv import datasets
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.svm import FastKernelSurvivalSVM
from threadpoolctl import threadpool_limits

from benchmarks.common import heading, row, run_named
from mklrun import MKLSurvival, load_run, run_study

SETS = {"gse7390": datasets.load_breast_cancer, "gbsg2": datasets.load_gbsg2}


def files():
    (folder := Path(os.environ["MKLRUN_DATA"], "survival")).mkdir(parents=True, exist_ok=True)
    for name, load in SETS.items():
        X, y = load()
        outcome = pd.DataFrame(y).set_axis(["event", "time"], axis=1).astype({"event": int})
        genes = X.filter(regex=r"^X\d")
        parts = {"-genes": genes, "-clinical": X.drop(columns=genes.columns), "-outcome": outcome}
        for part, table in parts.items() if genes.size else [("", X.join(outcome))]:
            table.to_csv(folder / f"{name}{part}.csv", index_label="id")


def encoded(name):
    X, y = SETS[name]()
    return pd.get_dummies(X, dtype=float).to_numpy(), y


def ridge():
    """A linear kernel at C is its ridge Cox model at alpha = 1/C."""
    heading("data", "C", "largest difference in risk", "difference in concordance")
    for name in SETS:
        X, y = encoded(name)
        X = StandardScaler().fit_transform(X)
        for C in (0.01, 1.0):
            ours = MKLSurvival(["linear"], "sum", C=C, normalize="none", tol=1e-10).fit(X, y)
            theirs = CoxPHSurvivalAnalysis(alpha=1 / C, tol=1e-14).fit(X, y)
            apart = np.abs(ours.predict(X) - theirs.predict(X)).max()
            row(name, C, float(apart), abs(ours.score(X, y) - theirs.score(X, y)))


def peers():
    def tuned(model, alphas):
        folds = KFold(5, shuffle=True, random_state=0)
        return make_pipeline(StandardScaler(), GridSearchCV(model, {"alpha": alphas}, cv=folds))

    return {
        "ridge Cox": tuned(CoxPHSurvivalAnalysis(), np.logspace(-1, 4, 6)),
        "kernel survival SVM": tuned(FastKernelSurvivalSVM(kernel="rbf", random_state=0), np.logspace(-4, 1, 6)),
        "survival forest": RandomSurvivalForest(500, random_state=0),
    }


def study():
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        run_study("configs/survival.yaml", out="results/survival", jobs=1, force=True)
        run = load_run("results/survival")
        heading("data", "method", "C-index", "s.d.", "seconds for a tuned fit")
        for (name, method), cells in run.results.groupby(["dataset", "constraint"], sort=False):
            row(name, method, cells["c_index"].mean(), cells["c_index"].std(), cells["seconds"].mean())
        for name, splits in run.splits.groupby("dataset", sort=False):
            X, y = encoded(name)
            for title, model in peers().items():
                if (name, title) == ("gbsg2", "kernel survival SVM"):  # one fit takes 20 s, and tuning needs 30
                    continue
                scores, began = [], time.perf_counter()
                for _, rows in splits.groupby("split"):
                    train, test = (rows.loc[rows["part"] == part, "id"].to_numpy(int) for part in ("train", "test"))
                    risks = model.fit(X[train], y[train]).predict(X[test])
                    scores.append(concordance_index_censored(*(y[test][f] for f in y.dtype.names), risks)[0])
                seconds = (time.perf_counter() - began) / len(scores)
                row(name, title, float(np.mean(scores)), float(np.std(scores, ddof=1)), seconds)


if __name__ == "__main__":
    run_named([files, ridge, study])
