"""Rows as a file holds them, with the means to tell the user where a cell is."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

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

    def column(self, name: str) -> "Written":
        return Written(name, nameless(self.cells[name]), self)

    def without(self, dropped: pl.Series) -> "Block":
        if not dropped.any():
            return self
        kept = ~dropped.fill_null(False)
        return replace(self, cells=self.cells.filter(kept), origins=[(self.origins[0][0], self.rows.filter(kept))])

    def taken(self, indices: NDArray[np.intp]) -> "Block":
        """Some rows, in ascending order, in memory of their own."""
        origins, start = [], 0
        for place, rows in self.origins:
            low, high = np.searchsorted(indices, [start, start + len(rows)])
            if low < high:
                origins.append((place, rows.gather(indices[low:high] - start)))
            start += len(rows)
        # Gathered text still points into the buffers of every row that was left out; serialising copies it.
        cells = pl.read_ipc(self.cells[indices].write_ipc(None, compat_level=pl.CompatLevel.oldest()).getvalue())
        return Block(cells, origins)

    def where(self, index: int) -> str:
        for place, rows in self.origins:
            if index < len(rows):
                return f"{place}, row {rows[index]:,}"
            index -= len(rows)
        raise IndexError(index)


class Written(NamedTuple):
    """One column of a block."""

    name: str
    text: pl.Series
    block: Block

    def example(self, among: pl.Series) -> str:
        """The first of some cells, for a message."""
        index = among.arg_true()[0]
        return f"{shortened(self.text[index])} ({self.block.where(index)})"


class Guess(NamedTuple):
    """A type that a column may be parsed as at once, with its word for a missing value."""

    dtype: type[pl.DataType]
    gap: str = ""
    may_be_whole: bool = False
    """For floats: none has shown a fraction, so they may be integers that are too large for a float."""


Guesses: TypeAlias = dict[int, Guess]


class Grid(Protocol):
    """A CSV file or a sheet: cells of text, before anything is known about a header."""

    place: str
    head: list[list[str]]
    """The first rows, empty ones included."""
    expects_points: bool
    """Whether 1.234 is a fraction unless something speaks against it."""

    def blocks(self, after_row: int, width: int, least: int, guesses: Guesses) -> Iterator[Block]:
        """The rows as ``width`` columns. One with fewer than ``least`` cells, or with more values, is ragged.

        They are text, but a block may give a column as numbers where there is a guess and all of its cells bear it out.
        """


def nameless(column: pl.Series) -> pl.Series:
    """Most methods of a Series look it up by its name, and polars takes a name such as ^x$ for a pattern."""
    return column.alias("cell")


def shortened(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def extent(row: list[str]) -> int:
    """How many cells a row has, up to its last value."""
    return next((position for position in range(len(row), 0, -1) if row[position - 1].strip()), 0)


def sample(text: pl.Series, size: int = 40) -> list[str]:
    """Some values from all along a column."""
    if 2 * text.null_count() > len(text):
        text = text.drop_nulls()
    cells = text.to_list() if len(text) <= 4 * size else [text[at] for at in range(0, len(text), len(text) // size)]
    return [cell for cell in cells if cell is not None] or text.drop_nulls().head(size).to_list()
