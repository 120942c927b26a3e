"""Keeps a growing network narrow, so that missing values can always be summed out exactly, in SQL too."""

import math
from collections.abc import Iterable, Sequence

from rulewood.learn.bayes.counting import Source

CELL_BUDGET = 2**24
"""About the most cells, over all tables and classes, that a learner puts in one model."""


def cells_allowed(source: Source, max_cells: int) -> int:
    """``max_cells``, or fewer where so many columns and classes would pass the budget."""
    return min(max_cells, CELL_BUDGET // (max(1, len(source.n_states)) * source.n_classes))


class WidthGuard:
    """Tracks each step's scope under a fixed order of summing out."""

    def __init__(self, order: Iterable[int], n_states: Sequence[int], max_cells: int) -> None:
        self._turn = {variable: turn for turn, variable in enumerate(order)}
        self._sizes = [n_states[variable] for variable in self._turn]
        self._scopes: list[set[int]] = [set() for _ in self._turn]
        self._max_cells = max_cells

    def admit(self, family: Iterable[int], *, always: bool = False) -> bool:
        """Take on a table over these variables, unless some step would then have more than ``max_cells`` cells."""
        joined, grown = {self._turn[variable] for variable in family if variable in self._turn}, {}
        while len(joined) > 1:
            turn = min(joined)
            joined = joined - {turn}
            if joined <= self._scopes[turn]:
                break
            joined = grown[turn] = joined | self._scopes[turn]
            if not always and self._sizes[turn] * math.prod(map(self._sizes.__getitem__, joined)) > self._max_cells:
                return False
        for turn, scope in grown.items():
            self._scopes[turn] = scope
        return True
