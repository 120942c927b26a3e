"""Local search for the tree with the least loss for its size."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from rulewood.learn.one_page import draft
from rulewood.learn.one_page.draft import Draft, Goal
from rulewood.learn.one_page.growing import grow
from rulewood.learn.one_page.refitting import refit
from rulewood.learn.one_page.routing import COLUMN, partition
from rulewood.learn.one_page.sample import Sample
from rulewood.learn.one_page.splitting import ENTROPY, GINI, Work
from rulewood.runtime.arrays import Ints
from rulewood.runtime.threads import checkpoint, parallel_map

T = TypeVar("T")
R = TypeVar("R")

MOST_LEAVES = 16_384
_N_RIVALS = 3
_CELLS_WORTH_SHARING = 40_000

Scored = tuple[float, Draft]
Replace = Callable[["Search", Draft, Ints], tuple[Draft, bool]]
"""Gives a subtree's successor, and whether that is final or its own branches are next."""


class Search:
    """One thread's working space for a sample. Its methods reorder the rows that they are given."""

    def __init__(self, sample: Sample, n_classes: int, n_jobs: int | None = 1) -> None:
        self.sample, self.n_classes, self.n_jobs = sample, n_classes, n_jobs
        self.work, capacity = Work.for_sample(sample, n_classes), 2 * min(len(sample.y), MOST_LEAVES) + 3
        self.space = Draft.empty(capacity, n_classes)
        self.losses, self.scores = np.empty((capacity, n_classes)), np.empty(capacity)
        self._idle: list[Search] = []

    def thinned(self, n_rows: int) -> "Search":
        sample = self.sample.thinned(n_rows)
        return self if sample is self.sample else Search(sample, self.n_classes, self.n_jobs)

    def _each(self, job: Callable[["Search", T], R], items: Sequence[T], n_rows: int) -> list[R]:
        """Do a job for each item, on several threads if ``n_rows`` repay that."""
        if self.n_jobs == 1 or len(items) < 2 or n_rows * len(self.sample.n_bins) < _CELLS_WORTH_SHARING:
            return [job(self, item) for item in items]

        def borrowing(item: T) -> R:
            try:
                helper = self._idle.pop()
            except IndexError:
                helper = Search(self.sample, self.n_classes)
            result = job(helper, item)
            self._idle.append(helper)
            return result

        return parallel_map(borrowing, items, self.n_jobs)

    def grown(self, rows: Ints, goal: Goal, first: Ints | None = None, criterion: int = GINI) -> Scored:
        columns = self.work.columns
        first = columns if first is None else first
        score, tree = self.pruned(
            grow(self.space, self.sample, rows, first, columns[None], criterion, goal, self.work), goal
        )
        return score, tree.copy()

    def promising(self, rows: Ints, goal: Goal) -> Ints:
        """The columns, by what their best test gains on these rows."""
        columns, free = self.work.columns, goal._replace(test_price=-1.0)
        grow(self.space.part(0, 3), self.sample, rows, columns, columns[None], GINI, free, self.work)
        return columns[np.argsort(-self.work.gains, kind="stable")]

    def pruned(self, tree: Draft, goal: Goal) -> Scored:
        """Prunes in place."""
        if len(tree.nodes) > len(self.scores):
            self.losses, self.scores = np.empty_like(tree.counts), np.empty(len(tree.nodes))
        size, score = draft.prune(tree, goal, self.losses, self.scores)
        return score, tree.part(0, size)

    def recounted(self, tree: Draft, rows: Ints, goal: Goal) -> Scored:
        draft.tally(tree, self.sample, rows, self.work)
        return self.pruned(tree, goal)

    def refitted(self, tree: Draft, rows: Ints, goal: Goal, n_passes: int) -> Scored:
        score, tree = self.pruned(tree, goal)
        for _ in range(n_passes if len(tree.nodes) > 1 else 0):
            if not refit(tree, self.sample, rows, self.losses, goal.level_price, self.work):
                break
            score, tree = self.pruned(tree, goal)
        return score, tree

    def improved(self, tree: Draft, rows: Ints, goal: Goal, reach: int) -> Draft:
        """From the root down, let each subtree's rivals try to replace it, if it has at most ``reach`` leaves."""

        def replace(search: Search, part: Draft, rows: Ints) -> tuple[Draft, bool]:
            return search._best_rival(part, rows, goal) if part.n_leaves <= reach else part, False

        return self._rebuilt(tree, rows, replace) if reach > 7 else tree

    def extended(self, tree: Draft, rows: Ints, goal: Goal) -> Draft:
        """The tree with a greedy subtree in place of each leaf."""

        def replace(search: Search, part: Draft, rows: Ints) -> tuple[Draft, bool]:
            return (part, False) if len(part.nodes) > 1 else (search.grown(rows, goal)[1], True)

        return self._rebuilt(tree, rows, replace)

    def _rebuilt(self, tree: Draft, rows: Ints, replace: Replace) -> Draft:
        """Replace subtrees from the root down. The larger ones go one at a time, and the rest are shared out."""
        settled, small = self._top(tree.copy(), rows, replace, len(rows) // 3)
        small.sort(key=lambda entry: -len(entry[2]))
        parts = self._each(
            lambda search, entry: Draft.joined(search._top(*entry[1:], replace, -1)[0]), small, len(rows)
        )
        for (place, _, _), part in zip(small, parts, strict=True):
            settled[place] = part
        tree = Draft.joined(settled)
        draft.measure(tree.nodes)
        return tree

    def _top(
        self, tree: Draft, rows: Ints, replace: Replace, few_rows: int
    ) -> tuple[list[Draft], list[tuple[int, Draft, Ints]]]:
        """The pieces of the new tree in reading order, and the subtrees of ``few_rows`` that are left, with places."""
        settled: list[Draft] = []
        small, pending = [], [(tree, rows)]
        while pending:
            checkpoint()
            part, rows = pending.pop()
            if is_final := len(rows) <= few_rows:
                small.append((len(settled), part, rows))
            else:
                part, is_final = replace(self, part, rows)
            settled.append(part if is_final else part.part(0, 1))
            if len(part.nodes) > 1 and not is_final:
                column = int(part.nodes[0, COLUMN])
                middle = partition(self.sample.cells, rows, column, part.sides[0], self.work.spare[0])
                left, right = part.branches()
                pending += [(right, rows[middle:]), (left, rows[:middle])]
        return settled, small

    def _best_rival(self, tree: Draft, rows: Ints, goal: Goal) -> Draft:
        """The rivals are its own branches, and greedy trees that start with each of the most promising columns."""
        best = self.pruned(tree, goal)
        tree = best[1]
        if best[0] <= goal.test_price * min(2, tree.n_leaves):  # No larger tree can pay for its tests.
            return tree
        if tree.n_leaves == 1:
            return self.grown(rows, goal)[1]
        columns = self.promising(rows, goal)[:_N_RIVALS]

        def grown_from(search: Search, rank: int) -> Scored:
            criterion = ENTROPY if rank % 2 == 0 and self.n_classes > 2 else GINI
            return search.grown(rows.copy(), goal, columns[rank : rank + 1], criterion)

        rivals = [self.recounted(branch.copy(), rows, goal) for branch in tree.branches() if branch.n_leaves > 1]
        rivals += self._each(grown_from, range(len(columns)), len(rows))
        rival = self.refitted(min(rivals, key=score_of)[1], rows, goal, 1) if rivals else best
        return rival[1] if rival[0] < best[0] - 1e-6 else tree


def score_of(scored: Scored) -> float:
    return scored[0]
