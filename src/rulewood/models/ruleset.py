"""IF-THEN rules: a list in which the first match decides, or a set in which all matches vote."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from rulewood.models import matching
from rulewood.models.condition import Condition
from rulewood.models.matching import BLOCK
from rulewood.models.shape import Shape, are_distributions, require
from rulewood.runtime.arrays import Bytes, Flags, Floats, Ints
from rulewood.runtime.limits import MAX_MODEL_BYTES
from rulewood.runtime.threads import parallel_ranges
from rulewood.table.schema import Schema

Rule: TypeAlias = tuple[Condition, ...]
"""A row matches a rule if it passes all of its conditions."""


@dataclass(frozen=True, eq=False)
class RuleSet(Shape):
    """Matching is crisp: a missing value or an unseen level passes a condition only if that says ``or_missing``.

    - Without ``votes``, the first rule that a row matches fires, and the output is that rule's probabilities.
    - With ``votes``, every rule that it matches fires, and the output is
      ``sum(vote * probabilities) / sum(vote)`` over those rules.

    The last rule is the default. It has no conditions, and in both cases fires only where no other rule does.
    A rule's class is not stored: it is ``Model.decide`` of its probabilities, so it follows the costs.
    """

    rules: tuple[Rule, ...]
    """Only the last is empty. A column may occur twice in a rule, though the learners merge its conditions."""
    probabilities: Floats
    """Shape (n_rules, n_classes)."""
    counts: Floats
    """Shape (n_rules, n_classes): the training weight for which each rule fired. Scoring never reads it."""
    votes: Floats | None = None
    """Shape (n_rules,), all above zero. The default rule fires alone, so its own changes nothing."""

    @property
    def n_rules(self) -> int:
        return len(self.rules)

    @property
    def n_conditions(self) -> int:
        """Each bound counts, so that ``1 < x <= 2`` is two conditions, as it is in other tools."""
        return sum(map(rule_length, self.rules))

    def first_fired(self, values: Floats, n_jobs: int | None = None) -> Ints:
        """For each row, the first rule that fires: without ``votes``, the only one."""
        tests, first = self._tests, np.zeros(values.shape[1], dtype=np.int32)

        def find(start: int, stop: int) -> None:
            matching.find_first(tests, values, start, stop, np.empty(BLOCK, np.uint8), np.empty(BLOCK, np.uint8), first)

        parallel_ranges(find, len(first), max(BLOCK, 4_000_000 // (len(tests.column) + 8)), n_jobs)
        return first

    def fired(self, values: Floats, n_jobs: int | None = None) -> Flags:
        """Shape (n_rules, n_rows): whether each rule fires for each row. At least one always does."""
        if self.votes is None:
            return np.arange(self.n_rules)[:, None] == self.first_fired(values, n_jobs)
        fired = np.empty((self.n_rules, values.shape[1]), dtype=np.bool_)
        self._each_stretch(values, lambda rows, flags: np.copyto(fired[:, rows], flags.view(np.bool_)), n_jobs)
        return fired

    def outputs(self, values: Floats, n_jobs: int | None = None) -> Floats:
        if self.votes is None:
            return self.probabilities.take(self.first_fired(values, n_jobs), axis=0)
        votes = np.append(self.votes[:-1], 1.0)  # The default's own must not even change the rounding.
        outputs = np.zeros((values.shape[1], self.probabilities.shape[1]))

        def vote(rows: slice, flags: Bytes) -> None:
            matching.average_votes(flags, votes, self.probabilities, np.zeros(flags.shape[1]), outputs[rows])

        self._each_stretch(values, vote, n_jobs)
        return outputs

    def tally(self, values: Floats, labels: Ints, weights: Floats, n_labels: int, n_jobs: int | None = None) -> Floats:
        """Shape (n_rules, n_labels): the weight of each label among the rows for which each rule fires."""
        counts = np.zeros(self.n_rules * n_labels)
        if self.votes is None:
            counts += np.bincount(self.first_fired(values, n_jobs) * np.int64(n_labels) + labels, weights, counts.size)
        else:

            def add(rows: slice, flags: Bytes) -> None:
                rule, row = np.divmod(np.flatnonzero(flags.view(np.bool_)), flags.shape[1])
                np.add.at(counts, rule * n_labels + labels[rows][row], weights[rows][row])

            self._each_stretch(values, add, 1)  # One thread, so that the sums are made in one order.
        return counts.reshape(self.n_rules, n_labels)

    def _each_stretch(self, values: Floats, use: Callable[[slice, Bytes], object], n_jobs: int | None) -> None:
        """Call ``use`` with stretches of rows, and which rules fire for them when all matches vote."""
        tests = self._tests

        def find(start: int, stop: int) -> None:
            flags = np.empty((self.n_rules, stop - start), dtype=np.uint8)
            matching.find_all(tests, values, start, stop, np.empty(BLOCK, np.uint8), flags)
            use(slice(start, stop), flags)

        parallel_ranges(find, values.shape[1], max(BLOCK, 500_000 // (self.n_rules + 8)), n_jobs)

    @cached_property
    def _tests(self) -> matching.Tests:
        return matching.lay_out(self.rules)

    def used_columns(self) -> Ints:
        return np.unique(self._tests.column).astype(np.int32)

    def size(self) -> tuple[int, str]:
        return self.n_conditions, "conditions"

    def validate(self, schema: Schema) -> None:
        require(schema.classes, "rules without classes")
        require(self.rules and not self.rules[-1] and all(self.rules[:-1]), "no default rule, or more than one")
        conditions = [condition for rule in self.rules for condition in rule]
        for condition in conditions:
            condition.validate(schema)
            require(all(low < high for low, high in pairwise(condition.levels or ())), "levels out of order")
            require(condition.levels is not None or not condition.negated, "a negated bound")
        require(sum(map(matching.table_size, conditions)) <= MAX_MODEL_BYTES // 8, "level sets over the size limit")
        shape = (self.n_rules, len(schema.classes))
        require(self.probabilities.shape == self.counts.shape == shape, "rule arrays of the wrong shape")
        require(are_distributions(self.probabilities), "probabilities that do not add up to 1")
        require(np.all(np.isfinite(self.counts) & (self.counts >= 0)), "a bad class count")
        if self.votes is not None:
            require(self.votes.shape == shape[:1], "votes of the wrong shape")
            require(np.all((self.votes >= LEAST_VOTE) & (self.votes <= 1 / LEAST_VOTE)), "a bad vote")


LEAST_VOTE = 1e-30


def rule_length(rule: Rule) -> int:
    return sum(1 + (condition.above is not None and condition.at_most is not None) for condition in rule)
