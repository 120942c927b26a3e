"""Terms for rules, on the scale of probabilities.

A row starts at the mean output over the training rows. Each rule that it fails moves it to the mean over the rules that
are left, and the failed conditions share that step. The conditions of the rule that fires share the last step. Where
rules vote, those that fire share the whole way by their votes.
"""

from typing import NamedTuple

import numpy as np

from rulewood.explain.terms.additive import Additive
from rulewood.models import matching
from rulewood.models.ruleset import RuleSet
from rulewood.runtime.arrays import Bytes, Floats, Longs
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import parallel_ranges


class _Steps(NamedTuple):
    first: Longs
    """Each rule's first condition. The default rule has none."""
    column: Longs
    on_firing: Floats
    on_failing: Floats
    votes: Floats
    """Empty for a list."""


def rule_terms(shape: RuleSet) -> Additive:
    rows = shape.counts.sum(axis=1, keepdims=True)
    rows = rows / rows.sum() + 1e-100 if rows.any() else np.ones_like(rows)
    means = (np.cumsum((rows * shape.probabilities)[::-1], axis=0) / np.cumsum(rows[::-1], axis=0))[::-1]
    tests = matching.lay_out([*((condition,) for rule in shape.rules for condition in rule), ()])
    steps = _Steps(
        np.cumsum([0, *map(len, shape.rules[:-1])], dtype=np.int64),
        tests.column,
        shape.probabilities - (means if shape.votes is None else means[0]),
        np.ascontiguousarray(np.diff(means, axis=0)),
        np.empty(0) if shape.votes is None else shape.votes,
    )

    def terms(values: Floats, n_jobs: int | None) -> Floats:
        out = np.zeros((values.shape[1], len(values), means.shape[1]))

        def add(start: int, stop: int) -> None:
            passes = np.empty((len(tests.column) + 1, stop - start), dtype=np.uint8)
            matching.find_all(tests, values, start, stop, np.empty(matching.BLOCK, np.uint8), passes)
            _add_steps(steps, np.ascontiguousarray(passes.T), out[start:stop])

        parallel_ranges(add, len(out), max(64, 500_000 // (len(tests.column) + 8)), n_jobs)
        return out

    return Additive(means[0].copy(), terms)


@kernel
def _add_steps(steps: _Steps, passes: Bytes, out: Floats) -> None:
    for row in range(out.shape[0]):
        all_votes = 0.0
        for rule in range(steps.votes.size - 1):
            all_votes += steps.votes[rule] * (_n_failed(steps, rule, passes[row]) == 0)
        for rule in range(steps.first.size - 1):
            n_failed = _n_failed(steps, rule, passes[row])
            if n_failed and all_votes:
                continue
            step = steps.on_failing[rule] if n_failed else steps.on_firing[rule]
            part = steps.votes[rule] / all_votes if all_votes else 1.0
            part /= n_failed if n_failed else steps.first[rule + 1] - steps.first[rule]
            for test in range(steps.first[rule], steps.first[rule + 1]):
                if not (n_failed and passes[row, test]):
                    for label in range(step.size):
                        out[row, steps.column[test], label] += part * step[label]
            if not (n_failed or all_votes):
                break


@inline
def _n_failed(steps: _Steps, rule: int, passes: Bytes) -> int:
    count = 0
    for test in range(steps.first[rule], steps.first[rule + 1]):
        count += passes[test] == 0
    return count
