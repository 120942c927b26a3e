"""Dates that have lost their format, which a spreadsheet then saves as its count of days: 45306 for 2024-01-15.

Spreadsheets count from 1900 or from 1904, and a file does not say which, so these are never converted.
"""

import re
from collections.abc import Mapping
from typing import Literal

import polars as pl

from rulewood.runtime.errors import DataError, listing, notice
from rulewood.table.reading.blocks import Written, nameless
from rulewood.table.reading.dates import DATE_LIKE

_FIRST, _LAST = 10_000, 79_999  # 1927 to 2119.
_SERIAL = r"^[1-7][0-9]{4}(?:[.,][0-9]+)?$"
_DATE_NAME = re.compile(r"(?:^|[\W_])(?i:date|datum|fecha|dob)(?:$|[\W_])|Date(?![a-z])|datum$|日期")


def check_apart(column: Written, text: pl.Series, among: Literal["dates", "numbers"]) -> None:
    """Refuse serial numbers among dates, and dates among serial numbers: either would count as missing."""
    serial = text.str.contains(_SERIAL)
    if among == "dates" and serial.any():
        raise DataError(
            f"Column {column.name!r} is for dates, but holds {column.example(serial)}, which looks like a "
            "spreadsheet's serial number for one. Format the whole column as dates, and save the file again."
        )
    if among == "numbers" and (dated := text.str.contains(DATE_LIKE)).any():
        n_others = text.count() - int(dated.sum())
        if 2 * serial.sum() >= n_others:
            raise DataError(
                f"Column {column.name!r} is for numbers, but holds the date {column.example(dated)}. If the numbers "
                "are a spreadsheet's serial numbers for dates, format them all as dates, in the training file too. "
                f"To read the dates as missing, pass --numbers {column.name!r}."
            )


def announce_likely(columns: Mapping[str, pl.Series]) -> None:
    if names := [name for name, values in columns.items() if _DATE_NAME.search(name) and _are_in_range(values)]:
        notice(
            f"Read as numbers, though they may be dates that have lost their format: {listing(names)}. A model will "
            "then take numbers there, and refuse dates. For dates, format them so in the spreadsheet."
        )


def _are_in_range(values: pl.Series) -> bool:
    return values.dtype.is_numeric() and values.count() > 0 and nameless(values).is_between(_FIRST, _LAST).all()
