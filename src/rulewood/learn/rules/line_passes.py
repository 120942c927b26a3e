"""A partial tree's passes over the columns of a node, which a crew of threads can share.

Each thread takes every n-th column, and no result depends on another column's, so threads leave no trace in the tree.
"""

from typing import Any, NamedTuple

import numpy as np

from rulewood.learn.trees.gain_splits import measure_gain
from rulewood.learn.trees.partition import part_line
from rulewood.learn.trees.state import N_FRAMES, ROW, Arena, Sapling, Settings, Table, Work, new_work
from rulewood.runtime.arrays import Longs
from rulewood.runtime.crew import await_own_task, await_tasks, finish_task, post_tasks, take_task
from rulewood.runtime.instructions import keep_apart
from rulewood.runtime.kernel import inline, kernel

REFILL, MEASURE, DIVIDE, NOTHING = range(4)
JOB = np.dtype([(name, "i8") for name in ("kind", "node", "start", "stop", "width", "child", "n_done", "n_now")])
"""A pass over a stretch of the arena. ``n_done`` columns are finished, and the threads are to do the next ``n_now``."""
CELLS_A_SLICE = 5_000_000
_CELLS_WORTH_SHARING = 4_000


class Room(NamedTuple):
    """What the threads have in common."""

    table: Table
    settings: Settings
    source: Longs
    """The lines of the rows that are waiting. The arena gets a copy, since growing a tree reorders it."""
    arena: Arena
    sapling: Sapling
    job: Any
    board: Longs
    n_tasks: int


def helpers_work(table: Table, work: Work) -> Work:
    """Scratch of its own, but the leader's description of the node, and its results."""
    shared: dict[str, Any] = {
        name: getattr(work, name) for name in ("cells", "move", "total", "gain", "ratio", "place")
    }
    # The margins keep two threads' small arrays out of one cache line.
    padded: dict[str, Any] = {
        name: np.empty(len(work.left) + 32)[16:-16] for name in ("known", "left", "term", "scale")
    }
    return new_work(table)._replace(**shared, **padded)


@inline
def share(room: Room, work: Work) -> int:
    """Do the job for some more columns, and return how many cells that was."""
    job = room.job
    n_rows = job.stop - job.start
    job.n_now = min(room.table.columns.size - job.n_done, room.n_tasks * (1 + CELLS_A_SLICE // n_rows))
    is_shared = room.n_tasks > 1 and n_rows * job.n_now >= _CELLS_WORTH_SHARING
    if is_shared:
        post_tasks(room.board)
    for task in range(room.n_tasks):
        if not is_shared or take_task(room.board, task):
            _do(room, work, task)
            finish_task(room.board, task)
    await_tasks(room.board)
    job.n_done += job.n_now
    return int(n_rows * job.n_now)


@kernel
def serve(room: Room, work: Work, task: int) -> bool:
    spent = 0
    while spent < CELLS_A_SLICE:
        if not await_own_task(room.board, task):
            return False
        spent += (room.job.stop - room.job.start) * room.job.n_now
        _do(room, work, task)
        finish_task(room.board, task)
    return True


@kernel
def _do(room: Room, work: Work, task: int) -> None:
    keep_apart()
    job, table, lines = room.job, room.table, room.arena.lines
    kind, start, stop = job.kind, job.start, job.stop
    for place in range(job.n_done + task, job.n_done + job.n_now, room.n_tasks):
        column = table.columns[place]
        line = table.line_of[column]
        if kind == MEASURE:
            measure_gain(table, room.settings, room.arena, start, stop, work, column, job.width)
        elif line >= 0 and kind == DIVIDE:
            part_line(lines[line], start, stop, room.sapling.frames[job.child : room.sapling.used[N_FRAMES]], work)
        elif line >= 0:
            _close_up(room.source[line, :stop], work.move, lines[line])


@inline
def _close_up(line: Longs, new_row: Longs, copy: Longs) -> None:
    """Drop the rows whose new number is negative."""
    size = 0
    for place in range(line.size):
        row = new_row[line[place] & ROW]
        line[size] = copy[size] = line[place] & ~ROW | row
        size += row >= 0
