"""Gradient boosting. A shard's state is its rows' scores; each round makes the next from the last."""

import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rulewood.cluster.best_first import BestFirstDraft
from rulewood.cluster.growing import grow
from rulewood.cluster.one_worker import learn_on_one_worker, suits_one_worker
from rulewood.cluster.partitions import Partitions
from rulewood.cluster.recipes import drawn_fold, thinned
from rulewood.cluster.routing import Router
from rulewood.cluster.shards import BLOCK, Block, Shard, Shards, as_kernel_array
from rulewood.estimators.checks import seed_of
from rulewood.learn.ensembles import early_stopping
from rulewood.learn.ensembles.best_first import BoostingRules
from rulewood.learn.ensembles.gradient_boosting import assembled, starting_scores, tree_seed
from rulewood.learn.ensembles.histograms import Units
from rulewood.learn.ensembles.losses import (
    LARGEST_RESIDUAL,
    LOGISTIC,
    SOFTMAX,
    Problem,
    fill_normalisers,
    fill_stats,
    total_loss,
)
from rulewood.learn.result import Learned
from rulewood.runtime import progress
from rulewood.runtime.arrays import Flags, Floats, Ints, Longs
from rulewood.runtime.kernel import kernel


class _Holdout(NamedTuple):
    fold: int
    n_folds: int
    seed: int
    is_lone: Flags
    """For each class, whether it has only one row, which is never held out. Empty for numbers."""


@kernel
def _hold_out(holdout: _Holdout, first_row: int, y: Floats, weights: Floats, learning: Floats) -> None:
    for row in range(weights.size):
        is_kept = drawn_fold(holdout.seed, first_row + row, holdout.n_folds) != holdout.fold
        learning[row] = weights[row] * (is_kept | (holdout.is_lone.size > 0 and holdout.is_lone[int(y[row])]))


class _Scores(NamedTuple):
    scores: Floats
    """Flat: block after block, each of shape (n_scores, n_rows)."""
    normalisers: Floats
    """Empty unless the loss is the softmax."""
    report: Floats
    """The last round's training loss and weight, its held-out loss and weight, then the weight in each node."""


@dataclass(frozen=True, eq=False)
class _Gradients:
    """The recipe of one tree."""

    loss: int
    units: Units
    n_scores: int
    centre: float
    reach: float
    holdout: _Holdout | None
    subsample: float
    score: int = 0
    seed: int = 0
    width = 2
    by_class = False

    def problem(self, block: Block, state: _Scores) -> Problem:
        rows, weights = block.rows, block.weights
        targets = block.y if self.loss in (LOGISTIC, SOFTMAX) else block.scaled_y(self.centre, self.reach)
        scores = state.scores[self.n_scores * rows.start : self.n_scores * rows.stop].reshape(self.n_scores, -1)
        normalisers = as_kernel_array(state.normalisers[rows])
        if self.holdout is not None:
            holdout = self.holdout._replace(is_lone=as_kernel_array(self.holdout.is_lone))
            _hold_out(holdout, block.first_row, block.y, block.weights, weights := block.room("learning"))
        return Problem(self.loss, targets, weights, as_kernel_array(scores), normalisers, self.units)

    def fill(self, block: Block, state: _Scores, stats: Longs) -> Floats:
        problem = self.problem(block, state)
        fill_stats(problem, self.score, 0, len(block.y), stats)
        return thinned(problem.weights, block, self.seed, self.subsample)


def _started(recipe: _Gradients, bias: Floats, shard: Shard, state: None) -> _Scores:
    scores = np.concatenate([np.repeat(bias, len(block.y)) for block in shard.blocks()])
    fill_normalisers(bias[:, None].copy(), 0, 1, np.empty(1), normaliser := np.empty(1))
    return _Scores(scores, normaliser.repeat(len(shard.y) * (recipe.loss == SOFTMAX)), np.empty(0))


def _advanced(recipe: _Gradients, trees: list[Any], stride: int, shard: Shard, state: _Scores) -> _Scores:
    """Add a round's trees, each as its routes and its nodes' values."""
    trees = [(Router(routes), values.copy(), np.zeros(len(values))) for routes, values in trees]
    state, losses = _Scores(state.scores.copy(), np.empty_like(state.normalisers), state.report), np.zeros(4)
    node_of = np.empty(BLOCK, np.int32)
    for block in shard.blocks():
        problem = recipe.problem(block, state)
        for scores, (router, values, weights) in zip(problem.scores, trees, strict=True):
            leaves = router.leaves(shard, block, block.weights, node_of)
            _add_leaves(leaves, values, problem.weights, scores, weights)
        fill_normalisers(problem.scores, 0, len(problem.normalisers), block.room("sums"), problem.normalisers)
        watched = np.arange(-block.first_row % stride, len(block.y), stride, dtype=np.int32)
        losses[:2] += total_loss(problem, watched, problem.weights), problem.weights[watched].sum()
        if recipe.holdout is not None:
            held = np.flatnonzero(problem.weights == 0).astype(np.int32)
            losses[2:] += total_loss(problem, held, block.weights), block.weights[held].sum()
    return state._replace(report=np.concatenate([losses, *(weights for _, _, weights in trees)]))


@kernel
def _add_leaves(node_of: Ints, values: Floats, weights: Floats, scores: Floats, totals: Floats) -> None:
    for row in range(scores.size):
        scores[row] += values[node_of[row]]
        totals[node_of[row]] += weights[row]


class _Booster:
    def __init__(self, shards: Shards, loss: int, rules: BoostingRules, seed: int, holdout: _Holdout | None) -> None:
        self.shards, self.survey, self.rules, self.seed, survey = shards, shards.survey, rules, seed, shards.survey
        self.bias = starting_scores(survey.outline(), loss, survey.totals)[0]
        units, start = shards.units(survey.weight, LARGEST_RESIDUAL), self.bias * bool(survey.schema.classes)
        self.recipe = _Gradients(loss, units, len(start), survey.centre, survey.reach, holdout, rules.subsample)
        self.states = shards.each(partial(_started, self.recipe, start))
        self.trees: list[Any] = []
        self.reports: list[Floats] = []

    def run(self, n_rounds: int, advance: progress.Advance) -> None:
        shards, pending = self.shards, []
        for _ in range(n_rounds):
            seeds = [tree_seed(self.seed, len(self.trees) + score) for score in range(len(self.bias))]
            recipes = [replace(self.recipe, score=score, seed=seed) for score, seed in enumerate(seeds)]
            grow(shards, drafts := [BestFirstDraft(self.survey, one, self.rules) for one in recipes], self.states)
            trees = [draft.finished() for draft in drafts]
            steps = [(routes, nodes["value"].copy()) for nodes, routes in trees]
            self.states = shards.each(partial(_advanced, self.recipe, steps, self.survey.watching_stride), self.states)
            pending.append(shards.beside(operator.attrgetter("report"), self.states))
            self.trees += [nodes for nodes, _ in trees]
            advance(1)
        self.reports += map(shards.sum_of, pending)

    def losses(self, *, held: bool) -> Floats:
        """For each round, a summed loss in the units of the user's targets, and the weight that it is summed over."""
        return np.array([report[2 * held : 2 * held + 2] for report in self.reports]) * [self.survey.reach**2, 1]

    def result(self, n_rounds: int) -> Learned:
        trees = self.trees[: n_rounds * len(self.bias)]
        nodes, sizes = np.concatenate(trees), list(map(len, trees))
        weights = np.concatenate([report[4:] for report in self.reports[:n_rounds]])
        child = nodes["child"] + np.repeat(np.cumsum(sizes) - sizes, sizes)
        for node in np.flatnonzero(nodes["child"])[::-1].tolist():
            weights[node] = weights[child[node]] + weights[child[node] + 1]
        survey, losses = self.survey, _means(self.losses(held=False)[:n_rounds])
        return assembled(nodes, sizes, weights, survey.bins, self.recipe.loss, self.bias, survey.reach, losses)


def _means(losses: Floats) -> Floats:
    return losses[:, 0] / np.where(losses[:, 1] > 0, losses[:, 1], 1.0)


class _Rows:
    """As early stopping asks for them. Each row draws its fold."""

    n_jobs: int | None = 1

    def __init__(self, shards: Shards, loss: int, rules: BoostingRules, seed: int) -> None:
        survey, self.seed, self.new_booster = shards.survey, seed, partial(_Booster, shards, loss, rules, seed)
        self.n_rows, self.classifies = survey.n_rows, bool(survey.schema.classes)
        self.is_lone = survey.class_rows[: len(survey.schema.classes)] == 1

    def n_spare(self) -> int:
        return self.n_rows - int(self.is_lone.sum())

    def booster(self) -> _Booster:
        return self.new_booster(None)

    def probes(self, n_probes: int, n_folds: int) -> list[_Booster]:
        seed = self.seed + 2**31  # No tree has this seed.
        return [self.new_booster(_Holdout(fold, n_folds, seed, self.is_lone)) for fold in range(n_probes)]

    def held_losses(self, probes: list[_Booster]) -> Floats:
        return _means(np.sum([probe.losses(held=True) for probe in probes], axis=0))


def learn_boosting(estimator: Any, table: Partitions) -> Learned:
    survey, schema, schedule = table.survey, table.survey.schema, estimator.schedule()
    rules, loss = estimator.boosting_rules(schema, len(survey.usable)), estimator.loss_for(schema)
    if suits_one_worker(survey, schedule.n_rounds, len(schema.classes) if loss == SOFTMAX else 1):
        return learn_on_one_worker(estimator, Shards(table))
    return early_stopping.learn_boosting(_Rows(Shards(table), loss, rules, seed_of(estimator.random_state)), schedule)
