"""``rulewood evaluate``."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from rulewood.cli import options, terminal
from rulewood.cli.paths import load_model, scoring_batches
from rulewood.cli.reading import ReadOptions, reads_tables
from rulewood.cli.settings import parse_costs

if TYPE_CHECKING:
    from rulewood.assess.evaluation import Batch
    from rulewood.models.model import Model


@reads_tables
def evaluate(
    model_file: options.ModelFile,
    file: options.TableFile,
    target: Annotated[
        str | None, Option("--target", "-t", metavar="COL", help="The true values, if not under the model's own name.")
    ] = None,
    weights: options.Weights = None,
    cost: options.Costs = None,
    as_json: options.Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Measure a model on a labelled table of any size."""
    from rulewood.assess.evaluation import evaluate_batches
    from rulewood.models.decision import cost_matrix

    model = load_model(model_file)
    if target is not None:
        model = replace(model, schema=replace(model.schema, target=target))
    costs = cost_matrix(parse_costs(cost, model.schema.classes), model.schema.classes)
    terminal.report(evaluate_batches(model, _labelled_batches(model, file, reading, weights), costs), as_json)


def _labelled_batches(model: "Model", file: str, reading: ReadOptions, weights: str | None) -> Iterator["Batch"]:
    from rulewood.assess.evaluation import Batch
    from rulewood.cli.tables import announce_unlabelled, split_labelled

    n_rows, n_labelled, target = 0, 0, model.schema.target
    for table in scoring_batches(model, file, reading, labelled=True):
        batch = Batch(*split_labelled(table, file, target, weights, n_rows))
        n_rows, n_labelled = n_rows + table.height, n_labelled + len(batch.y)
        yield batch
    if n_labelled:
        announce_unlabelled(n_rows - n_labelled, n_rows, target)
