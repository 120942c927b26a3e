"""Structure search: climb by adding, removing and reversing arcs, then leave the peak by reordering the variables."""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from rulewood.learn.bayes.counting import Source
from rulewood.learn.bayes.information import relevance
from rulewood.learn.bayes.ordering import best_parents
from rulewood.learn.bayes.pairs import best_partners, pair_information
from rulewood.learn.bayes.scores import Scorer
from rulewood.runtime import progress
from rulewood.runtime.arrays import Flags, Floats, Ints, Longs
from rulewood.runtime.errors import DataError
from rulewood.runtime.kernel import kernel
from rulewood.runtime.limits import MAX_PARENTS, MAX_SEARCHED_VARIABLES
from rulewood.runtime.threads import checkpoint, parallel_map

Arc: TypeAlias = tuple[int, int]
"""A parent and its child."""

_ALL_PAIRS_UP_TO = 100
_PARTNERS = 8
_ROUNDS = 5
_STRONGEST = 6
_MOST_CANDIDATES = 10
_MOST_PATTERNS = 2**62


class Rules(NamedTuple):
    criterion: str = "bic"
    equivalent_rows: float = 1.0
    """BDeu's equivalent sample size."""
    max_parents: int | None = None
    required: Collection[Arc] = ()
    forbidden: Collection[Arc] = ()


def candidate_pairs(source: Source, max_cells: int) -> Ints:
    """Every pair of variables; or among very many variables, the pairs that are among either one's few best."""
    if len(source.n_states) > MAX_SEARCHED_VARIABLES:
        raise DataError(
            f"The table has {len(source.n_states):,} columns, over the limit of {MAX_SEARCHED_VARIABLES:,} for a "
            "search. Select fewer, or give the structure."
        )
    if len(source.n_states) <= _ALL_PAIRS_UP_TO:
        return np.column_stack(np.triu_indices(len(source.n_states), 1)).astype(np.int32)
    pairs, _, amounts = pair_information(source, np.argsort(-relevance(source), kind="stable"), max_cells)
    partners = best_partners(pairs, amounts, len(source.n_states), _PARTNERS, both_ways=True)
    return np.column_stack([np.nonzero(partners >= 0)[0], partners[partners >= 0]]).astype(np.int32)


class _Graph:
    """The graph so far. Each pair that may be joined is two candidate arcs, and the arrays have a place for each."""

    def __init__(self, scorer: Scorer, rules: Rules, pairs: Ints, sizes: Longs, max_cells: int) -> None:
        n = len(sizes)
        self.scorer, self.sizes, self.max_cells = scorer, sizes, max_cells
        self.n_jobs = scorer.n_jobs if len(scorer.rows.weights) > 5000 else 1  # Short columns hold the GIL.
        self.max_parents = MAX_PARENTS if rules.max_parents is None else rules.max_parents
        keys = np.unique(np.concatenate([pairs @ np.array([1, n]), pairs @ np.array([n, 1])]))
        self.child, self.parent = np.divmod(keys, n)
        self.mirror = np.searchsorted(keys, self.parent * n + self.child)
        self.first_arc = np.searchsorted(self.child, np.arange(n + 1))
        self.fixed = np.isin(keys, [child * n + parent for parent, child in (*rules.required, *rules.forbidden)])
        self.present = np.zeros(len(keys), np.bool_)
        self.change = np.empty(len(keys))
        """What adding the arc, or removing it if it is there, would do to the score."""
        self.alone = np.zeros(len(keys))
        """The same at the start of the search."""
        self.reaches = np.eye(n, dtype=np.bool_)
        self._changes: dict[tuple[int, bytes], Floats] = {}

    def arcs_into(self, child: int) -> slice:
        return slice(self.first_arc[child], self.first_arc[child + 1])

    def parents(self, child: int) -> list[int]:
        return self.parent[self.arcs_into(child)][self.present[self.arcs_into(child)]].tolist()

    def children(self, parent: int) -> Longs:
        arcs = self.arcs_into(parent)
        return self.parent[arcs][self.present[self.mirror[arcs]]]

    def find(self, parent: int, child: int) -> int:
        return int(self.first_arc[child] + np.searchsorted(self.parent[self.arcs_into(child)], parent))

    def add(self, arc: int) -> None:
        self.present[arc] = True
        self.reaches[self.reaches[:, self.parent[arc]].copy()] |= self.reaches[self.child[arc]]

    def remove(self, arc: int) -> None:
        self.present[arc] = False
        ancestors, below = (
            np.flatnonzero(self.reaches[:, self.parent[arc]]),
            np.flatnonzero(self.reaches[self.child[arc]]),
        )
        for variable in ancestors[np.argsort(self.reaches[ancestors].sum(axis=1))].tolist():  # Children first.
            self.reaches[variable, below] = self.reaches[self.children(variable)[:, None], below].any(axis=0)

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
            gains[extras] = self.scorer.gains_with(child, parents, others[extras])
            gains[free & present] = [
                self.scorer.gain(child, parents - {other}) for other in others[free & present].tolist()
            ]
            self._changes[key] = gains - self.scorer.gain(child, parents)
        self.change[arcs] = self._changes[key]

    def best_move(self, tie: float) -> list[int]:
        """The arcs to switch: one, two to reverse the first, or none if nothing helps."""
        arcs = self.first_arc, self.parent, self.mirror, self.present
        arc, reverses = _best_move(*arcs, self.change, self.reaches, tie)
        return [] if arc < 0 else [arc, int(self.mirror[arc])] if reverses else [arc]

    def rescore_all(self) -> None:
        parallel_map(self.rescore, range(len(self.sizes)), self.n_jobs)

    def climb(self, tie: float) -> None:
        while arcs := self.best_move(tie):
            checkpoint()
            for arc in arcs:
                (self.remove if self.present[arc] else self.add)(arc)
                self.rescore(int(self.child[arc]))

    def redraw(self, parents: list[list[int]]) -> None:
        self.present[:], self.reaches = False, np.eye(len(parents), dtype=np.bool_)
        for child, own in enumerate(parents):
            for parent in own:
                self.add(self.find(parent, child))
        self.rescore_all()

    def candidates(self, child: int) -> tuple[list[int], int]:
        """Its parents, children, mates and strongest partners, and how many of the first of them are required."""
        arcs, children = self.arcs_into(child), set(self.children(child).tolist())
        others, present, fixed = self.parent[arcs].tolist(), self.present[arcs].tolist(), self.fixed[arcs].tolist()
        alone = self.alone[arcs]
        related = {other for own in children for other in self.parents(own)}
        related.update(others[place] for place in np.argsort(-alone, kind="stable")[:_STRONGEST] if alone[place] > 0)
        ranks = sorted(
            (not (there and bound), not there, other not in children, -gain, other)
            for other, there, bound, gain in zip(others, present, fixed, alone.round(6).tolist(), strict=True)
            if there or (not bound and (other in children or other in related))
        )
        chosen: list[int] = []
        n_patterns = int(self.scorer.rows.n_states[child]) + 1
        for *_, other in ranks:
            grown = n_patterns * (int(self.scorer.rows.n_states[other]) + 1)
            if grown > _MOST_PATTERNS or len(chosen) == _MOST_CANDIDATES:
                break
            chosen, n_patterns = [*chosen, other], grown
        return chosen, sum(not rank[0] for rank in ranks)


@kernel
def _best_move(
    first_arc: Longs, parent: Longs, mirror: Longs, present: Flags, change: Floats, reaches: Flags, tie: float
) -> tuple[int, bool]:
    best, choice, reverses = 0.0, -1, False
    for child in range(first_arc.size - 1):
        for arc in range(first_arc[child], first_arc[child + 1]):
            if change[arc] > best + tie and (present[arc] or not reaches[child, parent[arc]]):
                best, choice, reverses = change[arc], arc, False
            if present[arc] and change[arc] + change[mirror[arc]] > best + tie:
                n_paths = 0
                for other in range(first_arc[child], first_arc[child + 1]):
                    n_paths += present[other] and reaches[parent[arc], parent[other]]
                if n_paths == 1:  # A second path to the child would become a cycle.
                    best, choice, reverses = change[arc] + change[mirror[arc]], arc, True
    return choice, reverses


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
    tie, everyone = 1e-10 * scorer.rows.weights.sum(), range(len(sizes))
    known: dict[tuple[int, ...], tuple[list[int], Floats]] = {}

    def total(parents: list[list[int]]) -> float:
        return sum(scorer.gain(child, own) for child, own in enumerate(parents))

    with progress.task("Searching for arcs", 0):
        graph.rescore_all()
        graph.alone = graph.change.copy()
        graph.climb(tie)
        for _ in range(_ROUNDS):
            reordered = _reordered(graph, known, tie)
            if total(reordered) <= total([graph.parents(child) for child in everyone]) + tie:
                break
            graph.redraw(reordered)
            graph.climb(tie)
    return [graph.parents(child) for child in everyone]


def _reordered(graph: _Graph, known: dict[tuple[int, ...], tuple[list[int], Floats]], tie: float) -> list[list[int]]:
    """Each variable's parents after a search over orders, in which it chooses among its neighbours in ``graph``."""

    def choices(child: int) -> tuple[list[int], Floats]:
        own, n_required = graph.candidates(child)
        if n_required > len(own):
            return [], np.array([-np.inf])
        if (key := (child, *sorted(own))) not in known:
            gains = graph.scorer.subset_gains(child, own, n_required, graph.sizes, graph.max_cells)
            gains[np.bitwise_count(np.arange(len(gains))) > graph.max_parents] = -np.inf
            known[key] = own[: len(gains).bit_length() - 1], gains
        return known[key]

    candidates, gains = zip(*parallel_map(choices, range(len(graph.sizes)), graph.n_jobs), strict=True)
    if any(own.max() == -np.inf for own in gains):  # The required arcs alone are too much to try.
        return [graph.parents(child) for child in range(len(graph.sizes))]
    return best_parents(candidates, gains, np.argsort(graph.reaches.sum(axis=0), kind="stable").tolist(), tie)
