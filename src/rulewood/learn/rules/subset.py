"""Choosing among voting rules: the subset that, with the rows that it leaves wrong or uncovered, takes fewest bits."""

import math
from typing import NamedTuple

import numpy as np

from rulewood.models.ruleset import Rule
from rulewood.runtime.arrays import Flags, Floats, Ints, Longs
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import checkpoint
from rulewood.table.dataset import Dataset

THEORY_SHARE = 0.23
"""Rules are charged only this part of their bits, since many different ones say the same thing."""
_VOTE_UNITS = 1000


class Candidate(NamedTuple):
    rule: Rule
    label: int
    confidence: float
    bits: float
    rows: Ints


class _Election(NamedTuple):
    start: Longs
    """Rule ``r`` covers ``rows[start[r]:start[r + 1]]``."""
    rows: Ints
    rule_label: Ints
    rule_vote: Ints
    rule_bits: Floats
    chosen: Flags
    labels: Ints
    error_bits: Floats
    """What each row costs when it is wrong or uncovered."""
    votes: Ints
    """Shape (n_rows, n_classes), from the chosen rules."""
    rival: Ints
    """Each row's most votes for a class other than its own."""


def chosen_subset(
    data: Dataset, candidates: list[Candidate], tree_errors: float, n_starting: int = 0
) -> list[Candidate]:
    """Take in or leave out one rule at a time, for as long as that saves bits, from the first ``n_starting``."""
    if not candidates:
        return []
    n_classes = np.count_nonzero(data.class_totals)
    rate = float((tree_errors + n_classes - 1) / (data.class_totals.sum() + n_classes))
    rate = 0.45 if rate >= 0.5 else rate
    _, labels, confidences, bits, rows = zip(*candidates, strict=True)
    election = _Election(
        np.cumsum([0, *map(len, rows)]),
        np.concatenate(rows),
        np.array(labels, dtype=np.int32),
        np.ceil(np.array(confidences) * _VOTE_UNITS).astype(np.int32),
        np.array(bits),
        np.zeros(len(candidates), dtype=np.bool_),
        data.y,
        data.weights * math.log2((1 - rate) / rate * (n_classes - 1)),
        np.zeros((data.n_rows, data.n_classes), dtype=np.int32),
        np.zeros(data.n_rows, dtype=np.int32),
    )
    surest_first = np.argsort(-np.array(confidences), kind="stable")
    surest_last = surest_first[::-1].copy()
    for rule in range(n_starting):
        _switch(election, rule)
    for dearness in () if n_starting else (16.0, 8.0, 4.0, 2.0):  # So that wide rules get in before their fragments.
        _improve(election, surest_first, dearness)
    while _improve(election, surest_last, 1.0) + _improve(election, surest_first, 1.0):
        checkpoint()
    return [candidate for candidate, chosen in zip(candidates, election.chosen, strict=True) if chosen]


@kernel
def _improve(election: _Election, order: Longs, dearness: float) -> int:
    """Switch each rule in turn if that saves bits, with its own bits at this price. Returns how many were switched."""
    n_chosen, n_switched, bits = 0, 0, 0.0
    for rule in range(election.chosen.size):
        n_chosen, bits = n_chosen + election.chosen[rule], bits + election.rule_bits[rule] * election.chosen[rule]
    for rule in order:
        sign = -1 if election.chosen[rule] else 1
        new_bits = bits + sign * election.rule_bits[rule]
        change = _theory_bits(new_bits, n_chosen + sign) - _theory_bits(bits, n_chosen)
        # A tie goes to the smaller set.
        if change * dearness + _error_change(election, rule, sign * election.rule_vote[rule]) < (
            -1e-6 if sign > 0 else 1e-9
        ):
            _switch(election, rule)
            n_chosen, n_switched, bits = n_chosen + sign, n_switched + 1, new_bits
    return n_switched


@inline
def _theory_bits(bits: float, n_rules: int) -> float:
    """The order of the rules need not be sent."""
    return THEORY_SHARE * max(0.0, bits - math.lgamma(n_rules + 1.0) / math.log(2.0))


@inline
def _rival_after(election: _Election, row: int, label: int, change: int) -> int:
    """A row's ``rival``, if the votes for a class other than its own changed by this much."""
    votes, rival = election.votes[row, label] + change, int(election.rival[row])
    if change > 0 or votes - change < rival:
        return max(votes, rival)
    for other in range(election.votes.shape[1]):
        if other != label and other != election.labels[row]:
            votes = max(votes, election.votes[row, other])
    return votes


@kernel
def _error_change(election: _Election, rule: int, change: int) -> float:
    label, bits = election.rule_label[rule], 0.0
    for place in range(election.start[rule], election.start[rule + 1]):
        row = election.rows[place]
        own, rival = election.votes[row, election.labels[row]], election.rival[row]
        if election.labels[row] == label:
            bits += election.error_bits[row] * (int(own > rival) - int(own + change > rival))
        elif own:
            bits += election.error_bits[row] * (
                int(own > rival) - int(own > _rival_after(election, row, label, change))
            )
    return bits


@kernel
def _switch(election: _Election, rule: int) -> None:
    label, change = election.rule_label[rule], election.rule_vote[rule] * (-1 if election.chosen[rule] else 1)
    election.chosen[rule] = not election.chosen[rule]
    for place in range(election.start[rule], election.start[rule + 1]):
        row = election.rows[place]
        if election.labels[row] != label:
            election.rival[row] = _rival_after(election, row, label, change)
        election.votes[row, label] += change
