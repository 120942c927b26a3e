"""Grows the trees of CART and ID3."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rulewood.cluster.exact_search import Entries, search_binary, search_by_gain
from rulewood.cluster.growing import Draft, Runs, grow_level
from rulewood.cluster.recipes import Targets, Weigh, as_given
from rulewood.cluster.routing import Router
from rulewood.cluster.shards import BLOCK, Shard, Shards
from rulewood.cluster.subtrees import NodeRows, grow_subtrees
from rulewood.cluster.survey import Survey
from rulewood.cluster.tallying import Replies
from rulewood.learn.trees.gain_splits import SMALL
from rulewood.learn.trees.grower import Grown, Subtree, grow, joined, with_room
from rulewood.learn.trees.state import (
    CART,
    FRAME,
    N_LEVELS,
    NODE,
    Arena,
    Sapling,
    Settings,
    new_table,
    new_work,
)
from rulewood.learn.trees.tree import Tree, assemble, cuts_of
from rulewood.runtime import progress
from rulewood.runtime.arrays import Flags, Floats, Ints, Longs
from rulewood.runtime.kernel import kernel
from rulewood.table.binning import MAX_BINS
from rulewood.table.cuts import cuts_between
from rulewood.table.dataset import Dataset


class _ExactDraft(Draft):
    """Until the tree is finished, each value in it, a cut's ``low`` and ``high`` or a level, is a bin less one."""

    per_node = (*Draft.per_node, "nodes", "totals")

    def __init__(self, shards: Shards, settings: Settings, weigh: Weigh) -> None:
        survey = shards.survey
        super().__init__(survey, Targets.of(shards, weigh, survey.weight, counted=survey.whole_weights))
        self.settings, self.n_classes = settings, len(survey.schema.classes)
        self.nodes, self.totals = np.zeros(1, NODE), np.zeros((1, self.n_classes or 3))
        self.levels, self.used = np.empty(0, np.int32), np.zeros(3, np.int64)
        size = 256 * max(1, self.n_classes)
        table = new_table(survey.outline(size), survey.weight, settings.criterion)
        self.table = table._replace(
            labels=np.zeros(size, np.int32), targets=np.zeros(size), line_of=table.line_of.clip(max=0)
        )
        self.work = new_work(self.table)
        n_branches = 2 if settings.method == CART else int(survey.schema.n_levels.max(initial=2))
        self.hand_over_if_deep(settings.max_depth, n_branches, bytes_a_cell=24)
        self.unmeasured = self.waiting[: 0 if self.n_classes else 1]

    def is_open(self, nodes: Any) -> Flags:
        totals = self.totals[nodes]
        weight = totals.sum(axis=1) if self.n_classes else totals[:, 0]
        is_mixed = np.count_nonzero(totals, axis=1) > 1 if self.n_classes else totals[:, 2] > 0
        return is_mixed & (self.depth[nodes] < self.settings.max_depth) & (weight >= self.settings.min_split - SMALL)

    def search(self, nodes: Ints, runs: Runs) -> None:
        if self.n_classes and self.n_nodes == 1:
            self.totals[:1] = self.class_weights(self.sums[:1])
        if not len(self.survey.usable) or (self.n_nodes == 1 and not self.is_open([0])[0]):
            return
        size, n_listed = len(self.table.labels), self.used[N_LEVELS] + len(runs.keys) * self.table.n_levels.any()
        entries = Entries(self._amounts(runs.sums), Arena(np.tile(np.arange(size), (2, 1)), np.empty(0)))
        self.levels = with_room(self.levels, int(n_listed))
        sapling = Sapling(self.nodes, self.totals, self.levels, np.empty(0, FRAME), self.used)
        search = search_binary if self.settings.method == CART else search_by_gain
        search(self.table, self.settings, runs, entries, self.work, sapling, self.routes)
        children = self.add_children(nodes[self.nodes["n_branches"][nodes] > 0])
        self.total_children(runs)
        if self.n_classes:
            self.totals[children] = self.class_weights(self.sums[children])
            self.wait_for(children[self.is_open(children)])
        else:
            self.unmeasured = children

    def _amounts(self, sums: Longs) -> Floats:
        if self.n_classes:
            return self.class_weights(sums)
        recipe = self.recipe
        weights = (sums[:, 1] >> recipe.units.count_bits) * recipe.units.weight
        means = sums[:, 0] * recipe.units.gradient / np.where(weights > 0, weights, 1.0)
        return np.column_stack([weights, recipe.centre + recipe.reach * means])

    def measured(self, moments: "_Moments") -> None:
        nodes, self.unmeasured = self.unmeasured, self.unmeasured[:0]
        self.totals[nodes] = moments.totals
        if self.n_nodes > 1:
            self.wait_for(nodes[self.is_open(nodes)])
        elif not self.is_open(nodes)[0]:
            self.waiting = self.waiting[:0]

    def subtree_grower(self) -> Any:
        return partial(_subtree, self.survey.outline(), self.settings)

    def finished(self) -> Tree:
        nodes = self.nodes[: self.n_nodes].copy()
        nodes["child"] = self.routes["child"][: self.n_nodes]
        nodes["column"][nodes["child"] == 0] = -1
        top = _as_subtree(Grown(nodes, self.totals[: self.n_nodes], self.levels[: self.used[N_LEVELS]]))
        top.given = [(node, _as_subtree(grown)) for node, grown in self.subtrees.items()]
        return _over_values(joined(top), self.survey)


def _subtree(outline: Dataset, settings: Settings, rows: NodeRows, node: int, depth: int) -> Grown:
    values = np.append(np.nan, np.arange(MAX_BINS))[np.ascontiguousarray(rows.codes.T)]
    return grow(rows.with_values(outline, values), settings._replace(max_depth=settings.max_depth - depth), 1)


def _as_subtree(grown: Grown) -> Subtree:
    used = np.array([len(grown.nodes), len(grown.levels), 0])
    return Subtree(None, Sapling(grown.nodes.copy(), grown.totals, grown.levels, np.empty(0, FRAME), used))


def _over_values(grown: Grown, survey: Survey) -> Tree:
    """From a tree over bins."""
    nodes, limits = grown.nodes, survey.bins.limits
    listing = nodes[(nodes["column"] >= 0) & (nodes["n_levels"] > 0)]
    listing = listing[np.unique(listing["first_level"], return_index=True)[1]]  # A subtree's root is there twice.
    levels = limits[np.repeat(listing["column"], listing["n_levels"]), grown.levels + 1].astype(np.int32)
    cuts = nodes[cuts_of(grown, survey.schema)]
    is_finite = np.isfinite(cuts["high"])  # The others part the known values from the missing ones.
    low, high = (np.where(is_finite, cuts[side], 0).astype(np.intp) for side in ("low", "high"))
    thresholds = np.where(is_finite, limits[cuts["column"], (low + high + 1) // 2], np.inf)
    for column, values in survey.distinct.items():
        own = (cuts["column"] == column) & is_finite
        thresholds[own] = cuts_between(values[low[own]], values[high[own]])
    return assemble(Grown(nodes, grown.totals, levels), survey.schema, thresholds)


def grow_trees(shards: Shards, settings: Settings, weighings: list[Weigh] | None = None, states: Any = None) -> Any:
    """A tree for each weighing, side by side."""
    drafts = [_ExactDraft(shards, settings, weigh) for weigh in weighings or [as_given]]
    with progress.task("Growing a tree", min(settings.max_depth, 40)) as advance:
        while True:
            if late := [draft for draft in drafts if len(draft.unmeasured)]:
                asks = [(draft.recipe.weigh, draft.routes[: draft.n_nodes], draft.unmeasured) for draft in late]
                for draft, moments in zip(late, shards.total(partial(_measure, asks), states).items, strict=True):
                    draft.measured(moments)
            if not grow_level(shards, drafts, states):
                break
            advance(1)
        grow_subtrees(shards, drafts, states)
    return [draft.finished() for draft in drafts]


@dataclass(frozen=True, eq=False)
class _Moments:
    """Each node's weight, mean and sum of squared errors, which is exactly zero where all targets are equal."""

    totals: Floats

    def __add__(self, other: "_Moments") -> "_Moments":
        (weight, mean, errors), (more, other_mean, other_errors) = self.totals.T, other.totals.T
        share, gap = more / np.where(weight + more > 0, weight + more, 1.0), other_mean - mean
        mean = np.where(weight > 0, mean + gap * share, other_mean)
        return _Moments(np.column_stack([weight + more, mean, errors + other_errors + gap * gap * weight * share]))

    def __iter__(self) -> Any:
        return iter([self.totals])


def _measure(asks: list[tuple[Weigh, Any, Ints]], shard: Shard, state: Any) -> Replies:
    found, node_of = [], np.empty(BLOCK, np.int32)
    for weigh, routes, nodes in asks:
        totals, router = np.zeros((len(routes) + 1, 3)), Router(routes)
        for block in shard.blocks():
            weights = weigh(block, state)
            _add_moments(router.leaves(shard, block, weights, node_of), block.y, weights, totals)
        found.append(_Moments(totals[nodes]))
    return Replies(found)


@kernel
def _add_moments(node_of: Ints, y: Floats, weights: Floats, totals: Floats) -> None:
    for row in range(y.size):
        node = node_of[row]
        gap = y[row] - totals[node, 1]
        totals[node, 0] += weights[row]
        totals[node, 1] += gap * (weights[row] / totals[node, 0])
        totals[node, 2] += weights[row] * gap * (y[row] - totals[node, 1])
