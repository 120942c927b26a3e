"""The best two-way test for some labelled rows. Growing a tree, refitting a node and refitting a rule all ask this."""

import math
from typing import NamedTuple

import numpy as np

from rulewood.learn.one_page.sample import Sample
from rulewood.runtime.arrays import Bytes, Floats, Ints
from rulewood.runtime.kernel import inline, kernel

GINI, ENTROPY, AGREEMENT = 0, 1, 2
"""Criteria. ``AGREEMENT`` is for two labels: the amount that lands on its own side, whichever side that is."""

_GROUP = 32  # Columns counted in one pass over the rows.
_BLOCK = 256
_STRIDE = 260  # Not a power of two, so that the columns' counts do not compete for cache lines.
_MOST_ORDERS = 6


class Work(NamedTuple):
    """Scratch space. ``labels`` and ``amounts`` are the question: one entry for each of the rows asked about."""

    labels: Ints
    amounts: Floats
    gains: Floats
    """Each column's gain in the latest search."""
    leans: Floats
    histogram: Floats
    by_label: Floats
    by_bin: Floats
    orders: Ints
    spare: Ints

    @classmethod
    def for_sample(cls, sample: Sample, n_classes: int) -> "Work":
        n_rows, n_columns = sample.cells.shape
        width = max(2, n_classes)
        return cls(
            np.empty(n_rows, dtype=np.int32),
            np.empty(n_rows),
            np.zeros(n_columns),
            np.empty(n_rows),
            np.zeros(_GROUP * _STRIDE * width),
            np.empty((4, width)),
            np.empty((2, 256)),
            np.empty((2, 257), dtype=np.int32),
            np.empty((3, max(n_rows, width) + 1), dtype=np.int32),
        )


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
    cells, labels, amounts, histogram = sample.cells, work.labels, work.amounts, work.histogram
    totals, order, best_order = work.by_label[0], work.orders[0], work.orders[1]
    best_column, best_gain, best_cut, best_size = -1, -np.inf, 0, 0
    stride = _STRIDE * n_labels
    for first in range(0, columns.size, _GROUP):
        group = columns[first : first + _GROUP]
        for start in range(0, rows.size, _BLOCK):  # A block's cells stay in the cache from one pass to the next.
            block, these, weights = rows[start : start + _BLOCK], labels[start:], amounts[start:]
            for slot in range(0, group.size, 8):
                _count(cells, block, these, weights, n_labels, group[slot : slot + 8], histogram[slot * stride :])
        for slot in range(group.size):
            column = group[slot]
            counts = histogram[slot * stride : slot * stride + sample.n_bins[column] * n_labels]
            if first + slot == 0:
                _add_up(counts, totals[:n_labels])
            size = _occupied(counts, n_labels, work.by_bin[0], order)
            is_category = sample.is_category[column]
            n_orders = 1 + (order[0] == 0 and size > 2)
            if is_category:
                n_orders = 1 if n_labels == 2 or size == 2 else min(n_labels, _MOST_ORDERS)
            work.gains[column] = -np.inf
            for attempt in range(n_orders if size > 1 else 0):
                if is_category and size > 2:
                    _sort_levels(counts, n_labels, attempt, totals, work.by_bin, order[:size])
                elif attempt:  # Missing values go with the high ones this time.
                    for place in range(size):
                        order[place] = order[place + 1] if place + 1 < size else 0
                price = level_price if is_category else 0.0
                gain, cut = _best_cut(counts, n_labels, order[:size], criterion, price, work.by_label, work.by_bin[0])
                work.gains[column] = max(work.gains[column], gain)
                if gain - 1e-9 * abs(gain) > best_gain:
                    best_column, best_gain, best_cut, best_size = int(column), gain, cut, size
                    for place in range(size):
                        best_order[place] = order[place]
            for place in range(counts.size):
                counts[place] = 0.0
    if best_column < 0:
        return -1, 0.0, 0
    is_category = sample.is_category[best_column]
    _fill_sides(best_order[:best_size], best_cut, is_category, side[: sample.n_bins[best_column]])
    return best_column, best_gain, (min(best_cut, best_size - best_cut) - 1) * is_category


@kernel
def _count(cells: Bytes, rows: Ints, labels: Ints, amounts: Floats, n_labels: int, columns: Ints, out: Floats) -> None:
    """Histograms for one to eight columns. Reading all of a row's cells before any store lets the reads overlap."""
    last, stride = columns.size - 1, _STRIDE * n_labels
    a, b, c, d = columns[0], columns[min(1, last)], columns[min(2, last)], columns[min(3, last)]
    e, f, g, h = columns[min(4, last)], columns[min(5, last)], columns[min(6, last)], columns[last]
    for place in range(rows.size):
        row, label, amount = cells[rows[place]], labels[place], amounts[place]
        codes = row[a], row[b], row[c], row[d], row[e], row[f], row[g], row[h]
        for slot in range(8):
            if slot <= last:
                out[slot * stride + codes[slot] * n_labels + label] += amount


@inline
def _add_up(counts: Floats, totals: Floats) -> None:
    for label in range(totals.size):
        total = 0.0
        for place in range(label, counts.size, totals.size):
            total += counts[place]
        totals[label] = total


@inline
def _occupied(counts: Floats, n_labels: int, masses: Floats, order: Ints) -> int:
    size = 0
    if n_labels == 2:
        for code in range(counts.size >> 1):
            masses[code] = mass = counts[2 * code] + counts[2 * code + 1]
            order[size] = code
            size += mass > 0
        return size
    for code in range(counts.size // n_labels):
        mass = 0.0
        for label in range(n_labels):
            mass += counts[code * n_labels + label]
        masses[code], order[size] = mass, code
        size += mass > 0
    return size


@kernel
def _sort_levels(counts: Floats, n_labels: int, label: int, totals: Floats, by_bin: Floats, order: Ints) -> None:
    """By one label's share. A light level is drawn to the middle, so that it is the last to be listed."""
    masses, keys, total = by_bin[0], by_bin[1], 0.0
    for other in range(n_labels):
        total += totals[other]
    for start in range(order.size):
        code, place = order[start], start
        keys[code] = (counts[code * n_labels + label] - masses[code] * totals[label] / total) / (masses[code] + 1)
        while place and keys[order[place - 1]] > keys[code]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = code


@inline
def _information(amount: float) -> float:
    return amount * math.log(amount) if amount > 1e-12 else 0.0


@kernel
def _best_cut(
    counts: Floats, n_labels: int, order: Ints, criterion: int, price: float, by_label: Floats, masses: Floats
) -> tuple[float, int]:
    """The best gain from parting ``order[:cut]`` from the rest, and that cut."""
    totals, left, left_terms, right_terms = by_label[0], by_label[1], by_label[2], by_label[3]
    total, whole = 0.0, 0.0
    for label in range(n_labels):
        term = _information(totals[label]) if criterion == ENTROPY else totals[label] ** 2
        left[label], left_terms[label], right_terms[label] = 0.0, 0.0, term
        total, whole = total + totals[label], whole + term
    best, best_cut, mass, balance, terms, tiny = -np.inf, 1, 0.0, 0.0, whole, total * 1e-13
    for cut in range(1, order.size):
        start = order[cut - 1] * n_labels
        mass += masses[order[cut - 1]]
        rest = max(total - mass, tiny)
        if criterion == AGREEMENT:
            balance += counts[start] - counts[start + 1]
            gain = abs(balance - (totals[0] - totals[1]) / 2)
        elif criterion == ENTROPY:
            for label in range(n_labels):
                if counts[start + label] > 0:
                    left[label] += counts[start + label]
                    terms -= left_terms[label] + right_terms[label]
                    left_terms[label] = _information(left[label])
                    right_terms[label] = _information(totals[label] - left[label])
                    terms += left_terms[label] + right_terms[label]
            gain = terms - whole + _information(total) - _information(mass) - _information(rest)
        elif n_labels == 2:
            balance += counts[start]
            gain = 2 * (balance * total - totals[0] * mass) ** 2 / (mass * rest * total)
        else:
            excess = 0.0
            for label in range(n_labels):
                left[label] += counts[start + label]
                excess += (left[label] * total - totals[label] * mass) ** 2
            gain = excess / (mass * rest * total)
        gain -= price * (min(cut, order.size - cut) - 1)
        if gain > best:
            best, best_cut = gain, cut
    return best, best_cut


@kernel
def _fill_sides(order: Ints, cut: int, is_category: bool, side: Bytes) -> None:
    """A bin without rows joins the longer list of levels, or the nearer of its ordered neighbours."""
    low, high = order[cut - 1], order[cut]
    last_low = side.size if high == 0 else (low + high - 1) >> 1 if low else 0
    for code in range(side.size):
        side[code] = 2 * cut <= order.size if is_category else code > last_low
    for place in range(order.size):
        side[order[place]] = place >= cut
