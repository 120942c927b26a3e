"""CART's split search (Breiman et al. 1984): the best cut of a number or subset of levels, and a side for gaps."""

import math

from rulewood.learn.trees.gain_splits import SMALL, note_cut
from rulewood.learn.trees.scans import scan_entropy, scan_gini, scan_squared_error
from rulewood.learn.trees.state import (
    ENTROPY,
    GINI,
    HEAVIEST,
    N_LEVELS,
    ROW,
    SQUARED_ERROR,
    Arena,
    Sapling,
    Settings,
    Table,
    Work,
)
from rulewood.learn.trees.subsets import best_subset, purity
from rulewood.learn.trees.tallies import label_rows, tally_levels, tally_missing, weight_of
from rulewood.runtime.arrays import Longs
from rulewood.runtime.instructions import keep_apart
from rulewood.runtime.kernel import inline, kernel


@kernel
def choose_binary(
    table: Table, settings: Settings, arena: Arena, start: int, stop: int, work: Work, sapling: Sapling, node: int
) -> None:
    """Give a node the test of greatest gain, even if that is zero: the next split may pay, as in an exclusive-or."""
    keep_apart()
    rows = arena.lines[arena.lines.shape[0] - 1]
    criterion, width = label_rows(table, rows, start, stop, sapling.totals[node], settings.criterion, work)
    impurity = sapling.totals[node, 2] if table.n_classes == 0 else -purity(work.total, criterion, width, table.n_log_n)
    if table.n_classes and criterion != ENTROPY:
        impurity += weight_of(work.total, criterion, width) if criterion == GINI else work.total[1]
    bar = -math.inf
    for column in table.columns:
        if bar > impurity:  # Nothing beats a perfect split, and half of all nodes have one.
            break
        bar = try_binary(table, settings, arena, start, stop, work, sapling, node, column, criterion, width, bar)
    sapling.used[N_LEVELS] += sapling.nodes[node]["n_levels"]


@inline
def try_binary(
    table: Table,
    settings: Settings,
    arena: Arena,
    start: int,
    stop: int,
    work: Work,
    sapling: Sapling,
    node: int,
    column: int,
    criterion: int,
    width: int,
    bar: float,
) -> float:
    """Give a node one column's best test, if its gain beats ``bar``. Returns the bar for the next column."""
    record, weight = sapling.nodes[node], weight_of(work.total, criterion, width)
    least = max(settings.min_leaf - SMALL, 1e-9 * weight)  # A lighter side would be lost in the rounding of the sums.
    tolerance, bar = 1e-11 * (weight if table.n_classes else sapling.totals[node, 2]), max(bar, -weight)
    if table.line_of[column] < 0:
        rows, n_levels = arena.lines[arena.lines.shape[0] - 1], table.n_levels[column]
        n_slots = tally_levels(table.values[column], n_levels, rows, start, stop, criterion, width, work)
        n_left, gain = best_subset(work, n_slots, criterion, width, table.n_log_n, least, bar, tolerance)
        if n_left:
            record["column"], bar = column, gain + tolerance
            _note_subset(work, n_slots, n_left, n_levels, criterion, width, sapling, node)
        return bar
    line = arena.lines[table.line_of[column]]
    if (line[start] ^ line[stop - 1]) > ROW:
        place, gain, missing = _best_cut(table, line, start, stop, work, criterion, width, least, bar, tolerance)
        if place >= 0:
            record["column"], record["missing"], record["n_levels"], bar = column, missing, 0, gain + tolerance
            note_cut(table, arena, start, place, record)
            if math.isnan(record["high"]):  # The known values against the missing ones.
                record["low"] = record["high"] = math.inf
    return bar


@inline
def _best_cut(
    table: Table,
    line: Longs,
    start: int,
    stop: int,
    work: Work,
    criterion: int,
    width: int,
    least: float,
    bar: float,
    tolerance: float,
) -> tuple[int, float, int]:
    """The place and gain of the best cut that beats ``bar``, and the branch for missing values."""
    best_place, best, best_missing = -1, 0.0, HEAVIEST
    known_stop = tally_missing(line, start, stop, work.cells, criterion, width, work.known)
    for missing in range(1, -1 if known_stop < stop else 0, -1):
        for label in range(width):
            work.left[label] = 0.0 if missing else work.known[label]
        end = min(stop, known_stop + missing)
        if criterion == SQUARED_ERROR:
            place, gain = scan_squared_error(line, start, end, work.cells, work.total, work.left, least, bar, tolerance)
        elif criterion == GINI:
            place, gain = scan_gini(line, start, end, work, width, least, bar, tolerance)
        else:
            place, gain = scan_entropy(line, start, end, work, work.total, width, table.n_log_n, least, bar, tolerance)
        if place >= 0:
            best_place, best, best_missing, bar = place, gain, missing, gain + tolerance
    return best_place, best, best_missing if known_stop < stop else HEAVIEST


@kernel
def _note_subset(
    work: Work, n_slots: int, n_left: int, n_levels: int, criterion: int, width: int, sapling: Sapling, node: int
) -> None:
    """Record that the first ``n_left`` slots of ``work.order`` part from the rest. Branch 0 has the lowest level."""
    lowest, missing, balance = 0, -1, 0.0
    for place in range(n_slots):
        slot = work.order[place]
        if work.level_of[slot] < work.level_of[work.order[lowest]]:
            lowest = place
        if work.level_of[slot] == n_levels:
            missing = place
        balance += weight_of(work.tallies[slot], criterion, width) * (1 if place < n_left else -1)
    left_is_first = lowest < n_left
    missing_goes_left = missing < n_left if missing >= 0 else balance > 0 or (balance == 0 and left_is_first)
    first, last = (n_left, n_slots) if missing_goes_left else (0, n_left)
    record = sapling.nodes[node]
    record["n_branches"], record["missing"] = 2, missing_goes_left != left_is_first
    record["first_level"], record["n_levels"] = sapling.used[N_LEVELS], last - first
    for place in range(first, last):
        sapling.levels[record["first_level"] + place - first] = work.level_of[work.order[place]]
