"""A labelled table, read once into NumPy, from which checks and folds take rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewood.runtime.arrays import Flags, Floats
from rulewood.runtime.errors import DataError, ParameterError, suggestion
from rulewood.runtime.threads import parallel_map
from rulewood.table import targets
from rulewood.table.cells import Cells, Ordered, cells_of, size_of, take
from rulewood.table.encoding import check_size
from rulewood.table.frames import Frame, as_frame, column_jobs, is_pandas
from rulewood.table.schema import Label, Schema, match_names


@dataclass(frozen=True, eq=False)
class Examples:
    """Nothing here is learned from the rows: levels, bins and class weights are left to each fit."""

    names: list[str]
    columns: list[Cells]
    target: str
    classes: tuple[Label, ...]
    """Empty for regression."""
    y: NDArray[Any]
    """Positions in ``classes``, or the numeric targets."""
    weights: Floats
    """All above zero."""
    present: Flags
    """Which rows of the user's table these are: those of weight zero are absent."""
    from_pandas: bool = False
    hidden: frozenset[str] = frozenset()
    """Columns that learners see as empty, which leaves the others' positions as they are."""

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @cached_property
    def outcome(self) -> Schema:
        """The target and its classes, without columns."""
        return Schema((), self.target, self.classes)

    def labels(self, rows: Any = slice(None)) -> NDArray[Any]:
        """The user's own labels or numbers."""
        return self.outcome.class_array[self.y[rows]] if self.classes else self.y[rows]

    def frame(self, rows: NDArray[Any]) -> Frame:
        """Some rows, as a table that estimators accept."""

        def column(position: int) -> Cells:
            if self.names[position] in self.hidden:
                return Ordered(np.full(len(rows), np.nan))
            return take(self.columns[position], rows)

        return Frame(self.names, True, len(rows), column)

    def cells_for(self, given: Any, role: str) -> Cells:
        """A column by its name, or the user's own value for each row."""
        if isinstance(given, str):
            return self.columns[self.names.index(find_columns([given], self.names, role)[0])]
        if np.ndim(given) != 1 or size_of(cells := cells_of(given, role)) != len(self.present):
            raise ParameterError(
                f"{role} must name a column, or have a value for each of the {len(self.present):,} rows."
            )
        return take(cells, np.flatnonzero(self.present))

    def without(self, names: Collection[str]) -> "Examples":
        return replace(self, hidden=self.hidden.union(names))

    def compacted(self) -> "Examples":
        """With the hidden columns gone altogether."""
        shown = {name: cells for name, cells in zip(self.names, self.columns, strict=True) if name not in self.hidden}
        return replace(self, names=list(shown), columns=list(shown.values()), hidden=frozenset())


def find_columns(wanted: Sequence[str], names: Sequence[str], role: str) -> list[str]:
    """The table's own spelling of each wanted name. ``role`` is the option or parameter that gave them."""
    found = []
    for name in wanted:
        if (position := match_names([name], names)[0]) is None:
            raise DataError(f"{role} names {name!r}, but there is no such column. {suggestion(name, names)}")
        found.append(names[position])
    return found


def examples_of(X: Any, y: Any, sample_weight: Any = None, *, regression: bool = False) -> Examples:
    frame = as_frame(X)
    if not frame.n_rows or not frame.names:
        raise DataError(f"The table has no {'columns' if frame.n_rows else 'rows'} to learn from. Add some.")
    check_size(frame)
    name, classes, encoded, weights, rows = targets.encode_target(y, sample_weight, frame.n_rows, regression=regression)
    columns = parallel_map(frame.cells, range(len(frame.names)), column_jobs(frame.n_rows, None))
    present = np.full(frame.n_rows, rows is None)
    if rows is not None:
        columns, present[rows] = [take(column, rows) for column in columns], True
    return Examples(frame.names, columns, name, classes, encoded, weights, present, is_pandas(X))
