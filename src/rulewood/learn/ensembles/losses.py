"""The losses of gradient boosting. Numeric targets are scaled to lie within 1 of their starting score."""

import math
from typing import NamedTuple

import numpy as np

from rulewood.learn.ensembles.histograms import Units, mass_of
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.instructions import float_of, keep_apart
from rulewood.runtime.kernel import inline, kernel

LOGISTIC, SOFTMAX, SQUARED, ABSOLUTE = range(4)
LARGEST_RESIDUAL = 4.0

_LOG2_E = 1 / math.log(2)
_TAYLOR = tuple(math.log(2) ** power / math.factorial(power) for power in range(10, -1, -1))


class Problem(NamedTuple):
    """The rows being fitted, and the ensemble's scores for them so far."""

    loss: int
    targets: Floats
    weights: Floats
    """Zero for a row that is held out."""
    scores: Floats
    """Shape (n_scores, n_rows)."""
    normalisers: Floats
    """For the softmax, each row's log of the sum of ``exp(score)``, as it was when the round began."""
    units: Units


@inline
def _exp(power: float) -> float:
    """To 12 digits. Unlike the library's, it vectorises and is the same on every machine."""
    twos = min(max(power, -100.0), 100.0) * _LOG2_E
    whole = np.rint(twos)
    value = 0.0
    for place in range(len(_TAYLOR)):
        value = value * (twos - whole) + _TAYLOR[place]
    return float(value * float_of(int(whole) + 1023 << 52))


@kernel
def fill_stats(problem: Problem, score: int, start: int, stop: int, stats: Longs) -> None:
    """Each row's negative gradient and mass, for the tree that adds to one score."""
    keep_apart()
    units, out = problem.units, stats[2 * start : 2 * stop]
    targets, weights = problem.targets[start:stop], problem.weights[start:stop]
    scores, normalisers = problem.scores[score, start:stop], problem.normalisers[start:stop]
    if problem.loss == LOGISTIC:
        for row in range(targets.size):
            chance = 1 / (1 + _exp(-scores[row]))
            _put(out, row, targets[row] - chance, chance * (1 - chance), weights[row], units)
    elif problem.loss == SOFTMAX:
        damping = problem.scores.shape[0] / max(1, problem.scores.shape[0] - 1)  # Friedman (2001), algorithm 6.
        for row in range(targets.size):
            chance = _exp(scores[row] - normalisers[row])
            _put(out, row, (targets[row] == score) - chance, damping * chance * (1 - chance), weights[row], units)
    else:
        for row in range(targets.size):
            residual = min(max(targets[row] - scores[row], -LARGEST_RESIDUAL), LARGEST_RESIDUAL)
            sign = 1.0 if residual > 0 else -1.0 if residual < 0 else 0.0
            _put(out, row, sign if problem.loss == ABSOLUTE else residual, 1.0, weights[row], units)


@inline
def _put(stats: Longs, row: int, gradient: float, curvature: float, weight: float, units: Units) -> None:
    stats[2 * row] = int(gradient * weight * (1 / units.gradient))
    stats[2 * row + 1] = mass_of(curvature * weight, units)


@kernel
def fill_normalisers(scores: Floats, start: int, stop: int, sums: Floats, normalisers: Floats) -> None:
    """For the rows from ``start`` to ``stop``. ``sums`` is room for a number for each row."""
    tops, totals = normalisers[start:stop], sums[start:stop]
    for row in range(tops.size):
        tops[row], totals[row] = -np.inf, 0.0
    for score in range(scores.shape[0]):
        own = scores[score, start:stop]
        for row in range(tops.size):
            tops[row] = max(tops[row], own[row])
    for score in range(scores.shape[0]):
        own = scores[score, start:stop]
        for row in range(tops.size):
            totals[row] += _exp(own[row] - tops[row])
    for row in range(tops.size):
        tops[row] += math.log(totals[row])


@kernel
def total_loss(problem: Problem, rows: Ints, weights: Floats) -> float:
    """The log loss, squared error or absolute error of some rows, summed under the given weights."""
    total = 0.0
    for row in rows:
        target, score = problem.targets[row], problem.scores[0, row]
        if problem.loss == LOGISTIC:
            margin = score if target else -score
            loss = math.log(1 + _exp(-abs(margin))) + max(0.0, -margin)
        elif problem.loss == SOFTMAX:
            loss = problem.normalisers[row] - problem.scores[int(target), row]
        else:
            loss = abs(target - score) if problem.loss == ABSOLUTE else (target - score) * (target - score)
        total += weights[row] * loss
    return total
