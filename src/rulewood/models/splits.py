"""The tests at the inner nodes of trees."""

from typing import NamedTuple

import numpy as np

from rulewood.models.condition import Condition
from rulewood.models.shape import require, within
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.kernel import inline
from rulewood.table.schema import Schema

SPREAD = -1


class Splits(NamedTuple):
    """A table of tests. Several nodes may share one, which keeps binned forests small."""

    column: Ints
    threshold: Floats
    """A value at most this takes branch 0, a larger one branch 1. NaN marks a test on a category.

    Infinity sends every known value to branch 0, so that the test only asks whether the value is missing.
    """
    n_branches: Ints
    missing: Ints
    """The branch of a missing value, or ``SPREAD``: it takes every branch, in proportion to their weights."""
    level_start: Ints
    """Test ``i`` lists ``level_code[level_start[i]:level_start[i + 1]]``, in rising order.

    A level that it does not list goes where a missing value goes.
    """
    level_code: Ints
    level_branch: Ints

    def conditions(self, split: int) -> list[Condition]:
        """What sends a row wholly down each branch."""
        column, threshold, missing = int(self.column[split]), float(self.threshold[split]), int(self.missing[split])
        if threshold == threshold:
            return [
                Condition(column, at_most=threshold, or_missing=missing == 0),
                Condition(column, above=threshold, or_missing=missing == 1),
            ]
        listed = slice(self.level_start[split], self.level_start[split + 1])
        pairs = list(zip(self.level_code[listed].tolist(), self.level_branch[listed].tolist(), strict=True))
        levels: list[list[int]] = [[] for _ in range(self.n_branches[split])]
        for code, branch in pairs:
            levels[branch].append(code)
        conditions = [Condition(column, levels=tuple(codes)) for codes in levels]
        if missing != SPREAD:
            others = tuple(code for code, branch in pairs if branch != missing)
            conditions[missing] = Condition(column, levels=others, negated=True, or_missing=True)
        return conditions

    def validate(self, schema: Schema) -> None:
        n_splits, n_listed = self.column.size, self.level_code.size
        shapes = [(n_splits,)] * 4 + [(n_splits + 1,), (n_listed,), (n_listed,)]
        require([array.shape for array in self] == shapes, "split arrays of unequal length")
        require(within(self.column, 0, len(schema.columns)), "a split on a column that does not exist")
        n_levels = schema.n_levels[self.column]
        listed = self.level_start[1:].astype(np.int64) - self.level_start[:-1]
        on_category = np.isnan(self.threshold)
        require(np.array_equal(on_category, n_levels > 0), "a split of the wrong kind for its column")
        require(within(self.n_branches, 2, np.maximum(n_levels, 1) + 2), "a split with a wrong number of branches")
        require(within(self.missing, SPREAD, self.n_branches), "a missing-value branch that does not exist")
        require(self.level_start[0] == 0 and self.level_start[-1] == n_listed, "bad level lists")
        require(within(listed, 0, n_levels + 1), "bad level lists")
        owner = np.repeat(np.arange(n_splits), listed)
        require(within(self.level_code, 0, n_levels[owner]), "a level that does not exist")
        require(np.all((np.diff(self.level_code) > 0) | (np.diff(owner) > 0)), "levels out of order")
        require(within(self.level_branch, 0, self.n_branches[owner]), "a level's branch that does not exist")


@inline
def branch_of(splits: Splits, split: int, value: float) -> int:
    """The branch that an encoded value takes, or ``SPREAD``."""
    threshold = splits.threshold[split]
    if value != value:
        return int(splits.missing[split])
    if threshold == threshold:
        return int(value > threshold)
    place = int(splits.level_start[split])
    size = splits.level_start[split + 1] - place
    if size == 0:
        return int(splits.missing[split])
    while size > 1:
        half = size >> 1
        place += half * (splits.level_code[place + half] <= value)
        size -= half
    return int(splits.level_branch[place] if splits.level_code[place] == value else splits.missing[split])
