"""Choosing a tree's size, and searching for the best tree of that size."""

import math
from typing import NamedTuple

import numpy as np

from rulewood.learn.one_page import draft
from rulewood.learn.one_page.draft import Draft, Goal
from rulewood.learn.one_page.problem import Problem
from rulewood.learn.one_page.pruning import node_losses, opening_order, within_budget
from rulewood.learn.one_page.routing import COLUMN, SIZE
from rulewood.learn.one_page.sample import Sample
from rulewood.learn.one_page.search import MOST_LEAVES, Search, score_of
from rulewood.learn.one_page.splitting import ENTROPY, GINI, Work
from rulewood.runtime.arrays import Floats, Ints

_HELD_OUT = 0.2
_SPARE_COLUMNS = 8
"""The search tries the columns that the pilot tree tests, and this many that gain most by themselves."""
_ROWS_FOR_A_LEAF, _LEAST_ROWS = 200, 20_000
_EFFORT = 60_000_000
"""The most cells, times levels of the tree squared, for which rivals are tried."""


class Pilot(NamedTuple):
    """A large greedy tree, and what it says about size."""

    problem: Problem
    """With only the columns that are worth searching."""
    search: Search
    tree: Draft
    scores: Floats
    """Of its prunings to 1, 2, ... leaves, on the rows that it grew on."""
    size_price: float
    """The loss that a model must save to be e times as large."""
    price: float
    """For a test, at the best size."""


def pilot(problem: Problem, size_share: float, n_jobs: int | None, most_leaves: int = MOST_LEAVES) -> Pilot:
    """``size_share`` is the share of the rows that a model must gain to be e times as large."""
    sample, n_classes, least = problem.sample, problem.data.n_classes, problem.goal.test_price
    total = float(sample.weights.sum())
    held, grown_on = None, sample
    if (
        len(sample.n_bins) and not problem.is_enlarged
    ):  # Whole rows are held out, since a heavy one may be one observation that matters more.
        is_held = problem.lots < _HELD_OUT
        held, grown_on = sample.with_rows(np.flatnonzero(is_held)), sample.with_rows(np.flatnonzero(~is_held))
    search, rows = Search(grown_on, n_classes), grown_on.all_rows()
    lowest = problem.priced(max(least, total / MOST_LEAVES / 2))
    tree = search.grown(rows, lowest, criterion=ENTROPY if n_classes > 2 else GINI)[1]
    columns = np.union1d(tree.used_columns(), search.promising(rows, problem.goal)[:_SPARE_COLUMNS])
    order, scores = opening_order(tree, problem.goal)
    sizes = np.arange(1, len(scores) + 1)
    size_price = size_share * min(total, float(scores[0]) / 0.35)  # With a rare class there is less to gain.
    if len(columns) < len(sample.n_bins):
        problem, tree.nodes[:, COLUMN] = problem.with_columns(columns), np.searchsorted(columns, tree.nodes[:, COLUMN])
        sample, held = problem.sample, held and held.with_columns(columns)
    search = Search(sample, n_classes, n_jobs)
    expected = scores + least * sizes
    if held is not None:
        expected = _checked_scores(tree, order, held, problem.goal, search.work)
        draft.tally(tree, sample, sample.all_rows(), search.work)
    size = 1 + int(np.argmin(expected + size_price * np.log(sizes + 2)))
    price = least + size_price / (size + 2)
    if held is not None:  # Where the held-out rows show noise, what a leaf gains in training sets its price.
        luck = (
            8 * least * max(1.0, float(np.square(sample.weights).sum()) / total)
        )  # Heavy rows give chance more to gain.
        price = max(least, min(_slope(scores, size), luck), size_price / (size + 2))
    if size > most_leaves:
        price = max(price, _slope(scores, most_leaves) / (1 - _HELD_OUT))
    return Pilot(problem, search, tree, scores, size_price, price)


def _checked_scores(tree: Draft, order: Ints, held: Sample, goal: Goal, work: Work) -> Floats:
    """The loss of each pruning on held-out rows, scaled to the whole table."""
    checked = tree.copy()
    draft.tally(checked, held, held.all_rows(), work)
    losses = (checked.counts * node_losses(tree, goal)[1]).sum(axis=1) / _HELD_OUT
    gains = losses[order] - losses[order + 1] - losses[order + 1 + tree.nodes[order + 1, SIZE]]
    return losses[0] - np.append(0, np.cumsum(gains))


def _slope(scores: Floats, size: int) -> float:
    """What one more leaf gains, at about this many."""
    low, high = min(len(scores) - 1, size * 3 // 4), min(len(scores) - 1, size * 3 // 2)
    return float(scores[low] - scores[high]) / max(1, high - low)


def on_enough_rows(search: Search, n_leaves: int) -> Search:
    """A search on as many of the rows as the shape of such a model needs."""
    return search.thinned(max(_LEAST_ROWS, _ROWS_FOR_A_LEAF * n_leaves))


def best_tree(start: Pilot, max_leaves: int | None, *, with_rivals: bool = True) -> Draft:
    problem, search, rows, price = start.problem, start.search, start.search.sample.all_rows(), start.price
    if max_leaves is not None:
        price = min(price, problem.goal.test_price + start.size_price / (max_leaves + 2) / 2)
    goal = problem.priced(price)
    tree = search.pruned(start.tree.copy(), goal)[1]
    shaping = on_enough_rows(search, min(tree.n_leaves, max_leaves or MOST_LEAVES))
    some_rows = shaping.sample.all_rows()
    reach = with_rivals * int(2 ** min(16, math.sqrt(_EFFORT / max(1, shaping.sample.cells.size))))
    tree = shaping.recounted(tree, some_rows, goal)[1]
    if max_leaves is not None and tree.n_leaves > max_leaves:
        tree = _budgeted(shaping, tree, goal, max_leaves, max(price, _slope(start.scores, max_leaves)), reach)
    else:
        tree = shaping.improved(shaping.refitted(tree, some_rows, goal, 2)[1], some_rows, goal, reach)
        if max_leaves is not None and tree.n_leaves > max_leaves:
            tree = within_budget(tree, goal, max_leaves)
    return search.refitted(search.recounted(tree, rows, goal)[1], rows, goal, 2)[1]


def _budgeted(search: Search, tree: Draft, goal: Goal, max_leaves: int, price: float, reach: int) -> Draft:
    """``price`` is about the one at which a search ends with ``max_leaves``; each result is then made to fit."""
    rows = search.sample.all_rows()
    best = search.refitted(within_budget(tree, goal, max_leaves), rows, goal, 3)
    for factor in (1.0, 0.6) if reach >= max_leaves else ():
        tree = search.improved(best[1], rows, goal._replace(test_price=max(goal.test_price, price * factor)), reach)
        if tree.n_leaves < max_leaves:
            tree = search.extended(tree, rows, goal._replace(test_price=max(goal.test_price, price / 4)))
        best = min(best, search.refitted(within_budget(tree, goal, max_leaves), rows, goal, 3), key=score_of)
    return best[1]
