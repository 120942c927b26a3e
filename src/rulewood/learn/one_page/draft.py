"""A tree under construction, what it is judged by, and the kernels that count and prune it."""

from typing import NamedTuple

import numpy as np

from rulewood.learn.one_page.routing import COLUMN, EXTRA_LEVELS, SIZE, START, descend
from rulewood.learn.one_page.sample import Sample
from rulewood.learn.one_page.splitting import Work
from rulewood.runtime.arrays import Bytes, Floats, Ints
from rulewood.runtime.kernel import kernel

FATE = START
_TEST, _LEAF, _IDLE, _UNREACHED = range(4)


class Draft(NamedTuple):
    """Nodes in reading order, so that a subtree is a slice: a node, then all of its branch 0, then all of branch 1."""

    nodes: Ints
    """For each node: its ``COLUMN``, the ``SIZE`` of its subtree (1 at a leaf), its test's ``EXTRA_LEVELS``, and
    while a kernel runs, the ``START`` and ``STOP`` of its rows, or its ``FATE``."""
    sides: Bytes
    """The branch of each bin."""
    counts: Floats

    @classmethod
    def empty(cls, n_nodes: int, n_classes: int) -> "Draft":
        return cls(np.zeros((n_nodes, 5), np.int32), np.empty((n_nodes, 256), np.uint8), np.empty((n_nodes, n_classes)))

    @classmethod
    def joined(cls, parts: list["Draft"]) -> "Draft":
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    @property
    def n_leaves(self) -> int:
        return (len(self.nodes) + 1) // 2

    def used_columns(self) -> Ints:
        """Those that are tested on the most rows come first."""
        inner = self.nodes[:, SIZE] > 1
        reach = np.bincount(self.nodes[inner, COLUMN], self.counts[inner].sum(axis=1))
        return np.argsort(-reach, kind="stable")[: np.count_nonzero(reach)].astype(np.int32)

    def part(self, start: int, stop: int) -> "Draft":
        return Draft(self.nodes[start:stop], self.sides[start:stop], self.counts[start:stop])

    def copy(self) -> "Draft":
        return Draft(self.nodes.copy(), self.sides.copy(), self.counts.copy())

    def branches(self) -> tuple["Draft", "Draft"]:
        middle = 1 + int(self.nodes[1, SIZE])
        return self.part(1, middle), self.part(middle, len(self.nodes))


class Goal(NamedTuple):
    """The search lowers the sum of the leaves' losses and the tests' prices, all in rows."""

    costs: Floats
    """``costs[actual, predicted]``, or an empty matrix if every error costs 1."""
    smoothness: float
    """The share of the loss that is the Brier score. The rest is the cost of errors."""
    test_price: float
    level_price: float
    """For each level that a test lists, past the first."""


@kernel
def leaf_loss(counts: Floats, goal: Goal, by_class: Floats) -> float:
    """The loss of one prediction for all these rows. ``by_class`` gets what one more row of each class would add."""
    total, squares, choice, least = 1e-300, 0.0, 0, np.inf
    for label in range(counts.size):
        total, squares, cost = total + counts[label], squares + counts[label] ** 2, -counts[label]
        if goal.costs.size:
            cost = 0.0
            for actual in range(counts.size):
                cost += counts[actual] * goal.costs[actual, label]
        if cost < least:
            choice, least = label, cost
    loss = 0.0
    for label in range(counts.size):
        cost = goal.costs[label, choice] if goal.costs.size else 1.0 * (label != choice)
        brier = 1 + (squares / total - 2 * counts[label]) / total
        by_class[label] = cost + goal.smoothness * (brier - cost)
        loss += counts[label] * by_class[label]
    return loss


@kernel
def fill_losses(counts: Floats, goal: Goal, by_class: Floats) -> None:
    for place in range(len(counts)):
        leaf_loss(counts[place], goal, by_class[place])


@kernel
def measure(nodes: Ints) -> None:
    """Work out each ``SIZE``, given only that it is above 1 at the inner nodes."""
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node, SIZE] > 1:
            left = nodes[node + 1, SIZE]
            nodes[node, SIZE] = 1 + left + nodes[node + 1 + left, SIZE]


def tally(tree: Draft, sample: Sample, rows: Ints, work: Work) -> None:
    """Count these rows' classes at every node."""
    descend(tree.nodes, tree.sides, 0, sample.cells, rows, work.spare[0], work.block)
    count_leaves(tree.nodes, tree.counts, sample.y, sample.weights, rows, work.spare[0])


@kernel
def count_leaves(nodes: Ints, counts: Floats, labels: Ints, weights: Floats, rows: Ints, leaves: Ints) -> None:
    """``tally``, for rows whose leaves are known."""
    cells = counts.reshape(-1)
    for cell in range(cells.size):
        cells[cell] = 0.0
    for row in rows:
        counts[leaves[row], labels[row]] += weights[row]
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node, SIZE] > 1:
            for label in range(counts.shape[1]):
                counts[node, label] = counts[node + 1, label] + counts[node + 1 + nodes[node + 1, SIZE], label]


@kernel
def prune(tree: Draft, goal: Goal, losses: Floats, scores: Floats) -> tuple[int, float]:
    """Cut the tests that divide no rows or do not pay their price.

    Returns the number of nodes left, which move to the front, and their score. ``losses`` gets each one's loss for a
    row of each class.
    """
    nodes = tree.nodes
    for node in range(len(nodes) - 1, -1, -1):
        scores[node], fate, mass = leaf_loss(tree.counts[node], goal, losses[node]), _LEAF, 0.0
        for label in range(losses.shape[1]):
            mass += tree.counts[node, label]
        if mass == 0 and node:
            fate = _UNREACHED
        elif nodes[node, SIZE] > 1:
            right = node + 1 + nodes[node + 1, SIZE]
            kept = scores[node + 1] + scores[right]
            price = goal.test_price + goal.level_price * nodes[node, EXTRA_LEVELS]
            if nodes[node + 1, FATE] == _UNREACHED or nodes[right, FATE] == _UNREACHED:
                scores[node], fate = kept, _IDLE if mass > 0 else _LEAF
            elif kept + price < scores[node]:
                scores[node], fate = kept + price, _TEST
        nodes[node, FATE] = fate
    size, node = 0, 0
    while node < len(nodes):
        fate = nodes[node, FATE]
        step = 1 if fate in (_TEST, _IDLE) else nodes[node, SIZE]
        if fate in (_TEST, _LEAF):
            nodes[size, COLUMN], nodes[size, SIZE] = nodes[node, COLUMN], 3 if fate == _TEST else 1
            nodes[size, EXTRA_LEVELS] = nodes[node, EXTRA_LEVELS]
            for code in range(256 if fate == _TEST and size < node else 0):
                tree.sides[size, code] = tree.sides[node, code]
            for label in range(losses.shape[1]):
                tree.counts[size, label], losses[size, label] = tree.counts[node, label], losses[node, label]
            size += 1
        node += step
    measure(nodes[:size])
    return size, scores[0]
