"""One run in one folder: reuse what is finished, compute the rest, and write the tables."""

import platform
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from mklrun.base import InputError
from mklrun.config.load import Study
from mklrun.config.schema import Config
from mklrun.results.files import write_atomically, write_json
from mklrun.results.folder import Record, RunFolder, traceback_name
from mklrun.results.run import FORMAT, Run, read_manifest
from mklrun.runner.batch import REFIT, Batch, Cell
from mklrun.runner.cells import CellFailed
from mklrun.runner.executors import Execution, run_batches
from mklrun.runner.identity import digest_of
from mklrun.runner.inputs import Inputs
from mklrun.runner.plan import Plan
from mklrun.runner.records import ANSWERED, upgraded
from mklrun.runner.tables import Known, write_tables

PACKAGES = ("mklrun", "numpy", "scipy", "numba", "cvxopt", "scikit-learn", "pandas")


class Observer:
    """Is told how a run goes."""

    def planned(self, plan: Plan) -> None:
        pass

    def started(self, finished: int, total: int, lacking: int) -> None:
        """`lacking` of the finished cells are to get a bound, a metric or a model."""

    def advanced(self, finished: int) -> None:
        pass


@dataclass(frozen=True)
class Outcome:
    run: Run  # all that the folder holds
    sizes: list[int]  # the values of m that a sweep asked for
    refits: list[Record]
    unanswered: list[Record]  # or with a bound or metric that failed
    skipped: int  # cells that --fail-fast left


def run_in_folder(
    study: Study, sweeping: bool, folder: RunFolder, how: Execution, observer: Observer, finish: Callable[[Run], None]
) -> Outcome:
    """`finish` writes the report from the tables, while the folder is still locked."""
    folder.check_not_foreign()
    afresh = how.force and study.config.bounds.simultaneous  # earlier rows would otherwise claim a share of δ
    earlier = set() if afresh else {record["cell"]["m"] for record in _stored(folder).values()}
    plan = Plan(study, sweeping, earlier)
    observer.planned(plan)
    with folder.locked():
        known = plan.known_cells()
        stored = _current(folder, known)
        _drop_stale(folder, stored, known, how.force)
        manifest = describe_run(study.config, plan.inputs, "sweep" if sweeping else "fit")
        write_json(folder.path / "run.json", manifest)
        write_atomically(folder.path / "config.yaml", manifest["config"])
        wanted = {cell.key for batch in plan.batches for cell in batch.cells}
        batches = _remaining(plan, wanted, folder, stored, how.save_models and not sweeping)
        observer.started(len(wanted & folder.keys()), len(wanted), sum(len(batch.earlier) for batch in batches))
        with _polling(lambda: observer.advanced(len(folder.keys() & wanted))), suppress(CellFailed):
            run_batches(batches, folder, how, plan.default_jobs(batches))
        stored = _current(folder, known)
        records = [batch.wanted.shown(stored[key]) for key, (batch, _) in known.items() if key in stored]
        _refuse_if_nothing_ran([record for record in records if record["key"] in wanted])
        folder.discard_tables()
        run = write_tables(folder.path, manifest, records, known)
        folder.update_report(lambda: finish(run))
    refits = [record for record in records if record["cell"]["split"] == REFIT]
    attempted = {cell.key for batch in batches for cell in batch.cells}
    unanswered = [r for r in records if r["key"] in attempted and (r["fault"] or r["row"]["status"] not in ANSWERED)]
    return Outcome(run, plan.sizes, refits, unanswered, len(wanted - stored.keys()))


def _stored(folder: RunFolder) -> dict[str, Record]:
    if (folder.path / "run.json").exists():
        read_manifest(folder.path)  # refuses a newer format
    return {key: record for key in folder.keys() if (record := folder.load(key))}  # noqa: SIM118


def _current(folder: RunFolder, known: Known) -> dict[str, Record]:
    """The stored records, in today's format if the study has their cells."""
    return {
        key: upgraded(record, known[key][0].inputs.config.bounds) if key in known else record
        for key, record in _stored(folder).items()
    }


def _remaining(plan: Plan, wanted: set[str], folder: RunFolder, stored: dict[str, Record], models: bool) -> list[Batch]:
    """A wanted cell with no answer is tried again. Any finished one that lacks a bound, metric or model is added to."""
    finished = {key for key, record in stored.items() if record["row"]["status"] in ANSWERED}
    for key in (wanted - finished) & folder.keys():
        folder.discard(key)
    earlier = {}
    for key, (batch, _) in plan.known_cells().items():
        if key in finished:
            needs_model = models and key in wanted and _lacks_model(stored[key], folder, batch.inputs.layout_digest)
            if lacking := replace(batch.wanted.lacking_in(stored[key]), model=needs_model):
                earlier[key] = stored[key], lacking
    return plan.remaining(wanted - finished, earlier, models)


def _lacks_model(record: Record, folder: RunFolder, layout: str) -> bool:
    name = record["row"].get("model")
    saved = name and (folder.path / name).exists() and record.get("layout") in (layout, None)
    return record["has_predictor"] and not saved


def _refuse_if_nothing_ran(records: list[Record]) -> None:
    """Bad input that fails every cell is the study's fault, and not a cell's."""
    if records and all(r["row"]["status"] == "failed" and r["fault"]["bad_input"] for r in records):
        raise InputError(records[0]["fault"]["message"])


def _drop_stale(folder: RunFolder, stored: dict[str, Record], known: Known, force: bool) -> None:
    """A stale cell that has no answer is simply dropped: nothing is lost with it."""
    stale = [key for key, record in stored.items() if key not in known or record["identity"] != known[key][1].identity]
    valuable = [key for key in stale if stored[key]["row"]["status"] != "failed"]
    unaccounted = not stored and (folder.path / "results.csv").exists()
    if (valuable or unaccounted) and not force:
        change = "its `cells` folder is gone, so they cannot be checked against this study"
        remedy = "Choose another --out, or overwrite them with --force."
        if (folder.path / "assignments.csv").exists():
            change = "they are those of `mklrun cluster`"
        elif valuable:
            key = min(valuable, key=lambda key: key not in known)
            change = _change(stored[key], known.get(key))
            if key not in known and all("permutation" in stored[key]["cell"] for key in valuable):
                count = 1 + max(stored[key]["cell"]["permutation"] for key in valuable)
                change = f"`permutations` no longer asks for all of its {count:,} shuffles"
                remedy = "State it as before to keep them, or drop them with --force."
            if key in known and known[key][0].inputs.data.reordered and read_manifest(folder.path)["format"] == 1:
                remedy += " Its files are matched by name; results that paired them by position need `join: position`."
        raise InputError(f"{folder.path}: it holds earlier results, and {change}. {remedy}")
    if stale or unaccounted:
        folder.discard_derived()
    for key in stale:
        folder.discard(key)
        del stored[key]
    folder.tidy()


def _change(record: Record, planned: tuple[Batch, Cell] | None) -> str:
    if not planned:
        return f"this study no longer has some of them ({cell_title(record)})"
    old, new = record["identity"], planned[1].identity
    phrases = {"data": "the data", "delta": "each row's share of δ"}
    phrases["probabilities"] = "whether probabilities are fitted (`model.probability`, `metric: log_loss`)"
    if planned[0].inputs.config.extensions:
        phrases |= {"kernels": "`kernels` or an extension's code", "metric": "`metric` or its code"}
    changed = [phrases.get(part, f"`{part}`") for part in new | old if old.get(part) != new.get(part)]
    return f"{' and '.join(changed)} changed since"


def trouble(record: Record, folder: Path | None) -> str:
    """What went wrong in a cell, and where its traceback is."""
    row, fault = record["row"], record["fault"]
    what = "a fault" if row["status"] in ANSWERED else row["status"]
    place = f" (traceback: {folder / traceback_name(record['key'])})" if fault and folder else ""
    return f"{what} ({cell_title(record)}): {fault['message'] if fault else row['message']}{place}"


def cell_title(record: Record) -> str:
    return ", ".join(f"{name} {value}" for name, value in record["cell"].items() if value is not None)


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
        "extensions": [part.description() for part in config.extensions],
        "split": config.split.model_dump(),
        "compare": config.compare.model_dump(),
        "datasets": [
            {
                "name": name,
                "sha256": digest,
                "description": inputs.describe(),
                "warnings": inputs.warnings,
                "split": inputs.config.split.model_dump(),
                "kernel_files": inputs.digests,
                "split_file": inputs.listed
                and digest_of([[rows.tolist() for rows in parts] for parts in inputs.listed]),
                "metric": {"name": inputs.config.metric.name, "greater": inputs.config.metric.greater_is_better},
                "classes": inputs.data.class_sizes,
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
