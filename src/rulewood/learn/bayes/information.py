"""How much variables tell about the class and about each other. Amounts are nats, times the rows behind them."""

import math
from typing import NamedTuple

import numpy as np

from rulewood.learn.bayes.counting import Source, count
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.kernel import inline, kernel

_MOST_PAIRS = 2**21
"""Past this many pairs, only those with one of the leading variables are looked at."""
_DIGITS = 30  # Bits kept, so that the order of additions does not settle ties.


_N_LOG_N = np.arange(2**12) * np.log(np.arange(2**12).clip(1))


@inline
def n_log_n(amount: float) -> float:
    whole = np.int64(min(amount, _N_LOG_N.size - 1))
    return _N_LOG_N[whole] if whole == amount else amount * math.log(amount)


@inline
def log_rising(base: float, amount: float) -> float:
    """The log of base * (base + 1) * ... over ``amount`` factors."""
    if amount == 0:
        return 0.0
    return math.log(base) if amount == 1 else math.lgamma(base + amount) - math.lgamma(base)


def rounded(amounts: Floats) -> Floats:
    fraction, exponent = np.frexp(np.round(amounts, 7))
    return np.ldexp(np.rint(np.ldexp(fraction, _DIGITS)), exponent - _DIGITS)


def each_information(cells: Floats, n_states: Ints) -> Floats:
    """I(variable; class) over the rows where it is known, from one-variable tables laid end to end."""
    spans = zip(np.cumsum(n_states).tolist(), n_states.tolist(), strict=True)
    return rounded(np.array([class_information(cells[stop - size : stop], size) for stop, size in spans]))


def relevance(source: Source) -> Floats:
    singles = np.arange(len(source.n_states), dtype=np.int32)[:, None]
    return each_information(source.total(count, singles), source.n_states)


class Pairs(NamedTuple):
    """The pairs of variables that depend on each other at all, given the class."""

    ends: Ints
    """The later in the ranking, then the earlier."""
    amounts: Floats
    """I(one; other | class)."""
    beyond_chance: Floats
    """Less half a nat for each degree of freedom (Miller and Madow), or variables of many states would always win."""


def pair_information(source: Source, ranking: Longs, max_cells: int) -> Pairs:
    """A pair with more than ``max_cells`` joint states is left out."""
    n_leading = min(len(ranking), _MOST_PAIRS // max(1, len(ranking)) * 2)
    later, earlier = np.tril_indices(len(ranking), -1, n_leading)
    ends = np.column_stack([ranking[later], ranking[earlier]]).astype(np.int32)
    ends = ends[source.n_states[ends].prod(axis=1, dtype=np.int64) <= max_cells]
    found = np.zeros((len(ends), 2))
    for part, cells, start in source.counts_in_parts(ends):
        _add_pair_information(cells, start, source.n_states[ends[part, 0]], found[part])
    dependent = rounded(found[:, 0]) > 0
    amounts, freedom = found[dependent].T
    return Pairs(ends[dependent], rounded(amounts), rounded(amounts - freedom / 2))


@kernel
def _add_pair_information(cells: Floats, start: Longs, n_inner: Ints, out: Floats) -> None:
    n_classes = cells.shape[1]
    for pair in range(len(out)):
        table, size = cells[start[pair] : start[pair + 1]], n_inner[pair]
        for label in range(n_classes):
            amount, freedom = _information(table, label, len(table) // size, size * n_classes, size, n_classes)
            out[pair, 0] += amount
            out[pair, 1] += freedom


@kernel
def class_information(cells: Floats, n_states: int) -> float:
    """I(variable; class | parents), from a table's cells."""
    amount, n_classes = 0.0, cells.shape[1]
    for first in range(0, cells.size, n_states * n_classes):
        amount += _information(cells, first, n_states, n_classes, n_classes, 1)[0]
    return max(0.0, amount)


@kernel
def _information(
    cells: Floats, first: int, n_rows: int, row_step: int, n_columns: int, column_step: int
) -> tuple[float, int]:
    """For a grid among ``cells``: the mutual information of its rows and columns, and its degrees of freedom."""
    flat, amount, whole, filled_rows, filled_columns = cells.flat, 0.0, 0.0, 0, 0
    for row in range(n_rows):
        across = 0.0
        for column in range(n_columns):
            cell = flat[first + row * row_step + column * column_step]
            amount += n_log_n(cell)
            across += cell
        amount -= n_log_n(across)
        whole += across
        filled_rows += across > 0
    if filled_rows < 2:
        return 0.0, 0
    for column in range(n_columns):
        down = 0.0
        for row in range(n_rows):
            down += flat[first + row * row_step + column * column_step]
        amount -= n_log_n(down)
        filled_columns += down > 0
    return amount + n_log_n(whole), (filled_rows - 1) * (filled_columns - 1)
