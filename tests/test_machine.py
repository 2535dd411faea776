"""What a fit takes of the machine."""

import pytest
from threadpoolctl import threadpool_info

from mklrun import machine
from mklrun.solvers.dispatch import SolverOptions


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(machine, "usable_cores", lambda: 8)
    for name in machine.THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("environment", "jobs", "threads"),
    [
        ({}, 1, 8),
        ({}, 3, 2),
        ({}, 20, 1),
        ({"OMP_NUM_THREADS": "3,1"}, 1, 3),
        ({"OMP_NUM_THREADS": "6", "MKL_NUM_THREADS": " 2"}, 1, 2),
        ({"VECLIB_MAXIMUM_THREADS": "5"}, 2, 4),
        ({"OPENBLAS_NUM_THREADS": "0", "OMP_NUM_THREADS": "all"}, 1, 8),
    ],
)
def test_default_threads_honour_the_environment(eight_cores, monkeypatch, environment, jobs, threads):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert SolverOptions().budget(jobs).threads == threads
    assert SolverOptions(threads=7).budget(jobs).threads == 7


@pytest.mark.parametrize(("rows", "threads"), [(500, 1), (5000, 2)])
def test_blas_has_threads_only_on_many_rows(rows, threads):
    with machine.Budget(threads=2).linear_algebra(rows):
        assert max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas") == threads
