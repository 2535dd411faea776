"""A data set, loaded and checked."""

import hashlib
import itertools
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mklrun.base import Array
from mklrun.data.checks.empty_cells import empty_column_warnings, missing_shares, refuse_empty_columns
from mklrun.data.checks.suspects import left_out_notes, screen_follow_up, screen_ids, screen_label_copies
from mklrun.data.confounds import confounds_note, read_confounds
from mklrun.data.features import Features, match_columns
from mklrun.data.join.assembly import Assembly, assemble
from mklrun.data.join.groups import Naming, filled_in, find_groups
from mklrun.data.join.precomputed import KernelFile
from mklrun.data.sources import stated_positive
from mklrun.data.spec import LABELS_VIEW, DataSpec
from mklrun.data.synthetic import Draw, bayes_error
from mklrun.io.frames import spread_lists
from mklrun.io.headings import meaning
from mklrun.io.numbers import contents, dense, row_blocks
from mklrun.io.reading import read_table
from mklrun.io.table import Hints, Table
from mklrun.tasks.catalogue import TASKS
from mklrun.tasks.labels import decide_task, in_order
from mklrun.tasks.task import LabelColumn, Task


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features and labels of the training file's rows and then the test file's, with how they were read."""

    name: str
    source: str
    features: Features
    y: Array | None  # the labels, as the task codes them
    task: Task  # without labels, the bare `Task`
    label: str | None
    given_test: int  # so many rows at the end came from `test_path`
    file_columns: list[str]
    zero_based: bool | None
    notes: list[str]  # on how it was read. A report publishes them, so none may quote a sample
    left_out_notes: list[str]  # those of them that name columns which were left out unasked
    warnings: list[str]
    names: Array | None  # of the rows
    kernel_rows: dict[str, Array]  # each row's place in the file of each precomputed kernel
    reordered: bool  # some file's rows were not paired by position
    lead: str  # the view that holds the label
    reading: dict[str, dict]  # for each view, how a new file of it is to be read
    id_like: list[str]  # the IDs that were kept as features
    unlabelled: Features | None = None
    bayes_error: float | None = None  # the least possible, where a generator knows it
    groups: Array | None = None  # codes, (n,); -1 for a test file's rows, which are never split
    group_names: list[str] | None = None
    test_groups: list[str] = field(default_factory=list)  # of the test file's rows, if it names them
    shuffle_blocks: Array | None = None  # codes of the column that labels are shuffled within
    predicts_label: bool = True  # clustering only compares with it
    weights: Array | None = None
    confounds: Features | None = None
    positions: Array | None = None  # in the file, from which some rows may have been left out
    group_column: str | None = None  # that the groups came from, stated or found
    keys: dict[str, str] = field(default_factory=dict)  # the column by which rows share a view's or kernel's samples
    decided: dict[str, Any] = field(default_factory=dict)  # the keys that would undo what was decided unasked
    folds: dict[Hashable, Array] = field(default_factory=dict, init=False, repr=False)  # the latest that were drawn

    def __len__(self) -> int:
        return len(self.features)

    @property
    def classes(self) -> list[str] | None:
        """The names of the classes, if the task has any."""
        return self.task.classes

    @property
    def class_sizes(self) -> dict[str, int]:
        """How many rows each class has."""
        if not self.classes or self.y is None:
            return {}
        return dict(zip(self.classes, np.bincount(self.y, minlength=len(self.classes)).tolist(), strict=True))

    @property
    def strata(self) -> Array | None:
        """Codes (n,) that a stratified split keeps in proportion, or None if the task has none."""
        return self.task.strata(np.asarray(self.y))

    @cached_property
    def ids(self) -> Array:
        """The rows' names if they tell every row apart, and else their positions from 0."""
        if self.names is not None and len(set(self.names) - {""}) == len(self):
            return self.names
        return (np.arange(len(self)) if self.positions is None else self.positions).astype(str).astype(object)

    @cached_property
    def digest(self) -> str:
        """A hash that changes with the values that were read, and not with how the file was saved."""
        features = self.features
        words = {name: column.tolist() for name, column in features.words.items()}
        digest = hashlib.sha256(repr((features.kinds, words, self.classes, self.given_test)).encode())
        for array in itertools.chain(contents(features.numbers), (self.y, self.groups)):
            digest.update(b"" if array is None else np.ascontiguousarray(array, dtype=float).data)
        digest.update(b"" if self.weights is None else b"weights" + self.weights.tobytes())
        for view in sorted(features.absent.keys() & features.views.values()):
            digest.update(view.encode() + features.absent[view].tobytes())
        if confounds := self.confounds:
            digest.update(repr((confounds.kinds, [column.tolist() for column in confounds.words.values()])).encode())
            digest.update(np.ascontiguousarray(dense(confounds.numbers), dtype=float).data)
        return digest.hexdigest()

    @cached_property
    def unlabelled_digest(self) -> str:
        """Likewise for the unlabelled rows, or '' if there are none."""
        if not (rows := self.unlabelled):
            return ""
        words = repr([column.tolist() for column in rows.words.values()])
        digest = hashlib.sha256(words.encode())
        for block in row_blocks(rows.numbers):
            digest.update(block.tobytes())
        return digest.hexdigest()

    def describe(self, notes: Collection[str] = ()) -> str:
        """The opening line of a run: the file, how it was read, further `notes`, its features and its label."""
        parts = [f"{len(self):,} rows", f"{len(self.features.names('number')):,} numeric features"]
        if categories := self.features.names("category"):
            parts.append(f"{len(categories)} categorical (one-hot encoded)")
        parts += [f"text in {name!r}" for name in self.features.names("text")]
        if missing := self.features.missing_cells():
            parts.append(f"{missing:,} missing cells (filled from the training rows)")
        label = "no label"
        if self.y is not None:
            label = f"label {self.label!r} as {self.task.describe(self.y, self.predicts_label)}"
        label += "" if self.bayes_error is None else f"; Bayes error {self.bayes_error:.4g}"
        return f"{self.name} ({'; '.join([self.source, *self.notes, *notes])}): {', '.join(parts)}; {label}"


def load_dataset(
    spec: DataSpec,
    seed: int = 0,
    task_of_loss: str | None = None,
    text: Collection[str | None] = (),
    needs_label: bool = True,
    kernels: Mapping[str, KernelFile] = {},
    draw: Draw | None = None,
    shuffled_within: str | None = None,
) -> Dataset:
    """Read and check a data set. `text` holds each string kernel's column, or None where it names none."""
    assembly = assemble(spec, seed, needs_label, kernels, draw)
    table, test = assembly.train, assembly.test
    screened = screen_ids(spec, assembly, text)
    task, y = _labels(spec, assembly, task_of_loss, needs_label)
    codings = [] if y is None else [y]
    if y is not None and spec.positive:
        task, y = task.merged(y, spec.positive, table)
        codings.append(y)
    screened, of_follow_up = screen_follow_up(spec, assembly, screened)
    screened = screen_label_copies(spec, assembly, screened, task, codings)
    features = screened.features
    warnings = table.warnings + empty_column_warnings(features) + (of_follow_up if needs_label else [])
    left_out = left_out_notes(table, screened, bool(kernels))
    notes = table.notes + left_out
    groups = find_groups(spec, assembly, screened.subject_columns)
    if groups and not spec.groups:
        notes.append(f"{len(set(groups.train)):,} groups by {groups.column!r}, which repeats")
    notes += [_key_note(table, column, groups) for column in dict.fromkeys(assembly.keys.values())]
    warnings += _coded_feature_warnings(spec, assembly, features)
    if test:
        spread_lists(test, [name for name in test.columns if f"{name}.x1" in features.kinds])
        features = features.followed_by(features.read_alike(test))
    view_of = assembly.views.get  # the entries of a column of lists, name.x1 and so on, are in that column's view
    views = {name: view_of(name) or view_of(name.rpartition(".")[0], "") for name in features.kinds}
    features = replace(features, views=views, absent=assembly.absent)
    if spec.join == "outer":
        features, empty = features.without_empty_views()
        notes += [f"{count:,} rows of {view or 'features'} are empty, and lack it too" for view, count in empty.items()]
    if test:
        usual = missing_shares(features[np.arange(len(table))])
        refuse_empty_columns(features[np.arange(len(table), len(features))], test, usual, "list it under `drop`")
    if assembly.weights is not None and needs_label:
        scoring = "; errors count each once" if test else " and in the weighted metrics"
        ratio = np.max(assembly.weights) / np.min(assembly.weights)
        notes.append(f"rows have weights (largest / least = {ratio:.3g}) in training{scoring}")
    elif assembly.weights is not None:
        warnings.append("`weights` are for fits. Here each row counts once, unless its weight is 0.")
    confounds = read_confounds(spec, assembly) if spec.confounds else None
    notes += [confounds_note(confounds)] if confounds else []
    given = len(test) if test else 0
    has_unlabelled = spec.unlabelled_path and needs_label
    data = Dataset(
        name=spec.title,
        source=table.source,
        features=features,
        y=y,
        task=task,
        label=assembly.label,
        given_test=given,
        file_columns=assembly.file_columns,
        zero_based=table.zero_based,
        notes=notes,
        left_out_notes=left_out,
        warnings=warnings,
        names=assembly.names,
        kernel_rows=assembly.kernel_rows,
        reordered=assembly.reordered,
        lead=assembly.lead,
        reading=assembly.reading,
        id_like=screened.kept_ids,
        unlabelled=_unlabelled_rows(spec, assembly, features) if has_unlabelled else None,
        bayes_error=bayes_error(spec) if assembly.task and task.name == assembly.task else None,
        predicts_label=needs_label,
        shuffle_blocks=_level_codes(assembly, shuffled_within) if shuffled_within else None,
        weights=assembly.weights if needs_label else None,
        confounds=confounds,
        positions=assembly.positions,
        keys=assembly.keys,
        decided=_undoing_keys(spec, assembly, list(screened.left_out), bool(groups), task),
    )
    if not groups:
        return data
    names, codes = np.unique(groups.train, return_inverse=True)
    codes = np.pad(codes, (0, given), constant_values=-1)
    test_groups = filled_in(groups.test, "test row")
    return replace(data, groups=codes, group_names=names.tolist(), group_column=groups.column, test_groups=test_groups)


def _key_note(table: Table, key: str, groups: Naming | None) -> str:
    if not (column := table.lookup(key)):
        return f"rows share samples by {key!r}"
    samples = Naming(column, table.words(column))
    tested = "new" if groups and groups.holds(samples) else "known"
    return f"rows share {len(set(samples.train)):,} values of {key!r}, and tests are on {tested} ones"


def _coded_feature_warnings(spec: DataSpec, assembly: Assembly, features: Features) -> list[str]:
    """A site or a trial is often given as a number."""
    names = [name for name in features.names("number") if spec.features and assembly.views.get(name) == LABELS_VIEW]
    levels = {name: np.unique(values[~np.isnan(values)]) for name in names for values in assembly.train.parse(name)[:1]}
    return [
        f"{name!r} has {len(values)} whole numbers, and is taken as a quantity. If they are codes, list it under "
        "`categorical`."
        for name, values in levels.items()
        if 2 < len(values) <= len(features) / 10 and not (values % 1).any() and meaning(name) != "measure"
    ]


def _undoing_keys(spec: DataSpec, assembly: Assembly, left_out: list[str], grouped: bool, task: Task) -> dict[str, Any]:
    """The data set's keys under which nothing is left out, grouped or reordered unasked."""
    keys: dict[str, Any] = {}
    classes = list(task.spellings)
    if grouped and not spec.groups:
        keys["groups"] = False
    other_positive = len(classes) == 2 and not spec.positive and task.positive != in_order(classes)[1]
    if classes and not spec.classes and (assembly.missing_codes or other_positive):
        keys["classes"] = in_order({*classes, *assembly.missing_codes})
    if assembly.missing_codes and not classes:
        left_out = [*left_out, str(assembly.label)]
    if left_out:
        keys["keep"] = [*spec.keep, *left_out]
    return keys


def _level_codes(assembly: Assembly, name: str) -> Array:
    """Codes (n,) of a column's values. Its name may leave out that of its view."""
    spellings, words = [name, *(f"{view}.{name}" for view in dict.fromkeys(assembly.views.values()))], []
    for table in filter(None, (assembly.train, assembly.test)):
        column = next(filter(None, map(table.lookup, spellings)), None)
        words.append(table.words(column or table.find(name, "within")))
    return np.unique(np.concatenate(words), return_inverse=True)[1]


def _unlabelled_rows(spec: DataSpec, assembly: Assembly, features: Features) -> Features:
    options = spec.model_copy(update={"zero_based": assembly.train.zero_based, "pivot": assembly.train.pivot})
    table = read_table(Path(str(spec.unlabelled_path)), options, Hints(assembly.file_columns, features.words, spec.id))
    match_columns(table, features.kinds, assembly.file_columns, spec.title)
    return features.read_alike(table)


def _labels(spec: DataSpec, assembly: Assembly, task_of_loss: str | None, needed: bool) -> tuple[Task, Array | None]:
    """The task, and the labels of the training rows and then the test rows."""
    table, label = assembly.train, assembly.label
    if not label:
        return Task(), None
    table.require(assembly.label_columns)
    of_source = None if spec.label else assembly.task
    of_keys = "classification" if spec.classes or spec.positive else None
    if isinstance(spec.label, str | None):
        name = spec.task or task_of_loss or of_source or of_keys or decide_task(table, label, guess=not needed)
    else:
        name = spec.tasks_of_label[-1 if assembly.label_columns[1:] else 0]
    column = LabelColumn(
        label,
        table,
        assembly.test,
        spec.classes,
        stated_positive(spec),
        merged=tuple(spec.positive),
        others=tuple(assembly.label_columns[1:]),
        is_predicted=needed,
        is_vouched_for=not set(map(table.lookup, spec.keep)).isdisjoint(assembly.label_columns),
        has_weights=bool(spec.weights) or assembly.weights is not None,
    )
    return TASKS[name].read(column)
