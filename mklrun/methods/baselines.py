"""What a learned kernel is compared with. Each is tuned by cross-validation inside the training rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from mklrun.base import Array, Count, Floats, Positive
from mklrun.gram.bank import Bank
from mklrun.kernels.families import RBF
from mklrun.kernels.kernel import Kernel
from mklrun.methods.job import Job, KernelMachine, Learner, Rule, RuleLearner
from mklrun.methods.linear import learn
from mklrun.methods.selection import CrossValidation, first_least, losses_along_C
from mklrun.problems.constraints import Sum

Grid = Annotated[list[Positive], Field(min_length=1)]
Folds = Annotated[int, Field(ge=2)]


class KernelSearch(Learner):
    """One kernel and one C, of least cross-validated error. Ties go to the first kernel and the least C."""

    costs: Grid = [0.01, 0.1, 1.0, 10.0, 100.0, 1000.0]
    folds: Folds = 5

    @property
    def sets_C(self) -> bool:
        return True

    def candidates(self, job: Job) -> Bank:
        raise NotImplementedError

    def learn(self, job: Job) -> KernelMachine:
        bank, costs = self.candidates(job), sorted(self.costs) if job.loss.soft else [1.0]
        jobs = [replace(job, bank=bank.select(slice(t, t + 1)), start=None) for t in range(bank.m)]
        losses = np.array([losses_along_C(Sum(), single, costs, self.folds) for single in jobs])
        t, position = divmod(first_least(losses), len(costs))
        chosen = {"kernel": bank.kernels[t].name} | ({"C": costs[position]} if job.loss.soft else {})
        return replace(learn(Sum(), replace(jobs[t], C=costs[position])), resume=None, chosen=chosen)


class BestSingleByCV(KernelSearch):
    """The best of the study's kernels."""

    type: Literal["best_single_cv"] = "best_single_cv"
    takes_approximation = True

    def candidates(self, job: Job) -> Bank:
        return job.bank

    @property
    def builds_kernels(self) -> bool:
        return False

    def finite_choices(self, m: int) -> int:
        return m * len(self.costs)


class TunedRBF(KernelSearch):
    """An RBF kernel on all features, with gamma a multiple of 1 / the median squared distance."""

    type: Literal["rbf_svm"] = "rbf_svm"
    multipliers: Grid = [1 / 64, 1 / 16, 0.25, 1.0, 4.0, 16.0]
    uses_base_kernels = False
    ignores_approximation = True

    def candidates(self, job: Job) -> Bank:
        points = job.bank.points
        columns = np.arange(points.X.shape[1])
        families: Sequence[Any] = [RBF(multiplier=factor).learn(points, columns) for factor in self.multipliers]
        return Bank.of([Kernel(f"rbf(gamma={f.rate:.6g})", f, columns) for f in families], points, job.bank.budget)


class Neighbours(Rule):
    """The mean target of the k nearest rows, for each task: its sign or largest entry is their vote."""

    type: Literal["neighbours"] = "neighbours"
    k: int
    X: Floats
    targets: Floats  # (tasks, n)

    def scores(self, X: Array) -> Array:
        from sklearn.neighbors import KNeighborsRegressor

        return KNeighborsRegressor(min(self.k, len(self.X))).fit(self.X, self.targets.T).predict(X).T

    @property
    def chosen(self) -> dict[str, Any]:
        return {"neighbours": self.k}

    @property
    def remark(self) -> str:
        return f"k = {self.k}"


class NearestNeighbours(RuleLearner):
    """k nearest neighbours in Euclidean distance."""

    type: Literal["knn"] = "knn"
    neighbours: Annotated[list[Count], Field(min_length=1)] = [1, 3, 5, 9, 15, 25]
    folds: Folds = 5

    def learn(self, job: Job) -> Rule:
        X, targets = job.bank.points.X, job.targets

        def trial(train: Array, rows: Array) -> list[Array]:
            return [Neighbours(k=k, X=X[train], targets=targets[:, train]).scores(X[rows]) for k in self.neighbours]

        best = first_least(CrossValidation.of(job).losses(self.folds, trial))
        return Neighbours(k=self.neighbours[best], X=X, targets=targets)


BASELINES = (NearestNeighbours, BestSingleByCV, TunedRBF)
RULES = (Neighbours,)
