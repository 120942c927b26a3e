"""The corrected resampled t-test (Nadeau and Bengio, 2003), which allows for the overlap of training folds."""

import math

import numpy as np

from rulewood.runtime.arrays import Floats

LEVEL = 0.05


def _standard_error(values: Floats, test_ratio: float) -> float:
    return math.sqrt((1 / len(values) + test_ratio) * values.var(ddof=1))


def margin(by_fold: Floats, test_ratio: float) -> float:
    """Half the width of the 95% interval of the mean. Folds that do not define the metric are left out."""
    from scipy.special import stdtrit

    values = by_fold[~np.isnan(by_fold)]
    if len(values) < 2:
        return math.nan
    return float(stdtrit(len(values) - 1, 1 - LEVEL / 2)) * _standard_error(values, test_ratio)


def p_value(differences: Floats, test_ratio: float) -> float:
    """Two-sided, for the differences between two learners on the same folds."""
    from scipy.special import stdtr

    values = differences[~np.isnan(differences)]
    if len(values) < 2 or not values.any():
        return 1.0
    error = _standard_error(values, test_ratio)
    return float(2 * stdtr(len(values) - 1, -abs(values.mean()) / error)) if error else 0.0
