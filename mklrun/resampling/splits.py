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
REPEATS = 5
# `stratify: auto` stratifies above this chance that one of the folds, or of REPEATS random splits, tests no row of
# some class. The stated `repeats` play no part, so that a study can be given more.
LIKELY = 1 / 3
REBALANCE_STREAM = 17


class SplitOptions(Spec):
    """The `split:` options, and the splits that they give."""

    test_fraction: Annotated[float, Field(ge=0, lt=1)] | None = None
    train_size: Annotated[int, Field(ge=2)] | None = None
    folds: Annotated[int, Field(ge=2)] | Literal["leave_one_out"] | None = None
    repeats: Count | None = None
    stratify: bool | Literal["auto"] = "auto"
    rebalance: bool = True  # leave-one-out also leaves out a training row of each other class
    redraw: bool | None = None  # each repeat draws fresh rows from a synthetic set's distribution
    test_size: Count | None = None  # of each such draw
    file: str | None = None  # it lists the splits, as a run's splits.csv does

    @model_validator(mode="after")
    def _one_scheme(self) -> Self:
        stated = self.model_dump(exclude_defaults=True, exclude={"file"})
        if self.file and (others := [key for key, value in stated.items() if value is not False]):
            raise ValueError(f"`file` settles the splits, so remove `{min(others)}`: write `split: {{file: ...}}`")
        if self.folds and (self.test_fraction is not None or self.train_size):
            raise ValueError("`folds` cannot be combined with `test_fraction` or `train_size`")
        if self.redraw and (self.folds or self.stratify is True or self.test_fraction is not None):
            raise ValueError("`redraw` takes `train_size`, `test_size` and `repeats` only")
        if self.test_size and not self.redraw:
            raise ValueError("`test_size` is for `redraw: true`; otherwise use `test_fraction`")
        return self

    def draw(self, repeat: int) -> Draw | None:
        """Under `redraw`, which rows a generator is to give this repeat."""
        return Draw(repeat, self.train_size, self.test_size or REDRAWN_TEST_ROWS) if self.redraw else None

    def units(self, data: Dataset) -> Array:
        """The unit that each row is split with: its group, or itself."""
        return np.arange(len(data)) if data.groups is None else data.groups

    def _folds(self, data: Dataset) -> int:
        return int(self.units(data).max()) + 1 if self.folds == "leave_one_out" else self.folds or 1

    def count(self, data: Dataset) -> int:
        """How many splits the data set has."""
        if (data.given_test or self.test_fraction == 0) and not self.train_size:
            return 1
        if self.folds and not data.given_test:
            return self._folds(data) * (1 if self.folds == "leave_one_out" else self.repeats or 1)
        return self.repeats or REPEATS

    def settled(self, data: Dataset) -> Self:
        """The options with `stratify` and `rebalance` true only where they act on this data set."""
        one_row_each = bool(self.folds) and not data.given_test and self._folds(data) == len(data)
        rebalance = self.rebalance and one_row_each and data.strata is not None
        stratify = self._needs_stratifying(data) if self.stratify == "auto" else self.stratify
        return self.model_copy(update={"stratify": stratify, "rebalance": rebalance})

    def _needs_stratifying(self, data: Dataset) -> bool:
        """Whether a plain split would likely leave a class untested, and a stratified one does better."""
        if data.strata is None or self.file or self.redraw or self.folds == "leave_one_out" or data.given_test:
            return False
        plain = self._trial(data, stratify=False)
        if plain is None or not len(plain[1]):
            return False
        units = self.units(data)
        chance = _chance_of_missing_a_class(data.strata, units, len(np.unique(units[plain[1]])))
        if 1 - (1 - chance) ** (self.folds or REPEATS) <= LIKELY:
            return False
        stratified = self._trial(data, stratify=True)
        if stratified is None or absent_class(data, stratified[0]):
            return False
        return bool(self.folds) or not absent_class(data, stratified[1])  # folds test every row in turn

    def _trial(self, data: Dataset, stratify: bool) -> Split | None:
        """A split as it would be drawn, or None if it cannot be."""
        try:
            return self.model_copy(update={"stratify": stratify})._draw(data, 0, 0)
        except ValueError:
            return None

    def rows(self, data: Dataset, seed: int, index: int) -> Split:
        """The training and the test rows, each sorted."""
        if self.stratify == "auto":
            return self.settled(data).rows(data, seed, index)
        try:
            train, test = self._draw(data, seed, index)
        except ValueError as error:
            raise InputError(f"data set {data.name!r} cannot be split as `split` asks: {error}") from None
        if absent := absent_class(data, train):
            remedy = "Set `split.stratify: true`, or remove" if self._stratifying_helps(data) else "Remove"
            raise InputError(
                f"data set {data.name!r}: split {index} has no training row of {absent}. {remedy} or merge the class. "
                "If the label is a quantity, set `task: regression`."
            )
        if self.rebalance and self.settled(data).rebalance:
            train = _rebalanced(np.asarray(data.strata), train, int(test[0]), seed)
        return np.sort(train), np.sort(test)

    def _stratifying_helps(self, data: Dataset) -> bool:
        """Whether it would keep every class in the training rows."""
        if self.stratify or self.redraw or _units_of_each_class(np.asarray(data.strata), self.units(data)).min() < 2:
            return False
        stratified = self._trial(data, stratify=True)
        return stratified is not None and not absent_class(data, stratified[0])

    def _draw(self, data: Dataset, seed: int, index: int) -> Split:
        if draw := self.draw(index):
            return np.arange(len(data) - draw.test_size), np.arange(len(data) - draw.test_size, len(data))
        n, units = len(data) - data.given_test, self.units(data)
        labels = _strata_to_keep(data, n) if self.stratify else np.zeros(n)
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
        fold_of_row = np.zeros(len(labels), dtype=int)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")  # some folds then test none of it
            for fold, (_, tested) in enumerate(splitter.split(labels, labels, groups)):
                fold_of_row[tested] = fold
        return fold_of_row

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
        if not self.stratify and groups is None:  # ShuffleSplit's rows: its import would slow `check` by half
            order = np.random.RandomState(state).permutation(n)
            return order[tested : tested + trained], order[:tested]
        from sklearn import model_selection as ms

        kind = ms.StratifiedShuffleSplit if self.stratify else ms.GroupShuffleSplit
        splitter = kind(1, test_size=fraction, train_size=self.train_size, random_state=state)
        parts: Iterator[Split] = splitter.split(labels, labels, groups)
        return next(parts)


def _strata_to_keep(data: Dataset, n: int) -> Array:
    """Those of the first n rows."""
    if data.strata is None:
        raise ValueError(f"`stratify` needs classes, and this is a {data.task.name} task.")
    if (sizes := np.bincount(data.strata[:n])).min() < 2:
        name = data.task.stratum_name(int(sizes.argmin()))
        raise ValueError(f"{name} has one row, too few to stratify. Remove or merge it.")
    return data.strata[:n]


def _units_of_each_class(y: Array, units: Array) -> Array:
    """How many units hold a row of each class."""
    return np.array([len(np.unique(units[y == code])) for code in range(y.max() + 1)])


def _chance_of_missing_a_class(y: Array, units: Array, tested: int) -> float:
    """About the chance that so many units, drawn at random, hold no row of some class."""
    left = units.max() + 1 - np.arange(tested)  # before each draw
    missed = [np.prod(np.maximum(0, 1 - holding / left)) for holding in _units_of_each_class(y, units)]
    return float(1 - np.prod(1 - np.array(missed)))


def _rebalanced(y: Array, train: Array, tested: int, seed: int) -> Array:
    """The training rows less a random one of each class but the tested row's, so that their counts do not betray it.

    A class keeps its only row: the split that tests that row is refused.
    """
    shuffled = np.random.default_rng([seed, tested, REBALANCE_STREAM]).permutation(train)
    codes, first, sizes = np.unique(y[shuffled], return_index=True, return_counts=True)
    return np.delete(shuffled, first[(codes != y[tested]) & (sizes > 1)])


def absent_class(data: Dataset, train: Array) -> str | None:
    """A class that these rows lack, described for a message."""
    if data.classes and (strata := data.strata) is not None:
        sizes = np.bincount(strata, minlength=data.task.class_count)
        for code in np.flatnonzero(np.bincount(strata[train], minlength=len(sizes)) == 0):
            return f"{data.task.stratum_name(int(code))}, which has {sizes[code]} row(s) in all"
    return None
