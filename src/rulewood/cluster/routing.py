"""Sends a shard's rows down a tree that is still growing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewood.cluster.shards import Block, Shard
from rulewood.learn.ensembles.histograms import Cells
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.kernel import inline, kernel

ROUTE = np.dtype(
    [
        ("right", np.int64, 4),  # The set of bins that take branch 1.
        ("column", np.int32),
        ("child", np.int32),  # The first one; 0 in a leaf.
        ("n_branches", np.int32),  # 0, unless each level has a branch. Then a missing value takes ``missing``.
        ("missing", np.int32),
    ]
)
_MOVING = 512
_MOST_TABLED_NODES = 2048
_MOST_TABLED_STEPS = 12


class Router:
    """A small tree becomes a table from node and bin to the next node, through which all rows step in lockstep."""

    def __init__(self, routes: Any) -> None:
        self.routes, self.moving, self.n_steps = routes.copy(), np.empty(_MOVING, np.int32), np.inf
        if len(routes) <= _MOST_TABLED_NODES:
            self.table, self.columns = np.empty(256 * len(routes), np.uint16), routes["column"].copy()
            self.n_steps = _fill_table(self.routes, np.zeros(len(routes), np.int32), self.table)

    def leaves(self, shard: Shard, block: Block, weights: Floats, out: Ints) -> Ints:
        """The node at which each of a block's rows stops; ``len(routes)`` for a row of weight zero."""
        out = out[: len(weights)]
        if self.n_steps <= _MOST_TABLED_STEPS:
            _step(shard.cells, self.table, self.columns, int(self.n_steps), block.rows.start, weights, out)
        else:
            _descend(shard.cells, self.routes, block.rows.start, weights, self.moving, out)
        return out


@inline
def branch_for(route: Any, code: int) -> int:
    if route.n_branches:
        return int(code - 1 if code else route.missing)
    return int(route.right[code >> 6] >> (code & 63) & 1)


@kernel
def _descend(cells: Cells, routes: Any, first_row: int, weights: Floats, moving: Ints, node_of: Ints) -> None:
    by_row, stride = cells.by_row[first_row * cells.n_bins.size :], cells.n_bins.size
    for start in range(0, weights.size, moving.size):
        n_moving = 0
        for row in range(start, min(start + moving.size, weights.size)):
            moving[n_moving], node_of[row] = row, 0 if weights[row] > 0 else routes.size
            n_moving += weights[row] > 0
        n_moving *= routes[0].child != 0
        while n_moving:  # The rows take one step each in turn, so that their loads overlap.
            kept = 0
            for slot in range(n_moving):
                row = moving[slot]
                route = routes[node_of[row]]
                node = route.child + branch_for(route, by_row[row * stride + route.column])
                node_of[row], moving[kept] = node, row
                kept += routes[node].child != 0
            n_moving = kept


@kernel
def _fill_table(routes: Any, depths: Ints, table: NDArray[np.uint16]) -> int:
    """A leaf leads to itself. Returns the tree's depth."""
    deepest = 0
    for node in range(routes.size):
        route, deepest = routes[node], max(deepest, depths[node])
        for branch in range(max(2, route.n_branches) if route.child else 0):
            depths[route.child + branch] = depths[node] + 1
        for code in range(256):
            table[256 * node + code] = route.child + branch_for(route, code) if route.child else node
    return deepest


@kernel
def _step(
    cells: Cells, table: NDArray[np.uint16], columns: Ints, n_steps: int, first_row: int, weights: Floats, node_of: Ints
) -> None:
    stride, size = cells.n_bins.size, 256
    for start in range(0, weights.size, size):
        by_row, nodes = cells.by_row[(first_row + start) * stride :], node_of[start : start + size]
        for row in range(nodes.size):
            nodes[row] = table[by_row[row * stride + columns[0]]] if n_steps else 0
        for _ in range(1, n_steps):
            for row in range(nodes.size):
                nodes[row] = table[256 * nodes[row] + by_row[row * stride + columns[nodes[row]]]]
    for row in range(weights.size):
        node_of[row] = node_of[row] if weights[row] > 0 else columns.size
