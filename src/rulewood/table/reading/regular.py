"""The quick way through a piece of CSV: one call to polars, and checks for what polars would get wrong in silence."""

from contextlib import suppress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rulewood.table.reading.blocks import Guesses
from rulewood.table.reading.numbers import outgrows_floats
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
    ends, quoted_gaps = None, False
    if QUOTE in data:
        quotes, ends = _bits(data, '"'), _cell_ends(data, separator)
        inside = _inside(quotes)
        # A quote opens only at the start of a cell, or right after another one as its double.
        if inside[-1] >> 63 or (quotes & inside & ~_after(ends | quotes, first=1)).any():
            return None
        ends &= ~inside
        quoted_gaps = bool((quotes & _after(quotes & _after(ends, first=1))).any())
    if any(guess.dtype is pl.Int64 for guess in guesses.values()) and len(zeros := _leading_zeros(data, separator)):
        ends = _cell_ends(data, separator) if ends is None else ends
        padded = set(np.unique(_count_before(ends, zeros) % span).tolist())
        guesses = {at: guess for at, guess in guesses.items() if at not in padded or guess.dtype is pl.Float64}
    cells = _typed(data, separator, span, guesses, quoted_gaps)
    if cells is None or any(cells.to_series(at).count() for at in range(width, span)):
        return None
    if cells.to_series(span - 1).has_nulls():  # polars fills short rows without a word.
        n_cells = count_of(data, ord(separator)) + cells.height if ends is None else np.bitwise_count(ends).sum()
        if n_cells != span * cells.height:
            return None
    return cells if span == width else cells[:, :width]


def _typed(data: bytes, separator: str, span: int, guesses: Guesses, quoted_gaps: bool) -> pl.DataFrame | None:
    """Numbers in the columns that bear out their guess, and text in the others."""
    cells = _parsed(data, separator, span, guesses, quoted_gaps)
    unsure = [at for at, guess in guesses.items() if guess.may_be_whole]
    if not guesses or (cells is not None and not any(outgrows_floats(cells.to_series(at)) for at in unsure)):
        return cells
    cells = _parsed(data, separator, span, {}, quoted_gaps)
    return None if cells is None else cells.with_columns(**plain_numbers(cells, map(str, guesses)))


def _parsed(data: bytes, separator: str, span: int, guesses: Guesses, quoted_gaps: bool) -> pl.DataFrame | None:
    """``quoted_gaps`` says that a cell may be "", which takes polars longer to look for."""
    schema = {str(at): guesses[at].dtype if at in guesses else pl.String for at in range(span)}
    gaps = {str(at): "" for at in range(span) if quoted_gaps and at not in guesses}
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


def _cell_ends(data: bytes, separator: str) -> _Bits:
    return _bits(data, separator) | _bits(data, "\n")


def _leading_zeros(data: bytes, separator: str) -> NDArray[np.intp]:
    """Where a cell or a word starts with 0 and another digit, as the code 007 does, which polars would read as 7."""
    array, found = np.frombuffer(data, np.uint8), [np.flatnonzero([data[:1] == b"0" and data[1:2].isdigit()])]
    for at in range(0, len(data) - 2, _SLICE):
        window = array[at : at + _SLICE + 2]
        before, after = window[:-2], window[2:]
        flags = before <= ord(",")  # Line ends, tabs, spaces, quotes and commas.
        if separator > ",":
            flags |= before == ord(separator)
        flags &= window[1:-1] == ord("0")
        flags &= after >= ord("0")
        if flags.any():
            found.append(np.flatnonzero(flags & (after <= ord("9"))) + at + 1)
    return np.concatenate(found)


def _count_before(bits: _Bits, places: NDArray[np.intp]) -> NDArray[np.int64]:
    """How many marked bytes come before each place."""
    words, through = places >> 6, np.bitwise_count(bits).cumsum(dtype=np.int64)
    return through[words] - np.bitwise_count(bits[words] >> (places & 63).astype(np.uint64))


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
