"""A rule list under construction, and the kernels that match and revise its rules."""

from typing import NamedTuple

import numpy as np

from rulewood.learn.one_page.draft import Goal, retest
from rulewood.learn.one_page.sample import Sample
from rulewood.learn.one_page.splitting import Work
from rulewood.runtime.arrays import Bytes, Flags, Floats, Ints, Longs
from rulewood.runtime.kernel import inline, kernel

COVERED = -1
_MOST_MOVES = 8


class RuleDraft(NamedTuple):
    """The first rule that a row passes decides. The last has no conditions."""

    lengths: Ints
    columns: Ints
    """Shape (n_rules, room for conditions), as is ``extra_levels``."""
    extra_levels: Ints
    passes: Bytes
    """For each condition, 1 for the bins that pass it."""

    @classmethod
    def empty(cls, n_rules: int, room: int) -> "RuleDraft":
        columns = np.zeros((n_rules, room), dtype=np.int32)
        return cls(np.zeros(n_rules, np.int32), columns, columns.copy(), np.zeros((n_rules, room, 256), np.uint8))

    @classmethod
    def joined(cls, parts: list["RuleDraft"]) -> "RuleDraft":
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    @property
    def n_rules(self) -> int:
        return len(self.lengths)

    @property
    def n_conditions(self) -> int:
        return int(self.lengths.sum())

    def only(self, rules: Flags | Longs) -> "RuleDraft":
        return RuleDraft(*(array[rules] for array in self))

    def append(self, rule: int, column: int, extra_levels: int, passes: Bytes) -> None:
        slot = self.lengths[rule]
        self.columns[rule, slot], self.extra_levels[rule, slot], self.passes[rule, slot] = column, extra_levels, passes
        self.lengths[rule] += 1

    def prices(self, goal: Goal) -> Floats:
        used = np.arange(self.columns.shape[1]) < self.lengths[:, None]
        return goal.test_price * self.lengths + goal.level_price * (self.extra_levels * used).sum(axis=1)


@kernel
def advance(rules: RuleDraft, cells: Bytes, rows: Ints, rule: int, matches: Ints) -> None:
    """Make each row's entry in ``matches`` the first rule after ``rule`` that it passes, unless it is after already."""
    lengths, columns, passes = rules.lengths, rules.columns, rules.passes
    for row in rows:
        if matches[row] <= rule:
            later, slot = rule + 1, 0
            while slot < lengths[later]:
                if passes[later, slot, cells[row, columns[later, slot]]]:
                    slot += 1
                else:
                    later, slot = later + 1, 0
            matches[row] = later


@kernel
def near_misses(rules: RuleDraft, rule: int, cells: Bytes, rows: Ints, near: Ints, failed: Ints) -> int:
    """List and count the rows that fail at most one of the rule's conditions, with that one or ``COVERED``."""
    n_near = rows.size
    for place in range(n_near):
        near[place], failed[place] = rows[place], COVERED
    for slot in range(rules.lengths[rule]):
        column, passes, n_kept = rules.columns[rule, slot], rules.passes[rule, slot], 0
        for place in range(n_near):
            row, before = near[place], failed[place]
            passed = passes[cells[row, column]]
            near[n_kept], failed[n_kept] = row, before if passed else slot
            n_kept += (passed > 0) | (before == COVERED)
        n_near = n_kept
    return n_near


@kernel
def revise(
    rules: RuleDraft,
    rule: int,
    sample: Sample,
    rows: Ints,
    fallback: Ints,
    losses: Floats,
    columns: Ints,
    goal: Goal,
    max_length: int,
    work: Work,
    side: Bytes,
) -> tuple[float, int]:
    """Drop, replace or add conditions while that pays. A row that the rule misses goes to its ``fallback`` rule.

    Returns what the rule then saves, less its price. If that is above zero, the rows that it misses move to the front
    of ``rows``. The second result counts the rows that go on to the next rule.
    """
    near, failed, asked = work.spare[0], work.spare[1], work.spare[2]
    n_near, worth = 0, 0.0
    for move in range(_MOST_MOVES + rules.columns.shape[1] + 1):
        n_near, length = near_misses(rules, rule, sample.cells, rows, near, failed), int(rules.lengths[rule])
        best_gain, best_slot, best_column, best_extra = 1e-6 if length <= max_length else -np.inf, -1, -1, 0
        for slot in range(length + 1):  # The last stands for a new condition.
            n_asked, covered, missed, wanted = 0, 0.0, 0.0, 0.0
            for place in range(n_near):
                if failed[place] == COVERED or failed[place] == slot:
                    row = near[place]
                    lean = (losses[fallback[row], sample.y[row]] - losses[rule, sample.y[row]]) * sample.weights[row]
                    asked[n_asked], work.labels[n_asked], work.amounts[n_asked] = row, lean > 0, abs(lean)
                    n_asked += abs(lean) > 1e-12
                    covered += lean * (failed[place] == COVERED)
                    missed += lean * (failed[place] == slot)
                    wanted += max(lean, 0.0)
            price = goal.test_price + goal.level_price * rules.extra_levels[rule, slot] if slot < length else 0.0
            worth = (worth if slot else covered) - price
            if slot < length and missed + price > best_gain:
                best_gain, best_slot, best_column = missed + price, slot, -1
            ceiling = wanted - covered + price - goal.test_price
            if ceiling > best_gain and slot < max_length and length <= max_length:
                column, regret, extra = retest(sample, asked[:n_asked], columns, goal.level_price, work, side[0])
                if ceiling - regret > best_gain:
                    best_gain, best_slot, best_column, best_extra = ceiling - regret, slot, column, extra
                    _copy(side[0], side[1])
        if best_slot < 0 or (move >= _MOST_MOVES and length <= max_length):
            break
        source = side[1]
        rules.lengths[rule] = max(length, best_slot + 1) - (best_column < 0)
        if best_column < 0:  # Dropped: the last condition takes its place.
            best_column, best_extra = rules.columns[rule, length - 1], rules.extra_levels[rule, length - 1]
            source = rules.passes[rule, length - 1]
        rules.columns[rule, best_slot], rules.extra_levels[rule, best_slot] = best_column, best_extra
        _copy(source, rules.passes[rule, best_slot])
    return worth, remove_covered(rows, near[:n_near], failed) if worth > 0 else rows.size


@inline
def _copy(source: Bytes, target: Bytes) -> None:
    for code in range(256):
        target[code] = source[code]


@kernel
def remove_covered(rows: Ints, near: Ints, failed: Ints) -> int:
    """Close up ``rows`` over those that ``near_misses`` found covered, and count the rest."""
    n_kept, place = 0, 0
    for row in rows:
        is_near = place < near.size and near[place] == row
        rows[n_kept] = row
        n_kept += not (is_near and failed[place] == COVERED)
        place += is_near
    return n_kept
