"""``rulewood evaluate``."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from rulewood.cli import options, terminal
from rulewood.cli.paths import check_output, holds_rules, load_model, scoring_batches
from rulewood.cli.reading import ReadOptions, reads_tables
from rulewood.cli.reporting import check_report, save_report
from rulewood.cli.settings import parse_costs
from rulewood.runtime.errors import ParameterError

if TYPE_CHECKING:
    from rulewood.assess.evaluation import Batch
    from rulewood.estimators.rule_base import RuleClassifier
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
    refresh: Annotated[
        Path | None,
        Option("--refresh", metavar="MODEL", help="Also save the rules with counts and probabilities from this table."),
    ] = None,
    page: options.Report = None,
    as_json: options.Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Measure a model on a labelled table of any size."""
    from rulewood.assess.evaluation import evaluate_batches
    from rulewood.models.decision import cost_matrix

    check_output(refresh, model_file, file)
    check_report(page, refresh, model_file, file)
    model = load_model(model_file, file, reading)
    if target is not None:
        if target in (model.schema.names[position] for position in model.shape.used_columns()):
            raise ParameterError(f"--target names {target!r}, which the model reads. Name the column of true values.")
        model = replace(model, schema=replace(model.schema, target=target))
    costs = cost_matrix(parse_costs(cost, model.schema.classes), model.schema.classes)
    batches: Iterable[Batch] = _labelled_batches(model, file, reading, weights)
    if refresh is not None:
        estimator, batches = _rule_estimator(model, model_file), list(batches)
    first: list[Batch] = []
    evaluation = evaluate_batches(model, batches if page is None else _noting_first(batches, first), costs)
    if refresh is not None:
        _save_refreshed(estimator, list(batches), refresh)
    terminal.report(evaluation, as_json)
    if page is not None:
        from rulewood.assess.report.study import study_evaluation
        from rulewood.estimators.storage import load

        batch = first[0]._replace(X=first[0].X.drop(first[0].y.name))
        save_report(study_evaluation(evaluation, batch, None if holds_rules(model_file) else load(model_file)), page)


def _noting_first(batches: "Iterable[Batch]", first: list["Batch"]) -> Iterator["Batch"]:
    """Pass the batches on, and put in ``first`` the first that has a row of any weight."""
    for batch in batches:
        if not first and len(batch.y) and (batch.weights is None or batch.weights.any()):
            first.append(batch)
        yield batch


def _labelled_batches(model: "Model", file: str, reading: ReadOptions, weights: str | None) -> Iterator["Batch"]:
    from rulewood.assess.evaluation import Batch
    from rulewood.cli.tables import announce_unlabelled, split_labelled

    n_rows, n_labelled, target = 0, 0, model.schema.target
    for table in scoring_batches(model, file, reading, labelled=True, weights=weights):
        batch = Batch(*split_labelled(table, file, target, weights, n_rows))
        n_rows, n_labelled = n_rows + table.height, n_labelled + len(batch.y)
        yield batch
    if n_labelled:
        announce_unlabelled(n_rows - n_labelled, n_rows, target)


def _rule_estimator(model: "Model", path: Path) -> "RuleClassifier":
    from rulewood.estimators.rule_base import RuleClassifier
    from rulewood.estimators.storage import load
    from rulewood.estimators.written_rules import WrittenRules
    from rulewood.explain.describe import describe

    estimator = WrittenRules(text=describe(model)) if holds_rules(path) else load(path)
    if not isinstance(estimator, RuleClassifier):
        raise ParameterError(f"--refresh is for rules, and {path} holds a {model.learner}. Train that again instead.")
    estimator.model_ = model
    return estimator


def _save_refreshed(estimator: "RuleClassifier", batches: list["Batch"], path: Path) -> None:
    import numpy as np
    import polars as pl

    table = pl.concat([batch.X for batch in batches], how="vertical_relaxed")
    weights = [batch.weights for batch in batches if batch.weights is not None]
    estimator.refreshed(table, table[batches[0].y.name], np.concatenate(weights) if weights else None).save(path)
    terminal.note(f"Saved the refreshed rules as {path}.")
