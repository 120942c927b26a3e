"""AdaBoost's rows on a cluster. Each shard has a state, and each round makes the next from the last."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.cluster.forests import grow_members
from rulewood.cluster.one_worker import learn_on_one_worker, suits_one_worker
from rulewood.cluster.partitions import Partitions
from rulewood.cluster.recipes import resampled
from rulewood.cluster.shards import Block, Shard, Shards, as_kernel_array, for_kernels
from rulewood.learn.ensembles import adaboost
from rulewood.learn.ensembles.bin_trees import BinTrees, find_leaves
from rulewood.learn.result import Learned
from rulewood.runtime.arrays import Flags, Floats, Longs


class _State(NamedTuple):
    weights: Floats
    excused: Flags | None
    ballots: Floats
    """The votes for each class, in the watched rows."""
    predictions: NDArray[Any]
    """Of the last member that was tried."""


def learn_adaboost(estimator: Any, table: Partitions) -> Learned:
    if suits_one_worker(table.survey, estimator.n_estimators):
        return learn_on_one_worker(estimator, Shards(table))
    return adaboost.learn_adaboost(_Rows(estimator, Shards(table)), estimator.plan())


class _Rows:
    def __init__(self, estimator: Any, shards: Shards) -> None:
        self.shards, self.survey, survey = shards, shards.survey, shards.survey
        self.plan, self.rules = estimator.plan(), estimator.tree_rules(len(survey.usable))
        self.n_classes, self.stride = len(survey.schema.classes), survey.watching_stride
        self.class_totals, self.total = survey.totals[: self.n_classes], survey.weight
        self.training_errors: list[float] = []
        excuses = estimator.excuses_outvoted_rows(self.n_classes)
        outvoted = [_outvoted_keys(shards) if excuses else None] * len(shards.futures)
        self.states = shards.each(partial(_first_state, self.n_classes, self.stride), outvoted)

    def attempt(self, seed: int) -> tuple[Learned, float]:
        shards, survey = self.shards, self.survey
        weigh = partial(_weigh, seed if self.plan.resamples else None, survey.n_rows / survey.weight)
        grown = grow_members(shards, self.rules, {seed: weigh}, survey.weight, self.states)[0]
        self.tried = shards.each(partial(_predicted, grown.tree, self.n_classes > 0), self.states)
        self.losses: Any = _mistakes
        if not self.n_classes:
            largest = max(shards.total(_largest_miss, self.tried))
            largest = largest if largest > 1e-9 * survey.reach else np.inf  # Less than that is the leaves' rounding.
            self.losses = partial(_numeric_losses, self.plan.algorithm, largest)
        wrong, weight = shards.total(partial(_error, self.losses), self.tried)
        return adaboost.as_member(grown, survey.bins), wrong / weight

    def accept(self, error: float, vote: float) -> None:
        shards = self.shards
        if self.n_classes:
            self.states = shards.each(partial(_voted, error, vote, self.stride), self.tried)
            wrong, weight = shards.total(partial(_training_error, self.stride), self.states)
            self.training_errors.append(wrong / weight)
        elif error:
            lighter = shards.each(partial(_shrunk, self.losses, self.plan.algorithm, vote), self.tried)
            self.states = shards.each(partial(_rescaled, self.total / shards.total(_weight, lighter)), lighter)


def _first_state(n_classes: int, stride: int, shard: Shard, outvoted: Longs | None) -> _State:
    excused = None if outvoted is None else np.isin(_keys(n_classes, shard), outvoted)
    ballots = np.zeros((len(shard.y[shard.every(stride)]), n_classes))
    return _State(shard.all_weights(), excused, ballots, np.empty(0))


def _weigh(seed: int | None, rate: float, block: Block, state: _State) -> Floats:
    weights = as_kernel_array(state.weights[block.rows])
    return weights if seed is None else resampled(weights, block, seed, rate, 1.0)


def _predicted(tree: BinTrees, classifies: bool, shard: Shard, state: _State) -> _State:
    tree, rows = for_kernels(tree), np.arange(len(shard.y), dtype=np.int32)
    find_leaves(tree, shard.cells, rows, np.empty(256, np.int32), leaf_of := np.empty_like(rows))
    return state._replace(predictions=adaboost.predictions_at(tree, leaf_of, classifies=classifies))


def _mistakes(shard: Shard, state: _State) -> Flags:
    return adaboost.mistakes(state.predictions, shard.y, state.excused)


def _largest_miss(shard: Shard, state: _State) -> list[float]:
    return [np.abs(state.predictions - shard.y).max()]


def _numeric_losses(loss: str, largest: float, shard: Shard, state: _State) -> Floats:
    return adaboost.numeric_losses(np.abs(state.predictions - shard.y) / largest, loss)


def _error(losses: Any, shard: Shard, state: _State) -> Floats:
    return np.array([(state.weights * losses(shard, state)).sum(), state.weights.sum()])


def _voted(error: float, vote: float, stride: int, shard: Shard, state: _State) -> _State:
    """Afterwards the predictions are the whole vote's, for the watched rows."""
    ballots, weights = state.ballots.copy(), as_kernel_array(state.weights)
    leading = adaboost.cast_votes(ballots, state.predictions[shard.every(stride)], vote)
    weights = adaboost.reweighted(weights, _mistakes(shard, state), error, vote) if error else weights
    return _State(weights, state.excused, ballots, leading)


def _training_error(stride: int, shard: Shard, state: _State) -> Floats:
    watched = shard.every(stride)
    weights = shard.all_weights()[watched]
    return np.array([weights[state.predictions != shard.y[watched]].sum(), weights.sum()])


def _shrunk(losses: Any, loss: str, vote: float, shard: Shard, state: _State) -> _State:
    worst = adaboost.numeric_losses(np.ones(1), loss)[0]
    return state._replace(weights=adaboost.shrunk(state.weights, losses(shard, state), worst, vote))


def _weight(shard: Shard, state: _State) -> float:
    return float(state.weights.sum())


def _rescaled(scale: float, shard: Shard, state: _State) -> _State:
    return state._replace(weights=adaboost.rescaled(state.weights, scale))


def _outvoted_keys(shards: Shards) -> Any:
    """The future keys of ``adaboost.outvoted_rows``. Equal rows meet in the part that their hash chooses."""
    n_classes, n_parts = len(shards.survey.schema.classes), len(shards.futures)
    parts = shards.exchange(partial(_sides, n_classes, n_parts), n_parts, partial(_losers, n_classes))
    return shards.client.submit(np.concatenate, parts, pure=False)


def _keys(n_classes: int, shard: Shard) -> Longs:
    return adaboost.side_keys(np.ascontiguousarray(shard.codes.T), shard.y, n_classes)


def _sides(n_classes: int, n_parts: int, shard: Shard, state: None) -> list[tuple[Longs, Floats]]:
    keys, side_of = np.unique(_keys(n_classes, shard), return_inverse=True)
    weights, part_of = np.bincount(side_of, shard.all_weights()), keys // n_classes % n_parts
    return [(keys[part_of == part], weights[part_of == part]) for part in range(n_parts)]


def _losers(n_classes: int, *pieces: tuple[Longs, Floats]) -> Longs:
    keys, weights = map(np.concatenate, zip(*pieces, strict=True))
    return np.unique(keys[adaboost.are_outvoted(keys, weights, n_classes)])
