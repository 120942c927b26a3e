"""Sort each ordered column once: pack a key and the row into one word, and let NumPy's vectorised sort do the rest."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.runtime.arrays import Flags, Floats, Ints, Words
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import parallel_ranges

ROW_MASK = 2**31 - 1
NEW_VALUE = 2**31
_SIGN = np.uint64(2**63)


class SortedColumns(NamedTuple):
    columns: Ints
    order: NDArray[np.uint32]
    """For each of ``columns``, the rows by rising value, then by row, with the missing ones last.

    An entry is its row, plus ``NEW_VALUE`` where its value is known and above the one before.
    """
    n_known: Ints

    def restricted(self, kept: Flags) -> "SortedColumns":
        """The order that sorting only the kept rows would give."""
        new_row = np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)
        order = np.empty((len(self.columns), np.count_nonzero(kept)), dtype=np.uint32)
        part = SortedColumns(self.columns, order, np.zeros_like(self.n_known))
        _restrict(self.order, self.n_known, new_row, part.order, part.n_known)
        return part


def sort_columns(values: Floats, columns: Ints, n_jobs: int | None) -> SortedColumns:
    n_rows = values.shape[1]
    row_bits = max(1, (n_rows - 1).bit_length())
    result = SortedColumns(columns, np.empty((len(columns), n_rows), np.uint32), np.empty(len(columns), np.int32))

    def sort(start: int, stop: int) -> None:
        words = np.empty(n_rows, dtype=np.uint64)
        for slot in range(start, stop):
            cells, order = values[columns[slot]], result.order[slot]
            n_known, exact = _pack(cells, cells.view(np.uint64), row_bits, words, order)
            known = words[:n_known]
            known.sort()
            if not exact and not _settle_ties(cells, known, row_bits):
                known[:] = np.argsort(cells, kind="stable")[:n_known]
            _unpack(cells, known, row_bits, exact, order)
            result.n_known[slot] = n_known

    parallel_ranges(sort, len(columns), 100_000 // n_rows, n_jobs)
    return result


@kernel
def _pack(cells: Floats, bits: Words, row_bits: int, words: Words, order: NDArray[np.uint32]) -> tuple[int, bool]:
    """Fill ``words`` for the known cells, and end ``order`` with the missing ones.

    Returns how many are known, and whether the keys kept every bit that tells two values apart.
    """
    least, most, varying = ~np.uint64(0), np.uint64(0), np.uint64(0)
    for row in range(cells.size):
        magnitude = bits[row] & ~_SIGN
        key = _SIGN - magnitude if cells[row] < 0 else _SIGN + magnitude
        words[row] = key
        if cells[row] == cells[row]:
            least, most, varying = min(least, key), max(most, key), varying | key
    shift = np.uint64(0)
    while least < most and (most - least) >> shift >> np.uint64(64 - row_bits):
        shift += np.uint64(1)
    n_known = 0
    for row in range(cells.size):
        words[n_known] = (words[row] - least) >> shift << np.uint64(row_bits) | np.uint64(row)
        n_known += cells[row] == cells[row]
    if n_known < cells.size:
        place = n_known
        for row in range(cells.size):
            if cells[row] != cells[row]:
                order[place] = row
                place += 1
    return n_known, bool(varying >> shift << shift == varying)


@kernel
def _settle_ties(cells: Floats, words: Words, row_bits: int) -> bool:
    """Order the values whose shortened keys are equal, by insertion. Gives up if that would be slow."""
    shift = np.uint64(row_bits)
    mask = (np.uint64(1) << shift) - np.uint64(1)
    moves_left = 8 * words.size
    for start in range(1, words.size):
        word, place = words[start], start
        while (
            place and words[place - 1] >> shift == word >> shift and cells[words[place - 1] & mask] > cells[word & mask]
        ):
            words[place] = words[place - 1]
            place -= 1
        words[place] = word
        moves_left -= start - place
        if moves_left < 0:
            return False
    return True


@kernel
def _unpack(cells: Floats, words: Words, row_bits: int, exact: bool, order: NDArray[np.uint32]) -> None:
    shift = np.uint64(row_bits)
    mask = (np.uint64(1) << shift) - np.uint64(1)
    for place in range(words.size):
        word, before = words[place], words[max(0, place - 1)]
        is_new = word >> shift != before >> shift
        if not exact and not is_new:
            is_new = cells[word & mask] != cells[before & mask]
        order[place] = np.int64(word & mask) + NEW_VALUE * is_new


@kernel
def _restrict(
    order: NDArray[np.uint32], n_known: Ints, new_row: Ints, out: NDArray[np.uint32], out_known: Ints
) -> None:
    for slot in range(order.shape[0]):
        size, pending = 0, 0
        for place in range(order.shape[1]):
            if size == out.shape[1]:
                break
            entry = int(np.int64(order[slot, place]))
            row = new_row[entry & ROW_MASK]
            known = place < n_known[slot]
            pending = (pending | entry & NEW_VALUE) * (known and size > 0)
            out[slot, size] = row | pending
            size += row >= 0
            pending *= row < 0
            if known:
                out_known[slot] = size
