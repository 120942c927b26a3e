"""How much each pair of variables depends on each other, given the class."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rulewood.learn.bayes.bit_counting import BitRows
from rulewood.learn.bayes.counting import Source, count
from rulewood.learn.bayes.information import grid_information, rounded
from rulewood.runtime import progress
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import parallel_map

_MOST_PAIRS = 2**22
"""Past this many pairs, only those with one of the leading variables are looked at."""
_CELLS_IN_A_PASS = 2**22  # Over rows that live elsewhere, where each pass is dear.
_CELLS_IN_THE_CACHE = 2**18
_VISITS_IN_A_PART = 2**26  # Rows times pairs.


class Pairs(NamedTuple):
    """The pairs of variables that depend on each other at all, given the class."""

    ends: Ints
    """The later in the ranking, then the earlier."""
    amounts: Floats
    """I(one; other | class)."""
    beyond_chance: Floats
    """Less half a nat for each degree of freedom (Miller and Madow), or variables of many states would always win."""


def pair_information(source: Source, ranking: Longs, max_cells: int) -> Pairs:
    """A pair with more than ``max_cells`` joint states is left out. The tables are counted a part at a time."""
    ends, sizes = _small_pairs(source.n_states, ranking.astype(np.int32), max_cells)
    if not len(ends):
        return Pairs(ends, np.empty(0), np.empty(0))
    start, rows = np.append(0, np.cumsum(sizes)), source.rows
    bits = None if rows is None else BitRows.if_quicker(rows, ranking, ends, int(start[-1]))

    def measure(first: int, stop: int) -> Pairs:
        part, own_start = ends[first:stop], start[first : stop + 1] - start[first]
        cells = source.total(count, part) if bits is None else bits.tables(part, own_start)
        amounts, freedom = np.zeros((2, len(part)))
        _add_information(cells, own_start, source.n_states[part[:, 0]], amounts, freedom)
        amounts, beyond_chance = rounded(amounts), rounded(amounts - freedom / 2)
        dependent = slice(None) if amounts.min() > 0 else amounts > 0
        advance(len(part))
        return Pairs(part[dependent], amounts[dependent], beyond_chance[dependent])

    most_cells = (_CELLS_IN_A_PASS if rows is None else _CELLS_IN_THE_CACHE) // source.n_classes
    most_pairs = len(ends) if rows is None else _VISITS_IN_A_PART // len(rows.labels)
    bounds = [0]
    while bounds[-1] < len(ends):
        fitting = int(np.searchsorted(start, start[bounds[-1]] + most_cells, side="right")) - 1
        bounds.append(max(bounds[-1] + 1, min(fitting, bounds[-1] + most_pairs)))
    with progress.task("Counting", len(ends)) as advance:
        parts = parallel_map(lambda part: measure(*part), pairwise(bounds), source.n_jobs)
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def _small_pairs(n_states: Ints, ranking: Ints, max_cells: int) -> tuple[Ints, Longs]:
    """The pairs to look at, in the order of the ranking, and their numbers of joint states."""
    sizes, n_leading = n_states[ranking].astype(np.int64), _MOST_PAIRS // max(1, len(ranking))
    joint = np.outer(sizes, sizes[:n_leading])
    wanted = np.tri(*joint.shape, -1, np.bool_) & (joint <= max_cells)
    later = np.repeat(ranking, np.count_nonzero(wanted, axis=1))
    return np.column_stack([later, np.broadcast_to(ranking[:n_leading], joint.shape)[wanted]]), joint[wanted]


@kernel
def _add_information(cells: Floats, start: Longs, n_inner: Ints, amounts: Floats, freedom: Floats) -> None:
    n_classes = cells.shape[1]
    for pair in range(amounts.size):
        size = int(np.int64(n_inner[pair]))
        n_outer = (start[pair + 1] - start[pair]) // size
        for first in range(start[pair] * n_classes, start[pair] * n_classes + n_classes):
            amount, degrees = grid_information(cells, first, n_outer, size * n_classes, size, n_classes)
            amounts[pair] += amount
            freedom[pair] += degrees


def best_partners(ends: Ints, amounts: Floats, n_variables: int, most: int, *, both_ways: bool) -> Ints:
    """Shape (n_variables, most): the other ends of each one's strongest pairs, the best first, padded with -1.

    Without ``both_ways``, a pair counts only for its first end.
    """
    partners, best = np.full((n_variables, most), -1, np.int32), np.full((n_variables, most), -np.inf)
    for side in range(1 + both_ways):
        _keep_best(ends, side, amounts, partners, best)
    return partners


@kernel
def _keep_best(ends: Ints, side: int, amounts: Floats, partners: Ints, best: Floats) -> None:
    for pair in range(amounts.size):
        owner, place = ends[pair, side], best.shape[1] - 1
        if amounts[pair] > best[owner, place]:
            while place and amounts[pair] > best[owner, place - 1]:
                best[owner, place], partners[owner, place] = best[owner, place - 1], partners[owner, place - 1]
                place -= 1
            best[owner, place], partners[owner, place] = amounts[pair], ends[pair, 1 - side]
