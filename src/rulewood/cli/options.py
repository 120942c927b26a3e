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

Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Output = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Write to this file instead of standard output.")
]
