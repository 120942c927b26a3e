"""Any model as one Python module that needs only the standard library."""

import inspect
import re

from rulewood.export.python import standalone
from rulewood.export.python.functions import NUMBER, Functions, bracketed
from rulewood.models.decision import TIE, merit_matrix
from rulewood.models.model import Model
from rulewood.table.schema import Column

_HEAD = '''"""A {learner} exported by rulewood. It needs only the standard library.

``predict`` takes one row as a dict by column name, with None for a missing value. ``COLUMNS``, at the end, names them.
"""

from __future__ import annotations

{imports}'''
_IMPORTS = {
    "import datetime as dt": "moment",
    "import math": "is_missing",
    "from bisect import bisect_left": "states_of",
    "from itertools import product": "log_joint",
    "from typing import Any": "is_missing",
    "from zoneinfo import ZoneInfo": "moment",
}
_CLASSIFIER = '''def predict(row):
    """The {meaning}."""
    return best({merits}, CLASSES)


def predict_proba(row):
    """The probability of each class."""
    row = read_row(row, COLUMNS)
    shares = {call}
    return {{label: shares.get(label, 0.0) for label in CLASSES}}'''
_REGRESSOR = """def predict(row):
    row = read_row(row, COLUMNS)
    return {call}.get({key!r}, 0.0)"""


def to_python(model: Model) -> str:
    schema, functions = model.schema, Functions(model.schema)
    call, constants = functions.call(model.shape), [f"TIE = {TIE!r}"]
    columns = [schema.columns[position] for position in model.shape.used_columns()]
    helpers = functions.helpers | {"read_row", "is_missing"} | {_reader(column).partition("(")[0] for column in columns}
    if schema.is_regression:
        entry = _REGRESSOR.format(call=call, key=NUMBER)
    elif model.costs is None:
        entry = _CLASSIFIER.format(call=call, meaning="most probable class", merits="predict_proba(row)")
    else:
        merits = "add_up((share, MERITS[actual]) for actual, share in predict_proba(row).items())"
        entry = _CLASSIFIER.format(call=call, meaning="class of least expected cost", merits=merits)
        rows = [dict(zip(schema.classes, row, strict=True)) for row in (merit_matrix(model.costs) + 0.0).tolist()]
        listed = bracketed((f"{actual!r}: {row!r}" for actual, row in zip(schema.classes, rows, strict=True)), "{}")
        constants.append(f"# MERITS[actual][predicted] is minus the cost, in units of the largest.\nMERITS = {listed}")
        helpers.add("add_up")
    if schema.classes:
        constants.insert(0, f"CLASSES = {schema.classes!r}")
        helpers.add("best")
    imports = "\n".join(line for line, user in _IMPORTS.items() if user in helpers)
    head = _HEAD.format(learner=re.sub(r"\W", "", model.learner), imports=imports)
    sources = [_source(function) for name, function in vars(standalone).items() if name in helpers]
    readers = "COLUMNS = " + bracketed((f"{column.name!r}: {_reader(column)}" for column in columns), "{}")
    return "\n\n\n".join([head + "\n\n" + "\n".join(constants), entry, *functions.blocks, *sources, readers]) + "\n"


def _source(function: object) -> str:
    return re.sub(r"  # noqa.*", "", inspect.getsource(function)).rstrip()  # type: ignore[arg-type]


def _reader(column: Column) -> str:
    if column.is_category:
        return f"category({', '.join(map(repr, (column.storage, *column.levels)))})"
    zone = "" if column.time_zone is None else f", {column.time_zone!r}"
    return "number" if column.kind == "number" else f"moment({column.kind!r}{zone})"
