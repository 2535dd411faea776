"""Ridge regressions of many targets, each at its own θ and C. Targets that have the same θ share its `RidgePath`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mklrun.base import Array
from mklrun.gram.bank import Bank
from mklrun.gram.matrices import HeldMatrices
from mklrun.methods.base import KernelMachine, TrainingSet
from mklrun.methods.marginal_likelihood import distinct_rows, fixed_effects
from mklrun.problems.certificate import Solution, Status
from mklrun.problems.ridge_path import RidgePath
from mklrun.resampling.cross_validation import Fold
from mklrun.tasks.many_targets import target_blocks

CENTRES_PER_KERNEL, MOST_CENTRES = 6, 60
WIDEST_SPREAD = 4.0  # beyond it, nearly every draw is one kernel alone
CANDIDATE_STREAM = 29


def candidate_weights(training: TrainingSet, spread: float) -> Array:
    """(candidates, m): the average, each kernel alone, and the centres of clusters of draws from the evidence's prior.

    Centres cover the prior more evenly than as many draws would.
    """
    from scipy.cluster.vq import kmeans
    from scipy.special import softmax

    m = training.bank.m
    if m == 1 or not spread:
        return np.full((1, m), 1 / m)
    count, rng = min(CENTRES_PER_KERNEL * (m - 1), MOST_CENTRES), training.rng(CANDIDATE_STREAM)
    roots = np.sqrt(softmax(min(spread, WIDEST_SPREAD) * rng.standard_normal((50 * count, m)), axis=1))
    centres = kmeans(roots, roots[:count], thresh=1e-4)[0] ** 2
    return np.vstack([np.full(m, 1 / m), np.eye(m), centres / centres.sum(axis=1, keepdims=True)])


def standardized(targets: Array, weights: Array, intercept: bool, dtype: type = float) -> Array:
    """The targets with a mean square of 1, about their mean if there is an intercept. A constant one is then 0."""
    out: Array = np.empty(targets.shape, dtype)
    for s in target_blocks(*targets.shape):
        Y = _centred(targets[s], weights)[0] if intercept else targets[s]
        sizes = np.sqrt(np.average(Y**2, 1, weights, keepdims=True))
        out[s] = Y / np.where(sizes > 0, sizes, 1)
    return out


def _centred(Y: Array, weights: Array) -> tuple[Array, Array]:
    """The targets less their means, and those. The mean of a constant one is exact."""
    means = Y[:, 0] + (Y - Y[:, :1]) @ weights / weights.sum()
    return Y - means[:, None], means


class Spectra:
    """The spectrum of each candidate θ on one bank. As many are kept as the budget allows."""

    def __init__(self, bank: Bank, thetas: Array, fixed: Array, weights: Array) -> None:
        self.matrices = HeldMatrices(bank, is_worth_it=len(thetas) > 1)
        self.thetas, self.fixed, self.weights = thetas, fixed, weights
        self._room = bank.budget.stored_entries // (2 * bank.n**2)
        self._kept: dict[int, RidgePath] = {}

    @classmethod
    def of(cls, training: TrainingSet, thetas: Array) -> "Spectra":
        """Those that give the training set's ridge regressions."""
        bank = training.bank
        return cls(bank, thetas, np.ones((bank.n, int(training.intercept))), bank.row_weights)

    def __getitem__(self, candidate: int) -> RidgePath:
        if candidate in self._kept:
            return self._kept[candidate]
        spectrum = RidgePath.of(self.matrices.combined(self.thetas[candidate]), self.fixed, self.weights)
        if len(self._kept) < self._room:
            self._kept[candidate] = spectrum
        return spectrum


@dataclass(eq=False)
class Best:
    """For each target, the candidate θ and the C of least loss so far. Ties go to the first, and to the least C."""

    losses: Array
    candidates: Array
    costs: Array

    @classmethod
    def of_none(cls, targets: int) -> "Best":
        """Before any candidate is seen."""
        return cls(np.full(targets, np.inf), np.zeros(targets, dtype=int), np.ones(targets))

    def offer(self, candidate: int, costs: Array, losses: Array) -> None:
        """Take the candidate where its `losses`, (targets, costs), are less."""
        least = losses.min(axis=1)
        better = least < self.losses
        self.losses[better], self.candidates[better] = least[better], candidate
        self.costs[better] = costs[losses[better].argmin(axis=1)]


def by_evidence(training: TrainingSet, spectra: Spectra, costs: Array) -> Best:
    """Each target's most likely candidate and C. Single precision is enough to choose, and twice as fast."""
    bank = training.bank
    rows, weights = distinct_rows(bank, training.targets)
    if len(rows) < bank.n or bank.points.confounds is not None:
        spectra = Spectra(bank.restrict(rows), spectra.thetas, fixed_effects(training)[rows], weights)
    Y = standardized(training.targets, bank.row_weights, training.intercept, np.float32)
    Y = Y if len(rows) == bank.n else Y[:, rows]
    best = Best.of_none(len(Y))
    for candidate in range(len(spectra.thetas)):
        spectrum = spectra[candidate]
        best.offer(candidate, costs, np.vstack([spectrum.surprises(Y[s], costs) for s in target_blocks(*Y.shape)]))
        if training.limits.expired:
            break
    best.candidates[~Y.any(axis=1)], best.costs[~Y.any(axis=1)] = 0, costs[0]
    return best


def by_folds(training: TrainingSet, thetas: Array, costs: Array, folds: Sequence[Fold]) -> Best:
    """Each target's candidate and C of least squared error on the held-out rows."""
    Y = standardized(training.targets, training.bank.row_weights, training.intercept, np.float32)
    best = Best.of_none(len(Y))
    # Folds that must learn their own kernels do so once, and so the errors of all candidates are held.
    together = [range(len(thetas))] if training.relearn else [range(k, k + 1) for k in range(len(thetas))]
    shared = None if training.relearn else HeldMatrices(training.bank, is_worth_it=len(thetas) > 1)
    for candidates in together:
        errors = np.zeros((len(candidates), len(Y), len(costs)), np.float32)
        for fold in folds:
            matrices = shared or HeldMatrices(training.learned_from(fold[0]).bank, is_worth_it=len(thetas) > 1)
            for candidate, total in zip(candidates, errors, strict=True):
                total += _held_out_errors(matrices.combined(thetas[candidate]), Y, costs, fold, training)
        for candidate, total in zip(candidates, errors, strict=True):
            best.offer(candidate, costs, total)
        if training.limits.expired:
            break
    return best


def _held_out_errors(K: Array, Y: Array, costs: Array, fold: Fold, training: TrainingSet) -> Array:
    """(targets, costs). With the best intercept, a prediction is the mean target plus (k - the mean k)ᵀv."""
    (train, held_out), weights = fold, training.bank.row_weights
    shares = weights[train] / weights[train].sum() * training.intercept
    roots, inner = np.sqrt(weights[held_out] / weights.mean()), K[np.ix_(train, train)]
    across = roots[:, None] * (K[np.ix_(held_out, train)] - shares @ inner)
    values, U = RidgePath.of(inner, np.ones((len(train), int(training.intercept))), weights[train])
    unit = np.sqrt(weights.mean())  # so that single precision neither overflows nor underflows
    maps = [((across @ U) * unit / (values + 1 / cost)).T.astype(Y.dtype) for cost in costs]
    U, errors = (U / unit).astype(Y.dtype), np.empty((len(Y), len(costs)), Y.dtype)
    for s in target_blocks(*Y.shape):
        seen = Y[s][:, train]
        Z, residuals = seen @ U, (roots * (Y[s][:, held_out] - (seen @ shares)[:, None])).astype(Y.dtype)
        errors[s] = np.column_stack([np.square(residuals - Z @ to_scores).sum(axis=1) for to_scores in maps])
    return errors


@dataclass(frozen=True, eq=False)
class Ridges:
    """Each target's fit. V and `scores` are (targets, n), `thetas` is (targets, m), and the rest (targets,)."""

    thetas: Array
    costs: Array
    V: Array
    intercepts: Array
    scores: Array
    norms: Array  # vᵀKv
    primals: Array
    gaps: Array

    @classmethod
    def solved(cls, training: TrainingSet, spectra: Spectra, candidates: Array, costs: Array) -> "Ridges":
        """The optima at each target's candidate and C, with duality gaps from the kernels themselves."""
        targets, weights = training.targets, training.bank.row_weights
        intercepts, norms, primals, gaps = np.empty((4, len(targets)))
        V, scores = np.empty(targets.shape), np.empty(targets.shape)
        for candidate in np.unique(candidates).tolist():
            spectrum, K = spectra[candidate], spectra.matrices.combined(spectra.thetas[candidate])
            members = np.flatnonzero(candidates == candidate)
            for block in (members[s] for s in target_blocks(len(members), len(weights))):
                Y, means = _centred(targets[block], weights) if training.intercept else (targets[block], 0.0)
                duals, cost = spectrum.duals(Y, costs[block]), costs[block, None] * weights
                duals -= duals.mean(axis=1, keepdims=True) * training.intercept  # the dual's equality, to rounding
                F = duals @ K
                norms[block] = np.maximum((duals * F).sum(axis=1), 0)
                F += (offsets := (Y - F) @ weights / weights.sum() * training.intercept)[:, None]
                primals[block] = (norms[block] + (cost * (Y - F) ** 2).sum(axis=1)) / 2
                gaps[block] = (cost * (Y - F - duals / cost) ** 2).sum(axis=1) / 2  # the primal less the dual
                V[block], scores[block], intercepts[block] = duals, F + np.c_[means], offsets + means
        return cls(spectra.thetas[candidates], costs, V, intercepts, scores, norms, primals, gaps)

    def machine(self, training: TrainingSet) -> KernelMachine:
        """All the fits as one machine, whose θ is their mean and whose gap is their largest."""
        theta, limits = self.thetas.mean(axis=0), training.limits
        gap = float(np.max(self.gaps / np.maximum(self.primals, 1e-300)))
        upper, lower = float(self.primals.sum()), float((self.primals - self.gaps).sum())
        status: Status = "ok" if gap <= limits.tol else "not_converged"
        message = "" if status == "ok" else f"a target's duality gap is {gap:.1e}, above the tolerance {limits.tol:g}"
        figures = float(self.norms.sum()), lower, lower, upper, gap
        solution = Solution(theta, self.V, self.intercepts, self.scores, *figures, status, message, route="spectra")
        C = float(self.costs[0]) if not np.ptp(self.costs) else None
        problem = training.of_first_target().problem().at(theta)
        return KernelMachine(problem, solution, C, thetas=self.thetas, costs=self.costs)
