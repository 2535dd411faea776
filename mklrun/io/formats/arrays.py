"""NumPy's and MATLAB's files of named arrays. Nothing is unpickled."""

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mklrun.base import Array, InputError, suggest
from mklrun.io.formats.base import Format, require_module
from mklrun.io.options import ReadOptions
from mklrun.io.table import MAX_CELLS, TEXT, Hints, Table, as_words, check_size

FEATURE_VARIABLES = ("X", "data", "features", "fea")
LABEL_VARIABLES = ("y", "target", "label", "labels", "gnd", "gt", "truelabel")
NAME_VARIABLE = re.compile(r"(?i)samples|subjects|patients|(sample|subject|patient|row)?_?(name|id)s?")


def check_archive(path: Path) -> None:
    """Refuse a zip archive that would unpack to more than a table may hold."""
    with zipfile.ZipFile(path) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > 16 * MAX_CELLS:
            raise InputError(f"{path}: it unpacks to {size / 1e9:.1f} GB, more than the limit of {MAX_CELLS:,} cells.")


def load_npz(path: Path) -> dict[str, Any]:
    """The file's arrays by name."""
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def load_mat(path: Path) -> dict[str, Any]:
    """The file's arrays by name: dense ones, sparse ones, and cell arrays, which have the dtype object."""
    from scipy.io import matlab

    try:
        if matlab.matfile_version(path)[0] == 2:
            return _load_hdf5(path)
        return {name: array for name, array in matlab.loadmat(path).items() if not name.startswith("__")}
    except InputError:
        raise
    except (matlab.MatReadError, OSError, ValueError, IndexError, TypeError, KeyError) as error:
        fault = f"cannot read this MATLAB file ({error})" if path.stat().st_size else "the file is empty"
        raise InputError(f"{path}: {fault}. Save it again, with save(..., '-v7').") from None


def _load_hdf5(path: Path) -> dict[str, Any]:
    """Version 7.3, which stores each array with its axes reversed."""
    require_module("h5py", "matlab", path, ", or save it with save(..., '-v7')")
    import h5py
    from scipy.sparse import csc_matrix

    def read(node: Any, in_cell: bool = False) -> Any:
        if "MATLAB_sparse" in node.attrs:
            entries: list[Any] = [node[key][()] if key in node else [] for key in ("data", "ir", "jc")]
            return csc_matrix(tuple(entries), shape=(int(node.attrs["MATLAB_sparse"]), len(entries[2]) - 1))
        if "MATLAB_object_decode" in node.attrs:  # its numbers only point to the object
            return np.zeros(0, dtype=[(f"\0{node.attrs['MATLAB_class'].decode()}", float)])
        if isinstance(node, h5py.Group) or node.attrs.get("MATLAB_empty") or node.external or node.is_virtual:
            return np.empty(0)
        check_size(str(path), node.size // 4, 1)  # a stack of kernels may be larger than a table
        array = np.asarray(node).T
        if node.attrs.get("MATLAB_class") == b"char":
            return np.array(["".join(map(chr, row)) for row in array])
        if h5py.check_ref_dtype(node.dtype):
            for index, reference in np.ndenumerate(array):
                array[index] = np.empty(0) if in_cell else read(file[reference], in_cell=True)
        return array

    with h5py.File(path) as file:
        return {name: read(node) for name, node in file.items() if not name.startswith("#")}


def _object_class(array: Any) -> str | None:
    """What a MATLAB object is, such as `categorical` or `table`. None for an array."""
    if type(array).__name__ == "MatlabOpaque":
        return "object, such as a categorical, string or table"
    return next((name[1:] for name in array.dtype.names or () if name.startswith("\0")), None)


def as_array(source: str, array: Any) -> Array:
    """One of scipy's sparse matrices written out, or any other array as it is."""
    if not hasattr(array, "toarray"):
        return np.asarray(array)
    check_size(source, *array.shape)
    return array.toarray()


def inventory(arrays: Mapping[str, Any]) -> str:
    """The arrays' names and shapes, for a message."""
    return ", ".join(f"{name} ({'×'.join(map(str, array.shape)) or 1})" for name, array in arrays.items()) or "nothing"


def matrices_in(array: Any) -> list[Any]:
    """The numeric arrays of a cell array, or else the array itself if it is numeric."""
    cells = list(array.ravel(order="F")) if array.dtype == object else [array]
    are_numeric = all(hasattr(cell, "dtype") and cell.dtype.kind in "fiub" and cell.ndim in (2, 3) for cell in cells)
    return cells if are_numeric else []


def is_square(array: Any) -> bool:
    """Whether it is a square matrix, or a stack or cell array of them."""
    shapes = [matrix.shape for matrix in matrices_in(array)]
    return bool(shapes) and all(shape[1] > 1 and shape[1] in (shape[0], *shape[2:]) for shape in shapes)


def _variable(arrays: Mapping[str, Any], choices: tuple[str, ...]) -> str | None:
    """The first that is there. MATLAB's names are case-sensitive, so one that is spelt as listed beats its twins."""
    names = {name.lower(): name for name in arrays} | {name.lower(): name for name in choices if name in arrays}
    return next((names[choice.lower()] for choice in choices if choice.lower() in names), None)


def sample_names(arrays: Mapping[str, Any], n: int) -> Array | None:
    """The first variable of n entries that is called like names, as words."""
    fitting = (array for name, array in arrays.items() if NAME_VARIABLE.fullmatch(name) and np.size(array) == n)
    return next((as_words(_vector(array)) for array in fitting), None)


def _vector(array: Any) -> Array:
    """Numbers, or text."""
    cells = np.ravel(as_array("a vector", array))
    if cells.dtype.kind in "fiu":
        return cells
    return np.strings.strip(np.array([str(next(iter(np.ravel(cell)), "")) for cell in cells], dtype=TEXT))


class NumPy(Format):
    """A .npz file's X and y."""

    name, suffixes, orients_itself, has_variables = "npz", (".npz",), True, True

    def read(self, path: Path, options: ReadOptions, hints: Hints) -> Table:
        check_archive(path)
        return _table(str(path), load_npz(path), options)


class NumPyArray(Format):
    """A .npy file's columns."""

    name, suffixes, orients_itself = "npy", (".npy",), True

    def read(self, path: Path, options: ReadOptions, hints: Hints) -> Table:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        table = _table(str(path), {"y" if array.shape[1:] in ((), (1,)) else "X": array}, options)
        table.named = False  # one file's x1 is not another's
        return table


class Matlab(Format):
    """A .mat file's X and y. A cell array X holds views."""

    name, suffixes, orients_itself, has_variables = "mat", (".mat",), True, True

    def read(self, path: Path, options: ReadOptions, hints: Hints) -> Table:
        return _table(str(path), load_mat(path), options)


def _label_columns(source: str, y: Any) -> dict[str, Array]:
    """`label` for a vector, and y1, y2 and so on for a matrix of targets."""
    if y.ndim != 2 or min(y.shape) <= 1:
        return {"label": _vector(y)}
    check_size(source, *y.shape)
    return {f"y{j}": _vector(cells) for j, cells in enumerate(as_array(source, y).T, 1)}


def _table(source: str, arrays: Mapping[str, Any], options: ReadOptions) -> Table:
    if options.variable and options.variable not in arrays:
        raise InputError(f"{source}: it has no variable {options.variable!r}. {suggest(options.variable, arrays)}")
    features, labels = options.variable or _variable(arrays, FEATURE_VARIABLES), _variable(arrays, LABEL_VARIABLES)
    for name in filter(None, (features, labels)):
        if kind := _object_class(arrays[name]):
            raise InputError(
                f"{source}: {name} is a MATLAB {kind}, which only MATLAB reads. Save it as numbers or as a cell array "
                "of characters, as double, table2array and cellstr give."
            )
    label_columns = _label_columns(source, arrays[labels]) if labels and labels != features else {}
    y = next(iter(label_columns.values()), None)
    views = matrices_in(arrays[features]) if features else []
    if views and all(X.ndim == 2 for X in views):
        in_cells = arrays[str(features)].dtype == object
        table = Table(source, {})
        for number, X in enumerate(views, 1):
            across = options.transpose or (in_cells and y is not None and X.shape[0] != len(y) == X.shape[1])
            X = X.T if across else X
            if (expected := len(table) if y is None else len(y)) and X.shape[0] != expected:
                raise InputError(
                    f"{source}: {features} has {X.shape[0]} rows, but there are {expected} samples. "
                    "Give one label a row. If the samples are columns, set `transpose: true`."
                )
            check_size(source, X.shape[0], len(table.columns) + X.shape[1])
            prefix = f"view{number}." if in_cells else ""
            table.columns |= {f"{prefix}x{j}": cells for j, cells in enumerate(as_array(source, X).T, 1)}
    elif y is not None and any(map(is_square, arrays.values())):
        table = Table(source, {}, notes=["the labels of its kernels"], kernel=True)
    elif label_columns and not features and (len(arrays) == 1 or len(label_columns) > 1):
        table = Table(source, {})
    else:
        raise InputError(
            f"{source}: save a two-dimensional array X of real numbers, or a cell array of them, and labels y. "
            f"It holds {inventory(arrays)}."
        )
    table.columns |= label_columns
    table.label = "label"  # so that a missing y is named, rather than the last feature taken for it
    table.row_names = sample_names(arrays, len(table))
    return table
