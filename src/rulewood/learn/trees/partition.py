"""Hand a node's rows to its children, in place.

The node's stretch becomes ``[spread rows | branch 0 | branch 1 | ...]``. Children are visited last first, so the one in
hand is at the top of the arena and has room to take its own copy of the spread rows.
"""

from typing import Any

from rulewood.learn.trees.state import HEAVIEST, N_FRAMES, N_NODES, ROW, Arena, Sapling, Table, Work
from rulewood.models.splits import SPREAD
from rulewood.runtime.arrays import Longs
from rulewood.runtime.kernel import kernel

SMALLEST_SHARE = 1e-6


@kernel
def take_spread_rows(lines: Longs, frame: Any) -> int:
    """Merge the parent's spread rows into each line of a node, from the back, and return where the node now stops."""
    start, spread_start = frame["start"], frame["spread_start"]
    stop = frame["stop"] + frame["spread_stop"] - spread_start
    for index in range(lines.shape[0]):
        line, own, spread, out = lines[index], frame["stop"], frame["spread_stop"], stop
        while spread > spread_start:
            is_own = (own > start) & (line[own - 1] > line[spread - 1])
            out -= 1
            line[out] = max(line[own - 1] * is_own, line[spread - 1])
            own -= is_own
            spread -= 1 - is_own
    return stop


@kernel
def split_node(
    table: Table, arena: Arena, start: int, stop: int, work: Work, sapling: Sapling, node: int, depth: int
) -> None:
    """Apply a node's test: reorder its lines, add its children as leaves, and stack a frame for each."""
    record, rows = sapling.nodes[node], arena.lines[arena.lines.shape[0] - 1]
    n_branches = record["n_branches"]
    _assign_branches(table, rows, start, stop, work, sapling, node)
    known_weight, first, n_spread = 0.0, start, work.cursor[0]
    for part in range(n_branches + 1):
        known_weight += work.branch_weight[part] * (part > 0)
        first, work.cursor[part] = first + work.cursor[part], first
    work.cursor[n_branches + 1] = stop
    record["child"] = sapling.used[N_NODES]
    for branch in range(n_branches):
        child, frame = sapling.nodes[record["child"] + branch], sapling.frames[sapling.used[N_FRAMES] + branch]
        child["column"], child["n_branches"], child["n_levels"] = -1, 0, 0
        frame["node"], frame["depth"] = record["child"] + branch, depth + 1
        frame["start"], frame["stop"] = work.cursor[branch + 1], work.cursor[branch + 2]
        frame["share"] = work.branch_weight[branch + 1] / known_weight
        frame["spread_start"], frame["spread_stop"] = start, start + n_spread * (frame["share"] > SMALLEST_SHARE)
    for index in range(arena.lines.shape[0]):
        line = arena.lines[index]
        if index < arena.lines.shape[0] - 1 and (line[start] ^ line[stop - 1]) <= ROW:
            continue  # One value throughout: every descendant will see that too, and never read its rows.
        if n_branches == 2 and n_spread == 0:
            _part_in_two(line, start, stop, work)
            continue
        work.cursor[0] = 0
        for branch in range(n_branches):
            work.cursor[branch + 1] = sapling.frames[sapling.used[N_FRAMES] + branch]["start"] - start
        _part_in_many(line, start, stop, work)
    for place in range(start, stop):
        arena.weights[place] = work.cells[rows[place], 0]
    sapling.used[N_NODES] += n_branches
    sapling.used[N_FRAMES] += n_branches


@kernel
def _assign_branches(table: Table, rows: Longs, start: int, stop: int, work: Work, sapling: Sapling, node: int) -> None:
    """Set each row's part (0 if it spreads, else its branch plus 1), and each part's size and weight."""
    record = sapling.nodes[node]
    cells, low, n_listed = table.values[record["column"]], record["low"], record["n_levels"]
    is_ordered = table.line_of[record["column"]] >= 0
    for part in range(record["n_branches"] + 1):
        work.cursor[part], work.branch_weight[part] = 0, 0.0
    for listed in range(n_listed):
        work.slot_of[sapling.levels[record["first_level"] + listed]] = 0
    for place in range(start, stop):
        row = rows[place]
        if cells[row] != cells[row]:
            part = 0
        elif is_ordered:
            part = 1 + (cells[row] > low)
        elif n_listed:
            part = 1 + (record["missing"] ^ (work.slot_of[int(cells[row])] == 0))
        else:
            part = 1 + int(cells[row])
        work.branch[row] = part
        work.cursor[part] += 1
        work.branch_weight[part] += work.cells[row, 0]
    for listed in range(n_listed):
        work.slot_of[sapling.levels[record["first_level"] + listed]] = -1
    if record["missing"] == HEAVIEST:
        record["missing"] = 0
        for branch in range(record["n_branches"]):
            if work.branch_weight[branch + 1] > work.branch_weight[record["missing"] + 1]:
                record["missing"] = branch
    if record["missing"] != SPREAD and work.cursor[0]:
        work.cursor[record["missing"] + 1] += work.cursor[0]
        work.cursor[0] = 0
        for place in range(start, stop):
            if work.branch[rows[place]] == 0:
                work.branch[rows[place]] = record["missing"] + 1


@kernel
def _part_in_two(line: Longs, start: int, stop: int, work: Work) -> None:
    branch, spare, left, n_right = work.branch, work.spare, start, 0
    for place in range(start, stop):
        entry = line[place]
        goes_right = branch[entry & ROW] - 1
        line[left] = spare[n_right] = entry  # Writing both is faster than guessing which.
        left += 1 - goes_right
        n_right += goes_right
    for place in range(n_right):
        line[left + place] = spare[place]


@kernel
def _part_in_many(line: Longs, start: int, stop: int, work: Work) -> None:
    for place in range(start, stop):
        part = work.branch[line[place] & ROW]
        work.spare[work.cursor[part]] = line[place]
        work.cursor[part] += 1
    for place in range(stop - start):
        line[start + place] = work.spare[place]
