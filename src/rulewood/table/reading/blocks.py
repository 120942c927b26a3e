"""Rows as a file holds them, with the means to tell the user where a cell is."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import polars as pl

HEAD_ROWS = 200
"""How many rows settle a file's separator and header."""


@dataclass(frozen=True)
class Block:
    cells: pl.DataFrame
    origins: list[tuple[str, pl.Series]]
    """For each run of rows, its file and its row numbers there."""
    share: float = 1.0
    """How much of its file this is."""
    ragged: dict[int, int] = field(default_factory=dict)
    """The rows that were filled or cut to fit, and how many cells each had."""

    @staticmethod
    def numbered(cells: pl.DataFrame, place: str, first_row: int = 1, share: float = 1.0) -> "Block":
        return Block(cells, [(place, pl.int_range(first_row, first_row + cells.height, eager=True))], share)

    @property
    def rows(self) -> pl.Series:
        ((_, rows),) = self.origins
        return rows

    def without(self, dropped: pl.Series) -> "Block":
        if not dropped.any():
            return self
        kept = ~dropped.fill_null(False)
        return replace(self, cells=self.cells.filter(kept), origins=[(self.origins[0][0], self.rows.filter(kept))])

    def where(self, index: int) -> str:
        for place, rows in self.origins:
            if index < len(rows):
                return f"{place}, row {rows[index]:,}"
            index -= len(rows)
        raise IndexError(index)


class Written(NamedTuple):
    """One column of a block."""

    text: pl.Series
    block: Block

    @property
    def name(self) -> str:
        return self.text.name

    def example(self, among: pl.Series) -> str:
        """The first of some cells, for a message."""
        index = among.arg_true()[0]
        return f"{shortened(self.text[index])} ({self.block.where(index)})"


class Grid(Protocol):
    """A CSV file or a sheet: cells of text, before anything is known about a header."""

    place: str
    head: list[list[str]]
    """The first rows, empty ones included."""
    expects_points: bool
    """Whether 1.234 is a fraction unless something speaks against it."""

    def blocks(self, after_row: int, width: int, least: int) -> Iterator[Block]:
        """The rows as ``width`` columns. One with fewer than ``least`` cells, or with more values, is ragged."""


def shortened(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def extent(row: list[str]) -> int:
    """How many cells a row has, up to its last value."""
    return next((position for position in range(len(row), 0, -1) if row[position - 1].strip()), 0)


def sample(text: pl.Series, size: int = 40) -> list[str]:
    """Some values from all along a column."""
    known = text.drop_nulls() if text.null_count() else text
    return (known if len(known) <= size else known.gather_every(len(known) // size)).to_list()
