"""From rules on bins to rules on the table's own values."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rulewood.learn.one_page.problem import Problem
from rulewood.learn.one_page.rule_draft import RuleDraft
from rulewood.learn.one_page.rule_matching import COVERED, GONE, first_matches, matches_of, near_misses, new_marks
from rulewood.learn.one_page.rule_search import Counted
from rulewood.learn.one_page.thresholds import real_threshold
from rulewood.learn.rules.finish import shortened
from rulewood.models.condition import Condition, merged
from rulewood.models.ruleset import Rule, RuleSet
from rulewood.runtime.arrays import Bytes, Floats, Ints
from rulewood.runtime.threads import checkpoint


def _without_idle_conditions(rules: RuleDraft, rule: int, codes: Bytes, gone: Bytes, room: Ints) -> Ints:
    """``near_misses``, after dropping the conditions that keep out no real row: only blends needed them."""
    while True:
        n_near = near_misses(rules, rule, codes, gone, new_marks(len(gone)), *room)
        kept_out = np.bincount(room[1, :n_near] - COVERED, minlength=rules.lengths[rule] + 1)[1:]
        if len(kept_out) == 1 or kept_out.all():
            return room[:, :n_near]
        rules.drop(rule, int(kept_out.argmin()))


class RuleWriter:
    def __init__(self, problem: Problem, n_jobs: int | None) -> None:
        self.problem, self.data, self.n_jobs = problem, problem.data, n_jobs
        self.has_gaps = problem.table.codes.min(axis=1) == 0

    def rule_set(self, state: Counted, *, exact: bool) -> RuleSet:
        """Thresholds are the bins' limits, or if ``exact`` are set on the real rows. Unused rules go."""
        data, rules = self.data, state.rules
        if exact:
            conjunctions = self._fitted_to_rows(state)
        else:
            conjunctions = [
                merged(self._condition(rules.columns[rule, slot], rules.passes[rule, slot]) for slot in range(length))
                for rule, length in enumerate(rules.lengths[:-1].tolist())
            ]
        overall = data.class_totals / data.class_totals.sum()
        whole = RuleSet((*conjunctions, ()), self.problem.shrunk(state.counts, overall), state.counts)
        counts = whole.tally(data.values, data.y, data.weights, data.n_classes, self.n_jobs)
        kept = np.flatnonzero(counts.any(axis=1))
        shares = self.problem.calibrated(counts, whole.probabilities)[kept] if len(kept) > 1 else overall[None]
        return RuleSet((*(whole.rules[rule] for rule in kept[:-1]), ()), shortened(shares), counts[kept])

    def _fitted_to_rows(self, state: Counted) -> list[Rule]:
        problem, data, rules, conjunctions = self.problem, self.data, state.rules.copy(), []
        codes, losses = problem.table.codes[problem.columns], state.losses
        matches, gone = matches_of(rules, codes), np.zeros(data.n_rows, dtype=np.uint8)
        room = np.empty((2, data.n_rows), dtype=np.int32)

        def savings(rule: int, rows: Ints) -> Floats:
            fallback, labels = first_matches(matches, rows, rule + 1), data.y[rows]
            return losses[fallback, labels] - losses[rule, labels]

        for rule in range(rules.n_rules - 1):
            checkpoint()
            near, failed = _without_idle_conditions(rules, rule, codes, gone, room)
            conditions, is_covered = [], failed == COVERED
            for slot in range(rules.lengths[rule]):
                decided, test = (
                    near[is_covered | (failed == slot)],
                    (rules.columns[rule, slot], rules.passes[rule, slot]),
                )
                conditions.append(self._fitted_condition(*test, decided, partial(savings, rule)))
            conjunctions.append(merged(conditions))
            gone[near[is_covered]] = GONE
        return conjunctions

    def _fitted_condition(self, place: int, passes: Bytes, rows: Ints, savings: Callable[[Ints], Floats]) -> Condition:
        """``rows`` are those that this condition alone decides. It mentions a gap only if one of them has it."""
        column = self.problem.columns[place]
        codes = self.problem.table.codes[column].take(rows)
        rows, passes = rows[codes > 0], passes.copy()
        passes[0] &= len(rows) < len(codes)
        codes = codes[codes > 0]
        is_high, threshold = passes.take(codes) != passes[1], None
        if not self.problem.table.bins.is_category[column] and 0 < np.count_nonzero(is_high) < len(rows):
            sign = -1 if passes[1] else 1
            cells = self.data.values[column].take(rows)
            threshold = real_threshold(
                cells, codes, is_high, lambda near: (sign * savings(rows[near]), self.problem.weights_of(rows[near]))
            )
        return self._condition(place, passes, threshold)

    def _condition(self, place: int, passes: Bytes, threshold: float | None = None) -> Condition:
        column, bins = int(self.problem.columns[place]), self.problem.table.bins
        known, limits = passes[1 : bins.n_bins[column]] > 0, bins.limits[column, 1 : bins.n_bins[column]]
        or_missing = bool(passes[0] and self.has_gaps[column])
        if bins.is_category[column]:
            # A level without a bin must go where a gap goes; so must an unseen one.
            levels = tuple(limits[known != or_missing].astype(np.int64).tolist())
            return Condition(column, levels=levels, negated=or_missing, or_missing=or_missing)
        if threshold is None:
            threshold = float(limits[np.count_nonzero(known == known[0]) - 1])
        above, at_most = (None, threshold) if known[0] else (threshold, None)
        return Condition(column, above, at_most, or_missing=or_missing)
