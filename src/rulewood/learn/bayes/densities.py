"""Normal and kernel densities for numeric columns, from moments that add up over batches."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulewood.models.normals import Normals, too_far
from rulewood.models.variables import Variable, Variables
from rulewood.runtime.arrays import Floats, Ints, Longs, Words
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import parallel_ranges
from rulewood.table.dataset import Dataset
from rulewood.table.schema import Schema

N_KERNELS = 32
_MOST_DISTINCT = 256
_HASH_BITS = 12
_TINY = float(np.finfo(np.float64).tiny)


@dataclass(frozen=True, eq=False)
class Moments:
    """The first three arrays have shape (n_columns, n_classes, n_bins). Gaussian naive Bayes has one bin."""

    weights: Floats
    means: Floats
    deviations: Floats
    bounds: Floats
    """Each column's least and greatest value."""
    distinct: Floats
    """Each column's distinct values, padded with NaN. A full row means that there may be more."""

    def __add__(self, other: "Moments") -> "Moments":
        pairs = zip(self._cells, other._cells, strict=True)
        weights, means, deviations = map(np.stack, pairs)
        cells = _pooled(weights, means, deviations, axis=0)
        low, high = np.minimum(self.bounds, other.bounds)[:, 0], np.maximum(self.bounds, other.bounds)[:, 1]
        both = np.sort(np.hstack([self.distinct, other.distinct]))
        both[:, 1:][both[:, 1:] == both[:, :-1]] = np.nan
        return Moments(*cells, np.column_stack([low, high]), np.sort(both)[:, :_MOST_DISTINCT].copy())

    def information(self) -> Floats:
        """Roughly what each column tells about the class, in nats times rows, taking it to be normal."""
        by_class = _pooled(*self._cells, axis=2)
        total, _, overall = _pooled(*by_class, axis=1)
        within = _pooled(by_class[0], np.zeros(by_class[0].shape), by_class[2], axis=1)[2]
        most = np.log(np.count_nonzero(by_class[0], axis=1).clip(1))
        return total * (np.log(overall.clip(_TINY)) - np.log(within.clip(_TINY))).clip(0, most)

    @property
    def _cells(self) -> tuple[Floats, Floats, Floats]:
        return self.weights, self.means, self.deviations


def _pooled(weights: Floats, means: Floats, deviations: Floats, axis: int) -> tuple[Floats, Floats, Floats]:
    """The moments of groups taken together, with no square that could overflow or vanish."""
    total = weights.sum(axis=axis, keepdims=True)
    shares = weights / np.maximum(total, _TINY)
    anchor = np.take_along_axis(means, weights.argmax(axis=axis, keepdims=True), axis)
    mean = (anchor / 2 + (shares * (means / 2 - anchor / 2)).sum(axis=axis, keepdims=True)) * 2
    halves = np.hypot(means / 2 - mean / 2, deviations / 2) * np.sqrt(shares)
    return total.squeeze(axis), mean.squeeze(axis), np.hypot.reduce(halves, axis=axis) * 2


def measure(data: Dataset, columns: Ints, edges: dict[int, Floats] | None, n_jobs: int | None = None) -> Moments:
    """The moments of ``columns`` in each class, and with ``edges`` in each of up to ``N_KERNELS`` bins."""
    n_bins = 1 if edges is None else N_KERNELS
    sums = np.zeros((len(columns), data.n_classes * n_bins, 4))
    bounds, distinct = np.empty((len(columns), 2)), np.full((len(columns), _MOST_DISTINCT), np.nan)
    units = np.ones((len(columns), 1))
    by_class = _Groups.of(data.y, data.n_classes, data.weights)

    def work(start: int, stop: int) -> None:
        seen = np.empty(2**_HASH_BITS)
        for slot in range(start, stop):
            cells, groups = data.values[columns[slot]], by_class
            if edges is not None:
                cuts = edges.get(int(columns[slot]), np.empty(0))
                bins = Variables.of([Variable(0, len(cuts) + 1, cuts)]).states(cells[None], 1)[0] if cuts.size else 0
                groups = _Groups.of(data.y * n_bins + np.maximum(bins, 0), sums.shape[1], data.weights)
            bounds[slot] = low, high = _sum_up(cells, groups, sums[slot])
            if low == -np.inf or high == np.inf:
                raise too_far(data.schema.names[columns[slot]], low if low == -np.inf else high)
            if low < high and not 1e-100 < high - low < 1e100:  # Squares would overflow or vanish.
                units[slot] = np.ldexp(0.5, np.frexp(max(-low, high))[1])
                _sum_up(cells / units[slot], groups, sums[slot])
            _collect_distinct(cells, cells.view(np.uint64), seen, distinct[slot])

    parallel_ranges(work, len(columns), 1_500_000 // max(1, data.n_rows), n_jobs if data.n_rows > 5000 else 1)
    weights, anchors, first, second = np.moveaxis(sums, 2, 0)
    offsets = first / np.maximum(weights, _TINY)
    deviations = np.sqrt(np.maximum(second / np.maximum(weights, _TINY) - offsets**2, 0))
    shape = (len(columns), data.n_classes, n_bins)
    means, deviations = (anchors + offsets) * units, deviations * units
    return Moments(weights.reshape(shape).copy(), means.reshape(shape), deviations.reshape(shape), bounds, distinct)


class _Groups(NamedTuple):
    """Rows and their weights, group by group, so that each group's sums can stay in registers."""

    rows: Ints
    weights: Floats
    ends: Longs

    @classmethod
    def of(cls, groups: Ints, n_groups: int, weights: Floats) -> "_Groups":
        found = cls(np.empty(len(groups), np.int32), np.empty(len(groups)), np.zeros(n_groups, np.int64))
        _fill_groups(groups, weights, found)
        return found


@kernel
def _fill_groups(groups: Ints, weights: Floats, out: _Groups) -> None:
    for group in groups:
        out.ends[group] += 1
    first = 0
    for group in range(out.ends.size):
        out.ends[group], first = first, first + out.ends[group]
    for row in range(groups.size):
        place = out.ends[groups[row]]
        out.rows[place], out.weights[place], out.ends[groups[row]] = row, weights[row], place + 1


@kernel
def _sum_up(cells: Floats, groups: _Groups, sums: Floats) -> tuple[float, float]:
    """For each group: its weight, its first value, and its sums of offsets from that value and of their squares."""
    low, high, start = np.inf, -np.inf, 0
    for group in range(groups.ends.size):
        stop = groups.ends[group]
        while start < stop and cells[groups.rows[start]] != cells[groups.rows[start]]:
            start += 1
        anchor, total, first, second = cells[groups.rows[start]] if start < stop else 0.0, 0.0, 0.0, 0.0
        for place in range(start, stop):
            cell, weight = cells[groups.rows[place]], groups.weights[place]
            if cell == cell:
                pull = weight * (cell - anchor)
                total, first, second = total + weight, first + pull, second + pull * (cell - anchor)
                low, high = cell if cell < low else low, cell if cell > high else high
        sums[group, 0], sums[group, 1], sums[group, 2], sums[group, 3] = total, anchor, first, second
        start = stop
    return low, high


@kernel
def _collect_distinct(cells: Floats, bits: Words, seen: Floats, out: Floats) -> None:
    for slot in range(seen.size):
        seen[slot] = np.nan
    size = 0
    for row in range(cells.size):
        cell = cells[row]
        key = bits[row] << np.uint64(1)  # Without the sign, so that the two zeros meet.
        key = (key ^ key >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        slot = int(np.int64(key >> np.uint64(64 - _HASH_BITS)))
        if seen[slot] == cell or cell != cell:
            continue
        while seen[slot] == seen[slot] and seen[slot] != cell:
            slot = (slot + 1) % seen.size
        if seen[slot] != cell:
            seen[slot] = out[size] = cell
            size += 1
            if size == out.size:
                return


def normals_from(moments: Moments, columns: Ints, schema: Schema) -> Normals | None:
    """Densities for the columns that vary. No deviation is below a sixth of the mean gap between distinct values."""
    varies = moments.bounds[:, 0] < moments.bounds[:, 1]
    if not varies.any():
        return None
    cells = moments.weights[varies], moments.means[varies], moments.deviations[varies]
    unseen = cells[0].sum(axis=2, keepdims=True) == 0  # Such a class takes the column's overall density.
    overall = _pooled(*cells, axis=1)
    weights, means, deviations = (
        np.where(unseen, whole[:, None], part) for whole, part in zip(overall, cells, strict=True)
    )
    class_weights, _, class_deviations = _pooled(weights, means, deviations, axis=2)
    if weights.shape[2] > 1:
        bandwidths = class_deviations * class_weights.clip(1) ** -0.2 / 2
        deviations = np.hypot(deviations, bandwidths[..., None])
    n_distinct = np.count_nonzero(~np.isnan(moments.distinct[varies]), axis=1)
    n_distinct = np.where(n_distinct < _MOST_DISTINCT, n_distinct, overall[0].sum(axis=1).clip(_MOST_DISTINCT))
    low, high = moments.bounds[varies].T
    floors = np.maximum((high / 6 - low / 6) / (n_distinct - 1), _TINY)
    used = weights.any(axis=(0, 1))
    parts = (weights / class_weights[..., None], means, np.maximum(deviations, floors[:, None, None]))
    names = tuple(schema.names[column] for column in columns[varies])
    return Normals(columns[varies], names, *(np.ascontiguousarray(part[..., used]) for part in parts))
