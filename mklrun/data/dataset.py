"""A data set, loaded and checked."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from mklrun.base import Array, InputError
from mklrun.data.features import Features, infer_features, match_columns, read_features
from mklrun.data.formats import read_table
from mklrun.data.labels import MAX_CLASSES, decide_task, merge_classes, read_classes, read_targets
from mklrun.data.sources import open_source
from mklrun.data.spec import DataSpec
from mklrun.data.table import Table, fold

LABEL_NAMES = ("label", "class", "target", "y")


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    source: str
    features: Features
    y: Array | None  # positions in `classes`, or regression targets
    classes: list[str] | None
    label: str | None
    groups: Array | None
    given_test: int  # so many rows at the end came from `test_path`
    file_columns: list[str]
    zero_based: bool | None
    notes: list[str]
    warnings: list[str]

    def __len__(self) -> int:
        return len(self.features)

    @cached_property
    def digest(self) -> str:
        """Changes with the values that were read, and not with how the file was saved."""
        features = self.features
        words = {name: column.tolist() for name, column in features.words.items()}
        digest = hashlib.sha256(repr((features.kinds, words, self.classes, self.given_test)).encode())
        for array in (*features.numbers.T, self.y, self.groups):
            digest.update(b"" if array is None else np.ascontiguousarray(array, dtype=float).data)
        return digest.hexdigest()

    @cached_property
    def test_repeats_training(self) -> bool:
        """Whether most rows of a given test file are training rows too."""
        if not self.given_test:
            return False
        features, n = self.features, len(self) - self.given_test
        rows = [
            hash((row.tobytes(), *words))
            for row, *words in zip(features.numbers, *features.words.values(), strict=True)
        ]
        return bool(features.kinds) and np.isin(rows[n:], rows[:n]).mean() > 0.5

    def describe(self) -> str:
        counts = {kind: len(self.features.names(kind)) for kind in ("number", "category", "text")}
        parts = [f"{len(self):,} rows", f"{counts['number']:,} numeric features"]
        parts += [f"{counts['category']} categorical (one-hot encoded)"] * bool(counts["category"])
        parts += [f"text in {name!r}" for name in self.features.names("text")]
        if missing := self.features.missing_cells():
            parts.append(f"{missing:,} missing cells (filled from the training rows)")
        label = f"label {self.label!r} as a regression target" if self.label else "no label"
        if self.classes and self.y is not None:
            sizes = [f"{name}: {size}" for name, size in zip(self.classes, np.bincount(self.y), strict=True)]
            label = f"label {self.label!r} as classes ({', '.join(sizes[:10])}{', ...' * (len(sizes) > 10)})"
        return f"{self.name} ({'; '.join([self.source, *self.notes])}): {', '.join(parts)}; {label}"


def load_dataset(
    spec: DataSpec,
    seed: int = 0,
    task: str | None = None,
    text: Collection[str | None] = (),
    needs_label: bool = True,
) -> Dataset:
    """`task` is what the loss implies. `text` holds each string kernel's column, or None where it names none."""
    table, known_task = open_source(spec, seed)
    label, order = _label_column(table, spec, needs_label), list(table.columns)
    groups = table.find(spec.groups, "groups") if spec.groups else None
    unused = {label, groups, *(table.find(name, "drop") for name in spec.drop)}
    test = _read_test(spec, table, [name for name in order if name not in unused or name == label])
    features = infer_features(
        table,
        [name for name in table.columns if name not in unused],
        {table.find(name, "categorical") for name in spec.categorical},
        {table.find(name, "text") for name in [*spec.text, *text] if name},
        needs_text=None in text,
    )
    warnings = _suspicious_columns(table, features)
    if spec.label is None and label and fold(label) not in LABEL_NAMES:
        likelier = [name for name in features.kinds if fold(name) in LABEL_NAMES[:3]]
        warnings += [
            f"the last column, {label!r}, is the label. Set `label: {name}` if that is meant." for name in likelier
        ]
    y = classes = None
    if label:
        task = (
            spec.task
            or task
            or (None if spec.label else known_task)
            or ("classification" if spec.classes or spec.positive else None)
        )
        if (task or decide_task(table, label, guess=not needs_label)) == "regression":
            y = np.concatenate([read_targets(part, label) for part in (table, test) if part])
        else:
            y, classes = read_classes(table, label, spec.classes)
            if needs_label:
                _check_classes(table, label, y, classes)
            y = np.concatenate([y, read_classes(test, label, classes)[0]]) if test else y
            y, classes = merge_classes(table, y, classes, spec.positive) if spec.positive else (y, classes)
    if test:
        features = features.followed_by(read_features(test, features.kinds))
    codes = np.unique(table.words(groups), return_inverse=True)[1] if groups else None
    given = len(test) if test else 0
    codes = codes if codes is None else np.pad(codes, (0, given), constant_values=-1)  # a given test set is never split
    return Dataset(
        spec.title,
        table.source,
        features,
        y,
        classes,
        label,
        codes,
        given,
        order,
        table.zero_based,
        table.notes,
        warnings,
    )


def _label_column(table: Table, spec: DataSpec, needed: bool) -> str | None:
    """The named column, or else the last. Where no label is needed, the last is one only if it looks like one."""
    if spec.label or (table.label and needed):
        return table.find(spec.label or str(table.label), "label")
    if table.label in table.columns:
        return table.label
    reserved = {table.find(name, "drop") for name in spec.drop} | {
        table.find(spec.groups, "groups") if spec.groups else ""
    }
    candidates = [name for name in table.columns if name not in reserved]
    if not candidates:
        raise InputError(f"{table.source}: `drop` leaves no column.")
    last = candidates[-1]
    if needed or fold(last) in LABEL_NAMES:
        return last
    declared = last in {table.find(name, "categorical") for name in [*spec.categorical, *spec.text]}
    wordy = len(candidates) > 1 and not declared and table.parse(last)[1].all()
    return last if wordy and len(set(table.words(last))) <= min(MAX_CLASSES, len(table) / 2) else None


def _read_test(spec: DataSpec, train: Table, wanted: list[str]) -> Table | None:
    if not spec.test_path:
        return None
    options = spec.model_copy(update={"zero_based": train.zero_based})
    test = read_table(Path(spec.test_path), options, wanted if train.named else ())
    match_columns(test, wanted, list(train.columns), train.source)
    if train.zero_based is not None:  # features that are zero in every training row
        train.columns |= {name: np.zeros(len(train)) for name in test.columns if name not in train.columns}
    return test


def _check_classes(table: Table, label: str, y: Array, classes: list[str]) -> None:
    sizes = np.bincount(y, minlength=len(classes))
    if len(classes) == 1:
        raise InputError(
            f"{table.source}: the label column {label!r} holds one class, {classes[0]!r}. A classifier needs two. "
            "If another column is the label, name it with `label`."
        )
    if not sizes.all():
        raise InputError(f"{table.source}: no row has the class {classes[sizes.argmin()]!r}. Remove it from `classes`.")


def _suspicious_columns(table: Table, features: Features) -> list[str]:
    n, alike = len(table), []
    for name, values in zip(features.names("number"), features.numbers.T, strict=True):
        if n >= 10 and (values[:10] == np.round(values[:10])).all() and (values == np.round(values)).all():
            distinct = len(np.unique(values)) / n
            named_so = re.search(r"(^|[\W_])(id|index|no)$", fold(name)) or name.endswith(("ID", "Id"))
            first = name == next(iter(table.columns))
            if (np.diff(values) == 1).all() or (distinct > 0.9 and first) or (distinct > 0.3 and named_so):
                alike.append(name)
    alike += [name for name in features.names("category") if n >= 10 and len(set(features.words[name])) > n / 2]
    warnings = [f"column {name!r} looks like an ID. If it is one, add `drop: [{name}]`." for name in alike]
    empty = np.array(features.names("number"), dtype=object)[np.isnan(features.numbers).all(axis=0)]
    return warnings + [f"column {name!r} has no values, and counts as constant." for name in empty]
