"""A fitted predictor with its preprocessing, and its form as plain data."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from mklrun.base import Array, by_type
from mklrun.data.encoding import Encoder
from mklrun.kernels.bank import Bank
from mklrun.kernels.families import FAMILIES
from mklrun.kernels.kernel import Kernel
from mklrun.kernels.learned import LEARNED_FAMILIES
from mklrun.kernels.points import MatrixRows, Points
from mklrun.learning.fit import Fit
from mklrun.learning.training import Sample
from mklrun.machine import Budget


@dataclass(frozen=True, eq=False)
class Expansion:
    """f_c(x) = Σ_i V[c, i] Σ_t θ_t k_t(x, support_i) + intercepts[c]."""

    kernels: list[Kernel]
    theta: Array
    V: Array
    intercepts: Array


@dataclass(frozen=True, eq=False)
class Model:
    encoder: Encoder
    support: Points
    expansions: list[Expansion]
    about: dict[str, Any] = field(default_factory=dict)  # the classes, and what reading a new file needs

    @classmethod
    def of(cls, fit: Fit, encoder: Encoder, about: dict[str, Any] | None = None) -> "Model":
        rows = np.vstack([part.solution.V for part in fit.parts]).any(axis=0)
        rows[0] |= not rows.any()
        expansions = []
        for part in fit.parts:
            solution, used = part.solution, part.solution.theta != 0
            kernels = part.problem.bank.select(used).kernels
            expansions.append(Expansion(kernels, solution.theta[used], solution.V[:, rows], solution.intercepts))
        points = fit.parts[0].problem.bank.points
        support = points if rows.all() else points[rows]
        # Of a precomputed kernel, only which columns are support vectors is kept, and how many there were.
        stubs = {
            key: MatrixRows(np.empty((0, rows.matrix.shape[1])), rows.index, rows.diagonal)
            for key, rows in support.matrices.items()
        }
        return cls(encoder, Points(support.X, support.text, stubs), expansions, about or {})

    def scores(self, sample: Sample, budget: Budget) -> Array:
        """Decision values, with a row for each task."""
        n = len(sample.features)
        out = np.empty((sum(len(expansion.V) for expansion in self.expansions), n))
        batch = max(256, budget.stored_entries // (4 * max(self.support.X.shape[1], 1000)))
        for start in range(0, n, batch):
            rows = np.arange(start, min(start + batch, n))
            points, scores = sample[rows].points(self.encoder), []
            for expansion in self.expansions:
                bank = Bank.across(expansion.kernels, points, self.support, budget)
                scores += [
                    bank.apply(expansion.theta, v) + b for v, b in zip(expansion.V, expansion.intercepts, strict=True)
                ]
            out[:, rows] = scores
        return out

    def to_plain(self) -> dict[str, Any]:
        """Nested dicts, lists, numbers, text and numeric arrays."""
        support = self.support
        return {
            "about": self.about,
            "encoder": vars(self.encoder),
            "X": support.X,
            "text": {name: column.tolist() for name, column in support.text.items()},
            "matrices": {
                key: [rows.matrix.shape[1], rows.index, rows.diagonal] for key, rows in support.matrices.items()
            },
            "expansions": [
                vars(e) | {"kernels": [_kernel_to_plain(k, support.X.shape[1]) for k in e.kernels]}
                for e in self.expansions
            ],
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Model":
        families: TypeAdapter[Any] = TypeAdapter(by_type((*FAMILIES, *LEARNED_FAMILIES)))
        every = np.arange(plain["X"].shape[1])

        def kernel(stored: dict[str, Any]) -> Kernel:
            columns = every if stored["columns"] is None else every[np.array(stored["columns"], dtype=int)]
            return Kernel(**stored | {"family": families.validate_python(stored["family"]), "columns": columns})

        text = {name: np.array(column, dtype=object) for name, column in plain["text"].items()}
        matrices = {key: MatrixRows(np.empty((0, width)), *rest) for key, (width, *rest) in plain["matrices"].items()}
        expansions = [
            Expansion(**stored | {"kernels": list(map(kernel, stored["kernels"]))}) for stored in plain["expansions"]
        ]
        if any(e.V.shape != (len(e.intercepts), len(plain["X"])) or len(e.theta) != len(e.kernels) for e in expansions):
            raise ValueError("its arrays do not fit each other")
        return cls(Encoder(**plain["encoder"]), Points(plain["X"], text, matrices), expansions, plain["about"])


def _kernel_to_plain(kernel: Kernel, width: int) -> dict[str, Any]:
    whole = np.array_equal(kernel.columns, np.arange(width))
    return {
        "name": kernel.name,
        "family": kernel.family.model_dump(),
        "columns": None if whole else kernel.columns.tolist(),
        "scale": kernel.scale,
        "unit_diagonal": kernel.unit_diagonal,
    }
