"""Fast scoring for many two-way trees that share few thresholds, as those grown over bins do.

Each value is first replaced by a byte: its place among the forest's own thresholds or listed levels. Every test is then
one bit of a set of bytes, with no case for categories or missing values. The sums equal ``walk.sum_leaves`` exactly.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rulewood.models.splits import SPREAD, Splits
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Bytes, Floats, Ints, Longs
from rulewood.runtime.instructions import choose, keep_apart, lowest_bit
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import parallel_ranges, thread_count
from rulewood.table.binning import CUT_SETS, MAX_BINS, Bins, code_cells, in_set

if TYPE_CHECKING:
    from rulewood.models.forest import Forest

Byte = np.uint8

_LANES = 1024
_EMPTY_SET = 2 * MAX_BINS
_CELLS_AT_A_TIME = 2_000_000
_STEPS_WORTH_A_THREAD = 30_000


class ByteTests(NamedTuple):
    """A forest's tests, restated over bytes."""

    columns: Ints
    bins: Bins
    """For each of ``columns``."""
    tests: Ints
    """Flat. For each test, its place in ``columns``, then the start of its set in ``sets``."""
    sets: Longs
    sole_score: Ints
    """For each row of the forest's values, the place of its only number that is not zero, or -1."""
    largest_tree: int


def byte_tests(forest: "Forest") -> ByteTests | None:
    """None for a forest that does not suit."""
    splits, columns = forest.splits, forest.used_columns()
    if (splits.n_branches != 2).any() or (splits.missing == SPREAD).any():
        return None
    largest_tree = int(np.diff(forest.roots, append=len(forest.split)).max())
    if not 0 < len(columns) <= 2**16 or max(largest_tree, len(splits.column)) >= 2**23:  # See ``_pack_tree``.
        return None
    slot = np.searchsorted(columns, splits.column).astype(np.int32)
    on_category = np.isnan(splits.threshold)
    bins = Bins(np.ones(len(columns), np.int32), np.full((len(columns), 256), np.inf), np.zeros(len(columns), np.bool_))
    bins.limits[:, 0], bins.is_category[slot[on_category]] = -np.inf, True
    if not _gather_limits(splits, slot, bins):
        return None
    tests = np.repeat(slot, 2)
    sets = np.concatenate([CUT_SETS, np.empty(4 * np.count_nonzero(on_category), dtype=np.int64)])
    _fill_sets(splits, bins, tests, len(CUT_SETS), sets)
    is_set = forest.values != 0
    sole_score = np.where(is_set.sum(axis=1) == 1, is_set.argmax(axis=1), -1).astype(np.int32)
    return ByteTests(columns, bins, tests, sets, sole_score, largest_tree)


@kernel
def _place_of(limits: Floats, value: float) -> int:
    """The first place from 1 on whose limit is at least ``value``."""
    place = 0
    for power in range(7, -1, -1):
        place += (limits[place + (1 << power)] < value) << power
    return place + 1


@kernel
def _gather_limits(splits: Splits, slot: Ints, bins: Bins) -> bool:
    """Insert each column's thresholds or levels in order. False if they need more than a byte."""
    for split in range(slot.size):
        limits, start = bins.limits[slot[split]], splits.level_start[split]
        is_category = bins.is_category[slot[split]]
        for listed in range(start, splits.level_start[split + 1] if is_category else start + 1):
            value = splits.level_code[listed] if is_category else splits.threshold[split]
            place, end = _place_of(limits, value), bins.n_bins[slot[split]]
            if place > MAX_BINS or limits[place] != value:
                if end >= MAX_BINS + is_category:  # An ordered column keeps its last bin for the largest values.
                    return False
                for later in range(end, place, -1):
                    limits[later] = limits[later - 1]
                limits[place] = value
                bins.n_bins[slot[split]] += 1
    return True


@kernel
def _fill_sets(splits: Splits, bins: Bins, tests: Ints, free: int, sets: Longs) -> None:
    for split in range(splits.column.size):
        limits, missing = bins.limits[tests[2 * split]], splits.missing[split]
        if not bins.is_category[tests[2 * split]]:
            tests[2 * split + 1] = 4 * (2 * _place_of(limits, splits.threshold[split]) + missing)
            continue
        for word in range(4):
            sets[free + word] = -missing
        for listed in range(splits.level_start[split], splits.level_start[split + 1]):
            code = _place_of(limits, float(splits.level_code[listed]))
            sets[free + (code >> 6)] ^= (splits.level_branch[listed] != missing) << (code & 63)
        tests[2 * split + 1] = free
        free += 4


def sum_leaves(forest: "Forest", tests: ByteTests, values: Floats, n_jobs: int | None) -> Floats:
    n_rows, n_columns = values.shape[1], len(tests.columns)
    scores = np.empty((n_rows, len(forest.bias)))

    def score(start: int, stop: int) -> None:
        codes = np.empty(-(-(stop - start) // _LANES) * n_columns * _LANES, dtype=np.uint8)
        _fill_blocks(tests, values, start, stop, np.empty(16), codes)
        sums = np.repeat(forest.bias[:, None], stop - start, axis=1)
        trees = (forest.roots, forest.split, forest.child, forest.first_score, forest.values)
        room = np.empty(3 * _LANES, np.int32), np.empty(_LANES, np.uint8), np.empty(tests.largest_tree, np.int64)
        _add_leaves(*trees, tests, codes, *room, sums)
        scores[start:stop] = sums.T

    n_threads = thread_count(n_jobs) if n_rows * forest.n_trees > _STEPS_WORTH_A_THREAD else 1
    largest = max(_LANES, min(_CELLS_AT_A_TIME // (n_columns + 8 * len(forest.bias)), 20_000_000 // forest.n_trees))
    n_pieces = n_threads * -(-n_rows // (largest * n_threads))
    parallel_ranges(score, n_rows, n_rows // max(1, n_pieces), n_threads)
    return scores


@kernel
def _fill_blocks(tests: ByteTests, values: Floats, start: int, stop: int, coarse: Floats, codes: Bytes) -> None:
    """Codes by block of rows, then by column, then by row."""
    for slot in range(tests.columns.size):
        for first in range(start, stop, _LANES):
            cells = values[tests.columns[slot], first : min(first + _LANES, stop)]
            code_cells(tests.bins, slot, cells, coarse, codes[(first - start) * tests.columns.size + slot * _LANES :])


@kernel
def _pack_tree(split: Ints, child: Ints, root: int, tests: Ints, packed: Longs) -> None:
    """One word for each node of the tree that ``split`` and ``child`` span. A leaf is its own child for any code."""
    keep_apart()
    for node in range(split.size):
        test = 2 * max(0, split[node])
        word = child[node] - root << 40 | tests[test + 1] // 4 << 16 | tests[test]
        packed[node] = choose(split[node] == LEAF, node << 40 | _EMPTY_SET << 16, word)


@kernel
def _walk_block(packed: Longs, sets: Longs, codes: Bytes, size: int, room: Ints) -> None:
    """Set ``room[:size]`` to the leaves of a block's rows. They step in turn, so that their loads overlap."""
    keep_apart()
    rows, nodes = _LANES, 2 * _LANES  # The parts of ``room`` that list the rows still moving.
    for lane in range(size):
        room[rows + lane], room[nodes + lane] = lane, 0
    n_steps = 8
    while size:
        for _ in range(n_steps):
            for slot in range(size):
                word = packed[room[nodes + slot]]
                code = codes[(word & 0xFFFF) * _LANES + room[rows + slot]]
                room[nodes + slot] = (word >> 40) + in_set(sets, 4 * (word >> 16 & 0xFFFFFF), code)
        for slot in range(size):
            node = room[nodes + slot]
            room[room[rows + slot]], room[nodes + slot] = node, choose(packed[node] >> 40 == node, -1, node)
        kept, n_steps = 0, 3
        for slot in range(size):
            room[rows + kept], room[nodes + kept] = room[rows + slot], (node := room[nodes + slot])
            kept += node >= 0
        size = kept


@kernel
def _sweep_block(split: Ints, child: Ints, root: int, tests: ByteTests, codes: Bytes, reached: Bytes) -> None:
    """For a tree of at most 256 nodes, which ``split`` and ``child`` span: set ``reached`` to each row's leaf.

    Every test is put to every row. That is far more work than walking, but it is done 32 or 64 rows at a time.
    """
    keep_apart()
    for lane in range(reached.size):
        reached[lane] = 0
    for node in range(split.size):
        if split[node] == LEAF:
            continue
        cells, start = codes[tests.tests[2 * split[node]] * _LANES :], tests.tests[2 * split[node] + 1]
        missing = tests.sets[start] & 1
        usual, other = child[node] - root + missing, child[node] - root + 1 - missing
        low = _next_code(tests.sets, start, 0, 1 - missing)
        while True:  # Once for each run of codes that do not go where a missing value goes.
            high = _next_code(tests.sets, start, low, missing)
            following = _next_code(tests.sets, start, high, 1 - missing)
            outside = Byte(usual if following == 256 else node)
            _move(cells, reached, Byte(node), Byte(low), Byte(high - low), Byte(other), outside)
            if following == 256:
                break
            low = following


@inline
def _next_code(sets: Longs, start: int, code: int, bit: int) -> int:
    """The first code from this one on that has ``bit`` in a set, or 256."""
    while code < 256:
        later = (sets[start + (code >> 6)] ^ bit - 1) & -1 << (code & 63)
        if later:
            return (code & ~63) + lowest_bit(later)
        code = (code | 63) + 1
    return 256


@kernel
def _move(cells: Bytes, reached: Bytes, node: Byte, low: Byte, length: Byte, inside: Byte, outside: Byte) -> None:
    keep_apart()  # Inlined, the bytes would be widened, and a vector would hold an eighth as many.
    for lane in range(reached.size):
        target = inside if Byte(cells[lane] - low) < length else outside
        reached[lane] = choose(reached[lane] == node, target, reached[lane])


@kernel
def _add_leaves(
    roots: Ints,
    split: Ints,
    child: Ints,
    first_score: Ints,
    leaf_values: Floats,
    tests: ByteTests,
    codes: Bytes,
    room: Ints,
    reached: Bytes,
    packed: Longs,
    scores: Floats,
) -> None:
    """``scores`` has a row for each score."""
    for tree in range(roots.size):
        root, end = int(roots[tree]), roots[tree + 1] if tree + 1 < roots.size else split.size
        offset, leaves, is_small = first_score[tree], child[root:end], end - root <= 256
        if not is_small:
            _pack_tree(split[root:end], leaves, root, tests.tests, packed)
        for first in range(0, scores.shape[1], _LANES):
            size, block = min(_LANES, scores.shape[1] - first), codes[first * tests.columns.size :]
            if is_small:
                _sweep_block(split[root:end], leaves, root, tests, block, reached[: size + 255 & ~255])
            else:
                _walk_block(packed, tests.sets, block, size, room)
            for lane in range(size):
                room[lane] = leaves[reached[lane] if is_small else room[lane]]
            if leaf_values.shape[1] == 1:
                out = scores[offset, first:]
                for lane in range(size):
                    out[lane] += leaf_values[room[lane], 0]
                continue
            for lane in range(size):
                value = room[lane]
                sole = tests.sole_score[value]
                if sole >= 0:
                    scores[offset + sole, first + lane] += leaf_values[value, sole]
                    continue
                for score in range(leaf_values.shape[1]):
                    scores[offset + score, first + lane] += leaf_values[value, score]
