"""A column of text as levels: one spelling for each."""

import math
from collections import Counter, defaultdict

import polars as pl

from rulewood.runtime.errors import listing, notice
from rulewood.table.reading.spelling import SPREADSHEET_ERRORS, folded, tidy

_COMMON_ROWS, _COMMON_SHARE = 3, 0.15
_IDENTIFIER_SHARE = 0.4
_TIDY_WORDS = r"^[!\"$-~](?:(?: ?[!-~])*[!-\-/-~])?$"  # These fold to their lower case.
_MAY_BE_UNTIDY = r"^(?:[ #]|$)|[^ -~]| $"


def distinct_cells(text: pl.Series) -> pl.Series | None:
    """None for a long column of identifiers, which is too varied to go through, and whose aB3 and Ab3 are two."""
    most = _IDENTIFIER_SHARE * text.count() if text.count() > 5_000 else math.inf
    if most < math.inf and text.head(1_000).n_unique() > 950 and text.approx_n_unique() > 1.1 * most:  # type: ignore[operator]
        return None  # The estimate takes a fortieth of the time.
    distinct = text.unique().drop_nulls()
    return distinct if len(distinct) <= most else None


def level_or_none(cell: str) -> str | None:
    level = tidy(cell)
    return None if not level or level in SPREADSHEET_ERRORS else level


def respelled(text: pl.Series, spellings: dict[str, str | None]) -> pl.Series:
    if not (changes := {cell: level for cell, level in spellings.items() if cell != level}):
        return text
    rows = text.is_in(list(changes)).arg_true()
    codes = text.gather(rows).cast(pl.Enum(list(changes))).to_physical()
    levels = pl.Series(text.name, list(changes.values()), dtype=pl.String).gather(codes)
    return levels if len(rows) == len(text) else text.clone().scatter(rows, levels)


def tidied(text: pl.Series) -> pl.Series:
    """For a column of mostly different cells: only those that may need it are looked at."""
    rows = text.str.contains(_MAY_BE_UNTIDY).arg_true()
    cells = text.gather(rows).to_list()
    changed = [level_or_none(cell) for cell in cells]
    return text if changed == cells else text.clone().scatter(rows, pl.Series(changed, dtype=pl.String))


def _doubtful(distinct: pl.Series) -> pl.Series:
    """The cells that are untidy, or that may be another spelling of another."""
    odd, lower = ~distinct.str.contains(_TIDY_WORDS), distinct.str.to_lowercase()
    keys = pl.Series([folded(cell) for cell in distinct.filter(odd).to_list()], dtype=pl.String)
    return distinct.filter(odd | lower.is_duplicated() | lower.is_in(keys.implode()))


def merged_levels(name: str, text: pl.Series, distinct: pl.Series) -> pl.Series:
    """Spellings that differ only in case become the commonest, unless two of them are common."""
    cells = _doubtful(distinct) if len(distinct) > 500 else distinct
    spellings = {cell: level_or_none(cell) for cell in cells.to_list()}
    groups = defaultdict(list)
    for level in sorted(set(filter(None, spellings.values()))):
        groups[folded(level)].append(level)
    rivals = [group for group in groups.values() if len(group) > 1]
    counts = Counter[str | None]()
    for cell, count in text.value_counts().iter_rows() if rivals else ():
        counts[spellings.get(cell)] += count
    merges: dict[str, str] = {}
    apart = []
    for group in rivals:
        usual, *others = sorted(group, key=lambda level: -counts[level])
        if counts[others[0]] >= max(_COMMON_ROWS, _COMMON_SHARE * sum(counts[level] for level in group)):
            apart += [usual, *others]
        else:
            merges |= dict.fromkeys(others, usual)
    if merges:
        shown = ", ".join(f"{rare!r} as {usual!r}" for rare, usual in list(merges.items())[:4])
        notice(
            f"Column {name!r}: read {shown}{', and so on' * (len(merges) > 4)}, in "
            f"{sum(counts[rare] for rare in merges):,} row(s). To keep the spellings apart, pass --text {name!r}."
        )
    if apart:
        notice(f"Column {name!r}: {listing(apart)} stay separate levels, as more than one spelling is common.")
    return respelled(text, {cell: level and merges.get(level, level) for cell, level in spellings.items()})
