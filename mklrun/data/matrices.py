"""Precomputed kernel matrices: reading, checking and, on request, repairing them."""

import hashlib
import zipfile
from pathlib import Path

import numpy as np

from mklrun.base import Array, InputError
from mklrun.data.formats import read_table
from mklrun.data.spec import ReadOptions

CHECKED_ROWS = 5000  # a larger matrix is checked for definiteness in random principal blocks of this size
REPAIRED_ROWS = 10_000
ROUNDING = 2e-6  # of an entry, relative to the diagonal: single precision, or six digits in a text file


def read_matrix(path: Path) -> Array:
    """A .npy file is memory-mapped. A .npz or .mat file must hold one matrix; any other file is read as a table."""
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".npz", ".mat") or not path.is_file():
        table = read_table(path, ReadOptions(header=None if path.is_file() and _has_words(path) else False))
        return np.column_stack([table.numbers(name, "Save the matrix as numbers alone.") for name in table.columns])
    try:
        if suffix == ".mat":
            from scipy.io import loadmat

            arrays = [array for name, array in loadmat(path).items() if not name.startswith("__")]
        else:
            loaded = np.load(path, mmap_mode="r", allow_pickle=False)
            arrays = [loaded] if isinstance(loaded, np.ndarray) else list(loaded.values())
    except (OSError, ValueError, EOFError, NotImplementedError, IndexError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot read a matrix from it ({error}). Save it with numpy.save.") from None
    if len(arrays) != 1 or arrays[0].ndim != 2 or arrays[0].dtype.kind not in "fiub" or not hasattr(arrays[0], "flags"):
        found = ", ".join(f"{array.dtype} {array.shape}" for array in arrays)
        raise InputError(f"{path}: it must hold one dense matrix of real numbers, but holds: {found}.")
    matrix = np.asarray(arrays[0])
    return matrix if matrix.dtype in (np.float32, np.float64) else matrix.astype(float)


def _has_words(path: Path) -> bool:
    """Whether the first line starts with an empty or quoted cell or a word, as the header of a saved frame does."""
    with path.open("rb") as stream:
        return stream.read(16).removeprefix(b"\xef\xbb\xbf").lstrip(b" ")[:1] not in b"+-.0123456789\x1f"


def digest(matrix: Array) -> str:
    hasher = hashlib.sha256()
    for start in range(0, len(matrix), 256):
        hasher.update(np.ascontiguousarray(matrix[start : start + 256], dtype=float).data)
    return hasher.hexdigest()


def checked_kernel(name: str, matrix: Array, n: int, repair: bool = False, definite: bool = True) -> Array:
    """The matrix, if it is an n×n kernel up to rounding. Without `definite`, its shape alone is checked."""
    from scipy.linalg.lapack import dpotrf

    if matrix.shape != (n, n):
        raise InputError(f"{name}: its shape is {matrix.shape}, but the data has {n} rows. It must be ({n}, {n}).")
    if not definite:
        return matrix
    remedy = "Mend it, or set `repair: true` to use the nearest kernel matrix."
    scale = float(np.abs(np.diagonal(matrix)).max())
    for i in range(0, n, 256):
        for j in range(0, i + 1, 256):
            with np.errstate(invalid="ignore"):
                difference = np.abs(matrix[i : i + 256, j : j + 256] - matrix[j : j + 256, i : i + 256].T)
            if not (largest := difference.max()) <= 5 * ROUNDING * scale and not (repair and np.isfinite(largest)):
                row, col = np.add(np.unravel_index(difference.argmax(), difference.shape), (i, j))
                pair = (
                    f"entry ({row}, {col}) is {matrix[row, col]:.6g} and entry ({col}, {row}) is {matrix[col, row]:.6g}"
                )
                if not np.isfinite(largest):
                    raise InputError(f"{name}: it is not finite: {pair}. Mend it.")
                raise InputError(f"{name}: it is not symmetric: {pair}. {remedy}")
    if repair:
        if n > REPAIRED_ROWS:
            raise InputError(
                f"{name}: `repair` takes at most {REPAIRED_ROWS:,} rows, not {n:,}. Mend the matrix yourself."
            )
        values, vectors = np.linalg.eigh((matrix.astype(float) + matrix.T) / 2)
        roots = vectors * np.sqrt(np.maximum(values, 0))
        return roots @ roots.T
    for rows in np.array_split(np.random.default_rng(0).permutation(n), -(-n // CHECKED_ROWS)):
        block = np.array(matrix if len(rows) == n else matrix[np.ix_(np.sort(rows), np.sort(rows))], dtype=float)
        block[np.diag_indices_from(block)] += ROUNDING * scale * np.sqrt(len(rows)) + 1e-300
        if dpotrf(block.T, lower=True, overwrite_a=True, clean=False)[1]:
            least = np.linalg.eigvalsh(matrix[np.ix_(rows, rows)].astype(float))[0]
            raise InputError(f"{name}: it is not positive semidefinite: an eigenvalue is {least:.3g} or less. {remedy}")
    return matrix if matrix.flags.c_contiguous or not matrix.flags.f_contiguous else matrix.T
