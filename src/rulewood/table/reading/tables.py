"""A source as typed frames: by a schema, by what its cells hold, or as its format declares."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rulewood.runtime import progress
from rulewood.runtime.errors import notice
from rulewood.table.reading.blocks import Block, nameless
from rulewood.table.reading.conforming import Conformer, expected_columns
from rulewood.table.reading.habits import Habits
from rulewood.table.reading.inference import code_cells, typed_table
from rulewood.table.reading.numbers import outgrows_floats
from rulewood.table.reading.options import ReadOptions
from rulewood.table.reading.source import Source, stacked
from rulewood.table.reading.spelling import Vocabulary, folded_name
from rulewood.table.schema import Schema

_AS_WRITTEN = " (as written)"


def batches(source: Source, needed: Collection[str] | None, *, whole: bool) -> Iterator[pl.DataFrame]:
    if source.schema is not None:
        yield from _conformed(source, source.schema, needed, whole)
    elif source.format == "Parquet":
        yield from (_inferred(block, source) for block in _watched(source.blocks(whole=whole)))
    else:
        yield _inferred(_all_rows(source), source)


def sampled(source: Source, size: int, seed: int) -> pl.DataFrame:
    """The rows with the least random keys, in file order. Only those and one block are ever held."""
    generator, keys, n_rows = np.random.default_rng(seed), np.empty(0), 0
    held: list[Block] = []
    codes: dict[str, Block] = {}
    for block in _watched(source.blocks()):
        n_rows += block.cells.height
        if source.is_text:
            codes |= _rows_with_codes(block, codes)
        held, keys = [*held, block], np.append(keys, generator.random(block.cells.height))
        if len(keys) > size:
            chosen = np.sort(keys.argpartition(size)[:size])
            held, keys = [_joined(held).taken(chosen)], keys[chosen]
    if n_rows > size:
        notice(f"Using a random sample of {size:,} of the {n_rows:,} rows.")
    return _inferred(_joined([*held, *(codes.values() if n_rows > size else ())]), source).head(size)


def _rows_with_codes(block: Block, known: Collection[str]) -> dict[str, Block]:
    """For each further column, a row with a cell such as 007. One settles the column's type, sampled or not."""
    texts = (column for column in block.cells if column.dtype == pl.String and column.name not in known)
    rows = {text.name: code_cells(nameless(text)).arg_true() for text in texts}
    return {name: block.taken(found[:1].to_numpy()) for name, found in rows.items() if len(found)}


def _watched(blocks: Iterable[Block]) -> Iterator[Block]:
    with progress.task("Reading", 1) as advance:
        for block in blocks:
            yield block
            advance(block.share)


def _joined(blocks: list[Block]) -> Block:
    return Block(stacked([block.cells for block in blocks]), [run for block in blocks for run in block.origins])


def _all_rows(source: Source) -> Block:
    """A column whose blocks disagree on its type is read again as text, since the numbers have lost their form."""
    blocks = list(_watched(source.blocks(numbers=lambda name: True)))
    names, types = blocks[0].cells.columns, zip(*(block.cells.dtypes for block in blocks), strict=True)
    varied = [name for name, seen in zip(names, types, strict=True) if len(set(seen)) > 1]
    mixed = {name for name in varied if source.is_text and not all(_suits_floats(b.cells[name]) for b in blocks)}
    if mixed:
        blocks.clear()
        blocks += _watched(source.blocks(numbers=lambda name: name not in mixed, say=lambda message: None))
    return _joined(blocks)


def _suits_floats(column: pl.Series) -> bool:
    return column.dtype == pl.Float64 or (column.dtype == pl.Int64 and not outgrows_floats(column))


def _conformed(source: Source, schema: Schema, needed: Collection[str] | None, whole: bool) -> Iterator[pl.DataFrame]:
    conformer = Conformer(schema, needed, source.habits(), from_text=source.is_text)
    wanted = {*expected_columns(schema), *source.keep}
    for block in _watched(source.blocks(numbers=conformer.wants_numbers, whole=whole)):
        table = conformer.convert(_without_missing_words(block, source.options))
        if unwanted := source.unnamed.intersection(table.columns) - wanted:
            table = table.drop(unwanted)
        yield _with_kept(table, block, source.keep)
    conformer.report()


def _inferred(block: Block, source: Source) -> pl.DataFrame:
    known = _without_missing_words(block, source.options)
    table = typed_table(known, source.habits()) if source.is_text else _retyped(known, source.options)
    if blank := [name for name in source.unnamed.intersection(table.columns) if not table[name].count()]:
        table = table.drop(blank)
    return _with_kept(table, block, source.keep)


def _retyped(block: Block, options: ReadOptions) -> pl.DataFrame:
    """A format with types of its own keeps them, but for the columns that the options name."""
    named = [text for text in block.cells if options.lists("text", text.name) or options.lists("numbers", text.name)]
    if not named:
        return block.cells
    texts = replace(block, cells=pl.DataFrame([column.cast(pl.String) for column in named]))
    typed = typed_table(texts, Habits(options, lambda: [texts], expects_points=True))
    return block.cells.with_columns(column.cast(pl.Float64) if column.dtype == pl.Int64 else column for column in typed)


def _without_missing_words(block: Block, options: ReadOptions) -> Block:
    if not options.missing:
        return block
    words = pl.Series([str(word).strip() for word in options.missing])
    texts, numbers = pl.col(pl.String, pl.Categorical, pl.Enum), pl.selectors.numeric().as_expr()
    cells = block.cells.with_columns(
        pl.when(~texts.cast(pl.String).str.strip_chars().is_in(words.implode())).then(texts),
        pl.when(~numbers.cast(pl.Float64).is_in(words.cast(pl.Float64, strict=False).implode())).then(numbers),
    )
    return replace(block, cells=cells)


def _with_kept(table: pl.DataFrame, block: Block, keep: Sequence[str]) -> pl.DataFrame:
    """A kept column may be one that the model reads too, so it travels as a copy."""
    if not keep:
        return table
    vocabulary = Vocabulary(block.cells.columns, folded_name)
    return table.hstack([block.cells[vocabulary.find(name) or name].alias(name + _AS_WRITTEN) for name in keep])


def kept_columns(table: pl.DataFrame, keep: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame({name: table[name + _AS_WRITTEN] for name in keep})
