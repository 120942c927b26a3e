"""Numbers as people write them."""

import re
from typing import NamedTuple

import polars as pl

from rulewood.runtime.errors import DataError, notice
from rulewood.table.reading.blocks import Written, nameless
from rulewood.table.reading.habits import Doubt, Habits, Readings

POINT, COMMA = "--decimal .", "--decimal ,"
_CURRENCY = "[$€£¥₹₩]"
_UNIT = r"[0-9.)] ([\p{L}°][\p{L}°/0-9]{0,11})$"
_TWO_WAYS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
NUMBER_LIKE = r"(?i)^\s*\W{0,4}(?:\d[\d.,'’\s]*(?:e[+-]?\d+)?\W{0,3}(?:\s\S{1,12})?|inf(?:inity)?)\s*$"
ZERO_PADDED = "^0[0-9]+$"


class Figures(NamedTuple):
    """A column of text, as far as it can be read as numbers."""

    readings: Readings
    bare: pl.Series
    """Only signs, digits and marks."""
    unit: str | None = None
    """The word or currency sign beside the numbers."""


def _grammar(mark: str, group: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:(?:[{group}][0-9]{{3}})+|(?:[ '][0-9]{{3}})+)"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if group == "," else ""
    digits = f"(?:[0-9]+|{grouped}{lakhs})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    return f"(?i)^[+-]?(?:(?:{digits})(?:e[+-]?[0-9]+)?|inf|infinity)$"


def shows_point(cell: str) -> bool:
    """Whether a plain number can only have a decimal point."""
    return "." in cell and not _TWO_WAYS.fullmatch(cell)


def figures_of(text: pl.Series) -> Figures:
    """``text`` has no outer spaces."""
    bare, unit = text, None
    if text.str.contains(r"[^0-9.,eE+-]|-$").any():
        bare, unit = _undecorated(text)
    point = _values(bare, ".", ",")
    comma = _values(bare, ",", ".") if bare.str.contains("[.,]").any() else point
    return Figures({POINT: point, COMMA: comma}, bare, unit)


def _values(bare: pl.Series, mark: str, group: str) -> pl.Series:
    cell = pl.first()
    plain = cell.str.replace_many([group, " ", "'", mark], ["", "", "", "."]).cast(pl.Float64, strict=False)
    return bare.to_frame().select(pl.when(cell.str.contains(_grammar(mark, group))).then(plain)).to_series()


def _undecorated(text: pl.Series) -> tuple[pl.Series, str | None]:
    """Only one unit is taken off, and a word only if most cells have it: 3 million among plain numbers is not 3."""
    bare = text.str.normalize("NFKC").str.replace_many(["−", "–", "’"], ["-", "-", "'"])
    unit = None
    if (words := bare.str.extract(_UNIT).drop_nulls()).len() > text.count() / 2:
        unit = words.mode().sort()[0]
        bare = bare.str.strip_suffix(f" {unit}")
    elif (signs := bare.str.extract(f"({_CURRENCY})").drop_nulls()).len():
        unit = signs.mode().sort()[0]
        bare = bare.str.replace(rf"^([(+-]?)[{unit}] ?| ?[{unit}](\)?)$", "${1}${2}")
    bare = bare.str.replace(r"^\(([0-9.,' %]+)\)$|^([0-9.,' ]+)-$", "-${1}${2}")
    return bare.str.replace(" ?%$", "e-2"), unit  # 12% is 0.12, as a workbook stores it.


def _readings(text: pl.Series) -> Readings | None:
    return figures_of(text.str.strip_chars()).readings if text.str.contains(NUMBER_LIKE).any() else None


DECIMAL_MARK = Doubt("decimal mark", _readings)


def numbers_of(column: Written, figures: Figures, habits: Habits) -> pl.Series:
    """Int64 if they are all whole, and otherwise Float64."""
    if figures.unit and column.name not in habits.units:
        habits.units[column.name] = figures.unit
        notice(f"Column {column.name!r} is read as numbers, without the {figures.unit!r}.")
    if figures.unit and figures.unit != habits.units[column.name]:
        raise DataError(
            f"Column {column.name!r} has numbers in both {habits.units[column.name]!r} and {figures.unit!r}. "
            "Convert them to one unit."
        )
    given = habits.options.decimal and f"--decimal {habits.options.decimal}"
    usual = POINT if habits.expects_points and not figures.bare.str.contains(",", literal=True).any() else None
    values = habits.choose(DECIMAL_MARK, column, figures.readings, given, usual)
    if outgrows_floats(values):
        for mark in ".,":
            exact = (
                figures.bare.str.replace(f"[{mark}]0*$", "").str.replace_all("[ ',.]", "").cast(pl.Int64, strict=False)
            )
            if exact.cast(pl.Float64).equals(values):
                return exact
    return narrowed(values)


def narrowed(values: pl.Series) -> pl.Series:
    """12.0 is 12: pandas and spreadsheets add and drop the point freely."""
    if not values.count() or not all(value is None or value.is_integer() for value in values.head(20).to_list()):
        return values
    whole = nameless(values).cast(pl.Int64, strict=False)
    return whole.alias(values.name) if whole.cast(pl.Float64).equals(values) and not outgrows_floats(whole) else values


def outgrows_floats(values: pl.Series) -> bool:
    """Whether the numbers reach the size at which floats no longer hold every integer."""
    return values.count() > 0 and bool(max(-values.min(), values.max()) >= 2**53)  # type: ignore[operator,type-var]


def without_nan(values: pl.Series) -> pl.Series:
    total = values.sum()
    return values if total == total else nameless(values).fill_nan(None).alias(values.name)
