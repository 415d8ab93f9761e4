"""Running many jobs, on local cores or on a Dask cluster.

A job is a module-level function from a self-contained config to a result record. It writes no results and
logs nothing, so its worker needs no disk in common with the caller.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import joblib

from mrdesign.core.errors import InputError

ConfigT = TypeVar("ConfigT")
ResultT = TypeVar("ResultT")

CONNECT_SECONDS = 10
_ONE_JOB_PER_PROCESS = threading.Lock()


def run_jobs(
    job: Callable[[ConfigT], ResultT],
    configs: Sequence[ConfigT],
    workers: int | None = None,
    cluster: str | None = None,
) -> Iterator[tuple[int, ResultT]]:
    """Yield each config's index and result as it finishes.

    Jobs run on the Dask scheduler at the address `cluster`, or else in `workers` local processes, by default
    one for each core.
    """
    if not configs:
        return
    if cluster is None:
        processes = min(job_slots(workers), len(configs))
        parallel = joblib.Parallel(processes, return_as="generator_unordered", batch_size=1)
        yield from parallel(joblib.delayed(_run)(job, index, config) for index, config in enumerate(configs))
        return
    with _connect(cluster) as client:
        from distributed import as_completed

        futures = [client.submit(_run, job, *numbered, pure=False) for numbered in enumerate(configs)]
        for future in as_completed(futures, loop=client.loop):
            yield future.result()
            future.release()


def job_slots(workers: int | None = None, cluster: str | None = None) -> int:
    """How many jobs `run_jobs` runs at once."""
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be at least 1, not {workers}.")
    if cluster is None:
        return int(workers or joblib.cpu_count())
    with _connect(cluster) as client:
        return max(1, len(client.nthreads()))


def _run(job: Callable[[ConfigT], ResultT], index: int, config: ConfigT) -> tuple[int, ResultT]:
    # A Dask worker may have many threads, but torch's exporter and thread settings belong to the process.
    with _ONE_JOB_PER_PROCESS:
        return index, job(config)


@contextmanager
def _connect(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--cluster needs Dask. Install mrdesign with its extra 'cluster'.") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}. Write it as tcp://HOST:PORT.") from error
    with client:
        yield client
