"""Bin edges by Fayyad and Irani's minimum description length rule (1993).

The rule charges a cut up to ``log(3 k)`` nats for each of ``k`` classes, though chance gains only about half a nat for
each. With many classes it therefore refuses cuts that tell a lot, and may leave no column with any. ``capped`` limits
that part of the charge to a nat for each class, which is what a cut must gain to pay off on new rows (Akaike, 1974).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.learn.bayes.information import n_log_n
from rulewood.models.variables import Variables
from rulewood.runtime.arrays import Flags, Floats, Ints
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import checkpoint, parallel_ranges
from rulewood.table.cuts import cuts_between
from rulewood.table.dataset import Dataset
from rulewood.table.sorting import NEW_VALUE, ROW_MASK

MAX_BINS = 1000
_TIE = 1e-11  # Of a stretch's n log n: less than this is rounding.
_LEAST_CAP = 14.0  # Over the most that the rule charges for five classes, so with so few it is never changed.
_ENTRIES_IN_A_CALL = 2**22


class _Entries(NamedTuple):
    """A sorted column with one entry for each class at each distinct value."""

    label: Ints
    weight: Floats
    opens: Ints
    """For the first entry of a value, that value's place in the sorted order; otherwise -1."""
    above: Floats
    """The weight times the class entropy of the stretch from each entry up."""
    is_cut: Flags
    totals: Floats
    """Two rows of class totals."""

    @classmethod
    def blank(cls, n_rows: int, n_classes: int) -> "_Entries":
        label, opens = np.empty((2, n_rows), np.int32)
        weight, above = np.empty((2, n_rows + 1))
        return cls(label, weight, opens, above, np.empty(n_rows, np.bool_), np.empty((2, n_classes)))


def learn_variables(data: Dataset, *, min_bins: int, n_jobs: int | None = None) -> Variables:
    """The usable columns that have at least two states."""
    variables = with_edges(data, learn_edges(data, min_bins=min_bins, n_jobs=n_jobs))
    return variables.subset(np.flatnonzero(variables.n_states > 1))


def with_edges(data: Dataset, edges: dict[int, Floats]) -> Variables:
    """The usable categories, and the ordered columns for which ``edges`` has any."""
    n_levels, none, usable = data.schema.n_levels, np.empty(0), data.usable_columns
    n_edges = np.zeros(len(n_levels), np.int32)
    n_edges[list(edges)] = list(map(len, edges.values()))
    columns = usable[(n_levels + n_edges)[usable] > 0]
    flat = np.concatenate([none, *(edges.get(column, none) for column in columns.tolist())])
    return Variables(columns, np.maximum(n_levels, n_edges + 1)[columns], n_edges[columns], flat)


def learn_edges(
    data: Dataset, *, min_bins: int = 1, supervised: bool = True, capped: bool = False, n_jobs: int | None = None
) -> dict[int, Floats]:
    """Each usable ordered column's edges: the rule's if ``supervised``, then more to make ``min_bins`` if it can."""
    ordered, edges, min_bins = data.sorted_columns(n_jobs), {}, min(min_bins, data.n_rows)
    cap = _LEAST_CAP if capped else math.inf

    def work(start: int, stop: int) -> None:
        entries, runs = (_Entries.blank(data.n_rows, data.n_classes) for _ in range(2))
        latest, bounds = np.empty(data.n_classes, np.int32), np.empty(min_bins + 1, np.int32)
        for slot in range(start, stop):
            column, order = int(ordered.columns[slot]), ordered.order[slot, : ordered.n_known[slot]]
            size = _merge_rows(order, data.y, data.weights, latest, entries)
            if supervised:
                n_runs = _join_runs(entries, size, runs)
                left = 0, n_runs, 0
                while left[0] < n_runs:
                    checkpoint()
                    left = _mark_cuts(entries, runs, n_runs, cap, *left)
            if min_bins > 1:
                _halve_bins(entries, size, bounds)
            places, cells = entries.opens[:size][entries.is_cut[:size]], data.values[column]
            edges[column] = cuts_between(cells[order[places - 1] & ROW_MASK], cells[order[places] & ROW_MASK])

    parallel_ranges(work, len(ordered.columns), 200_000 // data.n_rows, n_jobs if data.n_rows > 2000 else 1)
    return edges


@kernel
def _merge_rows(order: NDArray[np.uint32], labels: Ints, weights: Floats, latest: Ints, entries: _Entries) -> int:
    for label in range(latest.size):
        latest[label] = -1
    size = first_of_value = 0
    for place in range(order.size):
        row, is_new = order[place] & ROW_MASK, order[place] >= NEW_VALUE
        first_of_value = size if is_new else first_of_value
        label = labels[row]
        if latest[label] >= first_of_value:
            entries.weight[latest[label]] += weights[row]
        else:
            entries.label[size], entries.weight[size], entries.is_cut[size] = label, weights[row], False
            entries.opens[size] = place if is_new else -1
            latest[label] = size
            size += 1
    return size


@inline
def _add_entry(entries: _Entries, entry: int) -> float:
    """Count an entry into the class totals, and return how much their sum of n log n grows."""
    totals, label = entries.totals, entries.label[entry]
    before = totals[1, label]
    totals[0, label] += entries.weight[entry]
    totals[1, label] = n_log_n(totals[0, label])
    return totals[1, label] - before


@inline
def _clear(totals: Floats) -> None:
    for label in range(totals.shape[1]):
        totals[0, label] = totals[1, label] = 0.0


@kernel
def _mark_cuts(
    entries: _Entries, runs: _Entries, n_runs: int, cap: float, start: int, stop: int, entry: int
) -> tuple[int, int, int]:
    """Cut the lowest unsettled stretch of runs, over and over for a while. Returns the last three arguments anew.

    The cuts marked above that stretch stand in for a stack.
    """
    work = 0
    while start < n_runs and work < _ENTRIES_IN_A_CALL:
        cut, work = _accepted_cut(runs, start, stop, cap), work + stop - start
        if cut:
            runs.is_cut[cut], stop = True, cut
            continue
        if start:
            while entries.opens[entry] != runs.opens[start]:
                entry += 1
            entries.is_cut[entry] = True
        start, stop = stop, stop + 1
        while stop < n_runs and not runs.is_cut[stop]:
            stop += 1
    return start, stop, entry


@kernel
def _join_runs(entries: _Entries, size: int, runs: _Entries) -> int:
    """Make one entry of neighbouring values that all have the same one class: the best cut never lies between them."""
    last, open_label, weight, opens = -1, -1, 0.0, 0
    for entry in range(size):
        label = entries.label[entry]
        is_pure = ((entries.opens[entry] >= 0) | (entry == 0)) & (
            (entries.opens[min(entry + 1, size - 1)] >= 0) | (entry + 1 == size)
        )
        is_new = (label != open_label) | (not is_pure)
        last, open_label = last + is_new, label if is_pure else -1
        weight, opens = entries.weight[entry] + weight * (not is_new), entries.opens[entry] if is_new else opens
        runs.label[last], runs.weight[last], runs.opens[last], runs.is_cut[last] = label, weight, opens, False
    return last + 1


@kernel
def _accepted_cut(entries: _Entries, start: int, stop: int, cap: float) -> int:
    """The entry that opens the upper part of the best cut, or 0 if that cut does not pay for itself."""
    _clear(entries.totals)
    whole = inner = 0.0
    for entry in range(stop - 1, start - 1, -1):
        inner += _add_entry(entries, entry)
        whole += entries.weight[entry]
        if entries.opens[entry] >= 0 or entry == start:
            entries.above[entry] = n_log_n(whole) - inner
    _clear(entries.totals)
    tie, cut, least = _TIE * abs(n_log_n(whole)), 0, np.inf
    lower = inner = lower_at_cut = 0.0
    for entry in range(start + 1, stop):
        inner += _add_entry(entries, entry - 1)
        lower += entries.weight[entry - 1]
        if entries.opens[entry] >= 0:
            left = n_log_n(lower) - inner + entries.above[entry]
            if left < least - tie:
                cut, least, lower_at_cut = entry, left, lower
    gain = entries.above[start] - least
    if not gain > tie or whole <= 1:
        return 0
    k = _n_present(entries, start, stop)
    charge = k * math.log(3) + math.log1p(-2 * math.exp(-k * math.log(3))) - k * entries.above[start] / whole
    charge += _n_present(entries, start, cut) * (least - entries.above[cut]) / lower_at_cut
    charge += _n_present(entries, cut, stop) * entries.above[cut] / (whole - lower_at_cut)
    return cut if gain > math.log(whole - 1) + min(charge, max(cap, k)) else 0


@kernel
def _n_present(entries: _Entries, start: int, stop: int) -> int:
    _clear(entries.totals)
    n_present = 0
    for entry in range(start, stop):
        n_present += entries.totals[0, entries.label[entry]] == 0
        entries.totals[0, entries.label[entry]] = 1.0
        if n_present == entries.totals.shape[1]:
            break
    return n_present


@kernel
def _halve_bins(entries: _Entries, size: int, bounds: Ints) -> None:
    """Cut where both parts are heaviest, until there are ``len(bounds) - 1`` bins or a bin for each value."""
    below, n_bins = entries.above, 0
    below[0] = 0.0
    for entry in range(size):
        below[entry + 1] = below[entry] + entries.weight[entry]
        if entry == 0 or entries.is_cut[entry]:
            bounds[n_bins] = entry
            n_bins += 1
            if n_bins == bounds.size - 1:
                return
    bounds[n_bins] = size
    while n_bins < bounds.size - 1:
        best, cut = 0.0, 0
        for part in range(n_bins):
            start, stop = bounds[part], bounds[part + 1]
            low, high = start, stop
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if 2 * below[middle] < below[start] + below[stop] else (low, middle)
            while low > start and entries.opens[low] < 0:
                low -= 1
            while high < stop and entries.opens[high] < 0:
                high += 1
            for entry in (low, high):
                merit = (below[entry] - below[start]) * (below[stop] - below[entry]) / (below[stop] - below[start])
                if merit > best * (1 + _TIE):
                    best, cut = merit, entry
        if not cut:
            return
        entries.is_cut[cut] = True
        n_bins += 1
        part = n_bins
        while bounds[part - 1] > cut:
            bounds[part] = bounds[part - 1]
            part -= 1
        bounds[part] = cut
