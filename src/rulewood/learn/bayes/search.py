"""Structure search: add, remove and reverse arcs to raise BIC or BDeu, with a tabu list to get past local peaks."""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from rulewood.learn.bayes.counting import Rows, Source
from rulewood.learn.bayes.information import log_rising, n_log_n, pair_information, relevance
from rulewood.models.inference import NONE, find_cells, strides_and_starts
from rulewood.runtime import progress
from rulewood.runtime.arrays import Flags, Floats, Ints, Longs
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.limits import MAX_PARENTS
from rulewood.runtime.threads import checkpoint, parallel_ranges

Arc: TypeAlias = tuple[int, int]
"""A parent and its child."""

_ALL_PAIRS_UP_TO = 100
_PARTNERS = 8
_PATIENCE = 60
_TENURE = 20


class Rules(NamedTuple):
    criterion: str = "bic"
    equivalent_rows: float = 1.0
    """BDeu's equivalent sample size."""
    max_parents: int | None = None
    required: Collection[Arc] = ()
    forbidden: Collection[Arc] = ()


class Scorer:
    """A family's gain: its score, less the score of its child alone, on the rows where the whole family is known."""

    def __init__(self, rows: Rows, rules: Rules, n_jobs: int | None) -> None:
        self.rows, self.n_jobs = rows, n_jobs
        self._prior = float(rules.equivalent_rows) if rules.criterion == "bdeu" else 0.0
        self._known: dict[tuple[int, frozenset[int]], float] = {}

    def gain(self, child: int, parents: Iterable[int]) -> float:
        key = child, frozenset(parents)
        if key not in self._known:
            self._known[key] = float(self.gains_with(child, key[1], np.array([NONE], np.int32))[0]) if key[1] else 0.0
        return self._known[key]

    def gains_with(self, child: int, parents: Iterable[int], extras: Ints) -> Floats:
        """The gain with each one of ``extras`` as a further parent."""
        rows, family = self.rows, np.array([[child, *sorted(parents)]], np.int32)
        stride, (_, size) = strides_and_starts(rows.n_states, family)
        where, gains = np.empty(len(rows.weights), np.int64), np.empty(len(extras))
        find_cells(rows.states, family[0], stride[0], 0, 0, len(where), where)
        n_child, most = int(rows.n_states[child]), int(size * rows.n_states[extras].max(initial=1, where=extras >= 0))

        def work(start: int, stop: int) -> None:
            room = np.empty(most), np.empty(n_child)
            _fill_gains(rows, where, size, extras[start:stop], self._prior, *room, gains[start:stop])

        parallel_ranges(work, len(extras), 1_000_000 // (len(where) + most), self.n_jobs)
        return gains


@kernel
def _fill_gains(
    rows: Rows, where: Longs, size: int, extras: Ints, prior: float, counts: Floats, margin: Floats, out: Floats
) -> None:
    weights = rows.weights
    for place in range(extras.size):
        extra = extras[place]
        n_cells, step = (size, 0) if extra == NONE else (size * rows.n_states[extra], size)
        column = rows.states[max(0, extra)]
        for cell in range(n_cells):
            counts[cell] = 0.0
        for row in range(where.size):
            cell = where[row] + column[row] * step  # Negative if anything is missing.
            if cell >= 0:
                counts[cell] += weights[row]
        for state in range(margin.size):
            margin[state] = 0.0
        for first in range(0, n_cells, margin.size):
            for state in range(margin.size):
                margin[state] += counts[first + state]
        out[place] = _score(counts, n_cells, margin.size, prior) - _score(margin, margin.size, margin.size, prior)


@inline
def _score(counts: Floats, n_cells: int, n_states: int, prior: float) -> float:
    """BDeu with ``prior`` rows, or BIC if that is 0."""
    score, n_rows, n_settings = 0.0, 0.0, n_cells // n_states
    for first in range(0, n_cells, n_states):
        whole = 0.0
        for cell in range(first, first + n_states):
            score += log_rising(prior / n_cells, counts[cell]) if prior else n_log_n(counts[cell])
            whole += counts[cell]
        score -= log_rising(prior / n_settings, whole) if prior else n_log_n(whole)
        n_rows += whole
    return score if prior else score - math.log(max(2.0, n_rows)) / 2 * n_settings * (n_states - 1)


def candidate_pairs(source: Source, max_cells: int) -> Ints:
    """Every pair of variables; or among very many variables, the pairs that are among either one's few best."""
    if len(source.n_states) <= _ALL_PAIRS_UP_TO:
        return np.column_stack(np.triu_indices(len(source.n_states), 1)).astype(np.int32)
    pairs, _, amounts = pair_information(source, np.argsort(-relevance(source), kind="stable"), max_cells)
    both = np.vstack([pairs, pairs[:, ::-1]])
    both = both[np.lexsort((-np.tile(amounts, 2), both[:, 0]))]
    return both[np.arange(len(both)) - np.searchsorted(both[:, 0], both[:, 0]) < _PARTNERS]


class _Graph:
    """The graph so far. Each pair that may be joined is two candidate arcs, and the arrays have a place for each."""

    def __init__(self, scorer: Scorer, rules: Rules, pairs: Ints, sizes: Longs, max_cells: int) -> None:
        n = len(sizes)
        self.scorer, self.sizes, self.max_cells = scorer, sizes, max_cells
        self.max_parents = MAX_PARENTS if rules.max_parents is None else rules.max_parents
        keys = np.unique(np.concatenate([pairs @ np.array([1, n]), pairs @ np.array([n, 1])]))
        self.child, self.parent = np.divmod(keys, n)
        self.mirror = np.searchsorted(keys, self.parent * n + self.child)
        self.first_arc = np.searchsorted(self.child, np.arange(n + 1))
        self.fixed = np.isin(keys, [child * n + parent for parent, child in (*rules.required, *rules.forbidden)])
        self.present = np.zeros(len(keys), np.bool_)
        self.change = np.empty(len(keys))
        """What adding the arc, or removing it if it is there, would do to the score."""
        self.reaches = np.eye(n, dtype=np.bool_)
        self._changes: dict[tuple[int, bytes], Floats] = {}

    def arcs_into(self, child: int) -> slice:
        return slice(self.first_arc[child], self.first_arc[child + 1])

    def parents(self, child: int) -> list[int]:
        return self.parent[self.arcs_into(child)][self.present[self.arcs_into(child)]].tolist()

    def find(self, parent: int, child: int) -> int:
        return int(self.first_arc[child] + np.searchsorted(self.parent[self.arcs_into(child)], parent))

    def add(self, arc: int) -> None:
        self.present[arc] = True
        self.reaches[self.reaches[:, self.parent[arc]].copy()] |= self.reaches[self.child[arc]]

    def remove(self, arc: int) -> None:
        self.present[arc] = False
        ancestors = np.flatnonzero(self.reaches[:, self.parent[arc]])
        for variable in ancestors[np.argsort(self.reaches[ancestors].sum(axis=1))].tolist():  # Children first.
            arcs = self.arcs_into(variable)
            self.reaches[variable] = self.reaches[self.parent[arcs][self.present[self.mirror[arcs]]]].any(axis=0)
            self.reaches[variable, variable] = True

    def rescore(self, child: int) -> None:
        arcs = self.arcs_into(child)
        others, present, free = self.parent[arcs], self.present[arcs], ~self.fixed[arcs]
        key = child, present.tobytes()
        if key not in self._changes:
            parents, gains = set(others[present].tolist()), np.full(len(others), -np.inf)
            size = math.prod(self.sizes[[child, *parents]].tolist())
            extras = (
                free & ~present & (self.sizes[others] <= self.max_cells // size) & (len(parents) < self.max_parents)
            )
            gains[extras] = self.scorer.gains_with(child, parents, others[extras].astype(np.int32))
            gains[free & present] = [
                self.scorer.gain(child, parents - {other}) for other in others[free & present].tolist()
            ]
            self._changes[key] = gains - self.scorer.gain(child, parents)
        self.change[arcs] = self._changes[key]

    def best_move(self, barred: Flags, tie: float) -> tuple[float, list[int]]:
        """The change in score, and the arcs to switch: one, or two to reverse the first."""
        closes_cycle = self.reaches[self.child, self.parent] & ~self.present
        single = np.where(barred | closes_cycle, -np.inf, self.change)
        there = np.flatnonzero(self.present & ~barred)
        changes = np.concatenate([single, self.change[there] + self.change[self.mirror[there]]])
        while (best := changes.max(initial=-np.inf)) > -np.inf:
            move = int(np.argmax(changes >= best - tie))
            if move < len(single):
                return changes[move], [move]
            arc = int(there[move - len(single)])
            if np.count_nonzero(self.reaches[self.parent[arc], self.parents(self.child[arc])]) == 1:  # No other path.
                return changes[move], [arc, int(self.mirror[arc])]
            changes[move] = -np.inf
        return -np.inf, []


def search(
    scorer: Scorer, rules: Rules, pairs: Ints, sizes: Longs, max_cells: int, start: Iterable[Arc] = ()
) -> list[list[int]]:
    """Each variable's parents. Only ``pairs`` are joined, and no family's ``sizes`` multiply to over ``max_cells``.

    The search sets out from the required arcs, which must form no cycle, and those of ``start`` that the rules allow.
    """
    start = list(start)
    pairs = np.vstack([pairs, np.array([*rules.required, *start], np.int32).reshape(-1, 2)])
    graph = _Graph(scorer, rules, pairs, sizes, max_cells)
    for parent, child in rules.required:
        graph.add(graph.find(parent, child))
    for parent, child in start:
        arc = graph.find(parent, child)
        if not (graph.fixed[arc] or graph.reaches[child, parent]) and len(graph.parents(child)) < graph.max_parents:
            graph.add(arc)
    with progress.task("Searching for arcs", 0):
        for child in range(len(sizes)):
            graph.rescore(child)
        graph.present = _climb(graph, tie=1e-10 * scorer.rows.weights.sum())
    return [graph.parents(child) for child in range(len(sizes))]


def _climb(graph: _Graph, tie: float) -> Flags:
    """Take the best move until none helps. Then go on without undoing recent moves, while that finds better."""
    best, behind, n_idle = graph.present.copy(), 0.0, 0
    touched, turn = np.full(len(best), -_TENURE), 0
    while n_idle < min(_PATIENCE, len(best)):
        checkpoint()
        change, arcs = graph.best_move(np.zeros(len(best), np.bool_), tie)
        if change <= behind + tie:
            change, arcs = graph.best_move(touched > turn - _TENURE, tie)
        if not arcs:
            break
        turn += 1
        for arc in arcs:
            (graph.remove if graph.present[arc] else graph.add)(arc)
            graph.rescore(int(graph.child[arc]))
        behind, n_idle = behind - change, n_idle + 1
        if change <= tie:
            touched[[arcs[0], graph.mirror[arcs[0]]]] = turn
        if behind < -tie:
            best, behind, n_idle = graph.present.copy(), 0.0, 0
    return best
