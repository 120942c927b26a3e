"""Gradient boosting. A shard's state is its rows' scores; each round makes the next from the last."""

import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rulewood.cluster.best_first import BestFirstDraft
from rulewood.cluster.growing import grow
from rulewood.cluster.partitions import Partitions
from rulewood.cluster.recipes import drawn_fold, thinned
from rulewood.cluster.routing import Router
from rulewood.cluster.shards import Block, Shard, Shards, as_kernel_array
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
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.kernel import kernel


class _Holdout(NamedTuple):
    fold: int
    n_folds: int
    seed: int
    lone_classes: Longs
    """Those of one row, which is never held out."""

    def learning_weights(self, block: Block) -> Floats:
        is_kept = drawn_fold(block.first_row, len(block.y), self.seed, self.n_folds) != self.fold
        return block.weights * (is_kept | np.isin(block.y, self.lone_classes) if len(self.lone_classes) else is_kept)


@dataclass(frozen=True, eq=False)
class _Scores:
    blocks: list[tuple[Floats, Floats]]
    """Each block's scores and softmax normalisers."""
    report: Floats
    """The last round's training loss and weight, its held-out loss and weight, then the weight in each node."""

    def __sizeof__(self) -> int:
        return sum(array.nbytes for block in self.blocks for array in block)


@dataclass(frozen=True, eq=False)
class _Gradients:
    """The recipe of one tree."""

    loss: int
    units: Units
    bias: Floats
    centre: float
    reach: float
    holdout: _Holdout | None
    subsample: float
    score: int = 0
    seed: int = 0
    width = 2
    by_class = False

    def problem(self, block: Block, state: _Scores | None) -> Problem:
        targets = block.y if self.loss in (LOGISTIC, SOFTMAX) else (block.y - self.centre) / self.reach
        if state is None:
            scores = np.repeat(self.bias[:, None], len(targets), axis=1)
            normalisers = self.normalisers(scores)
        else:
            scores, normalisers = map(as_kernel_array, state.blocks[block.index])
        weights = block.weights if self.holdout is None else self.holdout.learning_weights(block)
        return Problem(self.loss, targets, weights, scores, normalisers, self.units)

    def normalisers(self, scores: Floats) -> Floats:
        found = np.empty(scores.shape[1] if self.loss == SOFTMAX else 0)
        fill_normalisers(scores, 0, len(found), np.empty(len(found)), found)
        return found

    def fill(self, block: Block, state: Any, stats: Longs) -> Floats:
        problem = self.problem(block, state)
        fill_stats(problem, self.score, 0, len(block.y), stats)
        return thinned(problem.weights, block.first_row, self.seed, self.subsample)


def _advanced(recipe: _Gradients, trees: list[Any], stride: int, shard: Shard, state: _Scores | None) -> _Scores:
    """Add a round's trees, each as its routes and its nodes' values."""
    trees = [(Router(routes), values.copy(), np.zeros(len(values))) for routes, values in trees]
    blocks, losses = [], np.zeros(4)
    for block in shard.blocks():
        problem = recipe.problem(block, state)
        scores = problem.scores.copy()
        for own, (router, values, weights) in zip(scores, trees, strict=True):
            _add_leaves(router.leaves(shard, block, block.weights), values, problem.weights, own, weights)
        blocks.append((scores, recipe.normalisers(scores)))
        problem = problem._replace(scores=scores, normalisers=blocks[-1][1])
        watched = np.arange(-block.first_row % stride, len(block.y), stride, dtype=np.int32)
        losses[:2] += total_loss(problem, watched, problem.weights), problem.weights[watched].sum()
        if recipe.holdout is not None:
            held = np.flatnonzero(problem.weights == 0).astype(np.int32)
            losses[2:] += total_loss(problem, held, block.weights), block.weights[held].sum()
    return _Scores(blocks, np.concatenate([losses, *(weights for _, _, weights in trees)]))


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
        self.recipe = _Gradients(loss, units, start, survey.centre, survey.reach, holdout, rules.subsample)
        self.states: Any = None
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
            pending.append(shards.client.map(operator.attrgetter("report"), self.states, key="report", pure=False))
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
        self.lone_classes = np.flatnonzero(survey.class_rows == 1)

    def n_spare(self) -> int:
        return self.n_rows - len(self.lone_classes)

    def booster(self) -> _Booster:
        return self.new_booster(None)

    def probes(self, n_probes: int, n_folds: int) -> list[_Booster]:
        seed = self.seed + 2**31  # No tree has this seed.
        return [self.new_booster(_Holdout(fold, n_folds, seed, self.lone_classes)) for fold in range(n_probes)]

    def held_losses(self, probes: list[_Booster]) -> Floats:
        return _means(np.sum([probe.losses(held=True) for probe in probes], axis=0))


def learn_boosting(estimator: Any, table: Partitions) -> Learned:
    schema = table.survey.schema
    rules, seed = estimator.boosting_rules(schema, len(table.survey.usable)), seed_of(estimator.random_state)
    rows = _Rows(Shards(table), estimator.loss_for(schema), rules, seed)
    return early_stopping.learn_boosting(rows, estimator.schedule())
