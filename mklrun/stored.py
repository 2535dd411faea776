"""Open a run folder or a saved model from Python."""

import io
import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mklrun.base import Array, InputError, suggest
from mklrun.base.helper_modules import provide_helpers
from mklrun.extend.loading import Source, load_extensions
from mklrun.inference.new_tables import Given
from mklrun.inference.predict import prediction_table, score_new_rows
from mklrun.inference.saved import ModelRecord
from mklrun.io.options import Frame, ReadOptions, is_frame
from mklrun.io.table import to_number
from mklrun.storage.contents import inspect
from mklrun.storage.files import read_csv
from mklrun.storage.ledger import Ledger
from mklrun.storage.names import REPORT
from mklrun.tasks.classification import for_each_class

Kernels = Mapping[str, Any] | Sequence[Any]


class StoredRun:
    """A run folder. Each of its CSV files is an attribute: ``results``, ``bounds``, ``weights``, ``summary``, ...

    Attributes
    ----------
    path : Path
        The folder. A row's ``model`` is a path inside it.
    tables : list of str
        The names of the tables that it holds.
    manifest : dict
        The contents of run.json.
    """

    def __init__(self, path: Path) -> None:
        self._inspection = inspection = inspect(path)
        self.path, self.manifest = path, inspection.plain_manifest
        present = [file.name for file in path.glob("*.csv")]
        self.tables = sorted(Path(name).stem for name in {*present, *inspection.rebuilt, *inspection.lost})
        for text in inspection.warnings:
            warnings.warn(text, stacklevel=3)

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in (tables := vars(self).get("tables", ())):
            raise AttributeError(f"the run has no {name}.csv. {suggest(name, tables)}")
        self._inspection.require(file := f"{name}.csv")
        if file in REPORT and Ledger(self.path).has_changed(file):
            warnings.warn(f"{self.path / file} may have changed. `mklrun report` writes it again.", stacklevel=2)
        source = io.StringIO(self._inspection.rebuilt[file]) if file in self._inspection.rebuilt else self.path / file
        setattr(self, name, _with_numbers(read_csv(source)))
        return getattr(self, name)

    def __dir__(self) -> list[str]:
        return list({*super().__dir__(), *self.tables})

    def __repr__(self) -> str:
        return f"<the run in {self.path}: {', '.join(self.tables)}>"


def _with_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Names and labels are read as text. They become numbers where all of them read back as just those."""
    for columns in (["id"], ["group"], ["label", "prediction"]):
        columns = [name for name in columns if name in table]
        words = pd.unique(table[columns].to_numpy().ravel()).tolist() if columns else []
        if words and not pd.isna(words).any():
            typed = dict(zip(words, _typed(words).tolist(), strict=True))
            table = table.assign(**{name: table[name].map(typed) for name in columns})
    return table


def load_run(path: str | PathLike[str]) -> StoredRun:
    """Open a run folder.

    Parameters
    ----------
    path : str or path
        The folder that `fit`, `sweep`, `cluster` or `run_study` wrote.

    Returns
    -------
    StoredRun
        It has a DataFrame for each CSV file, under the file's stem.
    """
    return StoredRun(Path(path))


class SavedModel:
    """A model that a study saved, with its preprocessing.

    Attributes
    ----------
    classes : list of str or None
        The classes as the data spelt them, or None if the label has none.
    """

    def __init__(self, record: ModelRecord, extensions: Sequence[type] = ()) -> None:
        self._extensions = extensions
        self._record, self.classes = record, record.task.classes

    def predict(
        self,
        table: Any = None,
        *,
        kernels: Kernels = (),
        confounds: Any = None,
        labels: Any = None,
        fill_missing: bool = False,
    ) -> Any:
        """Predict new rows.

        Parameters
        ----------
        table : DataFrame or path, or a dict with one for each view
            Columns are matched by name, and views by their rows' names. An array has training's features in order.
        kernels : dict of DataFrames, arrays or paths
            New rows by training rows, for each file of precomputed kernels, under that file's name in the study.
            A model of one such file also takes a list of one.
        confounds : DataFrame or path
            The rows' confounds, if the study has any and `table` does not hold them.
        labels : DataFrame or path
            A table like the study's `labels`, if `features` or a `key` named its columns. It need not hold the label.
        fill_missing : bool, default=False
            Whether features that `table` lacks are filled from the training rows.

        Returns
        -------
        Series, or for many targets a DataFrame
            Classes, targets or risks, under the rows' names. Classes are numbers if all of them are.
        """
        columns = self._table(table, kernels, confounds, labels, fill_missing)
        predicted = columns if self._record.task.has_many_targets else columns["prediction"]
        if not self.classes:
            return predicted
        typed = _typed(self.classes)[self._record.task.parse(predicted.tolist())]
        return pd.Series(typed, predicted.index, name="prediction")

    def predict_proba(self, table: Any = None, **others: Any) -> pd.DataFrame:
        """The probabilities, with a column for each class. The arguments are `predict`'s."""
        columns = self._table(table, **others, proba=True).drop(columns="prediction")
        return pd.DataFrame(for_each_class(columns.to_numpy().T).T, columns.index, _typed(self.classes or []))

    def decision_function(self, table: Any = None, **others: Any) -> Any:
        """The decision values: a Series, or for more than two classes a DataFrame. The arguments are `predict`'s."""
        columns = self._table(table, **others, scores=True).drop(columns="prediction", errors="ignore")
        return columns["score"] if columns.shape[1] == 1 else columns

    def _table(
        self,
        table: Any,
        kernels: Kernels = (),
        confounds: Any = None,
        labels: Any = None,
        fill_missing: bool = False,
        scores: bool = False,
        proba: bool = False,
    ) -> pd.DataFrame:
        """The columns that `mklrun predict` prints."""
        data: Given
        if isinstance(table, Mapping):
            data = {view: self._source(rows, f"the table {view}") for view, rows in table.items()}
        else:
            data = [] if table is None else [self._source(table, "the table")]
        named: list[tuple[str | None, Any]]
        if isinstance(kernels, Mapping):
            named = [(str(name), kernel) for name, kernel in kernels.items()]
        else:
            named = [(None, kernel) for kernel in (kernels if isinstance(kernels, list | tuple) else [kernels])]
        matrices = [(name, Path(kernel) if isinstance(kernel, str | PathLike) else kernel) for name, kernel in named]
        provide_helpers(self._extensions)
        sides = self._side_table(confounds, "confounds"), self._side_table(labels, "labels")
        scored = score_new_rows(self._record, data, ReadOptions(), matrices, _warn, None, *sides, fill_missing)
        columns = prediction_table(scored, scores, proba)
        leading = labels if scored.has_read_labels else table
        return columns if self._record.layout.id else columns.set_axis(_callers_index(leading, columns.index))

    def _side_table(self, table: Any, name: str) -> Any:
        if not (table is None or isinstance(table, str | PathLike | pd.DataFrame)):
            raise InputError(f"`{name}` must be a DataFrame or a path.")
        return None if table is None else self._source(table, f"the {name}")

    def _source(self, table: Any, name: str) -> Any:
        if isinstance(table, str | PathLike):
            return Path(table)
        if is_frame(table) and table.ndim == 2:
            return Frame(table, name)
        features = list(self._record.predictor.encoder.kinds)
        if np.ndim(table) != 2 or np.shape(table)[1] != len(features):
            raise InputError(f"{name} must be a DataFrame, or an array with the model's {len(features)} features.")
        return Frame(pd.DataFrame(table, columns=features), name)


def _callers_index(table: Any, names: pd.Index) -> pd.Index:
    """The rows' names as the caller's frame has them, with their own dtype."""
    if is_frame(table):
        return table.index if len(table) == len(names) else names
    frames = filter(is_frame, table.values()) if isinstance(table, Mapping) else ()
    return next((frame.index for frame in frames if frame.index.astype(str).equals(names.astype(str))), names)


def _typed(classes: list[str]) -> Array:
    """Numbers or truth values if the classes read back as just those, so that predictions compare with labels."""
    if set(classes) <= {"True", "False"}:
        return np.array(classes) == "True"
    numbers = pd.to_numeric(pd.Series(classes), errors="coerce").to_numpy()
    numbers = np.array(list(map(to_number, classes))) if numbers.dtype == float else numbers  # to the last digit
    exact = all(text in (str(number), f"{number:g}") for text, number in zip(classes, numbers, strict=True))
    return numbers if exact and np.isfinite(numbers).all() else np.array(classes, dtype=object)


def _warn(text: str) -> None:
    warnings.warn(text.removeprefix("warning: "), stacklevel=4)


def load_model(path: str | PathLike[str], extensions: Sequence[Source] = ()) -> SavedModel:
    """Open a model from the ``models`` folder of a run. No code in the file is run.

    Parameters
    ----------
    path : str or path
        Its .npz file.
    extensions : list of paths or classes
        Those that define any kernel of your own that it uses.

    Returns
    -------
    SavedModel
        It predicts from raw rows, as the study read them.
    """
    parts = load_extensions(extensions)
    record = ModelRecord.read(Path(path), parts)
    if record.status != "ok":
        warnings.warn(f"{path}: the fit of this model did not converge.", stacklevel=2)
    return SavedModel(record, parts)
