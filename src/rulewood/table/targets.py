"""Labels, numeric targets and row weights: checked once, before any learner runs."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.errors import DataError, ParameterError, listing
from rulewood.runtime.limits import MAX_CLASSES
from rulewood.table.cells import Cells, Coded, Ordered, as_coded, cells_of, size_of, storage_of, take
from rulewood.table.frames import as_frame
from rulewood.table.schema import Label, level_text


class Target(NamedTuple):
    """For the rows that have weight. The others are gone before anything is learned, even which classes there are."""

    name: str
    classes: tuple[Label, ...]
    y: NDArray[Any]
    weights: Floats
    rows: Longs | None
    """Which rows of the table those are, unless they are all of them."""


def encode_target(y: Any, sample_weight: Any, n_rows: int, *, regression: bool) -> Target:
    cells, weights, rows = target_cells(y, n_rows), np.ones(n_rows), None
    if sample_weight is not None:
        weights = checked_weights(sample_weight, n_rows)
        if not weights.all():
            rows = np.flatnonzero(weights)
            cells, weights = take(cells, rows), weights[rows]
        weights = on_row_scale(weights)
    classes, encoded = ((), encode_numbers(cells)) if regression else encode_labels(cells)
    return Target(target_name(y, regression), classes, encoded, weights, rows)


def target_cells(y: Any, n_rows: int) -> Cells:
    if y is None:
        raise DataError("This learner requires y to be passed, but the target y is None.")
    if isinstance(y, list | tuple):
        y = np.array(y, dtype=object)
    elif not hasattr(y, "__len__") or not (hasattr(y, "shape") or hasattr(y, "null_count")):
        y = np.asarray(y)
    shape = getattr(y, "shape", None)
    if shape is not None and len(shape) == 2 and shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Its one column is used."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        y = as_frame(y).column(0)
    elif shape is not None and len(shape) != 1:
        raise DataError(f"y should be a 1d array with one label for each row, but its shape is {tuple(shape)}.")
    cells = cells_of(y, "y")
    if size_of(cells) != n_rows:
        raise DataError(f"X and y have inconsistent numbers of samples: {n_rows:,} rows and {size_of(cells):,} labels.")
    gaps = int(np.count_nonzero(cells.codes < 0 if isinstance(cells, Coded) else np.isnan(cells.floats())))
    if gaps:
        raise DataError(f"y is missing (null or NaN) in {gaps:,} of {n_rows:,} rows. Drop those rows or fill them in.")
    return cells


def target_name(y: Any, regression: bool) -> str:
    name = getattr(y, "name", None)
    return name if name and isinstance(name, str) else "target" if regression else "class"


def encode_labels(cells: Cells) -> tuple[tuple[Label, ...], Ints]:
    """The sorted classes that occur, and each row's position among them."""
    coded = as_coded(cells)
    present = np.flatnonzero(np.bincount(coded.codes, minlength=len(coded.distinct)))
    labels = [_plain(coded.distinct[code]) for code in present]
    if storage_of(labels) == "float":
        odd = next(label for label in labels if not float(label).is_integer())
        raise DataError(
            f"Unknown label type: y holds continuous values such as {odd!r}. "
            "Use a regressor (--regression), or pass the labels as text."
        )
    examples = {storage_of([label]): label for label in labels}
    if len(examples) > 1:
        raise DataError(
            f"y mixes types of label, such as {listing(list(examples.values()))}. Convert them to one type."
        )
    if len(labels) > MAX_CLASSES:
        raise DataError(
            f"y has {len(labels):,} classes, over the limit of {MAX_CLASSES:,}. "
            "For numbers, use a regressor (--regression)."
        )
    classes = sorted(set(labels))
    position = {label: code for code, label in enumerate(classes)}
    recode = np.zeros(len(coded.distinct), dtype=np.int32)
    recode[present] = [position[label] for label in labels]
    return tuple(classes), recode[coded.codes]


def _plain(label: Any) -> Any:
    value = label.item() if isinstance(label, np.generic) else label
    return value if type(value) in (bool, int, float, str) else str(value)


def known_labels(y: Any, n_rows: int, classes: tuple[Label, ...]) -> Ints:
    """Each row's position among a fitted model's classes, matched by text; -1 for a class that it never saw."""
    coded = as_coded(target_cells(y, n_rows))
    position = {level_text(label): code for code, label in enumerate(classes)}
    return np.array([position.get(level_text(value), -1) for value in coded.distinct], dtype=np.int32)[coded.codes]


def encode_numbers(cells: Cells) -> Floats:
    if isinstance(cells, Coded):
        try:
            cells = Ordered(np.array([float(value) for value in cells.distinct])[cells.codes])
        except (TypeError, ValueError) as error:
            raise DataError(f"A regressor needs numbers in y ({error}). Use a classifier for categories.") from error
    if cells.kind != "number":
        raise DataError(f"A regressor needs numbers in y, not {cells.kind}s. Convert them, to days for example.")
    targets = np.array(cells.floats())
    if not np.abs(targets).max() < 1e100:  # Sums of squares must stay finite.
        raise DataError("y contains infinity or a value too large to square. Drop those rows or rescale y.")
    return targets


def checked_weights(sample_weight: Any, n_rows: int) -> Floats:
    try:
        weights = np.array(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"sample_weight must hold numbers: {error}.") from error
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise DataError(f"sample_weight has shape {weights.shape}. Give one weight for each of the {n_rows:,} rows.")
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if bad.size:
        raise DataError(f"sample_weight is {weights[bad[0]]} in row {bad[0]}. Weights must be finite and not negative.")
    if not weights.any():
        raise DataError("sample_weight is zero in every row. At least one weight must be above zero.")
    return weights


def on_row_scale(weights: Floats) -> Floats:
    """Learners read weights as row counts, so weights too small or too large to be counts are scaled to average 1."""
    top = weights.max()
    relative_mean = (weights / top).mean()
    if top * relative_mean < 1 or top * relative_mean > 2.0**53 / len(weights):
        return weights / top / relative_mean
    return weights


def class_position(label: object, classes: tuple[Label, ...]) -> int | None:
    """Match a class that a setting names by its text, since the command line knows no other type."""
    text, names = level_text(label), [level_text(known) for known in classes]
    if isinstance(classes[0], bool):
        text = {"0": "false", "1": "true"}.get(text, text.lower())
    return names.index(text) if text in names else None


def class_factors(class_weight: Any, classes: tuple[Label, ...], totals: Floats) -> Floats:
    """The factor by which ``class_weight`` multiplies each class's rows."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / (len(classes) * totals)
    if not isinstance(class_weight, Mapping):
        raise ParameterError(f"class_weight is {class_weight!r}. Give 'balanced', or a dict from class to weight.")
    factors = np.ones(len(classes))
    positions = {label: class_position(label, classes) for label in class_weight}
    for label, factor in class_weight.items():
        if not isinstance(factor, int | float | np.number) or not 0 <= factor < np.inf:
            raise ParameterError(f"class_weight gives {label!r} the weight {factor!r}. Use a finite number, 0 or more.")
        if positions[label] is not None:
            factors[positions[label]] = factor
        elif len(set(positions.values()) - {None}) < len(classes):  # A fold may lack a rare class; a typo leaves a gap.
            raise ParameterError(f"class_weight names {label!r}, which is not a class: they are {listing(classes)}.")
    if not factors.any():
        raise ParameterError("class_weight is zero for every class. At least one weight must be above zero.")
    return factors
