"""A column of text as levels: one spelling for each."""

from collections import Counter, defaultdict

import polars as pl

from rulewood.runtime.errors import listing, notice
from rulewood.table.reading.blocks import sample
from rulewood.table.reading.spelling import SPREADSHEET_ERRORS, folded, tidy

_COMMON_ROWS, _COMMON_SHARE = 3, 0.15
_MAY_BE_UNTIDY = r"^(?:[ #]|$)|[^ -~]| $"


def is_identifier_like(text: pl.Series) -> bool:
    """Such a column is too varied to go through value by value, and its aB3 and Ab3 are two things."""
    return text.count() > 5_000 and len(set(some := sample(text, 1_000))) > 0.98 * len(some)


def level_or_none(cell: str) -> str | None:
    level = tidy(cell)
    return None if not level or level in SPREADSHEET_ERRORS else level


def respelled(text: pl.Series, spellings: dict[str, str | None]) -> pl.Series:
    """``spellings`` has every cell of the column."""
    if all(cell == level for cell, level in spellings.items()):
        return text
    codes = text.cast(pl.Enum(list(spellings))).to_physical()
    return pl.Series(text.name, list(spellings.values()), dtype=pl.String).gather(codes)


def tidied(text: pl.Series) -> pl.Series:
    """For a column of mostly different cells: only those that may need it are looked at."""
    rows = text.str.contains(_MAY_BE_UNTIDY).arg_true()
    cells = text.gather(rows).to_list()
    changed = [level_or_none(cell) for cell in cells]
    return text if changed == cells else text.clone().scatter(rows, pl.Series(changed, dtype=pl.String))


def merged_levels(name: str, text: pl.Series) -> pl.Series:
    """Spellings that differ only in case become the commonest, unless two of them are common."""
    spellings = {cell: level_or_none(cell) for cell in text.unique().to_list() if cell is not None}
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
