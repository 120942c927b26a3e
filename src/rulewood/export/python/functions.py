"""Each model shape as Python functions from a row to a dict of amounts by class. A class that is absent has 0."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from rulewood.export.buckets import Bucket, buckets_of
from rulewood.export.conditions import comparisons, moment_note, shortest
from rulewood.export.lowering import kernels, log_prior, unknown_shape
from rulewood.export.outlines import NESTED, OTHERWISE, Outline, joined
from rulewood.export.program import NEVER, Program
from rulewood.export.trees import Trees
from rulewood.models.committee import Committee
from rulewood.models.condition import Condition
from rulewood.models.forest import Forest
from rulewood.models.network import Network
from rulewood.models.ruleset import RuleSet
from rulewood.models.shape import Shape
from rulewood.models.variables import Variable
from rulewood.models.walk import LEAF
from rulewood.runtime.threads import checkpoint
from rulewood.table.schema import Schema

NUMBER = "value"
"""The one key of a regression model's amounts."""


def bracketed(items: Iterable[str], brackets: str = "[]", indent: str = "") -> str:
    return brackets[0] + "".join(f"\n{indent}    {item}," for item in items) + f"\n{indent}{brackets[1]}"


class Functions:
    """``blocks`` holds the definitions written so far, and ``helpers`` the names in ``standalone`` that they call."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.keys = schema, schema.classes or (NUMBER,)
        self.blocks: list[str] = []
        self.helpers: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._test, self._if = cache(self._test_of), cache(self._if_all)

    def call(self, shape: Shape) -> str:
        """An expression of ``row`` that gives the shape's outputs."""
        checkpoint()
        if isinstance(shape, Forest):
            return self._forest(shape)
        if isinstance(shape, RuleSet):
            return self._rules(shape)
        if isinstance(shape, Network):
            return self._network(shape)
        if isinstance(shape, Committee):
            return self._committee(shape)
        raise unknown_shape(shape)

    def _name(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}_{self._counts[stem]}"

    def _function(self, name: str, lines: Iterable[str], *helpers: str) -> str:
        self.helpers.update(helpers)
        self.blocks.append("\n    ".join([f"def {name}(row):", *lines]))
        return f"{name}(row)"

    def _amounts(self, values: Sequence[float], offset: int = 0) -> str:
        return repr({key: value for key, value in zip(self.keys[offset:], values, strict=False) if value})

    def _test_of(self, condition: Condition) -> str:
        column = self.schema.columns[condition.column]
        cell, condition = f"row[{column.name!r}]", shortest(condition, column)
        if condition.levels is not None:
            listed = [repr(column.levels[code]) for code in condition.levels]
            listed += ["None"] * (condition.negated != condition.or_missing)
            if len(listed) == 1:
                signs = ("is", "is not") if listed == ["None"] else ("==", "!=")
                return f"{cell} {signs[condition.negated]} {listed[0]}"
            among = f"{{{', '.join(listed)}}}" if listed else "()"
            return f"{cell} {'not in' if condition.negated else 'in'} {among}"
        missing = f"math.isnan({cell})"
        if condition.passes_no_value:
            return missing if condition.or_missing else "False"
        known = " and ".join(f"{cell} {sign} {bound!r}" for sign, bound in comparisons(condition)) or f"not {missing}"
        return f"{known} or {missing}" if condition.or_missing else known

    def _if_all(self, *conditions: Condition) -> str:
        tests = [
            self._test(c) if len(conditions) == 1 or not c.or_missing else f"({self._test(c)})" for c in conditions
        ]
        notes = [
            note
            for condition in conditions
            if (column := self.schema.columns[condition.column]).kind not in ("number", "category")
            for _, bound in comparisons(condition)
            if (note := moment_note(bound, column))
        ]
        return f"if {' and '.join(tests)}:" + (f"  # {', '.join(notes)}" if notes else "")

    def _forest(self, forest: Forest) -> str:
        trees, start = Trees(forest, self.schema), int(forest.link == "logistic")
        calls = [
            (self._spreading_tree if trees.spreads(tree) else self._tree)(trees, tree, start + offset)
            for tree, offset in enumerate(forest.first_score.tolist())
        ]
        if forest.is_single_tree:
            return calls[0]
        parts = bracketed([self._amounts(forest.bias.tolist(), start), *calls], indent="    ")
        lines = [f"parts = {parts}", "scores = add_up((1.0, part) for part in parts)"]
        if forest.link == "identity":
            return self._function(self._name("forest"), [*lines, "return scores"], "add_up")
        return self._function(self._name("forest"), [*lines, "return softmax(scores, CLASSES)"], "add_up", "softmax")

    def _tree(self, trees: Trees, tree: int, offset: int) -> str:
        numbers, values = trees.distinct_values(tree)
        checkpoint()
        returns = [f"return {self._amounts(row, offset)}" for row in values.tolist()]
        outline, name = trees.outline(tree, numbers, range(len(returns)), Program(max_nesting=64)), self._name("tree")
        if not isinstance(outline, Outline):
            return self._function(name, returns)
        breaks = np.array(["\n" + "    " * depth for depth in range(1, outline.depth.max() + 3)], object)
        is_guarded = (outline.test != OTHERWISE) & (outline.value != NESTED)
        parts = (
            breaks[outline.depth],
            outline.test_texts(self._if, ""),
            np.where(is_guarded, breaks[outline.depth + 1], ""),
            outline.value_texts(returns.__getitem__, ""),
        )
        return self._function(name, [joined(*parts).lstrip()])

    def _spreading_tree(self, trees: Trees, tree: int, offset: int) -> str:
        name, root = self._name("tree"), trees.bounds[tree]

        def reference(node: int) -> str:
            is_leaf = trees.split[node] == LEAF
            return self._amounts(trees.value(node), offset) if is_leaf else f"{name}_node_{node - root}"

        for node in trees.nodes(tree):
            if (split := trees.split[node]) != LEAF:
                children, lines = list(map(reference, trees.children(node))), []
                for condition, child in zip(trees.conditions(split), children, strict=True):
                    lines += [self._if(condition), f"    return [(1.0, {child})]"]
                if trees.spreads_at(node):
                    pairs = zip(trees.shares(node), children, strict=True)
                    lines.append(f"return [{', '.join(f'({share!r}, {child})' for share, child in pairs if share)}]")
                self._function(reference(node), lines, "spread", "add_up")
        return f"spread(row, {reference(root)})"

    def _rules(self, shape: RuleSet) -> str:
        *amounts, default = map(self._amounts, shape.probabilities.tolist())
        if shape.votes is None:
            first, actions, last = [], [f"return {shares}" for shares in amounts], f"return {default}"
        else:
            first, last = ["votes = []"], f"return average(votes) if votes else {default}"
            actions = [f"votes.append(({v!r}, {shares}))" for v, shares in zip(shape.votes.tolist(), amounts)]  # noqa: B905
            self.helpers |= {"average", "add_up"}
        rules = zip(shape.rules, actions, strict=False)
        body = [line for rule, action in rules for line in (self._if(*rule), f"    {action}")]
        return self._function(self._name("rules"), [*first, *body, last])

    def _network(self, network: Network) -> str:
        name, variables = self._name("network"), list(network.variables)
        marks = {self._title(v): tuple(v.edges.tolist()) or self.schema.columns[v.column].levels for v in variables}
        self._table(f"{name.upper()}_STATES", "Each column's levels, or the upper edges of its bins.", marks)
        members = [
            bracketed((self._step(bucket, variables) for bucket in buckets_of(network, member)), indent="    ")
            for member in network.members
        ]
        comment = "# For each member, its steps: columns, earlier steps, and log probabilities in the order of CLASSES."
        self.blocks.append(f"{comment}\n{name.upper()}_STEPS = {bracketed(members)}")
        lines = [
            f"states = states_of(row, {name.upper()}_STATES)",
            f"scores = [log_sum(logs) for logs in zip(*(log_joint(states, steps) for steps in {name.upper()}_STEPS))]",
        ]
        if (normals := network.normals) is not None:
            labels, slots = range(len(self.keys)), enumerate(normals.names)
            densities = {column: [kernels(normals, slot, label) for label in labels] for slot, column in slots}
            self._table(f"{name.upper()}_NORMALS", "By column and class, the kernels of a density.", densities)
            lines.append(f"densities = log_densities(row, {name.upper()}_NORMALS, len(CLASSES))")
            lines.append("scores = [score + density for score, density in zip(scores, densities)]")
            self.helpers.add("log_densities")
        if np.isinf(network.log_cells).any():
            lines += [
                f"if max(scores) < {NEVER / 2}:  # Impossible in every class.",
                f"    scores = {log_prior(network).tolist()}",
            ]
        lines.append("return softmax(dict(zip(CLASSES, scores)), CLASSES)")
        return self._function(name, lines, "states_of", "log_joint", "log_sum", "softmax")

    def _title(self, variable: Variable) -> str:
        return self.schema.names[variable.column]

    def _table(self, name: str, comment: str, items: dict[str, Any]) -> None:
        self.blocks.append(f"# {comment}\n{name} = {bracketed((f'{k!r}: {v!r}' for k, v in items.items()), '{}')}")

    def _step(self, bucket: Bucket, variables: list[Variable]) -> str:
        axes = [variables[axis] for axis in bucket.axes]
        states = product(*(self.schema.columns[axis.column].levels or range(axis.n_states) for axis in axes))
        cells = zip(states, bucket.logs.reshape(-1, len(self.keys)).tolist(), strict=True)
        table = bracketed((f"{state!r}: {tuple(logs)!r}" for state, logs in cells), "{}", "        ")
        return f"({tuple(map(self._title, axes))!r}, {bucket.children!r}, {table})"

    def _committee(self, committee: Committee) -> str:
        members = zip(committee.shares.tolist(), map(self.call, committee.members), strict=True)
        listed = bracketed([f"({share!r}, {call})" for share, call in members], indent="    ")
        result, *helpers = {
            "mean": ("add_up(members)", "add_up"),
            "vote": ("add_up((share, {best(outputs, CLASSES): 1.0}) for share, outputs in members)", "add_up", "best"),
            "median": (f"{{{NUMBER!r}: median([(s, out.get({NUMBER!r}, 0.0)) for s, out in members])}}", "median"),
        }[committee.combine]
        return self._function(self._name("committee"), [f"members = {listed}", f"return {result}"], *helpers)
