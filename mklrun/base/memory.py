"""How much memory a run may use: what is free, unless a container, a batch job or `ulimit` allows less."""

import itertools
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

PROCESS_MEMORY = 400_000_000  # Python, the libraries and the compiler
LEAST_BUDGET = 16_000_000
OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
OUT_OF_MEMORY = "out of memory. Lower `solver.memory` or --jobs, or give the job more"
ALLOW_MORE = "Raise the limit on memory: that of `ulimit -v`, the SLURM job or the container."


class Controller(NamedTuple):
    """The files in which one version of cgroups states a group's memory."""

    folder: str
    limits: tuple[str, ...]
    usage: str
    caches: tuple[str, ...]  # in memory.stat: pages of files, which count as usage and are given back on demand


VERSION_1 = Controller(
    "memory", ("memory.limit_in_bytes",), "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)
VERSION_2 = Controller("", ("memory.max", "memory.high"), "memory.current", ("active_file", "inactive_file"))


def usable_memory() -> int:
    """The bytes that are free, within every limit on the process."""
    import psutil

    return min([psutil.virtual_memory().available, *_cgroup_limits(), *_slurm_limits(), *_process_limits()])


def default_budget(jobs: int) -> int:
    """Bytes for the kernels of each job. Under a small limit, the processes themselves take most of it."""
    share = usable_memory() // jobs
    return max(LEAST_BUDGET, min(int(0.6 * share), share - PROCESS_MEMORY))


def _cgroup_limits() -> Iterator[int]:
    """The limit of every group above the process holds too. In a container, its own group is mounted as the root."""
    lines = OWN_CGROUPS.read_text().splitlines() if os.access(OWN_CGROUPS, os.R_OK) else []
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        version, innermost = VERSION_1 if controllers else VERSION_2, PurePosixPath(group.lstrip("/"))
        for name, inside in itertools.product(version.limits, (innermost, *innermost.parents)):
            folder = CGROUP_ROOT / version.folder / inside
            with suppress(OSError, ValueError):  # no limit is no file, or the word max
                yield max(0, int((folder / name).read_text()) - _used_by_others(folder, version))


def _used_by_others(group: Path, version: Controller) -> int:
    """Our own process is left out, as `default_budget` allows for it."""
    import psutil

    try:
        usage = int((group / version.usage).read_text())
        stats = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    except OSError:
        return 0
    caches = sum(int(stats.get(name, 0)) for name in version.caches)
    return max(0, usage - caches - psutil.Process().memory_info().rss)


def _slurm_limits() -> Iterator[int]:
    """SLURM states megabytes for the node or for each CPU, and 0 for no limit."""

    def stated(name: str) -> int:
        text = os.environ.get(f"SLURM_{name}", "")
        return int(text) if text.isdecimal() else 0

    cpus = stated("CPUS_PER_TASK") or stated("CPUS_ON_NODE") or 1
    return (megabytes << 20 for megabytes in (stated("MEM_PER_NODE"), cpus * stated("MEM_PER_CPU")) if megabytes)


def _process_limits() -> Iterator[int]:
    """`ulimit -d` and `ulimit -v`. The second also counts addresses that libraries have reserved and never use."""
    import psutil

    if not hasattr(psutil, "RLIMIT_AS"):  # Windows has no such limits, and macOS does not enforce them
        return
    process = psutil.Process()
    used = process.memory_info()
    for kind, reserved in ((psutil.RLIMIT_DATA, 0), (psutil.RLIMIT_AS, used.vms - used.rss)):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield max(0, limit - reserved)
