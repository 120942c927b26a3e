"""A worker's part in one level: send a shard's rows down the tree so far, and tally those in the nodes asked for.

Nothing is kept from level to level, so a task that is run again elsewhere needs only its shard.
"""

import threading
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from rulewood.cluster.routing import Router
from rulewood.cluster.shards import BLOCK, Block, Shard, for_kernels
from rulewood.learn.ensembles.histograms import GROUP, RUN, SPACING, Cells, tally_classes, tally_group, tally_run
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.kernel import inline, kernel

COLUMN_MASK = 2**24 - 1
_CACHED_BYTES = 2**22
_local = threading.local()


class Histograms(NamedTuple):
    """The bins that hold rows. Deep in a tree these are few, so they are listed, not laid out in full."""

    keys: Longs
    """``node << 32 | column << 8 | bin``, rising."""
    sums: Longs
    """Shape (n_keys, width), as in a pair or a class histogram."""

    def __add__(self, other: "Histograms") -> "Histograms":  # type: ignore[override]
        if np.array_equal(self.keys, other.keys):
            return Histograms(self.keys, self.sums + other.sums)
        merged = _room(len(self.keys) + len(other.keys), self.sums.shape[1])
        return merged.part(0, _merge(for_kernels(self), for_kernels(other), merged))

    def part(self, start: int, stop: int) -> "Histograms":
        return Histograms(self.keys[start:stop], self.sums[start:stop])


def _room(size: int, width: int) -> Histograms:
    return Histograms(np.empty(size, np.int64), np.empty((size, width), np.int64))


@kernel
def _merge(one: Histograms, other: Histograms, out: Histograms) -> int:
    first = second = size = 0
    while first < one.keys.size or second < other.keys.size:
        key = one.keys[first] if first < one.keys.size else 2**63 - 1
        other_key = other.keys[second] if second < other.keys.size else 2**63 - 1
        for lane in range(out.sums.shape[1]):
            amount = one.sums[first, lane] if key <= other_key else 0
            out.sums[size, lane] = amount + (other.sums[second, lane] if other_key <= key else 0)
        out.keys[size] = min(key, other_key)
        first, second, size = first + (key <= other_key), second + (other_key <= key), size + 1
    return size


@dataclass(frozen=True, eq=False)
class Replies:
    """One for each tree. They add up tree by tree."""

    items: list[Any]

    def __add__(self, other: "Replies") -> "Replies":
        return Replies([mine + theirs for mine, theirs in zip(self.items, other.items, strict=True)])

    def __sizeof__(self) -> int:
        return sum(array.nbytes for item in self.items for array in item)


class Recipe(Protocol):
    """What one tree learns from."""

    @property
    def width(self) -> int: ...
    @property
    def by_class(self) -> bool: ...
    def fill(self, block: Block, state: Any, stats: Longs) -> Floats:
        """Fill the block's ``stats``, and return its weights, which are zero for the rows that are left out."""


class Ask(NamedTuple):
    recipe: Recipe
    routes: Any
    nodes: Ints
    """Rising. Node ``nodes[i]`` is tallied in ``columns[first[i] : first[i] + n_columns[i]]``, which rise too."""
    first: Ints
    n_columns: Ints
    columns: Ints


class _Asked(NamedTuple):
    """An ``Ask`` as the kernels take it."""

    nodes: Ints
    first: Ints
    n_columns: Ints
    columns: Ints
    lanes: Ints
    """Each class's place in a bin; none in a pair histogram."""


def _scratch(n_rows: int) -> tuple[Longs, Ints, Ints, Ints]:
    """Kept by each thread: fresh pages would cost as much as the tally itself."""
    if getattr(_local, "n_rows", 0) < n_rows:
        _local.n_rows, _local.arrays = n_rows, (np.empty(2 * n_rows, np.int64), *np.empty((3, n_rows + 1), np.int32))
    return _local.arrays


def tally(asks: list[Ask], shard: Shard, state: Any) -> Replies:
    return Replies([_tally_tree(ask, shard, state) for ask in asks])


def _tally_tree(ask: Ask, shard: Shard, state: Any) -> Histograms:
    """While all the nodes' histograms fit in the cache, each block is tallied as soon as it is routed. Otherwise the
    whole shard is routed first, and the nodes take turns with one histogram."""
    recipe, router, stride = ask.recipe, Router(ask.routes), shard.cells.n_bins.size
    asked = for_kernels(_Asked._make([*ask[2:], np.arange(recipe.width * recipe.by_class, dtype=np.int32)]))
    places = int(asked.n_columns.max()) * SPACING * recipe.width
    by_block = 8 * places * len(asked.nodes) <= _CACHED_BYTES
    histograms = np.zeros((len(asked.nodes) if by_block else 1, places), np.int64)
    stats, listed, slots, rows = _scratch(BLOCK if by_block else len(shard.y))
    slot_of, node_of = np.full(len(ask.routes) + 1, -1, np.int32), np.empty(BLOCK, np.int32)
    slot_of[asked.nodes], rows = np.arange(len(asked.nodes)), listed if len(asked.nodes) == 1 else rows
    out = _room(int(asked.n_columns.sum()) * min(256, len(shard.y)), recipe.width)
    ends, first_row, n_listed, size = np.empty(len(asked.nodes), np.int64), 0, 0, 0
    for block in shard.blocks():
        start, is_last = block.rows.start - first_row, block.rows.stop == len(shard.y)
        weights = recipe.fill(block, state, stats[2 * start : 2 * (start + len(block.y))])
        found = router.leaves(shard, block, weights, node_of)
        n_listed = _list_rows(found, slot_of, start, n_listed, listed, slots)
        if by_block or is_last:
            _group_rows(listed[:n_listed], slots, ends, rows)
            cells = shard.cells._replace(by_row=shard.cells.by_row[first_row * stride :])
            size = _tally_nodes(cells, stats, rows, ends, asked, histograms, is_last, out)
            first_row, n_listed = block.rows.stop, 0
    return out.part(0, size)


@kernel
def _list_rows(node_of: Ints, slot_of: Ints, first_row: int, size: int, listed: Ints, slots: Ints) -> int:
    for row in range(node_of.size):
        slot = slot_of[node_of[row]]
        listed[size], slots[size] = first_row + row, slot
        size += slot >= 0
    return size


@kernel
def _group_rows(listed: Ints, slots: Ints, ends: Longs, rows: Ints) -> None:
    if ends.size == 1:
        ends[0] = listed.size
        return
    for slot in range(ends.size):
        ends[slot] = 0
    for place in range(listed.size):
        ends[slots[place]] += 1
    start = 0
    for slot in range(ends.size):
        ends[slot], start = start, start + ends[slot]
    for place in range(listed.size):
        rows[ends[slots[place]]] = listed[place]
        ends[slots[place]] += 1


@kernel
def _tally_nodes(
    cells: Cells,
    stats: Longs,
    all_rows: Ints,
    ends: Longs,
    asked: _Asked,
    histograms: Longs,
    is_last: bool,
    out: Histograms,
) -> int:
    """Add each node's rows to its histogram. After the last rows, list the bins in ``out`` and return their number."""
    size, stride, width, lanes = 0, cells.n_bins.size, out.sums.shape[1], asked.lanes
    for slot in range(asked.nodes.size):
        rows = all_rows[ends[slot - 1] if slot else 0 : ends[slot]]
        tried = asked.columns[asked.first[slot] : asked.first[slot] + asked.n_columns[slot]]
        in_runs = tried.size == stride and not lanes.size
        step = max(1, min(GROUP, 1024 // width)) if histograms.shape[0] > 1 or not in_runs else RUN
        for start in range(0, tried.size, step):
            columns = tried[start : start + step]
            histogram = histograms[min(slot, histograms.shape[0] - 1), start * SPACING * width :]
            if lanes.size:
                tally_classes(cells, stats, rows, columns, lanes, width, histogram)
            elif in_runs:
                tally_run(cells.by_row[start:], stride, stats, rows, columns.size, histogram)
            else:
                tally_group(cells.by_row, stride, stats, rows, columns, histogram)
            if is_last:
                size = _list_bins(cells, asked.nodes[slot], columns, histogram, size, out)
    return size


@inline
def _list_bins(cells: Cells, node: int, columns: Ints, histogram: Longs, size: int, out: Histograms) -> int:
    """Move the bins that hold rows to ``out``, which leaves the histogram empty."""
    width = out.sums.shape[1]
    for place in range(columns.size):
        for code in range(cells.n_bins[columns[place]]):
            cell, bits = (SPACING * place + code) * width, 0
            for lane in range(width):
                bits |= histogram[cell + lane]
            if bits:
                out.keys[size] = int(np.int64(node)) << 32 | int(np.int64(columns[place])) << 8 | code
                for lane in range(width):
                    out.sums[size, lane], histogram[cell + lane] = histogram[cell + lane], 0
                size += 1
    return size
