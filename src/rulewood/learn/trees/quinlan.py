"""ID3 and C4.5."""

import numpy as np
from numpy.typing import NDArray

from rulewood.learn.result import Learned
from rulewood.learn.trees import pessimistic
from rulewood.learn.trees.grower import Grown, grow
from rulewood.learn.trees.state import C45, ENTROPY, Settings, settings_for
from rulewood.learn.trees.tree import Tree, as_learned, assemble, at_midpoints, cuts_of
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.kernel import kernel
from rulewood.table.cuts import cuts_between
from rulewood.table.dataset import Dataset
from rulewood.table.sorting import ROW_MASK


def learn_id3(data: Dataset, settings: Settings, n_jobs: int | None) -> Learned:
    grown = grow(data, settings, n_jobs)
    return as_learned(at_midpoints(grown, data.schema), data.schema, ENTROPY)


def c45_settings(max_depth: int | None, min_leaf: float) -> Settings:
    return settings_for(C45, ENTROPY, max_depth, min_leaf)


def c45_tree(
    data: Dataset, settings: Settings, *, confidence: float | None, raising: bool = True, n_jobs: int | None
) -> Tree:
    """Grow, collapse and, unless ``confidence`` is None, prune."""
    grown = grow(data, settings, n_jobs)
    tree = pessimistic.collapsed(assemble(grown, data.schema, observed_thresholds(grown, data)))
    return tree if confidence is None else pessimistic.pruned(tree, data, confidence, raising=raising, n_jobs=n_jobs)


def observed_thresholds(grown: Grown, data: Dataset) -> Floats:
    """C4.5 lowers each midpoint to the largest value of the whole table that is not above it."""
    cuts, ordered = grown.nodes[cuts_of(grown, data.schema)], data.sorted_columns(1)
    thresholds = cuts_between(cuts["low"], cuts["high"], 1e-9)
    slots = np.searchsorted(ordered.columns, cuts["column"]).astype(np.int32)
    _lower(data.values, ordered.columns, ordered.order, ordered.n_known, slots, thresholds)
    return thresholds


@kernel
def _lower(
    values: Floats, columns: Ints, order: NDArray[np.uint32], n_known: Ints, slots: Ints, thresholds: Floats
) -> None:
    for cut in range(slots.size):
        cells, rows = values[columns[slots[cut]]], order[slots[cut]]
        low, high = 0, int(np.int64(n_known[slots[cut]]))
        while high - low > 1:
            middle = (low + high) >> 1
            low, high = (middle, high) if cells[rows[middle] & ROW_MASK] <= thresholds[cut] else (low, middle)
        if cells[rows[low] & ROW_MASK] > -np.inf:
            thresholds[cut] = cells[rows[low] & ROW_MASK]
