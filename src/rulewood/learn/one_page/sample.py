"""The rows that the search works on: binned, weighted, and laid out row by row."""

from typing import NamedTuple

import numpy as np

from rulewood.runtime.arrays import Bytes, Flags, Floats, Ints
from rulewood.table.binning import Binned
from rulewood.table.dataset import Dataset


class Sample(NamedTuple):
    cells: Bytes
    """Shape (n_rows, n_columns). Bin 0 is missing."""
    y: Ints
    weights: Floats
    n_bins: Ints
    is_category: Flags

    def all_rows(self) -> Ints:
        return np.arange(len(self.y), dtype=np.int32)

    def all_columns(self) -> Ints:
        return np.arange(len(self.n_bins), dtype=np.int32)

    def with_columns(self, columns: Ints) -> "Sample":
        return Sample(
            self.cells.take(columns, axis=1), self.y, self.weights, self.n_bins[columns], self.is_category[columns]
        )

    def with_rows(self, rows: Ints) -> "Sample":
        return self._replace(cells=self.cells.take(rows, axis=0), y=self.y[rows], weights=self.weights[rows])


def distinct_rows(data: Dataset, table: Binned) -> tuple[Sample, Ints]:
    """Equal rows merged, in an order that depends on their cells alone; and the table's columns that were kept.

    So neither the order of the rows, nor whether one is repeated or weighted, can change a random draw. Constant
    columns and copies of an earlier column are left out.
    """
    first_of: dict[tuple[bool, bytes], int] = {}
    for column in data.usable_columns.tolist():
        codes = table.codes[column]
        if codes.min() < codes.max():
            first_of.setdefault((bool(table.bins.is_category[column]), codes.tobytes()), column)
    columns = np.array(list(first_of.values()), dtype=np.int32)
    keys = data.y.astype(np.uint64) << np.uint64(8)
    for column in columns:
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
        keys += table.codes[column]
    order = np.argsort(keys * np.uint64(0x9E3779B97F4A7C15))
    starts = np.flatnonzero(np.append(True, np.diff(keys[order]) != 0))
    rows = order[starts]
    cells = np.ascontiguousarray(table.codes[columns].T).take(rows, axis=0)
    weights = np.add.reduceat(data.weights[order], starts)
    return Sample(cells, data.y[rows], weights, table.bins.n_bins[columns], table.bins.is_category[columns]), columns
