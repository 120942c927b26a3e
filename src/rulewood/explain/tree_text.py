"""A single tree as indented text, and as one rule for each leaf."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rulewood.explain.wording import amount_text, condition_text, conjunction_text, counted, level_label, name_text
from rulewood.models.condition import Condition
from rulewood.models.forest import Forest
from rulewood.models.model import Model
from rulewood.models.splits import SPREAD
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Flags

_DEEPEST_INDENT = 40


def columns_with_plain_gaps(model: Model, tree: Forest) -> set[int]:
    """Columns that had no gaps in training and always send one down the heaviest branch.

    "or missing" on each of their tests would be noise, so one footnote says it instead.
    """
    plain = {position for position in tree.used_columns().tolist() if not model.schema.columns[position].has_gaps}
    inner = np.flatnonzero(tree.split != LEAF)
    split, first = tree.split[inner], tree.child[inner]
    missing = tree.splits.missing[split]
    heaviest = (tree.weight[first + 1] > tree.weight[first]).astype(np.int32)
    for place in np.flatnonzero(tree.splits.n_branches[split] > 2):
        heaviest[place] = tree.weight[tree.children(inner[place])].argmax()
    return plain - set(tree.splits.column[split[(missing != heaviest) & (missing != SPREAD)]].tolist())


def as_shown(condition: Condition, plain: set[int]) -> Condition:
    return replace(condition, or_missing=False) if condition.or_missing and condition.column in plain else condition


def branch_conditions(tree: Forest, node: int, above: dict[int, Condition]) -> list[Condition]:
    """A node's branches, without the levels that ``above``, the path's conditions by column, has already ruled out."""
    conditions = tree.splits.conditions(tree.split[node])
    earlier = above.get(conditions[0].column)
    if earlier is None or earlier.levels is None:
        return conditions
    return [
        condition if (both := earlier & condition).passes_no_value and not both.or_missing else both
        for condition in conditions
    ]


def leaf_rules(model: Model, tree: Forest) -> Iterator[tuple[int, str]]:
    """Each leaf, with the conditions that lead to it."""
    plain = columns_with_plain_gaps(model, tree)
    for leaf, path in tree.paths():
        yield leaf, conjunction_text((as_shown(condition, plain) for condition in path), model.schema) or "always"


def tree_lines(model: Model, tree: Forest, max_lines: int | None) -> Iterator[str]:
    schema, plain = model.schema, columns_with_plain_gaps(model, tree)
    yield (
        f"{model.learner} for {name_text(schema.target)}: {counted(tree.n_leaves, 'leaf', 'leaves')}, "
        f"{counted(tree.weight[0], 'training row')}"
    )
    yield ""
    opened = _heaviest_nodes(tree, max_lines)
    outcomes = _Outcomes(model, tree)
    pending: list[tuple[int, int, Condition | None, dict[int, Condition]]] = [(0, -1, None, {})]
    n_shown = 0
    while pending:
        node, depth, condition, above = pending.pop()
        test = "always" if condition is None else condition_text(as_shown(condition, plain), schema)
        line = "|   " * min(depth, _DEEPEST_INDENT) + (f"[depth {depth}] " if depth > _DEEPEST_INDENT else "") + test
        if tree.split[node] == LEAF:
            n_shown += 1
            yield f"{line}: {outcomes.text(node)}"
        elif not opened[node]:
            yield f"{line}: ... {'about' if schema.is_regression else 'mostly'} {outcomes.text(node)}"
        else:
            if condition is not None:
                yield line
                above = above if condition.levels is None else above | {condition.column: condition}
            branches = list(zip(tree.children(node), branch_conditions(tree, node, above), strict=True))
            pending += [(child, depth + 1, condition, above) for child, condition in reversed(branches[:max_lines])]
    yield from _footnotes(tree, plain, tree.n_leaves - n_shown)


def missing_value_notes(tree: Forest, plain: set[int]) -> list[str]:
    notes = []
    spreads = tree.splits.missing == SPREAD
    if spreads.any():
        notes.append("A missing value follows every branch, in proportion to their rows.")
    if plain & set(tree.splits.column[~spreads].tolist()):
        notes.append(
            "Unless a test says otherwise, a missing value takes the branch with most rows (the first, if tied)."
        )
    return notes


def _footnotes(tree: Forest, plain: set[int], n_hidden: int) -> Iterator[str]:
    notes = missing_value_notes(tree, plain)
    if n_hidden:
        notes.append(f"Cut to fit: {n_hidden:,} of {tree.n_leaves:,} leaves are not shown.")
    if notes:
        yield ""
        yield from notes


def _heaviest_nodes(tree: Forest, max_lines: int | None) -> Flags:
    """Which nodes to open, heaviest first, so that the tree fits in ``max_lines``. The root always opens."""
    opened = np.full(len(tree.split), max_lines is None)
    if max_lines is not None:
        opened[0], frontier, room = True, list(tree.children(0)), max_lines - len(tree.children(0))
        while frontier and room > 1:
            frontier.remove(node := max(frontier, key=lambda node: tree.weight[node]))
            if len(children := tree.children(node)) <= room:
                opened[node], room = True, room - len(children)
                frontier += children
    return opened


class _Outcomes:
    """What each node predicts, and how that fared in training."""

    def __init__(self, model: Model, tree: Forest) -> None:
        self.tree, self.values = tree, tree.node_values()
        self.names = [level_label(name) for name in model.schema.class_names]
        self.choices = model.decide(self.values) if self.names else None

    def text(self, node: int) -> str:
        weight = self.tree.weight[node]
        rows = counted(weight, "row") if weight else "no rows"
        if self.choices is None:
            return f"{self.values[node, 0]:.6g} ({rows})"
        choice = self.choices[node]
        wrong = "0" if self.tree.counts is None else amount_text(max(0, weight - self.tree.counts[node, choice]))
        return f"{self.names[choice]} ({rows}{'' if wrong == '0' else f', {wrong} wrong'})"
