"""Judging an ensemble on the rows that its members did not draw."""

import numpy as np

from rulewood.learn.ensembles.bin_trees import BinTrees, column_of, next_node
from rulewood.learn.ensembles.histograms import Cells
from rulewood.models.decision import TIE
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.errors import notice
from rulewood.runtime.kernel import inline, kernel
from rulewood.table.dataset import Dataset


class OutOfBag:
    """Predicts each row from the members that left it out. A row that every member drew is not judged."""

    def __init__(self, data: Dataset) -> None:
        self.data, self.y = data, data.y.astype(np.float64)
        self.sums, self.losses = np.zeros((data.n_rows, data.schema.n_outputs)), np.zeros(data.n_rows)
        self.judged = np.zeros(data.n_rows, dtype=np.int32)
        self.errors: list[float] = []

    def add(self, rows: Ints, leaves: Ints, values: Floats) -> None:
        """One more member, which gives ``rows[i]`` the output ``values[leaves[i]]``, or for ``~k`` class ``k``."""
        error = _add(rows, leaves, values, self.y, self.data.weights, self.data.n_classes, *self._state)
        self.errors.append(error)

    @property
    def _state(self) -> tuple[Floats, Ints, Floats]:
        return self.sums, self.judged, self.losses

    def record(self) -> dict[str, Floats]:
        """The score (accuracy, or R squared), and the error (rate, or mean squared) as the members are added."""
        weights = self.data.weights * (self.judged > 0)
        scale = 1.0
        if not weights.any():
            notice("Every member drew every row, so there is no out-of-bag score. Use more rows or more members.")
        elif not self.data.n_classes:
            scale = np.average((self.y - np.average(self.y, weights=weights)) ** 2, weights=weights) or 1.0
        return {"oob_score": np.array([1 - self.errors[-1] / scale]), "oob_errors": np.array(self.errors)}


@kernel
def _add(
    rows: Ints,
    leaves: Ints,
    values: Floats,
    y: Floats,
    weights: Floats,
    n_classes: int,
    sums: Floats,
    judged: Ints,
    losses: Floats,
) -> float:
    for place in range(rows.size):
        row, leaf = rows[place], leaves[place]
        judged[row] += 1
        if leaf < 0:
            sums[row, ~leaf] += 1
        else:
            for output in range(sums.shape[1]):
                sums[row, output] += values[leaf, output]
        losses[row] = _loss(sums, row, judged[row], y[row], n_classes)
    loss, total = 0.0, 0.0
    for row in range(y.size):
        loss, total = loss + weights[row] * losses[row], total + weights[row] * (judged[row] > 0)
    return loss / total


@inline
def _loss(sums: Floats, place: int, count: int, target: float, n_classes: int) -> float:
    """Of the mean output ``sums[place] / count``: 1 for a wrong class, or the squared error."""
    if not n_classes:
        return float((sums[place, 0] / count - target) ** 2)
    choice = 0
    for label in range(1, n_classes):
        choice = label if sums[place, label] > sums[place, choice] + TIE else choice
    return 1.0 * (choice != target)


@inline
def _leaf_loss(tree: BinTrees, node: int, target: float, n_classes: int) -> float:
    leaf = tree.child[node]
    return 1.0 * (~leaf != target) if leaf < 0 else _loss(tree.values, leaf, 1, target, n_classes)


def permutation_losses(tree: BinTrees, cells: Cells, data: Dataset, rows: Ints, seed: int) -> Floats:
    """For each column, the rise in one tree's error on ``rows`` when it is shuffled among them (Breiman, 2001)."""
    rises = np.zeros(len(cells.n_bins))
    donors, met = np.random.default_rng(seed).permutation(rows), np.full(len(rises), -1, dtype=np.int32)
    _add_rises(tree, cells, data.y.astype(np.float64), data.weights, data.n_classes, rows, donors, met, rises)
    return rises / (data.weights[rows].sum() or 1.0)


@inline
def _descend(tree: BinTrees, cells: Cells, node: int, row: int, shuffled: int, donor: int) -> int:
    while tree.test[node] != LEAF:
        column = column_of(tree, node)
        node = next_node(tree, node, cells.by_row[(donor if column == shuffled else row) * cells.n_bins.size + column])
    return node


@kernel
def _add_rises(
    tree: BinTrees,
    cells: Cells,
    y: Floats,
    weights: Floats,
    n_classes: int,
    rows: Ints,
    donors: Ints,
    met: Ints,
    rises: Floats,
) -> None:
    """Only the columns on a row's own path can change its leaf, and only from where they are first tested."""
    for place in range(rows.size):
        row, node = rows[place], 0
        before = _leaf_loss(tree, _descend(tree, cells, 0, row, -1, row), y[row], n_classes)
        while tree.test[node] != LEAF:
            column = column_of(tree, node)
            if met[column] != row:
                met[column] = row
                leaf = _descend(tree, cells, node, row, column, donors[place])
                rises[column] += weights[row] * (_leaf_loss(tree, leaf, y[row], n_classes) - before)
            node = next_node(tree, node, cells.by_row[row * cells.n_bins.size + column])
