"""Run exports in engines that need no server. Each takes the user's own columns, as a deployment would."""

import atexit
import sqlite3
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from rulewood.export.conditions import holds_numbers, input_columns, result_names, unused_name
from rulewood.export.sql.dialects import DIALECTS, dialect_named
from rulewood.models.model import Model
from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import ExportError, import_extra
from rulewood.table.schema import Column

TABLE = "data"


class Answers(NamedTuple):
    predictions: Sequence[Any]
    probabilities: Floats
    """Shape (n_rows, n_classes), which for regression is empty."""

    @classmethod
    def of(cls, rows: Sequence[Sequence[Any]]) -> "Answers":
        """From rows that hold the prediction and then the probabilities."""
        return cls([row[0] for row in rows], np.array([row[1:] for row in rows], dtype=np.float64))


Run: TypeAlias = Callable[[pl.DataFrame], Answers]


class Engine(NamedTuple):
    name: str
    load: Callable[[Model, Any], Run]
    """From a model and its export."""
    tolerance: float


def engine_for(to: str, dialect: str = "duckdb") -> Engine:
    engine = ENGINES.get(dialect_named(dialect).title.lower() if to == "sql" else to)
    if engine is None:
        raise ExportError(
            f"{dialect_named(dialect).title} has no engine that runs without a server, so its SQL cannot be verified "
            "here. Verify the same model with the dialect duckdb or sqlite, and export this one without --verify."
        )
    return engine


def on_database(name: str, query: Callable[[str, pl.DataFrame], list[Any]]) -> Engine:
    """``query`` loads the rows as ``TABLE``, and returns the rows of a SELECT."""
    return Engine(name, lambda model, text: lambda rows: Answers.of(query(text, rows)), 1e-9)


def query_duckdb(query: str, rows: pl.DataFrame) -> list[Any]:
    with import_extra("duckdb", "sql").connect(config={"temp_directory": ""}) as connection:
        connection.execute("SET enable_progress_bar = false")
        stream = SimpleNamespace(__arrow_c_stream__=rows.__arrow_c_stream__)  # The frame itself would need pyarrow.
        connection.register("_stream", stream)
        connection.execute(f"CREATE TABLE {TABLE} AS FROM _stream")
        return connection.execute(query).fetchall()


def query_sqlite(query: str, rows: pl.DataFrame) -> list[Any]:
    def stored(cells: pl.Series) -> pl.Series:
        """It keeps dates and times as ISO text, and has no durations."""
        if cells.dtype == pl.Duration:
            return cells.dt.total_microseconds()
        if cells.dtype.is_decimal():
            return cells.cast(pl.Float64)
        return cells.dt.to_string("iso") if cells.dtype.is_temporal() else cells

    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE {TABLE} ({', '.join(map(DIALECTS['sqlite'].name, rows.columns))})")
        insert = f"INSERT INTO {TABLE} VALUES ({', '.join('?' * rows.width)})"
        connection.executemany(insert, pl.DataFrame([stored(cells) for cells in rows]).iter_rows())
        return connection.execute(query).fetchall()


def _python(model: Model, source: str) -> Run:
    module: dict[str, Any] = {}
    exec(compile(source, "<export>", "exec"), module)

    def answer(row: dict[str, Any]) -> list[Any]:
        return [module["predict"](row), *(module["predict_proba"](row).values() if model.schema.classes else ())]

    def run(rows: pl.DataFrame) -> Answers:
        table = pl.DataFrame([cells for _, cells in _columns(model, rows)])
        return Answers.of([answer(row) for row in table.iter_rows(named=True)])

    return run


def _doubles(cells: pl.Series, column: Column) -> pl.Series:
    """Dates as days since 1970, and the other moments as microseconds."""
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds()
    elif cells.dtype == pl.Time:
        cells = cells.to_physical() // 1000
    elif cells.dtype.is_temporal():
        cells = cells.dt.epoch("d" if column.kind == "date" else "us")
    return cells.cast(pl.Float64)


def _columns(model: Model, rows: pl.DataFrame) -> list[tuple[Column, pl.Series]]:
    """A model that reads no column still takes one, which the table need not have."""
    found = []
    for column in (model.schema.columns[position] for position in input_columns(model)):
        cells = rows.get_column(column.name, default=pl.Series(column.name, [None] * rows.height))
        if cells.dtype == pl.Float32 and column.is_category:  # The level is 0.1, not 0.10000000149.
            cells = cells.cast(pl.String).cast(pl.Float64)
        found.append((column, cells))
    return found


def _onnx(model: Model, content: bytes) -> Run:
    runtime = import_extra("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])

    def tensor(column: Column, cells: pl.Series) -> Any:
        if holds_numbers(column):
            return _doubles(cells, column).to_numpy()[:, None]
        return cells.cast(pl.String).fill_null(unused_name("", column.levels)).to_numpy()[:, None]

    def run(rows: pl.DataFrame) -> Answers:
        feed = {column.name: tensor(column, cells) for column, cells in _columns(model, rows)}
        predictions, *shares = session.run(None, feed)
        return Answers(predictions.tolist(), shares[0] if shares else np.empty((rows.height, 0)))

    return run


@cache
def _java() -> Any:
    """In a process of its own, since this one may fork. That process would outlive ours unless it is told to end."""
    backend = import_extra("jpmml_evaluator", "pmml").make_backend("py4j")
    atexit.register(backend.destroyGateway)
    return backend


def _pmml(model: Model, text: str) -> Run:
    jpmml, pandas = import_extra("jpmml_evaluator", "pmml"), import_extra("pandas", "pmml")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.pmml")).write_bytes(text.encode())
        evaluator = jpmml.make_evaluator(path, backend=_java())
    names = result_names(model.schema)

    def values(column: Column, cells: pl.Series) -> Any:
        if column.kind == "date":
            cells = cells.cast(pl.Date).cast(pl.String)
        elif holds_numbers(column):
            cells = _doubles(cells, column)
        return pandas.Series((cells.cast(pl.String) if column.storage == "text" else cells).to_list(), dtype=object)

    def run(rows: pl.DataFrame) -> Answers:
        frame = pandas.DataFrame({column.name: values(column, cells) for column, cells in _columns(model, rows)})
        results, errors = evaluator.evaluateAll(frame, nan_as_missing=False, error_col=None, parallelism=1)
        if errors is not None and errors.notna().any():
            raise ExportError(f"The PMML evaluator reports: {errors.dropna().iloc[0]}")
        return Answers(results[names[0]].tolist(), results[names[1:]].to_numpy(dtype=np.float64))

    return run


ENGINES = {
    "duckdb": on_database("DuckDB", query_duckdb),
    "sqlite": on_database("SQLite", query_sqlite),
    "python": Engine("Python", _python, 1e-9),
    "onnx": Engine("ONNX Runtime", _onnx, 1e-6),
    "pmml": Engine("JPMML-Evaluator", _pmml, 1e-6),
}
