"""CART and ID3 as learners. The trees of CART's cross-validation grow side by side."""

from functools import partial
from typing import Any

import numpy as np

from rulewood.cluster.partitions import Partitions
from rulewood.cluster.recipes import drawn_fold
from rulewood.cluster.shards import Block, Shards
from rulewood.cluster.trees import grow_trees
from rulewood.learn.result import Learned
from rulewood.learn.trees import cart
from rulewood.learn.trees.state import Settings
from rulewood.learn.trees.tree import Tree, as_learned
from rulewood.runtime.arrays import Floats, Longs
from rulewood.runtime.errors import DataError, listing
from rulewood.runtime.kernel import kernel
from rulewood.table.binning import MAX_BINS
from rulewood.table.dataset import Dataset

MOST_CELLS_DEALT_AS_IN_MEMORY = 2_000_000
"""The in-memory folds need the rows sorted, on one worker. A larger table's rows each draw a fold."""


def learn_id3(estimator: Any, table: Partitions) -> Learned:
    schema = table.survey.schema
    if crowded := [schema.names[column] for column in np.flatnonzero(schema.n_levels > MAX_BINS)]:
        raise DataError(f"On a cluster ID3 takes {MAX_BINS} levels at most. Drop {listing(crowded)}, or use CART.")
    settings = estimator.settings(table.survey.outline())
    return as_learned(grow_trees(Shards(table), settings)[0], schema, settings.criterion)


def learn_cart(estimator: Any, table: Partitions) -> Learned:
    schema, shards, settings = table.survey.schema, Shards(table), estimator.settings(table.survey.outline())
    validate = partial(_cross_validate, table, shards, settings)
    return cart.pruned(grow_trees(shards, settings)[0], schema, settings, estimator.pruning(), validate)


def _cross_validate(
    table: Partitions, shards: Shards, settings: Settings, plan: cart.Validation, alphas: Floats
) -> tuple[Floats, float]:
    survey, dealt = table.survey, None
    plan = plan._replace(weights_are_counts=plan.weights_are_counts and survey.whole_weights)
    if survey.n_rows * len(survey.schema.columns) <= MOST_CELLS_DEALT_AS_IN_MEMORY:
        dealt = table.client.submit(lambda data: cart.deal_units(data, plan)[0], table.whole, pure=False)
    weighings: Any = [partial(_kept, plan, fold) for fold in range(plan.n_folds)]
    trees = grow_trees(shards, settings, weighings, [dealt] * len(shards.futures))
    held = table.client.submit(lambda: trees, pure=False)
    return table.total(partial(_losses, plan, alphas), held, dealt), survey.weight


def _held(plan: cart.Validation, fold: int, weights: Floats, first_row: int, dealt: Longs | None) -> Floats:
    """The weight that each row has in a fold's test. ``dealt`` is the first unit of every row of the table."""
    if dealt is None:
        _draw_folds(plan.seed, first_row, plan.n_folds, first_unit := np.empty(len(weights), np.int64))
    else:
        first_unit = dealt[first_row : first_row + len(weights)]
    if plan.weights_are_counts and weights.max() > 1:
        return cart.units_in_fold(first_unit, weights.astype(np.int64), fold, plan.n_folds).astype(np.float64)
    return weights * ((first_unit if dealt is None else first_unit % plan.n_folds) == fold)


@kernel
def _draw_folds(seed: int, first_row: int, n_folds: int, folds: Longs) -> None:
    for row in range(folds.size):
        folds[row] = drawn_fold(seed, first_row + row, n_folds)


def _kept(plan: cart.Validation, fold: int, block: Block, dealt: Longs | None) -> Floats:
    return block.weights - _held(plan, fold, block.weights, block.first_row, dealt)


def _losses(plan: Any, alphas: Floats, data: Dataset, first_row: int, trees: list[Tree], dealt: Any) -> Floats:
    held = (_held(plan, fold, data.weights, first_row, dealt) for fold in range(plan.n_folds))
    losses = [
        cart.losses_along_path(tree, data, weights, alphas)
        for tree, weights in zip(trees, held, strict=True)
        if tree.totals[0].any()
    ]
    return sum(losses, np.zeros((2, len(alphas))))
