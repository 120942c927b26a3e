"""Hand a node's rows to its children, in place.

The node's stretch becomes ``[spread rows | branch 0 | branch 1 | ...]``. Children are visited last first, so the one in
hand is at the top of the arena and has room to take its own copy of the spread rows.
"""

from typing import Any

from rulewood.learn.trees.state import HEAVIEST, N_FRAMES, N_NODES, ROW, Arena, Sapling, Table, Work
from rulewood.models.splits import SPREAD
from rulewood.runtime.arrays import Longs
from rulewood.runtime.kernel import inline, kernel

SMALLEST_SHARE = 1e-6


@kernel
def take_spread_rows(lines: Longs, frame: Any) -> int:
    """Merge the parent's spread rows into each line of a node, from the back, and return where the node now stops."""
    start, spread_start, n_own = frame["start"], frame["spread_start"], frame["stop"] - frame["start"]
    n_spread, rows = frame["spread_stop"] - spread_start, lines[lines.shape[0] - 1]
    for index in range(lines.shape[0] - 1):
        line, own, spread = lines[index], n_own, n_spread
        while spread:
            # The spread rows are numbered after the node's own.
            mine, theirs = line[start + own - 1] * (own > 0), line[spread_start + spread - 1]
            theirs = theirs & ~ROW | (theirs + n_own) & ROW
            line[start + own + spread - 1] = max(mine, theirs)
            own -= mine > theirs
            spread -= mine <= theirs
    for row in range(n_spread):
        rows[start + n_own + row] = rows[spread_start + row]
    return start + n_own + n_spread


@kernel
def split_node(
    table: Table, arena: Arena, start: int, stop: int, work: Work, sapling: Sapling, node: int, depth: int
) -> None:
    """Apply a node's test: reorder its lines, add its children as leaves, and stack a frame for each."""
    add_children(table, arena, start, stop, work, sapling, node, depth)
    frames = sapling.frames[sapling.used[N_FRAMES] - sapling.nodes[node]["n_branches"] : sapling.used[N_FRAMES]]
    for index in range(arena.lines.shape[0] - 1):
        part_line(arena.lines[index], start, stop, frames, work)


@inline
def add_children(
    table: Table, arena: Arena, start: int, stop: int, work: Work, sapling: Sapling, node: int, depth: int
) -> None:
    """``split_node``, but for the sorted lines."""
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
    for row in range(stop - start):
        place = work.cursor[work.move[row] >> 32] + (work.move[row] & ROW)
        work.spare[place - start], arena.weights[place] = rows[start + row], work.cells[row, 0]
    for row in range(stop - start):
        rows[start + row] = work.spare[row]
    sapling.used[N_NODES] += n_branches
    sapling.used[N_FRAMES] += n_branches


@inline
def part_line(line: Longs, start: int, stop: int, frames: Any, work: Work) -> None:
    """Share a sorted line between the children that have these frames, by the ``work.move`` that made them."""
    if (line[start] ^ line[stop - 1]) <= ROW:
        return  # One value throughout: every descendant will see that too, and never read its rows.
    if frames.size == 2 and frames[0]["start"] == start:
        _part_in_two(line, start, stop, work)
        return
    work.cursor[0] = 0
    for branch in range(frames.size):
        work.cursor[branch + 1] = frames[branch]["start"] - start
    _part_in_many(line, start, stop, work)


@kernel
def _assign_branches(table: Table, rows: Longs, start: int, stop: int, work: Work, sapling: Sapling, node: int) -> None:
    """Fill ``work.move``, and each part's size and weight. Part 0 is the rows that spread; branch b is part b + 1."""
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
        work.move[place - start] = part
    for row in range(stop - start):
        work.branch_weight[work.move[row]] += work.cells[row, 0]
    for listed in range(n_listed):
        work.slot_of[sapling.levels[record["first_level"] + listed]] = -1
    if record["missing"] == HEAVIEST:
        record["missing"] = 0
        for branch in range(record["n_branches"]):
            if work.branch_weight[branch + 1] > work.branch_weight[record["missing"] + 1]:
                record["missing"] = branch
    for row in range(stop - start):
        part = work.move[row] if work.move[row] else record["missing"] - SPREAD
        work.move[row] = part << 32 | work.cursor[part]
        work.cursor[part] += 1


@kernel
def _part_in_two(line: Longs, start: int, stop: int, work: Work) -> None:
    move, spare, left, n_right = work.move, work.spare, start, 0
    for place in range(start, stop):
        moved = move[line[place] & ROW]
        goes_right = moved >> 33
        line[left] = spare[n_right] = line[place] & ~ROW | moved & ROW  # Writing both is faster than guessing which.
        left += 1 - goes_right
        n_right += goes_right
    for place in range(n_right):
        line[left + place] = spare[place]


@kernel
def _part_in_many(line: Longs, start: int, stop: int, work: Work) -> None:
    for place in range(start, stop):
        moved = work.move[line[place] & ROW]
        work.spare[work.cursor[moved >> 32]] = line[place] & ~ROW | moved & ROW
        work.cursor[moved >> 32] += 1
    for place in range(stop - start):
        line[start + place] = work.spare[place]
