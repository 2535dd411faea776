"""A fit of all tasks, and the figures that describe it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mklrun.base import Array
from mklrun.methods.job import Learned
from mklrun.methods.selection import class_codes

WORST_FIRST = ("failed", "not_separable", "not_converged", "ok")


@dataclass(frozen=True, eq=False)
class Fit:
    """One part if the tasks share θ, and else one for each class."""

    parts: list[Learned]
    remark: str = ""

    @property
    def worst(self) -> Learned:
        return min(self.parts, key=lambda part: WORST_FIRST.index(part.solution.status))

    @property
    def status(self) -> str:
        return self.worst.solution.status

    @property
    def message(self) -> str:
        return "; ".join(filter(None, (self.worst.solution.message, self.remark)))

    @property
    def training_scores(self) -> Array:
        return np.vstack([part.solution.scores for part in self.parts])

    def figures(self) -> dict[str, Any]:
        """Columns of results.csv. Data that no hard margin separates has none of them."""
        if self.status == "not_separable":
            return {}
        solutions = [part.solution for part in self.parts]
        local = [part.stationarity for part in self.parts if part.stationarity is not None]
        aKa = sum(solution.aKa for solution in solutions)
        banks = [part.problem.bank for part in self.parts]
        used = [{k.name for k in bank.select(s.theta != 0).kernels} for bank, s in zip(banks, solutions, strict=True)]
        return {
            "C_chosen": self.parts[0].C if len({part.C for part in self.parts}) == 1 else None,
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
        """The names and values of what each part learned."""
        return [
            (list(part.parameters), list(part.parameters.values()))
            if part.parameters is not None
            else ([kernel.name for kernel in part.problem.bank.kernels], part.solution.theta.tolist())
            for part in self.parts
        ]


def error(y: Array, scores: Array, regression: bool) -> float:
    return float(np.mean((scores[0] - y) ** 2 if regression else class_codes(scores) != y))


def held_out_metrics(y: Array, scores: Array, regression: bool) -> dict[str, float]:
    """Those that the test rows allow. With more classes, the ranking metrics are means over each against the rest."""
    from sklearn.metrics import auc, roc_curve

    if not len(y):
        return {}
    metrics = {"test_error": error(y, scores, regression)}
    if regression:
        return metrics | ({"r2": 1 - metrics["test_error"] / float(y.var())} if np.ptp(y) else {})
    present, right = np.unique(y), class_codes(scores) == y
    if len(present) > 1:
        ranked = [(1, scores[0])] if len(scores) == 1 else [(code, scores[code]) for code in present]
        curves = [roc_curve(y == code, values, drop_intermediate=False)[:2] for code, values in ranked]
        metrics["balanced_accuracy"] = float(np.mean([right[y == code].mean() for code in present]))
        metrics["roc_auc"] = float(np.mean([auc(false, true) for false, true in curves]))
        metrics["tp_at_1fp"] = float(np.mean([true[false <= 0.01].max() for false, true in curves]))
    return metrics
