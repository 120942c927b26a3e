"""Random draws that depend only on a seed and a position, never on which thread makes them."""

from typing import NamedTuple

import numpy as np

from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.instructions import choose
from rulewood.runtime.kernel import inline, kernel


def member_seeds(seed: int | list[int], count: int) -> list[int]:
    """A seed for each member. Asking for more leaves the first ones as they were."""
    return np.random.SeedSequence(seed).generate_state(count).tolist()


@inline
def uniform(seed: int, position: int) -> float:
    """The number in [0, 1) at one position of a seed's stream (Steele, Lea and Flood's SplitMix64)."""
    bits = np.uint64((seed << 32) + position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return float(np.int64(bits >> np.uint64(11)) * 2.0**-53)


@inline
def shuffle_part(items: Ints, start: int, stop: int, seed: int, position: int) -> None:
    """Fill ``items[start:stop]`` with a random choice from ``items[start:]``, using that many positions."""
    for place in range(start, stop):
        other = place + int(uniform(seed, position + place - start) * (items.size - place))
        items[place], items[other] = items[other], items[place]


class Sampling(NamedTuple):
    """How the members of a bagged ensemble draw their rows."""

    n_members: int
    n_draws: int
    replace: bool = True
    seed: int = 0

    def member_seeds(self) -> list[int]:
        return member_seeds(self.seed, self.n_members)

    def draw(self, weights: Floats, member_seed: int) -> Floats:
        """The weights that one member learns under: with unit weights, how many times it draws each row.

        A bootstrap draws by weight, since a full tree would fit a light row as closely as a heavy one.
        """
        n_rows, drawn = len(weights), np.zeros(len(weights))
        if not self.replace:
            rows = np.random.default_rng(member_seed).permutation(n_rows)[: self.n_draws]
            drawn[rows] = weights[rows]
        elif weights.min() < weights.max():
            drawn = draw_by_weight(weights, member_seed, self.n_draws) * weights.mean()
        else:
            _draw_evenly(self.n_draws, member_seed, weights[0], drawn)
        return drawn


def evenly_spaced(n_rows: int) -> Longs:
    """Enough of the rows to draw a curve of the error by round, at no noticeable cost."""
    return np.arange(0, n_rows, -(-n_rows // 2_000))


def draw_by_weight(weights: Floats, seed: int, n_draws: int | None = None) -> Floats:
    """How many times each row is drawn, with chances in proportion to weight; by default in one draw for each row."""
    marks = np.random.default_rng(seed).standard_exponential((n_draws or len(weights)) + 1)
    counts = np.zeros(len(weights))
    _count_marks(marks, weights.sum() / marks.sum(), weights, counts)
    return counts


@kernel
def _count_marks(gaps: Floats, scale: float, weights: Floats, counts: Floats) -> None:
    """Exponential gaps give uniform marks in rising order, so one walk along the weights places them all."""
    row, draw, ahead = 0, 0, gaps[0] * scale - weights[0]
    while draw < gaps.size - 1:
        lands = (ahead < 0) | (row == weights.size - 1)
        counts[row] += lands
        row, draw = row + (not lands), draw + lands
        ahead += choose(lands, gaps[draw] * scale, -weights[row])


@kernel
def _draw_evenly(n_draws: int, seed: int, weight: float, drawn: Floats) -> None:
    for draw in range(n_draws):
        drawn[int(uniform(seed ^ 0x5BD1E995, draw) * drawn.size)] += weight
