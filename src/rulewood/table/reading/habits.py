"""Cells that can be read in two ways, such as 1,234 and 01/02/2024, and what in a file settles which is meant."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import polars as pl

from rulewood.runtime.errors import DataError, notice
from rulewood.table.reading.blocks import Block, Written
from rulewood.table.reading.options import ReadOptions

Readings = dict[str, pl.Series]
"""A column's values under each of two conventions, null where a cell does not fit. The keys are the flags."""


@dataclass(frozen=True)
class Doubt:
    """One question about how a file is written."""

    what: str
    readings: Callable[[pl.Series], Readings | None]
    """None for a column that has no bearing on the question."""


def readable(readings: Readings) -> pl.Series:
    first, second = readings.values()
    return first.is_not_null() | second.is_not_null()


def _votes(readings: Readings) -> dict[str, int]:
    """For each convention, how many cells fit no other."""
    n_readable = int(readable(readings).sum())
    counts = [n_readable - values.count() for values in readings.values()]
    return {flag: count for flag, count in zip(readings, reversed(counts), strict=True) if count}


class Habits:
    """Settles each column once for a whole source, so that every block of it is read alike."""

    def __init__(self, options: ReadOptions, blocks: Callable[[], Iterable[Block]], expects_points: bool) -> None:
        self.options, self.expects_points, self._blocks = options, expects_points, blocks
        self.units: dict[str, str] = {}
        self.short_years: set[str] = set()
        self._settled: dict[str, str] = {}
        self._evidence: dict[Doubt, dict[str, set[str]]] = {}

    def choose(
        self, doubt: Doubt, column: Written, readings: Readings, given: str | None, usual: str | None = None
    ) -> pl.Series:
        """``given`` is the user's choice; ``usual`` holds where nothing in the file speaks against it."""
        first, second = readings.values()
        if first is second:
            return first
        votes = _votes(readings)
        flag = given or self._settled.get(column.name) or max(votes, key=votes.__getitem__, default=None)
        if flag is None:
            if not (first != second).any():
                return first
            flag = self._from_elsewhere(doubt, column, readings, usual)
        self._settled[column.name] = flag
        if set(votes) - {flag} and not (given and self.options.lists("numbers", column.name)):
            misfit = column.example(readings[flag].is_null() & readable(readings))
            raise DataError(
                f"Column {column.name!r} is read as with {flag}, but holds {misfit}, which has another {doubt.what}. "
                f"Write the column in one way, or read it as text with --text {column.name!r}."
            )
        return readings[flag]

    def allows(self, name: str, flag: str) -> bool:
        """Record what a column shows, unless it has shown the contrary before."""
        return self._settled.setdefault(name, flag) == flag

    def _from_elsewhere(self, doubt: Doubt, column: Written, readings: Readings, usual: str | None) -> str:
        if doubt not in self._evidence:
            self._evidence[doubt] = self._survey(doubt)
        evidence = self._evidence[doubt]
        if own := evidence.get(column.name):
            return min(own)  # If it shows both, the block that shows the other one is refused.
        flags = set().union(*evidence.values())
        if usual and flags <= {usual}:
            return usual
        (flag, first), (other_flag, second) = readings.items()
        index = (first != second).arg_true()[0]
        example = column.example(first != second)
        if len(flags) == 1 and not usual:
            (found,) = flags
            notice(
                f"Column {column.name!r}: {example} is read as {readings[found][index]}, "
                f"with the {doubt.what} of column {next(iter(evidence))!r}."
            )
            return found
        raise DataError(
            f"Column {column.name!r} holds {example}, and the file does not settle its {doubt.what}. "
            f"Pass {flag} to read it as {first[index]}, or {other_flag} for {second[index]}."
        )

    def _survey(self, doubt: Doubt) -> dict[str, set[str]]:
        evidence: dict[str, set[str]] = {}
        for block in self._blocks():
            for name, text, _ in map(block.column, block.cells.columns):
                readings = doubt.readings(text) if text.dtype == pl.String else None
                if readings and readable(readings).sum() > 0.5 * text.count() and (votes := _votes(readings)):
                    evidence.setdefault(name, set()).update(votes)
        return evidence
