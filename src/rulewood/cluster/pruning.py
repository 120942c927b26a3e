"""CART and ID3 as learners. The trees of CART's cross-validation grow side by side."""

from functools import partial
from typing import Any

import numpy as np

from rulewood.cluster.partitions import Partitions
from rulewood.cluster.recipes import drawn_fold
from rulewood.cluster.shards import Block, Shards
from rulewood.cluster.trees import grow_trees
from rulewood.estimators.checks import seed_of
from rulewood.learn.result import Learned
from rulewood.learn.trees import cart
from rulewood.learn.trees.state import Settings
from rulewood.learn.trees.tree import Tree, as_learned
from rulewood.models.walk import LEAF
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
    tree, record = grow_trees(shards, settings)[0], {}
    if estimator.prune:
        alpha, limits = estimator.ccp_alpha, cart.collapse_points(tree, regression=schema.is_regression)
        if alpha is None and len(tree.split) > 1:
            counts = getattr(estimator, "class_weight", None) is None and table.survey.whole_weights
            plan = cart.Validation(
                estimator.n_folds, estimator.standard_errors, seed_of(estimator.random_state), counts
            )
            record["pruning_path"], alpha = _cross_validate(table, shards, settings, limits[tree.split != LEAF], plan)
        record["alpha"] = np.array([float(alpha or 0)])
        tree = tree.without(limits <= record["alpha"][0])
    shape, measured = as_learned(tree, schema, settings.criterion)
    return Learned(shape, measured | record)


def _cross_validate(
    table: Partitions, shards: Shards, settings: Settings, limits: Floats, plan: cart.Validation
) -> tuple[Floats, float]:
    survey = table.survey
    is_small = survey.n_rows * len(survey.schema.columns) <= MOST_CELLS_DEALT_AS_IN_MEMORY
    dealt = (
        table.client.submit(lambda data: cart.deal_units(data, plan)[0], table.whole, pure=False) if is_small else None
    )
    weighings: Any = [partial(_kept, plan, fold) for fold in range(plan.n_folds)]
    trees = grow_trees(shards, settings, weighings, [dealt] * len(shards.futures))
    held = table.client.submit(lambda: trees, pure=False)
    losses = table.total(partial(_losses, plan, cart.typical_alphas(limits)), held, dealt)
    return cart.choose_alpha(limits, losses, survey.weight, plan)


def _held(plan: cart.Validation, fold: int, weights: Floats, first_row: int, dealt: Longs | None) -> Floats:
    """The weight that each row has in a fold's test. ``dealt`` is the first unit of every row of the table."""
    first_units = np.empty(0, np.int64) if dealt is None else dealt[first_row : first_row + len(weights)].copy()
    _fill_held(plan, fold, weights, first_row, first_units, held := np.empty(len(weights)))
    return held


@kernel
def _fill_held(plan: Any, fold: int, weights: Floats, first_row: int, first_units: Longs, held: Floats) -> None:
    for row in range(weights.size):
        first = first_units[row] if first_units.size else drawn_fold(plan.seed, first_row + row, plan.n_folds)
        if plan.weights_are_counts and weights[row] > 1:
            held[row] = (first + int(weights[row]) - fold - 1) // plan.n_folds - (first - fold - 1) // plan.n_folds
        else:
            held[row] = weights[row] * ((first % plan.n_folds if first_units.size else first) == fold)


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
