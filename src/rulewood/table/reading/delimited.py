"""CSV and TSV, in blocks. polars parses regular blocks, and Python's csv module those that need a closer look."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from io import BufferedReader
from itertools import islice
from pathlib import Path

import polars as pl

from rulewood.runtime.errors import DataError
from rulewood.runtime.limits import MAX_LINE_BYTES
from rulewood.runtime.threads import parallel_map
from rulewood.table.reading.blocks import HEAD_ROWS, Block, Guesses, extent
from rulewood.table.reading.decoding import check_is_text, decoded
from rulewood.table.reading.regular import QUOTE, count_of, regular_cells

BLOCK_BYTES = 16 * 2**20
_HEAD_BYTES = 2**17
_SEPARATORS = "\t;,|"  # In order of preference: text holds commas more often than tabs.
_LINE_END = re.compile(rb"\r\n|\n|\r(?=.)", re.DOTALL)
_REST_OF_RECORD = re.compile(rb'[^"]*+"(?:[^"\n]|"[^"]*+")*+\n')


class Delimited:
    def __init__(self, path: Path, place: str, separator: str | None) -> None:
        self.path, self.place, self.size = path, place, max(1, path.stat().st_size)
        lines = self._first_lines()
        declared = re.fullmatch(r'"?sep=([ -~\t])"?\s*', lines[0]) if lines else None
        if declared:
            lines[0] = "\n"
        self.separator = separator or (declared[1] if declared else _likeliest_separator(lines))
        self.expects_points = self.separator != ";"
        self.head = []
        self._line_after = [0]
        for record, n_lines in islice(_records(lines, self.separator, spaced=True), HEAD_ROWS):
            self.head.append(record)
            self._line_after.append(n_lines)
        self._lines = lines
        if self._line_after[-1] < len(lines) and sum(map(any, self.head)) < 1:
            raise self._bad_quote(len(self.head) + 1)

    def _first_lines(self) -> list[str]:
        with self.path.open("rb") as file:
            check_is_text(file.read(8), self.place)
        size = _HEAD_BYTES
        while True:  # Wide tables have long lines.
            data = _unix_lines(next(self._pieces(size), (b"", True))[0])
            if data.count(b"\n") > 20 or size >= min(self.size, MAX_LINE_BYTES):
                return _lines(decoded(data, self.place))
            size *= 8

    def estimated_rows(self, after_row: int) -> float:
        """From the length of the lines at several places in the file: numbered rows grow longer."""
        n_lines = n_bytes = 0
        with self.path.open("rb") as file:
            for start in range(0, self.size, max(_HEAD_BYTES, self.size // 16)):
                file.seek(start)
                data = file.read(_HEAD_BYTES)
                n_lines, n_bytes = n_lines + _unix_lines(data).count(b"\n"), n_bytes + len(data)
        rows_a_line = len(self.head) / max(1, self._line_after[-1])
        return max(0, self.size * n_lines / max(1, n_bytes) * rows_a_line - after_row)

    def _pieces(self, size: int, skipped_lines: int = 0) -> Iterator[tuple[bytes, bool]]:
        """Whole lines, about ``size`` bytes at a time, and whether they are the last."""
        with self.path.open(encoding="latin-1", newline="") as text:  # One byte for each character, any line ends.
            start = sum(map(len, islice(text, skipped_lines)))
        with self.path.open("rb") as file:
            file.seek(3 if not start and file.read(3) == codecs.BOM_UTF8 else start)
            while file.peek(1):
                if not (data := _whole_lines(file, min(size, self.size))):
                    raise DataError(f"{self.place} has a line of over {MAX_LINE_BYTES:,} bytes. Is it a table?")
                if file.peek(1):
                    yield data, False
                elif re.search(rb"[^\r\n]\r?\n\Z", data[-3:]):
                    yield data, True
                else:
                    yield (data := data.rstrip(b"\r\n")) and data + b"\n", True

    def blocks(self, after_row: int, width: int, least: int, guesses: Guesses) -> Iterator[Block]:
        header = self._lines[self._line_after[after_row - 1]] if after_row else ""
        spaced = 0 < header.count(self.separator + " ") == header.count(self.separator) or self.separator == " "
        span = max(width, Counter(map(len, self.head[after_row:] or [[]])).most_common(1)[0][0])

        def attempt(piece: tuple[bytes, bool]) -> pl.DataFrame | None:
            return None if self.separator == " " else regular_cells(piece[0], self.separator, span, width, guesses)

        row, unfinished = after_row + 1, b""
        pieces = self._pieces(BLOCK_BYTES * min(8, 1 + width // 100), self._line_after[after_row])
        while pair := list(islice(pieces, 2)):  # One piece is checked while the other is parsed.
            for (data, is_last), cells in zip(pair, parallel_map(attempt, pair, None), strict=True):
                if cells is None or unfinished:
                    block, unfinished = self._irregular_block(unfinished + data, row, width, least, spaced)
                else:
                    cells = cells.with_columns(pl.col(pl.String).str.strip_chars_start(" ")) if spaced else cells
                    block = Block.numbered(cells, self.place, row)
                row += block.cells.height
                if unfinished and (is_last or len(unfinished) > 4 * csv.field_size_limit()):
                    raise self._bad_quote(row)
                yield replace(block, share=len(data) / self.size)

    def _irregular_block(self, data: bytes, row: int, width: int, least: int, spaced: bool) -> tuple[Block, bytes]:
        """Also returns the lines from the first record that cannot be read, which may only be cut short."""
        lines = _lines(decoded(_unix_lines(data), self.place, row))
        records: list[list[str]] = []
        ragged, n_lines = {}, 0
        spaced = spaced or re.search(b'(?m)(?:^|%b) +"' % re.escape(self.separator.encode()), data) is not None
        for record, n_lines in _records(lines, self.separator, spaced=spaced):  # noqa: B007
            if len(record) != width:
                if extent(record) > width or (len(record) < least and extent(record)):
                    ragged[row + len(records)] = len(record)
                record = record[:width] + [""] * (width - len(record))
            records.append(record)
        columns = zip(*records, strict=True) if records else [()] * width
        cells = pl.DataFrame(
            {str(position): pl.Series(column, dtype=pl.String) for position, column in enumerate(columns)}
        )
        block = Block.numbered(cells.select(pl.all().replace("", None)), self.place, row)
        return replace(block, ragged=ragged), "".join(lines[n_lines:]).encode()

    def _bad_quote(self, row: int) -> DataError:
        return DataError(
            f"{self.place}, row {row:,}, opens a quote that does not close at the end of a cell (or holds a cell of "
            f'over {csv.field_size_limit():,} characters). Close it, and write a quote inside a cell as "".'
        )


def _unix_lines(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _lines(text: str) -> list[str]:
    return [line + "\n" for line in text.split("\n")[:-1]]


def _records(lines: list[str], separator: str, *, spaced: bool) -> Iterator[tuple[list[str], int]]:
    """Each record and how many lines are read by its end. Stops before a record whose quotes do not pair up."""
    rest, done = iter(lines), 0
    while done < len(lines):
        start, reader = done, csv.reader(rest, delimiter=separator, skipinitialspace=spaced, strict=True)
        try:
            for record in reader:
                done = start + reader.line_num
                yield record, done
        except csv.Error:
            # Text after a closing quote is harmless within one line. Across lines it means swallowed rows.
            line = lines[done]
            if start + reader.line_num > done + 1 or line.count('"') % 2 or len(line) > csv.field_size_limit():
                return
            done += 1
            yield next(csv.reader([line], delimiter=separator, skipinitialspace=spaced)), done


def _likeliest_separator(lines: list[str]) -> str:
    """The one that cuts the most rows into the same number of cells."""
    agreeing = {",": 0}
    for separator in (mark for mark in _SEPARATORS if any(mark in line for line in lines)):
        widths = [len(record) for record, _ in islice(_records(lines, separator, spaced=True), 50) if any(record)]
        counts = Counter(width for width in widths if width > 1)
        if counts and (widths[0] > 1 or counts.total() >= 0.4 * len(widths)):
            agreeing[separator] = max(counts.values())
    return max((separator for separator in _SEPARATORS if separator in agreeing), key=agreeing.__getitem__)


def _whole_lines(file: BufferedReader, size: int) -> bytes:
    """At least ``size`` bytes, up to a line end that is by preference outside quotes. Empty for too long a line."""
    start = file.tell()
    file.seek(size, 1)
    while (tail := file.read(_HEAD_BYTES)) and not (end := _LINE_END.search(tail + file.peek(1)[:1])):
        if file.tell() - start - size > MAX_LINE_BYTES:
            return b""
    stop = file.tell() - len(tail) + end.end() if tail and end else file.tell()
    file.seek(start)
    data = file.read(stop - start)
    if QUOTE in data and count_of(data, QUOTE) % 2:
        more = file.read(_HEAD_BYTES)
        rest = _REST_OF_RECORD.match(more)
        file.seek(start + len(data) + (rest.end() if rest else 0))
        return data + rest[0] if rest else data
    return data
