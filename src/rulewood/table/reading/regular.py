"""The quick way through a piece of CSV: one call to polars, and checks for what polars would get wrong in silence."""

from contextlib import suppress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rulewood.table.reading.blocks import Guesses
from rulewood.table.reading.plain import plain_numbers

QUOTE = ord('"')
_SLICE = 2**18  # Comparing a slice that fits the cache is several times faster than bytes.count.


def count_of(data: bytes, byte: int) -> int:
    array = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(array[at : at + _SLICE] == byte)) for at in range(0, len(data), _SLICE))


def _positions(data: bytes, byte: int) -> NDArray[np.intp]:
    if byte not in data:
        return np.empty(0, np.intp)
    array = np.frombuffer(data, np.uint8)
    return np.concatenate([np.flatnonzero(array[at : at + _SLICE] == byte) + at for at in range(0, len(data), _SLICE)])


def regular_cells(data: bytes, separator: str, span: int, width: int, guesses: Guesses) -> pl.DataFrame | None:
    """The first ``width`` columns, if every line has ``span`` cells, the others are empty, and the quoting is plain."""
    array, quotes, returns = np.frombuffer(data, np.uint8), _positions(data, QUOTE), _positions(data, ord("\r"))
    if not data.endswith(b"\n") or len(quotes) % 2 or (array[returns + 1] != ord("\n")).any():
        return None
    # A quote opens only at the start of a cell, or right after another one as its double.
    before = array[quotes[::2] - 1]
    if ((before != ord(separator)) & (before != ord("\n")) & (before != QUOTE)).any():
        return None
    cells = _parsed(data, separator, span, guesses, quoted=len(quotes) > 0)
    if cells is None and guesses and (cells := _parsed(data, separator, span, {}, quoted=len(quotes) > 0)) is not None:
        cells = cells.with_columns(**plain_numbers(cells, map(str, guesses)))
    if cells is None or any(column.count() for column in cells.get_columns()[width:]):
        return None
    if cells.to_series(span - 1).has_nulls() and _n_separators(data, separator, quotes) != (span - 1) * cells.height:
        return None  # polars fills short rows without a word.
    return cells if span == width else cells[:, :width]


def _parsed(data: bytes, separator: str, span: int, guesses: Guesses, *, quoted: bool) -> pl.DataFrame | None:
    schema = {str(at): guesses[at].dtype if at in guesses else pl.String for at in range(span)}
    gaps = {str(at): "" for at in range(span) if quoted and at not in guesses}
    gaps |= {str(at): guess.gap for at, guess in guesses.items() if guess.gap}
    lead = b"\n" * (data[0] in b"x(\x1f\xef")  # polars would take these for a compression or byte-order mark.
    with suppress(pl.exceptions.PolarsError):
        return pl.read_csv(
            lead + data,
            has_header=False,
            separator=separator,
            schema=schema,
            skip_lines=len(lead),
            null_values=gaps or None,
        )
    return None


def _n_separators(data: bytes, separator: str, quotes: NDArray[np.intp]) -> int:
    """Those outside quotes."""
    if not len(quotes):
        return count_of(data, ord(separator))
    bits = np.packbits(np.frombuffer(data, np.uint8) == ord(separator), bitorder="little")
    words = np.append(bits, np.zeros(-len(bits) % 8, np.uint8)).view("<u8")  # One bit for each byte of the text.
    n_through = np.cumsum(np.bitwise_count(words), dtype=np.int64)
    n_before = n_through[quotes >> 6] - np.bitwise_count(words[quotes >> 6] >> (quotes & 63).astype(np.uint64))
    return int(n_through[-1] - n_before[1::2].sum() + n_before[::2].sum())
