"""PART: E. Frank and I. Witten, "Generating accurate rule sets without global optimization", 1998.

Each rule is the heaviest leaf of a C4.5 tree that is grown only as far as its first subtree that survives pruning.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulewood.learn.result import Learned
from rulewood.learn.rules.covering import Found, cover, trimmed
from rulewood.learn.rules.finish import counted_rules, with_importances, with_way_to_majority
from rulewood.learn.rules.row_sets import RowSets, holds_row, n_rows_in
from rulewood.learn.trees.gain_splits import SMALL, choose_by_gain
from rulewood.learn.trees.partition import split_node, take_spread_rows
from rulewood.learn.trees.pessimistic import ALLOWANCE, Pessimism, estimated_errors
from rulewood.learn.trees.quinlan import c45_settings
from rulewood.learn.trees.scans import information
from rulewood.learn.trees.state import (
    FRAME,
    N_FRAMES,
    N_NODES,
    NODE,
    ROW,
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
from rulewood.models.condition import Condition
from rulewood.runtime.arrays import Floats, Longs, Words
from rulewood.runtime.kernel import kernel
from rulewood.table.cuts import MIDPOINT, cut_between
from rulewood.table.dataset import Dataset

_WAITING, _LEAF, _INNER, _PRUNED = range(4)
_OUT_OF_NODES, _OUT_OF_ARENA = -1, -2
# Beside each node. The arena is free from ``top``; ``errors`` is the estimate for the node as a leaf.
_NOTE = np.dtype(
    [(name, "i8") for name in ("state", "parent", "top")] + [(name, "f8") for name in ("weight", "entropy", "errors")]
)


class PartSettings(NamedTuple):
    confidence: float = 0.25
    min_leaf: float = 2
    max_rules: int | None = None
    max_conditions: int | None = None


def learn_part(data: Dataset, settings: PartSettings, n_jobs: int | None) -> Learned:
    sets = RowSets(data)
    found = cover(sets.everything, _PartialTrees(sets, settings, n_jobs).find)
    rules = trimmed(sets, [step.rule for step in found], settings.max_rules)
    return with_importances(with_way_to_majority(counted_rules(data, rules, n_jobs), data), data)


class _PartialTrees:
    def __init__(self, sets: RowSets, settings: PartSettings, n_jobs: int | None) -> None:
        data, self.sets = sets.data, sets
        self.settings = c45_settings(settings.max_conditions, settings.min_leaf)
        self.pessimism = Pessimism.at(settings.confidence)
        self.table = new_table(data, data.weights.sum(), self.settings.criterion)
        self.work = new_work(self.table)
        self.source, self.n_rows = new_arena(data, data.weights, 1, n_jobs), data.n_rows
        self._resize_arena(data.n_rows + 1)
        self._resize_sapling(256)

    def find(self, waiting: Words) -> Found | None:
        while True:
            _refill(self.source, self.n_rows, waiting, self.sets.data.weights, self.work.move, self.arena)
            self.n_rows = n_rows_in(waiting)
            grower = self.table, self.settings, self.arena, self.work, self.sapling
            leaf = _grow_partly(*grower, self.notes, self.pessimism, self.n_rows)
            if leaf == _OUT_OF_NODES:
                self._resize_sapling(2 * len(self.notes) + len(self.work.cursor))
            elif leaf == _OUT_OF_ARENA:
                self._resize_arena(len(self.arena.weights) * 3 // 2 + self.n_rows)
            else:
                break
        path: list[int] = []
        while leaf:
            path.insert(0, leaf)
            leaf = self.notes["parent"][leaf]
        return self._rule(path, waiting) if path else None

    def _rule(self, path: list[int], waiting: Words) -> Found:
        """The tree spreads a missing value over the branches, but a rule must take it or leave it.

        A condition takes it if the rule is mostly right about such rows, or without any, if most went its way.
        """
        rule = [self._condition(node) for node in path]
        rows, positive = self.sets.matching(rule, waiting), self.sets.classes[self.sapling.totals[path[-1]].argmax()]
        for place, condition in enumerate(rule):
            if condition.or_missing:
                gaps = rows & self.sets.missing(condition.column)
                right, wrong = self.sets.weigh(gaps, positive)
                if not (right > wrong if right + wrong else self.sapling.frames["share"][path[place]] > 0.5):
                    rule[place], rows = replace(condition, or_missing=False), rows & ~gaps
        return Found(tuple(rule), rows)

    def _condition(self, node: int) -> Condition:
        parent = self.sapling.nodes[self.notes["parent"][node]]
        column, branch, frame = int(parent["column"]), int(node - parent["child"]), self.sapling.frames[node]
        or_missing = bool(frame["spread_stop"] > frame["spread_start"])
        if self.table.n_levels[column]:
            return Condition(column, levels=(branch,), or_missing=or_missing)
        cut = cut_between(parent["low"], parent["high"], MIDPOINT)
        return Condition(column, cut if branch else None, None if branch else cut, or_missing=or_missing)

    def _resize_arena(self, size: int) -> None:
        self.arena = Arena(np.empty((len(self.source.lines), size), np.int64), np.empty(size))

    def _resize_sapling(self, size: int) -> None:
        totals, used = np.empty((size, self.table.n_classes)), np.zeros(3, np.int64)
        self.sapling = Sapling(np.zeros(size, NODE), totals, np.empty(0, np.int32), np.zeros(size, FRAME), used)
        self.notes = np.zeros(size, _NOTE)


@kernel
def _refill(source: Arena, n_rows: int, waiting: Words, weights: Floats, new_row: Longs, arena: Arena) -> None:
    """Close up the source's lines over the rows still waiting, and copy them, since growing a tree reorders them."""
    last, size = source.lines.shape[0] - 1, 0
    rows = source.lines[last]
    for place in range(n_rows):
        row = rows[size] = rows[place]
        waits = holds_row(waiting, row)
        new_row[place] = size if waits else -1
        size += waits
    for place in range(size):
        arena.lines[last, place], arena.weights[place] = rows[place], weights[rows[place]]
    for index in range(last):
        line, copy, size = source.lines[index], arena.lines[index], 0
        for place in range(n_rows):
            row = new_row[line[place] & ROW]
            line[size] = line[place] & ~ROW | row
            size += row >= 0
        for place in range(size):
            copy[place] = line[place]


@kernel
def _grow_partly(
    table: Table,
    settings: Settings,
    arena: Arena,
    work: Work,
    sapling: Sapling,
    notes: np.ndarray,
    pessimism: Pessimism,
    n_rows: int,
) -> int:
    """Return the heaviest leaf. Frames are never unstacked here, so each node's frame has the node's own number."""
    sapling.used[N_NODES] = sapling.used[N_FRAMES] = 1
    sapling.nodes[0]["column"], sapling.frames[0]["stop"], sapling.frames[0]["depth"] = -1, n_rows, 0
    node, notes[0]["top"] = 0, n_rows
    _weigh(table, settings, arena, work, sapling, notes, pessimism, 0)
    while node >= 0:
        frame, note = sapling.frames[node], notes[node]
        n_spread = frame["spread_stop"] - frame["spread_start"]
        if sapling.used[N_NODES] + work.cursor.size > notes.size:
            return _OUT_OF_NODES
        if n_spread and note["top"] + frame["stop"] - frame["start"] + n_spread > arena.weights.size:
            return _OUT_OF_ARENA
        start, stop, note["state"] = frame["start"], frame["stop"], _LEAF
        if note["entropy"] > 0 and note["weight"] >= settings.min_split - SMALL and frame["depth"] < settings.max_depth:
            weigh_node(table, arena, frame, work.cells, sapling.totals[node])
            if n_spread:  # Taking them in place would overwrite a sibling that is still waiting.
                _move(arena, frame, note["top"])
                start = frame["start"]
                stop = note["top"] = take_spread_rows(arena.lines, frame)
            choose_by_gain(table, settings, arena, start, stop, work, sapling, node)
        if sapling.nodes[node]["column"] >= 0:
            split_node(table, arena, start, stop, work, sapling, node, frame["depth"])
            note["state"] = _INNER
            for child in range(sapling.nodes[node]["child"], sapling.used[N_NODES]):
                notes[child]["parent"], notes[child]["top"] = node, note["top"]
                _weigh(table, settings, arena, work, sapling, notes, pessimism, child)
        node = _next_node(sapling, notes, node)
    best = -1
    for node in range(sapling.used[N_NODES]):
        if notes[node]["state"] == _LEAF and (best < 0 or notes[node]["weight"] > notes[best]["weight"] + SMALL):
            best = node
    return best


@kernel
def _weigh(
    table: Table,
    settings: Settings,
    arena: Arena,
    work: Work,
    sapling: Sapling,
    notes: np.ndarray,
    pessimism: Pessimism,
    node: int,
) -> None:
    note, totals = notes[node], sapling.totals[node]
    weight, errors = weigh_node(table, arena, sapling.frames[node], work.cells, totals)
    note["weight"], note["errors"] = weight, estimated_errors(weight, errors, pessimism)
    is_leaf = errors <= SMALL or weight < settings.min_leaf - SMALL
    note["state"] = _LEAF if is_leaf else _WAITING
    note["entropy"] = 0.0 if is_leaf else information(totals, totals.size, table.n_log_n) / weight


@kernel
def _move(arena: Arena, frame: np.void, start: int) -> None:
    size = frame["stop"] - frame["start"]
    for index in range(arena.lines.shape[0]):
        line, old_start = arena.lines[index], frame["start"]
        for place in range(size):
            line[start + place] = line[old_start + place]
    frame["start"], frame["stop"] = start, start + size


@kernel
def _next_node(sapling: Sapling, notes: np.ndarray, node: int) -> int:
    """The purest waiting child of the deepest open node, pruning on the way up; -1 once a subtree survives."""
    while node or notes[0]["state"] == _INNER:
        node = node if notes[node]["state"] == _INNER else notes[node]["parent"]
        first, purest, least, errors = sapling.nodes[node]["child"], -1, math.inf, 0.0
        for child in range(first, first + sapling.nodes[node]["n_branches"]):
            errors += notes[child]["errors"]
            if notes[child]["state"] == _WAITING and notes[child]["entropy"] < least:
                purest, least = child, notes[child]["entropy"]
        if purest >= 0 or notes[node]["errors"] > errors + ALLOWANCE + SMALL:
            return purest
        notes[node]["state"] = _LEAF
        for child in range(first, first + sapling.nodes[node]["n_branches"]):
            notes[child]["state"] = _PRUNED
    return -1
