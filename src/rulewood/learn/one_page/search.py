"""Local search for the tree with the least loss for its size."""

from collections.abc import Callable

import numpy as np

from rulewood.learn.one_page import draft
from rulewood.learn.one_page.draft import COLUMN, Draft, Goal
from rulewood.learn.one_page.sample import Sample
from rulewood.learn.one_page.splitting import ENTROPY, GINI, Work
from rulewood.runtime.arrays import Ints
from rulewood.runtime.threads import checkpoint

MOST_LEAVES = 16_384
_N_RIVALS = 3

Scored = tuple[float, Draft]


class Search:
    """One thread's working space for a sample. Its methods reorder the rows that they are given."""

    def __init__(self, sample: Sample, n_classes: int, columns: Ints | None = None) -> None:
        self.sample, self.columns = sample, sample.all_columns() if columns is None else columns
        self.n_classes, self.work = n_classes, Work.for_sample(sample, n_classes)
        capacity = 2 * min(len(sample.y), MOST_LEAVES) + 3
        self.space = Draft.empty(capacity, n_classes)
        self.losses, self.scores = np.empty((capacity, n_classes)), np.empty(capacity)
        self.side = np.zeros(256, dtype=np.uint8)

    def thinned(self, n_rows: int) -> "Search":
        sample = self.sample.thinned(n_rows)
        return self if sample is self.sample else Search(sample, self.n_classes, self.columns)

    def grown(self, rows: Ints, goal: Goal, first: Ints | None = None, criterion: int = GINI) -> Scored:
        first = self.columns if first is None else first
        size = draft.grow(self.space, self.sample, rows, first, self.columns[None], criterion, goal, self.work)
        score, tree = self.pruned(self.space.part(0, size), goal)
        return score, tree.copy()

    def promising(self, rows: Ints, goal: Goal) -> Ints:
        """The columns, by what their best test gains on these rows."""
        free = goal._replace(test_price=-1.0)
        draft.grow(self.space.part(0, 3), self.sample, rows, self.columns, self.columns[None], GINI, free, self.work)
        return self.columns[np.argsort(-self.work.gains[self.columns], kind="stable")]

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
            checkpoint()
            if not draft.refit(
                tree, self.sample, rows, self.columns, self.losses, goal.level_price, self.work, self.side
            ):
                break
            score, tree = self.recounted(tree, rows, goal)
        return score, tree

    def improved(self, tree: Draft, rows: Ints, goal: Goal, reach: int) -> Draft:
        """From the root down, let each subtree's rivals try to replace it, if it has at most ``reach`` leaves."""

        def replace(part: Draft, rows: Ints) -> tuple[Draft, bool]:
            return self._best_rival(part, rows, goal) if part.n_leaves <= reach else part, False

        return self._rebuilt(tree, rows, replace) if reach > 7 else tree

    def extended(self, tree: Draft, rows: Ints, goal: Goal) -> Draft:
        """The tree with a greedy subtree in place of each leaf."""
        return self._rebuilt(
            tree, rows, lambda part, rows: (part, False) if len(part.nodes) > 1 else (self.grown(rows, goal)[1], True)
        )

    def _rebuilt(self, tree: Draft, rows: Ints, replace: Callable[[Draft, Ints], tuple[Draft, bool]]) -> Draft:
        """``replace`` gives each subtree's successor, and whether that is final or its own branches are next."""
        settled, pending = [], [(tree.copy(), rows)]
        while pending:
            checkpoint()
            part, rows = pending.pop()
            part, is_final = replace(part, rows)
            settled.append(part if is_final else part.part(0, 1))
            if len(part.nodes) > 1 and not is_final:
                column = int(part.nodes[0, COLUMN])
                middle = draft.partition(self.sample.cells, rows, column, part.sides[0], self.work.spare[0])
                left, right = part.branches()
                pending += [(right, rows[middle:]), (left, rows[:middle])]
        tree = Draft.joined(settled)
        draft.measure(tree.nodes)
        return tree

    def _best_rival(self, tree: Draft, rows: Ints, goal: Goal) -> Draft:
        """The rivals are its own branches, and greedy trees that start with each of the most promising columns."""
        best = self.pruned(tree, goal)
        tree = best[1]
        if best[0] <= goal.test_price * min(2, tree.n_leaves):  # No larger tree can pay for its tests.
            return tree
        if tree.n_leaves == 1:
            return self.grown(rows, goal)[1]
        rivals = [self.recounted(branch.copy(), rows, goal) for branch in tree.branches() if branch.n_leaves > 1]
        for rank, column in enumerate(self.promising(rows, goal)[:_N_RIVALS]):
            criterion = ENTROPY if rank % 2 == 0 and tree.counts.shape[1] > 2 else GINI
            rivals.append(self.grown(rows, goal, np.array([column]), criterion))
        rival = self.refitted(min(rivals, key=score_of)[1], rows, goal, 1) if rivals else best
        return rival[1] if rival[0] < best[0] - 1e-6 else tree


def score_of(scored: Scored) -> float:
    return scored[0]
