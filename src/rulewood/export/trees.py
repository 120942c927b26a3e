"""Trees as nested choices, kept shallow, since every engine limits nesting."""

from collections import deque
from collections.abc import Callable
from functools import cache

import numpy as np

from rulewood.export.conditions import shortest
from rulewood.export.program import (
    AtLeast,
    Choice,
    Either,
    Expression,
    Operation,
    Program,
    Test,
    is_zero,
    total,
)
from rulewood.models.condition import Condition, is_missing
from rulewood.models.forest import Forest
from rulewood.models.splits import SPREAD
from rulewood.models.walk import LEAF
from rulewood.table.schema import Schema

_MOST_LEVELS_REPEATED = 8


class Trees:
    """A forest's arrays as lists, which are quicker to read one item at a time."""

    def __init__(self, forest: Forest, schema: Schema) -> None:
        self.forest, self.schema = forest, schema
        self.split, self.child = forest.split.tolist(), forest.child.tolist()
        self.missing, self.n_branches = forest.splits.missing.tolist(), forest.splits.n_branches.tolist()
        self.bounds = [*forest.roots.tolist(), len(self.split)]
        self.conditions = cache(forest.splits.conditions)

    def nodes(self, tree: int) -> range:
        return range(self.bounds[tree], self.bounds[tree + 1])

    def children(self, node: int) -> range:
        return range(self.child[node], self.child[node] + self.n_branches[self.split[node]])

    def spreads_at(self, node: int) -> bool:
        return self.split[node] != LEAF and self.missing[self.split[node]] == SPREAD

    def spreads(self, tree: int) -> bool:
        return any(map(self.spreads_at, self.nodes(tree)))

    def shares(self, node: int) -> list[float]:
        weights = self.forest.weight[self.children(node)]
        return (weights / weights.sum()).tolist()

    def gap(self, node: int) -> Condition:
        """The test that a row passes if it spreads at this node."""
        conditions = self.conditions(self.split[node])
        column = conditions[0].column
        if conditions[0].levels is None:
            return is_missing(column, is_category=False)
        listed = tuple(sorted(code for condition in conditions for code in condition.levels or ()))
        return shortest(Condition(column, levels=listed, negated=True, or_missing=True), self.schema.columns[column])

    def value(self, leaf: int) -> list[float]:
        return self.forest.values[self.child[leaf]].tolist()

    def leaves(self, tree: int) -> list[int]:
        """In reading order."""
        found, pending = [], [self.bounds[tree]]
        while pending:
            if self.split[node := pending.pop()] == LEAF:
                found.append(node)
            else:
                pending += reversed(self.children(node))
        return found

    def distinct_values(self, tree: int) -> tuple[dict[int, int], np.ndarray]:
        """For each leaf a number from 1, which leaves of equal value share, and the value for each number."""
        leaves = [node for node in self.nodes(tree) if self.split[node] == LEAF]
        values, numbers = np.unique(self.forest.values[self.forest.child[leaves]], axis=0, return_inverse=True)
        return dict(zip(leaves, (numbers + 1).tolist(), strict=True)), values

    def choice(self, tree: int, at_stop: Callable[[int], Expression], program: Program) -> Expression:
        """``at_stop`` of the node where a row stops: a leaf, or the first node at which it spreads.

        A node's deepest branch is not nested but continues its list of arms. The nesting is then at most the logarithm
        of the number of leaves, however deep the tree is.
        """
        built: dict[int, tuple[int, Expression]] = {}
        for node in reversed(self.nodes(tree)):
            if (split := self.split[node]) == LEAF:
                built[node] = 0, at_stop(node)
                continue
            depths, values = map(list, zip(*map(built.pop, self.children(node)), strict=True))
            conditions = list(self.conditions(split))
            if self.missing[split] == SPREAD:
                last_depth, last = 0, at_stop(node)
            else:
                place = max(range(len(depths)), key=lambda branch: (depths[branch], branch == self.missing[split]))
                last_depth, last, _ = depths.pop(place), values.pop(place), conditions.pop(place)
            whole = last if isinstance(last, Choice) else Choice(deque(), last)
            whole.arms.extendleft(reversed(list(zip(conditions, values, strict=True))))  # type: ignore[attr-defined]
            depth = max(last_depth, max(depths) + 1)
            is_too_deep = depth >= program.max_nesting and node != self.bounds[tree]
            built[node] = (0, program.define("branch", whole)) if is_too_deep else (depth, whole)
        return built[self.bounds[tree]][1]

    def blend(self, tree: int, program: Program, first: int = 0) -> list[Expression]:
        """A spreading tree's scores, from ``first`` on: at each node, the sum over branches of gate times child."""
        built: dict[int, tuple[int, list[Expression]]] = {}
        for node in reversed(self.nodes(tree)):
            if self.split[node] == LEAF:
                built[node] = 0, list(self.value(node)[first:])
                continue
            depths, children = zip(*map(built.pop, self.children(node)), strict=True)
            conditions, shares = self.conditions(self.split[node]), self.shares(node)
            gap = self._short_gap(node, program) if self.spreads_at(node) else None
            scores = [_blended(conditions, gap, shares, values) for values in zip(*children, strict=True)]
            depth = max(depths) + 2
            if depth >= program.max_nesting:
                depth, scores = 0, [s if isinstance(s, float) else program.define("branch", s) for s in scores]
            built[node] = depth, scores
        return built[self.bounds[tree]][1]

    def _short_gap(self, node: int, program: Program) -> Test:
        """Each branch repeats this test, so a long one is defined once."""
        gap = self.gap(node)
        if len(gap.levels or ()) <= _MOST_LEVELS_REPEATED:
            return gap
        return AtLeast(program.define("gap", Choice([(gap, 1)], 0)), 1)


def _blended(
    conditions: list[Condition], gap: Test | None, shares: list[float], values: tuple[Expression, ...]
) -> Expression:
    """Only the branches that a row enters are evaluated, and those that can only add zero are left out."""
    direct: list[tuple[Test, Expression]] = []
    terms: list[Expression] = []
    mean = 0.0
    for condition, share, value in zip(conditions, shares, values, strict=True):
        if is_zero(value):
            continue
        if gap is None or isinstance(value, float):
            direct.append((condition, value))
            mean += share * value if isinstance(value, float) else 0
        else:
            gated = Operation("product", (Choice([(gap, share)], 1.0), value))
            terms.append(Choice([(Either((condition, gap)), gated)], 0.0))
    if gap is not None and mean:
        direct.append((gap, mean))
    return total([Choice(direct, 0.0), *terms] if direct else terms)
