"""Parquet files, a slice at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from rulewood.runtime.errors import DataError
from rulewood.table.reading.blocks import Block
from rulewood.table.reading.paths import File

BLOCK_CELLS = 4_000_000


@contextmanager
def scanning(file: File) -> Iterator[pl.LazyFrame]:
    try:
        yield pl.scan_parquet(file.path.absolute(), glob=False, hive_partitioning=file.partitioned)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(
            f"{file} cannot be read as Parquet ({str(error).splitlines()[0]}). It may be cut short: export it again."
        ) from error


def parquet_shape(file: File) -> tuple[pl.DataFrame, int]:
    """The columns with no rows, and the number of rows."""
    with scanning(file) as scan:
        return pl.DataFrame(schema=scan.collect_schema()), scan.select(pl.len()).collect().item()


def parquet_blocks(file: File, *, whole: bool) -> Iterator[Block]:
    empty, n_rows = parquet_shape(file)
    with scanning(file) as scan:
        if whole or n_rows * empty.width <= BLOCK_CELLS:
            yield Block.numbered(scan.collect(), str(file))
            return
        row = 1
        for cells in scan.collect_batches(chunk_size=max(1, BLOCK_CELLS // empty.width)):
            yield Block.numbered(cells, str(file), row, cells.height / n_rows)
            row += cells.height
