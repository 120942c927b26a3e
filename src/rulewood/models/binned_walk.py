"""Fast scoring for many two-way trees that share few thresholds, as those grown over bins do.

Each value is first replaced by a byte: its place among the forest's own thresholds or listed levels. Every test is then
one bit of a set of bytes, with no case for categories or missing values. The sums equal ``walk.sum_leaves`` exactly.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rulewood.models.splits import SPREAD, Splits
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Bytes, Floats, Ints, Longs
from rulewood.runtime.instructions import keep_apart
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import parallel_ranges
from rulewood.table.binning import CUT_SETS, MAX_BINS, Bins, code_cells, in_set

if TYPE_CHECKING:
    from rulewood.models.forest import Forest

_LANES = 256
_CODES_AT_A_TIME = 160_000  # They stay in the second cache, with one tree, while that tree is walked.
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


def byte_tests(forest: "Forest") -> ByteTests | None:
    """None for a forest that does not suit."""
    splits, columns = forest.splits, forest.used_columns()
    if (splits.n_branches != 2).any() or (splits.missing == SPREAD).any() or not 0 < len(splits.column) < 2**28:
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
    return ByteTests(columns, bins, tests, sets, sole_score)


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
        scores[start:stop] = forest.bias
        trees = (forest.roots, forest.split, forest.child, forest.first_score, forest.values)
        _add_leaves(*trees, tests, codes, np.empty(3 * _LANES, dtype=np.int32), scores[start:stop])

    largest = max(_LANES, min(_CODES_AT_A_TIME // n_columns, 20_000_000 // forest.n_trees))
    parallel_ranges(
        score, n_rows, min(largest, max(n_rows // 8, _LANES, _STEPS_WORTH_A_THREAD // forest.n_trees)), n_jobs
    )
    return scores


@kernel
def _fill_blocks(tests: ByteTests, values: Floats, start: int, stop: int, coarse: Floats, codes: Bytes) -> None:
    """Codes by block of rows, then by column, then by row."""
    for slot in range(tests.columns.size):
        for first in range(start, stop, _LANES):
            cells = values[tests.columns[slot], first : min(first + _LANES, stop)]
            code_cells(tests.bins, slot, cells, coarse, codes[(first - start) * tests.columns.size + slot * _LANES :])


@kernel
def _walk_block(
    split: Ints, child: Ints, tests: Ints, sets: Longs, codes: Bytes, root: int, size: int, lanes: Ints
) -> None:
    """Set ``lanes[:size]`` to the leaves of a block's rows, which take one step each in turn."""
    keep_apart()
    for lane in range(size):
        lanes[lane], lanes[_LANES + lane] = root, lane
    n_moving = size if split[root] != LEAF else 0
    while n_moving:
        kept = 0
        for slot in range(n_moving):
            lane = lanes[_LANES + slot]
            node = lanes[lane]
            test = 2 * split[node]
            node = child[node] + in_set(sets, tests[test + 1], codes[tests[test] * _LANES + lane])
            lanes[lane], lanes[_LANES + kept] = node, lane
            kept += split[node] != LEAF
        n_moving = kept


@kernel
def _add_leaves(
    roots: Ints,
    split: Ints,
    child: Ints,
    first_score: Ints,
    leaf_values: Floats,
    tests: ByteTests,
    codes: Bytes,
    lanes: Ints,
    scores: Floats,
) -> None:
    for tree in range(roots.size):
        offset = first_score[tree]
        for first in range(0, scores.shape[0], _LANES):
            size, block = min(_LANES, scores.shape[0] - first), codes[first * tests.columns.size :]
            _walk_block(split, child, tests.tests, tests.sets, block, int(roots[tree]), size, lanes)
            for lane in range(size):
                value = child[lanes[lane]]
                sole = tests.sole_score[value]
                if sole >= 0:
                    scores[first + lane, offset + sole] += leaf_values[value, sole]
                    continue
                for score in range(leaf_values.shape[1]):
                    scores[first + lane, offset + score] += leaf_values[value, score]
