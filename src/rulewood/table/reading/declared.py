"""Columns whose type a file declares, as ARFF and C4.5 files do."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from rulewood.runtime.errors import DataError, listing
from rulewood.runtime.limits import MAX_COLUMNS
from rulewood.table.reading import dates
from rulewood.table.reading.blocks import shortened
from rulewood.table.reading.numbers import narrowed

Row: TypeAlias = list[str | None]
_CELLS_A_BATCH = 1_000_000


class Attribute(NamedTuple):
    name: str
    kind: Literal["number", "levels", "text", "date", "time"]
    levels: tuple[str, ...] = ()
    date_format: str = ""
    takes_hyphens: bool = False
    """In place of the slashes in its format."""


def check_attributes(attributes: Sequence[Attribute], place: str) -> None:
    if len(attributes) > MAX_COLUMNS:
        raise DataError(f"{place} has {len(attributes):,} columns, over the limit of {MAX_COLUMNS:,}. Select fewer.")
    for attribute in attributes:
        if repeated := [level for level, count in Counter(attribute.levels).items() if count > 1]:
            raise DataError(f"{place} declares {listing(repeated)} twice for {attribute.name!r}. List each value once.")


def declared_column(attribute: Attribute, text: pl.Series, lines: Sequence[int], place: str) -> pl.Series:
    """``lines`` gives each cell's line in the file."""
    if attribute.kind == "text":
        return text
    if attribute.kind == "levels":
        values = text.cast(pl.Enum(attribute.levels), strict=False)
        expected = f"one of the declared values {listing(attribute.levels)}"
    elif attribute.kind == "number":
        values, expected = text.cast(pl.Float64, strict=False), "a number"
    elif attribute.kind == "time":
        values, expected = dates.clock_times(text), "a time"
    else:
        dated = text.str.replace_all("-", "/", literal=True) if attribute.takes_hyphens else text
        values = dates.as_dates_if_midnights(dates.in_format(dated, attribute.date_format))
        expected = f"a date of the form {attribute.date_format}"
    if values.null_count() > text.null_count():
        index = (values.is_null() & text.is_not_null()).arg_true()[0]
        raise DataError(
            f"{place}, line {lines[index]:,}: {attribute.name!r} is {shortened(text[index])}, which is not {expected}. "
            "Correct it, or write ? for a missing value."
        )
    if attribute.kind != "number":
        return values
    integers = text.cast(pl.Int64, strict=False)
    return integers if 0 < integers.count() == text.count() else narrowed(values.fill_nan(None))


def check_width(row: Row, line: int, width: int, place: str) -> None:
    if len(row) != width:
        raise DataError(
            f"{place}, line {line:,}, has {len(row):,} value(s), but {width:,} are declared. "
            "Give one for each column, and ? for a missing one."
        )


def declared_table(attributes: Sequence[Attribute], rows: Iterator[tuple[int, Row]], place: str) -> pl.DataFrame:
    """``rows`` come with their line numbers. Only a batch of them is held as Python's strings, which are large."""
    width, lines, cells = len(attributes), [], pl.Series(dtype=pl.String)
    while batch := list(islice(rows, 1 + _CELLS_A_BATCH // width)):
        for line, row in batch:
            check_width(row, line, width, place)
            lines.append(line)
        cells.append(pl.Series(list(chain.from_iterable(row for _, row in batch)), dtype=pl.String))
    cells, starts = cells.rechunk(), np.arange(len(lines)) * width
    return pl.DataFrame(
        {one.name: declared_column(one, cells.gather(starts + at), lines, place) for at, one in enumerate(attributes)}
    )
