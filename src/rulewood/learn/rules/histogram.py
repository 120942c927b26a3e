"""Class weights by level and by stretch of sorted values, kept up to date as a set of rows changes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.learn.rules.row_sets import ONE, holds_row, lowest_row
from rulewood.models.condition import Condition, is_missing
from rulewood.runtime.arrays import Flags, Floats, Ints, Longs, Words
from rulewood.runtime.instructions import count_bits, prefetch
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import parallel_ranges
from rulewood.table.cuts import cut_between
from rulewood.table.dataset import Dataset
from rulewood.table.layout import transposed
from rulewood.table.sorting import NEW_VALUE, ROW_MASK

AT_MOST, ABOVE, EQUALS, DIFFERS, IS_MISSING = range(5)
"""The tests that a search can name."""
_SLACK = 0.25
_BATCH = 64
_CELLS_AT_A_TIME = 1_000_000


class Buckets(NamedTuple):
    """Each usable column has a slot, and a run of buckets: one for missing values, then one for each level or stretch.

    Unlike bins, stretches keep their place in the sorted order, so that a search can look inside one.
    """

    columns: Ints
    first: Ints
    """Slot ``s`` has the buckets from ``first[s]`` to ``first[s + 1]``."""
    sorted_slot: Ints
    """The row of ``order`` for an ordered column; -1 for a category."""
    order: NDArray[np.uint32]
    end: Ints
    """Where each stretch ends in ``order``; 0 for a missing-value bucket."""
    is_mixed: Flags
    """Whether a stretch holds more than one value."""
    of_row: NDArray[Any]
    """Shape (n_rows, n_slots), in 16 bits if that is enough."""


def make_buckets(data: Dataset, n_stretches: int, n_jobs: int | None) -> Buckets:
    """An ordered column gets about ``n_stretches`` buckets, or one for each value if that is no more."""
    key = ("buckets", n_stretches)
    if key not in data.shared:
        data.shared[key] = _make_buckets(data, n_stretches, n_jobs)
    return data.shared[key]


def _make_buckets(data: Dataset, n_stretches: int, n_jobs: int | None) -> Buckets:
    columns, ordered = data.usable_columns, data.sorted_columns(n_jobs)
    n_levels = data.schema.n_levels[columns]
    sorted_slot = np.where(n_levels > 0, -1, np.cumsum(n_levels == 0) - 1).astype(np.int32)
    ends = np.zeros((len(ordered.columns), min(2 * n_stretches + 2, data.n_rows) + 1), dtype=np.int32)
    mixed, sizes = np.zeros(ends.shape, dtype=np.bool_), n_levels + 1
    grain = _CELLS_AT_A_TIME // data.n_rows

    def cut(start: int, stop: int) -> None:
        some = slice(start, stop)
        _cut_stretches(ordered.order[some], ordered.n_known[some], n_stretches, ends[some], mixed[some])

    parallel_ranges(cut, len(ends), grain, n_jobs)
    used = (ends > 0) | (np.arange(ends.shape[1]) == 0)
    sizes[n_levels == 0] = used.sum(axis=1)
    is_stretch = np.repeat(n_levels == 0, sizes)
    end, is_mixed = np.zeros(len(is_stretch), dtype=np.int32), np.zeros(len(is_stretch), dtype=np.bool_)
    end[is_stretch], is_mixed[is_stretch] = ends[used], mixed[used]
    first = np.append(0, np.cumsum(sizes)).astype(np.int32)
    by_column = np.empty((len(columns), data.n_rows), dtype=np.uint16 if first[-1] <= 2**16 else np.int32)
    buckets = Buckets(columns, first, sorted_slot, ordered.order, end, is_mixed, by_column)
    parallel_ranges(lambda *slots: _place_rows(buckets, data.values, *slots), len(columns), grain, n_jobs)
    return buckets._replace(of_row=transposed(by_column, n_jobs))


@kernel
def _cut_stretches(order: NDArray[np.uint32], n_known: Ints, n_stretches: int, ends: Ints, mixed: Flags) -> None:
    for slot in range(n_known.size):
        n_values = 1
        for place in range(n_known[slot]):
            n_values += order[slot, place] >= NEW_VALUE
        room = 1 if n_values <= n_stretches else -(-n_known[slot] // n_stretches)
        bucket, start, run = 1, 0, 0
        for place in range(1, n_known[slot] + 1):
            if place < n_known[slot] and order[slot, place] < NEW_VALUE:
                continue
            if run > start and place - run >= room:  # A common value gets a bucket to itself.
                ends[slot, bucket], bucket, start = run, bucket + 1, run
            mixed[slot, bucket], ends[slot, bucket], run = run > start, place, place
            if place - start >= room:
                bucket, start = bucket + 1, place


@kernel
def _place_rows(buckets: Buckets, values: Floats, start: int, stop: int) -> None:
    """Fill ``of_row``, which is still transposed."""
    for slot in range(start, stop):
        missing, sorted_slot = buckets.first[slot], buckets.sorted_slot[slot]
        for row in range(values.shape[1]):
            cell = values[buckets.columns[slot], row] if sorted_slot < 0 else -1.0
            buckets.of_row[slot, row] = missing + int(cell + 1 if cell == cell else 0.0)
        if sorted_slot >= 0:
            for bucket in range(missing + 1, buckets.first[slot + 1]):
                for place in range(buckets.end[bucket - 1], buckets.end[bucket]):
                    buckets.of_row[slot, row_at(buckets, slot, place)] = bucket


@dataclass
class Histogram:
    """``counts[bucket, label]`` is the weight of ``rows`` in each bucket."""

    buckets: Buckets
    labels: Ints
    weights: Floats
    rows: Words
    counts: Floats

    @classmethod
    def empty(cls, buckets: Buckets, labels: Ints, weights: Floats, n_labels: int) -> "Histogram":
        rows = np.zeros(-(-len(labels) // 64), dtype=np.uint64)
        return cls(buckets, labels, weights, rows, np.zeros((len(buckets.end), n_labels)))

    def of(self, rows: Words) -> "Histogram":
        """The histogram of other rows: counted afresh, or from this one and the difference if that is less work."""
        counts, batch = np.empty_like(self.counts), np.empty(_BATCH + 64, dtype=np.int64)
        _recount(self.buckets.of_row, self.labels, self.weights, self.rows, self.counts, rows, counts, batch)
        return Histogram(self.buckets, self.labels, self.weights, rows, counts)

    def condition(self, values: Floats, slot: int, test: int, place: int) -> Condition:
        """A search's choice. ``place`` is a level, or in an ordered column where the values above the cut begin."""
        column = int(self.buckets.columns[slot])
        is_category = self.buckets.sorted_slot[slot] < 0
        if test == IS_MISSING:
            return is_missing(column, is_category=is_category)
        if is_category:
            return Condition(column, levels=(place,), negated=test == DIFFERS)
        cut = _cut_at(self.buckets, values, self.rows, slot, place)
        return Condition(column, at_most=cut) if test == AT_MOST else Condition(column, above=cut)


@kernel
def _recount(
    of_row: NDArray[Any],
    labels: Ints,
    weights: Floats,
    old_rows: Words,
    old_counts: Floats,
    rows: Words,
    counts: Floats,
    batch: Longs,
) -> None:
    n_rows, n_changed = 0, 0
    for place in range(rows.size):
        n_rows += count_bits(rows[place])
        n_changed += count_bits(rows[place] ^ old_rows[place])
    afresh, n_labels, n_slots, size = n_rows <= n_changed, counts.shape[1], of_row.shape[1], 0
    cells, old_cells, buckets = counts.reshape(-1), old_counts.reshape(-1), of_row.reshape(-1)
    for cell in range(cells.size):
        cells[cell] = 0.0 if afresh else old_cells[cell]
    for place in range(rows.size if n_slots else 0):
        word = rows[place] if afresh else rows[place] ^ old_rows[place]
        while word:
            batch[size] = row = lowest_row(place, word)
            prefetch(buckets, row * n_slots)
            prefetch(buckets, (row + 1) * n_slots - 1)
            prefetch(labels, row)
            prefetch(weights, row)
            size, word = size + 1, word & (word - ONE)
        if size < _BATCH and place < rows.size - 1:
            continue
        for entry in range(size):
            row = batch[entry]
            weight, mine, own = weights[row] * (2 * holds_row(rows, row) - 1), cells[labels[row] :], of_row[row]
            for slot in range(n_slots):
                mine[own[slot] * n_labels] += weight
        size = 0


@inline
def row_at(buckets: Buckets, slot: int, place: int) -> int:
    return int(np.int64(buckets.order[buckets.sorted_slot[slot], place] & ROW_MASK))


@kernel
def _cut_at(buckets: Buckets, values: Floats, rows: Words, slot: int, place: int) -> float:
    """A threshold between the nearest of ``rows`` on each side of a place. There is one below it."""
    below, above, n_known = place - 1, place, buckets.end[buckets.first[slot + 1] - 1]
    while below > 0 and not holds_row(rows, row_at(buckets, slot, below)):
        below -= 1
    while above < n_known and not holds_row(rows, row_at(buckets, slot, above)):
        above += 1
    if above == n_known:
        return np.inf
    column = buckets.columns[slot]
    return cut_between(
        values[column, row_at(buckets, slot, below)], values[column, row_at(buckets, slot, above)], _SLACK
    )
