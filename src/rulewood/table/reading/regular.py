"""The quick way through a piece of CSV: one call to polars, and checks for what polars would get wrong in silence."""

from contextlib import suppress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rulewood.table.reading.blocks import Guesses
from rulewood.table.reading.plain import plain_numbers

_Bits = NDArray[np.uint64]
QUOTE = ord('"')
_SLICE = 2**18  # Comparing a slice that fits the cache is several times faster than bytes.count.


def count_of(data: bytes, byte: int) -> int:
    array = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(array[at : at + _SLICE] == byte)) for at in range(0, len(data), _SLICE))


def regular_cells(data: bytes, separator: str, span: int, width: int, guesses: Guesses) -> pl.DataFrame | None:
    """The first ``width`` columns, if every line has ``span`` cells, the others are empty, and the quoting is plain."""
    if not data.endswith(b"\n") or (b"\r" in data and (_after(_bits(data, "\r")) & ~_bits(data, "\n")).any()):
        return None
    quoted, n_separators = QUOTE in data, None
    if quoted:
        quotes, separators = _bits(data, '"'), _bits(data, separator)
        inside = _inside(quotes)
        # A quote opens only at the start of a cell, or right after another one as its double.
        if inside[-1] >> 63 or (quotes & inside & ~_after(separators | quotes | _bits(data, "\n"), first=1)).any():
            return None
        n_separators = int(np.bitwise_count(separators & ~inside).sum())
    cells = _parsed(data, separator, span, guesses, quoted=quoted)
    if cells is None and guesses and (cells := _parsed(data, separator, span, {}, quoted=quoted)) is not None:
        cells = cells.with_columns(**plain_numbers(cells, map(str, guesses)))
    if cells is None or any(column.count() for column in cells.get_columns()[width:]):
        return None
    may_be_short = cells.to_series(span - 1).has_nulls()  # polars fills short rows without a word.
    if may_be_short and (n_separators if quoted else count_of(data, ord(separator))) != (span - 1) * cells.height:
        return None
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


def _bits(data: bytes, character: str) -> _Bits:
    """Bit i of word w is set where byte 64 w + i is this character."""
    array, words = np.frombuffer(data, np.uint8), np.zeros(-(-len(data) // 64), "<u8")
    for at in range(0, len(data), _SLICE):
        packed = np.packbits(array[at : at + _SLICE] == ord(character), bitorder="little")
        words.view(np.uint8)[at // 8 : at // 8 + len(packed)] = packed
    return words


def _after(bits: _Bits, first: int = 0) -> _Bits:
    """The bytes that follow the marked ones."""
    moved = bits << 1
    moved[1:] |= bits[:-1] >> 63
    moved[0] |= first
    return moved.astype(np.uint64, copy=False)


def _inside(quotes: _Bits) -> _Bits:
    """The bytes with an odd number of quotes up to and including them."""
    odd = quotes.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        odd ^= odd << shift
    odd[1:] ^= -np.bitwise_xor.accumulate(odd[:-1] >> 63)  # All ones where the earlier words leave a quote open.
    return odd
