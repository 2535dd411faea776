import numpy as np

from mklrun.bounds.diagnostics import Diagnostics
from mklrun.bounds.evidence import Evidence
from mklrun.solvers.dispatch import Solver, SolverOptions
from tests.helpers import METHOD, make_problem


def evidence(bank, y, constraint, loss, C, intercept):
    problem, solver = make_problem(bank, y, constraint, loss, C, intercept), Solver(SolverOptions(tol=1e-9))
    diagnostics = Diagnostics(bank, np.atleast_2d(y).astype(float), [0])
    method, solution = METHOD.validate_python(constraint), solver.solve(problem)
    return Evidence(method, problem, solution, solver, diagnostics, None, 0.05, True, True, (0, 0))
