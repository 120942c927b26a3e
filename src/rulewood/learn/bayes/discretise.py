"""Bin edges by Fayyad and Irani's minimum description length rule (1993)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.models.variables import Variable, Variables
from rulewood.runtime.arrays import Flags, Floats, Ints
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import parallel_ranges
from rulewood.table.cuts import cuts_between
from rulewood.table.dataset import Dataset
from rulewood.table.sorting import NEW_VALUE, ROW_MASK

_N_LOG_N = np.arange(2**16) * np.log(np.arange(2**16).clip(1))
_TIE = 1e-11  # Of a stretch's n log n: less than this is rounding.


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


def learn_variables(data: Dataset, *, min_bins: int = 1, n_jobs: int | None = None) -> Variables:
    """The usable columns that have at least two states: every category, and each ordered column that earns a cut."""
    return with_edges(data, mdl_edges(data, min_bins=min_bins, n_jobs=n_jobs))


def with_edges(data: Dataset, edges: dict[int, Floats]) -> Variables:
    """The usable categories, and the ordered columns for which ``edges`` has any."""
    n_levels, none = data.schema.n_levels.tolist(), np.empty(0)
    found = (
        Variable(column, n_levels[column] or len(edges.get(column, none)) + 1, edges.get(column, none))
        for column in data.usable_columns.tolist()
    )
    return Variables.of(variable for variable in found if variable.n_states > 1)


def mdl_edges(data: Dataset, *, min_bins: int = 1, n_jobs: int | None = None) -> dict[int, Floats]:
    """Each ordered column's edges. One that the rule leaves whole gets up to ``min_bins`` bins of equal weight."""

    def cutter() -> Callable[[NDArray[np.uint32]], NDArray[np.integer]]:
        label, opens = np.empty((2, data.n_rows), np.int32)
        weight, above = np.empty((2, data.n_rows))
        entries = _Entries(label, weight, opens, above, np.empty(data.n_rows, np.bool_), np.empty((2, data.n_classes)))
        latest = np.empty(data.n_classes, np.int32)

        def cut(order: NDArray[np.uint32]) -> NDArray[np.integer]:
            size = _merge_rows(order, data.y, data.weights, latest, entries)
            _mark_cuts(entries, size, _N_LOG_N)
            places = opens[:size][entries.is_cut[:size]]
            return places if places.size or min_bins < 2 else _even_places(order, data.weights, min_bins)

        return cut

    return _edges_at(data, cutter, n_jobs)


def even_edges(data: Dataset, n_bins: int, n_jobs: int | None = None) -> dict[int, Floats]:
    """Edges for bins of about equal weight, or for a bin at each value if there are no more than ``n_bins``."""
    return _edges_at(data, lambda: lambda order: _even_places(order, data.weights, n_bins), n_jobs)


def _edges_at(data: Dataset, cutter: Callable[[], Callable], n_jobs: int | None) -> dict[int, Floats]:
    """``cutter`` makes one thread's function from a column's known rows, in order, to the places where bins open."""
    ordered, edges = data.sorted_columns(n_jobs), {}

    def work(start: int, stop: int) -> None:
        cut = cutter()
        for slot in range(start, stop):
            column, order = int(ordered.columns[slot]), ordered.order[slot, : ordered.n_known[slot]]
            places, cells = cut(order), data.values[column]
            edges[column] = cuts_between(cells[order[places - 1] & ROW_MASK], cells[order[places] & ROW_MASK])

    parallel_ranges(work, len(ordered.columns), 200_000 // data.n_rows, n_jobs if data.n_rows > 2000 else 1)
    return edges


def _even_places(order: NDArray[np.uint32], weights: Floats, n_bins: int) -> NDArray[np.integer]:
    places = np.flatnonzero(order >= NEW_VALUE)
    if len(places) < n_bins:
        return places
    running = np.cumsum(weights[order & ROW_MASK])
    below, aims = running[places - 1], running[-1] * np.arange(1, n_bins) / n_bins
    return places[np.unique(np.searchsorted((below[1:] + below[:-1]) / 2, aims))]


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
def _n_log_n(amount: float, table: Floats) -> float:
    whole = np.int64(min(amount, table.size - 1))
    return table[whole] if whole == amount else amount * math.log(amount)


@inline
def _add_entry(entries: _Entries, entry: int, table: Floats) -> float:
    """Count an entry into the class totals, and return how much their sum of n log n grows."""
    totals, label = entries.totals, entries.label[entry]
    before = totals[1, label]
    totals[0, label] += entries.weight[entry]
    totals[1, label] = _n_log_n(totals[0, label], table)
    return totals[1, label] - before


@inline
def _clear(totals: Floats) -> None:
    for label in range(totals.shape[1]):
        totals[0, label] = totals[1, label] = 0.0


@kernel
def _mark_cuts(entries: _Entries, size: int, table: Floats) -> None:
    """Keep cutting the lowest unsettled stretch. The cuts marked above it stand in for a stack."""
    start, stop = 0, size
    while start < size:
        cut = _accepted_cut(entries, start, stop, table)
        if cut:
            entries.is_cut[cut], stop = True, cut
        else:
            start, stop = stop, stop + 1
            while stop < size and not entries.is_cut[stop]:
                stop += 1


@kernel
def _accepted_cut(entries: _Entries, start: int, stop: int, table: Floats) -> int:
    """The entry that opens the upper part of the best cut, or 0 if that cut does not pay for itself."""
    _clear(entries.totals)
    whole = inner = 0.0
    for entry in range(stop - 1, start - 1, -1):
        inner += _add_entry(entries, entry, table)
        whole += entries.weight[entry]
        if entries.opens[entry] >= 0 or entry == start:
            entries.above[entry] = _n_log_n(whole, table) - inner
    _clear(entries.totals)
    tie, cut, least = _TIE * abs(_n_log_n(whole, table)), 0, np.inf
    lower = inner = lower_at_cut = 0.0
    for entry in range(start + 1, stop):
        inner += _add_entry(entries, entry - 1, table)
        lower += entries.weight[entry - 1]
        if entries.opens[entry] >= 0:
            left = _n_log_n(lower, table) - inner + entries.above[entry]
            if left < least - tie:
                cut, least, lower_at_cut = entry, left, lower
    gain = entries.above[start] - least
    if not gain > tie or whole <= 1:
        return 0
    k, k_lower, k_upper = (
        _n_present(entries, start, stop),
        _n_present(entries, start, cut),
        _n_present(entries, cut, stop),
    )
    cost = math.log(whole - 1) + k * math.log(3) + math.log1p(-2 * math.exp(-k * math.log(3)))
    cost += k_lower * (least - entries.above[cut]) / lower_at_cut - k * entries.above[start] / whole
    return cut if gain > cost + k_upper * entries.above[cut] / (whole - lower_at_cut) else 0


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
