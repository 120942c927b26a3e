"""``rulewood train``."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from rulewood.cli import clusters, options, terminal
from rulewood.cli.paths import check_output
from rulewood.cli.reading import ReadOptions, reads_tables
from rulewood.cli.reporting import check_report, save_report
from rulewood.cli.settings import make_estimator, parse_costs
from rulewood.cli.show import model_summary
from rulewood.estimators.catalog import LEARNERS
from rulewood.runtime.errors import ParameterError, notice

if TYPE_CHECKING:
    from rulewood.assess.checking import Check
    from rulewood.assess.validation import CrossValidation
    from rulewood.estimators.base import Estimator


@reads_tables
def train(
    file: options.TableFile,
    target: options.Target,
    learner: Annotated[
        str | None,
        Option(
            "--learner", "-l", metavar="NAME", help=f"{', '.join(LEARNERS)}. The default is tree; on a cluster, cart."
        ),
    ] = None,
    settings: options.Settings = None,
    drop: options.Drop = None,
    use: options.Use = None,
    weights: options.Weights = None,
    regression: options.Regression = False,
    cost: options.Costs = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="MODEL", help="Save the model here.")] = None,
    no_cv: Annotated[bool, Option("--no-cv", help="Skip the cross-validation.")] = False,
    folds: options.Folds = None,
    group: options.Group = None,
    order: options.Order = None,
    sample: options.Sample = None,
    seed: options.Seed = 0,
    workers: clusters.Workers = None,
    scheduler: clusters.Scheduler = None,
    page: options.Report = None,
    as_json: options.Json = False,
    *,
    reading: ReadOptions,
) -> None:
    """Learn a model from a table, print it, and cross-validate it."""
    check_output(output, file)
    check_report(page, output, file)
    on_cluster = workers is not None or scheduler is not None
    learner = learner or ("cart" if regression or on_cluster else "tree")
    estimator = make_estimator(learner, settings, regression=regression)
    if cost and getattr(estimator, "costs", None) is not None:
        raise ParameterError("--cost and --set costs say the same thing. Keep one.")
    announce = partial(_announce, has_costs=bool(cost), as_json=as_json)
    if on_cluster:
        clusters.refuse_on_a_cluster(sample=sample, folds=folds, group=group, order=order, report=page)
        report, left_out = clusters.fit_on_cluster(
            estimator,
            file,
            reading,
            target,
            drop=drop,
            use=use or (),
            weights=weights,
            cost=cost,
            workers=workers,
            scheduler=scheduler,
            announce=announce,
        )
        _keep_and_show(estimator, output, as_json)
        if not no_cv:
            terminal.note("On a cluster the model is not cross-validated. Judge it on other rows with evaluate.")
        if as_json:
            _say_json(estimator, report, left_out, None)
        return

    import numpy as np

    from rulewood.assess.checking import screened
    from rulewood.assess.folds import plan_folds
    from rulewood.assess.validation import Trial, cross_validate
    from rulewood.cli.tables import read_labelled

    X, y, amounts = read_labelled(file, reading, target, drop=drop, weights=weights, sample=sample, seed=seed)
    examples, report, left_out = screened(X, y, amounts, regression=regression, use=use or (), groups=group)
    if cost:
        estimator.set_params(costs=parse_costs(cost, examples.classes))
    skipped = no_cv or examples.n_rows < 2
    plan = None if skipped else plan_folds(examples, folds, groups=group, order=order, seed=seed)
    examples = examples.compacted()
    announce(report)

    rows = examples.present  # The examples' columns are already coded, which for text is much of the work.
    estimator.fit(
        examples.frame(np.arange(examples.n_rows)), y.filter(rows), None if amounts is None else amounts[rows]
    )
    _keep_and_show(estimator, output, as_json)
    validation = (
        None if plan is None else cross_validate(Trial(examples, plan, estimator.model_.costs), learner, estimator)
    )
    if as_json:
        _say_json(estimator, report, left_out, validation)
    elif validation is not None:
        terminal.say(f"\n{validation}")
    if page is not None:
        from rulewood.assess.report.study import study_training

        save_report(study_training(estimator, estimator.model_, report, left_out, validation), page)


def _keep_and_show(estimator: "Estimator", output: Path | None, as_json: bool) -> None:
    if output is not None:
        estimator.save(output)
        terminal.note(f"Saved the model as {output}.")
    if not as_json:
        terminal.say(estimator.describe(terminal.screen_lines()))


def _say_json(
    estimator: "Estimator", report: "Check", left_out: list[str], validation: "CrossValidation | None"
) -> None:
    checked = {"leaks": report.leaks, "left_out": left_out, "findings": report.to_dict()["findings"]}
    validated = {"cross_validation": validation and validation.to_dict()}
    terminal.say_json(checked | model_summary(estimator.model_) | validated)


def _announce(report: "Check", *, has_costs: bool, as_json: bool) -> None:
    """A leak heads the results. What bears only on reading the scores is a notice."""
    if report.leaks:
        (terminal.note if as_json else terminal.say)(f"{report.leak_text()}\n")
    for finding in report.found("rare_classes") + ([] if has_costs else report.found("imbalance")):
        notice(finding.message)
