"""The list of bounds, the `bounds:` options, and everything that they report about one fit."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from mklrun.base import Positive, Spec
from mklrun.bounds import ceilings, certificates, leave_one_out, margin
from mklrun.bounds.diagnostics import Spectrum
from mklrun.bounds.evidence import Bound, Evidence, Inapplicable, Value

BOUNDS: dict[str, Bound] = {
    bound.name: bound()
    for bound in (
        certificates.Holdout,
        certificates.PacBayes,
        margin.CortesMohriRostamizadeh,
        margin.MeyerHonorio,
        margin.Harmonic,
        margin.CortesMohriRostamizadehTrace,
        margin.Kloft,
        margin.Moment,
        margin.Spectral,
        margin.MonteCarlo,
        margin.CertifiedMoment,
        margin.CertifiedMonteCarlo,
        margin.Lanckriet,
        margin.BousquetHerrmann,
        margin.SrebroBenDavid,
        certificates.Stability,
        leave_one_out.SupportVectors,
        leave_one_out.JaakkolaHaussler,
        leave_one_out.RadiusMargin,
        leave_one_out.Span,
    )
}


class BoundOptions(Spec):
    delta: Annotated[float, Field(gt=0, lt=1)] = 0.05
    include: list[Literal[tuple(BOUNDS)]] | None = None  # type: ignore[valid-type]
    calibration: Annotated[int, Field(ge=0)] = 0
    simultaneous: bool = False  # divide δ among all rows of the study
    diagnostics: bool | None = None
    target_range: Positive | None = None

    @property
    def names(self) -> list[str]:
        return list(BOUNDS if self.include is None else dict.fromkeys(self.include))


@dataclass
class Assessment:
    columns: dict[str, float | None] = field(default_factory=dict)  # for results.csv
    bounds: dict[str, dict[str, Any]] = field(default_factory=dict)  # for bounds.csv
    kernels: list[dict[str, Any]] = field(default_factory=list)  # for kernels.csv

    def add(self, name: str, evaluate: Callable[[], Value], delta: float, regression: bool = False) -> None:
        try:
            value = evaluate()
        except Inapplicable as reason:
            self.decline(name, str(reason))
        else:
            vacuous = None if value.total is None or regression else bool(value.total >= 1)
            self.bounds[name] = {"bound": name, "value": value.total, "vacuous": vacuous, "delta": delta, **vars(value)}
            self.columns[f"bound_{name}"] = value.total

    def decline(self, name: str, reason: str) -> None:
        self.bounds[name], self.columns[f"bound_{name}"] = {"bound": name, "note": reason}, None


def not_assessed(options: BoundOptions, reason: str) -> Assessment:
    found = Assessment()
    for name in options.names:
        found.decline(name, reason)
    return found


def assess(fit: Evidence, options: BoundOptions, C: float | None) -> Assessment:
    found = Assessment()
    forced = options.diagnostics is True
    fit = replace(fit, forced=forced or options.include is not None, frugal=options.diagnostics is False)
    for name in options.names:
        found.add(name, partial(BOUNDS[name].evaluate, fit), fit.delta, fit.problem.loss.regression)
    wanted = options.include is None if options.diagnostics is None else forced and options.include != []
    if fit.linear and (wanted or {"harmonic", "meyer_honorio"} & set(options.names)):
        found.kernels = [{"kernel": kernel.name} for kernel in fit.problem.bank.kernels]
        _add_ceilings(fit, found)
        if wanted:
            with suppress(Inapplicable):
                _add_spectra(replace(fit, forced=forced), found, C)
        found.kernels = [row for row in found.kernels if len(row) > 1]
    return found


def _add_ceilings(fit: Evidence, found: Assessment) -> None:
    formulas: dict[str, Callable[[Evidence], float]] = {
        "harmonic": ceilings.harmonic,
        "meyer_honorio": ceilings.meyer_honorio,
    }
    for name, formula in formulas.items():
        with suppress(Inapplicable):
            ceiling = formula(fit)
            found.columns |= {f"aKa_{name}": ceiling, f"ratio_{name}": fit.solution.aKa / ceiling}
    with suppress(Inapplicable):
        optima, task = ceilings.single_optima(fit), fit.problem.tasks[0]
        found.columns["B2"] = float(optima.max())
        for row, optimum in zip(found.kernels, optima.tolist(), strict=True):
            row |= {
                "optimum": optimum,
                "optimum_C_factor": float(f"{fit.theta.sum():.12g}") if task.loss.soft else None,
            }


def _add_spectra(fit: Evidence, found: Assessment, C: float | None) -> None:
    bank = fit.problem.bank
    fit.afford_matrix("the spectrum")
    if fit.binary or len(fit.problem.tasks) == len(fit.diagnostics.targets):  # there is one K_θ
        found.columns |= Spectrum.of(bank.block(fit.theta), fit.diagnostics.targets).columns(C)
    fit.afford_matrix("the spectra", fit.m)
    for row, spectrum, trace in zip(
        found.kernels, fit.diagnostics.spectra(fit.m), np.asarray(bank.traces), strict=True
    ):
        row |= {"trace": float(trace), **spectrum.columns(C)}
