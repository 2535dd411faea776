"""Small commands from start to end, beside the imports that any of them needs."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import yaml

from benchmarks.common import heading, row, run_named

REPEATS = 5
IMPORTS = ("-c", "import numpy, pandas, scipy.linalg, numba")
SMALL = {
    "datasets": ["heart"],
    "split": {"repeats": 5},
    "kernels": ["linear", {"type": "rbf", "multiplier": [0.25, 1, 4]}],
    "constraints": ["uniform", "simplex"],
    "model": {"C": 1},
}


def seconds(folder: str, *arguments: str) -> float:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, check=True)
    return time.perf_counter() - began


def compare(files: dict[str, str], commands: dict[str, tuple[str, ...]]) -> None:
    """The commands take turns in a new folder. The first is the yardstick, and the first round compiles."""
    rounds = []
    for _ in range(REPEATS + 1):
        with tempfile.TemporaryDirectory() as folder:
            for name, text in files.items():
                Path(folder, name).write_text(text)
            rounds.append([seconds(folder, *arguments) for arguments in commands.values()])
    times = [median(taken) for taken in zip(*rounds[1:], strict=True)]
    heading("command", "seconds", "against the first")
    for title, taken in zip(commands, times, strict=True):
        row(title, taken, f"{taken / times[0]:.1f}×")


def start_up() -> None:
    fit = ("-m", "mklrun", "fit", "small.yaml")
    commands = {
        "importing numpy, pandas, scipy.linalg and numba": IMPORTS,
        "check": ("-m", "mklrun", "check", "small.yaml"),
        "fit": fit,
        "the same fit again": fit,
    }
    compare({"small.yaml": yaml.safe_dump(SMALL)}, commands)


def bounds() -> None:
    """48 training rows, and a rank-one kernel on each of 2,000 features."""
    X = np.random.default_rng(0).normal(size=(60, 2000)).round(4)
    lines = [[*(f"g{j}" for j in range(2000)), "label"], *([*x, int(x[:5].sum() > 0)] for x in X)]
    wide = SMALL | {"datasets": [{"path": "wide.csv"}], "kernels": [{"type": "linear", "features": "each"}]}
    files = {"wide.csv": "\n".join(",".join(map(str, line)) for line in lines), "wide.yaml": yaml.safe_dump(wide)}
    fit = ("-m", "mklrun", "fit", "wide.yaml", "--jobs", "1")
    commands = {
        "`holdout` alone": (*fit, "--set", "bounds.include=[holdout]"),
        "default bounds": (*fit, "--out", "all"),
    }
    compare(files, commands)


def dask() -> None:
    """A scheduler in this process, with no workers, while it holds 60 splits of 9.6 MB of data."""
    import psutil
    from distributed import LocalCluster

    study = {"datasets": [{"path": "wide.npz"}], "kernels": ["rbf"], "split": {"folds": "leave_one_out"}}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
    ):
        np.savez(Path(folder, "wide.npz"), X=np.random.default_rng(0).normal(size=(60, 20_000)), y=np.arange(60) % 2)
        Path(folder, "study.yaml").write_text(yaml.safe_dump(study))
        before = psutil.Process().memory_info().rss
        command = [sys.executable, "-m", "mklrun", "fit", "study.yaml", "--scheduler", cluster.scheduler_address]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            while len(cluster.scheduler.tasks) <= 60 and run.poll() is None:
                time.sleep(0.2)
            heading("tasks", "the scheduler's growth, MB")
            row(len(cluster.scheduler.tasks), (psutil.Process().memory_info().rss - before) / 1e6)
            run.kill()


if __name__ == "__main__":
    run_named([start_up, bounds, dask])
