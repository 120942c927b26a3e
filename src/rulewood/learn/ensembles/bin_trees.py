"""Trees over bins, as the growers leave them, and their assembly into one Forest over values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulewood.learn.ensembles.histograms import Cells
from rulewood.models.forest import Forest
from rulewood.models.splits import Splits
from rulewood.models.walk import LEAF, Nodes
from rulewood.runtime.arrays import Flags, Floats, Ints, Longs
from rulewood.runtime.instructions import lowest_bit
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import parallel_map
from rulewood.table.binning import CUT_SETS, N_CUTS, Bins, in_set

SUBSET_SIZE = 5


class BinTrees(NamedTuple):
    """One or more trees, laid out as in ``Forest``."""

    roots: Ints
    test: Ints
    """``LEAF``; or ``column * N_CUTS + cut`` on an ordered column; or on a category, ``-2 - subset``."""
    child: Ints
    """An inner node's first child; a leaf's row of ``values``; or ``~k`` for a leaf that is sure of class ``k``."""
    weight: Floats
    subsets: Longs
    """Flat. For each, the four words of the set of bins that take branch 1, and then the column."""
    values: Floats


@inline
def column_of(trees: BinTrees, node: int) -> int:
    test = trees.test[node]
    return int(test // N_CUTS if test >= 0 else trees.subsets[(-2 - test) * SUBSET_SIZE + 4])


@inline
def next_node(trees: BinTrees, node: int, code: int) -> int:
    test = trees.test[node]
    if test >= 0:
        return int(trees.child[node] + in_set(CUT_SETS, 4 * (test % N_CUTS), code))
    return int(trees.child[node] + in_set(trees.subsets, (-2 - test) * SUBSET_SIZE, code))


@kernel
def find_leaves(tree: BinTrees, cells: Cells, rows: Ints, moving: Ints, leaf_of: Ints) -> None:
    """Set ``leaf_of[row]`` to the ``child`` of each row's leaf. ``moving`` is room for a block of rows."""
    for start in range(0, rows.size, moving.size):
        n_moving = min(moving.size, rows.size - start)
        for slot in range(n_moving):
            moving[slot] = rows[start + slot]
            leaf_of[moving[slot]] = 0
        n_moving *= tree.test[0] != LEAF
        while n_moving:  # The rows take one step each in turn, so that their loads overlap.
            kept = 0
            for slot in range(n_moving):
                row = moving[slot]
                node = leaf_of[row]
                node = next_node(tree, node, cells.by_row[row * cells.n_bins.size + column_of(tree, node)])
                leaf_of[row], moving[kept] = node, row
                kept += tree.test[node] != LEAF
            n_moving = kept
    for row in rows:
        leaf_of[row] = tree.child[leaf_of[row]]


def as_forest(parts: Sequence[BinTrees], bins: Bins, share: float, n_jobs: int | None) -> Forest:
    """The sum of the trees, each times ``share``. Nodes with one threshold share a test, and sure leaves a value."""
    width = parts[0].values.shape[1]
    n_jobs = n_jobs if sum(len(part.test) for part in parts) > 100_000 else 1
    is_used, is_sure = np.zeros(len(bins.n_bins) * N_CUTS, dtype=np.bool_), np.zeros(width, dtype=np.bool_)
    n_listed = parallel_map(lambda part: _survey(part, is_used, is_sure), parts, n_jobs)
    cuts, sure = np.flatnonzero(is_used), np.flatnonzero(is_sure)
    sizes = [(len(p.test), len(p.subsets) // SUBSET_SIZE, len(p.values)) for p in parts]
    offsets = np.cumsum([(0, len(cuts), len(sure), 0), *np.column_stack([sizes, n_listed])], axis=0)
    n_nodes, n_splits, n_values, n_levels = offsets[-1]

    splits = _ordered_splits(cuts, bins, n_splits, n_levels)
    split_of, value_of = np.empty(len(is_used), dtype=np.int32), np.empty(width, dtype=np.int32)
    split_of[cuts], value_of[sure] = np.arange(len(cuts)), np.arange(len(sure))
    values = np.zeros((n_values, width))
    values[np.arange(len(sure)), sure] = share
    nodes = Nodes(np.empty(n_nodes, dtype=np.int32), np.empty(n_nodes, dtype=np.int32), np.empty(n_nodes))

    def place(index: int) -> None:
        _place(parts[index], offsets[index], bins.limits, split_of, value_of, nodes, splits)
        np.multiply(parts[index].values, share, out=values[offsets[index, 2] : offsets[index + 1, 2]])

    parallel_map(place, range(len(parts)), n_jobs)
    roots = np.concatenate([part.roots + first for part, first in zip(parts, offsets[:-1, 0], strict=True)])
    return Forest(roots.astype(np.int32), *nodes, splits, values, np.zeros(len(roots), np.int32), np.zeros(width))


def _ordered_splits(cuts: Longs, bins: Bins, n_splits: int, n_levels: int) -> Splits:
    """A table of tests that begins with those on ordered columns, and has room for the rest."""
    column, missing, level_code, level_branch = (
        np.empty(n, np.int32) for n in (n_splits, n_splits, n_levels, n_levels)
    )
    threshold = np.full(n_splits, np.nan)
    column[: len(cuts)], missing[: len(cuts)] = cuts // N_CUTS, cuts % 2
    threshold[: len(cuts)] = bins.limits[cuts // N_CUTS, cuts % N_CUTS // 2]
    n_branches, level_start = np.full(n_splits, 2, dtype=np.int32), np.zeros(n_splits + 1, dtype=np.int32)
    return Splits(column, threshold, n_branches, missing, level_start, level_code, level_branch)


@inline
def _listed(subsets: Longs, subset: int, word: int) -> int:
    """The bins that do not go where a missing value goes. Only these need listing."""
    return int(subsets[subset * SUBSET_SIZE + word] ^ -(subsets[subset * SUBSET_SIZE] & 1))


@kernel
def _survey(trees: BinTrees, is_used: Flags, is_sure: Flags) -> int:
    """Mark the cuts and the sure classes that occur, and count the levels to list."""
    for node in range(trees.test.size):
        test, child = trees.test[node], trees.child[node]
        flags, place = (is_used, test) if test >= 0 else (is_sure, ~child)
        if place >= 0 and not flags[place]:  # Threads share these: writing each time would make them take turns.
            flags[place] = True
    n_listed = 0
    for subset in range(trees.subsets.size // SUBSET_SIZE):
        for word in range(4):
            bits = _listed(trees.subsets, subset, word)
            while bits:
                bits &= bits - 1
                n_listed += 1
    return n_listed


@kernel
def _place(
    trees: BinTrees, offsets: Longs, limits: Floats, split_of: Ints, value_of: Ints, nodes: Nodes, splits: Splits
) -> None:
    first_node, first_split, first_value, level = offsets[0], offsets[1], offsets[2], offsets[3]
    for node in range(trees.test.size):
        test, child = trees.test[node], trees.child[node]
        ordered, sure = split_of[max(test, 0)], value_of[max(~child, 0)]
        nodes.split[first_node + node] = ordered if test >= 0 else LEAF if test == LEAF else first_split - 2 - test
        nodes.child[first_node + node] = sure if child < 0 else child + (first_value if test == LEAF else first_node)
        nodes.weight[first_node + node] = trees.weight[node]
    for subset in range(trees.subsets.size // SUBSET_SIZE):
        column, missing = trees.subsets[subset * SUBSET_SIZE + 4], trees.subsets[subset * SUBSET_SIZE] & 1
        for word in range(4):
            bits = _listed(trees.subsets, subset, word)
            while bits:
                splits.level_code[level] = limits[column, 64 * word + lowest_bit(bits)]
                splits.level_branch[level] = 1 - missing
                bits &= bits - 1
                level += 1
        split = first_split + subset
        splits.column[split], splits.missing[split], splits.level_start[split + 1] = column, missing, level
