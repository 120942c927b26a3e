"""``rulewood steps``."""

from typing import Annotated

from typer import Option

from rulewood.cli import options, terminal
from rulewood.cli.paths import check_output
from rulewood.cli.reading import ReadOptions, reads_tables
from rulewood.cli.settings import make_estimator, named_values

_LEARNERS = "id3, c45, cart, ripper, naive-bayes, bagging or adaboost."


@reads_tables
def steps(
    file: options.TableFile,
    target: options.Target,
    learner: Annotated[str, Option("--learner", "-l", metavar="NAME", help=_LEARNERS)] = "id3",
    row: Annotated[
        list[str] | None, Option("--row", metavar="COL=VALUE", help="A cell of the row to classify. May be repeated.")
    ] = None,
    settings: options.Settings = None,
    drop: options.Drop = None,
    weights: options.Weights = None,
    max_steps: Annotated[
        int, Option("--max-steps", metavar="N", min=0, help="The most nodes, rules or rounds to show; 0 for all.")
    ] = 10,
    written_as: Annotated[
        str | None, Option("--format", metavar="NAME", help="text, markdown or html; by default as --output ends.")
    ] = None,
    output: options.Output = None,
    *,
    reading: ReadOptions,
) -> None:
    """Show a learner's calculation, as a textbook does."""
    from rulewood.assess import steps as working
    from rulewood.assess.checking import require_classes
    from rulewood.cli.tables import read_labelled

    check_output(output, file)
    written_as = written_as or ("text" if output is None else working.format_of(output))
    estimator = make_estimator(learner, settings)
    working.working_of(estimator)  # Refuse before a large file is read.
    X, y, amounts = read_labelled(file, reading, target, drop=drop, weights=weights)
    require_classes(y)
    cells = {name: value or None for name, value in named_values(row, X.columns, "--row").items()} if row else None
    result = working.steps(estimator, X, y, row=cells, sample_weight=amounts, max_steps=max_steps or None)
    if output is None:
        terminal.say(result.written_as(written_as))
    else:
        result.save(output, format=written_as)
        terminal.note(f"Saved the steps as {output}.")
