"""`evidence`: θ from the variance components of a Gaussian model (REML), and then a machine at θ."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from mklrun.base import Array
from mklrun.gram.bank import Bank
from mklrun.gram.learning import CONSTANT
from mklrun.methods.base import KernelMachine, Learner, TrainingSet
from mklrun.methods.constraints import Fixed
from mklrun.methods.descent import STATIONARY, Descent, local_result
from mklrun.methods.dispatch import learn
from mklrun.problems.losses import Loss, Squared
from mklrun.problems.variance_components import Likelihood, likelihood_of
from mklrun.solvers.limits import Limits

FIRST_RATIO = 0.7 / 0.3  # of the kernels' variance to the noise's
LARGEST_RATIO = 1e7  # the same for one kernel. Targets without noise would drive it up until V had no factorisation
LONGEST_STEP = 3.0  # in ln r, roughly
ENOUGH_FOR_C = 500  # rows, or a third of a fold's, give weights that rank values of C as all the rows would
ROWS_STREAM = 23
SHORT_STEP, SECANTS = 1.5, 5  # so many steps under that length correct the curvature
ROUNDING = 1e-5  # of a log likelihood, when V is nearly singular
MOST_STEPS, MOST_HALVINGS = 200, 12
COPIES_AGREE = 1e-11  # of the largest value, in the kernels' products with random vectors


@dataclass(frozen=True, eq=False)
class Components:
    """The variance of each kernel's part of the targets, over that of the noise in a row of weight 1."""

    ratios: Array  # (m,); all 0 if there is nothing to estimate
    variance_shares: Array  # (m,); the noise has the rest
    descent: Descent


class MarginalLikelihood(Learner):
    """θ ∝ the variances s_t that make the targets most likely. Each ln s_t lies about `spread` from their mean."""

    type: Literal["evidence"] = "evidence"
    spread: Annotated[float, Field(ge=0)] = 2.0
    tasks = ("classification", "regression", "many_targets")
    alternative = "it needs a Gaussian model of the targets, so use `lp` or `simplex`"
    combines_base_kernels = takes_approximation = takes_weights = factorizes_kernel = True
    most_kernels: ClassVar[int] = 5000  # Newton's method needs an m×m matrix

    def declines(self, loss: Loss, m: int) -> str | None:
        return f"it takes at most {self.most_kernels:,} kernels, not {m:,}" if m > self.most_kernels else None

    def estimates_C(self, loss: Loss) -> bool:
        return isinstance(loss, Squared)

    @property
    def searches_per_target(self) -> bool:
        return True

    def largest_total(self, traces: Array) -> float:
        return 1.0

    def learn(self, training: TrainingSet) -> KernelMachine:
        bank, tolerance = training.bank, math.sqrt(training.limits.tol)
        # They do not depend on C, so the fits along a grid share them.
        data = tuple(array.tobytes() for array in (bank.ids, bank.rows, training.targets))
        key = self.spread, tolerance, training.intercept, training.only_ranks_C, data
        components = bank.store.remember(key, lambda: self._components(training, tolerance))
        total = components.ratios.sum()
        theta = components.ratios / total if total else np.full(bank.m, 1 / bank.m)
        if training.C_is_open:
            training = replace(training, C=total or training.cost_unit)
        machine = learn(Fixed(weights=theta.tolist()), training)
        enough = max(tolerance, STATIONARY)
        local = local_result(machine.problem, machine.solution, machine.C, components.descent, enough)
        chosen = {"C": training.C} if training.C_is_open else {}
        return replace(local, resume=machine.resume, variance_shares=components.variance_shares, chosen=chosen)

    def _components(self, training: TrainingSet, tolerance: float) -> Components:
        if training.only_ranks_C and (count := max(ENOUGH_FOR_C, training.bank.n // 3)) < training.bank.n:
            training = training.restrict(np.sort(training.rng(ROWS_STREAM).permutation(training.bank.n)[:count]))
        bank, shares = training.bank, training.bank.row_weights / training.bank.row_weights.sum()
        variances = bank.mean_diagonals - bank.quadratic(shares)
        sizes = variances if training.intercept else bank.mean_diagonals
        used = sizes > CONSTANT * bank.mean_diagonals
        nothing = Components(np.zeros(bank.m), np.zeros(bank.m), Descent(np.zeros(0), 0.0, 0.0))
        if not used.any():
            return nothing
        rows, weights = distinct_rows(bank.select(used), training.targets)
        unit, targets = weights.mean(), training.targets[:, rows]
        targets = targets / (np.abs(targets).max() or 1.0)  # so that no square overflows
        likelihood = likelihood_of(
            bank.select(used).restrict(rows), targets, fixed_effects(training)[rows], weights / unit
        )
        if likelihood.freedom < 1 or np.abs(likelihood.Y).max() < 1e-14:  # the fixed effects leave nothing
            return nothing
        start = np.full(used.sum(), np.log(FIRST_RATIO / sizes[used].sum()))
        ceilings = np.log(LARGEST_RATIO / bank.mean_diagonals[used])
        descent = maximize(likelihood, self.spread, start, ceilings, tolerance, training.limits)
        ratios = np.zeros(bank.m)
        ratios[used] = np.exp(descent.x)
        explained = ratios * np.maximum(variances, 0)
        return Components(ratios / unit, explained / (1 + explained.sum()), descent)


def fixed_effects(training: TrainingSet) -> Array:
    """(n, q): the ones if there is an intercept, with any confounds."""
    points = training.bank.points
    return np.ones((len(points), int(training.intercept))) if points.confounds is None else points.covariates


def distinct_rows(bank: Bank, targets: Array) -> tuple[Array, Array]:
    """The rows without their copies, each with the weight of all of them. Copies would prove that there is no noise.

    If any rows that the kernels cannot tell apart differ in their targets, such rows are replicates, and all stay.
    """
    probes = np.random.default_rng(0).standard_normal((2, bank.n))
    theta = 1 / np.where(bank.mean_diagonals > 0, bank.mean_diagonals, np.inf)
    marks = np.array([bank.apply(theta, probe) for probe in probes])
    order = np.argsort(marks[0])
    is_twin = (np.abs(np.diff(marks[:, order])) <= COPIES_AGREE * np.abs(marks).max()).all(axis=0)
    first, second = targets[:, order[:-1][is_twin]], targets[:, order[1:][is_twin]]
    if not is_twin.any() or np.abs(first - second).max() > COPIES_AGREE * np.ptp(targets):
        return np.arange(bank.n), bank.row_weights
    originals = np.empty(bank.n, dtype=int)
    originals[order] = np.cumsum(np.r_[0, ~is_twin])
    rows = np.sort(np.unique(originals, return_index=True)[1])
    return rows, np.bincount(originals, bank.row_weights)[originals[rows]]


def maximize(
    likelihood: Likelihood, spread: float, start: Array, ceilings: Array, tolerance: float, limits: Limits
) -> Descent:
    """Newton's method in x = ln r, with the average information for the Hessian (Gilmour, Thompson and Cullis 1995)."""
    m = len(start)

    def objective(x: Array) -> tuple[float, Array, Array]:
        try:
            value, gradient, curvature = likelihood.derivatives(np.broadcast_to(x, m))
        except np.linalg.LinAlgError:  # a kernel that is indefinite by its rounding, at too large a ratio
            return np.inf, np.ones(len(x)), np.eye(len(x))
        if not spread:
            return value, gradient.sum(keepdims=True), curvature.sum(keepdims=True)
        deviations = (x - x.mean()) / spread
        curvature += (np.eye(m) - 1 / m) / spread**2
        # The logarithm adds the likelihood's gradient to the diagonal. Its value at the optimum gives longer steps.
        curvature.flat[:: m + 1] += np.maximum(-deviations / spread, 0)
        return value + deviations @ deviations / 2, gradient + deviations / spread, curvature

    ceilings = ceilings if spread else ceilings.min(keepdims=True)
    x = np.minimum(start[: len(ceilings)], ceilings)
    value, gradient, curvature = objective(x)
    secants: deque[tuple[Array, Array]] = deque(maxlen=SECANTS)
    for _ in range(MOST_STEPS):
        free = (x < ceilings) | (gradient > 0)
        stationarity = float(np.abs(gradient[free]).max(initial=0))
        if stationarity <= tolerance or limits.expired:
            break
        step, system = np.zeros(len(x)), _corrected(curvature, secants)[np.ix_(free, free)]
        damping = np.abs(gradient[free]) / LONGEST_STEP + 1e-6 * tolerance
        step[free] = -np.linalg.solve(system + np.diag(damping), gradient[free])
        for halvings in range(MOST_HALVINGS):
            trial = np.minimum(x + step / 2**halvings, ceilings)
            if (at_trial := objective(trial))[0] <= value + ROUNDING:
                break
        else:
            break
        if np.abs(trial - x).max() < SHORT_STEP:
            secants.append((trial - x, at_trial[1] - gradient))
        else:
            secants.clear()
        x, (value, gradient, curvature) = trial, at_trial
    return Descent(np.broadcast_to(x, m), value, stationarity, limits.expired)


def _corrected(curvature: Array, secants: Iterable[tuple[Array, Array]]) -> Array:
    """After BFGS updates by recent steps and their changes of gradient. The information is off if the model is."""
    for step, change in secants:
        implied = curvature @ step
        if step @ change > 0 and step @ implied > 0:
            curvature = curvature + np.outer(change, change) / (step @ change)
            curvature -= np.outer(implied, implied) / (step @ implied)
    return curvature
