"""A tree under construction, and the kernels that grow, prune and refit it."""

from typing import NamedTuple

import numpy as np

from rulewood.learn.one_page.sample import Sample
from rulewood.learn.one_page.splitting import AGREEMENT, Work, best_test
from rulewood.runtime.arrays import Bytes, Floats, Ints
from rulewood.runtime.kernel import inline, kernel

COLUMN, SIZE, EXTRA_LEVELS, START, STOP = range(5)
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
def partition(cells: Bytes, rows: Ints, column: int, side: Bytes, spare: Ints) -> int:
    """Move the rows of branch 0 to the front, keeping their order, and count them."""
    for place in range(rows.size):  # Reading in a pass of its own is faster: no read waits for a store's address.
        spare[place] = rows[place] ^ -np.int32(side[cells[rows[place], column]])
    n_left = 0
    for place in range(rows.size):
        marked = spare[place]
        rows[n_left], spare[place - n_left] = marked, ~marked
        n_left += marked >= 0
    for place in range(n_left, rows.size):
        rows[place] = spare[place - n_left]
    return n_left


@kernel
def descend(nodes: Ints, sides: Bytes, root: int, cells: Bytes, rows: Ints, leaves: Ints) -> None:
    """Find each row's leaf below ``root``. Eight rows step in turn, so that their memory reads overlap."""
    for place in range(rows.size):
        leaves[place] = root
    for start in range(0, rows.size if nodes[root, SIZE] > 1 else 0, 8):
        block, reached, moving = rows[start : start + 8], leaves[start : start + 8], True
        while moving:
            moving = False
            for place in range(block.size):
                node = reached[place]
                is_inner = nodes[node, SIZE] > 1
                step = 1 + nodes[node + is_inner, SIZE] * sides[node, cells[block[place], nodes[node, COLUMN]]]
                reached[place] = node = node + step * is_inner
                moving |= nodes[node, SIZE] > 1


@kernel
def measure(nodes: Ints) -> None:
    """Work out each ``SIZE``, given only that it is above 1 at the inner nodes."""
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node, SIZE] > 1:
            left = nodes[node + 1, SIZE]
            nodes[node, SIZE] = 1 + left + nodes[node + 1 + left, SIZE]


@kernel
def grow(
    tree: Draft, sample: Sample, rows: Ints, first: Ints, choices: Ints, criterion: int, goal: Goal, work: Work
) -> int:
    """Grow greedily, and return the number of nodes. The root picks among the columns ``first``, however little
    they gain; the other nodes take the rows of ``choices`` in turn.
    """
    nodes, stops, label_of = tree.nodes, work.spare[0], work.spare[1]
    node, start, depth = 0, 0, 1
    stops[0] = rows.size
    while depth:
        here, counts = rows[start : stops[depth - 1]], tree.counts[node]
        for label in range(counts.size):
            counts[label] = 0.0
        for place in range(here.size):
            work.labels[place], work.amounts[place] = sample.y[here[place]], sample.weights[here[place]]
        for place in range(here.size):
            counts[work.labels[place]] += work.amounts[place]
        column, gain, extra = -1, 0.0, 0
        if leaf_loss(counts, goal, work.by_label) > goal.test_price and node + depth + 2 <= len(nodes):
            n_labels = _relabel(counts, label_of, work.labels[: here.size]) if counts.size > 2 else 2
            columns = choices[node % len(choices)] if node else first
            column, gain, extra = best_test(
                sample, here, n_labels, columns, criterion, goal.level_price, work, tree.sides[node]
            )
        if column >= 0 and (node == 0 or gain > 0.4 * goal.test_price):
            stops[depth] = start + partition(sample.cells, here, column, tree.sides[node], work.spare[2])
            nodes[node, COLUMN], nodes[node, SIZE], nodes[node, EXTRA_LEVELS] = column, 3, extra
            depth += 1
        else:
            nodes[node, COLUMN], nodes[node, SIZE], nodes[node, EXTRA_LEVELS] = 0, 1, 0
            depth -= 1
            start = int(stops[depth])
        node += 1
    measure(nodes[:node])
    return node


@inline
def _relabel(counts: Floats, label_of: Ints, labels: Ints) -> int:
    """Number the classes that are present, the heavier ones first."""
    n_labels, mean, n_present = 0, 0.0, 0
    for label in range(counts.size):
        mean, n_present = mean + counts[label], n_present + (counts[label] > 0)
    n_light = 0
    for label in range(counts.size):
        if counts[label] * n_present >= mean:
            label_of[label] = n_labels
            n_labels += 1
        elif counts[label] > 0:
            n_light += 1
            label_of[label] = n_present - n_light
    for place in range(labels.size):
        labels[place] = label_of[labels[place]]
    return n_present


@kernel
def tally(tree: Draft, sample: Sample, rows: Ints, work: Work) -> None:
    """Count these rows' classes at every node."""
    nodes, counts, leaves = tree.nodes, tree.counts, work.spare[0]
    descend(nodes, tree.sides, 0, sample.cells, rows, leaves)
    for node in range(len(nodes)):
        for label in range(counts.shape[1]):
            counts[node, label] = 0.0
    for place in range(rows.size):
        work.labels[place], work.amounts[place] = sample.y[rows[place]], sample.weights[rows[place]]
    for place in range(rows.size):
        counts[leaves[place], work.labels[place]] += work.amounts[place]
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


@kernel
def ask_about(rows: Ints, caring: Ints, work: Work) -> int:
    """Turn ``work.amounts``, each row's gain from branch 1, into a question about the rows to which that matters."""
    n_caring = 0
    for place in range(rows.size):
        lean = work.amounts[place]
        caring[n_caring], work.labels[n_caring], work.amounts[n_caring] = rows[place], lean > 0, abs(lean)
        n_caring += abs(lean) > 1e-12
    return n_caring


@kernel
def retest(
    sample: Sample, rows: Ints, columns: Ints, level_price: float, work: Work, side: Bytes
) -> tuple[int, float, int]:
    """The test that sends most of ``work.amounts`` to the branch in ``work.labels``: its column, regret and levels."""
    column, _, extra = best_test(sample, rows, 2, columns, AGREEMENT, level_price, work, side)
    if column < 0:
        return -1, np.inf, 0
    total, astray = 0.0, 0.0
    for place in range(rows.size):
        total += work.amounts[place]
        astray += work.amounts[place] * (side[sample.cells[rows[place], column]] != work.labels[place])
    if 2 * astray > total:
        astray = total - astray
        for code in range(sample.n_bins[column]):
            side[code] = 1 - side[code]
    return column, astray + level_price * extra, extra


@kernel
def refit(
    tree: Draft, sample: Sample, rows: Ints, columns: Ints, losses: Floats, level_price: float, work: Work, side: Bytes
) -> int:
    """Give each node the best test with the rest of the tree held fixed, and count the changes.

    This is tree alternating optimisation (Carreira-Perpiñán and Tavallali, 2018).
    """
    nodes, cells, n_changed = tree.nodes, sample.cells, 0
    left_leaves, right_leaves, caring = work.spare[0], work.spare[1], work.spare[2]
    nodes[0, START], nodes[0, STOP] = 0, rows.size
    for node in range(len(nodes)):
        if nodes[node, SIZE] == 1:
            continue
        start, stop, right = nodes[node, START], nodes[node, STOP], node + 1 + nodes[node + 1, SIZE]
        here, column = rows[start:stop], int(nodes[node, COLUMN])
        descend(nodes, tree.sides, node + 1, cells, here, left_leaves)
        descend(nodes, tree.sides, right, cells, here, right_leaves)
        regret = level_price * nodes[node, EXTRA_LEVELS]
        for place in range(here.size):
            row = here[place]
            lean = losses[left_leaves[place], sample.y[row]] - losses[right_leaves[place], sample.y[row]]
            work.amounts[place] = lean = lean * sample.weights[row]
            regret += abs(lean) * (tree.sides[node, cells[row, column]] != (lean > 0))
        n_caring = ask_about(here, caring, work)
        other, other_regret, extra = retest(sample, caring[:n_caring], columns, level_price, work, side)
        if other_regret < regret - 1e-6:
            column, n_changed = other, n_changed + 1
            nodes[node, COLUMN], nodes[node, EXTRA_LEVELS] = column, extra
            for code in range(sample.n_bins[column]):
                tree.sides[node, code] = side[code]
        middle = start + partition(cells, here, column, tree.sides[node], caring)
        nodes[node + 1, START], nodes[node + 1, STOP], nodes[right, START], nodes[right, STOP] = (
            start,
            middle,
            middle,
            stop,
        )
    return n_changed
