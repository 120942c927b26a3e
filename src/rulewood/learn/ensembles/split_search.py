"""The best split of a histogram: in two, by a threshold or by a subset of levels, with a side for missing values."""

import math
from typing import Any

import numpy as np

from rulewood.learn.ensembles.histograms import Units
from rulewood.runtime.arrays import Longs
from rulewood.runtime.instructions import add_in_any_order, bits_of, float_of, keep_apart
from rulewood.runtime.kernel import inline, kernel
from rulewood.table.binning import CUT_SETS, MAX_BINS, MISSING

Record = Any
"""One element of a NumPy structured array. Kernels pass it as a single pointer."""

SPLIT = np.dtype(
    [
        # Given: the node's totals, and the range that monotonic constraints leave for its values.
        ("gradient", np.int64),
        ("mass", np.int64),
        ("lower", np.float64),
        ("upper", np.float64),
        # Found, if ``gain`` is not NO_GAIN. Only pair histograms give ``left_gradient``.
        ("gain", np.float64),
        ("left_gradient", np.int64),
        ("left_mass", np.int64),
        ("column", np.int64),
        ("cut", np.int64),  # As in ``CUT_SETS``; for a category, only the branch of a missing value.
        ("right", np.int64, 4),  # The set of bins that take branch 1.
        # Kept by a grower that holds all its nodes in such records.
        ("child", np.int64),  # The first of two; 0 in a leaf.
        ("depth", np.int64),
        ("slot", np.int64),  # Its histogram's place in the pool.
        ("value", np.float64),
        ("weight", np.int64),  # In steps of ``Units.weight``.
    ]
)
NO_GAIN = -1.0

SEARCH = np.dtype(
    [
        ("count_bits", np.int64),
        ("weight_unit", np.float64),
        ("gradient_unit", np.float64),
        ("min_rows", np.int64),  # On each side.
        ("min_weight", np.float64),
        ("min_split_weight", np.float64),
        ("l2", np.float64),
        ("smoothing", np.float64),  # Draws small levels to the middle of a category's order.
        ("guards_subsets", np.int64),  # See ``_parts_one_level``.
        ("entropy", np.int64),  # In place of Gini impurity, for class histograms.
        ("gaps_follow_rows", np.int64),  # Where a node has no missing value, one goes with most rows, not most weight.
        # Working space.
        ("order", np.int64, 264),
        ("gradients", np.int64, 264),
        ("masses", np.int64, 264),
    ]
)
_MOST_ORDERS = 6
_ROWS_A_LEVEL = 10
_NO_CUT = -1


def new_searches(count: int, units: Units, **rules: float) -> Any:
    """One ``SEARCH`` record for each thread."""
    searches = np.zeros(count, dtype=SEARCH)
    searches["count_bits"], searches["weight_unit"], searches["gradient_unit"] = units
    for name, value in rules.items():
        searches[name] = value
    return searches


@inline
def weight_in(mass: int, search: Record) -> float:
    return float((mass >> search.count_bits) * search.weight_unit)


@inline
def rows_in(mass: int, search: Record) -> int:
    return int(mass & (1 << search.count_bits) - 1)


@inline
def can_split(mass: int, search: Record) -> bool:
    least_weight = max(2 * search.min_weight, search.min_split_weight)
    return rows_in(mass, search) >= 2 * search.min_rows and weight_in(mass, search) >= least_weight


@inline
def leaf_value(gradient: int, mass: int, split: Record, search: Record) -> float:
    value = gradient * search.gradient_unit / (weight_in(mass, search) + search.l2)
    return float(min(max(value, split.lower), split.upper))


@inline
def _leaves_enough(mass: int, split: Record, search: Record) -> bool:
    rest = split.mass - mass
    enough_rows = min(rows_in(mass, search), rows_in(rest, search)) >= search.min_rows
    return enough_rows & (weight_in(min(mass, rest), search) >= search.min_weight)


@inline
def _parts_one_level(is_category: bool, n_listed: int, search: Record, split: Record) -> bool:
    """With only a few rows for each level, some subset always fits them by chance. So only single levels are tried."""
    return is_category and rows_in(split.mass, search) < n_listed * _ROWS_A_LEVEL * search.guards_subsets


@inline
def list_bins(histogram: Longs, start: int, n_bins: int, width: int, search: Record) -> int:
    """List the bins that hold rows in ``search.order``, and count them. ``width`` is 0 for a pair histogram."""
    n_listed = 0
    for code in range(n_bins):
        mass = 0 if width else histogram[2 * (start + code) + 1]
        for lane in range(width):
            mass |= histogram[(start + code) * width + lane]
        search.order[n_listed] = code
        n_listed += mass != 0
    return n_listed


@kernel
def split_pairs(
    histogram: Longs,
    start: int,
    n_listed: int,
    column: int,
    is_category: bool,
    direction: int,
    search: Record,
    split: Record,
) -> None:
    """Improve ``split`` if one column of a pair histogram can. Its occupied bins are listed in ``search.order``.

    The gain is the fall in squared error. A ``direction`` of 1 or -1 makes the values rise or fall with the column.
    """
    keep_apart()
    if n_listed < 2:
        return
    has_gaps = search.order[0] == MISSING
    search.order[n_listed] = MISSING
    if is_category and n_listed > 2:
        mean = split.gradient / (weight_in(split.mass, search) + search.l2)
        for place in range(n_listed):
            cell = 2 * (start + search.order[place])
            weight = weight_in(histogram[cell + 1], search)
            _set_key(place, (histogram[cell] - mean * weight) / (weight + search.smoothing), search)
        _sort_by_key(n_listed, search)
    for first in range(has_gaps and not is_category, -1, -1):  # The missing bin last, then first.
        gradient, mass = 0, 0
        for place in range(n_listed - 1):
            cell = 2 * (start + search.order[first + place])
            gradient, mass = gradient + histogram[cell], mass + histogram[cell + 1]
            search.gradients[place], search.masses[place] = gradient, mass
        if _parts_one_level(is_category, n_listed, search, split):
            for place in range(1, n_listed - 2):
                search.masses[place] = 0
        if direction or split.lower > -math.inf or split.upper < math.inf:
            gain, place = _best_bounded_cut(n_listed - 1, direction, search, split)
        else:
            gain, place = _best_cut(n_listed - 1, search, split)
        if place != _NO_CUT and _keep(gain, first, place, n_listed, has_gaps, column, is_category, search, split):
            split.left_gradient = search.gradients[place]


@inline
def _best_cut(n_cuts: int, search: Record, split: Record) -> tuple[float, int]:
    """Written so that it vectorises: each merit carries its place in its low bits, and the first of equals wins."""
    best = -1
    for place in range(n_cuts):
        gradient, mass = search.gradients[place], search.masses[place]
        left, right = weight_in(mass, search) + search.l2, weight_in(split.mass - mass, search) + search.l2
        gap = gradient * right - (split.gradient - gradient) * left
        merit = bits_of(gap * gap / (left * right)) & ~255 | 255 - place
        best = max(best, merit if _leaves_enough(mass, split, search) else -1)
    if best < 0:
        return NO_GAIN, _NO_CUT
    weight, total = weight_in(split.mass, search) + search.l2, float(split.gradient)
    gain = (float_of(best & ~255) - total * total * search.l2 / weight) / (weight + search.l2)
    return gain * search.gradient_unit * search.gradient_unit, 255 - (best & 255)


@inline
def _explained(gradient: int, mass: int, value: float, search: Record) -> float:
    return float(value * (2 * search.gradient_unit * gradient - value * (weight_in(mass, search) + search.l2)))


@inline
def _best_bounded_cut(n_cuts: int, direction: int, search: Record, split: Record) -> tuple[float, int]:
    best, best_place = NO_GAIN, _NO_CUT
    before = _explained(split.gradient, split.mass, leaf_value(split.gradient, split.mass, split, search), search)
    for place in range(n_cuts):
        gradient, mass = search.gradients[place], search.masses[place]
        other_gradient, other_mass = split.gradient - gradient, split.mass - mass
        left, right = leaf_value(gradient, mass, split, search), leaf_value(other_gradient, other_mass, split, search)
        gain = _explained(gradient, mass, left, search) + _explained(other_gradient, other_mass, right, search) - before
        if gain > best and left != right and direction * (right - left) >= 0 and _leaves_enough(mass, split, search):
            best, best_place = gain, place
    return best, best_place


@kernel
def split_classes(
    histogram: Longs,
    start: int,
    n_listed: int,
    column: int,
    is_category: bool,
    width: int,
    totals: Longs,
    search: Record,
    split: Record,
) -> None:
    """As ``split_pairs``, for a class histogram. ``totals`` holds each lane's mass, then as many free places.

    A category's levels are tried in order of their share of each of the heaviest classes. For two classes that finds
    the best subset (Breiman and others, 1984); for more it is a good one, found without trying them all.
    """
    keep_apart()
    if n_listed < 2:
        return
    has_gaps = search.order[0] == MISSING
    search.order[n_listed] = MISSING
    sorts = is_category and n_listed > 2
    n_orders = min(width, _MOST_ORDERS) - (width == 2) if sorts else 1 + (has_gaps and not is_category)
    lane, ends_only = -1, _parts_one_level(is_category, n_listed, search, split)
    for turn in range(n_orders):
        first = 0 if sorts else n_orders - 1 - turn
        if sorts:
            lane = _next_heaviest(totals, width, lane)
            for place in range(n_listed):
                cell, mass = (start + search.order[place]) * width, 0
                for other in range(width):
                    mass += histogram[cell + other]
                _set_key(place, weight_in(histogram[cell + lane], search) / weight_in(mass, search), search)
            _sort_by_key(n_listed, search)
        gain, place = _best_class_cut(histogram, start, first, n_listed - 1, ends_only, width, totals, search, split)
        if place != _NO_CUT:
            _keep(gain, first, place, n_listed, has_gaps, column, is_category, search, split)


@inline
def _next_heaviest(totals: Longs, width: int, last: int) -> int:
    best = -1
    for lane in range(width):
        is_left = last < 0 or totals[lane] < totals[last] or (totals[lane] == totals[last] and lane > last)
        if is_left and (best < 0 or totals[lane] > totals[best]):
            best = lane
    return best


@inline
def _best_class_cut(
    histogram: Longs,
    start: int,
    first: int,
    n_cuts: int,
    ends_only: bool,
    width: int,
    totals: Longs,
    search: Record,
    split: Record,
) -> tuple[float, int]:
    bits, whole, before = search.count_bits, float(split.mass >> search.count_bits), 0.0
    for lane in range(width):
        totals[width + lane] = 0
        amount = float(totals[lane] >> bits)
        before += _log_term(amount, whole) if search.entropy else amount * amount / whole
    best, best_place, mass = -math.inf, _NO_CUT, 0
    for place in range(n_cuts):
        cell, left_squares, right_squares = (start + search.order[first + place]) * width, 0.0, 0.0
        for lane in range(width):
            moved = totals[width + lane] + histogram[cell + lane]
            totals[width + lane], mass = moved, mass + histogram[cell + lane]
            left, right = float(moved >> bits), float(totals[lane] - moved >> bits)
            left_squares = add_in_any_order(left_squares, left * left)
            right_squares = add_in_any_order(right_squares, right * right)
        search.masses[place] = mass
        left, right = float(mass >> bits), float(split.mass - mass >> bits)
        merit = left_squares / left + right_squares / right
        if search.entropy:
            merit = 0.0
            for lane in range(width):
                moved = totals[width + lane]
                merit += _log_term(float(moved >> bits), left) + _log_term(float(totals[lane] - moved >> bits), right)
        better = (merit > best + whole * 1e-14) & _leaves_enough(mass, split, search)
        better &= not ends_only or place == 0 or place == n_cuts - 1
        best, best_place = merit if better else best, place if better else best_place
    return max(0.0, best - before) * search.weight_unit, best_place


@inline
def _log_term(amount: float, total: float) -> float:
    return amount * math.log2(amount / total) if amount > 0 else 0.0


@inline
def _set_key(place: int, key: float, search: Record) -> None:
    """An integer that sorts as ``key`` does, and carries the bin in its low bits."""
    bits = bits_of(key)
    search.gradients[place] = (bits ^ (bits >> 63) & (2**63 - 1)) & ~255 | search.order[place]


@kernel
def _sort_by_key(n_listed: int, search: Record) -> None:
    keep_apart()
    for place in range(n_listed):  # Counting the smaller keys vectorises, and has no branch to mispredict.
        key, rank = search.gradients[place], 0
        for other in range(n_listed):
            rank += search.gradients[other] < key
        search.order[rank] = key & 255


@inline
def _keep(
    gain: float,
    first: int,
    place: int,
    n_listed: int,
    has_gaps: bool,
    column: int,
    is_category: bool,
    search: Record,
    split: Record,
) -> bool:
    """Record the cut after ``search.order[first + place]``, if it is the best so far."""
    low, high, mass = search.order[first + place], search.order[first + place + 1], search.masses[place]
    if not gain > split.gain or (low == MISSING and not is_category):  # The other order has had that one.
        return False
    split.gain, split.column, split.left_mass = gain, column, mass
    rest = split.mass - mass
    missing = int(
        rows_in(rest, search) > rows_in(mass, search)
        if search.gaps_follow_rows
        else weight_in(rest, search) > weight_in(mass, search)
    )
    if not is_category:
        last_left = MAX_BINS if high == MISSING else (low + high - 1) // 2  # Midway through any empty bins.
        split.cut = 2 * last_left + (first if has_gaps else missing)
        for word in range(4):
            split.right[word] = CUT_SETS[4 * split.cut + word]
        return True
    for listed in range(n_listed):
        if search.order[listed] == MISSING:
            missing = int(listed > place)
    split.cut = missing
    for word in range(4):
        split.right[word] = -missing  # A level that the node never saw goes where a missing value goes.
    for listed in range(0 if missing else place + 1, place + 1 if missing else n_listed):
        split.right[search.order[listed] >> 6] ^= 1 << (search.order[listed] & 63)
    return True
