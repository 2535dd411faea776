"""The machine's resources: memory, threads and the compiler."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))

THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
    *("BLIS_NUM_THREADS", "NUMBA_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
)
THREADED_BLAS_ROWS = 3000


def usable_memory() -> int:
    """Bytes that are free on the machine, or allowed to its container or SLURM job if that is less."""
    import psutil

    limits = [psutil.virtual_memory().available]
    for path in CONTAINER_LIMITS:
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    if (megabytes := os.environ.get("SLURM_MEM_PER_NODE", "")).isdigit() and int(megabytes):
        limits.append(int(megabytes) << 20)
    return min(limits)


@cache
def usable_cores() -> int:
    import joblib

    return joblib.cpu_count()


def default_threads(jobs: int) -> int:
    """A job's share of the cores, or fewer if the environment asks so. OpenMP may list a count for each level."""
    stated = [os.environ.get(name, "").partition(",")[0].strip() for name in THREAD_VARIABLES]
    return min(max(1, usable_cores() // jobs), *(int(text) for text in stated if text.isdecimal() and int(text)), 1024)


@dataclass(frozen=True)
class Budget:
    """What one fit may use. The shares leave a tenth of the memory for vectors and temporary blocks."""

    memory: int = 2 << 30
    threads: int = 1

    @property
    def stored_entries(self) -> int:
        """Entries of base kernels and distance matrices that may be kept."""
        return int(0.3 * self.memory / 8)

    @property
    def cached_entries(self) -> int:
        """Entries of the combined kernel that may be kept."""
        return int(0.35 * self.memory / 8)

    @property
    def block_rows(self) -> int:
        """The side of the largest dense problem, which needs about four square matrices."""
        return max(32, int((0.25 * self.memory / 32) ** 0.5))

    @property
    def block_entries(self) -> int:
        """Entries of a temporary block."""
        return max(1024, min(1 << 21, self.memory // 400))

    def linear_algebra(self, rows: int) -> AbstractContextManager[Any]:
        """Hold every BLAS library to the threads that pay on so many rows. Its idle ones spin, and slow ours."""
        return _blas().limit(limits=self.threads if rows >= THREADED_BLAS_ROWS else 1)

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Apply `work` in order, on the budget's threads. It should release the GIL."""
        if self.threads == 1 or len(items) == 1:
            return map(work, items)
        return _pool(self.threads).map(work, items)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    for module in ("scipy.linalg", "cvxopt.blas"):  # each brings its own library, which must be loaded to be seen
        import_module(module)
    return ThreadpoolController()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def compiled(*, reorder: bool = False, allocates: bool = True) -> Callable[[Callable[..., Any]], Any]:
    """Compile with numba. `reorder` lets sums be reordered, which a vectorised reduction needs.

    A function that allocates no array can skip reference counting, which costs more than a short inner loop does.
    """
    import numba

    fastmath = {"contract", "reassoc"} if reorder else {"contract"}
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath, "_nrt": allocates}

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # nowhere to write the cache
            return numba.njit(**options)(function)

    return decorate
