"""Terms for trees: Shapley values, or the far cheaper changes along each row's own paths."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from rulewood.explain.terms.additive import Additive
from rulewood.explain.terms.tree_shap import TreeShap
from rulewood.models.forest import Forest
from rulewood.models.splits import Splits
from rulewood.models.walk import LEAF, Nodes, Reached, fill_means, reach, room_to_spread
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import parallel_ranges

NO_PARENT = -1
_MEANS_AT_A_TIME = 2**21
_PREPARED: WeakKeyDictionary[Forest, dict[bool, Additive]] = WeakKeyDictionary()


def forest_terms(forest: Forest, *, approximate: bool) -> Additive:
    """Prepared once for each forest, since a service asks for one row at a time."""
    prepared = _PREPARED.setdefault(forest, {})
    if approximate not in prepared:
        prepared[approximate] = _prepare(replace(forest), approximate)  # A twin, or the forest could never be freed.
    return prepared[approximate]


def _prepare(forest: Forest, approximate: bool) -> Additive:
    base, width = forest.bias.copy(), forest.values.shape[1]
    for trees, means in _node_means(forest):
        roots = forest.roots[trees]
        np.add.at(base, forest.first_score[trees, None] + np.arange(width), means[roots - roots[0]])
    terms = _PathChanges(forest) if approximate else TreeShap(forest)
    if forest.link != "logistic":
        return Additive(base, terms, forest.link == "softmax")
    halves = np.array([-0.5, 0.5])
    return Additive(base * halves, lambda values, n_jobs: terms(values, n_jobs) * halves, is_log=True)


def _node_means(forest: Forest) -> Iterator[tuple[slice, Floats]]:
    """``node_values`` for a few trees at a time, each overwriting the last: all at once can take gigabytes."""
    width = forest.values.shape[1]
    groups = forest.roots // max(1, _MEANS_AT_A_TIME // width)
    bounds = np.append(np.flatnonzero(np.diff(groups, prepend=-1)), forest.n_trees)
    starts = np.append(forest.roots, len(forest.split))[bounds]
    room = np.empty((np.diff(starts).max(), width))
    for trees, (start, stop) in zip(pairwise(bounds.tolist()), pairwise(starts.tolist()), strict=True):
        fill_means(forest.nodes, forest.splits, forest.values, start, means := room[: stop - start])
        yield slice(*trees), means


def parents_of(forest: Forest) -> Ints:
    inner = np.flatnonzero(forest.split != LEAF)
    sizes, parents = forest.splits.n_branches[forest.split[inner]], np.full(len(forest.split), NO_PARENT, np.int32)
    children = np.arange(sizes.sum()) + np.repeat(forest.child[inner] - (np.cumsum(sizes) - sizes), sizes)
    parents[children] = np.repeat(inner, sizes)
    return parents


class _PathChanges:
    """Credits each step's change in the mean output to the column that was tested (Saabas, 2014)."""

    def __init__(self, forest: Forest) -> None:
        self.forest, self.parents = forest, parents_of(forest)
        is_small = len(forest.split) * forest.values.shape[1] <= _MEANS_AT_A_TIME
        self.kept = list(_node_means(forest)) if is_small else None

    def __call__(self, values: Floats, n_jobs: int | None) -> Floats:
        forest = self.forest
        terms = np.zeros((values.shape[1], len(values), len(forest.bias)))

        def add(trees: slice, means: Floats, start: int, stop: int) -> None:
            arrays = forest.nodes, forest.splits, forest.roots[trees], forest.first_score[trees], self.parents, means
            _add_changes(*arrays, values, start, stop, room_to_spread(forest), terms)

        for trees, means in self.kept or _node_means(forest):
            grain = 400_000 // (trees.stop - trees.start) // (1 + means.shape[1] // 16)
            parallel_ranges(partial(add, trees, means), len(terms), max(64, min(4_000, grain)), n_jobs)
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
    """``means`` starts at the first of ``roots``."""
    for tree in range(roots.size):
        offset = first_score[tree]
        for row in range(start, stop):
            for leaf in range(reach(nodes, splits, roots[tree], values, row, reached)):
                node, share = reached.node[leaf], reached.share[leaf]
                while node != roots[tree]:
                    parent = parents[node]
                    terms = out[row, splits.column[nodes.split[parent]]]
                    after, before = means[node - roots[0]], means[parent - roots[0]]
                    for score in range(after.size):
                        terms[offset + score] += share * (after[score] - before[score])
                    node = parent
