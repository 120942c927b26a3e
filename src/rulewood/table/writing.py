"""Result tables out: CSV that is safe to open in a spreadsheet, or Parquet."""

import sys
from collections.abc import Iterable

import polars as pl

from rulewood.runtime.files import PathLike, whole_file


def write_batches(batches: Iterable[pl.DataFrame], path: PathLike | None = None) -> int:
    table = pl.concat(batches)
    if path is None:
        sys.stdout.write(table.write_csv())
    else:
        with whole_file(path) as file:
            (table.write_parquet if str(path).endswith(".parquet") else table.write_csv)(file)
    return table.height
