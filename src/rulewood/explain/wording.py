"""Conditions, names and numbers in the user's own words. Every text, reason and picture uses these."""

import math
import re
from collections.abc import Iterable

from rulewood.models.condition import Condition
from rulewood.table.moments import is_printable, moment_text
from rulewood.table.schema import Column, Schema

KEYWORD = r"(?<!\S)(?:IF|AND|OR|THEN|ELSE|is|in|or|not)(?!\S)"
_SYNTAX = r"""^['"]|:(?!\S)|\s[<>=!]|[`,;{}()\[\]#]"""
_AWKWARD_LEVEL = re.compile(rf"^$|^\s|\s$|[\x00-\x1f\x7f-\x9f\u2028\u2029]|{_SYNTAX}|{KEYWORD}")
_AWKWARD_NAME = re.compile(rf"{_AWKWARD_LEVEL.pattern}|[<>=!]|(?i:^[-\d.]+ and )")


def _quoted(text: str, awkward: re.Pattern[str]) -> str:
    """Text that could be mistaken for rule syntax goes between backticks, and a backtick inside it is doubled."""
    return "`" + text.replace("`", "``") + "`" if awkward.search(text) else text


def name_text(name: str) -> str:
    return _quoted(name, _AWKWARD_NAME)


def level_label(level: str) -> str:
    return _quoted(level, _AWKWARD_LEVEL)


def value_text(value: float, column: Column) -> str:
    """An encoded value or threshold, in full: reading the text back gives the same test."""
    if math.isnan(value):
        return "missing"
    if column.is_category:
        return level_label(column.levels[int(value)])
    if column.kind != "number" and math.isfinite(value) and is_printable(value, column.kind, column.time_zone):
        return moment_text(value, column.kind, column.time_zone)
    return number_text(value)


def number_text(value: float) -> str:
    return str(int(value)) if float(value).is_integer() and abs(value) < 1e16 else repr(float(value))


def amount_text(weight: float) -> str:
    """A row count, which weights and spread rows can make fractional."""
    return f"{weight:,.0f}" if weight >= 100 else f"{weight:.2f}".rstrip("0").rstrip(".")


def counted(amount: float, one: str, many: str | None = None) -> str:
    text = amount_text(amount)
    return f"{text} {one if text == '1' else many or one + 's'}"


def condition_text(condition: Condition, schema: Schema) -> str:
    column = schema.columns[condition.column]
    name = name_text(column.name)
    condition = in_fewest_levels(condition, column)
    if condition.passes_no_value and condition.or_missing:
        return f"{name} is missing"
    if condition.passes_every_value and not condition.or_missing:
        return f"{name} is not missing"
    test = _bounds_text(name, condition, column) if condition.levels is None else _levels_text(name, condition, column)
    return f"{test} or missing" if condition.or_missing else test


def conjunction_text(conditions: Iterable[Condition], schema: Schema) -> str:
    texts = [condition_text(condition, schema) for condition in conditions]
    if len(texts) > 1:
        texts = [f"({text})" if text.endswith(" or missing") else text for text in texts]
    return " AND ".join(texts)


def in_fewest_levels(condition: Condition, column: Column) -> Condition:
    """The same test, listing the levels that pass unless those that fail are much fewer."""
    if condition.levels is None or not column.lists_all_levels:
        return condition
    n_levels = len(column.levels)
    n_passing = n_levels - len(condition.levels) if condition.negated else len(condition.levels)
    negated = n_passing == n_levels > 1 or (n_passing > 2 and n_passing > n_levels - n_passing + 1)
    if negated == condition.negated:
        return condition
    others = tuple(sorted(set(range(n_levels)) - set(condition.levels)))
    return Condition(condition.column, levels=others, negated=negated, or_missing=condition.or_missing)


def _levels_text(name: str, condition: Condition, column: Column) -> str:
    levels = [level_label(column.levels[code]) for code in condition.levels or ()]
    if len(levels) == 1:
        return f"{name} {'!=' if condition.negated else '='} {levels[0]}"
    return f"{name} {'not in' if condition.negated else 'in'} {{{', '.join(levels)}}}"


def _bounds_text(name: str, condition: Condition, column: Column) -> str:
    above, at_most = condition.above, math.inf if condition.at_most is None else condition.at_most
    high, just_below = _bound_text(at_most, column)
    upper = f"{name} {'<' if just_below else '<='} {high}"
    if above is None:
        return upper
    low, reached = _bound_text(above, column)
    if at_most == math.inf:
        return f"{name} {'>=' if reached else '>'} {low}"
    if reached and not just_below and low == high:
        return f"{name} = {high}"
    return f"{low} {'<=' if reached else '<'} {upper}"


def _bound_text(bound: float, column: Column) -> tuple[str, bool]:
    """A bound, or the next float up (and True) if that is much shorter: ``>= 30``, not ``> 29.999999999999996``."""
    text, following = value_text(bound, column), math.nextafter(bound, math.inf)
    if column.kind == "number" and math.isfinite(following) and len(shorter := number_text(following)) + 4 < len(text):
        return shorter, True
    return text, False
