"""The trees of ensembles, by the in-memory ensembles' split search."""

import math
from typing import Any

import numpy as np

from rulewood.cluster.growing import Draft, Runs
from rulewood.cluster.survey import Survey
from rulewood.cluster.tallying import COLUMN_MASK
from rulewood.learn.ensembles.bin_trees import BinTrees
from rulewood.learn.ensembles.depth_first import GrownTree, TreeRules
from rulewood.learn.ensembles.draws import shuffle_part
from rulewood.learn.ensembles.split_search import NO_GAIN, SPLIT, can_split, new_searches, split_classes, split_pairs
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Flags, Floats, Ints, Longs
from rulewood.runtime.kernel import inline, kernel
from rulewood.table.binning import N_CUTS


class BinaryDraft(Draft):
    per_node = (*Draft.per_node, "nodes")

    def __init__(self, survey: Survey, recipe: Any, seed: int, directions: Ints | None = None, **limits: float) -> None:
        super().__init__(survey, recipe)
        if not recipe.units.count_bits:
            limits |= {"min_rows": 0, "gaps_follow_rows": 0}
        self.seed, self.rules = seed, new_searches(1, recipe.units, **limits)[0]
        self.directions = np.zeros(len(survey.schema.columns), np.int32) if directions is None else directions
        self.nodes = np.zeros(1, SPLIT)
        self.nodes["lower"], self.nodes["upper"] = -np.inf, np.inf

    def find_splits(self, nodes: Ints, runs: Runs, n_tried: int) -> None:
        """Fill the nodes' records, from ``n_tried`` of the columns that each was tallied in, taken in random order."""
        self.nodes["gain"][nodes], self.nodes["mass"][nodes] = NO_GAIN, self.mass(nodes)
        self.nodes["gradient"][nodes] = 0 if self.recipe.by_class else self.sums[nodes, 0]
        width, order = self.recipe.width, np.empty(len(self.columns), np.int32)
        histogram, totals, lanes = (np.empty(size * width, np.int64) for size in (256, 2, 1))
        is_category = self.survey.bins.is_category.copy()
        _find(
            runs,
            self.sums,
            self.recipe.by_class,
            n_tried,
            self.seed,
            is_category,
            self.directions,
            histogram,
            totals,
            lanes,
            order,
            self.rules,
            self.nodes,
        )

    def split(self, nodes: Any) -> Ints:
        for name in ("column", "right"):
            self.routes[name][nodes] = self.nodes[name][nodes]
        children = self.add_children(nodes)
        self.nodes["child"][nodes] = self.routes["child"][nodes]
        self.nodes["lower"][children], self.nodes["upper"][children] = -np.inf, np.inf
        return children

    def weights(self, nodes: Any) -> Floats:
        return (self.mass(nodes) >> self.recipe.units.count_bits) * self.recipe.units.weight


def as_bin_trees(nodes: Any, weights: Floats, values: Floats, is_category: Flags) -> BinTrees:
    """One tree, from its ``SPLIT`` records and each leaf's values."""
    is_leaf = nodes["child"] == 0
    on_category = ~is_leaf & is_category[nodes["column"]]
    test = np.where(on_category, -1 - np.cumsum(on_category), nodes["column"] * N_CUTS + nodes["cut"])
    test, child = np.where(is_leaf, LEAF, test), np.where(is_leaf, np.cumsum(is_leaf) - 1, nodes["child"])
    subsets = np.column_stack([nodes["right"][on_category], nodes["column"][on_category]]).ravel()
    return BinTrees(np.zeros(1, np.int32), test.astype(np.int32), child.astype(np.int32), weights, subsets, values)


def column_gains(nodes: Any, n_columns: int) -> Floats:
    inner = nodes[nodes["child"] != 0]
    return np.bincount(inner["column"], inner["gain"], minlength=n_columns).astype(np.float64)


class MemberDraft(BinaryDraft):
    """A tree of a forest or of AdaBoost. A node that its few columns cannot split is tallied again, in them all."""

    per_node = (*BinaryDraft.per_node, "is_retried")

    def __init__(self, survey: Survey, recipe: Any, rules: TreeRules, seed: int) -> None:
        limits = {name: getattr(rules, name) for name in ("min_rows", "min_weight", "min_split_weight", "entropy")}
        if not recipe.units.count_bits:
            limits["min_weight"] = max(rules.min_weight, rules.min_rows * (rules.min_rows > 1))
        super().__init__(survey, recipe, seed, None, **limits)
        self.n_columns, self.max_depth = rules.n_columns or len(self.columns), rules.max_depth or math.inf
        self.is_retried = np.zeros(1, np.bool_)

    @property
    def subtracts(self) -> bool:
        return self.n_columns >= len(self.columns)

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
        self.waiting = np.concatenate([self.waiting, failed, children[self._is_open(children)]])

    def answers(self) -> Floats:
        """Each node's class shares, or mean."""
        recipe, sums = self.recipe, self.sums[: self.n_nodes]
        weights = self.weights(slice(self.n_nodes))[:, None]
        if recipe.n_classes:
            return self.class_weights(sums) / weights
        return recipe.centre + recipe.reach * (sums[:, :1] * recipe.units.gradient / weights)

    def finished(self) -> GrownTree:
        nodes, is_category = self.nodes[: self.n_nodes], self.survey.bins.is_category
        tree = as_bin_trees(nodes, self.weights(slice(self.n_nodes)), self.answers()[nodes["child"] == 0], is_category)
        return GrownTree(tree, column_gains(nodes, len(is_category)))


@kernel
def _choose_columns(columns: Ints, shuffled: Ints, nodes: Ints, seed: int, chosen: Ints) -> None:
    for slot in range(nodes.size):
        for place in range(columns.size):
            shuffled[place] = columns[place]
        shuffle_part(shuffled, 0, chosen.shape[1], seed, nodes[slot] * chosen.shape[1])
        for place in range(chosen.shape[1]):
            chosen[slot, place] = shuffled[place]


@inline
def _lay_out(runs: Runs, run: int, lanes: Longs, histogram: Longs, search: Any) -> int:
    """Put a run's bins where the search reads them, and list those that hold rows. Returns their number."""
    n_listed = 0
    for cell in range(runs.starts[run], runs.starts[run + 1]):
        code, bits = runs.keys[cell] & 255, 0
        for lane in range(lanes.size):
            histogram[code * lanes.size + lane] = runs.sums[cell, lanes[lane]]
            bits |= runs.sums[cell, lanes[lane]]
        search.order[n_listed] = code
        n_listed += bits != 0
    return n_listed


@kernel
def _find(
    runs: Runs,
    sums: Longs,
    by_class: bool,
    n_tried: int,
    seed: int,
    is_category: Flags,
    directions: Ints,
    histogram: Longs,
    totals: Longs,
    lanes: Longs,
    order: Ints,
    search: Any,
    nodes: Any,
) -> None:
    for slot in range(runs.nodes.size):
        node, n_runs, width = runs.nodes[slot], runs.first_run[slot + 1] - runs.first_run[slot], 0
        split = nodes[node]
        for lane in range(sums.shape[1]):  # Only the classes in this node get a lane.
            lanes[width], totals[width] = lane, sums[node, lane]
            width += sums[node, lane] != 0 or not by_class
        for place in range(n_runs):
            order[place] = place
        shuffle_part(order[:n_runs], 0, min(n_tried, n_runs), seed + 1, node * n_tried)
        for place in range(min(n_tried, n_runs) if can_split(split.mass, search) else 0):
            run = runs.first_run[slot] + order[place]
            column = runs.keys[runs.starts[run]] >> 8 & COLUMN_MASK
            n_listed = _lay_out(runs, run, lanes[:width], histogram, search)
            if by_class:
                split_classes(histogram, 0, n_listed, column, is_category[column], width, totals, search, split)
            else:
                split_pairs(histogram, 0, n_listed, column, is_category[column], directions[column], search, split)
