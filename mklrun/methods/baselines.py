"""What a learned kernel is compared with. Each is tuned by cross-validation inside the training rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from mklrun.base import Array, Count, Positive
from mklrun.gram.bank import Bank
from mklrun.kernels.families import RBF
from mklrun.kernels.kernel import Kernel
from mklrun.methods.job import Job, Learned, Learner
from mklrun.methods.linear import learn
from mklrun.methods.selection import cross_validate, inner_folds, total_error
from mklrun.problems.constraints import Method, Sum

Grid = Annotated[list[Positive], Field(min_length=1)]
Folds = Annotated[int, Field(ge=2)]


class KernelSearch(Learner):
    """One kernel and one C, of least cross-validated error. Ties go to the first kernel and the least C."""

    costs: Grid = [0.01, 0.1, 1.0, 10.0, 100.0, 1000.0]
    folds: Folds = 5
    combines_base_kernels = False

    @property
    def sets_C(self) -> bool:
        return True

    def candidates(self, job: Job) -> Bank:
        raise NotImplementedError

    def learn(self, job: Job) -> Learned:
        bank, costs = self.candidates(job), sorted(self.costs) if job.loss.soft else [1.0]
        jobs = [replace(job, bank=bank.select(slice(t, t + 1)), start=None) for t in range(bank.m)]
        errors = np.array([cross_validate(Sum(), single, costs, self.folds)[0] for single in jobs])
        t, position = np.unravel_index(errors.argmin(), errors.shape)
        return replace(learn(Sum(), replace(jobs[t], C=costs[position])), resume=None)


class BestSingleByCV(KernelSearch):
    """The best of the study's kernels."""

    type: Literal["best_single_cv"] = "best_single_cv"

    def candidates(self, job: Job) -> Bank:
        return job.bank


class TunedRBF(KernelSearch):
    """An RBF kernel on all features, with gamma a multiple of 1 / the median squared distance."""

    type: Literal["rbf_svm"] = "rbf_svm"
    multipliers: Grid = [1 / 64, 1 / 16, 0.25, 1.0, 4.0, 16.0]
    uses_base_kernels = False

    def candidates(self, job: Job) -> Bank:
        points = job.bank.points
        columns = np.arange(points.X.shape[1])
        families: Sequence[Any] = [RBF(multiplier=factor).learn(points, columns) for factor in self.multipliers]
        return Bank.of([Kernel(f"rbf(gamma={f.rate:.6g})", f, columns) for f in families], points, job.bank.budget)


class NearestNeighbours(Method):
    """k nearest neighbours in Euclidean distance."""

    type: Literal["knn"] = "knn"
    neighbours: Annotated[list[Count], Field(min_length=1)] = [1, 3, 5, 9, 15, 25]
    folds: Folds = 5
    uses_base_kernels: ClassVar[bool] = False

    @property
    def sets_C(self) -> bool:
        return True

    def choose(self, job: Job) -> int:
        X, errors = job.bank.points.X, np.zeros(len(self.neighbours))
        for train, rows in inner_folds(job, self.folds):
            errors += [total_error(job, rows, self.scores(job.restrict(train), k, X[rows])) for k in self.neighbours]
        return self.neighbours[int(errors.argmin())]

    @staticmethod
    def scores(job: Job, k: int, X: Array) -> Array:
        """The mean target of the neighbours, for each task: its sign or largest entry is their vote."""
        from sklearn.neighbors import KNeighborsRegressor

        return KNeighborsRegressor(min(k, job.bank.n)).fit(job.bank.points.X, job.targets.T).predict(X).T


BASELINES = (NearestNeighbours, BestSingleByCV, TunedRBF)
