"""The split search of CART and ID3 over histograms. A bin's rows of one class are one weighted row to the scans."""

import math
from typing import Any, NamedTuple

from rulewood.cluster.growing import Runs
from rulewood.cluster.routing import branch_for
from rulewood.cluster.tallying import COLUMN_MASK
from rulewood.learn.trees.binary_splits import try_binary
from rulewood.learn.trees.gain_splits import best_by_gain, measure_gain, note_by_gain
from rulewood.learn.trees.state import (
    HEAVIEST,
    MISSING,
    N_LEVELS,
    Arena,
    Sapling,
    Settings,
    Table,
    Work,
)
from rulewood.learn.trees.tallies import label_rows
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.kernel import kernel
from rulewood.table.binning import CUT_SETS, MAX_BINS


class Entries(NamedTuple):
    amounts: Floats
    """For each bin of the runs: the weight of each class, or a weight and a mean."""
    arena: Arena
    """Of one run at a time. Its one sorted line serves every ordered column."""


@kernel
def _list_entries(table: Table, runs: Runs, run: int, entries: Entries, work: Work) -> tuple[int, int]:
    """Lay one run out as the scans expect a column: by rising value, the missing last. Returns its column and size."""
    start, stop, size = runs.starts[run], runs.starts[run + 1], 0
    column, has_gaps = runs.keys[start] >> 8 & COLUMN_MASK, runs.keys[start] & 255 == 0
    for place in range(start + has_gaps, stop + has_gaps):
        cell = place if place < stop else start
        code = runs.keys[cell] & 255
        for label in range(max(1, table.n_classes)):
            if entries.amounts[cell, label] > 0:
                work.cells[size, 0], table.labels[size] = entries.amounts[cell, label], label
                table.targets[size] = 0.0 if table.n_classes else entries.amounts[cell, 1]
                table.values[column, size] = code - 1 if code else math.nan
                entries.arena.lines[0, size] = (code << 32 if code else MISSING) | size
                size += 1
    return column, size


@kernel
def search_binary(
    table: Table, settings: Settings, runs: Runs, entries: Entries, work: Work, sapling: Sapling, routes: Any
) -> None:
    arena, rows = entries.arena, entries.arena.lines[1]
    for slot in range(runs.nodes.size):
        node, bar, best = runs.nodes[slot], -math.inf, -1
        record = sapling.nodes[node]
        record["column"] = -1
        for run in range(runs.first_run[slot], runs.first_run[slot + 1]):
            column, size = _list_entries(table, runs, run, entries, work)
            criterion, width = label_rows(table, rows, 0, size, sapling.totals[node], settings.criterion, work)
            bar = try_binary(table, settings, arena, 0, size, work, sapling, node, column, criterion, width, bar)
            best = run if record["column"] == column else best
        if best >= 0:
            sapling.used[N_LEVELS] += record["n_levels"]
            _route(table, runs, best, entries.amounts, work.branch_weight, sapling.levels, record, routes[node])


@kernel
def search_by_gain(
    table: Table, settings: Settings, runs: Runs, entries: Entries, work: Work, sapling: Sapling, routes: Any
) -> None:
    arena, rows = entries.arena, entries.arena.lines[1]
    for slot in range(runs.nodes.size):
        node = runs.nodes[slot]
        for run in range(runs.first_run[slot], runs.first_run[slot + 1]):
            column, size = _list_entries(table, runs, run, entries, work)
            width = label_rows(table, rows, 0, size, sapling.totals[node], settings.criterion, work)[1]
            measure_gain(table, settings, arena, 0, size, work, column, width)
        record, best = sapling.nodes[node], best_by_gain(table, settings, work)
        for run in range(runs.first_run[slot], runs.first_run[slot + 1]):
            if runs.keys[runs.starts[run]] >> 8 & COLUMN_MASK == best:
                _list_entries(table, runs, run, entries, work)
                note_by_gain(table, settings, arena, 0, work, best, record)
                _route(table, runs, run, entries.amounts, work.branch_weight, sapling.levels, record, routes[node])


@kernel
def _route(
    table: Table, runs: Runs, run: int, amounts: Floats, weights: Floats, levels: Ints, record: Any, route: Any
) -> None:
    """Put a node's test in terms of bins, and settle where a missing value goes."""
    route.column = column = record["column"]
    if not table.n_levels[column]:
        last_left = int(min(record["low"] + 1, MAX_BINS))
        for word in range(4):
            route.right[word] = CUT_SETS[8 * last_left + word]
    elif record["n_levels"]:
        for word in range(4):
            route.right[word] = -record["missing"]
        for place in range(record["first_level"], record["first_level"] + record["n_levels"]):
            route.right[levels[place] + 1 >> 6] ^= 1 << (levels[place] + 1 & 63)
    else:
        route.n_branches = record["n_branches"]
    if record["missing"] == HEAVIEST:
        for branch in range(record["n_branches"]):
            weights[branch] = 0.0
        for cell in range(runs.starts[run], runs.starts[run + 1]):
            for label in range(max(1, table.n_classes) if runs.keys[cell] & 255 else 0):
                weights[branch_for(route, runs.keys[cell] & 255)] += amounts[cell, label]
        record["missing"] = 0
        for branch in range(record["n_branches"]):
            if weights[branch] > weights[record["missing"]]:
                record["missing"] = branch
    route.missing = record["missing"]
    route.right[0] |= record["missing"] & 1
