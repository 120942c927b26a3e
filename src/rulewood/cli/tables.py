"""A file as a labelled table: the target and weights apart, and the rows without a label gone."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from rulewood.assess.examples import find_columns
from rulewood.cli.paths import is_stream
from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import DataError, ParameterError, notice
from rulewood.runtime.files import is_packed
from rulewood.table.reading import ReadOptions, estimate_size, read_sample, read_table
from rulewood.table.reading.paths import files_of
from rulewood.table.reading.sizes import Size

_MOST_GROWTH = 40  # From a byte of CSV, which may be a whole cell, to memory in training.
_COPIES = 3  # Training holds about this many copies of the table as float64, beside the table as it was read.


class Labelled(NamedTuple):
    X: pl.DataFrame
    y: pl.Series
    weights: Floats | None


def read_labelled(
    file: str,
    reading: ReadOptions,
    target: str,
    *,
    drop: Sequence[str] | None = None,
    weights: str | None = None,
    sample: int | None = None,
    seed: int = 0,
) -> Labelled:
    table = _read_if_it_fits(file, reading, sample, seed, len(drop or ()))
    labelled = split_labelled(table, file, target, weights)
    dropped = find_columns(drop or (), table.columns, f"{file}: --drop")
    if labelled.y.name in dropped:
        raise ParameterError(f"--drop names the target, {labelled.y.name!r}. Leave that option out.")
    if not len(labelled.y):
        raise DataError(f"{file} has no row with a value of {labelled.y.name!r}. Use a labelled table.")
    apart = {*dropped, labelled.y.name, *find_columns([weights] if weights else [], table.columns, "--weights")}
    if len(apart) == table.width:
        raise DataError(f"{file} has no column to learn from beside {labelled.y.name!r}. Add one, or drop fewer.")
    if labelled.weights is not None and not labelled.weights.any():
        raise DataError(f"{file}: every weight in {weights!r} is zero. At least one must be above zero.")
    announce_unlabelled(table.height - len(labelled.y), table.height, labelled.y.name)
    return labelled._replace(X=pl.DataFrame([column for column in labelled.X if column.name not in apart]))


def split_labelled(table: pl.DataFrame, file: str, target: str, weights: str | None, first_row: int = 0) -> Labelled:
    """The rows that have a label. ``X`` still has every column."""
    y = table[find_columns([target], table.columns, f"{file}: --target")[0]]
    known = (y.fill_nan(None) if y.dtype.is_float() else y).is_not_null()
    amounts = None
    if weights is not None:
        column = table[find_columns([weights], table.columns, f"{file}: --weights")[0]]
        if column.name == y.name:
            raise ParameterError(f"--weights names the target, {y.name!r}. Name another column.")
        amounts = _weights(column, known.to_numpy(), file, first_row)
    table = table if known.all() else table.filter(known)
    return Labelled(table, table[y.name], amounts)


def _weights(column: pl.Series, known: np.ndarray, file: str, first_row: int) -> Floats:
    numbers = column if column.dtype.is_numeric() else column.cast(pl.String).str.strip_chars()
    amounts = numbers.cast(pl.Float64, strict=False).to_numpy()
    if (bad := known & ~(np.isfinite(amounts) & (amounts >= 0))).any():
        row = int(bad.argmax())
        raise DataError(
            f"{file}: the weight {column.name!r} is {'missing' if column[row] is None else repr(column[row])} in data "
            f"row {first_row + row + 1:,}. Weights must be finite numbers, 0 or more."
        )
    return amounts[known]


def announce_unlabelled(n_unlabelled: int, n_rows: int, target: str) -> None:
    if n_unlabelled:
        notice(f"Dropped {n_unlabelled:,} of {n_rows:,} rows, in which the target {target!r} is missing.")


def memory_limit() -> int:
    """The machine's memory, or what its container or ulimit allows if that is less."""
    limits = [sys.maxsize]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):  # No control group, or "max".
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    with suppress(ImportError):
        import resource

        caps = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
        limits += [cap for cap in caps if cap != resource.RLIM_INFINITY]
    return min(limits)


def _read_if_it_fits(file: str, reading: ReadOptions, sample: int | None, seed: int, n_dropped: int) -> pl.DataFrame:
    if estimated := _is_worth_estimating(file, reading):
        _check_memory(file, estimate_size(file, reading), sample, n_dropped)
    table = read_sample(file, sample, seed=seed, options=reading) if sample else read_table(file, options=reading)
    if not estimated:
        _check_memory(file, Size(*table.shape, int(table.estimated_size())), None, n_dropped)
    return table


def _is_worth_estimating(file: str, reading: ReadOptions) -> bool:
    """To size a pipe or another format is to read it, and a small CSV file is sure to fit."""
    if is_stream(file) or (files := files_of(file, reading))[0].format not in ("CSV", "Parquet"):
        return False
    is_compressed = files[0].format == "Parquet" or any(is_packed(one.path) for one in files)
    return is_compressed or _MOST_GROWTH * sum(one.path.stat().st_size for one in files) > memory_limit()


def _check_memory(file: str, size: Size, sample: int | None, n_dropped: int) -> None:
    (n_rows, n_columns, n_bytes), limit = size, memory_limit()
    a_row = n_bytes / max(1, n_rows) + _COPIES * 8 * max(1, n_columns - n_dropped)
    if (need := a_row * min(n_rows, sample or n_rows)) > limit:
        fitting = int(float(f"{limit / 2 / a_row:.1g}"))
        raise DataError(
            f"{file} has about {n_rows:,} rows of {n_columns:,} columns. Training needs about {need / 1e9:,.1f} GB "
            f"of memory, and there is {limit / 1e9:,.1f} GB. Use some of the rows, with --sample {max(1, fitting)}, "
            "or learn from them all with train --workers N."
        )
