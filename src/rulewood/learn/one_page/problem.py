"""From a table to what both learners search: the rows, the loss, and the price of size."""

from typing import NamedTuple

import numpy as np

from rulewood.learn.one_page import teacher
from rulewood.learn.one_page.draft import Goal
from rulewood.learn.one_page.sample import FEW_ROWS, Sample, binned_table, distinct_rows
from rulewood.learn.one_page.search import Search
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.table.binning import Binned
from rulewood.table.dataset import Dataset

_MOST_TEACHER_COLUMNS = 64
_TRUST = 40
"""How many real rows the shares of an enlarged sample are worth."""
_SMOOTHNESS = 0.3
_LEVEL_NOISE, _LEVEL_READING = 0.3, 0.1
"""One more level in a test costs these shares of the least price of a test, and of its full price."""


class Problem(NamedTuple):
    data: Dataset
    table: Binned
    columns: Ints
    """The table's column for each of the sample's."""
    sample: Sample
    is_enlarged: bool
    lots: Floats
    """For each real row of the sample, a draw from 0 to 1 that depends on its cells alone."""
    scale: Floats
    """For each class, its weight in the sample over its weight in the table."""
    goal: Goal
    """At the least price that a test must pay to count as more than noise."""

    def with_columns(self, columns: Ints) -> "Problem":
        return self._replace(columns=self.columns[columns], sample=self.sample.with_columns(columns))

    def weights_of(self, rows: Ints | Longs) -> Floats:
        """Of rows of the table, on the sample's scale."""
        return self.data.weights[rows] * self.scale[self.data.y[rows]]

    def priced(self, price: float) -> Goal:
        level_price = _LEVEL_NOISE * self.goal.test_price + _LEVEL_READING * price
        return self.goal._replace(test_price=float(price), level_price=float(level_price))

    def shrunk(self, counts: Floats, prior: Floats) -> Floats:
        """Class shares from counts in the sample, drawn a little towards ``prior`` and the whole table's."""
        overall = self.data.class_totals / self.data.class_totals.sum()
        rows = counts / self.scale * (self.scale @ overall)
        # The forest's labels have smoothed an enlarged sample already.
        rows += (0.7 * prior + 0.3 * overall) * (self.goal.test_price if self.is_enlarged else 3)
        return rows / rows.sum(axis=-1, keepdims=True)

    def calibrated(self, counts: Floats, shares: Floats) -> Floats:
        """Blends blur the classes, so the more real rows in ``counts``, the more they correct the shares."""
        if not self.is_enlarged:
            return shares
        rows = counts * (self.scale @ self.data.class_totals / self.data.class_totals.sum()) + _TRUST * shares
        return rows / rows.sum(axis=-1, keepdims=True)


def pose(data: Dataset, costs: Floats | None, n_jobs: int | None) -> Problem:
    table = binned_table(data, n_jobs)
    sample, columns, lots = distinct_rows(data, table)
    total = data.class_totals.sum()
    # Survey weights in the thousands are no evidence of thousands of rows.
    unit = max(1.0, min(float(np.median(sample.weights)), (total - data.class_totals.max()) / 200))
    sample = sample._replace(weights=sample.weights / unit)
    is_enlarged = len(columns) > 0 and len(sample.y) <= FEW_ROWS
    stakes, relative_costs = _stakes(costs, data.class_totals)
    least = float((1 if is_enlarged else 0.6) * min(1, total / 30))  # In a tiny table, one row is much.
    goal = Goal(relative_costs, _SMOOTHNESS, least, (_LEVEL_NOISE + _LEVEL_READING) * least)
    if is_enlarged:
        if len(columns) > _MOST_TEACHER_COLUMNS:
            kept = _best_columns(sample, data.n_classes, goal)
            sample, columns = sample.with_columns(kept), columns[kept]
        sample = teacher.enlarged(sample, data.n_classes, n_jobs)
    sample = sample._replace(weights=sample.weights * stakes[sample.y])
    return Problem(data, table, columns, sample, is_enlarged, lots, stakes / unit, goal)


def _stakes(costs: Floats | None, totals: Floats) -> tuple[Floats, Floats]:
    """Costs as a weight for each class, which averages 1 over the rows, times a matrix whose errors average 1."""
    if costs is None or len(totals) == 1:
        return np.ones(len(totals)), np.empty((0, 0))
    regrets = (costs - costs.min(axis=1, keepdims=True)) / (costs.max() or 1)
    stakes = np.maximum(regrets.sum(axis=1) / (len(totals) - 1), 1e-9)
    return stakes * (totals.sum() / (stakes @ totals)), regrets / stakes[:, None]


def _best_columns(sample: Sample, n_classes: int, goal: Goal) -> Ints:
    """Those that a greedy tree tests on the most rows, then those that gain most by themselves."""
    search, rows = Search(sample, n_classes), sample.all_rows()
    tree = search.grown(rows, goal)[1]
    ranked = np.concatenate([tree.used_columns()[: _MOST_TEACHER_COLUMNS // 2], search.promising(rows, goal)])
    return np.sort(np.array(list(dict.fromkeys(ranked.tolist()))[:_MOST_TEACHER_COLUMNS], dtype=np.int32))
