"""Smaller trees cut from a larger one."""

import numpy as np

from rulewood.learn.one_page import draft
from rulewood.learn.one_page.draft import Draft, Goal
from rulewood.learn.one_page.routing import EXTRA_LEVELS, SIZE
from rulewood.runtime.arrays import Floats, Ints


def node_losses(tree: Draft, goal: Goal) -> tuple[Floats, Floats]:
    """Each node's loss as a leaf, and its loss for one row of each class."""
    by_class = np.empty_like(tree.counts)
    draft.fill_losses(tree.counts, goal, by_class)
    return (by_class * tree.counts).sum(axis=1), by_class


def within_budget(tree: Draft, goal: Goal, max_leaves: int) -> Draft:
    """The pruning with the best score of all those with at most this many leaves, by dynamic programming."""
    losses, sizes = node_losses(tree, goal)[0], tree.nodes[:, SIZE].tolist()
    prices = goal.test_price + goal.level_price * tree.nodes[:, EXTRA_LEVELS]
    scores, on_left = [np.empty(0)] * len(sizes), {}  # Both by the number of tests in the node's subtree.
    for node in range(len(sizes) - 1, -1, -1):
        scores[node] = losses[node : node + 1]
        if sizes[node] > 1:
            left, right = scores[node + 1], scores[node + 1 + sizes[node + 1]]
            sums = np.full((len(left), len(left) + len(right)), np.inf)
            tests = np.arange(len(left))[:, None]
            sums[tests, 1 + tests + np.arange(len(right))] = left[:, None] + right + prices[node]
            sums[0, 0] = losses[node]
            scores[node], on_left[node] = sums.min(axis=0)[:max_leaves], sums.argmin(axis=0)
    inner, pending = [], [(0, int(scores[0].argmin()))]
    for node, n_tests in pending:
        if n_tests:
            inner.append(node)
            n_left = int(on_left[node][n_tests])
            pending += [(node + 1, n_left), (node + 1 + sizes[node + 1], n_tests - 1 - n_left)]
    return _opened(tree, np.array(inner, dtype=np.int32))


def opening_order(tree: Draft, goal: Goal) -> tuple[Ints, Floats]:
    """The inner nodes in the reverse of the order that weakest-link pruning cuts them, each after its parent.

    Also the loss and level prices, with none of them opened and after each.
    """
    n_nodes = len(tree.nodes)
    sizes, extras, losses = (
        tree.nodes[:, SIZE].tolist(),
        tree.nodes[:, EXTRA_LEVELS].tolist(),
        node_losses(tree, goal)[0].tolist(),
    )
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


def _opened(tree: Draft, inner: Ints) -> Draft:
    """The tree with only these inner nodes."""
    kept = np.unique(np.concatenate([[0], inner + 1, inner + 1 + tree.nodes[inner + 1, SIZE]]))
    part = Draft(tree.nodes[kept], tree.sides[kept], tree.counts[kept])
    part.nodes[:, SIZE] = 1
    part.nodes[np.searchsorted(kept, inner), SIZE] = 3
    draft.measure(part.nodes)
    return part
