"""``rulewood predict``."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

from typer import Option

from rulewood.cli import options, terminal
from rulewood.cli.paths import check_output, load_model, scoring_batches
from rulewood.cli.reading import ReadOptions, reads_tables
from rulewood.runtime import progress
from rulewood.runtime.errors import ParameterError, listing

if TYPE_CHECKING:
    import polars as pl

    from rulewood.explain.reasons.reasoner import Reasoner
    from rulewood.models.model import Model
    from rulewood.runtime.arrays import Floats


@reads_tables
def predict(
    model_file: options.ModelFile,
    file: options.TableFile,
    keep: Annotated[
        list[str] | None, Option("--keep", metavar="COL", help="Copy this column to the output. May be repeated.")
    ] = None,
    reasons: Annotated[bool, Option("--reasons", help="Add a column that says why, in words.")] = False,
    output: options.Output = None,
    as_json: options.Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Write each row's prediction and probabilities, for a table of any size."""
    check_output(output, model_file, file)

    from rulewood.table.writing import write_batches, write_json

    model = load_model(model_file, file, reading)
    frames = _predictions(model, file, reading, list(dict.fromkeys(keep or ())), reasons)
    on_screen = output is None and sys.stdout.isatty()
    with progress.without_tasks() if on_screen else nullcontext():
        frames = map(_printable, frames) if on_screen else frames
        (write_json if as_json else write_batches)(frames, output)


def _predictions(
    model: "Model", file: str, reading: ReadOptions, keep: Sequence[str], reasons: bool
) -> Iterator["pl.DataFrame"]:
    import polars as pl

    from rulewood.assess.evaluation import Scorer
    from rulewood.table.reading import kept_columns

    scorer, reasoner = Scorer(model), _reasoner(model) if reasons else None
    for batch in scoring_batches(model, file, reading, keep=keep):
        scoring, outputs = scorer(batch)
        kept, results = kept_columns(batch, keep) if keep else pl.DataFrame(), _result_columns(model, outputs)
        if reasoner:
            results.append(pl.Series("reason", reasoner(scoring, outputs).tolist(), dtype=pl.String))
        if clashes := [column.name for column in results if column.name in kept.columns]:
            raise ParameterError(f"--keep names {listing(clashes)}, as the output does. Rename it in {file}.")
        yield pl.DataFrame([*kept, *results])
    scorer.finish()


def _reasoner(model: "Model") -> "Reasoner":
    from rulewood.explain.reasons.reasoner import Reasoner

    return Reasoner(model)


def _result_columns(model: "Model", outputs: "Floats") -> list["pl.Series"]:
    import polars as pl

    schema = model.schema
    if schema.is_regression:
        return [pl.Series("prediction", outputs[:, 0])]
    probabilities = [pl.Series(f"p_{name}", outputs[:, place]) for place, name in enumerate(schema.class_names)]
    return [pl.Series("prediction", list(schema.classes)).gather(model.decide(outputs)), *probabilities]


def _printable(frame: "pl.DataFrame") -> "pl.DataFrame":
    import polars as pl

    def shown(column: pl.Series) -> pl.Series:
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column = pl.Series(column.name, [text and terminal.printable(text) for text in column], dtype=pl.String)
        return column.alias(terminal.printable(column.name))

    return pl.DataFrame([shown(column) for column in frame])
