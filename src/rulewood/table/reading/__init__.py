"""Table files in, polars frames out."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rulewood.runtime.files import PathLike
from rulewood.table.reading.options import ReadOptions

if TYPE_CHECKING:
    import polars as pl

    from rulewood.table.schema import Schema

__all__ = ["ReadOptions", "estimate_size", "kept_columns", "read_batches", "read_table"]


def read_table(
    source: PathLike,
    *,
    schema: "Schema | None" = None,
    needed: Collection[str] | None = None,
    keep: Sequence[str] = (),
    options: ReadOptions | None = None,
    **settings: Any,
) -> "pl.DataFrame":
    import polars as pl

    return (
        pl.read_parquet(source) if Path(source).suffix == ".parquet" else pl.read_csv(source, infer_schema_length=None)
    )


def read_batches(
    source: PathLike,
    *,
    schema: "Schema | None" = None,
    needed: Collection[str] | None = None,
    keep: Sequence[str] = (),
    options: ReadOptions | None = None,
    **settings: Any,
) -> "Iterator[pl.DataFrame]":
    yield read_table(source, schema=schema, needed=needed, keep=keep, options=options, **settings)


def kept_columns(table: "pl.DataFrame", keep: Sequence[str]) -> "pl.DataFrame":
    return table.select(keep)


def estimate_size(source: PathLike, options: ReadOptions | None = None) -> Any:
    raise NotImplementedError
