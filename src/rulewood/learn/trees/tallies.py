"""Summaries of a node's rows that every split search starts from."""

from typing import Any

from rulewood.learn.trees.state import ENTROPY, GINI, MISSING, ROW, SQUARED_ERROR, Arena, Table, Work
from rulewood.runtime.arrays import Floats, Longs
from rulewood.runtime.kernel import inline, kernel


@inline
def add_row(tally: Floats, cells: Floats, row: int, criterion: int) -> None:
    if criterion == SQUARED_ERROR:
        tally[0] += cells[row, 0]
        tally[1] += cells[row, 1]
    else:
        tally[int(cells[row, 1])] += cells[row, 0]


@kernel
def weigh_node(table: Table, arena: Arena, frame: Any, cells: Floats, totals: Floats) -> tuple[float, float]:
    """Put each row's weight in ``cells`` and fill ``totals``. Returns the node's weight and its error as a leaf."""
    rows = arena.lines[arena.lines.shape[0] - 1]
    for label in range(totals.size):
        totals[label] = 0.0
    origin = table.targets[rows[frame["start"]]] if table.n_classes == 0 else 0.0  # Sums about it keep their digits.
    local = 0
    for part in range(2):
        share = frame["share"] if part else 1.0
        for place in range(
            frame["spread_start"] if part else frame["start"], frame["spread_stop"] if part else frame["stop"]
        ):
            row, weight = rows[place], arena.weights[place] * share
            cells[local, 0] = weight
            local += 1
            if table.n_classes:
                totals[table.labels[row]] += weight
            else:
                totals[0] += weight
                totals[1] += weight * (table.targets[row] - origin)
                totals[2] += weight * (table.targets[row] - origin) * (table.targets[row] - origin)
    if table.n_classes == 0:
        offset = totals[1] / totals[0]
        totals[2] = max(0.0, totals[2] - offset * totals[1])
        totals[1] = origin + offset
        return totals[0], totals[2]
    weight, most = 0.0, 0.0
    for label in range(totals.size):
        weight += totals[label]
        most = max(most, totals[label])
    return weight, weight - most


@kernel
def label_rows(
    table: Table, rows: Longs, start: int, stop: int, totals: Floats, criterion: int, work: Work
) -> tuple[int, int]:
    """Finish ``work.cells`` and ``work.total`` for a node. Returns the criterion to scan with and the tallies' width.

    Only the classes present get a place in a tally. Between two, Gini is twice the squared error of a 0-or-1 target.
    """
    width = 0
    for label in range(table.n_classes):
        work.local_class[label] = width
        work.total[width] = totals[label]
        width += totals[label] > 0
    if criterion == ENTROPY or (criterion == GINI and width > 2):
        for place in range(start, stop):
            work.cells[place - start, 1] = work.local_class[table.labels[rows[place]]]
        return criterion, width
    weight, amount = 0.0, 0.0
    for place in range(start, stop):
        row = rows[place]
        target = float(work.local_class[table.labels[row]]) if table.n_classes else table.targets[row] - totals[1]
        work.cells[place - start, 1] = work.cells[place - start, 0] * target
        weight += work.cells[place - start, 0]
        amount += work.cells[place - start, 1]
    work.total[0], work.total[1] = weight, amount
    return SQUARED_ERROR, 2


@kernel
def tally_missing(line: Longs, start: int, stop: int, cells: Floats, criterion: int, width: int, tally: Floats) -> int:
    """Tally the rows of a sorted line that have no value, and return where they start."""
    for label in range(width):
        tally[label] = 0.0
    while stop > start and line[stop - 1] >= MISSING:
        stop -= 1
        add_row(tally, cells, line[stop] & ROW, criterion)
    return stop


@kernel
def tally_levels(
    codes: Floats, n_levels: int, rows: Longs, start: int, stop: int, criterion: int, width: int, work: Work
) -> int:
    """Give each level present a slot of ``work.tallies`` and ``work.level_of``, and return how many there are.

    Missing counts as the level ``n_levels``. The work follows the node's rows, however many levels the column has.
    """
    n_slots = 0
    for row in range(stop - start):  # A loop of its own, so that the cache misses overlap.
        code = codes[rows[start + row]]
        work.spare[row] = int(code if code == code else n_levels)
    for row in range(stop - start):
        level = work.spare[row]
        if work.slot_of[level] < 0:
            work.slot_of[level], work.level_of[n_slots] = n_slots, level
            for label in range(width):
                work.tallies[n_slots, label] = 0.0
            n_slots += 1
        add_row(work.tallies[work.slot_of[level]], work.cells, row, criterion)
    for slot in range(n_slots):
        work.slot_of[work.level_of[slot]] = -1
    return n_slots


@inline
def weight_of(tally: Floats, criterion: int, width: int) -> float:
    weight = 0.0
    for label in range(1 if criterion == SQUARED_ERROR else width):
        weight += tally[label]
    return weight
