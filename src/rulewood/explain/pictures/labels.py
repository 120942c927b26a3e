"""Conditions as they read in pictures, where nothing is parsed back and so nothing needs quoting."""

from dataclasses import replace

from rulewood.explain.wording import condition_text, in_fewest_levels
from rulewood.models.condition import Condition
from rulewood.table.schema import Schema

_MOST_LEVELS = 40


def condition_label(condition: Condition, schema: Schema, *, named: bool = True) -> str:
    """Without the column's name, it suits a branch."""
    column = schema.columns[condition.column]
    name, condition = f"{column.name} " * named, in_fewest_levels(condition, column)
    if not condition.levels:
        nameless = Schema((replace(column, name="x"),))
        words = condition_text(replace(condition, column=0), nameless).replace("<=", "≤").replace(">=", "≥")
        if named:
            return words.replace("x ", name, 1)
        return words.replace("< x ≤", "to").replace("x is ", "x ").replace("x ", "", words.startswith("x"))
    levels = ", ".join(column.levels[code] or "(empty)" for code in condition.levels[:_MOST_LEVELS])
    levels += ", …" * (len(condition.levels) > _MOST_LEVELS)
    if not named:
        if condition.negated:
            return f"missing, or not {levels}" if condition.or_missing else f"not {levels}"
        words = levels
    elif len(condition.levels) == 1:
        words = f"{name}{'≠' if condition.negated else '='} {levels}"
    else:
        words = f"{name}{'not in' if condition.negated else 'in'} {{{levels}}}"
    return f"{words} or missing" if condition.or_missing else words
