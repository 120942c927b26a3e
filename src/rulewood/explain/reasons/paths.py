"""A single tree's reasons: the path, with one condition for each column, and the shares where the row spread."""

from functools import cache
from typing import NamedTuple

import numpy as np

from rulewood.explain.reasons.sentences import (
    KNOWN,
    MOST_LEVELS_LISTED,
    Rows,
    Texts,
    because,
    cell_text,
    gap_notes,
    once_each,
    outcome_texts,
    passed_text,
    percent_text,
)
from rulewood.explain.terms.forest import NO_PARENT, parents_of
from rulewood.explain.wording import conjunction_text, counted
from rulewood.models.condition import Condition, merged
from rulewood.models.forest import Forest
from rulewood.models.model import Model
from rulewood.models.splits import SPREAD, Splits, branch_of
from rulewood.models.walk import LEAF, Nodes, Reached, reach, room_to_spread
from rulewood.runtime.arrays import Bytes, Flags, Floats, Ints, Words
from rulewood.runtime.hashing import stirred
from rulewood.runtime.kernel import kernel

_MOST_LEAVES_NAMED = 3
_Path = dict[int, tuple[Condition, str | None]]


class _Spread(NamedTuple):
    """For each row that spreads, how many leaves it reaches, and the largest of its shares."""

    n_leaves: Ints
    leaves: Ints
    shares: Floats
    gaps: Bytes
    """By column: the gaps that it meets on the way."""


class PathReasons:
    def __init__(self, model: Model, tree: Forest) -> None:
        self.model, self.tree, self.parents = model, tree, parents_of(tree)
        self._branches = cache(tree.splits.conditions)
        self._paths: dict[int, _Path] = {0: {}}

    def __call__(self, rows: Rows, n_jobs: int | None) -> Texts:
        tree, n_rows = self.tree, len(rows.outputs)
        stops, keys = np.empty(n_rows, np.int32), np.empty(n_rows, np.uint64)
        has_many_levels = self.model.schema.n_levels > MOST_LEVELS_LISTED
        _find_stops(tree.nodes, tree.splits, has_many_levels, rows.values, rows.gaps, stops, keys)

        def write(node: int, row: int) -> str:
            return self._path_text(node, rows.values[:, row].tolist(), rows.gaps[:, row].tolist())

        texts = once_each(write, stops, np.arange(n_rows), keys=keys)
        if (spreading := np.flatnonzero(tree.split[stops] != LEAF)).size:
            values, gaps = rows.values.take(spreading, axis=1), rows.gaps.take(spreading, axis=1)
            texts[spreading] += self._spread_texts(stops[spreading], values, gaps)
        return texts

    def _path_text(self, node: int, values: list[float], gaps: list[int]) -> str:
        columns = self.model.schema.columns
        tests = {
            column: text if text and gaps[column] == KNOWN else cell_text(columns[column], values[column], gaps[column])
            for column, (_, text) in self._path(node).items()
        }
        if (split := self.tree.split[node]) != LEAF:
            column = int(self.tree.splits.column[split])
            tests[column] = cell_text(columns[column], values[column], gaps[column])
            tests[column] += ", which has no branch here" * (gaps[column] == KNOWN)
        return because(tests.values()) + "."

    def _path(self, node: int) -> _Path:
        """By column, the merged condition on the way to a node, and its text."""
        below = []
        while node not in self._paths:
            below.append(node)
            node = int(self.parents[node])
        path = self._paths[node]
        for node in reversed(below):
            condition = self._condition_into(node)
            if condition.column in path:
                condition &= path[condition.column][0]
            self._paths[node] = path = path | {condition.column: (condition, passed_text(condition, self.model.schema))}
        return path

    def _condition_into(self, node: int) -> Condition:
        parent = self.parents[node]
        return self._branches(int(self.tree.split[parent]))[node - self.tree.child[parent]]

    def _spread_texts(self, stops: Ints, values: Floats, gaps: Bytes) -> Texts:
        tree, size = self.tree, (len(stops), _MOST_LEAVES_NAMED)
        spread = _Spread(np.empty(len(stops), np.int32), np.zeros(size, np.int32), -np.ones(size), np.zeros_like(gaps))
        _follow_spread(tree.nodes, tree.splits, self.parents, stops, values, gaps, room_to_spread(tree), spread)
        texts = once_each(lambda count: f" The row spreads over {counted(count, 'leaf', 'leaves')}", spread.n_leaves)
        for place, (leaves, shares) in enumerate(zip(spread.leaves.T, spread.shares.T, strict=True)):
            rows = np.flatnonzero(spread.n_leaves > place)
            outcomes = outcome_texts(self.model, tree.values[tree.child[leaves[rows]]])
            share_texts = ("; " if place else ": ") + once_each(percent_text, shares[rows]) + " to "
            texts[rows] += share_texts + outcomes + once_each(self._branch_text, stops[rows], leaves[rows])
        rows = np.flatnonzero(spread.n_leaves > _MOST_LEAVES_NAMED)
        texts[rows] += "; " + once_each(percent_text, 1 - spread.shares[rows].sum(axis=1)) + " to the rest"
        spread.gaps[tree.splits.column[tree.split[stops]], np.arange(len(stops))] = KNOWN  # The path has named it.
        return texts + "." + gap_notes(self.model.schema, spread.gaps)

    def _branch_text(self, stop: int, node: int) -> str:
        conditions = []
        while node != stop:
            conditions.append(self._condition_into(node))
            node = int(self.parents[node])
        return f" (as if {conjunction_text(merged(reversed(conditions)), self.model.schema)})"


@kernel
def _find_stops(
    nodes: Nodes, splits: Splits, has_many_levels: Flags, values: Floats, gaps: Bytes, stops: Ints, keys: Words
) -> None:
    """Where each row reaches a leaf or spreads, and a fingerprint of all that its sentence depends on."""
    for row in range(stops.size):
        node, key = 0, np.uint64(0)
        while nodes.split[node] != LEAF:
            column = splits.column[nodes.split[node]]
            value, mark = values[column, row], int(gaps[column, row])
            branch = branch_of(splits, nodes.split[node], value)
            if mark == KNOWN and (has_many_levels[column] or branch == SPREAD):
                mark = 4 + int(value)
            key = stirred(key, mark + ((branch + 2) << 32))
            if branch == SPREAD:
                break
            node = nodes.child[node] + branch
        stops[row], keys[row] = node, key


@kernel
def _follow_spread(
    nodes: Nodes,
    splits: Splits,
    parents: Ints,
    stops: Ints,
    values: Floats,
    gaps: Bytes,
    reached: Reached,
    out: _Spread,
) -> None:
    for row in range(stops.size):
        out.n_leaves[row] = reach(nodes, splits, stops[row], values, row, reached)
        for leaf in range(out.n_leaves[row]):
            node, share = reached.node[leaf], reached.share[leaf]
            for place in range(_MOST_LEAVES_NAMED):
                if share > out.shares[row, place]:
                    node, out.leaves[row, place] = out.leaves[row, place], node
                    share, out.shares[row, place] = out.shares[row, place], share
            node = parents[reached.node[leaf]]
            while node != NO_PARENT and node >= stops[row]:
                column = splits.column[nodes.split[node]]
                out.gaps[column, row] = gaps[column, row]
                node = parents[node]
