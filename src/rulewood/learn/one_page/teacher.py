"""More rows to learn from: blends of the real ones, labelled by a small forest.

A hard search on few rows fits their noise. On these it fits what the forest found, which is the idea of Breiman and
Shang's born-again trees (1996).
"""

import math

import numpy as np

from rulewood.learn.one_page import draft
from rulewood.learn.one_page.draft import Draft, Goal
from rulewood.learn.one_page.knobs import P
from rulewood.learn.one_page.sample import Sample
from rulewood.learn.one_page.splitting import GINI, Work
from rulewood.runtime.arrays import Bytes, Floats
from rulewood.runtime.threads import checkpoint

_COLUMN_DRAWS = 251


def enlarged(sample: Sample, n_classes: int) -> Sample:
    """The real rows and the blends, each with half of the weight. A blend has a row for each of its likely classes."""
    rng = np.random.default_rng(P.seed)
    cells = _blends(sample, min(P.synth, P.mult * len(sample.y)), rng)
    votes = _votes(sample, n_classes, cells, rng)
    votes[votes < P.floor * votes.max(axis=1, keepdims=True)] = 0
    row, label = np.nonzero(votes)
    weights = votes[row, label] / votes.sum(axis=1)[row] * (P.mass * sample.weights.sum() / len(cells))
    return sample._replace(
        cells=np.concatenate([sample.cells, cells.take(row, axis=0)]),
        y=np.concatenate([sample.y, label.astype(np.int32)]),
        weights=np.concatenate([sample.weights, weights]) / (1 + P.mass),
    )


def _blends(sample: Sample, n_blends: int, rng: np.random.Generator) -> Bytes:
    """Real rows, each with some of its cells taken from one other row."""
    reached = np.cumsum(sample.weights)
    rows = np.searchsorted(reached, (np.arange(n_blends) + 0.5) * (reached[-1] / n_blends))
    swapped = rng.integers(256, size=(n_blends, len(sample.n_bins)), dtype=np.uint8) < 256 * P.swap
    return np.where(swapped, sample.cells[rng.permutation(rows)], sample.cells[rows])


def _votes(sample: Sample, n_classes: int, cells: Bytes, rng: np.random.Generator) -> Floats:
    n_rows, n_columns = sample.cells.shape
    work, space = Work.for_sample(sample, n_classes), Draft.empty(2 * n_rows + 1, n_classes)
    goal = Goal(np.empty((0, 0)), 1.0, P.tmin, P.gamma)
    n_tried = min(n_columns, max(2, math.ceil(P.mtry * n_columns)))
    draws = np.argsort(rng.random((_COLUMN_DRAWS, n_columns)), axis=1)[:, :n_tried].astype(np.int32)
    votes, blends = np.zeros((len(cells), n_classes)), np.arange(len(cells), dtype=np.int32)
    leaves, spare = np.empty_like(blends), np.empty_like(blends)
    for _ in range(P.trees):
        checkpoint()
        bag = sample._replace(weights=rng.poisson(sample.weights).astype(np.float64))
        rows, draws = np.flatnonzero(bag.weights).astype(np.int32), draws[rng.permutation(_COLUMN_DRAWS)]
        tree = space.part(0, draft.grow(space, bag, rows, draws[0], draws, GINI, goal, work))
        draft.descend(tree.nodes, tree.sides, 0, cells, blends, leaves, spare)
        votes += (tree.counts / tree.counts.sum(axis=1, keepdims=True).clip(1)).take(leaves, axis=0)
    return votes
