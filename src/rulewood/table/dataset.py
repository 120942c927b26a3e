"""A training table, encoded once and shared by every learner, member and fold that uses it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewood.runtime.arrays import Floats, Ints
from rulewood.table.schema import Schema
from rulewood.table.sorting import SortedColumns, sort_columns


@dataclass(frozen=True, eq=False)
class Dataset:
    """Learners read these arrays and never write to them."""

    schema: Schema
    values: Floats
    """Shape (n_columns, n_rows), as ``Column`` describes."""
    y: NDArray[Any]
    """Class positions (int32), or for regression the targets (float64). A class may have no rows."""
    weights: Floats
    """All above zero, and on the scale of row counts."""
    shared: dict[Any, Any] = field(default_factory=dict)
    """What has been worked out from ``values`` alone, such as sorted orders and bins."""

    @property
    def n_rows(self) -> int:
        return self.values.shape[1]

    @property
    def n_classes(self) -> int:
        return len(self.schema.classes)

    @cached_property
    def class_totals(self) -> Floats:
        return np.bincount(self.y, self.weights, minlength=self.n_classes).astype(np.float64)

    @cached_property
    def has_whole_weights(self) -> bool:
        return bool((self.weights == np.rint(self.weights)).all())

    @property
    def usable_columns(self) -> Ints:
        """The columns with a known value. The others must change nothing, not even which random numbers are drawn."""
        if "usable" not in self.shared:
            known = ~np.isnan(self.values[:, 0])
            known[~known] = [not np.isnan(self.values[column]).all() for column in np.flatnonzero(~known)]
            self.shared["usable"] = np.flatnonzero(known).astype(np.int32)
        return self.shared["usable"]

    def sorted_columns(self, n_jobs: int | None) -> SortedColumns:
        """The rows in order of each ordered column."""
        if "sorted" not in self.shared:
            usable = self.usable_columns
            self.shared["sorted"] = sort_columns(self.values, usable[self.schema.n_levels[usable] == 0], n_jobs)
        return self.shared["sorted"]

    def reweighted(self, weights: Floats) -> "Dataset":
        """The same table under other weights, without the rows of weight zero: a fold, a bootstrap or a round."""
        kept = weights > 0
        if kept.all():
            return Dataset(self.schema, self.values, self.y, weights, self.shared)
        shared = {"sorted": self.shared["sorted"].restricted(kept)} if "sorted" in self.shared else {}
        return Dataset(self.schema, self.values_of(np.flatnonzero(kept)), self.y[kept], weights[kept], shared)

    def values_of(self, rows: NDArray[Any]) -> Floats:
        """Some rows' values, laid out for scoring."""
        return self.values.take(rows, axis=1)

    def folds(self, n_folds: int, seed: int) -> Ints:
        """A fold for each row, with every class (or every stretch of a numeric target) dealt out evenly."""
        shuffled = np.random.default_rng(seed).permutation(self.n_rows)
        folds = np.empty(self.n_rows, dtype=np.int32)
        folds[shuffled[np.argsort(self.y[shuffled], kind="stable")]] = np.arange(self.n_rows) % n_folds
        return folds
