"""Kernels that send rows down trees."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rulewood.models.splits import SPREAD, Splits, branch_of
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.instructions import choose
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import parallel_ranges

if TYPE_CHECKING:
    from rulewood.models.forest import Forest

LEAF = -1
_BLOCK = 256


class Nodes(NamedTuple):
    """A forest's node arrays, as kernels take them."""

    split: Ints
    child: Ints
    weight: Floats


class Reached(NamedTuple):
    """Room for the leaves that one row reaches in one tree, and for its share in each."""

    node: Ints
    share: Floats


def room_to_spread(forest: "Forest") -> Reached:
    size = len(forest.split) + 1 if (forest.splits.missing == SPREAD).any() else 2
    return Reached(np.empty(size, dtype=np.int32), np.empty(size))


def sum_leaves(forest: "Forest", values: Floats, n_jobs: int | None) -> Floats:
    scores = np.empty((values.shape[1], len(forest.bias)))
    scores[:] = forest.bias

    def score(start: int, stop: int) -> None:
        trees = (forest.nodes, forest.splits, forest.roots, forest.first_score, forest.values)
        _add_leaves(*trees, values, start, stop, np.empty((5, _BLOCK), dtype=np.int32), room_to_spread(forest), scores)

    parallel_ranges(score, len(scores), max(_BLOCK, 12_000 // forest.n_trees), n_jobs)
    return scores


@kernel
def _walk_block(nodes: Nodes, splits: Splits, root: int, values: Floats, start: int, size: int, lanes: Ints) -> None:
    """Set ``lanes[0]`` to where each row of a block stops: at a leaf, or at a node where it spreads.

    The rows take one step each in turn. A step is three short loops with no branch on a comparison, so that the
    loads of many rows overlap; as one loop it takes twice as long.
    """
    stops, lane_of, split_of, next_of, spreading = lanes[0], lanes[1], lanes[2], lanes[3], lanes[4]
    for lane in range(size):
        stops[lane], lane_of[lane], split_of[lane], next_of[lane] = root, lane, nodes.split[root], nodes.child[root]
    n_moving = size if nodes.split[root] != LEAF else 0
    while n_moving:
        n_spreading, kept = 0, 0
        for slot in range(n_moving):
            split = split_of[slot]
            value, threshold = values[splits.column[split], start + lane_of[slot]], splits.threshold[split]
            branch = choose(value != value, int(splits.missing[split]), int(value > threshold))
            if (branch == SPREAD) | (threshold != threshold):
                branch = branch_of(splits, split, value)
                if branch == SPREAD:
                    branch, spreading[n_spreading] = stops[lane_of[slot]] - next_of[slot], slot
                    n_spreading += 1
            next_of[slot] += branch
        for slot in range(n_moving):
            stops[lane_of[slot]] = node = next_of[slot]
            split_of[slot], next_of[slot] = nodes.split[node], nodes.child[node]
        for index in range(n_spreading):
            split_of[spreading[index]] = LEAF
        for slot in range(n_moving):
            split = split_of[slot]
            lane_of[kept], split_of[kept], next_of[kept] = lane_of[slot], split, next_of[slot]
            kept += split != LEAF
        n_moving = kept


@kernel
def reach(nodes: Nodes, splits: Splits, node: int, values: Floats, row: int, out: Reached) -> int:
    """List the leaves that a row reaches from ``node``, with its shares in them, and return how many there are."""
    n_leaves, top = 0, out.node.size - 1  # The nodes still to visit are stacked from the far end.
    out.node[top], out.share[top] = node, 1.0
    while top < out.node.size:
        node, share = out.node[top], out.share[top]
        top += 1
        split, first = nodes.split[node], nodes.child[node]
        if split == LEAF:
            out.node[n_leaves], out.share[n_leaves] = node, share
            n_leaves += 1
            continue
        branch = branch_of(splits, split, values[splits.column[split], row])
        if branch != SPREAD:
            top -= 1
            out.node[top], out.share[top] = first + branch, share
            continue
        total = 0.0
        for child in range(first, first + splits.n_branches[split]):
            total += nodes.weight[child]
        for child in range(first + splits.n_branches[split] - 1, first - 1, -1):
            if nodes.weight[child] > 0:
                top -= 1
                out.node[top], out.share[top] = child, share * nodes.weight[child] / total
    return n_leaves


@kernel
def _add_leaves(
    nodes: Nodes,
    splits: Splits,
    roots: Ints,
    first_score: Ints,
    leaf_values: Floats,
    values: Floats,
    start: int,
    stop: int,
    lanes: Ints,
    reached: Reached,
    scores: Floats,
) -> None:
    for tree in range(roots.size):
        offset = first_score[tree]
        for first in range(start, stop, _BLOCK):
            size = min(_BLOCK, stop - first)
            _walk_block(nodes, splits, roots[tree], values, first, size, lanes)
            for row in range(first, first + size):
                node = lanes[0, row - first]
                if nodes.split[node] == LEAF:
                    for score in range(leaf_values.shape[1]):
                        scores[row, offset + score] += leaf_values[nodes.child[node], score]
                    continue
                for leaf in range(reach(nodes, splits, node, values, row, reached)):
                    value = nodes.child[reached.node[leaf]]
                    for score in range(leaf_values.shape[1]):
                        scores[row, offset + score] += reached.share[leaf] * leaf_values[value, score]


@kernel
def tally_leaves(
    nodes: Nodes, splits: Splits, values: Floats, labels: Ints, weights: Floats, reached: Reached, out: Floats
) -> None:
    """Add each row's weight to ``out[leaf, label]`` for the leaves that it reaches in the first tree."""
    for row in range(labels.size):
        for leaf in range(reach(nodes, splits, 0, values, row, reached)):
            out[reached.node[leaf], labels[row]] += reached.share[leaf] * weights[row]


@kernel
def fill_depths(nodes: Nodes, splits: Splits, depths: Ints) -> None:
    for node in range(depths.size):
        if nodes.split[node] != LEAF:
            for branch in range(splits.n_branches[nodes.split[node]]):
                depths[nodes.child[node] + branch] = depths[node] + 1


@kernel
def fill_means(nodes: Nodes, splits: Splits, leaf_values: Floats, start: int, means: Floats) -> None:
    """For the nodes of some whole trees, from node ``start`` on."""
    for place in range(means.shape[0] - 1, -1, -1):
        split, first, total = nodes.split[start + place], nodes.child[start + place], 0.0
        for score in range(means.shape[1]):
            means[place, score] = leaf_values[first, score] if split == LEAF else 0.0
        if split != LEAF:
            for child in range(first, first + splits.n_branches[split]):
                weight = nodes.weight[child]
                total += weight
                for score in range(means.shape[1]):
                    means[place, score] += weight * means[child - start, score]
            for score in range(means.shape[1]):
                means[place, score] /= total
