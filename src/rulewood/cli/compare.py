"""``rulewood compare``."""

from typing import Annotated

from typer import Option

from rulewood.cli import clusters, options, terminal
from rulewood.cli.compile import compiling_beside
from rulewood.cli.reading import ReadOptions, reads_tables
from rulewood.cli.reporting import check_report, save_report
from rulewood.cli.settings import parse_costs

Learners = Annotated[
    list[str] | None,
    Option("--learner", "-l", metavar="NAME", help="Try only this learner. May be repeated; 'all' tries every one."),
]
Metric = Annotated[
    str | None,
    Option(
        "--metric",
        metavar="NAME",
        help="accuracy, balanced-accuracy, auc, log-loss, cost, rmse, mae or r2.",
    ),
]


@reads_tables
def compare(
    file: options.TableFile,
    target: options.Target,
    learners: Learners = None,
    metric: Metric = None,
    drop: options.Drop = None,
    use: options.Use = None,
    weights: options.Weights = None,
    regression: options.Regression = False,
    cost: options.Costs = None,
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
    """Cross-validate every family of learner, and recommend a model."""
    from rulewood.assess import comparison
    from rulewood.assess.checking import require_classes
    from rulewood.assess.examples import examples_of
    from rulewood.cli.tables import read_labelled

    check_report(page, None, file)
    X, y, amounts = read_labelled(file, reading, target, drop=drop, weights=weights, sample=sample, seed=seed)
    if cost and not regression:
        require_classes(y)
    if not learners or "all" in learners:
        learners = comparison.usual_learners(regression=regression, every=bool(learners))
    with (
        clusters.fold_map_on(workers, scheduler) as fold_map,
        compiling_beside(learners, len(y), 0 if regression else y.n_unique()),
    ):
        result = comparison.compare(
            X,
            y,
            learners=learners,
            metric=metric,
            costs=parse_costs(cost, examples_of(y.to_frame(), y, amounts, regression=regression).classes)
            if cost
            else None,
            sample_weight=amounts,
            regression=regression,
            folds=folds,
            groups=group,
            order=order,
            use=use or (),
            random_state=seed,
            fold_map=fold_map,
        )
    terminal.report(result, as_json)
    if page is not None:
        from rulewood.assess.report.study import study_comparison

        save_report(study_comparison(result), page)
