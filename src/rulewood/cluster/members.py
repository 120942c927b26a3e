"""One tree of a forest or of AdaBoost."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rulewood.cluster.binary import BinaryDraft
from rulewood.cluster.growing import Runs
from rulewood.cluster.shards import for_kernels
from rulewood.cluster.subtrees import NodeRows
from rulewood.cluster.survey import Survey
from rulewood.learn.ensembles.bin_trees import SUBSET_SIZE, BinTrees
from rulewood.learn.ensembles.depth_first import Grower, GrownTree, TreeRules
from rulewood.learn.ensembles.draws import member_seeds, shuffle_part
from rulewood.learn.ensembles.gradient_boosting import as_bin_trees, column_gains
from rulewood.learn.ensembles.split_search import NO_GAIN
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Flags, Floats, Ints
from rulewood.runtime.kernel import kernel
from rulewood.table.binning import Bins
from rulewood.table.dataset import Dataset


class MemberDraft(BinaryDraft):
    """A node that its few columns cannot split is tallied again, in them all."""

    per_node = (*BinaryDraft.per_node, "is_retried")

    def __init__(self, survey: Survey, recipe: Any, rules: TreeRules, seed: int) -> None:
        limits = rules.limits()
        if not recipe.units.count_bits:
            limits["min_weight"] = max(rules.min_weight, rules.min_rows * (rules.min_rows > 1))
        super().__init__(survey, recipe, seed, None, **limits)
        self.n_columns, self.max_depth = rules.n_columns or len(self.columns), rules.max_depth or math.inf
        self.tree_rules, self.is_retried = rules, np.zeros(1, np.bool_)
        self.hand_over_if_deep(self.max_depth, 2, bytes_a_cell=4)

    @property
    def subtracts(self) -> bool:
        return self.n_columns >= len(self.columns)

    @property
    def has_rows(self) -> bool:
        return bool(self.mass(0) or self.subtrees)

    def n_tried(self, nodes: Ints) -> Ints:
        return np.where(self.is_retried[nodes], len(self.columns), self.n_columns).astype(np.int32)

    def tried(self, nodes: Ints) -> tuple[Ints, Ints]:
        if self.subtracts:
            return super().tried(nodes)
        chosen = np.empty((len(nodes), self.n_columns), np.int32)
        _choose_columns(self.columns.copy(), np.empty_like(self.columns), nodes, self.seed, chosen)
        first = np.where(self.is_retried[nodes], chosen.size, np.arange(len(nodes)) * self.n_columns)
        return np.append(np.sort(chosen), self.columns), first.astype(np.int32)

    def _is_open(self, nodes: Ints) -> Flags:
        is_open = (self.depth[nodes] < self.max_depth) & (self.weights(nodes) >= 2 * self.rules["min_weight"])
        if self.recipe.units.count_bits:
            is_open &= self.size(nodes) >= 2 * self.rules["min_rows"]
        if self.recipe.n_classes:
            is_open &= np.count_nonzero(self.class_weights(self.sums[nodes]), axis=1) > 1
        return is_open

    def search(self, nodes: Ints, runs: Runs) -> None:
        if self.n_nodes == 1 and not self._is_open(nodes)[0]:
            return
        self.find_splits(nodes, runs, len(self.columns))
        gains = self.nodes["gain"][nodes]
        failed = nodes[(gains == NO_GAIN) & (self.n_tried(nodes) < len(self.columns))]
        self.is_retried[failed] = True
        # Where all targets are equal, rounding alone gives this much.
        noise = self.weights(nodes) * (1e-28 + (2 * self.recipe.units.gradient) ** 2)
        children = self.split(nodes[gains != NO_GAIN if self.recipe.n_classes else gains > noise])
        self.total_children(runs)
        self.wait_for(np.concatenate([failed, children[self._is_open(children)]]))

    def subtree_grower(self) -> Any:
        return partial(_subtree, self.survey.outline(), self.survey.bins, self.survey.reach, self.tree_rules, self.seed)

    def _answers(self, nodes: Any) -> Floats:
        """Their class shares, or means."""
        recipe, sums, weights = self.recipe, self.sums[nodes], self.weights(nodes)[:, None]
        if recipe.n_classes:
            return self.class_weights(sums) / weights
        return recipe.centre + recipe.reach * (sums[:, :1] * recipe.units.gradient / weights)

    def finished(self) -> GrownTree:
        if 0 in self.subtrees:
            return GrownTree(for_kernels(self.subtrees[0].tree), self.subtrees[0].gains)
        nodes, bins = self.nodes[: self.n_nodes], self.survey.bins
        values = self._answers(np.flatnonzero(nodes["child"] == 0))
        top = as_bin_trees(nodes, [len(nodes)], self.weights(slice(len(nodes))), values, bins)
        gains = sum((subtree.gains for subtree in self.subtrees.values()), column_gains(nodes, bins))
        return GrownTree(_grafted(top, {node: subtree.tree for node, subtree in self.subtrees.items()}), gains)


@kernel
def _choose_columns(columns: Ints, shuffled: Ints, nodes: Ints, seed: int, chosen: Ints) -> None:
    for slot in range(nodes.size):
        for place in range(columns.size):
            shuffled[place] = columns[place]
        shuffle_part(shuffled, 0, chosen.shape[1], seed, nodes[slot] * chosen.shape[1])
        for place in range(chosen.shape[1]):
            chosen[slot, place] = shuffled[place]


def _subtree(
    outline: Dataset, bins: Bins, reach: float, rules: TreeRules, seed: int, rows: NodeRows, node: int, depth: int
) -> GrownTree:
    data, y = rows.over_bins(outline, bins), rows.y
    rules = replace(rules, max_depth=rules.max_depth and rules.max_depth - depth)
    tree, gains = Grower(data, rules).grow(data.weights, member_seeds([seed, node], 1)[0])
    # A grower measures numeric targets against their own reach.
    return GrownTree(tree, gains if outline.n_classes else gains * (np.abs(y - y.mean()).max() / reach) ** 2)


def _grafted(top: BinTrees, subtrees: dict[int, BinTrees]) -> BinTrees:
    """Each subtree's root takes the place of a leaf, and its other nodes go at the end."""
    kept = top.test == LEAF
    kept[list(subtrees)] = False
    test, child, own_values = [top.test], [top.child], top.values[top.child[kept]]
    top.child[kept] = np.arange(len(own_values))
    n_nodes, n_subsets, n_values = len(top.test), len(top.subsets) // SUBSET_SIZE, len(own_values)
    for node, tree in subtrees.items():
        tests = tree.test - n_subsets * (tree.test < LEAF)
        children = tree.child + np.where(tree.test == LEAF, n_values * (tree.child >= 0), n_nodes - 1)
        top.test[node], top.child[node] = tests[0], children[0]
        test.append(tests[1:])
        child.append(children[1:])
        n_nodes, n_values = n_nodes + len(tests) - 1, n_values + len(tree.values)
        n_subsets += len(tree.subsets) // SUBSET_SIZE
    weight = np.concatenate([top.weight, *(tree.weight[1:] for tree in subtrees.values())])
    subsets = np.concatenate([top.subsets, *(tree.subsets for tree in subtrees.values())])
    values = np.concatenate([own_values, *(tree.values for tree in subtrees.values())])
    indices = [np.concatenate(parts).astype(np.int32) for parts in (test, child)]
    return BinTrees(top.roots, indices[0], indices[1], weight, subsets, values)
