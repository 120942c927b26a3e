"""Exact inference kernels, in log space.

Tables whose variables are all known in a row are plain look-ups. The rest go through bucket elimination, over only that
row's missing variables, so the work is at most the plan's and usually far less. Every cell has one lane for each class.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from rulewood.models.elimination import Step
from rulewood.runtime.arrays import Flags, Floats, Ints, Longs
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.limits import MAX_NETWORK_CELLS

NONE = -1


class Layout(NamedTuple):
    """Tables as kernels read them. Within a member, parents come before their children."""

    n_states: Ints
    family: Ints
    """Each table's child, then its parents. The class, like padding, is ``NONE``."""
    stride: Longs
    start: Longs
    """Each table's first row of ``log_cells``, and the end of the last."""
    order: Ints
    """Each member's children again, in the order of summing out."""
    log_cells: Floats


def family_array(families: Sequence[Sequence[int]]) -> Ints:
    """Pad lists of a child and its parents to one width."""
    width = max(map(len, families), default=1)
    padded = np.full((len(families), width), NONE, np.int32)
    padded[np.arange(width) < np.array(list(map(len, families)))[:, None]] = list(chain.from_iterable(families))
    return padded


def lay_out(n_states: Ints, family: Ints, order: Ints, log_cells: Floats) -> Layout:
    return Layout(n_states, family, *strides_and_starts(n_states, family), order, log_cells)


def strides_and_starts(n_states: Ints, family: Ints) -> tuple[Longs, Longs]:
    """A table's axes are its parents and then its child, in C order."""
    sizes = np.append(n_states, 1).astype(np.int64)[family]
    fastest_first = [0, *range(family.shape[1] - 1, 0, -1)]
    spans = np.cumprod(sizes[:, fastest_first], axis=1)
    stride = np.empty_like(sizes)
    stride[:, fastest_first] = spans // sizes[:, fastest_first]
    return stride, np.append(0, np.cumsum(spans[:, -1]))


class Needs(NamedTuple):
    """The most working memory that one row can need."""

    n_cells: int
    largest_step: int
    n_axes: int

    @classmethod
    def of(cls, steps: Sequence[Step], n_states: Sequence[int]) -> "Needs":
        n_cells = sum(step.n_cells + step.n_cells // n_states[step.variable] for step in steps)
        largest = max((step.n_cells for step in steps), default=1)
        return cls(n_cells, largest, 1 + max((len(step.scope) for step in steps), default=0))


class Room(NamedTuple):
    """One thread's working memory. A factor is a table cut down to its missing variables, or a step's message."""

    turn: Ints
    bucket: Ints
    """Each variable's first factor; ``following`` links the rest."""
    wanted: Flags
    product: Longs
    """Where each variable's step keeps its product in ``cells``."""
    following: Ints
    n_axes: Ints
    axes: Ints
    strides: Longs
    base: Longs
    where: Longs
    cells: Floats


def threads_for(n_cells: int, n_jobs: int | None) -> int | None:
    """Each thread needs its own room, so a wide network gets only one."""
    return 1 if n_cells > MAX_NETWORK_CELLS // 16 else n_jobs


def make_room(layout: Layout, needs: Needs) -> Room:
    """Factor ``v`` is variable v's message, and factor ``n_variables + t`` is the member's table t."""
    n_variables, n_lanes = len(layout.n_states), layout.log_cells.shape[1]
    n_factors, n_axes = 2 * n_variables + 1, max(needs.n_axes, layout.family.shape[1])
    return Room(
        turn=np.zeros(n_variables, np.int32),
        bucket=np.empty(n_variables, np.int32),
        wanted=np.empty(n_variables, np.bool_),
        product=np.empty(n_variables, np.int64),
        following=np.empty(n_factors, np.int32),
        n_axes=np.empty(n_factors, np.int32),
        axes=np.empty((n_factors, n_axes), np.int32),
        strides=np.empty((n_factors, n_axes), np.int64),
        base=np.empty(n_factors, np.int64),
        where=np.empty(needs.largest_step, np.int64),
        cells=np.empty((needs.n_cells, n_lanes)),
    )


@kernel
def find_cells(
    states: Ints, family: Ints, stride: Longs, start: int, first_row: int, n_rows: int, where: Longs
) -> None:
    """Fill ``where`` with some rows' cells in one table: negative if any of its variables is missing."""
    for row in range(n_rows):
        where[row] = start
    for axis in range(family.size):
        if family[axis] != NONE:
            column, step = states[family[axis]], stride[axis]
            for row in range(n_rows):
                state = column[first_row + row]
                where[row] += state * step if state >= 0 else -(2**48)


@kernel
def add_known(layout: Layout, first: int, stop: int, states: Ints, first_row: int, where: Longs, out: Floats) -> None:
    """Add the cells of those of tables ``first`` to ``stop`` whose variables are all known, for ``len(out)`` rows."""
    n_rows, n_lanes = out.shape
    cells = layout.log_cells
    for table in range(first, stop):
        find_cells(states, layout.family[table], layout.stride[table], layout.start[table], first_row, n_rows, where)
        if n_lanes == 2:
            for row in range(n_rows):
                if where[row] >= 0:
                    out[row, 0] += cells[where[row], 0]
                    out[row, 1] += cells[where[row], 1]
        else:
            for row in range(n_rows):
                cell = where[row]
                if cell >= 0:
                    for lane in range(n_lanes):
                        out[row, lane] += cells[cell, lane]


@kernel
def add_summed_out(
    layout: Layout, first: int, stop: int, states: Ints, first_row: int, rows: Longs, room: Room, out: Floats
) -> None:
    """Add what ``add_known`` left out, for some ``rows`` of ``out``."""
    set_turns(layout, first, stop, room)
    for row in rows:
        eliminate(layout, first, stop, states, first_row + row, NONE, False, room, out[row])


@kernel
def set_turns(layout: Layout, first: int, stop: int, room: Room) -> None:
    for turn in range(first, stop):
        variable = layout.order[turn]
        if variable != NONE:
            room.turn[variable] = turn


@kernel
def eliminate(
    layout: Layout, first: int, stop: int, states: Ints, row: int, target: int, maximise: bool, room: Room, out: Floats
) -> int:
    """Sum, or maximise, over one row's missing variables, and add the log of the result to ``out``.

    ``target`` gets a step even if nothing depends on it. Returns how many of ``room.cells`` the steps fill.
    """
    for table in range(first, stop):
        child = layout.family[table, 0]
        if child != NONE:
            room.bucket[child], room.wanted[child] = NONE, maximise or child == target
    for table in range(stop - 1, first - 1, -1):
        child = layout.family[table, 0]
        if child == NONE or states[child, row] >= 0 or room.wanted[child]:  # Otherwise the table sums to 1.
            _cut_down(layout, table, room.turn.size + table - first, states, row, room)
    free = 0
    for turn in range(first, stop):
        variable = layout.order[turn]
        if variable == NONE or room.bucket[variable] == NONE:
            continue
        n_joint = _gather_scope(layout.n_states, variable, room)
        room.product[variable] = free
        room.base[variable] = free + n_joint * layout.n_states[variable]
        free = room.base[variable] + n_joint
        _multiply(layout, variable, room)
        _reduce(variable, layout.n_states[variable], n_joint, maximise, room)
        if room.n_axes[variable]:
            _file(int(np.int64(variable)), room)
        else:
            for lane in range(out.size):
                out[lane] += room.cells[room.base[variable], lane]
    return free


@inline
def _cut_down(layout: Layout, table: int, factor: int, states: Ints, row: int, room: Room) -> None:
    base, n_axes = layout.start[table], 0
    for axis in range(layout.family.shape[1]):
        variable = layout.family[table, axis]
        if variable == NONE:
            continue
        if states[variable, row] >= 0:
            base += states[variable, row] * layout.stride[table, axis]
        else:
            room.axes[factor, n_axes], room.strides[factor, n_axes] = variable, layout.stride[table, axis]
            room.wanted[variable] = True
            n_axes += 1
    room.base[factor], room.n_axes[factor] = base, n_axes
    if n_axes:
        _file(factor, room)


@inline
def _file(factor: int, room: Room) -> None:
    """Put a factor in the bucket of whichever of its variables goes first."""
    earliest = room.axes[factor, 0]
    for axis in range(1, room.n_axes[factor]):
        if room.turn[room.axes[factor, axis]] < room.turn[earliest]:
            earliest = room.axes[factor, axis]
    room.following[factor] = room.bucket[earliest]
    room.bucket[earliest] = factor


@inline
def _gather_scope(n_states: Ints, variable: int, room: Room) -> int:
    """Give the variable's message an axis for each other variable in its bucket. Returns the message's size."""
    n_axes, n_joint, factor = 0, 1, room.bucket[variable]
    while factor != NONE:
        for axis in range(room.n_axes[factor]):
            other = room.axes[factor, axis]
            seen = other == variable
            for earlier in range(n_axes):
                seen |= room.axes[variable, earlier] == other
            if not seen:
                room.axes[variable, n_axes], room.strides[variable, n_axes] = other, n_joint
                n_axes, n_joint = n_axes + 1, n_joint * n_states[other]
        factor = room.following[factor]
    room.n_axes[variable] = n_axes
    return n_joint


@inline
def locate(n_states: Ints, variable: int, factor: int, room: Room) -> int:
    """Fill ``where`` with the factor's cell for each cell of the variable's product, and return how many."""
    where, size = room.where, 1
    where[0] = room.base[factor]
    for position in range(-1, room.n_axes[variable]):
        other, stride = variable if position < 0 else room.axes[variable, position], 0
        for axis in range(room.n_axes[factor]):
            stride = room.strides[factor, axis] if room.axes[factor, axis] == other else stride
        for state in range(1, n_states[other]):
            for cell in range(size):
                where[state * size + cell] = where[cell] + state * stride
        size *= n_states[other]
    return size


@inline
def _multiply(layout: Layout, variable: int, room: Room) -> None:
    cells, product, factor = room.cells, room.product[variable], room.bucket[variable]
    for cell in range(product, room.base[variable]):
        for lane in range(cells.shape[1]):
            cells[cell, lane] = 0.0
    while factor != NONE:
        source = cells if factor < room.turn.size else layout.log_cells
        for cell in range(locate(layout.n_states, variable, factor, room)):
            origin = room.where[cell]
            for lane in range(cells.shape[1]):
                cells[product + cell, lane] += source[origin, lane]
        factor = room.following[factor]


@inline
def _reduce(variable: int, n_terms: int, n_joint: int, maximise: bool, room: Room) -> None:
    cells = room.cells
    for joint in range(n_joint):
        first = room.product[variable] + joint * n_terms
        for lane in range(cells.shape[1]):
            top = -np.inf
            for cell in range(first, first + n_terms):
                top = max(top, cells[cell, lane])
            if not maximise and top > -np.inf:
                total = 0.0
                for cell in range(first, first + n_terms):
                    total += math.exp(cells[cell, lane] - top)
                top += math.log(total)
            cells[room.base[variable] + joint, lane] = top
