"""Count tables. The counts of two batches of rows add up to the counts of both."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rulewood.models.inference import find_cells, strides_and_starts
from rulewood.models.variables import Variables
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import parallel_ranges
from rulewood.table.dataset import Dataset

_BLOCK = 1024


class Rows(NamedTuple):
    """A batch of training rows as states."""

    states: Ints
    n_states: Ints
    labels: Ints
    n_classes: int
    weights: Floats

    @classmethod
    def of(cls, data: Dataset, variables: Variables, n_jobs: int | None = None) -> "Rows":
        return cls(variables.states(data.values, n_jobs), variables.n_states, data.y, data.n_classes, data.weights)


class Source(NamedTuple):
    """Training rows, wherever they are. The learners need them only as sums over batches."""

    n_states: Ints
    n_classes: int
    total: Callable[..., Floats]
    """``total(function, *arguments)`` is the sum of ``function(rows, *arguments)`` over every batch of ``Rows``."""
    rows: Rows | None = None
    """The one batch, if it is at hand."""
    n_jobs: int | None = 1

    @classmethod
    def of(cls, rows: Rows, n_jobs: int | None = None) -> "Source":
        def total(function: Callable[..., Floats], *arguments: Any) -> Floats:
            return function(rows, *arguments, n_jobs=n_jobs)

        return cls(rows.n_states, rows.n_classes, total, rows, n_jobs)


def count(rows: Rows, family: Ints, n_jobs: int | None = None) -> Floats:
    """Shape (n_cells, n_classes): each family's table, as a Network lays it out, over the rows that know it all."""
    stride, start = strides_and_starts(rows.n_states, family)
    counts = np.zeros((start[-1], rows.n_classes))

    def work(first: int, stop: int) -> None:
        where = np.empty(_BLOCK, np.int64)
        _tally(rows.states, rows.labels, rows.weights, family, stride, start, first, stop, where, counts)

    parallel_ranges(work, len(family), 1_000_000 // max(1, len(rows.labels)), n_jobs)
    return counts


@kernel
def _tally(
    states: Ints,
    labels: Ints,
    weights: Floats,
    family: Ints,
    stride: Longs,
    start: Longs,
    first: int,
    stop: int,
    where: Longs,
    out: Floats,
) -> None:
    for block in range(0, labels.size, where.size):
        n_rows = min(where.size, labels.size - block)
        for table in range(first, stop):
            find_cells(states, family[table], stride[table], start[table], block, n_rows, where)
            for row in range(n_rows):
                if where[row] >= 0:
                    out[where[row], labels[block + row]] += weights[block + row]
