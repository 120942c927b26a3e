"""The best two-way test for some labelled rows. Growing a tree, refitting a node and refitting a rule all ask this.

Eight columns are counted side by side, so that one sweep over the bins tries the cuts of all eight. In their histogram,
the amount of a bin and label in a column's lane is at ``(bin * n_labels + label) * LANES + lane``.
"""

from typing import NamedTuple

import numpy as np

from rulewood.learn.one_page.routing import new_block
from rulewood.learn.one_page.sample import Sample
from rulewood.runtime.arrays import Bytes, Floats, Ints, Longs
from rulewood.runtime.instructions import keep_apart
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.lanes import (
    LANES,
    Lanes,
    aligned_zeros,
    any_positive,
    if_above,
    load_lanes,
    spread,
    store_lanes,
    x_ln_x,
)

GINI, ENTROPY, AGREEMENT = 0, 1, 2
"""Criteria. ``AGREEMENT`` is for two labels: the amount that lands on its own side, whichever side that is."""

EFFORT_A_SLICE = 50_000_000
"""A kernel returns to Python after about this many cells."""

_BINS = 257  # Not a power of two, so that histograms do not compete for cache lines.
_FEW_LABELS, _MANY_ROWS, _BLOCK, _AT_ONCE = 4, 4096, 256, 4
"""Many rows with few labels are read once, in blocks that stay in the cache, for several histograms at once."""
_MOST_ORDERS = 6
_GAPS_LOW, _GAPS_HIGH, _BY_LABEL = range(3)
"""The orders in which bins are tried. A category has one for each of its first few labels."""
_GAIN, _CUT, _SIZE, _BEST_GAIN, _BEST_CUT, _BEST_ORDER = range(0, 6 * LANES, LANES)
"""Where ``Work.by_lane`` holds a sweep's results, the levels that each category has, and each column's best."""


class Work(NamedTuple):
    """Scratch space. ``labels`` and ``amounts`` are the question: one entry for each of the rows asked about."""

    labels: Ints
    amounts: Floats
    gains: Floats
    """Each column's gain in the latest search."""
    columns: Ints
    """All of the sample's."""
    sides: Bytes
    """Room for two tests."""
    leans: Floats
    histogram: Floats
    """All zeros between searches."""
    ranked: Floats
    """A histogram of the categories, with their levels in the order being tried."""
    by_label: Floats
    by_lane: Floats
    keys: Floats
    order: Ints
    words: Longs
    spare: Ints
    block: Ints
    """Room to send some rows down a tree."""

    @classmethod
    def for_sample(cls, sample: Sample, n_classes: int) -> "Work":
        n_rows, n_columns = sample.cells.shape
        width = max(2, n_classes)
        return cls(
            np.empty(n_rows, dtype=np.int32),
            np.empty(n_rows),
            np.zeros(n_columns),
            np.arange(n_columns, dtype=np.int32),
            np.zeros((2, 256), dtype=np.uint8),
            np.empty(n_rows),
            aligned_zeros(_BINS * LANES * max(width, _AT_ONCE * min(width, _FEW_LABELS))),
            aligned_zeros(_BINS * LANES * width * int(sample.is_category.any())),
            aligned_zeros(3 * LANES * width),
            np.zeros(_BEST_ORDER + LANES),
            np.empty(256),
            np.empty(256, dtype=np.int32),
            np.empty(_BLOCK, dtype=np.int64),
            np.empty((4, max(n_rows, width) + 1), dtype=np.int32),
            new_block(),
        )


@inline
def effort(n_rows: int, n_labels: int, n_columns: int) -> int:
    """What a search costs at most, in cells."""
    return (n_rows + _BINS * n_labels) * n_columns


@kernel
def best_test(
    sample: Sample,
    rows: Ints,
    n_labels: int,
    columns: Ints,
    criterion: int,
    level_price: float,
    work: Work,
    side: Bytes,
) -> tuple[int, float, int]:
    """Returns the column (-1 if none divides the rows), the gain, and how many levels past the first the test lists.

    Each such level is charged ``level_price``. ``side`` gets 0 or 1 for each bin. Of equal columns the first wins.
    """
    best_column, best_gain, extra, stride = -1, -np.inf, 0, _BINS * n_labels * LANES
    width = LANES * (_AT_ONCE if n_labels <= _FEW_LABELS and rows.size > _MANY_ROWS else 1)
    for first in range(0, columns.size, LANES):
        if first % width == 0:
            _count(sample.cells, rows, n_labels, columns[first : first + width], work)
        group, counts, n_bins = columns[first : first + LANES], work.histogram[first % width // LANES * stride :], 0
        for column in group:
            n_bins = max(n_bins, sample.n_bins[column])
        counts = counts[: n_bins * n_labels * LANES]
        if first == 0:
            _add_up(counts, n_labels, work.by_label)
        _judge_group(sample, group, counts, n_labels, criterion, level_price, work)
        winner = -1
        for lane in range(group.size):
            work.gains[group[lane]] = gain = work.by_lane[_BEST_GAIN + lane]
            if gain - 1e-9 * abs(gain) > best_gain:
                winner, best_column, best_gain = lane, int(group[lane]), gain
        if winner >= 0:
            extra = _fill_sides(counts[: sample.n_bins[best_column] * n_labels * LANES], n_labels, winner, work, side)
        for place in range(counts.size):
            counts[place] = 0.0
    return best_column, best_gain if best_column >= 0 else 0.0, extra


@kernel
def _count(cells: Bytes, rows: Ints, n_labels: int, columns: Ints, work: Work) -> None:
    """Fill a histogram for each eight columns."""
    keep_apart()
    words, step = work.words, n_labels * LANES
    for start in range(0, rows.size, _BLOCK):
        block, labels, amounts = rows[start : start + _BLOCK], work.labels[start:], work.amounts[start:]
        for first in range(0, columns.size, LANES):
            _pack(cells, block, columns[first : first + LANES], words)
            out = work.histogram[first * _BINS * n_labels :]
            for place in range(block.size):
                word, base, amount = words[place], labels[place] * LANES, amounts[place]
                for lane in range(LANES):
                    out[base + (word >> 8 * lane & 255) * step + lane] += amount


@inline
def _pack(cells: Bytes, rows: Ints, columns: Ints, words: Longs) -> None:
    """Put each row's bins in these columns into one word, with zeros for the lanes left over."""
    first, last, width = int(columns[0]), columns.size - 1, cells.shape[1]
    used, are_neighbours = -1 if columns.size == LANES else (1 << 8 * columns.size) - 1, width >= LANES
    for lane in range(columns.size):
        are_neighbours &= columns[lane] == first + lane
    start = min(first, width - LANES)
    for place in range(rows.size):
        row, word = cells[rows[place]], 0
        if are_neighbours:
            for lane in range(LANES):  # The compiler makes this one read.
                word |= row[start + lane] << 8 * lane
            word >>= 8 * (first - start)
        else:
            for lane in range(LANES):
                word |= row[columns[min(lane, last)]] << 8 * lane
        words[place] = word & used


@inline
def _add_up(counts: Floats, n_labels: int, totals: Floats) -> None:
    """Put each label's total in every lane."""
    for label in range(0, n_labels * LANES, LANES):
        total = 0.0
        for place in range(label, counts.size, n_labels * LANES):
            total += counts[place]
        store_lanes(totals, label, spread(total))


@inline
def _judge_group(
    sample: Sample, group: Ints, counts: Floats, n_labels: int, criterion: int, level_price: float, work: Work
) -> None:
    """Find each column's best gain, with the order of bins and the cut that give it."""
    by_lane, step = work.by_lane, n_labels * LANES
    store_lanes(by_lane, _BEST_GAIN, spread(-np.inf))
    for order in range(_BY_LABEL + (1 if n_labels == 2 else min(n_labels, _MOST_ORDERS))):
        tried, n_bins = 0, 0
        for lane in range(group.size):
            column, size = group[lane], 0
            if not sample.is_category[column]:
                if order == _GAPS_LOW or (order == _GAPS_HIGH and _mass(counts, lane, n_labels) > 0):
                    size = sample.n_bins[column]
            elif order == _BY_LABEL or (order > _BY_LABEL and by_lane[_SIZE + lane] > 2):
                size = _rank_levels(counts[: sample.n_bins[column] * step], n_labels, lane, order - _BY_LABEL, work)
                by_lane[_SIZE + lane] = size
                for place in range(size):
                    for label in range(lane, step, LANES):
                        work.ranked[place * step + label] = counts[work.order[place] * step + label]
            tried, n_bins = tried | (size > 1) << lane, max(n_bins, size)
        if order < _BY_LABEL:
            swept, price = counts[order * step : n_bins * step], 0.0
        else:
            swept, price = work.ranked[: n_bins * step], level_price
        if tried:
            _sweep(swept, n_labels, criterion, price, work.by_label, by_lane)
        for lane in range(group.size):
            gain = by_lane[_GAIN + lane]
            if tried >> lane & 1 and gain - 1e-9 * abs(gain) > by_lane[_BEST_GAIN + lane]:
                by_lane[_BEST_GAIN + lane], by_lane[_BEST_ORDER + lane] = gain, order
                by_lane[_BEST_CUT + lane] = by_lane[_CUT + lane]
        for place in range(swept.size if order >= _BY_LABEL else 0):
            swept[place] = 0.0


@inline
def _mass(counts: Floats, place: int, n_labels: int) -> float:
    mass = 0.0
    for label in range(n_labels):
        mass += counts[place + label * LANES]
    return mass


@kernel
def _rank_levels(counts: Floats, n_labels: int, lane: int, label: int, work: Work) -> int:
    """Order the levels that occur by one label's share, and count them.

    A light level is drawn to the middle, so that it is the last to be listed.
    """
    keep_apart()
    keys, order, size, step = work.keys, work.order, 0, n_labels * LANES
    share = work.by_label[label * LANES] / _mass(work.by_label, 0, n_labels)
    for code in range(counts.size // step):
        mass = _mass(counts, code * step + lane, n_labels)
        if mass > 0:
            key, place = (counts[code * step + label * LANES + lane] - mass * share) / (mass + 1), size
            while place and keys[place - 1] > key:
                keys[place], order[place] = keys[place - 1], order[place - 1]
                place -= 1
            keys[place], order[place], size = key, code, size + 1
    return size


@kernel
def _sweep(counts: Floats, n_labels: int, criterion: int, price: float, by_label: Floats, by_lane: Floats) -> None:
    """In each lane, find the best gain from parting the first bins from the rest, and how many bins those are."""
    keep_apart()
    step, zero = n_labels * LANES, spread(0.0)
    total, first_total, size = _mass(by_label, 0, n_labels), by_label[0], load_lanes(by_lane, _SIZE)
    for label in range(0, step, LANES):  # After the totals: the amounts on the left, and what they add to the entropy.
        store_lanes(by_label, step + label, zero)
        if criterion == ENTROPY:
            store_lanes(by_label, 2 * step + label, x_ln_x(load_lanes(by_label, label)))
    best, best_cut, mass, carried, cut = spread(-np.inf), zero, zero, zero, 0.0
    for start in range(0, counts.size, step):
        here, cut = load_lanes(counts, start) + load_lanes(counts, start + LANES), cut + 1
        if n_labels == 2 and criterion != ENTROPY:
            mass, carried = mass + here, carried + load_lanes(counts, start)
            if criterion == AGREEMENT:
                lead = 2.0 * carried - mass - (first_total - total / 2)
                gain = if_above(lead, 0.0, lead, zero - lead)
            else:
                excess = carried * total - first_total * mass
                gain = 2.0 * excess * excess / (mass * (total - mass) * total)
        else:
            for label in range(2 * LANES, step, LANES):
                here += load_lanes(counts, start + label)
            if not any_positive(here):
                continue
            mass += here
            if criterion == ENTROPY:
                carried += _entropy_change(counts, start, step, by_label)
                gain = carried + x_ln_x(spread(total)) - x_ln_x(mass) - x_ln_x(total - mass)
            else:
                gain = _gini_excess(counts, start, step, mass, total, by_label) / (mass * (total - mass) * total)
        if price:
            gain -= price * (if_above(size, 2 * cut, cut, size - cut) - 1.0)
        gain = if_above(total * (1 - 1e-11), mass, if_above(here, 0.0, gain, -np.inf), -np.inf)
        best, best_cut = if_above(gain, best, gain, best), if_above(gain, best, cut, best_cut)
    store_lanes(by_lane, _GAIN, best)
    store_lanes(by_lane, _CUT, best_cut)


@inline
def _entropy_change(counts: Floats, start: int, step: int, by_label: Floats) -> Lanes:
    """Move a bin to the left. Returns the change in the sum of x ln x, over both sides and all labels."""
    change = spread(0.0)
    for label in range(0, step, LANES):
        moved = load_lanes(counts, start + label)
        if any_positive(moved):
            left = load_lanes(by_label, step + label) + moved
            terms = x_ln_x(left) + x_ln_x(load_lanes(by_label, label) - left)
            change += terms - load_lanes(by_label, 2 * step + label)
            store_lanes(by_label, step + label, left)
            store_lanes(by_label, 2 * step + label, terms)
    return change


@inline
def _gini_excess(counts: Floats, start: int, step: int, mass: Lanes, total: float, by_label: Floats) -> Lanes:
    """Move a bin to the left, which then has this ``mass``. Returns how far its labels are from their fair shares."""
    squares = spread(0.0)
    for label in range(0, step, LANES):
        left = load_lanes(by_label, step + label) + load_lanes(counts, start + label)
        excess = left * total - load_lanes(by_label, label) * mass
        squares += excess * excess
        store_lanes(by_label, step + label, left)
    return squares


@inline
def _fill_sides(counts: Floats, n_labels: int, lane: int, work: Work, side: Bytes) -> int:
    """Write out a lane's best test, and count the levels that it lists past the first.

    A bin without rows joins the longer list of levels, or the nearer of its ordered neighbours.
    """
    order, cut, step = int(work.by_lane[_BEST_ORDER + lane]), int(work.by_lane[_BEST_CUT + lane]), n_labels * LANES
    if order >= _BY_LABEL:
        size = _rank_levels(counts, n_labels, lane, order - _BY_LABEL, work)
        for code in range(side.size):
            side[code] = 2 * cut <= size
        for place in range(size):
            side[work.order[place]] = place >= cut
        return min(cut, size - cut) - 1
    low, high = cut - 1 + order, cut + order
    while high * step < counts.size and _mass(counts, high * step + lane, n_labels) == 0:
        high += 1
    last_low = side.size if high * step == counts.size else (low + high - 1) >> 1 if low else 0
    for code in range(side.size):
        side[code] = code > last_low
    side[0] = order == _GAPS_HIGH
    return 0
