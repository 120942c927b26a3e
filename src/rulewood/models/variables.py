"""Columns as discrete variables: a category's states are its levels, and an ordered column's states are bins."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from rulewood.models.condition import Condition
from rulewood.models.shape import require, within
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import parallel_ranges
from rulewood.table.schema import Schema

MISSING = -1


class Variable(NamedTuple):
    column: int
    n_states: int
    edges: Floats
    """Rising. A value's state is the number of edges below it, so bins are (a, b]. Empty for a category."""

    def condition(self, state: int) -> Condition:
        """The test that a known value passes if it is in this state."""
        if not len(self.edges):
            return Condition(self.column, levels=(state,))
        above = float(self.edges[state - 1]) if state else None
        return Condition(self.column, above, float(self.edges[state]) if state < len(self.edges) else None)


@dataclass(frozen=True, eq=False)
class Variables:
    """A sequence of ``Variable``, in rising order of column, stored flat."""

    columns: Ints
    n_states: Ints
    n_edges: Ints
    edges: Floats

    @classmethod
    def of(cls, variables: Iterable[Variable]) -> Self:
        items = list(variables)
        numbers = np.array([(item.column, item.n_states, len(item.edges)) for item in items], dtype=np.int32)
        columns, n_states, n_edges = numbers.reshape(-1, 3).T.copy()
        return cls(columns, n_states, n_edges, np.concatenate([np.empty(0), *(item.edges for item in items)]))

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, position: int) -> Variable:
        column, first = int(self.columns[position]), self._first_edge[position]
        return Variable(column, int(self.n_states[position]), self.edges[first : first + self.n_edges[position]])

    def __iter__(self) -> Iterator[Variable]:
        return map(self.__getitem__, range(len(self)))

    def subset(self, positions: Ints | Longs) -> "Variables":
        """``positions`` rise."""
        is_kept = np.zeros(len(self), np.bool_)
        is_kept[positions] = True
        edges = self.edges[np.repeat(is_kept, self.n_edges)]
        return Variables(self.columns[is_kept], self.n_states[is_kept], self.n_edges[is_kept], edges)

    @cached_property
    def _first_edge(self) -> Longs:
        return np.cumsum(self.n_edges, dtype=np.int64) - self.n_edges

    def states(self, values: Floats, n_jobs: int | None = None) -> Ints:
        """Shape (n_variables, n_rows): each encoded cell's state, or ``MISSING``."""
        states = np.empty((len(self), values.shape[1]), dtype=np.int32)
        values, arrays = np.ascontiguousarray(values), (self.columns, self._first_edge, self.n_edges, self.edges)
        grain = 400_000 // max(1, values.shape[1])
        parallel_ranges(
            lambda start, stop: _fill_states(values, *arrays, start, stop, states), len(self), grain, n_jobs
        )
        return states

    def validate(self, schema: Schema) -> None:
        shapes = {self.columns.shape, self.n_states.shape, self.n_edges.shape, (self.columns.size,)}
        require(len(shapes) == 1 and np.all(self.n_edges >= 0), "variables of the wrong shape")
        require(self.edges.shape == (self.n_edges.sum(),) and not np.isnan(self.edges).any(), "bad bin edges")
        require(within(self.columns, 0, len(schema.columns)), "a variable whose column does not exist")
        require(np.all(np.diff(self.columns) > 0), "variables out of order")
        n_levels = schema.n_levels[self.columns]
        require(np.all((n_levels == 0) == (self.n_edges > 0)), "bins that do not suit their column")
        require(np.all(self.n_states == np.maximum(n_levels, self.n_edges + 1)), "states that do not suit their column")
        owner = np.repeat(np.arange(len(self)), self.n_edges)
        require(np.all((self.edges[1:] > self.edges[:-1]) | (owner[1:] > owner[:-1])), "bin edges out of order")


@kernel
def _fill_states(
    values: Floats, columns: Ints, first_edge: Longs, n_edges: Ints, edges: Floats, start: int, stop: int, out: Ints
) -> None:
    for variable in range(start, stop):
        cells, states, first = values[columns[variable]], out[variable], first_edge[variable]
        if n_edges[variable] == 0:
            for row in range(cells.size):
                states[row] = np.int32(cells[row] if cells[row] == cells[row] else MISSING)
            continue
        for block in range(0, cells.size, 1024):  # Comparing with every edge vectorises; a binary search does not.
            end = min(block + 1024, cells.size)
            for row in range(block, end):
                states[row] = 0 if cells[row] == cells[row] else MISSING
            for position in range(first, first + n_edges[variable]):
                edge = edges[position]
                for row in range(block, end):
                    states[row] += cells[row] > edge
