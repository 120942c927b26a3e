"""Grows one tree of gradient boosting, always splitting the leaf that gains most, on a crew of threads.

Each thread owns a shard of the rows and a range of the columns. Of two siblings only the one with fewer rows is
tallied; the other's histogram is their parent's less that. A large node is tallied shard by shard and then merged; a
smaller one straight into each thread's range of columns. A node with fewer rows than bins keeps no histogram: only
the columns that it tries are tallied, a few at a time.
"""

from typing import Any, NamedTuple

import numpy as np

from rulewood.learn.ensembles.draws import shuffle_part, uniform
from rulewood.learn.ensembles.group_search import FEW_ROWS, mark_seen, search_pairs
from rulewood.learn.ensembles.histograms import GROUP, SPACING, Cells, merge_shards, partition, tally_group, tally_pairs
from rulewood.learn.ensembles.losses import ABSOLUTE, Problem, fill_stats
from rulewood.learn.ensembles.split_search import (
    NO_GAIN,
    SPLIT,
    Record,
    can_split,
    leaf_value,
    list_bins,
    new_searches,
    rows_in,
    split_pairs,
)
from rulewood.runtime import crew
from rulewood.runtime.arrays import Bytes, Flags, Floats, Ints, Longs
from rulewood.runtime.crew import await_own_task, await_tasks, finish_task, post_tasks, take_task
from rulewood.runtime.instructions import keep_apart
from rulewood.runtime.kernel import inline, kernel

_JOB = np.dtype(
    [
        *((name, np.int64) for name in ("max_depth", "n_tried", "is_weighted", "score", "seed", "phase", "n_nodes")),
        *((name, np.int64) for name in ("parent", "small", "large", "subtracts", "by_shard", "n_slots")),
        *((name, np.int64) for name in ("is_direct", "most_direct_rows")),
        *((name, np.float64) for name in ("subsample", "learning_rate")),
    ]
)
_BEGIN, _DIVIDE, _SEARCH, _END = range(4)
_NONE = -1
_GROUP = 16
_SPARE_SLOTS = 2  # For siblings whose histograms there is no room to keep.
_POOL_BYTES = 2**29
_DIRECT_ROWS_A_BIN = 2
_LARGEST_STEP = 10.0
_TASKS_BETWEEN_CHECKPOINTS = 5_000


class BoostingRules(NamedTuple):
    learning_rate: float
    max_leaves: int
    max_depth: int | None
    min_rows: int
    l2: float
    n_columns: int
    """How many to try in each node."""
    subsample: float
    directions: Ints
    """For each column, 1 or -1 if the scores must rise or fall with it, otherwise 0."""

    def limits(self) -> dict[str, float]:
        """For ``new_searches``."""
        fixed = {"min_weight": 1e-3, "smoothing": 10, "gaps_follow_rows": 1, "guards_subsets": 1}
        return {"min_rows": self.min_rows, "l2": self.l2, **fixed}


class Workshop(NamedTuple):
    """All that the threads of one grower share."""

    columns: Ints
    """The usable ones."""
    column_ranges: Ints
    shuffled: Ints
    directions: Ints
    is_tried: Flags
    """Shape (2, n_columns): for the small and the large sibling."""
    stats: Longs
    rows: Ints
    spare: Ints
    spans: Longs
    """Shape (n_threads, n_nodes, 5): each node's start and stop in ``rows`` among the rows drawn for this tree, the
    same among the other rows, and its weight."""
    pool: Longs
    shard_histograms: Longs
    groups: Ints
    seen: Bytes
    nodes: Any
    found: Any
    searches: Any
    job: Record
    board: Longs


def new_workshop(cells: Cells, problem: Problem, columns: Ints, rules: BoostingRules, n_threads: int) -> Workshop:
    n_rows, n_columns = cells.n_rows, len(cells.n_bins)
    size = 2 * SPACING * n_columns
    max_leaves = max(1, min(rules.max_leaves, n_rows // rules.min_rows))
    n_slots = _SPARE_SLOTS + min(max_leaves, _POOL_BYTES // (8 * size + 1))
    costs = np.cumsum(np.append(0, cells.n_bins + 100))
    job = np.zeros(1, dtype=_JOB)[0]
    job["max_depth"], job["n_tried"] = rules.max_depth or max_leaves, rules.n_columns
    job["subsample"], job["learning_rate"] = rules.subsample, rules.learning_rate
    # Subtracting costs as much for a column that is not tried, so it pays later when few are.
    job["most_direct_rows"] = _DIRECT_ROWS_A_BIN * int(cells.n_bins.sum()) * n_columns // rules.n_columns**2
    job["is_weighted"] = (problem.weights != 1).any()
    return Workshop(
        columns=columns,
        column_ranges=np.searchsorted(costs, np.linspace(0, costs[-1], n_threads + 1)).astype(np.int32),
        shuffled=np.empty(len(columns), dtype=np.int32),
        directions=rules.directions,
        is_tried=np.tile(np.isin(np.arange(n_columns), columns), (2, 1)),
        stats=np.empty(2 * n_rows, dtype=np.int64),
        rows=np.empty(n_rows, dtype=np.int32),
        spare=np.empty(n_rows, dtype=np.int32),
        spans=np.zeros((n_threads, 2 * max_leaves - 1, 5), dtype=np.int64),
        pool=np.empty((n_slots, size), dtype=np.int64),
        shard_histograms=np.zeros((n_threads, size), dtype=np.int64),
        groups=np.zeros((n_threads, 4 * GROUP), dtype=np.int32),  # Wide enough to lie apart in the cache.
        seen=np.zeros((n_threads, 256 * GROUP), dtype=np.uint8),
        nodes=np.zeros(2 * max_leaves - 1, dtype=SPLIT),
        found=np.zeros((n_threads, 3), dtype=SPLIT),  # The third keeps the threads' records apart in the cache.
        searches=new_searches(n_threads, problem.units, **rules.limits()),
        job=job,
        board=crew.new_board(n_threads),
    )


@kernel
def grow(cells: Cells, problem: Problem, shop: Workshop, score: int, seed: int) -> int:
    """Grow a tree in ``shop.nodes``, add it to one of the scores, and return its number of nodes.

    Under absolute error, adding it is left to the caller, who first sets the leaves to their medians.
    """
    job, nodes = shop.job, shop.nodes
    job.score, job.seed, job.n_nodes, job.n_slots = score, seed, 1, _SPARE_SLOTS
    for place in range(shop.shuffled.size):
        shop.shuffled[place] = shop.columns[place]
    n_drawn = int(cells.n_rows * job.subsample)
    _plan_tally(shop, 0, _NONE, _NONE, n_drawn, n_drawn)
    job.phase = _BEGIN
    while True:
        post_tasks(shop.board)
        for task in range(shop.searches.size):
            if take_task(shop.board, task):
                _work(cells, problem, shop, task)
                finish_task(shop.board, task)
        await_tasks(shop.board)
        if job.phase == _END:
            break
        if job.phase == _BEGIN:
            _open_root(shop)
        if job.phase != _SEARCH and job.small != _NONE:
            _plan_search(shop)
            continue
        if job.phase == _SEARCH:
            _collect(shop)
        _plan_next(shop)
    for node in range(job.n_nodes - 1, -1, -1):
        first, weight = nodes[node].child, 0
        for shard in range(shop.searches.size):
            weight += shop.spans[shard, node, 4]
        nodes[node].weight = nodes[first].weight + nodes[first + 1].weight if first else weight
    return int(job.n_nodes)


@kernel
def serve(cells: Cells, problem: Problem, shop: Workshop, task: int) -> bool:
    """A helper's part in ``grow``."""
    for _ in range(_TASKS_BETWEEN_CHECKPOINTS):
        if not await_own_task(shop.board, task):
            return False
        _work(cells, problem, shop, task)
        finish_task(shop.board, task)
    return True


@inline
def _open(node: Record, gradient: int, mass: int, depth: int, lower: float, upper: float) -> None:
    node.gradient, node.mass, node.depth, node.lower, node.upper = gradient, mass, depth, lower, upper
    node.child, node.gain, node.slot = 0, NO_GAIN, _NONE


@inline
def open_children(parent: Record, left: Record, right: Record, direction: int, search: Record) -> None:
    """Give them their totals, and under a monotonic constraint each its own part of the parent's range."""
    gradient, mass = parent.left_gradient, parent.left_mass
    _open(left, gradient, mass, parent.depth + 1, parent.lower, parent.upper)
    _open(right, parent.gradient - gradient, parent.mass - mass, parent.depth + 1, parent.lower, parent.upper)
    middle = (leaf_value(gradient, mass, parent, search) + leaf_value(right.gradient, right.mass, parent, search)) / 2
    if direction > 0:
        left.upper = right.lower = middle
    elif direction < 0:
        left.lower = right.upper = middle


@kernel
def set_values(nodes: Any, learning_rate: float, search: Record) -> None:
    for node in range(nodes.size):
        value = leaf_value(nodes[node].gradient, nodes[node].mass, nodes[node], search) if node else 0.0
        nodes[node].value = learning_rate * min(max(value, -_LARGEST_STEP), _LARGEST_STEP)


@inline
def _open_root(shop: Workshop) -> None:
    gradient, mass, slot = 0, 0, shop.nodes[0].slot
    for shard in range(shop.searches.size):
        gradient, mass = gradient + shop.found[shard, 0].gradient, mass + shop.found[shard, 0].mass
    _open(shop.nodes[0], gradient, mass, 0, -np.inf, np.inf)
    shop.nodes[0].slot = slot


@inline
def _plan_tally(shop: Workshop, small: int, large: int, parent_slot: int, n_small: int, n_large: int) -> None:
    job, n_threads = shop.job, shop.searches.size
    job.small, job.large, job.subtracts = small, large, parent_slot >= _SPARE_SLOTS
    job.is_direct = n_large <= job.most_direct_rows
    job.by_shard = not job.is_direct and n_threads > 1 and n_small > 1_000 * n_threads + 10 * shop.columns.size
    if job.is_direct:
        shop.nodes[small].slot = _NONE
        return
    has_room = job.n_slots < shop.pool.shape[0]
    shop.nodes[small].slot = job.n_slots if has_room else 0
    job.n_slots += has_room
    if large != _NONE:
        shop.nodes[large].slot = parent_slot if job.subtracts else 1


@inline
def _plan_search(shop: Workshop) -> None:
    job = shop.job
    job.phase = _SEARCH
    for side in range(2 * (job.n_tried < shop.columns.size)):
        shuffle_part(shop.shuffled, 0, job.n_tried, job.seed + 1, (job.n_nodes + side) * job.n_tried)
        for place in range(shop.columns.size):
            shop.is_tried[side, shop.shuffled[place]] = place < job.n_tried


@inline
def _collect(shop: Workshop) -> None:
    for side in range(1 + (shop.job.large != _NONE)):
        node = shop.job.large if side else shop.job.small
        for task in range(shop.searches.size):
            if shop.found[task, side].gain > shop.nodes[node].gain:
                shop.nodes[node] = shop.found[task, side]


@inline
def _plan_next(shop: Workshop) -> None:
    """Split the best leaf, or if there is none, give the leaves their values."""
    job, nodes, search = shop.job, shop.nodes, shop.searches[0]
    best, best_gain = _NONE, 0.0
    for node in range(job.n_nodes if job.n_nodes < nodes.size else 0):
        if not nodes[node].child and nodes[node].gain > best_gain:
            best, best_gain = node, nodes[node].gain
    if best == _NONE:
        job.phase = _END
        set_values(nodes[: job.n_nodes], job.learning_rate, search)
        return
    parent, first = nodes[best], job.n_nodes
    left, right = nodes[first], nodes[first + 1]
    job.phase, job.parent, parent.child, job.n_nodes = _DIVIDE, best, first, first + 2
    open_children(parent, left, right, shop.directions[parent.column], search)
    small = first + (rows_in(right.mass, search) < rows_in(left.mass, search))
    large, job.small = 2 * first + 1 - small, _NONE
    if job.n_nodes < nodes.size and left.depth < job.max_depth and can_split(nodes[large].mass, search):
        n_small, n_large = rows_in(nodes[small].mass, search), rows_in(nodes[large].mass, search)
        _plan_tally(shop, small, large, parent.slot, n_small, n_large)


@kernel
def _work(cells: Cells, problem: Problem, shop: Workshop, task: int) -> None:
    keep_apart()
    job, spans = shop.job, shop.spans[task]
    if job.phase == _SEARCH:
        for side in range(1 + (job.large != _NONE)):
            shop.found[task, side] = shop.nodes[job.large if side else job.small]
            if job.is_direct:
                _search_directly(cells, shop, task, side)
        if not job.is_direct:
            _search_columns(cells, shop, task)
        return
    if job.phase == _END:
        _add_leaves(problem, shop, spans)
        return
    if job.phase == _BEGIN:
        start, stop = cells.n_rows * task // shop.searches.size, cells.n_rows * (task + 1) // shop.searches.size
        fill_stats(problem, job.score, start, stop, shop.stats)
        middle = _draw_rows(problem.weights, shop.stats, job, start, stop, shop.rows, shop.found[task, 0])
        spans[0, 0], spans[0, 1], spans[0, 2], spans[0, 3] = start, middle, middle, stop
    else:
        parent = shop.nodes[job.parent]
        for part in range(0, 4, 2):
            start, stop = spans[job.parent, part], spans[job.parent, part + 1]
            middle = start + partition(cells, parent.column, parent.right[:], shop.rows[start:stop], shop.spare[start:])
            spans[parent.child, part], spans[parent.child, part + 1] = start, middle
            spans[parent.child + 1, part], spans[parent.child + 1, part + 1] = middle, stop
    if job.small != _NONE and job.by_shard:
        rows = shop.rows[spans[job.small, 0] : spans[job.small, 1]]
        tally_pairs(cells, shop.stats, rows, 0, cells.n_bins.size, shop.shard_histograms[task])


@inline
def _draw_rows(weights: Floats, stats: Longs, job: Record, start: int, stop: int, rows: Ints, totals: Record) -> int:
    """Put the rows that this tree learns from first, and total them. The others only follow them down the tree."""
    gradient, mass, front, seed, share = 0, 0, start, job.seed, job.subsample
    if share == 1 and not job.is_weighted:
        for row in range(start, stop):
            rows[row], gradient, mass = row, gradient + stats[2 * row], mass + stats[2 * row + 1]
        front = stop
    for row in range(front, stop):
        is_drawn = (weights[row] > 0) & (uniform(seed, row) < share)
        rows[front], rows[stop - 1 - (row - front)] = row, row
        gradient, mass = gradient + stats[2 * row] * is_drawn, mass + stats[2 * row + 1] * is_drawn
        front += is_drawn
    totals.gradient, totals.mass = gradient, mass
    return front


@inline
def _search_directly(cells: Cells, shop: Workshop, task: int, side: int) -> None:
    search, split, node = shop.searches[task], shop.found[task, side], shop.job.large if side else shop.job.small
    histogram, seen, group = shop.shard_histograms[task], shop.seen[task], shop.groups[task]
    is_small, column, stop = (
        rows_in(split.mass, search) < FEW_ROWS,
        shop.column_ranges[task],
        shop.column_ranges[task + 1],
    )
    while column < stop and can_split(split.mass, search):
        size = 0
        while column < stop and size < GROUP:
            group[size] = column
            size, column = size + shop.is_tried[side, column], column + 1
        for shard in range(shop.searches.size if size else 0):
            rows = shop.rows[shop.spans[shard, node, 0] : shop.spans[shard, node, 1]]
            tally_group(cells.by_row, cells.n_bins.size, shop.stats, rows, group[:size], histogram)
            if is_small:
                mark_seen(cells.by_row, cells.n_bins.size, rows, group[:size], seen)
        search_pairs(cells, histogram, seen, is_small, group[:size], shop.directions, search, split)


@inline
def _search_columns(cells: Cells, shop: Workshop, task: int) -> None:
    job, search, n_sides = shop.job, shop.searches[task], 1 + (shop.job.large != _NONE)
    small, n_shards = shop.pool[shop.found[task, 0].slot], shop.searches.size
    for first in range(shop.column_ranges[task], shop.column_ranges[task + 1], _GROUP):
        stop = min(first + _GROUP, shop.column_ranges[task + 1])  # A group is searched while it is still in the cache.
        for side in range(n_sides):
            node, split = job.large if side else job.small, shop.found[task, side]
            histogram, is_tallied = shop.pool[split.slot], job.subtracts if side else job.by_shard
            for column in range(first, stop):
                start, end = 2 * SPACING * column, 2 * (SPACING * column + cells.n_bins[column])
                if side and is_tallied:
                    _subtract(histogram[start:end], small[start:end])
                else:
                    merge_shards(shop.shard_histograms, n_shards * is_tallied, start, histogram[start:end])
            for shard in range(0 if is_tallied else n_shards):
                rows = shop.rows[shop.spans[shard, node, 0] : shop.spans[shard, node, 1]]
                tally_pairs(cells, shop.stats, rows, first, stop, histogram)
            for column in range(first, stop if can_split(split.mass, search) else first):
                if shop.is_tried[side, column]:
                    n_listed = list_bins(histogram, SPACING * column, cells.n_bins[column], 0, search)
                    is_category, direction = cells.is_category[column], shop.directions[column]
                    split_pairs(histogram, SPACING * column, n_listed, column, is_category, direction, search, split)


@inline
def _subtract(bins: Longs, part: Longs) -> None:
    for place in range(bins.size):
        bins[place] -= part[place]


@inline
def _add_leaves(problem: Problem, shop: Workshop, spans: Longs) -> None:
    scores, per_unit = problem.scores[shop.job.score], 1 / problem.units.weight
    for node in range(shop.job.n_nodes):
        value, weight = shop.nodes[node].value * (problem.loss != ABSOLUTE), 0
        for part in range(0, 0 if shop.nodes[node].child else 4, 2):
            rows = shop.rows[spans[node, part] : spans[node, part + 1]]
            for place in range(rows.size):
                scores[rows[place]] += value
            weight += 0 if shop.job.is_weighted else rows.size * int(per_unit)
            for place in range(rows.size * shop.job.is_weighted):
                weight += int(np.ceil(problem.weights[rows[place]] * per_unit))
        spans[node, 4] = weight
