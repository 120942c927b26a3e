"""Trees with two branches a node, by the in-memory ensembles' split search."""

from typing import Any

import numpy as np

from rulewood.cluster.growing import Draft, Runs
from rulewood.cluster.survey import Survey
from rulewood.cluster.tallying import COLUMN_MASK
from rulewood.learn.ensembles.draws import shuffle_part
from rulewood.learn.ensembles.split_search import NO_GAIN, SPLIT, can_split, new_searches, split_classes, split_pairs
from rulewood.runtime.arrays import Flags, Floats, Ints, Longs
from rulewood.runtime.kernel import inline, kernel


class BinaryDraft(Draft):
    per_node = (*Draft.per_node, "nodes")

    def __init__(self, survey: Survey, recipe: Any, seed: int, directions: Ints | None = None, **limits: float) -> None:
        super().__init__(survey, recipe)
        if not recipe.units.count_bits:
            limits |= {"min_rows": 0, "gaps_follow_rows": 0, "guards_subsets": 0}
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
