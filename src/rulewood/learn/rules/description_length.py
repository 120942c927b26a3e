"""RIPPER's measure of the rules for one class: the bits to send them, and then the rows that they get wrong."""

import math
from typing import TypeAlias

from rulewood.learn.rules.row_sets import weigh
from rulewood.runtime.arrays import Flags, Floats, Words
from rulewood.runtime.kernel import kernel

Pair: TypeAlias = tuple[float, float]
"""The weights of positive and of negative rows."""


@kernel
def subset_bits(n_items: float, n_chosen: float, chance: float) -> float:
    """The bits to say which items were chosen, to a receiver who expects each with this chance."""
    chance = min(chance, 1 - 1e-12)
    return -(n_chosen * math.log2(chance) if chance > 0 else 0.0) - (n_items - n_chosen) * math.log2(1 - chance)


@kernel
def rule_bits(n_conditions: float, n_possible: float) -> float:
    """Halved, as Cohen does, since many different rules say the same thing."""
    if n_conditions == 0:
        return 0.0
    length = math.log2(n_conditions) + (2 * math.log2(math.log2(n_conditions)) if n_conditions > 1 else 0.0)
    return (length + subset_bits(max(n_possible, n_conditions), n_conditions, n_conditions / n_possible)) / 2


@kernel
def data_bits(covered: Pair, totals: Pair, false_share: float) -> float:
    """``false_share`` is the part of all errors that is expected to be false positives."""
    inside = covered[0] + covered[1]
    outside = totals[0] + totals[1] - inside
    false_positives, false_negatives = covered[1], totals[0] - covered[0]
    errors, bits = false_positives + false_negatives, math.log2(inside + outside + 1)
    if inside > 0:
        expected = false_share * errors if inside > outside else false_positives
        bits += subset_bits(inside, false_positives, expected / inside)
    if outside > 0:
        expected = false_negatives if inside > outside else (1 - false_share) * errors
        bits += subset_bits(outside, false_negatives, expected / outside)
    return bits


@kernel
def weigh_first_matches(covers: Words, waiting: Words, positive: Words, uneven_weights: Floats, out: Floats) -> None:
    """Set ``out`` to what each rule is first to cover. This uses up ``covers`` and ``waiting``."""
    for rule in range(covers.shape[0]):
        for place in range(waiting.size):
            covers[rule, place] &= waiting[place]
            waiting[place] ^= covers[rule, place]
        out[rule, 0], out[rule, 1] = weigh(covers[rule], positive, uneven_weights)


@kernel
def delete_useless(
    caught: Floats, bits: Floats, covered: Pair, totals: Pair, false_share: float, backwards: bool, kept: Flags
) -> float:
    """Clear ``kept`` for each rule that saves no bits or is wrong as often as right.

    ``covered`` includes what the rules have ``caught``. Returns the data bits that remain, less the bits saved.
    """
    current, saved = data_bits(covered, totals, false_share), 0.0
    for step in range(kept.size):
        rule = kept.size - 1 - step if backwards else step
        rest = covered[0] - caught[rule, 0], covered[1] - caught[rule, 1]
        without = data_bits(rest, totals, false_share)
        saving = current + bits[rule] - without
        kept[rule] = saving < 0 and caught[rule, 0] > caught[rule, 1]
        if not kept[rule]:
            covered, current, saved = rest, without, saved + saving
    return current - saved
