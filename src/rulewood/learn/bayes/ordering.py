"""Search over orders of the variables (Teyssier and Koller, 2005), by annealed moves of one variable at a time.

Under an order, each variable takes its best set of earlier candidates, so one move can turn and redraw many arcs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulewood.runtime.arrays import Floats, Longs
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import checkpoint

_SWEEPS = 40
_CYCLES = 6
_MOST_MOVES = 2**16
_COOLING = np.append(np.geomspace(0.5, 1e-3, _SWEEPS - 4), np.zeros(4))
"""Each sweep's slack, as a share of a typical variable's gain."""


class _Choices(NamedTuple):
    """Two variables are neighbours if either is a candidate of the other. Only passing a neighbour changes a gain."""

    first_link: Longs
    links: Longs
    """For each variable's neighbours: the neighbour, its bit in the variable's masks, and the variable's bit in its."""
    first: Longs
    best: Floats
    """At ``first[child] + mask``: the best gain from any subset of the mask."""

    @classmethod
    def of(cls, candidates: Sequence[Sequence[int]], gains: Sequence[Floats]) -> "_Choices":
        bits = {(child, other): 1 << place for child, own in enumerate(candidates) for place, other in enumerate(own)}
        pairs = sorted({*bits, *((other, child) for child, other in bits)})
        links = np.array([(b, bits.get((a, b), 0), bits.get((b, a), 0)) for a, b in pairs], np.int64).reshape(-1, 3)
        first_link = np.searchsorted([child for child, _ in pairs], np.arange(len(gains) + 1))
        choices = cls(first_link, links, np.cumsum([0, *map(len, gains)]), np.concatenate(gains))
        _spread_best(choices.first, choices.best)
        return choices

    def total(self, masks: Longs) -> float:
        return self.best[self.first[:-1] + masks].sum()


def best_parents(
    candidates: Sequence[Sequence[int]], gains: Sequence[Floats], order: Sequence[int], tie: float
) -> list[list[int]]:
    """Parents that form no cycle and add up to a high gain. ``gains[child][mask]`` must allow ``order``."""
    n, choices, rng = len(order), _Choices.of(candidates, gains), np.random.default_rng(0)
    places = np.argsort(order).astype(np.float64)
    owner, (other, bit, _) = np.repeat(np.arange(n), np.diff(choices.first_link)), choices.links.T
    masks = np.bincount(owner, bit * (places[other] < places[owner]), n).astype(np.int64)
    typical, changes = max(0.0, choices.best[choices.first[1:] - 1].mean()), np.empty(n + 1)
    for cycle in range(max(1, min(_CYCLES, _MOST_MOVES // (_SWEEPS * n)))):
        new_places, new_masks = places.copy(), masks.copy()
        for slack in (typical * _COOLING / 4 ** (cycle % 3) + tie).tolist():
            checkpoint()
            _sweep(choices, new_places, new_masks, slack, rng.uniform(0.001, 0.999, n), changes)
            new_places[new_places.argsort(kind="stable")] = np.arange(n)
        if choices.total(new_masks) > choices.total(masks) + tie:
            places, masks = new_places, new_masks
    parents = []
    for own, scores, mask in zip(candidates, gains, masks.tolist(), strict=True):
        allowed = np.where(np.arange(len(scores)) & ~mask, -np.inf, scores)
        chosen = int(np.argmax(allowed >= allowed.max() - tie))
        parents.append([parent for place, parent in enumerate(own) if chosen >> place & 1])
    return parents


@kernel
def _spread_best(first: Longs, best: Floats) -> None:
    for child in range(first.size - 1):
        for mask in range(1, first[child + 1] - first[child]):
            rest = mask
            while rest:
                best[first[child] + mask] = max(best[first[child] + mask], best[first[child] + (mask ^ (rest & -rest))])
                rest &= rest - 1


@kernel
def _sweep(choices: _Choices, places: Floats, masks: Longs, slack: float, draws: Floats, changes: Floats) -> None:
    """Move each variable in turn to a random one of the places that are within ``slack`` of its best."""
    for variable in range(places.size):
        links = choices.links[choices.first_link[variable] : choices.first_link[variable + 1]]
        _sort_links(links, places)
        least = _fill_changes(choices, links, places, masks, variable, changes) - slack
        room = 0.0
        for gap in range(len(links) + 1):
            room += (_edge(links, places, gap) - _edge(links, places, gap - 1)) * (changes[gap] >= least)
        left, goal = draws[variable] * room, places[variable]
        for gap in range(len(links) + 1):
            low, high = _edge(links, places, gap - 1), _edge(links, places, gap)
            if changes[gap] >= least:
                goal = low + left if low < low + left < high else goal
                left -= high - low
        for link in range(len(links)):
            other = links[link, 0]
            if (places[other] < goal) != (places[other] < places[variable]):
                masks[variable] ^= links[link, 1]
                masks[other] ^= links[link, 2]
        places[variable] = goal


@inline
def _edge(links: Longs, places: Floats, link: int) -> float:
    """A neighbour's place, or past the first or the last neighbour the end of all places."""
    return -1.0 if link < 0 else places[links[link, 0]] if link < len(links) else float(places.size)


@inline
def _sort_links(links: Longs, places: Floats) -> None:
    for link in range(1, len(links)):
        while link and places[links[link - 1, 0]] > places[links[link, 0]]:
            for field in range(3):
                links[link - 1, field], links[link, field] = links[link, field], links[link - 1, field]
            link -= 1


@inline
def _fill_changes(
    choices: _Choices, links: Longs, places: Floats, masks: Longs, variable: int, changes: Floats
) -> float:
    """The total gain, less a constant, with the variable in each gap between its neighbours. Returns the best."""
    best, first, own = choices.best, choices.first, 0
    while own < len(links) and places[links[own, 0]] < places[variable]:
        own += 1
    top = changes[own] = best[first[variable] + masks[variable]]
    for step in range(-1, 2, 2):  # Outwards, since past a required arc every gain is minus infinity.
        mask, others = masks[variable], 0.0
        for gap in range(own + step, len(links) + 1 if step > 0 else -1, step):
            link = gap - (step > 0)
            other, mask = links[link, 0], mask ^ links[link, 1]
            others += best[first[other] + (masks[other] ^ links[link, 2])] - best[first[other] + masks[other]]
            changes[gap] = others + best[first[variable] + mask]
            top = max(top, changes[gap])
    return top
