"""Where a table starts in a file or sheet, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

from rulewood.runtime.errors import DataError, listing, notice
from rulewood.runtime.limits import MAX_COLUMNS
from rulewood.table.reading.blocks import HEAD_ROWS, Grid, extent, shortened
from rulewood.table.reading.options import ReadOptions
from rulewood.table.reading.spelling import folded, is_figure, is_gap, tidy

_UNIT = re.compile(r"[(\[].*[)\]]|[%$€£¥]|°.?|[kmcµ]?[gml]|m?s|min|h|lbs?|years?|days?|eur|usd|gbp|\w+/\w+", re.I)
_Rows = dict[int, list[str]]


class Header(NamedTuple):
    row: int
    """0 if there is none."""
    names: list[str]
    unnamed: list[str]
    """The names that we made up for blank cells."""
    least: int
    """How many cells a row must have."""


def find_header(grid: Grid, options: ReadOptions, known: Collection[str] = ()) -> Header:
    """``known`` are the names that a model expects."""
    rows = {at: row for at, row in enumerate(grid.head, 1) if extent(row) and at not in options.skip_rows}
    if not rows:
        raise DataError(f"{grid.place} is empty, or its first {HEAD_ROWS} rows are. Export the table again.")
    if options.header_row == 0:
        width = max(map(extent, rows.values())) if options.ragged else _usual_width(rows)
        return Header(0, [f"x{position}" for position in range(width)], [], width)
    at = options.header_row or _row_naming(known, rows) or _first_full_row(rows, grid.place)
    if at not in rows:
        raise DataError(
            f"{grid.place} has no names in row {at}. Give --header-row the row that holds them, "
            f"among the first {HEAD_ROWS}."
        )
    above, body = [row for row in rows if row < at], {row: cells for row, cells in rows.items() if row > at}
    if above and options.header_row is None:
        notice(
            f"{grid.place}: the column names are in row {at}. What stands above, from {_shown(rows[above[0]])} on, "
            "is left out. If that is wrong, pass --header-row."
        )
    header = _named(at, rows[at], body, grid.place, options)
    if not options.all_rows:
        _check_no_units_row(body, rows[at], grid.place)
    return header


def _shown(row: list[str]) -> str:
    return shortened(", ".join(cell.strip() for cell in row if cell.strip()))


def _filled(row: list[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


def _usual_width(rows: _Rows) -> int:
    length = Counter(map(len, rows.values())).most_common(1)[0][0]
    return max(extent(row) for row in rows.values() if len(row) == length)


def _row_naming(known: Collection[str], rows: _Rows) -> int | None:
    wanted = {folded(name) for name in known}
    for at, row in list(rows.items())[:30] if wanted else ():
        if 2 * len(wanted.intersection(map(folded, row))) > len(wanted):
            return at
    return None


def _first_full_row(rows: _Rows, place: str) -> int:
    """Titles, export details and group names fill few of a table's columns, or stand apart from it."""
    numbers = list(rows)[:40]
    filled = [_filled(rows[at]) for at in numbers]
    full = min(max(filled), max(_usual_width(rows), filled[0]))
    start = next(index for index, count in enumerate(filled) if 2 * count > full or _is_indexed(rows[numbers[index]]))
    while start + 1 < len(numbers) and rows[numbers[start]][0].startswith(("# ", "```")) and filled[start] < full:
        start += 1
    apart = next((index for index in range(start + 1, len(numbers)) if numbers[index] > numbers[index - 1] + 1), None)
    if apart is not None and not any(map(is_figure, rows[numbers[apart]])):
        labelled = all(rows[at][0].strip().endswith(":") for at in numbers[start:apart])
        if labelled or max(filled[start:apart]) < filled[apart]:
            start = apart
    at = numbers[start]
    if _looks_like_data(rows[at], [rows[row] for row in numbers[start + 1 :] if rows[row] != rows[at]]):
        raise DataError(
            f"{place}, row {at}, looks like data, not column names: {_shown(rows[at])}. Pass --header-row 0 if the "
            f"table has no names, or else the row that holds them, such as --header-row {numbers[0]}."
        )
    return at


def _is_indexed(row: list[str]) -> bool:
    """pandas and R leave the name of the row labels blank."""
    return len(row) == 2 and not row[0].strip() and bool(row[1].strip())


def _cell(row: list[str], position: int) -> str:
    return row[position].strip() if position < len(row) else ""


def _over_figures(row: list[str], body: list[list[str]]) -> Iterator[str]:
    """The values of a row that stand above a column of figures."""
    for position, cell in enumerate(row):
        below = [under for other in body[:12] if not is_gap(under := _cell(other, position))]
        if not is_gap(cell) and sum(map(is_figure, below)) > 0.7 * len(below):
            yield cell.strip()


def _looks_like_data(row: list[str], body: list[list[str]]) -> bool:
    if not all(map(is_figure, _over_figures(row, body))):
        return False
    cells = list(_over_figures(row, body))
    if not cells:
        return len(row) > 1 and all(
            any(cell.strip() == _cell(other, at) for other in body) for at, cell in enumerate(row)
        )
    counted = all(cell.isdecimal() for cell in cells) and all(int(b) - int(a) == 1 for a, b in pairwise(cells))
    above_fractions = any("." in cell for cell in body[0] if is_figure(cell))
    return not (counted and len(cells) > 2 - above_fractions)  # Years and positions serve as names.


def _check_no_units_row(body: _Rows, names: list[str], place: str) -> None:
    if len(body) < 2:
        return
    (at, row), *rest = body.items()
    below = [cells for _, cells in rest]
    if row == names or any(map(is_figure, _over_figures(row, below))) or not (words := list(_over_figures(row, below))):
        return
    if len(set(words)) > 1 or len(words) == sum(not is_gap(cell) for cell in row) or _UNIT.fullmatch(words[0]):
        raise DataError(
            f"{place}, row {at}, holds words above numbers, like units or a second header: {_shown(row)}. "
            f"Leave it out with --skip-rows {at}, take the names from it with --header-row {at}, "
            "or keep it as data with --all-rows."
        )


def _named(at: int, row: list[str], body: _Rows, place: str, options: ReadOptions) -> Header:
    least = width = extent(row)
    for position in range(least, len(row)):  # A blank last name is a trailing separator, unless most rows fill it.
        if 2 * sum(1 for cells in body.values() if _cell(cells, position)) > len(body):
            width = position + 1
    if width > MAX_COLUMNS:
        raise DataError(f"{place} has {width:,} columns, over the limit of {MAX_COLUMNS:,}. Select fewer.")
    written = [tidy(cell) for cell in row[:width]]
    names = distinct_names([name or f"column_{n}" for n, name in enumerate(written, 1)], place, options)
    return Header(at, names, [name for name, cell in zip(names, written, strict=True) if not cell], least)


def distinct_names(names: list[str], place: str, options: ReadOptions) -> list[str]:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated and not options.rename_duplicates:
        positions = [position for position, name in enumerate(names, 1) if name == repeated[0]]
        raise DataError(
            f"{place} has duplicate column names: {listing(repeated)} (the first in columns {listing(positions)}). "
            "Rename them, or number them with --rename-duplicates."
        )
    taken, uses, distinct = set(names), Counter[str](), []
    for name in names:
        uses[name] += 1
        while uses[name] > 1 and f"{name}_{uses[name]}" in taken:
            uses[name] += 1
        distinct.append(name if uses[name] == 1 else f"{name}_{uses[name]}")
    return distinct
