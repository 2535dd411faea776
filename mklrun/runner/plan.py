"""The cells of a study. A cell is one row of results.csv."""

import hashlib
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mklrun.base import Array, InputError
from mklrun.config.load import Study
from mklrun.config.ranges import parse_sizes
from mklrun.kernels.entries import MAX_KERNELS
from mklrun.learning.checks import check_combination
from mklrun.learning.options import CrossValidated, Setting
from mklrun.machine import usable_cores, usable_memory
from mklrun.methods.baselines import NearestNeighbours
from mklrun.problems.constraints import Method
from mklrun.runner.inputs import Inputs, Loader

MAX_CELLS = 200_000
MAX_WEIGHTS = 30_000_000  # rows of weights.csv
PROCESS_MEMORY = 400_000_000
REFIT = -1  # the split number of a model trained on all rows


def digest_of(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=repr).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Cell:
    m: int
    method: Method
    setting: Setting
    columns: dict[str, Any]  # what names it in the tables
    fingerprint: dict[str, str]  # everything else that its numbers depend on

    @cached_property
    def key(self) -> str:
        return digest_of(self.columns | ({"C": None} if self.columns["lambda"] else {}))


@dataclass(frozen=True, eq=False)
class Batch:
    """The cells of one split. They run in order on one worker, and share kernels and warm starts."""

    inputs: Inputs
    split: int
    cells: list[Cell]
    sweeping: bool
    delta: float

    def rows(self) -> tuple[Array, Array, Array]:
        return split_rows(self.inputs, self.split)


def split_rows(inputs: Inputs, split: int) -> tuple[Array, Array, Array]:
    """Training, test and calibration rows."""
    config, data, nothing = inputs.config, inputs.data, np.arange(0)
    if split == REFIT:
        return np.arange(len(data)), nothing, nothing
    train, test = config.split.rows(data, config.seed, split)
    if not config.bounds.calibration:
        return train, test, nothing
    aside, train = map(
        np.sort,
        np.split(np.random.default_rng([config.seed, split, 4]).permutation(train), [config.bounds.calibration]),
    )
    if len(train) < 2 or (data.y is not None and inputs.classes and len(np.unique(data.y[train])) < inputs.classes):
        raise InputError(
            f"`bounds.calibration: {config.bounds.calibration}` leaves too few of {data.name}'s training "
            "rows. Lower it."
        )
    return train, test, aside


def located(study: Study, error: InputError, dataset: int) -> InputError:
    """The error of loading a data set, with its place in the config."""
    document, entry = study.document, study.config.datasets[min(dataset, len(study.config.datasets) - 1)]
    if kernel := re.match(r"kernels\.(\d+): (.*)", str(error)):
        place = (*(("datasets", dataset) if entry.kernels else ()), "kernels", int(kernel[1]))
        return InputError(f"{document.where(place)}: `kernels.{kernel[1]}` on data set {entry.title!r}: {kernel[2]}")
    return InputError(f"{document.where(('datasets', dataset))}: {error}")


class Plan:
    """Building one checks the whole study. `earlier` are values of m from an earlier run in the same folder."""

    def __init__(self, study: Study, sweeping: bool, earlier: Collection[int] = ()) -> None:
        self.study, self.sweeping, self.earlier = study, sweeping, sorted(earlier)
        self.sizes = parse_sizes(str(study.config.sweep)) if sweeping else []
        loader, self.inputs = Loader(), []
        for varied, config in study.variants:
            for entry in config.datasets:
                try:
                    self.inputs.append(
                        loader.load(
                            config.for_dataset(entry), varied, max([*self.sizes, *earlier]) if sweeping else None
                        )
                    )
                except InputError as error:
                    raise located(study, error, config.datasets.index(entry)) from None
        self.cell_count = self._count()
        self.least_memory = max(map(self._check, self.inputs))
        self.batches = [
            batch
            for inputs in self.inputs
            for batch in self._batches(inputs, self._sizes(inputs), inputs.config.refit and not sweeping)
        ]

    def _sizes(self, inputs: Inputs) -> list[int]:
        return self.sizes or [inputs.kernel_count]

    def _fits(self, inputs: Inputs) -> list[tuple[Method, Setting]]:
        config = inputs.config
        return [
            (method, setting)
            for method in (*config.constraints, *config.baselines)
            for setting in config.model.settings(method, not inputs.classes)[
                : 1 if isinstance(method, NearestNeighbours) else None
            ]
        ]

    def _count(self) -> int:
        chains = [
            (inputs.config.split.count(inputs.data) * len(self._fits(inputs)), self._sizes(inputs))
            for inputs in self.inputs
        ]
        cells, weights = (sum(count * measure(sizes) for count, sizes in chains) for measure in (len, sum))
        if cells > MAX_CELLS or weights > MAX_WEIGHTS:
            raise InputError(
                f"the study has {cells:,} cells with {weights:,} kernel weights, and the limits are {MAX_CELLS:,} and "
                f"{MAX_WEIGHTS:,}. Use fewer splits or values of m, or divide it into several runs."
            )
        return cells

    def _all_sizes(self, inputs: Inputs) -> list[int]:
        return sorted({*self._sizes(inputs), *(m for m in self.earlier if m <= inputs.needed)})

    @cached_property
    def _rows_in_folder(self) -> int:
        return sum(i.config.split.count(i.data) * len(self._fits(i)) * len(self._all_sizes(i)) for i in self.inputs)

    def _check(self, inputs: Inputs) -> int:
        """Refuse what cannot run, and return the bytes that it needs however small the budget is."""
        config, data, m, source = inputs.config, inputs.data, self._sizes(inputs)[-1], self.study.document.source
        if m > inputs.kernel_count:
            raise InputError(
                f"{source}: the sweep asks for m = {m:,}, "
                f"but data set {data.name!r} has {inputs.kernel_count:,} kernels. "
                "Lower --kernels, or list more kernels (see `count`)."
            )
        n = len(data) if config.refit and not self.sweeping else len(split_rows(inputs, 0)[0])
        d = data.features.numbers.shape[1] + sum(
            len(set(data.features.words[name])) for name in data.features.names("category")
        )
        learned = not all(getattr(method, "fixed_beforehand", False) for method in config.constraints)
        vectors = 2 * m * max(1, inputs.classes - 1) * learned  # the Hessian's factor
        if config.approximation:
            vectors += (m + 1) * min(n, config.approximation.rank or 1)

        def need(vectors: int) -> int:
            total = PROCESS_MEMORY + 8 * (3 * len(data) * d + n * vectors) + 2000 * m
            if total > (available := usable_memory()):
                raise InputError(
                    f"{source}: data set {data.name!r} with {n:,} training rows and {m:,} kernels needs at least "
                    f"{total / 1e9:.3g} GB, and {available / 1e9:.3g} GB is available. "
                    "Use fewer kernels, or lower `split.train_size`."
                )
            return total

        need(vectors)  # before the kernels are listed, which takes seconds when they are many
        recipes, budget = inputs.recipes[:m], config.solver.budget()
        for method, setting in self._fits(inputs):
            try:
                if method.options_for(inputs.kernel_count) != method.options_for(MAX_KERNELS):
                    raise InputError(f"{method.label} lists more values than the {inputs.kernel_count} kernels.")
                check_combination(
                    method, setting, recipes, (n, d), inputs.classes, config.solver, budget, config.approximation
                )
            except InputError as error:
                raise InputError(f"{source}: data set {data.name!r}: {error}") from None
        return need(vectors + sum(recipe.vectors(n, d) for recipe in recipes))

    def _batches(self, inputs: Inputs, sizes: list[int], refit: bool) -> Iterator[Batch]:
        config, data = inputs.config, inputs.data
        delta = config.bounds.delta / (self._rows_in_folder if config.bounds.simultaneous else 1)
        study = {
            "the data": data.digest[:20],
            "`seed`": str(config.seed),
            "`preprocess`": config.preprocess,
            "`solver`": f"{config.solver.backend} {config.solver.tol}",
            "`bounds`": digest_of(config.bounds.model_dump(exclude_defaults=True)),
            "each row's share of δ": repr(delta),
            "`approximation`": digest_of(
                config.approximation and config.approximation.model_dump(exclude_defaults=True)
            ),
        }
        for split in [*range(config.split.count(data)), *[REFIT] * refit]:
            rows = split_rows(inputs, split)
            shared = study | {"`split`": hashlib.sha256(b"|".join(part.tobytes() for part in rows)).hexdigest()[:20]}
            cells = []
            for method, setting in self._fits(inputs):
                choice = setting.C.model_dump() if isinstance(setting.C, CrossValidated) else None
                model = digest_of([choice, setting.intercept, setting.balanced, setting.shared])
                for m in sizes:
                    columns = {"dataset": data.name, "split": split, "m": m, "constraint": method.label}
                    columns["loss"] = None if isinstance(method, NearestNeighbours) else setting.loss_name
                    columns |= {"C": setting.stated_C(len(rows[0])), "lambda": setting.lambda_, **inputs.varied}
                    own = {
                        "`model`": model,
                        "`constraints`": digest_of(method.options_for(m)),
                        "`kernels`": inputs.kernel_digests[m - 1],
                    }
                    cells.append(Cell(m, method, setting, columns, shared | own))
            yield Batch(inputs, split, cells, self.sweeping, delta)

    def known_cells(self) -> dict[str, Cell]:
        """The cells of this study, with those of earlier values of m and of refits, in table order."""
        batches = (batch for inputs in self.inputs for batch in self._batches(inputs, self._all_sizes(inputs), True))
        return {cell.key: cell for batch in batches for cell in batch.cells}

    def remaining(self, finished: Collection[str]) -> list[Batch]:
        batches = [
            replace(batch, cells=[cell for cell in batch.cells if cell.key not in finished]) for batch in self.batches
        ]
        return [batch for batch in batches if batch.cells]

    def useful_memory(self) -> int:
        """Bytes that one job would use with no budget to stop it."""
        sizes = [
            len(inputs.data) ** 2 * (6 + sum(recipe.stores_matrix for recipe in inputs.recipes))
            for inputs in self.inputs
        ]
        return self.least_memory + 8 * max(sizes)

    def default_jobs(self, batches: list[Batch]) -> int:
        """As many as cores and memory allow. A study that ends before workers could start gets one."""
        work = sum(len(batch.cells) * (len(batch.inputs.data) + 200) ** 2 for batch in batches)
        each = min(self.useful_memory(), self.least_memory + (self.study.config.solver.memory or 4 << 30))
        return 1 if work < 1e7 else max(1, min(usable_cores(), len(batches), int(0.8 * usable_memory()) // each))
