"""Rules from a C4.5 tree (J. R. Quinlan, 1993), in the later form in which every node of the pruned tree gives one."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from rulewood.learn.result import Learned
from rulewood.learn.rules.covering import trimmed
from rulewood.learn.rules.finish import counted_rules, with_importances
from rulewood.learn.rules.row_sets import RowSets, listed, weigh
from rulewood.learn.rules.subset import THEORY_SHARE, Candidate, chosen_subset
from rulewood.learn.trees.quinlan import c45_settings, c45_tree
from rulewood.learn.trees.tree import Tree
from rulewood.models.condition import merged
from rulewood.models.ruleset import Rule
from rulewood.models.walk import LEAF
from rulewood.runtime import progress
from rulewood.runtime.arrays import Flags, Floats, Words
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import checkpoint, parallel_map
from rulewood.table.dataset import Dataset
from rulewood.table.sorting import NEW_VALUE

_LEAST_LIFT = 0.95
_PATHS_A_JOB = 128
_ROWS_WORTH_SHARING = 30_000


class TreeRuleSettings(NamedTuple):
    confidence: float = 0.25
    min_leaf: float = 2
    ordered: bool = False
    max_rules: int | None = None
    max_conditions: int | None = None


class _Path(NamedTuple):
    """The conditions above a node, by depth."""

    rows: Words
    """Every training row that passes each."""
    bits: Floats
    kept: Flags
    room: Words
    """Three sets. The first ends as the rows that the kept conditions cover."""

    @classmethod
    def empty(cls, depth: int, n_words: int) -> "_Path":
        rows, room = np.empty((depth, n_words), np.uint64), np.empty((3, n_words), np.uint64)
        return cls(rows, np.empty(depth), np.empty(depth, np.bool_), room)


def learn_tree_rules(data: Dataset, settings: TreeRuleSettings, n_jobs: int | None) -> Learned:
    tree = c45_tree(data, c45_settings(None, settings.min_leaf), confidence=settings.confidence, n_jobs=n_jobs)
    sets = RowSets(data)
    candidates = _candidates(sets, tree, settings.max_conditions, n_jobs)
    tree_errors = tree.leaf_errors(regression=False)[tree.split == LEAF].sum()
    chosen = chosen_subset(data, candidates, tree_errors)
    wider = {frozenset(rule.rule): rule for rule in (_widened(sets, candidate) for candidate in chosen)}
    chosen = chosen_subset(data, [*wider.values(), *candidates], tree_errors, len(wider))
    confidences = {rule.rule: rule.confidence for rule in sorted(chosen, key=lambda rule: -rule.confidence)}
    rules = trimmed(sets, list(confidences), settings.max_rules)
    votes = None if settings.ordered else np.array([max(0.001, round(confidences[rule], 3)) for rule in rules])
    return with_importances(counted_rules(data, rules, n_jobs, votes), data)


def _widened(sets: RowSets, candidate: Candidate) -> Candidate:
    """Let each condition pass the other levels, or the missing values, on which the rule does at least as well.

    The tree gives each level its own branch, so without this one rule would be repeated for each of them.
    """
    data, rule, positive = sets.data, list(candidate.rule), sets.classes[candidate.label]
    checkpoint()
    confidence, bits, covered = candidate.confidence, candidate.bits, None
    for place, condition in enumerate(rule):
        column = data.schema.columns[condition.column]
        if not (column.is_category or column.has_gaps):
            continue
        others = sets.matching(rule[:place] + rule[place + 1 :])
        rows, n_levels = listed(others & ~sets.passing(condition, others)), len(column.levels)
        cells = data.values[condition.column, rows]
        codes = np.where(np.isnan(cells), n_levels, cells if n_levels else 1).astype(np.intp)
        weights = np.bincount(codes, data.weights[rows], n_levels + 1)[: n_levels + 1]
        right = np.bincount(codes, data.weights[rows] * (data.y[rows] == candidate.label), n_levels + 1)[: n_levels + 1]
        admitted = (right >= confidence * weights) & (right >= math.log2(n_levels + 2))
        if admitted.any():
            levels = condition.levels and tuple(sorted([*condition.levels, *np.flatnonzero(admitted[:-1]).tolist()]))
            rule[place] = replace(condition, levels=levels, or_missing=condition.or_missing or bool(admitted[-1]))
            bits += np.count_nonzero(admitted) * math.log2(n_levels + 1) / 2
            covered = sets.passing(rule[place], others)
            right_weight, wrong_weight = sets.weigh(covered, positive)
            confidence = (right_weight + 1) / (right_weight + wrong_weight + 2)
    if covered is None:
        return candidate
    return Candidate(tuple(rule), candidate.label, confidence, bits, listed(covered))


def _condition_bits(data: Dataset, tree: Tree, n_jobs: int | None) -> dict[int, float]:
    """For each column of the tree, the bits that name it and then a cut or a level."""
    ordered, bits = data.sorted_columns(n_jobs), {}
    for column in np.unique(tree.splits.column).tolist():
        if data.schema.n_levels[column]:
            cells = data.values[column]
            counts = np.bincount(cells[cells == cells].astype(np.intp), data.weights[cells == cells])
            shares = counts[counts > 0] / counts.sum()
            value_bits = -(shares * np.log2(shares)).sum()
        else:
            n_cuts = np.count_nonzero(ordered.order[np.searchsorted(ordered.columns, column)] >= NEW_VALUE)
            value_bits = 1 + math.log2(max(1, int(n_cuts))) / 2
        bits[column] = math.log2(len(data.usable_columns)) + value_bits
    return bits


def _paths(tree: Tree, data: Dataset) -> Iterator[tuple[int, Rule]]:
    """The class of each node that training reached, depth first, and the conditions above it.

    The tree spreads a missing value over the branches. A condition takes it if most of it goes that way.
    """
    weights, splits, children = tree.totals.sum(axis=1).tolist(), tree.split.tolist(), tree.child.tolist()
    labels, pending = tree.totals.argmax(axis=1).tolist(), list[tuple[int, Rule]]([(0, ())])
    while pending:
        node, path = pending.pop()
        if path:
            yield labels[node], path
        tests = tree.splits.conditions(splits[node]) if splits[node] != LEAF else ()
        for child, test in enumerate(tests, children[node]):
            if weights[child] > 0:
                takes_gaps = data.schema.columns[test.column].has_gaps and weights[child] > weights[node] / 2
                pending.append((child, (*path, replace(test, or_missing=True) if takes_gaps else test)))


def _candidates(sets: RowSets, tree: Tree, max_conditions: int | None, n_jobs: int | None) -> list[Candidate]:
    """The distinct rules that the tree's paths simplify to."""
    data, paths = sets.data, list(_paths(tree, sets.data))
    bits, total, class_totals = (
        _condition_bits(data, tree, n_jobs),
        float(data.class_totals.sum()),
        data.class_totals.tolist(),
    )

    def simplify(start: int) -> dict[object, Candidate]:
        some, found = paths[start : start + _PATHS_A_JOB], dict[object, Candidate]()
        room = _Path.empty(max(len(path) for _, path in some), len(sets.everything))
        for place, (label, path) in enumerate(some):
            checkpoint()
            for depth in range(len(path) - 1 if place else 0, len(path)):  # Those above are the last path's.
                room.rows[depth], room.bits[depth] = (
                    sets.passing(path[depth], sets.everything),
                    bits[path[depth].column],
                )
            totals, most = (class_totals[label], total - class_totals[label]), max_conditions or len(path)
            confidence, rule_bits = _generalise(room, len(path), sets.classes[label], totals, sets.uneven_weights, most)
            if confidence >= _LEAST_LIFT * totals[0] / total:
                rule = merged(compress(path, room.kept.tolist()))
                if (key := (label, frozenset(rule))) not in found:
                    found[key] = Candidate(rule, label, confidence, rule_bits, listed(room.room[0]))
        advance(len(some))
        return found

    starts, distinct = range(0, len(paths), _PATHS_A_JOB), dict[object, Candidate]()
    with progress.task("Simplifying rules", len(paths)) as advance:
        for found in parallel_map(simplify, starts, n_jobs if data.n_rows > _ROWS_WORTH_SHARING else 1):
            distinct |= {key: candidate for key, candidate in found.items() if key not in distinct}
    return list(distinct.values())


@inline
def _mixture_bits(one: float, other: float) -> float:
    total = one + other
    return -(one * math.log2(one / total) + other * math.log2(other / total)) if one > 0 and other > 0 else 0.0


@kernel
def _generalise(
    path: _Path, depth: int, positive: Words, totals: tuple[float, float], uneven_weights: Floats, most: int
) -> tuple[float, float]:
    """Drop the condition whose loss gives the least estimated error, while that is no worse or the rule is too long.

    Returns the estimated accuracy, or -1 if the rule does not pay for its bits, and those bits.
    """
    covered, near, failing = path.room[0], path.room[1], path.room[2]
    for place in range(depth):
        path.kept[place] = True
    for length in range(depth, 0, -1):
        bits = _cover(path, depth) - math.lgamma(length + 1.0) / math.log(2.0)
        right, wrong = weigh(covered, positive, uneven_weights)
        gain = _mixture_bits(totals[0], totals[1]) - _mixture_bits(right, wrong)
        pays = THEORY_SHARE * bits <= gain - _mixture_bits(totals[0] - right, totals[1] - wrong)
        error, least, weakest = (wrong + 1) / (right + wrong + 2), math.inf, 0
        for place in range(depth if length > 1 else 0):
            if path.kept[place]:
                for word in range(covered.size):
                    failing[word] = near[word] & ~path.rows[place, word]
                more_right, more_wrong = weigh(failing, positive, uneven_weights)
                estimate = (wrong + more_wrong + 1) / (right + wrong + more_right + more_wrong + 2)
                if estimate <= least:
                    least, weakest = estimate, place
        if length == 1 or (least > error and pays and length <= most):
            return 1 - error if pays else -1.0, bits + math.log2(float(length))
        path.kept[weakest] = False
    return -1.0, 0.0


@kernel
def _cover(path: _Path, depth: int) -> float:
    """Find the rows that fail no kept condition, and those that fail at most one. Returns the conditions' bits."""
    covered, near, bits, first = path.room[0], path.room[1], 0.0, True
    for place in range(depth):
        if path.kept[place]:
            rows, bits = path.rows[place], bits + path.bits[place]
            if first:
                for word in range(covered.size):
                    covered[word], near[word], first = rows[word], ~np.uint64(0), False
                continue
            for word in range(covered.size):
                near[word] = near[word] & rows[word] | covered[word]
                covered[word] &= rows[word]
    return bits
