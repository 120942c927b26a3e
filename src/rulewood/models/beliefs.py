"""A Bayesian network with no class: any variable may be asked about, given any others."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rulewood.models.elimination import narrow_order, parents_first, plan, too_wide
from rulewood.models.inference import NONE, Layout, Needs, Room, family_array, lay_out, make_room, threads_for
from rulewood.models.network import table_sizes, validate_families
from rulewood.models.posteriors import add_expected, fill_gaps, fill_posteriors
from rulewood.models.shape import Shape, are_distributions, require
from rulewood.models.variables import Variables
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.errors import RulewoodError
from rulewood.runtime.limits import MAX_NETWORK_CELLS, MAX_PARENTS
from rulewood.runtime.threads import parallel_map
from rulewood.table.schema import Schema

_NARROW = 2**17  # Up to this many cells, one plan serves all evidence.


class _Plan:
    """An order of summing out, and spare working memory for it."""

    def __init__(self, layout: Layout, needs: Needs) -> None:
        self.layout, self.needs = layout, needs
        self.grain = 1 + 2**22 // (needs.n_cells + 32 * len(layout.family))
        self._spare: list[Room] = []

    def run(self, work: Callable[[int, int, Room], None], n_rows: int, n_jobs: int | None) -> None:
        """Call ``work(start, stop, room)`` over pieces of the rows that do not depend on the number of threads."""
        grain = self.grain

        def piece(start: int) -> None:
            try:
                room = self._spare.pop()
            except IndexError:
                room = make_room(self.layout, self.needs)
            work(start, min(start + grain, n_rows), room)
            self._spare.append(room)

        if n_rows <= grain:
            piece(0)
        else:
            parallel_map(piece, range(0, n_rows, grain), threads_for(self.needs.n_cells, n_jobs))


@dataclass(frozen=True, eq=False)
class Beliefs(Shape):
    """Variable i is column i. ``states`` arguments have shape (n_variables, n_rows), with ``MISSING`` where unknown.

    Methods that take evidence also return its log probability, which is minus infinity where it is impossible.
    """

    variables: Variables
    family: Ints
    """For each table: its child, its parents, and then ``NONE`` as padding. Parents come before their children."""
    cells: Floats
    """The tables, one after another. Each one's axes are its parents and then its child."""

    @classmethod
    def of(
        cls, variables: Variables, parents: Sequence[Sequence[int]], tables: Sequence[Floats], names: Sequence[str]
    ) -> Self:
        order = parents_first(parents, names)
        family = family_array([(child, *parents[child]) for child in order])
        return cls(variables, family, np.concatenate([tables[child].ravel() for child in order]))

    def parents(self, variable: int) -> list[int]:
        return self._families[self._table_of[variable]][1:]

    def table(self, variable: int) -> Floats:
        position = self._table_of[variable]
        shape = self.variables.n_states[[*self.parents(variable), variable]]
        return self.cells[self.layout.start[position] : self.layout.start[position + 1]].reshape(shape)

    def posteriors(self, states: Ints, target: int, n_jobs: int | None = None) -> tuple[Floats, Floats]:
        """Shape (n_rows, n_states): the target's distribution in each row. With ``NONE``, only the evidence counts."""
        plan, n_rows = self.plan(states, target), states.shape[1]
        evidence = np.empty((n_rows, 1))
        out = np.empty((n_rows, 0 if target == NONE else self.variables.n_states[target]))

        def work(start: int, stop: int, room: Room) -> None:
            fill_posteriors(plan.layout, states, start, stop, target, room, evidence, out)

        plan.run(work, n_rows, n_jobs)
        return out, evidence[:, 0]

    def completed(self, states: Ints, seed: int | None, n_jobs: int | None = None) -> tuple[Ints, Floats]:
        """The states with every gap drawn from the posterior. Without a seed: the jointly most probable states."""
        plan = self.plan(states, everything=seed is None)
        filled, evidence = states.copy(), np.empty((states.shape[1], 1))

        def work(start: int, stop: int, room: Room) -> None:
            shape = (0 if seed is None else stop - start, len(states))
            draws = np.random.default_rng([seed or 0, start]).random(shape)
            fill_gaps(plan.layout, filled, start, stop, draws, room, evidence)

        plan.run(work, states.shape[1], n_jobs)
        return filled, evidence[:, 0]

    def expected_counts(
        self, states: Ints, weights: Floats, plan: _Plan, n_jobs: int | None = None
    ) -> tuple[Floats, Floats]:
        """What rows add to ``cells`` where they lack a variable. ``plan`` may come from a network of the same graph."""
        layout, evidence = plan.layout._replace(log_cells=self.layout.log_cells), np.empty((len(weights), 1))
        parts: dict[int, Floats] = {}
        small = len(self.cells) * len(weights) < 2**22 * plan.grain  # Whether each piece can have its own sums.

        def work(start: int, stop: int, room: Room) -> None:
            if (key := start * small) not in parts:
                parts[key] = np.zeros(len(self.cells))
            add_expected(layout, states, start, stop, weights, room, np.empty(len(room.cells)), evidence, parts[key])

        plan.run(work, len(weights), n_jobs if small else 1)
        return np.sum([parts[key] for key in sorted(parts)], axis=0), evidence[:, 0]

    def plan(self, states: Ints, target: int = NONE, *, everything: bool = False) -> _Plan:
        """How to sum out these rows' gaps, with ``target`` last. Refuses at once if that takes too much memory."""
        if target in self._plans:
            return self._plans[target]
        if self._narrow_order is not None:
            return self._plans.setdefault(target, self._plan_for(self._families, self._narrow_order, target))
        matters = (states.max(axis=1, initial=-1) >= 0) | everything | (np.arange(len(states)) == target)
        for child, *parents in reversed(self._families):  # Only ancestors of the evidence and the target matter.
            matters[parents] |= matters[child]
        families = [family for family in self._families if matters[family[0]]]
        unknown = np.flatnonzero(matters & (states.min(axis=1, initial=0) < 0)).tolist()
        order = narrow_order(families, unknown, self.variables.n_states.tolist(), MAX_NETWORK_CELLS)
        if order is None:
            raise too_wide(None)
        return self._plan_for(families, order, target)

    def _plan_for(self, families: list[list[int]], order: list[int], target: int) -> _Plan:
        order, n_states = sorted(order, key=lambda variable: variable == target), self.variables.n_states.tolist()
        needs = Needs.of(plan(families, order, n_states), n_states)
        if needs.n_cells > MAX_NETWORK_CELLS:
            raise too_wide(needs.n_cells)
        idle = sorted(set(range(len(n_states))) - set(order))
        return _Plan(self.layout._replace(order=np.array(idle + order, np.int32)), needs)

    @cached_property
    def _plans(self) -> dict[int, _Plan]:
        return {}

    @cached_property
    def _narrow_order(self) -> list[int] | None:
        n_states = self.variables.n_states.tolist()
        order = narrow_order(self._families, range(len(n_states)), n_states, _NARROW)
        n_cells = math.inf if order is None else Needs.of(plan(self._families, order, n_states), n_states).n_cells
        return order if n_cells <= min(_NARROW, MAX_NETWORK_CELLS // max(n_states)) else None

    @cached_property
    def layout(self) -> Layout:
        with np.errstate(divide="ignore"):
            return lay_out(
                self.variables.n_states, self.family, self.family[::-1, 0].copy(), np.log(self.cells)[:, None].copy()
            )

    @cached_property
    def _families(self) -> list[list[int]]:
        return [[variable for variable in family if variable != NONE] for family in self.family.tolist()]

    @cached_property
    def _table_of(self) -> list[int]:
        return np.argsort(self.family[:, 0]).tolist()

    def outputs(self, values: Floats, n_jobs: int | None = None) -> Floats:
        raise RulewoodError("A BayesianNetwork has no target to predict. Ask about a variable with query.")

    def used_columns(self) -> Ints:
        return self.variables.columns

    def size(self) -> tuple[int, str]:
        return len(self.cells), "table entries"

    def validate(self, schema: Schema) -> None:
        self.variables.validate(schema)
        n_variables = len(schema.columns)
        require(len(self.variables) == n_variables and schema.is_regression, "variables that do not suit its columns")
        require(self.family.ndim == 2 and 0 < self.family.shape[1] <= MAX_PARENTS + 1, "tables of the wrong shape")
        require(sorted(self.family[:, 0].tolist()) == list(range(n_variables)), "a variable without exactly one table")
        validate_families(self.family, np.zeros(n_variables, np.bool_))
        n_cells = table_sizes(self.variables.n_states, self.family).sum()
        require(self.cells.shape == (n_cells,) and np.all(self.cells >= 0), "bad tables")
        require(
            all(map(are_distributions, map(self.table, range(n_variables)))), "probabilities that do not add up to 1"
        )
