"""The Dask workers that a sweep runs on: a local cluster, or one that already exists."""

import logging
import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, SchedulerPlugin, WorkerPlugin
from distributed.system import MEMORY_LIMIT
from threadpoolctl import threadpool_limits

from secondorder.runs.devices import Hardware, announce

WORKER_BYTES = 3 * 2**30
TASK_PREFIX = "secondorder-"
# Threads change the order of sums. With one each, any number of workers gives the same numbers.
ONE_THREAD = dict.fromkeys(
    (
        "TF_NUM_INTRAOP_THREADS",
        "TF_NUM_INTEROP_THREADS",
        "NPROC",
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
    ),
    "1",
)
# By default glibc, and Dask even more, hands each large temporary back to the system. Faulting it
# in again took a fifth of a run's time. Huge pages speed up the passes over large arrays.
KEEP_MEMORY = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
}
_LOCAL_SETTINGS = {
    "distributed.nanny.pre-spawn-environ": ONE_THREAD | KEEP_MEMORY,
    # A long compiled call must not look like a dead worker.
    "distributed.scheduler.worker-ttl": None,
    # Dask's self-monitoring would take a tenth of a core from the runs.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.memory.monitor-interval": "10s",
    "distributed.scheduler.active-memory-manager.start": False,
}


def default_workers(hardware: Hardware) -> int:
    return len(hardware.gpus) or max(1, min(CPU_COUNT, MEMORY_LIMIT // WORKER_BYTES))


def threads_per_run(workers: int, runs: int) -> int:
    """A sweep with fewer runs than cores shares the idle cores among its workers."""
    return max(1, CPU_COUNT // workers) if runs < CPU_COUNT else 1


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Dask hands variables to its workers by setting them in this process, and leaves them set."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


class _Prepare(WorkerPlugin):
    """Runs in each worker, restarted ones too, before its first run imports TensorFlow."""

    name = "secondorder"

    def __init__(self, local: Hardware | None) -> None:
        self.local = local

    def setup(self, worker: Any) -> None:
        os.environ.update(ONE_THREAD)
        threadpool_limits(1)
        if self.local:  # Ctrl-C reaches the whole process group. The driver does the closing.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        if self.local and (self.local.gpus or self.local.unusable):
            gpus = list(self.local.gpus) or ["-1"]
            os.environ["CUDA_VISIBLE_DEVICES"] = gpus[int(worker.name) % len(gpus)]


class _ForgetLostWorkers(SchedulerPlugin):
    """Frees the runs that prefer a worker which is gone.

    Once all workers have been down together, Dask would never offer those runs to a new one.
    """

    name = "secondorder"

    def add_worker(self, scheduler: Any, worker: str) -> None:
        self.remove_worker(scheduler, worker)

    def remove_worker(self, scheduler: Any, worker: str, **_: Any) -> None:
        stranded = [
            key
            for key, task in scheduler.tasks.items()
            if str(key).startswith(TASK_PREFIX)
            and task.worker_restrictions
            and task.worker_restrictions.isdisjoint(scheduler.workers)
        ]
        scheduler.set_restrictions(dict.fromkeys(stranded))


@contextmanager
def connect(workers: int | None, scheduler: str | None, runs: int) -> Iterator[Client]:
    """A client of that scheduler, or of a new local cluster, whose device is then printed."""
    hardware = None
    with ExitStack() as stack:
        if scheduler:
            try:
                client = stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
            except (OSError, ValueError) as error:
                raise ConnectionError(
                    f"No Dask scheduler answers at {scheduler}: {error}"
                ) from None
        else:
            hardware = Hardware.find()
            workers = min(workers or default_workers(hardware), runs)
            announce(hardware.line(workers))
            stack.enter_context(_environment_kept())
            stack.enter_context(dask.config.set(_LOCAL_SETTINGS))
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                worker_dashboard_address="127.0.0.1:0",
                memory_limit=0,
                silence_logs=logging.CRITICAL,
                local_directory=stack.enter_context(tempfile.TemporaryDirectory()),
            )
            stack.enter_context(cluster)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        client.register_plugin(_Prepare(hardware))
        client.register_plugin(_ForgetLostWorkers())
        yield client
