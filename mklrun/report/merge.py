"""Several runs as one. Rows are averaged or paired only if they come from the same experiment."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

import pandas as pd
import yaml

from mklrun.base.paths import map_paths
from mklrun.report import text
from mklrun.report.method_names import check_method_names
from mklrun.storage.columns import DETAIL_COLUMNS
from mklrun.storage.run import CELL_COLUMNS, TABLES, Run

SETTLED = ("stratify", "rebalance")  # the data decides what they come to, and each data set's entry says it
# A config without the key means the same.
UNSTATED = (("center", False), ("margin", 1), ("targets", "per_target"))
# These choose which cells exist, how they are solved or where the data lies. They do not change what a cell means.
FREE = {
    "": (
        *("name", "datasets", "constraints", "baselines", "sweep", "vary", "solver", "refit", "format"),
        *("predictions", "importance", "metric"),
    ),
    "compare": ("reference", "equivalence"),
    "permutations": ("count",),
    "dataset": ("name", "path", "test_path", "unlabelled_path", "constraints"),
    "split": ("repeats", *SETTLED),
    "model": ("loss", "C", "lambda"),
    "bounds": ("include", "diagnostics"),
}


def merge(runs: Mapping[str, Run]) -> Run:
    """`runs` by the names that tell them apart. Where two hold the same cell, the first with an answer is kept."""
    if len(runs) == 1:
        return next(iter(runs.values()))
    check_method_names({source: (run, _config(run)) for source, run in runs.items()})
    renamed, notes = _keep_apart(runs)
    varied = list(dict.fromkeys(key for run in renamed for key in run.varied))
    cell = [*CELL_COLUMNS, *varied]
    frames = {name: _stacked(renamed, name, varied) for name in TABLES}

    results = frames["results"]
    kept = results.sort_values("status", key=lambda status: status != "ok", kind="stable").drop_duplicates(cell)
    if repeats := len(results) - len(kept):
        notes.append(f"{text.counted(repeats, 'repeated cell')} counted once: the first run with an answer is used.")
    frames["results"] = kept = kept.sort_index()
    for name in ("bounds", "weights", "predictions", *DETAIL_COLUMNS):
        if len(frames[name]):
            frames[name] = frames[name].merge(kept[[*cell, "source"]])
    for name, figure in (("permuted", "value"), ("permuted_weights", "share")):
        frames[name] = frames[name].drop_duplicates([key for key in frames[name] if key not in (figure, "source")])
    frames["targets"] = frames["targets"].drop_duplicates([*(key for key in cell if key != "split"), "target"])
    manifests = [run.manifest for run in renamed]
    manifest = manifests[0].model_copy()
    manifest.name = " + ".join(dict.fromkeys(source.name for source in manifests))
    manifest.varied = varied
    manifest.datasets = list({entry.name: entry for source in manifests for entry in source.datasets}.values())
    manifest.merged_from = [_named(source, name) for name, source in zip(runs, manifests, strict=True)]
    manifest.notes = notes
    return Run(manifest, *(frames[name].drop(columns="source").reset_index(drop=True) for name in TABLES))


def _named(record: Any, name: str) -> Any:
    return record.model_copy(update={"name": name})


def _stacked(runs: list[Run], table: str, varied: list[str]) -> pd.DataFrame:
    frames = [getattr(run, table).assign(source=position) for position, run in enumerate(runs)]
    stacked = pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)
    stacked = stacked.reindex(columns=list(dict.fromkeys([*stacked.columns, *varied])))
    types = pd.concat([run.results for run in runs]).dtypes
    return stacked.astype({key: types[key] for key in ("loss", "C", "lambda", *varied)})


def _config(run: Run) -> dict[str, Any]:
    """A file's folder depends on where the run is. Its contents are compared by their digest."""
    return map_paths(yaml.safe_load(run.manifest.config), lambda path: PureWindowsPath(path).name)


def _binding(options: dict[str, Any], section: str = "") -> dict[str, Any]:
    """The options that two runs must share. A grid for cross-validation is one, as no column holds it."""
    kept = {
        k: v for k, v in options.items() if k not in FREE[section] or (k in ("C", "lambda") and isinstance(v, dict))
    }
    kept = {k: _binding(v, k) if k in FREE and isinstance(v, dict) else v for k, v in kept.items()}
    return {key: value for key, value in kept.items() if value not in (None, {}) and (key, value) not in UNSTATED}


def _experiments(run: Run) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each data set's name, and all that its rows depend on. A varied key can give one name several hashes."""
    config, manifest = _config(run), run.manifest
    shared = _binding(config | {"split": manifest.split}) | {"seed": manifest.seed}
    shared |= {f"the extension {part.name}": part.code for part in manifest.extensions}
    shared |= {f"the revision of {part}": number for part, number in manifest.revisions.items() if number > 1}
    names, stated = manifest.dataset_names, config.get("datasets", [])
    for position, name in enumerate(names):
        options = stated[position] if len(stated) == len(names) else {"datasets": stated}
        options = _binding(options, "dataset") if isinstance(options, dict) else {}
        entries = manifest.entries(name)
        data = [[entry.sha256, entry.split_file, entry.feature_sets, *entry.kernel_files.values()] for entry in entries]
        if any(entry.kernel_files for entry in entries):
            options["reach of `normalize`"] = entries[0].normalizes_kernel_files
        options["metric"] = options.get("metric") or config.get("metric") or entries[0].metric.name
        options["order of kernels"] = entries[0].kernels_reordered
        settled = {f"split.{key}": any(entry.split.get(key) for entry in entries) for key in SETTLED}
        yield (
            name,
            shared | settled | {"data": data} | {f"the data set's {key}": value for key, value in options.items()},
        )


def _keep_apart(runs: Mapping[str, Run]) -> tuple[list[Run], list[str]]:
    """Give a data set a new name wherever its name is taken by a different experiment."""
    experiments: dict[str, list[tuple[dict[str, Any], str]]] = {}
    taken = {name for run in runs.values() for name in run.manifest.dataset_names}
    renamed, notes = [], []
    for source, run in runs.items():
        names = {}
        for name, experiment in _experiments(run):
            versions = experiments.setdefault(name, [(experiment, name)])
            if not any(experiment == other for other, _ in versions):
                new, first = f"{name} ({source})", versions[0][0]
                while new in taken:
                    new += "'"
                taken.add(new)
                versions.append((experiment, new))
                differences = sorted(key for key in first | experiment if first.get(key) != experiment.get(key))
                notes.append(f"{new} is kept apart from {name}: they differ in {text.listed(differences)}.")
            names[name] = next(title for other, title in versions if other == experiment)
        tables = {t: getattr(run, t).assign(dataset=getattr(run, t)["dataset"].map(names)) for t in TABLES}
        datasets = [_named(entry, names[entry.name]) for entry in run.manifest.datasets]
        renamed.append(replace(run, manifest=run.manifest.model_copy(update={"datasets": datasets}), **tables))
    return renamed, notes
