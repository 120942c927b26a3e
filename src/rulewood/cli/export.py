"""``rulewood export``."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from rulewood.cli import options, terminal
from rulewood.cli.paths import check_output, load_model, scoring_batches
from rulewood.cli.reading import ReadOptions, reads_tables
from rulewood.export import formats
from rulewood.runtime.errors import ParameterError
from rulewood.runtime.files import file_or_stdout

if TYPE_CHECKING:
    import polars as pl

    from rulewood.models.model import Model
    from rulewood.runtime.arrays import Floats

_DIALECTS = "duckdb (the default), sqlite, postgres, mysql, bigquery, snowflake, spark or sqlserver"


@reads_tables
def export(
    model_file: options.ModelFile,
    to: Annotated[str, Option("--to", metavar="FORMAT", help=f"One of: {', '.join(formats.FORMATS)}.")],
    dialect: Annotated[str | None, Option("--dialect", metavar="NAME", help=f"For SQL: {_DIALECTS}.")] = None,
    table: Annotated[str | None, Option("--table", metavar="NAME", help="For SQL: the table to score (data).")] = None,
    keep: Annotated[
        list[str] | None, Option("--keep", metavar="COL", help="For SQL: select this column too. May be repeated.")
    ] = None,
    reasons: Annotated[bool, Option("--reasons", help="For SQL: add the reason for each prediction.")] = False,
    verify: Annotated[
        str | None, Option("--verify", metavar="FILE", help="First run the export on this table, and compare.")
    ] = None,
    output: options.Output = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write a model as SQL, ONNX, PMML or plain Python that gives the same answers."""
    to = to.lower()
    check_output(output, model_file, verify)
    given = {"dialect": dialect, "table": table, "keep": keep, "reasons": reasons or None}
    settings = {name: value for name, value in given.items() if value is not None}
    if settings and to != "sql":
        raise ParameterError(f"--{next(iter(settings))} is for --to sql. Leave it out.")
    if to == "onnx" and output is None and sys.stdout.isatty():
        raise ParameterError("ONNX is not text. Name a file with --output.")
    model = load_model(model_file, verify, reading)
    content = formats.export(model, to, **settings)
    if verify is not None:
        _verify(model, to, content, settings, scoring_batches(model, verify, reading))
    if output is None and sys.stdout.isatty():
        terminal.say(content.rstrip("\n"))
        return
    with file_or_stdout(output) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def _verify(model: "Model", to: str, content: Any, settings: dict[str, Any], batches: Iterator["pl.DataFrame"]) -> None:
    from rulewood.assess.evaluation import Scorer
    from rulewood.export.engines import engine_for
    from rulewood.export.verification import verify

    dialect = settings.get("dialect", "duckdb")
    engine, scorer = engine_for(to, dialect), Scorer(model)
    if settings.keys() - {"dialect"}:  # The same scoring, from the engine's own table and without the other columns.
        content = formats.export(model, to, dialect=dialect)
    scored: Iterator[tuple[pl.DataFrame, Floats]] = ((batch, scorer(batch)[1]) for batch in batches)
    agreement = verify(model, engine, content, scored)
    scorer.finish()
    terminal.note(str(agreement))
