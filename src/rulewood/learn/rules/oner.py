"""OneR: R. Holte, "Very simple classification rules perform well on most commonly used datasets", 1993."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.learn.result import Learned
from rulewood.learn.rules.finish import counted_rules, with_importances
from rulewood.models.condition import Condition, is_missing
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import parallel_map
from rulewood.table.cuts import cuts_between
from rulewood.table.dataset import Dataset
from rulewood.table.sorting import NEW_VALUE, ROW_MASK


class _Column(NamedTuple):
    right: float
    """The training weight that this column's rules get right."""
    position: int
    parts: NDArray[np.integer]
    """The levels that occur; or in an ordered column, the rows on either side of each cut, with shape (2, n_cuts)."""


def learn_oner(data: Dataset, min_bucket: float, n_jobs: int | None) -> Learned:
    ordered = data.sorted_columns(n_jobs)
    slots = dict(zip(ordered.columns.tolist(), range(len(ordered.columns)), strict=True))

    def judge(position: int) -> _Column:
        if position not in slots:
            return _judge_category(data, position)
        order, n_known = ordered.order[slots[position]], int(ordered.n_known[slots[position]])
        places, room = np.empty(n_known, dtype=np.int32), np.zeros((2, data.n_classes))
        right, n_cuts = _sweep(order, n_known, data.y, data.weights, float(min_bucket), room, places)
        return _Column(right, position, order[places[:n_cuts] - np.array([[1], [0]])] & ROW_MASK)

    columns = parallel_map(judge, data.usable_columns.tolist(), n_jobs if data.n_rows > 10_000 else 1)
    bar = max((column.right for column in columns), default=0) * (1 - 1e-12)
    conditions = next((_conditions(data, column) for column in columns if column.right >= bar), [])
    rules = [(condition,) for condition in conditions] if len(conditions) > 1 else []
    return with_importances(counted_rules(data, rules, n_jobs), data)


def _judge_category(data: Dataset, position: int) -> _Column:
    cells, n_levels = data.values[position], int(data.schema.n_levels[position])
    pairs = np.fmin(cells, n_levels).astype(np.int64) * data.n_classes + data.y
    if n_levels * data.n_classes <= 4 * data.n_rows:
        weights = np.bincount(pairs, data.weights)
        pairs = np.flatnonzero(weights)
        weights = weights[pairs]
    else:  # A full table of levels by classes would be nearly all zeros.
        pairs, inverse = np.unique(pairs, return_inverse=True)
        weights = np.bincount(inverse, data.weights)
    levels, starts = np.unique(pairs // data.n_classes, return_index=True)
    return _Column(np.maximum.reduceat(weights, starts).sum(), position, levels[levels < n_levels])


def _conditions(data: Dataset, column: _Column) -> list[Condition]:
    position, cells = column.position, data.values[column.position]
    is_category = data.schema.columns[position].is_category
    if is_category:
        conditions = [Condition(position, levels=(level,)) for level in column.parts.tolist()]
    else:
        cuts = cuts_between(*cells[column.parts]).tolist()
        conditions = [Condition(position, *bounds) for bounds in zip([None, *cuts], [*cuts, None], strict=True)]
    return conditions + [is_missing(position, is_category=is_category)] * bool(np.isnan(cells).any())


@inline
def _better(weights: Floats, one: int, other: int) -> int:
    """The heavier of two classes, or the first of equals."""
    return one if weights[one] > weights[other] or (weights[one] == weights[other] and one < other) else other


@kernel
def _sweep(
    order: NDArray[np.uint32],
    n_known: int,
    labels: Ints,
    weights: Floats,
    min_bucket: float,
    room: Floats,
    places: Ints,
) -> tuple[float, int]:
    """Cut the sorted rows into buckets. Returns the weight that is right, and how many ``places`` are cuts.

    A bucket takes in the next value while its majority is under ``min_bucket``, or is that value's majority too.
    Neighbouring buckets of one class are then joined.
    """
    bucket, value = room[0], room[1]
    right, n_cuts, start, place, leader, last_leader = 0.0, 0, 0, 0, 0, -1
    while True:
        end, favourite = place, labels[order[min(place, n_known - 1)] & ROW_MASK]
        while end < n_known and (end == place or order[end] < NEW_VALUE):
            row = order[end] & ROW_MASK
            value[labels[row]] += weights[row]
            favourite = _better(value, labels[row], favourite)
            end += 1
        if place == n_known or (bucket[leader] >= min_bucket and favourite != leader):
            if last_leader >= 0 and leader != last_leader:
                places[n_cuts], n_cuts = start, n_cuts + 1
            right, last_leader, start = right + bucket[leader], leader, place
            for label in range(bucket.size):
                bucket[label] = 0
        if place == n_known:
            break
        for entry in range(place, end):
            label = labels[order[entry] & ROW_MASK]
            bucket[label], value[label] = bucket[label] + value[label], 0
            leader = _better(bucket, label, leader)
        place = end
    for entry in range(n_known, order.size):
        row = order[entry] & ROW_MASK
        bucket[labels[row]] += weights[row]
        leader = _better(bucket, labels[row], leader)
    return right + bucket[leader], n_cuts
