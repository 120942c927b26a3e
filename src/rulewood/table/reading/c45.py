"""The .names and .data files of C4.5, with the additions of C5.0 that only describe columns."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from rulewood.runtime.errors import DataError, listing, notice
from rulewood.table.reading.blocks import shortened
from rulewood.table.reading.declared import Attribute, Row, check_attributes, declared_table
from rulewood.table.reading.decoding import text_lines
from rulewood.table.reading.header import distinct_names
from rulewood.table.reading.options import ReadOptions
from rulewood.table.reading.paths import File, sibling
from rulewood.table.reading.spelling import Vocabulary

# An escaped delimiter is carried through the splitting as a character that Unicode sets aside for internal use.
_HIDDEN = {character: chr(0xFDD0 + index) for index, character in enumerate(",:|.?\\")}
_SHOWN = {ord(hidden): character for character, hidden in _HIDDEN.items()}
_TYPES = {
    "continuous": Attribute("", "number"),
    "date": Attribute("", "date", date_format="%Y/%m/%d", takes_hyphens=True),
    "timestamp": Attribute("", "date", date_format="%Y/%m/%d %H:%M:%S", takes_hyphens=True),
    "time": Attribute("", "time"),
    "ignore": Attribute("", "text"),
    "label": Attribute("", "text"),
}
_NOT_NAMES = "If this is not a C4.5 names file, read the data file as CSV with --header-row 0."


def read_c45(file: File, options: ReadOptions, keep: Sequence[str] = ()) -> pl.DataFrame:
    """The class is the last column. Ignored columns are left out, unless ``keep`` names them."""
    names = file._replace(path=sibling(file.path, ".names"))
    data = file._replace(path=sibling(file.path, ".data")) if file.path.suffix.lower() == ".names" else file
    if not data.path.is_file():
        raise DataError(f"There is no file {str(data)!r} beside {file}. Give the path of the data file.")
    attributes, target, ignored = _declarations(text_lines(names, options.encoding), str(names), options)
    rows = ((number, _cells(line)) for number, line in _uncommented(text_lines(data, options.encoding)))
    table = declared_table(attributes, rows, str(data))
    kept = {Vocabulary(ignored).find(name) for name in keep}
    dropped = {name for name in ignored if name not in kept and name != target}
    if dropped and not keep:
        notice(f"{names} says to ignore {listing(sorted(dropped))}: left out.")
    order = [name for name in table.columns if name != target and name not in dropped]
    return pl.DataFrame({name: table[name] for name in [*order, target]})


def _uncommented(lines: list[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, 1):
        if "\\" in line:
            line = re.sub(r"\\(.)", lambda escape: _HIDDEN.get(escape[1], escape[1]), line)
        if content := line.partition("|")[0].strip():
            yield number, content


def _cells(line: str) -> Row:
    return [None if cell.strip() in ("?", "N/A", "") else _plain(cell) for cell in line.removesuffix(".").split(",")]


def _plain(text: str) -> str:
    text = " ".join(text.split())
    return text if text.isascii() else text.translate(_SHOWN)


def _entries(lines: list[str]) -> list[tuple[int, str]]:
    """An entry ends at a full stop before a space or a line end. People forget it, so a new name ends one too."""
    entries: list[tuple[int, list[str]]] = []
    closed = True
    for number, line in _uncommented(lines):
        for index, piece in enumerate(pieces := re.split(r"\.(?:\s|$)", line)):
            if piece.strip():
                if closed or ":" in piece:
                    entries.append((number, []))
                entries[-1][1].append(piece)
            closed = index < len(pieces) - 1 or not piece.strip()
    return [(number, " ".join(pieces)) for number, pieces in entries]


def _declarations(lines: list[str], place: str, options: ReadOptions) -> tuple[list[Attribute], str, list[str]]:
    entries = _entries(lines)
    if len(entries) < 2 or ":" in entries[0][1]:
        raise DataError(f"{place} must list the classes and then each 'name: type.'. {_NOT_NAMES}")
    attributes = [_attribute(entry, f"{place}, line {number:,}") for number, entry in entries[1:]]
    ignored = [entry.partition(":")[2].strip() in ("ignore", "label") for _, entry in entries[1:]]
    first, names = _values(entries[0][1]), [attribute.name for attribute in attributes]
    if len(first) == 1 and first[0] in names:
        target = names.index(first[0])
    else:
        name = "class" if "class" not in names else "target"
        attributes.append(Attribute(name, "number") if first == ("continuous",) else Attribute(name, "levels", first))
        target = len(names)
    names = distinct_names([attribute.name for attribute in attributes], place, options)
    attributes = [
        Attribute(name, "text") if options.lists("text", name) else attribute._replace(name=name)
        for attribute, name in zip(attributes, names, strict=True)
    ]
    check_attributes(attributes, place)
    return attributes, names[target], [name for name, unused in zip(names, ignored, strict=False) if unused]


def _values(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(_plain, text.split(","))))


def _attribute(entry: str, place: str) -> Attribute:
    name, colon, kind = (part.strip() for part in entry.partition(":"))
    if not (name and colon and kind):
        raise DataError(f"{place}: expected 'name: type.', but found {shortened(_plain(entry))}. {_NOT_NAMES}")
    if kind.startswith("=") or name in ("attributes included", "attributes excluded"):
        raise DataError(
            f"{place}: C5.0's formulas and attribute lists, as in {shortened(_plain(entry))}, are not supported. "
            "Add the column to the data, or mark columns as ignore."
        )
    if kind in _TYPES:
        return _TYPES[kind]._replace(name=_plain(name))
    if re.fullmatch(r"discrete\s+\d+", kind):
        return Attribute(_plain(name), "text")
    return Attribute(_plain(name), "levels", _values(kind.removeprefix("[ordered]")))
