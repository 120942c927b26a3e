"""From a list of members to one shape: a plain Forest wherever that is exact, otherwise a Committee."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulewood.learn.result import Learned, as_shares
from rulewood.models.committee import Combine, Committee
from rulewood.models.decision import decide
from rulewood.models.forest import Forest
from rulewood.models.joining import added
from rulewood.models.splits import SPREAD, Splits
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Floats
from rulewood.table.dataset import Dataset


def fold(members: Sequence[Learned], weights: Floats, combine: Combine) -> Learned:
    shapes, shares = [member.shape for member in members], weights / weights.sum()
    record = {}
    gains = [
        share * m.record["importances"] for share, m in zip(shares, members, strict=True) if "importances" in m.record
    ]
    if gains:
        record["importances"] = as_shares(np.sum(gains, axis=0))
    forests = [shape for shape in shapes if isinstance(shape, Forest) and _adds_up(shape, combine)]
    if len(forests) < len(shapes):
        return Learned(Committee(tuple(shapes), weights, combine), record)
    return Learned(added([_as_voter(tree) for tree in forests] if combine == "vote" else forests, shares), record)


def constant(data: Dataset) -> Learned:
    """One leaf, for a table that has nothing to learn."""
    total = data.weights.sum()
    value = data.class_totals / total if data.n_classes else np.array([np.average(data.y, weights=data.weights)])
    zero, none = np.zeros(1, dtype=np.int32), np.zeros(0, dtype=np.int32)
    splits = Splits(none, np.zeros(0), none, none, zero, none, none)
    leaf = Forest(zero, zero + LEAF, zero, np.array([total]), splits, value[None], zero, np.zeros(len(value)))
    return Learned(leaf, {"importances": np.zeros(len(data.schema.columns))})


def _adds_up(forest: Forest, combine: Combine) -> bool:
    """A row that is spread over several leaves votes for the class of their mean, which no sum of leaves gives."""
    if combine == "vote":
        return forest.is_single_tree and not (forest.splits.missing == SPREAD).any()
    return combine == "mean" and forest.link == "identity" and forest.values.shape[1] == len(forest.bias)


def _as_voter(tree: Forest) -> Forest:
    chosen, row_of = np.unique(decide(tree.values, None), return_inverse=True)
    child, is_leaf = tree.child.copy(), tree.split == LEAF
    child[is_leaf] = row_of[child[is_leaf]]
    return replace(tree, child=child, values=(chosen[:, None] == np.arange(len(tree.bias))).astype(np.float64))
