"""The rows that the search works on: binned, weighted, and laid out row by row."""

from typing import NamedTuple

import numpy as np

from rulewood.runtime.arrays import Bytes, Flags, Floats, Ints, Longs, Words
from rulewood.runtime.hashing import row_keys
from rulewood.table.binning import MAX_BINS, Binned, apply_bins, binned, find_bins
from rulewood.table.dataset import Dataset
from rulewood.table.layout import transposed

FEW_ROWS = 6_000
"""A table with at most this many distinct rows is enlarged before the search."""
_BINS_FOR_FEW_ROWS = 64


class Sample(NamedTuple):
    cells: Bytes
    """Shape (n_rows, n_columns). Bin 0 is missing."""
    y: Ints
    weights: Floats
    n_bins: Ints
    is_category: Flags

    def all_rows(self) -> Ints:
        return np.arange(len(self.y), dtype=np.int32)

    def with_columns(self, columns: Ints) -> "Sample":
        return Sample(
            self.cells.take(columns, axis=1), self.y, self.weights, self.n_bins[columns], self.is_category[columns]
        )

    def with_rows(self, rows: Ints | Longs) -> "Sample":
        return self._replace(cells=self.cells.take(rows, axis=0), y=self.y[rows], weights=self.weights[rows])

    def thinned(self, n_rows: int) -> "Sample":
        """About so many rows, standing for all. Heavy rows and rare classes are the likeliest to stay."""
        if len(self.y) <= 1.25 * n_rows:
            return self
        claims = self.weights / np.sqrt(np.bincount(self.y, self.weights))[self.y]
        chances = np.minimum(1, claims * (n_rows / claims.sum()))
        kept = np.flatnonzero(np.random.default_rng(1).random(len(chances)) < chances)
        return self._replace(weights=self.weights / chances).with_rows(kept)


def binned_table(data: Dataset, n_jobs: int | None) -> Binned:
    """Bins chosen on the distinct rows, so that a repeated row and a weighted one give the same."""
    if data.n_rows > 10 * FEW_ROWS:
        return binned(data, n_jobs)
    order, starts = _equal_rows(row_keys(data.values, data.n_rows), data.y)
    most_bins = MAX_BINS if len(starts) > FEW_ROWS else _BINS_FOR_FEW_ROWS
    distinct = data.values if len(starts) == data.n_rows else data.values_of(np.sort(order[starts]))
    bins = find_bins(distinct, data.schema.n_levels, n_jobs, most_bins)
    return Binned(bins, apply_bins(bins, data.values, n_jobs))


def distinct_rows(data: Dataset, table: Binned) -> tuple[Sample, Ints, Floats]:
    """Equal rows merged, in an order that depends on their cells alone; the columns kept; and each row's lot.

    So neither the order of the rows, nor whether one is repeated or weighted, can change a random draw. A lot is such
    a draw from 0 to 1, which rows that differ only in class share. Constant columns and copies are left out.
    """
    first_of: dict[tuple[bool, bytes], int] = {}
    for column in data.usable_columns.tolist():
        codes = table.codes[column]
        if codes.min() < codes.max():
            first_of.setdefault((bool(table.bins.is_category[column]), codes.tobytes()), column)
    columns = np.array(list(first_of.values()), dtype=np.int32)
    keys = row_keys((table.codes[column] for column in columns), data.n_rows)
    order, starts = _equal_rows(keys, data.y)
    rows, bins = order[starts], table.bins
    cells, weights = transposed(table.codes[columns]).take(rows, axis=0), np.add.reduceat(data.weights[order], starts)
    sample = Sample(cells, data.y[rows], weights, bins.n_bins[columns], bins.is_category[columns])
    return sample, columns, keys[rows] / 2.0**64


def _equal_rows(keys: Words, labels: Ints) -> tuple[Longs, Longs]:
    """The rows in order of a hash of key and class, and where each run of equal ones starts."""
    keys = keys + row_keys([labels], len(labels), seed=1)
    order = np.argsort(keys)
    return order, np.flatnonzero(np.append(True, np.diff(keys[order]) != 0))
