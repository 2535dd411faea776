"""Choosing among candidates by cross-validation inside the training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mklrun.base import Array, InputError
from mklrun.methods.job import Job
from mklrun.methods.linear import learn
from mklrun.problems.constraints import Method

INNER_TOL = 1e-4  # the fits only rank candidates


def class_codes(scores: Array) -> Array:
    """Predicted classes from a row of scores for each task. A score of exactly 0 is the first class."""
    return (scores[0] > 0).astype(int) if len(scores) == 1 else scores.argmax(axis=0)


def inner_folds(job: Job, folds: int) -> Iterator[tuple[Array, Array]]:
    """Folds whose training part holds every class. They keep groups together, or else are stratified."""
    from sklearn.model_selection import GroupKFold

    n, rng = job.bank.n, job.rng(2)
    if job.groups is None:
        order = rng.permutation(n)
        order = order if job.loss.regression else order[np.argsort(class_codes(job.targets)[order], kind="stable")]
        held_out = [np.sort(order[fold::folds]) for fold in range(min(folds, n))]
    else:
        folds = min(folds, len(np.unique(job.groups)))
        held_out = [rows for _, rows in GroupKFold(folds).split(job.groups, groups=job.groups)] if folds > 1 else []
    pairs = [(np.delete(np.arange(n), rows), rows) for rows in held_out]
    usable = [(train, rows) for train, rows in pairs if len(train) and job.restrict(train).has_both_classes]
    if not usable:
        raise InputError(
            "there are too few training rows or groups for cross-validation. Use more, "
            "or a method and a C that need none."
        )
    yield from usable


def total_error(job: Job, rows: Array, scores: Array) -> float:
    """Squared errors or mistakes on these rows. Balanced class weights make each class count alike."""
    if job.loss.regression:
        return float(((scores - job.targets[:, rows]) ** 2).sum())
    codes = class_codes(job.targets)
    weights = 1 / np.bincount(codes)[codes[rows]] if job.balanced else 1.0
    return float((weights * (class_codes(scores) != codes[rows])).sum())


def cross_validate(
    method: Method, job: Job, costs: Sequence[float], folds: int, shared: bool = True
) -> tuple[Array, int]:
    """The error at each of the ascending costs, and how many fits did not converge. Each fit starts from the last."""
    errors, unconverged = np.zeros(len(costs)), 0
    loose = replace(job, limits=replace(job.limits, tol=max(job.limits.tol, INNER_TOL)))
    for train, rows in inner_folds(job, folds):
        part = loose.restrict(train)
        parts = [part] if shared else [replace(part, targets=y[None]) for y in part.targets]
        for position, C in enumerate(costs):
            fits = [learn(method, replace(part, C=C)) for part in parts]
            parts = [replace(part, start=fit.resume) for part, fit in zip(parts, fits, strict=True)]
            unconverged += sum(fit.solution.status == "not_converged" for fit in fits)
            separable = all(fit.solution.status != "not_separable" for fit in fits)
            errors[position] += (
                total_error(job, rows, np.vstack([fit.scores(job.bank, rows) for fit in fits])) if separable else np.inf
            )
    return errors, unconverged
