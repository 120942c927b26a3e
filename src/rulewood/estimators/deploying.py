"""The methods that take a fitted model into production."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from rulewood.export.formats import export
from rulewood.models.model import Model
from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import DataError, listing, notice
from rulewood.table.cells import is_null
from rulewood.table.schema import Column, match_names
from rulewood.table.scoring import encode_cell


class Deploys:
    """A mixin for ``Estimator``."""

    def _fitted(self) -> Model:
        raise NotImplementedError

    def to_sql(
        self,
        dialect: str = "duckdb",
        table: str | Sequence[str] = "data",
        keep: str | Iterable[str] | None = None,
        *,
        reasons: bool = False,
    ) -> str:
        """One SELECT over ``table`` that gives the ``keep`` columns, ``prediction`` and each ``p_<class>``.

        Parameters
        ----------
        dialect : duckdb, sqlite, postgres, mysql, bigquery, snowflake, spark or sqlserver.
        table : A name, in which a dot follows a schema; or a list of the name's parts.
        reasons : Whether to add the column ``reason``.
        """
        return export(self._fitted(), "sql", dialect=dialect, table=table, keep=keep, reasons=reasons)

    def to_onnx(self) -> bytes:
        """An ONNX file. Each column that the model uses is an input of shape (n_rows, 1): doubles, or strings."""
        return export(self._fitted(), "onnx")

    def to_pmml(self) -> str:
        """A PMML 4.4 document with the outputs ``prediction`` and each ``p_<class>``."""
        return export(self._fitted(), "pmml")

    def to_python(self) -> str:
        """A module with ``predict(row)`` and ``predict_proba(row)`` that needs only the standard library."""
        return export(self._fitted(), "python")

    def predict_one(self, row: Mapping[str, Any]) -> Any:
        """``predict`` for one row, given by column name with None for a missing value. Threads may share the model."""
        model = self._fitted()
        outputs = outputs_of_row(model, row)
        return model.schema.classes[model.decide(outputs)[0]] if model.schema.classes else outputs.item()


class _RowReader:
    """Encodes a dict. Plain numbers and known levels, which are nearly all cells, take no function call."""

    def __init__(self, model: Model) -> None:
        used = [(at, model.schema.columns[at]) for at in model.shape.used_columns().tolist()]
        self.names, self.n_columns = [column.name for _, column in used], len(model.schema.columns)
        self.numbers = [(at, column.name, column) for at, column in used if column.kind == "number"]
        self.others = [(at, column.name, column) for at, column in used if column.kind != "number"]

    def __call__(self, row: Mapping[str, Any]) -> Floats:
        cells: list[float] = [0.0] * self.n_columns
        for at, name, column in self.numbers:
            value = row[name]
            cells[at] = value if type(value) is float or type(value) is int else encode_cell(column, value)
        for at, name, column in self.others:
            value = row[name]
            code = column.code_of.get(value) if type(value) is str else None
            cells[at] = _encoded(column, value) if code is None else code
        return np.array(cells, dtype=np.float64)[:, None]

    def renamed(self, row: Mapping[Any, Any]) -> dict[str, Any]:
        keys = list(row)
        found = dict(zip(self.names, match_names(self.names, list(map(str, keys))), strict=True))
        if absent := [name for name, place in found.items() if place is None]:
            raise DataError(f"The row lacks {listing(absent)}, which the model uses. Give None for a missing value.")
        return {name: row[keys[place]] for name, place in found.items() if place is not None}


def _encoded(column: Column, value: Any) -> float:
    cell = encode_cell(column, value)
    if math.isnan(cell) and column.is_category and column.lists_all_levels and not is_null(value):
        notice(
            f"Levels unseen in training count as missing: column {column.name!r} has one."
        )  # Python keeps each text.
    return cell


_READERS: WeakKeyDictionary[Model, _RowReader] = WeakKeyDictionary()


def outputs_of_row(model: Model, row: Mapping[str, Any]) -> Floats:
    reader = _READERS.get(model) or _READERS.setdefault(model, _RowReader(model))
    if type(row) is not dict:
        if not hasattr(row, "keys"):
            raise DataError(f"A row is a dict from column name to value, not a {type(row).__name__}. Or use predict.")
        row = dict(row)
    try:
        values = reader(row)
    except KeyError:
        values = reader(reader.renamed(row))
    return model.outputs(values, 1)
