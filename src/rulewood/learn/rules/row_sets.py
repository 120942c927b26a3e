"""Sets of training rows, one bit for each row: what a rule covers, and what is left to cover."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from rulewood.models.condition import Condition
from rulewood.models.matching import closed_range
from rulewood.runtime.arrays import Flags, Floats, Ints, Words
from rulewood.runtime.instructions import count_bits, lowest_bit
from rulewood.runtime.kernel import inline, kernel
from rulewood.table.dataset import Dataset

ONE = np.uint64(1)
_FEW_IN_A_WORD = 4


class RowSets:
    """Makes and weighs sets of one table's rows. Bit ``row % 64`` of word ``row // 64`` stands for a row."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self._missing: dict[int, Words] = {}
        self.everything = packed(np.ones(data.n_rows, dtype=np.bool_))
        # On this grid every sum of weights is exact, so that subtracting rows undoes adding them.
        step = 2.0 ** (np.ceil(np.log2(data.weights.sum())) - 51)
        self.weights = data.weights if step > 1 else np.maximum(np.rint(data.weights / step), 1) * step
        self.uneven_weights = np.empty(0) if (data.weights == 1).all() else self.weights
        """Empty where every weight is 1, so that counting bits is enough."""

    @cached_property
    def classes(self) -> Words:
        """The rows of each class."""
        return np.array([packed(self.data.y == label) for label in range(self.data.n_classes)])

    def missing(self, column: int) -> Words:
        if column not in self._missing:
            self._missing[column] = packed(np.isnan(self.data.values[column]))
        return self._missing[column]

    def passing(self, condition: Condition, among: Words) -> Words:
        cells = self.data.values[condition.column]
        if condition.levels is not None and len(condition.levels) > 1:
            return packed(condition.holds(cells)) & among
        out, (low, high) = np.empty_like(among), closed_range(condition)
        _fill_within(cells, float(low), float(high), among, out)
        if condition.negated:
            out ^= among & ~self.missing(condition.column)
        if condition.or_missing:
            out |= among & self.missing(condition.column)
        return out

    def matching(self, rule: Iterable[Condition], among: Words | None = None) -> Words:
        rows = self.everything if among is None else among
        for condition in rule:
            rows = self.passing(condition, rows)
        return rows

    def weigh(self, rows: Words, positive: Words) -> tuple[float, float]:
        """The weight of ``rows`` that is in ``positive``, and the weight that is not."""
        return weigh(rows, positive, self.uneven_weights)

    def class_totals(self, rows: Words) -> Floats:
        some = listed(rows)
        return np.bincount(self.data.y[some], self.weights[some], self.data.n_classes).astype(np.float64)


def listed(rows: Words) -> Ints:
    out = np.empty(n_rows_in(rows), dtype=np.int32)
    _list_rows(rows, out)
    return out


def packed(flags: Flags) -> Words:
    words = np.zeros(-(-len(flags) // 64), dtype="<u8")
    words.view(np.uint8)[: -(-len(flags) // 8)] = np.packbits(flags, bitorder="little")
    return words


@inline
def lowest_row(place: int, word: np.uint64) -> int:
    """The first row in a set's word number ``place``."""
    return place * 64 + lowest_bit(word)


@inline
def holds_row(rows: Words, row: int) -> bool:
    return rows[row >> 6] >> np.uint64(row & 63) & ONE != 0


@kernel
def n_rows_in(rows: Words) -> int:
    total = 0
    for place in range(rows.size):
        total += count_bits(rows[place])
    return total


@kernel
def weigh(rows: Words, positive: Words, uneven_weights: Floats) -> tuple[float, float]:
    if not uneven_weights.size:
        n_inside, n_rows = 0, 0
        for place in range(rows.size):
            n_inside += count_bits(rows[place] & positive[place])
            n_rows += count_bits(rows[place])
        return float(n_inside), float(n_rows - n_inside)
    inside, total = 0.0, 0.0
    for place in range(rows.size):
        word = rows[place]
        while word:
            row = lowest_row(place, word)
            inside += uneven_weights[row] * holds_row(positive, row)
            total += uneven_weights[row]
            word &= word - ONE
    return inside, total - inside


@kernel
def _fill_within(cells: Floats, low: float, high: float, among: Words, out: Words) -> None:
    for place in range(among.size):
        word, rest, first = np.uint64(0), among[place], place * 64
        if count_bits(rest) > _FEW_IN_A_WORD and first + 64 <= cells.size:
            for bit in range(64):  # With a constant length, this is vectorised.
                word |= _within(cells[first + bit], low, high) << np.uint64(bit)
        else:
            while rest:
                word |= _within(cells[lowest_row(place, rest)], low, high) << np.uint64(lowest_bit(rest))
                rest &= rest - ONE
        out[place] = word & among[place]


@inline
def _within(cell: float, low: float, high: float) -> np.uint64:
    return np.uint64((cell >= low) & (cell <= high))


@kernel
def _list_rows(rows: Words, out: Ints) -> None:
    n_listed = 0
    for place in range(rows.size):
        word = rows[place]
        while word:
            out[n_listed] = lowest_row(place, word)
            n_listed += 1
            word &= word - ONE


@kernel
def draw(rows: Words, n_folds: int, seed: int, out: Words) -> None:
    """Add to ``out`` a random one in ``n_folds`` of ``rows``, rounded down (Knuth's selection sampling)."""
    n_left = n_rows_in(rows)
    n_wanted, state = n_left // n_folds, np.uint64(seed)
    for place in range(rows.size):
        word, taken = rows[place], np.uint64(0)
        while word:
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            takes = np.int64((state >> np.uint64(32)) * np.uint64(n_left) >> np.uint64(32)) < n_wanted
            rest = word & (word - ONE)
            taken |= (word ^ rest) * np.uint64(takes)
            word, n_wanted, n_left = rest, n_wanted - int(takes), n_left - 1
        out[place] |= taken
