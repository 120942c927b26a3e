"""How a tree weighs a shard's rows. Each draw depends only on a seed and the row's number in the whole table."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rulewood.cluster.shards import Block, Shards
from rulewood.learn.ensembles.draws import uniform
from rulewood.learn.ensembles.histograms import Units, mass_of
from rulewood.runtime.arrays import Floats, Longs
from rulewood.runtime.kernel import inline, kernel

Weigh: TypeAlias = Callable[[Block, Any], Floats]
"""From a block, and its shard's state, to the weights that a tree learns under."""

_LARGEST_RATE = 30.0
_STREAM = 0x5BD1E995  # Keeps the rows' draws apart from the columns', which have the same seed.


def as_given(block: Block, state: Any) -> Floats:
    return block.weights


@dataclass(frozen=True)
class Targets:
    """The recipe of a tree that fits the classes or the numbers themselves."""

    weigh: Weigh
    units: Units
    n_classes: int
    by_class: bool
    centre: float
    reach: float

    @classmethod
    def of(cls, shards: Shards, weigh: Weigh, weight: float, *, entropy: bool = False, counted: bool = True) -> Any:
        """``weight`` is at least the sum of the weights."""
        survey, units = shards.survey, shards.units(weight, counted=counted)
        n_classes = len(survey.schema.classes)
        units = units._replace(gradient=units.weight) if n_classes else units
        return cls(weigh, units, n_classes, n_classes not in (0, 2) or entropy, survey.centre, survey.reach)

    @property
    def width(self) -> int:
        return self.n_classes if self.by_class else 2

    def fill(self, block: Block, state: Any, stats: Longs) -> Floats:
        weights = self.weigh(block, state)
        targets = block.y if self.n_classes else block.scaled_y(self.centre, self.reach)
        _fill(targets, weights, self.units, self.n_classes > 0, self.by_class, stats)
        return weights


@kernel
def _fill(targets: Floats, weights: Floats, units: Units, classifies: bool, by_class: bool, stats: Longs) -> None:
    for row in range(targets.size):
        mass = mass_of(weights[row], units)
        steps = mass >> units.count_bits
        first = int(targets[row] if classifies else targets[row] * steps * (units.weight / units.gradient))
        stats[2 * row], stats[2 * row + 1] = first * steps if classifies and not by_class else first, mass


def thinned(weights: Floats, block: Block, seed: int, share: float) -> Floats:
    """Each row is kept with the chance ``share``."""
    if share >= 1:
        return weights
    _thin(weights, block.first_row, seed ^ _STREAM, share, kept := block.room("thinned"))
    return kept


@kernel
def _thin(weights: Floats, first_row: int, seed: int, share: float, out: Floats) -> None:
    for row in range(weights.size):
        out[row] = weights[row] * (uniform(seed, first_row + row) < share)


@inline
def drawn_fold(seed: int, row: int, n_folds: int) -> int:
    return int(uniform(seed, row) * n_folds)


def resampled(weights: Floats, block: Block, seed: int, rate: float, unit: float) -> Floats:
    """A bootstrap that needs no word between workers: each row is drawn a Poisson number of times (Oza, 2001).

    That number's mean is ``rate`` times the row's weight, and each draw weighs ``unit``.
    """
    _draw(weights, block.first_row, seed ^ _STREAM, rate, unit, drawn := block.room("drawn"))
    return drawn


@kernel
def _draw(weights: Floats, first_row: int, seed: int, rate: float, unit: float, out: Floats) -> None:
    mean = none = one = two = three = -1.0
    for row in range(weights.size):
        if weights[row] * rate != mean:
            mean = weights[row] * rate
            none = math.exp(-mean)
            one, two, three = none * mean, none * mean * mean / 2, none * mean * mean * mean / 6
        chance = uniform(seed, first_row + row)
        below = none + one + two + three
        count = 0.0 + (chance >= none) + (chance >= none + one) + (chance >= none + one + two)
        if mean > _LARGEST_RATE:  # The same mean and variance.
            count = np.rint(mean + math.sqrt(12 * mean) * (chance - 0.5))
        elif chance >= below:
            term = three
            while chance >= below and term > 1e-18:
                count += 1
                term *= mean / count
                below += term
        out[row] = count * unit
