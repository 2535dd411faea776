"""Data sets that come by name, from OpenML or from a generator."""

import os
from pathlib import Path

import numpy as np

from mklrun.base import InputError, suggest
from mklrun.data.spec import DataSpec
from mklrun.data.synthetic import Draw, generate
from mklrun.io.frames import from_frame
from mklrun.io.reading import read_table
from mklrun.io.table import TEXT, Hints, Table, check_size

BUNDLED = Path(__file__).parent / "bundled"
BUNDLED_TASKS = {"target": "regression", "label": "classification"}  # by the heading of the label
FROM_SKLEARN = ("breast_cancer", "diabetes", "digits", "iris", "wine")
POSITIVE = {"heart": "present", "ionosphere": "g", "breast-wisconsin": "malignant", "breast_cancer": "malignant"}


def _files(folder: Path) -> dict[str, Path]:
    return {path.name.partition(".csv")[0]: path for path in [*folder.glob("*.csv.gz"), *folder.glob("*.csv")]}


def open_source(spec: DataSpec, seed: int, hints: Hints, draw: Draw | None = None) -> tuple[Table, str | None]:
    """The table, and its task if the source knows it."""
    if spec.synthetic:
        return generate(spec, seed, draw)
    users_files = _files(Path(os.environ["MKLRUN_DATA"])) if os.environ.get("MKLRUN_DATA") else {}
    files, name = _files(BUNDLED) | users_files, str(spec.source or spec.name)
    if spec.openml and name not in users_files:  # the user's own file stands in for the download
        return _from_openml(spec)
    if name in files:
        table = read_table(files[name], spec, hints)
        if name not in users_files:
            table.source, table.notes = f"bundled {name}", []
        tasks = [task for label, task in BUNDLED_TASKS.items() if label in table.columns and name in _files(BUNDLED)]
        return table, next(iter(tasks), None)
    if name in FROM_SKLEARN:
        return _from_sklearn(name)
    raise InputError(
        f"there is no data set named {name!r}. {suggest(name, sorted([*files, *FROM_SKLEARN]))} "
        "For a file of your own, give its `path`, or put <name>.csv in the folder $MKLRUN_DATA."
    )


def stated_positive(spec: DataSpec) -> str | None:
    """The positive class of a bundled set that has two."""
    by_name = not (spec.path or spec.frame or spec.views or spec.labels or spec.openml or spec.synthetic)
    return POSITIVE.get(str(spec.source or spec.name)) if by_name else None


def _from_sklearn(name: str) -> tuple[Table, str]:
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")(as_frame=True)
    table = from_frame(f"scikit-learn's {name}", bunch.data)
    table.label, y = "target", bunch.target.to_numpy()
    if "target_names" in bunch:
        table.label, y = "label", np.array(bunch.target_names).astype(str)[y].astype(TEXT)
    table.columns[table.label] = y
    return table, BUNDLED_TASKS[table.label]


def _from_openml(spec: DataSpec) -> tuple[Table, str | None]:
    import pandas as pd
    from sklearn import datasets

    # The pandas parser of scikit-learn before 1.10 fails on numeric categories under pandas 3.1. And where a sparse
    # set omits a target's zeros, scikit-learn leaves memory unset, so targets are fetched as features.
    try:
        bunch = datasets.fetch_openml(
            data_id=spec.openml, target_column=None, as_frame="auto", parser="liac-arff", n_retries=1
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"OpenML data set {spec.openml} is not in the cache ({datasets.get_data_home()}) and could not be fetched: "
            f"{error}. Check the id and the network, or download the file and give its `path`."
        ) from None
    source, frame = f"OpenML {spec.openml}", bunch.frame
    stated = (bunch.details.get("default_target_attribute") or "").split(",")
    targets = [name for name in map(str.strip, stated) if name in bunch.feature_names]
    if frame is None:  # a sparse set, whose categories come as their positions
        check_size(source, *bunch.data.shape)
        frame = pd.DataFrame(bunch.data.toarray(), columns=bunch.feature_names)
        for name, levels in bunch.categories.items():
            frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), levels)
    table = from_frame(source, frame)
    if len(targets) > 1:
        chosen = [table.find(name, "label") for name in spec.label_names] or (targets if spec.label else targets[:1])
        named = {*chosen, *map(table.lookup, spec.set_aside)}
        table.columns = {name: cells for name, cells in table.columns.items() if name in named or name not in targets}
        table.notes.append(f"it has {len(targets)} targets, and none is a feature")
    table.blank(spec.missing)
    table.label = targets[0] if targets else None
    return table, ("classification" if table.label in table.categorical else "regression") if table.label else None
