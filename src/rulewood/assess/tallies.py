"""Scores from batches of predictions, in constant memory."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.assess.metrics import Scores
from rulewood.models.decision import decide
from rulewood.runtime.arrays import Floats, Ints

LEAST_PROBABILITY = 1e-15
_MOST_SCORES = 2**19  # Distinct scores held for AUC, over all classes.
_Z = 1.959964  # For 95% intervals.


def wilson_interval(share: float, n_rows: float) -> tuple[float, float]:
    spread = _Z**2 / n_rows
    middle, half = share + spread / 2, math.sqrt(max(0, share * (1 - share)) * spread + spread**2 / 4)
    return max(0.0, (middle - half) / (1 + spread)), min(1.0, (middle + half) / (1 + spread))


class _Moments:
    """A running weighted mean and variance."""

    def __init__(self) -> None:
        self.weight = self.square_weight = self.mean = self.squares = 0.0

    def add(self, values: Floats, weights: Floats) -> None:
        if not (weight := float(weights.sum())):
            return
        mean = float((values * weights).sum()) / weight
        shift, share = mean - self.mean, weight / (self.weight + weight)
        self.squares += float(((values - mean) ** 2 * weights).sum()) + shift * shift * self.weight * share
        self.mean += shift * share
        self.weight += weight
        self.square_weight += float((weights * weights).sum())

    @property
    def effective_rows(self) -> float:
        """As many rows of equal weight would be as informative (Kish)."""
        return self.weight**2 / self.square_weight

    def interval(self) -> tuple[float, float]:
        """For a mean of losses, which cannot be negative."""
        if self.effective_rows < 2:
            return math.nan, math.nan
        half = _Z * math.sqrt(self.squares / self.weight / (self.effective_rows - 1))
        return max(0.0, self.mean - half), self.mean + half


class Ranking(NamedTuple):
    """The weight of one class's rows, and of the rest, at each probability given to it, in rising order."""

    probabilities: Floats
    inside: Floats
    outside: Floats


class _Ranking:
    """The weight of one class and of the rest at each distinct score, which is all that AUC needs.

    Past ``most`` scores, it rounds away the last bits of their log odds, so that only near neighbours become ties.
    """

    def __init__(self, most: int) -> None:
        self.most, self.mask = most, -1
        self.keys, self.inside, self.outside = np.empty(0), np.empty(0), np.empty(0)

    def add(self, probabilities: Floats, is_inside: NDArray[np.bool_], weights: Floats) -> None:
        with np.errstate(divide="ignore"):
            odds = np.log(probabilities / (1 - probabilities.clip(max=1)))
        keys = np.concatenate([self.keys, odds])
        inside = np.concatenate([self.inside, weights * is_inside])
        outside = np.concatenate([self.outside, weights * ~is_inside])
        order = keys.argsort()
        keys = keys[order]
        while True:
            keys = (keys.view(np.int64) & self.mask).view(np.float64)
            starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
            if len(starts) <= self.most:
                break
            self.mask <<= 28 if self.mask == -1 else 2
        self.keys = keys[starts]
        self.inside, self.outside = (np.add.reduceat(part[order], starts) for part in (inside, outside))

    def auc(self) -> float:
        pairs = self.inside.sum() * self.outside.sum()
        return (self.inside * (self.outside.cumsum() - self.outside / 2)).sum() / pairs if pairs else math.nan


class ClassTally:
    def __init__(self, classes: Iterable[str], costs: Floats | None = None) -> None:
        self.classes, self.costs = list(classes), costs
        self.n_rows, self._n_known = 0, len(self.classes)
        self._confusion = np.zeros((self._n_known, self._n_known))
        self._losses, self._costs = _Moments(), _Moments()
        self._rankings = [_Ranking(max(4096, _MOST_SCORES // self._n_known)) for _ in self.classes]

    def add_class(self, name: str) -> int:
        """Make room for a class that the model never saw. Its rows are all errors, of cost 1."""
        self.classes.append(name)
        return len(self.classes) - 1

    def add(self, labels: Ints, probabilities: Floats, choices: Ints, weights: Floats) -> None:
        self.n_rows += len(labels)
        if extra := len(self.classes) - len(self._confusion):
            self._confusion = np.pad(self._confusion, (0, extra))
        np.add.at(self._confusion, (labels, choices), weights)
        known, column = labels < self._n_known, labels.clip(max=self._n_known - 1)
        truth = probabilities[np.arange(len(labels)), column] * known
        self._losses.add(-np.log(truth.clip(LEAST_PROBABILITY, 1)), weights)
        if self.costs is not None:
            self._costs.add(np.where(known, self.costs[column, choices], 1), weights)
        for position in self._ranked():
            self._rankings[position].add(probabilities[:, position], labels == position, weights)

    def _ranked(self) -> range:
        return range(self._n_known == 2, self._n_known)  # Two classes have one AUC.

    def rankings(self) -> dict[int, Ranking]:
        """By class position; of two classes, only the second."""
        ranked = {position: self._rankings[position] for position in self._ranked()}
        return {
            position: Ranking(np.exp(-np.logaddexp(0, -held.keys)), held.inside, held.outside)
            for position, held in ranked.items()
        }

    def scores(self) -> Scores:
        totals, right = self._confusion.sum(axis=1), self._confusion.diagonal()
        areas = [area for position in self._ranked() if not math.isnan(area := self._rankings[position].auc())]
        metrics = {
            "accuracy": float(right.sum() / totals.sum()),
            "balanced_accuracy": float(np.mean(right[totals > 0] / totals[totals > 0])),
            "auc": float(np.mean(areas)) if areas else math.nan,
            "log_loss": self._losses.mean,
        }
        intervals = {
            "accuracy": wilson_interval(metrics["accuracy"], self._losses.effective_rows),
            "log_loss": self._losses.interval(),
        }
        if self.costs is not None:
            metrics["cost"], intervals["cost"] = self._costs.mean, self._costs.interval()
        return Scores(self.n_rows, metrics, intervals, tuple(self.classes), self._confusion.copy())

    def baselines(self) -> dict[str, Scores]:
        """The best constant answers for the rows tallied."""
        totals, size, scores = self._confusion.sum(axis=1), len(self.classes), {}
        prices = None if self.costs is None else 1 - np.eye(size)
        if prices is not None:
            prices[: self._n_known, : self._n_known] = self.costs
        shares = np.tile(totals / totals.sum(), (size, 1))
        for name, costs in baseline_rules(True, prices).items():
            tally = ClassTally(self.classes, prices)
            tally.add(np.arange(size, dtype=np.int32), shares, decide(shares, costs), totals)
            scores[name] = replace(tally.scores(), n_rows=self.n_rows, intervals={})
        return scores


class NumberTally:
    def __init__(self) -> None:
        self.n_rows = 0
        self._targets, self._squares, self._distances = _Moments(), _Moments(), _Moments()

    def add(self, targets: Floats, outputs: Floats, choices: object, weights: Floats) -> None:
        """Takes what ``ClassTally.add`` takes; there are no ``choices``."""
        errors = outputs[:, 0] - targets
        self.n_rows += len(targets)
        self._targets.add(targets, weights)
        with np.errstate(over="ignore"):
            self._squares.add(errors * errors, weights)
        self._distances.add(np.abs(errors), weights)

    def scores(self) -> Scores:
        variance, (low, high) = self._targets.squares / self._targets.weight, self._squares.interval()
        metrics = {
            "rmse": math.sqrt(self._squares.mean),
            "mae": self._distances.mean,
            "r2": 1 - self._squares.mean / variance if variance else math.nan,
        }
        return Scores(
            self.n_rows, metrics, {"rmse": (math.sqrt(low), math.sqrt(high)), "mae": self._distances.interval()}
        )

    def baselines(self) -> dict[str, Scores]:
        spread = math.sqrt(self._targets.squares / self._targets.weight)
        return {"mean": Scores(self.n_rows, {"rmse": spread, "mae": math.nan, "r2": 0.0 if spread else math.nan}, {})}


def new_tally(classes: Iterable[str], costs: Floats | None) -> ClassTally | NumberTally:
    """For regression there are no classes."""
    names = list(classes)
    return ClassTally(names, costs) if names else NumberTally()


def baseline_rules(has_classes: bool, costs: Floats | None) -> dict[str, Floats | None]:
    """Each baseline's name, and the costs by which it chooses the one class that it always predicts."""
    if not has_classes:
        return {"mean": None}
    return {"majority": None} if costs is None else {"majority": None, "cheapest": costs}
