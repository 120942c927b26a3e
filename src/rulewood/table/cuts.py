"""Where to put a threshold between two neighbouring values."""

import math

import numpy as np

from rulewood.runtime.arrays import Floats
from rulewood.runtime.kernel import kernel

_LARGEST = float(np.finfo(np.float64).max)
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # All that a float holds exactly.


@kernel
def shortest_between(low: float, high: float, aim: float) -> float:
    """The number in ``[low, high]`` with the fewest digits, nearest to ``aim`` among those; failing that, ``aim``."""
    if low <= 0 <= high:
        return 0.0
    if not math.isfinite(low) or not math.isfinite(high):
        return aim
    coarsest = int(math.floor(math.log10(max(abs(low), abs(high)))))  # noqa: RUF046 (the type must be an integer)
    for power in range(min(coarsest, 22), max(coarsest - 15, -23), -1):
        unit = _POWERS_OF_TEN[abs(power)]
        candidate = np.rint(aim / unit) * unit if power >= 0 else np.rint(aim * unit) / unit
        if low <= candidate <= high:
            return candidate
    return aim


@kernel
def cut_between(low: float, high: float, slack: float) -> float:
    """A threshold with ``low <= threshold < high``: the shortest number within ``slack`` gaps of their midpoint.

    Thresholds print in full, so that text and model agree; this keeps them short. It is finite where it can be.
    """
    if high == math.inf:
        return low if low > -math.inf else 0.0
    if low == -math.inf:
        return max(-_LARGEST, min(high - 1, high - abs(high))) if high > -_LARGEST else low
    middle, margin = low / 2 + high / 2, (high / 2 - low / 2) * 2 * slack
    if not math.isfinite(margin):
        margin = 0.0
    cut = shortest_between(middle - margin, middle + margin, middle)
    return cut if low <= cut < high else low


MIDPOINT = 0.001
"""The slack that keeps the textbook's midpoint, less its rounding noise: 2.35, not 2.3499999999999996."""


def cuts_between(lows: Floats, highs: Floats, slack: float = MIDPOINT) -> Floats:
    cuts = np.empty(len(lows))
    _fill_cuts(np.array(lows, dtype=np.float64), np.array(highs, dtype=np.float64), slack, cuts)
    return cuts


@kernel
def _fill_cuts(lows: Floats, highs: Floats, slack: float, cuts: Floats) -> None:
    for position in range(cuts.size):
        cuts[position] = cut_between(lows[position], highs[position], slack)
