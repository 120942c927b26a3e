"""The columns and conditions of written rules. A type comes from the text, else a table, else the values compared."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args
from zoneinfo import ZoneInfo

import numpy as np

from rulewood.explain.rule_syntax import Declared, Document, Test
from rulewood.explain.wording import name_text
from rulewood.models.condition import Condition, is_missing
from rulewood.runtime.errors import listing, notice, suggestion
from rulewood.runtime.limits import MAX_COLUMNS
from rulewood.table.encoding import encode_features
from rulewood.table.frames import Frame, as_frame, is_pandas
from rulewood.table.moments import is_printable, moment_number
from rulewood.table.schema import Column, Kind, Schema, Storage, level_text, match_names
from rulewood.table.scoring import level_code

_ORDERED: tuple[Kind, ...] = tuple(kind for kind in get_args(Kind) if kind != "category")
_LOOKS: dict[Kind, str] = {
    "date": r"\d{4}-\d\d-\d\d",
    "datetime": r"\d{4}-\d\d-\d\d(?:[ T].+)?",
    "time": r"\d\d:\d\d.*",
    "duration": r"-?\d+(?: day|:).*",
}


def schema_for(document: Document, like: Any) -> Schema:
    """The columns alone. ``like`` is None, a table or a fitted model's schema."""
    tests: dict[str, list[Test]] = {}
    for test in (test for rule in document.rules for test in rule.tests):
        tests.setdefault(test.name, []).append(test)
    base, typed = _base_schema(document, tests, like)
    columns = list(base.columns)
    for (name, uses), position in zip(tests.items(), match_names(list(tests), base.names), strict=True):
        if position is None and (like is not None or not base.named):
            names = base.names if isinstance(like, Schema | None) else as_frame(like).names
            document.fail(uses[0].line, f"there is no column {name!r}. {suggestion(name, names)}")
        known = None if position is None else columns[position]
        column = _column(document, name if known is None else known.name, uses, known if position in typed else None)
        if position is None:
            columns.append(column)
        else:
            columns[position] = column
    return replace(base, columns=tuple(columns) or (Column("x0", "number"),))


def _base_schema(document: Document, tests: dict[str, list[Test]], like: Any) -> tuple[Schema, set[int]]:
    """The columns known before the rules are looked at, and the positions of those whose type is known too."""
    if isinstance(like, Schema):
        return like, set(range(len(like.columns)))
    if like is not None:
        return _table_schema(tests, like)
    count = 0
    if document.n_unnamed is not None:
        line, count = document.n_unnamed
        if not 1 <= count <= MAX_COLUMNS:
            document.fail(line, f"the number of columns must be from 1 to {MAX_COLUMNS:,}.")
    elif all(re.fullmatch(r"x(?:0|[1-9][0-9]{0,4})", name) for name in tests):  # They may be an array's columns.
        count = max((int(name[1:]) + 1 for name in tests), default=0)
    columns = tuple(Column(f"x{position}", "number") for position in range(count))
    return Schema(columns, named=document.n_unnamed is None), set()


def _table_schema(tests: dict[str, list[Test]], table: Any) -> tuple[Schema, set[int]]:
    frame = as_frame(table)
    found = zip(match_names(list(tests), frame.names), tests.values(), strict=True)
    uses = {source: uses for source, uses in found if source is not None}
    sources = sorted(uses) if frame.named else list(range(len(frame.names)))
    part = Frame([frame.names[i] for i in sources], frame.named, frame.n_rows, lambda i: frame.column(sources[i]))
    columns, typed = tuple(Column(name, "number") for name in part.names), set()
    if frame.n_rows:
        as_levels = [position for position, source in enumerate(sources) if _needs_levels(uses.get(source, []))]
        columns, values = encode_features(part, as_levels or None)
        typed = set(np.flatnonzero(~np.isnan(values).all(axis=1)).tolist())
    return Schema(columns, named=frame.named, from_pandas=is_pandas(table)), typed


def _needs_levels(uses: Sequence[Test]) -> bool:
    """Whether only a category could be tested like this, even if its levels are numbers."""
    return not any(test.bounds for test in uses) and any(
        test.values and (test.negated or len(test.values) > 1) for test in uses
    )


def _column(document: Document, name: str, uses: list[Test], known: Column | None) -> Column:
    declared = document.columns.get(uses[0].name)
    if declared is not None:
        column = _declared_column(document, name, declared)
        if column.is_category and not column.levels and known is not None and known.is_category:
            column = known
    else:
        column = _guessed_column(name, uses) if known is None else known
    if not column.is_category:
        return column
    strangers = {value: test for test in uses for value in test.values or () if math.isnan(level_code(column, value))}
    if strangers and (column.storage == "boolean" or (declared is not None and declared.levels)):
        value, test = next(iter(strangers.items()))
        document.fail(test.line, f"{name!r} has no level {value!r}. {suggestion(value, column.levels)}")
    if strangers and column.levels and column.lists_all_levels:
        notice(f"{document.source}: the table's column {name!r} never holds {listing(list(strangers))}.")
    if not (column.levels and column.lists_all_levels):
        column = replace(column, lists_all_levels=False)
        for test in (test for test in uses if test.negated or test.or_missing or test.values == ()):
            document.fail(
                test.line,
                f"this test on {name!r} needs its other levels. Pass a table, or add a line such as: "
                f"Column {name_text(name)}: text {{red, green, blue}}",
            )
    if not column.levels and not strangers:
        document.fail(uses[0].line, f"{name!r} holds levels, which have no order. Use =, != or in.")
    storage = column.storage if all(_suits(value, column.storage) for value in strangers) else "text"
    return replace(column, storage=storage, levels=(*column.levels, *strangers))


def _declared_column(document: Document, name: str, declared: Declared) -> Column:
    kind: Any = declared.type
    if kind not in (*_ORDERED, *get_args(Storage)):
        document.fail(declared.line, f"{kind!r} is no type. {suggestion(kind, (*_ORDERED, *get_args(Storage)))}")
    if (declared.time_zone is not None and kind != "datetime") or (declared.levels and kind in _ORDERED):
        document.fail(declared.line, f"a column of type {kind} takes nothing after its type.")
    if kind in _ORDERED:
        try:
            zone = None if declared.time_zone is None else ZoneInfo(declared.time_zone).key
        except (KeyError, ValueError, OSError):
            document.fail(declared.line, f"{declared.time_zone!r} is no time zone. Use a name such as Europe/Paris.")
        return Column(name, kind, time_zone=zone)
    levels = ("false", "true") if kind == "boolean" else tuple(dict(declared.levels or ()))
    for level in (level for level in levels if not _suits(level, kind)):
        document.fail(declared.line, f"{level!r} is not written as a plain {kind}. Declare the column as text.")
    return Column(name, "category", kind, levels)


def _guessed_column(name: str, uses: list[Test]) -> Column:
    texts, is_ordered = _texts(uses), any(test.bounds for test in uses)
    if not _needs_levels(uses):
        if all(_is_number(text) and (is_ordered or _suits(text, "float")) for text in texts):
            return Column(name, "number")
        for kind, look in _LOOKS.items():
            if all(re.fullmatch(look, text) for text in texts):
                has_offset = kind == "datetime" and any(re.search(r":.*[-+Z]", text) for text in texts)
                return Column(name, kind, time_zone="UTC" if has_offset else None)
        if is_ordered:
            return Column(name, "number")
    storage = guessed_storage(texts)
    return Column(name, "category", storage, ("false", "true") if storage == "boolean" else ())


def guessed_storage(texts: Sequence[str]) -> Storage:
    kinds: tuple[Storage, ...] = ("boolean", "integer", "float", "text")
    return next(storage for storage in kinds if all(_suits(text, storage) for text in texts))


def _texts(uses: list[Test]) -> list[str]:
    return [text for test in uses for text in (*(test.values or ()), *(value for _, value in test.bounds))]


def _is_number(text: str) -> bool:
    with suppress(ValueError):
        return not math.isnan(float(text))
    return False


def _suits(text: str, storage: Storage) -> bool:
    """Whether a value of this type would be written as this text."""
    if storage == "boolean":
        return text.lower() in ("true", "false")
    is_integer = bool(re.fullmatch(r"0|-?[1-9][0-9]{0,308}", text))
    return (
        storage == "text" or is_integer or (storage == "float" and _is_number(text) and level_text(float(text)) == text)
    )


def condition_for(document: Document, test: Test, position: int, column: Column) -> Condition:
    if column.is_category:
        if test.values is None:
            document.fail(test.line, f"{test.name!r} holds levels, which have no order. Use =, != or in.")
        levels = tuple(sorted({int(level_code(column, value)) for value in test.values}))
        return Condition(position, levels=levels, negated=test.negated, or_missing=test.or_missing)
    if test.values == ():
        known_only = Condition(position) if test.negated else is_missing(position, is_category=False)
        return replace(known_only, or_missing=test.or_missing)
    if test.values and (test.negated or len(test.values) > 1):
        document.fail(test.line, f"{test.name!r} holds {column.kind}s. Use <, <=, >, >= or =, in two rules if need be.")
    condition = Condition(position, or_missing=test.or_missing)
    for operator, text in test.bounds if test.values is None else ((">=", test.values[0]), ("<=", test.values[0])):
        bound = _bound(document, test, text, column, just_below=operator in ("<", ">="))
        if bound is None:  # Nothing is below minus infinity.
            condition &= replace(condition, above=math.inf) if operator == "<" else condition
        else:
            above, at_most = (bound, None) if ">" in operator else (None, bound)
            condition &= Condition(position, above, at_most, or_missing=True)
    return condition


def _bound(document: Document, test: Test, text: str, column: Column, *, just_below: bool) -> float | None:
    with suppress(ValueError, OverflowError):
        is_plain = column.kind == "number" or text.lstrip("-") == "inf"
        value = float(text) if is_plain else moment_number(text, column.kind, column.time_zone)
        if just_below and value == -math.inf:
            return None
        bound = math.nextafter(value, -math.inf) if just_below else value
        drops_time = column.kind == "date" and not is_plain and not re.fullmatch(_LOOKS["date"], text)
        if not math.isnan(bound) and not drops_time and is_printable(bound, column.kind, column.time_zone):
            return bound
    example = {"number": "2.5", "date": "2024-01-31", "datetime": "2024-01-31 09:30", "time": "09:30"}
    hint = " Join conditions with AND, in capitals." if re.search(r"(?i)\sand\s", f"{test.name} {text}") else ""
    document.fail(
        test.line,
        f"{text!r} is not a {column.kind} that {test.name!r} can be compared with, "
        f"such as {example.get(column.kind, '2 days, 3:00:00')}.{hint}",
    )
