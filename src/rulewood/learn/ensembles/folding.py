"""From a list of members to one shape: a plain Forest wherever that is exact, otherwise a Committee."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulewood.learn.result import Learned, as_shares
from rulewood.models.committee import Combine, Committee
from rulewood.models.decision import decide
from rulewood.models.forest import Forest
from rulewood.models.shape import Shape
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
    return Learned(_merged([_as_voter(tree) for tree in forests] if combine == "vote" else forests, shares), record)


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


def _merged(forests: Sequence[Forest], shares: Floats) -> Shape:
    sizes = [(len(f.split), len(f.splits.column), len(f.values), len(f.splits.level_code)) for f in forests]
    offsets = np.cumsum([(0, 0, 0, 0), *sizes], axis=0).tolist()
    roots, split, child, level_ends = [], [], [], [np.zeros(1, dtype=np.int32)]
    for forest, (first_node, first_split, first_value, first_level) in zip(forests, offsets, strict=False):
        is_leaf = forest.split == LEAF
        roots.append(forest.roots + first_node)
        split.append(np.where(is_leaf, forest.split, forest.split + first_split))
        child.append(np.where(is_leaf, forest.child + first_value, forest.child + first_node))
        level_ends.append(forest.splits.level_start[1:] + first_level)
    splits = Splits(*map(np.concatenate, zip(*(forest.splits for forest in forests), strict=True)))
    return Forest(
        roots=np.concatenate(roots),
        split=np.concatenate(split),
        child=np.concatenate(child),
        weight=np.concatenate([forest.weight for forest in forests]),
        splits=splits._replace(level_start=np.concatenate(level_ends)),
        values=np.concatenate([share * forest.values for share, forest in zip(shares, forests, strict=True)]),
        first_score=np.concatenate([forest.first_score for forest in forests]),
        bias=np.sum([share * forest.bias for share, forest in zip(shares, forests, strict=True)], axis=0),
    )
