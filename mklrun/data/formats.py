"""Read a data file of any supported format into a Table. List a new format in READERS and SUFFIXES."""

import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from mklrun.base import Array, InputError, suggest
from mklrun.data.delimited import lines_of, read_delimited
from mklrun.data.grid import to_table
from mklrun.data.spec import ReadOptions
from mklrun.data.table import MAX_CELLS, TEXT, Table, check_size, numbered


def from_frame(source: str, frame: Any) -> Table:
    """A pandas DataFrame. Its dtypes say which columns are categories."""
    table = Table(source, {})
    for name, column in frame.items():
        if str(name) in table.columns:
            raise InputError(f"{source}: two columns are named {name!r}. Rename one.")
        if column.dtype.kind in "fiu":
            table.columns[str(name)] = column.to_numpy(dtype=float, na_value=np.nan)
            continue
        cells = ["" if missing else str(cell) for cell, missing in zip(column, column.isna(), strict=True)]
        table.columns[str(name)] = np.array(cells, dtype=TEXT)
        if column.dtype.name in ("category", "bool", "boolean"):
            table.categorical.add(str(name))
    return table


def _libsvm(path: Path, options: ReadOptions, expected: Iterable[str]) -> Table:
    from sklearn.datasets import load_svmlight_file

    rows = [(i, line.strip()) for i, line in enumerate(lines_of(path, options), 1) if line.partition("#")[0].strip()]
    X, _ = load_svmlight_file(io.BytesIO("\n".join(line for _, line in rows).encode()), zero_based=True)
    check_size(str(path), *X.shape)
    uses_zero = bool((X.indices == 0).any())
    if uses_zero and options.zero_based is False:
        raise InputError(f"{path}: it has a feature 0, but indices start at 1 in training. Set `zero_based: true`.")
    zero_based = uses_zero or bool(options.zero_based)
    labels = np.array([line.split()[0] for _, line in rows], dtype=TEXT)
    table = numbered(str(path), X.toarray()[:, 1 - zero_based :], labels)
    table.lines, table.zero_based = np.array([i for i, _ in rows]), zero_based
    table.notes.append(f"LIBSVM format, indices from {1 - zero_based}")
    return table


def _arff(path: Path, options: ReadOptions, expected: Iterable[str]) -> Table:
    import arff

    try:
        content = arff.load(line.rstrip("\r\n") for line in lines_of(path, options))
    except arff.ArffException as error:
        raise ValueError(str(error)) from None
    table = Table(str(path), {})
    for (name, kind), cells in zip(content["attributes"], zip(*content["data"], strict=True), strict=False):
        if kind in ("NUMERIC", "REAL", "INTEGER"):
            table.columns[name] = np.array(cells, dtype=float)
        else:
            table.columns[name] = np.array([cell or "" for cell in cells], dtype=TEXT)
            table.categorical |= {name} if isinstance(kind, list) else set()
    return table


def _from_arrays(path: Path, arrays: Mapping[str, Any]) -> Table:
    names = {name.lower(): name for name in arrays if not name.startswith("__")}
    features = next((names[key] for key in ("x", "data", "features", "fea") if key in names), None)
    labels = next((names[key] for key in ("y", "target", "label", "labels", "gnd") if key in names), None)
    if not features or len(arrays[features].shape) != 2:
        raise InputError(f"{path}: save a two-dimensional array X and labels y. It holds: {', '.join(names.values())}.")
    X = arrays[features]
    check_size(str(path), *X.shape)
    X = X.toarray() if hasattr(X, "toarray") else X
    if X.dtype.kind not in "fiub":
        raise InputError(f"{path}: {features} must hold real numbers, not {X.dtype}.")
    y: Array | None = np.ravel(arrays[labels]) if labels else None
    if y is not None and len(y) != len(X):
        raise InputError(
            f"{path}: {features} has {len(X)} rows, but {labels} has {len(y)} values. Give one label a row."
        )
    if y is not None and y.dtype.kind not in "fiu":
        y = np.strings.strip(np.array([np.ravel(cell)[0] for cell in y]).astype(str).astype(TEXT))
    table = numbered(str(path), X, y)
    table.label = "label"  # so that a missing y is named, rather than the last feature taken for it
    return table


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > 16 * MAX_CELLS:
            raise InputError(f"{path}: it unpacks to {size / 1e9:.1f} GB, more than the limit of {MAX_CELLS:,} cells.")


def _npz(path: Path, options: ReadOptions, expected: Iterable[str]) -> Table:
    _check_archive(path)
    with np.load(path, allow_pickle=False) as arrays:
        return _from_arrays(path, dict(arrays))


def _mat(path: Path, options: ReadOptions, expected: Iterable[str]) -> Table:
    from scipy.io.matlab import MatReadError, loadmat

    try:
        return _from_arrays(path, loadmat(path))
    except (NotImplementedError, MatReadError, IndexError) as error:
        raise InputError(f"{path}: cannot read this MATLAB file ({error}). Save it with save(..., '-v7').") from None


def _need(module: str, extra: str, path: Path) -> None:
    if not find_spec(module):
        raise InputError(f"{path}: reading it needs {module}. Run `pip install {module}` (the `{extra}` extra).")


def _parquet(path: Path, options: ReadOptions, expected: Iterable[str]) -> Table:
    _need("pyarrow", "parquet", path)
    import pandas as pd
    from pyarrow.parquet import read_metadata

    metadata = read_metadata(path)
    check_size(str(path), metadata.num_rows, metadata.num_columns)
    return from_frame(str(path), pd.read_parquet(path))


def _excel(path: Path, options: ReadOptions, expected: Iterable[str]) -> Table:
    _need("openpyxl", "excel", path)
    import pandas as pd

    _check_archive(path)
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    tables = [name for name, sheet in sheets.items() if len(sheet) > 2 and sheet.shape[1] > 1] or list(sheets)[:1]
    if options.sheet not in sheets and (options.sheet or len(tables) > 1):
        raise InputError(
            f"{path}: set `sheet` to the sheet that holds the data. {suggest(options.sheet or '', tables)}"
        )
    name = options.sheet or tables[0]
    skipped = range(1, options.skip_rows + 1) if isinstance(options.skip_rows, int) else options.skip_rows
    rows = enumerate(sheets[name].to_numpy().tolist(), 1)
    cells = ((line, [str(cell).strip() for cell in row]) for line, row in rows if line not in skipped)
    table = to_table(str(path), cells, options, expected)
    table.notes.insert(0, f"sheet {name!r}")
    return table


READERS: dict[str, Callable[[Path, ReadOptions, Iterable[str]], Table]] = {
    "csv": read_delimited,
    "libsvm": _libsvm,
    "arff": _arff,
    "npz": _npz,
    "mat": _mat,
    "parquet": _parquet,
    "excel": _excel,
}
SUFFIXES = {
    **{f".{name}": name for name in READERS},
    **{".tsv": "csv", ".svm": "libsvm", ".svmlight": "libsvm", ".pq": "parquet", ".xlsx": "excel", ".xlsm": "excel"},
}
UNREADABLE = {".xls": ".xlsx or CSV", ".ods": ".xlsx or CSV", ".npy": ".npz with X and y", ".pkl": ".npz or Parquet"}


def _format_of(path: Path, options: ReadOptions) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in UNREADABLE:
        raise InputError(f"{path}: {suffix} files are not read. Save it as {UNREADABLE[suffix]}.")
    if suffix in SUFFIXES:
        return SUFFIXES[suffix]
    head = itertools.islice(lines_of(path, options), 20)  # LIBSVM files often have no suffix
    return (
        "libsvm" if any(re.match(r"\s*[-+.\deE]+(\s+(qid|\d+):[-+.\deE]+)+\s*(#|$)", line) for line in head) else "csv"
    )


def read_table(path: Path, options: ReadOptions, expected: Iterable[str] = ()) -> Table:
    if not path.is_file():
        nearby = [other.name for other in path.parent.iterdir() if other.is_file()] if path.parent.is_dir() else []
        hint = suggest(path.name, nearby) if nearby else "Check the path."
        raise InputError(f"{path}: there is no such file. {hint}")
    kind: str = options.format or "data"
    try:
        kind = options.format or _format_of(path, options)
        table = READERS[kind](path, options, expected)
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"{path}: it is not {options.encoding.removesuffix('-sig')} text. Save it as UTF-8, or set `encoding` "
            "(cp1252 for Excel's CSV, utf-16 for its Unicode text)."
        ) from None
    except (OSError, ValueError, EOFError, KeyError, OverflowError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot read it as {kind} ({error}). Save it again, or set `format`.") from None
    if not len(table):
        raise InputError(f"{path}: there are no rows of data.")
    return table
