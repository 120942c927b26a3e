"""``rulewood show``."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from rulewood.assess.text import number_text, records, table_text
from rulewood.cli import options, terminal
from rulewood.cli.paths import check_output, load_model
from rulewood.runtime.errors import ParameterError

if TYPE_CHECKING:
    from rulewood.models.model import Model

_STYLES = {"coverage": ".1%", "accuracy": ".1%", "lift": ".2f", "prediction": ".6g"}


def show(
    model_file: options.ModelFile,
    rules: Annotated[bool, Option("--rules", help="List the rules, with coverage, accuracy and lift.")] = False,
    picture: Annotated[
        Path | None, Option("--picture", metavar="FILE", help="Draw it instead, to a .svg, .png or .pdf file.")
    ] = None,
    max_depth: Annotated[int | None, Option(metavar="N", help="With --picture: the levels of a tree to draw.")] = None,
    max_items: Annotated[
        int | None, Option(metavar="N", help="With --picture: the most leaves, rules or columns to draw.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Print a saved model in full, or draw it."""
    from rulewood.explain.describe import describe
    from rulewood.explain.rule_table import rule_table

    check_output(picture, model_file)
    model = load_model(model_file)
    if picture is not None:
        from rulewood.explain.pictures.plot import plot

        plot(model, max_depth=max_depth, max_items=max_items).save(picture)
        terminal.note(f"Saved the picture as {picture}.")
        if not (rules or as_json):
            return
    elif max_depth is not None or max_items is not None:
        raise ParameterError("--max-depth and --max-items limit a picture. Add --picture FILE.")
    if as_json:
        terminal.say_json(model_summary(model) | ({"rules": records(rule_table(model))} if rules else {}))
    else:
        terminal.say(_rules_text(rule_table(model)) if rules else describe(model))


def model_summary(model: "Model", max_lines: int | None = None) -> dict[str, Any]:
    from rulewood.explain.describe import describe

    schema, (size, unit) = model.schema, model.shape.size()
    return {
        "learner": model.learner,
        "target": schema.target,
        "classes": schema.classes,
        "size": size,
        "size_unit": unit,
        "columns": [asdict(column) for column in schema.columns],
        "used_columns": [schema.names[position] for position in model.shape.used_columns()],
        "text": describe(model, max_lines),
    }


def _rules_text(columns: dict[str, Any]) -> str:
    """The rule comes last, since it may be of any length."""
    from rulewood.explain.wording import amount_text, level_label
    from rulewood.table.schema import level_text

    def cell(name: str, value: Any) -> str:
        if name in _STYLES:
            return number_text(value, _STYLES[name])
        return (
            amount_text(value) if name == "rows" else level_label(level_text(value)) if name == "class" else str(value)
        )

    names = [*(name for name in columns if name != "rule"), "rule"]
    rows = [[cell(name, row[name]) for name in names] for row in records(columns)]
    return table_text([names, *rows], left=(0, len(names) - 1))
