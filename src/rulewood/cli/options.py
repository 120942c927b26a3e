"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rulewood.estimators.catalog import LEARNERS

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A saved model, or a text file of rules.")]
TableFile = Annotated[str, Argument(metavar="FILE", help="A table: a file, a folder of files, or a quoted glob.")]

Target = Annotated[str, Option("--target", "-t", metavar="COL", help="The column to predict.")]
Drop = Annotated[list[str] | None, Option("--drop", metavar="COL", help="Leave this column out. May be repeated.")]
Use = Annotated[
    list[str] | None,
    Option("--use", metavar="COL", help="Use this column though it looks like an identifier. May be repeated."),
]
Weights = Annotated[str | None, Option("--weights", metavar="COL", help="The column that holds each row's weight.")]
Regression = Annotated[bool, Option("--regression", help="Predict a number, not a class.")]

Learner = Annotated[str, Option("--learner", "-l", metavar="NAME", help=f"One of: {', '.join(LEARNERS)}.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Set a learner's parameter, such as max_depth=3. May be repeated."),
]
Costs = Annotated[
    list[str] | None,
    Option("--cost", metavar="ACTUAL:PREDICTED=N", help="The cost of one kind of error; the others cost 1."),
]

Folds = Annotated[
    int | None, Option("--folds", metavar="N", min=2, help="Folds of cross-validation: 10, or 5 past 100,000 rows.")
]
Group = Annotated[str | None, Option("--group", metavar="COL", help="Keep rows that share this value in one fold.")]
Order = Annotated[str | None, Option("--order", metavar="COL", help="Test only on rows that are later in this column.")]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, max=2**32 - 1, help="Deals the folds and the sample.")]
Sample = Annotated[int | None, Option("--sample", metavar="N", min=1, help="Use N rows, drawn at random.")]

Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Report = Annotated[
    Path | None, Option("--report", metavar="HTML", help="Also write a report, as one page that works offline.")
]
Output = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        callback=lambda path: None if path == Path("-") else path,
        help="Write to this file instead of standard output.",
    ),
]
