"""One step of CN2's beam search: trying each further condition on a rule."""

import math
from typing import NamedTuple

import numpy as np

from rulewood.learn.rules.histogram import ABOVE, AT_MOST, DIFFERS, EQUALS, IS_MISSING, Buckets, Histogram
from rulewood.learn.rules.row_sets import listed
from rulewood.runtime.arrays import Bytes, Floats, Ints
from rulewood.runtime.instructions import add_in_any_order, bits_of, float_of, lowest_bit, take_flags
from rulewood.runtime.kernel import inline, kernel

MAJORITY = -1
WORTH, HOPE, _WEIGHT, PARENT, _SLOT, _TEST, _PLACE, N_CELLS = range(8)
"""The cells of a candidate. Its hope is the most that a narrower rule could be worth."""


class Judge(NamedTuple):
    """How rules are valued and tested."""

    target: int
    """The label that a rule must predict, or ``MAJORITY``."""
    by_entropy: bool
    imagined: Floats
    """The weight added to each class to estimate accuracy: 1 for Laplace's estimate."""
    imagined_total: float
    shares: Floats
    """Each class's share of the rows that are waiting."""
    critical_ratio: float
    min_weight: float


class Room(NamedTuple):
    by_label: Floats
    """The rule's class weights; those on the near and far sides of a test; and those with the column known."""
    counts: Floats
    """For one column's buckets. Like ``touched``, it is all zeros between uses."""
    touched: Bytes

    @classmethod
    def for_histogram(cls, histogram: Histogram) -> "Room":
        n_labels, n_buckets = histogram.counts.shape[1], np.diff(histogram.buckets.first).max(initial=0)
        return cls(np.empty((4, n_labels)), np.zeros((n_buckets, n_labels)), np.zeros(n_buckets + 64, np.uint8))


def specialise(histogram: Histogram, parent: int, judge: Judge, room: Room, ranked: Floats, best: Floats) -> None:
    """``ranked`` gets the best few conditions, and ``best`` the best significant one. The rows need not be counted.

    A column enters ``ranked`` at most once with each test, so that near copies of one cut do not fill the beam.
    """
    buckets, counts = histogram.buckets, histogram.counts
    rows = listed(histogram.rows[: 0 if counts.size else None])
    labels, weights = histogram.labels.take(rows), histogram.weights.take(rows)
    totals = counts[: buckets.first[1]].sum(axis=0) if counts.size else np.bincount(labels, weights, counts.shape[1])
    room.by_label[0] = totals
    _try_columns(buckets, counts, (rows, labels, weights), float(totals.sum()), parent, judge, room, ranked, best)


@kernel
def _try_columns(
    buckets: Buckets,
    all_counts: Floats,
    uncounted: tuple[Ints, Ints, Floats],
    whole: float,
    parent: int,
    judge: Judge,
    room: Room,
    ranked: Floats,
    best: Floats,
) -> None:
    (rows, labels, weights), by_label = uncounted, room.by_label
    for slot in range(buckets.columns.size):
        missing, size = buckets.first[slot], buckets.first[slot + 1] - buckets.first[slot]
        counts, is_category = room.counts if rows.size else all_counts[missing:], buckets.sorted_slot[slot] < 0
        for place in range(rows.size):
            bucket = buckets.of_row[rows[place], slot] - missing
            counts[bucket, labels[place]] += weights[place]
            room.touched[bucket] = 1
        known, n_near = whole, 0.0
        for label in range(counts.shape[1]):
            by_label[1, label], by_label[3, label] = 0, by_label[0, label] - counts[0, label]
            known -= counts[0, label]
        near, far = (EQUALS, DIFFERS) if is_category else (AT_MOST, ABOVE)
        has_far = not is_category or size > 3  # With two levels, "not one" is the other.
        _consider(counts[0], whole - known, whole, (parent, slot, IS_MISSING, 0), judge, ranked, best)
        for start in range(0, size, 64):
            flags = take_flags(room.touched, start) if rows.size else -1
            while flags and start + lowest_bit(flags) < size:
                bucket, flags = start + lowest_bit(flags), flags & (flags - 1)
                here, near_top, far_top = (
                    _take_bucket(counts[bucket], is_category, judge.imagined, by_label) if bucket else (0.0, 0.0, 0.0)
                )
                for label in range(counts.shape[1] if rows.size else 0):
                    counts[bucket, label] = 0.0
                if here == 0:
                    continue
                n_near = here if is_category else n_near + here
                place = int(bucket - 1 if is_category else buckets.end[missing + bucket])
                bar = -np.inf if judge.by_entropy else min(best[WORTH], ranked[len(ranked) - 2, WORTH]) * (1 - 1e-12)
                if near_top > bar * (n_near + judge.imagined_total):
                    _consider(by_label[1], n_near, whole, (parent, slot, near, place), judge, ranked, best)
                if has_far and far_top > bar * (known - n_near + judge.imagined_total):
                    _consider(by_label[2], known - n_near, whole, (parent, slot, far, place), judge, ranked, best)


@inline
def _take_bucket(counts: Floats, is_level: bool, imagined: Floats, by_label: Floats) -> tuple[float, float, float]:
    """Move a bucket from the far side to the near one, where a level stands alone.

    Returns its weight, and on each side the largest count with its imagined rows, which bounds a rule's worth.
    """
    near, far, known = by_label[1], by_label[2], by_label[3]
    weight, near_top, far_top = 0.0, 0, 0
    for label in range(counts.size):
        near[label] = count = counts[label] + (0.0 if is_level else near[label])
        far[label] = rest = known[label] - count
        weight = add_in_any_order(weight, counts[label])  # Sums of weights are exact.
        near_top = max(near_top, bits_of(count + imagined[label]))
        far_top = max(far_top, bits_of(rest + imagined[label]))
    return weight, float_of(near_top), float_of(far_top)


@kernel
def _consider(
    counts: Floats, weight: float, whole: float, name: tuple[int, ...], judge: Judge, ranked: Floats, best: Floats
) -> None:
    if judge.min_weight <= weight < whole and (judge.target == MAJORITY or counts[judge.target] >= judge.min_weight):
        worth, hope = _value(counts, weight, judge)
        if worth > best[WORTH] or (hope > best[WORTH] and worth > ranked[ranked.shape[0] - 2, WORTH]):
            _enter(counts, (worth, hope, weight), name, judge, ranked, best)


@kernel
def _enter(
    counts: Floats, merits: tuple[float, ...], name: tuple[int, ...], judge: Judge, ranked: Floats, best: Floats
) -> None:
    """The last row of ``ranked`` is room for the new candidate."""
    width, (worth, hope, weight) = ranked.shape[0] - 1, merits
    entry = ranked[width]
    entry[WORTH], entry[HOPE], entry[_WEIGHT] = merits
    entry[PARENT], entry[_SLOT], entry[_TEST], entry[_PLACE] = name
    is_apt = judge.target == MAJORITY or counts[judge.target] > weight * max(0.5, judge.shares[judge.target])
    if worth > best[WORTH] and is_apt and likelihood_ratio(counts, judge.shares) > judge.critical_ratio:
        for cell in range(N_CELLS):
            best[cell] = entry[cell]
    rank = width - 1
    for other in range(width):
        if ranked[other, WORTH] == worth and ranked[other, _WEIGHT] == weight and ranked[other, PARENT] != name[0]:
            return  # Most likely the same rows, by conditions in another order.
        if ranked[other, PARENT] == name[0] and ranked[other, _SLOT] == name[1] and ranked[other, _TEST] == name[2]:
            rank = other
    if hope <= best[WORTH] or worth <= ranked[rank, WORTH]:
        return
    while rank and ranked[rank - 1, WORTH] < worth:
        for cell in range(N_CELLS):
            ranked[rank, cell] = ranked[rank - 1, cell]
        rank -= 1
    for cell in range(N_CELLS):
        ranked[rank, cell] = entry[cell]


@kernel
def likelihood_ratio(counts: Floats, shares: Floats) -> float:
    """The statistic for the hypothesis that these class counts were drawn with these shares."""
    total, ratio = 0.0, 0.0
    for label in range(counts.size):
        total += counts[label]
    for label in range(counts.size):
        if counts[label] > 0:
            ratio += 2 * counts[label] * math.log(counts[label] / (total * shares[label]))
    return ratio


@inline
def _value(counts: Floats, weight: float, judge: Judge) -> tuple[float, float]:
    """The worth and hope of a rule that covers these counts, which add up to ``weight``."""
    if judge.by_entropy and judge.target == MAJORITY:
        worth = 0.0
        for label in range(counts.size):
            worth += counts[label] / weight * math.log2(counts[label] / weight) if counts[label] > 0 else 0.0
        bonus = 1e-9 * weight / (weight + 1e3)  # Of equally pure rules, the wider is better.
        return worth + bonus, bonus
    top, right = 0.0, 0.0
    if judge.target == MAJORITY:
        for label in range(counts.size):
            if counts[label] + judge.imagined[label] > top:
                top, right = counts[label] + judge.imagined[label], counts[label]
    else:
        top, right = counts[judge.target] + judge.imagined[judge.target], counts[judge.target]
    return top / (weight + judge.imagined_total), top / (right + judge.imagined_total)
