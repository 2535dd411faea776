"""Everything that the bounds report about one fit."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from mklrun.base import ExtensionError
from mklrun.bounds import ceilings
from mklrun.bounds.bound import BaseBound
from mklrun.bounds.catalogue import BoundOptions
from mklrun.bounds.diagnostics import Eigendecomposition
from mklrun.bounds.evidence import Evidence, Inapplicable, Obstacle
from mklrun.bounds.margin import HarmonicBound, MeyerHonorio


@dataclass
class Assessment:
    """One fit's rows of bounds.csv and kernels.csv, and the columns of results.csv that go with them."""

    columns: dict[str, float | None] = field(default_factory=dict)  # for results.csv
    bounds: dict[str, dict[str, Any]] = field(default_factory=dict)  # for bounds.csv
    kernels: list[dict[str, Any]] = field(default_factory=list)  # for kernels.csv
    faults: list[ExtensionError] = field(default_factory=list)

    def add(self, bound: BaseBound, fit: Evidence) -> None:
        """Compute the bound, or note why it has no value."""
        try:
            value = bound.assess(fit)
        except Inapplicable as reason:
            self.decline(bound, str(reason), reason.obstacle)
        except ExtensionError as fault:
            self.decline(bound, str(fault), "fault")
            self.faults.append(fault)
        else:
            vacuous = bool(value.total >= 1) if value.total is not None and fit.spec.task.error_is_rate else None
            self.bounds[bound.name] = {"bound": bound.name, "vacuous": vacuous, "delta": fit.delta} | value.columns()
            self.columns[bound.column] = value.total

    def decline(self, bound: BaseBound, reason: str, obstacle: Obstacle | None = None) -> None:
        """Leave the bound empty, for this reason."""
        self.bounds[bound.name] = {"bound": bound.name, "note": reason, "obstacle": obstacle}
        self.columns[bound.column] = None

    def remark(self, text: str) -> None:
        """Start every bound's note with the text."""
        for row in self.bounds.values():
            row["note"] = "; ".join(filter(None, (text, row["note"])))


def not_assessed(bounds: Sequence[BaseBound], reason: str) -> Assessment:
    """An assessment in which every bound is empty, for this reason."""
    assessment = Assessment()
    for bound in bounds:
        assessment.decline(bound, reason)
    return assessment


def assess(fit: Evidence, bounds: Sequence[BaseBound], options: BoundOptions) -> Assessment:
    """These bounds, with the ceilings and spectra that the options ask for."""
    assessment = Assessment()
    for bound in bounds:
        assessment.add(bound, fit)
    spectra = options.include is None if options.diagnostics is None else options.diagnostics
    with_ceilings = spectra or any(isinstance(bound, HarmonicBound | MeyerHonorio) for bound in bounds)
    has_norm = fit.fitted and fit.spec.method.combines_base_kernels and not fit.fitted.rounding_decides
    if any(map(fit.spec.task.takes, bounds)) and with_ceilings and has_norm:
        assessment.kernels = [{"kernel": kernel.name} for kernel in fit.problem.bank.kernels]
        _add_ceilings(fit, assessment)
        if spectra:
            with suppress(Inapplicable):
                _add_spectra(replace(fit, forced=options.diagnostics is True), assessment)
        assessment.kernels = [row for row in assessment.kernels if len(row) > 1]
    return assessment


def _add_ceilings(fit: Evidence, assessment: Assessment) -> None:
    for bound, formula in ((HarmonicBound(), ceilings.harmonic), (MeyerHonorio(), ceilings.meyer_honorio)):
        with suppress(Inapplicable):
            if not bound.declines(fit.spec):
                ceiling = formula(fit)
                assessment.columns |= {f"aKa_{bound.name}": ceiling, f"ratio_{bound.name}": fit.solution.aKa / ceiling}
    if HarmonicBound().declines(fit.spec):
        return
    with suppress(Inapplicable):
        optima = ceilings.single_optima(fit)
        factor = float(f"{fit.theta.sum():.12g}") if fit.problem.loss.soft else None
        assessment.columns |= {"B2": float(optima.max()), "aKa_best_single": float(optima.min())}
        for row, optimum in zip(assessment.kernels, optima.tolist(), strict=True):
            row |= {"optimum": optimum, "optimum_C_factor": factor}


def _add_spectra(fit: Evidence, assessment: Assessment) -> None:
    bank, diagnostics, C = fit.problem.bank, fit.diagnostics, fit.machine.C
    fit.require_matrices("the spectrum")
    if len(fit.outcome.machines) == 1:  # there is one K_θ
        assessment.columns |= Eigendecomposition.of(bank.block(fit.theta), diagnostics.targets).columns(C)
    fit.require_matrices("the spectra", fit.m)
    for row, spectrum, trace in zip(assessment.kernels, diagnostics.spectra(), bank.traces.tolist(), strict=True):
        row |= {"trace": trace, **spectrum.columns(C)}
