"""How each engine spells things, and what it can take."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from math import ulp

from rulewood.runtime.errors import ExportError, ParameterError, suggestion

_CONTROL = re.compile(r"([\x00-\x1f\x7f])")
_ESCAPED = re.compile(r"[\x00-\x1f\x7f'\\$]")  # Spark substitutes ${...} even inside a literal.


def _quoted(text: str, opening: str = "'", closing: str = "'") -> str:
    return opening + text.replace(closing, closing * 2) + closing


def _spliced(character: str, plus: str = " || ", prefix: str = "") -> Callable[[str], str]:
    """Standard literals. Control characters stand outside the quotes, where no editor or client can change them."""

    def literal(text: str) -> str:
        pieces = enumerate(_CONTROL.split(text))
        parts = [f"{character}({ord(piece)})" if place % 2 else prefix + _quoted(piece) for place, piece in pieces]
        return parts[0] if len(parts) == 1 else f"({plus.join(parts)})"

    return literal


def _escaped(text: str) -> str:
    return "'" + _ESCAPED.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "'"


def _postgres_text(text: str) -> str:
    """A backslash in a plain literal would depend on standard_conforming_strings."""
    return "E" + _escaped(text) if "\\" in text or _CONTROL.search(text) else _quoted(text)


def _mysql_text(text: str) -> str:
    """Neither form depends on NO_BACKSLASH_ESCAPES."""
    return f"_utf8mb4 X'{text.encode().hex()}'" if "\\" in text or _CONTROL.search(text) else "_utf8mb4" + _quoted(text)


def _with_exponent(number: float) -> str:
    """Without one, the literal would be a decimal."""
    return text if "e" in (text := repr(number)) else f"{text.removesuffix('.0')}e0"


def _sqlite_exact(number: float) -> str:
    """Older versions read some decimals one float off. Those are written as a whole number times powers of two."""
    text = repr(number)
    if len(text) <= 16 and "e" not in text and abs(Fraction(text) - Fraction(number)) < 0.495 * ulp(number):
        return text
    numerator, denominator = number.as_integer_ratio()
    up, down = (numerator & -numerator).bit_length() - 1, denominator.bit_length() - 1
    steps = [f" {sign} {1 << min(62, left)}" for sign, n in (("*", up), ("/", down)) for left in range(n, 0, -62)]
    return f"({numerator >> up} * 1.0{''.join(steps)} /* {text} */)"


Rows = Sequence[Sequence[int | float]]


def _tuples(dialect: "Dialect", rows: Rows) -> list[str]:
    return [", ".join(map(dialect.number, row)) for row in rows]


def _values(dialect: "Dialect", names: Sequence[str], rows: Rows) -> str:
    return "SELECT * FROM (VALUES\n(" + "),\n(".join(_tuples(dialect, rows)) + f")) AS v({', '.join(names)})"


def _lists(rows: Rows) -> list[tuple[str, str]]:
    """Each column's type and cells. One text is parsed many times faster than a literal for each cell."""
    columns = zip(*rows, strict=True)
    return [("INTEGER" if isinstance(cells[0], int) else "FLOAT8", ",".join(map(repr, cells))) for cells in columns]


def _duckdb_values(dialect: "Dialect", names: Sequence[str], rows: Rows) -> str:
    lists = zip(names, _lists(rows), strict=True)
    return "SELECT\n" + ",\n".join(f"UNNEST('[{cells}]'::{kind}[]) AS {name}" for name, (kind, cells) in lists)


def _postgres_values(dialect: "Dialect", names: Sequence[str], rows: Rows) -> str:
    lists = ",\n".join(f"'{{{cells}}}'::{kind}[]" for kind, cells in _lists(rows))
    return f"SELECT * FROM UNNEST(\n{lists}) AS v({', '.join(names)})"


def _sqlite_values(dialect: "Dialect", names: Sequence[str], rows: Rows) -> str:
    columns = ", ".join(f"column{place} AS {name}" for place, name in enumerate(names, 1))
    return f"SELECT {columns} FROM (VALUES\n(" + "),\n(".join(_tuples(dialect, rows)) + "))"


def _json_values(dialect: "Dialect", names: Sequence[str], rows: Rows) -> str:
    """MySQL and MariaDB spell VALUES differently, and JSON_TABLE alike."""
    kinds = ["INT" if isinstance(cell, int) else "DOUBLE" for cell in rows[0]]
    columns = ", ".join(f"{name} {kinds[place]} PATH '$[{place}]'" for place, name in enumerate(names))
    document = ",\n".join(repr(list(row)) for row in rows)
    return f"SELECT * FROM JSON_TABLE('[\n{document}]', '$[*]' COLUMNS ({columns})) AS v"


def _struct_values(dialect: "Dialect", names: Sequence[str], rows: Rows) -> str:
    first = ", ".join(f"{dialect.number(cell)} AS {name}" for cell, name in zip(rows[0], names, strict=True))
    return f"SELECT * FROM UNNEST([\nSTRUCT({first}" + "),\nSTRUCT(".join(["", *_tuples(dialect, rows[1:])]) + ")])"


@dataclass(frozen=True)
class Dialect:
    title: str
    readers: Mapping[str, str]
    """For each type of column, the expression that reads it: ``{0}`` is the column."""
    text: Callable[[str], str]
    double: Callable[[float], str] = _with_exponent
    exact: Callable[[float], str] = _with_exponent
    """A number that a double is compared with."""
    quotes: str = '""'
    booleans: tuple[str, str] = ("FALSE", "TRUE")
    functions: Mapping[str, str] = field(default_factory=dict)
    values: Callable[["Dialect", Sequence[str], Rows], str] = _values
    fence: str = ""
    """Stops the planner from pasting a step's expressions into each of their uses, which multiplies the work."""
    level_suffix: str = ""
    long_list: str = "{0} IN ({1})"
    matching_join: str = "LEFT JOIN"
    keeps_order: bool = False
    max_nesting: int = 30
    max_columns: int = 10_000
    max_queries: int = 10**9
    """In one WITH clause."""
    max_name_bytes: int = 10**9
    max_characters: int = 10**9

    def name(self, name: str) -> str:
        if not name or len(name.encode(errors="replace")) > self.max_name_bytes:
            raise ExportError(
                f"{self.title} cannot take the name {name!r}: a name is never empty, and has at most "
                f"{self.max_name_bytes:,} bytes. Rename that column or class, or export to Python."
            )
        if self.title == "BigQuery":
            return "`" + _escaped(self._checked(name))[1:-1].replace("`", "\\u0060") + "`"
        return _quoted(self._checked(name), *self.quotes)

    def string(self, text: str) -> str:
        return self.text(self._checked(text))

    def level(self, text: str) -> str:
        literal = self.string(text + self.level_suffix)
        return literal.removeprefix("_utf8mb4") if text.isascii() and literal.startswith("_utf8mb4'") else literal

    def number(self, number: int | float) -> str:
        return str(number) if isinstance(number, int) else self.double(number)

    def bound(self, number: float) -> str:
        return str(int(number)) if number.is_integer() and abs(number) <= 2**53 else self.exact(number)

    def check_limit(self, amount: int, limit: int, what: str) -> None:
        if amount > limit:
            raise ExportError(
                f"This model needs {amount:,} {what}, and {self.title} allows {limit:,}. "
                "Train a smaller one, use the dialect duckdb, or export to ONNX or Python."
            )

    def _checked(self, text: str) -> str:
        if re.search(r"[\x00\ud800-\udfff]", text):
            raise ExportError(f"SQL text cannot hold {text!r}. Clean the table's text, or export to Python.")
        return text


def _readers(double: str, text: str, *, nan: str = "{}", boolean: str = "{0}", **moments: str) -> dict[str, str]:
    """``moments`` give days or microseconds. Where an engine has no such type, the column holds that number."""
    moments = {"zoned": moments["datetime"], "duration": "{0}"} | moments
    readers = {kind: f"CAST({reader} AS {double})" for kind, reader in moments.items()}
    return readers | {"number": nan.format(f"CAST({{0}} AS {double})"), "text": text, "boolean": boolean}


_DAYS = "CAST({0} AS DATE) - DATE '1970-01-01'"
_EPOCH = "EXTRACT(EPOCH FROM {0}) * 1000000"


def _sqlite_microseconds(width: int, day: str) -> str:
    """Its date functions round to milliseconds, so the fraction is read apart from the rest and the zone."""
    rest = f"SUBSTR({{0}}, {width + 1})"
    whole = f"STRFTIME('%s', {day}SUBSTR({{0}}, 1, {width}) || LTRIM({rest}, '.0123456789'))"
    return f"{whole} * 1000000 + ROUND(CAST('0' || {rest} AS REAL) * 1000000)"


DIALECTS = {
    "duckdb": Dialect(
        "DuckDB",
        _readers(
            "DOUBLE",
            'CAST({0} AS VARCHAR) COLLATE "binary"',
            nan="NULLIF({}, 'NaN')",
            boolean="CAST({0} AS BOOLEAN)",
            date=_DAYS,
            datetime="EPOCH_US(CAST({0} AS TIMESTAMP))",
            zoned="EPOCH_US(CAST({0} AS TIMESTAMPTZ))",
            time="EPOCH_US(CAST({0} AS TIME))",
            duration="EPOCH_US({0})",
        ),
        _spliced("CHR"),
        values=_duckdb_values,
        long_list="LIST_CONTAINS([{1}], {0})",  # It plans a join for each long IN.
        keeps_order=True,
        max_columns=10**9,
    ),
    "sqlite": Dialect(
        "SQLite",
        _readers(
            "REAL",
            "CAST({0} AS TEXT) COLLATE BINARY",
            boolean="CASE LOWER({0}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE CAST(NULLIF({0}, '') AS REAL) END",
            date="JULIANDAY(SUBSTR({0}, 1, 10)) - 2440587.5",
            datetime=_sqlite_microseconds(19, ""),
            time=_sqlite_microseconds(8, "'1970-01-01 ' || "),
        )
        | {"number": "CAST(NULLIF(NULLIF({0}, ''), 'NaN') AS REAL)"},
        _spliced("CHAR"),
        double=repr,
        exact=_sqlite_exact,
        booleans=("0", "1"),
        functions={"max": "MAX", "min": "MIN", "join": "||"},
        values=_sqlite_values,
        fence="LIMIT -1 OFFSET 0",
        keeps_order=True,
        max_nesting=10,
        max_columns=2000,
    ),
    "postgres": Dialect(
        "PostgreSQL",
        _readers(
            "DOUBLE PRECISION",
            'CAST({0} AS TEXT) COLLATE "C"',
            nan="NULLIF({}, 'NaN')",
            boolean="CAST({0} AS BOOLEAN)",
            date=_DAYS,
            datetime=_EPOCH,
            time=_EPOCH,
            duration=_EPOCH,
        ),
        _postgres_text,
        double=lambda number: f"{number!r}::float8",
        exact=repr,
        functions={"join": "||"},
        values=_postgres_values,
        fence="OFFSET 0",
        matching_join="FULL JOIN",  # It cannot be a nested loop, which a poor estimate of rows would lead to.
        keeps_order=True,
        max_columns=1600,
        max_name_bytes=63,
    ),
    "mysql": Dialect(
        "MySQL",
        _readers(
            "DOUBLE",
            "CAST(CONVERT({0} USING utf8mb4) AS BINARY)",
            date="DATEDIFF({0}, '1970-01-01')",
            datetime="TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', {0})",
            time="(HOUR({0}) * 3600 + MINUTE({0}) * 60 + SECOND({0})) * 1000000 + MICROSECOND({0})",
        ),
        _mysql_text,
        quotes="``",
        values=_json_values,
        fence="LIMIT 18446744073709551615",
        max_columns=1000,
        max_queries=60,
        max_name_bytes=255,
    ),
    "bigquery": Dialect(
        "BigQuery",
        _readers(
            "FLOAT64",
            "COLLATE(CAST({0} AS STRING), '')",
            nan="IF(IS_NAN({0}), NULL, {0})",
            date="UNIX_DATE(CAST({0} AS DATE))",
            datetime="UNIX_MICROS(CAST({0} AS TIMESTAMP))",
            time="TIME_DIFF({0}, TIME '00:00:00', MICROSECOND)",
        ),
        _escaped,
        double=repr,
        exact=repr,
        values=_struct_values,
        max_name_bytes=300,
        max_characters=1_024_000,
    ),
    "snowflake": Dialect(
        "Snowflake",
        _readers(
            "DOUBLE",
            "COLLATE(CAST({0} AS VARCHAR), '')",
            nan="NULLIF({}, CAST('NaN' AS DOUBLE))",
            date="DATEDIFF(DAY, CAST('1970-01-01' AS DATE), CAST({0} AS DATE))",
            datetime="DATE_PART(EPOCH_MICROSECOND, {0})",
            time="DATEDIFF(MICROSECOND, CAST('00:00:00' AS TIME), {0})",
        ),
        _escaped,
        double=lambda number: f"'{number!r}'::DOUBLE",
        exact=lambda number: f"'{number!r}'::DOUBLE",
        max_name_bytes=255,
    ),
    "spark": Dialect(
        "Spark",
        _readers(
            "DOUBLE",
            "CAST({0} AS STRING)",
            nan="NANVL({}, NULL)",
            date="UNIX_DATE(CAST({0} AS DATE))",
            datetime="UNIX_MICROS(CAST(CONCAT(CAST({0} AS STRING), 'Z') AS TIMESTAMP))",
            zoned="UNIX_MICROS({0})",
            time="UNIX_MICROS(CAST(CONCAT('1970-01-01 ', {0}, 'Z') AS TIMESTAMP))",
        ),
        _escaped,
        quotes="``",
    ),
    "sqlserver": Dialect(
        "SQL Server",
        _readers(
            "FLOAT",
            "(CAST({0} AS NVARCHAR(MAX)) + N'|') COLLATE Latin1_General_100_BIN2",
            date="DATEDIFF(DAY, '19700101', CAST({0} AS DATE))",
            datetime="DATEDIFF_BIG(MICROSECOND, '19700101', {0})",
            time="DATEDIFF_BIG(MICROSECOND, CAST('00:00' AS TIME), {0})",
        ),
        _spliced("NCHAR", " + ", "N"),
        quotes="[]",
        booleans=("0", "1"),
        functions={"ln": "LOG"},
        level_suffix="|",  # It ignores trailing spaces under every collation.
        max_nesting=8,
        max_columns=4096,
        max_name_bytes=128,
    ),
}
_ALIASES = {"postgresql": "postgres", "mariadb": "mysql", "tsql": "sqlserver", "mssql": "sqlserver"}


def dialect_named(name: str) -> Dialect:
    key = re.sub(r"[-_ ]", "", str(name).lower())
    if (found := DIALECTS.get(_ALIASES.get(key, key))) is None:
        raise ParameterError(f"There is no SQL dialect {name!r}. {suggestion(key, list(DIALECTS))}")
    return found
