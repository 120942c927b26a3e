"""A network's plan for summing out, rearranged for SQL: few dependent steps, each a product of look-ups."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from rulewood.export.program import NEVER
from rulewood.models.elimination import Step, plan
from rulewood.models.network import Member, Network, Table
from rulewood.runtime.arrays import Floats

_SHALLOW = 6
_CHEAP_STEP = 512


class Factor(NamedTuple):
    """Log probabilities that are known at export."""

    variables: tuple[int, ...]
    logs: Floats
    """One axis for each of ``variables``, one for ``own`` if there is one, and one for the class. All are finite."""
    own: int | None = None
    """A variable that no other table has. After its states comes their sum, for the rows that lack it."""


@dataclass(eq=False)
class Sum:
    """A product, summed over the states of ``variable`` that agree with a row. A member's last has no variable."""

    variable: int | None
    scope: tuple[int, ...]
    parts: list["Factor | Sum"]


def levels_of(network: Network) -> list[list[Sum]]:
    """Each member's last sum, then the sums that those need, and so on."""
    levels = [[_last_sum(network, _shallower(network, member)) for member in network.members]]
    while following := [part for whole in levels[-1] for part in whole.parts if isinstance(part, Sum)]:
        levels.append(following)
    return levels


def _last_sum(network: Network, member: Member) -> Sum:
    done: list[Factor | Sum] = []
    for step in member.steps:
        tables = [member.tables[position] for position in step.tables]
        if len(tables) == 1 and not step.messages:
            done.append(_summed_ahead(tables[0], step.variable))
        else:
            factors = (Factor(table.variables, np.maximum(table.log_probabilities, NEVER)) for table in tables)
            done.append(Sum(step.variable, step.scope, [*factors, *(done[earlier] for earlier in step.messages)]))
    with np.errstate(divide="ignore"):
        logs = np.full(len(network.prior), np.log(member.weight))
    logs += sum(table.log_probabilities for table in member.tables if not table.variables)
    roots = (part for part, step in zip(done, member.steps, strict=True) if not step.scope)
    return Sum(None, (), [Factor((), np.maximum(logs, NEVER)), *roots])


def _summed_ahead(table: Table, variable: int) -> Factor:
    logs = np.moveaxis(table.log_probabilities, table.variables.index(variable), -2)
    sums = np.zeros_like(logs[..., :1, :]) if variable == table.child else np.logaddexp.reduce(logs, -2, keepdims=True)
    others = tuple(other for other in table.variables if other != variable)
    return Factor(others, np.maximum(np.concatenate([logs, sums], axis=-2), NEVER), variable)


def _shallower(network: Network, member: Member) -> Member:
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
