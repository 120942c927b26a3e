"""Starting or joining a cluster, and the few ways in which work is handed to it."""

import logging
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from typing import Any

from rulewood.runtime.errors import ParameterError, RulewoodError, RulewoodWarning, import_extra, notice

_LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "silence_logs": logging.CRITICAL}
_SECONDS_TO_CONNECT = 3
_SECONDS_FOR_A_WORKER = 30
FAN_IN = 8
"""How many results one task adds up."""


@contextmanager
def connected(*, workers: int | None = None, scheduler: str | None = None, **local: Any) -> Iterator[Any]:
    """A Dask client: of ``workers`` new processes on loopback, or of the cluster at the address ``scheduler``.

    With neither, it is the current client, or if there is none, one that runs on this process's own threads.
    ``local`` goes to Dask's ``LocalCluster``: for example ``memory_limit="2GB"``.
    """
    if workers is not None and scheduler is not None:
        raise ParameterError("--workers starts a cluster and --scheduler joins one. Keep one of the two.")
    distributed = import_extra("distributed", "dask")
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Sending large graph")  # Scattered data could not outlive its worker.
        if scheduler is not None:
            client = stack.enter_context(_joined(distributed, scheduler))
        elif workers is not None or (client := _current(distributed)) is None:
            size = {"n_workers": workers, "threads_per_worker": 1} if workers else {"processes": False}
            ports = {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
            cluster = stack.enter_context(distributed.LocalCluster(**(_LOOPBACK | size | ports | local)))
            client = stack.enter_context(distributed.Client(cluster))
        try:
            yield client
        except distributed.KilledWorker as error:
            raise RulewoodError(
                "Workers died again and again on one task, most likely for lack of memory. "
                "Use smaller partitions, or give the workers more memory."
            ) from error


def _current(distributed: Any) -> Any:
    try:
        return distributed.get_client()
    except ValueError:
        return None


def _joined(distributed: Any, address: str) -> Any:
    try:
        return distributed.Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise RulewoodError(
            f"No Dask scheduler answers at {address}. Check the address (such as tcp://HOST:8786) and that "
            "'dask scheduler' is running there, or start a cluster on this machine with --workers N."
        ) from error


def is_local(client: Any) -> bool:
    """Whether the workers are surely within the client's reach, so that the scheduler need not relay their results."""
    return isinstance(client.cluster, import_extra("distributed", "dask").LocalCluster)


def worker_threads(client: Any) -> list[str]:
    """The workers' addresses, each once for every thread that it has."""
    if not (threads := client.nthreads()):
        try:
            client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except TimeoutError as error:
            raise RulewoodError("The Dask scheduler has no workers. Start some with 'dask worker ADDRESS'.") from error
        threads = client.nthreads()
    return [address for turn in range(max(threads.values())) for address in sorted(threads) if turn < threads[address]]


def add(*parts: Any) -> Any:
    return reduce(operator.add, parts)


def narrowed(parts: Sequence[Any], combine: Callable[..., Any], most: int = 1) -> Sequence[Any]:
    """Combine neighbours until ``most`` are left. The order is fixed, so sums do not depend on who finishes first."""
    while len(parts) > most:
        parts = [combine(*parts[start : start + FAN_IN]) for start in range(0, len(parts), FAN_IN)]
    return parts


def with_notices(function: Callable[..., Any], *arguments: Any) -> tuple[Any, list[str]]:
    """For a task: its result, and the notices that the client should give for it."""
    with warnings.catch_warnings(record=True, action="always", category=RulewoodWarning) as caught:
        result = function(*arguments)
    return result, [str(warning.message) for warning in caught or () if warning.category is RulewoodWarning]


def announced(result: Any, notices: list[str]) -> Any:
    """The client's side of ``with_notices``."""
    for message in notices:
        notice(message)
    return result


def fold_map(function: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
    """Like ``map``, on the current client's workers. ``function``, with any table that it holds, is sent only once."""
    with connected() as client:
        worker_threads(client)
        held = client.submit(lambda: function, pure=False)
        futures = [client.submit(operator.call, held, job, pure=False) for job in jobs]
        for future in futures:
            yield future.result()
