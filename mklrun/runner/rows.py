"""A fit as columns of results.csv and rows of weights.csv."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from mklrun.base import Array
from mklrun.bounds.formulas import holdout_bound
from mklrun.gram.nystrom import Approximated
from mklrun.model.fit import Fit


def fit_columns(fit: Fit) -> dict[str, Any]:
    row = {
        "seconds": fit.seconds,
        "status": fit.status,
        "message": fit.message,
        "chosen": json.dumps(fit.chosen, ensure_ascii=False) if fit.chosen else None,
    }
    if fit.rule:
        return row
    row |= {
        "backend": fit.job.solver.backend(fit.machines[0].problem).name,
        "route": "; ".join(dict.fromkeys(machine.solution.route for machine in fit.machines)),
        "solves": fit.solves,
        "kernel_queries": fit.queries,
    }
    approximated = fit.prepared.approximated
    return row | fit.figures() | (_approximation_columns(approximated, fit) if approximated else {})


def _approximation_columns(approximated: Approximated, fit: Fit) -> dict[str, Any]:
    notes = [fit.message, "the gap and bounds refer to the approximate kernel"]
    if approximated.short_of_memory:
        notes.append("`solver.memory` allows fewer landmarks than `approximation.epsilon` asks for")
    (machine, *others), limits = fit.machines, None
    C = machine.C or 1.0
    if not others and fit.status != "not_separable" and np.isfinite(C):
        limits = approximated.effective_dimension(machine.problem.bank, machine.solution.theta, C)
    lower, estimate = limits or (None, None)
    return {
        "message": "; ".join(filter(None, notes)),
        "approximation": "nystrom",
        "rank": approximated.rank(fit.spec.m),
        "d_eff_lower": lower,
        "d_eff_estimate": estimate,
    }


def weight_rows(fit: Fit, classes: Sequence[str] | None) -> list[dict[str, Any]]:
    """For each machine: its class if it has one to itself, and the names and weights of its kernels."""
    own = classes if classes and len(fit.machines) > 1 else [None] * len(fit.machines)
    return [
        {"class": name, "kernels": kernels, "theta": theta}
        for name, (kernels, theta) in zip(own, fit.weights(), strict=True)
    ]


def class_rows(
    fit: Fit, classes: Sequence[str] | None, test_y: Array | None, test_scores: Array | None, delta: float
) -> list[dict[str, Any]]:
    """For more than two classes, the figures of each against the rest."""
    if not (classes and len(classes) > 2 and fit.machines):
        return []
    rows: list[dict[str, Any]] = []
    for solution in (machine.solution for machine in fit.machines):
        for v, scores, b in zip(solution.V, solution.scores, solution.intercepts, strict=True):
            aKa = None if fit.rounding_decides else max(0.0, float(v @ (scores - b)))
            rows.append({"class": classes[len(rows)], "aKa": aKa, "n_support": int(np.count_nonzero(v))})
    for code, scores in enumerate(() if test_scores is None else test_scores):
        errors = int(((scores > 0) != (test_y == code)).sum())
        rows[code] |= {"test_error": errors / len(scores), "bound_holdout": holdout_bound(errors, len(scores), delta)}
    return rows
