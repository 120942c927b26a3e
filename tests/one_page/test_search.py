"""The search's parts, against brute force."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.stats import entropy

from rulewood.learn.one_page.draft import Goal
from rulewood.learn.one_page.pruning import opening_order, within_budget
from rulewood.learn.one_page.routing import COLUMN, SIZE
from rulewood.learn.one_page.rule_draft import RuleDraft
from rulewood.learn.one_page.rule_matching import GONE, first_matches, matches_of, near_misses, new_marks
from rulewood.learn.one_page.rule_search import RuleSearch, tree_as_rules
from rulewood.learn.one_page.sample import Sample
from rulewood.learn.one_page.search import Search
from rulewood.learn.one_page.splitting import ENTROPY, GINI, Work, best_test

GOAL = Goal(np.empty((0, 0)), 0.3, 1.0, 0.0)


def random_sample(seed, n_classes, n_rows=400, n_columns=11):
    rng = np.random.default_rng(seed)
    cells = rng.integers(6, size=(n_rows, n_columns), dtype=np.uint8)
    y = (cells[:, 0] // 3 + (cells[:, 1] % 2) * (cells[:, -1] > 2) + (rng.random(n_rows) < 0.2)) % n_classes
    n_bins, is_category = np.full(n_columns, 6, dtype=np.int32), np.arange(n_columns) % 2 == 1
    return Sample(cells, y.astype(np.int32), rng.uniform(0.5, 2, n_rows), n_bins, is_category)


def totals(sample, rows):
    return np.bincount(sample.y[rows], sample.weights[rows], minlength=3)


def gini(counts):
    return counts.sum() - counts @ counts / counts.sum()


def leaf_loss(counts):
    return 0.7 * (counts.sum() - counts.max()) + 0.3 * gini(counts)


def leaf_of(tree, cells):
    node = 0
    while tree.nodes[node, SIZE] > 1:
        node += 1 + tree.nodes[node + 1, SIZE] * tree.sides[node, cells[tree.nodes[node, COLUMN]]]
    return node


def score(sample, groups, n_tests):
    return sum(leaf_loss(totals(sample, groups == group)) for group in np.unique(groups)) + n_tests


def tree_score(sample, tree):
    return score(sample, np.array([leaf_of(tree, cells) for cells in sample.cells]), tree.n_leaves - 1)


def passed(rules, rule, sample):
    slots = range(rules.lengths[rule])
    return np.array([rules.passes[rule, slot][sample.cells[:, rules.columns[rule, slot]]] for slot in slots]).reshape(
        -1, len(sample.y)
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("criterion", [GINI, ENTROPY])
def test_best_test_is_the_best_of_all_cuts_and_subsets(seed, criterion):
    sample = random_sample(seed, 2, n_rows=60)
    impurity = gini if criterion == GINI else lambda counts: counts.sum() * entropy(counts)

    def gain(goes):
        return impurity(totals(sample, slice(None))) - impurity(totals(sample, goes)) - impurity(totals(sample, ~goes))

    subsets = [subset for size in (1, 2, 3) for subset in combinations(range(6), size)]
    cuts = [range(first, stop) for first, stop in product((0, 1), range(1, 7))]  # Bin 0 is missing: either side.
    tests = [
        np.isin(cells, bins)
        for cells, is_category in zip(sample.cells.T, sample.is_category, strict=True)
        for bins in (subsets if is_category else cuts)
    ]
    work, side = Work.for_sample(sample, 2), np.zeros(256, np.uint8)
    work.labels[:], work.amounts[:] = sample.y, sample.weights

    column, found, _ = best_test(sample, sample.all_rows(), 2, work.columns, criterion, 0.0, work, side)

    assert found == pytest.approx(max(gain(goes) for goes in tests if 0 < goes.sum() < len(goes)))
    assert found == pytest.approx(gain(side[sample.cells[:, column]] > 0))


@pytest.mark.parametrize("n_rows", [50, 5000])
@pytest.mark.parametrize("criterion", [GINI, ENTROPY])
@pytest.mark.parametrize("columns", [range(19), [3, 4, 5], [18, 0, 7, 9, 2, 11, 12, 13, 1]])
def test_each_ordered_column_gets_its_best_gain_among_three_classes(n_rows, criterion, columns):
    sample = random_sample(0, 3, n_rows, n_columns=19)._replace(is_category=np.zeros(19, np.bool_))
    impurity = gini if criterion == GINI else lambda counts: counts.sum() * entropy(counts)
    work, columns = Work.for_sample(sample, 3), np.array(columns, dtype=np.int32)
    work.labels[:], work.amounts[:] = sample.y, sample.weights

    best_test(sample, sample.all_rows(), 3, columns, criterion, 0.0, work, work.sides[0])

    for column in columns:
        cuts = [
            np.isin(sample.cells[:, column], range(first, stop)) for first in (0, 1) for stop in range(first + 1, 6)
        ]
        least = min(
            impurity(totals(sample, goes)) + impurity(totals(sample, ~goes)) for goes in cuts if 0 < goes.sum() < n_rows
        )
        assert work.gains[column] == pytest.approx(impurity(totals(sample, slice(None))) - least)
    assert not work.histogram.any()


@pytest.mark.parametrize("seed", range(4))
def test_each_step_reports_its_true_score_and_never_raises_it(seed):
    sample = random_sample(seed, 3)
    search, rows = Search(sample, 3), sample.all_rows()
    greedy, tree = search.grown(rows, GOAL)
    assert greedy == pytest.approx(tree_score(sample, tree))
    refitted, tree = search.refitted(tree, rows, GOAL, 3)
    assert refitted == pytest.approx(tree_score(sample, tree))
    assert tree_score(sample, search.improved(tree, rows, GOAL, 1000)) <= refitted + 1e-9 <= greedy + 2e-9


@pytest.mark.parametrize("seed", range(3))
def test_prunings_match_an_enumeration(seed):
    sample = random_sample(seed, 3, n_rows=90)
    tree = Search(sample, 3).grown(sample.all_rows(), GOAL)[1]

    def prunings(node):
        yield 1, leaf_loss(tree.counts[node])
        if tree.nodes[node, SIZE] > 1:
            for left, right in product(prunings(node + 1), prunings(node + 1 + tree.nodes[node + 1, SIZE])):
                yield left[0] + right[0], left[1] + right[1]

    every, path = list(prunings(0)), opening_order(tree, GOAL)[1]
    assert tree.n_leaves > 5
    for most in range(1, tree.n_leaves + 1):
        best = min(loss + size - 1 for size, loss in every if size <= most)
        assert tree_score(sample, within_budget(tree, GOAL, most)) == pytest.approx(best)
    for price in (1, 2, 4, 8):
        best = min(loss + price * size for size, loss in every)
        assert min(path + price * np.arange(1, len(path) + 1)) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(4))
def test_rules_start_as_the_tree_and_only_get_better(seed):
    sample = random_sample(seed, 3, n_rows=1200)
    search = Search(sample, 3)
    tree = search.grown(sample.all_rows(), GOAL)[1]
    rule_search = RuleSearch(search, None)
    start = rule_search.counted(tree_as_rules(tree), GOAL)
    assert len(set(zip(start.first, (leaf_of(tree, cells) for cells in sample.cells), strict=True))) == tree.n_leaves
    assert start.rules.lengths.max() <= np.log2(tree.n_leaves)

    end = rule_search.improved(start, GOAL, 2)

    first = np.argmax([passed(end.rules, rule, sample).all(axis=0) for rule in range(end.rules.n_rules)], axis=0)
    assert np.array_equal(first, end.first)
    assert end.score(GOAL) == pytest.approx(score(sample, first, end.rules.n_conditions))
    assert end.score(GOAL) < start.score(GOAL)


@pytest.mark.parametrize("length", range(7))
def test_near_misses_fail_at_most_one_condition(length):
    sample, rng = random_sample(length, 2, n_rows=1500), np.random.default_rng(length)
    rules, codes, is_gone = RuleDraft.empty(2, 8), sample.cells.T.copy(), rng.random(1500) < 0.3
    for column in range(length):
        rules.append(0, column, 0, np.resize(rng.permutation(6) > 1, 256))
    failures = 1 - passed(rules, 0, sample)
    near, failed = np.empty((2, 1500), dtype=np.int32)

    size = near_misses(rules, 0, codes, is_gone * np.uint8(GONE), new_marks(1500), near, failed)

    assert np.array_equal(near[:size], np.flatnonzero(~is_gone & (failures.sum(axis=0) <= 1)))
    assert np.array_equal(failed[:size], (np.arange(1, length + 1) @ failures)[near[:size]] - 1)
    assert np.array_equal(first_matches(matches_of(rules, codes), sample.all_rows(), 0), failures.any(axis=0))
