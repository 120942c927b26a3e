"""Plans for summing variables out of a product of tables, one at a time (Dechter's bucket elimination, 1999)."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from typing import NamedTuple

from rulewood.runtime.errors import ParameterError, RulewoodError
from rulewood.runtime.limits import MAX_NETWORK_CELLS, MAX_PARENTS


class Step(NamedTuple):
    """Multiply ``tables`` and ``messages``, then sum over the states of ``variable``. The result is a message.

    A known variable has one state in a row, so the sum has one term. Each table and each message is used exactly once:
    by one step, or, if it has no variables, as a factor of the result.
    """

    variable: int
    scope: tuple[int, ...]
    """The variables that the message depends on, rising. All are summed out later."""
    tables: tuple[int, ...]
    """Positions in the list of tables."""
    messages: tuple[int, ...]
    """Positions of earlier steps."""
    n_cells: int
    """The number of joint states of ``scope`` and ``variable``: the step's work for each class when all are missing."""


def plan(scopes: Sequence[Sequence[int]], order: Iterable[int], n_states: Sequence[int]) -> tuple[Step, ...]:
    """The steps that sum out the variables in ``order``. ``scopes`` gives each table's variables; others are known."""
    turn = {variable: position for position, variable in enumerate(order)}
    tables, messages, neighbours = defaultdict(list), defaultdict(list), defaultdict(set)
    for table, variables in enumerate(scopes):
        if unknown := [variable for variable in variables if variable in turn]:
            first = min(unknown, key=turn.__getitem__)
            tables[first].append(table)
            neighbours[first].update(unknown)
    steps: list[Step] = []
    for variable in turn:
        scope = tuple(sorted(neighbours.pop(variable, set()) - {variable}))
        if scope:
            first = min(scope, key=turn.__getitem__)
            messages[first].append(len(steps))
            neighbours[first].update(scope)
        n_cells = math.prod(n_states[other] for other in scope) * n_states[variable]
        steps.append(Step(variable, scope, tuple(tables[variable]), tuple(messages[variable]), n_cells))
    return tuple(steps)


def parents_first(parents: Sequence[Sequence[int]], names: Sequence[str]) -> list[int]:
    """The variables in an order that puts each after its parents. A cycle is an error that spells it out."""
    try:
        return list(TopologicalSorter(dict(enumerate(parents))).static_order())
    except CycleError as error:
        cycle = " -> ".join(repr(names[variable]) for variable in error.args[1])
        raise ParameterError(f"The arcs form a cycle: {cycle}. Remove or reverse one of them.") from None


def check_table_sizes(parents: Sequence[Sequence[int]], n_states: Sequence[int], names: Sequence[str]) -> None:
    n_cells = 0
    for child, own in enumerate(parents):
        n_cells += math.prod(n_states[variable] for variable in (child, *own))
        if len(own) > MAX_PARENTS or n_cells > MAX_NETWORK_CELLS:
            raise ParameterError(
                f"The table of {names[child]!r} passes the limit of {MAX_PARENTS} parents, or of "
                f"{MAX_NETWORK_CELLS:,} probabilities in all. Give it fewer parents."
            )


def too_wide(n_cells: float | None) -> RulewoodError:
    need = "more" if n_cells is None else f"{n_cells:,.0f}"
    return RulewoodError(
        f"This network is too wide for exact inference: the limit is {MAX_NETWORK_CELLS:,} numbers in memory, and it "
        f"needs {need}. Use fewer arcs or states, or give more of the variables."
    )


def narrow_order(
    scopes: Iterable[Sequence[int]], unknown: Iterable[int], n_states: Sequence[int], give_up: float
) -> list[int] | None:
    """An order with small steps, by least weighted fill-in. None as soon as a step passes ``give_up`` cells."""
    neighbours: dict[int, set[int]] = {variable: set() for variable in unknown}
    for scope in scopes:
        for one, other in combinations([variable for variable in scope if variable in neighbours], 2):
            neighbours[one].add(other)
            neighbours[other].add(one)

    def cost(variable: int) -> tuple[float, float, int]:
        around = neighbours[variable]
        if len(around) > 64 or (cells := math.prod(n_states[other] for other in (variable, *around))) > give_up:
            return math.inf, math.inf, -variable
        fill = sum(n_states[a] * n_states[b] for a, b in combinations(around, 2) if b not in neighbours[a])
        return fill, cells, -variable

    costs = {variable: cost(variable) for variable in neighbours}
    queue, order = sorted(costs.values()), []
    while queue:
        entry = heapq.heappop(queue)
        if costs.get(variable := -entry[2]) != entry:
            continue  # It has been costed again since.
        if entry[1] == math.inf:
            return None
        order.append(variable)
        del costs[variable]
        around = neighbours.pop(variable)
        for other in around:
            neighbours[other] |= around - {other}
            neighbours[other].remove(variable)
        for other in around:
            costs[other] = cost(other)
            heapq.heappush(queue, costs[other])
    return order
