"""Where a data set comes from: a file, several views, a name, OpenML or a generator."""

import os
from pathlib import Path

import numpy as np

from mklrun.base import InputError, suggest
from mklrun.data.formats import from_frame, read_table
from mklrun.data.spec import DataSpec
from mklrun.data.synthetic import generate
from mklrun.data.table import TEXT, Table

BUNDLED = Path(__file__).parent / "bundled"
FROM_SKLEARN = ("breast_cancer", "diabetes", "digits", "iris", "wine")


def _files(folder: Path) -> dict[str, Path]:
    return {path.name.partition(".csv")[0]: path for path in [*folder.glob("*.csv.gz"), *folder.glob("*.csv")]}


def open_source(spec: DataSpec, seed: int) -> tuple[Table, str | None]:
    """The table, and its task if the source knows it."""
    if spec.synthetic:
        return generate(spec, seed)
    if spec.path:
        return read_table(Path(spec.path), spec, _named_columns(spec)), None
    if spec.views:
        return _join_views(spec), None
    own = _files(Path(os.environ["MKLRUN_DATA"])) if os.environ.get("MKLRUN_DATA") else {}
    files, name = _files(BUNDLED) | own, str(spec.source or spec.name)
    if name in files:
        table = read_table(files[name], spec, _named_columns(spec))
        if name not in own:
            table.source, table.notes = f"bundled {name}", []
        elif name not in _files(BUNDLED):
            return table, None
        return (
            table,
            "regression" if "target" in table.columns else "classification" if "label" in table.columns else None,
        )
    if name in FROM_SKLEARN:
        return _from_sklearn(name)
    if spec.openml:
        return _from_openml(spec.openml)
    raise InputError(
        f"there is no data set named {name!r}. {suggest(name, sorted([*files, *FROM_SKLEARN]))} "
        "For a file of your own, give its `path`, or put <name>.csv in the folder $MKLRUN_DATA."
    )


def _named_columns(spec: DataSpec) -> list[str]:
    named = [spec.label, spec.groups, *spec.drop, *spec.categorical, *spec.text]
    return [name for name in named if name]


def _from_sklearn(name: str) -> tuple[Table, str]:
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")(as_frame=True)
    table = from_frame(f"scikit-learn's {name}", bunch.data)
    regression = "target_names" not in bunch
    table.label = "target" if regression else "label"
    target = bunch.target.to_numpy()
    table.columns[table.label] = target if regression else np.array(bunch.target_names).astype(str)[target].astype(TEXT)
    return table, "regression" if regression else "classification"


def _from_openml(number: int) -> tuple[Table, str | None]:
    from sklearn import datasets

    try:
        bunch = datasets.fetch_openml(data_id=number, as_frame=True, n_retries=1)
    except (OSError, ValueError) as error:
        raise InputError(
            f"OpenML data set {number} is not in the cache ({datasets.get_data_home()}) and could not be fetched: "
            f"{error}. Check the id and the network, or download the file and give its `path`."
        ) from None
    table = from_frame(f"OpenML {number}", bunch.frame)
    table.label = bunch.target_names[0] if bunch.target_names else None
    return table, ("classification" if table.label in table.categorical else "regression") if table.label else None


def _join_views(spec: DataSpec) -> Table:
    """One file for each view, row for row. Columns become view.column, and the label need be in the first file only."""
    tables = {view: read_table(Path(path), spec, _named_columns(spec)) for view, path in (spec.views or {}).items()}
    first = next(iter(tables.values()))
    label = first.find(spec.label, "label") if spec.label else first.label or list(first.columns)[-1]
    joined = Table(f"views {', '.join(tables)}", {}, label=label, decimal=first.decimal)
    shared = {label, *spec.drop, *filter(None, [spec.groups])}
    for view, table in tables.items():
        if len(table) != len(first) or table.decimal != first.decimal:
            raise InputError(
                f"{table.source} has {len(table)} rows with decimal mark {table.decimal!r}, but {first.source} has "
                f"{len(first)} with {first.decimal!r}. Views must match row for row."
            )
        own_label = label if table.named else list(table.columns)[-1]
        if table is not first and own_label in table.columns:
            differs = table.words(own_label) != first.words(label)
            if differs.any() and table.named:
                raise InputError(
                    f"{table.place(label, int(differs.argmax()))}: the label differs in {first.source}. "
                    "Views must match row for row."
                )
            if not differs.any():
                del table.columns[own_label]
        for name in (shared - {label}) & table.columns.keys() & first.columns.keys() if table.named else ():
            if (differs := table.words(name) != first.words(name)).any():
                place = table.place(name, int(differs.argmax()))
                raise InputError(f"{place}: it differs in {first.source}. Views must match row for row.")
        for name, column in table.columns.items():
            keeps_name = name in shared and (table.named or table is first)
            joined.columns.setdefault(name if keeps_name else f"{view}.{name}", column)
        joined.categorical |= {f"{view}.{name}" for name in table.categorical}
    return joined
