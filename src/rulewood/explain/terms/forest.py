"""Terms for trees: Shapley values, or the far cheaper changes along each row's own paths."""

import numpy as np

from rulewood.explain.terms.additive import Additive
from rulewood.explain.terms.tree_shap import TreeShap
from rulewood.models.forest import Forest
from rulewood.models.splits import Splits
from rulewood.models.walk import LEAF, Nodes, Reached, reach, room_to_spread
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import parallel_ranges

NO_PARENT = -1


def forest_terms(forest: Forest, *, approximate: bool) -> Additive:
    means, base = forest.node_values(), forest.bias.copy()
    np.add.at(base, forest.first_score[:, None] + np.arange(means.shape[1]), means[forest.roots])
    terms = _PathChanges(forest, means) if approximate else TreeShap(forest)
    if forest.link != "logistic":
        return Additive(base, terms, forest.link == "softmax")
    halves = np.array([-0.5, 0.5])
    return Additive(base * halves, lambda values, n_jobs: terms(values, n_jobs) * halves, is_log=True)


def parents_of(forest: Forest) -> Ints:
    inner = np.flatnonzero(forest.split != LEAF)
    inner = inner[np.argsort(forest.child[inner], kind="stable")]
    parents = np.full(len(forest.split), NO_PARENT, dtype=np.int32)
    parents[forest.depths > 0] = np.repeat(inner, forest.splits.n_branches[forest.split[inner]])
    return parents


class _PathChanges:
    """Credits each step's change in the mean output to the column that was tested (Saabas, 2014)."""

    def __init__(self, forest: Forest, means: Floats) -> None:
        self.forest, self.means, self.parents = forest, means, parents_of(forest)

    def __call__(self, values: Floats, n_jobs: int | None) -> Floats:
        forest = self.forest
        terms = np.zeros((values.shape[1], len(values), len(forest.bias)))
        trees = (forest.nodes, forest.splits, forest.roots, forest.first_score, self.parents, self.means)

        def add(start: int, stop: int) -> None:
            _add_changes(*trees, values, start, stop, room_to_spread(forest), terms)

        parallel_ranges(add, len(terms), max(64, min(4_000, 400_000 // forest.n_trees)), n_jobs)
        return terms


@kernel
def _add_changes(
    nodes: Nodes,
    splits: Splits,
    roots: Ints,
    first_score: Ints,
    parents: Ints,
    means: Floats,
    values: Floats,
    start: int,
    stop: int,
    reached: Reached,
    out: Floats,
) -> None:
    for tree in range(roots.size):
        for row in range(start, stop):
            for leaf in range(reach(nodes, splits, roots[tree], values, row, reached)):
                node, share = reached.node[leaf], reached.share[leaf]
                while node != roots[tree]:
                    parent = parents[node]
                    column = splits.column[nodes.split[parent]]
                    for score in range(means.shape[1]):
                        out[row, column, first_score[tree] + score] += share * (
                            means[node, score] - means[parent, score]
                        )
                    node = parent
