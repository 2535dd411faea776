"""A fit of all outputs, and the figures that describe it."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mklrun.base import Array
from mklrun.gram.bank import Bank
from mklrun.methods.base import BaselineModel, KernelMachine, TrainingSet
from mklrun.model.dependence import Dependence
from mklrun.model.predictor import Coverage, Predictor
from mklrun.model.spec import ModelSpec
from mklrun.model.workspace import Prepared
from mklrun.tasks.link import Link
from mklrun.tasks.predictions import Predictions

ROUNDING_DECIDES = (
    "the rounding of a precomputed kernel decides αᵀKα, so it is left empty, and the scores may be noise too: "
    "save the kernel in double precision, or lower C"
)
WORST_FIRST = ("failed", "not_separable", "not_converged", "ok")
NOISE_SHARE = 0.1  # of αᵀKα: if a kernel's rounding can account for more, it is not reported


@dataclass(frozen=True, eq=False)
class Picks:
    """What Pick-to-Learn took from the training rows that were not start rows."""

    rows: Array  # in the order of picking
    still_wrong: int  # of the others, if it stopped early
    candidates: int
    scores: Array | None  # of all training rows

    @property
    def count(self) -> int:
        """The size of the compression set."""
        return len(self.rows) + self.still_wrong


@dataclass(frozen=True, eq=False)
class Fit:
    """One kernel machine if all outputs share θ, and else one for each class; or no machine, and a `baseline`."""

    spec: ModelSpec  # at the chosen values
    prepared: Prepared
    training: TrainingSet
    machines: list[KernelMachine]
    baseline: BaselineModel | None = None
    depends_on: frozenset[Dependence] = frozenset(Dependence)  # a fit that declares nothing has looked at everything
    chosen: dict[str, Any] = field(default_factory=dict)  # what cross-validation picked
    picks: Picks | None = None  # if it is set, the training set and the machines have only the start rows and these
    link: Link | None = None  # from scores to probabilities
    coverage: Coverage | None = None  # with the fits for rows that lack views
    refits_converged: bool = True
    remark: str = ""
    seconds: float = 0.0  # these three count the tuning too
    solves: int = 0
    queries: int = 0

    @property
    def rows(self) -> Array:
        """The training rows that the machines were fitted on, in their order."""
        return self.training.bank.rows

    @cached_property
    def predictor(self) -> Predictor:
        """What scores new rows."""
        predictor = Predictor.of(
            self.spec.task, self.prepared.preprocessor, self.machines, self.baseline, self.coverage
        )
        return replace(predictor, link=self.link)

    @property
    def worst(self) -> KernelMachine:
        """The machine whose status is the fit's."""
        return min(self.machines, key=lambda machine: WORST_FIRST.index(machine.solution.status))

    @property
    def status(self) -> str:
        """One of WORST_FIRST."""
        if not self.refits_converged:
            return "not_converged"
        if self.baseline:
            return "ok" if self.baseline.converged else "not_converged"
        return self.worst.solution.status

    @property
    def message(self) -> str:
        """All that results.csv remarks on the fit."""
        remark = self.baseline.remark if self.baseline else self.worst.solution.message
        rounding = ROUNDING_DECIDES if self.rounding_decides else ""
        refit = "" if self.refits_converged else "a fit for rows that lack a view did not converge"
        return "; ".join(filter(None, (remark, refit, self.remark, rounding)))

    @cached_property
    def rounding_decides(self) -> bool:
        """Whether αᵀKα may be mostly the rounding E of a precomputed kernel: |vᵀEv| <= about 2σ√n ‖v‖²."""
        noise = 0.0
        for machine in self.machines if self.training.bank.points.matrices and self.status != "not_separable" else ():
            theta, V, bank = machine.solution.theta, machine.solution.V, machine.problem.bank
            sigma = sum(
                abs(theta[t]) * bank.store.kernels[bank.ids[t]].rounding(bank.points) for t in theta.nonzero()[0]
            )
            noise += 2 * sigma * float(np.sqrt(np.count_nonzero(V, axis=1)) @ (V**2).sum(axis=1))
        return noise > NOISE_SHARE * sum(machine.solution.aKa for machine in self.machines)

    def scores_at(self, whole: Bank, rows: Array) -> Array:
        """Scores, (outputs, len(rows)), at some rows of the bank that this fit's was restricted from."""
        if self.baseline:
            return self.baseline.scores_of(whole.points[rows])
        return np.vstack([machine.scores(whole, rows) for machine in self.machines])

    @property
    def training_scores(self) -> Array:
        """The scores of the training rows, (outputs, n)."""
        if self.picks and self.picks.scores is not None:
            return self.picks.scores
        if self.baseline:
            return self.baseline.scores_of(self.prepared.bank.points)
        first, *others = (machine.solution.scores for machine in self.machines)
        return np.vstack([first, *others]) if others else first

    @property
    def training_predictions(self) -> Predictions:
        """Those of the training rows, without probabilities."""
        return Predictions(self.spec.task, self.training_scores)

    def figures(self) -> dict[str, Any]:
        """Columns of results.csv. Data that no hard margin separates has none of them."""
        if self.baseline or self.status == "not_separable":
            return {}
        solutions = [machine.solution for machine in self.machines]
        local = [machine.stationarity for machine in self.machines if machine.stationarity is not None]
        aKa = sum(solution.aKa for solution in solutions)
        banks = [machine.problem.bank for machine in self.machines]
        used = [{k.name for k in bank.select(s.theta != 0).kernels} for bank, s in zip(banks, solutions, strict=True)]
        figures = {
            "C_chosen": self.machines[0].C if len({machine.C for machine in self.machines}) == 1 else None,
            "objective": sum(solution.objective for solution in solutions),
            "gap": None if local else max(solution.gap for solution in solutions),
            "stationarity": max(local, default=None),
            "aKa": aKa,
            "aKa_scaled": sum(
                s.aKa * float(s.theta @ bank.mean_diagonals) for bank, s in zip(banks, solutions, strict=True)
            ),
            "margin": 1 / math.sqrt(aKa) if aKa > 0 else None,
            "n_support": int(np.logical_or.reduce([solution.V.any(axis=0) for solution in solutions]).sum()),
            "n_kernels_used": len(set().union(*used)),
        }
        figures |= self._theta_sizes() if self.spec.unwrapped.method.combines_base_kernels else {}
        return figures | (dict.fromkeys(("aKa", "aKa_scaled", "margin")) if self.rounding_decides else {})

    @property
    def thetas(self) -> Array:
        """A row for each θ that it has: one, or one for each class or target."""
        return np.vstack([m.solution.theta if m.thetas is None else m.thetas for m in self.machines])

    def _theta_sizes(self) -> dict[str, float]:
        """With a θ for each class or target, their means."""
        thetas, p = self.thetas, self.spec.method.norm
        largest = np.abs(thetas).max() or 1.0  # a large p would underflow
        norm = largest * np.linalg.norm(thetas / largest, p, axis=1).mean()
        return {"theta_sum": float(thetas.sum(axis=1).mean()), "theta_norm": float(norm), "theta_p": p}

    def weights(self) -> list[tuple[list[str], list[float]]]:
        """The names and values of what each machine learned."""
        return [
            (list(machine.parameters), list(machine.parameters.values()))
            if machine.parameters is not None
            else ([kernel.name for kernel in machine.problem.bank.kernels], machine.solution.theta.tolist())
            for machine in self.machines
        ]
