"""A rule set as text. It holds all that predicting needs, so that ``rule_parser`` can read it back."""

from collections.abc import Iterator

import numpy as np

from rulewood.explain.wording import (
    amount_text,
    conjunction_text,
    counted,
    in_fewest_levels,
    level_label,
    name_text,
    number_text,
)
from rulewood.models.condition import Condition
from rulewood.models.model import Model
from rulewood.models.ruleset import RuleSet
from rulewood.runtime.arrays import Floats
from rulewood.table.cells import storage_of
from rulewood.table.schema import Column

FIRST_MATCH = "The first rule that matches decides."
VOTING = "Every rule that matches votes."
CUT = "Cut to fit:"
OTHERS = "each other"
DEFAULT_TEXT = "otherwise"
_MOST_LEVELS_LISTED = 30


def rule_texts(model: Model, shape: RuleSet) -> list[str]:
    """The conditions of each rule."""
    texts = [conjunction_text(rule, model.schema) for rule in shape.rules[:-1]]
    return [*texts, DEFAULT_TEXT if texts else "always"]


def rule_lines(model: Model, shape: RuleSet, max_lines: int | None) -> Iterator[str]:
    schema, n_rules = model.schema, shape.n_rules
    sizes = [counted(n_rules, "rule"), counted(shape.n_conditions, "condition")]
    if shape.counts.any():
        sizes.append(counted(model.totals.sum(), "training row"))
    yield f"{model.learner} for {name_text(schema.target)}: {', '.join(sizes)}"
    yield FIRST_MATCH if shape.votes is None else VOTING
    yield ""
    names, choices = [level_label(name) for name in schema.class_names], model.decide(shape.probabilities)
    n_shown = n_rules if max_lines is None else min(n_rules, max(1, max_lines))
    for position in [*range(n_shown - 1), n_rules - 1]:
        rule, choice = shape.rules[position], choices[position]
        parts = [f"IF {conjunction_text(rule, schema)} THEN" if rule else "ELSE", names[choice]]
        if facts := _facts(shape, position, choice):
            parts.append(f"({', '.join(facts)})")
        if shape.probabilities[position, choice] != 1 or np.count_nonzero(shape.probabilities[position]) > 1:
            parts.append(f"[{_probabilities_text(shape.probabilities[position], names)}]")
        yield " ".join(parts)
    yield ""
    if n_shown < n_rules:
        yield f"{CUT} {n_rules - n_shown:,} of {n_rules:,} rules are not shown."
    else:
        yield from _declarations(model, shape, names)


def _facts(shape: RuleSet, position: int, choice: int) -> list[str]:
    facts, weight = [], shape.counts[position].sum()
    if weight or shape.counts.any():
        facts.append(counted(weight, "row"))
    if (wrong := amount_text(max(0, weight - shape.counts[position, choice]))) != "0":
        facts.append(f"{wrong} wrong")
    if shape.votes is not None and shape.rules[position] and shape.votes[position] != 1:
        facts.append(f"vote {number_text(shape.votes[position])}")
    return facts


def _probabilities_text(shares: Floats, names: list[str]) -> str:
    order, least = np.argsort(-shares, kind="stable"), shares.min()
    n_listed = max(1, int(np.count_nonzero(shares > least)))
    if len(shares) - n_listed < 3:
        n_listed = len(shares)
    parts = [f"{names[label]} {number_text(shares[label])}" for label in order[:n_listed]]
    return ", ".join(parts) + (f"; {OTHERS} {number_text(least)}" if n_listed < len(shares) else "")


def _declarations(model: Model, shape: RuleSet, names: list[str]) -> Iterator[str]:
    """The types of the classes and columns, where the rules alone do not settle them."""
    schema, storage = model.schema, storage_of(model.schema.classes)
    if shape.counts.any():
        names = [f"{name} ({counted(total, 'row')})" for name, total in zip(names, model.totals, strict=True)]
    storage = "float" if isinstance(schema.classes[0], float) else storage
    yield f"Classes: {storage} {{{', '.join(names)}}}"
    if not schema.named and len(schema.columns) - 1 not in shape.used_columns():
        yield f"Columns: {len(schema.columns)} by position"
    conditions = [condition for rule in shape.rules for condition in rule]
    need_levels = {c.column for c in conditions if c.levels is not None and _may_pass_unlisted(c, model)}
    for position in shape.used_columns().tolist():
        column = schema.columns[position]
        if column.kind != "number":
            yield f"Column {name_text(column.name)}: {_type_text(column, position in need_levels)}"


def _may_pass_unlisted(condition: Condition, model: Model) -> bool:
    """Whether the condition, as printed, has to tell a level that it does not name from an unseen one."""
    shown = in_fewest_levels(condition, model.schema.columns[condition.column])
    return shown.negated or shown.or_missing or not shown.levels


def _type_text(column: Column, needs_levels: bool) -> str:
    if not column.is_category:
        return column.kind if column.time_zone is None else f"{column.kind} in {level_label(column.time_zone)}"
    is_short = column.lists_all_levels and len(column.levels) <= _MOST_LEVELS_LISTED
    if column.storage == "boolean" or not (needs_levels or is_short):
        return column.storage
    return f"{column.storage} {{{', '.join(map(level_label, column.levels))}}}"
