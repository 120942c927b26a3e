"""CART, with cost-complexity pruning chosen by cross-validation."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from rulewood.learn.result import Learned
from rulewood.learn.trees.grower import grow
from rulewood.learn.trees.state import Settings
from rulewood.learn.trees.tree import Tree, as_learned, at_midpoints
from rulewood.models.splits import branch_of
from rulewood.models.walk import LEAF
from rulewood.runtime import progress
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.hashing import row_keys
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import parallel_map
from rulewood.table.dataset import Dataset
from rulewood.table.schema import Schema

_CELLS_FOR_FOLDS_IN_TURN = 1_000_000  # Above this, the threads share each tree, so that one arena is enough.


class Validation(NamedTuple):
    n_folds: int
    standard_errors: float
    """Take the smallest tree whose error is within this many standard errors of the least."""
    seed: int
    weights_are_counts: bool


def learn_cart(data: Dataset, settings: Settings, pruning: Validation | float | None, n_jobs: int | None) -> Learned:
    """``pruning`` is a way to choose alpha, alpha itself, or None for the full tree."""
    tree = at_midpoints(grow(data, settings, n_jobs), data.schema)
    return pruned(tree, data.schema, settings, pruning, partial(_cross_validate, data, settings, n_jobs))


def pruned(
    tree: Tree,
    schema: Schema,
    settings: Settings,
    pruning: Validation | float | None,
    cross_validate: Callable[[Validation, Floats], tuple[Floats, float]],
) -> Learned:
    """``cross_validate`` gives the folds' summed ``losses_along_path`` at some alphas, and the rows' whole weight."""
    record = {}
    if pruning is not None and len(tree.split) > 1:
        limits = collapse_points(tree, regression=schema.is_regression)
        if isinstance(pruning, Validation):
            inner = limits[tree.split != LEAF]
            losses, weight = cross_validate(pruning, _typical_alphas(inner))
            record["pruning_path"], pruning = _choose_alpha(inner, losses, weight, pruning)
        tree = tree.without(limits <= pruning)
    if pruning is not None:
        record["alpha"] = np.array([pruning if isinstance(pruning, float) else 0.0])
    shape, measured = as_learned(tree, schema, settings.criterion)
    return Learned(shape, measured | record)


def collapse_points(tree: Tree, *, regression: bool) -> Floats:
    """For each node, the least alpha at which it is no longer split. Alpha is in training error per unit of weight."""
    errors = tree.leaf_errors(regression=regression)
    saving = errors - np.bincount(tree.parent[1:], errors[1:], minlength=len(errors))
    saving[(saving < 1e-11 * errors) | (tree.split == LEAF)] = 0
    limits = np.zeros(len(errors))
    _weakest_links(tree, saving, np.ones(len(errors)), np.full((3, len(errors)), -1, np.int32), limits)
    # Tied links must go together, whatever the order of their sums.
    mantissa, exponent = np.frexp(limits / (tree.totals[0, 0] if regression else tree.totals[0].sum()))
    return np.ldexp(mantissa.astype(np.float32).astype(np.float64), exponent)


@kernel
def _weakest_links(tree: Tree, saving: Floats, n_splits: Floats, heaps: Ints, limits: Floats) -> None:
    """A split lasts as long as it and the splits below that outlast it save, on average, more than alpha.

    Each subtree keeps its links in a skew heap: ``heaps`` holds a link's two children, and each subtree's top.
    """
    for node in range(limits.size - 1, -1, -1):
        if tree.split[node] != LEAF:
            top = _meld(heaps, limits, heaps[2, tree.child[node]], heaps[2, tree.child[node] + 1])
            while top >= 0 and limits[top] >= saving[node] / n_splits[node]:
                saving[node] += saving[top]
                n_splits[node] += n_splits[top]
                top = _meld(heaps, limits, heaps[0, top], heaps[1, top])
            limits[node] = saving[node] / n_splits[node]
            heaps[0, node], heaps[2, node] = top, node
    for node in range(1, limits.size):
        limits[node] = min(limits[node], limits[tree.parent[node]])


@kernel
def _meld(heaps: Ints, limits: Floats, first: int, second: int) -> int:
    if first < 0 or second < 0:
        return max(first, second)
    if limits[first] < limits[second]:
        first, second = second, first
    top = first
    while second >= 0:
        following, heaps[1, first] = heaps[1, first], heaps[0, first]
        if following < 0 or limits[following] < limits[second]:
            following, second = second, following
        heaps[0, first] = following
        first = following
    return top


def _cross_validate(
    data: Dataset, settings: Settings, n_jobs: int | None, plan: Validation, typical: Floats
) -> tuple[Floats, float]:
    first_unit, units = deal_units(data, plan)
    in_turn = data.values.size > _CELLS_FOR_FOLDS_IN_TURN

    def losses(fold: int) -> Floats:
        held_units = units_in_fold(first_unit, units, fold, plan.n_folds)
        held, kept = data.weights / units * held_units, data.weights / units * (units - held_units)
        sums = np.zeros((2, len(typical)))
        if held.any() and kept.any():
            tree = at_midpoints(grow(data, settings, n_jobs if in_turn else 1, kept), data.schema)
            sums = losses_along_path(tree, data, held, typical)
        advance(1)
        return sums

    with progress.task("Choosing how far to prune", plan.n_folds) as advance:
        by_fold = parallel_map(losses, range(plan.n_folds), 1 if in_turn else n_jobs)
    return np.sum(by_fold, axis=0), data.weights.sum()


def _path_alphas(limits: Floats) -> Floats:
    return np.unique(np.append(limits, 0))


def _typical_alphas(limits: Floats) -> Floats:
    """For each subtree on the path, an alpha in the middle of its range: where the folds' trees are pruned."""
    alphas = _path_alphas(limits)
    return np.append(np.sqrt(alphas[:-1]) * np.sqrt(alphas[1:]), np.finfo(np.float64).max)


def _choose_alpha(limits: Floats, losses: Floats, weight: float, plan: Validation) -> tuple[Floats, float]:
    """From the folds' summed losses: the path (alpha, leaves, error and its standard error), and the alpha to use."""
    alphas = _path_alphas(limits)
    mean, mean_square = losses / weight
    spread = np.sqrt((mean_square - mean * mean).clip(0) / weight)
    best = int(mean.argmin())
    chosen = np.flatnonzero(mean <= mean[best] + 1e-10 * mean[-1] + plan.standard_errors * spread[best])[-1]
    leaves = 1 + len(limits) - np.searchsorted(np.sort(limits), alphas, side="right")
    return np.column_stack([alphas, leaves, mean, spread]), float(alphas[chosen])


def deal_units(data: Dataset, plan: Validation) -> tuple[Longs, Longs]:
    """Each row's first unit and number of units; unit k goes to fold k modulo the number of folds.

    Rows are dealt by class in an order drawn from their contents, and a whole weight is that many units. So the order
    of the rows changes nothing, and weight 3 is exactly three copies.
    """
    keys = row_keys((data.values[column] for column in data.usable_columns), data.n_rows, plan.seed)
    order = np.argsort(keys, kind="stable")
    order = order[np.argsort(data.y[order], kind="stable")]
    counts = plan.weights_are_counts and data.has_whole_weights
    units = data.weights.astype(np.int64) if counts else np.ones(data.n_rows, np.int64)
    first_unit = np.empty(data.n_rows, np.int64)
    first_unit[order] = np.cumsum(units[order]) - units[order]
    return first_unit, units


def units_in_fold(first_unit: Longs, units: Longs, fold: int, n_folds: int) -> Longs:
    return (first_unit + units - fold - 1) // n_folds - (first_unit - fold - 1) // n_folds


def losses_along_path(tree: Tree, data: Dataset, held: Floats, alphas: Floats) -> Floats:
    """The held-out rows' weighted loss, and squared loss, when the tree is pruned at each alpha."""
    regression = data.schema.is_regression
    answers = tree.totals[:, 1].copy() if regression else tree.totals.argmax(axis=1).astype(np.float64)
    at_node = np.zeros((2, len(answers)))
    _losses_at_nodes(tree, data.values, data.y.astype(np.float64), held, answers, regression, at_node)
    becomes_leaf = np.searchsorted(alphas, collapse_points(tree, regression=regression))
    vanishes = becomes_leaf[tree.parent]
    vanishes[0] = len(alphas)
    steps = [
        np.bincount(becomes_leaf, loss, len(alphas) + 1) - np.bincount(vanishes, loss, len(alphas) + 1)
        for loss in at_node
    ]
    return np.cumsum(steps, axis=1)[:, :-1]


@kernel
def _losses_at_nodes(
    tree: Tree, values: Floats, y: Floats, held: Floats, answers: Floats, regression: bool, out: Floats
) -> None:
    for row in range(held.size):
        node = 0
        while held[row] > 0:
            miss = y[row] - answers[node]
            loss = miss * miss if regression else 1.0 * (miss != 0)
            out[0, node] += held[row] * loss
            out[1, node] += held[row] * loss * loss
            split = tree.split[node]
            if split == LEAF:
                break
            node = tree.child[node] + branch_of(tree.splits, split, values[tree.splits.column[split], row])
