"""One column of any frame library, reduced to NumPy."""

import datetime as dt
import math
import sys
from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.runtime.arrays import Flags, Floats
from rulewood.runtime.errors import DataError
from rulewood.table.schema import Kind, Storage

MICROSECONDS_A_DAY = 86_400_000_000
_EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)


class Ordered(NamedTuple):
    """Numbers, or dates and times in the units that ``Column`` gives."""

    numbers: NDArray[Any]
    kind: Kind = "number"
    gaps: Flags | None = None
    """Which cells are missing, for integers: they have no NaN."""
    time_zone: str | None = None

    def floats(self) -> Floats:
        numbers = self.numbers.astype(np.float64, copy=False)
        return numbers if self.gaps is None else np.where(self.gaps, np.nan, numbers)


class Coded(NamedTuple):
    """Categories: ``distinct[codes[row]]``, and code -1 for a missing cell."""

    codes: NDArray[Any]
    distinct: list[Any]
    declared: bool = False
    """Whether the column's type lists the levels, so that they count even where no row has them."""


Cells = Ordered | Coded


def cells_of(column: Any, name: str) -> Cells:
    polars, pandas = sys.modules.get("polars"), sys.modules.get("pandas")
    if isinstance(column, Ordered | Coded):
        return column
    if isinstance(column, np.ndarray):
        return _from_array(column, name)
    if polars and isinstance(column, polars.Series):
        return _from_polars(column, name)
    if pandas and isinstance(column, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray):
        return _from_pandas(column if isinstance(column, pandas.Series) else pandas.Series(column), name)
    if hasattr(column, "__arrow_c_stream__") or hasattr(column, "__arrow_c_array__"):
        import polars as pl

        return _from_polars(pl.Series(column), name)
    return _from_objects(list(column), name)


def size_of(cells: Cells) -> int:
    return len(cells[0])


def take(cells: Cells, rows: NDArray[Any]) -> Cells:
    if isinstance(cells, Coded):
        return cells._replace(codes=cells.codes[rows])
    return cells._replace(numbers=cells.numbers[rows], gaps=None if cells.gaps is None else cells.gaps[rows])


def as_coded(cells: Cells) -> Coded:
    """Treat any column's distinct values as levels."""
    if isinstance(cells, Coded):
        return cells
    is_whole = cells.kind == "number" and cells.numbers.dtype.kind in "iu" and cells.gaps is None
    if is_whole and cells.numbers.size and 0 <= cells.numbers.min() <= cells.numbers.max() < 2**16:  # Most labels.
        small = cells.numbers.astype(np.intp, copy=False)
        seen = np.bincount(small) > 0
        return Coded((np.cumsum(seen, dtype=np.int32) - 1).take(small), np.flatnonzero(seen).tolist())
    known = ~np.isnan(cells.floats())
    numbers = cells.numbers[known]
    codes = np.full(len(known), -1, dtype=np.int32)
    distinct = np.unique(numbers)
    codes[known] = np.searchsorted(distinct, numbers)
    if cells.kind != "number":
        from rulewood.table.moments import moment_text

        return Coded(codes, [moment_text(value, cells.kind, cells.time_zone) for value in distinct.tolist()])
    if distinct.dtype.kind == "f" and distinct.itemsize < 8:  # 0.1 in single precision is still the level 0.1.
        return Coded(codes, [float(str(value)) for value in distinct])
    return Coded(codes, distinct.tolist())


def storage_of(values: Sequence[Any]) -> Storage:
    """The narrowest storage that holds all of these levels."""
    kinds = set(map(type, values))
    if kinds and all(issubclass(kind, bool | np.bool_) for kind in kinds):
        return "boolean"
    if kinds and all(issubclass(kind, Real) and kind is not bool for kind in kinds):
        return "integer" if all(isinstance(v, Integral) or float(v).is_integer() for v in values) else "float"
    return "text"


def is_null(value: object) -> bool:
    if value is None or isinstance(value, str):
        return value is None
    if isinstance(value, float | np.floating | Decimal | np.datetime64 | np.timedelta64):
        return bool(value != value)
    return type(value).__name__ in ("NAType", "NaTType")


def temporal_number(value: Any) -> tuple[Kind, float] | None:
    """A date or time object's kind and encoded value, or None for any other object."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    elif isinstance(value, np.timedelta64):
        value = value.astype("timedelta64[us]").item()
    if isinstance(value, dt.datetime):
        return "datetime", float(
            (value.replace(tzinfo=None) - _EPOCH - (value.utcoffset() or dt.timedelta())) // _MICROSECOND
        )
    if isinstance(value, dt.date):
        return "date", float((value - _EPOCH.date()).days)
    if isinstance(value, dt.time):
        return "time", ((value.hour * 60 + value.minute) * 60 + value.second) * 1e6 + value.microsecond
    if isinstance(value, dt.timedelta):
        return "duration", float(value // _MICROSECOND)
    return None


def _from_array(array: NDArray[Any], name: str) -> Cells:
    family = array.dtype.kind
    if isinstance(array, np.ma.MaskedArray):
        return _from_objects(array.tolist(), name)
    if family in "fiu":
        return Ordered(array)
    if family == "b":
        return Coded(array.astype(np.int8), [False, True], declared=True)
    if family in "Mm":
        ticks = array.astype(f"{family}8[us]").view(np.int64)
        return Ordered(ticks, "datetime" if family == "M" else "duration", np.isnat(array))
    if family == "c":
        raise DataError(f"Complex data not supported: column {name!r} holds complex numbers. Pass their parts instead.")
    return _from_objects((array.astype(str) if family == "S" else array).tolist(), name)


def _from_objects(objects: list[Any], name: str) -> Cells:
    try:
        position = {value: code for code, value in enumerate(dict.fromkeys(objects))}
    except TypeError as error:
        raise NestedValueError(name, str(error)) from error
    codes = np.fromiter(map(position.__getitem__, objects), dtype=np.int32, count=len(objects))
    return _from_distinct(codes, list(position), name)


def _from_distinct(codes: NDArray[Any], distinct: list[Any], name: str) -> Cells:
    """Type a column of Python objects by its distinct values: numbers, moments of one kind, or else categories."""
    if set(map(type, distinct)) == {str}:
        return Coded(codes, distinct)
    known = [not is_null(value) for value in distinct]
    if not all(known):
        codes = np.append(np.where(known, np.cumsum(known) - 1, -1), -1)[codes]
        distinct = [value for value, keep in zip(distinct, known, strict=True) if keep]
    if all(isinstance(v, Real | Decimal) and not isinstance(v, bool | np.timedelta64) for v in distinct):
        if distinct and all(isinstance(v, Integral) and abs(int(v)) < 2**63 for v in distinct):
            return Ordered(np.array([*distinct, 0], dtype=np.int64)[codes], gaps=codes < 0)
        return Ordered(np.array([*distinct, math.nan], dtype=np.float64)[codes])
    moments = [moment for value in distinct if (moment := temporal_number(value))]
    kinds = {kind for kind, _ in moments}
    if len(moments) < len(distinct) or not (len(kinds) == 1 or kinds == {"date", "datetime"}):
        return Coded(codes, distinct)
    day = MICROSECONDS_A_DAY if len(kinds) > 1 else 1
    numbers = np.array([*(number * day if kind == "date" else number for kind, number in moments), math.nan])
    zone = getattr(distinct[0], "tzinfo", None) if kinds == {"datetime"} else None
    return Ordered(numbers[codes], "datetime" if len(kinds) > 1 else kinds.pop(), time_zone=_zone_name(zone))


def _zone_name(zone: Any) -> str | None:
    return None if zone is None else getattr(zone, "key", None) or "UTC"


def _from_polars(series: Any, name: str) -> Cells:
    # Only casts and exports: other operations use polars's thread pool, which hangs in a forked child.
    import polars as pl

    dtype = series.dtype
    if dtype.is_float():
        return Ordered(series.to_numpy())
    series = series.alias("cells")  # polars would take a name such as ^x$ for a pattern.
    if dtype.is_decimal() or dtype == pl.Null:
        return Ordered(series.cast(pl.Float64).to_numpy())
    if dtype.is_integer():
        numbers = (series if dtype in (pl.Int64, pl.UInt64) else series.cast(pl.Int64)).to_numpy()
        if not series.has_nulls():
            return Ordered(numbers)
        if (np.abs(numbers) >= 2**53).any():
            return _from_objects(series.to_list(), name)
        gaps = np.isnan(numbers)
        return Ordered(np.where(gaps, 0, numbers).astype(np.int64), gaps=gaps)
    if dtype == pl.Boolean:
        return Coded(_polars_codes(series.cast(pl.Int8)), [False, True], declared=True)
    if dtype == pl.Enum:
        return Coded(_polars_codes(series.to_physical()), dtype.categories.to_list(), declared=True)
    if dtype in (pl.String, pl.Categorical):
        levels = pl.Categories.random()  # Its own mapping: the shared one holds every string that the process has seen.
        coded = series.cast(pl.String).cast(pl.Categorical(levels))
        return Coded(_polars_codes(coded.to_physical()), levels.to_series().to_list())
    if dtype == pl.Date:
        return Ordered(series.to_physical().to_numpy(), "date")
    if dtype == pl.Time:
        return Ordered(series.to_physical().to_numpy() // 1000, "time")
    if dtype in (pl.Datetime, pl.Duration):
        moments = _from_array(series.to_numpy(), name)
        assert isinstance(moments, Ordered)
        return moments._replace(time_zone=getattr(dtype, "time_zone", None))
    if dtype.is_nested():
        raise NestedValueError(name, str(dtype))
    return _from_objects(series.to_list(), name)


def _polars_codes(physical: Any) -> NDArray[Any]:
    codes = physical.to_numpy()
    return np.where(np.isnan(codes), -1, codes).astype(np.int32) if physical.has_nulls() else codes.astype(np.int32)


def _from_pandas(series: Any, name: str) -> Cells:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_array(series.to_numpy(), name)
    if isinstance(dtype, pd.CategoricalDtype):
        return Coded(series.array.codes, dtype.categories.tolist(), declared=True)
    if isinstance(dtype, pd.DatetimeTZDtype):
        ticks = series.dt.tz_convert(None).to_numpy().astype("M8[us]")
        return Ordered(ticks.view(np.int64), "datetime", np.isnat(ticks), _zone_name(dtype.tz))
    if isinstance(dtype, pd.ArrowDtype):
        return cells_of(series.array.__arrow_array__(), name)
    if dtype.kind == "f":
        return Ordered(series.to_numpy(dtype=np.float64, na_value=np.nan))
    if dtype.kind in "iu":
        return Ordered(series.to_numpy(dtype=f"{dtype.kind}8", na_value=0), gaps=series.isna().to_numpy())
    try:
        codes, distinct = pd.factorize(series.array)
    except TypeError as error:
        raise NestedValueError(name, str(error)) from error
    return _from_distinct(codes, distinct.tolist(), name)


class NestedValueError(DataError, TypeError):
    def __init__(self, name: str, detail: str = "") -> None:
        super().__init__(name, detail)

    def __str__(self) -> str:
        name, detail = self.args
        return (
            f"Column {name!r} holds nested values ({detail}), but each cell of the argument must be a string, "
            "a number, a Boolean or a date. Flatten the column or drop it."
        )
