"""A fit as the plain data of its record: columns of results.csv, weights and predictions."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from mklrun.base import Array
from mklrun.bounds.formulas import holdout_bound
from mklrun.data.dataset import Dataset
from mklrun.gram.nystrom import Approximated
from mklrun.kernels.naming import short_names
from mklrun.model.coefficients import feature_weights
from mklrun.model.fit import Fit
from mklrun.model.portrait import drawn_rows, kernel_alignments, kernel_map
from mklrun.model.sample import Sample
from mklrun.model.spec import ModelSpec
from mklrun.storage.cell import MachineWeights
from mklrun.storage.targets import WEIGHT, packed
from mklrun.tasks.classification import class_codes
from mklrun.tasks.metrics import R2, MeanAbsoluteError, MeanSquaredError, Pearson, Spearman
from mklrun.tasks.predictions import Predictions

FEWEST_TELLING_ROWS = 10  # fewer test rows may all get one class by chance


def fit_columns(fit: Fit) -> dict[str, Any]:
    """The columns of results.csv that need no test rows."""
    row = {
        "seconds": fit.seconds,
        "status": fit.status,
        "message": fit.message,
        "chosen": json.dumps(fit.chosen, ensure_ascii=False) if fit.chosen else None,
    }
    if fit.baseline:
        return row
    row |= {
        "backend": fit.training.solver.backend(fit.machines[0].problem).name,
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


def only_class(training: Predictions, test_y: Array | None, test: Predictions | None) -> str | None:
    """The class that the model gives every test row, if it gives one. Few test rows need the training rows' support."""
    if not (classes := training.task.classes):
        return None
    predicted = (test or training).y
    if test_y is None or len(test_y) < FEWEST_TELLING_ROWS or not np.ptp(test_y):
        predicted = np.r_[predicted, training.y]
    return None if np.ptp(predicted) else classes[predicted[0]]


def one_class_remedy(fit: Fit, stated: ModelSpec) -> str | None:
    """What could help a model that gives one class, of what the study does not do. A w of zero stays so at any C."""
    if fit.baseline:
        return None
    kernels = [kernel for machine in fit.machines for kernel in machine.problem.bank.kernels]
    if all(kernel.variance == 0 for kernel in kernels):
        return "a kernel that is not constant"
    constant = not any(machine.solution.coefficients.any() for machine in fit.machines)
    remedies = {
        "a larger C": stated.has_one_C and not constant,
        "`model.class_weight: balanced`": not stated.balanced,
        "`loss: logistic`": constant and not stated.loss.smooth,
    }
    return " or ".join(remedy for remedy, can_help in remedies.items() if can_help) or None


def machine_weights(fit: Fit) -> list[MachineWeights]:
    """What each machine learned."""
    classes = fit.spec.task.classes
    owners = classes if classes and len(fit.machines) > 1 else [None] * len(fit.machines)
    listed = fit.prepared.bank.kernels if fit.machines and fit.spec.method.uses_base_kernels else []
    indices = {kernel.name: recipe.position + 1 for kernel, recipe in zip(listed, fit.spec.recipes, strict=False)}
    shares = [None if machine.variance_shares is None else machine.variance_shares.tolist() for machine in fit.machines]
    return [
        MachineWeights(owner, kernels, theta, list(map(indices.get, kernels)), of_variance)
        for owner, (kernels, theta), of_variance in zip(owners, fit.weights(), shares, strict=True)
    ]


def class_rows(
    fit: Fit, test_y: Array | None, predicted: Predictions | None, delta: float, counted: Array | None
) -> list[dict[str, Any]]:
    """For more than two classes, the figures of each against the rest. A bound is on the `counted` test rows."""
    classes = fit.spec.task.classes
    if not (classes and len(classes) > 2 and fit.machines):
        return []
    rows: list[dict[str, Any]] = []
    for solution in (machine.solution for machine in fit.machines):
        for v, scores, b in zip(solution.V, solution.scores, solution.intercepts, strict=True):
            aKa = None if fit.rounding_decides else max(0.0, float(v @ (scores - b)))
            rows.append({"class": classes[len(rows)], "aKa": aKa, "n_support": int(np.count_nonzero(v))})
    for code, scores in enumerate(predicted.scores if predicted else ()):
        wrong = class_codes(scores[None]) != (test_y == code)
        fresh = wrong if counted is None else wrong[counted]
        bound = holdout_bound(int(fresh.sum()), len(fresh), delta) if len(fresh) else None
        rows[code] |= {"test_error": float(wrong.mean()), "bound_holdout": bound}
    return rows


def prediction_record(data: Dataset, rows: Array, predicted: Predictions) -> dict[str, Any]:
    """The predictions for these rows of the data. `y` holds positions in `classes`, or targets."""
    groups: list[str | None] | None = None
    if data.groups is not None and data.group_names:
        first_test = len(data) - data.given_test
        in_test_file: Sequence[str | None] = data.test_groups or [None] * data.given_test
        groups = [
            data.group_names[data.groups[row]] if row < first_test else in_test_file[row - first_test] for row in rows
        ]
    y = np.asarray(data.y)[rows].tolist()
    record = {
        "id": data.ids[rows].tolist(),
        "y": y,
        "scores": predicted.scores.tolist(),
        "classes": data.classes,
        "task": data.task.to_plain(),
    }
    probabilities = predicted.probabilities
    return record | {"group": groups} | ({} if probabilities is None else {"probabilities": probabilities.tolist()})


def feature_record(fit: Fit) -> dict[str, Any] | None:
    """The weights of a model that is linear in some features, (outputs, features), with their names."""
    columns, weights = feature_weights(fit)
    if not len(columns):
        return None
    names = fit.prepared.preprocessor.column_names
    classes = fit.spec.task.classes if len(weights) > 1 else [None]
    return {"features": [names[j] for j in columns], "classes": classes, "weights": weights.tolist()}


def target_record(fit: Fit, test_y: Array | None, predicted: Predictions | None) -> bytes:
    """Each target's test metrics, with its C and θ."""
    names = fit.spec.task.columns
    figures: dict[str, Any] = {
        metric.column: np.nan if predicted is None else metric.of_each(np.asarray(test_y), predicted)
        for metric in (R2(), Pearson(), Spearman(), MeanAbsoluteError(), MeanSquaredError())
    }
    for machine in fit.machines:
        figures["C_chosen"] = machine.C if machine.costs is None else machine.costs
    if fit.spec.method.combines_base_kernels:
        kernels = short_names(fit.spec.kernels)[: fit.spec.m]
        figures |= {WEIGHT + kernel: theta for kernel, theta in zip(kernels, fit.thetas.T, strict=True)}
    return packed(names, {column: np.broadcast_to(values, len(names)) for column, values in figures.items()})


def portrait_records(fit: Fit, data: Dataset, train_rows: Array, test_rows: Array, test: Sample) -> dict[str, Any]:
    """The fit's rows of alignments.csv and of map.csv. Kernels go by their `index`."""
    heaviest, cosines = kernel_alignments(fit)
    first, second = np.nonzero(np.triu(~np.isnan(cosines)))
    indices = np.array([fit.spec.recipes[t].position + 1 for t in heaviest])
    pairs = {"first": indices[first], "second": indices[second], "alignment": cosines[first, second].round(6)}
    records = {"alignments": [{name: values.tolist() for name, values in pairs.items()}], "map": []}
    trained, tested = train_rows[drawn_rows(len(train_rows))], drawn_rows(len(test_rows))
    if not data.task.columns and (components := kernel_map(fit, test[tested])) is not None:  # one label colours it
        rows = np.r_[trained, test_rows[tested]]
        labels = list(map(str, data.task.shown(np.asarray(data.y)[rows]).tolist()))
        parts = ["train"] * len(trained) + ["test"] * len(tested)
        named = {"id": data.ids[rows].tolist(), "label": labels, "part": parts}
        records["map"] = [named | {f"component_{k}": values.tolist() for k, values in enumerate(components.T, 1)}]
    return records
