"""A C4.5 tree that is grown only as far as its first subtree that survives pruning."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from rulewood.learn.rules.line_passes import (
    CELLS_A_SLICE,
    DIVIDE,
    JOB,
    MEASURE,
    NOTHING,
    REFILL,
    Room,
    helpers_work,
    serve,
    share,
)
from rulewood.learn.rules.row_sets import holds_row, n_rows_in
from rulewood.learn.trees.gain_splits import SMALL, best_by_gain, note_by_gain
from rulewood.learn.trees.partition import add_children, take_spread_rows
from rulewood.learn.trees.pessimistic import ALLOWANCE, Pessimism, estimated_errors
from rulewood.learn.trees.scans import information
from rulewood.learn.trees.state import (
    ENTROPY,
    FRAME,
    N_FRAMES,
    N_NODES,
    NODE,
    Arena,
    Sapling,
    Settings,
    Work,
    new_arena,
    new_table,
    new_work,
)
from rulewood.learn.trees.tallies import label_rows, weigh_node
from rulewood.models.condition import Condition
from rulewood.runtime.arrays import Floats, Longs, Words
from rulewood.runtime.crew import new_board, with_crew
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import checkpoint, thread_count
from rulewood.table.cuts import MIDPOINT, cut_between
from rulewood.table.dataset import Dataset

R = TypeVar("R")

_WAITING, _LEAF, _INNER, _PRUNED = range(4)
_GOING, _DONE, _OUT_OF_NODES, _OUT_OF_ARENA = range(4)
_CELLS_A_THREAD = 20_000
# Beside each node. The arena is free from ``top``; ``errors`` is the estimate for the node as a leaf. An inner node's
# ``n_waiting`` children are a heap, purest first, in the ``queued`` fields of its first children.
_NOTE = np.dtype(
    [(name, "i8") for name in ("state", "parent", "top", "n_waiting", "queued")]
    + [(name, "f8") for name in ("weight", "entropy", "errors")]
)


class PartialTrees:
    """Grows one tree after another, on ever fewer of a table's rows."""

    def __init__(self, data: Dataset, settings: Settings, pessimism: Pessimism, n_jobs: int | None) -> None:
        self.weights, self.settings, self.pessimism = data.weights, settings, pessimism
        self.table = new_table(data, data.weights.sum(), ENTROPY)
        self.source, self.n_rows = new_arena(data, data.weights, 1, n_jobs).lines, data.n_rows
        self.work = new_work(self.table)
        self.n_threads = max(1, min(thread_count(n_jobs), len(self.table.columns), data.values.size // _CELLS_A_THREAD))
        self._make_room(data.n_rows + 1, 256 + len(self.work.cursor))

    def helped(self, lead: Callable[[], R]) -> R:
        """Run ``lead``, with helpers standing by for the trees that it grows."""
        works = {task: helpers_work(self.table, self.work) for task in range(1, self.n_threads)}
        return with_crew(lead, lambda task: serve(self.room, works[task], task), new_board(self.n_threads))

    def heaviest_leaf(self, waiting: Words) -> tuple[int, list[Condition], list[float]]:
        """Its class, the conditions above it, and the share of its parent's known rows that passed each."""
        while (outcome := self._grown(waiting)) != _DONE:
            n_places, n_nodes = len(self.room.arena.weights), len(self.notes)
            if outcome == _OUT_OF_NODES:
                self._make_room(n_places, 2 * n_nodes)
            else:
                self._make_room(n_places * 3 // 2 + self.n_rows, n_nodes)
        node = _heaviest(self.notes[: self.sapling.used[N_NODES]])
        label, conditions, shares = int(self.sapling.totals[node].argmax()), [], []
        while node:
            parent = self.notes.item(node)[1]
            *_, spread_start, spread_stop, known_share = self.sapling.frames.item(node)
            conditions.append(self._condition(parent, node, or_missing=spread_stop > spread_start))
            shares.append(known_share)
            node = parent
        return label, conditions[::-1], shares[::-1]

    def _grown(self, waiting: Words) -> int:
        room, n_before, self.n_rows, outcome = self.room, self.n_rows, n_rows_in(waiting), _GOING
        _enrol(self.source[-1, :n_before], waiting, self.weights, self.work.move, room.arena)
        self.jobs[0], self.sapling.frames[0] = (REFILL, 0, 0, n_before, 0, 0, 0, 0), (0, 0, 0, self.n_rows, 0, 0, 0.0)
        while outcome == _GOING:
            checkpoint()
            outcome = _grow_some(room, self.work, self.notes, self.pessimism)
        return outcome

    def _condition(self, parent: int, node: int, *, or_missing: bool) -> Condition:
        low, high, column, child, *_ = self.sapling.nodes.item(parent)
        if self.table.n_levels[column]:
            return Condition(column, levels=(node - child,), or_missing=or_missing)
        cut = cut_between(low, high, MIDPOINT)
        return Condition(column, cut if node > child else None, None if node > child else cut, or_missing=or_missing)

    def _make_room(self, n_places: int, n_nodes: int) -> None:
        """A new room has a new board, so a helper that still waits in the old one can take no task."""
        arena = Arena(np.empty((len(self.source), n_places), np.int64), np.empty(n_places))
        totals, frames = np.empty((n_nodes, self.table.n_classes)), np.zeros(n_nodes, FRAME)
        self.sapling = Sapling(np.zeros(n_nodes, NODE), totals, np.empty(0, np.int32), frames, np.zeros(3, np.int64))
        self.notes, self.jobs, board = np.zeros(n_nodes, _NOTE), np.zeros(1, JOB), new_board(self.n_threads)
        self.room = Room(
            self.table, self.settings, self.source, arena, self.sapling, self.jobs[0], board, self.n_threads
        )


@kernel
def _enrol(rows: Longs, waiting: Words, weights: Floats, new_row: Longs, arena: Arena) -> None:
    """Close up the list of rows over those still waiting, and put it in the arena. The others' new number is -1."""
    copy, size = arena.lines[arena.lines.shape[0] - 1], 0
    for place in range(rows.size):
        row = rows[size] = copy[size] = rows[place]
        waits = holds_row(waiting, row)
        new_row[place], arena.weights[size] = size if waits else -1, weights[row]
        size += waits


@kernel
def _grow_some(room: Room, work: Work, notes: Any, pessimism: Pessimism) -> int:
    """Go on with the job in hand, and with those that follow from it. Each node's frame has the node's own number."""
    job, sapling, spent = room.job, room.sapling, 0
    while spent < CELLS_A_SLICE:
        if job.kind != NOTHING and job.n_done < room.table.columns.size:
            spent += share(room, work)
            continue
        if job.kind == MEASURE and _divide(room, work, notes[job.node]):
            continue
        if job.kind == REFILL:
            sapling.used[N_NODES] = sapling.used[N_FRAMES] = 1
            sapling.nodes[0]["column"], notes[0]["top"] = -1, sapling.frames[0]["stop"]
        for child in range(job.child, sapling.used[N_NODES]):
            _weigh(room, work, notes, pessimism, child, job.node)
        node = 0 if job.kind == REFILL else _next_node(sapling, notes, job.node)
        if node < 0:
            return _DONE
        outcome = _open(room, work, notes, node)
        if outcome != _GOING:
            return outcome
    return _GOING


@inline
def _open(room: Room, work: Work, notes: Any, node: int) -> int:
    """Make it the job to measure a node's columns, unless it must be a leaf."""
    table, settings, arena, sapling, job = room.table, room.settings, room.arena, room.sapling, room.job
    frame, note = sapling.frames[node], notes[node]
    start, stop, n_spread = frame["start"], frame["stop"], frame["spread_stop"] - frame["spread_start"]
    job.kind, job.node, job.child, job.n_done, note["state"] = NOTHING, node, sapling.used[N_NODES], 0, _LEAF
    if note["entropy"] <= 0 or note["weight"] < settings.min_split - SMALL or frame["depth"] >= settings.max_depth:
        return _GOING
    if job.child + work.cursor.size > notes.size:
        return _OUT_OF_NODES
    if n_spread and note["top"] + stop - start + n_spread > arena.weights.size:
        return _OUT_OF_ARENA
    weigh_node(table, arena, frame, work.cells, sapling.totals[node])
    if n_spread:  # Taking them in place would overwrite a sibling that is still waiting.
        _move(arena, frame, note["top"])
        start = frame["start"]
        stop = note["top"] = take_spread_rows(arena.lines, frame)
    rows = arena.lines[arena.lines.shape[0] - 1]
    _, job.width = label_rows(table, rows, start, stop, sapling.totals[node], ENTROPY, work)
    job.kind, job.start, job.stop = MEASURE, start, stop
    return _GOING


@inline
def _divide(room: Room, work: Work, note: Any) -> bool:
    """If a test of the measured node qualifies, give it children, and make it the job to hand them its lines."""
    table, sapling, job = room.table, room.sapling, room.job
    column = best_by_gain(table, room.settings, work)
    if column >= 0:
        note_by_gain(table, room.settings, room.arena, job.start, work, column, sapling.nodes[job.node])
        add_children(table, room.arena, job.start, job.stop, work, sapling, job.node, sapling.frames[job.node]["depth"])
        job.kind, job.n_done, note["state"], note["n_waiting"] = DIVIDE, 0, _INNER, 0
    return column >= 0


@inline
def _weigh(room: Room, work: Work, notes: Any, pessimism: Pessimism, node: int, parent: int) -> None:
    """Fill in a new node's note, and queue it unless it is a leaf for certain."""
    sapling, note, totals = room.sapling, notes[node], room.sapling.totals[node]
    weight, errors = weigh_node(room.table, room.arena, sapling.frames[node], work.cells, totals)
    note["parent"], note["top"] = parent, notes[parent]["top"]
    note["weight"], note["errors"] = weight, estimated_errors(weight, errors, pessimism)
    note["state"], note["entropy"] = _LEAF, 0.0
    if errors > SMALL and weight >= room.settings.min_leaf - SMALL:
        note["state"], note["entropy"] = _WAITING, information(totals, totals.size, room.table.n_log_n) / weight
        if node:
            _push(notes, parent, sapling.nodes[parent]["child"], node)


@inline
def _is_purer(notes: Any, one: int, other: int) -> bool:
    entropy, rival = notes[one]["entropy"], notes[other]["entropy"]
    return bool(entropy < rival or (entropy == rival and one < other))


@inline
def _push(notes: Any, parent: int, first: int, node: int) -> None:
    place = notes[parent]["n_waiting"]
    notes[parent]["n_waiting"] = place + 1
    while place and _is_purer(notes, node, notes[first + (place - 1) // 2]["queued"]):
        notes[first + place]["queued"], place = notes[first + (place - 1) // 2]["queued"], (place - 1) // 2
    notes[first + place]["queued"] = node


@inline
def _pop(notes: Any, parent: int, first: int) -> int:
    size = notes[parent]["n_waiting"] = notes[parent]["n_waiting"] - 1
    purest, last, place, below = notes[first]["queued"], notes[first + size]["queued"], 0, 1
    while below < size:
        below += below + 1 < size and _is_purer(
            notes, notes[first + below + 1]["queued"], notes[first + below]["queued"]
        )
        if _is_purer(notes, last, notes[first + below]["queued"]):
            break
        notes[first + place]["queued"], place, below = notes[first + below]["queued"], below, 2 * below + 1
    notes[first + place]["queued"] = last
    return int(purest)


@kernel
def _move(arena: Arena, frame: np.void, start: int) -> None:
    size = frame["stop"] - frame["start"]
    for index in range(arena.lines.shape[0]):
        line, old_start = arena.lines[index], frame["start"]
        for place in range(size):
            line[start + place] = line[old_start + place]
    frame["start"], frame["stop"] = start, start + size


@kernel
def _next_node(sapling: Sapling, notes: Any, node: int) -> int:
    """The purest waiting child of the deepest open node, pruning on the way up; -1 once a subtree survives."""
    while node or notes[0]["state"] == _INNER:
        node = node if notes[node]["state"] == _INNER else notes[node]["parent"]
        first, errors = sapling.nodes[node]["child"], 0.0
        if notes[node]["n_waiting"]:
            return _pop(notes, node, first)
        children = range(first, first + sapling.nodes[node]["n_branches"])
        for child in children:
            errors += notes[child]["errors"]
        if notes[node]["errors"] > errors + ALLOWANCE + SMALL:
            break
        notes[node]["state"] = _LEAF
        for child in children:
            notes[child]["state"] = _PRUNED
    return -1


def _heaviest(notes: Any) -> int:
    """The first of the leaves that weigh most."""
    weights = np.where(notes["state"] == _LEAF, notes["weight"], -1)
    return int((weights >= weights.max() - SMALL).argmax())
