"""One sheet of a workbook as a grid of text, so that it is typed by the same rules as a CSV file."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile, is_zipfile

import fastexcel
import polars as pl

from rulewood.runtime.errors import DataError, listing, notice, suggestion
from rulewood.runtime.threads import interruptibly
from rulewood.table.reading import extents
from rulewood.table.reading.blocks import HEAD_ROWS, Block, Guesses, extent, shortened
from rulewood.table.reading.options import ReadOptions
from rulewood.table.reading.paths import File
from rulewood.table.reading.spelling import Vocabulary

_DAMAGE = (fastexcel.FastExcelError, BadZipFile, zlib.error, ParseError, KeyError, NotImplementedError)
_NOTES_COLUMNS = 2
_COMMA_NUMBER = r"^\W*[0-9][0-9.\s]*,[0-9]+\W*$"
_THOUSANDS_OR_DECIMAL = r"^\W*[1-9][0-9]{0,2},[0-9]{3}\W*$"


class Sheet:
    expects_points = True

    def __init__(self, file: File, options: ReadOptions) -> None:
        self._file = file
        try:
            self._guard(lambda archive: extents.check_workbook(archive, str(file)))
            self._book = interruptibly(lambda: fastexcel.read_excel(file.path))
            self._name, text = self._chosen_sheet(str(file), options.sheet)
            self.place = f"{file} (sheet {self._name!r})" if len(self._book.sheet_names) > 1 else str(file)
            numbers = self._load(self._name, "float").to_polars()
            cells = pl.DataFrame([_as_shown(*pair) for pair in zip(text, numbers, strict=True)])
            self._cells = self._with_one_decimal_mark(cells, options)
        except _DAMAGE as error:
            raise DataError(
                f"{file} cannot be read as a workbook ({str(error).splitlines()[0]}). It may be empty, damaged, "
                "locked by a password or in another format: save it again as .xlsx or .csv."
            ) from error
        self.head = [[cell or "" for cell in row] for row in self._cells.head(HEAD_ROWS).iter_rows()]

    def _guard(self, check: Callable[[ZipFile], None]) -> None:
        if is_zipfile(self._file.path):
            with ZipFile(self._file.path) as archive:
                check(archive)

    def _first_load(self, name: str) -> fastexcel.ExcelSheet:
        self._guard(lambda archive: extents.check_sheet(archive, name, str(self._file)))
        return self._load(name, "string")

    def _load(self, name: str, dtype: Any) -> fastexcel.ExcelSheet:
        return interruptibly(lambda: self._book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype))

    def _chosen_sheet(self, place: str, wanted: str | int | None) -> tuple[str, pl.DataFrame]:
        names = self._book.sheet_names
        if wanted is not None:
            name = Vocabulary(names).find(wanted) if isinstance(wanted, str) else None
            name = name or {str(number): name for number, name in enumerate(names, 1)}.get(str(wanted))
            if name is None:
                raise DataError(f"{place} has no sheet {wanted!r}. {suggestion(str(wanted), names)}")
            return name, self._first_load(name).to_polars()
        tables = {}
        for name in names:
            try:
                sheet = self._first_load(name)
            except fastexcel.CalamineError:
                if len(names) == 1:
                    raise
                continue  # A chart has a tab of its own, but no cells.
            if sheet.width and (sheet.visible == "visible" or len(names) == 1):
                tables[name] = sheet.to_polars()
        if not tables:
            raise DataError(f"{place} is empty, or its sheets are hidden. Name one with --sheet: {listing(names)}.")
        main, *others = sorted(tables, key=lambda name: -tables[name].height * tables[name].width)
        if any(tables[name].width >= min(_NOTES_COLUMNS + 1, tables[main].width) for name in others):
            raise DataError(f"{place} has tables on several sheets: {listing(list(tables))}. Choose one with --sheet.")
        if others:
            notice(f"{place}: read sheet {main!r}, and not {listing(others)}. For another, pass --sheet.")
        return main, tables[main]

    def _with_one_decimal_mark(self, cells: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
        """Stored numbers say nothing about numbers typed as text, so they take the mark that those have."""
        typed = [column.filter(column.str.contains(_COMMA_NUMBER)) for column in cells]
        commas = pl.concat(typed) if typed else pl.Series(dtype=pl.String)
        if options.decimal == "." or (options.decimal is None and commas.is_empty()):
            return cells
        stored = self._load(self._name, "boolean").to_polars()  # Null for text, but not for a number.
        if options.decimal is None and commas.str.contains(_THOUSANDS_OR_DECIMAL).all():
            texts = pl.concat([text.filter(flags.is_null()) for text, flags in zip(cells, stored, strict=True)])
            if texts.str.contains(r"^\W*[0-9][0-9,]*(?:\.[0-9]{1,2}|,[0-9]{3}[,.][0-9]+)\W*$").any():
                return cells
            column = next(column for column, found in zip(cells, typed, strict=True) if len(found))
            raise DataError(
                f"{self.place}, row {column.index_of(commas[0]) + 1:,}, holds the text {shortened(commas[0])}, and the "  # type: ignore[operator]
                "file does not settle its decimal mark. Pass --decimal . for thousands, or --decimal , for a fraction."
            )
        pairs = zip(cells, stored, strict=True)
        return pl.DataFrame(
            [text.zip_with(flags.is_null(), text.str.replace(r"^(-?\d+)\.", "${1},")) for text, flags in pairs]
        )

    def blocks(self, after_row: int, width: int, least: int, guesses: Guesses) -> Iterator[Block]:
        rows = self._cells.slice(after_row)
        ragged = {}
        if rows.width > width:
            beside = rows[:, width:].select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
            ragged = {after_row + 1 + at: extent([cell or "" for cell in rows.row(at)]) for at in beside.arg_true()}
        yield replace(Block.numbered(rows[:, :width], self.place, after_row + 1), ragged=ragged)


def _as_shown(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel's text rounds numbers to nine places, and gives every date a time and every time a date."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False) & numbers.is_not_nan().fill_null(False)
    text = numbers.cast(pl.String).zip_with(rounded, text)
    text = text.str.replace(r"^(?:1899-12-3[01]|1904-01-01) (\d\d:\d\d:\d\d)", "${1}")
    return text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}").replace("", None)
