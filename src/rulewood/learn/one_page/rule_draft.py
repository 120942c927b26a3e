"""A rule list under construction, and the kernels that match and revise its rules."""

from typing import NamedTuple

import numpy as np

from rulewood.learn.one_page.draft import Goal, ask_about, retest
from rulewood.learn.one_page.sample import Sample
from rulewood.learn.one_page.splitting import Work
from rulewood.runtime.arrays import Bytes, Flags, Floats, Ints, Longs
from rulewood.runtime.kernel import inline, kernel

COVERED = -1
_MOST_MOVES = 8
_BLOCK = 512
_FAILURE = 256  # What a failed condition adds to a row's mark, besides its own number.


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
        return RuleDraft(self.lengths[rules], self.columns[rules], self.extra_levels[rules], self.passes[rules])

    def append(self, rule: int, column: int, extra_levels: int, passes: Bytes) -> None:
        slot = self.lengths[rule]
        self.columns[rule, slot], self.extra_levels[rule, slot], self.passes[rule, slot] = column, extra_levels, passes
        self.lengths[rule] += 1

    def drop(self, rule: int, slot: int) -> None:
        self.lengths[rule] -= 1
        for array in self[1:]:
            array[rule, slot] = array[rule, self.lengths[rule]]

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
    length, columns, passes = rules.lengths[rule], rules.columns[rule], rules.passes[rule]
    n_near = 0
    for start in range(0, rows.size, _BLOCK):
        block, marks, kept = rows[start : start + _BLOCK], failed[n_near:], near[n_near:]
        size = block.size
        for place in range(size):
            kept[place], marks[place] = block[place], 0
        for slot in range(length):
            column, table, mark = columns[slot], passes[slot], _FAILURE + slot + 1
            for place in range(size):
                marks[place] += mark * (1 - table[cells[kept[place], column]])
            if 1 < slot < length - 1:
                size = _close_up(kept, marks, size)
        size = _close_up(kept, marks, size)
        for place in range(size):
            marks[place] = marks[place] % _FAILURE - 1
        n_near += size
    return n_near


@inline
def _close_up(rows: Ints, marks: Ints, size: int) -> int:
    n_kept = 0
    for place in range(size):
        row, mark = rows[place], marks[place]
        rows[n_kept], marks[n_kept] = row, mark
        n_kept += mark < 2 * _FAILURE
    return n_kept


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
    near, failed, asked, leans = work.spare[0], work.spare[1], work.spare[2], work.leans
    n_near, worth = 0, 0.0
    for move in range(_MOST_MOVES + rules.columns.shape[1] + 1):
        n_near, length = near_misses(rules, rule, sample.cells, rows, near, failed), int(rules.lengths[rule])
        best_gain, best_slot, best_column, best_extra = 1e-6 if length <= max_length else -np.inf, -1, -1, 0
        covered = 0.0
        for place in range(n_near):
            row = near[place]
            leans[place] = (losses[fallback[row], sample.y[row]] - losses[rule, sample.y[row]]) * sample.weights[row]
            covered += leans[place] * (failed[place] == COVERED)
        worth = covered
        for slot in range(length + 1):  # The last stands for a new condition.
            missed, wanted = 0.0, 0.0
            for place in range(n_near):
                work.amounts[place] = lean = leans[place] * ((failed[place] == COVERED) | (failed[place] == slot))
                missed, wanted = missed + lean * (failed[place] == slot), wanted + max(lean, 0.0)
            price = goal.test_price + goal.level_price * rules.extra_levels[rule, slot] if slot < length else 0.0
            worth -= price
            if slot < length and missed + price > best_gain:
                best_gain, best_slot, best_column = missed + price, slot, -1
            ceiling = wanted - covered + price - goal.test_price
            if ceiling > best_gain and slot < max_length and length <= max_length:
                n_asked = ask_about(near[:n_near], asked, work)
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
    n_gone, place = 0, 0
    for entry in range(near.size + 1):
        if entry == near.size or failed[entry] == COVERED:
            target = near[entry] if entry < near.size else -1
            while place < rows.size and rows[place] != target:
                rows[place - n_gone] = rows[place]
                place += 1
            n_gone, place = n_gone + 1, place + 1
    return rows.size + 1 - n_gone
