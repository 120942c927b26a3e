"""Trees as flat arrays. A single tree is a forest of one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulewood.models import binned_walk, walk
from rulewood.models.condition import Condition
from rulewood.models.links import Link, apply_link
from rulewood.models.shape import Shape, are_distributions, require, within
from rulewood.models.splits import SPREAD, Splits
from rulewood.models.walk import LEAF, Nodes
from rulewood.runtime.arrays import Flags, Floats, Ints, Longs
from rulewood.runtime.kernel import kernel
from rulewood.table.schema import Schema


@dataclass(frozen=True, eq=False)
class Forest(Shape):
    """The output is ``link(bias + sum over the leaves reached of share * value)``.

    Averages, votes and learning rates are folded into the values. A tree's nodes are contiguous, children come after
    their parent, and siblings are adjacent.
    """

    roots: Ints
    split: Ints
    """Each node's row of ``splits``, or ``LEAF``."""
    child: Ints
    """An inner node's first child; a leaf's row of ``values``, which leaves may share."""
    weight: Floats
    """The training weight that reached each node."""
    splits: Splits
    values: Floats
    """Shape (n_values, width)."""
    first_score: Ints
    """For each tree, the first of the ``width`` scores that its values are added to."""
    bias: Floats
    link: Link = "identity"
    counts: Floats | None = None
    """For a single classification tree, the training weight of each class at each node."""

    @property
    def n_trees(self) -> int:
        return len(self.roots)

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.split == LEAF))

    @property
    def is_single_tree(self) -> bool:
        """Whether each leaf's value is the output itself."""
        return self.n_trees == 1 and self.link == "identity" and not self.bias.any()

    @property
    def nodes(self) -> Nodes:
        return Nodes(self.split, self.child, self.weight)

    def children(self, node: int) -> range:
        if self.split[node] == LEAF:
            return range(0)
        return range(self.child[node], self.child[node] + self.splits.n_branches[self.split[node]])

    @cached_property
    def depths(self) -> Ints:
        depths = np.zeros(len(self.split), dtype=np.int32)
        walk.fill_depths(self.nodes, self.splits, depths)
        return depths

    def node_values(self) -> Floats:
        """Shape (n_nodes, width): a leaf's value, and an inner node's mean over the training weight below it."""
        means = np.zeros((len(self.split), self.values.shape[1]))
        walk.fill_means(self.nodes, self.splits, self.values, 0, means)
        return means

    def descend(self, tree: int = 0) -> Iterator[tuple[int, int, Condition | None]]:
        """Each node of a tree in reading order, with its depth and the condition on the branch into it."""
        pending: list[tuple[int, int, Condition | None]] = [(int(self.roots[tree]), 0, None)]
        while pending:
            yield (visit := pending.pop())
            node, depth, _ = visit
            if self.split[node] != LEAF:
                branches = zip(self.children(node), self.splits.conditions(self.split[node]), strict=True)
                pending += reversed([(child, depth + 1, condition) for child, condition in branches])

    def paths(self, tree: int = 0) -> Iterator[tuple[int, tuple[Condition, ...]]]:
        """Each leaf in reading order, with the conditions that lead to it, merged to one for each column."""
        above: list[dict[int, Condition]] = [{}]
        for node, depth, condition in self.descend(tree):
            if condition is not None:
                path = above[depth - 1]
                earlier = path.get(condition.column)
                above[depth:] = [{**path, condition.column: condition if earlier is None else earlier & condition}]
            if self.split[node] == LEAF:
                yield node, tuple(above[depth].values())

    def scores(self, values: Floats, n_jobs: int | None = None) -> Floats:
        """The sums, before the link."""
        # Scoring over bytes reads every node, so it pays only for many trees and enough rows.
        if self.n_trees >= 4 and values.shape[1] > 16 + len(self.split) / self.n_trees / 30 and self._byte_tests:
            return binned_walk.sum_leaves(self, self._byte_tests, values, n_jobs)
        return walk.sum_leaves(self, values, n_jobs)

    @cached_property
    def _byte_tests(self) -> binned_walk.ByteTests | None:
        return binned_walk.byte_tests(self)

    def outputs(self, values: Floats, n_jobs: int | None = None) -> Floats:
        return apply_link(self.link, self.scores(values, n_jobs))

    def deciding(self, choose: Callable[[Floats], Ints]) -> "Forest | None":
        if not self.is_single_tree or (self.splits.missing == SPREAD).any():
            return None
        return replace(self, values=choose(self.values).astype(np.float64)[:, None], bias=np.zeros(1), counts=None)

    def used_columns(self) -> Ints:
        return self._used_columns

    @cached_property
    def _used_columns(self) -> Ints:
        return np.flatnonzero(np.bincount(self.splits.column)).astype(np.int32)

    def size(self) -> tuple[int, str]:
        return self.n_leaves, "leaves"

    def validate(self, schema: Schema) -> None:
        self.splits.validate(schema)
        n_scores = 1 if self.link == "logistic" else schema.n_outputs
        require(self.link != "logistic" or len(schema.classes) == 2, "a link that does not suit its classes")
        require(self.bias.shape == (n_scores,) and self.values.ndim == 2, "scores that do not suit its classes")
        require(self.first_score.shape == self.roots.shape and self.values.shape[1] > 0, "bad leaf values")
        require(within(self.first_score, 0, n_scores - self.values.shape[1] + 1), "scores that do not suit its classes")
        require(np.isfinite(self.values).all() and np.isfinite(self.bias).all(), "a leaf value that is not finite")
        self._validate_nodes()
        if self.is_single_tree:
            require(self.values.shape[1] == n_scores, "bad leaf values")
            require(schema.is_regression or are_distributions(self.values), "probabilities that do not add up to 1")
        if self.counts is not None:
            require(self.counts.shape == (len(self.split), len(schema.classes)), "class counts of the wrong shape")
            require(np.all(np.isfinite(self.counts) & (self.counts >= 0)), "a bad class count")

    def _validate_nodes(self) -> None:
        n_nodes = self.split.size
        require(
            self.split.shape == self.child.shape == self.weight.shape == (n_nodes,), "node arrays of unequal length"
        )
        require(self.roots.ndim == 1 and self.roots.size and self.roots[0] == 0, "no first tree")
        ends = np.append(self.roots[1:], n_nodes).astype(np.int64)
        require(np.all(ends > self.roots), "trees out of order")
        fault = _first_fault(self.nodes, self.splits.n_branches, ends, len(self.values), np.zeros(n_nodes, np.bool_))
        require(not fault, _FAULTS[fault])


_FAULTS = (
    "",
    "a bad node weight",
    "a node without exactly one parent",
    "a split that does not exist",
    "a leaf without a value",
    "a node that is its own ancestor",
    "a child outside its tree",
    "a split that no training row reached",
)


@kernel
def _first_fault(nodes: Nodes, n_branches: Ints, ends: Longs, n_values: int, has_parent: Flags) -> int:
    """Its place in ``_FAULTS``. Each index is checked before it is used."""
    root = 0
    for end in ends:
        for node in range(root, end):
            split, first = nodes.split[node], nodes.child[node]
            if not 0 <= nodes.weight[node] < np.inf:
                return 1
            if has_parent[node] == (node == root):
                return 2
            if not LEAF <= split < n_branches.size:
                return 3
            if split == LEAF:
                if not 0 <= first < n_values:
                    return 4
                continue
            stop, below = first + n_branches[split], 0.0
            if first <= node:
                return 5
            if stop > end:
                return 6
            for child in range(first, stop):
                if has_parent[child]:
                    return 2
                has_parent[child], below = True, below + nodes.weight[child]
            if not below > 0:
                return 7
        root = end
    return 0
