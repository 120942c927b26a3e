"""How far a workbook's sheets reach, found before fastexcel opens them.

fastexcel holds every cell from A1 to the last row and column, and ends the process if they do not fit. So one stray
value in a far corner can ask for 500 GB. An .xls file needs no check: its sheets end at IV65536.
"""

import mmap
import posixpath
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from string import ascii_uppercase
from typing import TypeAlias
from xml.etree import ElementTree
from zipfile import ZipFile

from rulewood.runtime.errors import DataError
from rulewood.runtime.limits import MAX_SHEET_CELLS, MAX_SPARSE_SHEET_CELLS, MAX_WORKBOOK_BYTES

_Reach: TypeAlias = Callable[[mmap.mmap], Iterator[tuple[int, int]]]
"""From a sheet's bytes, rows and columns that hold a value, counted from 1. The last of each is among them."""
_SLICE = 2**22
_XLSX_COLUMN = re.compile(rb' r="([A-Z]{1,7})[0-9]++"[^>/]*+>')  # A cell that is only formatted ends in />.
_XLSX_ROW = re.compile(rb' r="[A-Z]{1,7}([0-9]{1,10})"[^>/]*+>')
_ODS_TAG = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)(?![\w-])[^>]*+")
_ODS_REPEATS = re.compile(rb'-repeated="([0-9]{1,10})"')
_XLSB_ROW, _XLSB_VALUES = 0, range(2, 12)  # Types of record; 1 is a blank cell.


def check_workbook(archive: ZipFile, place: str) -> None:
    """Before it is opened, which unpacks the shared text, and for .ods every sheet."""
    if (size := sum(member.file_size for member in archive.infolist())) > MAX_WORKBOOK_BYTES:
        raise DataError(
            f"{place} unpacks to {size / 2**30:,.1f} GiB, over the limit of {MAX_WORKBOOK_BYTES >> 30} GiB for a "
            "workbook. Save the table as CSV."
        )
    for part in archive.namelist():
        if part == "content.xml":
            _check_part(archive, part, _ods_reach, place)
        elif re.fullmatch(r"xl/worksheets/[^/]+\.bin", part) and "binaryIndex" not in part:
            _check_part(archive, part, _xlsb_reach, place)


def check_sheet(archive: ZipFile, name: str, place: str) -> None:
    """An .xlsx file's sheets are loaded one by one, so only those that are wanted need to fit."""
    if "xl/workbook.xml" not in archive.namelist():
        return
    sheets, links = (
        ElementTree.fromstring(archive.read(part)) for part in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for sheet in sheets.iterfind(".//{*}sheet"):
        for key, link in sheet.items() if sheet.get("name") == name else ():
            if key.endswith("}id"):
                part = targets[link] if targets[link].startswith("xl/") else posixpath.join("xl", targets[link])
                _check_part(archive, part.lstrip("/"), _xlsx_reach, f"{place} (sheet {name!r})")


def _check_part(archive: ZipFile, part: str, reach: _Reach, place: str) -> None:
    if not (size := archive.getinfo(part).file_size):
        return
    most = min(MAX_SHEET_CELLS, max(MAX_SPARSE_SHEET_CELLS, size))  # A value takes some tens of bytes.
    n_rows = n_columns = 0
    with _unpacked(archive, part) as content:
        for row, column in reach(content):
            n_rows, n_columns = max(n_rows, row), max(n_columns, column)
    if n_rows * n_columns > most:
        raise DataError(
            f"{place} has values as far as row {n_rows:,} and column {_letters(n_columns)}, which makes "
            f"{n_rows * n_columns:,} cells, over the limit of {most:,} for a sheet of its size. Delete the stray cells "
            "beyond the table (Ctrl+End goes there), or save the table as CSV."
        )


@contextmanager
def _unpacked(archive: ZipFile, part: str) -> Iterator[mmap.mmap]:
    with tempfile.TemporaryFile() as copy, archive.open(part) as stream:
        shutil.copyfileobj(stream, copy, _SLICE)
        copy.flush()
        with mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ) as content:
            yield content


def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + ascii_uppercase[(column - 1) % 26] if column else ""


def _xlsx_reach(content: mmap.mmap) -> Iterator[tuple[int, int]]:
    for start in range(0, len(content), _SLICE):
        piece = content[start : start + _SLICE + 1_000]  # The overlap holds a tag that the slice would cut.
        if columns := set(_XLSX_COLUMN.findall(piece)):
            letters = max(columns, key=lambda name: (len(name), name))
            rows = _XLSX_ROW.findall(piece[-10_000:]) or _XLSX_ROW.findall(piece) or [b"0"]  # They come in order.
            yield int(rows[-1]), sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _ods_reach(content: mmap.mmap) -> Iterator[tuple[int, int]]:
    row = column = 0
    for tag in _ODS_TAG.finditer(content):
        count = int(repeats[1]) if (repeats := _ODS_REPEATS.search(tag[0])) else 1
        if tag[1] == b"table":
            row = 0
        elif tag[1] == b"table-row":
            row, column = row + count, 0
        else:
            column += count
            if b"value-type=" in tag[0]:
                yield row, column


def _xlsb_reach(content: mmap.mmap) -> Iterator[tuple[int, int]]:
    """A record is its type, its size and its data, which for a row or a cell starts with its position."""
    at = row = 0
    while at < len(content):
        kind, at = _seven_bits_a_byte(content, at)
        size, at = _seven_bits_a_byte(content, at)
        if kind == _XLSB_ROW:
            row = int.from_bytes(content[at : at + 4], "little") + 1
        elif kind in _XLSB_VALUES:
            yield row, int.from_bytes(content[at : at + 4], "little") + 1
        at += size


def _seven_bits_a_byte(content: mmap.mmap, at: int) -> tuple[int, int]:
    number = length = 0
    for length, byte in enumerate(content[at : at + 4], 1):
        number |= (byte & 127) << 7 * (length - 1)
        if byte < 128:
            break
    return number, at + length
