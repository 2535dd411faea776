"""Run the cells of one split: data -> kernels -> solver -> bounds -> a record."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mklrun.base import Array, InputError
from mklrun.bounds.catalogue import Assessment, assess, not_assessed
from mklrun.bounds.certificates import holdout_value
from mklrun.bounds.diagnostics import Diagnostics
from mklrun.bounds.evidence import Evidence, Prior
from mklrun.gram.bank import Bank
from mklrun.gram.nystrom import Approximated, is_approximate
from mklrun.learning.fit import Fit, error, held_out_metrics
from mklrun.learning.model import Model
from mklrun.learning.options import CrossValidated
from mklrun.learning.training import Training
from mklrun.machine import Budget
from mklrun.methods.baselines import NearestNeighbours
from mklrun.methods.pac_bayes import fit_prior, prefix_rows
from mklrun.problems.constraints import Constraint
from mklrun.results.archive import pack
from mklrun.results.files import safe_name
from mklrun.results.folder import Record
from mklrun.runner.plan import REFIT, Batch, Cell
from mklrun.runner.standing import kernel_dependence, sampling_flaw

Sink = Callable[[Record, dict[str, bytes]], None]


class CellFailed(Exception):
    """Ends a run under --fail-fast."""


def run_batch(batch: Batch, budget: Budget, sink: Sink, fail_fast: bool = False, save_models: bool = True) -> None:
    """Hand each cell's record to the sink as soon as it is finished. One failing cell does not stop the others."""
    split = Split(batch, budget, save_models and not batch.sweeping)
    with budget.linear_algebra():
        for cell in batch.cells:
            try:
                record, models = split.run(cell)
            except InputError:
                raise
            except Exception as fault:
                record, models = failed(batch, cell, f"{type(fault).__name__}: {fault}"), {}
            sink(record, models)
            if fail_fast and record["row"]["status"] in ("failed", "not_converged"):
                raise CellFailed


def _record(batch: Batch, cell: Cell, row: dict[str, Any], found: Assessment, weights: list[dict[str, Any]]) -> Record:
    inputs = batch.inputs
    row = row | {
        "task": "classification" if inputs.classes else "regression",
        "multiclass": inputs.config.model.multiclass if inputs.classes > 2 else None,
        "baseline": cell.method in inputs.config.baselines,
    }
    tables = {
        "row": row | found.columns,
        "bounds": list(found.bounds.values()),
        "weights": weights,
        "kernels": found.kernels,
        "layout": inputs.layout_digest,
    }
    return {"key": cell.key, "cell": cell.columns, "fingerprint": cell.fingerprint, **tables}


def failed(batch: Batch, cell: Cell, message: str) -> Record:
    train, test, _ = batch.rows()
    row = {"n_train": len(train), "n_test": len(test), "status": "failed", "message": message}
    return _record(batch, cell, row, not_assessed(batch.inputs.config.bounds, "the fit failed"), [])


def _approximation_columns(approximated: Approximated, fit: Fit, m: int) -> dict[str, Any]:
    notes = [fit.message, "the gap and bounds refer to the approximate kernel"]
    notes += [
        "`solver.memory` allows fewer landmarks than `approximation.epsilon` asks for"
    ] * approximated.short_of_memory
    columns = {"message": "; ".join(filter(None, notes)), "approximation": "nystrom", "rank": approximated.rank(m)}
    part, limits = fit.parts[0], None
    if len(fit.parts) == 1 and fit.status != "not_separable" and np.isfinite(part.C or 1.0):
        limits = approximated.effective_dimension(part.problem.bank, part.solution.theta, part.C or 1.0)
    return columns | dict(zip(("d_eff_lower", "d_eff_estimate"), limits or (None, None), strict=True))


class Split:
    def __init__(self, batch: Batch, budget: Budget, save_models: bool) -> None:
        self.batch, self.budget, self.save_models = batch, budget, save_models
        self.inputs, self.config = batch.inputs, batch.inputs.config
        self.train_rows, test_rows, self.calibration_rows = batch.rows()
        self.test = self.inputs.sample[test_rows]
        self._same_for_every_m: dict[str, Record] = {}
        self._diagnostics: Diagnostics | None = None

    @cached_property
    def training(self) -> Training:
        inputs, config = self.inputs, self.config
        calibration = inputs.sample[self.calibration_rows] if len(self.calibration_rows) else None
        recipes, seed = inputs.recipes[: max(cell.m for cell in self.batch.cells)], (config.seed, self.batch.split + 1)
        sample = inputs.sample[self.train_rows]
        return Training(
            sample,
            inputs.classes,
            recipes,
            config.preprocess,
            config.solver,
            self.budget,
            seed,
            calibration,
            config.approximation,
        )

    @property
    def diagnostics(self) -> Diagnostics:
        if not self._diagnostics or self._diagnostics.bank is not self.training.bank:
            self._diagnostics = Diagnostics(self.training.bank, self.training.targets, list(self.training.seed))
        return self._diagnostics

    @cached_property
    def test_bank(self) -> Bank:
        bank, share = self.training.exact, replace(self.budget, memory=self.budget.memory // 5)
        return Bank.across(bank.kernels, self.test.points(self.training.encoder), bank.points, share)

    def run(self, cell: Cell) -> tuple[Record, dict[str, bytes]]:
        chain = repr((cell.method, cell.setting))
        if done := self._same_for_every_m.get(chain):
            return done | {"key": cell.key, "cell": cell.columns, "fingerprint": cell.fingerprint}, {}
        record, models = self._neighbours(cell) if isinstance(cell.method, NearestNeighbours) else self._fit(cell)
        if not cell.method.uses_base_kernels:
            self._same_for_every_m[chain] = record
        return record, models

    def _errors(self, training_scores: Array, test_scores: Array) -> dict[str, Any]:
        regression, y, y_test = not self.inputs.classes, np.asarray(self.training.y), np.asarray(self.test.y)
        return {
            "train_error": error(y, training_scores, regression),
            **held_out_metrics(y_test, test_scores, regression),
        }

    def _fit(self, cell: Cell) -> tuple[Record, dict[str, bytes]]:
        training, data = self.training, self.inputs.data
        if training.approximation and training.approximation.epsilon:
            self._diagnostics = None  # it holds features that this fit may replace
        began, solves = time.perf_counter(), training.solver.solves
        approximated = training.prepare(cell.method, cell.setting, cell.m)
        counter = approximated or training.bank
        queries = counter.queries - (approximated.queries_to_build(cell.m) if approximated else 0)
        fit = training.fit(cell.method, cell.setting, cell.m)
        row = {
            "n_train": training.bank.n,
            "n_test": len(self.test.features),
            "backend": training.solver.backend(fit.parts[0].problem).name,
            "seconds": time.perf_counter() - began,
            "status": fit.status,
            "message": fit.message,
            "solves": training.solver.solves - solves,
            "kernel_queries": counter.queries - queries,
            **fit.figures(),
        }
        row |= _approximation_columns(approximated, fit, cell.m) if approximated else {}
        if fit.status == "not_separable":
            return _record(
                self.batch, cell, row, not_assessed(self.config.bounds, "no hard margin separates the data"), []
            ), {}
        row |= self._errors(fit.training_scores, self._test_scores(cell, fit))
        classes = data.classes if len(fit.parts) > 1 and data.classes else [None]
        weights = [
            {"class": name, "kernels": k, "theta": theta}
            for name, (k, theta) in zip(classes, fit.weights(), strict=True)
        ]
        models = {}
        if self.save_models:
            about = self.inputs.about() | {"cell": cell.columns, "status": fit.status}
            part = "all" if self.batch.split == REFIT else f"split{self.batch.split}"
            row["model"] = f"models/{safe_name(data.name)}_{cell.method.type}_{part}_{cell.key[:8]}.npz"
            models[row["model"]] = pack(Model.of(fit, training.encoder, about).to_plain())
        found = Assessment() if self.batch.split == REFIT else self._assess(cell, fit, row)
        return _record(self.batch, cell, row, found, weights), models

    def _test_scores(self, cell: Cell, fit: Fit) -> Array:
        summed = getattr(cell.method, "fixed_beforehand", False) and not is_approximate(self.training.bank)
        if self.batch.sweeping and summed and len(self.test.features):
            solutions = [part.solution for part in fit.parts]  # a running sum of the test kernels
            kernel = self.test_bank.select(slice(cell.m)).combined(solutions[0].theta)
            return np.array([kernel.matvec(v) + b for s in solutions for v, b in zip(s.V, s.intercepts, strict=True)])
        return Model.of(fit, self.training.encoder).scores(self.test, self.budget)

    def _assess(self, cell: Cell, fit: Fit, row: dict[str, Any]) -> Assessment:
        options, part, method = self.config.bounds, fit.parts[0], cell.method
        if not options.names:
            return Assessment()
        evidence = Evidence(
            method,
            part.problem,
            part.solution,
            self.training.solver,
            self.diagnostics,
            prior=lambda: part.prior or self._prior(cell, part.solution.theta),
            delta=self.batch.delta,
            binary=self.inputs.classes == 2,
            linear=method.uses_base_kernels and method.combines_base_kernels,
            test_errors=(round(row.get("test_error", 0) * row["n_test"]), row["n_test"]),
            tuned_C=isinstance(cell.setting.C, CrossValidated),
            sweeping=self.batch.sweeping,
            target_range=options.target_range,
            largest_target=float(np.abs(np.asarray(self.inputs.data.y)).max()),
            dependence=kernel_dependence(self.inputs, cell.m),
            sampling=sampling_flaw(self.inputs),
        )
        found = assess(evidence, options, part.C)
        for bound in found.bounds.values() if fit.status != "ok" else ():
            bound["note"] = "; ".join(filter(None, ("the fit did not converge", bound.get("note"))))
        return found

    def _prior(self, cell: Cell, theta: Array) -> Prior:
        """The same method on half of the rows, at a C that the other half had no say in."""
        job, choice = self.training.job(cell.setting, cell.m), cell.setting.C
        job = replace(job, C=float(np.median(choice.cv))) if isinstance(choice, CrossValidated) else job
        fixed = isinstance(cell.method, Constraint) and cell.method.fixed_beforehand
        return fit_prior(
            cell.method,
            job,
            prefix_rows(job, 0.5),
            theta / (theta.sum() or 1) if fixed else np.full(cell.m, 1 / cell.m),
        )

    def _neighbours(self, cell: Cell) -> tuple[Record, dict[str, bytes]]:
        method, began, job = cell.method, time.perf_counter(), self.training.job(cell.setting, cell.m)
        assert isinstance(method, NearestNeighbours)
        k, X = method.choose(job), self.test.points(self.training.encoder).X
        row: dict[str, Any] = {"n_train": job.bank.n, "n_test": len(X), "status": "ok", "message": f"k = {k}"}
        row |= self._errors(method.scores(job, k, job.bank.points.X), method.scores(job, k, X) if len(X) else X)
        row["seconds"] = time.perf_counter() - began
        test_errors = round(row.get("test_error", 0) * len(X)), len(X)
        found = not_assessed(self.config.bounds, "it is for kernel machines")
        if "holdout" in self.config.bounds.names and self.inputs.classes:
            delta = self.batch.delta
            found.add("holdout", lambda: holdout_value(*test_errors, delta, sampling_flaw(self.inputs)), delta)
        return _record(self.batch, cell, row, found, []), {}
