"""An ensemble's members, one at a time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rulewood.models import walk
from rulewood.models.committee import Committee, weighted_medians
from rulewood.models.forest import Forest
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Floats


def tree_at(forest: Forest, tree: int) -> Forest:
    """One tree by itself. Its values are what it adds to the forest's scores, from its ``first_score`` on."""
    first = forest.roots[tree]
    nodes = slice(first, forest.roots[tree + 1] if tree + 1 < forest.n_trees else None)
    split, child = forest.split[nodes], forest.child[nodes] - first
    used, child[split == LEAF] = np.unique(forest.child[nodes][split == LEAF], return_inverse=True)
    zero, width = np.zeros(1, dtype=np.int32), forest.values.shape[1]
    return Forest(zero, split, child, forest.weight[nodes], forest.splits, forest.values[used], zero, np.zeros(width))


def running_scores(forest: Forest, values: Floats, trees_a_step: int, n_jobs: int | None) -> Iterator[Floats]:
    """The scores before the link, after each ``trees_a_step`` more trees."""
    scores = forest.bias
    for first in range(0, forest.n_trees, trees_a_step):
        trees = slice(first, first + trees_a_step)
        step = replace(forest, roots=forest.roots[trees], first_score=forest.first_score[trees], bias=0 * forest.bias)
        yield (scores := scores + walk.sum_leaves(step, values, n_jobs))


def running_outputs(committee: Committee, values: Floats, n_jobs: int | None) -> Iterator[Floats]:
    """The outputs of the first member, of the first two, and so on."""
    predictions, total = [], np.zeros(1)
    for count, ballot in enumerate(committee.ballots(values, n_jobs), start=1):
        weights = committee.weights[:count]
        if committee.combine == "median":
            predictions.append(ballot)
            yield weighted_medians(np.hstack(predictions), weights / weights.sum())[:, None]
        else:
            total = total + weights[-1] * ballot
            yield total / weights.sum()
