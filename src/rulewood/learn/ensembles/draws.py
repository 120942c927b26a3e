"""Random draws that depend only on a seed and a position, never on which thread makes them."""

from typing import NamedTuple

import numpy as np

from rulewood.runtime.arrays import Floats, Ints, Longs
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

    def draw(self, n_rows: int, member_seed: int) -> Ints:
        """How many times one member draws each row."""
        size, counts = self.n_draws, np.zeros(n_rows, dtype=np.int32)
        if self.replace:
            _count_draws(size, member_seed, counts)
        elif size < n_rows:
            counts[np.random.default_rng(member_seed).choice(n_rows, size, replace=False)] = 1
        else:
            counts[:] = 1
        return counts


def evenly_spaced(n_rows: int) -> Longs:
    """Enough of the rows to draw a curve of the error by round, at no noticeable cost."""
    return np.arange(0, n_rows, -(-n_rows // 2_000))


def draw_by_weight(weights: Floats, seed: int) -> Floats:
    """How many times each row is drawn, in as many draws as there are rows, with chances in proportion to weight."""
    return np.random.default_rng(seed).multinomial(len(weights), weights / weights.sum()).astype(np.float64)


@kernel
def _count_draws(size: int, seed: int, counts: Ints) -> None:
    for draw in range(size):
        counts[int(uniform(seed ^ 0x5BD1E995, draw) * counts.size)] += 1
