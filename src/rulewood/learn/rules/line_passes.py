"""A partial tree's passes over the columns of a node, which a crew of threads can share.

Each thread takes every n-th column, and no result depends on another column's, so threads leave no trace in the tree.
"""

from typing import Any, NamedTuple

import numpy as np

from rulewood.learn.trees.gain_splits import measure_gain
from rulewood.learn.trees.partition import part_line
from rulewood.learn.trees.state import ROW, Arena, Settings, Table, Work, new_work
from rulewood.runtime.arrays import Longs
from rulewood.runtime.crew import await_own_task, await_tasks, finish_task, post_tasks, take_task
from rulewood.runtime.instructions import keep_apart
from rulewood.runtime.kernel import inline, kernel

REFILL, MEASURE, DIVIDE = range(3)
_CELLS_WORTH_SHARING = 4_000
_TASKS_BETWEEN_CHECKPOINTS = 100


class Room(NamedTuple):
    """What the threads have in common."""

    table: Table
    settings: Settings
    source: Longs
    """The lines of the rows that are waiting. The arena gets a copy, since growing a tree reorders it."""
    arena: Arena
    frames: Any
    job: Longs
    """Its kind, start and stop, then two more numbers: a tally's width, or the range of the children's frames."""
    board: Longs
    n_tasks: int


def helpers_work(table: Table, work: Work) -> Work:
    """Scratch of its own, but the leader's description of the node, and its results."""
    shared = {name: getattr(work, name) for name in ("cells", "move", "total", "gain", "ratio", "place")}
    # The margins keep two threads' small arrays out of one cache line.
    padded = {name: np.empty(len(work.left) + 32)[16:-16] for name in ("known", "left", "term", "scale")}
    return new_work(table)._replace(**shared, **padded)


@kernel
def share(room: Room, work: Work, kind: int, start: int, stop: int, first: int, last: int) -> None:
    keep_apart()
    job = room.job
    job[0], job[1], job[2], job[3], job[4] = kind, start, stop, first, last
    is_shared = room.n_tasks > 1 and (stop - start) * room.table.columns.size >= _CELLS_WORTH_SHARING
    if is_shared:
        post_tasks(room.board)
    for task in range(room.n_tasks):
        if not is_shared or take_task(room.board, task):
            _do(room, work, task)
            finish_task(room.board, task)
    await_tasks(room.board)


@kernel
def serve(room: Room, work: Work, task: int) -> bool:
    for _ in range(_TASKS_BETWEEN_CHECKPOINTS):
        if not await_own_task(room.board, task):
            return False
        _do(room, work, task)
        finish_task(room.board, task)
    return True


@inline
def _do(room: Room, work: Work, task: int) -> None:
    job, table, lines = room.job, room.table, room.arena.lines
    kind, start, stop = job[0], job[1], job[2]
    for place in range(task, table.columns.size, room.n_tasks):
        column = table.columns[place]
        line = table.line_of[column]
        if kind == MEASURE:
            measure_gain(table, room.settings, room.arena, start, stop, work, column, job[3])
        elif line >= 0 and kind == DIVIDE:
            part_line(lines[line], start, stop, room.frames[job[3] : job[4]], work)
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
