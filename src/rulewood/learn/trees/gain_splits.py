"""The split search of ID3 and C4.5 (Quinlan 1986, 1993, 1996): a branch for each level, or one cut of a number."""

import math
from typing import Any

from rulewood.learn.trees.scans import information, scan_entropy, x_log_x
from rulewood.learn.trees.state import C45, ENTROPY, HEAVIEST, ROW, Arena, Sapling, Settings, Table, Work
from rulewood.learn.trees.tallies import label_rows, tally_levels, tally_missing, weight_of
from rulewood.models.splits import SPREAD
from rulewood.runtime.arrays import Floats, Longs
from rulewood.runtime.kernel import inline, kernel

SMALL = 1e-6
"""C4.5's tolerance for weights and gains. Values in the data are compared exactly."""


@kernel
def choose_by_gain(
    table: Table, settings: Settings, arena: Arena, start: int, stop: int, work: Work, sapling: Sapling, node: int
) -> None:
    """Give a node its test, if any qualifies. Leaves every column's gain and ratio in ``work``."""
    rows = arena.lines[arena.lines.shape[0] - 1]
    _, width = label_rows(table, rows, start, stop, sapling.totals[node], ENTROPY, work)
    for column in table.columns:
        measure_gain(table, settings, arena, start, stop, work, column, width)
    best = best_by_gain(table, settings, work)
    if best >= 0:
        note_by_gain(table, settings, arena, start, work, best, sapling.nodes[node])


@inline
def measure_gain(
    table: Table, settings: Settings, arena: Arena, start: int, stop: int, work: Work, column: int, width: int
) -> None:
    line, weight = table.line_of[column], weight_of(work.total, ENTROPY, width)
    if line < 0:
        rows = arena.lines[arena.lines.shape[0] - 1]
        gain, parts = _levels_gain(table, settings, column, rows, start, stop, width, work)
    else:
        gain, parts = _cut_gain(table, settings, column, arena.lines[line], start, stop, width, work)
    split_information = x_log_x(weight, table.n_log_n) - parts
    work.gain[column] = gain / weight if gain >= 0 else -1.0
    work.ratio[column] = gain / split_information if split_information > SMALL else 0.0


@inline
def best_by_gain(table: Table, settings: Settings, work: Work) -> int:
    """The column to test, or -1, once all have been measured."""
    gain_sum, n_in_mean = 0.0, 0
    for column in table.columns:
        if work.gain[column] >= 0 and table.in_mean[column]:
            gain_sum += work.gain[column]
            n_in_mean += 1
    best, best_merit = -1, 0.0 if settings.method == C45 else -0.5
    for column in table.columns:
        if settings.method != C45:
            if work.gain[column] > best_merit + 1e-10:
                best, best_merit = column, work.gain[column]
        elif n_in_mean and work.gain[column] >= gain_sum / n_in_mean - 1e-3 and work.ratio[column] > best_merit + SMALL:
            best, best_merit = column, work.ratio[column]
    return best


@inline
def note_by_gain(
    table: Table, settings: Settings, arena: Arena, start: int, work: Work, column: int, record: Any
) -> None:
    record["column"], record["missing"] = column, SPREAD if settings.method == C45 else HEAVIEST
    if table.line_of[column] < 0:
        record["n_branches"] = table.n_levels[column]
    else:
        note_cut(table, arena, start, work.place[column], record)


@kernel
def note_cut(table: Table, arena: Arena, start: int, place: int, record: Any) -> None:
    line, rows = arena.lines[table.line_of[record["column"]]], arena.lines[arena.lines.shape[0] - 1]
    record["n_branches"] = 2
    record["low"] = table.values[record["column"], rows[start + (line[place] & ROW)]]
    record["high"] = table.values[record["column"], rows[start + (line[place + 1] & ROW)]]


@kernel
def _levels_gain(
    table: Table, settings: Settings, column: int, rows: Longs, start: int, stop: int, width: int, work: Work
) -> tuple[float, float]:
    """The gain times the node's weight, or -1 if the test is not valid; and the sum of w lg w over its parts."""
    n_slots = tally_levels(table.values[column], table.n_levels[column], rows, start, stop, ENTROPY, width, work)
    for label in range(width):
        work.known[label] = 0.0
    after, parts, n_heavy, n_light = 0.0, 0.0, 0, 0
    for slot in range(n_slots):
        tally = work.tallies[slot]
        weight = weight_of(tally, ENTROPY, width)
        parts += x_log_x(weight, table.n_log_n)
        if work.level_of[slot] < table.n_levels[column]:
            after += information(tally, width, table.n_log_n)
            n_heavy += weight >= settings.min_leaf - SMALL
            n_light += weight < settings.min_leaf - SMALL
            for label in range(width):
                work.known[label] += tally[label]
    if n_heavy < 2 or (n_light and settings.method != C45):
        return -1.0, parts
    return max(0.0, information(work.known, width, table.n_log_n) - after), parts


@kernel
def _cut_gain(
    table: Table, settings: Settings, column: int, line: Longs, start: int, stop: int, width: int, work: Work
) -> tuple[float, float]:
    if (line[start] ^ line[stop - 1]) <= ROW:
        return -1.0, 0.0
    known_stop = tally_missing(line, start, stop, work.cells, ENTROPY, width, work.left)
    weight, unknown = weight_of(work.total, ENTROPY, width), weight_of(work.left, ENTROPY, width)
    for label in range(width):
        work.known[label], work.left[label] = max(0.0, work.total[label] - work.left[label]), 0.0
    least, price, bar, tolerance = max(settings.min_leaf - SMALL, 1e-9 * weight), 0.0, -weight, 1e-10 * weight
    if settings.method == C45:
        least = max(settings.min_leaf, min(0.1 * (weight - unknown) / table.n_classes, 25.0)) - SMALL
        n_cuts = _count_cuts(line, start, known_stop, work.cells, least)
        if n_cuts == 0:
            return -1.0, 0.0
        price, tolerance = math.log2(float(n_cuts)), SMALL * weight  # The bits that name the cut.
        bar = price + tolerance
    place, gain = scan_entropy(line, start, known_stop, work, work.known, width, table.n_log_n, least, bar, tolerance)
    if place < 0:
        return -1.0, 0.0
    left = 0.0
    for before in range(start, place + 1):
        left += work.cells[line[before] & ROW, 0]
    work.place[column] = place
    parts = x_log_x(left, table.n_log_n) + x_log_x(weight - unknown - left, table.n_log_n)
    return max(0.0, gain - price), parts + x_log_x(unknown, table.n_log_n)


@kernel
def _count_cuts(line: Longs, start: int, stop: int, cells: Floats, least: float) -> int:
    """How many cuts leave ``least`` weight on both sides."""
    left, right, n_cuts = 0.0, 0.0, 0
    while start < stop and left < least:
        left += cells[line[start] & ROW, 0]
        start += 1
    while start < stop and right < least:
        stop -= 1
        right += cells[line[stop] & ROW, 0]
    for place in range(start, stop + 1 if right >= least else 0):
        n_cuts += (line[place - 1] ^ line[place]) > ROW
    return n_cuts
