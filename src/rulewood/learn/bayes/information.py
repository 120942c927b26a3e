"""How much variables tell about the class. Amounts are nats, times the rows behind them."""

import math

import numpy as np

from rulewood.learn.bayes.counting import Source, count
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.kernel import inline, kernel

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
    whole = np.int64(min(amount, 16))
    if amount != whole:
        return math.lgamma(base + amount) - math.lgamma(base)
    product = base
    for factor in range(1, whole):
        product *= base + factor
    return math.log(product)


def rounded(amounts: Floats) -> Floats:
    fraction, exponent = np.frexp(np.round(amounts, 7))
    return np.ldexp(np.rint(np.ldexp(fraction, _DIGITS)), exponent - _DIGITS)


def each_information(cells: Floats, n_states: Ints) -> Floats:
    """I(variable; class) over the rows where it is known, from one-variable tables laid end to end."""
    amounts, start = np.empty(len(n_states)), np.append(0, np.cumsum(n_states, dtype=np.int64))
    _fill_class_information(cells, start, n_states, amounts)
    return rounded(amounts)


def relevance(source: Source) -> Floats:
    singles = np.arange(len(source.n_states), dtype=np.int32)[:, None]
    return each_information(source.total(count, singles), source.n_states)


def class_information(cells: Floats, n_states: int) -> float:
    """I(variable; class | parents), from a table's cells."""
    amount = np.empty(1)
    _fill_class_information(cells, np.array([0, len(cells)]), np.array([n_states], np.int32), amount)
    return amount.item()


@kernel
def _fill_class_information(cells: Floats, start: Longs, n_states: Ints, out: Floats) -> None:
    n_classes, step = cells.shape[1], int(np.int64(1))
    for table in range(out.size):
        amount, size = 0.0, int(np.int64(n_states[table]))
        for first in range(start[table], start[table + 1], size):
            amount += grid_information(cells, first * n_classes, size, n_classes, n_classes, step)[0]
        out[table] = max(0.0, amount)


@kernel
def grid_information(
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
