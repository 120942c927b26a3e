"""The count tables of pairs of variables, 64 rows at a time: a cell is the number of bits that two states share."""

from typing import NamedTuple

import numpy as np

from rulewood.learn.bayes.counting import Rows
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.instructions import count_bits
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import checkpoint

_LEAST_VISITS = 2**24  # Rows times pairs. Fewer are not worth compiling for.
_WORDS_FOR_A_VISIT = 6  # About as many words can be compared in the time that tallying one row takes.
_MOST_WEIGHTS = 64


class BitRows(NamedTuple):
    """Rows in groups of one class and one weight. Each group starts a new word."""

    bits: Longs
    """Shape (n_words, all variables' states). Variables lie in the order of the ranking."""
    first_state: Longs
    n_states: Ints
    first_word: Longs
    label: Longs
    weight: Floats
    n_classes: int

    @classmethod
    def if_quicker(cls, rows: Rows, ranking: Longs, pairs: Ints, n_cells: int) -> "BitRows | None":
        """None where tallying does better: with few rows, many states or many different weights."""
        n_visits = len(pairs) * len(rows.labels)
        if n_visits < _LEAST_VISITS or len(weights := np.unique(rows.weights)) > _MOST_WEIGHTS:
            return None
        groups = rows.labels * len(weights) + np.searchsorted(weights, rows.weights)
        present = np.flatnonzero(sizes := np.bincount(groups))
        first_word, is_paired = np.append(0, np.cumsum((sizes + 63) // 64)), np.zeros(len(ranking), np.bool_)
        is_paired[pairs.ravel()] = True
        laid = ranking[is_paired[ranking]]
        stops = np.cumsum(rows.n_states[laid], dtype=np.int64)
        n_steps = first_word[-1] + 4 * len(present)
        if n_cells * n_steps > _WORDS_FOR_A_VISIT * n_visits or stops[-1] * first_word[-1] > rows.states.size:
            return None
        first_state, bits = np.zeros(len(ranking), np.int64), np.zeros((first_word[-1], stops[-1]), np.int64)
        first_state[laid] = stops - rows.n_states[laid]
        places = np.empty(len(groups), np.int64)
        _place_rows(groups, 64 * first_word, places)
        for variable in laid.tolist():
            checkpoint()
            _set_bits(rows.states[variable], places, first_state[variable], bits)
        labels, kinds = np.divmod(present, len(weights))
        first_word = np.append(first_word[present], first_word[-1])
        return cls(bits, first_state, rows.n_states, first_word, labels, weights[kinds], rows.n_classes)

    def tables(self, pairs: Ints, start: Longs) -> Floats:
        """What ``counting.count`` gives. The pairs of each first end are together, in the order of the ranking."""
        counts = np.zeros((start[-1], self.n_classes))
        _count(self, pairs, start, np.empty((self.n_states[pairs[:, 0]].max(), self.bits.shape[1]), np.int32), counts)
        return counts


@kernel
def _place_rows(groups: Longs, next_place: Longs, places: Longs) -> None:
    for row in range(groups.size):
        places[row] = next_place[groups[row]]
        next_place[groups[row]] += 1


@kernel
def _set_bits(states: Ints, places: Longs, first_state: int, bits: Longs) -> None:
    for row in range(states.size):
        if states[row] >= 0:
            bits[places[row] >> 6, first_state + states[row]] |= 1 << (places[row] & 63)


@kernel
def _count(rows: BitRows, pairs: Ints, start: Longs, shared: Ints, out: Floats) -> None:
    stop = 0
    while stop < len(pairs):
        first, child = stop, pairs[stop, 0]
        while stop < len(pairs) and pairs[stop, 0] == child:
            stop += 1
        size, last = rows.n_states[child], pairs[stop - 1, 1]
        low, high = rows.first_state[pairs[first, 1]], rows.first_state[last] + rows.n_states[last]
        for group in range(rows.label.size):
            for state in range(size):
                for other in range(low, high):
                    shared[state, other] = 0
            for word in range(rows.first_word[group], rows.first_word[group + 1]):
                for state in range(size):
                    mine = rows.bits[word, rows.first_state[child] + state]
                    for other in range(low, high):
                        shared[state, other] += count_bits(mine & rows.bits[word, other])
            label, weight = rows.label[group], rows.weight[group]
            for pair in range(first, stop):
                cell, base = start[pair], rows.first_state[pairs[pair, 1]]
                for other in range(base, base + rows.n_states[pairs[pair, 1]]):
                    for state in range(size):
                        out[cell + state, label] += weight * shared[state, other]
                    cell += size
