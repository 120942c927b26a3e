"""The parts that reasons share. They are built as arrays of text, and each distinct part is written once."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulewood.explain.wording import condition_text, in_fewest_levels, level_label, name_text, value_text
from rulewood.models.condition import Condition
from rulewood.models.decision import decide
from rulewood.models.model import Model
from rulewood.runtime.arrays import Bytes, Floats
from rulewood.runtime.hashing import row_keys
from rulewood.table.schema import Column, Schema
from rulewood.table.scoring import Scoring

Texts: TypeAlias = NDArray[np.object_]

KNOWN, ABSENT, UNSEEN, UNNAMED = range(4)
"""What a cell is. Written rules that do not list a column's levels cannot tell an absent value from another level."""
_GAP_TITLES = {ABSENT: "Missing", UNSEEN: "Unseen in training", UNNAMED: "Missing, or a level that no rule names"}
_MOST_GAPS_NAMED = 5
MOST_LEVELS_LISTED = 12


class Rows(NamedTuple):
    """A stretch of rows to explain."""

    values: Floats
    gaps: Bytes
    """What each cell is, in the shape of ``values``."""
    outputs: Floats


def gaps_of(scoring: Scoring, schema: Schema) -> Bytes:
    gaps = np.isnan(scoring.values).view(np.uint8)
    for position, rows in scoring.unseen.items():
        gaps[position, rows] = UNSEEN
    gaps[[not column.lists_all_levels for column in schema.columns]] *= UNNAMED
    return gaps


def once_each(write: Callable[..., str], *parts: NDArray[Any], keys: NDArray[Any] | None = None) -> Texts:
    """``write(*parts)`` for each row, called once for each distinct set of parts, or else of ``keys``."""
    distinct, place = np.unique(row_keys(parts, len(parts[0])) if keys is None else keys, return_inverse=True)
    example = np.empty(len(distinct), dtype=np.intp)
    example[place] = np.arange(len(place))
    return np.fromiter(map(write, *(part[example].tolist() for part in parts)), object, len(example))[place]


def outcome_texts(model: Model, outputs: Floats) -> Texts:
    """The prediction, with which every reason starts."""
    if model.schema.is_regression:
        return once_each("{:.6g}".format, outputs[:, 0])
    return once_each(lambda choice: level_label(model.schema.class_names[choice]), model.decide(outputs))


def because(tests: Iterable[str]) -> str:
    """What follows the prediction."""
    return f" because {joined}" if (joined := " AND ".join(tests)) else " for every row"


def passed_text(condition: Condition, schema: Schema) -> str | None:
    """A condition that a known value passed. None if it lists so many levels that the row's own says it better."""
    condition = in_fewest_levels(replace(condition, or_missing=False), schema.columns[condition.column])
    return None if len(condition.levels or ()) > MOST_LEVELS_LISTED else condition_text(condition, schema)


def cell_text(column: Column, value: float, gap: int = KNOWN) -> str:
    """A statement of what one cell holds."""
    name = name_text(column.name)
    if gap != KNOWN:
        return f"{name} has a level unseen in training" if gap == UNSEEN else f"{name} is missing"
    text = value_text(value, column)
    if column.kind == "number" and len(text) > 12 and not value.is_integer():
        return f"{name} is about {value:.6g}"
    return f"{name} = {text}"


def percent_text(share: float) -> str:
    """Never 0% or 100% of what is neither."""
    if math.isclose(share, round(share), abs_tol=1e-9) or 0.005 < share < 0.995:
        return f"{share:.0%}"
    return "under 1%" if share < 0.5 else "over 99%"


def gap_notes(schema: Schema, gaps: Bytes) -> Texts | str:
    """A sentence that names each row's missing and unseen values."""
    positions = np.flatnonzero(gaps.any(axis=1))
    if not positions.size:
        return ""
    names, gaps = [name_text(schema.names[position]) for position in positions], gaps[positions]
    notes: Any = ""
    for gap, title in _GAP_TITLES.items():
        if (found := gaps == gap).any():
            notes = notes + _listed(title, names, found)
    return notes


def _listed(title: str, names: list[str], found: NDArray[np.bool_]) -> Texts:
    def write(count: int, *first: int) -> str:
        more = f" and {count - len(first):,} more" if count > len(first) else ""
        return f" {title}: {', '.join([names[place] for place in first[:count]])}{more}." if count else ""

    counts, places = found.sum(axis=0), []
    left = np.ascontiguousarray(found.T)
    for _ in range(min(_MOST_GAPS_NAMED, int(counts.max()))):
        places.append(left.argmax(axis=1))
        left[np.arange(len(left)), places[-1]] = False
    return once_each(write, counts, *places)


def cost_notes(model: Model, outputs: Floats) -> Texts | str:
    """A sentence for the rows where the prediction is not the most probable class."""
    if model.costs is None:
        return ""
    likeliest = decide(outputs, None)

    def write(moved: bool, label: int, share: float) -> str:
        name = level_label(model.schema.class_names[label])
        return f" Costs moved the decision from {name}, which is {percent_text(share)} likely." if moved else ""

    moved = likeliest != model.decide(outputs)
    return once_each(write, moved, likeliest, outputs[np.arange(len(outputs)), likeliest] * moved)
