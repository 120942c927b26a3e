"""The depth-first grower's passes over the rows of a node, which a crew of threads can share.

Each thread takes a stretch of the node's rows. Sums are integers and rows keep their order, so the number of threads
leaves no trace in the tree.
"""

from typing import Any, NamedTuple

import numpy as np

from rulewood.learn.ensembles.histograms import (
    RUN,
    Cells,
    Units,
    mass_of,
    partition,
    tally_classes,
    tally_group,
    tally_run,
)
from rulewood.learn.ensembles.split_search import Record
from rulewood.runtime.arrays import Bytes, Floats, Ints, Longs
from rulewood.runtime.crew import await_own_task, await_tasks, finish_task, post_tasks, take_task
from rulewood.runtime.instructions import keep_apart
from rulewood.runtime.kernel import inline, kernel

ENROL, TALLY, DIVIDE, LABEL = range(4)
JOB = np.dtype(
    [
        *((name, np.int64) for name in ("phase", "start", "stop")),
        *((name, np.int64) for name in ("classifies", "by_class", "count_bits")),  # To enrol.
        *((name, np.float64) for name in ("weight_unit", "gradient_unit")),
        *((name, np.int64) for name in ("first", "until", "width")),  # To tally ``columns[first:until]``.
        ("column", np.int64),  # To divide.
        ("right", np.int64, 4),
        ("leaf", np.int64),  # To label.
    ]
)
OUTCOME = np.dtype([(name, np.int64) for name in ("start", "middle", "stop", "gradient", "mass")])
"""Of one thread's stretch. The rows before ``middle`` have weight, or go left."""
_TASKS_BETWEEN_CHECKPOINTS = 500


class Room(NamedTuple):
    """The arrays that a tree is grown in."""

    targets: Floats
    weights: Floats
    stats: Longs
    rows: Ints
    spare: Ints
    leaf_of: Ints
    columns: Ints
    directions: Ints
    group: int
    histogram: Longs
    seen: Bytes
    lanes: Ints
    totals: Longs
    shard_histograms: Longs
    outcomes: Any
    job: Record
    board: Longs


@inline
def tally_by_pair(cells: Cells, room: Room, rows: Ints, columns: Ints, _: int, histogram: Longs) -> None:
    if room.group == RUN:
        tally_run(cells.by_row[columns[0] :], cells.n_bins.size, room.stats, rows, columns.size, histogram)
    else:
        tally_group(cells.by_row, cells.n_bins.size, room.stats, rows, columns, histogram)


@inline
def tally_by_class(cells: Cells, room: Room, rows: Ints, columns: Ints, width: int, histogram: Longs) -> None:
    tally_classes(cells, room.stats, rows, columns, room.lanes, width, histogram)


@inline
def label_rows(rows: Ints, leaf: int, leaf_of: Ints) -> None:
    for place in range(rows.size):
        leaf_of[rows[place]] = leaf


@inline
def _enrol(room: Room, outcome: Record) -> None:
    """Fill in the rows' stats, and list and total those that have weight."""
    job, start, stop = room.job, outcome.start, outcome.stop
    targets, weights, stats = room.targets[start:stop], room.weights[start:stop], room.stats[2 * start :]
    units, classifies, by_class = (
        Units(job.count_bits, job.weight_unit, job.gradient_unit),
        job.classifies,
        job.by_class,
    )
    rows, size, gradient, mass = room.rows[start:], 0, 0, 0
    for row in range(targets.size):
        is_drawn = weights[row] > 0
        second = mass_of(weights[row], units) * is_drawn
        first = int(targets[row] if classifies else targets[row] * weights[row] * (1 / units.gradient))
        first *= second >> units.count_bits if classifies and not by_class else 1
        stats[2 * row], stats[2 * row + 1], rows[size] = first, second, start + row
        size, gradient, mass = size + is_drawn, gradient + first, mass + second
    outcome.middle, outcome.gradient, outcome.mass = start + size, gradient, mass


@kernel
def _copy(source: Ints, target: Ints) -> None:
    for place in range(source.size):
        target[place] = source[place]


@kernel
def join_stretches(outcomes: Any, rows: Ints, spare: Ints) -> int:
    """Close up the stretches' first parts, and return where they end. Their rests follow, from ``spare``."""
    middle = outcomes[0].middle
    for task in range(1, outcomes.size):
        part = rows[outcomes[task].start : outcomes[task].middle]
        if middle < outcomes[task].start:
            _copy(part, rows[middle:])
        middle += part.size
    end = middle
    for task in range(outcomes.size - 1):  # The last stretch's rest is already in place.
        start, size = outcomes[task].start, outcomes[task].stop - outcomes[task].middle
        _copy(spare[start : start + size], rows[end:])
        end += size
    return int(middle)


def passes_using(tally):  # type: ignore[no-untyped-def]
    """For one kind of histogram: the leader's kernel, which runs one pass of ``room.job``, and the helpers'."""

    @kernel
    def work(cells: Cells, room: Room, task: int) -> None:
        keep_apart()
        job, outcome, n_tasks = room.job, room.outcomes[task], room.outcomes.size
        start = job.start + (job.stop - job.start) * task // n_tasks
        stop = job.start + (job.stop - job.start) * (task + 1) // n_tasks
        rows, outcome.start, outcome.stop = room.rows[start:stop], start, stop
        if job.phase == ENROL:
            _enrol(room, outcome)
        elif job.phase == TALLY:
            tally(cells, room, rows, room.columns[job.first : job.until], job.width, room.shard_histograms[task])
        elif job.phase == DIVIDE:
            outcome.middle = start + partition(cells, job.column, job.right[:], rows, room.spare[start:])
        else:
            label_rows(rows, job.leaf, room.leaf_of)

    @kernel
    def share(cells: Cells, room: Room) -> None:
        post_tasks(room.board)
        for task in range(room.outcomes.size):
            if take_task(room.board, task):
                work(cells, room, task)
                finish_task(room.board, task)
        await_tasks(room.board)

    @kernel
    def serve(cells: Cells, room: Room, task: int) -> bool:
        for _ in range(_TASKS_BETWEEN_CHECKPOINTS):
            if not await_own_task(room.board, task):
                return False
            work(cells, room, task)
            finish_task(room.board, task)
        return True

    return share, serve
