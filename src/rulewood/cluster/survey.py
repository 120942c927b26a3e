"""The first pass: each partition sums itself up, and the summaries merge into one schema and one set of bins.

A column is summed up by *witnesses*: a few of its cells from which the in-memory encoder concludes what it would
from them all. They are all of its distinct values, unless it is ordered and has more than fit in the bins.
"""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.dataframe.dispatch import concat
from numpy.typing import NDArray

from rulewood.learn.ensembles.draws import evenly_spaced
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.errors import DataError, RulewoodWarning
from rulewood.table import targets
from rulewood.table.binning import MAX_BINS, Bins, find_bins
from rulewood.table.cells import MICROSECONDS_A_DAY, Coded, cells_of
from rulewood.table.dataset import Dataset
from rulewood.table.encoding import encode_features
from rulewood.table.frames import as_frame
from rulewood.table.schema import Schema
from rulewood.table.scoring import encode_scoring

LABEL, WEIGHT = "\0label", "\0weight"
"""The names under which these travel beside a partition's columns."""
_FIRST_CELLS = 2_000
_LEAST_SHARE_OF_A_SAMPLE = 0.005


class Brief(NamedTuple):
    """What is known before the first pass."""

    names: list[str]
    named: bool
    target: str
    forced: set[int]
    regression: bool
    class_weight: Any
    sample_rows: int


def present_rows(frame: Any) -> tuple[Any, Floats]:
    """The rows that weigh something, and their weights."""
    if WEIGHT not in frame.columns or not frame[WEIGHT].ne(0).fillna(True).any():
        frame = frame.iloc[:0] if WEIGHT in frame.columns else frame
        return frame, np.ones(len(frame))
    weights = targets.checked_weights(frame[WEIGHT], len(frame))
    return (frame, weights) if weights.all() else (frame[weights > 0], weights[weights > 0])


@dataclass
class Summary:
    rows: list[Counter]
    """For each partition, its rows by label. In regression, the one label is None."""
    weights: Counter = field(default_factory=Counter)
    whole_weights: bool = True
    target: tuple[float, float, float] = (0.0, np.inf, -np.inf)
    """A numeric target's weighted sum, least and greatest value."""
    witnesses: list[Any] = field(default_factory=list)
    sample: Any = None
    keys: Floats = field(default_factory=lambda: np.empty(0))
    """Each row draws a random key. The sample holds all the rows whose key is below ``bar``."""
    bar: float = 1.0


def summarise(frame: Any, index: int, brief: Brief, n_drawn: int) -> Summary:
    frame, weights = present_rows(frame)
    summary = Summary([Counter()])
    if not len(frame):
        return summary
    cells = targets.target_cells(frame[LABEL], len(frame))
    classes: Any = (None,)
    if brief.regression:
        y, labels = targets.encode_numbers(cells), np.zeros(len(frame), np.int32)
        summary.target = (float((y * weights).sum()), y.min(), y.max())
    else:
        classes, labels = targets.encode_labels(cells)
    summary.rows[0].update(dict(zip(classes, np.bincount(labels).tolist(), strict=True)))
    summary.weights.update(dict(zip(classes, np.bincount(labels, weights).tolist(), strict=True)))
    summary.whole_weights = bool((weights == np.rint(weights)).all())
    columns = islice(frame.items(), len(brief.names))
    summary.witnesses = [_witnesses(column, position, brief) for position, (_, column) in enumerate(columns)]
    return _with_sample(summary, frame, sampling_keys(labels, index), n_drawn)


def sampling_keys(labels: Ints, index: int) -> Floats:
    """A sample takes the rows of the lowest keys. A rare class's are lowered, or it might get no rows at all."""
    shares = np.bincount(labels) / len(labels)
    lowering = (shares / min(_LEAST_SHARE_OF_A_SAMPLE, 0.5 / max(1, len(shares)))).clip(max=1)
    return np.random.default_rng(index).random(len(labels)) * lowering[labels]


def _with_sample(summary: Summary, frame: Any, keys: Floats, size: int) -> Summary:
    if len(keys) > size:
        summary.bar = min(summary.bar, float(np.partition(keys, size)[size]))
    kept = np.flatnonzero(keys < summary.bar)
    summary.sample, summary.keys = frame.take(kept).reset_index(drop=True), keys[kept]
    return summary


def _witnesses(column: Any, position: int, brief: Brief) -> Any:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu" and position not in brief.forced:
        return _number_witnesses(np.asarray(column))
    cells = cells_of(column, brief.names[position])
    if isinstance(cells, Coded) or position in brief.forced:
        return column.drop_duplicates().reset_index(drop=True)
    distinct = column.iloc[:_FIRST_CELLS].drop_duplicates()
    if len(distinct) <= MAX_BINS + 1:
        distinct = column.drop_duplicates()
    if len(distinct) <= MAX_BINS + 1:
        return distinct.reset_index(drop=True)
    telling = [column.isna().to_numpy().argmax()]
    if cells.kind == "datetime":
        telling.append((cells.floats() % MICROSECONDS_A_DAY > 0).argmax())
    return concat([distinct.iloc[: MAX_BINS + 2], column.iloc[telling]]).reset_index(drop=True)


def _number_witnesses(numbers: NDArray[Any]) -> NDArray[Any]:
    """Without pandas, whose cost for each column would be most of a wide table's."""
    distinct = np.unique(numbers[:_FIRST_CELLS])
    if len(distinct) <= MAX_BINS + 1:
        distinct = np.sort(pd.unique(numbers))
    return distinct if len(distinct) <= MAX_BINS + 2 else np.append(distinct[: MAX_BINS + 2], numbers.max())  # Or NaN.


def _together(columns: Sequence[Any]) -> Any:
    if all(isinstance(column, np.ndarray) for column in columns):
        return np.concatenate(columns)
    return concat(list(map(pd.Series, columns)))


def merge(brief: Brief, *parts: Summary) -> Summary:
    merged = Summary([rows for part in parts for rows in part.rows])
    if not (filled := [part for part in parts if part.witnesses]):
        return merged
    for part in filled:
        merged.weights.update(part.weights)
    sums, lows, highs = zip(*(part.target for part in filled), strict=True)
    merged.target, merged.bar = (sum(sums), min(lows), max(highs)), min(part.bar for part in filled)
    merged.whole_weights = all(part.whole_weights for part in filled)
    merged.witnesses = [
        _witnesses(_together(columns), position, brief)
        for position, columns in enumerate(zip(*(part.witnesses for part in filled), strict=True))
    ]
    keys = np.concatenate([part.keys for part in filled])
    return _with_sample(merged, concat([part.sample for part in filled]), keys, brief.sample_rows)


@dataclass(frozen=True, eq=False)
class Survey:
    """What the first pass tells the client. It holds no row."""

    schema: Schema
    usable: Ints
    sizes: Longs
    """The rows that count in each partition."""
    class_rows: Longs
    totals: Floats
    """The weight of each class, or in regression the whole weight."""
    factors: Floats
    """What each class's given weights are multiplied by."""
    whole_weights: bool
    centre: float
    reach: float
    """A numeric target's mean, and its greatest distance from that."""
    bins: Bins
    n_present: Longs
    """For each category, how many of its levels occur; 0 for other columns."""
    distinct: dict[int, Floats]
    """For each ordered column that loses nothing to its bins, the value in each."""

    @property
    def n_rows(self) -> int:
        return int(self.sizes.sum())

    @property
    def weight(self) -> float:
        return float(self.totals.sum())

    @property
    def watching_stride(self) -> int:
        """The gap between the rows from which a curve by round is drawn."""
        return int(np.append(evenly_spaced(self.n_rows), self.n_rows)[1])

    def outline(self, n_rows: int = 0) -> Dataset:
        """A stand-in with the table's schema and totals, for code that asks nothing else of it."""
        y = np.arange(len(self.totals), dtype=np.int32) if self.schema.classes else np.array([self.centre])
        return Dataset(self.schema, np.empty((len(self.schema.columns), n_rows)), y, self.totals, self._shared())

    def _shared(self) -> dict[Any, Any]:
        return {"usable": self.usable}

    def encode(self, frame: Any) -> Dataset:
        """One partition, under the whole table's schema."""
        schema, (frame, weights) = self.schema, present_rows(frame)
        values = np.empty((len(schema.columns), 0))
        y: Any = np.empty(0, np.int32 if schema.classes else np.float64)
        if len(frame):
            values = _values(frame, schema, self.usable)
            if schema.classes:
                y = targets.known_labels(frame[LABEL], len(frame), schema.classes)
            else:
                y = targets.encode_numbers(targets.target_cells(frame[LABEL], len(frame)))
        if schema.classes and (y < 0).any():
            raise changed_error()
        data = Dataset(schema, values, y, weights)
        if (self.factors != 1).any():
            data = data.reweighted(weights * self.factors[y if schema.classes else 0])
        data.shared.update(self._shared())
        return data


def changed_error() -> DataError:
    return DataError("A partition changed between two readings. Call persist() on the frame, or save it first.")


def _values(frame: Any, schema: Schema, usable: Ints) -> Floats:
    columns = frame.iloc[:, : len(schema.columns)].set_axis(list(schema.names), axis=1)
    values = encode_scoring(columns, schema, usable, 1).values
    values[np.setdiff1d(np.arange(len(values)), usable)] = np.nan
    return values


def settle(summary: Summary, brief: Brief) -> tuple[Survey, Dataset]:
    """The survey, and the sample that bin edges are chosen from."""
    if not summary.witnesses:
        raise DataError("The table has no rows, or none with a weight above zero. Training needs at least one.")
    with warnings.catch_warnings(action="ignore", category=RulewoodWarning):  # All witnesses look like identifiers.
        encoded = [
            encode_features(as_frame({name: cells}), [0] if position in brief.forced else None, 1)
            for position, (name, cells) in enumerate(zip(brief.names, summary.witnesses, strict=True))
        ]
    labels = list(summary.weights)
    classes = () if brief.regression else targets.encode_labels(targets.target_cells(labels, len(labels)))[0]
    schema = Schema(tuple(columns[0] for columns, _ in encoded), brief.target, classes, brief.named, from_pandas=True)
    known = [np.unique(values[values == values]) for _, values in encoded]
    usable = np.flatnonzero([len(values) for values in known]).astype(np.int32)
    distinct = {int(c): known[c] for c in usable if not schema.n_levels[c] and len(known[c]) <= MAX_BINS}

    counts = np.array([[rows[label] for label in classes or (None,)] for rows in summary.rows], dtype=np.int64)
    totals = np.array([summary.weights[label] for label in classes or (None,)])
    factors = _factors(totals, counts.sum(axis=0), classes, brief.class_weight)
    whole = summary.whole_weights and bool((factors == np.rint(factors)).all())
    amount, low, high = summary.target
    centre = min(max(amount / totals.sum(), low), high) if brief.regression else 0.0
    reach = max(centre - low, high - centre, 0.0) or 1.0
    sizes, bins = counts[:, factors > 0].sum(axis=1), find_bins(np.zeros((len(known), 1)), schema.n_levels, 1)
    n_present = np.array([len(values) for values in known]) * (schema.n_levels > 0)
    class_rows = counts.sum(axis=0) * (factors > 0)
    survey = Survey(
        schema, usable, sizes, class_rows, totals * factors, factors, whole, centre, reach, bins, n_present, distinct
    )
    sample = survey.encode(summary.sample)
    return replace(survey, bins=_bins_of(sample, distinct)), sample


def _factors(totals: Floats, counts: Longs, classes: tuple[Any, ...], class_weight: Any) -> Floats:
    def on_row_scale(factors: Floats) -> Floats:
        total, n_rows = (totals * factors).sum(), counts[factors > 0].sum()
        return factors if n_rows <= total <= 2.0**53 else factors * (n_rows / total)

    factors = on_row_scale(np.ones(len(totals)))
    if class_weight is None:
        return factors
    return on_row_scale(factors * targets.class_factors(class_weight, classes, totals * factors))


def _bins_of(sample: Dataset, distinct: dict[int, Floats]) -> Bins:
    bins = find_bins(sample.values, sample.schema.n_levels, 1)
    for column, values in distinct.items():  # The sample may have missed a rare one.
        found = find_bins(values[None], np.zeros(1, np.int32), 1)
        bins.n_bins[column], bins.limits[column] = found.n_bins[0], found.limits[0]
    return bins
