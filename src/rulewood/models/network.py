"""Bayes classifiers: tables of log probabilities over discrete variables, with the class as one more node.

For a row and a class::

    score = log(sum over members of weight * P_member(class, the row's known variables)) + log densities

and the probabilities are the softmax of the scores. If every class scores minus infinity, which takes ``alpha=0``, they
are ``prior``. ``P_member`` is the product of the member's tables, summed over every state of each missing variable.

- Naive Bayes is one member whose tables have no ``parents``; a missing variable's table is simply left out.
- TAN is one member that is a tree: each step's message goes to one parent.
- kDB and searched networks are one member with more parents, and steps of bounded size.
- AODE is many members of equal weight. In each, one variable is the parent of all the others.

Read a network through ``variables``, ``members`` and ``normals``. The other fields are the flat form of ``members``.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rulewood.models.elimination import Step, plan
from rulewood.models.inference import NONE, Layout, Needs, add_known, add_summed_out, lay_out, make_room, threads_for
from rulewood.models.links import apply_link, log_softmax
from rulewood.models.normals import Normals, log_sum
from rulewood.models.shape import Shape, are_distributions, require, within
from rulewood.models.variables import Variables
from rulewood.runtime.arrays import Flags, Floats, Ints, Longs
from rulewood.runtime.limits import MAX_NETWORK_CELLS, MAX_PARENTS
from rulewood.runtime.threads import checkpoint, parallel_ranges
from rulewood.table.schema import Schema

CLASS = NONE
"""The ``child`` of the class's own table."""


class Table(NamedTuple):
    """P(child | parents, class), or the class's own P(class | parents), which without parents is the prior."""

    child: int
    """A position in ``Network.variables``, or ``CLASS``."""
    parents: tuple[int, ...]
    """Positions in ``Network.variables``. The class is never listed."""
    given_class: bool
    """Whether the class is a parent too. If not, a variable's table is the same for every class."""
    log_probabilities: Floats
    """One axis for each of ``variables``, then one for the class. Minus infinity occurs only with ``alpha=0``."""
    counts: Floats | None
    """The training weight behind each cell, before smoothing. Naive Bayes keeps them."""

    @property
    def variables(self) -> tuple[int, ...]:
        return self.parents if self.child == CLASS else (*self.parents, self.child)


class Member(NamedTuple):
    weight: float
    tables: tuple[Table, ...]
    """One for the class and at most one for each variable, parents before children."""
    steps: tuple[Step, ...]
    """How to sum out: one step for each variable, and ``Step.tables`` are positions in ``tables``.

    ``P_member`` is the product of the messages with an empty scope, times the class's table if that has no parents.
    """


@dataclass(frozen=True, eq=False)
class Network(Shape):
    variables: Variables
    prior: Floats
    weights: Floats
    """One for each member. They add up to 1."""
    first_table: Ints
    """Where each member's tables start, and where the last one's end."""
    family: Ints
    """For each table: its child, its parents, and then ``NONE`` as padding."""
    given_class: Flags
    order: Ints
    """Each member's children again, in the order that they are summed out."""
    log_cells: Floats
    """Shape (n_cells, n_classes): the tables, one after another."""
    counts: Floats | None = None
    normals: Normals | None = None
    """The numeric columns that are not binned. They depend on the class alone."""

    @cached_property
    def members(self) -> tuple[Member, ...]:
        return tuple(
            Member(float(weight), tuple(map(self._table, range(first, stop))), self._steps(first, stop))
            for weight, (first, stop) in zip(self.weights, self._spans, strict=True)
        )

    @property
    def is_naive(self) -> bool:
        """Whether this is one member with no arc between variables: the prior's table, then one for each variable."""
        return len(self.weights) == 1 and not np.any(self.family[:, 1:] != NONE)

    def arcs(self) -> list[tuple[int, int]]:
        """Each (parent, child) that some member has. Here ``CLASS`` is a parent like any other."""
        tables = zip(self.family.tolist(), self.given_class.tolist(), strict=True)
        families = ((child, [CLASS] * given + [p for p in rest if p != NONE]) for (child, *rest), given in tables)
        return list(dict.fromkeys((parent, child) for child, parents in families for parent in parents))

    def above(self, variables: Longs) -> tuple["Network", Longs]:
        """The tables of these variables, the class and their ancestors, and which variables those are.

        It gives the same ``log_joint`` where only these are known, since every other table then sums to 1.
        """
        is_kept, n_kept = np.zeros(len(self.variables) + 1, np.bool_), 0
        is_kept[variables] = is_kept[CLASS] = True
        while n_kept < (n_kept := int(is_kept.sum())):
            is_kept[self.family[is_kept[self.family[:, 0]]]] = True
        kept, tables = np.flatnonzero(is_kept[:-1]), is_kept[self.family[:, 0]]
        renumbered = np.append(np.cumsum(is_kept[:-1]) - 1, CLASS).astype(np.int32)
        first_table = np.append(0, np.cumsum(tables)).astype(np.int32)[self.first_table]
        structure = (
            renumbered[self.family[tables]],
            self.given_class[tables],
            renumbered[self.order[is_kept[self.order]]],
        )
        cells = self.log_cells[np.repeat(tables, np.diff(self.layout.start))]
        return Network(self.variables.subset(kept), self.prior, self.weights, first_table, *structure, cells), kept

    def scores(self, values: Floats, n_jobs: int | None = None) -> Floats:
        """Shape (n_rows, n_classes): the log joint probability of each class and the row's known values."""
        scores = self.log_joint(self.variables.states(values, n_jobs), n_jobs)
        if self.normals is not None:
            self.normals.add_log_densities(values, scores, n_jobs)
        return scores

    def outputs(self, values: Floats, n_jobs: int | None = None) -> Floats:
        return apply_link("softmax", self._possible(self.scores(values, n_jobs)))

    def log_outputs(self, values: Floats, n_jobs: int | None = None) -> Floats:
        return log_softmax(self._possible(self.scores(values, n_jobs)))

    def log_joint(self, states: Ints, n_jobs: int | None = None) -> Floats:
        """The tables' part of the scores, from ``variables.states``. To sum a known cell out, set it to ``MISSING``."""
        gaps = np.flatnonzero(states.min(axis=1, initial=0) < 0)
        summed = gaps[self._is_parent[gaps]]  # A missing variable with no children needs no sum.
        needs = self._needs if summed.size else None
        return _sum_members(self.layout, self._spans, self.weights, states, summed, needs, n_jobs)

    def used_columns(self) -> Ints:
        return self._used_columns

    @cached_property
    def _used_columns(self) -> Ints:
        densities = () if self.normals is None else self.normals.columns
        return np.union1d(self.variables.columns, densities).astype(np.int32)

    def size(self) -> tuple[int, str]:
        return self.log_cells.size + (0 if self.normals is None else 2 * self.normals.means.size), "table entries"

    @cached_property
    def layout(self) -> Layout:
        return lay_out(self.variables.n_states, self.family, self.order, self.log_cells)

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        return list(pairwise(self.first_table.tolist()))

    @cached_property
    def _is_parent(self) -> Flags:
        return np.isin(np.arange(len(self.variables)), self.family[:, 1:])

    @cached_property
    def _needs(self) -> Needs:
        n_states = self.variables.n_states.tolist()
        each = [Needs.of(self._steps(first, stop), n_states) for first, stop in self._spans]
        return Needs(*map(max, zip(*each, strict=True)))

    def _steps(self, first: int, stop: int) -> tuple[Step, ...]:
        order = [variable for variable in self.order[first:stop].tolist() if variable != CLASS]
        return plan(self.family[first:stop].tolist(), order, self.variables.n_states.tolist())

    def _table(self, position: int) -> Table:
        child, *others = self.family[position].tolist()
        parents = tuple(parent for parent in others if parent != NONE)
        shape = [*self.variables.n_states[[*parents, child] if child != CLASS else list(parents)], -1]
        cells = slice(*self.layout.start[position : position + 2])
        counts = None if self.counts is None else self.counts[cells].reshape(shape)
        return Table(child, parents, bool(self.given_class[position]), self.log_cells[cells].reshape(shape), counts)

    def _possible(self, scores: Floats) -> Floats:
        if scores.size and scores.min() == -np.inf:
            with np.errstate(divide="ignore"):
                scores[scores.max(axis=1) == -np.inf] = np.log(self.prior)
        return scores

    def validate(self, schema: Schema) -> None:
        n_classes = len(schema.classes)
        self.variables.validate(schema)
        require(n_classes and self.prior.shape == (n_classes,) and are_distributions(self.prior), "a bad prior")
        require(self.weights.ndim == 1 and are_distributions(self.weights), "bad member weights")
        self._validate_structure()
        sizes = table_sizes(self.variables.n_states, self.family)
        require(self.log_cells.shape == (sizes.sum(), n_classes), "tables of the wrong size")
        require(self._needs.n_cells * n_classes <= MAX_NETWORK_CELLS, "a network over the limit on width")
        self._validate_cells()
        if self.counts is not None:
            require(self.counts.shape == self.log_cells.shape, "counts of the wrong shape")
            require(np.all(np.isfinite(self.counts) & (self.counts >= 0)), "a bad count")
        if self.normals is not None:
            self.normals.validate(schema)
            require(not np.isin(self.normals.columns, self.variables.columns).any(), "a column that is used twice")

    def _validate_structure(self) -> None:
        require(self.family.ndim == 2 and 0 < self.family.shape[1] <= MAX_PARENTS + 1, "tables of the wrong shape")
        require(self.order.shape == self.given_class.shape == self.family.shape[:1], "tables of the wrong shape")
        require(within(self.family, NONE, len(self.variables)), "a table whose variable does not exist")
        require(self.first_table.shape == (len(self.weights) + 1,), "members of the wrong shape")
        require(self.first_table[0] == 0 and self.first_table[-1] == len(self.family), "a table without a member")
        require(np.all(self.first_table[1:] > self.first_table[:-1]), "members out of order")
        for first, stop in self._spans:
            placed = validate_families(self.family[first:stop], self.given_class[first:stop])
            require(CLASS in placed, "a member without a table for the class")
            require(sorted(self.order[first:stop].tolist()) == sorted(placed), "a bad order of summing out")

    def _validate_cells(self) -> None:
        require(np.all(self.log_cells <= 1e-9), "a bad probability")
        sizes, shares = np.diff(self.layout.start), np.exp(self.log_cells)
        of_class = np.repeat(self.family[:, 0] == CLASS, sizes)
        require(are_distributions(shares[of_class]), "probabilities that do not add up to 1")
        children = self.family[:, 0] != CLASS
        n_states = self.variables.n_states[self.family[children, 0]]
        lengths = np.repeat(n_states, sizes[children] // n_states)
        sums = np.add.reduceat(shares[~of_class], np.cumsum(lengths) - lengths) if lengths.size else 1
        require(np.allclose(sums, 1, atol=1e-6), "probabilities that do not add up to 1")


def table_sizes(n_states: Ints, family: Ints) -> Floats:
    """As floats, which an altered file cannot overflow."""
    return np.append(n_states, 1.0)[family].prod(axis=1)


def validate_families(family: Ints, given_class: Flags) -> set[int]:
    """Check that one member's tables form a graph without cycles, and return their children."""
    placed: set[int] = set()
    for (child, *others), given in zip(family.tolist(), given_class.tolist(), strict=True):
        parents = [parent for parent in others if parent != NONE] + [CLASS] * given
        require(child not in placed and len(set(parents)) == len(parents), "a variable listed twice")
        require(placed.issuperset(parents), "a table that comes before its parent's")
        placed.add(child)
    return placed


def _sum_members(
    layout: Layout,
    spans: Sequence[tuple[int, int]],
    weights: Floats,
    states: Ints,
    summed: Longs,
    needs: Needs | None,
    n_jobs: int | None,
) -> Floats:
    """The log of the weighted sum of the members' probabilities. Rows that lack one of ``summed`` need ``needs``."""
    n_rows, n_lanes = states.shape[1], layout.log_cells.shape[1]
    scores = np.empty((n_rows, n_lanes))
    work = n_lanes * (len(layout.family) + (needs.n_cells * len(spans) // 16 if needs else 0))
    block = max(1, min(2**13 // n_lanes + 16, 2**18 // (n_lanes * len(spans)), 2**24 // work))
    with np.errstate(divide="ignore"):
        log_weights = np.log(weights)[:, None, None]

    def score(start: int, stop: int) -> None:
        where, room = np.empty(block, np.int64), make_room(layout, needs) if needs else None
        for first in range(start, stop, block):
            checkpoint()
            end = min(first + block, stop)
            parts = np.broadcast_to(log_weights, (len(spans), end - first, n_lanes)).copy()
            rows = np.flatnonzero((states[summed, first:end] < 0).any(axis=0))
            for span, part in zip(spans, parts, strict=True):
                add_known(layout, *span, states, first, where, part)
                if room and rows.size:
                    add_summed_out(layout, *span, states, first, rows, room, part)
            scores[first:end] = parts[0] if len(spans) == 1 else log_sum(parts)

    n_jobs = threads_for(needs.n_cells * n_lanes if needs else 0, n_jobs)
    parallel_ranges(score, n_rows, max(block, math.ceil(2**21 / work)), n_jobs)
    return scores
