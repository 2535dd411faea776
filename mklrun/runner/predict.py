"""Apply a saved model to new files."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mklrun.base import InputError
from mklrun.data.encoding import level_positions
from mklrun.data.formats import read_table
from mklrun.data.join import Member
from mklrun.data.matrices import Matrices, read_matrices
from mklrun.data.new_rows import NewRows, TrainingColumns, join_new_rows, new_block, new_member
from mklrun.data.spec import Join, MatrixSpec, ReadOptions
from mklrun.data.table import Hints
from mklrun.kernels.points import MatrixRows
from mklrun.learning.model import Model
from mklrun.learning.training import Sample
from mklrun.methods.selection import class_codes
from mklrun.results.archive import unpack
from mklrun.solvers.dispatch import SolverOptions


def load_model(path: Path) -> Model:
    content = unpack(path)
    try:
        return Model.from_plain(content)
    except (KeyError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise InputError(f"{path}: the model is damaged ({str(error).splitlines()[0]}). Fit it again.") from None


def predict_file(
    model: Model,
    data: Sequence[str],
    options: ReadOptions,
    kernels: Sequence[Path],
    scores: bool,
    warn: Callable[[str], None],
    join: Join | None = None,
) -> pd.DataFrame:
    """A row for each new sample. Their names are printed if the study stated `id`, or its join can change the rows."""
    about = model.about
    if join == "outer" != about.get("join"):
        raise InputError("--join outer is for a model of a study with `join: outer`.")
    join = join or about.get("join", "exact")
    trained = _kernel_files(model)
    matrices = _read_kernels(trained, kernels)
    members, views = _read_data(model, data, options, join)
    new = join_new_rows(members, matrices, model.encoder.kinds, model.encoder.levels, views, join)
    for text in filter(None, [new.note, *(f"warning: {text}" for text in new.warnings)]):
        warn(text)
    for name, levels in model.encoder.levels.items():
        if len(unseen := np.flatnonzero(level_positions(levels, new.features.words[name]) < 0)):
            place = new.table.place(name, unseen[0])
            warn(f"warning: {place}: training never saw this category ({len(unseen)} such rows).")
    values, classes = (
        model.scores(_sample(model, new, trained, matrices, join, warn), SolverOptions().budget()),
        about["classes"],
    )
    frame = pd.DataFrame({"prediction": np.array(classes, dtype=object)[class_codes(values)] if classes else values[0]})
    if scores:
        frame[["score"] if len(values) == 1 else [f"score_{name}" for name in classes]] = values.T
    if about.get("id") and new.names is None and len(members) + len(matrices) > 1 and join != "position":
        warn(f"warning: no file has the column {about['id']!r}, so rows are paired by position, and `id` counts them.")
    if about.get("id") or join in ("inner", "outer"):
        frame.insert(0, "id", np.arange(len(frame)) if new.names is None else new.names)
    return frame


def _read_data(
    model: Model, data: Sequence[str], options: ReadOptions, join: Join
) -> tuple[dict[str, Member], dict[str, str]]:
    """The files by their view, which is '' for a lone table, and the view of each feature."""
    about, kinds = model.about, model.encoder.kinds
    if len(about["views"]) == len(data) == 1 and "=" not in data[0] and "reading" in about:
        with suppress(InputError):  # it may instead have the columns view.column
            return _read_data(model, [f"{about['views'][0]}={data[0]}"], options, join)
    if not (about["views"] and data and "=" in data[0]):
        if len(data) > 1 or (kinds and not data):
            raise InputError("give one data file, or VIEW=FILE for each view of the model.")
        members = {"": _read_view(model, "", data[0], options, list(kinds))} if data else {}
        return members, dict.fromkeys(kinds, "")
    views = {name: max((v for v in about["views"] if name.startswith(f"{v}.")), key=len) for name in kinds}
    paths = dict(item.partition("=")[::2] for item in data)
    needed = dict.fromkeys(views.values())
    if paths.keys() - set(about["views"]) or len(paths) < len(data) or (needed.keys() - paths and join != "outer"):
        raise InputError(f"the model has the views {', '.join(needed)}. Give VIEW=FILE for each.")
    members = {}
    for view in sorted(paths, key=lambda view: (view != about.get("lead"), about["views"].index(view))):
        wanted = [name.removeprefix(f"{view}.") for name in kinds if views[name] == view]
        members[view] = _read_view(model, view, paths[view], options, wanted)
    return members, views


def _read_view(model: Model, view: str, path: str, options: ReadOptions, wanted: list[str]) -> Member:
    """It is read as training's file was, unless the command line says otherwise."""
    about, prefix = model.about, f"{view}." if view else ""
    stored: dict[str, Any] = {"zero_based": about["zero_based"]} | about.get("reading", {}).get(view, {})
    id_column = stored.pop("id", None) or about.get("id")
    order = stored.pop("columns", None) or [c.removeprefix(prefix) for c in about["columns"] if c.startswith(prefix)]
    options = options.model_copy(update={key: stored[key] for key in stored.keys() - options.model_fields_set})
    numeric = {name for name in wanted if model.encoder.kinds[prefix + name] == "number"}
    hints = Hints(order, [name for name in order if name not in numeric], id_column)
    table = read_table(Path(path), options, hints)
    if table.row_names is not None and wanted and wanted[0] not in table.columns and wanted[0] in table.row_names:
        flag = "--no-transpose" if options.transpose else "--transpose"
        raise InputError(f"{path}: its rows and columns are the other way round than in training. Add {flag}.")
    return new_member(table, view or None, wanted, order, id_column) if wanted or not table.kernel else Member(table)


def _kernel_files(model: Model) -> list[TrainingColumns]:
    if "kernel_files" in model.about:
        return [TrainingColumns(**stored) for stored in model.about["kernel_files"]]
    widths = {key: rows.matrix.shape[1] for key, rows in model.support.matrices.items()}  # format 1
    return [TrainingColumns([key], width, np.arange(width)) for key, width in widths.items()]


def _read_kernels(trained: Sequence[TrainingColumns], paths: Sequence[Path]) -> list[Matrices]:
    names = [Path(file.keys[0]).name.removesuffix("[1]") for file in trained]
    given = [path.name for path in paths]
    if len(given) != len(names):
        raise InputError(
            f"the model has {len(names)} file(s) of precomputed kernels ({', '.join(names) or 'none'}). "
            "Give --kernel FILE for each, in that order."
        )
    if given != names and sorted(given) == sorted(names):
        raise InputError(f"--kernel gives the model's files in another order. Give them as {', '.join(names)}.")
    return [
        read_matrices(MatrixSpec(path=str(path), variable=file.variable), file.like).with_shared_names()
        for file, path in zip(trained, paths, strict=True)
    ]


def _sample(
    model: Model,
    new: NewRows,
    trained: Sequence[TrainingColumns],
    matrices: Sequence[Matrices],
    join: Join,
    warn: Callable[[str], None],
) -> Sample:
    found, absent = {}, dict(new.features.absent)
    for file, given, rows in zip(trained, matrices, new.kernel_rows, strict=True):
        columns, warning = file.locate(given, model.support.matrices[file.keys[0]].index, join)
        if warning:
            warn(f"warning: {warning}")
        for layer, key in enumerate(file.keys):
            block, diagonal = new_block(given, layer, rows, columns, np.inf if file.distance else 0.0)
            support = model.support.matrices[key]
            if len(block) == block.shape[1] and np.array_equal(np.diagonal(block)[support.index], support.diagonal):
                diagonal = np.diagonal(block).astype(float)  # it is the training matrix
            found[key] = MatrixRows(block, np.arange(len(block)), diagonal)
            absent |= {key: rows < 0} if (rows < 0).any() else {}
    return Sample(replace(new.features, absent=absent), found)
