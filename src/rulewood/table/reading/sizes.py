"""How large a source would be in memory, without reading it all."""

from typing import NamedTuple

import polars as pl

from rulewood.table.reading import parquet
from rulewood.table.reading.delimited import Delimited
from rulewood.table.reading.source import Source
from rulewood.table.reading.spelling import is_figure, is_gap

_INLINE_BYTES = 12  # polars holds a string in 16 bytes, and a longer one than this in a buffer besides.


class Size(NamedTuple):
    n_rows: int
    n_columns: int
    n_bytes: int
    """Of the frame that ``read_table`` returns."""


def size_of(source: Source) -> Size:
    """From Parquet metadata, or from a CSV file's first rows. Other formats are read: they are never very large."""
    if source.format == "Parquet":
        n_rows = sum(parquet.parquet_shape(file)[1] for file in source.files)
        with parquet.scanning(max(source.files, key=lambda file: file.path.stat().st_size)) as scan:
            head = scan.head(1_000).collect()
        return Size(n_rows, head.width, round(n_rows * sum(map(_cell_bytes, head))))
    if source.format != "CSV":
        blocks = [block.cells for block in source.blocks(say=lambda message: None)]
        n_rows = sum(map(len, blocks))
        return Size(n_rows, blocks[0].width, round(n_rows * sum(map(_cell_bytes, blocks[0].head(1_000)))))
    grid, header = source.grid(source.files[0])
    assert isinstance(grid, Delimited)
    # The first file tells how much the others grow when they are unpacked or decoded.
    stored = [file.path.stat().st_size if file.path.is_file() else grid.size for file in source.files]
    n_rows = round(grid.estimated_rows(header.row) * sum(stored) / max(1, stored[0]))
    rows = [row for row in grid.head[header.row :] if len(row) >= len(header.names)]
    columns = [pl.Series([row[at] for row in rows], dtype=pl.String) for at in range(len(header.names))]
    return Size(n_rows, len(columns), round(n_rows * sum(map(_cell_bytes, columns))))


def _cell_bytes(column: pl.Series) -> float:
    if column.dtype != pl.String:
        return column.estimated_size() / max(1, len(column))
    cells = [cell for cell in column.to_list() if cell is not None]
    if all(is_figure(cell) or is_gap(cell) for cell in cells):
        return 8
    return 16 + sum(size for cell in cells if (size := len(cell.encode())) > _INLINE_BYTES) / len(column)
