"""A table, or one cell, encoded under a fitted schema."""

import dataclasses
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import repeat
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from rulewood.runtime.arrays import Flags, Floats, Ints
from rulewood.runtime.errors import DataError, listing, notice
from rulewood.runtime.threads import parallel_map
from rulewood.table.cells import MICROSECONDS_A_DAY, Cells, Coded, as_coded, is_null
from rulewood.table.frames import Frame, as_frame, column_jobs
from rulewood.table.matrices import copy_columns
from rulewood.table.moments import moment_number
from rulewood.table.schema import Column, Schema, level_text, match_names


class Unseen(NamedTuple):
    column: str
    n_rows: int
    example: Any


@dataclasses.dataclass(frozen=True)
class Scoring:
    """A table encoded under a fitted schema."""

    values: Floats
    unseen: dict[int, Flags]
    """For each column that has them, the rows whose level training never saw. They are encoded as missing."""
    findings: tuple[Unseen, ...] = ()


def encode_scoring(
    X: Any, schema: Schema, used: Ints, n_jobs: int | None = None, *, owner: str = "the model"
) -> Scoring:
    """Encode the ``used`` columns of a table; the others need not be there, and come out as zeros."""
    frame = as_frame(X)
    sources = _sources(frame, schema, used.tolist(), owner)
    values = np.zeros((len(schema.columns), frame.n_rows))
    unseen: dict[int, Flags] = {}
    if frame.matrix is not None and all(schema.columns[position].kind == "number" for position in sources):
        copy_columns(frame.matrix, np.fromiter(sources.values(), np.int32, len(used)), used, values, n_jobs)
        return Scoring(values, unseen)

    def encode(position: int) -> Unseen | None:
        column, cells, out = schema.columns[position], frame.cells(sources[position]), values[position]
        if not column.is_category:
            out[:] = _ordered_values(column, cells)
            return None
        coded = as_coded(cells)
        codes = level_codes(column, coded.distinct)
        np.take(codes, coded.codes, out=out, mode="wrap")
        if not column.lists_all_levels:
            return None
        if not np.isnan(codes[:-1]).any() or not (rows := np.isnan(out) & (coded.codes >= 0)).any():
            return None
        unseen[position] = rows
        return Unseen(column.name, int(rows.sum()), coded.distinct[coded.codes[rows.argmax()]])

    findings = [found for found in parallel_map(encode, sources, column_jobs(frame.n_rows, n_jobs)) if found]
    announce_unseen(findings, frame.n_rows)
    return Scoring(values, unseen, tuple(findings))


def announce_unseen(findings: Iterable[Unseen], n_rows: int) -> None:
    if parts := [
        f"column {name!r} in {count:,} of {n_rows:,} rows (such as {level!r})" for name, count, level in findings
    ]:
        notice(f"Levels unseen in training count as missing: {'; '.join(parts)}.")


def _sources(frame: Frame, schema: Schema, used: list[int], owner: str) -> dict[int, int]:
    """For each used column of the schema, its position in the frame."""
    if frame.named:
        found = match_names(schema.names, frame.names)
        absent = [schema.names[position] for position in used if found[position] is None]
        if not absent and (schema.named or used):
            return {position: source for position in used if (source := found[position]) is not None}
        if schema.named:
            raise DataError(
                f"The table lacks {listing(absent)}, which {owner} uses. Its columns are {listing(frame.names)}. "
                "Add or rename what is missing."
            )
    if len(frame.names) != len(schema.columns):
        raise DataError(
            f"X has {len(frame.names)} features, but {owner} is expecting {len(schema.columns)} features as input."
        )
    return {position: position for position in used}


def _ordered_values(column: Column, cells: Cells) -> Floats:
    if isinstance(cells, Coded):
        present = np.bincount(cells.codes.astype(np.intp) + 1, minlength=len(cells.distinct) + 1)[1:]
        encoded = [
            encode_cell(column, value) if count else 0 for value, count in zip(cells.distinct, present, strict=True)
        ]
        return np.array([*encoded, np.nan])[cells.codes]
    numbers = cells.floats()
    if {cells.kind, column.kind} <= {"date", "datetime"}:
        if (cells.time_zone is None) != (column.time_zone is None):  # Read a clock time in the other side's zone.
            return _ordered_values(column, as_coded(cells))
        if cells.kind != column.kind:
            return numbers // MICROSECONDS_A_DAY if column.kind == "date" else numbers * MICROSECONDS_A_DAY
    elif cells.kind != column.kind and not np.isnan(numbers).all():
        raise DataError(
            f"Column {column.name!r} held {column.kind}s in training but holds {cells.kind}s now. Convert it."
        )
    return numbers


def encode_cell(column: Column, value: Any) -> float:
    """Encode one value of any type. A missing value or an unseen level gives NaN."""
    if is_null(value):
        return np.nan
    if column.is_category:
        return level_code(column, value)
    try:
        if column.kind != "number":
            return moment_number(value, column.kind, column.time_zone)
        if isinstance(value, Real | Decimal | str | np.bool_):
            return float(value)
    except (ValueError, OverflowError):
        pass
    raise DataError(
        f"Column {column.name!r} held {column.kind}s in training but holds {value!r} now. Correct it, or make it null."
    )


def level_codes(column: Column, distinct: Sequence[Any]) -> Floats:
    """The code of each distinct value, NaN for an unseen one, and a last NaN for code -1."""
    if column.storage != "boolean" and set(map(type, distinct)) == {str}:
        return np.array([*map(column.code_of.get, distinct, repeat(np.nan)), np.nan])
    return np.array([*(level_code(column, value) for value in distinct), np.nan])


def level_code(column: Column, value: object) -> float:
    text = level_text(value)
    if column.storage == "boolean":
        text = {"0": "false", "1": "true"}.get(text, text.lower())
    elif isinstance(value, bool | np.bool_) and text not in column.code_of:
        text = str(int(value)) if column.storage == "integer" else str(bool(value))
    return column.code_of.get(text, np.nan)
