"""The best way to part a node's levels in two."""

import math

from rulewood.learn.trees.scans import information
from rulewood.learn.trees.state import ENTROPY, GINI, SQUARED_ERROR, Work
from rulewood.learn.trees.tallies import weight_of
from rulewood.runtime.arrays import Floats
from rulewood.runtime.kernel import kernel

MOST_LEVELS_TO_TRY_ALL = 10


@kernel
def best_subset(
    work: Work, n_slots: int, criterion: int, width: int, n_log_n: Floats, least: float, bar: float, tolerance: float
) -> tuple[int, float]:
    """Put one side's slots first in ``work.order``. Returns their number (0 if no gain beats ``bar``) and the gain.

    With two classes or a number, the best subset is a prefix of the levels ordered by their mean. With more classes, a
    few levels are tried in every way, and many are ordered along their first principal component (Coppersmith 1999).
    """
    if n_slots < 2:
        return 0, 0.0
    try_all = width > 2 and n_slots <= MOST_LEVELS_TO_TRY_ALL
    if width > 2 and not try_all:
        _project_on_principal_component(work, n_slots, width)
    else:
        for slot in range(n_slots):
            work.key[slot] = 0.0 if try_all else work.tallies[slot, 1] / weight_of(work.tallies[slot], criterion, width)
    _sort_slots(work, n_slots)
    for label in range(width):
        work.left[label] = 0.0
    base, weight = purity(work.total, criterion, width, n_log_n), weight_of(work.total, criterion, width)
    best_step, best = 0, 0.0
    for step in range(1, 1 << (n_slots - 1) if try_all else n_slots):
        place, sign = step - 1, 1.0
        if try_all:  # Successive Gray codes differ by one level.
            place = 0
            while not step >> place & 1:
                place += 1
            sign = 1.0 if (step ^ step >> 1) >> place & 1 else -1.0
        for label in range(width):
            work.left[label] += sign * work.tallies[work.order[place], label]
            work.known[label] = work.total[label] - work.left[label]
        if least <= weight_of(work.left, criterion, width) <= weight - least:
            gain = purity(work.left, criterion, width, n_log_n) + purity(work.known, criterion, width, n_log_n) - base
            if gain > bar:
                best_step, best, bar = step, gain, gain + tolerance
    if not try_all:
        return best_step, best
    n_left = 0
    for place in range(n_slots):
        if (best_step ^ best_step >> 1) >> place & 1:
            work.order[place], work.order[n_left] = work.order[n_left], work.order[place]
            n_left += 1
    return n_left, best


@kernel
def purity(tally: Floats, criterion: int, width: int, n_log_n: Floats) -> float:
    """Minus the weighted impurity, up to a term that no split changes."""
    if criterion == ENTROPY:
        return -information(tally, width, n_log_n)
    if criterion == SQUARED_ERROR:
        return tally[1] * tally[1] / tally[0]
    squares = 0.0
    for label in range(width):
        squares += tally[label] * tally[label]
    return squares / weight_of(tally, GINI, width)


@kernel
def _project_on_principal_component(work: Work, n_slots: int, width: int) -> None:
    """Set each slot's key, by power iteration on the weighted covariance of the levels' class shares."""
    direction, following, weight = work.term, work.scale, weight_of(work.total, GINI, width)
    for label in range(width):
        direction[label] = math.sqrt(label + 2.0) * (1 - 2 * (label & 1))  # Any start that no symmetry cancels.
    for _ in range(12):
        centre, largest = 0.0, 1e-300
        for label in range(width):
            centre += direction[label] * work.total[label] / weight
            following[label] = 0.0
        for slot in range(n_slots):
            along = 0.0
            for label in range(width):
                along += direction[label] * work.tallies[slot, label]
            work.key[slot] = along / weight_of(work.tallies[slot], GINI, width) - centre
            for label in range(width):
                following[label] += work.key[slot] * work.tallies[slot, label]
        for label in range(width):
            largest = max(largest, abs(following[label]))
        for label in range(width):
            direction[label] = following[label] / largest


@kernel
def _sort_slots(work: Work, n_slots: int) -> None:
    """Fill ``work.order`` by key, then by level. Shell sort compiles in a tenth of the time of Numba's own."""
    order, key, level_of = work.order, work.key, work.level_of
    for slot in range(n_slots):
        order[slot] = slot
    gap = n_slots
    while gap > 1:
        gap = 1 if gap < 8 else gap * 5 // 11
        for start in range(gap, n_slots):
            slot, place = order[start], start
            while place >= gap:
                other = order[place - gap]
                if key[other] < key[slot] or (key[other] == key[slot] and level_of[other] < level_of[slot]):
                    break
                order[place] = other
                place -= gap
            order[place] = slot
