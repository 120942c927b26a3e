"""How good predictions are. A tally takes batches of any number, in constant memory."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.assess.text import number_text, paragraphs, table_text
from rulewood.explain.wording import amount_text, level_label
from rulewood.runtime.arrays import Floats, Ints
from rulewood.table.frames import result_frame

LEAST_PROBABILITY = 1e-15
_MOST_SCORES = 2**19  # Distinct scores held for AUC, over all classes.
_WIDEST_CONFUSION = 30
_Z = 1.959964  # For 95% intervals.


class Metric(NamedTuple):
    title: str
    style: str
    higher_is_better: bool
    least: float = 0.0
    most: float = math.inf

    def text(self, value: float) -> str:
        return number_text(value, self.style)

    def gap_text(self, gap: float) -> str:
        return self.text(gap).replace("%", " points")


METRICS = {
    "accuracy": Metric("accuracy", ".1%", True, most=1),
    "balanced_accuracy": Metric("balanced accuracy", ".1%", True, most=1),
    "auc": Metric("AUC", ".3f", True, most=1),
    "log_loss": Metric("log loss", ".3f", False),
    "cost": Metric("cost per row", ".4g", False),
    "rmse": Metric("RMSE", ".5g", False),
    "mae": Metric("MAE", ".5g", False),
    "r2": Metric("R squared", ".3f", True, -math.inf, 1),
}


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    n_rows: int
    metrics: dict[str, float]
    """By the names in ``METRICS``; NaN where the rows do not define one."""
    intervals: dict[str, tuple[float, float]]
    """95% intervals, for the metrics that have one."""
    classes: tuple[str, ...] = ()
    confusion: Floats | None = None
    """The weight of ``[actual, predicted]``."""

    def metric_text(self, name: str) -> str:
        low, high = self.intervals.get(name, (math.nan, math.nan))
        text = METRICS[name].text
        return text(self.metrics[name]) + ("" if math.isnan(low) else f" ({text(low)} to {text(high)})")

    def by_class(self) -> dict[str, Any]:
        if self.confusion is None:
            return {}
        right, actual, predicted = self.confusion.diagonal(), self.confusion.sum(axis=1), self.confusion.sum(axis=0)
        with np.errstate(invalid="ignore"):
            rates = {"precision": right / predicted, "recall": right / actual, "f1": 2 * right / (actual + predicted)}
        return {"class": np.array(self.classes, dtype=object), "rows": actual, **rates}

    def to_frame(self) -> Any:
        """A row for each metric, with its interval."""
        lows, highs = zip(*(self.intervals.get(name, (math.nan, math.nan)) for name in self.metrics), strict=True)
        columns = {"metric": self.metrics, "value": self.metrics.values(), "low": lows, "high": highs}
        return result_frame({name: list(cells) for name, cells in columns.items()}, pandas=False)

    def to_dict(self) -> dict[str, Any]:
        result = {"rows": self.n_rows, **self.metrics, "intervals": self.intervals}
        if self.confusion is not None:
            result |= {
                "classes": self.classes,
                "confusion": self.confusion.tolist(),
                "by_class": records(self.by_class()),
            }
        return json_ready(result)

    def confusion_text(self) -> str:
        """The confusion matrix with recall and precision; for many classes, only those two."""
        if self.confusion is None:
            return ""
        names, rates = [level_label(name) for name in self.classes], self.by_class()
        precision, recall = ([number_text(rate, ".1%") for rate in rates[key]] for key in ("precision", "recall"))
        if len(names) > _WIDEST_CONFUSION:
            rows = zip(names, map(amount_text, rates["rows"]), precision, recall, strict=True)
            return table_text([("class", "rows", "precision", "recall"), *rows])
        if len(names) > 6:  # Numbers head the columns, so that they stay narrow.
            heads = [f"({place + 1})" for place in range(len(names))]
            names = [f"{head} {name}" for head, name in zip(heads, names, strict=True)]
        else:
            heads = names
        body = [
            [name, *map(amount_text, self.confusion[place]), recall[place], precision[place]]
            for place, name in enumerate(names)
        ]
        return table_text([["actual \\ predicted", *heads, "recall", "precision"], *body])

    def text_beside(self, baselines: "dict[str, Scores]") -> str:
        rows = [
            [METRICS[name].title, self.metric_text(name)]
            + [METRICS[name].text(scores.metrics[name]) for scores in baselines.values()]
            for name in self.metrics
        ]
        return paragraphs(
            table_text([["", "model (95% interval)", *baselines], *rows], left=(0, 1)), self.confusion_text()
        )

    def __repr__(self) -> str:
        return self.text_beside({})


def records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def json_ready(value: Any) -> Any:
    """With plain values for NumPy's, and None for the numbers that JSON lacks."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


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


def new_tally(classes: Iterable[str], costs: Floats | None) -> ClassTally | NumberTally:
    """For regression there are no classes."""
    names = list(classes)
    return ClassTally(names, costs) if names else NumberTally()


def baseline_rules(has_classes: bool, costs: Floats | None) -> dict[str, Floats | None]:
    """Each baseline's name, and the costs by which it chooses the one class that it always predicts."""
    if not has_classes:
        return {"mean": None}
    return {"majority": None} if costs is None else {"majority": None, "cheapest": costs}
