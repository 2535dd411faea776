"""Running on dask. Each data set is sent once, and finished cells come back through a queue, so no files are shared."""

import json
import logging
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from mklrun.base import InputError
from mklrun.base.helper_modules import provide_helpers
from mklrun.runner.batch import Batch
from mklrun.runner.cells import CellFailed
from mklrun.runner.execution import Execution, fail_the_rest, run_logged
from mklrun.runner.inputs import Inputs
from mklrun.storage.cell import CellRecord
from mklrun.storage.folder import RunFolder

PATIENCE = 3.0  # seconds without a finished cell, after which the scheduler is asked whether it has workers


def run_on_cluster(batches: Sequence[Batch], folder: RunFolder, how: Execution, warn: Callable[[str], None]) -> None:
    """Run the batches on the scheduler's workers, and store each cell as it comes back."""
    if not find_spec("distributed"):
        raise InputError("--scheduler needs dask.distributed. Run `pip install distributed` (the `cluster` extra).")
    from distributed import Client
    from distributed.comm import CommClosedError

    with _without_logs():
        try:
            client = Client(how.scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler {how.scheduler}: cannot connect ({error}). Check the address.") from None
        with client:
            try:
                _collect(client, batches, folder, how, warn)
            except Exception as error:
                if client.status == "running" and not isinstance(error, CommClosedError | CancelledError):
                    raise
                raise ConnectionError(f"the scheduler at {how.scheduler} was lost") from None


@contextmanager
def _without_logs() -> Iterator[None]:
    """dask logs a traceback for each connection that a lost scheduler breaks. Our own logs are the workers'."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(before)


def _collect(
    client: Any, batches: Sequence[Batch], folder: RunFolder, how: Execution, warn: Callable[[str], None]
) -> None:
    from distributed import Queue

    queue = Queue(f"mklrun-{uuid.uuid4().hex}", client)
    task = partial(_on_worker, queue_name=queue.name, how=replace(how, scheduler=None), expected=version("mklrun"))
    running = dict(zip(_submitted(client, task, batches), batches, strict=True))
    heard, had_workers = time.monotonic(), True
    while running:
        ended = [future for future in running if future.done()]  # before the queue is emptied of their cells
        for text, models in (messages := queue.get(batch=True)):
            folder.save(CellRecord.from_plain(json.loads(text)), models)
        for future in ended:
            _check(future, running.pop(future), folder)
        if messages:
            heard = time.monotonic()
            continue
        if time.monotonic() - heard > PATIENCE:
            has_workers = bool(client.nthreads())
            if had_workers and not has_workers:
                warn(f"the scheduler at {how.scheduler} has no workers. Waiting for one; Ctrl-C ends the run.")
            heard, had_workers = time.monotonic(), has_workers
        time.sleep(0.1)


def _submitted(client: Any, task: Callable[..., None], batches: Sequence[Batch]) -> Iterator[Any]:
    """A future for each batch. Its inputs are the result of a task that all their batches depend on.

    The scheduler unpickles what it is sent. Given bytes and functions sent by value, it needs no mklrun.
    """
    import cloudpickle

    def hold_data(pickled: bytes) -> bytes:
        return pickled

    def run_split(work: bytes, inputs: bytes) -> None:
        import pickle

        pickle.loads(work)(pickle.loads(inputs))

    held: dict[int, Any] = {}
    for batch in batches:
        if id(batch.inputs) not in held:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")  # unlike scattered data, it outlives a worker
                held[id(batch.inputs)] = client.submit(hold_data, cloudpickle.dumps(batch.inputs), pure=False)
        rest = {field.name: getattr(batch, field.name) for field in fields(batch) if field.name != "inputs"}
        yield client.submit(run_split, cloudpickle.dumps(partial(task, rest)), held[id(batch.inputs)], pure=False)


def _check(future: Any, batch: Batch, folder: RunFolder) -> None:
    try:
        future.result()
    except (CellFailed, InputError, CancelledError):
        raise
    except ImportError as fault:
        remedy = "Install this mklrun on every worker, with any package that an extension imports."
        raise InputError(f"a worker cannot load the study ({fault}). {remedy}") from None
    except Exception as fault:  # above all KilledWorker: the task ended every worker that tried it
        fail_the_rest([batch], folder, f"the cluster could not run it: {type(fault).__name__}: {fault}")


def _on_worker(rest: dict[str, Any], inputs: Inputs, queue_name: str, how: Execution, expected: str) -> None:
    from distributed import Queue, get_client, get_worker

    if version("mklrun") != expected:
        raise InputError(f"a worker has mklrun {version('mklrun')}, and this run {expected}. Install the same on both.")
    batch = Batch(inputs, **rest)
    worker: Any = get_worker()
    queue, options, tasks = Queue(queue_name, get_client()), batch.inputs.config.solver, worker.state.nthreads
    budget = replace(options.budget(tasks), threads=options.threads or 1)
    if worker.memory_manager.memory_limit and not options.memory:
        budget = replace(budget, memory=min(budget.memory, worker.memory_manager.memory_limit // (2 * tasks)))

    def send(record: CellRecord, models: dict[str, bytes]) -> None:
        queue.put((json.dumps(record.to_plain()), models))

    provide_helpers(batch.inputs.config.extensions)
    run_logged(batch, budget, send, how)
