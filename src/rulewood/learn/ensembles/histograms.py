"""The histogram of some rows, and the rest of what a grower does with each row of a node.

All sums are 64-bit integers, so they are exact: histograms can be added and subtracted in any order, on any number of
threads or machines, and give the same tree. A row's ``stats`` are two integers. The second is its *mass*: its weight
(in boosting, its curvature) in the high bits and a count of 1 in the low bits. The first depends on the histogram:

- A *pair* histogram holds for each bin the sum of the first integers and then that of the masses. The first integer is
  weight times target, or in boosting the negative gradient. It serves numbers, two classes and boosting.
- A *class* histogram holds for each bin the mass of each class. The first integer is the row's class.

Histograms are flat: the i-th column's bins begin at bin ``i * SPACING``, and each bin takes ``width`` places.
"""

import math
from typing import NamedTuple

from rulewood.runtime.arrays import Bytes, Flags, Ints, Longs
from rulewood.runtime.instructions import add_pair, keep_apart, prefetch
from rulewood.runtime.kernel import inline, kernel
from rulewood.table.binning import binned, in_set
from rulewood.table.dataset import Dataset
from rulewood.table.layout import transposed

GROUP = 8
"""Chosen columns are tallied this many at a time, so that their bins fit in the nearest cache."""
SPACING = 260
"""256 would put the same bin of every column in the same cache set."""
RUN = 32
"""Neighbouring columns are tallied this many at a time."""
_AHEAD = 16
_ROWS_AT_A_TIME = 4096


class Units(NamedTuple):
    """What one step of each integer stands for."""

    count_bits: int
    weight: float
    gradient: float


def units_for(n_rows: int, total_weight: float, largest_target: float = 1.0) -> Units:
    """The finest units in which no sum overflows. They are powers of two, so whole weights stay exact."""
    count_bits = n_rows.bit_length()
    weight_bits, gradient_bits = math.frexp(total_weight)[1], math.frexp(total_weight * largest_target)[1]
    return Units(count_bits, 2.0 ** (weight_bits + count_bits - 62), 2.0 ** (gradient_bits - 62))


@inline
def mass_of(weight: float, units: Units) -> int:
    return max(1, int(weight * (1 / units.weight) + 0.5)) << units.count_bits | 1


class Cells(NamedTuple):
    """A table's codes, flat, in both layouts: the one for tallying many columns, and the one for testing one."""

    by_row: Bytes
    by_column: Bytes
    n_bins: Ints
    is_category: Flags
    n_rows: int


def cells_of(data: Dataset, n_jobs: int | None) -> Cells:
    if "cells" not in data.shared:
        bins, codes = binned(data, n_jobs)
        by_row = transposed(codes, n_jobs).ravel()
        data.shared["cells"] = Cells(by_row, codes.ravel(), bins.n_bins, bins.is_category, data.n_rows)
    return data.shared["cells"]


@kernel
def tally_pairs(cells: Cells, stats: Longs, rows: Ints, first: int, stop: int, histogram: Longs) -> None:
    """Add ``rows`` to the pair histogram of the whole table, in the columns from ``first`` to ``stop``.

    ``stats`` is flat, with two places for each row of the table.
    """
    for start in range(0, rows.size, _ROWS_AT_A_TIME):  # These rows stay in the cache from run to run.
        block = rows[start : start + _ROWS_AT_A_TIME]
        for column in range(first, stop, RUN):
            bins = histogram[2 * SPACING * column :]
            tally_run(cells.by_row[column:], cells.n_bins.size, stats, block, min(RUN, stop - column), bins)


@kernel
def tally_run(by_row: Bytes, stride: int, stats: Longs, rows: Ints, size: int, histogram: Longs) -> None:
    """Add ``rows`` to the pair histogram of the ``size`` columns, at most ``RUN``, at which ``by_row`` begins."""
    keep_apart()
    for place in range(rows.size):
        row, coming = rows[place], rows[min(place + _AHEAD, rows.size - 1)]
        prefetch(by_row, coming * stride)
        prefetch(by_row, coming * stride + size - 1)
        prefetch(stats, 2 * coming)
        gradient, mass, cell = stats[2 * row], stats[2 * row + 1], row * stride
        for slot in range(0, RUN, 4):  # Fixed lengths are unrolled.
            if slot + 4 > size:
                break
            codes = by_row[cell + slot], by_row[cell + slot + 1], by_row[cell + slot + 2], by_row[cell + slot + 3]
            for step in range(4):
                add_pair(histogram, 2 * (SPACING * (slot + step) + codes[step]), gradient, mass)
        for slot in range(size & ~3, size):
            add_pair(histogram, 2 * (SPACING * slot + by_row[cell + slot]), gradient, mass)


@kernel
def tally_group(by_row: Bytes, stride: int, stats: Longs, rows: Ints, columns: Ints, histogram: Longs) -> None:
    """Add ``rows`` to the pair histogram of at most ``GROUP`` columns, which need not be neighbours."""
    keep_apart()
    size, last = columns.size, columns.size - 1
    offsets = (  # A tuple stays in registers.
        columns[0],
        columns[min(1, last)],
        columns[min(2, last)],
        columns[min(3, last)],
        columns[min(4, last)],
        columns[min(5, last)],
        columns[min(6, last)],
        columns[last],
    )
    for place in range(rows.size):
        row, coming = rows[place], rows[min(place + _AHEAD, rows.size - 1)]
        prefetch(by_row, coming * stride + offsets[7])
        prefetch(stats, 2 * coming)
        gradient, mass = stats[2 * row], stats[2 * row + 1]
        for slot in range(GROUP):  # A fixed length is unrolled.
            if slot == size:
                break
            add_pair(histogram, 2 * (SPACING * slot + by_row[row * stride + offsets[slot]]), gradient, mass)


@kernel
def tally_classes(
    cells: Cells, stats: Longs, rows: Ints, columns: Ints, lanes: Ints, width: int, histogram: Longs
) -> None:
    """Add ``rows`` to the class histogram of at most ``GROUP`` columns. Class ``k`` has place ``lanes[k]`` in a bin."""
    keep_apart()
    by_row, stride = cells.by_row, cells.n_bins.size
    for place in range(rows.size):
        row = rows[place]
        prefetch(by_row, rows[min(place + _AHEAD, rows.size - 1)] * stride + columns[0])
        lane, mass = lanes[stats[2 * row]], stats[2 * row + 1]
        for slot in range(GROUP):
            if slot == columns.size:
                break
            histogram[(SPACING * slot + by_row[row * stride + columns[slot]]) * width + lane] += mass


@inline
def merge_shards(shard_histograms: Longs, n_shards: int, start: int, bins: Longs) -> None:
    """Set ``bins`` to the sum of the shards' own, and leave those empty for the next node."""
    for place in range(bins.size):
        bins[place] = 0
    for shard in range(n_shards):
        part = shard_histograms[shard, start:]
        for place in range(bins.size):
            bins[place] += part[place]
            part[place] = 0


@inline
def partition(cells: Cells, column: int, right: Longs, rows: Ints, spare: Ints) -> int:
    """Move the rows whose bin is in the set ``right`` to the end, keeping their order, and count the others.

    A copy of those that were moved is left at the start of ``spare``.
    """
    # A few scattered rows are likelier to be in the cache in the layout that has just been tallied.
    scattered = rows.size * 64 < cells.n_rows and rows.size < 4096
    codes = cells.by_row[column:] if scattered else cells.by_column[column * cells.n_rows :]
    return _partition(codes, cells.n_bins.size if scattered else 1, right, rows, spare)


@kernel
def _partition(codes: Bytes, stride: int, right: Longs, rows: Ints, spare: Ints) -> int:
    keep_apart()
    n_right = 0
    for place in range(rows.size):
        row = rows[place]
        rows[place - n_right], spare[n_right] = row, row
        n_right += in_set(right, 0, codes[row * stride])
    n_left = rows.size - n_right
    for place in range(n_right):
        rows[n_left + place] = spare[place]
    return n_left
