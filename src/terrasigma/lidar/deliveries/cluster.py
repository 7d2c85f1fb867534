"""A crew of Dask workers."""

import logging
import os
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import distributed

import terrasigma
from terrasigma.compiled.workers import Workers
from terrasigma.errors import InputError, TerrasigmaError
from terrasigma.lidar.deliveries.bench import Bench, machine_memory
from terrasigma.lidar.deliveries.crews import CrashedError, Task, Ticket, attempt
from terrasigma.progress import Notify

_CONNECT_SECONDS, _COUNT_SECONDS = 10, 2
# Work may be planned when only the first worker has joined.
_LEAST_SLOTS = 2


class Cluster:
    scratch_bytes = None

    def __init__(self, client: distributed.Client, threads: int, memory: int | None) -> None:
        self._client, self._settings = client, (terrasigma.__version__, threads, memory)
        self._n_submitted, self._slots, self._count_until = 0, 1, 0.0

    @property
    def slots(self) -> int:
        # Workers come and go, but asking for each result would tire a large scheduler.
        if time.monotonic() > self._count_until:
            self._slots = max(sum(self._client.nthreads().values()), _LEAST_SLOTS)
            self._count_until = time.monotonic() + _COUNT_SECONDS
        return self._slots

    def submit(self, task: Task, *inputs: Ticket) -> Ticket:
        self._n_submitted += 1
        # Within a partial, Dask does not search the task's own data for futures.
        work = partial(_on_worker, *self._settings, task)
        key = f"terrasigma-{os.urandom(8).hex()}"
        return self._client.submit(work, *inputs, key=key, priority=-self._n_submitted)

    def results(self, tickets: Iterable[Ticket]) -> Iterator[tuple[int, Any]]:
        waiting, running = enumerate(tickets), distributed.as_completed(loop=self._client.loop)
        places: dict[Ticket, int] = {}
        while True:
            for place, ticket in islice(waiting, max(2 * self.slots - len(places), 0)):
                places[ticket] = place
                running.add(ticket)
            if not places:
                return
            for ticket in running.next_batch():
                try:
                    result = ticket.result()
                except distributed.KilledWorker:
                    result = CrashedError()
                yield places.pop(ticket), result


@contextmanager
def connect(address: str, threads: int, memory: int | None, notify: Notify) -> Iterator[Cluster]:
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address}; start `dask scheduler`, and give the "
            "address that it prints, such as tcp://10.0.0.1:8786"
        ) from error
    # A client that loses its scheduler logs tracebacks, where we give one line.
    log = logging.getLogger("distributed.utils")
    with ExitStack() as stack:
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        stack.enter_context(client)
        try:
            if not client.nthreads():
                notify(f"{address} has no workers yet; waiting for `dask worker {address}`")
                client.wait_for_workers(1)
            yield Cluster(client, threads, memory)
        except (CancelledError, ConnectionError, distributed.comm.CommClosedError) as error:
            raise TerrasigmaError(
                f"the scheduler at {address} was lost; run the same command again to go on"
            ) from error


def _on_worker(
    version: str, threads: int, memory: int | None, task: Task, *inputs: object
) -> object:
    worker = distributed.get_worker()
    if terrasigma.__version__ != version:
        raise InputError(
            f"the worker at {worker.address} has terrasigma {terrasigma.__version__}, and this is "
            f"{version}; install the same release everywhere"
        )
    n_tasks = worker.state.nthreads
    # The LAZ codec would otherwise take every core of the machine, from the other workers.
    os.environ.setdefault("RAYON_NUM_THREADS", str(n_tasks * threads))
    # Dask pauses a worker at four fifths of its limit.
    allowed = int(0.7 * (worker.memory_manager.memory_limit or machine_memory()))
    with Workers(threads) as pool:
        bench = Bench(pool, Path(worker.local_directory), memory or allowed // n_tasks)
        return attempt(task, bench, *inputs)
