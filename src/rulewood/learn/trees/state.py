"""The arrays that the exact grower's kernels share.

A node's rows are a stretch of the *arena*. It has one *line* for each ordered column, which lists the rows by rising
value, and a last line that holds their numbers in the table. Stable partitions keep every line sorted.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.runtime.arrays import Flags, Floats, Ints, Longs
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import parallel_ranges
from rulewood.table.dataset import Dataset
from rulewood.table.sorting import NEW_VALUE, ROW_MASK

# An entry of a sorted line is ``rank << 32 | row``. Equal values share a rank, and missing ones have the highest. The
# row is numbered within its node, by its place in the last line, so that what a scan looks up stays in the cache.
ROW = 2**32 - 1
MISSING = (2**31 - 1) << 32

ID3, C45, CART = range(3)
SQUARED_ERROR, GINI, ENTROPY = range(3)

HEAVIEST = -2
"""As a node's missing-value branch: whichever turns out to have the most weight."""

NODE = np.dtype(
    [
        ("low", "f8"),  # The values on either side of a cut.
        ("high", "f8"),
        ("column", "i4"),  # -1 for a leaf.
        ("child", "i4"),
        ("n_branches", "i4"),
        ("missing", "i4"),
        ("first_level", "i4"),  # A subset test lists the levels of the branch that missing values do not take.
        ("n_levels", "i4"),
    ]
)

# A node still to visit. It has the rows from start to stop, and a share of those that its parent spreads.
FRAME = np.dtype(
    [(name, "i8") for name in ("node", "depth", "start", "stop", "spread_start", "spread_stop")] + [("share", "f8")]
)


class Settings(NamedTuple):
    method: int
    criterion: int
    max_depth: int
    min_leaf: float
    min_split: float


def settings_for(method: int, criterion: int, max_depth: int | None, min_leaf: float, min_split: float = 2) -> Settings:
    """Sizes are weights. A ``min_split`` of 2 sets no limit."""
    least = float(min_leaf)
    depth = 2**62 if max_depth is None else int(max_depth)
    return Settings(method, criterion, depth, least, max(2 * least, float(min_split) if min_split > 2 else 0.0))


class Table(NamedTuple):
    values: Floats
    labels: Ints
    targets: Floats
    n_classes: int
    """0 for regression, where ``targets`` stands in for ``labels``."""
    columns: Ints
    line_of: Ints
    """For each column, its line of the arena; -1 for a category."""
    n_levels: Ints
    in_mean: Flags
    """Whether a column's gain counts towards the mean that C4.5 asks of a test."""
    n_log_n: Floats
    """n * lg n for whole counts."""


class Arena(NamedTuple):
    lines: Longs
    weights: Floats
    """Beside the last line: what each row weighs in its node."""


class Work(NamedTuple):
    """One thread's scratch. A *tally* is class weights or, for squared error, a weight and a weighted sum."""

    cells: Floats
    """For each row of the node: its weight, and its class among those present or its weighted target."""
    move: Longs
    """For each row of the node: ``part << 32``, plus its number within that part."""
    spare: Longs
    total: Floats
    known: Floats
    left: Floats
    term: Floats
    scale: Floats
    local_class: Ints
    slot_of: Ints
    """For each level, then for missing, its row of ``tallies``; all -1 between uses."""
    level_of: Ints
    tallies: Floats
    key: Floats
    order: Ints
    cursor: Longs
    branch_weight: Floats
    gain: Floats
    """Each column's gain at the last node searched, or -1 if it had no valid test."""
    ratio: Floats
    place: Longs


class Sapling(NamedTuple):
    """A tree being grown."""

    nodes: NDArray[Any]
    totals: Floats
    """Each node's class weights; for regression its weight, mean and sum of squared errors."""
    levels: Ints
    frames: NDArray[Any]
    used: Longs
    """How many nodes, levels and frames there are."""


N_NODES, N_LEVELS, N_FRAMES = range(3)


def new_table(data: Dataset, total_weight: float, criterion: int) -> Table:
    usable, n_levels = data.usable_columns, data.schema.n_levels
    line_of = np.full(len(n_levels), -1, dtype=np.int32)
    ordered = usable[n_levels[usable] == 0]
    line_of[ordered] = np.arange(len(ordered))
    in_mean = (n_levels == 0) | (n_levels < 0.3 * total_weight - 1e-6)
    counts = np.arange(
        min(int(total_weight), 2 * data.n_rows, 2**18) + 1 if criterion == ENTROPY else 1, dtype=np.float64
    )
    labels, targets = (np.empty(0, np.int32), data.y) if data.schema.is_regression else (data.y, np.empty(0))
    n_log_n = counts * np.log2(np.maximum(counts, 1))
    in_mean |= not in_mean[usable].any()
    return Table(data.values, labels, targets, data.n_classes, usable, line_of, n_levels, in_mean, n_log_n)


def new_work(table: Table) -> Work:
    n_columns, n_rows = table.values.shape
    width, n_slots = max(2, table.n_classes), max(2, int(table.n_levels.max())) + 3
    return Work(
        cells=np.empty((n_rows, 2)),
        move=np.empty(n_rows, np.int64),
        spare=np.empty(n_rows + 1, np.int64),
        **{name: np.empty(width + 1) for name in ("total", "known", "left", "term", "scale")},
        local_class=np.empty(width, np.int32),
        slot_of=np.full(n_slots, -1, np.int32),
        level_of=np.empty(n_slots, np.int32),
        tallies=np.empty((min(n_slots, n_rows), width)),
        key=np.empty(n_slots),
        order=np.empty(n_slots, np.int32),
        cursor=np.empty(n_slots, np.int64),
        branch_weight=np.empty(n_slots),
        gain=np.empty(n_columns),
        ratio=np.empty(n_columns),
        place=np.empty(n_columns, np.int64),
    )


def new_arena(data: Dataset, weights: Floats, room: float, n_jobs: int | None) -> Arena:
    """The root's lines, over the rows that ``weights`` keeps, with ``room`` times their length to grow into."""
    ordered, rows = data.sorted_columns(n_jobs), np.flatnonzero(weights)
    capacity = int(len(rows) * room) + 1
    arena = Arena(np.empty((len(ordered.columns) + 1, capacity), np.int64), np.empty(capacity))
    arena.lines[-1, : len(rows)], arena.weights[: len(rows)] = rows, weights[rows]
    new_row = np.full(data.n_rows, -1, np.int32)
    new_row[rows] = np.arange(len(rows))

    def fill(first: int, last: int) -> None:
        _fill_lines(ordered.order, ordered.n_known, new_row, first, last, arena.lines)

    parallel_ranges(fill, len(ordered.columns), 500_000 // data.n_rows, n_jobs)
    return arena


@kernel
def _fill_lines(order: NDArray[np.uint32], n_known: Ints, new_row: Ints, first: int, last: int, lines: Longs) -> None:
    for line in range(first, last):
        size, rank = 0, 0
        for place in range(order.shape[1]):
            row = new_row[order[line, place] & ROW_MASK]
            rank += (order[line, place] & NEW_VALUE) << 1
            lines[line, size] = (rank if place < n_known[line] else MISSING) | row
            size += row >= 0
