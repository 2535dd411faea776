"""What a fit takes of the machine."""

import errno
import os
import subprocess
import sys
import textwrap

import psutil
import pytest
from threadpoolctl import threadpool_info

from mklrun import InputError, MKLClassifier
from mklrun.base import machine, memory
from mklrun.solvers.dispatch import SolverOptions
from mklrun.storage.folder import RunFolder
from tests.helpers import command, real_data, small_study, write_config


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


def python(code, *arguments, **environment):
    arguments = [sys.executable, "-c", textwrap.dedent(code), *arguments]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=200, env=os.environ | environment)


@pytest.mark.parametrize(
    "slurm",
    [
        {"MEM_PER_NODE": "500"},
        {"MEM_PER_CPU": "500"},
        {"MEM_PER_CPU": "125", "CPUS_ON_NODE": "4"},
        {"MEM_PER_CPU": "250", "CPUS_ON_NODE": "8", "CPUS_PER_TASK": "2", "MEM_PER_NODE": "0"},
    ],
)
def test_memory_is_that_of_the_slurm_job(monkeypatch, slurm):
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    for name, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert memory.usable_memory() == 500 << 20
    assert SolverOptions().budget().memory + memory.PROCESS_MEMORY <= 500 << 20


@pytest.mark.parametrize(
    ("line", "limited", "unlimited"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max", "slurm/job/step/memory.max"),
        ("4:memory:/slurm/job", "memory/slurm/job/memory.limit_in_bytes", "memory.max"),
        ("0::/user.slice", "user.slice/memory.high", "user.slice/memory.max"),
        ("0::/outside/the/container", "memory.max", "other/memory.max"),
    ],
)
def test_memory_is_that_of_the_process_s_own_cgroup(tmp_path, monkeypatch, line, limited, unlimited):
    for name, text in {"own": f"3:cpu:/\n{line}\n", limited: "500000000\n", unlimited: "max\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    assert memory.usable_memory() == 500_000_000


@pytest.mark.parametrize(
    ("line", "folder", "limit", "usage", "cache"),
    [
        ("0::/", "", "memory.max", "memory.current", "inactive_file"),
        ("4:memory:/", "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
    ],
)
def test_what_others_in_the_cgroup_use_is_not_free(tmp_path, monkeypatch, line, folder, limit, usage, cache):
    others, files, own = 10**11, 10**9, psutil.Process().memory_info().rss
    (group := tmp_path / folder).mkdir(exist_ok=True)
    stated = {
        limit: others + 500_000_000,
        usage: others + files + own,
        "memory.stat": f"anon 1\n{cache} {files}",
        "own": line,
    }
    for name, value in stated.items():
        (group / name).write_text(f"{value}\n")
    monkeypatch.setattr(memory, "OWN_CGROUPS", group / "own")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    assert memory.usable_memory() == pytest.approx(500_000_000, rel=0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is not enforced")
def test_memory_is_within_ulimit():
    done = python("""
        import resource
        from mklrun.base.memory import usable_memory
        resource.setrlimit(resource.RLIMIT_AS, (500_000_000, 500_000_000))
        print(usable_memory())
    """)
    assert 100_000_000 < int(done.stdout) < 500_000_000


def test_running_out_of_memory_names_the_option(tmp_path, monkeypatch, no_report):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr("mklrun.solvers.dispatch.Solver.solve", exhausted)
    assert "`solver.memory`" in command("fit", write_config(tmp_path, small_study()), "--out", tmp_path / "run").stderr
    with pytest.raises(MemoryError, match="`memory`"):
        MKLClassifier().fit(*real_data("heart", 30))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="nothing forks here")
def test_a_forked_child_has_its_own_threads():
    done = python("""
        import os, signal, time
        from mklrun.base.machine import Budget
        list(Budget(threads=2).map(time.sleep, [0.05] * 4))
        if not os.fork():
            signal.alarm(20)
            os._exit(sum(Budget(threads=2).map(abs, [1, -2, 4])))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert done.stdout == "7\n"


@pytest.mark.slow
def test_a_full_quota_costs_only_the_compiler_s_cache(tmp_path):
    (tmp_path / "double.py").write_text(
        "from mklrun.base.machine import compiled\n@compiled()\ndef double(x):\n    return 2 * x\n"
    )
    use = f"import sys; sys.path.append({str(tmp_path)!r}); from double import double; print(double(4))"
    full = "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n"
    full += "resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))\n"
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    assert python(full + use, **cache).stdout == "8\n"
    assert not list(tmp_path.rglob("*.nbi"))
    assert python(use, **cache).stdout == "8\n"


@pytest.mark.parametrize("answer", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_flock_the_folder_is_still_locked_and_the_lock_is_named(tmp_path, monkeypatch, answer):
    def flock(*_):
        raise OSError(answer, os.strerror(answer))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    with RunFolder(tmp_path).locked(), pytest.raises(InputError) as refused, RunFolder(tmp_path).locked():
        pass
    assert f"delete {tmp_path}" in str(refused.value)
    with RunFolder(tmp_path).locked():
        pass


@pytest.mark.slow
def test_without_cvxopt_only_its_backend_is_missing(tmp_path):
    run = "import sys; sys.modules['cvxopt'] = None; from mklrun.cli import main; main()"
    arguments = ["fit", write_config(tmp_path, small_study()), "--quiet", "--out", tmp_path / "run"]
    assert python(run, *arguments).returncode == 0
    for needy in ("solver.backend=cvxopt", "constraints=[{type: trace, signed: true}]"):
        refused = python(run, *arguments, "--set", needy)
        assert (refused.returncode, "pip install cvxopt" in refused.stderr) == (2, True)


def test_a_limit_that_no_study_fits_is_the_one_to_raise(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    assert "Raise the limit" in command("check", write_config(tmp_path, small_study())).stderr
