"""Each cell as one byte, so that a learner can count rows by bin instead of sorting them.

Bin 0 holds the missing values. An ordered column with few enough distinct values has a bin for each, and loses nothing;
otherwise its bins hold about equal numbers of rows. A category has a bin for each level. If there are too many, the
commonest levels get the bins and the rest count as missing, which is also where a tree sends a level it does not list.
"""

from typing import NamedTuple

import numpy as np

from rulewood.runtime.arrays import Bytes, Flags, Floats, Ints, Longs
from rulewood.runtime.instructions import count_below
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import parallel_ranges
from rulewood.table.cuts import MIDPOINT, cut_between
from rulewood.table.dataset import Dataset

MISSING = 0
MAX_BINS = 255
"""For known values."""
_SAMPLE_ROWS = 40_000
_CELLS_AT_A_TIME = 200_000

N_CUTS = 512
_CUTS, _CODES = np.ogrid[:N_CUTS, :256]
CUT_SETS = np.packbits(np.where(_CODES, _CODES > _CUTS // 2, _CUTS % 2), bitorder="little").view(np.int64)
"""For each cut, the set of bins that take branch 1, as four words.

Cut ``2 * b + m`` sends bins 1 to ``b`` down branch 0, and a missing value down branch ``m``.
"""


class Bins(NamedTuple):
    n_bins: Ints
    """For each column, counting the missing bin: its codes are ``range(n_bins)``."""
    limits: Floats
    """Shape (n_columns, 256), rising along each row from place 1, and padded with infinity.

    In an ordered column, a known value is in bins 1 to ``b`` exactly when it is at most ``limits[column, b]``, which
    prints short; the last bin's limit is infinity. In a category, ``limits[column, b]`` is the level in bin ``b``.
    """
    is_category: Flags


class Binned(NamedTuple):
    bins: Bins
    codes: Bytes
    """Shape (n_columns, n_rows)."""


def binned(data: Dataset, n_jobs: int | None, max_bins: int = MAX_BINS) -> Binned:
    """The table in bins, worked out once. ``max_bins`` caps ordered columns only. Weights play no part."""
    key = ("binned", max_bins)
    if key not in data.shared:
        bins = find_bins(data.values, data.schema.n_levels, n_jobs, max_bins)
        data.shared[key] = Binned(bins, apply_bins(bins, data.values, n_jobs))
    return data.shared[key]


def find_bins(values: Floats, n_levels: Ints, n_jobs: int | None, max_bins: int = MAX_BINS) -> Bins:
    """Choose bins for encoded values of shape (n_columns, n_rows)."""
    n_columns, n_rows = values.shape
    bins = Bins(np.ones(n_columns, dtype=np.int32), np.full((n_columns, 256), np.inf), n_levels > 0)
    bins.limits[:, MISSING] = -np.inf
    sample = None
    if n_rows > 2 * _SAMPLE_ROWS:  # One row from each stretch, so that sorted and periodic tables are both fair.
        sample = (np.arange(_SAMPLE_ROWS) + np.random.default_rng(0).random(_SAMPLE_ROWS)) * (n_rows / _SAMPLE_ROWS)
        sample = sample.astype(np.intp).clip(max=n_rows - 1)

    def find(start: int, stop: int) -> None:
        ends = np.empty(n_rows + 1, dtype=np.int32)
        for column in range(start, stop):
            cells, limits = values[column], bins.limits[column]
            if n_levels[column]:
                levels = commonest_levels(cells, n_levels[column])
                limits[1 : len(levels) + 1], bins.n_bins[column] = levels, len(levels) + 1
                continue
            ordered = np.sort(cells if sample is None else cells.take(sample))
            n_distinct = _count_runs(ordered, ends)
            if sample is not None and n_distinct <= max_bins:  # The sample may have missed a rare value.
                n_distinct = _count_runs(ordered := np.sort(cells), ends)
            bins.n_bins[column] = 1 + _place_limits(ordered, ends, n_distinct, max_bins, limits)

    parallel_ranges(find, n_columns, _CELLS_AT_A_TIME // (n_rows + 2_000), n_jobs)
    return bins


def apply_bins(bins: Bins, values: Floats, n_jobs: int | None) -> Bytes:
    """The codes of encoded values under given bins, which may come from other rows."""
    codes = np.empty(values.shape, dtype=np.uint8)

    def apply(start: int, stop: int) -> None:
        _fill_codes(bins, values, start, stop, np.empty(16), codes)

    parallel_ranges(apply, len(values), 2 * _CELLS_AT_A_TIME // max(1, values.shape[1]), n_jobs)
    return codes


@inline
def in_set(words: Longs, first: int, code: int) -> int:
    """1 if a bin is in the set that starts at ``words[first]``, otherwise 0."""
    return int(words[first + (code >> 6)] >> (code & 63) & 1)


def commonest_levels(cells: Floats, n_levels: int) -> Ints:
    """The levels that get a bin, in rising order."""
    if n_levels <= MAX_BINS:
        return np.arange(n_levels, dtype=np.int32)
    counts = np.bincount(cells[cells == cells].astype(np.intp), minlength=n_levels)
    return np.sort(np.argsort(-counts, kind="stable")[:MAX_BINS]).astype(np.int32)


@kernel
def _count_runs(ordered: Floats, ends: Ints) -> int:
    """Move the distinct known values to the front, count them, and set ``ends[i]`` to the rows below the i-th."""
    n_known = ordered.size
    while n_known and ordered[n_known - 1] != ordered[n_known - 1]:
        n_known -= 1
    n_distinct, previous = 0, np.nan
    for place in range(n_known):
        value = ordered[place]
        ordered[n_distinct], ends[n_distinct] = value, place
        n_distinct += value != previous
        previous = value
    ends[n_distinct] = n_known
    return n_distinct


@kernel
def _place_limits(distinct: Floats, ends: Ints, n_distinct: int, max_bins: int, limits: Floats) -> int:
    """Fill the limits of one ordered column, and return its number of bins for known values."""
    if n_distinct <= max_bins:
        for place in range(1, n_distinct):
            limits[place] = cut_between(distinct[place - 1], distinct[place], MIDPOINT)
        return max(1, n_distinct)
    # A value that fills a bin by itself must not use up the share of the others.
    crowded, light_rows, light_bins = ends[n_distinct] / max_bins, 0, max_bins
    for place in range(n_distinct):
        size = ends[place + 1] - ends[place]
        light_rows += size * (size < crowded)
        light_bins -= size >= crowded
    n_bins, first, filled = 1, 0, 0
    for place in range(1, n_distinct):
        size, following = ends[place] - ends[place - 1], ends[place + 1] - ends[place]
        filled += size * (size < crowded)
        share = light_rows / max(1, light_bins)
        is_full = size >= crowded or filled + following / 2 > share or n_distinct - place <= max_bins - n_bins
        if is_full and n_bins < max_bins:
            limits[n_bins] = _short_limit(distinct, ends, n_distinct, first, place, share / 4)
            n_bins += limits[n_bins] > limits[n_bins - 1] or n_bins == 1
            light_rows, light_bins = light_rows - filled, light_bins - (size < crowded)
            first, filled = place, 0
    limits[n_bins] = np.inf
    return n_bins


@inline
def _short_limit(distinct: Floats, ends: Ints, n_distinct: int, first: int, place: int, leeway: float) -> float:
    """A limit just below ``distinct[place]``, or a shorter number that moves at most ``leeway`` rows across it."""
    low, high = place - 1, place
    while low > first and ends[place] - ends[low] <= leeway:
        low -= 1
    while high < n_distinct - 1 and ends[high + 1] - ends[place] <= leeway:
        high += 1
    return cut_between(distinct[low], distinct[high], 0.4 if high - low > 1 else MIDPOINT)


@kernel
def _fill_codes(bins: Bins, values: Floats, start: int, stop: int, coarse: Floats, codes: Bytes) -> None:
    for column in range(start, stop):
        code_cells(bins, column, values[column], coarse, codes[column])


@kernel
def code_cells(bins: Bins, column: int, cells: Floats, coarse: Floats, out: Bytes) -> None:
    """The codes of some cells of one column. ``coarse`` is room for 16 floats."""
    limits, n_known = bins.limits[column], bins.n_bins[column] - 1
    if bins.is_category[column] and limits[n_known] == n_known - 1:
        for row in range(cells.size):
            out[row] = int(cells[row]) + 1 if cells[row] < n_known else MISSING
        return
    if n_known <= 8:
        for row in range(cells.size):
            out[row] = cells[row] == cells[row]
        for code in range(1, n_known + 1):  # With few limits, a pass for each is quickest, since it vectorises.
            limit = limits[code]
            for row in range(cells.size):
                out[row] += cells[row] > limit
    else:
        for part in range(16):
            coarse[part] = limits[16 * part + 15]
        for row in range(cells.size):  # A search in two steps of 16. Nothing is below NaN, which so lands in bin 0.
            first = 16 * count_below(coarse, 0, cells[row])
            out[row] = first + count_below(limits, first, cells[row]) + (cells[row] == -np.inf)
    if bins.is_category[column]:
        for row in range(cells.size):
            out[row] *= limits[out[row]] == cells[row]
