"""Choosing among voting rules: the subset that, with the rows that it leaves wrong or uncovered, takes fewest bits."""

import math
from typing import Any, NamedTuple

import numpy as np

from rulewood.models.ruleset import Rule
from rulewood.runtime.arrays import Flags, Floats, Ints, Longs
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import checkpoint
from rulewood.table.dataset import Dataset

THEORY_SHARE = 0.23
"""Rules are charged only this part of their bits, since many different ones say the same thing."""
_VOTE_UNITS = 1000
_ROWS_A_SLICE = 10_000_000
_FORCED = 0.0
"""As the price of a rule's bits: switch it whatever that costs."""
_STANDING = np.dtype([("label", "i4"), ("own", "i4"), ("rival", "i4"), ("bits", "f8")], align=True)
"""A row's class, its votes for that, its most votes for another, and what it costs when it is wrong or uncovered."""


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
    standings: Any
    close: Ints
    """Room for the rows of other classes whose outcome a rule's votes might change."""
    votes: Ints
    """Shape (n_classes, n_rows), from the chosen rules, for the classes other than a row's own."""


def chosen_subset(
    data: Dataset, candidates: list[Candidate], tree_errors: float, n_starting: int = 0
) -> list[Candidate]:
    """Take in or leave out one rule at a time, for as long as that saves bits, from the first ``n_starting``."""
    if not candidates:
        return []
    n_classes = np.count_nonzero(data.class_totals)
    rate = float((tree_errors + n_classes - 1) / (data.class_totals.sum() + n_classes))
    rate = 0.45 if rate >= 0.5 else rate
    election = _new_election(data, candidates, math.log2((1 - rate) / rate * (n_classes - 1)))
    surest_first = np.argsort(-np.array([candidate.confidence for candidate in candidates]), kind="stable")
    surest_last = surest_first[::-1].copy()
    _improve(election, np.arange(n_starting), _FORCED)
    for dearness in () if n_starting else (16.0, 8.0, 4.0, 2.0):  # So that wide rules get in before their fragments.
        _improve(election, surest_first, dearness)
    while _improve(election, surest_last, 1.0) + _improve(election, surest_first, 1.0):
        pass
    return [candidate for candidate, chosen in zip(candidates, election.chosen, strict=True) if chosen]


def _new_election(data: Dataset, candidates: list[Candidate], error_bits: float) -> _Election:
    _, labels, confidences, bits, covers = zip(*candidates, strict=True)
    starts, standings = np.cumsum([0, *map(len, covers)]), np.zeros(data.n_rows, _STANDING)
    standings["label"], standings["bits"] = data.y, data.weights * error_bits
    rows = np.empty(starts[-1], dtype=np.int32)
    for start, covered in zip(starts.tolist(), covers, strict=False):  # One call could keep Ctrl-C waiting.
        rows[start : start + len(covered)] = covered
    rules = np.array(labels, np.int32), np.ceil(np.array(confidences) * _VOTE_UNITS).astype(np.int32), np.array(bits)
    votes = np.zeros((data.n_classes, data.n_rows), dtype=np.int32)
    return _Election(
        starts,
        rows,
        *rules,
        np.zeros(len(candidates), dtype=np.bool_),
        standings,
        np.empty(data.n_rows, np.int32),
        votes,
    )


def _improve(election: _Election, order: Longs, dearness: float) -> int:
    """Switch each rule in turn if that saves bits, with its own bits at this price. Returns how many were switched."""
    reached, n_switched = np.cumsum(np.diff(election.start)[order]) // _ROWS_A_SLICE, 0
    for some in np.split(order, np.flatnonzero(np.diff(reached)) + 1):
        checkpoint()
        n_switched += _improve_some(election, some, dearness)
    return n_switched


@kernel
def _improve_some(election: _Election, order: Longs, dearness: float) -> int:
    n_chosen, n_switched, bits = 0, 0, 0.0
    for rule in range(election.chosen.size):
        n_chosen, bits = n_chosen + election.chosen[rule], bits + election.rule_bits[rule] * election.chosen[rule]
    for rule in order:
        sign, rows = -1 if election.chosen[rule] else 1, election.rows[election.start[rule] : election.start[rule + 1]]
        new_bits, label, vote = (
            bits + sign * election.rule_bits[rule],
            election.rule_label[rule],
            election.rule_vote[rule],
        )
        change = (_theory_bits(new_bits, n_chosen + sign) - _theory_bits(bits, n_chosen)) * dearness
        change += _error_change(election, rows, label, sign * vote)
        if dearness == _FORCED or change < (-1e-6 if sign > 0 else 1e-9):  # A tie goes to the smaller set.
            _add_votes(election, rows, label, sign * vote)
            election.chosen[rule], n_chosen, n_switched, bits = sign > 0, n_chosen + sign, n_switched + 1, new_bits
    return n_switched


@inline
def _theory_bits(bits: float, n_rules: int) -> float:
    """The order of the rules need not be sent."""
    return THEORY_SHARE * max(0.0, bits - math.lgamma(n_rules + 1.0) / math.log(2.0))


@inline
def _error_change(election: _Election, rows: Ints, label: int, change: int) -> float:
    """The change in the bits for errors, if these rows' votes for a class changed by this much."""
    standings, close, bits, n_close = election.standings, election.close, 0.0, 0
    for row in rows:  # With no branch, the reads overlap.
        standing = standings[row]
        lead, is_own = standing.own - standing.rival, int(standing.label == label)
        is_right = int(lead > 0)
        bits += standing.bits * (is_own * (is_right - int(lead + change > 0)))
        close[n_close] = row
        n_close += (1 - is_own) & int(standing.own > 0) & (is_right ^ int(lead > change))
    for row in close[:n_close]:
        standing = standings[row]
        is_right = int(standing.own > _rival_after(election, row, label, change))
        bits += standing.bits * (int(standing.own > standing.rival) - is_right)
    return bits


@inline
def _rival_after(election: _Election, row: int, label: int, change: int) -> int:
    """A row's ``rival``, if the votes for a class other than its own changed by this much."""
    votes, standing = election.votes[label, row] + change, election.standings[row]
    if change > 0 or votes - change < standing.rival:
        return int(max(votes, standing.rival))
    for other in range(len(election.votes)):
        votes = max(votes, election.votes[other, row] * ((other != label) & (other != standing.label)))
    return int(votes)


@inline
def _add_votes(election: _Election, rows: Ints, label: int, change: int) -> None:
    for row in rows:
        standing = election.standings[row]
        if standing.label == label:
            standing.own += change
        else:
            standing.rival = _rival_after(election, row, label, change)
            election.votes[label, row] += change
