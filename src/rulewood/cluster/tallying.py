"""A worker's part in one level: send a shard's rows down the tree so far, and tally those in the nodes asked for.

Nothing is kept from level to level, so a task that is run again elsewhere needs only its shard.
"""

import threading
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from rulewood.cluster.routing import Router
from rulewood.cluster.shards import BLOCK, Block, Shard
from rulewood.learn.ensembles.histograms import GROUP, RUN, SPACING, Cells, tally_classes, tally_group, tally_run
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.kernel import inline, kernel

COLUMN_MASK = 2**24 - 1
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
        return merged.part(0, _merge(self.writable(), other.writable(), merged))

    def part(self, start: int, stop: int) -> "Histograms":
        return Histograms(self.keys[start:stop], self.sums[start:stop])

    def writable(self) -> "Histograms":
        """What comes off the wire may be read-only or unaligned, and would make kernels compile again."""
        return Histograms(*(np.require(array, requirements=["C", "W", "A"]) for array in self))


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


def _scratch(n_rows: int) -> tuple[Longs, Ints, Ints, Ints]:
    """Kept by each thread: fresh pages would cost as much as the tally itself."""
    if getattr(_local, "n_rows", 0) < n_rows:
        _local.n_rows, _local.arrays = n_rows, (np.empty(2 * n_rows, np.int64), *np.empty((3, n_rows + 1), np.int32))
    return _local.arrays


def tally(asks: list[Ask], shard: Shard, state: Any) -> Replies:
    return Replies([_tally_tree(ask, shard, state) for ask in asks])


def _tally_tree(ask: Ask, shard: Shard, state: Any) -> Histograms:
    recipe, router = ask.recipe, Router(ask.routes)
    nodes, first, count, columns = (array.copy() for array in ask[2:])
    stats, listed, slots, rows = _scratch(len(shard.y))
    slot_of, ends, n_listed = np.full(len(ask.routes) + 1, -1, np.int32), np.zeros(len(nodes), np.int64), 0
    slot_of[nodes], node_of = np.arange(len(nodes)), np.empty(BLOCK, np.int32)
    for block in shard.blocks():
        weights = recipe.fill(block, state, stats[2 * block.rows.start : 2 * block.rows.stop])
        found = router.leaves(shard, block, weights, node_of[: len(weights)])
        n_listed = _list_rows(found, slot_of, block.rows.start, n_listed, listed, slots)
    rows = listed if len(nodes) == 1 else rows
    _group_rows(listed[:n_listed], slots, ends, rows)
    out = _room(int((np.minimum(np.diff(ends, prepend=0), 256) * count).sum()), recipe.width)
    group = max(1, min(GROUP, 1024 // recipe.width))
    lanes = np.arange(recipe.width * recipe.by_class, dtype=np.int32)
    histogram = np.zeros((group if recipe.by_class else RUN) * SPACING * recipe.width, np.int64)
    size = _tally_nodes(shard.cells, stats, rows, ends, nodes, first, count, columns, group, lanes, histogram, out)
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
    nodes: Ints,
    first: Ints,
    count: Ints,
    all_columns: Ints,
    group: int,
    lanes: Ints,
    histogram: Longs,
    out: Histograms,
) -> int:
    size, stride = 0, cells.n_bins.size
    for slot in range(nodes.size):
        rows = all_rows[ends[slot - 1] if slot else 0 : ends[slot]]
        step = RUN if count[slot] == stride and not lanes.size else group
        for start in range(0, count[slot] if rows.size else 0, step):
            columns = all_columns[first[slot] + start : first[slot] + min(start + step, count[slot])]
            if lanes.size:
                tally_classes(cells, stats, rows, columns, lanes, lanes.size, histogram)
            elif step == RUN:
                tally_run(cells.by_row[start:], stride, stats, rows, columns.size, histogram)
            else:
                tally_group(cells.by_row, stride, stats, rows, columns, histogram)
            size = _list_bins(cells, nodes[slot], columns, histogram, size, out)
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
