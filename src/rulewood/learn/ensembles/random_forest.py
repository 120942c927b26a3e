"""Random forests (Breiman, 2001), and with every column tried in every node, bagged trees."""

import threading
from typing import NamedTuple

import numpy as np

from rulewood.learn.ensembles.bin_trees import BinTrees, as_forest
from rulewood.learn.ensembles.depth_first import Grower, TreeRules
from rulewood.learn.ensembles.draws import Sampling
from rulewood.learn.ensembles.histograms import cells_of
from rulewood.learn.ensembles.out_of_bag import OutOfBag, permutation_losses
from rulewood.learn.result import Learned, as_shares
from rulewood.models.decision import decide
from rulewood.models.walk import LEAF
from rulewood.runtime import progress
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.threads import parallel_map
from rulewood.table.binning import binned
from rulewood.table.dataset import Dataset

_ROWS_WORTH_A_THREAD = 300


class _Member(NamedTuple):
    tree: BinTrees
    importances: Floats
    left_out: Ints
    leaves: Ints
    """Of the rows that it left out."""
    permutation_losses: Floats


def learn_forest(
    data: Dataset,
    rules: TreeRules,
    sampling: Sampling,
    *,
    vote: bool = False,
    out_of_bag: bool = False,
    permute: bool = False,
    n_jobs: int | None = None,
) -> Learned:
    """The mean of the trees' leaves; with ``vote``, each tree gives all to its leaf's most probable class."""
    cells, local = cells_of(data, n_jobs), threading.local()

    def grow(seed: int) -> _Member:
        if not hasattr(local, "grower"):
            local.grower = Grower(data, rules)
        weights = sampling.draw(data.weights, seed)
        tree, gains = local.grower.grow(weights, seed)
        tree = as_voter(tree) if vote else tree
        rows = np.flatnonzero(weights == 0 if out_of_bag or permute else []).astype(np.int32)
        leaves = local.grower.leaves(tree, rows) if out_of_bag else rows
        losses = permutation_losses(tree, cells, data, rows, seed) if permute else np.zeros(0)
        advance(1)
        return _Member(tree, as_shares(gains), rows, leaves, losses)

    with progress.task("Growing trees", sampling.n_members) as advance:
        seeds = sampling.member_seeds()
        members = parallel_map(grow, seeds, n_jobs if data.n_rows >= _ROWS_WORTH_A_THREAD else 1)
    record = {"importances": as_shares(np.sum([member.importances for member in members], axis=0))}
    if permute:
        record["permutation_importances"] = np.mean([member.permutation_losses for member in members], axis=0)
    if out_of_bag:
        judge = OutOfBag(data)
        for member in members:
            judge.add(member.left_out, member.leaves, member.tree.values)
        record |= judge.record()
    trees = [member.tree for member in members]
    return Learned(as_forest(trees, binned(data, n_jobs).bins, 1 / len(trees), n_jobs), record)


def as_voter(tree: BinTrees) -> BinTrees:
    """The tree with each leaf sure of its most probable class."""
    child, mixed = tree.child.copy(), (tree.test == LEAF) & (tree.child >= 0)
    child[mixed] = ~decide(tree.values, None)[child[mixed]]
    return tree._replace(child=child, values=tree.values[:0])
