"""What each column of a training file holds: numbers, dates, times, Booleans or levels."""

import re

import polars as pl

from rulewood.runtime.errors import notice
from rulewood.runtime.threads import parallel_map
from rulewood.table.reading import dates, levels
from rulewood.table.reading.blocks import HEAD_ROWS, Block, Written, sample
from rulewood.table.reading.habits import Habits, readable
from rulewood.table.reading.numbers import Figures, figures_of, is_number_like, numbers_of
from rulewood.table.reading.plain import settled_numbers
from rulewood.table.reading.spelling import GAP_WORDS, is_gap

_STRAY_SHARE = 0.02
_FEW_LEVELS = 20
_FEW_WORDS = 3
_ROWS_WORTH_THREADS = 100_000
_ZERO_PADDED = re.compile(r" *0[0-9]+ *")


def typed_table(block: Block, habits: Habits) -> pl.DataFrame:
    cells, options = block.cells, habits.options
    found = {name: levels.tidied(block.column(name).text) for name in cells.columns if options.lists("text", name)}
    plain = [name for name in cells.columns if name not in found and not options.date_format]
    found |= settled_numbers(cells, [name for name in plain if not _is_zero_padded(block.column(name).text)], habits)

    def typed(name: str) -> pl.Series:
        column = block.column(name)
        if (values := _ordered(column, habits)) is not None:
            return values
        return (
            levels.tidied(column.text)
            if levels.is_identifier_like(column.text)
            else levels.merged_levels(name, column.text)
        )

    rest = [name for name in cells.columns if name not in found]
    found |= zip(rest, parallel_map(typed, rest, None if cells.height > _ROWS_WORTH_THREADS else 1), strict=True)
    return pl.DataFrame({name: found[name] for name in cells.columns})


def _is_zero_padded(column: pl.Series) -> bool:
    """Among the first rows, since a large file's numbers are parsed on the strength of those."""
    if column.dtype != pl.String:
        return False
    return any(_ZERO_PADDED.fullmatch(cell) for cell in column.head(HEAD_ROWS).to_list() if cell and cell[0] in "0 ")


def without_gaps(text: pl.Series) -> pl.Series:
    """Stripped, and null for each word that means a missing number."""
    cell = pl.first().str.strip_chars()
    return text.to_frame().select(pl.when(~cell.str.to_lowercase().is_in(GAP_WORDS)).then(cell)).to_series()


def _ordered(column: Written, habits: Habits) -> pl.Series | None:
    """The column as anything but levels, if it is that."""
    some = [cell for cell in sample(column.text) if not is_gap(cell)] or sample(without_gaps(column.text))
    forced = habits.options.lists("numbers", column.name)
    if not some and not forced:
        return None if levels.tidied(column.text).count() else column.text.clear(len(column.text)).cast(pl.Float64)
    if habits.options.date_format and not forced:
        text = without_gaps(column.text)
        values = dates.in_format(text, habits.options.date_format)
        if _few_strays(text, values.is_not_null()):
            return _reported(column, text, dates.as_dates_if_midnights(values), "dates")
    if not forced and 2 * sum(map(dates.is_date_like, some)) > len(some):
        return _dates(column, habits)
    if not forced and 2 * sum(map(dates.is_clock_like, some)) > len(some):
        text = without_gaps(column.text)
        values = dates.clock_times(text)
        return _reported(column, text, values, "times") if _few_strays(text, values.is_not_null()) else None
    if forced or 3 * sum(map(is_number_like, some)) > len(some):
        return _numbers(column, habits, forced)
    if all(cell.strip().lower() in ("true", "false") for cell in some):
        words = without_gaps(column.text).str.to_lowercase()
        return words == "true" if words.is_in(["true", "false"]).all() else None
    return None


def _dates(column: Written, habits: Habits) -> pl.Series | None:
    if (values := dates.iso_moments(column.text)) is None:
        text = without_gaps(column.text)
        readings = dates.date_readings(text)
        if not _few_strays(text, readable(readings)):
            notice(
                f"Column {column.name!r} is read as text, because {column.example(_strays(text, readable(readings)))} "
                "and others are not dates. Correct them, or pass --date-format or --missing."
            )
            return None
        values = _reported(column, text, dates.dates_of(column, readings, habits), "dates")
    return dates.as_dates_if_midnights(values)


def _numbers(column: Written, habits: Habits, forced: bool) -> pl.Series | None:
    some = sample(column.text, 500)
    words = [cell for cell in some if not is_number_like(cell) and not is_gap(cell)]
    if not forced and len(set(words)) > _FEW_WORDS and len(words) > 0.15 * len(some):
        return None  # Plainly not numbers, and so spared a look at every cell.
    text = without_gaps(column.text)
    figures = figures_of(text)
    fits = readable(figures.readings)
    if not forced and not _few_strays(text, fits):
        if fits.sum() > 0.9 * text.count() and text.n_unique() > _FEW_LEVELS:
            notice(
                f"Column {column.name!r} is read as text, because {column.example(_strays(text, fits))} and others are "
                f"not numbers. To read them as missing, pass --numbers {column.name!r}."
            )
        return None
    if not forced and _are_codes(column, text, figures):
        return None
    return _reported(column, text, numbers_of(column, figures, habits), "numbers")


def _are_codes(column: Written, text: pl.Series, figures: Figures) -> bool:
    """Whether reading the cells as numbers would lose something: 007, a 20-digit key, or the label 36 months."""
    if figures.unit and figures.unit.isalpha():
        return text.n_unique() <= min(_FEW_LEVELS, text.count() / 2)
    if text.str.contains("[.,]").any():
        return False
    too_long = text.str.contains("^[0-9]{19,}$") & text.cast(pl.Int64, strict=False).is_null()
    codes = text.str.contains("^0[0-9]+$") if _is_zero_padded(column.text) else too_long
    if codes.any():
        notice(
            f"Column {column.name!r} is read as text, because {column.example(codes)} looks like a code. "
            f"For numbers, pass --numbers {column.name!r}."
        )
    return bool(codes.any())


def _strays(text: pl.Series, fits: pl.Series) -> pl.Series:
    return text.is_not_null() & ~fits


def _few_strays(text: pl.Series, fits: pl.Series) -> bool:
    """A few cells of any kind, or among many different values a few words, such as "unknown" and "refused"."""
    strays, n_fitting = text.filter(_strays(text, fits)), int(fits.sum())
    if n_fitting <= len(strays):
        return False
    if len(strays) <= max(1, _STRAY_SHARE * n_fitting):
        return True
    return strays.n_unique() <= _FEW_WORDS and text.n_unique() > _FEW_LEVELS


def _reported(column: Written, text: pl.Series, values: pl.Series, what: str) -> pl.Series:
    strays = _strays(text, values.is_not_null())
    if strays.any():
        notice(
            f"Column {column.name!r} holds {what}, so {strays.sum():,} other cell(s), such as "
            f"{column.example(strays)}, count as missing. To read it as levels, pass --text {column.name!r}."
        )
    return values
