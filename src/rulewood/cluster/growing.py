"""The client's part in growing trees level by level, as RainForest and PLANET do: ask, add up, and split."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.cluster.routing import ROUTE, branch_for
from rulewood.cluster.shards import Shards, for_kernels
from rulewood.cluster.survey import Survey
from rulewood.cluster.tallying import COLUMN_MASK, Ask, Histograms, tally
from rulewood.runtime.arrays import Ints, Longs
from rulewood.runtime.kernel import kernel

PASS_BYTES = 2**26
"""About the most that one shard sends back at a time. A level with more takes several passes."""
_BYTES_ON_ONE_WORKER = 2**28
_ROWS_WORTH_A_SUBTRACTION = 2_000


def rows_for_one_worker(bytes_a_row: int) -> int:
    """The most that an in-memory learner is given. It does not depend on the workers, so neither does the model."""
    return _BYTES_ON_ONE_WORKER // (bytes_a_row + 120)


class Runs(NamedTuple):
    """Some nodes' histograms. A *run* is the bins of one column in one node."""

    keys: Longs
    sums: Longs
    starts: Longs
    """Run ``r`` has the bins from ``starts[r]`` to ``starts[r + 1]``."""
    nodes: Longs
    first_run: Longs
    """Node ``nodes[i]`` has the runs from ``first_run[i]`` to ``first_run[i + 1]``."""

    @classmethod
    def of(cls, found: Histograms) -> "Runs":
        starts = _bounds(found.keys >> 8)
        owners = found.keys[starts[:-1]] >> 32
        first_run = _bounds(owners)
        return cls(*found, starts, owners[first_run[:-1]], first_run)


def _bounds(labels: Longs) -> Longs:
    changes = np.flatnonzero(labels[1:] != labels[:-1]) + 1
    return np.concatenate([[0], changes, [len(labels)] if len(labels) else []]).astype(np.int64)


class Draft:
    """A tree being grown. A subclass searches the nodes that were waiting, splits some, and says which wait next."""

    per_node: tuple[str, ...] = ("routes", "sums", "parent", "depth")
    """The arrays that grow with the tree."""

    def __init__(self, survey: Survey, recipe: Any) -> None:
        self.survey, self.recipe, self.n_nodes = survey, recipe, 1
        self.columns = survey.usable if len(survey.usable) else np.zeros(1, np.int32)
        self.routes, self.sums = np.zeros(1, ROUTE), np.zeros((1, recipe.width), np.int64)
        self.parent, self.depth = np.zeros(1, np.int32), np.zeros(1, np.int32)
        self.waiting: NDArray[Any] = np.zeros(1, np.int32)
        self.handed_over, self.most_rows_handed_over = self.waiting[:0], 0
        self.subtrees: dict[int, Any] = {}
        """What workers grew below the nodes that were handed over."""
        self.room_to_keep = PASS_BYTES
        self._asked = self.waiting
        self._kept: dict[int, Histograms] = {}
        self._derived: list[tuple[int, int, Histograms]] = []

    def search(self, nodes: Ints, runs: Runs) -> None:
        raise NotImplementedError

    def subtree_grower(self) -> Callable[[Any, int, int], Any]:
        """For a worker: from a node's rows, its number and its depth, to its subtree."""
        raise NotImplementedError

    def hand_over_if_deep(self, max_depth: float, n_branches: int, bytes_a_cell: int) -> None:
        """A tree is deep if its last level's histograms could outweigh both the table and one pass."""
        n_rows, n_columns = self.survey.n_rows, len(self.survey.schema.columns)
        a_node = int(self.n_tried(self.waiting)[0]) * 256 * 8 * (1 + self.recipe.width)
        if max_depth * math.log(n_branches) > math.log(max(PASS_BYTES, n_rows * (n_columns + 16)) / a_node):
            self.most_rows_handed_over = rows_for_one_worker(bytes_a_cell * n_columns)
        if n_rows <= self.most_rows_handed_over:
            self.handed_over, self.waiting = self.waiting, self.handed_over

    def wait_for(self, nodes: Ints) -> None:
        """These may be split: from their histograms, or else on a worker."""
        is_small = self.size(nodes) < self.most_rows_handed_over
        self.waiting = np.append(self.waiting, nodes[~is_small])
        self.handed_over = np.append(self.handed_over, nodes[is_small])

    def n_tried(self, nodes: Ints) -> Ints:
        return np.full(len(nodes), len(self.columns), np.int32)

    def tried(self, nodes: Ints) -> tuple[Ints, Ints]:
        """A list of columns, and where each node's own begin in it."""
        return self.columns, np.zeros(len(nodes), np.int32)

    @property
    def subtracts(self) -> bool:
        """Whether every node is tallied in all columns, so that one of two siblings need not be tallied at all."""
        return True

    def mass(self, nodes: Any) -> Longs:
        return self.sums[nodes].sum(axis=-1) if self.recipe.by_class else self.sums[nodes, 1]

    def size(self, nodes: Any) -> NDArray[Any]:
        """The rows in some nodes, or where they are not counted, their weight."""
        units, mass = self.recipe.units, self.mass(nodes)
        return mass & (1 << units.count_bits) - 1 if units.count_bits else mass * units.weight

    def ask(self, room: int) -> tuple[Ask, int]:
        """For as many of the waiting nodes as fit in ``room`` bytes, and at least one. Also returns their size."""
        costs = np.cumsum(self.n_tried(self.waiting).astype(np.int64) * 256 * 8 * (1 + self.recipe.width))
        n_asked = max(1, int(np.searchsorted(costs, room)))
        self._asked, self.waiting = self.waiting[:n_asked].astype(np.int32), self.waiting[n_asked:]
        self._derived, nodes = [], np.sort(self._asked)
        parents = sorted(self._kept.keys() & self.parent[nodes[nodes > 0]].tolist()) if self._kept else []
        firsts = self.routes["child"][parents]
        is_larger = self.size(firsts) > self.size(firsts + 1)
        for parent, small, large in zip(
            parents, (firsts + is_larger).tolist(), (firsts + ~is_larger).tolist(), strict=True
        ):
            whole = self._kept.pop(parent)
            if large in self._asked and self.routes["n_branches"][parent] <= 2:
                self._derived.append((small, large, whole))
        if self._derived:
            smalls, larges, _ = zip(*self._derived, strict=True)
            nodes = np.setdiff1d(np.union1d(nodes, smalls), larges).astype(np.int32)
        columns, first_column = self.tried(nodes)
        ask = Ask(self.recipe, self.routes[: self.n_nodes], nodes, first_column, self.n_tried(nodes), columns)
        return ask, int(costs[n_asked - 1]) + ask.routes.nbytes

    def absorb(self, found: Histograms) -> None:
        found, parts, unwanted = for_kernels(found), [], []
        for small, large, whole in self._derived:
            parts.append(Histograms(np.empty_like(whole.keys), np.empty_like(whole.sums)))
            _subtract(whole, _of_node(found, small), large, parts[-1])
            unwanted += [] if small in self._asked else [small]
        if unwanted:
            wanted = ~np.isin(found.keys >> 32, unwanted)
            found = Histograms(found.keys[wanted], found.sums[wanted])
        found = Histograms(*map(np.concatenate, zip(found, *parts, strict=True))) if parts else found
        runs = Runs.of(found)
        if self.n_nodes == 1 and len(runs.nodes):
            self.sums[0] = found.sums[: runs.starts[1]].sum(axis=0)
        self.search(self._asked, runs)
        if self.subtracts:
            self._keep(found, runs)

    def may_split(self, nodes: Longs) -> NDArray[Any]:
        return self.routes["child"][nodes] != 0

    def _keep(self, found: Histograms, runs: Runs) -> None:
        room = self.room_to_keep - sum(kept.sums.nbytes for kept in self._kept.values())
        worth = self.may_split(runs.nodes) & (self.size(runs.nodes) >= _ROWS_WORTH_A_SUBTRACTION)
        for place in np.flatnonzero(worth).tolist():
            own = found.part(*runs.starts[runs.first_run[place : place + 2]])
            if (room := room - own.sums.nbytes) < 0:
                return
            self._kept[int(runs.nodes[place])] = own

    def add_children(self, nodes: NDArray[Any]) -> Ints:
        """Give these nodes, whose routes have their tests, their children."""
        widths = self.routes["n_branches"][nodes].clip(2)
        children = np.arange(self.n_nodes, self.n_nodes + widths.sum(), dtype=np.int32)
        self.routes["child"][nodes] = self.n_nodes + np.cumsum(widths) - widths
        self.n_nodes += len(children)
        for name in self.per_node if self.n_nodes > len(self.routes) else ():
            array = getattr(self, name)
            setattr(self, name, np.zeros((2 * self.n_nodes, *array.shape[1:]), array.dtype))
            getattr(self, name)[: len(array)] = array
        self.parent[children] = np.repeat(nodes, widths)
        self.depth[children] = self.depth[self.parent[children]] + 1
        return children

    def total_children(self, runs: Runs) -> None:
        _total_children(runs, self.routes, self.sums)

    def class_weights(self, sums: Longs) -> NDArray[Any]:
        """From sums in either kind of histogram."""
        units = self.recipe.units
        if self.recipe.by_class:
            return (sums >> units.count_bits) * units.weight
        return np.column_stack([(sums[:, 1] >> units.count_bits) - sums[:, 0], sums[:, 0]]) * units.weight


def _of_node(found: Histograms, node: int) -> Histograms:
    return found.part(*np.searchsorted(found.keys, [node << 32, node + 1 << 32]))


@kernel
def _subtract(whole: Histograms, part: Histograms, node: int, out: Histograms) -> None:
    """One node's histogram as its parent's less its sibling's, whose bins are all among the parent's."""
    place = 0
    for cell in range(whole.keys.size):
        key = whole.keys[cell] & 2**32 - 1
        is_shared = place < part.keys.size and part.keys[place] & 2**32 - 1 == key
        for lane in range(out.sums.shape[1]):
            out.sums[cell, lane] = whole.sums[cell, lane] - (part.sums[place, lane] if is_shared else 0)
        out.keys[cell], place = node << 32 | key, place + is_shared


@kernel
def _total_children(runs: Runs, routes: Any, sums: Longs) -> None:
    for run in range(runs.starts.size - 1):
        key = runs.keys[runs.starts[run]]
        route = routes[key >> 32]
        if route.child and route.column == key >> 8 & COLUMN_MASK:
            for cell in range(runs.starts[run], runs.starts[run + 1]):
                child = route.child + branch_for(route, runs.keys[cell] & 255)
                for lane in range(sums.shape[1]):
                    sums[child, lane] += runs.sums[cell, lane]


def grow_level(shards: Shards, drafts: Sequence[Draft], states: Sequence[Any] | None = None) -> bool:
    """One pass over the rows, for as many waiting nodes as fit. False if none was waiting."""
    asks, room = {}, PASS_BYTES
    for draft in drafts:
        draft.room_to_keep = 2 * PASS_BYTES // len(drafts)
        if len(draft.waiting) and room > 0:
            asks[draft], size = draft.ask(room)
            room -= size
    if asks:
        for draft, found in zip(asks, shards.total(partial(tally, list(asks.values())), states).items, strict=True):
            draft.absorb(found)
    return bool(asks)


def grow(shards: Shards, drafts: Sequence[Draft], states: Sequence[Any] | None = None) -> None:
    while grow_level(shards, drafts, states):
        pass
