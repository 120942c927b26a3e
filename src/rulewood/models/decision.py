"""From probabilities to a class. Every export repeats this rule."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.errors import ParameterError, listing
from rulewood.runtime.kernel import kernel
from rulewood.table.schema import Label
from rulewood.table.targets import class_position

TIE = 1e-10
"""Merits this close to the best are tied, so that rounding never decides. The first in sorted order wins."""


def cost_matrix(costs: Any, classes: tuple[Label, ...]) -> Floats | None:
    """``matrix[actual, predicted]`` from the user's mapping. An error that it does not name costs 1."""
    if costs is None:
        return None
    usage = "Give a dict such as {('bad', 'good'): 5}, from (actual, predicted) to a finite cost of 0 or more."
    if not isinstance(costs, Mapping):
        raise ParameterError(f"costs is {costs!r}. {usage}")
    matrix = 1 - np.eye(len(classes))
    for pair, cost in costs.items():
        is_cost = isinstance(cost, int | float | np.number) and 0 <= cost < np.inf
        if not (isinstance(pair, tuple) and len(pair) == 2 and is_cost):
            raise ParameterError(f"costs maps {pair!r} to {cost!r}. {usage}")
        actual, predicted = (class_position(label, classes) for label in pair)
        if actual is None or predicted is None:
            stranger = pair[0] if actual is None else pair[1]
            raise ParameterError(f"costs names {stranger!r}, which is not a class. Use one of {listing(classes)}.")
        matrix[actual, predicted] = cost
    return matrix


def merit_matrix(costs: Floats) -> Floats:
    """A class's merit is ``probabilities @ merit_matrix``: minus its expected cost, in units of the largest."""
    return -costs / (costs.max() or 1.0)


def decide(probabilities: Floats, costs: Floats | None) -> Ints:
    """The position of the class with the best merit. Without costs, the merit is the probability."""
    merits = probabilities if costs is None else probabilities @ merit_matrix(costs)
    choices = np.empty(len(merits), dtype=np.int32)
    _first_best(np.ascontiguousarray(merits), choices)
    return choices


@kernel
def _first_best(merits: Floats, choices: Ints) -> None:
    for row in range(merits.shape[0]):
        best, choice = -np.inf, 0
        for position in range(merits.shape[1]):
            best = max(best, merits[row, position])
        for position in range(merits.shape[1] - 1, -1, -1):
            choice = position if merits[row, position] >= best - TIE else choice
        choices[row] = choice


@kernel
def level_ties(probabilities: Floats) -> None:
    """Make tied leaders exactly equal, so that a caller's own argmax agrees with ``decide``."""
    for row in range(probabilities.shape[0]):
        best = 0.0
        for position in range(probabilities.shape[1]):
            best = max(best, probabilities[row, position])
        best = min(best, 1.0)  # A sum of many shares can round to just over 1.
        for position in range(probabilities.shape[1]):
            share = probabilities[row, position]
            probabilities[row, position] = best if share >= best - TIE else share
