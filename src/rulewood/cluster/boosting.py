"""Gradient boosting. A shard's state is its rows' scores; each round makes the next from the last."""

import heapq
import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rulewood.cluster.binary import BinaryDraft, as_bin_trees, column_gains
from rulewood.cluster.growing import Runs, grow
from rulewood.cluster.partitions import Partitions
from rulewood.cluster.recipes import thinned
from rulewood.cluster.routing import Router
from rulewood.cluster.shards import Block, Shard, Shards
from rulewood.cluster.survey import Survey
from rulewood.estimators.checks import seed_of
from rulewood.learn.ensembles.best_first import LARGEST_STEP, BoostingRules
from rulewood.learn.ensembles.bin_trees import as_forest
from rulewood.learn.ensembles.early_stopping import ROUNDS_AT_A_TIME, ROWS_TO_SPARE_A_TENTH
from rulewood.learn.ensembles.gradient_boosting import starting_scores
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
from rulewood.learn.result import Learned, as_shares
from rulewood.runtime import progress
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.kernel import kernel

_WATCHED_ROWS = 2_000
_FEWEST_ROWS_TO_HOLD_OUT = 200
_LEAST_GAIN = 1e-5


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
    learning_share: float
    """The other rows are held out."""
    fit_seed: int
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
            scores, normalisers = (
                np.require(array, requirements=["C", "W", "A"]) for array in state.blocks[block.index]
            )
        weights = thinned(block.weights, block.first_row, self.fit_seed + 2**31, self.learning_share)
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
        if recipe.learning_share < 1:
            held = np.flatnonzero(problem.weights == 0).astype(np.int32)
            losses[2:] += total_loss(problem, held, block.weights), block.weights[held].sum()
    return _Scores(blocks, np.concatenate([losses, *(weights for _, _, weights in trees)]))


@kernel
def _add_leaves(node_of: Ints, values: Floats, weights: Floats, scores: Floats, totals: Floats) -> None:
    for row in range(scores.size):
        scores[row] += values[node_of[row]]
        totals[node_of[row]] += weights[row]


class _BestFirstDraft(BinaryDraft):
    """The tree that always splitting the best leaf gives, in about as many passes as it has levels.

    Each pass splits all the leaves that would be chosen if no better one turned up. Those displaced later are undone.
    """

    def __init__(self, survey: Survey, recipe: _Gradients, plan: BoostingRules) -> None:
        limits = {"min_rows": plan.min_rows, "min_weight": 1e-3, "l2": plan.l2, "smoothing": 10, "gaps_follow_rows": 1}
        super().__init__(survey, recipe, recipe.seed, plan.directions, **limits)
        self.plan, self.chosen, self.is_asked = plan, np.zeros(0, np.int32), {0}

    def may_split(self, nodes: Longs) -> Any:
        return (self.nodes["gain"][nodes] > 0) & (self.depth[nodes] + 1 < (self.plan.max_depth or np.inf))

    def search(self, nodes: Ints, runs: Runs) -> None:
        self.find_splits(nodes, runs, self.plan.n_columns)
        self.chosen = self._best_first()
        fresh = self.chosen[self.routes["child"][self.chosen] == 0]
        children, parents = self.split(fresh), self.nodes[fresh]
        left, right = children[::2], children[1::2]
        self.sums[left] = np.column_stack([parents["left_gradient"], parents["left_mass"]])
        self.sums[right] = self.sums[fresh] - self.sums[left]
        for name in ("lower", "upper"):
            self.nodes[name][children] = np.repeat(parents[name], 2)
        middle, direction = (self._values(left) + self._values(right)) / 2, self.directions[parents["column"]]
        for sign, below, above in ((1, left, right), (-1, right, left)):
            own = direction == sign
            self.nodes["upper"][below[own]] = self.nodes["lower"][above[own]] = middle[own]
        # The children of the last split that there is room for will never be split.
        firsts = self.routes["child"][self.chosen[: self.plan.max_leaves - 2]]
        firsts = firsts[self.depth[firsts] < (self.plan.max_depth or np.inf)].tolist()
        wanted = [node for first in firsts for node in (first, first + 1) if node not in self.is_asked]
        self.is_asked.update(wanted)
        self.waiting = np.append(self.waiting, np.array(wanted, np.int32))

    def _best_first(self) -> Ints:
        gains, child = self.nodes["gain"].tolist(), self.routes["child"].tolist()
        chosen: list[int] = []
        heap = [(-gains[0], 0)]
        while heap and heap[0][0] < 0 and len(chosen) < self.plan.max_leaves - 1:
            chosen.append(node := heapq.heappop(heap)[1])
            for other in (child[node], child[node] + 1) if child[node] else ():
                heapq.heappush(heap, (-gains[other], other))
        return np.array(chosen, np.int32)

    def _values(self, nodes: Any) -> Floats:
        values = self.sums[nodes, 0] * self.recipe.units.gradient / (self.weights(nodes) + self.plan.l2)
        return values.clip(self.nodes["lower"][nodes], self.nodes["upper"][nodes])

    def finished(self) -> tuple[Any, Any]:
        """The records and the routes of the nodes that stand."""
        firsts = self.routes["child"][self.chosen]
        kept = np.append(0, np.column_stack([firsts, firsts + 1])).astype(np.intp)
        child = np.zeros(self.n_nodes, np.int32)
        child[self.chosen] = 1 + 2 * np.arange(len(self.chosen))
        nodes, routes = self.nodes[kept], self.routes[kept]
        nodes["child"] = routes["child"] = child[kept]
        nodes["value"][1:] = self.plan.learning_rate * self._values(kept[1:]).clip(-LARGEST_STEP, LARGEST_STEP)
        return nodes, routes


class _Booster:
    def __init__(self, shards: Shards, loss: int, rules: BoostingRules, seed: int, learning_share: float) -> None:
        self.shards, self.survey, self.rules, survey = shards, shards.survey, rules, shards.survey
        self.bias = starting_scores(survey.outline(), loss, survey.totals)[0]
        units, start = shards.units(survey.weight, LARGEST_RESIDUAL), self.bias * bool(survey.schema.classes)
        self.recipe = _Gradients(loss, units, start, survey.centre, survey.reach, learning_share, seed, rules.subsample)
        self.states: Any = None
        self.rounds: list[list[Any]] = []
        self.reports: list[Floats] = []

    def run(self, n_rounds: int, advance: progress.Advance) -> None:
        shards, pending, stride = self.shards, [], -(-self.survey.n_rows // _WATCHED_ROWS)
        for _ in range(n_rounds):
            first = self.recipe.fit_seed * 1_000_003 + 2 * len(self.rounds) * len(self.bias)
            recipes = [replace(self.recipe, score=k, seed=(first + 2 * k) % 2**31) for k in range(len(self.bias))]
            grow(shards, drafts := [_BestFirstDraft(self.survey, one, self.rules) for one in recipes], self.states)
            trees = [draft.finished() for draft in drafts]
            steps = [(routes, nodes["value"].copy()) for nodes, routes in trees]
            self.states = shards.each(partial(_advanced, self.recipe, steps, stride), self.states)
            pending.append(shards.client.map(operator.attrgetter("report"), self.states, key="report", pure=False))
            self.rounds.append([nodes for nodes, _ in trees])
            advance(1)
        self.reports += map(shards.sum_of, pending)

    def losses(self, *, held: bool) -> Floats:
        totals, weights = np.array([report[2 * held : 2 * held + 2] for report in self.reports]).T
        return totals * self.survey.reach**2 / np.where(weights > 0, weights, 1.0)

    def result(self, n_rounds: int) -> Learned:
        bins, trees, gains = self.survey.bins, [], np.zeros(len(self.survey.schema.columns))
        for members, report in zip(self.rounds[:n_rounds], self.reports, strict=False):
            for nodes, weights in zip(members, np.split(report[4:], np.cumsum(list(map(len, members)))), strict=False):
                weights, child = weights.copy(), nodes["child"]
                for node in np.flatnonzero(child)[::-1].tolist():
                    weights[node] = weights[child[node]] + weights[child[node] + 1]
                trees.append(as_bin_trees(nodes, weights, nodes["value"][child == 0, None].copy(), bins.is_category))
                gains += column_gains(nodes, len(gains))
        link: Any = {LOGISTIC: "logistic", SOFTMAX: "softmax"}.get(self.recipe.loss, "identity")
        first_score = np.tile(np.arange(len(self.bias), dtype=np.int32), n_rounds)
        forest = replace(
            as_forest(trees, bins, self.survey.reach, 1), first_score=first_score, bias=self.bias, link=link
        )
        return Learned(forest, {"importances": as_shares(gains), "training_losses": self.losses(held=False)[:n_rounds]})


def learn_boosting(estimator: Any, table: Partitions) -> Learned:
    """Early stopping holds out some rows. A large table keeps that model; a smaller one then learns from all rows."""
    survey, shards, record = table.survey, Shards(table), {}
    rules, loss = estimator.boosting_rules(survey.schema, len(survey.usable)), estimator.loss_for(survey.schema)
    new_booster = partial(_Booster, shards, loss, rules, seed_of(estimator.random_state))
    stops = estimator.n_estimators is None if estimator.early_stopping == "auto" else estimator.early_stopping
    n_rounds = estimator.n_estimators or (1_000 if stops else 100)
    if stops and survey.n_rows < _FEWEST_ROWS_TO_HOLD_OUT:
        n_rounds = min(n_rounds, 100)
    elif stops:
        is_large = survey.n_rows >= ROWS_TO_SPARE_A_TENTH
        probe = new_booster(0.9 if is_large else 0.8)
        record["validation_losses"], best = _probe(probe, n_rounds, estimator.n_iter_no_change)
        if is_large:
            shape, learned = probe.result(best)
            return Learned(shape, learned | record)
        n_rounds = min(n_rounds, round(1.1 * best))
    booster = new_booster(1.0)
    with progress.task("Boosting", n_rounds) as advance:
        booster.run(n_rounds, advance)
    shape, learned = booster.result(n_rounds)
    return Learned(shape, learned | record)


def _probe(probe: _Booster, n_rounds: int, patience: int) -> tuple[Floats, int]:
    with progress.task("Choosing the number of rounds", n_rounds) as advance:
        while True:
            probe.run(min(ROUNDS_AT_A_TIME, n_rounds - len(probe.rounds)), advance)
            losses = probe.losses(held=True)
            price = _LEAST_GAIN * (losses[0] if probe.survey.schema.classes else losses.min())
            best = 1 + int(np.argmin(losses + np.arange(len(losses)) * price))
            if len(losses) >= min(n_rounds, best + patience):
                return losses, best
