"""Training and test rows. Split i depends on the seed and on i alone, so that a study can be given more repeats."""

import math
import warnings
from collections.abc import Iterator
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from mklrun.base import Array, Count, InputError, Spec
from mklrun.data.dataset import Dataset
from mklrun.data.synthetic import Draw

Split = tuple[Array, Array]
REDRAWN_TEST_ROWS = 20_000  # the standard error of a test error is then at most 0.0035


class SplitOptions(Spec):
    test_fraction: Annotated[float, Field(ge=0, lt=1)] | None = None
    train_size: Annotated[int, Field(ge=2)] | None = None
    folds: Annotated[int, Field(ge=2)] | Literal["leave_one_out"] | None = None
    repeats: Count | None = None
    stratify: bool = False
    redraw: bool | None = None  # each repeat draws fresh rows from a synthetic set's distribution
    test_size: Count | None = None  # of each such draw
    file: str | None = None  # it lists the splits, as a run's splits.csv does

    @model_validator(mode="after")
    def _one_scheme(self) -> Self:
        if self.file and (others := self.model_dump(exclude_defaults=True, exclude={"file"})):
            raise ValueError(f"`file` settles the splits, so remove `{min(others)}`: write `split: {{file: ...}}`")
        if self.folds and (self.test_fraction is not None or self.train_size):
            raise ValueError("`folds` cannot be combined with `test_fraction` or `train_size`")
        if self.redraw and (self.folds or self.stratify or self.test_fraction is not None):
            raise ValueError("`redraw` takes `train_size`, `test_size` and `repeats` only")
        if self.test_size and not self.redraw:
            raise ValueError("`test_size` is for `redraw: true`; otherwise use `test_fraction`")
        return self

    def draw(self, repeat: int) -> Draw | None:
        return Draw(repeat, self.train_size, self.test_size or REDRAWN_TEST_ROWS) if self.redraw else None

    def units(self, data: Dataset) -> Array:
        """The unit that each row is split with: its group, or itself."""
        return np.arange(len(data)) if data.groups is None else data.groups

    def _folds(self, data: Dataset) -> int:
        return int(self.units(data).max()) + 1 if self.folds == "leave_one_out" else self.folds or 1

    def count(self, data: Dataset) -> int:
        if (data.given_test or self.test_fraction == 0) and not self.train_size:
            return 1
        if self.folds and not data.given_test:
            return self._folds(data) * (1 if self.folds == "leave_one_out" else self.repeats or 1)
        return self.repeats or 5

    def rows(self, data: Dataset, seed: int, index: int) -> Split:
        try:
            train, test = self._draw(data, seed, index)
        except ValueError as error:
            raise InputError(f"data set {data.name!r} cannot be split as `split` asks: {error}") from None
        if absent := absent_class(data, train):
            raise InputError(
                f"data set {data.name!r}: split {index} has no training row of {absent}. Set `split.stratify: true`, "
                "or remove or merge the class. If the label is a quantity, set `task: regression`."
            )
        return np.sort(train), np.sort(test)

    def _draw(self, data: Dataset, seed: int, index: int) -> Split:
        if draw := self.draw(index):
            return np.arange(len(data) - draw.test_size), np.arange(len(data) - draw.test_size, len(data))
        n, units = len(data) - data.given_test, self.units(data)
        labels = data.y[:n] if self.stratify and data.y is not None else np.zeros(n)
        if self.stratify and not data.classes:
            raise ValueError("`stratify` needs classes, and this is a regression task.")
        if self.stratify and data.classes and (sizes := np.bincount(labels)).min() < 2:
            raise ValueError(
                f"class {data.classes[sizes.argmin()]!r} has one row, too few to stratify. Remove or merge it."
            )
        if (self.train_size or 0) > n - (not data.given_test and self.test_fraction != 0):
            raise ValueError(f"`train_size: {self.train_size}` leaves no test row of its {n}. Lower it.")

        folds = 1 if data.given_test else self._folds(data)
        state = int(np.random.SeedSequence([seed, index // folds]).generate_state(1)[0])
        if data.given_test or self.test_fraction == 0:
            fewer = self.train_size and self.train_size < n
            if fewer and data.groups is not None:
                return self._by_group(labels, data.groups[:n], state)[: self.train_size], np.arange(n, len(data))
            return self._shuffled(labels, None, None, state)[0] if fewer else np.arange(n), np.arange(n, len(data))
        if self.folds == "leave_one_out":
            return np.flatnonzero(units != index), np.flatnonzero(units == index)
        if not self.folds and data.groups is not None and (self.train_size or self.stratify):
            return self._whole_groups(labels, data.groups, state)
        if not self.folds:
            return self._shuffled(labels, data.groups, self.test_fraction or (None if self.train_size else 0.2), state)
        if (key := (self, state)) not in data.folds:  # a repeat's folds are drawn once, and not once for each
            data.folds.clear()
            data.folds[key] = self._fold_of_each_row(labels, data.groups, folds, state)
        tested = data.folds[key] == index % folds
        return np.flatnonzero(~tested), np.flatnonzero(tested)

    def _by_group(self, labels: Array, groups: Array, state: int) -> Array:
        """All rows, group by group in a random order. Under `stratify`, each class is spread from end to end."""
        random = np.random.RandomState(state)
        rows = random.permutation(len(groups))
        places = random.permutation(int(groups.max()) + 1).astype(float)
        if self.stratify:
            rarity = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
            rarest = np.zeros(len(places), dtype=int)  # a group of several classes counts for the rarest
            np.maximum.at(rarest, groups, rarity)
            for code in np.unique(rarest):
                members = np.flatnonzero(rarest == code)
                places[members[np.argsort(places[members])]] = np.linspace(0, 1, len(members))
        ties = random.permutation(len(places))
        return rows[np.lexsort([ties[groups[rows]], places[groups[rows]]])]

    def _whole_groups(self, labels: Array, groups: Array, state: int) -> Split:
        """`train_size` counts rows. Those of the last training group that exceed it are on neither side."""
        rows = self._by_group(labels, groups, state)
        place = np.r_[0, np.cumsum(np.diff(groups[rows]) != 0)]  # of each row's group
        count = int(place[-1]) + 1
        if self.train_size and not self.test_fraction:
            first_tested = min(int(place[self.train_size - 1]) + 1, count - 1)
        else:
            first_tested = count - math.ceil((self.test_fraction or 0.2) * count)
        train, test = rows[place < first_tested], rows[place >= first_tested]
        if len(train) < (self.train_size or 1):
            keys = "`train_size` or `test_fraction`" if self.train_size else "`test_fraction`"
            raise ValueError(
                f"testing on {count - first_tested} of its {count} groups leaves {len(train)} rows to train on. "
                f"Lower {keys}."
            )
        return train[: self.train_size], test

    def _fold_of_each_row(self, labels: Array, groups: Array | None, folds: int, state: int) -> Array:
        from sklearn import model_selection as ms

        units, name = (len(labels), "rows") if groups is None else (int(groups.max()) + 1, "groups")
        if folds > units:
            raise ValueError(f"`folds: {folds}` is more than its {units} {name}. Lower it.")
        if self.stratify and folds > (largest := np.bincount(labels).max()):
            raise ValueError(f"`folds: {folds}` is more than the {largest} rows of its largest class. Lower it.")
        plain, grouped = (ms.StratifiedKFold, ms.StratifiedGroupKFold) if self.stratify else (ms.KFold, ms.GroupKFold)
        splitter = (plain if groups is None else grouped)(folds, shuffle=True, random_state=state)
        found = np.zeros(len(labels), dtype=int)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")  # some folds then test none of it
            for fold, (_, tested) in enumerate(splitter.split(labels, labels, groups)):
                found[tested] = fold
        return found

    def _shuffled(self, labels: Array, groups: Array | None, fraction: float | None, state: int) -> Split:
        n, name = (len(labels), "rows") if groups is None else (int(groups.max()) + 1, "groups")
        tested = math.ceil(fraction * n) if fraction else n - (self.train_size or 0)
        trained = self.train_size or n - tested
        if not 0 < trained <= n - tested:
            raise ValueError(f"{tested} test {name} leave {n - tested} of its {n} to train on. Lower `test_fraction`.")
        if self.stratify and min(trained, tested) < (classes := len(np.unique(labels))):
            raise ValueError(
                f"{trained} training and {tested} other rows cannot each hold all {classes} classes. "
                "Change `test_fraction` or `train_size`, or remove `stratify`."
            )
        if self.stratify or groups is not None:
            from sklearn import model_selection as ms

            kind = ms.StratifiedShuffleSplit if self.stratify else ms.GroupShuffleSplit
            splitter = kind(1, test_size=fraction, train_size=self.train_size, random_state=state)
            parts: Iterator[Split] = splitter.split(labels, labels, groups)
            return next(parts)
        # The rows of scikit-learn's ShuffleSplit, whose import takes longer than a small study.
        order = np.random.RandomState(state).permutation(n)
        return order[tested : tested + trained], order[:tested]


def absent_class(data: Dataset, train: Array) -> str | None:
    """A class that these rows lack, described for a message."""
    if data.classes and data.y is not None:
        for code in np.flatnonzero(np.bincount(data.y[train], minlength=len(data.classes)) == 0):
            return f"class {data.classes[code]!r}, which has {(data.y == code).sum()} row(s) in all"
    return None
