"""Several forests as one."""

from collections.abc import Sequence

import numpy as np

from rulewood.models.forest import Forest
from rulewood.models.splits import Splits
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Floats


def added(forests: Sequence[Forest], shares: Floats) -> Forest:
    """The sum of their scores, each times its share."""
    pairs = list(zip(shares, forests, strict=True))
    values = np.concatenate([share * forest.values for share, forest in pairs])
    return _joined(
        forests, values, [0] * len(forests), np.sum([share * forest.bias for share, forest in pairs], axis=0)
    )


def side_by_side(forests: Sequence[Forest]) -> Forest:
    """For forests of one score each: a score for each of them."""
    values = np.concatenate([forest.values for forest in forests])
    return _joined(forests, values, range(len(forests)), np.concatenate([forest.bias for forest in forests]))


def _joined(forests: Sequence[Forest], values: Floats, first_scores: Sequence[int], bias: Floats) -> Forest:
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
        values=values,
        first_score=np.concatenate([f.first_score + first for f, first in zip(forests, first_scores, strict=True)]),
        bias=bias,
    )
