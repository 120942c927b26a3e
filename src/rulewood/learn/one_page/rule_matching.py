"""Which rows pass a draft's rules. Bins are laid out by column here, so that a condition tests many rows at once."""

import numpy as np

from rulewood.learn.one_page.rule_draft import RuleDraft
from rulewood.runtime.arrays import Bytes, Ints
from rulewood.runtime.instructions import keep_apart, lowest_bit, take_flags
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import checkpoint

COVERED = -1
GONE = 2
"""The mark of a row that an earlier rule took. It counts as failing two conditions."""
_CELLS_A_SLICE = 200_000_000


def new_marks(n_rows: int) -> Bytes:
    """Room for a mark beside each row, in whole blocks of 64."""
    return np.zeros(n_rows + 63, dtype=np.uint8)


def matches_of(rules: RuleDraft, codes: Bytes) -> Bytes:
    """Bit ``rule % 8`` of ``matches[rule // 8, row]`` says whether the row passes the rule."""
    n_rows = codes.shape[1]
    matches, marks = np.zeros((rules.n_rules // 8 + 1, n_rows), dtype=np.uint8), new_marks(n_rows)
    step = 1 + _CELLS_A_SLICE // n_rows
    for start in range(0, rules.n_rules, step):
        checkpoint()
        _fill_matches(rules, codes, start, min(start + step, rules.n_rules), marks, matches)
    return matches


@kernel
def _fill_matches(rules: RuleDraft, codes: Bytes, start: int, stop: int, marks: Bytes, matches: Bytes) -> None:
    for rule in range(start, stop):
        _mark_failures(rules, rule, codes, marks)
        plane, bit = matches[rule >> 3], np.uint8(1 << (rule & 7))
        for row in range(plane.size):
            plane[row], marks[row] = plane[row] | (np.uint8(0) if marks[row] else bit), 0


@kernel
def _mark_failures(rules: RuleDraft, rule: int, codes: Bytes, marks: Bytes) -> None:
    """Add 1 to a row's mark for each condition that it fails, in one pass for each run of bins that fail."""
    keep_apart()
    for slot in range(rules.lengths[rule]):
        cells, passes, start = codes[rules.columns[rule, slot]], rules.passes[rule, slot], 0
        for code in range(257):
            if code == 256 or passes[code]:
                low, span = np.uint8(start), np.uint8(code - 1 - start)
                for row in range(cells.size if start < code else 0):
                    marks[row] += np.uint8(cells[row] - low) <= span
                start = code + 1


@inline
def first_match(matches: Bytes, row: int, start: int) -> int:
    """The first rule from ``start`` on that a row passes. There must be one."""
    plane, bits = start >> 3, matches[start >> 3, row] >> (start & 7) << (start & 7)
    while not bits:
        plane += 1
        bits = matches[plane, row]
    return 8 * plane + lowest_bit(bits)


def first_matches(matches: Bytes, rows: Ints, starts: Ints | int) -> Ints:
    """``first_match`` for many rows."""
    rules = np.empty_like(rows)
    rules[:] = starts
    _advance(matches, rows, rules)
    return rules


@kernel
def _advance(matches: Bytes, rows: Ints, rules: Ints) -> None:
    for place in range(rows.size):
        rules[place] = first_match(matches, rows[place], int(rules[place]))


@kernel
def near_misses(rules: RuleDraft, rule: int, codes: Bytes, gone: Bytes, marks: Bytes, near: Ints, failed: Ints) -> int:
    """List and count the rows not gone that fail at most one of the rule's conditions, with that one or ``COVERED``."""
    keep_apart()
    for row in range(gone.size):
        marks[row] = gone[row]
    _mark_failures(rules, rule, codes, marks)
    for row in range(gone.size):
        marks[row] = marks[row] < GONE
    n_near = 0
    for start in range(0, gone.size, 64):
        flags = take_flags(marks, start)
        while flags:
            near[n_near], failed[n_near] = start + lowest_bit(flags), COVERED
            n_near, flags = n_near + 1, flags & (flags - 1)
    for slot in range(rules.lengths[rule]):
        cells, passes = codes[rules.columns[rule, slot]], rules.passes[rule, slot]
        for place in range(n_near):
            failed[place] += (slot + 1) * (1 - passes[cells[near[place]]])
    return n_near
