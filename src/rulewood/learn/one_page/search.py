"""Local search for the tree with the least loss for its size."""

import numpy as np

from rulewood.learn.one_page import draft
from rulewood.learn.one_page.draft import COLUMN, EXTRA_LEVELS, SIZE, Draft, Goal
from rulewood.learn.one_page.knobs import P
from rulewood.learn.one_page.sample import Sample
from rulewood.learn.one_page.splitting import ENTROPY, GINI, Work
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.threads import checkpoint

MOST_LEAVES = 16_384

Scored = tuple[float, Draft]


class Search:
    """One thread's working space for a sample. Its methods reorder the rows that they are given."""

    def __init__(self, sample: Sample, n_classes: int) -> None:
        self.sample, self.columns = sample, sample.all_columns()
        self.work = Work.for_sample(sample, n_classes)
        capacity = 2 * min(len(sample.y), MOST_LEAVES) + 1
        self.space = Draft.empty(capacity, n_classes)
        self.losses, self.scores = np.empty((capacity, n_classes)), np.empty(capacity)
        self.side = np.zeros(256, dtype=np.uint8)

    def grown(self, rows: Ints, goal: Goal, first: Ints | None = None, criterion: int = GINI) -> Scored:
        first = self.columns if first is None else first
        size = draft.grow(self.space, self.sample, rows, first, self.columns[None], criterion, goal, self.work)
        score, tree = self.pruned(self.space.part(0, size), goal)
        return score, tree.copy()

    def pruned(self, tree: Draft, goal: Goal) -> Scored:
        """Prunes in place."""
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

    def improved(self, tree: Draft, rows: Ints, goal: Goal) -> Draft:
        """From the root down, let each subtree's rivals try to replace it."""
        settled, pending = [], [(tree.copy(), rows)]
        while pending:
            checkpoint()
            tree, rows = pending.pop()
            tree = self._best_rival(tree, rows, goal)
            settled.append(tree.part(0, 1))
            if len(tree.nodes) > 1:
                column = int(tree.nodes[0, COLUMN])
                middle = draft.partition(self.sample.cells, rows, column, tree.sides[0], self.work.spare[0])
                left, right = tree.branches()
                pending += [(right, rows[middle:]), (left, rows[:middle])]
        tree = Draft.joined(settled)
        draft.measure(tree.nodes)
        return tree

    def _best_rival(self, tree: Draft, rows: Ints, goal: Goal) -> Draft:
        """The rivals are its own branches, and greedy trees that start with each of the most promising columns."""
        best = self.pruned(tree, goal)
        tree = best[1]
        if best[0] <= goal.test_price or not len(rows):
            return tree
        rivals = []
        if len(tree.nodes) > 3:
            rivals += [self.recounted(branch.copy(), rows, goal) for branch in tree.branches() if len(branch.nodes) > 1]
        draft.grow(self.space.part(0, 3), self.sample, rows, self.columns, self.columns[None], GINI, goal, self.work)
        promising = np.argsort(-self.work.gains, kind="stable").astype(np.int32)
        for rank in range(min(len(promising), P.cand if len(tree.nodes) > 1 else 1)):
            criterion = P.crit if P.crit < 2 else (ENTROPY, GINI)[rank % 2]
            rivals.append(self.grown(rows, goal, promising[rank : rank + 1], criterion))
        rivals.sort(key=lambda rival: rival[0])
        for place, rival in enumerate(rivals):
            if place < P.tao:
                rival = self.refitted(rival[1], rows, goal, 1)
            if rival[0] < best[0] - 1e-6:
                best = rival
        return best[1]


def opening_order(tree: Draft, goal: Goal) -> tuple[Ints, Floats]:
    """The inner nodes, each after its parent, in the reverse of the order that weakest-link pruning cuts them; and
    the score before any is opened and after each.
    """
    n_nodes = len(tree.nodes)
    own = np.empty(n_nodes)
    by_class = np.empty(tree.counts.shape[1])
    for node in range(n_nodes):
        own[node] = draft.leaf_loss(tree.counts[node], goal, by_class)
    sizes, extras, losses = tree.nodes[:, SIZE].tolist(), tree.nodes[:, EXTRA_LEVELS].tolist(), own.tolist()
    gains = np.zeros(n_nodes)
    # Each subtree's tests, in runs of rising mean gain. A test joins the runs below it that gain more than it does.
    runs: dict[int, list[tuple[float, list[int]]]] = {}
    for node in range(n_nodes - 1, -1, -1):
        if sizes[node] > 1:
            right = node + 1 + sizes[node + 1]
            gains[node] = gain = losses[node] - losses[node + 1] - losses[right] - goal.level_price * extras[node]
            below, members = sorted(runs.pop(node + 1, []) + runs.pop(right, [])), [node]
            while below and below[-1][0] >= gain / len(members):
                mean, more = below.pop()
                gain, members = gain + mean * len(more), members + more
            runs[node] = [*below, (gain / len(members), members)]
    order = np.array([node for _, members in reversed(runs.get(0, [])) for node in members], dtype=np.int32)
    return order, losses[0] - np.append(0, np.cumsum(gains[order]))


def opened(tree: Draft, inner: Ints) -> Draft:
    """The tree with only these inner nodes."""
    kept = np.unique(np.concatenate([[0], inner + 1, inner + 1 + tree.nodes[inner + 1, SIZE]]))
    part = Draft(tree.nodes[kept], tree.sides[kept], tree.counts[kept])
    part.nodes[:, SIZE] = 1
    part.nodes[np.searchsorted(kept, inner), SIZE] = 3
    draft.measure(part.nodes)
    return part
