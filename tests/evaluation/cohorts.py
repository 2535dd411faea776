"""Small made-up data sets, and studies of them."""

import numpy as np
import pandas as pd

from mklrun import load_run, run_study
from tests.helpers import with_stated_C


def cohort(n=48, seed=0, signal=1.0, classes=("healthy", "ill"), d=4):
    """Without classes, the label is a quantity."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(n) % len(classes) if classes else rng.normal(size=n)
    table = pd.DataFrame(rng.normal(size=(n, d))).add_prefix("x")
    table["x0"] += signal * codes
    return table.assign(id=[f"s{seed}-{i}" for i in range(n)], y=np.array(classes)[codes] if classes else codes)


def config_of(table, dataset=None, **changes):
    entry = {"name": "mine", "frame": table, "label": "y", "id": "id"} | (dataset or {})
    study = {"datasets": [entry], "kernels": ["linear", "rbf"], "constraints": ["simplex"], "split": {"folds": 4}}
    return with_stated_C(study | {"bounds": {"include": []}} | changes)


def study_of(table, out="run", dataset=None, **changes):
    run_study(config_of(table, dataset, **changes), out=out, jobs=1)
    return load_run(out)
