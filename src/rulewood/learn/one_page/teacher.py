"""More rows to learn from: blends of the real ones, labelled by a small forest, as in born-again trees."""

import numpy as np

from rulewood.learn.one_page import draft
from rulewood.learn.one_page.draft import Draft, Goal
from rulewood.learn.one_page.knobs import P
from rulewood.learn.one_page.sample import Sample
from rulewood.learn.one_page.splitting import Work


def enlarged(sample: Sample, n_classes: int) -> Sample:
    n_rows, n_columns = sample.cells.shape
    n_new = min(P.synth, 20 * n_rows)
    if not P.trees or n_rows > n_new:
        return sample
    rng = np.random.default_rng(0)
    work, goal = Work.for_sample(sample, n_classes), Goal(np.empty((0, 0)), 1.0, P.tmin, P.gamma)
    space = Draft.empty(2 * n_rows + 1, n_classes)
    n_tried = min(n_columns, max(2, int(np.ceil(P.mtry * n_columns))))
    choices = np.argsort(rng.random((251, n_columns)), axis=1)[:, :n_tried].astype(np.int32)
    trees, orders = [], []
    for _ in range(P.trees):
        weights = rng.poisson(sample.weights).astype(np.float64)
        rows, choices = np.flatnonzero(weights).astype(np.int32), choices[rng.permutation(251)]
        size = draft.grow(space, sample._replace(weights=weights), rows, choices[0], choices, P.tcrit, goal, work)
        trees.append(space.part(0, size).copy())
        orders.append(rows)
    total = sample.weights.sum()
    base = np.searchsorted(np.cumsum(sample.weights), (np.arange(n_new) + 0.5) * (total / n_new))
    donor = rng.permutation(base)
    if P.window:
        order = np.concatenate(orders)
        at = rng.integers(len(order), size=n_new)
        base, donor = order[at], order[(at + (rng.normal(size=n_new) * P.window * n_rows).astype(int)) % len(order)]
    swapped = rng.integers(256, size=(n_new, n_columns), dtype=np.uint8) < 256 * P.swap
    cells = np.where(swapped, sample.cells[donor], sample.cells[base])
    votes, rows = np.zeros((n_new, n_classes)), np.arange(n_new, dtype=np.int32)
    leaves, spare = np.empty_like(rows), np.empty_like(rows)
    for tree in trees:
        shares = tree.counts / np.maximum(tree.counts.sum(axis=1, keepdims=True), 1e-300)
        draft.descend(tree.nodes, tree.sides, 0, cells, rows, leaves, spare)
        votes += shares.take(leaves, axis=0)
    votes **= P.sharp
    votes[votes < P.floor * votes.max(axis=1, keepdims=True)] = 0
    row, label = np.nonzero(votes)
    weights = votes[row, label] / votes.sum(axis=1)[row] * (P.mass * total / n_new)
    return sample._replace(
        cells=np.concatenate([sample.cells, cells.take(row, axis=0)]),
        y=np.concatenate([sample.y, label.astype(np.int32)]),
        weights=np.concatenate([sample.weights, weights]) / (1 + P.mass),
    )
