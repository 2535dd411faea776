"""Hierarchical kernel learning (Bach 2008): ½‖w‖² becomes ½Ω², with Ω = Σ_u d_u ‖w on u and its descendants‖."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from mklrun.base import Array, InputError, Positive
from mklrun.kernels.families import Family
from mklrun.kernels.learned import Basis, GridName, GridNode
from mklrun.methods.job import Job, Learned
from mklrun.methods.nonlinear.active_set import ActiveSet
from mklrun.methods.nonlinear.common import FromFeatures, bank_of, feature_names, judged
from mklrun.methods.nonlinear.grid import Grid, Node, ancestry, powers
from mklrun.problems.losses import Loss

ROUGH = 1e-3  # the tolerance while the active set still grows


class Hierarchical(FromFeatures):
    """Products of one-feature kernels, of which one can have weight only if all those below it in degree do."""

    type: Literal["hierarchical"] = "hierarchical"
    grid: GridName = "polynomial"
    degree: Annotated[int, Field(ge=1, le=20)] = 3
    gamma: Positive | None = None
    beta: Annotated[float, Field(gt=1, le=100)] = 2.0
    max_kernels: Annotated[int, Field(ge=2, le=5000)] = 300

    def declines(self, loss: Loss, m: int) -> str | None:
        return None if loss.soft else "its search starts from kernels that separate nothing, so it needs a soft loss"

    def basis(self, X: Array) -> Basis:
        center = X.mean(axis=0) * (self.grid == "gaussian")
        variance = float(((X - center) ** 2).mean()) or 1.0
        gamma = self.gamma or 1 / (variance * X.shape[1])
        return Basis(grid=self.grid, degree=self.degree, gamma=gamma, center=center, variance=variance)

    def learn(self, job: Job) -> Learned:
        X, final = job.bank.points.X, job.limits.tol / 2
        grid = Grid(self.basis(X), X, self.beta)
        nodes: list[Node] = [()]
        zeta, V, tol = np.ones(1), job.problem().zeros(), max(ROUGH, final)
        while True:
            active = _active_set(job, grid, nodes)
            point, frontier = active.minimise(zeta, V, tol), grid.frontier(nodes)
            zeta, V, room = point.zeta, point.fit.V, self.max_kernels - len(nodes)
            level = point.energy.sum() + 2 * final * point.fit.objective  # Ω² + 2ε
            scores = grid.own_terms(frontier, V)
            if not room or not (scores > level).any():
                if tol > final and not job.limits.expired:
                    tol = final
                    continue
                scores = grid.descendant_sums(frontier, V, job.limits)
            if job.limits.expired or not room or not (scores > level).any():
                break
            count = min(room, int((scores > level).sum()), max(8, len(nodes) // 2))
            nodes += [frontier[t] for t in np.argsort(-scores, kind="stable")[:count]]
            zeta, tol = np.r_[0.9 * zeta, np.zeros(count)] + 0.1 / len(nodes), max(ROUGH, final)
        proved = scores.max(initial=0) if tol == final and not job.limits.expired else np.inf
        lower = active.problem.gain(V) - max(point.worth.max(), proved) / 2
        capped = f"the search stopped at `max_kernels: {self.max_kernels}`, before the rest of the grid was ruled out"
        obstacle = capped if proved > level else "Newton's method stalled"
        solution = judged(point.fit, lower, point.fit.upper, job.limits, obstacle)
        return Learned(active.problem.at(solution.theta), solution, job.C)


def _active_set(job: Job, grid: Grid, nodes: list[Node]) -> ActiveSet:
    features, names = np.column_stack([grid.feature(node) for node in nodes]), feature_names(job)
    if not np.abs(features).max() < 1e100:
        raise InputError("hierarchical: a kernel overflows on this data. Scale the features, or lower `gamma`.")
    families: dict[str, Family] = {}
    for pairs in map(powers, nodes):
        name = "*".join(f"{names[j]}^{level}" for j, level in pairs) or "root"
        families[name] = GridNode(basis=grid.basis, powers=list(map(list, pairs)))
    return ActiveSet(job, job.problem(bank=bank_of(job, families)), features, ancestry(nodes), grid.weights(nodes))
