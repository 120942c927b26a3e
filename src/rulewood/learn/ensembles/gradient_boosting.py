"""Gradient boosting (Friedman, 2001) with Newton steps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from rulewood.learn.ensembles.best_first import BoostingRules, Workshop, grow, new_workshop, serve
from rulewood.learn.ensembles.bin_trees import BinTrees, as_forest
from rulewood.learn.ensembles.draws import evenly_spaced
from rulewood.learn.ensembles.histograms import cells_of, units_for
from rulewood.learn.ensembles.losses import (
    ABSOLUTE,
    LARGEST_RESIDUAL,
    LOGISTIC,
    SOFTMAX,
    Problem,
    fill_normalisers,
    total_loss,
)
from rulewood.learn.result import Learned, as_shares
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Flags, Floats, Ints
from rulewood.runtime.crew import with_crew
from rulewood.runtime.threads import checkpoint, parallel_map, parallel_ranges, thread_count
from rulewood.table.binning import N_CUTS, Bins, binned
from rulewood.table.dataset import Dataset

_WORK_FOR_A_THREAD = 60_000


class RowsInMemory:
    """As early stopping asks for them."""

    def __init__(self, data: Dataset, loss: int, rules: BoostingRules, seed: int, n_jobs: int | None) -> None:
        self.data, self.loss, self.rules, self.seed, self.n_jobs = data, loss, rules, seed, n_jobs
        self.n_rows, self.classifies = data.n_rows, data.n_classes > 0

    def _spare(self) -> Flags:
        return np.bincount(self.data.y)[self.data.y] > 1 if self.classifies else np.ones(self.n_rows, dtype=np.bool_)

    def n_spare(self) -> int:
        return int(np.count_nonzero(self._spare()))

    def booster(self) -> "Booster":
        return Booster(self.data, self.loss, self.rules, self.seed, None, self.n_jobs)

    def probes(self, n_probes: int, n_folds: int) -> "list[Booster]":
        spare, folds = self._spare(), self.data.folds(n_folds, self.seed)
        tests = [held for fold in range(n_probes) if (held := spare & (folds == fold)).any()]
        n_jobs = self.n_jobs if len(tests) == 1 else 1
        return [Booster(self.data, self.loss, self.rules, self.seed, held, n_jobs) for held in tests]

    def held_losses(self, probes: "list[Booster]") -> Floats:
        rows = np.concatenate([probe.held for probe in probes])
        return probes[0].mean_losses(np.sum([probe.held_losses for probe in probes], axis=0), rows)


class Booster:
    """An ensemble being fitted. Rows that are held out are scored as it grows, but it does not learn from them."""

    def __init__(
        self, data: Dataset, loss: int, rules: BoostingRules, seed: int, held: Flags | None, n_jobs: int | None
    ) -> None:
        self.data, self.rules, self.seed, self.cells = data, rules, seed, cells_of(data, n_jobs)
        weights = data.weights if held is None else data.weights * ~held
        self.bias, self.scale = starting_scores(data, loss, weights)
        targets = (data.y - self.bias) / self.scale if not data.n_classes else data.y.astype(np.float64)
        scores = np.repeat(self.bias[:, None] * bool(data.n_classes), data.n_rows, axis=1)
        units = units_for(data.n_rows, weights.sum(), LARGEST_RESIDUAL)
        self.problem = Problem(loss, targets, weights, scores, np.zeros(data.n_rows), units)
        self.sums = np.empty(data.n_rows)

        columns = data.usable_columns
        work = data.n_rows * (len(columns) + 4) + 30 * int(self.cells.n_bins[columns].sum())
        n_threads = max(1, min(thread_count(n_jobs), work * len(scores) // _WORK_FOR_A_THREAD))
        # Many classes keep the threads busy with a tree each; otherwise they share each tree.
        self.n_threads, self.shares_trees = n_threads, len(scores) < 3 * n_threads and work > 2 * _WORK_FOR_A_THREAD
        crews = [n_threads] if self.shares_trees else [1] * n_threads
        self.shops = [new_workshop(self.cells, self.problem, columns, rules, size) for size in crews]

        learning = np.flatnonzero(weights).astype(np.int32)
        self.watched = learning[evenly_spaced(len(learning))]
        self.held = np.flatnonzero(weights == 0).astype(np.int32)
        self.trees: list[Any] = []
        self.training_losses: list[float] = []
        self.held_losses: list[float] = []
        self._normalise()

    @property
    def n_rounds(self) -> int:
        return len(self.training_losses)

    def run(self, n_rounds: int, advance: Callable[[float], None]) -> None:
        shop = self.shops[0]

        def lead() -> None:
            for _ in range(n_rounds):
                self.trees += parallel_map(self._grow, range(len(self.bias)), len(self.shops))
                self._normalise()
                self.training_losses.append(total_loss(self.problem, self.watched, self.data.weights))
                if len(self.held):
                    self.held_losses.append(total_loss(self.problem, self.held, self.data.weights))
                advance(1)

        with_crew(lead, lambda task: serve(self.cells, self.problem, shop, task), shop.board)

    def _grow(self, score: int) -> Any:
        checkpoint()
        seed = tree_seed(self.seed, self.n_rounds * len(self.bias) + score)
        shop = self.shops.pop()
        try:
            n_nodes = grow(self.cells, self.problem, shop, score, seed)
            if self.problem.loss == ABSOLUTE and n_nodes > 1:
                self._step_to_medians(shop, n_nodes)
            return shop.nodes[:n_nodes].tobytes()
        finally:
            self.shops.append(shop)

    def _step_to_medians(self, shop: Workshop, n_nodes: int) -> None:
        problem, nodes = self.problem, shop.nodes
        for leaf in np.flatnonzero(nodes["child"][:n_nodes] == 0):
            spans = shop.spans[:, leaf].tolist()
            drawn = np.concatenate([shop.rows[span[0] : span[1]] for span in spans])
            residuals = problem.targets[drawn] - problem.scores[0, drawn]
            median = _median(residuals, problem.weights[drawn] if shop.job["is_weighted"] else None)
            nodes["value"][leaf] = self.rules.learning_rate * min(
                max(median, nodes["lower"][leaf]), nodes["upper"][leaf]
            )
            for rows in (drawn, *(shop.rows[span[2] : span[3]] for span in spans)):
                problem.scores[0, rows] += nodes["value"][leaf]

    def _normalise(self) -> None:
        problem = self.problem

        def fill(start: int, stop: int) -> None:
            fill_normalisers(problem.scores, start, stop, self.sums, problem.normalisers)

        if problem.loss == SOFTMAX:
            parallel_ranges(fill, self.data.n_rows, 200_000 // len(self.bias), self.n_threads)

    def mean_losses(self, totals: Floats | list[float], rows: Ints) -> Floats:
        """In the units of the user's targets."""
        scale = self.scale if self.problem.loss == ABSOLUTE else self.scale**2
        return np.asarray(totals) * scale / self.data.weights[rows].sum()

    def result(self, n_rounds: int) -> Learned:
        trees, dtype = self.trees[: n_rounds * len(self.bias)], self.shops[0].nodes.dtype
        nodes, sizes = np.frombuffer(b"".join(trees), dtype=dtype), [len(tree) // dtype.itemsize for tree in trees]
        weights, bins = nodes["weight"] * self.problem.units.weight, binned(self.data, 1).bins
        losses = self.mean_losses(self.training_losses[:n_rounds], self.watched)
        return assembled(nodes, sizes, weights, bins, self.problem.loss, self.bias, self.scale, losses)


def tree_seed(seed: int, position: int) -> int:
    """A tree draws its rows by this seed, and its columns by the next."""
    return (seed * 1_000_003 + 2 * position) % 2**31


def assembled(
    nodes: Any, sizes: list[int], weights: Floats, bins: Bins, loss: int, bias: Floats, scale: float, losses: Floats
) -> Learned:
    """The model, from its trees' ``SPLIT`` records end to end, and its training losses."""
    values = nodes["value"][nodes["child"] == 0][:, None].copy()
    forest = as_forest([as_bin_trees(nodes, sizes, weights, values, bins)], bins, scale, 1)
    link: Any = {LOGISTIC: "logistic", SOFTMAX: "softmax"}.get(loss, "identity")
    first_score = np.tile(np.arange(len(bias), dtype=np.int32), len(losses))
    record = {"importances": as_shares(column_gains(nodes, bins)), "training_losses": losses}
    return Learned(replace(forest, first_score=first_score, bias=bias, link=link), record)


def starting_scores(data: Dataset, loss: int, weights: Floats) -> tuple[Floats, float]:
    """The best constant scores, and the unit in which the trees work."""
    if data.n_classes:
        totals = np.bincount(data.y, weights, minlength=data.n_classes)
        logs = np.log(np.maximum(totals / totals.sum(), 1e-15))
        return (np.diff(logs) if loss == LOGISTIC else logs - logs.mean()), 1.0
    centre = _median(data.y, weights) if loss == ABSOLUTE else np.average(data.y, weights=weights)
    return np.array([centre]), float(np.abs(data.y - centre).max()) or 1.0


def _median(values: Floats, weights: Floats | None) -> float:
    """The smallest value that has half of the weight at or below it."""
    if weights is None:
        return float(np.partition(values, (len(values) - 1) // 2)[(len(values) - 1) // 2])
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(below, below[-1] / 2 * (1 - 1e-12))]])


def column_gains(nodes: Any, bins: Bins) -> Floats:
    inner = nodes["child"] != 0
    return np.bincount(nodes["column"][inner], nodes["gain"][inner], minlength=len(bins.n_bins)).astype(np.float64)


def as_bin_trees(nodes: Any, sizes: list[int], weights: Floats, values: Floats, bins: Bins) -> BinTrees:
    """From trees' ``SPLIT`` records end to end, each node's weight and each leaf's values."""
    roots = np.cumsum([0, *sizes[:-1]])
    is_leaf = nodes["child"] == 0
    on_category = ~is_leaf & bins.is_category[nodes["column"]]
    test = np.where(on_category, -1 - np.cumsum(on_category), nodes["column"] * N_CUTS + nodes["cut"])
    test[is_leaf] = LEAF
    child = np.where(is_leaf, np.cumsum(is_leaf) - 1, nodes["child"] + np.repeat(roots, sizes))
    subsets = np.column_stack([nodes["right"][on_category], nodes["column"][on_category]]).ravel()
    return BinTrees(roots.astype(np.int32), test.astype(np.int32), child.astype(np.int32), weights, subsets, values)
