"""A fit of all tasks, and the figures that describe it."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mklrun.base import Array
from mklrun.methods.job import Job, KernelMachine, Rule
from mklrun.model.dependence import Dependence
from mklrun.model.predictor import Predictor
from mklrun.model.spec import ModelSpec
from mklrun.model.workspace import Prepared

WORST_FIRST = ("failed", "not_separable", "not_converged", "ok")


@dataclass(frozen=True, eq=False)
class Fit:
    """A kernel machine for all tasks if they share θ, and else one for each class; or no machine, and a `rule`."""

    spec: ModelSpec  # at the chosen values
    prepared: Prepared
    job: Job
    machines: list[KernelMachine]
    rule: Rule | None = None
    depends_on: frozenset[Dependence] = frozenset(Dependence)  # a fit that declares nothing has looked at everything
    chosen: dict[str, Any] = field(default_factory=dict)  # what cross-validation picked
    remark: str = ""
    seconds: float = 0.0  # these three count the tuning too
    solves: int = 0
    queries: int = 0

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor.of(self.prepared.encoder, self.machines, self.rule)

    @property
    def worst(self) -> KernelMachine:
        return min(self.machines, key=lambda machine: WORST_FIRST.index(machine.solution.status))

    @property
    def status(self) -> str:
        return "ok" if self.rule else self.worst.solution.status

    @property
    def message(self) -> str:
        own = self.rule.remark if self.rule else self.worst.solution.message
        return "; ".join(filter(None, (own, self.remark)))

    @property
    def training_scores(self) -> Array:
        """(tasks, n)."""
        if self.rule:
            return self.rule.scores(self.prepared.bank.points.X)
        return np.vstack([machine.solution.scores for machine in self.machines])

    def figures(self) -> dict[str, Any]:
        """Columns of results.csv. Data that no hard margin separates has none of them."""
        if self.rule or self.status == "not_separable":
            return {}
        solutions = [machine.solution for machine in self.machines]
        local = [machine.stationarity for machine in self.machines if machine.stationarity is not None]
        aKa = sum(solution.aKa for solution in solutions)
        banks = [machine.problem.bank for machine in self.machines]
        used = [{k.name for k in bank.select(s.theta != 0).kernels} for bank, s in zip(banks, solutions, strict=True)]
        return {
            "C_chosen": self.machines[0].C if len({machine.C for machine in self.machines}) == 1 else None,
            "objective": sum(solution.objective for solution in solutions),
            "gap": None if local else max(solution.gap for solution in solutions),
            "stationarity": max(local, default=None),
            "aKa": aKa,
            "aKa_scaled": sum(
                s.aKa * float(s.theta @ bank.traces) / bank.n for bank, s in zip(banks, solutions, strict=True)
            ),
            "margin": 1 / math.sqrt(aKa) if aKa > 0 else None,
            "n_support": int(np.vstack([solution.V for solution in solutions]).any(axis=0).sum()),
            "n_kernels_used": len(set().union(*used)),
        }

    def weights(self) -> list[tuple[list[str], list[float]]]:
        """The names and values of what each machine learned."""
        return [
            (list(machine.parameters), list(machine.parameters.values()))
            if machine.parameters is not None
            else ([kernel.name for kernel in machine.problem.bank.kernels], machine.solution.theta.tolist())
            for machine in self.machines
        ]
