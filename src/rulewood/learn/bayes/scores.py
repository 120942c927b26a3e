"""BIC and BDeu for structure search.

A family's gain is its score less that of its child alone, both on the rows that know the whole family.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from rulewood.learn.bayes.counting import Rows
from rulewood.learn.bayes.information import log_rising, n_log_n
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import checkpoint, parallel_ranges

_COPIES, _SMALL = 4, 512
_PASSES = 256
_WORK = 2**24  # The rows and cells in one call of a kernel.


class _Rare(NamedTuple):
    """Each variable's rows outside its commonest state. Only these are counted: the rest follow by subtraction."""

    commonest: Ints
    start: Longs
    rows: Ints
    states: Ints
    is_weighted: bool


class Scorer:
    def __init__(self, rows: Rows, criterion: str, equivalent_rows: float, n_jobs: int | None) -> None:
        self.rows, self.n_jobs = rows, n_jobs
        self._prior = float(equivalent_rows) if criterion == "bdeu" else 0.0
        self._known: dict[tuple[int, frozenset[int]], float] = {}
        self._sizes, n_variables = rows.n_states.tolist(), len(rows.n_states)
        self._rare = _Rare(
            np.empty(n_variables, np.int32),
            np.zeros(n_variables + 1, np.int64),
            np.empty(rows.states.size + 1, np.int32),
            np.empty(rows.states.size + 1, np.int32),
            bool(np.any(rows.weights != 1)),
        )
        tally = np.empty(max(self._sizes) + 1, np.int64)
        for variable in range(n_variables):
            _find_rare(rows.states[variable], variable, tally[: self._sizes[variable] + 1], self._rare)
        self._rows_each = int(self._rare.start[-1]) // n_variables

    def gain(self, child: int, parents: Collection[int]) -> float:
        key = child, frozenset(parents)
        if parents and key not in self._known:
            self.gains_with(child, parents, np.empty(0, np.int64))
        return self._known.get(key, 0.0)

    def gains_with(self, child: int, parents: Collection[int], extras: Longs) -> Floats:
        """The gain with each one of ``extras`` as a further parent."""
        rows, family = self.rows, [child, *sorted(parents)]
        size, n_child = math.prod(self._sizes[variable] for variable in family), self._sizes[child]
        where, base, gains = np.empty(len(rows.weights), np.int32), _room(size + 1), np.empty(len(extras))
        own = _count_family(rows, np.array(family), self._prior, where, base, np.empty(n_child))
        self._known[child, frozenset(parents)] = own
        most = (size + 1) * (int(rows.n_states[extras].max(initial=0)) + 1)

        def work(start: int, stop: int) -> None:
            room = _room(most), np.empty(n_child)
            _fill_gains(
                rows, self._rare, where, base[: size + 1], extras[start:stop], self._prior, *room, gains[start:stop]
            )

        if len(extras):
            parallel_ranges(work, len(extras), 500_000 // (self._rows_each + 4 * most), self.n_jobs)
        return gains

    def subset_gains(
        self, child: int, candidates: Sequence[int], n_required: int, sizes: Longs, max_cells: int
    ) -> Floats:
        """The gains of sets of leading ``candidates`` by bit mask. With varied rows, fewer candidates take part.

        A set gets minus infinity if it lacks one of the first ``n_required``, if its ``sizes`` multiply to over
        ``max_cells``, or if it is not worth trying.
        """
        family = np.array([child, *candidates])
        few, places = _merged(self.rows, family), np.arange(len(family))
        while (
            len(few.weights) << len(places) > _PASSES * max(5000, len(self.rows.weights))
            and len(places) > 1 + n_required
        ):
            few = _merged(few, places := places[:-1])
        most = min(max_cells * int((few.n_states // sizes[family[places]]).prod()), math.prod(few.n_states.tolist()))
        counts, margin = _room(max(most, self._sizes[child]) + 1), np.empty(self._sizes[child])
        room = np.empty(len(places), np.int64), np.empty(len(few.weights), np.int32), counts, margin
        gains = np.full((2, 2 ** (len(places) - 1)), -np.inf)
        limits, step = (sizes[family[places]], max_cells, 2**n_required - 1), 1 + _WORK // (len(few.weights) + most)
        for first in range(0, gains.shape[1], step):
            checkpoint()
            masks = first, min(first + step, gains.shape[1])
            _fill_subset_gains(few, limits, self._prior, masks, room, gains)
        return gains[0]


def _merged(rows: Rows, family: Longs) -> Rows:
    """Just these variables, with the rows that agree on them all as one."""
    keys, slots = np.empty(len(rows.weights), np.int64), np.full(2 << len(rows.weights).bit_length(), -1, np.int32)
    kept, weights = np.empty(len(keys), np.int64), np.empty(len(keys))
    size = _merge(rows, family, keys, slots, kept, weights)
    states = np.stack([rows.states[variable].take(kept[:size]) for variable in family.tolist()])
    return rows._replace(states=states, n_states=rows.n_states[family], weights=weights[:size])


@kernel
def _find_rare(states: Ints, variable: int, tally: Longs, rare: _Rare) -> None:
    size, commonest = rare.start[variable], 0
    for state in range(tally.size):
        tally[state] = 0
    for row in range(0, states.size, 1 + states.size // 1000):
        tally[states[row] + 1] += 1
    for state in range(tally.size - 1):
        commonest = state if tally[state + 1] > tally[commonest + 1] else commonest
    for row in range(states.size):
        rare.rows[size], rare.states[size] = row, states[row]
        size += states[row] != commonest
    rare.commonest[variable], rare.start[variable + 1] = commonest, size


@inline
def _clear(counts: Floats, span: int, n_rows: int) -> int:
    """Zero one or several copies of a table. Rows take turns among them, since adding to one cell twice stalls."""
    n_copies = _COPIES if span <= _SMALL and n_rows > 4 * _COPIES * span else 1
    for cell in range(n_copies * span):
        counts[cell] = 0.0
    return n_copies - 1


@inline
def _fold(counts: Floats, span: int, last_copy: int) -> None:
    for copy in range(1, last_copy + 1):
        for cell in range(span):
            counts[cell] += counts[copy * span + cell]


def _room(n_cells: int) -> Floats:
    return np.empty(max(n_cells, _COPIES * _SMALL))


@kernel
def _count_family(rows: Rows, family: Longs, prior: float, where: Ints, counts: Floats, margin: Floats) -> float:
    """Fill ``where`` with each row's cell and count them; a row with a gap goes one past the end. Returns the gain."""
    size = 1
    for row in range(where.size):
        where[row] = 0
    for variable in family:
        column = rows.states[variable]
        for row in range(where.size):
            where[row] = where[row] + column[row] * size if min(column[row], where[row]) >= 0 else -1
        size *= rows.n_states[variable]
    last_copy = _clear(counts, size + 1, where.size)
    for row in range(where.size):
        where[row] = where[row] if where[row] >= 0 else size
    for row in range(where.size):
        counts[(row & last_copy) * (size + 1) + where[row]] += rows.weights[row]
    _fold(counts, size + 1, last_copy)
    return _gain(counts, size, prior, margin)


@kernel
def _fill_gains(
    rows: Rows,
    rare: _Rare,
    where: Ints,
    base: Floats,
    extras: Longs,
    prior: float,
    counts: Floats,
    margin: Floats,
    out: Floats,
) -> None:
    size = base.size - 1
    for place in range(extras.size):
        extra = extras[place]
        n_states = rows.n_states[extra]
        span = (n_states + 1) * base.size
        last_copy = _clear(counts, span, rare.start[extra + 1] - rare.start[extra])
        for entry in range(rare.start[extra], rare.start[extra + 1]):
            row = rare.rows[entry]
            cell = (entry & last_copy) * span + (rare.states[entry] + 1) * base.size + where[row]
            counts[cell] += rows.weights[row] if rare.is_weighted else 1.0
        _fold(counts, span, last_copy)
        for cell in range(size):
            rest = base[cell]
            for slab in range(n_states + 1):
                rest -= counts[slab * base.size + cell]
            counts[(rare.commonest[extra] + 1) * base.size + cell] = rest if rest > 1e-12 * base[cell] else 0.0
        for state in range(n_states):  # Close up over the rows with gaps.
            for cell in range(size):
                counts[state * size + cell] = counts[(state + 1) * base.size + cell]
        out[place] = _gain(counts, n_states * size, prior, margin)


@kernel
def _merge(rows: Rows, family: Longs, keys: Longs, slots: Ints, kept: Longs, weights: Floats) -> int:
    for row in range(keys.size):
        keys[row] = 0
    for variable in family:
        column, n_codes = rows.states[variable], rows.n_states[variable] + 1
        for row in range(keys.size):
            keys[row] = keys[row] * n_codes + column[row] + 1
    size = 0
    for row in range(keys.size):
        slot = (keys[row] * 0x1E3779B97F4A7C15 >> 32) & (slots.size - 1)
        while slots[slot] >= 0 and keys[kept[slots[slot]]] != keys[row]:
            slot = (slot + 1) & (slots.size - 1)
        if slots[slot] < 0:
            slots[slot], kept[size], weights[size] = size, row, 0.0
            size += 1
        weights[slots[slot]] += rows.weights[row]
    return size


@kernel
def _fill_subset_gains(
    rows: Rows,
    limits: tuple[Longs, int, int],
    prior: float,
    masks: tuple[int, int],
    room: tuple[Longs, Ints, Floats, Floats],
    out: Floats,
) -> None:
    """Variable 0 is the child, and bit b of a mask is variable b + 1.

    A set is tried if it has at most two optional members, or if all the sets one smaller, but one, beat their subsets.
    """
    (sizes, max_cells, required), (family, where, counts, margin) = limits, room
    gains, best_within = out[0], out[1]
    for mask in range(masks[0] | required, masks[1], required + 1):
        family[0], n_members, n_cells, n_optional, n_winning = 0, 1, sizes[0], 0, 0
        for variable in range(1, sizes.size):
            bit = 1 << (variable - 1)
            if mask & bit:
                family[n_members], n_members, n_cells = variable, n_members + 1, n_cells * sizes[variable]
            if mask & bit & ~required:
                best_within[mask] = max(best_within[mask], best_within[mask ^ bit], gains[mask ^ bit])
                n_optional, n_winning = n_optional + 1, n_winning + (gains[mask ^ bit] > best_within[mask ^ bit])
        if mask == 0 or (n_cells <= max_cells and (n_optional <= 2 or n_winning >= n_optional - 1)):
            gains[mask] = _count_family(rows, family[:n_members], prior, where, counts, margin)


@kernel
def _gain(counts: Floats, n_cells: int, prior: float, margin: Floats) -> float:
    for state in range(margin.size):
        margin[state] = 0.0
    for first in range(0, n_cells, margin.size):
        for state in range(margin.size):
            margin[state] += counts[first + state]
    return _score(counts, n_cells, margin.size, prior) - _score(margin, margin.size, margin.size, prior)


@kernel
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
