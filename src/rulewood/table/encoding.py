"""From the user's training table to a schema, and the float matrix that kernels read."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import DataError, ParameterError, notice, suggestion
from rulewood.runtime.limits import MAX_COLUMNS, MAX_LEVELS, MAX_ROWS
from rulewood.runtime.threads import parallel_map
from rulewood.table import targets
from rulewood.table.cells import MICROSECONDS_A_DAY, Coded, Ordered, as_coded, storage_of, take
from rulewood.table.dataset import Dataset
from rulewood.table.frames import Frame, as_frame, column_jobs, is_pandas
from rulewood.table.matrices import copy_columns
from rulewood.table.schema import Column, Schema, Storage, level_text, match_names
from rulewood.table.scoring import level_codes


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

    return tuple(parallel_map(learn, range(len(values)), column_jobs(values.shape[1], n_jobs))), values


def _fits_floats(numbers: NDArray[Any]) -> bool:
    return numbers.dtype.kind == "f" or max(-int(numbers.min(initial=0)), int(numbers.max(initial=0))) <= 2**53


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
    np.take(level_codes(column, cells.distinct), cells.codes, out=out, mode="wrap")
    warn_of_identifier(name, len(present), len(out) - counts[0], len(out))
    return column


def warn_of_identifier(name: str, n_levels: int, n_known: int, n_rows: int) -> None:
    if n_levels > 50 and n_levels >= 0.4 * n_known:
        notice(
            f"Column {name!r} has {n_levels:,} levels in {n_rows:,} rows and looks like an identifier. "
            "A model that uses it will not carry over to new rows: drop it."
        )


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
