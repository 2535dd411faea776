"""One run in one folder: reuse what is finished, compute the rest, and write the tables."""

import platform
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import yaml

from mklrun.base import InputError
from mklrun.config.load import Study
from mklrun.config.schema import Config
from mklrun.results.files import write_atomically, write_json
from mklrun.results.folder import Record, RunFolder
from mklrun.results.run import FORMAT, Run, read_manifest
from mklrun.runner.cells import CellFailed
from mklrun.runner.executors import Execution, run_locally, run_on_cluster
from mklrun.runner.inputs import Inputs
from mklrun.runner.plan import REFIT, Cell, Plan

PACKAGES = ("mklrun", "numpy", "scipy", "numba", "cvxopt", "scikit-learn", "pandas")
ANSWERED = ("ok", "not_separable")


class Observer:
    """Is told how a run goes."""

    def planned(self, plan: Plan) -> None:
        pass

    def started(self, finished: int, total: int) -> None:
        pass

    def advanced(self, finished: int) -> None:
        pass


@dataclass(frozen=True)
class Outcome:
    run: Run  # all that the folder holds
    sizes: list[int]  # the values of m that a sweep asked for
    refits: list[Record]
    unanswered: list[Record]
    skipped: int  # cells that --fail-fast left


def run_in_folder(
    study: Study, sweeping: bool, folder: RunFolder, how: Execution, observer: Observer, finish: Callable[[Run], None]
) -> Outcome:
    """`finish` is called with the tables while the folder is still locked."""
    folder.check_not_foreign()
    afresh = how.force and study.config.bounds.simultaneous  # earlier rows would otherwise claim a share of δ
    earlier = set() if afresh else {record["cell"]["m"] for record in _stored(folder).values()}
    plan = Plan(study, sweeping, earlier)
    observer.planned(plan)
    with folder.locked():
        known, stored = plan.known_cells(), _stored(folder)
        _drop_stale(folder, stored, known, how.force, any(inputs.data.reordered for inputs in plan.inputs))
        manifest = describe_run(study.config, plan.inputs, "sweep" if sweeping else "fit")
        write_json(folder.path / "run.json", manifest)
        write_atomically(folder.path / "config.yaml", manifest["config"])
        layouts = {cell.key: batch.inputs.layout_digest for batch in plan.batches for cell in batch.cells}
        wanted, needs_models = set(layouts), how.save_models and not sweeping
        finished = {
            key for key in wanted & stored.keys() if _is_finished(stored[key], folder, needs_models, layouts[key])
        }
        for key in (wanted - finished) & folder.keys():
            folder.discard(key)
        batches = plan.remaining(finished)
        observer.started(len(finished), len(wanted))
        with _polling(lambda: observer.advanced(len(folder.keys() & wanted))), suppress(CellFailed):
            if how.scheduler and batches:
                run_on_cluster(batches, folder, how)
            else:
                run_locally(batches, folder, how, max(1, min(how.jobs or plan.default_jobs(batches), len(batches))))
        stored = _stored(folder)
        records = [stored[key] for key in known if key in stored]
        run = Run.from_records(manifest, [record for record in records if record["cell"]["split"] != REFIT])
        folder.discard_derived()
        run.write(folder.path)
        finish(run)
    refits = [record for record in records if record["cell"]["split"] == REFIT]
    unanswered = [record for record in records if record["key"] in wanted and record["row"]["status"] not in ANSWERED]
    return Outcome(run, plan.sizes, refits, unanswered, len(wanted - stored.keys()))


def _stored(folder: RunFolder) -> dict[str, Record]:
    if (folder.path / "run.json").exists():
        read_manifest(folder.path)  # refuses a newer format
    return {key: record for key in folder.keys() if (record := folder.load(key))}  # noqa: SIM118


def _is_finished(record: Record, folder: RunFolder, needs_model: bool, layout: str) -> bool:
    """A cell is tried again if it has no answer, or lacks a bound for want of memory."""
    row = record["row"]
    saved = "model" in row and (folder.path / row["model"]).exists() and record.get("layout", layout) == layout
    has_model = saved or not record["weights"]
    cramped = any("`solver.memory`" in bound["note"] for bound in record["bounds"])
    return row["status"] in ANSWERED and not cramped and (has_model or not needs_model)


def _drop_stale(
    folder: RunFolder, stored: dict[str, Record], known: dict[str, Cell], force: bool, reordered: bool
) -> None:
    """A stale cell that has no answer is simply dropped: nothing is lost with it."""
    stale = [
        key for key, record in stored.items() if key not in known or record["fingerprint"] != known[key].fingerprint
    ]
    valuable = [key for key in stale if stored[key]["row"]["status"] != "failed"]
    unaccounted = not stored and (folder.path / "results.csv").exists()
    if (valuable or unaccounted) and not force:
        change = "its `cells` folder is gone, so they cannot be checked against this study"
        if (folder.path / "assignments.csv").exists():
            change = "they are those of `mklrun cluster`"
        elif valuable:
            record = stored[key := min(valuable, key=lambda key: key not in known)]
            cell = ", ".join(f"{name} {value}" for name, value in record["cell"].items() if value is not None)
            changed = (
                [part for part, value in known[key].fingerprint.items() if record["fingerprint"].get(part) != value]
                if key in known
                else []
            )
            change = (
                f"{' and '.join(changed)} changed since"
                if changed
                else f"this study no longer has some of them ({cell})"
            )
        remedy = "Choose another --out, or overwrite them with --force."
        if reordered and valuable and key in known:
            remedy += " Its files are matched by name; results that paired them by position need `join: position`."
        raise InputError(f"{folder.path}: it holds earlier results, and {change}. {remedy}")
    if stale or unaccounted:
        folder.discard_derived()
    for key in stale:
        folder.discard(key)
        del stored[key]
    folder.tidy()


def describe_run(config: Config, loaded: list[Inputs], command: str) -> dict[str, Any]:
    """The contents of run.json."""
    datasets = {(inputs.data.name, inputs.data.digest): inputs for inputs in loaded}
    resolved = config.resolved() | {"sweep": config.sweep if command == "sweep" else None}
    return {
        "format": FORMAT,
        "name": config.name,
        "command": command,
        "seed": config.seed,
        "varied": list(loaded[0].varied),
        "versions": {"python": platform.python_version()} | {package: version(package) for package in PACKAGES},
        "split": config.split.model_dump(),
        "datasets": [
            {
                "name": name,
                "sha256": digest,
                "description": inputs.describe(),
                "warnings": inputs.warnings,
                "split": inputs.config.split.model_dump(),
                "kernel_files": inputs.digests,
            }
            for (name, digest), inputs in datasets.items()
        ],
        "config": yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120),
    }


@contextmanager
def _polling(look: Callable[[], None]) -> Iterator[None]:
    """Call `look` now and then from a thread, taking at most a fiftieth of the time."""
    over = threading.Event()

    def repeat() -> None:
        pause = 0.2
        while not over.wait(pause):
            began = time.monotonic()
            look()
            pause = max(0.2, 50 * (time.monotonic() - began))

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
        look()
    finally:
        over.set()
