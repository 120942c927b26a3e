"""The measures of how good predictions are."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rulewood.assess.text import json_ready, number_text, paragraphs, records, table_text
from rulewood.explain.wording import amount_text, level_label
from rulewood.runtime.arrays import Floats
from rulewood.table.frames import result_frame

_WIDEST_CONFUSION = 30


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

    @property
    def main_metric(self) -> str:
        return next(name for name in ("cost", "accuracy", "rmse") if name in self.metrics)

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
        table = table_text([["", "model (95% interval)", *baselines], *rows], left=(0, 1))
        return paragraphs(table, self.confusion_text(), self.verdict(baselines))

    def verdict(self, baselines: "dict[str, Scores]") -> str:
        """A warning where the model's interval does not clear the last baseline, which is the one to beat."""
        if not baselines:
            return ""
        (title, baseline), name = list(baselines.items())[-1], self.main_metric
        (low, high), bar = self.intervals[name], baseline.metrics[name]
        if low > bar if METRICS[name].higher_is_better else high < bar:
            return ""
        verdict = "is not measurably better" if math.isnan(low) or low <= bar <= high else "is worse"
        return f"By {METRICS[name].title}, this model {verdict} than the {title} baseline, which uses no column."

    def __repr__(self) -> str:
        return self.text_beside({})
