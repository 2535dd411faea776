"""Data, kernels and timing for the benchmarks."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mklrun import InputError
from mklrun.data.dataset import load_dataset
from mklrun.data.spec import DataSpec

STAND_INS = {"spambase": 57, "magic04": 10, "sonar": 60}  # feature counts of synthetic data, for a set that is absent


def load(name: str, n: int, seed: int = 0) -> tuple[str, np.ndarray, np.ndarray]:
    """A title, and n shuffled, standardised rows with labels ±1. Real sets are looked up in $MKLRUN_DATA."""
    try:
        data = load_dataset(DataSpec(name=name))
    except InputError:
        d = STAND_INS.get(name, 20)
        data = load_dataset(DataSpec(synthetic="friedman" if name == "friedman" else "gaussian_mixture", n=n, d=d))
        name = name if name in ("synthetic", "friedman") else f"synthetic (no {name})"
    rows = np.random.default_rng(seed).permutation(len(data))[:n]
    X = data.features.numbers[rows]
    X = np.ascontiguousarray((X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1))
    return name, X, 2.0 * data.y[rows] - 1 if data.classes else data.y[rows]


def random_kernels(m: int, d: int, width: int = 4, gammas: tuple[float, float] = (0.01, 1)) -> list[dict[str, Any]]:
    """RBF kernels on a few random features each, with log-uniform widths."""
    rng = np.random.default_rng(0)
    return [
        {
            "type": "rbf",
            "gamma": float(np.exp(rng.uniform(*np.log(gammas)))),
            "features": sorted(rng.choice(d, width, replace=False).tolist()),
        }
        for _ in range(m)
    ]


def timed(work: Callable[[], Any], patience: float = 3.0) -> tuple[float, Any]:
    """The best wall time of up to ten runs, stopping once `patience` seconds are spent, and the result."""
    times: list[float] = []
    while len(times) < 10 and sum(times) < patience:
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


def peak_memory() -> float:
    """GB. Linux carries ru_maxrss over from the parent process, so its own high-water mark is read."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def in_fresh_process(module: str, function: str, **arguments: Any) -> dict[str, Any]:
    """The dict that the function returns, with the process's peak memory."""
    code = (
        f"import json, sys, {module} as m; from benchmarks.common import peak_memory; "
        f"print(json.dumps(m.{function}(**json.loads(sys.argv[1])) | {{'GB': peak_memory()}}))"
    )
    done = subprocess.run([sys.executable, "-c", code, json.dumps(arguments)], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def row(*cells: Any) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def run_named(benchmarks: list[Callable[[], None]]) -> None:
    """Run those named on the command line, or all."""
    for benchmark in benchmarks:
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            benchmark()
