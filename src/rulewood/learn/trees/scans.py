"""The best cut of one sorted line, for each criterion.

Each scan moves the entries from ``start`` up to ``stop - 1`` into the tally ``left``, which need not start empty, and
tries the cuts between unequal neighbours that leave ``least`` weight on both sides. A gain is the fall in weighted
impurity. It must beat ``bar``, and then the best so far by ``tolerance``, so that the lowest of tied cuts wins.
The result is the place of the last entry on the left (-1 for none) and the gain.
"""

import math

from rulewood.learn.trees.state import ROW, Work
from rulewood.runtime.arrays import Floats, Longs
from rulewood.runtime.kernel import inline, kernel

_LN_2 = math.log(2)


@inline
def x_log_x(x: float, n_log_n: Floats) -> float:
    whole = int(x)
    if whole == x and 0 <= whole < n_log_n.size:
        return n_log_n[whole]
    return x * math.log2(x) if x > 0 else 0.0


@kernel
def information(tally: Floats, width: int, n_log_n: Floats) -> float:
    """A tally's weight times its entropy, in bits."""
    weight, terms = 0.0, 0.0
    for label in range(width):
        weight += tally[label]
        terms += x_log_x(tally[label], n_log_n)
    return x_log_x(weight, n_log_n) - terms


@kernel
def scan_squared_error(
    line: Longs,
    start: int,
    stop: int,
    cells: Floats,
    total: Floats,
    left: Floats,
    least: float,
    bar: float,
    tolerance: float,
) -> tuple[int, float]:
    weight, amount, left_weight, left_amount = total[0], total[1], left[0], left[1]
    best_place, best, scaled_bar = -1, 0.0, bar * weight
    for place in range(start, stop - 1):
        row = line[place] & ROW
        left_weight += cells[row, 0]
        left_amount += cells[row, 1]
        gap, product = left_amount * weight - left_weight * amount, left_weight * (weight - left_weight)
        # The gain is gap² / (product * weight). This test is rarely true, so it goes first, and needs no division.
        if gap * gap > scaled_bar * product and (line[place] ^ line[place + 1]) > ROW:  # noqa: SIM102
            if least <= left_weight <= weight - least:
                best_place, best = place, gap * gap / (product * weight)
                scaled_bar = (best + tolerance) * weight
    return best_place, best


@kernel
def scan_gini(
    line: Longs, start: int, stop: int, work: Work, width: int, least: float, bar: float, tolerance: float
) -> tuple[int, float]:
    cells, total, left = work.cells, work.total, work.left
    weight, left_weight, squares, left_squares, right_squares = 0.0, 0.0, 0.0, 0.0, 0.0
    for label in range(width):
        weight += total[label]
        left_weight += left[label]
        squares += total[label] * total[label]
        left_squares += left[label] * left[label]
        right_squares += (total[label] - left[label]) * (total[label] - left[label])
    base = squares / weight
    best_place, best, bar = -1, 0.0, bar + base
    for place in range(start, stop - 1):
        row = line[place] & ROW
        moved, label = cells[row, 0], int(cells[row, 1])
        before = left[label]
        left[label] = before + moved
        left_squares += moved * (2 * before + moved)
        right_squares -= moved * (2 * (total[label] - before) - moved)
        left_weight += moved
        right_weight = weight - left_weight
        purity = left_squares * right_weight + right_squares * left_weight
        if purity > bar * left_weight * right_weight and (line[place] ^ line[place + 1]) > ROW:  # noqa: SIM102
            if least <= left_weight <= weight - least:
                best_place, best = place, purity / (left_weight * right_weight) - base
                bar = base + best + tolerance
    return best_place, best


@kernel
def scan_entropy(
    line: Longs,
    start: int,
    stop: int,
    work: Work,
    total: Floats,
    width: int,
    n_log_n: Floats,
    least: float,
    bar: float,
    tolerance: float,
) -> tuple[int, float]:
    """The gain in nats is at most the chi-squared statistic, which needs no logarithm and rules most cuts out."""
    cells, left, term, scale = work.cells, work.left, work.term, work.scale
    weight, left_weight, scaled_squares, terms = 0.0, 0.0, 0.0, 0.0
    for label in range(width):
        weight += total[label]
    for label in range(width):
        scale[label] = weight / max(total[label], weight * 1e-100)
        left_weight += left[label]
        scaled_squares += left[label] * left[label] * scale[label]
    base, screen = information(total, width, n_log_n), bar * _LN_2 / weight
    best_place, best, summed_to = -1, 0.0, start - width
    for place in range(start, stop - 1):
        row = line[place] & ROW
        moved, label = cells[row, 0], int(cells[row, 1])
        scaled_squares += moved * (2 * left[label] + moved) * scale[label]
        left[label] += moved
        left_weight += moved
        right_weight = weight - left_weight
        allowed = ((line[place] ^ line[place + 1]) > ROW) & (left_weight >= least) & (right_weight >= least)
        if not (allowed & (scaled_squares - left_weight * left_weight > screen * left_weight * right_weight)):
            continue
        if place - summed_to < width:  # Fewer rows have moved than there are classes.
            for earlier in range(summed_to + 1, place + 1):
                label = int(cells[line[earlier] & ROW, 1])
                fresh = x_log_x(left[label], n_log_n) + x_log_x(total[label] - left[label], n_log_n)
                terms += fresh - term[label]
                term[label] = fresh
        else:
            terms = 0.0
            for label in range(width):
                term[label] = x_log_x(left[label], n_log_n) + x_log_x(total[label] - left[label], n_log_n)
                terms += term[label]
        summed_to = place
        gain = base + terms - x_log_x(left_weight, n_log_n) - x_log_x(right_weight, n_log_n)
        if gain > bar:
            best_place, best, bar = place, gain, gain + tolerance
            screen = bar * _LN_2 / weight
    return best_place, best
