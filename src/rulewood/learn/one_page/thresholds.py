"""From a cut between two bins to a threshold on the real values: exact where that matters, and otherwise round."""

from collections.abc import Callable
from decimal import Decimal

import numpy as np

from rulewood.runtime.arrays import Bytes, Flags, Floats
from rulewood.table.cuts import cut_between

Leans = tuple[Floats, Floats]
"""What each unit of some rows' weight would lose by lying below a threshold, not above; and those weights."""

_SLACK = 0.4
_LEEWAY = 0.5


def _round_cut(low: float, high: float) -> float:
    """Clear of both values, unless a number beside one of them is two digits shorter."""
    central, outer = (cut_between(float(low), float(high), slack) for slack in (_SLACK, 0.4999))
    return outer if outer != central and _n_digits(outer) + 2 <= _n_digits(central) else central


def _n_digits(number: float) -> int:
    return len(Decimal(repr(number)).normalize().as_tuple().digits)


def real_threshold(cells: Floats, codes: Bytes, is_high: Flags, leans_of: Callable[[Flags], Leans]) -> float:
    """A threshold for the known cells that a test decides, of which some are on each side of it."""
    below, above = np.where(is_high, -np.inf, cells).max(), np.where(is_high, cells, np.inf).min()
    near = (codes == codes[(cells == below).argmax()]) | (codes == codes[(cells == above).argmax()])
    values = cells[near]
    if values.min() == below and values.max() == above:
        return _round_cut(below, above)
    return _placed(values, *leans_of(near), below)


def _placed(values: Floats, leans: Floats, weights: Floats, low: float) -> float:
    """Move the cut above ``low`` to a place that is clearly better, then to the shortest number about as good.

    If no row is on its wrong side, the second step moves no row that cares.
    """
    distinct, places = np.unique(values, return_inverse=True)
    squares = weights * leans**2
    regrets, noise = (np.bincount(places, amounts).cumsum()[:-1] for amounts in (weights * leans, squares))
    cut, best = int(np.searchsorted(distinct, low)), int(regrets.round(9).argmin())
    if regrets[cut] - regrets[best] > 0.99 * abs(noise[cut] - noise[best]) ** 0.5 + 1e-9:
        cut = best
    astray = squares[(leans > 0) == (places <= cut)].sum()
    worse = np.flatnonzero(regrets > regrets[cut] + _LEEWAY * astray**0.5 + 1e-9)
    first, stop = worse[worse < cut].max(initial=-1) + 1, worse[worse > cut].min(initial=len(regrets))
    return _round_cut(distinct[first], distinct[stop])
