"""More rows to learn from: blends of the real ones, labelled by a small forest.

A hard search on few rows fits their noise. On these it fits what the forest found, which is the idea of Breiman and
Shang's born-again trees (1996).
"""

import math

import numpy as np

from rulewood.learn.one_page.draft import Draft, Goal
from rulewood.learn.one_page.growing import grow
from rulewood.learn.one_page.routing import descend
from rulewood.learn.one_page.sample import Sample
from rulewood.learn.one_page.splitting import GINI, Work
from rulewood.runtime.arrays import Bytes, Floats, Ints
from rulewood.runtime.threads import parallel_map

_MOST_BLENDS, _BLENDS_FOR_A_ROW = 6_000, 20
_SWAPPED = 0.4
_N_TEAMS, _TREES_A_TEAM = 4, 8
"""Each team's votes are added up by one thread, so that threads do not change the sums."""
_TRIED = 0.6
"""The share of the columns that a node tries. It is high, so that the forest can learn an exact rule."""
_UNLIKELY = 0.05
"""A class with a smaller share of a blend's votes gets a row of this weight or none, by a fair draw."""
_COLUMN_DRAWS = 251
_GOAL = Goal(np.empty((0, 0)), smoothness=1.0, test_price=0.5, level_price=0.3)


def enlarged(sample: Sample, n_classes: int, n_jobs: int | None) -> Sample:
    """The real rows and the blends, each with half of the weight. A blend has a row for each of its likely classes."""
    rng = np.random.default_rng(0)
    cells = _blends(sample, min(_MOST_BLENDS, _BLENDS_FOR_A_ROW * len(sample.y)), rng)
    votes = _votes(sample, n_classes, cells, rng, n_jobs)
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


def _votes(sample: Sample, n_classes: int, cells: Bytes, rng: np.random.Generator, n_jobs: int | None) -> Floats:
    n_rows, n_columns = sample.cells.shape
    n_tried = min(n_columns, max(2, math.ceil(_TRIED * n_columns)))
    draws = np.argsort(rng.random((_COLUMN_DRAWS, n_columns)), axis=1)[:, :n_tried].astype(np.int32)
    blends = np.arange(len(cells), dtype=np.int32)

    def plan() -> tuple[Floats, Ints]:
        nonlocal draws
        weights, draws = rng.poisson(sample.weights).astype(np.float64), draws[rng.permutation(_COLUMN_DRAWS)]
        return weights, draws

    def vote(team: list[tuple[Floats, Ints]]) -> Floats:
        work, space = Work.for_sample(sample, n_classes), Draft.empty(2 * n_rows + 1, n_classes)
        votes, leaves = np.zeros((len(cells), n_classes)), np.empty_like(blends)
        for weights, choices in team:
            bag, rows = sample._replace(weights=weights), np.flatnonzero(weights).astype(np.int32)
            tree = grow(space, bag, rows, choices[0], choices, GINI, _GOAL, work)
            descend(tree.nodes, tree.sides, 0, cells, blends, leaves, work.block)
            votes += (tree.counts / tree.counts.sum(axis=1, keepdims=True).clip(1)).take(leaves, axis=0)
        return votes

    teams = [[plan() for _ in range(_TREES_A_TEAM)] for _ in range(_N_TEAMS)]
    return np.add.reduce(parallel_map(vote, teams, n_jobs))
