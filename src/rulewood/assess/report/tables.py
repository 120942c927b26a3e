"""The report's tables of figures."""

from typing import NamedTuple

import numpy as np

from rulewood.assess.blocks import Table
from rulewood.assess.checking import Check
from rulewood.assess.comparison import Comparison
from rulewood.assess.metrics import METRICS, Scores
from rulewood.assess.report.study import Study
from rulewood.assess.text import number_text
from rulewood.explain.pictures.colours import BLUE, RED, tint
from rulewood.explain.wording import amount_text

_MOST_CLASSES_NAMED, _WIDEST_MATRIX, _MOST_MISTAKES = 6, 30, 20
_MEANINGS = {
    "accuracy": "the share of cases that it gets right",
    "balanced_accuracy": "the same, with every class counting equally",
    "auc": "how well it ranks cases: 0.5 is chance and 1 is perfect",
    "log_loss": "how good its probabilities are: lower is better",
    "cost": "the mean price of its errors: lower is better",
    "rmse": "the typical error, with large ones counting more",
    "mae": "the mean size of an error",
    "r2": "the share of the variation that it accounts for",
}


class Confusion(NamedTuple):
    heads: list[str]
    rows: list[tuple[str, list[tuple[str, str]]]]
    """Each actual class, with the text and the colour of its cells. Empty if there are too many."""
    by_class: Table
    mistakes: Table | None


def column_table(check: Check) -> Table:
    rows = [[c.name, c.type, f"{c.gaps:,}", f"{c.levels:,}", c.values] for c in check.columns]
    return Table(["column", "type", "missing", "distinct", "values"], rows, left=(0, 1, 4))


def comparison_table(comparison: Comparison) -> Table:
    head, *rows = comparison.table_rows()
    return Table(head, rows, left=(0, 1), marked=list(comparison.results).index(comparison.recommended))


def metric_table(study: Study) -> Table:
    assert study.scores is not None
    rows = [
        [
            METRICS[name].title,
            study.scores.metric_text(name),
            *(METRICS[name].text(baseline.metrics[name]) for baseline in study.baselines.values()),
            _MEANINGS[name],
        ]
        for name in study.scores.metrics
    ]
    head = ["measure", "model (95% interval)", *(f"{name} baseline" for name in study.baselines), "meaning"]
    return Table(head, rows, left=(0, 1, len(head) - 1))


def confusion(scores: Scores) -> Confusion | None:
    if (matrix := scores.confusion) is None:
        return None
    rates, names = scores.by_class(), list(scores.classes)
    figures = zip(names, rates["rows"], rates["recall"], rates["precision"], strict=True)
    rows = [[name, amount_text(n), *(number_text(rate, ".1%") for rate in both)] for name, n, *both in figures]
    by_class = Table(["class", "rows", "found (recall)", "right when predicted (precision)"], rows)
    if len(names) > _WIDEST_MATRIX:
        return Confusion([], [], by_class, _commonest_mistakes(scores))
    heads = names
    if len(names) > _MOST_CLASSES_NAMED:  # Numbers head the columns, so that they stay narrow.
        heads = [str(place + 1) for place in range(len(names))]
        names = [f"{name} ({head})" for head, name in zip(heads, names, strict=True)]
    cells = [
        [
            (
                amount_text(n) if n else "·",
                tint(BLUE if actual == predicted else RED, 0.55 * (n / line.sum()) ** 0.6) if n else "",
            )
            for predicted, n in enumerate(line)
        ]
        for actual, line in enumerate(matrix)
    ]
    return Confusion(heads, list(zip(names, cells, strict=True)), by_class, None)


def _commonest_mistakes(scores: Scores) -> Table:
    assert scores.confusion is not None
    pairs = [(a, p) for a, p in np.argwhere(scores.confusion).tolist() if a != p]
    counts = sorted(((scores.confusion[pair], *pair) for pair in pairs), reverse=True)[:_MOST_MISTAKES]
    rows = [[scores.classes[actual], scores.classes[predicted], amount_text(n)] for n, actual, predicted in counts]
    return Table(["actual", "predicted", "rows"], rows, left=(0, 1))
