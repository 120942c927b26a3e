"""A scoring file read as a fitted model's schema says, whatever its own cells suggest."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress

import polars as pl

from rulewood.runtime.errors import DataError, listing, notice
from rulewood.table.cells import storage_of
from rulewood.table.moments import parse_moment
from rulewood.table.reading import dates, levels, serials
from rulewood.table.reading.blocks import Block, Written, nameless
from rulewood.table.reading.habits import Habits
from rulewood.table.reading.inference import without_gaps
from rulewood.table.reading.numbers import figures_of, numbers_of
from rulewood.table.reading.plain import settled_numbers
from rulewood.table.reading.spelling import Vocabulary, folded_name, is_gap, tidy
from rulewood.table.schema import Column, Schema, level_text


def expected_columns(schema: Schema) -> dict[str, Column]:
    """The inputs, and the target as one more column."""
    target = Column(schema.target, "number")
    if schema.classes:
        target = Column(schema.target, "category", storage_of(schema.classes), schema.class_names)
    columns = {column.name: column for column in schema.columns}
    return columns if schema.target in columns else columns | {schema.target: target}


def renaming(offered: Sequence[str], wanted: Collection[str]) -> dict[str, str]:
    """From a file's names to the wanted ones that they spell in another way."""
    exact = set(wanted).intersection(offered)
    vocabulary = Vocabulary(set(wanted) - exact, folded_name)
    found = {name: match for name in offered if name not in exact and (match := vocabulary.find(name)) is not None}
    claims = Counter(found.values())
    return {name: match for name, match in found.items() if claims[match] == 1}


def schema_names(offered: list[str], schema: Schema, *, numbered: bool) -> list[str]:
    """A file's names in the schema's spelling. Where either side has no names, columns match by position."""
    expected = list(expected_columns(schema))
    renamed = renaming(offered, expected)
    names = [renamed.get(name, name) for name in offered]
    if numbered and schema.named and not set(schema.names) & set(names):
        return expected[: len(names)] if len(names) in (len(schema.names), len(expected)) else names
    inputs = [name for name in names if name != schema.target]
    if not schema.named and len(inputs) == len(schema.names) and not set(schema.names) & set(names):
        by_position = dict(zip(inputs, schema.names, strict=True))
        return [by_position.get(name, name) for name in names]
    return names


class Conformer:
    """Converts the blocks of one source, and gathers what the user should hear about them."""

    def __init__(self, schema: Schema, needed: Collection[str] | None, habits: Habits, *, from_text: bool) -> None:
        self._from_text = from_text
        self._habits, self._needed = habits, list(needed or ())
        expected = expected_columns(schema)
        wanted = set(expected if needed is None else needed)
        self._columns = {name: column for name, column in expected.items() if name in wanted}
        self._target = schema.target
        self._levels = {name: Vocabulary(column.levels) for name, column in self._columns.items()}
        self._n_read, self._n_strays = Counter[str](), Counter[str]()
        self._first_stray: dict[str, str] = {}
        self._respellings: dict[str, str] = {}

    def wants_numbers(self, name: str) -> bool:
        return name in self._columns and self._columns[name].kind == "number"

    def convert(self, block: Block) -> pl.DataFrame:
        cells = block.cells
        present = set(cells.columns)
        if absent := [name for name in self._needed if name not in present]:
            role = "the target" if absent == [self._target] else "which the model uses"
            raise DataError(
                f"{block.origins[0][0]} lacks {listing(absent)}, {role}. Its columns are {listing(cells.columns, 20)}. "
                "Add or rename what is missing."
            )
        # Typed formats keep their numbers and dates. In a text file, numbers are only a guess that came out right.
        texts = {
            text.name: text for text in cells if text.name in self._columns and (self._from_text or _is_text(text))
        }
        numeric = [name for name in texts if self._from_text and self.wants_numbers(name)]
        found = settled_numbers(cells, numeric, self._habits)
        self._n_read.update({name: values.count() for name, values in found.items()})
        for name, text in texts.items():
            column = self._columns[name]
            if name not in found:
                written = Written(name, nameless(text).cast(pl.String), block)
                found[name] = (
                    self._as_levels(written, column) if column.is_category else self._as_ordered(written, column)
                )
            if self.wants_numbers(name):
                whole = column.storage == "integer" and (found[name].dtype == pl.Int64 or not found[name].count())
                found[name] = found[name].cast(pl.Int64 if whole else pl.Float64)
        return pl.DataFrame([found[text.name].alias(text.name) if text.name in found else text for text in cells])

    def report(self) -> None:
        if self._respellings:
            notice(
                f"Matched levels that are spelled otherwise than in training: {'; '.join(self._respellings.values())}."
            )
        for name, example in self._first_stray.items():
            notice(
                f"Column {name!r} holds {self._columns[name].kind}s, so {self._n_strays[name]:,} other cell(s), "
                f"such as {example}, count as missing."
            )

    def _as_levels(self, written: Written, column: Column) -> pl.Series:
        spellings = {cell: self._level(cell, column) for cell in written.text.unique().drop_nulls().sort()}
        for cell, level in spellings.items():
            if level is not None and level != tidy(cell) and column.storage == "text":
                self._respellings.setdefault(column.name, f"{cell!r} as {level!r} in column {column.name!r}")
        text = levels.respelled(written.text, spellings)
        if column.storage == "boolean":
            return text == "true" if set(spellings.values()) <= {"true", "false", None} else text
        if column.storage == "text":
            return text
        values = text.cast(pl.Int64 if column.storage == "integer" else pl.Float64, strict=False)
        return values if values.count() == text.count() else text

    def _level(self, cell: str, column: Column) -> str | None:
        """An unseen level stays as it is, for the model to report."""
        vocabulary = self._levels[column.name]
        if (level := vocabulary.find(cell)) is not None:
            return level
        text = levels.level_or_none(cell)
        if text is None or (column.storage != "text" and is_gap(text)):
            return None
        if column.storage != "text" or re.fullmatch(r"-?\d+[.,]0+", text):  # Among text, 07 is not 7.
            with suppress(ValueError):
                if column.storage == "boolean":
                    return {0: "false", 1: "true"}.get(float(text.replace(",", ".")), text)  # type: ignore[call-overload]
                number = _level_number(text, vocabulary)
                return number if number in vocabulary.words else text
        return text

    def _as_ordered(self, written: Written, column: Column) -> pl.Series:
        name = column.name
        plain = None if self._habits.options.date_format or column.kind != "date" else dates.iso_moments(written.text)
        if plain is not None:
            self._n_read[name] += plain.count()
            return plain.dt.date()
        text = without_gaps(written.text)
        values = self._parsed(written, text, column)
        strays = text.is_not_null() & values.is_null()
        self._n_read[name] += values.count()
        if strays.any():
            if column.kind in ("date", "datetime", "number") and not self._habits.options.lists("numbers", name):
                serials.check_apart(written, text, among="numbers" if column.kind == "number" else "dates")
            self._n_strays[name] += int(strays.sum())
            self._first_stray.setdefault(name, written.example(strays))
            if self._n_strays[name] > self._n_read[name] and not self._habits.options.lists("numbers", name):
                if not self._needed and column.has_gaps and column.kind == "number" and not self._n_read[name]:
                    # It may have been empty in training. A model that does use it refuses the text.
                    del self._columns[name], self._first_stray[name]
                    return written.text
                remedy = f"--numbers {name!r}" if column.kind == "number" else "--date-format"
                raise DataError(
                    f"Column {name!r} held {column.kind}s in training, but most of it now holds other things, such as "
                    f"{self._first_stray[name]}. Correct them, or pass --missing WORD or {remedy}."
                )
        return values

    def _parsed(self, written: Written, text: pl.Series, column: Column) -> pl.Series:
        if column.kind == "number":
            return numbers_of(written, figures_of(text), self._habits)
        if column.kind == "time":
            return dates.clock_times(text)
        if column.kind == "duration":
            spans = {}
            for cell in text.unique().drop_nulls():
                with suppress(ValueError, OverflowError):
                    spans[cell] = parse_moment(cell, "duration")
            return pl.Series([spans.get(cell) for cell in text], dtype=pl.Duration("us"))
        pattern = self._habits.options.date_format
        values = dates.in_format(text, pattern) if pattern else dates.iso_moments(text)
        if values is None or values.count() <= text.count() / 2:
            values = dates.dates_of(written, dates.date_readings(text, column.time_zone or "UTC"), self._habits)
        if column.kind == "date":
            return values.dt.date()
        values = values.cast(pl.Datetime("us")) if values.dtype == pl.Date else values
        if column.time_zone is None:
            return values.dt.replace_time_zone(None)
        if getattr(values.dtype, "time_zone", None):
            return values.dt.convert_time_zone(column.time_zone)
        return values.dt.replace_time_zone(column.time_zone, ambiguous="earliest", non_existent="null")


def _is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Enum, pl.Categorical)


def _level_number(text: str, vocabulary: Vocabulary) -> str:
    """A number as a level's text. Of the two readings of 1,234, the one that is a level."""
    if text.lstrip("+-").isdecimal():
        return str(int(text))
    readings = [text.replace(",", ".")]
    if re.fullmatch(r"-?[1-9]\d{0,2}(?:[ ,.]\d{3})+", text):
        readings = [re.sub("[ ,.]", "", text), *readings[: len(re.findall("[ ,.]", text)) == 1 and " " not in text]]
    known = {level_text(float(reading)) for reading in readings} & vocabulary.words
    return known.pop() if len(known) == 1 else text
