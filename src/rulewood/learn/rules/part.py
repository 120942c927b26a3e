"""PART: E. Frank and I. Witten, "Generating accurate rule sets without global optimization", 1998.

Each rule is the heaviest leaf of a C4.5 tree that is grown only as far as its first subtree that survives pruning.
"""

from dataclasses import replace
from typing import NamedTuple

from rulewood.learn.result import Learned
from rulewood.learn.rules.covering import Found, cover, trimmed
from rulewood.learn.rules.finish import counted_rules, with_importances, with_way_to_majority
from rulewood.learn.rules.partial_tree import PartialTrees
from rulewood.learn.rules.row_sets import RowSets
from rulewood.learn.trees.pessimistic import Pessimism
from rulewood.learn.trees.quinlan import c45_settings
from rulewood.runtime.arrays import Words
from rulewood.table.dataset import Dataset


class PartSettings(NamedTuple):
    confidence: float = 0.25
    min_leaf: float = 2
    max_rules: int | None = None
    max_conditions: int | None = None


def learn_part(data: Dataset, settings: PartSettings, n_jobs: int | None) -> Learned:
    sets, growth = RowSets(data), c45_settings(settings.max_conditions, settings.min_leaf)
    trees = PartialTrees(data, growth, Pessimism.at(settings.confidence), n_jobs)
    found = trees.helped(lambda: cover(sets.everything, lambda waiting: _next_rule(sets, trees, waiting)))
    rules = trimmed(sets, [step.rule for step in found], settings.max_rules)
    return with_importances(with_way_to_majority(counted_rules(data, rules, n_jobs), data), data)


def _next_rule(sets: RowSets, trees: PartialTrees, waiting: Words) -> Found:
    """The tree spreads a missing value over the branches, but a rule must take it or leave it.

    A condition takes it if the rule is mostly right about such rows, or without any, if most went its way.
    """
    label, rule, shares = trees.heaviest_leaf(waiting)
    rows = sets.matching(rule, waiting)
    for place, condition in enumerate(rule):
        if condition.or_missing:
            gaps = rows & sets.missing(condition.column)
            right, wrong = sets.weigh(gaps, sets.classes[label])
            if not (right > wrong if right + wrong else shares[place] > 0.5):
                rule[place], rows = replace(condition, or_missing=False), rows & ~gaps
    return Found(tuple(rule), rows)
