"""The settings that say how to read a file that does not say so itself."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from rulewood.runtime.errors import ParameterError
from rulewood.table.reading.spelling import folded_name

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each field is a keyword of ``read_table`` and, with hyphens, a flag. Rows count from 1, as in a spreadsheet."""

    sheet: str | int | None = None
    """A workbook's sheet, by name or by number. Needed where several hold data."""
    encoding: str = "utf-8"
    """The encoding of a text file, such as cp1252, gbk or utf-16."""
    separator: str | None = None
    """The character between cells, or tab, comma, semicolon, space or pipe."""
    decimal: str | None = None
    """The decimal mark, "." or ",". The other one separates thousands."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February. The flags are --day-first and --month-first."""
    date_format: str | None = None
    """The strftime pattern of dates that are not recognised, such as %Y%m%d."""
    header_row: int | None = None
    """The row that holds the column names; 0 if there is none."""
    skip_rows: Sequence[int] = ()
    """Rows to leave out, such as units or totals. -1 is the last row that holds anything."""
    all_rows: bool = False
    """Rows that look like units, totals or a repeated header are data."""
    ragged: bool = False
    """Fill short rows with gaps, and cut long ones."""
    rename_duplicates: bool = False
    """Number repeated column names: x, x_2, x_3."""
    text: Sequence[str] = ()
    """Columns to read as text, exactly as written."""
    numbers: Sequence[str] = ()
    """Columns to read as numbers; any other cell in them is missing."""
    missing: Sequence[str] = ()
    """More words that mean a missing value, in every column."""

    def __post_init__(self) -> None:
        for name in ("skip_rows", "text", "numbers", "missing"):
            value = getattr(self, name)
            object.__setattr__(self, name, (value,) if isinstance(value, str | int) else tuple(value or ()))
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
                raise ParameterError(f"--separator is {separator!r}. Give one ASCII character, such as ';', or tab.")
            object.__setattr__(self, "separator", separator)
        if self.decimal not in (None, ".", ","):
            raise ParameterError(f"--decimal is {self.decimal!r}. Give '.' or ','.")
        if self.header_row is not None and not (isinstance(self.header_row, int) and self.header_row >= 0):
            raise ParameterError(f"--header-row is {self.header_row!r}. Give a row number, or 0 for no header.")
        if not all(isinstance(row, int) and row for row in self.skip_rows):
            raise ParameterError(f"--skip-rows is {self.skip_rows!r}. Rows count from 1, and -1 is the last.")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ParameterError(
                f"--encoding is {self.encoding!r}, which is no text encoding. Try utf-8, cp1252, gbk or utf-16."
            ) from None
        object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)

    def lists(self, setting: str, column: str) -> bool:
        """Whether ``text`` or ``numbers`` names a column."""
        return bool(getattr(self, setting)) and folded_name(column) in _folded_names(getattr(self, setting))


@lru_cache(maxsize=4)
def _folded_names(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(folded_name, names))
