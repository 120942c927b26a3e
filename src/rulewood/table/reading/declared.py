"""Columns whose type a file declares, as ARFF and C4.5 files do."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import polars as pl

from rulewood.runtime.errors import DataError, listing
from rulewood.runtime.limits import MAX_COLUMNS
from rulewood.table.reading import dates
from rulewood.table.reading.blocks import shortened
from rulewood.table.reading.numbers import narrowed


class Attribute(NamedTuple):
    name: str
    kind: Literal["number", "levels", "text", "date", "time"]
    levels: tuple[str, ...] = ()
    date_format: str = ""


def check_attributes(attributes: Sequence[Attribute], place: str) -> None:
    if len(attributes) > MAX_COLUMNS:
        raise DataError(f"{place} has {len(attributes):,} columns, over the limit of {MAX_COLUMNS:,}. Select fewer.")
    for attribute in attributes:
        if repeated := [level for level, count in Counter(attribute.levels).items() if count > 1]:
            raise DataError(f"{place} declares {listing(repeated)} twice for {attribute.name!r}. List each value once.")


def declared_column(attribute: Attribute, cells: Sequence[str | None], lines: Sequence[int], place: str) -> pl.Series:
    """``lines`` gives each cell's line in the file."""
    text = pl.Series(cells, dtype=pl.String)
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
        values = dates.as_dates_if_midnights(dates.in_format(text, attribute.date_format))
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


def declared_table(
    attributes: Sequence[Attribute], rows: Sequence[Sequence[str | None]], lines: Sequence[int], place: str
) -> pl.DataFrame:
    for row, line in zip(rows, lines, strict=True):
        if len(row) != len(attributes):
            raise DataError(
                f"{place}, line {line:,}, has {len(row):,} value(s), but {len(attributes):,} are declared. "
                "Give one for each column, and ? for a missing one."
            )
    columns = zip(attributes, zip(*rows, strict=True) if rows else [()] * len(attributes), strict=True)
    return pl.DataFrame({column.name: declared_column(column, cells, lines, place) for column, cells in columns})
