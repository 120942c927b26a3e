"""More rows to learn from: blends of the real ones, labelled by a small forest.

A hard search on few rows fits their noise. On these it fits what the forest found, which is the idea of Breiman and
Shang's born-again trees (1996).
"""

import math

import numpy as np

from rulewood.learn.one_page import draft
from rulewood.learn.one_page.draft import Draft, Goal
from rulewood.learn.one_page.sample import Sample
from rulewood.learn.one_page.splitting import GINI, Work
from rulewood.runtime.arrays import Bytes, Floats
from rulewood.runtime.threads import checkpoint

_MOST_BLENDS, _BLENDS_FOR_A_ROW = 6_000, 20
_SWAPPED = 0.4
_N_TREES = 32
_TRIED = 0.6
"""The share of the columns that a node tries. It is high, so that the forest can learn an exact rule."""
_UNLIKELY = 0.05
"""A class with a smaller share of a blend's votes gets a row of this weight or none, by a fair draw."""
_COLUMN_DRAWS = 251
_GOAL = Goal(np.empty((0, 0)), smoothness=1.0, test_price=0.5, level_price=0.3)


def enlarged(sample: Sample, n_classes: int) -> Sample:
    """The real rows and the blends, each with half of the weight. A blend has a row for each of its likely classes."""
    rng = np.random.default_rng(0)
    cells = _blends(sample, min(_MOST_BLENDS, _BLENDS_FOR_A_ROW * len(sample.y)), rng)
    votes = _votes(sample, n_classes, cells, rng)
    votes /= votes.sum(axis=1, keepdims=True).clip(1e-300)
    row, label = np.nonzero(votes > _UNLIKELY * rng.random(votes.shape))
    weights = votes[row, label].clip(_UNLIKELY) * (sample.weights.sum() / len(cells))
    return sample._replace(
        cells=np.concatenate([sample.cells, cells.take(row, axis=0)]),
        y=np.concatenate([sample.y, label.astype(np.int32)]),
        weights=np.concatenate([sample.weights, weights]) / 2,
    )


def _blends(sample: Sample, n_blends: int, rng: np.random.Generator) -> Bytes:
    """Real rows, each with some of its cells taken from one other row."""
    reached = np.cumsum(sample.weights)
    rows = np.searchsorted(reached, (np.arange(n_blends) + 0.5) * (reached[-1] / n_blends))
    swapped = rng.integers(256, size=(n_blends, len(sample.n_bins)), dtype=np.uint8) < 256 * _SWAPPED
    return np.where(swapped, sample.cells[rng.permutation(rows)], sample.cells[rows])


def _votes(sample: Sample, n_classes: int, cells: Bytes, rng: np.random.Generator) -> Floats:
    n_rows, n_columns = sample.cells.shape
    work, space = Work.for_sample(sample, n_classes), Draft.empty(2 * n_rows + 1, n_classes)
    n_tried = min(n_columns, max(2, math.ceil(_TRIED * n_columns)))
    draws = np.argsort(rng.random((_COLUMN_DRAWS, n_columns)), axis=1)[:, :n_tried].astype(np.int32)
    votes, blends = np.zeros((len(cells), n_classes)), np.arange(len(cells), dtype=np.int32)
    leaves = np.empty_like(blends)
    for _ in range(_N_TREES):
        checkpoint()
        bag = sample._replace(weights=rng.poisson(sample.weights).astype(np.float64))
        rows, draws = np.flatnonzero(bag.weights).astype(np.int32), draws[rng.permutation(_COLUMN_DRAWS)]
        tree = space.part(0, draft.grow(space, bag, rows, draws[0], draws, GINI, _GOAL, work))
        draft.descend(tree.nodes, tree.sides, 0, cells, blends, leaves)
        votes += (tree.counts / tree.counts.sum(axis=1, keepdims=True).clip(1)).take(leaves, axis=0)
    return votes
