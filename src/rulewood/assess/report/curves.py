"""ROC, precision-recall and calibration curves, from one class's ranking."""

import numpy as np

from rulewood.assess.tallies import Ranking
from rulewood.runtime.arrays import Floats

_FEWEST_ROWS, _N_STOPS = 20, 101


def mirrored(ranking: Ranking) -> Ranking:
    """The ranking of the other of two classes."""
    return Ranking(1 - ranking.probabilities[::-1], ranking.outside[::-1], ranking.inside[::-1])


def _flagged(ranking: Ranking) -> tuple[Floats, Floats]:
    """The true and false positives as the threshold falls, starting from none."""
    return np.append(0, ranking.inside[::-1].cumsum()), np.append(0, ranking.outside[::-1].cumsum())


def roc(ranking: Ranking) -> tuple[Floats, Floats]:
    true, false = _flagged(ranking)
    return false / false[-1], true / true[-1]


def precision_recall(ranking: Ranking) -> tuple[Floats, Floats]:
    """Between thresholds the counts are interpolated, not the precision (Davis and Goadrich, 2006)."""
    true, false = _flagged(ranking)
    flagged = true + false
    stops = np.union1d(flagged, np.linspace(0, flagged[-1], _N_STOPS))[1:]
    found = np.interp(stops, flagged, true)
    return np.append(0, found / true[-1]), np.append(found[0] / stops[0], found / stops)


def calibration(ranking: Ranking) -> tuple[Floats, Floats]:
    """The mean probability and the class's actual share, in each tenth of the scale. A thin tenth joins the next."""
    weights, tenths = ranking.inside + ranking.outside, (ranking.probabilities * 10).astype(int).clip(max=9)
    parts = [np.bincount(tenths, part) for part in (weights, weights * ranking.probabilities, ranking.inside)]
    groups: list[Floats] = []
    for tenth in np.column_stack(parts)[parts[0] > 0]:
        if groups and groups[-1][0] < _FEWEST_ROWS:
            groups[-1] += tenth
        else:
            groups.append(tenth)
    if len(groups) > 1 and groups[-1][0] < _FEWEST_ROWS:
        groups[-2:] = [groups[-2] + groups[-1]]
    total, said, found = np.transpose(groups)
    return said / total, found / total
