"""Result tables out: CSV that is safe to open in a spreadsheet, Parquet or JSON."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl

from rulewood.runtime.errors import ParameterError
from rulewood.runtime.files import PathLike, file_or_stdout, whole_file
from rulewood.table.reading.blocks import nameless

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_HARMLESS = r"^ *(?:[+-]+|[=@]|[+-][0-9.,]+(?:[eE][+-]?[0-9]+)?%?) *$"  # Bare signs and numbers call nothing.
_NOT_WRITTEN = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".arff", ".json", ".gz", ".zip")


def write_batches(batches: Iterable[pl.DataFrame], path: PathLike | None = None) -> int:
    """Write frames with the same columns as one table, and return its number of rows.

    The extension chooses Parquet, TSV or CSV; None or "-" is CSV on standard output.
    A file appears whole or not at all.
    """
    if path is None or str(path) == "-":
        return _write_text(batches, ",", _print)
    suffix = Path(path).suffix.lower()
    if suffix in _NOT_WRITTEN:
        raise ParameterError(f"{path}: {suffix} files cannot be written. End the name in .csv, .tsv or .parquet.")
    with whole_file(path) as file:
        if suffix in (".parquet", ".pq"):
            return _write_parquet(batches, file, Path(path))
        return _write_text(batches, "\t" if suffix in (".tsv", ".tab") else ",", lambda text: file.write(text.encode()))


def write_json(batches: Iterable[pl.DataFrame], path: PathLike | None = None) -> None:
    """One array, with an object for each row."""
    with file_or_stdout(path) as stream:
        opening = b"["
        for batch in batches:
            if batch.height:
                stream.write(opening + b"\n" + batch.write_ndjson().encode().rstrip(b"\n").replace(b"\n", b",\n"))
                opening = b","
        stream.write(b"[]\n" if opening == b"[" else b"\n]\n")


def _print(text: str) -> None:
    """As UTF-8 whatever the locale, so that redirected output equals the file."""
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode())
    else:
        sys.stdout.write(text)
    sys.stdout.flush()


def _write_text(batches: Iterable[pl.DataFrame], separator: str, write: Callable[[str], object]) -> int:
    n_rows = 0
    for index, batch in enumerate(batches):
        if not index:
            names = _defused(pl.Series(batch.columns, dtype=pl.String))
            write(pl.DataFrame([names.to_list()], orient="row").write_csv(separator=separator, include_header=False))
        texts = [column for column in batch if column.dtype in (pl.String, pl.Categorical, pl.Enum)]
        safe = batch.with_columns(_defused(nameless(column).cast(pl.String)).alias(column.name) for column in texts)
        write(safe.write_csv(separator=separator, include_header=False))
        n_rows += batch.height
    return n_rows


def _defused(text: pl.Series) -> pl.Series:
    """A leading apostrophe makes a spreadsheet show a formula instead of running it."""
    risky = text.str.contains(_FORMULA)
    if not risky.any():
        return text
    return ("'" + text).zip_with((risky & ~text.str.contains(_HARMLESS)).fill_null(False), text)


def _write_parquet(batches: Iterable[pl.DataFrame], file: BinaryIO, path: Path) -> int:
    """polars cannot append to a Parquet file, so the batches wait on disk: beside it, as /tmp may be in memory."""
    parts: list[Path] = []
    n_rows = 0
    beside = path.resolve().parent if path.is_file() or not path.exists() else None
    with tempfile.TemporaryDirectory(prefix=".rulewood-", dir=beside) as folder, _system_errors():
        for batch in batches:
            parts.append(Path(folder) / f"{len(parts)}.parquet")
            batch.write_parquet(parts[-1], compression="lz4", statistics=False)
            n_rows += batch.height
        (pl.scan_parquet(parts, glob=False) if parts else pl.LazyFrame()).sink_parquet(file)
    return n_rows


@contextmanager
def _system_errors() -> Iterator[None]:
    """polars reports a full disk as a fault in the file's format."""
    try:
        yield
    except pl.exceptions.ComputeError as error:
        if found := re.search(r"(?:os error|Errno) (\d+)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
        raise
