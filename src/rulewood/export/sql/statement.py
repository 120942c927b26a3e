"""A program as one SELECT: a chain of steps, each of which computes some columns and hands on those still needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rulewood.export.program import Inference, Program
from rulewood.export.sql.dialects import Dialect
from rulewood.export.sql.expressions import Writer
from rulewood.export.sql.networks import network_steps
from rulewood.runtime.errors import ExportError

_DEFINITIONS_AT_A_TIME = 400
_JOIN = 16  # Counted as this many definitions, so that no step joins more tables than an engine allows.


@dataclass
class _Step:
    computed: dict[str, str] = field(default_factory=dict)
    uses: set[str] = field(default_factory=set)
    networks: list[str] = field(default_factory=list)


def statement(program: Program, writer: Writer, table: str, keep: Sequence[str]) -> str:
    """``table`` and ``keep`` are quoted already."""
    dialect = writer.dialect
    kept = {name: f"_keep_{number}" for number, name in enumerate(keep, 1)}
    inputs = {alias: f"source.{name}" for name, alias in kept.items()}
    inputs |= {alias: writer.reader(position) for position, alias in writer.aliases.items()}
    has_networks = any(isinstance(definition, Inference) for definition in program.definitions)
    ordered = has_networks and dialect.keeps_order  # Only joins would shuffle the rows.
    if ordered:
        inputs["_position"] = "ROW_NUMBER() OVER ()"
    queries = [("_inputs", _select([], inputs, f"{table} AS source", dialect))]
    if has_networks:  # Unlike a row number, this is the same each time that an engine evaluates it.
        rank = {"_pattern": f"DENSE_RANK() OVER (ORDER BY {', '.join(writer.aliases.values())})"}
        queries.append(("_ranked", _select(list(inputs), rank, "_inputs", dialect)))
        inputs |= rank
    source = queries[-1][0]
    steps = _schedule(program, writer, queries)

    writer.uses = {*kept.values(), *["_position"] * ordered}
    results = kept | {dialect.name(name): writer.text(value, "  ") for name, value in program.results.items()}
    needed, carried = set(writer.uses), []
    for step in reversed(steps):
        carried.append(needed - set(step.computed))
        needed = carried[-1] | step.uses
    order = {name: place for place, name in enumerate([*inputs, *(name for step in steps for name in step.computed)])}
    for number, step in enumerate(steps, 1):
        joins = "".join(f"\n  {dialect.matching_join} {name} ON {name}._id = _pattern" for name in step.networks)
        handed_on = sorted(carried.pop(), key=order.__getitem__)
        queries.append((source_next := f"_step_{number}", _select(handed_on, step.computed, source + joins, dialect)))
        source = source_next
    _check_width(len(results), dialect)
    final = "SELECT\n  " + ",\n  ".join(f"{text} AS {name}" for name, text in results.items()) + f"\nFROM {source}"
    return _with(queries, final, dialect, ordered=ordered)


def _schedule(program: Program, writer: Writer, queries: list[tuple[str, str]]) -> list[_Step]:
    """Put each definition in the earliest step that can hold it. Networks' own queries are added to ``queries``."""
    steps: list[_Step] = []
    made_in: dict[str, int] = {}
    earliest = load = 0
    for definition in program.definitions:
        if load > _DEFINITIONS_AT_A_TIME:
            earliest, load = len(steps), 0
        writer.uses, networks = set(), []
        if isinstance(definition, Inference):
            networks.append(program.name("network"))
            queries += network_steps(definition, networks[0], "_ranked", writer)
            computed, writer.uses = {name: f"{networks[0]}.{name}" for name in definition.names}, {"_pattern"}
        else:
            computed = {definition[0]: writer.text(definition[1])}
        place = max([earliest, *(made_in[name] + 1 for name in writer.uses if name in made_in)])
        if place == len(steps):
            steps.append(_Step())
        steps[place].computed |= computed
        steps[place].uses |= writer.uses
        steps[place].networks += networks
        made_in |= dict.fromkeys(computed, place)
        load += len(computed) + _JOIN * len(networks)
    return steps


def _select(handed_on: Sequence[str], computed: Mapping[str, str], source: str, dialect: Dialect) -> str:
    _check_width(len(handed_on) + len(computed), dialect)
    lines = [", ".join(handed_on)] * bool(handed_on) + [f"{text} AS {name}" for name, text in computed.items()]
    return "  SELECT\n    " + ",\n    ".join(lines or ["1 AS _one"]) + f"\n  FROM {source} {dialect.fence}".rstrip()


def _check_width(n_columns: int, dialect: Dialect) -> None:
    if n_columns > dialect.max_columns:
        raise ExportError(
            f"This model needs {n_columns:,} columns at once, and {dialect.title} allows {dialect.max_columns:,}. "
            "Use the dialect duckdb, export to Python or ONNX, or train on fewer columns or classes."
        )


def _with(queries: list[tuple[str, str]], final: str, dialect: Dialect, *, ordered: bool) -> str:
    """Where an engine limits the queries in one WITH clause, the rest go in clauses nested inside it."""
    text = final + "\nORDER BY _position" * ordered
    for start in reversed(range(0, len(queries), dialect.max_steps)):
        named = ",\n".join(f"{name} AS (\n{query}\n)" for name, query in queries[start : start + dialect.max_steps])
        text = f"WITH {named}\n{text}"
        if start:
            text = f"SELECT * FROM (\n{text}\n{dialect.fence}) AS _rest"
    return text
