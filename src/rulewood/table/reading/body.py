"""The data rows under a header: empty ones left out with a word, doubtful ones refused."""

import math
import re
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

import polars as pl

from rulewood.runtime.errors import DataError, listing
from rulewood.table.reading.blocks import Block, Grid, Guesses, nameless, shortened
from rulewood.table.reading.header import Header
from rulewood.table.reading.options import ReadOptions
from rulewood.table.reading.spelling import is_figure

_TOTAL = r"(?i)^\s*(?:(?:grand |sub-? ?)?tota(?:ls?|le|al)|sum|summe|gesamt\w*|合计|合計|总计|小计|итого)\s*:?\s*$"
_SUBTOTAL = r"(?i)^\s*(?:grand |sub-? ?)?totals?\b|\stotal\s*$"
_SUMMED_ROWS = 50_000  # People add unlabelled totals to tables that they can scroll through.


def data_blocks(
    grid: Grid, header: Header, options: ReadOptions, guesses: Guesses, say: Callable[[str], None]
) -> Iterator[Block]:
    """At least one block, with the header's names."""
    skipped = _skipped_rows(grid, header, options)
    left_out = {"empty": _Tally(), "a repeat of the header": _Tally()}
    n_ragged, n_rows = 0, 0
    held = Block.numbered(pl.DataFrame(schema=dict.fromkeys(header.names, pl.String)), grid.place, share=0)
    for block in grid.blocks(header.row, len(header.names), header.least, guesses):
        block.cells.columns = header.names
        block = block.without(block.rows.is_in(skipped)) if skipped else block
        ragged = {row: count for row, count in block.ragged.items() if row not in skipped}
        if ragged and not options.ragged:
            raise _ragged_error(grid.place, ragged, len(header.names))
        n_ragged += len(ragged)
        if len(header.names) > 1:  # In a lone column, an empty row is a missing value.
            block = left_out["empty"].drop(block, _rows_equal_to(block, [""] * len(header.names)))
            if header.row and not options.all_rows:
                names = [cell.strip() for cell in grid.head[header.row - 1]]
                block = left_out["a repeat of the header"].drop(block, _rows_equal_to(block, names))
                _check_no_subtotals(block)
        if block.cells.height:  # The last rows are held back until they are known to be data.
            if held.cells.height:
                yield held
            held, n_rows = block, n_rows + block.cells.height
    if not options.all_rows and held.cells.height > 1 and len(header.names) > 1:
        _check_last_row(held, whole=n_rows == held.cells.height <= _SUMMED_ROWS)
    for reason, tally in left_out.items():
        if tally.count:
            say(f"{grid.place}: left out {tally.count:,} row(s) as {reason}, the first being row {tally.first:,}.")
    if n_ragged:
        say(f"{grid.place}: filled or cut {n_ragged:,} ragged row(s) to {len(header.names):,} cells.")
    yield held


class _Tally:
    count = 0
    first = 0

    def drop(self, block: Block, indices: pl.Series) -> Block:
        if indices.is_empty():
            return block
        rows = block.rows.gather(indices)
        self.count, self.first = self.count + len(rows), self.first or rows[0]
        return block.without(block.rows.is_in(rows.implode()))


def _rows_equal_to(block: Block, cells: list[str]) -> pl.Series:
    """Their indices. Nearly always one column rules out every row, and quickest if it is numbers."""
    indices, types = None, block.cells.dtypes
    for position in sorted(range(min(len(types), len(cells))), key=lambda at: isinstance(types[at], pl.String)):
        whole, cell = nameless(block.cells.to_series(position)), cells[position]
        column = whole if indices is None else whole.gather(indices)
        if column.dtype == pl.String:
            found = (column.str.strip_chars() == cell).fill_null(not cell).arg_true()
        else:
            found = column.is_null().arg_true() if column.has_nulls() and not cell else pl.Series(dtype=pl.UInt32)
        indices = found if indices is None else indices.gather(found)
        if indices.is_empty():
            break
    assert indices is not None
    return indices


def _skipped_rows(grid: Grid, header: Header, options: ReadOptions) -> list[int]:
    """Counting from the end takes a pass of its own."""
    from_end = [row for row in options.skip_rows if row < 0]
    last: deque[int] = deque(maxlen=-min(from_end, default=0))
    for block in grid.blocks(header.row, len(header.names), header.least, {}) if from_end else ():
        block = _Tally().drop(block, _rows_equal_to(block, [""] * len(header.names)))
        last.extend(block.rows.tail(-min(from_end)))
    return [row if row > 0 else last[row] for row in options.skip_rows if -row <= len(last)]


def _ragged_error(place: str, ragged: dict[int, int], width: int) -> DataError:
    (row, count), *others = ragged.items()
    also = f" Rows {listing([row for row, _ in others], 5)} do not fit either." if others else ""
    return DataError(
        f"{place}, row {row:,}, has {count:,} cell(s), but the table has {width:,} column(s).{also} Quote "
        f"a cell that holds the separator, leave the row out with --skip-rows {row}, or make rows fit with --ragged."
    )


def _not_data(block: Block, index: int, what: str) -> DataError:
    shown = shortened(", ".join(str(cell) for cell in block.cells.row(index) if cell is not None))
    return DataError(
        f"{block.where(index)}, looks like {what}: {shown}. Leave it out with --skip-rows {block.rows[index]}, "
        "or keep it as data with --all-rows."
    )


def _check_no_subtotals(block: Block) -> None:
    """Rows labelled as totals that all leave a cell blank which every other row fills."""
    labels = nameless(block.cells.to_series())
    for column in block.cells if labels.dtype == pl.String else ():
        if 0 < 2 * column.null_count() <= len(column):
            first = (gaps := nameless(column).is_null()).arg_max() or 0
            is_labelled = re.search(_SUBTOTAL, labels[first] or "")
            if is_labelled and labels.str.contains(_SUBTOTAL).fill_null(False).equals(gaps):
                raise _not_data(block, first, "a totals row")


def _check_last_row(block: Block, *, whole: bool) -> None:
    above, index = block.cells.head(-1), block.cells.height - 1
    last = block.cells.row(index, named=True)
    values = {name: text for name, cell in last.items() if cell is not None and (text := str(cell).strip())}
    name, label = next(iter(values.items()))
    if re.match(_TOTAL, label) and label not in nameless(above[name]) and any(map(is_figure, values.values())):
        raise _not_data(block, index, "a totals row")
    has_new_gap = any(name not in values and not above[name].has_nulls() for name in above.columns)
    if whole and index > 2:
        n_figures, n_sums = _sums(above, values)
        if n_sums >= (1 if has_new_gap else max(2, n_figures / 2)):
            raise _not_data(block, index, "a totals row")
    if len(values) == 1 and has_new_gap and not is_figure(label):
        stands_apart = block.rows[index] > block.rows[index - 1] + 1
        if (stands_apart and " " in label.strip()) or all(is_figure(str(cell)) for cell in above[name][-5:]):
            raise _not_data(block, index, "a note under the table")


def _sums(above: pl.DataFrame, values: dict[str, str]) -> tuple[int, int]:
    """How many of a row's values are numbers, and how many of those are the sum of three or more above."""
    names = list(islice((name for name, cell in values.items() if is_figure(cell)), 20))
    n_sums = 0
    for name in names:
        text = pl.concat([nameless(above[name]).cast(pl.String), pl.Series("cell", [values[name]])])
        *terms, last = (
            text.str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0).to_list()
        )
        n_sums += (
            last not in (0, *terms) and len(terms) - terms.count(0) > 2 and math.isclose(sum(terms), last, rel_tol=1e-6)
        )
    return len(names), n_sums
