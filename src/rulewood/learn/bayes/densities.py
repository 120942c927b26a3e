"""Normal and kernel densities for numeric columns, from moments that add up over batches."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulewood.models.normals import Normals, too_far
from rulewood.models.variables import Variable, Variables
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.instructions import add_in_any_order, bits_of, float_of
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import parallel_ranges
from rulewood.table.dataset import Dataset
from rulewood.table.schema import Schema

N_KERNELS = 32
_MOST_DISTINCT = 256
_SLOTS = 2**11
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
    """Each column's distinct values, padded with NaN. Infinity stands for ``_MOST_DISTINCT`` or more."""

    def __add__(self, other: "Moments") -> "Moments":
        pairs = zip(self._cells, other._cells, strict=True)
        weights, means, deviations = map(np.stack, pairs)
        cells = _pooled(weights, means, deviations, axis=0)
        low, high = np.minimum(self.bounds, other.bounds)[:, 0], np.maximum(self.bounds, other.bounds)[:, 1]
        both = np.sort(np.hstack([self.distinct, other.distinct]))
        both[:, 1:][both[:, 1:] == both[:, :-1]] = np.nan
        both.sort()
        return Moments(*cells, np.column_stack([low, high]), _trimmed(both, _n_distinct(both)))

    def information(self) -> Floats:
        """Roughly what each column tells about the class, in nats times rows, taking it to be normal."""
        by_class = _pooled(*self._cells, axis=2)
        total, _, overall = _pooled(*by_class, axis=1)
        within = _pooled(by_class[0], np.zeros(by_class[0].shape), by_class[2], axis=1)[2]
        most = np.log(np.maximum((by_class[0] > 0).sum(axis=1), 1))
        ratios = np.log(np.maximum(overall, _TINY)) - np.log(np.maximum(within, _TINY))
        return total * np.minimum(np.maximum(ratios, 0), most)

    @property
    def _cells(self) -> tuple[Floats, Floats, Floats]:
        return self.weights, self.means, self.deviations


def _n_distinct(distinct: Floats) -> Longs:
    return np.where(np.isinf(distinct).any(axis=1), _MOST_DISTINCT, (distinct == distinct).sum(axis=1))


def _trimmed(distinct: Floats, sizes: Longs) -> Floats:
    """The first ``sizes`` values of each row, in the form of ``Moments.distinct``."""
    few = sizes * (sizes < _MOST_DISTINCT)
    width = int(few.max(initial=1))
    kept = np.where(np.arange(width) < few[:, None], distinct[:, :width], np.nan)
    kept[sizes >= _MOST_DISTINCT, 0] = np.inf
    return kept


def _pooled(weights: Floats, means: Floats, deviations: Floats, axis: int) -> tuple[Floats, Floats, Floats]:
    """The moments of groups taken together."""
    before, (size, *after) = weights.shape[:axis], weights.shape[axis:]
    if size == 1:
        return weights.squeeze(axis), means.squeeze(axis), deviations.squeeze(axis)
    outer, inner = math.prod(before), math.prod(after)
    out = np.empty((3, outer, inner))
    weights, means, deviations = (part.reshape(outer, size, inner).copy() for part in (weights, means, deviations))
    _pool(weights, means, deviations, out)
    total, mean, deviation = out.reshape(3, *before, *after)
    return total, mean, deviation


@kernel
def _pool(weights: Floats, means: Floats, deviations: Floats, out: Floats) -> None:
    """Along the middle axis, in halves and shares so that nothing overflows or vanishes."""
    for outer in range(weights.shape[0]):
        for inner in range(weights.shape[2]):
            total, most, anchor, offset, unit, squares = 0.0, -1.0, 0.0, 0.0, _TINY, 0.0
            for group in range(weights.shape[1]):
                total += weights[outer, group, inner]
                if weights[outer, group, inner] > most:
                    most, anchor = weights[outer, group, inner], means[outer, group, inner] / 2
            for group in range(weights.shape[1]):
                if weights[outer, group, inner] > 0:
                    half = means[outer, group, inner] / 2 - anchor
                    offset += weights[outer, group, inner] / total * half
                    unit = max(unit, abs(half), deviations[outer, group, inner] / 2)
            for group in range(weights.shape[1]):
                if weights[outer, group, inner] > 0:
                    between = (means[outer, group, inner] / 2 - anchor - offset) / unit
                    within = deviations[outer, group, inner] / 2 / unit
                    squares += weights[outer, group, inner] / total * (between * between + within * within)
            out[0, outer, inner], out[1, outer, inner] = total, (anchor + offset) * 2
            out[2, outer, inner] = math.sqrt(squares) * unit * 2


class _Sums(NamedTuple):
    """What ``_sum_up`` fills in for each column."""

    groups: Floats
    """For each group: its weight, its first value, and its sums of offsets from that value and of their squares."""
    bounds: Floats
    distinct: Floats
    n_distinct: Longs


def measure(data: Dataset, columns: Ints, edges: dict[int, Floats] | None, n_jobs: int | None = None) -> Moments:
    """The moments of ``columns`` in each class, and with ``edges`` in each of up to ``N_KERNELS`` bins."""
    n, n_bins = len(columns), 1 if edges is None else N_KERNELS
    shape, by_class = (n, data.n_classes, n_bins), _Groups.of(data.y, data.n_classes, data.weights)
    sums = _Sums(
        np.empty((4, n, math.prod(shape[1:]))), np.empty((n, 2)), np.empty((n, _MOST_DISTINCT)), np.empty(n, np.int64)
    )

    def groups_of(slot: int) -> _Groups:
        if edges is None:
            return by_class
        cuts, cells = edges.get(int(columns[slot]), np.empty(0)), data.values[columns[slot], None]
        bins = Variables.of([Variable(0, len(cuts) + 1, cuts)]).states(cells, 1)[0] if cuts.size else 0
        return _Groups.of(data.y * n_bins + np.maximum(bins, 0), data.n_classes * n_bins, data.weights)

    def work(start: int, stop: int, scale: float = 1.0) -> None:
        room, step = np.empty(_SLOTS + _MOST_DISTINCT), max(1, stop - start) if edges is None else 1
        for first in range(start, stop, step):
            _sum_up(data.values, columns, first, first + step, scale, groups_of(first), room, sums)

    parallel_ranges(work, n, 1_000_000 // (data.n_rows + 1000), n_jobs)
    sizes, units = np.abs(sums.bounds).max(axis=1), np.ones((n, 1))
    for slot in np.flatnonzero((sums.n_distinct > 0) & (sizes > 0) & ((sizes < 1e-80) | (sizes > 1e80))):
        if math.isinf(farthest := max(sums.bounds[slot].tolist(), key=abs)):
            raise too_far(data.schema.names[columns[slot]], farthest)
        units[slot] = unit = max(_TINY, math.ldexp(0.5, math.frexp(farthest)[1]))  # Or squares overflow or vanish.
        work(int(slot), int(slot) + 1, 1 / unit)
    weights, anchors, first, second = sums.groups
    offsets = first / np.maximum(weights, _TINY)
    deviations = np.sqrt(np.maximum(second / np.maximum(weights, _TINY) - offsets**2, 0))
    means, deviations = ((anchors + offsets) * units).reshape(shape), (deviations * units).reshape(shape)
    return Moments(
        weights.reshape(shape).copy(), means, deviations, sums.bounds, _trimmed(sums.distinct, sums.n_distinct)
    )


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
def _sum_up(
    values: Floats, columns: Ints, first: int, stop: int, scale: float, groups: _Groups, room: Floats, out: _Sums
) -> None:
    for slot in range(first, stop):
        cells, start = values[columns[slot]], 0
        out.bounds[slot, 0], out.bounds[slot, 1] = _bounds(cells)
        out.n_distinct[slot] = size = _collect_distinct(cells, room)
        for place in range(size if size < _MOST_DISTINCT else 0):
            out.distinct[slot, place] = room[place]
        for group in range(groups.ends.size):
            end = groups.ends[group]
            while start < end and cells[groups.rows[start]] != cells[groups.rows[start]]:
                start += 1
            anchor, total, pulls, squares = cells[groups.rows[start]] * scale if start < end else 0.0, 0.0, 0.0, 0.0
            for place in range(start, end):
                offset, weight = cells[groups.rows[place]] * scale - anchor, groups.weights[place]
                offset, weight = (offset, weight) if offset == offset else (0.0, 0.0)
                total, pulls = add_in_any_order(total, weight), add_in_any_order(pulls, weight * offset)
                squares = add_in_any_order(squares, weight * offset * offset)
            out.groups[0, slot, group], out.groups[1, slot, group] = total, anchor
            out.groups[2, slot, group], out.groups[3, slot, group] = pulls, squares
            start = end


@inline
def _bounds(cells: Floats) -> tuple[float, float]:
    """The least and the greatest known value, as integers in the same order, whose comparisons vectorise."""
    top, bottom = bits_of(np.inf), _in_order(bits_of(-np.inf))
    low, high = top, bottom
    for row in range(cells.size):
        key, known = _in_order(bits_of(cells[row])), cells[row] == cells[row]
        low, high = min(low, key if known else top), max(high, key if known else bottom)
    return float_of(_in_order(low)), float_of(_in_order(high))


@inline
def _in_order(bits: int) -> int:
    """Its own inverse."""
    return bits ^ (bits >> 63 & 0x7FFFFFFFFFFFFFFF)


@inline
def _collect_distinct(cells: Floats, room: Floats) -> int:
    """Put up to ``_MOST_DISTINCT`` values at the start of ``room``, whose rest is a hash table, and count them."""
    seen, size = room[_MOST_DISTINCT:], 0
    for slot in range(seen.size):
        seen[slot] = np.nan
    for row in range(cells.size):
        cell = cells[row]
        key = bits_of(cell) << 1  # Without the sign, so that the two zeros meet.
        slot = (key ^ key >> 32) * 0x1E3779B97F4A7C15 >> 53 & (_SLOTS - 1)
        if seen[slot] == cell or cell != cell:
            continue
        while seen[slot] == seen[slot] and seen[slot] != cell:
            slot = (slot + 1) & (_SLOTS - 1)
        if seen[slot] != cell:
            seen[slot] = room[size] = cell
            size += 1
            if size == _MOST_DISTINCT:
                break
    return size


def normals_from(moments: Moments, columns: Ints, schema: Schema) -> Normals | None:
    """Densities for the columns that vary. No deviation is below a sixth of the mean gap between distinct values."""
    varies = moments.bounds[:, 0] < moments.bounds[:, 1]
    if not varies.any():
        return None
    weights, means, deviations = cells = [part[varies] for part in moments._cells]
    by_class = weights.sum(axis=2, keepdims=True)
    n_rows = by_class.sum(axis=(1, 2))
    if not by_class.all():  # Such a class takes the column's overall density.
        pairs = zip(_pooled(weights, means, deviations, axis=1), cells, strict=True)
        weights, means, deviations = (np.where(by_class == 0, whole[:, None], part) for whole, part in pairs)
    class_weights, _, class_deviations = _pooled(weights, means, deviations, axis=2)
    parts = [weights / class_weights[..., None], means, deviations]
    if weights.shape[2] > 1:
        bandwidths = class_deviations * class_weights.clip(1) ** -0.2 / 2
        parts[2] = np.hypot(deviations, bandwidths[..., None])
        parts = [part.compress(weights.any(axis=(0, 1)), axis=2) for part in parts]
    n_distinct = _n_distinct(moments.distinct)[varies]
    n_distinct = np.where(n_distinct < _MOST_DISTINCT, n_distinct, np.maximum(n_rows, _MOST_DISTINCT))
    low, high = moments.bounds[varies].T
    floors = np.maximum((high / 6 - low / 6) / (n_distinct - 1), _TINY)
    names = tuple(map(schema.names.__getitem__, columns[varies].tolist()))
    return Normals(columns[varies], names, parts[0], parts[1], np.maximum(parts[2], floors[:, None, None]))
