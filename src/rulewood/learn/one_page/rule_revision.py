"""Revising one rule, with the rest of the list held fixed."""

from typing import NamedTuple

import numpy as np

from rulewood.learn.one_page.draft import Goal
from rulewood.learn.one_page.refitting import ask, retest
from rulewood.learn.one_page.rule_draft import RuleDraft
from rulewood.learn.one_page.rule_matching import COVERED, GONE, first_match, near_misses
from rulewood.learn.one_page.sample import Sample
from rulewood.learn.one_page.splitting import EFFORT_A_SLICE, Work, effort
from rulewood.runtime.arrays import Bytes, Floats, Ints
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import checkpoint

_MOST_MOVES = 8
_SETTLED = -1


class Pass(NamedTuple):
    """How far a pass over a list has come."""

    codes: Bytes
    """The sample's cells, by column."""
    gone: Bytes
    marks: Bytes
    fired: Ints
    """For a row that is gone, the rule that took it. For the others, the next rule that they pass, or an earlier."""
    matches: Bytes
    """Of the rules as they were before the pass."""
    losses: Floats
    """For each rule, the loss of a row of each class."""


def revise(rules: RuleDraft, rule: int, sample: Sample, state: Pass, goal: Goal, max_length: int, work: Work) -> None:
    """Drop, replace or add conditions while that pays. If the rule then pays its price, it takes its rows."""
    n_moves = 0
    while n_moves != _SETTLED:
        checkpoint()
        n_moves = _revise_some(rules, rule, sample, state, goal, max_length, work, n_moves)


@kernel
def _revise_some(
    rules: RuleDraft, rule: int, sample: Sample, state: Pass, goal: Goal, max_length: int, work: Work, n_moves: int
) -> int:
    """Returns the number of moves so far, or ``_SETTLED``."""
    near, failed, fired, losses = work.spare[0], work.spare[1], state.fired, state.losses
    spent = 0
    while True:
        n_near, covered = near_misses(rules, rule, state.codes, state.gone, state.marks, near, failed), 0.0
        for place in range(n_near):
            row, label = near[place], sample.y[near[place]]
            if fired[row] <= rule:
                fired[row] = first_match(state.matches, row, rule + 1)
            work.leans[place] = lean = (losses[fired[row], label] - losses[rule, label]) * sample.weights[row]
            covered += lean * (failed[place] == COVERED)
        if n_moves >= _MOST_MOVES and rules.lengths[rule] <= max_length:
            break
        if not _move(rules, rule, sample, n_near, covered, goal, max_length, work):
            break
        n_moves, spent = n_moves + 1, spent + effort(n_near, 2, sample.n_bins.size) * (1 + rules.lengths[rule])
        if spent > EFFORT_A_SLICE:
            return n_moves
    for slot in range(rules.lengths[rule]):
        covered -= goal.test_price + goal.level_price * rules.extra_levels[rule, slot]
    for place in range(n_near if covered > 0 else 0):
        if failed[place] == COVERED:
            state.gone[near[place]], fired[near[place]] = GONE, rule
    return _SETTLED


@inline
def _move(
    rules: RuleDraft, rule: int, sample: Sample, n_near: int, covered: float, goal: Goal, max_length: int, work: Work
) -> bool:
    """Make the best change to one condition, if any pays. The rule saves ``covered`` as it is."""
    near, failed, asked, length = work.spare[0], work.spare[1], work.spare[2], int(rules.lengths[rule])
    best_gain, best_slot, best_column, best_extra = 1e-6 if length <= max_length else -np.inf, -1, -1, 0
    for slot in range(length + 1):  # The last stands for a new condition.
        saved, wanted, n_asked = 0.0, 0.0, 0
        for place in range(n_near):
            lean = work.leans[place] * ((failed[place] == COVERED) | (failed[place] == slot))
            saved, wanted, n_asked = saved + lean, wanted + max(lean, 0.0), ask(near[place], lean, n_asked, asked, work)
        price = goal.test_price + goal.level_price * rules.extra_levels[rule, slot] if slot < length else 0.0
        if slot < length and saved - covered + price > best_gain:
            best_gain, best_slot, best_column = saved - covered + price, slot, -1
        ceiling = wanted - covered + price - goal.test_price
        if ceiling > best_gain and slot < max_length and length <= max_length:
            column, regret, extra = retest(sample, asked[:n_asked], goal.level_price, work, work.sides[0])
            if ceiling - regret > best_gain:
                best_gain, best_slot, best_column, best_extra = ceiling - regret, slot, column, extra
                _copy(work.sides[0], work.sides[1])
    if best_slot < 0:
        return False
    source = work.sides[1]
    rules.lengths[rule] = max(length, best_slot + 1) - (best_column < 0)
    if best_column < 0:  # Dropped: the last condition takes its place.
        best_column, best_extra = rules.columns[rule, length - 1], rules.extra_levels[rule, length - 1]
        source = rules.passes[rule, length - 1]
    rules.columns[rule, best_slot], rules.extra_levels[rule, best_slot] = best_column, best_extra
    _copy(source, rules.passes[rule, best_slot])
    return True


@inline
def _copy(source: Bytes, target: Bytes) -> None:
    for code in range(256):
        target[code] = source[code]
