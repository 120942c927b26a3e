"""Table files in, polars frames out.

A CSV file or sheet is first a grid of text (``delimited``, ``workbook``). ``header`` and ``body`` find the table in it.
Its columns are then typed by what they hold (``inference``) or by a fitted model's schema (``conforming``).
Parquet, ARFF and C4.5 files bring their own types. ``source`` and ``tables`` tie these together. They load only
when a file is read.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from rulewood.runtime.errors import ParameterError, suggestion
from rulewood.runtime.files import PathLike
from rulewood.table.reading.options import ReadOptions

if TYPE_CHECKING:
    import polars as pl

    from rulewood.table.reading.sizes import Size
    from rulewood.table.schema import Schema

__all__ = ["ReadOptions", "estimate_size", "kept_columns", "read_batches", "read_sample", "read_table"]


def read_table(
    source: PathLike,
    *,
    schema: "Schema | None" = None,
    needed: Collection[str] | None = None,
    keep: Sequence[str] = (),
    options: ReadOptions | None = None,
    **settings: Any,
) -> "pl.DataFrame":
    """Read CSV, TSV, Parquet, a workbook, ARFF or C4.5 data.

    Parameters
    ----------
    source : path
        A file, a folder, a glob, or "-" for CSV on standard input.
    schema : Schema, optional
        A fitted model's ``schema_``. Its columns and target get the names, types and spellings that they had in
        training; any other column comes as it is written.
    needed : collection of str, optional
        With a schema: the columns that must be there. Only these are converted.
    keep : sequence of str
        Columns to carry along exactly as written, for ``kept_columns``.
    options, **settings
        A ``ReadOptions``, or its fields as keywords: ``sheet="2024"``, ``decimal=","``, ``text=["zip"]``.
    """
    from rulewood.table.reading import tables
    from rulewood.table.reading.source import opened, stacked

    with opened(source, _settled(options, settings), schema, keep) as files:
        return stacked(list(tables.batches(files, needed, whole=True)))


def read_batches(
    source: PathLike,
    *,
    schema: "Schema | None" = None,
    needed: Collection[str] | None = None,
    keep: Sequence[str] = (),
    options: ReadOptions | None = None,
    **settings: Any,
) -> "Iterator[pl.DataFrame]":
    """The rows of ``read_table`` in one or more frames.

    Parquet, and CSV with a schema, take constant memory. Without a schema a CSV column's type depends on all of its
    cells, so the table comes as one batch.
    """
    from rulewood.table.reading import tables
    from rulewood.table.reading.source import opened

    with opened(source, _settled(options, settings), schema, keep) as files:
        yield from tables.batches(files, needed, whole=False)


def read_sample(source: PathLike, n_rows: int, *, seed: int = 0, options: ReadOptions | None = None) -> "pl.DataFrame":
    """A random sample of a source of any size, in file order, typed by what it holds and by any codes such as 007."""
    from rulewood.table.reading import tables
    from rulewood.table.reading.source import opened

    with opened(source, options or ReadOptions(), None, ()) as files:
        return tables.sampled(files, n_rows, seed)


def kept_columns(table: "pl.DataFrame", keep: Sequence[str]) -> "pl.DataFrame":
    """The columns that were read with ``keep``, exactly as the file has them."""
    from rulewood.table.reading import tables

    return tables.kept_columns(table, keep)


def estimate_size(source: PathLike, options: ReadOptions | None = None) -> "Size":
    """About how many rows a source has, and how much memory its table takes. It uses up a pipe."""
    import warnings

    from rulewood.table.reading import sizes
    from rulewood.table.reading.source import opened

    with warnings.catch_warnings(action="ignore"), opened(source, options or ReadOptions(), None, ()) as files:
        return sizes.size_of(files)


def _settled(options: ReadOptions | None, settings: dict[str, Any]) -> ReadOptions:
    known = [field.name for field in fields(ReadOptions)]
    for name in settings:
        if name not in known:
            raise ParameterError(f"There is no reading option {name!r}. {suggestion(name, known)}")
    return replace(options or ReadOptions(), **settings)
