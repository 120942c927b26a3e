"""Columns that hold nothing but numbers as a program writes them, and need no care."""

import re
from collections.abc import Collection, Iterable

import polars as pl

from rulewood.table.reading.blocks import Guess, nameless, sample
from rulewood.table.reading.habits import Habits
from rulewood.table.reading.numbers import POINT, ZERO_PADDED, narrowed, outgrows_floats, shows_point, without_nan
from rulewood.table.reading.spelling import is_gap

_INTEGERS = re.compile(r"(?:-?(?:0|[1-9][0-9]*+)\n)++")
_FLOATS = re.compile(r"(?:-?(?:[0-9]{1,15}+(?:\.[0-9]*+)?+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?+\n)++")


def guess_from(cells: list[str]) -> Guess | None:
    """What some cells suggest that their whole column can be parsed as. The caller checks it against the rest."""
    gaps = {cell for cell in set(cells) if not cell[-1:].isdigit() and is_gap(cell)}
    values, words = [cell for cell in cells if cell not in gaps], gaps - {""}
    lines = "\n".join(values) + "\n"
    if len(words) <= 1 and _INTEGERS.fullmatch(lines):
        return Guess(pl.Int64, "".join(words))
    if len(words) <= 1 and _FLOATS.fullmatch(lines) and any(map(shows_point, values)):
        return Guess(pl.Float64, "".join(words), all(float(value).is_integer() for value in values))
    return None


def plain_numbers(cells: pl.DataFrame, names: Iterable[str]) -> dict[str, pl.Series]:
    """Those of the named text columns that a plain cast converts without loss. A Float64 one has shown a point."""
    found = {}
    for name in names:
        text = nameless(cells[name])
        if not (guess := guess_from(sample(text))) or guess.gap:
            continue
        values = text.cast(guess.dtype, strict=False)
        if values.null_count() > text.null_count() or (guess.may_be_whole and outgrows_floats(values)):
            continue
        if guess.dtype is pl.Float64 or not text.str.contains(ZERO_PADDED).any():
            found[name] = values.alias(name)
    return found


def settled_numbers(cells: pl.DataFrame, names: Collection[str], habits: Habits) -> dict[str, pl.Series]:
    """Those of the named columns that came as numbers or are plain ones, where their decimal point is in order."""
    wanted = set(names)
    found = {column.name: column for column in cells if column.name in wanted and column.dtype != pl.String}
    found |= plain_numbers(cells, (name for name in names if name not in found))
    return {
        name: values if is_whole else narrowed(without_nan(values))
        for name, values in found.items()
        if (is_whole := values.dtype == pl.Int64) or (habits.options.decimal != "," and habits.allows(name, POINT))
    }
