"""A program as one SELECT: a chain of steps, each of which computes some columns and hands on those still needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rulewood.export.program import Inference, Program
from rulewood.export.sql.dialects import Dialect
from rulewood.export.sql.expressions import Writer
from rulewood.export.sql.networks import network_steps
from rulewood.export.sql.queries import reference, with_queries

_MOST_JOINS = 30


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
        queries.append(("_ranked", _select(list(inputs), rank, reference("_inputs"), dialect)))
        inputs |= rank
    source = reference(queries[-1][0])
    steps = _schedule(program, writer, queries)

    writer.uses = {*kept.values(), *["_position"] * ordered}
    results = kept | {dialect.name(name): writer.text(value, "  ") for name, value in program.results.items()}
    needed, carried = set(writer.uses), []
    for step in reversed(steps):
        carried.append(needed - set(step.computed))
        needed = carried[-1] | step.uses
    order = {name: place for place, name in enumerate([*inputs, *(name for step in steps for name in step.computed)])}
    for number, step in enumerate(steps, 1):
        joins = "".join(
            f"\n  {dialect.matching_join} {reference(name)} ON {name}._id = _pattern" for name in step.networks
        )
        handed_on = sorted(carried.pop(), key=order.__getitem__)
        queries.append((f"_step_{number}", _select(handed_on, step.computed, source + joins, dialect)))
        source = reference(queries[-1][0])
    dialect.check_limit(len(results), dialect.max_columns, "columns at once")
    final = "SELECT\n  " + ",\n  ".join(f"{text} AS {name}" for name, text in results.items()) + f"\nFROM {source}"
    return with_queries(queries, final + "\nORDER BY _position" * ordered, dialect)


def _schedule(program: Program, writer: Writer, queries: list[tuple[str, str]]) -> list[_Step]:
    """Put each definition in the earliest step that can hold it. Networks' own queries are added to ``queries``."""
    steps: list[_Step] = []
    made_in: dict[str, int] = {}
    earliest = 0
    for position, definition in enumerate(program.definitions):
        if position in program.breaks or (steps[earliest:] and len(steps[earliest].networks) == _MOST_JOINS):
            earliest = len(steps)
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
    return steps


def _select(handed_on: Sequence[str], computed: Mapping[str, str], source: str, dialect: Dialect) -> str:
    dialect.check_limit(len(handed_on) + len(computed), dialect.max_columns, "columns at once")
    lines = [", ".join(handed_on)] * bool(handed_on) + [f"{text} AS {name}" for name, text in computed.items()]
    return "  SELECT\n    " + ",\n    ".join(lines or ["1 AS _one"]) + f"\n  FROM {source} {dialect.fence}".rstrip()
