"""The table as one byte a cell, kept in the workers' memory for the learners that pass over it many times."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
from dask.sizeof import sizeof
from dask.utils import funcname
from distributed import wait
from numpy.typing import NDArray

from rulewood.cluster.clients import FAN_IN, add, is_local, narrowed
from rulewood.cluster.partitions import Partitions, task
from rulewood.learn.ensembles.histograms import Cells, Units, units_for
from rulewood.runtime.arrays import Bytes, Floats
from rulewood.runtime.errors import listing, notice
from rulewood.table.binning import MAX_BINS, Bins, apply_bins
from rulewood.table.dataset import Dataset

BLOCK = 65_536
"""Rows that are worked on together, so that what is worked out for them stays in the cache."""
MOST_COUNTED_ROWS = 2**26
"""Past this, a mass has no room for a count of rows beside their weight."""
_SHARD_BYTES = 2**27
_ONES = np.ones(BLOCK)
_SPENT_BYTES, _BYTES_OF_A_TASK = 2**23, 2**19


def as_kernel_array(array: NDArray[Any]) -> NDArray[Any]:
    """What comes off the wire may be read-only or unaligned, and would make kernels compile again."""
    return np.require(array, requirements=["C", "W", "A"])


def for_kernels(arrays: Any) -> Any:
    """The same for a named tuple of arrays."""
    return arrays._make(map(as_kernel_array, arrays))


@dataclass(frozen=True, eq=False)
class Shard:
    """Some neighbouring partitions."""

    cells: Cells
    """By row only."""
    y: NDArray[Any]
    weights: Floats | None
    """None where all are 1."""
    first_row: int
    """Random draws follow a row's number in the whole table, so they do not depend on how it is partitioned."""

    def blocks(self) -> Iterator["Block"]:
        """Each one's ``y`` and room are reused by the next."""
        rooms: dict[str, Floats] = defaultdict(partial(np.empty, min(BLOCK, len(self.y))))
        for start in range(0, len(self.y), BLOCK):
            rows = slice(start, min(start + BLOCK, len(self.y)))
            weights = _ONES[: rows.stop - start] if self.weights is None else self.weights[rows]
            np.copyto(y := rooms["y"][: len(weights)], self.y[rows])
            yield Block(rows, self.first_row + start, y, weights, rooms)

    @property
    def codes(self) -> Bytes:
        """Shape (n_rows, n_columns)."""
        return self.cells.by_row.reshape(len(self.y), -1)

    def all_weights(self) -> Floats:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def every(self, stride: int) -> slice:
        """The rows whose number in the whole table is a multiple of ``stride``."""
        return slice(-self.first_row % stride, None, stride)

    def __sizeof__(self) -> int:
        """Dask asks, to keep tasks beside their data and to know when to spill."""
        return self.cells.by_row.nbytes + self.y.nbytes + (0 if self.weights is None else self.weights.nbytes)


@dataclass(frozen=True, eq=False)
class Block:
    rows: slice
    first_row: int
    y: Floats
    weights: Floats
    rooms: dict[str, Floats]

    def room(self, purpose: str) -> Floats:
        """For a number a row. Dask's workers give freed memory straight back, so each new array costs page faults."""
        return self.rooms[purpose][: len(self.y)]

    def scaled_y(self, centre: float, reach: float) -> Floats:
        scaled = np.subtract(self.y, centre, out=self.room("scaled"))
        return np.divide(scaled, reach, out=scaled)


def _coded(bins: Bins, data: Dataset, first_row: int) -> Shard:
    by_row = np.ascontiguousarray(apply_bins(bins, data.values, 1).T).ravel()
    cells = Cells(by_row, by_row[:0].copy(), bins.n_bins.copy(), bins.is_category.copy(), data.n_rows)
    y = data.y.astype(np.min_scalar_type(data.n_classes)) if data.n_classes else data.y
    return Shard(cells, y, None if (data.weights == 1).all() else data.weights, first_row)


def _joined(*parts: Shard) -> Shard:
    y, weights = np.concatenate([part.y for part in parts]), None
    if any(part.weights is not None for part in parts):
        weights = np.concatenate([part.all_weights() for part in parts])
    cells = parts[0].cells._replace(by_row=np.concatenate([part.cells.by_row for part in parts]), n_rows=len(y))
    return Shard(cells, y, weights, parts[0].first_row)


class Shards:
    """Few and large, since each level of each tree costs a task for every one."""

    def __init__(self, table: Partitions) -> None:
        self.client, self.survey, self.n_threads = table.client, table.survey, len(table.threads)
        self._spent: list[Any] = []
        self._spent_bytes = 0
        schema, sizes, threads = self.survey.schema, self.survey.sizes, table.threads
        if crowded := [schema.names[column] for column in np.flatnonzero(schema.n_levels > MAX_BINS)]:
            notice(f"In {listing(crowded)}, only the {MAX_BINS} commonest levels are used. The rest count as missing.")
        size = self.survey.n_rows * (len(schema.columns) + 32)  # With the room that a pass takes for each row.
        n_shards = len(threads) * -(-size // (_SHARD_BYTES * len(threads)))
        places = (np.cumsum(sizes) - sizes / 2) * n_shards // sizes.sum()
        groups: dict[float, list[Any]] = {}
        for index, part in table.each(partial(_coded, self.survey.bins)).items():
            groups.setdefault(places[index], []).append(part)
        self.futures = [
            self.client.compute(task(_joined)(*parts), workers=[threads[turn % len(threads)]], allow_other_workers=True)
            for turn, parts in enumerate(groups.values())
        ]

    def each(self, function: Callable[..., Any], states: Sequence[Any] | None = None) -> list[Any]:
        """For each shard, the future of ``function(shard, its state)``. A state is the result of an earlier call."""
        return self.beside(function, self.futures, states or [None] * len(self.futures))

    def beside(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        """``map`` with a task for each shard, to run where its data is.

        Each call is a task group of its own. Dask takes a large group with few inputs for one that loads data, and
        sends its tasks to any worker, with a copy of their shard.
        """
        group = f"{funcname(function)}-{uuid4().hex}"
        return self.client.map(function, *arguments, key=[(group, place) for place in range(len(self.futures))])

    def exchange(
        self, split: Callable[..., Any], n_parts: int, join: Callable[..., Any], states: Sequence[Any] | None = None
    ) -> list[Any]:
        """``split(shard, its state)`` gives a piece of each part. Returns each part's future ``join(*its pieces)``."""
        pieces = self.each(split, states)
        parts = (self.beside(operator.getitem, pieces, [part] * len(pieces)) for part in range(n_parts))
        return [self.client.submit(join, *own, pure=False) for own in parts]

    def gather(self, futures: Sequence[Any]) -> list[Any]:
        """Their results. Dask delays a message that closely follows another, so futures are let go of here, a few
        passes' at a time and while the workers are busy, rather than just before the next pass is asked for."""
        if self._spent_bytes > _SPENT_BYTES:
            self._spent, self._spent_bytes = [], 0
        wait(futures)  # Ctrl-C inside gather would leave a traceback in Dask's log.
        results = self.client.gather(futures, direct=is_local(self.client) or None)
        self._spent += futures
        self._spent_bytes += _BYTES_OF_A_TASK * len(futures) + sizeof(results)
        return results

    def sum_of(self, futures: Sequence[Any]) -> Any:
        return add(*self.gather(narrowed(futures, partial(self.client.submit, add, pure=False), FAN_IN)))

    def total(self, function: Callable[..., Any], states: Sequence[Any] | None = None) -> Any:
        return self.sum_of(self.each(function, states))

    def units(self, total_weight: float, largest_target: float = 1.0, *, counted: bool = True) -> Units:
        n_rows = self.survey.n_rows
        return units_for(n_rows if counted and n_rows < MOST_COUNTED_ROWS else 0, total_weight, largest_target)
