"""Sequential covering: find a rule, set aside the rows that it covers, and go on with the rest."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rulewood.learn.rules.row_sets import RowSets, n_rows_in
from rulewood.models.ruleset import Rule
from rulewood.runtime import progress
from rulewood.runtime.arrays import Words
from rulewood.runtime.threads import checkpoint


class Found(NamedTuple):
    rule: Rule
    rows: Words
    """The rows that it covers: at least those of them that were still waiting when it was found."""


def cover(waiting: Words, find: Callable[[Words], Found | None], most: int | None = None) -> list[Found]:
    """Call ``find`` with the rows still waiting, until it gives up, no row is left or there are ``most`` rules."""
    found: list[Found] = []
    with progress.task("Covering rows with rules", n_rows_in(waiting)) as advance:
        while waiting.any() and (most is None or len(found) < most):
            checkpoint()
            step = find(waiting)
            if step is None or not step.rule or not (n_covered := n_rows_in(step.rows & waiting)):
                break
            found.append(step)
            waiting = waiting & ~step.rows
            advance(n_covered)
    return found


def trimmed(sets: RowSets, rules: Sequence[Rule], max_rules: int | None) -> list[Rule]:
    """Drop the rules that a first-match list misses least, until it has ``max_rules`` with its default."""
    if max_rules is None or len(rules) < max_rules:
        return list(rules)
    kept = np.arange(len(rules))
    covers = np.array([*map(sets.matching, rules), sets.everything])
    labels = np.array([sets.class_totals(rows).argmax() for rows in _unclaimed(covers)])
    while (excess := len(kept) - max_rules + 1) > 0:
        checkpoint()
        first = _unclaimed(covers)
        labels[-1] = sets.class_totals(first[-1]).argmax() if first[-1].any() else labels[-1]
        right_next = np.bitwise_or.reduce(_unclaimed(covers ^ first) & sets.classes[labels])
        losses = [
            sets.weigh(rows, sets.classes[label])[0] - sets.weigh(rows, right_next)[0]
            for rows, label in zip(first[:-1], labels[:-1], strict=True)
        ]
        dropped = np.lexsort((-kept, np.array(losses)))[: max(1, excess // 16)]
        kept, covers, labels = (np.delete(array, dropped, axis=0) for array in (kept, covers, labels))
    return [rules[position] for position in kept.tolist()]


def _unclaimed(covers: Words) -> Words:
    """Each set, less the rows of those before it."""
    rest = covers.copy()
    rest[1:] &= ~np.bitwise_or.accumulate(covers[:-1])
    return rest
