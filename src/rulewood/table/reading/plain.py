"""The quick way through columns that need no care: all of them in one parallel query."""

import re
from collections.abc import Iterable

import polars as pl

from rulewood.table.reading.blocks import sample
from rulewood.table.reading.habits import Habits
from rulewood.table.reading.numbers import POINT, narrowed, shows_point

_INTEGER = re.compile(r"-?[0-9]+")
_FLOAT = re.compile(r"-?[0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]+)?")
ZERO_PADDED = r"^0[0-9]+$"


def plain_numbers(cells: pl.DataFrame, names: Iterable[str], habits: Habits) -> dict[str, pl.Series]:
    """Those of the named columns that hold nothing but numbers as a program writes them."""
    casts = {}
    for name in names:
        some = sample(cells[name], 10)
        if some and all(map(_INTEGER.fullmatch, some)):
            casts[name] = column_named(cells, name).cast(pl.Int64, strict=False)
        elif habits.options.decimal != "," and all(map(_FLOAT.fullmatch, some)) and any(map(shows_point, some)):
            casts[name] = column_named(cells, name).cast(pl.Float64, strict=False)
    found = {}
    for values in cells.select(casts.values()):
        if values.null_count() > cells[values.name].null_count():
            continue
        if values.dtype == pl.Int64:
            found[values.name] = values
        elif habits.settle(values.name, POINT):
            total = values.sum()
            found[values.name] = narrowed(values if total == total else values.fill_nan(None))
    return found


def column_named(cells: pl.DataFrame, name: str) -> pl.Expr:
    """``pl.col`` would take the names * and ^x$ for patterns."""
    return pl.nth(cells.get_column_index(name))
