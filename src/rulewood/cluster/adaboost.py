"""AdaBoost. A shard's state is its rows' weights; each round makes the next from the last."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rulewood.cluster.forests import grow_members
from rulewood.cluster.partitions import Partitions
from rulewood.cluster.recipes import resampled
from rulewood.cluster.routing import Router
from rulewood.cluster.shards import Block, Shard, Shards
from rulewood.learn.ensembles.adaboost import LIGHTEST, Plan
from rulewood.learn.ensembles.bin_trees import as_forest
from rulewood.learn.ensembles.draws import member_seeds
from rulewood.learn.ensembles.folding import fold
from rulewood.learn.result import Learned, as_shares
from rulewood.models.decision import decide
from rulewood.runtime import progress
from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import notice


class _Judge(NamedTuple):
    """One member, as the workers need it to find each row's loss."""

    routes: Any
    answers: Floats
    loss: str | None
    """None for classes."""
    largest: float = 1.0

    def losses(self, shard: Shard) -> Floats:
        router, parts = Router(self.routes), []
        for block in shard.blocks():
            parts.append(np.abs(self.answers[router.leaves(shard, block, block.weights)] - block.y))
        sizes = np.concatenate(parts) / self.largest
        if self.loss is None:
            return sizes.clip(max=1)
        return sizes if self.loss == "linear" else sizes**2 if self.loss == "square" else -np.expm1(-sizes)


def _weights(shard: Shard, state: Floats | None) -> Floats:
    return state if state is not None else np.ones(len(shard.y)) if shard.weights is None else shard.weights


def _weigh(seed: int | None, rate: float, block: Block, state: Floats | None) -> Floats:
    weights = block.weights if state is None else state[block.rows].copy()
    return weights if seed is None else resampled(weights, block.first_row, seed, rate, 1.0)


def _largest_residual(judge: _Judge, shard: Shard, state: Any) -> list[float]:
    return [judge._replace(loss="linear").losses(shard).max()]


def _error(judge: _Judge, shard: Shard, state: Floats | None) -> Floats:
    weights = _weights(shard, state)
    return np.array([(weights * judge.losses(shard)).sum(), weights.sum()])


def _reweighted(judge: _Judge, vote: float, scale: float, shard: Shard, state: Floats | None) -> Floats:
    return np.maximum(_weights(shard, state) * scale * np.exp(vote * (judge.losses(shard) - 1)), LIGHTEST)


def _next_total(judge: _Judge, vote: float, shard: Shard, state: Floats | None) -> float:
    return float(_reweighted(judge, vote, 1.0, shard, state).sum())


def _round(shards: Shards, rules: Any, plan: Plan, seed: int, states: Any) -> tuple[Learned, _Judge, float]:
    survey = shards.survey
    weigh = partial(_weigh, seed if plan.resamples else None, survey.n_rows / survey.weight)
    draft = grow_members(shards, rules, {seed: weigh}, survey.weight, states)[0]
    (tree, gains), routes = draft.finished(), draft.routes[: draft.n_nodes]
    if survey.schema.classes:
        judge = _Judge(routes, decide(draft.answers(), None).astype(np.float64), None)
    else:
        judge = _Judge(routes, draft.answers()[:, 0], plan.algorithm)
        largest = max(shards.total(partial(_largest_residual, judge), states))
        judge = judge._replace(largest=largest if largest > 1e-9 * survey.reach else np.inf)
    wrong, weight = shards.total(partial(_error, judge), states)
    return Learned(as_forest([tree], survey.bins, 1.0, 1), {"importances": as_shares(gains)}), judge, wrong / weight


def learn_adaboost(estimator: Any, table: Partitions) -> Learned:
    survey, shards, plan = table.survey, Shards(table), estimator.plan()
    rules, states = estimator.tree_rules(len(survey.usable)), None
    kept: list[tuple[Learned, float, float]] = []
    failed: list[tuple[Learned, float, float]] = []
    with progress.task("Boosting", plan.n_rounds) as advance:
        while plan.goes_on(len(kept), len(failed)):
            seed = member_seeds([plan.seed, len(kept), len(failed)], 1)[0]
            member, judge, error = _round(shards, rules, plan, seed, states)
            if (vote := plan.vote(error, survey.totals, survey.weight)) is None:
                failed.append((member, error, 1.0))
                continue
            kept, failed = [*kept, (member, error, vote)], []
            if not error:
                break
            total = survey.weight * (error + (1 - error) * math.exp(-vote))
            total = total if judge.loss is None else shards.total(partial(_next_total, judge, vote), states)
            states = shards.each(partial(_reweighted, judge, vote, survey.weight / total), states)
            advance(1)
    if not kept:
        kept = [min(failed, key=lambda outcome: outcome[1])]
        notice(
            f"AdaBoost stopped at once, at an error of {kept[0][1]:.3g}. That model is kept alone: use deeper trees."
        )
    members, errors, votes = zip(*kept, strict=True)
    combine: Any = "mean" if len(members) == 1 else "vote" if survey.schema.classes else "median"
    shape, record = fold(members, np.array(votes), combine)
    return Learned(shape, record | {"estimator_errors": np.array(errors), "votes": np.array(votes)})
