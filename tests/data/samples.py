"""Thirty named samples with two views and a kernel, and ways to save and fit them."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform

from mklrun import run_study
from tests.helpers import command, with_stated_C

RNG = np.random.default_rng(1)
NAMES = [f"s-{k:02}" for k in range(30)]
RNA = pd.DataFrame(RNG.normal(size=(30, 4)).round(3), NAMES, ["TP53", "EGFR", "MYC", "KRAS"])
BLOOD = pd.DataFrame(RNG.normal(5, 2, size=(30, 2)).round(2), NAMES, ["iron", "salt"])
STATUS = pd.Series(
    np.where(RNA["TP53"] + BLOOD["iron"] / 2 + RNG.normal(size=30) > 2.5, "ill", "well"), NAMES, name="status"
)
K = pd.DataFrame(np.exp(-0.3 * squareform(pdist(RNA, "sqeuclidean"))), NAMES, NAMES)
FIGURES = ["objective", "aKa", "train_error", "test_error"]


def study(dataset, kernels, **keys):
    """Run in the current folder, which then holds run/."""
    config = {"datasets": [dataset], "kernels": kernels, "constraints": ["lp"], "split": {"repeats": 1}}
    return run_study(with_stated_C(config | {"bounds": {"include": []}} | keys), out="run", force=True, jobs=1)


def predict(results, *arguments, row=0):
    done = command("predict", Path("run", results["model"][row]), *arguments, "--scores")
    assert done.exit_code == 0, done.stderr
    return pd.read_csv(io.StringIO(done.stdout))
