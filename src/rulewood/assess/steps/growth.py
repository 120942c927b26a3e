"""A tree's growth, node by node. The grower is handed one node's rows at a time, and its figures are read off."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from rulewood.assess.blocks import Block, Heading, Listing, Table
from rulewood.assess.steps.lesson import Lesson, count_text, exact, figure, over
from rulewood.learn.trees.grower import Subtree, grow
from rulewood.learn.trees.quinlan import observed_thresholds
from rulewood.learn.trees.state import C45, CART, GINI, Settings, Work, new_arena, new_table, new_work
from rulewood.learn.trees.tree import Tree, assemble, at_midpoints, impurities
from rulewood.models.condition import Condition
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.threads import checkpoint
from rulewood.table.dataset import Dataset

_MOST_TERMS = 8
_MOST_LEVELS_TO_LIST = 4


class Node(NamedTuple):
    position: int
    path: tuple[Condition, ...]
    rows: Ints
    weights: Floats


class Candidate(NamedTuple):
    conditions: list[Condition]
    counts: Floats
    """Shape (n_branches, n_classes)."""

    @property
    def column(self) -> int:
        return self.conditions[0].column


def branches(tree: Tree, split: int, data: Dataset) -> list[Condition]:
    """As a textbook has them: silent about gaps in a column without any."""
    column = data.schema.columns[tree.splits.column[split]]
    conditions = tree.splits.conditions(split)
    return conditions if column.has_gaps else [replace(condition, or_missing=False) for condition in conditions]


class Growth:
    def __init__(self, lesson: Lesson) -> None:
        self.lesson, self.data = lesson, lesson.data
        self.settings = lesson.estimator.settings(lesson.data)
        self.tree = self._grown(self.data, self.settings, None)
        self.measure = "Gini" if self.settings.criterion == GINI else "Info"
        self._table = new_table(self.data, self.data.weights.sum(), self.settings.criterion)
        self._alone: dict[int, dict[Any, Any]] = {}  # Each column is sorted once for all its stumps.

    def blocks(self) -> Iterator[Block]:
        """The nodes that are split, level by level."""
        waiting, n_shown = deque([Node(0, (), np.arange(self.data.n_rows, dtype=np.int32), self.data.weights)]), 0
        while waiting and n_shown != self.lesson.max_steps:
            node, n_shown = waiting.popleft(), n_shown + 1
            totals = self.tree.totals[node.position]
            yield Heading(f"Node {n_shown}: {self.lesson.where(node.path)}")
            yield f"|D| = {count_text(totals.sum())}: {self.lesson.class_counts(totals)}."
            yield f"{self.measure}(D) = {self._formula(totals)} = {self._written(self._impurity(totals[None]))}"
            work, children = self._visit(node)
            if self.settings.max_depth and np.count_nonzero(totals) > 1:
                yield from self._by_subsets(node) if self.settings.method == CART else self._by_gain(node, work)
            yield from self._outcome(node, children)
            waiting += [child for child in children if self.tree.split[child.position] != LEAF]
        yield from self.lesson.cut_short(n_shown, int(np.count_nonzero(self.tree.split != LEAF)), "nodes")

    def _grown(self, data: Dataset, settings: Settings, weights: Floats | None) -> Tree:
        grown = grow(data, settings, 1, weights)
        if self.settings.method == C45:
            return assemble(grown, data.schema, observed_thresholds(grown, data))
        return at_midpoints(grown, data.schema)

    def _visit(self, node: Node) -> tuple[Work, list[Node]]:
        """The grower's gains at a node, and the rows that it hands to each child."""
        weights = np.bincount(node.rows, node.weights, self.data.n_rows).astype(np.float64)
        arena, work = new_arena(self.data, weights, 1, 1), new_work(self._table)
        work.gain[:] = -1
        subtree = Subtree.starting_at(self._table, arena, (0, len(node.path), 0, np.count_nonzero(weights), 0, 0, 0.0))
        subtree.advance(self._table, self.settings, work, 0)
        if (split := self.tree.split[node.position]) == LEAF:
            return work, []
        children, rows = [], arena.lines[-1]
        frames = zip(branches(self.tree, split, self.data), subtree.pending.tolist(), strict=True)
        for branch, (condition, (_, _, start, stop, spread_start, spread_stop, share)) in enumerate(frames):
            own, spread = slice(start, stop), slice(spread_start, spread_stop)
            parts = np.append(rows[own], rows[spread]), np.append(arena.weights[own], arena.weights[spread] * share)
            children.append(Node(self.tree.child[node.position] + branch, (*node.path, condition), *parts))
        return work, children

    def _best_test(self, node: Node, column: int) -> Candidate | None:
        """The test that the grower chooses when it has only this column."""
        checkpoint()
        data = self.data
        alone = Dataset(
            replace(data.schema, columns=(data.schema.columns[column],)),
            data.values[column : column + 1],
            data.y,
            data.weights,
            self._alone.setdefault(column, {}),
        )
        weights = np.bincount(node.rows, node.weights, data.n_rows).astype(np.float64)
        stump = self._grown(alone, self.settings._replace(max_depth=1), weights)
        if stump.split[0] == LEAF:
            return None
        conditions = [replace(condition, column=column) for condition in branches(stump, 0, alone)]
        return (
            Candidate(conditions, stump.totals[1:]) if self.settings.method == CART else self._counted(node, conditions)
        )

    def _counted(self, node: Node, conditions: list[Condition]) -> Candidate:
        """Over the rows that have a value."""
        cells, labels = self.data.values[conditions[0].column, node.rows], self.data.y[node.rows]
        conditions = [replace(condition, or_missing=False) for condition in conditions]
        counts = [np.bincount(labels, node.weights * test.holds(cells), self.data.n_classes) for test in conditions]
        return Candidate(conditions, np.array(counts, dtype=np.float64))

    def _by_level(self, node: Node, column: int) -> Candidate:
        """A branch for each level that the node's rows have."""
        cells = self.data.values[column, node.rows]
        known = ~np.isnan(cells)
        levels, slots = np.unique(cells[known], return_inverse=True)
        counts = np.zeros((len(levels), self.data.n_classes))
        np.add.at(counts, (slots, self.data.y[node.rows][known]), node.weights[known])
        return Candidate([Condition(column, levels=(int(level),)) for level in levels], counts)

    def _by_gain(self, node: Node, work: Work) -> Iterator[Block]:
        usable, is_c45 = self.data.usable_columns, self.settings.method == C45
        valid = usable[work.gain[usable] >= 0]
        chosen, weight = self._chosen(node), node.weights.sum()
        best = sorted(valid.tolist(), key=lambda column: (column != chosen, -work.gain[column]))[
            : self.lesson.max_lines
        ]
        tests = [
            self._by_level(node, c) if self.data.schema.n_levels[c] else self._best_test(node, c) for c in sorted(best)
        ]
        if not (found := [test for test in tests if test]):
            return
        yield Listing("\n".join(map(self._sum_text, found)))
        columns: dict[str, list[str]] = {}
        for test in found:
            gain, known, after = work.gain[test.column], test.counts.sum(), self._impurity(test.counts)
            before = self._impurity(test.counts.sum(axis=0)[None])
            price = known / weight * (before - after) - gain
            cells = {
                "attribute": self._name(test),
                "Info_A(D)": figure(after),
                "known": over(known, weight) * bool(weight - known > 1e-9),
            }
            cells |= {"cut's price": figure(price) * bool(price > 1e-9), "gain": figure(round(gain, 12))}
            if is_c45:
                parts = np.append(test.counts.sum(axis=1), max(0, weight - known))
                cells |= {
                    "split info": figure(self._impurity(parts[None])),
                    "gain ratio": figure(round(work.ratio[test.column], 12)),
                }
            for title, cell in cells.items():
                columns.setdefault(title, []).append(cell)
        columns = {title: cells for title, cells in columns.items() if any(cells)}
        yield Table(list(columns), list(zip(*columns.values(), strict=True)), marked=self._place(found, chosen))
        if len(best) < len(valid):
            yield f"These are the {len(best):,} attributes of most gain, out of {len(valid):,}."
        if is_c45 and (counted_in := valid[self._table.in_mean[valid]]).size:
            yield f"The mean gain is {figure(round(work.gain[counted_in].mean(), 12))}."

    def _by_subsets(self, node: Node) -> Iterator[Block]:
        bests = [test for column in self.data.usable_columns.tolist() if (test := self._best_test(node, column))]
        chosen, before = self._chosen(node), self._impurity(self.tree.totals[node.position][None])
        kept = sorted(bests, key=lambda test: (test.column != chosen, self._impurity(test.counts)))[
            : self.lesson.max_lines
        ]
        tests = [test for best in sorted(kept, key=lambda test: test.column) for test in self._with_rivals(node, best)]
        rows = [
            [
                self.lesson.where(test.conditions[:1]),
                self._terms(test),
                self._written(after),
                figure(round(before - after, 12)),
            ]
            for test in tests
            for after in [self._impurity(test.counts)]
        ]
        if rows:
            head = ["split", "sum over both sides", f"{self.measure}_A(D)", "drop"]
            yield Table(head, rows, left=(0, 1), marked=self._place(tests, chosen))
        if len(kept) < len(bests):
            yield f"These are the {len(kept):,} attributes of most drop, out of {len(bests):,}."

    def _with_rivals(self, node: Node, best: Candidate) -> Iterator[Candidate]:
        """A column's best split and, where a few levels are all that the rows have, every other way to part them."""
        levels = self._by_level(node, best.column) if self.data.schema.n_levels[best.column] else None
        if (
            levels is None
            or len(levels.counts) > _MOST_LEVELS_TO_LIST
            or not np.isclose(levels.counts.sum(), best.counts.sum())
        ):
            yield best
            return
        codes = np.array([condition.levels for condition in levels.conditions]).ravel()
        side, parts = best.conditions[0].holds(codes.astype(np.float64)), []
        for size in range(1, len(codes) // 2 + 1):
            for subset in combinations(codes.tolist(), size):
                inside = np.isin(codes, subset)
                if 2 * size < len(codes) or inside[0]:
                    counts = np.array([levels.counts[inside].sum(axis=0), levels.counts[~inside].sum(axis=0)])
                    is_rival = (inside != side).any() and (inside == side).any()
                    parts.append((is_rival, Candidate([Condition(best.column, levels=subset)], counts)))
        yield from (test for _, test in sorted(parts, key=lambda part: part[0]))

    def _outcome(self, node: Node, children: list[Node]) -> Iterator[Block]:
        if not children:
            yield "No test qualifies, so the tree is one leaf."
            return
        yield f"Split on {self.lesson.column_name(self._chosen(node))}:"
        rows = [
            [
                self.lesson.where(child.path[-1:]),
                self.lesson.class_counts(self.tree.totals[child.position]),
                self._fate(child),
            ]
            for child in children
        ]
        yield from self.lesson.table(["branch", "rows", "then"], rows, "branches", left=(0, 1, 2))

    def _fate(self, node: Node) -> str:
        totals = self.tree.totals[node.position]
        if self.tree.split[node.position] != LEAF:
            return "split again"
        if not totals.any():
            return "no rows: answers as its parent does"
        is_small = totals.sum() < self.settings.min_split
        why = (
            "at max_depth"
            if len(node.path) >= self.settings.max_depth
            else "too few rows"
            if is_small
            else "no test qualifies"
        )
        return f"leaf: {self.lesson.classes[totals.argmax()]} ({'pure' if np.count_nonzero(totals) == 1 else why})"

    def _chosen(self, node: Node) -> int:
        split = self.tree.split[node.position]
        return -1 if split == LEAF else int(self.tree.splits.column[split])

    @staticmethod
    def _place(tests: Sequence[Candidate], column: int) -> int | None:
        return next((place for place, test in enumerate(tests) if test.column == column), None)

    def _name(self, test: Candidate) -> str:
        is_category = self.data.schema.n_levels[test.column]
        return self.lesson.column_name(test.column) if is_category else self.lesson.where(test.conditions[:1])

    def _impurity(self, counts: Floats) -> float:
        """The mean over the branches, by weight."""
        return float(impurities(np.ascontiguousarray(counts), self.settings.criterion).sum() / counts.sum())

    def _written(self, impurity: float) -> str:
        return exact(impurity) if self.settings.criterion == GINI else figure(impurity)

    def _formula(self, totals: Floats) -> str:
        shares = [over(count, totals.sum()) for count in totals if count]
        if self.settings.criterion == GINI:
            return _joined(["1", *(f"({share})^2" for share in shares)], " - ")
        return "-" + _joined([f"{share} log2({share})" for share in shares], " - ")

    def _terms(self, test: Candidate) -> str:
        total, present = test.counts.sum(), test.counts.any(axis=0)
        terms = [
            f"{over(counts.sum(), total)} {self.measure}({_joined(list(map(count_text, counts[present])), ', ')})"
            for counts in test.counts[: _MOST_TERMS + 1]
        ]
        return _joined(terms, " + ")

    def _sum_text(self, test: Candidate) -> str:
        return f"{self._name(test)}: Info_A(D) = {self._terms(test)} = {figure(self._impurity(test.counts))}"


def _joined(terms: list[str], sign: str) -> str:
    return sign.join(terms if len(terms) <= _MOST_TERMS else [*terms[:_MOST_TERMS], "..."])
