"""Trees as expressions, kept shallow, since every engine limits nesting."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from rulewood.export.conditions import shortest
from rulewood.export.outlines import NESTED, Outline, Tests, list_lines, plan_nesting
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
from rulewood.runtime.arrays import Floats, Longs
from rulewood.table.schema import Schema

_MOST_LEVELS_REPEATED = 8


class Trees:
    """A forest, with some of its arrays as lists, which are quicker to read one item at a time."""

    def __init__(self, forest: Forest, schema: Schema) -> None:
        self.forest, self.schema = forest, schema
        self.bounds = [*forest.roots.tolist(), len(forest.split)]
        self.tests = Tests(forest.splits)
        self.conditions, self._gaps = self.tests.of_split, cache(self._gap_of)
        self._is_leaf = forest.split == LEAF
        self._spreading = np.append(forest.splits.missing == SPREAD, False)[forest.split]

    @cached_property
    def split(self) -> list[int]:
        return np.append(self.tests.same, LEAF)[self.forest.split].tolist()

    @cached_property
    def child(self) -> list[int]:
        return self.forest.child.tolist()

    @cached_property
    def n_branches(self) -> list[int]:
        return self.forest.splits.n_branches.tolist()

    def nodes(self, tree: int) -> range:
        return range(self.bounds[tree], self.bounds[tree + 1])

    def children(self, node: int) -> range:
        return range(self.child[node], self.child[node] + self.n_branches[self.split[node]])

    def spreads_at(self, node: int) -> bool:
        return bool(self._spreading[node])

    def spreads(self, tree: int) -> bool:
        return bool(self._spreading[self.bounds[tree] : self.bounds[tree + 1]].any())

    def shares(self, node: int) -> list[float]:
        children = self.children(node)
        whole = sum(weights := self.forest.weight[children.start : children.stop].tolist())
        return [weight / whole for weight in weights]

    def gap(self, node: int) -> Condition:
        """The test that a row passes if it spreads at this node."""
        return self._gaps(self.split[node])

    def _gap_of(self, split: int) -> Condition:
        conditions = self.conditions(split)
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

    def distinct_values(self, tree: int) -> tuple[Longs, Floats]:
        """For each of a tree's leaves a number, which leaves of equal value share, and each number's value.

        The numbers are listed by node.
        """
        nodes, values = slice(self.bounds[tree], self.bounds[tree + 1]), self.forest.values
        rows, numbers = self.forest.child[nodes][self._is_leaf[nodes]], np.zeros(nodes.stop - nodes.start, np.int64)
        low = rows.min()
        distinct = np.bincount(rows - low).nonzero()[0]
        number_of: dict[bytes, int] = {}
        numbered = [number_of.setdefault(row, len(number_of)) for row in _as_bytes(values[distinct + low])]
        numbers[self._is_leaf[nodes]] = np.array(numbered)[distinct.searchsorted(rows - low)]
        return numbers, np.frombuffer(b"".join(number_of)).reshape(len(number_of), -1)

    def outline(self, tree: int, numbers: Longs, values: Sequence[Expression], program: Program) -> Expression:
        """``values[numbers[node]]`` for the node where a row stops: a leaf, or the first node at which it spreads.

        Nodes count from the tree's root. Parts that would nest too deep become definitions.
        """
        root, end = self.bounds[tree : tree + 2]
        if self._is_leaf[root]:
            return values[numbers[0]]
        arrays, (depths, onward) = (self.forest.nodes, self.forest.splits), np.empty((2, end - root), np.int64)
        plan_nesting(*arrays, root, program.max_nesting, depths, onward)
        is_apart, lines = depths == program.max_nesting, np.zeros((4, 2 * (end - root)), np.int64)
        is_end, numbers, values = is_apart | self._is_leaf[root:end], np.concatenate([numbers, [NESTED]]), list(values)

        def part(top: int) -> Outline:
            size = list_lines(*arrays, self.tests.first, root, top, onward, is_end, lines)
            return Outline(self.tests, values, lines[0, :size].copy(), numbers[lines[1, :size]], lines[2, :size].copy())

        for top in (is_apart[1:].nonzero()[0][::-1] + 1).tolist():
            values.append(program.define("branch", part(top)))
            numbers[top] = len(values) - 1
        return part(0)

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


def _as_bytes(rows: Floats) -> list[bytes]:
    return np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel().tolist()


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
