"""Columns that hold nothing but numbers as a program writes them, and need no care."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from rulewood.table.reading.blocks import Guess, nameless, sample
from rulewood.table.reading.habits import Habits
from rulewood.table.reading.numbers import POINT, narrowed, shows_point, without_nan
from rulewood.table.reading.spelling import is_gap

_INTEGERS = re.compile(r"(?:-?(?:0|[1-9][0-9]*+)\n)++")
_FLOATS = re.compile(r"(?:-?(?:[0-9]{1,15}+(?:\.[0-9]*+)?+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?+\n)++")


def guess_from(cells: list[str]) -> Guess | None:
    """What some cells suggest that their whole column can be parsed as."""
    gaps = {cell for cell in set(cells) if not cell[-1:].isdigit() and is_gap(cell)}
    values, words = [cell for cell in cells if cell not in gaps], gaps - {""}
    lines = "\n".join(values) + "\n"
    if len(words) <= 1 and _INTEGERS.fullmatch(lines):
        return Guess(pl.Int64, *words)
    if len(words) <= 1 and _FLOATS.fullmatch(lines) and any(map(shows_point, values)):
        return Guess(pl.Float64, *words)
    return None


def plain_numbers(cells: pl.DataFrame, names: Iterable[str]) -> dict[str, pl.Series]:
    """Those of the named text columns that a plain cast converts in full. A Float64 one has shown a decimal point."""
    found = {}
    for name in names:
        text = nameless(cells[name])
        if (guess := guess_from(sample(text))) and not guess.gap:
            values = text.cast(guess.dtype, strict=False)
            if values.null_count() == text.null_count():
                found[name] = values
    return found


def settled_numbers(cells: pl.DataFrame, names: Sequence[str], habits: Habits) -> dict[str, pl.Series]:
    """Those of the named columns that came as numbers or are plain ones, where their decimal point is in order."""
    found = {name: nameless(column) for name in names if (column := cells[name]).dtype != pl.String}
    found |= plain_numbers(cells, (name for name in names if name not in found))
    return {
        name: values if values.dtype == pl.Int64 else narrowed(without_nan(values))
        for name, values in found.items()
        if values.dtype == pl.Int64 or (habits.options.decimal != "," and habits.allows(name, POINT))
    }
