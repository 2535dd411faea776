"""Scoring the fits of one split on its test rows."""

from dataclasses import replace

import numpy as np

from mklrun.base.machine import Budget
from mklrun.gram.bank import Bank
from mklrun.model.fit import Fit
from mklrun.model.sample import Sample
from mklrun.tasks.predictions import Predictions


class Scorer:
    """In a sweep with fixed weights, the test kernel of m is that of m - 1 plus one more: a running sum is kept."""

    def __init__(self, test: Sample, budget: Budget, sweeping: bool) -> None:
        self.test, self.budget, self.sweeping = test, budget, sweeping
        self._bank: Bank | None = None

    def predict(self, fit: Fit) -> Predictions:
        """The fit's predictions of the test rows."""
        summed = self.sweeping and fit.spec.method.fixed_beforehand and not fit.prepared.approximated
        if not (summed and len(self.test)) or fit.spec.task.has_many_targets or (fit.coverage and fit.coverage.refits):
            return fit.predictor.predict(self.test, self.budget)
        solutions = [machine.solution for machine in fit.machines]
        kernel = self._test_bank(fit).select(slice(fit.spec.m)).combined(solutions[0].theta)
        scores = np.array(
            [kernel.matvec(v) + b for s in solutions for v, b in zip(s.coefficients, s.intercepts, strict=True)]
        )
        return Predictions(fit.spec.task, scores, fit.link.probabilities(scores) if fit.link else None)

    def _test_bank(self, fit: Fit) -> Bank:
        training = fit.prepared.bank
        if self._bank is None or self._bank.store.kernels is not training.store.kernels:
            share = replace(self.budget, memory=self.budget.memory // 5)
            points = self.test.points(fit.prepared.preprocessor)
            self._bank = Bank.across(training.store.kernels, points, training.points, share)
        return self._bank
