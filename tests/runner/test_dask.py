"""A cluster that is not as it should be. Every process here listens on the loopback address alone."""

import subprocess
import sys

import distributed
import pytest

from mklrun.storage.run import Run
from tests.helpers import small_study, write_config

WITHOUT_MKLRUN = "import sys; sys.modules['mklrun'] = None\n"
SCHEDULER = """
import asyncio, distributed
async def main():
    async with distributed.Scheduler(host="127.0.0.1", port=0, dashboard_address="127.0.0.1:0") as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()
asyncio.run(main())
"""
WORKER = """
import asyncio, distributed, sys
async def main():
    async with distributed.Worker(sys.argv[1], host="127.0.0.1", dashboard_address="127.0.0.1:0", nthreads=1) as worker:
        await worker.finished()
asyncio.run(main())
"""


@pytest.fixture
def start(tmp_path):
    started = []

    def python(*arguments, **streams):
        streams = {"stderr": subprocess.DEVNULL} | streams
        started.append(subprocess.Popen([sys.executable, *arguments], cwd=tmp_path, text=True, **streams))
        return started[-1]

    yield python
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def waiting(tmp_path, start):
    """A scheduler that lacks mklrun and has no workers, its address, and a run that has said that it waits."""
    scheduler = start("-c", WITHOUT_MKLRUN + SCHEDULER, stdout=subprocess.PIPE)
    address, config = scheduler.stdout.readline().strip(), write_config(tmp_path, small_study())
    run = start(
        "-m", "mklrun", "fit", config, "--quiet", "--out", "run", "--scheduler", address, stderr=subprocess.PIPE
    )
    assert "has no workers" in run.stderr.readline()
    return scheduler, address, run


@pytest.mark.slow
def test_the_data_is_sent_once_and_only_the_workers_need_mklrun(tmp_path, start, waiting):
    _, address, run = waiting
    with distributed.Client(address) as client:
        tasks = client.run_on_scheduler(
            lambda dask_scheduler: [task.prefix.name for task in dask_scheduler.tasks.values()]
        )
    assert sorted(tasks) == ["hold_data", "run_split", "run_split"]
    start("-c", WORKER, address)
    assert (run.communicate(timeout=200)[1], run.returncode) == ("", 0)
    assert Run.read(tmp_path / "run").results["status"].tolist() == ["ok"] * 4


@pytest.mark.slow
def test_a_worker_without_mklrun_is_named_as_the_cause(start, waiting):
    _, address, run = waiting
    start("-c", WITHOUT_MKLRUN + WORKER, address)
    assert "Install this mklrun on every worker" in run.communicate(timeout=200)[1]


@pytest.mark.slow
def test_a_lost_scheduler_is_one_line(waiting):
    scheduler, address, run = waiting
    scheduler.kill()
    line, *others = run.communicate(timeout=200)[1].splitlines()
    assert not others, line
    assert (run.returncode, f"{address} was lost" in line, "resume" in line) == (1, True, True)
