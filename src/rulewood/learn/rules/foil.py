"""Growing one rule by FOIL gain.

The search is exact, though it reads histograms: gain rises with the positives covered and falls with the negatives,
which bounds it inside each stretch of values, and only the stretches that could hold the best cut are opened.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rulewood.learn.rules.histogram import ABOVE, AT_MOST, EQUALS, Buckets, Histogram, row_at
from rulewood.learn.rules.row_sets import RowSets, holds_row
from rulewood.models.condition import Condition, merged
from rulewood.models.ruleset import Rule, rule_length
from rulewood.runtime.arrays import Bytes, Floats, Ints, Words
from rulewood.runtime.kernel import inline, kernel
from rulewood.table.sorting import NEW_VALUE

_ANY_TEST = 1 << AT_MOST | 1 << ABOVE | 1 << EQUALS
_GAIN, _SLOT, _TEST, _PLACE, _POSITIVE, _NEGATIVE, _PURITY = range(7)
"""The cells of the array in which a search keeps its best so far, and the smoothed purity that it started from."""


class Step(NamedTuple):
    """A condition added to a rule, with the weights that the rule then covers."""

    condition: Condition
    gain: float
    positive: float
    negative: float


@kernel
def foil_gain(positive: float, negative: float, positive_before: float, negative_before: float) -> float:
    """In bits, with one added to each share's two sides."""
    return _gain(positive, negative, (positive_before + 1) / (positive_before + negative_before + 1))


def grow(
    sets: RowSets, start: Histogram, rule: Rule, min_positive: float, max_conditions: int | None
) -> Iterator[Step]:
    """Add to ``rule`` the condition of most gain, again and again. ``start`` counts the rows that the rule covers.

    Its labels are 1 for a positive row and 0 for a negative one.
    """
    histogram, buckets, best = start, start.buckets, np.empty(7)
    allowed = np.full(len(buckets.columns), _ANY_TEST, dtype=np.uint8)
    while allowed.size:
        if max_conditions is not None and rule_length(merged(rule)) >= max_conditions:
            allowed[:] = 0  # Tightening a bound adds nothing to read.
            for condition in rule:
                side = AT_MOST if condition.above is None else ABOVE
                allowed[np.searchsorted(buckets.columns, condition.column)] |= 1 << side
        _search(buckets, histogram.counts, histogram.rows, start.labels, start.weights, allowed, best)
        gain, slot, test, place, positive, negative, _ = best.tolist()
        if slot < 0 or positive < min_positive:
            return
        condition = histogram.condition(sets.data.values, int(slot), int(test), int(place))
        yield Step(condition, gain, positive, negative)
        if not negative:
            return
        rule, histogram = (*rule, condition), histogram.of(sets.passing(condition, histogram.rows))


def best_on_column(sets: RowSets, histogram: Histogram, slot: int) -> Condition | None:
    """The condition of most gain on one column, if any gains."""
    allowed, best = np.zeros(len(histogram.buckets.columns), dtype=np.uint8), np.empty(7)
    allowed[slot] = _ANY_TEST
    _search(histogram.buckets, histogram.counts, histogram.rows, histogram.labels, histogram.weights, allowed, best)
    return None if best[_SLOT] < 0 else histogram.condition(sets.data.values, slot, int(best[_TEST]), int(best[_PLACE]))


@inline
def _gain(positive: float, negative: float, purity_before: float) -> float:
    return positive * math.log2((positive + 1) / (positive + negative + 1) / purity_before)


@inline
def _could_win(positive: float, negative: float, best: Floats) -> bool:
    """Most candidates fail on ln x <= (x - 1) / sqrt(x), squared, which needs no logarithm."""
    expected = (positive + negative + 1) * best[_PURITY]
    excess, bar = positive * (positive + 1 - expected), best[_GAIN] * 0.693147
    if not ((excess > 0) & (excess * excess >= bar * bar * expected * (positive + 1))):
        return False
    return _gain(positive, negative, best[_PURITY]) >= best[_GAIN]


@kernel
def _record(positive: float, negative: float, slot: int, test: int, place: int, best: Floats) -> None:
    """Keep a candidate that is at least as good as the best. Ties go to the first column, then the first place."""
    gain = _gain(positive, negative, best[_PURITY])
    if gain > best[_GAIN] or slot < best[_SLOT] or (slot == best[_SLOT] and place < best[_PLACE]):
        best[_GAIN], best[_SLOT], best[_TEST], best[_PLACE] = gain, slot, test, place
        best[_POSITIVE], best[_NEGATIVE] = positive, negative


@inline
def _offer(positive: float, negative: float, slot: int, test: int, place: int, allowed: int, best: Floats) -> None:
    if _could_win(positive, negative, best) and allowed >> test & 1:
        _record(positive, negative, slot, test, place, best)


@kernel
def _search(
    buckets: Buckets, counts: Floats, rows: Words, labels: Ints, weights: Floats, allowed: Bytes, best: Floats
) -> None:
    positives, negatives = 0.0, 0.0
    for bucket in range(buckets.first[1]):
        positives, negatives = positives + counts[bucket, 1], negatives + counts[bucket, 0]
    best[_GAIN], best[_SLOT], best[_PURITY] = 1e-12 * (positives + 1), -1, (positives + 1) / (positives + negatives + 1)
    for opening in range(2):  # The cuts between stretches come first, and set a high bar for opening any.
        for slot in range(allowed.size):
            missing, tests = int(buckets.first[slot]), int(allowed[slot])
            known = positives - counts[missing, 1], negatives - counts[missing, 0]
            p, n = 0.0, 0.0
            for bucket in range(missing + 1, buckets.first[slot + 1] if tests else 0):
                here_p, here_n = counts[bucket, 1], counts[bucket, 0]
                if opening:
                    if buckets.is_mixed[bucket] & (here_p > 0) & (here_n > 0) and (
                        _could_win(p + here_p, n, best) or _could_win(known[0] - p, known[1] - n - here_n, best)
                    ):
                        _open(buckets, rows, labels, weights, slot, bucket, (p, n), known, tests, best)
                elif buckets.sorted_slot[slot] < 0:
                    _offer(here_p, here_n, slot, EQUALS, bucket - missing - 1, tests, best)
                elif here_p + here_n > 0:
                    _offer_cut((p + here_p, n + here_n), known, slot, int(buckets.end[bucket]), tests, best)
                p, n = p + here_p, n + here_n


@inline
def _offer_cut(
    below: tuple[float, float], known: tuple[float, float], slot: int, place: int, tests: int, best: Floats
) -> None:
    _offer(known[0] - below[0], known[1] - below[1], slot, ABOVE, place, tests, best)
    _offer(below[0], below[1], slot, AT_MOST, place, tests, best)


@kernel
def _open(
    buckets: Buckets,
    rows: Words,
    labels: Ints,
    weights: Floats,
    slot: int,
    bucket: int,
    below: tuple[float, float],
    known: tuple[float, float],
    tests: int,
    best: Floats,
) -> None:
    """Try each cut inside one stretch."""
    p, n = below
    moved = False
    for place in range(buckets.end[bucket - 1], buckets.end[bucket]):
        if moved and buckets.order[buckets.sorted_slot[slot], place] >= NEW_VALUE:
            _offer_cut((p, n), known, slot, place, tests, best)
            moved = False
        row = row_at(buckets, slot, place)
        if holds_row(rows, row):
            p, n, moved = p + weights[row] * labels[row], n + weights[row] * (1 - labels[row]), True
