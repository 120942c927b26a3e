"""Grow a tree with exact thresholds, depth first. A thread that runs out of work takes a subtree from a busy one."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewood.learn.trees.binary_splits import choose_binary
from rulewood.learn.trees.gain_splits import SMALL, choose_by_gain
from rulewood.learn.trees.partition import split_node, take_spread_rows
from rulewood.learn.trees.state import (
    C45,
    CART,
    FRAME,
    N_FRAMES,
    N_LEVELS,
    N_NODES,
    NODE,
    Arena,
    Sapling,
    Settings,
    Table,
    Work,
    new_arena,
    new_table,
    new_work,
)
from rulewood.learn.trees.tallies import weigh_node
from rulewood.runtime import progress
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import checkpoint, parallel_map, thread_count
from rulewood.table.dataset import Dataset

_CELLS_A_SLICE = 400_000  # About a millisecond between returns to Python.
_CELLS_WORTH_SHARING = 10_000


def _visitor(choose: Callable[..., None]) -> Callable[..., float]:
    """The growing loop around one split search. Each is compiled only if it is used."""

    @kernel
    def visit_nodes(table: Table, settings: Settings, arena: Arena, work: Work, sapling: Sapling, budget: int) -> float:
        """Visit nodes until about ``budget`` cells are read or room runs out. Returns the weight put in leaves."""
        settled, used, most_branches = 0.0, sapling.used, work.cursor.size
        while used[N_FRAMES] and budget >= 0:
            frame = sapling.frames[used[N_FRAMES] - 1]
            node, depth, start, stop = frame["node"], frame["depth"], frame["start"], frame["stop"]
            n_spread = frame["spread_stop"] - frame["spread_start"]
            free = min(sapling.nodes.size - used[N_NODES], sapling.frames.size - used[N_FRAMES])
            if min(free, sapling.levels.size - used[N_LEVELS]) < most_branches or stop + n_spread > arena.weights.size:
                break
            used[N_FRAMES] -= 1
            weight, error = weigh_node(table, arena, frame, work.cells, sapling.totals[node])
            budget -= 1 + stop + n_spread - start
            is_pure = error <= (SMALL if settings.method == C45 else 0.0)
            if not is_pure and depth < settings.max_depth and weight >= settings.min_split - SMALL:
                stop = take_spread_rows(arena.lines, frame) if n_spread else stop
                budget -= (stop - start) * table.columns.size
                choose(table, settings, arena, start, stop, work, sapling, node)
            if sapling.nodes[node]["column"] < 0:
                settled += weight
            else:
                split_node(table, arena, start, stop, work, sapling, node, depth)
        return settled

    return visit_nodes


_visit_binary, _visit_by_gain = _visitor(choose_binary), _visitor(choose_by_gain)


def with_room(array: NDArray[Any], needed: int) -> NDArray[Any]:
    if needed <= len(array):
        return array
    larger = np.empty((max(needed, 2 * len(array)), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


@dataclass
class Subtree:
    """One thread's part of the tree, and the parts that it gave away."""

    arena: Arena | None
    sapling: Sapling
    given: list[tuple[int, "Subtree"]] = field(default_factory=list)

    @classmethod
    def starting_at(cls, table: Table, arena: Arena, frame: tuple[Any, ...]) -> "Subtree":
        nodes, frames = np.zeros(256, NODE), np.empty(64, FRAME)
        nodes["column"][0], frames[0] = -1, (0, *frame[1:])
        totals = np.empty((len(nodes), table.n_classes or 3))
        return cls(arena, Sapling(nodes, totals, np.empty(64, np.int32), frames, np.array([1, 0, 1])))

    @property
    def pending(self) -> NDArray[Any]:
        return self.sapling.frames[: self.sapling.used[N_FRAMES]]

    def advance(self, table: Table, settings: Settings, work: Work, budget: int) -> float:
        """Make room, then visit nodes. A budget of 0 visits exactly one."""
        assert self.arena is not None
        nodes, totals, levels, frames, used = self.sapling
        n_nodes, n_levels, n_frames = (used + len(work.cursor)).tolist()
        arrays = with_room(nodes, n_nodes), with_room(totals, n_nodes), with_room(levels, n_levels)
        self.sapling = Sapling(*arrays, with_room(frames, n_frames), used)
        _, _, _, stop, spread_start, spread_stop, _ = self.pending[-1].item()
        if stop + spread_stop - spread_start > len(self.arena.weights):
            self.arena = _copied(self.arena, [slice(stop)], (stop + spread_stop - spread_start) * 3 // 2)
        visit = _visit_binary if settings.method == CART else _visit_by_gain
        return visit(table, settings, self.arena, work, self.sapling, budget)

    def give_away(self, table: Table, *, spreads: bool) -> "Subtree | None":
        """Take the largest waiting node off the stack, if it is worth a thread."""
        assert self.arena is not None
        pending = self.pending
        sizes = (pending["stop"] - pending["start"])[:-1]
        if not len(sizes) or sizes.max() * len(table.columns) < _CELLS_WORTH_SHARING:
            return None
        place = int(sizes.argmax())
        node, depth, start, stop, spread_start, spread_stop, share = frame = pending[place].item()
        pending[place:-1] = pending[place + 1 :].copy()
        self.sapling.used[N_FRAMES] -= 1
        arena = self.arena
        if spreads:  # Both sides will write past their own stretch.
            n_spread, n_rows = spread_stop - spread_start, spread_stop - spread_start + stop - start
            arena = _copied(arena, [slice(spread_start, spread_stop), slice(start, stop)], n_rows * 3 // 2 + n_spread)
            frame = (node, depth, n_spread, n_rows, 0, n_spread, share)
        self.given.append((node, Subtree.starting_at(table, arena, frame)))
        return self.given[-1][1]


def _copied(arena: Arena, stretches: list[slice], capacity: int) -> Arena:
    copy, size = Arena(np.empty((len(arena.lines), capacity), np.int64), np.empty(capacity)), 0
    for stretch in stretches:
        target = slice(size, size + len(arena.weights[stretch]))
        copy.lines[:, target], copy.weights[target], size = arena.lines[:, stretch], arena.weights[stretch], target.stop
    return copy


@dataclass(frozen=True)
class Grown:
    """A whole tree, in no fixed order and with unreachable copies of the nodes where threads parted."""

    nodes: NDArray[Any]
    totals: Floats
    levels: Ints


def plant(data: Dataset, settings: Settings, weights: Floats, n_jobs: int | None) -> tuple[Table, Subtree]:
    """A tree that is one unvisited root."""
    table = new_table(data, weights.sum(), settings.criterion)
    arena = new_arena(data, weights, 1.5 if _spreads(data, settings) else 1, n_jobs)
    return table, Subtree.starting_at(table, arena, (0, 0, 0, np.count_nonzero(weights), 0, 0, 0.0))


def _spreads(data: Dataset, settings: Settings) -> bool:
    return settings.method == C45 and any(data.schema.columns[column].has_gaps for column in data.usable_columns)


def grow(data: Dataset, settings: Settings, n_jobs: int | None, weights: Floats | None = None) -> Grown:
    """Grow on the table's own weights, or on others that may be zero. Threads do not change the tree."""
    weights = data.weights if weights is None else weights
    table, root = plant(data, settings, weights, n_jobs)
    n_threads = thread_count(n_jobs) if data.n_rows * len(table.columns) > 4 * _CELLS_WORTH_SHARING else 1
    waiting, n_unfinished, changed, spreads = [root], 1, threading.Condition(), _spreads(data, settings)

    def next_subtree() -> Subtree | None:
        with changed:
            while n_unfinished and not waiting:
                changed.wait(0.1)
                checkpoint()
            return waiting.pop() if waiting else None

    def work_through(advance: progress.Advance) -> None:
        nonlocal n_unfinished
        work = new_work(table)
        while subtree := next_subtree():
            while len(subtree.pending):
                checkpoint()
                advance(subtree.advance(table, settings, work, 0 if n_unfinished < n_threads else _CELLS_A_SLICE))
                if n_unfinished < n_threads and (gift := subtree.give_away(table, spreads=spreads)):
                    with changed:
                        waiting.append(gift)
                        n_unfinished += 1
                        changed.notify()
                elif n_unfinished < n_threads and len(subtree.pending):
                    advance(subtree.advance(table, settings, work, 2 * _CELLS_WORTH_SHARING))
            subtree.arena = None
            with changed:
                n_unfinished -= 1
                changed.notify_all()

    with progress.task("Growing a tree", weights.sum()) as advance:
        parallel_map(work_through, [advance] * n_threads, n_threads)
    return joined(root)


def joined(root: Subtree) -> Grown:
    parts, grafts = [root], []
    nodes, totals, levels, n_nodes, n_levels = [], [], [], 0, 0
    offsets = []
    for part in parts:
        sapling = part.sapling
        nodes.append(sapling.nodes[: sapling.used[N_NODES]])
        totals.append(sapling.totals[: sapling.used[N_NODES]])
        levels.append(sapling.levels[: sapling.used[N_LEVELS]])
        nodes[-1]["child"] += n_nodes
        nodes[-1]["first_level"] += n_levels
        for node, gift in part.given:
            grafts.append((n_nodes + node, len(parts)))
            parts.append(gift)
        offsets.append(n_nodes)
        n_nodes, n_levels = n_nodes + len(nodes[-1]), n_levels + len(levels[-1])
    grown = Grown(np.concatenate(nodes), np.concatenate(totals), np.concatenate(levels))
    for node, index in grafts:
        grown.nodes[node], grown.totals[node] = grown.nodes[offsets[index]], grown.totals[offsets[index]]
    return grown
