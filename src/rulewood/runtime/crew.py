"""Threads that share work too finely for Python to hand out: microseconds at a time, inside a kernel.

The leader posts one task for each thread on a board. A helper waits for its own task, and the leader takes back any
that has not been started. So the leader never waits for a helper that has no core, and can do everything alone.
"""

import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from rulewood.runtime.arrays import Longs
from rulewood.runtime.instructions import acquire, exchange, give_way
from rulewood.runtime.kernel import inline
from rulewood.runtime.threads import checkpoint, parallel_map

R = TypeVar("R")

_DONE, _POSTED, _TAKEN, _CLOSED = range(4)
_SPACING = 16  # Each task's state has a cache line to itself.
_SPINS = 20_000  # About 10 microseconds.
_PATIENCE = 2_000


def new_board(n_threads: int) -> Longs:
    return np.zeros(n_threads * _SPACING, dtype=np.int64)


def with_crew(lead: Callable[[], R], serve: Callable[[int], bool], board: Longs) -> R:
    """Run ``lead``, while each helper calls ``serve(task)`` again and again, which says if it is kept busy."""
    board[:] = _DONE

    def act(task: int) -> R | None:
        if task == 0:
            try:
                return lead()
            finally:
                board[:] = _CLOSED
        while board[0] != _CLOSED:
            checkpoint()
            if not serve(task) and board[0] != _CLOSED:
                time.sleep(1e-4)
        return None

    n_threads = len(board) // _SPACING
    return parallel_map(act, range(n_threads), n_threads)[0]  # type: ignore[return-value]


@inline
def post_tasks(board: Longs) -> None:
    for place in range(0, board.size, _SPACING):
        exchange(board, place, _DONE, _POSTED if place else _TAKEN)


@inline
def take_task(board: Longs, task: int) -> bool:
    """For the leader: whether this task is its own to do."""
    return task == 0 or exchange(board, task * _SPACING, _POSTED, _TAKEN)


@inline
def finish_task(board: Longs, task: int) -> None:
    exchange(board, task * _SPACING, _TAKEN, _DONE)


@inline
def await_tasks(board: Longs) -> None:
    for place in range(0, board.size, _SPACING):
        spins = 0
        while acquire(board, place) == _TAKEN:
            spins += 1
            if spins > 10 * _SPINS:
                give_way()


@inline
def await_own_task(board: Longs, task: int) -> bool:
    """For a helper: take its task when it is posted. False if the work is over, or none comes for a while."""
    for spins in range(_SPINS + _PATIENCE):
        state = acquire(board, task * _SPACING)
        if state == _CLOSED:
            return False
        if state == _POSTED and exchange(board, task * _SPACING, _POSTED, _TAKEN):
            return True
        if spins > _SPINS:
            give_way()
    return False
