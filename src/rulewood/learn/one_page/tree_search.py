"""Choosing a tree's size, and searching for the best tree of that size."""

from typing import NamedTuple

import numpy as np

from rulewood.learn.one_page import draft
from rulewood.learn.one_page.draft import SIZE, Draft, Goal
from rulewood.learn.one_page.knobs import P
from rulewood.learn.one_page.problem import Problem
from rulewood.learn.one_page.pruning import node_losses, opening_order, within_budget
from rulewood.learn.one_page.sample import Sample
from rulewood.learn.one_page.search import MOST_LEAVES, Search, score_of
from rulewood.runtime.arrays import Floats

_HELD_OUT = 0.25


class Pilot(NamedTuple):
    """A large greedy tree, and what it says about size."""

    search: Search
    tree: Draft
    scores: Floats
    """Of its prunings to 1, 2, ... leaves, on the rows that it grew on."""
    size_price: float
    """The loss that a model must save to be e times as large."""
    price: float
    """For a test, at the best size."""


def pilot(problem: Problem, size_share: float) -> Pilot:
    sample, n_classes, least = problem.sample, problem.data.n_classes, problem.goal.test_price
    total = float(sample.weights.sum())
    grown_on, held = (sample, None) if problem.is_enlarged else _parted(sample)
    search, rows = Search(grown_on, n_classes), grown_on.all_rows()
    tree = search.grown(rows, problem.priced(max(least, total / MOST_LEAVES / 2)), criterion=int(P.crit > 0))[1]
    columns = np.union1d(tree.used_columns(), search.promising(rows, problem.goal)[: P.screen])
    order, scores = opening_order(tree, problem.goal)
    sizes = np.arange(1, len(scores) + 1)
    # With a rare class there is less to gain, so size must be cheaper.
    size_price = size_share * min(total, scores[0] / 0.35)
    search = Search(sample, n_classes, columns)
    expected = scores + least * sizes
    if held is not None:
        by_class, checked = node_losses(tree, problem.goal)[1], tree.copy()
        draft.tally(checked, held, held.all_rows(), search.work)
        losses = (checked.counts * by_class).sum(axis=1) / _HELD_OUT
        gains = losses[order] - losses[order + 1] - losses[order + 1 + tree.nodes[order + 1, SIZE]]
        expected = losses[0] - np.append(0, np.cumsum(gains))
        draft.tally(tree, sample, sample.all_rows(), search.work)
    size = 1 + int(np.argmin(expected + size_price * np.log(sizes + 2)))
    price = least + size_price / (size + 2)
    if held is not None:
        price = max(least, min(_slope(scores, size), 8 * least), size_price / (size + 2))
    return Pilot(search, tree, scores, size_price, price)


def _parted(sample: Sample) -> tuple[Sample, Sample]:
    """Rows to grow on, and rows to check on. A heavy row may stand for many, so it is divided between them."""
    copies = np.ceil(sample.weights).astype(np.int64)
    held = np.random.default_rng(0).binomial(copies, _HELD_OUT) / copies
    first, second = (
        sample._replace(weights=sample.weights * share).with_rows(np.flatnonzero(share)) for share in (1 - held, held)
    )
    return first, second


def _slope(scores: Floats, size: int) -> float:
    """What one more leaf gains, at about this many."""
    low, high = min(len(scores) - 1, size * 3 // 4), min(len(scores) - 1, size * 3 // 2)
    return float(scores[low] - scores[high]) / max(1, high - low)


def best_tree(problem: Problem, start: Pilot, max_leaves: int | None) -> Draft:
    search, rows, price = start.search, problem.sample.all_rows(), start.price
    if max_leaves is not None:
        price = min(price, problem.goal.test_price + start.size_price / (max_leaves + 2) / 2)
    goal = problem.priced(price)
    tree = search.pruned(start.tree.copy(), goal)[1]
    if max_leaves is not None and tree.n_leaves > max_leaves:
        return _budgeted(search, tree, goal, max_leaves, max(price, _slope(start.scores, max_leaves)))
    tree = search.improved(search.refitted(tree, rows, goal, P.p1)[1], rows, goal, P.cand)
    if max_leaves is not None and tree.n_leaves > max_leaves:
        tree = within_budget(tree, goal, max_leaves)
    return search.refitted(tree, rows, goal, 2)[1]


def _budgeted(search: Search, tree: Draft, goal: Goal, max_leaves: int, price: float) -> Draft:
    """``price`` is about the one at which a search ends with ``max_leaves``; each result is then made to fit."""
    rows = search.sample.all_rows()
    best = search.refitted(within_budget(tree, goal, max_leaves), rows, goal, 3)
    for factor in P.factors:
        tree = search.improved(best[1], rows, goal._replace(test_price=max(goal.test_price, price * factor)), P.cand)
        if tree.n_leaves < max_leaves:
            tree = search.extended(tree, rows, goal._replace(test_price=max(goal.test_price, price / 4)))
        best = min(best, search.refitted(within_budget(tree, goal, max_leaves), rows, goal, 3), key=score_of)
    return best[1]
