"""The files that the command line names, as a Dask DataFrame. Only workers read rows, by the client's paths."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import polars as pl

from rulewood.cluster.clients import announced, with_notices
from rulewood.runtime.errors import DataError, listing
from rulewood.table.encoding import encode_features
from rulewood.table.frames import as_frame
from rulewood.table.reading import ReadOptions, read_batches, read_sample
from rulewood.table.reading.parquet import BLOCK_CELLS, parquet_shape, scanning
from rulewood.table.reading.paths import File, files_of
from rulewood.table.reading.source import stacked
from rulewood.table.schema import Schema

_ROWS_THAT_TYPE_A_FILE = 100_000


class Pieces(NamedTuple):
    """A table that has not been read yet."""

    empty: pl.DataFrame
    readers: list[Callable[[], pl.DataFrame]]
    n_rows: int

    def labelled(self, columns: Sequence[str], target: str) -> Any:
        """Some of the columns, in the rows that have a label."""
        meta = _as_pandas(columns, target, lambda: self.empty)
        with dask.config.set({"dataframe.convert-string": False}):
            read = partial(_as_pandas, columns, target)
            return dd.from_map(read, self.readers or [self.empty.clone], meta=meta, enforce_metadata=False)


def _as_pandas(columns: Sequence[str], target: str, read: Callable[[], pl.DataFrame]) -> Any:
    table = read()
    labels = table[target].fill_nan(None) if table[target].dtype.is_float() else table[target]
    table = table.filter(labels.is_not_null()) if labels.has_nulls() else table
    # pandas would take every string that polars has ever seen for a declared level.
    kept = [table[name].cast(pl.String) if table[name].dtype == pl.Categorical else table[name] for name in columns]
    frame = pl.DataFrame(kept).to_pandas()
    for column in kept:
        if column.dtype.is_integer() and column.has_nulls():  # It has become floats.
            frame[column.name] = column.to_pandas(use_pyarrow_extension_array=True).astype(str(column.dtype))
    return frame


def pieces_of(client: Any, source: str, options: ReadOptions, scratch: Path | None) -> Pieces:
    """Parquet is read in slices. Other formats are copied to Parquet in ``scratch``, or else read by the file."""
    source = str(Path(source).expanduser().absolute())
    files = files_of(source, options)
    if files[0].format == "Parquet" and not (options.missing or options.text or options.numbers):
        return _sliced(files)
    empty, schema = client.submit(with_notices, _types, source, options, pure=False).result()[0]
    readers = [partial(_batches, file, options, empty, schema) for file in files]

    def on_workers(function: Callable[..., Any], *more: Any) -> list[Any]:
        futures = client.map(partial(with_notices, function), readers, *more, pure=False)
        return [announced(*outcome) for outcome in client.gather(futures)]

    if scratch is not None:
        copies = on_workers(_copy, [scratch / str(index) for index in range(len(files))])
        return _sliced([File(path, "Parquet") for paths in copies for path in paths])
    n_rows = sum(on_workers(lambda read: sum(map(len, read()))))
    return Pieces(empty, [partial(_whole_file, read) for read in readers], n_rows)


def _whole_file(read: Callable[[], Iterator[pl.DataFrame]]) -> pl.DataFrame:
    return stacked(with_notices(list, read())[0])  # The client gave them when the rows were counted.


def _sliced(files: list[File]) -> Pieces:
    empties, sizes = zip(*map(parquet_shape, files), strict=True)
    names = empties[0].columns
    for file, empty in zip(files, empties, strict=True):
        if odd := sorted(set(empty.columns) ^ set(names)):
            raise DataError(f"{file} and {files[0]} differ in {listing(odd)}. Give the files the same columns.")
    common, most = stacked([empty[names] for empty in empties]), max(1, 2 * BLOCK_CELLS // max(1, len(names)))
    readers: list[Callable[[], pl.DataFrame]] = []
    for file, size in zip(files, sizes, strict=True):
        step = -(-size // -(-size // most)) if size else 1
        readers += [partial(_slice, file, start, step, dict(common.schema)) for start in range(0, size, step)]
    return Pieces(common, readers, sum(sizes))


def _slice(file: File, start: int, size: int, types: dict[str, Any]) -> pl.DataFrame:
    with scanning(file) as scan:
        table = scan.slice(start, size).collect()
    return pl.DataFrame([table[name].cast(dtype) for name, dtype in types.items()])


def _types(source: str, options: ReadOptions) -> tuple[pl.DataFrame, Schema]:
    sample = read_sample(source, _ROWS_THAT_TYPE_A_FILE, options=options)
    return sample.clear(), Schema(encode_features(as_frame(sample))[0], target=sample.columns[0])


def _batches(file: File, options: ReadOptions, empty: pl.DataFrame, schema: Schema) -> Iterator[pl.DataFrame]:
    def typed(column: pl.Series) -> pl.Series:
        is_whole = empty[column.name].dtype.is_integer() and column.dtype.is_float() and (column % 1 == 0).all()
        return column.cast(pl.Int64) if is_whole else column

    for batch in read_batches(file.path, schema=schema, options=options):
        yield pl.DataFrame([typed(batch[name]) for name in empty.columns])


def _copy(read: Callable[[], Iterator[pl.DataFrame]], stem: Path) -> list[Path]:
    paths = []
    for index, batch in enumerate(read()):
        paths.append(stem.with_suffix(f".{index}.parquet"))
        batch.write_parquet(paths[-1], compression="lz4")
    return paths
