"""What each column of a training file holds: numbers, dates, times, Booleans or levels."""

import polars as pl

from rulewood.runtime.errors import notice
from rulewood.runtime.threads import parallel_map
from rulewood.table.reading import dates, levels, serials
from rulewood.table.reading.blocks import Block, Written
from rulewood.table.reading.habits import Habits, readable
from rulewood.table.reading.numbers import NUMBER_LIKE, ZERO_PADDED, Figures, figures_of, numbers_of
from rulewood.table.reading.plain import settled_numbers
from rulewood.table.reading.spelling import GAP_WORDS

_STRAY_SHARE = 0.02
_FEW_LEVELS = 20
_FEW_WORDS = 3
_ROWS_WORTH_THREADS = 100_000
_BOOLEAN = r"(?i)^\s*(?:true|false)\s*$"
_NO_WORD = "|".join(f"(?:{pattern})" for pattern in (NUMBER_LIKE, dates.DATE_LIKE, dates.CLOCK_LIKE, _BOOLEAN))


def typed_table(block: Block, habits: Habits) -> pl.DataFrame:
    """Every cell of a column has its say: a part of it only ever chooses the quickest way to the same answer."""
    names, options = block.cells.columns, habits.options
    found = {name: levels.tidied(block.column(name).text).alias(name) for name in names if options.lists("text", name)}
    if not options.date_format:
        found |= settled_numbers(block.cells, [name for name in names if name not in found], habits)
    rest = [name for name in names if name not in found]
    n_jobs = None if block.cells.height > _ROWS_WORTH_THREADS else 1
    typed = parallel_map(lambda name: _typed(block.column(name), habits).alias(name), rest, n_jobs)
    found |= zip(rest, typed, strict=True)
    serials.announce_likely(found)
    return pl.DataFrame([found[name] for name in names])


def _typed(column: Written, habits: Habits) -> pl.Series:
    if habits.options.lists("numbers", column.name):
        text = without_gaps(column.text)
        return _reported(column, text, numbers_of(column, figures_of(text), habits), "numbers")
    if habits.options.date_format:
        text = without_gaps(column.text)
        values = dates.in_format(text, habits.options.date_format)
        if _few_strays(text, values.is_not_null()):
            return _reported(column, text, dates.as_dates_if_midnights(values), "dates")
    if (moments := dates.iso_moments(column.text)) is not None:
        return dates.as_dates_if_midnights(moments)
    distinct = levels.distinct_cells(column.text)
    if not _is_words(column.text, distinct) and (ordered := _ordered(column, habits)) is not None:
        return ordered
    text = levels.tidied(column.text) if distinct is None else levels.merged_levels(column.name, column.text, distinct)
    return text if text.count() else text.cast(pl.Float64)


def without_gaps(text: pl.Series) -> pl.Series:
    """Stripped, and null for each word that means a missing number."""
    cell = pl.first().str.strip_chars()
    return text.to_frame().select(pl.when(~cell.str.to_lowercase().is_in(GAP_WORDS)).then(cell)).to_series()


def _is_words(text: pl.Series, distinct: pl.Series | None) -> bool:
    """Whether the column holds more words than ``_few_strays`` allows, where a quick look can prove it."""
    head = text.head(len(text) // 7 + 100)
    cells = head.drop_nulls() if distinct is None else distinct
    is_word = ~cells.str.contains(_NO_WORD)
    if distinct is not None and is_word.all():
        return True
    words = without_gaps(cells.filter(is_word))
    n_found = words.count() if distinct is None else head.is_in(words.drop_nulls().implode()).sum()
    return n_found > 0.15 * len(head) and words.head(1_000).drop_nulls().n_unique() > _FEW_WORDS


def _ordered(column: Written, habits: Habits) -> pl.Series | None:
    """The column as anything but levels, if it is that."""
    text = without_gaps(column.text)

    def share_like(pattern: str) -> float:
        return int(text.str.contains(pattern).sum()) / max(1, text.count())

    if (dated := share_like(dates.DATE_LIKE)) > 0.5:
        return _dates(column, text, habits)
    if dated:
        serials.check_apart(column, text, among="numbers")
    if share_like(dates.CLOCK_LIKE) > 0.5:
        values = dates.clock_times(text)
        return _reported(column, text, values, "times") if _few_strays(text, values.is_not_null()) else None
    if share_like(NUMBER_LIKE) > 1 / 3:
        return _numbers(column, text, habits)
    return text.str.to_lowercase() == "true" if share_like(_BOOLEAN) == 1 else None


def _dates(column: Written, text: pl.Series, habits: Habits) -> pl.Series | None:
    serials.check_apart(column, text, among="dates")
    readings = dates.date_readings(text)
    if not _few_strays(text, readable(readings)):
        notice(
            f"Column {column.name!r} is read as text, because {column.example(_strays(text, readable(readings)))} "
            "and others are not dates. Correct them, or pass --date-format or --missing."
        )
        return None
    return dates.as_dates_if_midnights(_reported(column, text, dates.dates_of(column, readings, habits), "dates"))


def _numbers(column: Written, text: pl.Series, habits: Habits) -> pl.Series | None:
    figures = figures_of(text)
    fits = readable(figures.readings)
    if not _few_strays(text, fits):
        if fits.sum() > 0.9 * text.count() and text.n_unique() > _FEW_LEVELS:
            notice(
                f"Column {column.name!r} is read as text, because {column.example(_strays(text, fits))} and others are "
                f"not numbers. To read them as missing, pass --numbers {column.name!r}."
            )
        return None
    if _are_codes(column, text, figures):
        return None
    return _reported(column, text, numbers_of(column, figures, habits), "numbers")


def _are_codes(column: Written, text: pl.Series, figures: Figures) -> bool:
    """Whether reading the cells as numbers would lose something: 007, a 20-digit key, or the label 36 months."""
    if figures.unit and figures.unit.isalpha():
        return text.n_unique() <= min(_FEW_LEVELS, text.count() / 2)
    if text.str.contains("[.,]").any():
        return False
    codes = code_cells(text)
    if codes.any():
        notice(
            f"Column {column.name!r} is read as text, because {column.example(codes)} looks like a code. "
            f"For numbers, pass --numbers {column.name!r}."
        )
    return bool(codes.any())


def code_cells(text: pl.Series) -> pl.Series:
    too_long = text.str.contains("^[0-9]{19,}$") & text.cast(pl.Int64, strict=False).is_null()
    return too_long | text.str.contains(ZERO_PADDED)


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
