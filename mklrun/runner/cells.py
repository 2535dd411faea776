"""Run the cells of one split. Each is a fit, its scores on the test rows, and its bounds."""

import itertools
import json
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mklrun.base import Array, ExtensionError, InputError
from mklrun.base.machine import Budget
from mklrun.base.memory import OUT_OF_MEMORY
from mklrun.bounds.assessment import Assessment, assess, not_assessed
from mklrun.bounds.evidence import Evidence
from mklrun.bounds.halves import Halves
from mklrun.data.checks.repeats import row_digests
from mklrun.inference.saved import ModelRecord
from mklrun.model.fit import Fit
from mklrun.model.fitting import fit
from mklrun.model.portrait import mean_shares
from mklrun.model.refitting import covering
from mklrun.model.sample import Sample
from mklrun.model.scoring import Scorer
from mklrun.model.workspace import KernelCache, Workspace
from mklrun.resampling.splits import absent_class
from mklrun.runner.ablations import Ablator
from mklrun.runner.batch import Batch, Cell, split_rows
from mklrun.runner.records import RequestedOutputs, added_to
from mklrun.runner.rows import (
    class_rows,
    feature_record,
    fit_columns,
    machine_weights,
    one_class_remedy,
    only_class,
    portrait_records,
    prediction_record,
    target_record,
)
from mklrun.solvers.dispatch import Solver
from mklrun.storage.archive import model_digest
from mklrun.storage.cell import ABLATIONS, PORTRAITS, CellRecord, Fault, MachineWeights
from mklrun.storage.names import arrays_name, traceback_name
from mklrun.tasks.metrics import Error
from mklrun.tasks.predictions import Predictions

Files = dict[str, bytes]  # by their paths in the run folder
Sink = Callable[[CellRecord, Files], None]
NOT_SEPARABLE = "no hard margin separates the data"


class CellFailed(Exception):
    """Ends a run under --fail-fast."""


@dataclass
class Result:
    """What was computed for a cell."""

    row: dict[str, Any]
    assessment: Assessment = field(default_factory=Assessment)
    weights: list[MachineWeights] = field(default_factory=list)
    classes: list[dict[str, Any]] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)  # the columns of those that were evaluated
    model: bytes | None = None
    faults: list[Exception] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)


def run_batch(batch: Batch, budget: Budget, sink: Sink, fail_fast: bool = False) -> None:
    """Hand each cell's record to the sink as soon as it is finished. One failing cell does not stop the others."""
    cache, last_view, absent = KernelCache(), None, batch.inputs.absent

    def rows_of(cell: Cell) -> tuple[int | None, str | None]:
        view = cell.spec.only_view
        return cell.permutation, view if view in absent else None

    with budget.linear_algebra(len(batch.inputs.data)):
        for (permutation, view), cells in itertools.groupby(batch.cells, rows_of):
            if view != last_view or (permutation is not None and batch.inputs.shuffles_change_kernels):
                cache.release()
                cache, last_view = KernelCache(), view
            run = _runner(batch, budget, permutation, cache, view)
            for cell in cells:
                record, files = run(cell)
                sink(record, files)
                if fail_fast and (record.fault or record.status == "not_converged"):
                    raise CellFailed


def _runner(
    batch: Batch, budget: Budget, permutation: int | None, cache: KernelCache, view: str | None
) -> Callable[[Cell], tuple[CellRecord, Files]]:
    try:
        return SplitRunner(batch, budget, permutation, cache, view).run
    except InputError as fault:  # a redrawn or shuffled sample that cannot be used
        if permutation is None:
            return partial(stored_form, batch, result=failure(batch, fault))
        return partial(stored_form, batch, result=Result({"status": "skipped", "message": str(fault)}))


class SplitRunner:
    """Computes the cells of one split. The runners of several permutations can share one `cache`.

    With a `view`, it trains and tests on the rows that have it.
    """

    def __init__(
        self,
        batch: Batch,
        budget: Budget,
        permutation: int | None = None,
        cache: KernelCache | None = None,
        view: str | None = None,
    ) -> None:
        self.batch, self.budget, self.cache = batch, budget, cache or KernelCache()
        self.inputs = batch.inputs.for_split(batch.split) if permutation is None else batch.inputs.permuted(permutation)
        parts = split_rows(self.inputs, batch.split)
        lacking = self.inputs.absent[view] if view else np.zeros(len(self.inputs.data), dtype=bool)
        self.train_rows, self.test_rows, self.calibration_rows = (rows[~lacking[rows]] for rows in parts)
        having = f" with the view {self.inputs.short_keys.get(view, view)}" if view else ""
        if not len(self.train_rows):
            raise InputError(f"split {batch.split} has no training row{having}.")
        if absent := absent_class(self.inputs.data, self.train_rows):
            raise InputError(f"split {batch.split} has no training row{having} of {absent}.")
        self.remark = f"there is no test row{having}" if len(parts[1]) and not len(self.test_rows) else ""
        self.test = self.inputs.sample[self.test_rows]
        self.counted = batch.inputs.independence.counted(self.test_rows, np.r_[self.train_rows, self.calibration_rows])
        self.scorer = Scorer(self.test, budget, batch.sweeping)
        self._same_for_every_m: dict[str, Result] = {}

    @cached_property
    def workspace(self) -> Workspace:
        """The training rows, with all that the fits on them share."""
        inputs = self.inputs
        return Workspace(
            inputs.sample[self.train_rows],
            inputs.task,
            Solver(inputs.config.solver),
            self.budget,
            seed=(inputs.config.seed, self.batch.split + 1),
            calibration=inputs.sample[self.calibration_rows],
            most_kernels=max(cell.spec.m for cell in self.batch.cells),
            has_gaps=inputs.has_gaps,
            cache=self.cache,
        )

    @cached_property
    def halves(self) -> Halves:
        """What the bounds that read unlabelled rows need. Without such rows, the test rows stand in."""
        given, flaw = self.inputs.data.unlabelled, self.batch.inputs.independence.unlabelled_flaw
        return Halves(self.workspace, Sample(given) if given else self.test, not given, self.batch.sweeping, flaw)

    @cached_property
    def ablator(self) -> Ablator:
        """What fits the cells again without each view."""
        return Ablator(self.workspace, self.test, self.inputs.data.ids[self.test_rows])

    def compute(self, cell: Cell, wanted: RequestedOutputs, finished_row: dict[str, Any] | None = None) -> Result:
        """Fit the cell, and score and assess the fit."""
        fitted = fit(cell.spec, self.workspace)
        if fitted.status != "not_separable":
            to_score = [self.test, self.workspace.train] if wanted.model else [self.test]
            fitted = covering(fitted, cell.spec, self.workspace, to_score)
        remarks = fitted.remark, self.remark, self._unplaced_confounds(fitted)
        fitted = replace(fitted, remark="; ".join(filter(None, remarks)))
        result = Result(fit_columns(fitted) | {"n_train": len(self.train_rows), "n_test": len(self.test)})
        if fitted.status == "not_separable":
            return replace(result, assessment=not_assessed(wanted.bounds, NOT_SEPARABLE))
        predicted = self.scorer.predict(fitted) if len(self.test) else None
        self._score(fitted, predicted, wanted, result)
        # A shuffle's predictions are needed only where the metric has to be pooled.
        needed = not self.batch.permuted or result.row.get(cell.spec.metric.column) is None
        if "predictions" in wanted.details:
            result.details["predictions"] = (
                prediction_record(self.inputs.data, self.test_rows, predicted) if needed and predicted else None
            )
        if "shares" in wanted.details:  # of all the kernels, which are then in the study's order
            has_all = cell.spec.m == len(self.inputs.kernels)
            result.details["shares"] = mean_shares(fitted).tolist() if has_all else None
        if self.batch.permuted:
            return result
        if "feature_weights" in wanted.details:
            result.details["feature_weights"] = feature_record(fitted)
        if "targets" in wanted.details:
            result.details["targets"] = target_record(fitted, self.test.y, predicted)
        result.row["predicts_only"] = only_class(fitted.training_predictions, self.test.y, predicted)
        result.row["remedy"] = one_class_remedy(fitted, cell.spec) if result.row["predicts_only"] else None
        result.assessment = self._assess(cell, fitted, predicted, wanted, finished_row or result.row)
        result.classes = class_rows(fitted, self.test.y, predicted, self.batch.delta, self.counted)
        result.weights = machine_weights(fitted)
        result.model = self._packed(cell, fitted) if wanted.model else None
        result.details |= self._comparing_kernels(cell, fitted, predicted, wanted)
        return result

    def _comparing_kernels(
        self, cell: Cell, fitted: Fit, predicted: Predictions | None, wanted: RequestedOutputs
    ) -> dict[str, Any]:
        """The details that say which kernels matter, and how alike they are."""
        names = [name for name in wanted.details if name in (*ABLATIONS, *PORTRAITS)]
        details: dict[str, Any] = {}
        if fitted.status == "ok" and set(names) & set(PORTRAITS):
            details |= portrait_records(fitted, self.inputs.data, self.train_rows, self.test_rows, self.test)
        if fitted.status == "ok" and set(names) & set(ABLATIONS) and predicted:
            details |= self.ablator.details(wanted.ablations, fitted, cell.spec, predicted)
        return {name: details.get(name) for name in names}

    def _unplaced_confounds(self, fitted: Fit) -> str:
        coder = fitted.prepared.preprocessor.confounds
        remark = coder.unplaced(self.test.confounds) if coder and self.test.confounds else ""
        return remark and f"among the test rows, {remark}"

    def run(self, cell: Cell) -> tuple[CellRecord, Files]:
        """The cell's record, which for a finished cell is the earlier one with what it lacked."""
        earlier, wanted = self.batch.earlier.get(cell.key, (None, self.batch.wanted.of_method(cell.spec.method)))
        try:
            result = self._completing(cell, wanted, earlier.row) if earlier else self._shared(cell, wanted)
        except Exception as fault:
            result = Result(earlier.row, faults=[fault]) if earlier else failure(self.batch, fault)
        record, files = stored_form(self.batch, cell, result)
        if earlier:
            record = added_to(earlier, record, self.inputs.config.solver.tol)
        return record, files

    def _completing(self, cell: Cell, wanted: RequestedOutputs, row: dict[str, Any]) -> Result:
        """The fit is repeated only if what is wanted cannot be had from the row."""
        if row["status"] == "not_separable":
            return Result(row, not_assessed(wanted.bounds, NOT_SEPARABLE))
        if (
            wanted.model
            or wanted.metrics
            or wanted.details
            or any(bound.needs_fit(cell.spec) for bound in wanted.bounds)
            or (self.counted is not None and any(bound.skips_copies for bound in wanted.bounds))
        ):
            return self._shared(cell, wanted, row)
        return Result(row, self._assess(cell, None, None, wanted, row))

    def _shared(self, cell: Cell, wanted: RequestedOutputs, finished_row: dict[str, Any] | None = None) -> Result:
        """A method that ignores the base kernels is fitted once for a whole sweep."""
        if cell.spec.method.uses_base_kernels:
            return self.compute(cell, wanted, finished_row)
        key = repr((cell.columns | {"m": None}, wanted, finished_row is None))
        if key not in self._same_for_every_m:
            self._same_for_every_m[key] = self.compute(cell, wanted, finished_row)
        return self._same_for_every_m[key]

    def _score(self, fitted: Fit, predicted: Predictions | None, wanted: RequestedOutputs, result: Result) -> None:
        y = np.asarray(self.test.y)
        result.row["train_error"] = Error().of(np.asarray(self.workspace.train.y), fitted.training_predictions)
        if predicted is None:
            result.metrics = [metric.column for metric in wanted.metrics]
            return
        result.row["test_error"] = Error().of(y, predicted)
        for metric in wanted.metrics:
            try:
                result.row[metric.column] = metric.column_value(y, predicted, self.test.weights)
                result.metrics.append(metric.column)
            except ExtensionError as fault:
                result.faults.append(fault)

    def _assess(
        self,
        cell: Cell,
        fitted: Fit | None,
        predicted: Predictions | None,
        wanted: RequestedOutputs,
        row: dict[str, Any],
    ) -> Assessment:
        options = self.inputs.config.bounds
        evidence = Evidence(
            cell.spec,
            fitted,
            self.batch.delta,
            test_errors=(round((row.get("test_error") or 0) * row["n_test"]), row["n_test"]),
            sampling=self.batch.inputs.sampling_flaws,
            test_y=self.test.y,
            test_predictions=predicted,
            counted=self.counted,
            halves=self.halves if fitted else None,
            sweeping=self.batch.sweeping,
            forced=options.forced,
            cheap_only=options.diagnostics is False,
            target_range=options.target_range,
            margin=options.margin,
            largest_target=self._largest_target,
        )
        assessment = assess(evidence, wanted.bounds, options)
        if row["status"] != "ok":
            assessment.remark("the fit did not converge")
        return assessment

    @cached_property
    def _largest_target(self) -> float:
        y = np.asarray(self.inputs.data.y)
        return float(max(y.max(), -y.min()))

    @cached_property
    def _seen_digests(self) -> Array:
        """Sorted, so that they say nothing of a row's place or label."""
        features = self.inputs.data.features[np.r_[self.train_rows, self.calibration_rows]]
        return np.unique(row_digests(features)) if features.kinds else np.arange(0)

    def _packed(self, cell: Cell, fitted: Fit) -> bytes:
        layout = replace(self.inputs.file_layout, kernel_files=[]) if fitted.baseline else self.inputs.file_layout
        repaired = [key for key, placed in self.inputs.matrices.items() if placed.repaired]
        record = ModelRecord(fitted.predictor, layout, cell.columns, fitted.status, self._seen_digests, repaired)
        return record.to_bytes(self.inputs.short_keys)


def failure(batch: Batch, fault: Exception) -> Result:
    """The result of a cell whose fit raised this error."""
    train, test, _ = split_rows(batch.inputs, batch.split)
    row = {"n_train": len(train), "n_test": len(test), "status": "failed", "message": _described(fault)}
    return Result(row, not_assessed(batch.wanted.bounds, "the fit failed"), faults=[fault])


def _described(fault: Exception) -> str:
    if isinstance(fault, MemoryError):
        return OUT_OF_MEMORY
    return str(fault) if isinstance(fault, InputError | ExtensionError) else f"{type(fault).__name__}: {fault}"


def stored_form(batch: Batch, cell: Cell, result: Result) -> tuple[CellRecord, Files]:
    """The cell's record, with its model and traceback."""
    inputs, assessment = batch.inputs, result.assessment
    files: Files = {}
    row: dict[str, Any] = result.row | {
        "task": inputs.task.name,
        "multiclass": inputs.config.model.multiclass if inputs.task.class_count > 2 else None,
        "baseline": cell.spec.method not in inputs.config.constraints,
        "positive_class": inputs.task.positive,
    }
    if inputs.data.bayes_error is not None:
        row["bayes_error"] = inputs.data.bayes_error
    if result.model:
        row["model"] = cell.model_name
        files[row["model"]] = result.model
    elif "model" in row:
        del row["model"]  # it is an earlier run's
    if faults := [*result.faults, *assessment.faults]:
        text = "\n".join("".join(traceback.format_exception(fault)) for fault in faults)
        files[traceback_name(cell.key)] = f"{json.dumps(cell.columns)}\n\n{text}".encode(errors="backslashreplace")
    metrics, details = result.metrics, result.details
    if has_no_fit := row["status"] in ("not_separable", "skipped"):  # so there is nothing more to ask of it
        metrics, details = [metric.column for metric in batch.wanted.metrics], dict.fromkeys(batch.wanted.details)
    if details.get("targets"):
        files[arrays_name(cell.key)] = details["targets"]
    computed = [*metrics, *details, *(f"bound_{name}" for name in assessment.bounds)]
    record = CellRecord(
        key=cell.key,
        cell=cell.columns,
        resolved=cell.resolved,
        row=row | assessment.columns,
        bounds=list(assessment.bounds.values()),
        weights=result.weights,
        kernels=assessment.kernels,
        classes=result.classes,
        computed={column: batch.wanted.identities[column] for column in computed},
        layout=inputs.layout_digest,
        model_digest=model_digest(result.model) if result.model else None,
        has_predictor=not (has_no_fit or batch.permuted),
        fault=Fault(_described(faults[0]), isinstance(faults[0], InputError)) if faults else None,
        details=details,
    )
    return record, files
