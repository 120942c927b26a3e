"""The one-page tree, and the smaller and larger trees on its curve."""

import numpy as np

from rulewood.learn.one_page.curves import NestedTrees
from rulewood.learn.one_page.draft import Draft
from rulewood.learn.one_page.problem import Problem, pose
from rulewood.learn.one_page.pruning import node_losses, opening_order
from rulewood.learn.one_page.routing import COLUMN, SIZE, descend, new_block
from rulewood.learn.one_page.thresholds import Leans, real_threshold
from rulewood.learn.one_page.tree_search import best_tree, pilot
from rulewood.learn.result import Learned
from rulewood.runtime.arrays import Flags, Floats, Longs
from rulewood.table.dataset import Dataset

_SIZE_SHARE = 0.018
_LARGEST_EXTENDED = 100
"""A tree with this many leaves is the largest on its curve."""


def learn_tree(data: Dataset, *, max_leaves: int | None, costs: Floats | None, n_jobs: int | None) -> Learned:
    start = pilot(pose(data, costs, n_jobs), _SIZE_SHARE, n_jobs)
    problem, tree = start.problem, best_tree(start, max_leaves)
    wide = tree
    if tree.n_leaves < _LARGEST_EXTENDED:
        cheaper = problem.priced(max(problem.goal.test_price / 2, start.price / 4))
        wide = start.search.extended(tree, problem.sample.all_rows(), cheaper)
    is_chosen, order = _chosen_nodes(tree, wide), opening_order(wide, problem.goal)[0]
    builder = _Builder(problem, wide)
    for node in order[is_chosen[order]].tolist():
        builder.open(node)
    n_leaves = len(builder.opens) + 1
    for node in order[~is_chosen[order]][: max(n_leaves, 20 - n_leaves)].tolist():
        builder.open(node)
    nested = builder.finished()
    shape, record = nested.at(n_leaves, data.schema)
    return Learned(shape, record | nested.as_record())


def _chosen_nodes(tree: Draft, wide: Draft) -> Flags:
    """Which nodes of an extended tree were inner nodes before."""
    is_chosen, node, sizes = np.zeros(len(wide.nodes), dtype=np.bool_), 0, wide.nodes[:, SIZE].tolist()
    for size in tree.nodes[:, SIZE].tolist():
        is_chosen[node] = size > 1
        node += 1 if size > 1 else sizes[node]
    return is_chosen


class _Builder:
    """Sends the real rows down a draft, to set its thresholds and count them. A test that divides none is skipped."""

    def __init__(self, problem: Problem, tree: Draft) -> None:
        self.problem, self.data, self.tree = problem, problem.data, tree
        self.losses = node_losses(tree, problem.goal)[1]
        self.waiting = {0: (0, np.arange(self.data.n_rows))}  # For a node of the draft: its new number and its rows.
        totals = self.data.class_totals
        self.counts, self.shares = [totals], [totals / totals.sum()]
        self.opens: list[int] = []
        self.tests: list[tuple[int, float, int]] = []
        self.levels: list[tuple[Floats, Flags]] = []

    def open(self, node: int) -> None:
        if node not in self.waiting:
            return
        (number, rows), data, bins = self.waiting.pop(node), self.data, self.problem.table.bins
        column = int(self.problem.columns[self.tree.nodes[node, COLUMN]])
        side = self.tree.sides[node, : bins.n_bins[column]].astype(np.bool_)
        children = [node + 1, node + 1 + int(self.tree.nodes[node + 1, SIZE])]
        codes = self.problem.table.codes[column].take(rows)
        goes, known = side.take(codes), codes > 0
        if np.count_nonzero(goes) in (0, len(rows)):
            self.waiting[children[int(goes[0])]] = number, rows
            return
        if side[codes[known].min()]:  # The low values, or the first level, take branch 0.
            side, goes, children = ~side, ~goes, children[::-1]
        threshold, n_listed = np.nan, len(side) if bins.is_category[column] else 1
        if not bins.is_category[column]:
            cells, threshold = data.values[column].take(rows), np.inf
            if (is_high := goes[known]).any():
                threshold = real_threshold(
                    cells[known], codes[known], is_high, lambda near: self._leans(rows[known][near], children)
                )
            goes = np.where(known, cells > threshold, goes)
        for child, part in zip(children, (rows[~goes], rows[goes]), strict=True):
            self.waiting[child] = len(self.counts), part
            self.counts.append(np.bincount(data.y.take(part), data.weights.take(part), data.n_classes).astype(float))
            self.shares.append(self.problem.shrunk(self.tree.counts[child], self.shares[number]))
        missing = self.counts[-1].sum() > self.counts[-2].sum() if known.all() else side[0]
        self.opens.append(number)
        self.tests.append((column, threshold, int(missing)))
        self.levels.append((bins.limits[column, 1:n_listed], side[1:n_listed]))

    def _leans(self, rows: Longs, children: list[int]) -> Leans:
        table = np.ascontiguousarray(self.problem.table.codes[self.problem.columns, rows[:, None]])
        places, leaves = np.arange(len(rows), dtype=np.int32), np.empty((2, len(rows)), dtype=np.int32)
        for child, reached in zip(children, leaves, strict=True):
            descend(self.tree.nodes, self.tree.sides, child, table, places, reached, new_block())
        low, high = self.losses[leaves, self.data.y[rows]]
        return low - high, self.problem.weights_of(rows)

    def finished(self) -> NestedTrees:
        column, threshold, missing = np.array(self.tests, dtype=np.float64).reshape(-1, 3).T
        starts = np.cumsum([0, *(len(codes) for codes, _ in self.levels)])
        codes, branches = (np.concatenate([[], *(pair[part] for pair in self.levels)]) for part in (0, 1))
        fields = column, threshold, np.full(len(column), 2), missing, starts, codes, branches
        counts = np.array(self.counts)
        return NestedTrees.of(
            np.array(self.opens), *fields, counts, self.problem.calibrated(counts, np.array(self.shares))
        )
