"""The contents of run.json. It names files without their folders, so that it can be passed on."""

import os
import platform
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from mklrun.base.paths import map_paths
from mklrun.config.load import StudyConfig
from mklrun.runner.identity import digest_of, rows_digest
from mklrun.runner.inputs import Inputs
from mklrun.storage.manifest import FORMAT, CompareEntry, DatasetRecord, ExtensionEntry, Manifest, MetricEntry

PACKAGES = ("mklrun", "numpy", "scipy", "numba", "cvxopt", "scikit-learn", "pandas")


def describe_run(study: StudyConfig, loaded: list[Inputs], command: str, folder: Path) -> Manifest:
    """The manifest of a run of the study in this folder."""
    config = study.config
    datasets = {(inputs.data.name, inputs.data.digest, inputs.task.positive): inputs for inputs in loaded}
    resolved = study.config_for(folder)
    resolved["sweep"] |= {} if command == "sweep" else {"kernels": None}
    installed = [package for package in PACKAGES if package != "cvxopt" or find_spec(package)]
    return Manifest(
        format=FORMAT,
        name=config.name,
        command=command,
        seed=config.seed,
        varied=list(loaded[0].varied),
        versions={"python": platform.python_version()} | {package: version(package) for package in installed},
        extensions=[ExtensionEntry(**part.description()) for part in config.extensions],
        split=map_paths(config.split.model_dump(), os.path.basename),
        compare=CompareEntry(**config.compare.model_dump()),
        named_bounds=[bound.name for bound in config.wanted_bounds] if config.bounds.include else [],
        method_types={method.label: method.type for inputs in loaded for method in inputs.methods},
        datasets=list(map(_describe_data, datasets.values())),
        config=yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120),
    )


def _describe_data(inputs: Inputs) -> DatasetRecord:
    config, listed = inputs.config, inputs.listed
    sets = [chosen.members for chosen in inputs.kernels.columns.sets.values()]
    description, *warnings = _without_folders([inputs.describe(), *inputs.warnings], inputs)
    return DatasetRecord(
        name=inputs.data.name,
        sha256=inputs.data.digest,
        description=description,
        warnings=warnings,
        public_warnings=_without_folders(inputs.public_warnings, inputs),
        task=inputs.task.outline(),
        split=map_paths(config.split.model_dump(), os.path.basename),
        kernels=map_paths([entry.model_dump(mode="json") for entry in config.kernels or ()], os.path.basename),
        kernel_files={inputs.short_keys[key]: placed.digest for key, placed in inputs.matrices.items()},
        split_file=digest_of([[rows.tolist() for rows in parts] for parts in listed]) if listed else None,
        feature_sets=digest_of(sets) if sets else None,
        metric=MetricEntry(name=config.metric.name, greater=config.metric.greater_is_better),
        classes=inputs.data.class_sizes,
        positive=inputs.task.positive,
        labelled_rows=_labelled_rows(inputs),
        kernels_reordered=inputs.reorders_kernels,
        one_test_set=inputs.has_one_test_set,
        group_folds=bool(config.split.folds) and inputs.data.groups is not None and not inputs.data.given_test,
    )


def _labelled_rows(inputs: Inputs) -> str:
    """A digest of the rows and their labels, whatever the features are and whichever class is the positive one."""
    data = inputs.data
    if data.y is None or inputs.config.datasets[0].synthetic:  # a generator may give every draw the same labels
        return data.digest[:20]
    y = data.y[np.argsort(data.ids, kind="stable")]
    labels = rows_digest((y,)) if y.ndim > 1 else (pd.factorize(y)[0] if data.classes else y).tolist()
    return digest_of([sorted(data.ids.tolist()), labels])


def _without_folders(messages: list[str], inputs: Inputs) -> list[str]:
    folders = {Path(os.environ.get("MKLRUN_DATA", ""))}

    def note(path: str) -> str:
        folders.add(Path(path).parent)
        return path

    map_paths(inputs.config.resolved(), note)
    prefixes = sorted((f"{folder}{os.sep}" for folder in folders if folder.is_absolute()), key=len, reverse=True)

    def shorten(text: str) -> str:
        for prefix in prefixes:
            text = text.replace(prefix, "")
        return text

    return list(map(shorten, messages))
