"""Costly facts about the base kernels of one split, each computed once for a whole sweep."""

from dataclasses import dataclass

import numpy as np

from mklrun.base import Array
from mklrun.gram.bank import Bank

SIGN_DRAWS = 500


@dataclass(frozen=True, eq=False)
class Spectrum:
    eigenvalues: Array  # ascending
    alignment: float  # centred, with the targets

    @classmethod
    def of(cls, K: Array, targets: Array) -> "Spectrum":
        centred = targets - targets.mean(axis=1, keepdims=True)
        agreement, means = ((centred @ K) * centred).sum(), K.mean(axis=0)
        lengths = np.linalg.norm(K - means - means[:, None] + means.mean()) * np.linalg.norm(centred @ centred.T)
        flat = lengths <= 1e-12 * abs(np.trace(K)) * (centred**2).sum()
        return cls(np.maximum(np.linalg.eigvalsh(K), 0), 0.0 if flat else float(agreement / lengths))

    def columns(self, C: float | None) -> dict[str, float]:
        """The effective dimension is tr K(K + I/C)⁻¹, with C = 1 under a hard margin."""
        values = self.eigenvalues
        return {
            "lambda_min": float(values[0]),
            "lambda_max": float(values[-1]),
            "effective_dimension": float((values / (values + 1 / (C or 1))).sum()),
            "alignment": self.alignment,
        }


class Diagnostics:
    def __init__(self, bank: Bank, targets: Array, seed: list[int]) -> None:
        self.bank, self.targets, self.seed = bank, targets, seed
        self._spectra: list[Spectrum] = []
        self._sign_forms: list[Array] = []

    def spectra(self, m: int) -> list[Spectrum]:
        self._spectra += [Spectrum.of(self.bank.matrix(t), self.targets) for t in range(len(self._spectra), m)]
        return self._spectra[:m]

    def sign_forms(self, m: int) -> Array:
        """σᵀK_t σ for each draw of signs σ and each of the first m kernels, as (draws, m)."""
        if len(self._sign_forms) < m:
            signs = np.random.default_rng([*self.seed, 1]).choice([-1.0, 1.0], (self.bank.n, SIGN_DRAWS))
            for t in range(len(self._sign_forms), m):
                single = self.bank.select(slice(t, t + 1))
                self._sign_forms.append(np.maximum(single.quadratic_forms(np.ones(1), signs), 0))
        return np.column_stack(self._sign_forms[:m])
