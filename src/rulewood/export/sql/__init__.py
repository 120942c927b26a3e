"""Any model as one SELECT."""

from collections.abc import Iterable, Sequence

from rulewood.export.conditions import result_names
from rulewood.export.lowering import lower
from rulewood.export.program import Inference, Program
from rulewood.export.sql.dialects import dialect_named
from rulewood.export.sql.expressions import Writer
from rulewood.export.sql.reasons import reason
from rulewood.export.sql.statement import statement
from rulewood.models.model import Model
from rulewood.runtime.errors import ParameterError, listing

_MOST_TO_REVIEW = 1_000  # Leaves, conditions or columns.


def to_sql(
    model: Model,
    dialect: str = "duckdb",
    table: str | Sequence[str] = "data",
    keep: str | Iterable[str] | None = None,
    *,
    reasons: bool = False,
) -> str:
    engine = dialect_named(dialect)
    keep = list(dict.fromkeys([keep] if isinstance(keep, str) else () if keep is None else keep))
    parts = table.split(".") if isinstance(table, str) else list(table)
    if not parts or not all(isinstance(name, str) and name for name in [*parts, *keep]):
        raise ParameterError(f"table and keep take names, such as 'sales.loans' and ['id'], not {table!r} and {keep}.")
    results = {name.casefold() for name in result_names(model.schema) + ["reason"] * reasons}
    if clashes := [name for name in keep if name.casefold() in results]:
        raise ParameterError(f"keep names {listing(clashes)}, as the output does. Rename it in a view of the table.")
    program = lower(model, Program(engine.max_nesting, min(1_200, engine.max_columns // 2)))
    if reasons:
        program.results["reason"] = reason(model, program)
    has_networks = any(isinstance(definition, Inference) for definition in program.definitions)
    compact = has_networks or model.shape.size()[0] > _MOST_TO_REVIEW
    writer = Writer(engine, model.schema, model.shape.used_columns().tolist(), compact=compact)
    text = statement(program, writer, ".".join(map(engine.name, parts)), list(map(engine.name, keep)))
    engine.check_limit(len(text), engine.max_characters, "characters of SQL")
    return text + "\n"
