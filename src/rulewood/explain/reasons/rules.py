"""A rule set's reasons: the rule that fired, or the strongest of those that voted."""

from functools import cache

import numpy as np

from rulewood.explain.reasons.sentences import (
    KNOWN,
    Rows,
    Texts,
    because,
    cell_text,
    gap_notes,
    once_each,
    outcome_texts,
    passed_text,
)
from rulewood.models.condition import merged
from rulewood.models.model import Model
from rulewood.models.ruleset import RuleSet
from rulewood.runtime.arrays import Flags, Floats, Longs
from rulewood.runtime.hashing import row_keys

_MOST_FOR, _MOST_AGAINST = 3, 2
_NO_RULE = -1


class RuleReasons:
    def __init__(self, model: Model, shape: RuleSet) -> None:
        self.model, self.shape = model, shape
        self._tests = cache(self._tests_of)
        self.first_use = np.full(len(model.schema.columns), shape.n_rules)
        for position in reversed(range(shape.n_rules)):
            self.first_use[[condition.column for condition in shape.rules[position]]] = position

    def __call__(self, rows: Rows, n_jobs: int | None) -> Texts:
        shape = self.shape
        if shape.votes is not None:
            return self._vote_texts(shape.votes, rows, n_jobs) + gap_notes(self.model.schema, rows.gaps)
        rules = shape.first_fired(rows.values, n_jobs).astype(np.int64)
        gaps = rows.gaps * (self.first_use[:, None] < rules)  # Those that may have kept an earlier rule from firing.
        return self._rule_texts(rules, rows, "") + "." + gap_notes(self.model.schema, gaps)

    def _vote_texts(self, votes: Floats, rows: Rows, n_jobs: int | None) -> Texts:
        shape = self.shape
        order = np.argsort(-votes, kind="stable")
        fired = np.ascontiguousarray(shape.fired(rows.values, n_jobs)[order].T)
        agrees = self.model.decide(shape.probabilities)[order] == self.model.decide(rows.outputs)[:, None]
        backing, against = fired & agrees, fired & ~agrees
        texts = np.where(backing.any(axis=1), "", " on balance").astype(object)
        for place in range(_MOST_FOR):
            texts += self._rule_texts(_take_first(backing, order), rows, ", and" if place else "")
        classes = np.append(" for " + outcome_texts(self.model, shape.probabilities), "")
        for place in range(_MOST_AGAINST):
            rules = _take_first(against, order)
            leads = np.where(rules == _NO_RULE, "", "; and" if place else ". Against: a vote").astype(object)
            texts += leads + classes[rules] + self._rule_texts(rules, rows, "")
        n_more = (backing | against).sum(axis=1)
        return texts + once_each(lambda count: f". More rules that match: {count:,}." if count else ".", n_more)

    def _rule_texts(self, rules: Longs, rows: Rows, lead: str) -> Texts:
        """One rule for each row, as that row passed it."""
        columns, n_rules = self.model.schema.columns, self.shape.n_rules

        def write(rule: int, row: int) -> str:
            if rule == _NO_RULE:
                return ""
            if rule == n_rules - 1:
                return f"{lead}{because(['no other rule matches'] if rule else [])} (the default rule)"
            values, gaps = rows.values[:, row], rows.gaps[:, row]
            tests = (
                text if text and gaps[at] == KNOWN else cell_text(columns[at], float(values[at]), gaps[at])
                for at, text in self._tests(rule)
            )
            return f"{lead}{because(tests)} (rule {rule + 1})"

        return once_each(write, rules, np.arange(len(rules)), keys=row_keys(self._marks(rules, rows), len(rules)))

    def _marks(self, rules: Longs, rows: Rows) -> list[Longs | Floats]:
        """All that the text of each row's rule depends on."""
        present, place = np.unique(rules, return_inverse=True)
        tests = [self._tests(rule) for rule in present.tolist()]
        marks: list[Longs | Floats] = [rules]
        for slot in range(max(map(len, tests))):
            column, text = zip(*(own[min(slot, len(own) - 1)] if own else (0, "") for own in tests), strict=True)
            cells = np.array(column)[place], np.arange(len(rules))
            marks.append(rows.gaps[cells])
            if None in text:
                marks.append(np.where(np.array([own is None for own in text])[place], rows.values[cells], 0))
        return marks

    def _tests_of(self, rule: int) -> list[tuple[int, str | None]]:
        return [(test.column, passed_text(test, self.model.schema)) for test in merged(self.shape.rules[rule])]


def _take_first(flags: Flags, order: Longs) -> Longs:
    """Clear each row's first flag, and return its rule."""
    rows, first = np.arange(len(flags)), flags.argmax(axis=1)
    rules = np.where(flags[rows, first], order[first], _NO_RULE)
    flags[rows, first] = False
    return rules
