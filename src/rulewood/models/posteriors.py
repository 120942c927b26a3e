"""Kernels that read answers off a row's elimination: a posterior, a full set of states, or expected counts.

The layout is one member with one lane, and no table is the class's.
"""

import math

import numpy as np

from rulewood.models.inference import NONE, Layout, Room, add_known, eliminate, locate, set_turns
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.kernel import inline, kernel


@inline
def _weigh(layout: Layout, states: Ints, row: int, target: int, maximise: bool, room: Room, evidence: Floats) -> int:
    """Set ``evidence[row]`` to the log probability of the row's known states, and leave the steps in ``room``."""
    evidence[row, 0] = 0.0
    add_known(layout, 0, len(layout.family), states, row, room.where, evidence[row : row + 1])
    return eliminate(layout, 0, len(layout.family), states, row, target, maximise, room, evidence[row])


@kernel
def fill_posteriors(
    layout: Layout, states: Ints, start: int, stop: int, target: int, room: Room, evidence: Floats, out: Floats
) -> None:
    """``target``, unless it is ``NONE``, must be summed out last, so that its step holds its posterior."""
    set_turns(layout, 0, len(layout.family), room)
    for row in range(start, stop):
        _weigh(layout, states, row, target, False, room, evidence)
        for state in range(out.shape[1]):
            if states[target, row] >= 0:
                out[row, state] = state == states[target, row]
            else:
                joint = room.cells[room.product[target] + state, 0]
                out[row, state] = math.exp(joint - room.cells[room.base[target], 0])


@kernel
def fill_gaps(layout: Layout, states: Ints, start: int, stop: int, draws: Floats, room: Room, evidence: Floats) -> None:
    """Fill each gap from the posterior by ``draws[row - start]``, or without draws with the likeliest states."""
    n_tables, maximise = len(layout.family), len(draws) == 0
    set_turns(layout, 0, n_tables, room)
    for row in range(start, stop):
        _weigh(layout, states, row, NONE, maximise, room, evidence)
        for turn in range(n_tables - 1, -1, -1):
            variable = layout.order[turn]
            if room.bucket[variable] != NONE:
                size, joint = layout.n_states[variable], 0
                for axis in range(room.n_axes[variable]):
                    joint += states[room.axes[variable, axis], row] * room.strides[variable, axis]
                whole, first = room.cells[room.base[variable] + joint, 0], room.product[variable] + joint * size
                draw = 0.0 if maximise else draws[row - start, variable]
                states[variable, row] = _pick(room.cells, first, size, whole, draw, maximise)
        for table in range(n_tables):  # What no evidence depends on is drawn from its own table.
            child, first = layout.family[table, 0], layout.start[table]
            if states[child, row] < 0:
                for axis in range(1, layout.family.shape[1]):
                    if layout.family[table, axis] != NONE:
                        first += states[layout.family[table, axis], row] * layout.stride[table, axis]
                states[child, row] = _pick(
                    layout.log_cells, first, layout.n_states[child], 0.0, draws[row - start, child], False
                )


@kernel
def _pick(cells: Floats, first: int, size: int, whole: float, draw: float, maximise: bool) -> int:
    """Among log weights whose sum or maximum is ``whole``, the first of the largest, or the one that ``draw`` hits."""
    choice = 0
    for state in range(size):
        if cells[first + state, 0] > -np.inf:
            share, choice = math.exp(cells[first + state, 0] - whole), state
            draw -= share
            if share > 1 - 1e-12 if maximise else draw < 0:
                break
    return choice


@kernel
def add_expected(
    layout: Layout,
    states: Ints,
    start: int,
    stop: int,
    weights: Floats,
    room: Room,
    beliefs: Floats,
    evidence: Floats,
    out: Floats,
) -> None:
    """Add each row's posterior to the cells of the tables in which it lacks a variable that the evidence depends on.

    ``beliefs`` holds the posterior of each of ``room.cells``, which passes from each step to those that it drew on.
    """
    n_tables = len(layout.family)
    set_turns(layout, 0, n_tables, room)
    for row in range(start, stop):
        for cell in range(_weigh(layout, states, row, NONE, False, room, evidence)):
            beliefs[cell] = 0.0
        for turn in range(n_tables - 1, -1, -1):
            variable = layout.order[turn]
            factor = room.bucket[variable]
            if factor == NONE:
                continue
            product, message, size = room.product[variable], room.base[variable], layout.n_states[variable]
            if room.n_axes[variable] == 0:
                beliefs[message] = weights[row]
            for joint in range((message - product) // size):
                if beliefs[message + joint] > 0:
                    for cell in range(product + joint * size, product + (joint + 1) * size):
                        beliefs[cell] = beliefs[message + joint] * math.exp(
                            room.cells[cell, 0] - room.cells[message + joint, 0]
                        )
            while factor != NONE:
                sums = beliefs if factor < room.turn.size else out
                for cell in range(locate(layout.n_states, variable, factor, room)):
                    sums[room.where[cell]] += beliefs[product + cell]
                factor = room.following[factor]
