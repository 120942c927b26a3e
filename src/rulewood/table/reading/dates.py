"""Dates and times as people write them. polars parses each form; we only say which forms to try."""

import re

import polars as pl

from rulewood.runtime.errors import DataError, ParameterError, notice
from rulewood.table.cells import MICROSECONDS_A_DAY
from rulewood.table.reading.blocks import Written, sample
from rulewood.table.reading.habits import Doubt, Habits, Readings

DAY_FIRST, MONTH_FIRST = "--day-first", "--month-first"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE_LIKE = (
    r"(?i)^\s*(?:[a-z]{3,9},? )?(?:\d{4} ?[-/.年] ?\d\d? ?[-/.月] ?\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?\d{4}"
    r"|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
    rf"|\d\d?(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/., ]*\d\d(?:\d\d)?|\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?"
    rf"|{_MONTH}[-/. ]+\d\d?(?:st|nd|rd|th)?[-/, ]+\d\d(?:\d\d)?)(?:$|[T\s,日])"
)
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?"
CLOCK_LIKE = rf"^\s*{_CLOCK}\s*$"
_PARTS = rf"^(?<date>.*?)(?:[T ,]+(?<clock>{_CLOCK}) ?(?<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?$"
_SHORT_YEAR = r"^\d\d?[-/.]\d\d?[-/.]\d\d(?:$|\D)"
_CLOCK_FORMATS = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p"]
_NAMED_MONTH_FORMATS = ["%d-%B-%Y", "%B-%d-%Y"]
_ISO_FORMATS = {
    r"\d{4}-\d\d-\d\d": "%Y-%m-%d",
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d": "%Y-%m-%d %H:%M:%S",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d": "%Y-%m-%dT%H:%M:%S",
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+": "%Y-%m-%d %H:%M:%S%.f",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+": "%Y-%m-%dT%H:%M:%S%.f",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)": "%Y-%m-%dT%H:%M:%S%.f%#z",
}


def in_format(text: pl.Series, pattern: str) -> pl.Series:
    try:
        return text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError as error:
        raise ParameterError(f"The date format {pattern!r} cannot be used. Give one such as %d/%m/%Y %H:%M.") from error


def iso_moments(text: pl.Series) -> pl.Series | None:
    """The quick way, for a column that is all in one ISO 8601 form."""
    first = next(iter(sample(text, 1)), "")
    for shape, pattern in _ISO_FORMATS.items():
        if re.fullmatch(shape, first):
            values = in_format(text, pattern) if ":" in first else text.str.to_date(pattern, strict=False, cache=False)
            # %Y would also take the 24 of 24-01-15.
            return values if values.count() == text.count() and (values.dt.min().year >= 100) else None  # type: ignore[union-attr]
    return None


def clock_times(text: pl.Series) -> pl.Series:
    clock = pl.first().str.replace_many([" ", ","], ["", "."])
    return (
        text.to_frame()
        .select(pl.coalesce(clock.str.to_time(form, strict=False) for form in _CLOCK_FORMATS))
        .to_series()
    )


def date_readings(text: pl.Series, home: str | None = None) -> Readings:
    """Datetimes, in UTC if any cell gives an offset; the others are then in the zone ``home``, or null without one.

    ``text`` has no outer spaces.
    """
    parts = text.str.normalize("NFKC").str.extract_groups(_PARTS).struct.unnest()
    parts = parts.with_columns(time=clock_times(parts["clock"]), date=_with_hyphens(pl.col("date")))
    date, zone = pl.col("date"), pl.col("zone")
    year_first = [pl.when(date.str.contains(r"^\d{4}-")).then(_day(date, form)) for form in ("%Y-%m-%d", "%Y-%B-%d")]
    year_last = pl.when(date.str.contains(r"-\d{4}$")).then(date)
    plain = pl.coalesce(*year_first, *(_day(year_last, form) for form in _NAMED_MONTH_FORMATS))
    time = pl.when(pl.col("clock").is_null()).then(pl.time(0)).otherwise("time")
    epoch = pl.lit("1970-01-01 00:00") + zone.str.replace("UTC|GMT", "Z")
    shift = epoch.str.to_datetime("%Y-%m-%d %H:%M%#z", time_unit="us", strict=False) - pl.datetime(
        1970, 1, 1, time_zone="UTC"
    )
    columns = {}
    for flag, form in ((DAY_FIRST, "%d-%m-%Y"), (MONTH_FIRST, "%m-%d-%Y")):
        moment = pl.coalesce(plain, _day(year_last, form)).dt.combine(time, "us")
        columns[flag] = (moment + shift).dt.replace_time_zone("UTC") if parts["zone"].count() else moment
        if parts["zone"].count() and home:
            local = moment.dt.replace_time_zone(home, ambiguous="earliest", non_existent="null")
            columns[flag] = pl.when(zone.is_null()).then(local.dt.convert_time_zone("UTC")).otherwise(columns[flag])
    return {column.name: column for column in parts.select(**columns)}


def _day(date: pl.Expr, form: str) -> pl.Expr:
    return date.str.to_date(form, strict=False)


def _with_hyphens(date: pl.Expr) -> pl.Expr:
    """Mon, 5th Sept. 24 becomes 5-sep-2024."""
    date = date.str.to_lowercase().str.replace(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", "")
    date = date.str.replace(r"(\d)(st|nd|rd|th)\b", "${1}").str.replace(r"sept\b", "sep")
    date = date.str.replace(r"^(\d\d?)([a-z]{3,})(\d+)$", "${1}-${2}-${3}").str.replace(
        r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}"
    )
    date = date.str.replace_all("[-/., 年月日]+", "-").str.strip_suffix("-")
    two_fields = r"^(\d\d?-\w+|[a-z]+-\d\d?)"
    return date.str.replace(two_fields + r"-([0-4]\d)$", "${1}-20${2}").str.replace(
        two_fields + r"-(\d\d)$", "${1}-19${2}"
    )


def _readings(text: pl.Series) -> Readings | None:
    return date_readings(text.str.strip_chars()) if text.str.contains(DATE_LIKE).any() else None


DATE_ORDER = Doubt("order of day and month", _readings)


def dates_of(column: Written, readings: Readings, habits: Habits) -> pl.Series:
    day_first = habits.options.day_first
    given = None if day_first is None else DAY_FIRST if day_first else MONTH_FIRST
    values = habits.choose(DATE_ORDER, column, readings, given)
    short = column.text.str.strip_chars().str.contains(_SHORT_YEAR) & values.is_not_null()
    if short.any():
        example, value = column.example(short), values.filter(short)[0].date()
        if given is None and "-" in column.text.filter(short)[0][:6]:
            raise DataError(
                f"Column {column.name!r} holds {example}, where the year may be first or last. Pass {DAY_FIRST} or "
                f"{MONTH_FIRST} if it is last, or --date-format %y-%m-%d."
            )
        if column.name not in habits.short_years:
            habits.short_years.add(column.name)
            notice(
                f"Column {column.name!r} has two-digit years, taken as 1950 to 2049: {example} is read as {value}. "
                "If the year comes first, pass --date-format."
            )
    return values


def as_dates_if_midnights(values: pl.Series) -> pl.Series:
    if (
        values.dtype == pl.Date
        or getattr(values.dtype, "time_zone", None)
        or (values.to_physical() % MICROSECONDS_A_DAY != 0).any()
    ):
        return values
    return values.dt.date()
