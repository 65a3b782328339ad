"""The Dask cluster that a sweep runs on."""

import logging
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker

import dask.system
from distributed import Client, LocalCluster

from ttp_input.errors import InputError

LOOPBACK = "127.0.0.1"
CONNECT_TIMEOUT_S = 10


@contextmanager
def connect(scheduler: str | None, workers: int | None, runs: int) -> Iterator[Client]:
    """To `scheduler`, or else to a cluster of our own that only this machine can reach."""
    if scheduler and workers:
        raise InputError("--workers is for a local sweep; a scheduler has its own workers")
    with ExitStack() as stack:
        if scheduler:
            try:
                client = Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
            except (OSError, ValueError) as error:
                raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
        else:
            with _ctrl_c_held():
                cluster = stack.enter_context(_local(min(workers or dask.system.CPU_COUNT, runs)))
            client = Client(cluster, set_as_default=False)
        yield stack.enter_context(client)


@contextmanager
def _ctrl_c_held() -> Iterator[None]:
    """A terminal sends Ctrl-C to the workers too. Those started from here never get it; we end them."""
    resource_tracker.ensure_running()  # starting it would let the signal through again
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def _local(workers: int) -> LocalCluster:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,  # a simulation holds the interpreter's lock
        memory_limit=0,  # an even share would kill one large run on a machine with many cores
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False, "worker_ttl": None},
        silence_logs=logging.CRITICAL,
    )
