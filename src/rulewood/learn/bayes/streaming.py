"""Naive Bayes from batches that arrive one at a time, and may bring new levels and classes."""

from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np

from rulewood.learn.bayes.densities import N_KERNELS, Moments, measure
from rulewood.learn.bayes.naive import Design, NaiveCounts, count_naive_bayes, design_naive_bayes
from rulewood.models.model import Model
from rulewood.models.network import Network
from rulewood.models.variables import Variables
from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import DataError, ModelFileError, ParameterError, listing, notice
from rulewood.table.cells import MICROSECONDS_A_DAY
from rulewood.table.dataset import Dataset
from rulewood.table.schema import Column, Label, Schema, match_names
from rulewood.table.scoring import level_code

EARLY_ROWS = 10_000
"""Bins are chosen afresh after each batch, until this many rows have been seen."""


def with_classes(data: Dataset, more: Sequence[Label]) -> Dataset:
    """The same rows, under a schema that knows further classes."""
    classes = {*data.schema.classes, *more}
    if len({type(label) for label in (*data.schema.classes, *more)}) > 1:
        raise DataError(f"The batches mix types of label: {listing([more[0], data.schema.classes[0]])}. Use one type.")
    position = {label: code for code, label in enumerate(sorted(classes))}
    recode = np.array([position[label] for label in data.schema.classes], np.int32)
    return Dataset(replace(data.schema, classes=tuple(position)), data.values, recode[data.y], data.weights)


def aligned(batch: Dataset, schema: Schema, blank: set[int]) -> Dataset:
    """A batch under an earlier schema, with any new levels after the old ones. ``blank`` columns have had no value."""
    sources = match_names(schema.names, batch.schema.names) if batch.schema.named else range(len(schema.columns))
    columns, usable = [], set(batch.usable_columns.tolist())
    values = np.full((len(schema.columns), batch.n_rows), np.nan)
    for position, (old, source) in enumerate(zip(schema.columns, sources, strict=True)):
        if source is None:
            raise DataError(f"This batch lacks the column {old.name!r}, which the earlier ones had. Add it.")
        new = batch.schema.columns[source]
        if source in usable:
            old = replace(new, name=old.name) if position in blank else old
            old, values[position] = _recoded(old, new, batch.values[source])
        columns.append(replace(old, has_gaps=schema.columns[position].has_gaps or new.has_gaps))
    grown = replace(schema, columns=tuple(columns), classes=batch.schema.classes)
    return with_classes(Dataset(grown, values, batch.y, batch.weights), schema.classes)


def _recoded(old: Column, new: Column, cells: Floats) -> tuple[Column, Floats]:
    if (old.kind, new.kind, old.time_zone) == ("datetime", "date", None):
        return old, cells * MICROSECONDS_A_DAY
    if (old.kind, new.kind, new.time_zone) == ("date", "datetime", None):
        return old, cells // MICROSECONDS_A_DAY
    if old.kind != new.kind or (old.time_zone is None) != (new.time_zone is None):
        raise DataError(
            f"Column {old.name!r} was of kind {old.kind} before, but is {new.kind} in this batch. Convert it."
        )
    if not old.is_category:
        return old, cells
    if extra := tuple(level for level in new.levels if np.isnan(level_code(old, level))):
        old = replace(old, levels=old.levels + extra, storage=old.storage if old.storage == new.storage else "text")
    codes = np.array([*(level_code(old, level) for level in new.levels), np.nan])
    return old, codes[np.nan_to_num(cells, nan=-1).astype(np.intp)]


def joined(earlier: Dataset, batch: Dataset) -> Dataset:
    """Both sets of rows, under the schema of ``batch``, which is aligned."""
    labels = np.append(with_classes(earlier, batch.schema.classes).y, batch.y)
    return Dataset(
        batch.schema, np.hstack([earlier.values, batch.values]), labels, np.append(earlier.weights, batch.weights)
    )


def blank_columns(model: Model) -> set[int]:
    """The columns that a model has no counts for."""
    counted = {*model.shape.used_columns().tolist(), *model.record.get("measured", np.empty(0)).tolist()}
    return set(range(len(model.schema.columns))) - counted


def add_batch(
    model: Model, batch: Dataset, numeric: str, min_bins: int, n_jobs: int | None
) -> tuple[NaiveCounts, Design]:
    """The model's counts and an aligned batch's, added under the model's bins. A column without any may gain some."""
    network = model.shape
    if not isinstance(network, Network) or network.counts is None or not network.is_naive:
        raise ModelFileError("This model holds no counts to add to. Fit it again.")
    if numeric != _numeric_of(model, network, numeric):
        raise ParameterError(
            f"numeric was {_numeric_of(model, network, numeric)!r} for the earlier rows. Keep it, or call fit."
        )
    blank = np.intersect1d(batch.usable_columns, list(blank_columns(model))).astype(np.int32)
    fresh = design_naive_bayes(replace(batch, shared={"usable": blank}), numeric, min_bins, n_jobs)
    known = [v._replace(n_states=max(v.n_states, int(batch.schema.n_levels[v.column]))) for v in network.variables]
    variables = Variables.of(sorted([*known, *fresh.variables], key=lambda variable: variable.column))
    measured = model.record.get("measured", np.empty(0))
    if not np.isin(measured, np.flatnonzero(model.schema.n_levels == 0)).all():
        raise _damaged()
    kernel_edges = None if fresh.kernel_edges is None else fresh.kernel_edges | _kernel_edges(model.record)
    design = Design(variables, np.union1d(measured, fresh.measured).astype(np.int32), kernel_edges)
    if len(batch.schema.classes) > len(model.schema.classes) and network.variables.edges.size:
        notice("This batch brings a new class, but the bins are fixed. Shuffle the rows, or use numeric='gaussian'.")
    counts = count_naive_bayes(batch, design, n_jobs)
    return counts + _widened(model, network, network.counts, design, batch), design


def _numeric_of(model: Model, network: Network, otherwise: str) -> str:
    if "measured" in model.record:
        return "kernel" if "kernel_edges" in model.record else "gaussian"
    return "binned" if network.variables.edges.size else otherwise


def _damaged() -> ModelFileError:
    return ModelFileError("This model's counts are damaged. Fit it again.")


def _kernel_edges(record: dict[str, Floats]) -> dict[int, Floats]:
    if "kernel_edges" not in record:
        return {}
    if record["kernel_edges"].shape != (record["measured"].size, N_KERNELS - 1):
        raise _damaged()
    return {
        int(column): row[~np.isnan(row)] for column, row in zip(record["measured"], record["kernel_edges"], strict=True)
    }


def _widened(model: Model, network: Network, cells: Floats, design: Design, batch: Dataset) -> NaiveCounts:
    """The model's counts, with zeros for the states, columns and classes that are new."""
    lanes = np.array([batch.schema.classes.index(label) for label in model.schema.classes])
    old, new = network.variables, design.variables
    shifts = (np.cumsum(new.n_states) - new.n_states)[np.searchsorted(new.columns, old.columns)]
    places = np.arange(1, len(cells)) + np.repeat(shifts - (np.cumsum(old.n_states) - old.n_states), old.n_states)
    wider = np.zeros((1 + new.n_states.sum(), batch.n_classes))
    wider[np.ix_(np.append(0, places), lanes)] = cells
    if not design.measured.size:
        return NaiveCounts(wider, None)
    moments = measure(batch.reweighted(np.zeros(batch.n_rows)), design.measured, design.kernel_edges)
    if "measured" in model.record:
        slots = np.searchsorted(design.measured, model.record["measured"])
        try:
            moments = replace(
                moments, distinct=np.full((len(moments.bounds), model.record["distinct"].shape[-1]), np.nan)
            )
            for field in fields(Moments):
                part = getattr(moments, field.name)
                part[np.ix_(slots, lanes) if part.ndim == 3 else slots] = model.record[field.name]
        except (LookupError, ValueError) as error:
            raise _damaged() from error
    return NaiveCounts(wider, moments)
