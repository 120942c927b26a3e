"""A network's plan for summing out, with each step's tables multiplied in advance."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from rulewood.export.program import NEVER
from rulewood.models.elimination import Step, plan
from rulewood.models.network import Member, Network
from rulewood.runtime.arrays import Floats

_SHALLOW = 6
_CHEAP_STEP = 512


class Bucket(NamedTuple):
    """Add the children's messages to ``logs``, then sum over the states of the last axis that agree with the row."""

    axes: tuple[int, ...]
    """Variables. The message depends on all but the last. The final bucket has none, and sums nothing."""
    logs: Floats
    """One axis for each of ``axes``, then one for the class. All are finite."""
    children: tuple[int, ...]
    """Positions of earlier buckets."""


def buckets_of(network: Network, member: Member) -> list[Bucket]:
    """The last one's message is the log of the member's weight times its joint probability."""
    n_states, n_classes = network.variables.n_states, len(network.prior)
    buckets = []
    for step in member.steps:
        axes = (*step.scope, step.variable)
        logs = np.zeros((*n_states[list(axes)], n_classes))
        for table in (member.tables[position] for position in step.tables):
            order, lacking = alignment(table.variables, axes)
            logs += np.expand_dims(table.log_probabilities.transpose(*order, -1), lacking)
        buckets.append(Bucket(axes, np.maximum(logs, NEVER), step.messages))
    with np.errstate(divide="ignore"):
        logs = np.full(n_classes, np.log(member.weight))
    logs += sum(table.log_probabilities for table in member.tables if not table.variables)
    roots = tuple(position for position, step in enumerate(member.steps) if not step.scope)
    return [*buckets, Bucket((), np.maximum(logs, NEVER), roots)]


def alignment(variables: Sequence[int], axes: Sequence[int]) -> tuple[list[int], tuple[int, ...]]:
    """How to lay an array over ``variables`` along ``axes``: the order to transpose to, and the axes to insert."""
    order = [variables.index(axis) for axis in axes if axis in variables]
    return order, tuple(place for place, axis in enumerate(axes) if axis not in variables)


def shallower(network: Network, member: Member) -> Member:
    """The same member with a plan of fewer dependent steps, if one has tables that are not much larger.

    Each round sums out variables that are not neighbours, so it halves a chain.
    """
    if _depth(member.steps) <= _SHALLOW:
        return member
    n_states, scopes = network.variables.n_states.tolist(), [table.variables for table in member.tables]
    most_cells = max(_CHEAP_STEP, *(step.n_cells for step in member.steps))
    neighbours: dict[int, set[int]] = {step.variable: set() for step in member.steps}
    for scope in scopes:
        for variable in scope:
            neighbours[variable] |= set(scope) - {variable}

    def is_cheap(variable: int) -> bool:
        around = neighbours[variable]
        is_small = math.prod(n_states[other] for other in (variable, *around)) <= most_cells
        return is_small and sum(other not in neighbours[one] for one, other in combinations(around, 2)) <= 2

    order: list[int] = []
    while neighbours:
        touched: set[int] = set()
        for variable in [variable for variable in neighbours if is_cheap(variable)] or [next(iter(neighbours))]:
            if variable not in touched:
                order.append(variable)
                touched |= (around := neighbours.pop(variable))
                for other in around:
                    neighbours[other] = (neighbours[other] | around) - {other, variable}
    steps = plan(scopes, order, n_states)
    is_better = _depth(steps) < _depth(member.steps) and all(step.n_cells <= 2 * most_cells for step in steps)
    return member._replace(steps=steps) if is_better else member


def _depth(steps: Sequence[Step]) -> int:
    depths: list[int] = []
    for step in steps:
        depths.append(1 + max((depths[earlier] for earlier in step.messages), default=0))
    return max(depths, default=0)
