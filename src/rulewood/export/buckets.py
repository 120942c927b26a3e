"""A network's plan for summing out, with each step's tables multiplied in advance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulewood.export.program import NEVER
from rulewood.models.network import Member, Network
from rulewood.runtime.arrays import Floats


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
