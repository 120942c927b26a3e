"""Every engine that exports run in, and the rows that are hardest to agree on. The tests use these too."""

import os
import secrets
import warnings
from collections.abc import Iterator
from urllib.parse import urlsplit

import numpy as np
import polars as pl

from rulewood.export import engines
from rulewood.export.engines import TABLE, on_database
from rulewood.export.formats import export
from rulewood.export.sql.dialects import DIALECTS
from rulewood.export.verification import Agreement
from rulewood.models.committee import Committee
from rulewood.models.forest import Forest
from rulewood.models.network import Network
from rulewood.models.ruleset import RuleSet

SERVERS = {"postgres": "RULEWOOD_POSTGRES", "mysql": "RULEWOOD_MARIADB"}
"""The variables that hold their addresses. .ci/databases.sh sets both. MySQL may stand in for MariaDB."""
TIME_LIMIT = "RULEWOOD_QUERY_SECONDS"
"""The variable that holds the longest that a server may spend on a query."""

# For each type of column: its type in PostgreSQL, and in MariaDB, where text has the collation that ignores most.
_TYPES = {
    pl.Float64: ("float8", "DOUBLE"),
    pl.Float32: ("real", "FLOAT"),
    pl.Int64: ("bigint", "BIGINT"),
    pl.Boolean: ("boolean", "BOOLEAN"),
    pl.String: ("text", "VARCHAR(150) COLLATE utf8mb4_general_ci"),
    pl.Date: ("date", "DATE"),
    pl.Datetime: ("timestamp", "DATETIME(6)"),
    pl.Time: ("time", "TIME(6)"),
    pl.Duration: ("interval", "BIGINT"),
}


def _definitions(rows: pl.DataFrame, dialect: str) -> str:
    def kind(dtype) -> str:
        name = _TYPES[dtype.base_type()][dialect == "mysql"]
        return name + "tz" * (name == "timestamp" and dtype.time_zone is not None)

    return ", ".join(f"{DIALECTS[dialect].name(name)} {kind(dtype)}" for name, dtype in rows.schema.items())


def query_postgres(query: str, rows: pl.DataFrame, setting: str = "") -> list[tuple]:
    import psycopg

    with psycopg.connect(os.environ[SERVERS["postgres"]]) as connection, connection.cursor() as cursor:
        cursor.execute(f"CREATE TEMPORARY TABLE {TABLE} ({_definitions(rows, 'postgres')})")
        with cursor.copy(f"COPY {TABLE} FROM STDIN") as copy:
            for row in rows.iter_rows():
                copy.write_row(row)
        cursor.execute(f"ANALYZE {TABLE}; SET statement_timeout = '{os.environ.get(TIME_LIMIT, 0)}s'; {setting}")
        return cursor.execute(query).fetchall()


def query_mariadb(query: str, rows: pl.DataFrame, setting: str = "") -> list[tuple]:
    import pymysql

    def stored(cells: pl.Series) -> pl.Series:
        """It has no NaN, infinity, duration or zone."""
        if cells.dtype.is_float():
            return cells.fill_nan(None).clip(np.finfo(np.float64).min, np.finfo(np.float64).max)
        if cells.dtype == pl.Datetime:
            return cells.dt.convert_time_zone("UTC")
        return cells.dt.total_microseconds() if cells.dtype == pl.Duration else cells

    address, database = urlsplit(os.environ[SERVERS["mysql"]]), f"rulewood_{secrets.token_hex(6)}"
    login = {"user": address.username, "password": address.password or "", "max_allowed_packet": 2**30}
    with pymysql.connect(host=address.hostname, port=address.port, ssl_disabled=True, **login) as connection:
        cursor = connection.cursor()
        cursor.execute(f"CREATE DATABASE {database}")
        try:
            cursor.execute(f"USE {database}")
            cursor.execute(f"CREATE TABLE {TABLE} ({_definitions(rows, 'mysql')})")
            insert = f"INSERT INTO {TABLE} VALUES ({', '.join(['%s'] * rows.width)})"
            cursor.executemany(insert, pl.DataFrame([stored(cells) for cells in rows]).rows())
            limit, is_mariadb = int(os.environ.get(TIME_LIMIT, 0)), "MariaDB" in connection.get_server_info()
            cursor.execute(
                f"SET max_statement_time = {limit}" if is_mariadb else f"SET max_execution_time = {limit}000"
            )
            if setting:
                cursor.execute(setting)
            cursor.execute(query)
            return list(cursor.fetchall())
        finally:
            cursor.execute(f"DROP DATABASE {database}")


QUERIES = {
    "duckdb": engines.query_duckdb,
    "sqlite": engines.query_sqlite,
    "postgres": query_postgres,
    "mysql": query_mariadb,
}
_ROW = "row number"


def _in_order(query):
    """A server may return rows in any order, so its exports keep a number to sort by."""

    def run(text: str, rows: pl.DataFrame) -> list[tuple]:
        numbered = rows.with_row_index(_ROW).cast({_ROW: pl.Int64})
        return [row[1:] for row in sorted(query(text, numbered))]

    return run


ENGINES = engines.ENGINES | {
    "postgres": on_database("PostgreSQL", _in_order(query_postgres)),
    "mysql": on_database("MariaDB", _in_order(query_mariadb)),
}


def exported(model, target: str):
    if target in DIALECTS:
        return export(model, "sql", dialect=target, keep=_ROW if target in SERVERS else None)
    return export(model, target)


def agreement(model, target: str, rows: pl.DataFrame) -> Agreement:
    """Export a model, run it on the rows, and compare."""
    engine = ENGINES[target]
    found = Agreement(engine.name, engine.tolerance)
    found.add(model, model.outputs(_encoded(model, rows), 1), engine.load(model, exported(model, target))(rows))
    return found


def _encoded(model, rows: pl.DataFrame) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        return model.encode(rows, 1).values


def thresholds(shape) -> Iterator[tuple[int, float]]:
    if isinstance(shape, Forest):
        splits = np.unique(shape.split[shape.split >= 0])
        yield from zip(shape.splits.column[splits].tolist(), shape.splits.threshold[splits].tolist(), strict=True)
    elif isinstance(shape, RuleSet):
        yield from (
            (c.column, at) for rule in shape.rules for c in rule for at in (c.above, c.at_most) if at is not None
        )
    elif isinstance(shape, Network):
        columns = np.repeat(shape.variables.columns, shape.variables.n_edges)
        yield from zip(columns.tolist(), shape.variables.edges.tolist(), strict=True)
    elif isinstance(shape, Committee):
        for member in shape.members:
            yield from thresholds(member)


def hard_rows(model, X: pl.DataFrame, most_thresholds: int | None = None) -> pl.DataFrame:
    """``X``, then copies of its rows: with gaps, with unseen levels, and on each threshold and its two neighbours."""
    rng = np.random.default_rng(0)
    numbers = [column.name for column in model.schema.columns if column.kind == "number"]
    numbers = [name for name in numbers if X.schema[name].is_numeric()]  # A column that was empty may hold text now.
    X = X.with_columns(pl.col(pl.Enum, pl.Categorical).cast(pl.String)).cast(dict.fromkeys(numbers, pl.Float64))
    some = X[rng.integers(len(X), size=max(30, len(X) // 4))]
    rates = np.append(1.0, rng.choice([0.1, 0.3, 0.6], len(some) - 1))
    gappy = pl.DataFrame([cells.clone().scatter(np.flatnonzero(rng.random(len(some)) < rates), None) for cells in some])

    def disguised(cells: pl.Series) -> pl.Series:
        """Engines that ignore case or trailing spaces would take these for known levels."""
        changes = rng.choice([str, str, str, str.swapcase, "{} ".format, "new {}".format], len(cells))
        texts = [text and change(text) for change, text in zip(changes, cells, strict=True)]
        return pl.Series(cells.name, texts, pl.String)

    unseen = some.with_columns(disguised(cells) for cells in some if cells.dtype == pl.String).head(len(some) // 2)
    edges = sorted({edge for edge in thresholds(model.shape) if np.isfinite(edge[1])})
    edges = [edges[at] for at in rng.permutation(len(edges))[:most_thresholds]]
    return pl.concat([X, gappy, unseen, *_on_edges(model, X, edges)], rechunk=True)


def _on_edges(model, X: pl.DataFrame, edges: list[tuple[int, float]]) -> Iterator[pl.DataFrame]:
    """Each threshold goes in the row whose output it changes most, so that a wrong comparison shows."""
    values = _encoded(model, X[:200])
    n_rows = values.shape[1]
    for position in sorted({position for position, _ in edges}):
        column, bounds = model.schema.columns[position], np.array([at for own, at in edges if own == position])
        around = [np.nextafter(bounds, -np.inf), bounds, np.nextafter(bounds, np.inf)]
        if column.kind != "number":
            around = [np.floor(bounds).astype(np.int64) + step for step in (-1, 0, 1)]
        sides = []
        for side in around[1:]:
            trial = np.tile(values, len(bounds))
            trial[position] = np.repeat(side, n_rows)
            sides.append(model.shape.outputs(trial, 1))
        rows = abs(sides[0] - sides[1]).max(axis=1).reshape(-1, n_rows).argmax(axis=1)
        cells = pl.Series(column.name, np.concatenate(around) * (1000 if column.kind == "time" else 1))
        yield X[np.tile(rows, 3)].with_columns(cells.cast(X.schema[column.name]))
