"""RIPPER: W. Cohen, "Fast effective rule induction", 1995."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rulewood.learn.result import Learned
from rulewood.learn.rules import description_length as dl
from rulewood.learn.rules.covering import Found, cover, trimmed
from rulewood.learn.rules.finish import counted_rules, with_importances
from rulewood.learn.rules.foil import grow
from rulewood.learn.rules.histogram import Buckets, Histogram, make_buckets
from rulewood.learn.rules.row_sets import RowSets, draw
from rulewood.models.ruleset import Rule
from rulewood.runtime import progress
from rulewood.runtime.arrays import Floats, Words
from rulewood.runtime.threads import checkpoint
from rulewood.table.dataset import Dataset
from rulewood.table.sorting import NEW_VALUE

_MOST_SURPLUS_BITS = 64


class RipperSettings(NamedTuple):
    n_folds: int = 3
    min_positive: float = 2
    n_passes: int = 2
    prune: bool = True
    max_rules: int | None = None
    max_conditions: int | None = None
    seed: int = 0


def learn_ripper(
    data: Dataset, settings: RipperSettings, n_jobs: int | None, class_rules: "Callable[..., ClassRules] | None" = None
) -> Learned:
    """Classes go rarest first, and the commonest is left to the default rule. ``class_rules`` may watch the work."""
    sets, buckets = RowSets(data), ripper_buckets(data, n_jobs)
    rng, n_possible = np.random.default_rng(settings.seed), _possible_conditions(data, n_jobs)
    labels = [label for label in np.argsort(data.class_totals, kind="stable") if data.class_totals[label]]
    rules: list[Rule] = []
    waiting = sets.everything
    with progress.task("Learning rules", (len(labels) - 1) * (1 + settings.n_passes)) as advance:
        for place, label in enumerate(labels[:-1]):
            share = data.class_totals[label] / data.class_totals[labels[place:]].sum()
            learner = (class_rules or ClassRules)(sets, buckets, label, waiting, share, n_possible, settings, rng)
            found = learner.extended([])
            advance(1)
            for _ in range(settings.n_passes if settings.prune else 0):
                found = learner.without_useless(learner.extended(learner.revised(found)))
                advance(1)
            rules += [step.rule for step in found]
            waiting = _uncovered(waiting, found)
    return with_importances(counted_rules(data, trimmed(sets, rules, settings.max_rules), n_jobs), data)


def ripper_buckets(data: Dataset, n_jobs: int | None) -> Buckets:
    """The number of stretches changes only the speed: it balances scanning them against opening them."""
    return make_buckets(data, min(256, 4 + math.isqrt(data.n_rows) // 2), n_jobs)


def _possible_conditions(data: Dataset, n_jobs: int | None) -> float:
    order = data.sorted_columns(n_jobs).order
    n_values = len(order) + np.count_nonzero(order >= NEW_VALUE)
    return float(data.schema.n_levels[data.usable_columns].sum() + 2 * n_values)


def _uncovered(rows: Words, found: list[Found]) -> Words:
    for step in found:
        rows = rows & ~step.rows
    return rows


class ClassRules:
    """Learns the rules for one class from the rows that earlier classes left."""

    def __init__(
        self,
        sets: RowSets,
        buckets: Buckets,
        label: int,
        rows: Words,
        false_share: float,
        n_possible: float,
        settings: RipperSettings,
        rng: np.random.Generator,
    ) -> None:
        self.sets, self.rows, self.positive = sets, rows, sets.classes[label]
        self.false_share, self.n_possible, self.settings, self.rng = false_share, n_possible, settings, rng
        self.totals = self._weigh(rows)
        self.waiting = Histogram.empty(buckets, (sets.data.y == label).astype(np.int32), sets.weights, 2)

    def extended(self, found: list[Found]) -> list[Found]:
        """Add rules for the positive rows that ``found`` leaves, until the description is 64 bits above its best."""
        theory, least = 0.0, math.inf

        def find(waiting: Words) -> Found | None:
            nonlocal theory, least
            if not self._weigh(waiting)[0]:
                return None
            least = min(least, theory + self._data_bits(waiting))
            growing, pruning = self._split(waiting)
            step = self.pruned(self.grown(growing, ()), pruning, by_accuracy=False)
            theory += self._bits(step.rule)
            positive, negative = self._weigh(step.rows & waiting)
            too_long = theory + self._data_bits(waiting & ~step.rows) > least + _MOST_SURPLUS_BITS
            return None if too_long or negative >= positive else step

        most = self.settings.max_rules and self.settings.max_rules - 1 - len(found)
        return found + cover(_uncovered(self.rows, found), find, most)

    def revised(self, found: list[Found]) -> list[Found]:
        """For each rule in turn, keep the best of itself, a revision of it and a replacement for it."""
        result, waiting = [], self.rows
        covers = np.array([step.rows for step in found])
        bits = np.array([self._bits(step.rule) for step in found])
        for position, original in enumerate(found):
            checkpoint()
            variants, later = [original], slice(position + 1, None)
            if (original.rows & waiting).any():
                growing, pruning = self._split(waiting)
                pruning &= ~np.bitwise_or.reduce(covers[later])
                revision = self.grown(growing.of(growing.rows & original.rows), original.rule)
                rivals = (self.pruned(rule, pruning, by_accuracy=True) for rule in (revision, self.grown(growing, ())))
                variants += [rival for rival in rivals if rival.rule and rival.rule != original.rule]
            costs = [
                self._bits(rule) + self._judge(covers[later], bits[later], waiting & ~rows, backwards=False)[0]
                for rule, rows in variants
            ]
            result.append(variants[costs.index(min(costs))])
            waiting = waiting & ~result[-1].rows
        return result

    def without_useless(self, found: list[Found]) -> list[Found]:
        if not found:
            return found
        covers, bits = np.array([step.rows for step in found]), np.array([self._bits(step.rule) for step in found])
        kept = self._judge(covers, bits, self.rows, backwards=True)[1]
        return [step for step, keep in zip(found, kept, strict=True) if keep]

    def _judge(self, covers: Words, bits: Floats, waiting: Words, *, backwards: bool) -> tuple[float, list[bool]]:
        """Put rules to the deletion test. Earlier rules cover all but ``waiting``."""
        caught, kept, left = np.empty((len(covers), 2)), np.empty(len(covers), dtype=np.bool_), waiting.copy()
        dl.weigh_first_matches(covers.copy(), left, self.positive, self.sets.uneven_weights, caught)
        covered = self._weigh(self.rows & ~left)
        return dl.delete_useless(caught, bits, covered, self.totals, self.false_share, backwards, kept), kept.tolist()

    def _split(self, waiting: Words) -> tuple[Histogram, Words]:
        """A fresh stratified split: the counted rows to grow a rule on, and the rows to prune it on."""
        self.waiting = self.waiting.of(waiting)
        pruning = np.zeros_like(waiting)
        if self.settings.prune:
            for rows in (waiting & self.positive, waiting & ~self.positive):
                draw(rows, self.settings.n_folds, int(self.rng.integers(2**63)), pruning)
        return self.waiting.of(waiting & ~pruning), pruning

    def grown(self, growing: Histogram, rule: Rule) -> Rule:
        steps = grow(self.sets, growing, rule, self.settings.min_positive, self.settings.max_conditions)
        return (*rule, *(step.condition for step in steps))

    def pruned(self, rule: Rule, pruning: Words, *, by_accuracy: bool) -> Found:
        """The best prefix on the pruning rows, and the shortest of equals. It may be the empty one."""
        if not pruning.any():
            return Found(rule, self.sets.matching(rule, self.rows))
        positives, negatives = self._weigh(pruning)
        best, best_worth, rows = Found((), self.rows), (positives + 1) / (positives + negatives + 2), self.rows
        for length, condition in enumerate(rule, 1):
            rows = self.sets.passing(condition, rows)
            p, n = self._weigh(rows & pruning)
            worth = (p + negatives - n) / (positives + negatives) if by_accuracy else (p + 1) / (p + n + 2)
            if worth > best_worth:
                best, best_worth = Found(rule[:length], rows), worth
        return best

    def _weigh(self, rows: Words) -> dl.Pair:
        return self.sets.weigh(rows, self.positive)

    def _bits(self, rule: Rule) -> float:
        return dl.rule_bits(float(len(rule)), self.n_possible)

    def _data_bits(self, uncovered: Words) -> float:
        return dl.data_bits(self._weigh(self.rows & ~uncovered), self.totals, self.false_share)
