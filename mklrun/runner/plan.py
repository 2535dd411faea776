"""The cells of a study, checked and put into batches."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, TypeVar

import numpy as np

from mklrun.base import InputError, suggest
from mklrun.base.machine import usable_cores
from mklrun.base.memory import ALLOW_MORE, PROCESS_MEMORY, usable_memory
from mklrun.config.load import StudyConfig
from mklrun.config.schema import Config
from mklrun.gram.nystrom import most_held
from mklrun.io.numbers import check_dense
from mklrun.io.repeated import Repeated
from mklrun.io.sparse import Sparse
from mklrun.kernels.entries import MAX_KERNELS
from mklrun.kernels.listing import EntryError
from mklrun.model.checks import check_model
from mklrun.model.spec import ModelSpec
from mklrun.runner.ablations import ablations_of
from mklrun.runner.batch import Batch, Cell, CellsByKey, split_rows
from mklrun.runner.cautions import check_absence, check_outputs
from mklrun.runner.identity import KernelPrefixes, Resolved, digest_of, resolved_model, resolved_study, rows_digest
from mklrun.runner.inputs import Inputs
from mklrun.runner.loader import Loader
from mklrun.runner.records import RequestedOutputs
from mklrun.storage.cell import REFIT
from mklrun.storage.reference import find_reference

MAX_CELLS = 200_000
MAX_REFITS = 1_000_000  # without a view or kernel, or on it alone
MAX_WEIGHTS = 30_000_000  # rows of weights.csv
MAX_PREDICTIONS = 20_000_000  # rows of predictions.csv; by default, a tenth of that
PERMUTATIONS_IN_BATCH = 25
ARRAYS_OF_TARGETS = 4  # the training rows' targets, coefficients and scores, and the model's file
Loaded = TypeVar("Loaded")


def for_each_dataset(study: StudyConfig, load: Callable[[Config, dict[str, Any]], Loaded]) -> list[Loaded]:
    """What `load` gives for the config and varied values of each variant's data sets."""
    loaded = []
    for varied, config in study.variants:
        for position, entry in enumerate(config.datasets):
            try:
                loaded.append(load(config.for_dataset(entry), varied))
            except InputError as error:
                raise _located(study, error, position) from None
    return loaded


def _located(study: StudyConfig, error: InputError, dataset: int) -> InputError:
    """The error of loading a data set, with its place in the config."""
    document, entry = study.document, study.config.datasets[min(dataset, len(study.config.datasets) - 1)]
    if isinstance(error, EntryError):
        place = (*(("datasets", dataset) if entry.kernels else ()), "kernels", error.position)
        what = f"`kernels.{error.position}` on data set {entry.title!r}"
        return InputError(f"{document.where(place)}: {what}: {error.reason}")
    return InputError(f"{document.where(('datasets', dataset))}: {error}")


def _columns(inputs: Inputs, split: int, spec: ModelSpec, n: float) -> dict[str, Any]:
    return {
        "dataset": inputs.data.name,
        "split": split,
        "m": spec.m,
        "constraint": spec.method.label,
        "loss": spec.loss.name if spec.method.uses_loss else None,
        "C": spec.stated_C(n),
        "lambda": spec.lambda_ if isinstance(spec.lambda_, float) else None,
        **inputs.varied,
    }


def _outline(inputs: Inputs, split: int) -> tuple[str, float]:
    """A digest of the split's rows, and the weight of those that it trains on."""
    rows, weights = split_rows(inputs, split), inputs.data.weights
    return rows_digest(rows), len(rows[0]) if weights is None else float(weights[rows[0]].sum())


def _outlines(inputs: Inputs) -> dict[int, tuple[str, float]]:
    """The outline of every split. Listing the rows of leave-one-out would take n² steps, and the data implies them."""
    config, data = inputs.config, inputs.data
    weighs_by_chance = config.split.rebalance and data.weights is not None
    if config.split.folds != "leave_one_out" or data.given_test or config.bounds.calibration or weighs_by_chance:
        return {split: _outline(inputs, split) for split in range(inputs.split_count)}
    units = config.split.units(data)
    # A split that lacks a class holds out its first row, and is refused.
    for code in range(inputs.task.class_count or 1):
        split_rows(inputs, int(units[np.argmax(data.y == code) if data.classes else 0]))
    if config.split.rebalance:
        return dict.fromkeys(range(len(data)), ("leave one out, rebalanced", len(data) - inputs.task.class_count))
    weights = np.bincount(units, data.weights)
    return {split: ("leave one out", n) for split, n in enumerate((weights.sum() - weights).tolist())}


def _permuted(batch: Batch) -> Iterator[Batch]:
    """The batch's cells again for each shuffle of the labels."""
    inputs, count = batch.inputs, batch.inputs.config.permutations.count
    if not count:
        return
    shuffle = {"permutations": digest_of([inputs.shuffler.units.tolist(), inputs.shuffler.blocks.tolist()])}
    revised = {"permutations under row weights": 2} if inputs.shuffler.moves_weights else {}
    shuffled = [cell.resolved | shuffle | {"revisions": cell.resolved["revisions"] | revised} for cell in batch.cells]
    wanted = batch.wanted.for_permutations(inputs)
    for first in range(0, count, PERMUTATIONS_IN_BATCH):
        cells = [
            Cell(cell.spec, cell.columns | {"permutation": index}, resolved)
            for index in range(first, min(count, first + PERMUTATIONS_IN_BATCH))
            for cell, resolved in zip(batch.cells, shuffled, strict=True)
        ]
        yield replace(batch, cells=cells, wanted=wanted)


class Plan:
    """The cells of a study. Building one checks the whole study.

    `earlier` are values of m from an earlier run in the same folder. `batches` has the cells that are asked for, and
    `all_batches` also those that the folder may keep: of the earlier values of m, and the refits.
    """

    def __init__(
        self, study: StudyConfig, sweeping: bool, earlier: Collection[int] = (), loader: Loader | None = None
    ) -> None:
        self.study, self.sweeping, self.earlier = study, sweeping, sorted(earlier)
        self.sizes = study.config.sweep_sizes if sweeping else []
        self.loader = loader or Loader()
        largest_m = max([*self.sizes, *earlier]) if sweeping else None
        self.inputs = for_each_dataset(study, lambda config, varied: self.loader.load(config, varied, largest_m))
        self.cell_count = self._count()
        self.least_memory = max(map(self._check, self.inputs))
        self._check_reference()
        self.warnings: list[str] = []
        self.keeps_predictions = self._keeps_predictions()
        self.all_batches = [batch for inputs in self.inputs for batch in self._batches(inputs)]
        self.batches = [replace(batch, cells=cells) for batch in self.all_batches if (cells := self._asked_of(batch))]

    @cached_property
    def cells(self) -> CellsByKey:
        """Those of `all_batches`, in the tables' order."""
        return {cell.key: (batch, cell) for batch in self.all_batches for cell in batch.cells}

    def _asked_of(self, batch: Batch) -> list[Cell]:
        if batch.split == REFIT and (self.sweeping or not batch.inputs.config.refit):
            return []
        sizes = set(self._sizes(batch.inputs))
        return [cell for cell in batch.cells if cell.spec.m in sizes]

    def _sizes(self, inputs: Inputs) -> list[int]:
        return self.sizes or [len(inputs.kernels)]

    def _models(self, inputs: Inputs, m: int = 1) -> list[ModelSpec]:
        config = inputs.config
        rest = {"preprocess": inputs.config.steps, "approximation": config.approximation, "metric": config.metric}
        return [
            spec
            for method in inputs.methods
            for spec in config.model.specs(inputs.task, inputs.kernels, m, method, **rest)
        ]

    def _count(self) -> int:
        chains = [
            (inputs.split_count, inputs.config.permutations.count, [m for m in self._sizes(inputs) if m >= first])
            for inputs in self.inputs
            for first in (spec.method.starts_at() for spec in self._models(inputs))
        ]
        cells = sum(splits * (1 + permutations) * len(sizes) for splits, permutations, sizes in chains)
        weights = sum(splits * sum(sizes) for splits, _, sizes in chains)
        if cells > MAX_CELLS or weights > MAX_WEIGHTS:
            raise InputError(
                f"the study has {cells:,} cells with {weights:,} kernel weights, and the limits are {MAX_CELLS:,} and "
                f"{MAX_WEIGHTS:,}. Use fewer splits, permutations or values of m, or divide it into several runs."
            )
        return cells

    def _observed_cells(self, inputs: Inputs) -> int:
        return inputs.split_count * len(self._models(inputs)) * len(self._sizes(inputs))

    def _check_reference(self) -> None:
        for inputs in self.inputs:
            stated, labels = inputs.config.compare.reference, [method.label for method in inputs.methods]
            if stated and not find_reference(labels, stated):
                raise InputError(
                    f"{self.study.document.where(('compare', 'reference'))}: data set {inputs.data.name!r} has no "
                    f"single method called {stated!r}. {suggest(stated, labels)}"
                )

    def _keeps_predictions(self) -> bool:
        stated = self.study.config.predictions
        if not (stated or (stated is None and not self.sweeping)):
            return False
        tabled = [inputs for inputs in self.inputs if inputs.task.tables_predictions]
        rows = sum(self._observed_cells(inputs) * len(split_rows(inputs, 0)[1]) for inputs in tabled)
        if stated and rows > MAX_PREDICTIONS:
            raise InputError(
                f"predictions.csv would have {rows:,} rows, and the limit is {MAX_PREDICTIONS:,}. "
                "Set `predictions: false`, or divide the study into several runs."
            )
        if not stated and rows > MAX_PREDICTIONS // 10:
            self.warnings.append(
                f"predictions.csv would have {rows:,} rows. It is written if you set `predictions: true`."
            )
            return False
        return True

    def _all_sizes(self, inputs: Inputs) -> list[int]:
        return sorted({*self._sizes(inputs), *(m for m in self.earlier if m <= len(inputs.kernels))})

    @cached_property
    def _rows_in_folder(self) -> int:
        return sum(i.split_count * len(self._models(i)) * len(self._all_sizes(i)) for i in self.inputs)

    def _check(self, inputs: Inputs) -> int:
        """Refuse what cannot run, and return the bytes that it needs however small the budget is."""
        config, data, m = inputs.config, inputs.data, self._sizes(inputs)[-1]
        source = self.study.document.source
        if m > len(inputs.kernels):
            raise InputError(
                f"{source}: the sweep asks for m = {m:,}, "
                f"but data set {data.name!r} has {len(inputs.kernels):,} kernels. "
                "Lower --kernels, or list more kernels (see `count`)."
            )
        n = len(data) if config.refit and not self.sweeping else len(split_rows(inputs, 0)[0])
        d = data.features.numbers.shape[1] + sum(
            len(set(data.features.words[name])) for name in data.features.names("category")
        )
        learned = [method for method in config.constraints if not method.fixed_beforehand]
        at_once = min(m, 2 * n) if all(method.uses_working_set for method in learned) else m
        vectors = 2 * at_once * max(1, inputs.task.class_count - 1) if learned else 0  # the Hessian's factor
        vectors += ARRAYS_OF_TARGETS * len(inputs.task.columns)
        numbers, budget = inputs.numbers, config.solver.budget()
        if config.approximation and (rank := min(n, config.approximation.rank or 1)) <= most_held(n, m, budget):
            vectors += (m + 1) * rank
        cells = 2 * numbers.stored.nnz if isinstance(numbers, Sparse) else len(data) * d
        cells = sum(part.values.size for part in numbers.parts) if isinstance(numbers, Repeated) else cells

        def need(vectors: int) -> int:
            total = PROCESS_MEMORY + 8 * (3 * cells + n * vectors) + 2000 * m
            if total > (available := usable_memory()):
                has_room = available > 1.2 * PROCESS_MEMORY
                remedy = "Use fewer kernels, or lower `split.train_size`." if has_room else ALLOW_MORE
                raise InputError(
                    f"{source}: data set {data.name!r} with {n:,} training rows and {m:,} kernels needs at least "
                    f"{total / 1e9:.3g} GB, and {available / 1e9:.3g} GB is available. {remedy}"
                )
            return total

        if config.metric.needs_positive and data.classes and data.task.lacks_positive:
            raise InputError(
                f"{source}: data set {data.name!r}: the metric {config.metric.name} needs a positive class. "
                f"Give the data set `positive: {data.classes[0]}` or `positive: {data.classes[1]}`."
            )
        need(vectors)  # before the kernels are listed, which takes seconds when they are many
        try:
            check_absence(inputs)
            check_outputs(inputs)
            if (refits := 2 * len(ablations_of(inputs, self.sweeping)) * self._observed_cells(inputs)) > MAX_REFITS:
                raise InputError(
                    f"`importance` takes {refits:,} more fits, and the limit is {MAX_REFITS:,}. "
                    "Use fewer splits or kernels, or set `importance: none`."
                )
            if config.permutations.count:
                inputs.permuted(0)
            for spec in self._models(inputs, m):
                if spec.method.options_for(len(inputs.kernels)) != spec.method.options_for(MAX_KERNELS):
                    raise InputError(f"{spec.method.label} lists more values than the {len(inputs.kernels)} kernels.")
                if reason := spec.unwrapped.method.declines_confounds(data.confounds is not None):
                    raise InputError(f"{spec.method.label}: {reason}.")
                check_model(spec, (n, d), config.solver, budget, data.weights is not None)
        except InputError as error:
            raise InputError(f"{source}: data set {data.name!r}: {error}") from None
        held = [] if isinstance(numbers, Repeated) else inputs.recipes[:m]
        if isinstance(numbers, Sparse):
            held = [recipe for recipe in held if data.confounds or not recipe.reads_columns]
            if readers := inputs.feature_readers or [f"the kernel `{recipe.family.type}`" for recipe in held[:1]]:
                check_dense(n, d, f"{source}: data set {data.name!r}: {readers[0]}")
        return need(vectors + sum(recipe.vectors(n, d) for recipe in held))

    def _batches(self, inputs: Inputs) -> Iterator[Batch]:
        config, sizes = inputs.config, self._all_sizes(inputs)
        delta = config.bounds.delta / (self._rows_in_folder if config.bounds.simultaneous else 1)
        # The order of all the kernels makes no difference, so `fit` and `sweep` share that cell.
        reordered_sizes = [m for m in sizes if inputs.reorders_kernels and m < len(inputs.kernels)]
        listed = cache(partial(self._resolved_models, inputs, [m for m in sizes if m not in reordered_sizes]))
        labels = [method.label for method in inputs.methods]
        trained_on = len(split_rows(inputs, 0)[0])
        wanted = RequestedOutputs.of(inputs, self.keeps_predictions, self.sweeping)
        common = resolved_study(inputs, delta)
        for split, (digest, n) in (_outlines(inputs) | {REFIT: _outline(inputs, REFIT)}).items():
            shared = common | {"split": digest}
            models = listed(len(inputs.data) if split == REFIT else trained_on)
            if reordered_sizes and split != REFIT:
                models = [*self._resolved_models(inputs.in_order_of(split), reordered_sizes, trained_on), *models]
                models.sort(key=lambda model: labels.index(model[0].method.label))
            cells = [Cell(spec, _columns(inputs, split, spec, n), shared | model) for spec, model in models]
            if not cells:
                continue
            outputs = wanted.for_later_splits() if split else wanted
            batch = Batch(inputs, split, cells, self.sweeping, delta, RequestedOutputs() if split == REFIT else outputs)
            yield batch
            yield from _permuted(batch) if split != REFIT else ()

    def _resolved_models(self, inputs: Inputs, sizes: list[int], n: int) -> list[tuple[ModelSpec, Resolved]]:
        """Each model at each m, with all that it depends on in a split of about n training rows."""
        kernels = KernelPrefixes(inputs, max(sizes, default=0))
        specs = [replace(spec, m=m) for spec in self._models(inputs) for m in sizes if m >= spec.method.starts_at()]
        return [(spec, resolved_model(inputs, spec, kernels, n)) for spec in specs]

    def useful_memory(self) -> int:
        """Bytes that one job would use with no budget to stop it."""
        sizes = [
            len(inputs.data) ** 2
            * (6 + sum(recipe.stores_matrix for recipe in inputs.recipes[: self._sizes(inputs)[-1]]))
            for inputs in self.inputs
        ]
        return self.least_memory + 8 * max(sizes)

    def default_jobs(self, batches: list[Batch]) -> int:
        """As many as cores and memory allow. A study that ends before workers could start gets one."""
        work = sum(len(batch.cells) * (len(batch.inputs.data) + 200) ** 2 for batch in batches)
        each = min(self.useful_memory(), self.least_memory + (self.study.config.solver.memory or 4 << 30))
        return 1 if work < 1e7 else max(1, min(usable_cores(), len(batches), int(0.8 * usable_memory()) // each))
