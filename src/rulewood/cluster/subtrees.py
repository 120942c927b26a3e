"""The end of a deep tree, as in PLANET: once a node's rows fit on one worker, they go there and it grows the rest.

Far down a tree, histograms would be larger than the rows that they count, and each level would cost a pass.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.cluster.growing import Draft
from rulewood.cluster.recipes import Weigh
from rulewood.cluster.routing import Router
from rulewood.cluster.shards import Shard, Shards, as_kernel_array, for_kernels
from rulewood.learn.ensembles.histograms import Cells
from rulewood.runtime.arrays import Bytes, Floats, Ints
from rulewood.table.binning import MAX_BINS, Binned, Bins
from rulewood.table.dataset import Dataset


class NodeRows(NamedTuple):
    codes: Bytes
    """Shape (n_rows, n_columns)."""
    y: NDArray[Any]
    weights: Floats
    node: Ints

    @classmethod
    def of(cls, shard: Shard, weights: Floats, node: Ints) -> "NodeRows":
        return cls(shard.codes, shard.y, weights, node)

    @classmethod
    def joined(cls, pieces: Sequence["NodeRows"]) -> "NodeRows":
        return cls._make(map(np.concatenate, zip(*pieces, strict=True)))

    def take(self, rows: NDArray[Any]) -> "NodeRows":
        return NodeRows(self.codes.take(rows, axis=0), self.y[rows], self.weights[rows], self.node[rows])

    def over_bins(self, outline: Dataset, bins: Bins) -> Dataset:
        """For the in-memory ensembles, which read only a table's bins."""
        bins, by_column = for_kernels(bins), np.ascontiguousarray(self.codes.T)
        cells = Cells(
            as_kernel_array(self.codes.ravel()), by_column.ravel(), bins.n_bins, bins.is_category, len(self.y)
        )
        data = self.with_values(outline, np.broadcast_to(np.nan, by_column.shape))
        data.shared.update({"cells": cells, ("binned", MAX_BINS): Binned(bins, by_column)})
        return data

    def with_values(self, outline: Dataset, values: Floats) -> Dataset:
        y, weights = self.y.astype(outline.y.dtype), as_kernel_array(self.weights)
        return Dataset(outline.schema, values, y, weights, {"usable": outline.usable_columns.copy()})


def grow_subtrees(shards: Shards, drafts: Sequence[Draft], states: Sequence[Any] | None = None) -> None:
    """Fill each draft's ``subtrees``. Only a few trees' rows are under way at a time."""
    under_way: list[tuple[Draft, list[Any]]] = []

    def collect() -> None:
        draft, futures = under_way.pop(0)
        for found in shards.gather(futures):
            draft.subtrees.update(found)

    for draft in drafts:
        if len(nodes := draft.handed_over):
            sizes = draft.size(nodes) / (draft.most_rows_handed_over / 2)
            parcels = np.unique((np.cumsum(sizes) - sizes / 2) // 1, return_inverse=True)[1]  # Each is one task.
            parcel_of = np.full(draft.n_nodes + 1, -1, np.int32)
            parcel_of[nodes] = parcels
            split = partial(_parcelled, draft.recipe.weigh, draft.routes[: draft.n_nodes], parcel_of)
            join = partial(_grown, draft.subtree_grower(), draft.depth[: draft.n_nodes])
            under_way.append((draft, shards.exchange(split, int(parcels[-1]) + 1, join, states)))
        while sum(len(futures) for _, futures in under_way) > 2 * shards.n_threads:
            collect()
    while under_way:
        collect()


def _parcelled(weigh: Weigh, routes: Any, parcel_of: Ints, shard: Shard, state: Any) -> list[NodeRows]:
    router, weights, node = Router(routes), np.empty(len(shard.y)), np.empty(len(shard.y), np.int32)
    for block in shard.blocks():
        weights[block.rows] = weigh(block, state)
        router.leaves(shard, block, weights[block.rows], node[block.rows])
    rows, parcels = NodeRows.of(shard, weights, node), parcel_of[node]
    return [rows.take(np.flatnonzero(parcels == parcel)) for parcel in range(parcel_of.max() + 1)]


def _grown(grow: Callable[[NodeRows, int, int], Any], depths: Ints, *pieces: NodeRows) -> dict[int, Any]:
    rows = NodeRows.joined(pieces)
    nodes = np.flatnonzero(np.bincount(rows.node)).tolist()
    return {
        node: grow(rows if len(nodes) == 1 else rows.take(np.flatnonzero(rows.node == node)), node, int(depths[node]))
        for node in nodes
    }
