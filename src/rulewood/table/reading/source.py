"""The files of one source, read as one table."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import polars as pl

from rulewood.runtime.errors import DataError, ParameterError, listing, notice, suggestion
from rulewood.runtime.files import PathLike
from rulewood.table.reading import parquet
from rulewood.table.reading.blocks import Block, Grid, Guesses
from rulewood.table.reading.body import data_blocks
from rulewood.table.reading.conforming import renaming, schema_names
from rulewood.table.reading.decoding import plain_path
from rulewood.table.reading.delimited import Delimited
from rulewood.table.reading.habits import Habits
from rulewood.table.reading.header import Header, find_header
from rulewood.table.reading.options import ReadOptions
from rulewood.table.reading.paths import File, files_of
from rulewood.table.reading.plain import guess_from
from rulewood.table.reading.spelling import Vocabulary, folded_name
from rulewood.table.schema import Schema

_Choice = Callable[[str], bool]


class Source:
    """Its blocks all have the columns of the first file, in that order, and can be gone through more than once."""

    def __init__(
        self, path: PathLike, options: ReadOptions, schema: Schema | None, keep: Sequence[str], cleanup: ExitStack
    ) -> None:
        self.files = files_of(path, options)
        self.options, self.schema = options, schema
        self.keep = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
        self.format = self.files[0].format
        self.is_text = self.format in ("CSV", "workbook")
        self.unnamed: set[str] = set()
        self._cleanup = cleanup
        self._grids: dict[File, tuple[Grid, Header]] = {}
        if options.sheet is not None and self.format != "workbook":
            raise ParameterError(
                f"--sheet is for workbooks, but {self.files[0]} is read as {self.format}. Leave it out."
            )

    def habits(self) -> Habits:
        expects_points = not self.is_text or self.grid(self.files[0])[0].expects_points
        return Habits(self.options, lambda: self.blocks(say=lambda message: None), expects_points)

    def grid(self, file: File) -> tuple[Grid, Header]:
        if file in self._grids:
            return self._grids[file]
        grid: Grid
        if self.format == "workbook":
            from rulewood.table.reading.workbook import Sheet

            grid = Sheet(file, self.options)
        else:
            grid = Delimited(plain_path(file, self.options.encoding, self._cleanup), str(file), self.options.separator)
        header = find_header(grid, self.options, self.schema.names if self.schema else ())
        self.unnamed.update(header.unnamed)
        if file == self.files[0]:  # It may be a pipe. Keeping every file's head would take memory without bound.
            self._grids[file] = grid, header
        return grid, header

    def blocks(
        self, *, numbers: _Choice | None = None, say: Callable[[str], None] = notice, whole: bool = False
    ) -> Iterator[Block]:
        """``numbers`` says which columns of a text file may come as numbers, which is quicker."""
        names: list[str] = []
        types = self._common_types() if self.format == "Parquet" and len(self.files) > 1 else {}
        for file in self.files:
            for block in self._blocks_of(file, numbers, say, whole):
                cells = self._renamed(block.cells)
                if not names:
                    names = cells.columns
                    self._check_named_columns(names)
                if cells.columns != names:
                    cells = self._aligned(cells, names, file)
                if types:
                    cells = pl.DataFrame({column.name: column.cast(types[column.name]) for column in cells})
                yield replace(block, cells=cells, share=block.share / len(self.files))

    def _blocks_of(
        self, file: File, numbers: _Choice | None, say: Callable[[str], None], whole: bool
    ) -> Iterator[Block]:
        if self.is_text:
            grid, header = self.grid(file)
            guesses = self._guesses(grid, header, numbers) if numbers else {}
            yield from data_blocks(grid, header, self.options, guesses, say)
        elif self.format == "Parquet":
            yield from parquet.parquet_blocks(file, whole=whole)
        elif self.format == "ARFF":
            from rulewood.table.reading.arff import read_arff

            yield Block.numbered(read_arff(file, self.options), str(file))
        else:
            from rulewood.table.reading.c45 import read_c45

            yield Block.numbered(read_c45(file, self.options, self.keep), str(file))

    def _guesses(self, grid: Grid, header: Header, numbers: _Choice) -> Guesses:
        options = self.options
        if (
            self.format != "CSV"
            or len(grid.head) < 20
            or options.missing
            or options.date_format
            or options.decimal == ","
        ):
            return {}
        names, verbatim = self._names(header.names), set(map(folded_name, [*self.keep, *options.text]))
        rows = [row for row in grid.head[header.row :] if len(row) >= len(names)]
        return {
            position: guess
            for position, (name, cells) in enumerate(zip(names, zip(*rows, strict=False), strict=False))
            if numbers(name) and not (verbatim and folded_name(name) in verbatim)
            if (guess := guess_from(list(cells)))
        }

    def _names(self, written: list[str]) -> list[str]:
        return schema_names(written, self.schema, numbered=self.options.header_row == 0) if self.schema else written

    def _renamed(self, cells: pl.DataFrame) -> pl.DataFrame:
        if self.schema is not None:
            cells = cells.clone()
            cells.columns = self._names(cells.columns)
        return cells

    def _aligned(self, cells: pl.DataFrame, names: list[str], file: File) -> pl.DataFrame:
        cells = cells.rename(renaming(cells.columns, names))
        if odd := sorted(set(cells.columns) ^ set(names)):
            raise DataError(
                f"{file} and {self.files[0]} differ in their columns: only one has {listing(odd)}. "
                "Give the files the same columns, or choose some of them with a glob."
            )
        return pl.DataFrame({name: cells[name] for name in names})

    def _common_types(self) -> dict[str, pl.DataType]:
        """One file may hold integers, or only nulls, where another holds floats."""
        merged = None
        for file in self.files:
            empty = self._renamed(parquet.parquet_shape(file)[0])
            merged = empty if merged is None else stacked([merged, self._aligned(empty, merged.columns, file)])
        assert merged is not None
        return dict(merged.schema)

    def _check_named_columns(self, names: list[str]) -> None:
        # The options of a training run may well be passed again for a scoring file with fewer columns.
        typed = {"--text": self.options.text, "--numbers": self.options.numbers} if self.schema is None else {}
        vocabulary = Vocabulary(names, folded_name)
        for flag, wanted in (typed | {"--keep": self.keep}).items():
            for name in wanted:
                if vocabulary.find(name) is None:
                    raise DataError(
                        f"{flag} names {name!r}, which is no column of {self.files[0]}. {suggestion(name, names)}"
                    )


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """One under another, each column in a type that holds all of its parts."""
    if all(frame.dtypes == frames[0].dtypes for frame in frames[1:]):
        return functools.reduce(pl.DataFrame.vstack, frames)
    for name in frames[0].columns:
        types = {frame.schema[name] for frame in frames} - {pl.Null()}
        if len(types) > 1 and any(dtype in (pl.Enum, pl.Categorical) for dtype in types):
            frames = [frame.with_columns(frame[name].cast(pl.String)) for frame in frames]
    try:
        return pl.concat(frames, how="vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        raise DataError(
            f"The files hold different types in one column ({str(error).splitlines()[0]}). Export them alike."
        ) from error


@contextmanager
def opened(path: PathLike, options: ReadOptions, schema: Schema | None, keep: Sequence[str]) -> Iterator[Source]:
    with ExitStack() as cleanup:
        try:
            yield Source(path, options, schema, keep, cleanup)
        except PermissionError as error:
            raise DataError(f"{error.filename or path} cannot be opened: {error.strerror or error}.") from error
