"""Grows one tree over bins, looking at a random few columns in each node. Forests and AdaBoost use it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from rulewood.learn.ensembles.bin_trees import SUBSET_SIZE, BinTrees, find_leaves
from rulewood.learn.ensembles.draws import shuffle_part
from rulewood.learn.ensembles.group_search import FEW_ROWS, mark_seen, search_classes, search_pairs
from rulewood.learn.ensembles.histograms import (
    GROUP,
    RUN,
    SPACING,
    Cells,
    Units,
    cells_of,
    merge_shards,
    partition,
    units_for,
)
from rulewood.learn.ensembles.row_passes import (
    DIVIDE,
    ENROL,
    JOB,
    LABEL,
    OUTCOME,
    TALLY,
    Room,
    join_stretches,
    label_rows,
    passes_using,
    tally_by_class,
    tally_by_pair,
)
from rulewood.learn.ensembles.split_search import NO_GAIN, SPLIT, Record, can_split, new_searches, weight_in
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.crew import new_board, with_crew
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import checkpoint
from rulewood.table.binning import N_CUTS
from rulewood.table.dataset import Dataset

R = TypeVar("R")

_CELLS_BETWEEN_CHECKPOINTS = 20_000_000
_SEARCH_RULES = ("min_rows", "min_weight", "min_split_weight", "entropy", "guards_subsets")

_PENDING = np.dtype([(name, np.int64) for name in ("node", "start", "stop", "depth", "gradient", "mass")])
_PROGRESS = ("n_pending", "n_nodes", "n_subsets", "n_mixed", "n_drawn", "width")
_SETTINGS = ("n_columns", "max_depth", "classifies", "two_classes", "rows_for_a_thread")
_STATE = np.dtype([(name, np.int64) for name in (*_PROGRESS, "seed", *_SETTINGS)])


@dataclass(frozen=True)
class TreeRules:
    n_columns: int | None = None
    """How many to try in each node. More are tried if none of them can split it."""
    max_depth: int | None = None
    min_rows: int = 1
    min_weight: float = 0.0
    min_split_weight: float = 0.0
    entropy: bool = False
    guards_subsets: bool = False
    """Whether a node with few rows for each level of a category parts only one level from the rest."""

    def limits(self) -> dict[str, float]:
        """For ``new_searches``."""
        return {name: getattr(self, name) for name in _SEARCH_RULES}


class GrownTree(NamedTuple):
    tree: BinTrees
    gains: Floats
    """The fall in impurity that each column gave."""


class Grower:
    """Holds the working space for one tree at a time, so that a tree allocates only its result."""

    def __init__(self, data: Dataset, rules: TreeRules, n_threads: int = 1) -> None:
        self.data, self.rules, self.cells = data, rules, cells_of(data, 1)
        n_rows, n_classes = data.n_rows, data.n_classes
        self.by_class = n_classes > 2 or rules.entropy
        self._grow, self._share, self._serve = _BY_CLASS if self.by_class else _BY_PAIR
        n_columns = len(data.values)
        in_runs = len(data.usable_columns) == n_columns and (rules.n_columns or n_columns) == n_columns
        group = max(1, min(GROUP, 1024 // n_classes)) if self.by_class else RUN if in_runs else GROUP
        n_places = group * SPACING * max(2, n_classes)
        rows, spare, self.leaf_of = np.empty((3, n_rows), dtype=np.int32)
        self.room = Room(
            targets=_scaled_targets(data),
            weights=np.empty(n_rows),
            rows=rows,
            spare=spare,
            leaf_of=self.leaf_of,
            stats=np.empty(2 * n_rows, dtype=np.int64),
            columns=data.usable_columns.copy(),
            directions=np.zeros(n_columns, dtype=np.int32),
            group=group,
            histogram=np.zeros(n_places, dtype=np.int64),
            seen=np.zeros(256 * group, dtype=np.uint8),
            lanes=np.full(n_classes, -1, dtype=np.int32),
            totals=np.zeros(3 * n_classes, dtype=np.int64),
            shard_histograms=np.zeros((n_threads, n_places), dtype=np.int64),
            outcomes=np.zeros(n_threads, dtype=OUTCOME),
            job=np.zeros(1, dtype=JOB)[0],
            board=new_board(n_threads),
        )
        self.room.job["classifies"], self.room.job["by_class"] = n_classes > 0, self.by_class
        self.n_enrolled = 0
        self.pending = np.empty(n_rows + 1, dtype=_PENDING)
        test, child = np.empty((2, 2 * n_rows), dtype=np.int32)
        subsets = np.empty(n_rows * SUBSET_SIZE * self.cells.is_category.any(), dtype=np.int64)
        self.tree = BinTrees(np.zeros(1, np.int32), test, child, np.empty(2 * n_rows), subsets, np.empty((n_rows, 1)))

    def with_helpers(self, lead: Callable[[], R]) -> R:
        """Run ``lead``, with the other threads at hand for the trees that it grows. Without them, one does it all."""
        return with_crew(lead, lambda task: self._serve(self.cells, self.room, task), self.room.board)

    def grow(self, weights: Floats, seed: int) -> GrownTree:
        """Rows of weight 0 are left out. Afterwards ``leaf_of`` holds the ``child`` of each other row's leaf."""
        rules, room, n_classes = self.rules, self.room, self.data.n_classes
        units, two_classes = units_for(len(weights), weights.sum()), n_classes > 0 and not self.by_class
        units = units._replace(gradient=units.weight) if two_classes else units
        search = new_searches(1, units, **rules.limits())[0]
        n_columns, max_depth = rules.n_columns or len(room.columns), rules.max_depth or len(weights)
        settings = n_columns, max_depth, n_classes > 0, two_classes, rows_for_a_thread(n_classes)
        state = np.array([(1, 1, 0, 0, 0, 0, seed, *settings)], dtype=_STATE)[0]
        split, gains = np.zeros(1, dtype=SPLIT)[0], np.zeros(len(self.cells.n_bins))
        split["lower"], split["upper"], room.columns[:] = -np.inf, np.inf, self.data.usable_columns
        self._enrol(weights, units)
        while state["n_pending"]:
            checkpoint()
            self._grow(self.cells, room, self.pending, self.tree, gains, search, split, state)
        values = np.zeros((state["n_mixed"], max(1, n_classes)))
        if two_classes:  # The kernel has left each leaf's share of the second class.
            values[:, -1] = self.tree.values[: len(values), 0]
            values[:, 0] = 1 - values[:, -1]
        elif len(values):
            y = room.targets if n_classes else self.data.y
            _leaf_values(y, weights, self.leaf_of, n_classes > 0, np.zeros(len(values)), values)
            values /= values.sum(axis=1, keepdims=True) if n_classes else 1
        tree, size = self.tree, state["n_nodes"]
        nodes = tree.test[:size].copy(), tree.child[:size].copy(), tree.weight[:size].copy()
        subsets = tree.subsets[: state["n_subsets"] * SUBSET_SIZE].copy()
        return GrownTree(BinTrees(tree.roots, *nodes, subsets, values), gains)

    def _enrol(self, weights: Floats, units: Units) -> None:
        """Make the root of the rows that have weight."""
        room, job = self.room, self.room.job
        room.weights[:] = weights
        job["phase"], job["start"], job["stop"] = ENROL, 0, len(weights)
        job["count_bits"], job["weight_unit"], job["gradient_unit"] = units
        self._share(self.cells, room)
        self.n_enrolled = join_stretches(room.outcomes, room.rows, room.spare)
        gradient, mass = (sum(room.outcomes[name].tolist()) for name in ("gradient", "mass"))
        self.pending[0] = 0, 0, self.n_enrolled, 0, gradient, mass

    def leaves(self, tree: BinTrees, rows: Ints) -> Ints:
        """The ``child`` of the leaf that each of these rows reaches."""
        find_leaves(tree, self.cells, rows, self.room.spare[:256], self.leaf_of)
        return self.leaf_of[rows]


def rows_for_a_thread(n_classes: int) -> int:
    """The fewest that repay merging that thread's histogram, which grows with the classes."""
    return 500 * max(4, n_classes)


def _scaled_targets(data: Dataset) -> Floats:
    """Classes as floats, or numbers brought within 1 of zero."""
    if data.n_classes:
        return data.y.astype(np.float64)
    centred = data.y - data.y.mean()
    return centred / (np.abs(centred).max() or 1.0)


@inline
def _set_pending(entry: Record, node: int, start: int, stop: int, depth: int, gradient: int, mass: int) -> None:
    entry.node, entry.start, entry.stop, entry.depth = node, start, stop, depth
    entry.gradient, entry.mass = gradient, mass


@inline
def _search_pairs(
    cells: Cells, room: Room, is_marked: bool, columns: Ints, _: int, search: Record, split: Record
) -> None:
    search_pairs(cells, room.histogram, room.seen, is_marked, columns, room.directions, search, split)


@inline
def _search_classes(
    cells: Cells, room: Room, is_marked: bool, columns: Ints, width: int, search: Record, split: Record
) -> None:
    search_classes(cells, room.histogram, room.seen, is_marked, columns, width, room.totals, search, split)


@inline
def _assign_lanes(room: Room, rows: Ints) -> int:
    """Give lanes to only the classes in this node, which deep in a tree are few, and total their masses."""
    width, owners = 0, 2 * room.lanes.size  # The last third of ``totals`` says which class has each lane.
    for place in range(rows.size):
        label = room.stats[2 * rows[place]]
        lane = room.lanes[label]
        if lane < 0 or lane >= width or room.totals[owners + lane] != label:
            lane = room.lanes[label] = width
            room.totals[lane], room.totals[owners + lane] = 0, label
            width += 1
        room.totals[lane] += room.stats[2 * rows[place] + 1]
    return width


@inline
def _sole_target(targets: Floats, rows: Ints, split: Record, search: Record, state: Record) -> float:
    """The target that all of a node's rows have, or NaN."""
    if state.two_classes:  # The sums tell, with no visit to the rows.
        return 1.0 if split.gradient == split.mass >> search.count_bits else np.nan if split.gradient else 0.0
    for place in range(1, rows.size):
        if targets[rows[place]] != targets[rows[0]]:
            return np.nan
    return float(targets[rows[0]])


@inline
def _add_split(cells: Cells, node: int, split: Record, tree: BinTrees, state: Record) -> None:
    tree.test[node], tree.child[node] = split.column * N_CUTS + split.cut, state.n_nodes
    state.n_nodes += 2
    if cells.is_category[split.column]:
        for word in range(4):
            tree.subsets[state.n_subsets * SUBSET_SIZE + word] = split.right[word]
        tree.subsets[state.n_subsets * SUBSET_SIZE + 4] = split.column
        tree.test[node] = -2 - state.n_subsets
        state.n_subsets += 1


@inline
def _one_lane(room: Room, rows: Ints) -> int:
    return 1


def _kernels_using(count_lanes, tally, search_columns):  # type: ignore[no-untyped-def]
    """Kernels for each kind of histogram, so that a fit compiles only those that it needs."""
    share, serve = passes_using(tally)

    @kernel
    def grow(
        cells: Cells,
        room: Room,
        pending: Record,
        tree: BinTrees,
        gains: Floats,
        search: Record,
        split: Record,
        state: Record,
    ) -> None:
        budget, n_columns = _CELLS_BETWEEN_CHECKPOINTS, room.columns.size
        job, n_threads = room.job, room.outcomes.size
        while state.n_pending and budget > 0:
            state.n_pending -= 1
            entry = pending[state.n_pending]
            node, start, stop, depth = entry.node, entry.start, entry.stop, entry.depth
            split.gradient, split.mass, split.gain = entry.gradient, entry.mass, NO_GAIN
            rows, tree.weight[node] = room.rows[start:stop], weight_in(entry.mass, search)
            is_shared, job.start, job.stop = (
                n_threads > 1 and rows.size >= state.rows_for_a_thread * n_threads,
                start,
                stop,
            )
            target, tried = _sole_target(room.targets, rows, split, search, state), 0
            if math.isnan(target) and depth < state.max_depth and can_split(split.mass, search):
                state.width = count_lanes(room, rows)
                while tried < n_columns and (tried < state.n_columns or split.gain == NO_GAIN):
                    size = state.n_columns - tried if tried < state.n_columns else state.n_columns
                    until = min(n_columns, tried + min(size, room.group))
                    if state.n_columns < n_columns:
                        shuffle_part(room.columns, tried, until, state.seed, state.n_drawn)
                        state.n_drawn += until - tried
                    columns = room.columns[tried:until]
                    if is_shared:
                        job.phase, job.first, job.until, job.width = TALLY, tried, until, state.width
                        share(cells, room)
                        n_places = columns.size * SPACING * max(2, state.width)
                        merge_shards(room.shard_histograms, n_threads, 0, room.histogram[:n_places])
                    else:
                        tally(cells, room, rows, columns, state.width, room.histogram)
                    is_small = rows.size < FEW_ROWS * state.width
                    if is_small:
                        mark_seen(cells.by_row, cells.n_bins.size, rows, columns, room.seen)
                    search_columns(cells, room, is_small, columns, state.width, search, split)
                    tried = until
            budget -= (rows.size + 50 * state.width) * tried
            if split.gain == NO_GAIN:
                is_sure = state.classifies and not math.isnan(target)
                tree.test[node], tree.child[node] = LEAF, ~int(target) if is_sure else state.n_mixed
                tree.values[state.n_mixed, 0] = split.gradient / (split.mass >> search.count_bits)
                state.n_mixed += not is_sure
                if is_shared:
                    job.phase, job.leaf = LABEL, tree.child[node]
                    share(cells, room)
                else:
                    label_rows(rows, tree.child[node], room.leaf_of)
                continue
            if is_shared:
                job.phase, job.column = DIVIDE, split.column
                for word in range(4):
                    job.right[word] = split.right[word]
                share(cells, room)
                middle = join_stretches(room.outcomes, room.rows, room.spare)
            else:
                middle = start + partition(cells, split.column, split.right[:], rows, room.spare)
            first = state.n_nodes
            _add_split(cells, node, split, tree, state)
            gains[split.column] += split.gain
            gradient, mass = split.left_gradient, split.left_mass
            _set_pending(entry, first + 1, middle, stop, depth + 1, split.gradient - gradient, split.mass - mass)
            _set_pending(pending[state.n_pending + 1], first, start, middle, depth + 1, gradient, mass)
            state.n_pending += 2

    return grow, share, serve


_BY_PAIR = _kernels_using(_one_lane, tally_by_pair, _search_pairs)
_BY_CLASS = _kernels_using(_assign_lanes, tally_by_class, _search_classes)


@kernel
def _leaf_values(y: Floats, weights: Floats, leaf_of: Ints, classifies: bool, totals: Floats, values: Floats) -> None:
    """The weight of each class, or the mean, in each leaf that is not sure."""
    for row in range(y.size):
        if weights[row] > 0 and leaf_of[row] >= 0:
            leaf = leaf_of[row]
            if classifies:
                values[leaf, int(y[row])] += weights[row]
            else:  # A running mean is exact where all the targets are equal.
                totals[leaf] += weights[row]
                values[leaf, 0] += (y[row] - values[leaf, 0]) * (weights[row] / totals[leaf])


def columns_to_try(max_features: float | str | None, n_columns: int) -> int:
    """Resolve scikit-learn's ``max_features``: a count, a share, ``sqrt``, ``log2``, or None for all."""
    if max_features is None:
        wanted: float = n_columns
    elif isinstance(max_features, str):
        wanted = math.sqrt(n_columns) if max_features == "sqrt" else math.log2(max(1, n_columns))
    else:
        wanted = max_features if isinstance(max_features, int | np.integer) else max_features * n_columns
    return max(1, min(n_columns, int(wanted)))
