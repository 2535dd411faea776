"""Do certified bounds hold as often as they claim? Each draw is a fresh sample of a known distribution.

The true error of each saved model is measured on a very large sample. A bound is rejected if a binomial test at the
level 0.001 says that it fails more often than δ.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom

from mklrun.config.load import load_study
from mklrun.data.features import Features
from mklrun.machine import Budget
from mklrun.model.sample import Sample
from mklrun.results.folder import RunFolder
from mklrun.runner.executors import Execution
from mklrun.runner.predict import read_model
from mklrun.runner.session import Observer, run_in_folder

WRONG = "the test error alone (deliberately wrong)"
D = 4


def draw(rng: np.random.Generator, n: int, regression: bool) -> tuple[np.ndarray, np.ndarray]:
    y = rng.choice([-1, 1], n)
    X = rng.normal(size=(n, D)) + 0.7 * y[:, None]
    return X, np.tanh(X[:, 0] + rng.normal(size=n)) if regression else y


def study(
    draws: int, n: int, truth_rows: int, methods: list[Any], delta: float, regression: bool = False
) -> pd.DataFrame:
    rng, certified = (
        np.random.default_rng(0),
        ["holdout", "pac_bayes", "moment_certified", "rademacher_certified", "stability"],
    )
    X, y = draw(rng, truth_rows, regression)
    everyone = Sample(Features({f"x{j + 1}": "number" for j in range(D)}, X, {}))
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, f"draw{k}.npz") for k in range(draws)]
        for path in paths:
            np.savez(path, **dict(zip("Xy", draw(rng, n, regression), strict=True)))
        config = {"datasets": [{"path": path} for path in paths], "constraints": methods, "split": {"repeats": 1}}
        config["kernels"] = [{"type": "rbf", "multiplier": [0.25, 1, 4]}]
        config["model"] = {"lambda": 0.5, "intercept": False} if regression else {"C": 0.3}
        config["bounds"] = {"include": certified, "delta": delta, "calibration": 20, "target_range": 1}
        folder = RunFolder(Path(scratch, "run"))
        run = run_in_folder(load_study(config), False, folder, Execution(jobs=1), Observer(), lambda _: None).run
        scores = (read_model(folder.path / name).scores(everyone, Budget())[0] for name in run.results["model"])
        results = run.results.assign(truth=[np.mean((f - y) ** 2 if regression else np.sign(f) != y) for f in scores])
    cell = ["dataset", "constraint"]
    claims = run.bounds[run.bounds["standing"] == "certified"].merge(results[[*cell, "truth"]], on=cell)
    claims = pd.concat([claims, results[[*cell, "truth"]].assign(bound=WRONG, value=results["test_error"])])
    claims["violated"] = claims["truth"] > claims["value"]
    columns = {"draws": ("value", "size"), "violations": ("violated", "sum"), "mean_bound": ("value", "mean")}
    table = claims.groupby(["constraint", "bound"], as_index=False).agg(**columns, true_error=("truth", "mean"))
    return table.assign(rejected=binom.sf(table["violations"] - 1, table["draws"], delta) < 1e-3)


if __name__ == "__main__":
    tables = (
        study(200, 400, 50_000, ["uniform", "simplex", "pac_bayes"], 0.05),
        study(200, 400, 50_000, ["sum"], 0.05, True),
    )
    print(pd.concat(tables).to_string(index=False, float_format="{:.3f}".format))
