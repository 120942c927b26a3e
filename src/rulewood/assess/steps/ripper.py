"""RIPPER, watched as it runs: each condition's FOIL gain, each rule's pruning, and the revisions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rulewood.assess.blocks import Block, Heading, Listing, Table
from rulewood.assess.steps.lesson import Lesson, count_text, figure
from rulewood.learn.rules.covering import Found
from rulewood.learn.rules.foil import Step, best_on_column, foil_gain
from rulewood.learn.rules.histogram import Histogram
from rulewood.learn.rules.ripper import ClassRules, learn_ripper
from rulewood.models.condition import Condition
from rulewood.models.ruleset import Rule
from rulewood.runtime.arrays import Words

_MOST_LEVELS_TO_LIST = 6


@dataclass
class _Log:
    lesson: Lesson
    blocks: list[Block] = field(default_factory=list)
    n_tries: int = 0

    @property
    def is_open(self) -> bool:
        return self.lesson.max_steps is None or self.n_tries <= self.lesson.max_steps


def ripper_steps(lesson: Lesson) -> Iterator[Block]:
    settings, log = lesson.estimator.settings(), _Log(lesson)
    yield (
        "Classes are covered rarest first, and the commonest gets the default rule. A rule that covers P positive "
        "and N negative rows takes the condition of most gain, after which it covers p and n."
    )
    yield Listing(
        "FOIL gain   = p x (log2(p / (p + n)) - log2(P / (P + N)))\n"
        "RIPPER gain = p x (log2((p + 1) / (p + n + 1)) - log2((P + 1) / (P + N + 1))), which decides"
    )
    if settings.prune:
        yield f"For each rule, one row in {settings.n_folds} is held out to prune it. With prune=False none is."
    learn_ripper(lesson.data, settings, lesson.estimator.n_jobs, partial(_Watched, log))
    yield from log.blocks
    yield from lesson.cut_short(min(log.n_tries, lesson.max_steps or log.n_tries), log.n_tries, "tries at a rule")
    yield from lesson.result()


class _Watched(ClassRules):
    """Changes nothing that the learner does."""

    def __init__(self, log: _Log, sets: Any, buckets: Any, label: int, *rest: Any) -> None:
        super().__init__(sets, buckets, label, *rest)
        self.log, self.name, self.is_revising = log, log.lesson.classes[label], False

    def extended(self, found: list[Found]) -> list[Found]:
        before, rules = self.log.n_tries, super().extended(found)
        if self.log.n_tries - before > len(rules) - len(found):
            self._say("This rule is dropped: it is empty, is wrong at least half the time, or costs too many bits.")
        return rules

    def revised(self, found: list[Found]) -> list[Found]:
        self.is_revising = True
        rules, self.is_revising = super().revised(found), False
        if found:
            self._say(Heading(f"Revising the rules for {self.name}"))
            self._say("Each rule meets a regrown and a fresh rival, and the one of shortest description is kept.")
            rows = [
                [self._text(old.rule), "kept" if new.rule == old.rule else self._text(new.rule)]
                for old, new in zip(found, rules, strict=True)
            ]
            self._say(*self.log.lesson.table(["rule", "becomes"], rows, "rules", left=(0, 1)))
        return rules

    def without_useless(self, found: list[Found]) -> list[Found]:
        kept = super().without_useless(found)
        for rule in (step.rule for step in found if all(step is not other for other in kept)):
            self._say(f"Deleted, since the description is shorter without it: {self._text(rule)}.")
        return kept

    def grown(self, growing: Histogram, rule: Rule) -> Rule:
        whole = super().grown(growing, rule)
        if self.is_revising:
            return whole
        self.log.n_tries += 1
        self._say(Heading(f"Try {self.log.n_tries}: a rule for {self.name}"))
        for length, condition in enumerate(whole if self.log.is_open else ()):
            self._say(*self._choice(growing, whole[:length], condition))
            growing = growing.of(self.sets.passing(condition, growing.rows))
        least = count_text(self.settings.min_positive)
        self._say(
            f"Grown: {self._text(whole)}" if whole else f"The best condition gains nothing, or has p under {least}."
        )
        return whole

    def pruned(self, rule: Rule, pruning: Words, *, by_accuracy: bool) -> Found:
        best = super().pruned(rule, pruning, by_accuracy=by_accuracy)
        if rule and pruning.any() and not self.is_revising and self.log.is_open:
            rows = []
            for length in range(len(rule) + 1):
                p, n = self.sets.weigh(self.sets.matching(rule[:length], pruning), self.positive)
                kept = self.log.lesson.where(rule[:length])
                rows.append([kept, count_text(p), count_text(n), figure((p + 1) / (p + n + 2))])
            self._say("Pruning keeps the first conditions that do best on the held-out rows:")
            self._say(Table(["conditions", "p", "n", "(p + 1) / (p + n + 2)"], rows, marked=len(best.rule)))
        return best

    def _choice(self, covered: Histogram, rule: Rule, chosen: Condition) -> Iterator[Block]:
        lesson, before = self.log.lesson, self.sets.weigh(covered.rows, self.positive)
        start = lesson.where(rule) if rule else "the rows left to grow on"
        yield f"Starting from {start}: P = {count_text(before[0])}, N = {count_text(before[1])}."
        weighed = {
            test: self.sets.weigh(self.sets.passing(test, covered.rows), self.positive)
            for test in (chosen, *self._rivals(covered))
        }
        steps = [
            Step(test, foil_gain(*after, *before), *after)
            for test, after in weighed.items()
            if after[0] and after != before
        ]
        steps.sort(key=lambda step: (step.condition != chosen, -step.gain))
        rows = [
            [
                lesson.where([test]),
                count_text(p),
                count_text(n),
                figure(p * math.log2(p / (p + n) * sum(before) / before[0])),
                figure(gain),
            ]
            for test, gain, p, n in steps
        ]
        yield from lesson.table(["condition", "p", "n", "FOIL gain", "RIPPER gain"], rows, "conditions", marked=0)

    def _rivals(self, covered: Histogram) -> Iterator[Condition]:
        """Each level of a small category, and the best condition on any other column."""
        for slot, column in enumerate(covered.buckets.columns.tolist()):
            if 0 < (n_levels := self.sets.data.schema.n_levels[column]) <= _MOST_LEVELS_TO_LIST:
                yield from (Condition(column, levels=(level,)) for level in range(n_levels))
            elif best := best_on_column(self.sets, covered, slot):
                yield best

    def _text(self, rule: Rule) -> str:
        return f"IF {self.log.lesson.where(rule)} THEN {self.name}"

    def _say(self, *blocks: Block) -> None:
        if self.log.is_open:
            self.log.blocks += blocks
