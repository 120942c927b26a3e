"""Exact path-dependent TreeSHAP (Lundberg and others, 2020), by quadrature.

For one leaf, let ``zero`` be the share of the training weight that passes a column's tests on the way there, and
``one`` the share of the row that does. The column's Shapley value is the leaf's value times

    (one - zero) * integral over t in [0, 1] of the product, over the other columns, of zero + t * (one - zero).

The integrand is a polynomial, so Gauss-Legendre quadrature with half as many points as columns is exact. Any number of
branches will do, and a value that spreads has ``one == zero``. Every row visits every node, so a block of rows shares
one walk and the arithmetic runs in vector registers.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from rulewood.models.forest import Forest
from rulewood.models.splits import SPREAD, Splits, branch_of
from rulewood.models.walk import LEAF, Nodes
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import checkpoint, parallel_map, thread_count

_FEWEST_LANES, _MOST_LANES = 8, 128
_CELLS_FOR_A_THREAD = 2**22
_NODES_IN_A_CALL = 50_000
_quadrature = cache(np.polynomial.legendre.leggauss)


class _Trees(NamedTuple):
    roots: Ints
    first_score: Ints
    leaf_values: Floats
    n_points: Longs
    first_point: Longs
    """Where each tree's quadrature rule starts in ``points`` and ``weights``."""
    points: Floats
    weights: Floats


class _Walk(NamedTuple):
    """The path to the current node, by depth. A lane is a row."""

    node: Ints
    next_branch: Ints
    total: Floats
    """The weight of the node's children."""
    earlier: Ints
    """What ``latest`` was for the node's column."""
    latest: Ints
    """For each column, the depth that its last test on the path leads to; 0 if there is none."""
    columns: Ints
    """The distinct columns on the path."""
    zero: Floats
    one: Floats
    branch: Ints
    product: Floats
    """By depth, point and lane: the quadrature weight times every column's factor."""
    inverse: Floats
    """One over the factor of the column that was tested last."""
    sums: Floats


class TreeShap:
    def __init__(self, forest: Forest) -> None:
        self.forest = forest
        depths = np.maximum.reduceat(forest.depths, forest.roots).astype(np.int64)
        n_points = np.maximum(1, (np.minimum(depths, len(forest.used_columns())) + 1) // 2)
        sizes, rule = np.unique(n_points, return_inverse=True)
        points, weights = np.hstack([_quadrature(size) for size in sizes.tolist()])
        rules = (n_points, (np.cumsum(sizes) - sizes)[rule], (points + 1) / 2, weights / 2)
        self.trees = _Trees(forest.roots, forest.first_score, forest.values, *rules)
        self.n_depths, self.n_points = int(depths.max()) + 1, int(sizes[-1])
        self.calls = [0, *(np.flatnonzero(np.diff(forest.roots // _NODES_IN_A_CALL)) + 1).tolist(), forest.n_trees]

    def __call__(self, values: Floats, n_jobs: int | None) -> Floats:
        forest, (n_columns, n_rows) = self.forest, values.shape
        terms = np.empty((n_rows, n_columns, len(forest.bias)))
        most = _CELLS_FOR_A_THREAD // (2 * self.n_depths * self.n_points + n_columns * len(forest.bias))
        n_lanes = max(1, min(_MOST_LANES, most, -(-n_rows // thread_count(n_jobs))))
        n_lanes = n_lanes if n_lanes >= _FEWEST_LANES else 1
        add = _add_trees if n_lanes > 1 else _add_trees_for_one_row
        stretch = n_lanes * max(1, min(16, 2_000 // len(forest.split)))

        def explain(first: int) -> None:
            walk, out = self._walk(n_columns, n_lanes), np.empty((*terms.shape[1:], n_lanes))
            for start in range(first, min(first + stretch, n_rows), n_lanes):
                out[:], size = 0, min(n_lanes, n_rows - start)
                for trees in zip(self.calls, self.calls[1:], strict=False):
                    checkpoint()
                    add(forest.nodes, forest.splits, self.trees, *trees, values, start, size, walk, out)
                terms[start : start + size] = out[:, :, :size].transpose(2, 0, 1)

        parallel_map(explain, range(0, n_rows, stretch), n_jobs if n_rows * len(forest.split) > 50_000 else 1)
        return terms

    def _walk(self, n_columns: int, n_lanes: int) -> _Walk:
        depths = self.n_depths
        return _Walk(
            node=np.empty(depths, np.int32),
            next_branch=np.empty(depths, np.int32),
            total=np.empty(depths),
            earlier=np.empty(depths, np.int32),
            latest=np.zeros(n_columns, np.int32),
            columns=np.empty(depths, np.int32),
            zero=np.ones(depths),
            one=np.ones((depths, n_lanes)),
            branch=np.empty((depths, n_lanes), np.int32),
            product=np.empty((depths, self.n_points, n_lanes)),
            inverse=np.ones((depths, self.n_points, n_lanes)),
            sums=np.empty((depths, n_lanes)),
        )


@kernel
def _add_trees_for_one_row(
    nodes: Nodes,
    splits: Splits,
    trees: _Trees,
    first: int,
    stop: int,
    values: Floats,
    start: int,
    size: int,
    walk: _Walk,
    out: Floats,
) -> None:
    """With the size a constant, the loops over lanes compile away."""
    _add_trees(nodes, splits, trees, first, stop, values, start, 1, walk, out)


@inline
def _add_trees(
    nodes: Nodes,
    splits: Splits,
    trees: _Trees,
    first: int,
    stop: int,
    values: Floats,
    start: int,
    size: int,
    walk: _Walk,
    out: Floats,
) -> None:
    """Add to ``out[column, score, lane]`` for ``size`` rows from ``start``."""
    for tree in range(first, stop):
        for point in range(trees.n_points[tree]):
            for lane in range(size):
                walk.product[0, point, lane] = trees.weights[trees.first_point[tree] + point]
        depth, n_columns = 0, 0
        walk.node[0], walk.next_branch[0] = trees.roots[tree], 0
        while depth >= 0:
            node, branch = walk.node[depth], walk.next_branch[depth]
            split = nodes.split[node]
            if split == LEAF:
                _add_leaf(trees, tree, nodes.child[node], depth, n_columns, size, walk, out)
                depth -= 1
                continue
            column = splits.column[split]
            if branch == 0:
                _test_rows(nodes, splits, depth, values, start, size, walk)
                walk.earlier[depth], walk.latest[column] = walk.latest[column], depth + 1
                walk.columns[n_columns] = column
                n_columns += walk.earlier[depth] == 0
            if branch == splits.n_branches[split]:
                walk.latest[column] = walk.earlier[depth]
                n_columns -= walk.earlier[depth] == 0
                depth -= 1
                continue
            child = nodes.child[node] + branch
            _take_branch(trees, tree, depth, nodes.weight[child] / walk.total[depth], size, walk)
            walk.next_branch[depth] += 1
            depth += 1
            walk.node[depth], walk.next_branch[depth] = child, 0


@inline
def _test_rows(nodes: Nodes, splits: Splits, depth: int, values: Floats, start: int, size: int, walk: _Walk) -> None:
    node = walk.node[depth]
    split = nodes.split[node]
    column = splits.column[split]
    walk.total[depth] = 0.0
    for branch in range(splits.n_branches[split]):
        walk.total[depth] += nodes.weight[nodes.child[node] + branch]
    for lane in range(size):
        walk.branch[depth, lane] = branch_of(splits, split, values[column, start + lane])


@inline
def _take_branch(trees: _Trees, tree: int, depth: int, share: float, size: int, walk: _Walk) -> None:
    """Swap the tested column's factor in the product for one that includes the next branch."""
    branch, earlier, below = walk.next_branch[depth], walk.earlier[depth], depth + 1
    walk.zero[below] = zero = walk.zero[earlier] * share
    taken, before, one = walk.branch[depth], walk.one[earlier], walk.one[below]
    for lane in range(size):
        one[lane] = before[lane] * (share if taken[lane] == SPREAD else 1.0 if taken[lane] == branch else 0.0)
    for point in range(trees.n_points[tree]):
        t = trees.points[trees.first_point[tree] + point]
        above, undo = walk.product[depth, point], walk.inverse[earlier, point]
        product, inverse = walk.product[below, point], walk.inverse[below, point]
        for lane in range(size):
            factor = zero * (1 - t) + t * one[lane]
            product[lane] = above[lane] * (factor * undo[lane])
            inverse[lane] = 1 / (factor + 1e-300)  # A branch that no training row took can have a factor of 0.


@inline
def _add_leaf(
    trees: _Trees, tree: int, value: int, depth: int, n_columns: int, size: int, walk: _Walk, out: Floats
) -> None:
    for place in range(n_columns):
        sums, latest = walk.sums[place], walk.latest[walk.columns[place]]
        for lane in range(size):
            sums[lane] = 0.0
        for point in range(trees.n_points[tree]):
            product, inverse = walk.product[depth, point], walk.inverse[latest, point]
            for lane in range(size):
                sums[lane] += product[lane] * inverse[lane]
    for score in range(trees.leaf_values.shape[1]):
        amount = trees.leaf_values[value, score]
        for place in range(n_columns if amount != 0 else 0):  # Of many classes, a leaf has few.
            column = walk.columns[place]
            sums, terms = walk.sums[place], out[column, trees.first_score[tree] + score]
            zero, one = walk.zero[walk.latest[column]], walk.one[walk.latest[column]]
            for lane in range(size):
                terms[lane] += amount * sums[lane] * (one[lane] - zero)
