"""The best split among a few columns whose histograms have just been tallied. They are left empty for the next few."""

from rulewood.learn.ensembles.histograms import RUN, SPACING, Cells
from rulewood.learn.ensembles.split_search import Record, list_bins, split_classes, split_pairs
from rulewood.runtime.arrays import Bytes, Ints, Longs
from rulewood.runtime.instructions import keep_apart, lowest_bit, take_flags
from rulewood.runtime.kernel import inline, kernel

FEW_ROWS = 128
"""For each class. Below this, ``mark_seen`` is quicker than looking through every bin."""


@kernel
def mark_seen(by_row: Bytes, stride: int, rows: Ints, columns: Ints, seen: Bytes) -> None:
    """Flag the bins that hold rows: 256 flags for each column."""
    keep_apart()
    for place in range(rows.size):
        cell = rows[place] * stride
        for slot in range(RUN):  # A fixed length is unrolled.
            if slot == columns.size:
                break
            seen[256 * slot + by_row[cell + columns[slot]]] = 1


@inline
def _list_seen(seen: Bytes, slot: int, n_bins: int, search: Record) -> int:
    n_listed = 0
    for first in range(0, n_bins, 64):
        bits = take_flags(seen, 256 * slot + first)
        while bits:
            search.order[n_listed] = first + lowest_bit(bits)
            bits &= bits - 1
            n_listed += 1
    return n_listed


@inline
def search_pairs(
    cells: Cells,
    histogram: Longs,
    seen: Bytes,
    is_marked: bool,
    columns: Ints,
    directions: Ints,
    search: Record,
    split: Record,
) -> None:
    for slot in range(columns.size):
        column, start = columns[slot], SPACING * slot
        if is_marked:
            n_listed = _list_seen(seen, slot, cells.n_bins[column], search)
        else:
            n_listed = list_bins(histogram, start, cells.n_bins[column], 0, search)
        split_pairs(histogram, start, n_listed, column, cells.is_category[column], directions[column], search, split)
        for place in range(n_listed):
            cell = 2 * (start + search.order[place])
            histogram[cell], histogram[cell + 1] = 0, 0


@inline
def search_classes(
    cells: Cells,
    histogram: Longs,
    seen: Bytes,
    is_marked: bool,
    columns: Ints,
    width: int,
    totals: Longs,
    search: Record,
    split: Record,
) -> None:
    for slot in range(columns.size):
        column, start = columns[slot], SPACING * slot
        if is_marked:
            n_listed = _list_seen(seen, slot, cells.n_bins[column], search)
        else:
            n_listed = list_bins(histogram, start, cells.n_bins[column], width, search)
        split_classes(histogram, start, n_listed, column, cells.is_category[column], width, totals, search, split)
        for place in range(n_listed):
            cell = (start + search.order[place]) * width
            for lane in range(width):
                histogram[cell + lane] = 0
