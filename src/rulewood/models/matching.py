"""Kernels that test rows against rules, a block of rows at a time, so that comparisons run in vector registers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulewood.models.condition import Condition
from rulewood.runtime.arrays import Bytes, Floats, Ints, Longs
from rulewood.runtime.kernel import inline, kernel

BLOCK = 512
_NO_TABLE = -1


class Tests(NamedTuple):
    """Conditions as arrays. Rule ``r`` owns those from ``first[r]`` to ``first[r + 1]``.

    A known value passes if it is in ``[low, high]`` (and, with a table, is marked there), unless ``negated``.
    """

    first: Longs
    column: Longs
    low: Floats
    high: Floats
    negated: Bytes
    or_missing: Bytes
    table_start: Longs
    tables: Bytes
    """One byte for each code from ``low`` to ``high``, for the conditions whose levels are not one run."""


def table_size(condition: Condition) -> int:
    levels = condition.levels
    return levels[-1] - levels[0] + 1 if levels and levels[-1] - levels[0] >= len(levels) else 0


def lay_out(rules: Sequence[Sequence[Condition]]) -> Tests:
    conditions = [condition for rule in rules for condition in rule]
    sizes = np.array([table_size(condition) for condition in conditions], dtype=np.int64)
    starts, tables = np.cumsum(sizes) - sizes, np.zeros(sizes.sum(), dtype=np.uint8)
    for place in np.flatnonzero(sizes):
        codes = np.array(conditions[place].levels)
        tables[starts[place] + codes - codes[0]] = 1
    bounds = np.array([closed_range(condition) for condition in conditions], dtype=np.float64).reshape(-1, 2)
    return Tests(
        np.cumsum([0, *map(len, rules)], dtype=np.int64),
        np.array([condition.column for condition in conditions], dtype=np.int64),
        bounds[:, 0].copy(),
        bounds[:, 1].copy(),
        np.array([condition.negated and condition.levels is not None for condition in conditions], dtype=np.uint8),
        np.array([condition.or_missing for condition in conditions], dtype=np.uint8),
        np.where(sizes > 0, starts, _NO_TABLE),
        tables,
    )


def closed_range(condition: Condition) -> tuple[float, float]:
    if condition.levels is not None:
        return (condition.levels[0], condition.levels[-1]) if condition.levels else (1, 0)
    if condition.passes_no_value:
        return 1, 0
    low = -np.inf if condition.above is None else math.nextafter(condition.above, math.inf)
    return low, np.inf if condition.at_most is None else condition.at_most


@inline
def _narrow(tests: Tests, rule: int, values: Floats, start: int, size: int, alive: Bytes) -> bool:
    """Clear ``alive`` for the rows of a block that fail the rule. Returns whether any is left."""
    for test in range(tests.first[rule], tests.first[rule + 1]):
        column, low, high, table = tests.column[test], tests.low[test], tests.high[test], tests.table_start[test]
        negated, or_missing, left = tests.negated[test] != 0, tests.or_missing[test] != 0, np.uint8(0)
        if table == _NO_TABLE:
            for lane in range(size):
                cell = values[column, start + lane]
                passes = (((cell >= low) & (cell <= high)) != negated) if cell == cell else or_missing
                alive[lane] &= np.uint8(passes)
        else:
            for lane in range(size):
                cell = values[column, start + lane]
                inside = (cell >= low) & (cell <= high)
                listed = inside & (tests.tables[table + int(cell - low if inside else 0.0)] != 0)
                alive[lane] &= np.uint8((listed != negated) if cell == cell else or_missing)
        for lane in range(size):
            left = np.uint8(left | alive[lane])
        if not left:
            return False
    return True


@kernel
def find_first(tests: Tests, values: Floats, start: int, stop: int, waiting: Bytes, alive: Bytes, out: Ints) -> None:
    """Set ``out`` to the first rule that each row matches. The last rule matches every row."""
    for block in range(start, stop, BLOCK):
        size = min(BLOCK, stop - block)
        for lane in range(size):
            waiting[lane] = 1
        for rule in range(tests.first.size - 1):
            for lane in range(size):
                alive[lane] = waiting[lane]
            if _narrow(tests, rule, values, block, size, alive):
                for lane in range(size):
                    out[block + lane] = rule if alive[lane] else out[block + lane]
                    waiting[lane] ^= alive[lane]


@kernel
def find_all(tests: Tests, values: Floats, start: int, stop: int, alive: Bytes, out: Bytes) -> None:
    """Set ``out[rule, row - start]`` where a rule matches, and for the last rule where no other does."""
    default = tests.first.size - 2
    for block in range(start, stop, BLOCK):
        size, offset = min(BLOCK, stop - block), block - start
        for lane in range(size):
            out[default, offset + lane] = 1
        for rule in range(default):
            for lane in range(size):
                alive[lane] = 1
            _narrow(tests, rule, values, block, size, alive)
            for lane in range(size):
                out[rule, offset + lane] = alive[lane]
            for lane in range(size):
                out[default, offset + lane] &= alive[lane] ^ 1


@kernel
def average_votes(fired: Bytes, votes: Floats, probabilities: Floats, totals: Floats, out: Floats) -> None:
    """``out`` and ``totals`` start as zeros, with a row for each column of ``fired``."""
    for rule in range(votes.size):
        for row in range(totals.size):
            if fired[rule, row]:
                totals[row] += votes[rule]
                for label in range(out.shape[1]):
                    out[row, label] += votes[rule] * probabilities[rule, label]
    for row in range(totals.size):
        for label in range(out.shape[1]):
            out[row, label] /= totals[row]
