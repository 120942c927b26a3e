"""A tree as the lines of nested choices, in arrays, so that a million leaves are written out without a loop in Python.

A node's deepest branch is not nested but continues its list of arms. The nesting is then at most the logarithm of the
number of leaves, however deep the tree is.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulewood.models.condition import Condition
from rulewood.models.splits import SPREAD, Splits
from rulewood.models.walk import LEAF, Nodes
from rulewood.runtime.arrays import Flags, Longs
from rulewood.runtime.kernel import kernel

Texts: TypeAlias = NDArray[np.object_]
OTHERWISE = NESTED = -1


class Tests:
    """The conditions on a forest's branches, by number. Equal splits share theirs, so that each is worded once."""

    def __init__(self, splits: Splits) -> None:
        self.splits, self.of_split = splits, cache(splits.conditions)
        self._start = np.append(0, np.cumsum(splits.n_branches, dtype=np.int64))
        self.same = _first_equal(splits)
        """For each split, the first that equals it."""
        self.first = self._start[self.same]
        """For each split, the number of its first branch's condition."""
        self._split = np.repeat(np.arange(len(self.same)), splits.n_branches)
        self._worded: dict[Callable[[Condition], str], tuple[Texts, Flags]] = {}

    def __getitem__(self, number: int) -> Condition:
        split = int(self._split[number])
        return self.of_split(split)[number - self._start[split]]

    def columns(self, numbers: Longs) -> list[int]:
        return np.bincount(self.splits.column[self._split[numbers]]).nonzero()[0].tolist()

    def worded(self, numbers: Longs, write: Callable[[Condition], str]) -> Texts:
        if write not in self._worded:
            self._worded[write] = np.empty(len(self._split), object), np.zeros(len(self._split), np.bool_)
        texts, is_known = self._worded[write]
        if new := list(set(numbers[~is_known[numbers]].tolist())):
            texts[new], is_known[new] = [write(self[number]) for number in new], True
        return texts[numbers]


def _first_equal(splits: Splits) -> Longs:
    """Tests on categories have NaN for a threshold, so each stands alone."""
    order = np.lexsort((splits.missing, splits.threshold, splits.column))
    keys = np.column_stack([splits.column, splits.threshold, splits.missing])[order]
    is_first = np.append(True, (keys[1:] != keys[:-1]).any(axis=1))[: len(order)]
    firsts = np.empty(len(order), np.int64)
    firsts[order] = order[is_first][np.cumsum(is_first) - 1]
    return firsts


class Outline(NamedTuple):
    """A choice whose arms may hold choices, line by line. Each choice ends with a line that has no test."""

    tests: Tests
    values: Sequence[Any]
    test: Longs
    """A line's place in ``tests``, or ``OTHERWISE``."""
    value: Longs
    """Its place in ``values``, or ``NESTED`` if the lines of a choice follow."""
    depth: Longs

    def columns(self) -> list[int]:
        return self.tests.columns(self.test[self.test != OTHERWISE])

    def used(self) -> list[int]:
        """The places in ``values`` that some line has."""
        return np.bincount(self.value + 1)[1:].nonzero()[0].tolist()

    def test_texts(self, write: Callable[[Condition], str], otherwise: str) -> Texts:
        texts, is_arm = np.full(len(self.test), otherwise, object), self.test != OTHERWISE
        texts[is_arm] = self.tests.worded(self.test[is_arm], write)
        return texts

    def value_texts(self, write: Callable[[Any], str], nested: str) -> Texts:
        texts, used = np.full(len(self.values) + 1, nested, object), self.used()
        texts[used] = [write(self.values[place]) for place in used]
        return texts[self.value]

    def pick(self, on_arm: str, otherwise: str) -> Texts:
        return np.array([on_arm, otherwise], object)[(self.test == OTHERWISE).view(np.uint8)]


def joined(*parts: Texts) -> str:
    """The first line's parts, then the second's, and so on."""
    pieces = [""] * (len(parts) * len(parts[0]))
    for place, part in enumerate(parts):
        pieces[place :: len(parts)] = part.tolist()
    return "".join(pieces)


@kernel
def plan_nesting(nodes: Nodes, splits: Splits, root: int, max_nesting: int, depths: Longs, onward: Longs) -> None:
    """For each node of a tree: how deep its choices nest, and the branch that continues them, or ``SPREAD``.

    One that reaches ``max_nesting`` is to be written apart, so its parent sees it as a leaf.
    """
    for node in range(depths.size - 1, -1, -1):
        split, first = nodes.split[root + node], nodes.child[root + node] - root
        depths[node], onward[node] = 0, SPREAD
        if split == LEAF:
            continue
        deepest = -1
        for branch in range(splits.n_branches[split] if splits.missing[split] != SPREAD else 0):
            rank = 2 * (depths[first + branch] % max_nesting) + (branch == splits.missing[split])
            if rank > deepest:
                deepest, onward[node] = rank, branch
        for branch in range(splits.n_branches[split]):
            depths[node] = max(depths[node], depths[first + branch] % max_nesting + (branch != onward[node]))


@kernel
def list_lines(
    nodes: Nodes, splits: Splits, first_test: Longs, root: int, top: int, onward: Longs, is_end: Flags, out: Longs
) -> int:
    """Fill the rows of ``out`` with the test, the last node and the depth of each line from ``top``, and count them.

    Nodes count from ``root``. The last row of ``out`` is a stack.
    """
    stack, depth, size, node, branch = out[3], 0, 0, top, 0
    while depth >= 0:
        split, first = nodes.split[root + node], nodes.child[root + node] - root
        if branch < splits.n_branches[split]:
            child, branch = first + branch, branch + 1
            if child - first != onward[node]:
                out[0, size], out[2, size] = first_test[split] + child - first, depth
                out[1, size] = child if is_end[child] else NESTED
                size += 1
                if not is_end[child]:
                    stack[2 * depth], stack[2 * depth + 1] = node, branch
                    depth, node, branch = depth + 1, child, 0
        elif onward[node] != SPREAD and not is_end[first + onward[node]]:
            node, branch = first + onward[node], 0
        else:
            out[0, size], out[2, size] = OTHERWISE, depth
            out[1, size] = node if onward[node] == SPREAD else first + onward[node]
            size, depth = size + 1, depth - 1
            node, branch = stack[2 * max(0, depth)], stack[2 * max(0, depth) + 1]
    return size
