"""What every format needs to know about conditions and the columns that they test."""

import math
import sys
from collections.abc import Iterable
from typing import Literal, TypeAlias

from rulewood.explain.wording import in_fewest_levels
from rulewood.models.condition import Condition
from rulewood.models.model import Model
from rulewood.runtime.errors import ExportError
from rulewood.table.moments import moment_text
from rulewood.table.schema import Column, Schema

Operator: TypeAlias = Literal["<", "<=", ">", ">="]
_LARGEST = sys.float_info.max


def comparisons(condition: Condition) -> list[tuple[Operator, float]]:
    """The bounds of an ordered condition that some value passes, as comparisons with finite numbers."""
    found: list[tuple[Operator, float]] = []
    if condition.above is not None:
        bound, moved = _finite_and_short(condition.above)
        found.append((">=" if moved else ">", bound))
    if condition.at_most is not None and condition.at_most != math.inf:
        bound, moved = _finite_and_short(condition.at_most)
        found.append(("<" if moved else "<=", bound))
    return found


def _finite_and_short(bound: float) -> tuple[float, bool]:
    """The bound, or the next float up (and True) if only that is finite or short."""
    following = math.nextafter(bound, math.inf)
    moved = bound == -math.inf or (bound < _LARGEST and len(repr(following)) + 4 < len(repr(bound)))
    return (following if moved else bound) + 0.0, moved  # Java orders -0.0 below 0.0.


def shortest(condition: Condition, column: Column) -> Condition:
    """The same test with the shorter list of levels. It relies on unseen levels having been made missing."""
    if condition.levels is None or 2 * len(condition.levels) <= len(column.levels):
        return condition
    if len(condition.levels) == len(column.levels):
        return Condition(condition.column, levels=(), negated=not condition.negated, or_missing=condition.or_missing)
    return in_fewest_levels(condition, column)


def moment_note(bound: float, column: Column) -> str | None:
    """A threshold on dates or times in words, for a comment beside its number. It holds no text of the user's."""
    if column.kind == "number":
        return None
    try:
        return moment_text(bound, column.kind, column.time_zone)
    except (OverflowError, ValueError):
        return None


def input_columns(model: Model) -> list[int]:
    """The columns that a model reads. One that reads none still needs a column to tell how many rows there are."""
    return model.shape.used_columns().tolist() or [0]


def holds_numbers(column: Column) -> bool:
    return not column.is_category or column.storage in ("integer", "float")


def numeric_levels(column: Column, format_name: str) -> list[float]:
    """The levels of a category of numbers, for formats that take it as doubles."""
    for level in column.levels:
        if level.lstrip("-").isdigit() and int(float(level)) != int(level):
            raise ExportError(
                f"Column {column.name!r} has the level {level}, which a 64-bit float in {format_name} cannot hold. "
                "Train with that column as text, or export to SQL or Python."
            )
    return [float(level) for level in column.levels]


def result_names(schema: Schema) -> list[str]:
    return ["prediction", *(f"p_{name}" for name in schema.class_names)]


def unused_name(wanted: str, taken: Iterable[str]) -> str:
    folded = {name.casefold() for name in taken}
    while wanted.casefold() in folded:
        wanted += "_"
    return wanted
