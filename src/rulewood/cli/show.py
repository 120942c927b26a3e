"""``rulewood show``."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from rulewood.cli import options, terminal
from rulewood.cli.paths import load_model

if TYPE_CHECKING:
    from rulewood.models.model import Model


def show(
    model_file: options.ModelFile,
    rules: Annotated[bool, Option("--rules", help="List the rules, with coverage, accuracy and lift.")] = False,
    as_json: options.Json = False,
) -> None:
    """Print a saved model."""
    from rulewood.explain.describe import describe

    model = load_model(model_file)
    if as_json:
        terminal.say_json(model_summary(model))
    else:
        terminal.say(describe(model))


def model_summary(model: "Model") -> dict[str, Any]:
    from rulewood.explain.describe import describe

    return {"learner": model.learner, "text": describe(model)}
