"""A grown tree with every node's training totals: what pruning works on, and what becomes a Forest."""

from typing import NamedTuple

import numpy as np

from rulewood.learn.result import Learned, as_shares
from rulewood.learn.trees.grower import Grown
from rulewood.learn.trees.state import GINI
from rulewood.models.forest import Forest
from rulewood.models.splits import Splits
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Flags, Floats, Ints, Longs
from rulewood.runtime.kernel import kernel
from rulewood.table.cuts import cuts_between
from rulewood.table.schema import Schema


class Tree(NamedTuple):
    """Laid out as a Forest is: children after their parent, siblings adjacent."""

    split: Ints
    child: Ints
    parent: Ints
    """The root is its own."""
    totals: Floats
    """Class weights; for regression the weight, the mean and the sum of squared errors."""
    splits: Splits

    def without(self, cut: Flags | bool = False) -> "Tree":
        """The part still reachable once the ``cut`` nodes are leaves, in an order that depends on its shape alone."""
        split = np.where(cut, LEAF, self.split).astype(np.int32)
        order, child, parent = np.zeros((3, len(split)), dtype=np.int32)
        size = _renumber(split, self.child, self.splits.n_branches, order, child, parent, np.empty_like(order))
        split = split[order[:size]]
        inner = split != LEAF
        kept, split[inner] = split[inner], np.arange(np.count_nonzero(inner))
        return Tree(
            split, child[:size].copy(), parent[:size].copy(), self.totals[order[:size]], _selected(self.splits, kept)
        )

    def leaf_errors(self, *, regression: bool) -> Floats:
        """What each node would get wrong in training as a leaf."""
        return self.totals[:, 2].copy() if regression else self.totals.sum(axis=1) - self.totals.max(axis=1)


def _stretches(starts: Ints | Longs, sizes: Ints | Longs) -> tuple[Ints, Longs]:
    """Bounds for lists of these sizes laid end to end, and the indices that gather them from ``starts``."""
    bounds = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    return bounds, np.repeat(starts - bounds[:-1], sizes) + np.arange(bounds[-1])


def _selected(splits: Splits, kept: Ints) -> Splits:
    bounds, listed = _stretches(splits.level_start[kept], splits.level_start[kept + 1] - splits.level_start[kept])
    tests = splits.column[kept], splits.threshold[kept], splits.n_branches[kept], splits.missing[kept]
    return Splits(*tests, bounds, splits.level_code[listed], splits.level_branch[listed])


@kernel
def _renumber(
    split: Ints, child: Ints, n_branches: Ints, order: Ints, new_child: Ints, parent: Ints, stack: Ints
) -> int:
    size, height, stack[0] = 1, 1, 0
    while height:
        height -= 1
        new = stack[height]
        if split[order[new]] != LEAF:
            new_child[new], width = size, n_branches[split[order[new]]]
            for branch in range(width):
                order[size + branch], parent[size + branch] = child[order[new]] + branch, new
                stack[height + branch] = size + width - 1 - branch
            size, height = size + width, height + width
    return size


def cuts_of(grown: Grown, schema: Schema) -> Longs:
    """The nodes that test an ordered column."""
    column = grown.nodes["column"]
    return np.flatnonzero((column >= 0) & (schema.n_levels[column] == 0))


def assemble(grown: Grown, schema: Schema, thresholds: Floats) -> Tree:
    """``thresholds`` is for the nodes of ``cuts_of``."""
    inner = np.flatnonzero(grown.nodes["column"] >= 0)
    split, threshold = np.full(len(grown.nodes), LEAF, np.int32), np.full(len(grown.nodes), np.nan)
    split[inner], threshold[cuts_of(grown, schema)] = np.arange(len(inner)), thresholds
    column, n_branches, missing, first_level, n_listed = (
        grown.nodes[name][inner] for name in ("column", "n_branches", "missing", "first_level", "n_levels")
    )
    is_subset = n_listed > 0
    sizes = np.where(is_subset, n_listed, schema.n_levels[column])
    bounds, codes = _stretches(np.where(is_subset, first_level, 0), sizes)
    owner = np.repeat(np.arange(len(inner)), sizes)
    branches, in_subset = codes.copy(), is_subset[owner]
    branches[in_subset] = 1 - missing[owner[in_subset]]
    keyed = owner[in_subset] << 32 | grown.levels[codes[in_subset]]
    codes[in_subset] = np.sort(keyed) & 0xFFFFFFFF
    splits = Splits(
        column, threshold[inner], n_branches, missing, bounds, codes.astype(np.int32), branches.astype(np.int32)
    )
    return Tree(split, grown.nodes["child"].copy(), split, grown.totals, splits).without()


def at_midpoints(grown: Grown, schema: Schema) -> Tree:
    cuts = cuts_of(grown, schema)
    return assemble(grown, schema, cuts_between(grown.nodes["low"][cuts], grown.nodes["high"][cuts]))


def as_learned(tree: Tree, schema: Schema, criterion: int, *, laplace: bool = False) -> Learned:
    leaves, totals = np.flatnonzero(tree.split == LEAF), tree.totals
    if schema.is_regression:
        weight, values, impurity = totals[:, 0].copy(), totals[leaves, 1:2], totals[:, 2]
    else:
        weight = totals.sum(axis=1)
        source = leaves
        while not weight[source].all():  # A branch that no row took answers as its parent would.
            source = np.where(weight[source] > 0, source, tree.parent[source])
        values = (totals[source] + laplace) / (weight[source, None] + laplace * totals.shape[1])
        impurity = impurities(totals, criterion)
    child = tree.child.copy()
    child[leaves] = np.arange(len(leaves))
    fall = (impurity - np.bincount(tree.parent[1:], impurity[1:], minlength=len(weight)))[tree.split != LEAF]
    importances = as_shares(np.bincount(tree.splits.column, fall.clip(0), minlength=len(schema.columns)))
    first, bias, counts = np.zeros(1, np.int32), np.zeros(schema.n_outputs), None if schema.is_regression else totals
    forest = Forest(
        first, tree.split, child, weight, tree.splits, np.ascontiguousarray(values), first, bias, counts=counts
    )
    return Learned(forest, {"importances": importances})


def impurities(totals: Floats, criterion: int) -> Floats:
    """For each row of class weights: its Gini index or its entropy in bits, times its whole weight."""
    impurity = np.empty(len(totals))
    _fill_impurity(totals, totals.sum(axis=1), criterion == GINI, impurity)
    return impurity


@kernel
def _fill_impurity(totals: Floats, weight: Floats, gini: bool, impurity: Floats) -> None:
    for node in range(weight.size):
        impurity[node] = 0.0
        for count in totals[node]:
            if 0 < count < weight[node]:
                impurity[node] += count * (1 - count / weight[node] if gini else np.log2(weight[node]) - np.log2(count))
