"""A test on one column. Rules are made of these, and so are a tree's paths."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rulewood.models.shape import require
from rulewood.runtime.arrays import Flags, Floats
from rulewood.table.moments import is_printable
from rulewood.table.schema import Schema


@dataclass(frozen=True)
class Condition:
    """On an ordered column, ``above < value <= at_most``; on a category, that the code is among ``levels``."""

    column: int
    above: float | None = None
    at_most: float | None = None
    levels: tuple[int, ...] | None = None
    """Rising codes; None on an ordered column."""
    negated: bool = False
    """Whether it is the known levels outside ``levels`` that pass."""
    or_missing: bool = False
    """Whether a missing value or an unseen level passes."""

    @property
    def passes_no_value(self) -> bool:
        """With ``or_missing``, this is "is missing"."""
        if self.levels is not None:
            return not self.levels and not self.negated
        return self.above is not None and self.above >= (math.inf if self.at_most is None else self.at_most)

    @property
    def passes_every_value(self) -> bool:
        """Without ``or_missing``, this is "is not missing"."""
        if self.levels is not None:
            return not self.levels and self.negated
        return self.above is None and self.at_most in (None, math.inf)

    def holds(self, cells: Floats) -> Flags:
        """Test the encoded cells of this condition's column."""
        passes = np.ones(len(cells), dtype=np.bool_)
        if self.levels is not None:
            passes = np.isin(cells, self.levels, invert=self.negated)
        if self.above is not None:
            passes &= cells > self.above
        if self.at_most is not None:
            passes &= cells <= self.at_most
        return np.where(np.isnan(cells), self.or_missing, passes)

    def __and__(self, other: "Condition") -> "Condition":
        """Both conditions, which are on the same column, as one."""
        or_missing = self.or_missing and other.or_missing
        if self.levels is None or other.levels is None:
            above = max((bound for bound in (self.above, other.above) if bound is not None), default=None)
            at_most = min((bound for bound in (self.at_most, other.at_most) if bound is not None), default=None)
            return Condition(self.column, above, at_most, or_missing=or_missing)
        mine, theirs = set(self.levels), set(other.levels)
        if self.negated:
            levels = mine | theirs if other.negated else theirs - mine
        else:
            levels = mine - theirs if other.negated else mine & theirs
        negated = self.negated and other.negated
        return Condition(self.column, levels=tuple(sorted(levels)), negated=negated, or_missing=or_missing)

    def validate(self, schema: Schema) -> None:
        require(0 <= self.column < len(schema.columns), "a condition on a column that does not exist")
        column = schema.columns[self.column]
        bounds = [bound for bound in (self.above, self.at_most) if bound is not None]
        require(column.is_category == (self.levels is not None), "a condition of the wrong kind for its column")
        require(not (bounds and column.is_category) and not any(map(math.isnan, bounds)), "a bad bound")
        require(all(is_printable(bound, column.kind, column.time_zone) for bound in bounds), "a date out of range")
        require(all(0 <= code < len(column.levels) for code in self.levels or ()), "a level that does not exist")


def merged(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """The same conjunction with one condition for each column, in the order that the columns first appear."""
    by_column: dict[int, Condition] = {}
    for condition in conditions:
        earlier = by_column.get(condition.column)
        by_column[condition.column] = condition if earlier is None else earlier & condition
    return tuple(by_column.values())


def is_missing(column: int, *, is_category: bool) -> Condition:
    if is_category:
        return Condition(column, levels=(), or_missing=True)
    return Condition(column, above=math.inf, or_missing=True)
