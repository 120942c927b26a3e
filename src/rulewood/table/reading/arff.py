"""Weka's ARFF format, dense and sparse."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from rulewood.runtime.errors import DataError, ParameterError
from rulewood.runtime.limits import MAX_SPARSE_CELLS
from rulewood.table.reading.blocks import shortened
from rulewood.table.reading.declared import (
    Attribute,
    Row,
    check_attributes,
    check_width,
    declared_column,
    declared_table,
)
from rulewood.table.reading.decoding import text_lines
from rulewood.table.reading.header import distinct_names
from rulewood.table.reading.options import ReadOptions
from rulewood.table.reading.paths import File

# Every character starts a token, and the quantifiers never give back, so a line takes time in proportion to its length.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|['"%].*+|[{},]|[^\s{},%]++""")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_PLAIN_ROW = re.compile(r"""[^\s{}%'",]++(?:,[^\s{}%'",]++)*+""")
_SPARSE_ROW = re.compile(r"[\s,]*+\{")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_DATE_FIELDS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d", "HH": "%H",
    "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%3f", "a": "%p", "EEE": "%a", "EEEE": "%A",
    "Z": "%z", "X": "%#z", "XX": "%#z", "XXX": "%#z", "%": "%%",
}  # fmt: skip
_Sparse = dict[int, str | None]


class _LineError(Exception):
    """What is wrong with one line; the caller knows which."""


def read_arff(file: File, options: ReadOptions) -> pl.DataFrame:
    place, lines = str(file), enumerate(text_lines(file, options.encoding), 1)
    attributes = _header(lines, place)
    names = distinct_names([attribute.name for attribute in attributes], place, options)
    attributes = [attribute._replace(name=name) for attribute, name in zip(attributes, names, strict=True)]
    attributes = [Attribute(one.name, "text") if options.lists("text", one.name) else one for one in attributes]
    check_attributes(attributes, place)
    body = list(lines)
    rows = _rows(body, len(attributes), place)
    try:
        if any(_SPARSE_ROW.match(line) for _, line in body):
            return _sparse_table(attributes, list(rows), place)
        return declared_table(attributes, rows, place)  # type: ignore[arg-type]
    except ParameterError as error:
        raise DataError(
            f"{place} declares a date format that is incomplete. Give the day, or hours and minutes."
        ) from error


def _tokens(line: str) -> list[str]:
    tokens = _TOKEN.findall(line)
    if tokens and tokens[-1][0] == "%":
        tokens.pop()
    if tokens and tokens[-1][0] in "'\"" and not _QUOTED.fullmatch(tokens[-1]):
        raise _LineError(f"the quote in {shortened(tokens[-1])} never closes. Close it on the same line.")
    return tokens


def _text(token: str) -> str:
    if token in ("{", "}", ","):
        raise _LineError(
            f"there is a {token!r} where a name or value should be. Put quotes round a value that has one."
        )
    if token[0] not in "'\"":
        return token
    return (
        re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])
        if "\\" in token
        else token[1:-1]
    )


def _value(token: str) -> str | None:
    return None if token == "?" else _text(token)


def _header(lines: Iterator[tuple[int, str]], place: str) -> list[Attribute]:
    attributes: list[Attribute] = []
    for number, line in lines:
        try:
            if line.lstrip().lower().startswith("@relation") or not (tokens := _tokens(line)):
                continue
            if tokens[0].lower() == "@data" and attributes and len(tokens) == 1:
                return attributes
            if tokens[0].lower() != "@attribute" or len(tokens) < 3:
                raise _LineError(f"expected '@attribute NAME TYPE', but found {shortened(line.strip())}. Is this ARFF?")
            while tokens[2] == "{" and tokens[-1] != "}" and (more := next(lines, None)):
                tokens += _tokens(more[1])
            attributes.append(_attribute(_text(tokens[1]), tokens[2:]))
        except _LineError as error:
            raise DataError(f"{place}, line {number:,}: {error}") from None
    raise DataError(f"{place} has no @data line after its @attribute lines. It may be cut short: copy it again.")


def _attribute(name: str, tokens: list[str]) -> Attribute:
    kind = tokens[0].lower()
    if kind == "{" and tokens[-1] == "}":
        return Attribute(name, "levels", tuple(_text(token) for token in tokens[1:-1] if token != ","))
    if kind in ("numeric", "real", "integer"):
        return Attribute(name, "number")
    if kind == "string":
        return Attribute(name, "text")
    if kind == "date":
        java = " ".join(map(_text, tokens[1:])) or "yyyy-MM-dd'T'HH:mm:ss"
        return Attribute(name, "date", date_format=re.sub(r"'[^']*+'|([A-Za-z])\1*+|%", _date_field, java))
    raise _LineError(
        f"{name!r} has the type {shortened(' '.join(tokens))}. Use numeric, string, date, or values between {{ and }}."
    )


def _date_field(field: re.Match[str]) -> str:
    if field[0].startswith("'"):
        return field[0][1:-1].replace("%", "%%") or "'"
    if field[0] not in _DATE_FIELDS:
        raise _LineError(f"the date field {shortened(field[0])} is not supported. Declare the attribute as string.")
    return _DATE_FIELDS[field[0]]


def _rows(lines: list[tuple[int, str]], width: int, place: str) -> Iterator[tuple[int, Row | _Sparse]]:
    for number, line in lines:
        try:
            row = _row(line.strip(), width)
        except _LineError as error:
            raise DataError(f"{place}, line {number:,}: {error}") from None
        if row is not None:
            yield number, row


def _row(line: str, width: int) -> Row | _Sparse | None:
    if _PLAIN_ROW.fullmatch(line):
        cells: list[Any] = line.split(",")
        return [None if cell == "?" else cell for cell in cells] if "?" in line else cells
    tokens = [token for token in _tokens(line) if token != ","]
    if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
        if tokens[-2] not in ("1", "1.0"):
            raise _LineError(
                "the row has a weight, which a table cannot hold. Remove it, and pass sample_weight to fit."
            )
        del tokens[-3:]
    if not tokens or tokens[0] != "{":
        return list(map(_value, tokens)) or None
    if tokens[-1] != "}" or len(tokens) % 2:
        raise _LineError("a sparse row must be pairs of a column number and a value, such as {0 yes, 3 1.5}.")
    row: _Sparse = {}
    for position, token in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
        if not (position.isdecimal() and len(position) < 10 and int(position) < width) or int(position) in row:
            raise _LineError(
                f"{shortened(position)} is not a column number. Use each of 0 to {width - 1} at most once."
            )
        row[int(position)] = _value(token)
    return row


def _sparse_table(attributes: list[Attribute], rows: list[tuple[int, Row | _Sparse]], place: str) -> pl.DataFrame:
    if len(rows) * len(attributes) > MAX_SPARSE_CELLS:
        raise DataError(
            f"{place} would fill {len(rows):,} rows by {len(attributes):,} columns, over the limit of "
            f"{MAX_SPARSE_CELLS:,} cells for a sparse file. Select fewer rows or columns."
        )
    given: list[dict[int, str | None]] = [{} for _ in attributes]
    for index, (line, row) in enumerate(rows):
        if isinstance(row, list):
            check_width(row, line, len(attributes), place)
        for position, cell in row.items() if isinstance(row, dict) else enumerate(row):
            given[position][index] = cell
    columns = {}
    for attribute, cells in zip(attributes, given, strict=True):
        # An omitted cell is 0: the number, or the first level. Text and dates have no value that would make sense.
        omitted = "0" if attribute.kind == "number" else next(iter(attribute.levels), None)
        text = pl.Series([omitted, *cells.values()], dtype=pl.String)
        values = declared_column(attribute, text, [0, *(rows[at][0] for at in cells)], place)
        source = np.zeros(len(rows), dtype=np.uint32)
        source[list(cells)] = np.arange(1, len(cells) + 1)
        columns[attribute.name] = values.gather(source)
    return pl.DataFrame(columns)
