"""Search over orders of the variables (Teyssier and Koller, 2005), by annealed moves of one variable at a time.

Under an order, each variable takes its best set of earlier candidates, so one move can turn and redraw many arcs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import checkpoint

_SWEEPS = 40
_CYCLES = 6
_COOLING = np.append(np.geomspace(0.5, 1e-3, _SWEEPS - 4), np.zeros(4))
"""Each sweep's slack, as a share of a typical variable's gain."""


class _Choices(NamedTuple):
    bit: Ints
    """``bit[child, other]`` is the other's bit in the child's masks, or 0 if it is no candidate."""
    first: Longs
    best: Floats
    """At ``first[child] + mask``: the best gain from any subset of the mask."""


def best_parents(
    candidates: Sequence[Sequence[int]], gains: Sequence[Floats], order: Sequence[int], tie: float
) -> list[list[int]]:
    """Parents that form no cycle and add up to a high gain. ``gains[child][mask]`` must allow ``order``."""
    n = len(order)
    choices = _Choices(np.zeros((n, n), np.int32), np.cumsum([0, *map(len, gains)]), np.concatenate(gains))
    for child, own in enumerate(candidates):
        choices.bit[child, list(own)] = 1 << np.arange(len(own))
    _spread_best(choices.first, choices.best)
    ranked, rng = np.array(order), np.random.default_rng(0)
    earlier = np.argsort(ranked)[None, :] < np.argsort(ranked)[:, None]
    masks = (choices.bit * earlier).sum(axis=1, dtype=np.int64)
    typical = max(0.0, choices.best[choices.first[1:] - 1].mean())
    for cycle in range(max(1, min(_CYCLES, 2**26 // (_SWEEPS * n * n)))):
        checkpoint()
        slack = typical * _COOLING / 4 ** (cycle % 3) + tie
        new_order, new_masks = ranked.copy(), masks.copy()
        _anneal(choices, new_order, new_masks, slack, rng.random((_SWEEPS, n)), np.empty(n))
        if choices.best[choices.first[:-1] + new_masks].sum() > choices.best[choices.first[:-1] + masks].sum() + tie:
            ranked, masks = new_order, new_masks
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
def _anneal(choices: _Choices, order: Longs, masks: Longs, slack: Floats, draws: Floats, changes: Floats) -> None:
    """Move each variable in turn to a random one of the places that are within the sweep's slack of its best."""
    for sweep in range(slack.size):
        for variable in range(order.size):
            place = 0
            while order[place] != variable:
                place += 1
            least = _fill_changes(choices, order, masks, place, changes) - slack[sweep]
            n_good = 0
            for goal in range(order.size):
                n_good += changes[goal] >= least
            goal, skip = -1, np.int64(draws[sweep, variable] * n_good)
            while skip >= 0:
                goal += 1
                skip -= changes[goal] >= least
            step = 1 if goal > place else -1
            for passed in range(place + step, goal + step, step):
                other = order[passed - step] = order[passed]
                masks[variable] ^= choices.bit[variable, other]
                masks[other] ^= choices.bit[other, variable]
            order[goal] = variable


@kernel
def _fill_changes(choices: _Choices, order: Longs, masks: Longs, place: int, changes: Floats) -> float:
    """The change in total gain from moving the variable at ``place`` to each other place. Returns the best."""
    variable, top, best, first = order[place], 0.0, choices.best, choices.first
    changes[place] = 0.0
    for step in range(-1, 2, 2):
        mask, others = masks[variable], -best[first[variable] + masks[variable]]
        for goal in range(place + step, order.size if step > 0 else -1, step):
            other = order[goal]
            mask ^= choices.bit[variable, other]
            others += (
                best[first[other] + (masks[other] ^ choices.bit[other, variable])] - best[first[other] + masks[other]]
            )
            changes[goal] = others + best[first[variable] + mask]
            top = max(top, changes[goal])
    return top
