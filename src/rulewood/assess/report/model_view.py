"""A model as the report shows it: a picture, a tree that folds, rules that sort, or its text."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from rulewood.assess.blocks import Table
from rulewood.assess.text import number_text
from rulewood.explain.describe import describe
from rulewood.explain.pictures.colours import class_colours
from rulewood.explain.pictures.plot import plot
from rulewood.explain.rule_table import rule_table
from rulewood.explain.rule_text import FIRST_MATCH, VOTING
from rulewood.explain.tree_text import as_shown, branch_conditions, columns_with_plain_gaps, missing_value_notes
from rulewood.explain.wording import amount_text, condition_text
from rulewood.models.condition import Condition
from rulewood.models.forest import Forest
from rulewood.models.model import Model
from rulewood.models.ruleset import RuleSet
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Flags
from rulewood.table.schema import level_text

_BRANCHES_AT_FIRST, _MOST_BRANCHES, _MOST_RULES, _LINES_OF_TEXT = 40, 20_000, 500, 300
_STYLES = {"coverage": ".1%", "accuracy": ".1%", "lift": ".2f", "prediction": ".6g"}


class Branch(NamedTuple):
    depth: int
    test: str
    answer: str
    colour: str
    rows: str
    right: str
    is_open: bool | None
    """None where there is nothing to unfold."""
    is_hidden: bool


class ModelView(NamedTuple):
    picture: Markup
    branches: list[Branch]
    rules: Table | None
    notes: list[str]
    text: str


def view(model: Model) -> ModelView:
    shape, picture = model.shape, Markup(plot(model).to_svg())
    if isinstance(shape, Forest) and shape.is_single_tree:
        plain = columns_with_plain_gaps(model, shape)
        branches, notes = list(_branches(model, shape, plain)), missing_value_notes(shape, plain)
        if is_cut := len(branches) < len(shape.split):
            notes.append(f"The lightest {len(shape.split) - len(branches):,} branches are left out of this page.")
        return ModelView(picture, branches, None if is_cut else _rules(model, notes), notes, "")
    if isinstance(shape, RuleSet):
        notes = [f"{FIRST_MATCH if shape.votes is None else VOTING} Sorting the table does not change their order."]
        return ModelView(picture, [], _rules(model, notes), notes, "")
    return ModelView(picture, [], None, [], describe(model, _LINES_OF_TEXT))


def _opened(tree: Forest, room: int) -> Flags:
    """The heaviest inner nodes whose branches fit in ``room``, and the root. A parent comes before its children."""
    inner = np.flatnonzero(tree.split != LEAF)
    inner = inner[np.argsort(-tree.weight[inner], kind="stable")]
    opened = np.zeros(len(tree.split), dtype=np.bool_)
    opened[inner[tree.splits.n_branches[tree.split[inner]].cumsum() <= room]] = True
    opened[0] = tree.split[0] != LEAF
    return opened


def _branches(model: Model, tree: Forest, plain: set[int]) -> Iterator[Branch]:
    listed, opened, values = _opened(tree, _MOST_BRANCHES), _opened(tree, _BRANCHES_AT_FIRST), tree.node_values()
    names, colours = model.schema.class_names, class_colours(model)
    choices = model.decide(values) if names else None
    pending: list[tuple[int, int, Condition | None, dict[int, Condition], bool]] = [(0, 0, None, {}, False)]
    while pending:
        node, depth, condition, above, is_hidden = pending.pop()
        test = "all cases" if condition is None else condition_text(as_shown(condition, plain), model.schema)
        weight, answer, colour, right = tree.weight[node], f"{values[node, 0]:.6g}", "", ""
        if choices is not None:
            answer, colour = names[choices[node]], colours[choices[node]]
            right = f"{tree.counts[node, choices[node]] / weight:.0%}" if weight and tree.counts is not None else ""
        is_open = bool(opened[node]) if listed[node] else None
        yield Branch(depth, test, answer, colour, amount_text(weight), right, is_open, is_hidden)
        if listed[node]:
            above = above if condition is None or condition.levels is None else above | {condition.column: condition}
            children = list(zip(tree.children(node), branch_conditions(tree, node, above), strict=True))
            folded = is_hidden or not is_open
            pending += [(child, depth + 1, test, above, folded) for child, test in children[:_MOST_BRANCHES][::-1]]


def _rules(model: Model, notes: list[str]) -> Table:
    """Past the most that a page holds, those that cover the most rows; a note is added to say so."""
    columns = rule_table(model)
    kept = np.sort(np.argsort(-columns["rows"], kind="stable")[:_MOST_RULES])
    if len(kept) < len(columns["rows"]):
        notes.append(f"The table of rules has the {len(kept):,} that cover the most rows, of {len(columns['rows']):,}.")

    def cell(name: str, place: int) -> str:
        value = columns[name][place]
        if name in _STYLES:
            return number_text(value, _STYLES[name])
        return amount_text(value) if name == "rows" else level_text(value)

    rows = [[str(place + 1), *(cell(name, place) for name in columns)] for place in kept]
    return Table(["#", *columns], rows, left=(1,) if model.schema.is_regression else (1, 2))
