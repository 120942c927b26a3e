"""From the user's table to the float matrix that kernels read: for training, and for scoring under a known schema."""

import dataclasses
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import repeat
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.runtime.arrays import Flags, Floats, Ints
from rulewood.runtime.errors import DataError, ParameterError, listing, notice, suggestion
from rulewood.runtime.limits import MAX_COLUMNS, MAX_LEVELS, MAX_ROWS
from rulewood.runtime.threads import parallel_map
from rulewood.table import targets
from rulewood.table.cells import MICROSECONDS_A_DAY, Cells, Coded, Ordered, as_coded, is_null, storage_of, take
from rulewood.table.dataset import Dataset
from rulewood.table.frames import Frame, as_frame, is_pandas
from rulewood.table.matrices import copy_columns
from rulewood.table.moments import moment_number
from rulewood.table.schema import Column, Schema, Storage, level_text, match_names


def encode_training(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    regression: bool = False,
    class_weight: Any = None,
    categorical_features: Any = None,
    n_jobs: int | None = None,
) -> Dataset:
    """Check and encode a training table. Rows of weight zero are gone before anything is learned from it."""
    frame = as_frame(X)
    check_size(frame)
    target, classes, encoded_y, weights, rows = targets.encode_target(
        y, sample_weight, frame.n_rows, regression=regression
    )
    columns, values = encode_features(frame, categorical_features, n_jobs, rows)
    data = Dataset(Schema(columns, target, classes, frame.named, is_pandas(X)), values, encoded_y, weights)
    if class_weight is None:
        return data
    data = data.reweighted(weights * targets.class_factors(class_weight, classes, data.class_totals)[data.y])
    return data.reweighted(targets.on_row_scale(data.weights))


def check_size(frame: Frame) -> None:
    shape = (frame.n_rows, len(frame.names))
    if not frame.names:
        raise DataError(f"The table has 0 feature(s) (shape={shape}) while a minimum of 1 is required. Add a column.")
    if not frame.n_rows:
        raise DataError(f"The table has no rows (shape={shape}). Training needs at least one.")
    for size, limit, what in zip(shape, (MAX_ROWS, MAX_COLUMNS), ("rows", "columns"), strict=True):
        if size > limit:
            raise DataError(f"The table has {size:,} {what}, over the limit of {limit:,}. Select fewer.")


def encode_features(
    frame: Frame, categorical_features: Any = None, n_jobs: int | None = None, rows: NDArray[Any] | None = None
) -> tuple[tuple[Column, ...], Floats]:
    """Type each column by its contents, and encode it. With ``rows``, the other rows are never looked at."""
    forced = positions_of(categorical_features, frame.names)
    values = np.empty((len(frame.names), frame.n_rows if rows is None else len(rows)))
    if rows is None and not forced and frame.matrix is not None and _fits_floats(frame.matrix):
        every = np.arange(len(values), dtype=np.int32)
        gaps = copy_columns(frame.matrix, every, every, values, n_jobs).tolist()
        storage: Storage = "float" if frame.matrix.dtype.kind == "f" else "integer"
        columns = (Column(name, "number", storage, (), gap) for name, gap in zip(frame.names, gaps, strict=True))
        return tuple(columns), values

    def learn(position: int) -> Column:
        cells = frame.cells(position) if rows is None else take(frame.cells(position), rows)
        if isinstance(cells, Coded) or position in forced:
            return _learn_category(frame.names[position], as_coded(cells), values[position])
        return _learn_ordered(frame.names[position], cells, values[position])

    return tuple(parallel_map(learn, range(len(values)), _jobs_for(values.shape[1], n_jobs))), values


def _fits_floats(numbers: NDArray[Any]) -> bool:
    return numbers.dtype.kind == "f" or max(-int(numbers.min(initial=0)), int(numbers.max(initial=0))) <= 2**53


def _jobs_for(n_rows: int, n_jobs: int | None) -> int | None:
    return n_jobs if n_rows >= 30_000 else 1  # Shorter columns spend their time holding the GIL.


def positions_of(chosen: Any, names: list[str]) -> set[int]:
    """Resolve ``categorical_features``: names, positions, or one Boolean for each column."""
    if chosen is None:
        return set()
    items = list(chosen) if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]
    if len(items) == len(names) and all(isinstance(item, bool | np.bool_) for item in items):
        return set(np.flatnonzero(items).tolist())
    found = set()
    for item in items:
        position = match_names([item], names)[0] if isinstance(item, str) else item
        if isinstance(position, bool) or not isinstance(position, int | np.integer) or not 0 <= position < len(names):
            raise ParameterError(
                f"categorical_features names {item!r}, which is no column. {suggestion(str(item), names)}"
            )
        found.add(int(position))
    return found


def _learn_category(name: str, cells: Coded, out: Floats) -> Column:
    counts = np.bincount(cells.codes.astype(np.intp) + 1, minlength=len(cells.distinct) + 1)
    present = [value for value, count in zip(cells.distinct, counts[1:].tolist(), strict=True) if count]
    if len(present) > MAX_LEVELS:
        raise DataError(f"Column {name!r} has {len(present):,} levels, over the limit of {MAX_LEVELS:,}. Drop it.")
    if not present:
        out[:] = np.nan
        return Column(name, "number", has_gaps=True)
    storage = storage_of(cells.distinct if cells.declared else present)
    if storage == "boolean":
        levels = ["false", "true"]
    elif cells.declared:
        levels = list(map(level_text, cells.distinct))
    else:
        levels = sorted(map(level_text, present)) if storage == "text" else list(map(level_text, sorted(present)))
    column = Column(name, "category", storage, tuple(dict.fromkeys(levels)), has_gaps=bool(counts[0]))
    np.take(_level_codes(column, cells.distinct), cells.codes, out=out, mode="wrap")
    warn_of_identifier(name, len(present), len(out) - counts[0], len(out))
    return column


def warn_of_identifier(name: str, n_levels: int, n_known: int, n_rows: int) -> None:
    if n_levels > 50 and n_levels >= 0.4 * n_known:
        notice(
            f"Column {name!r} has {n_levels:,} levels in {n_rows:,} rows and looks like an identifier. "
            "A model that uses it will not carry over to new rows: drop it."
        )


def _level_codes(column: Column, distinct: Sequence[Any]) -> Floats:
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


def _learn_ordered(name: str, cells: Ordered, out: Floats) -> Column:
    out[:] = cells.numbers
    if cells.gaps is not None:
        out[cells.gaps] = np.nan
    whole = cells.numbers.dtype.kind in "iu"
    has_gaps = bool(np.isnan(out.min()))
    if cells.kind == "number" and not _fits_floats(cells.numbers):
        _check_integers_stay_apart(name, cells.numbers if cells.gaps is None else cells.numbers[~cells.gaps])
    if cells.kind == "datetime" and cells.time_zone is None and not (out % MICROSECONDS_A_DAY > 0).any():
        out /= MICROSECONDS_A_DAY  # pandas and spreadsheets hold dates as midnights.
        return Column(name, "date", has_gaps=has_gaps)
    storage = "integer" if whole and cells.kind == "number" else "float"
    return Column(name, cells.kind, storage, has_gaps=has_gaps, time_zone=cells.time_zone)  # type: ignore[arg-type]


def _check_integers_stay_apart(name: str, integers: NDArray[Any]) -> None:
    distinct = np.unique(integers)
    merged = np.flatnonzero(np.diff(distinct.astype(np.float64)) == 0)
    if merged.size:
        raise DataError(
            f"Column {name!r} holds the distinct integers {distinct[merged[0]]} and {distinct[merged[0] + 1]}, which "
            "would be merged as 64-bit floats. Subtract an offset, list it in categorical_features, or drop it."
        )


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
        codes = _level_codes(column, coded.distinct)
        np.take(codes, coded.codes, out=out, mode="wrap")
        if not column.lists_all_levels:
            return None
        if not np.isnan(codes[:-1]).any() or not (rows := np.isnan(out) & (coded.codes >= 0)).any():
            return None
        unseen[position] = rows
        return Unseen(column.name, int(rows.sum()), coded.distinct[coded.codes[rows.argmax()]])

    findings = [found for found in parallel_map(encode, sources, _jobs_for(frame.n_rows, n_jobs)) if found]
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
