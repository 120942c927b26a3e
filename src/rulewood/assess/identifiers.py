"""Columns that name rows rather than describe them."""

import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LAST_WORDS = {"key", "no", "nr", "num", "number", "code", "ref", "index", "idx", "row", "serial", "unnamed"}
_ANY_WORDS = {"id", "uid", "uuid", "guid", "rid", "identifier"}
_FEWEST_ROWS = 10


def is_text_identifier(counts: NDArray[np.int64]) -> bool:
    """``counts`` has the rows of each level that occurs. Nearly all must be in levels too rare to learn from."""
    n_known = int(counts.sum())
    if len(counts) >= 0.95 * n_known:
        return n_known >= _FEWEST_ROWS
    return len(counts) > 50 and len(counts) >= 0.4 * n_known and int(counts[counts >= 10].sum()) < 0.2 * n_known


def is_number_identifier(name: str, numbers: NDArray, distinct: NDArray, is_telling: Callable[[], bool]) -> bool:
    """``numbers`` are the known cells in row order. Being all different is not enough: so are most measurements."""
    n_known, n_repeats = len(numbers), len(numbers) - len(distinct)
    if n_known < _FEWEST_ROWS or n_repeats > 0.6 * n_known or not _are_whole(distinct):
        return False
    words = [word.lower() for word in _WORD.findall(name)]
    if _ANY_WORDS.intersection(words) and len(distinct) > 50:
        return True
    if n_repeats > 0.05 * n_known:
        return False
    if _ANY_WORDS.intersection(words) or (not n_repeats and words and words[-1] in _LAST_WORDS):
        return True
    # Measurements this close together would often coincide, as birthdays do; numbers that are handed out never do.
    chance_repeats = n_known**2 / (2 * (float(distinct[-1]) - float(distinct[0]) + 1))
    if chance_repeats >= 10 * (n_repeats + 1):
        return True
    if n_repeats:
        return False
    in_order = bool((numbers == distinct).all())
    if in_order and distinct[0] in (0, 1) and distinct[-1] - distinct[0] == n_known - 1:
        return True
    digits = np.log10(distinct[[0, n_known // 5, -1]].astype(np.float64).clip(1)).astype(int) + 1
    looks_issued = in_order or (digits[0] == digits[2] >= 6) or (digits[1] >= digits[2] - 1 and digits[2] >= 9)
    return n_known >= 50 and looks_issued and not is_telling()


def _are_whole(numbers: NDArray) -> bool:
    return numbers.dtype.kind in "iu" or bool(np.all(np.isfinite(numbers) & (numbers == np.rint(numbers))))
