"""Slow, plain versions of the tree algorithms, which share no code with the real ones."""

import itertools
import math

import numpy as np


def impurity(y, w, criterion):
    """Weighted by the rows' total."""
    if criterion == "squared_error":
        return float(w @ (y - np.average(y, weights=w)) ** 2)
    shares = np.array([w[y == label].sum() for label in np.unique(y)]) / w.sum()
    return w.sum() * (1 - shares @ shares if criterion == "gini" else -shares @ np.log2(shares))


def two_way_splits(cells, is_category):
    """Every way to part the rows by one column, with the missing ones on either side."""
    missing = np.isnan(cells)
    distinct = np.unique(cells[~missing])
    if is_category:
        sides = [
            np.isin(cells, part) for size in range(len(distinct)) for part in itertools.combinations(distinct, size + 1)
        ]
    else:
        sides = [cells <= value for value in distinct]
    return [side for left in sides for side in (left, left | missing) if not side.all()]


def least_impurity(values, is_category, y, w, criterion):
    return min(
        impurity(y[left], w[left], criterion) + impurity(y[~left], w[~left], criterion)
        for cells, category in zip(values, is_category, strict=True)
        for left in two_way_splits(cells, category)
    )


def cheapest_subtree(tree, alpha, node=0):
    """The least error rate plus alpha for each leaf, and the fewest leaves that reach it."""
    as_leaf = (tree.weight[node] - tree.counts[node].max()) / tree.weight[0] + alpha
    below = [cheapest_subtree(tree, alpha, child) for child in tree.children(node)]
    cost = sum(cost for cost, _ in below) if below else math.inf
    return (as_leaf, 1) if as_leaf <= cost + 1e-12 else (cost, sum(leaves for _, leaves in below))
