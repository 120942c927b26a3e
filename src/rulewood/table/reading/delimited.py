"""CSV and TSV, in blocks. polars parses regular blocks, and Python's csv module those that need a closer look."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from rulewood.runtime.errors import DataError
from rulewood.runtime.limits import MAX_LINE_BYTES
from rulewood.table.reading.blocks import HEAD_ROWS, Block, extent
from rulewood.table.reading.sources import check_is_text, decoded, unix_lines

BLOCK_BYTES = 16 * 2**20
_HEAD_BYTES = 2**17
_SEPARATORS = "\t;,|"  # In order of preference: text holds commas more often than tabs.
_QUOTE = ord('"')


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
            data = unix_lines(next(self._pieces(size), (b"", True))[0])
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
                n_lines, n_bytes = n_lines + unix_lines(data).count(b"\n"), n_bytes + len(data)
        rows_a_line = len(self.head) / max(1, self._line_after[-1])
        return max(0, self.size * n_lines / max(1, n_bytes) * rows_a_line - after_row)

    def _pieces(self, size: int, skipped_lines: int = 0) -> Iterator[tuple[bytes, bool]]:
        """Whole lines, about ``size`` bytes at a time, and whether they are the last."""
        with self.path.open(encoding="latin-1", newline="") as text:  # One byte for each character, any line ends.
            start = sum(map(len, islice(text, skipped_lines)))
        with self.path.open("rb") as file:
            if not start and file.read(3) == codecs.BOM_UTF8:
                start = 3
            file.seek(start)
            while data := file.read(size):
                if len(data) < size or not file.peek(1):
                    yield data.rstrip(b"\r\n") + b"\n" if data.strip(b"\r\n") else b"", True
                elif end := _last_line_end(data):
                    file.seek(end - len(data), 1)
                    yield data[:end], False
                elif size < MAX_LINE_BYTES:
                    file.seek(-len(data), 1)
                    size *= 2
                else:
                    raise DataError(f"{self.place} has a line of over {MAX_LINE_BYTES:,} bytes. Is it a table?")

    def blocks(self, after_row: int, width: int, least: int) -> Iterator[Block]:
        header = self._lines[self._line_after[after_row - 1]] if after_row else ""
        spaced = 0 < header.count(self.separator + " ") == header.count(self.separator) or self.separator == " "
        span = max(width, Counter(map(len, self.head[after_row:] or [[]])).most_common(1)[0][0])
        row, unfinished = after_row + 1, b""
        for piece, is_last in self._pieces(BLOCK_BYTES, self._line_after[after_row]):
            data = _with_one_line_end(unfinished + piece)
            cells = _regular_cells(data, self.separator, span, width)
            if cells is None:
                block, unfinished = self._irregular_block(data, row, width, least, spaced)
            else:
                cells = cells.select(pl.all().str.strip_chars_start(" ")) if spaced else cells
                block, unfinished = Block.numbered(cells, self.place, row), b""
            row += block.cells.height
            if unfinished and (is_last or len(unfinished) > 4 * csv.field_size_limit()):
                raise self._bad_quote(row)
            yield replace(block, share=len(piece) / self.size)

    def _irregular_block(self, data: bytes, row: int, width: int, least: int, spaced: bool) -> tuple[Block, bytes]:
        """Also returns the lines from the first record that cannot be read, which may only be cut short."""
        lines = _lines(decoded(unix_lines(data), self.place, row))
        records: list[list[str]] = []
        ragged, n_lines = {}, 0
        spaced = spaced or _has_space_before_quote(data, self.separator)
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
    for separator in _SEPARATORS:
        widths = [len(record) for record, _ in islice(_records(lines, separator, spaced=True), 50) if any(record)]
        counts = Counter(width for width in widths if width > 1)
        if counts and (widths[0] > 1 or counts.total() >= 0.4 * len(widths)):
            agreeing[separator] = max(counts.values())
    return max((separator for separator in _SEPARATORS if separator in agreeing), key=agreeing.__getitem__)


def _count(data: bytes, byte: int) -> int:
    array = np.frombuffer(data, np.uint8)  # Several times faster than bytes.count, in slices that fit the cache.
    return sum(int(np.count_nonzero(array[at : at + 2**18] == byte)) for at in range(0, len(data), 2**18))


def _last_line_end(data: bytes) -> int:
    """Just past the last line end, by preference one outside quotes; 0 if there is none."""
    last = end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
    if _QUOTE not in data:
        return last
    n_quotes = _count(data, _QUOTE) - data.count(_QUOTE, end)
    for _ in range(100):
        if not n_quotes % 2:
            return end or last
        start = data.rfind(b"\n", 0, max(0, end - 1)) + 1
        n_quotes, end = n_quotes - data.count(_QUOTE, start, end), start
    return last


def _with_one_line_end(data: bytes) -> bytes:
    """polars reads LF and CRLF, but not a CR alone."""
    if b"\r" not in data:
        return data
    array = np.frombuffer(data, np.uint8)
    after = np.flatnonzero(array[:-1] == ord("\r")) + 1
    return data if data.endswith(b"\n") and (array[after] == ord("\n")).all() else unix_lines(data)


def _has_space_before_quote(data: bytes, separator: str) -> bool:
    if _QUOTE not in data or b' "' not in data:
        return False
    return pl.Series([data.decode(errors="replace")]).str.contains(rf'(?m)(^|\x{ord(separator):02x}) +"')[0]


def _regular_cells(data: bytes, separator: str, span: int, width: int) -> pl.DataFrame | None:
    """The first ``width`` columns, if every row has ``span`` cells, the others are empty, and the quoting is plain."""
    quoted = _QUOTE in data
    if separator == " " or (quoted and (_count(data, _QUOTE) % 2 or _has_space_before_quote(data, separator))):
        return None
    names = [str(position) for position in range(span)]
    with suppress(pl.exceptions.PolarsError):
        # The made-up header fixes the width, and stops polars from taking the first bytes for a compression mark.
        source = (separator.join(names) + "\n").encode() + data
        cells = pl.read_csv(source, separator=separator, infer_schema=False, null_values=[""] if quoted else None)
        if cells[names[-1]].has_nulls():  # polars fills short rows without a word.
            inside = pl.sum_horizontal(pl.all().str.count_matches(separator, literal=True).sum())
            if _count(data, ord(separator)) - (cells.select(inside).item() if quoted else 0) != (span - 1) * len(cells):
                return None
        if all(cells[name].null_count() == len(cells) for name in names[width:]):
            return cells.drop(names[width:])
    return None
