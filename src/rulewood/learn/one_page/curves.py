"""The models of other sizes that a fit passes by. They are kept in its record, as arrays, so that they are saved."""

from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from rulewood.learn.result import Learned
from rulewood.learn.rules.finish import with_importances
from rulewood.learn.trees.state import GINI
from rulewood.learn.trees.tree import Tree, as_learned
from rulewood.models.condition import Condition
from rulewood.models.ruleset import RuleSet
from rulewood.models.shape import require
from rulewood.models.splits import Splits
from rulewood.models.walk import LEAF
from rulewood.runtime.arrays import Floats, Ints
from rulewood.table.dataset import Dataset
from rulewood.table.schema import Schema

PREFIX = "curve_"
_TREE_FIELDS = ("opens", *Splits._fields, "counts", "shares")
_RULE_FIELDS = ("lengths", "conditions", "levels", "probabilities", "counts")


def _as_record(names: tuple[str, ...], fields: tuple[object, ...]) -> dict[str, Floats]:
    return {PREFIX + name: np.array(field, dtype=np.float64) for name, field in zip(names, fields, strict=True)}


class NestedTrees(NamedTuple):
    """Test ``i`` opens node ``opens[i]`` into nodes ``2i + 1`` and ``2i + 2``, so any first few tests are a tree."""

    opens: Ints
    splits: Splits
    counts: Floats
    shares: Floats

    @classmethod
    def of(cls, *fields: Any) -> Self:
        opens, *splits, counts, shares = (
            field.astype(np.float64 if name in ("threshold", "counts", "shares") else np.int32)
            for name, field in zip(_TREE_FIELDS, fields, strict=True)
        )
        require(counts.ndim == 2 and np.all(counts.sum(axis=1) > 0), "a node that no training row reached")
        return cls(opens, Splits(*splits), counts, shares)

    @classmethod
    def recorded(cls, record: dict[str, Floats]) -> Self:
        return cls.of(*(record[PREFIX + name] for name in _TREE_FIELDS))

    def as_record(self) -> dict[str, Floats]:
        return _as_record(_TREE_FIELDS, (self.opens, *self.splits, self.counts, self.shares))

    def sizes(self) -> list[int]:
        return list(range(1, len(self.opens) + 2))

    def at(self, n_leaves: int, schema: Schema) -> Learned:
        n_tests, n_nodes, whole = n_leaves - 1, 2 * n_leaves - 1, self.splits
        opens, n_listed = self.opens[:n_tests], whole.level_start[n_tests]
        tests: list[Any] = [field[:n_tests] for field in whole[:4]]
        tests += [whole.level_start[:n_leaves], whole.level_code[:n_listed], whole.level_branch[:n_listed]]
        split, child = np.full(n_nodes, LEAF, dtype=np.int32), np.zeros(n_nodes, dtype=np.int32)
        split[opens], child[opens] = np.arange(n_tests), np.arange(1, n_nodes, 2)
        parent = np.append(0, opens.repeat(2)).astype(np.int32)
        forest, record = as_learned(Tree(split, child, parent, self.counts[:n_nodes], Splits(*tests)), schema, GINI)
        return Learned(replace(forest, values=self.shares[:n_nodes][split == LEAF]), record)  # type: ignore[type-var]


class RuleLists(NamedTuple):
    by_size: dict[int, RuleSet]

    @classmethod
    def recorded(cls, record: dict[str, Floats]) -> Self:
        lengths, table, codes, probabilities, counts = (record[PREFIX + name] for name in _RULE_FIELDS)
        levels = iter(codes.astype(np.int64).tolist())
        conditions = (
            Condition(
                int(column),
                None if np.isnan(above) else above,
                None if np.isnan(at_most) else at_most,
                None if np.isnan(n_levels) else tuple(islice(levels, int(n_levels))),
                bool(negated),
                bool(or_missing),
            )
            for column, above, at_most, n_levels, negated, or_missing in table.tolist()
        )
        rules = tuple(tuple(islice(conditions, int(length))) for length in lengths)
        stops = (np.flatnonzero(lengths == 0) + 1).tolist()  # Each list ends with its default rule.
        parts = map(slice, [0, *stops], stops)
        return cls({len(rules[part]): RuleSet(rules[part], probabilities[part], counts[part]) for part in parts})

    def as_record(self) -> dict[str, Floats]:
        lists = self.by_size.values()
        rules = [rule for shape in lists for rule in shape.rules]
        conditions = [condition for rule in rules for condition in rule]
        table = [
            (c.column, c.above, c.at_most, None if c.levels is None else len(c.levels), c.negated, c.or_missing)
            for c in conditions
        ]
        levels = [code for condition in conditions for code in condition.levels or ()]
        probabilities = np.concatenate([shape.probabilities for shape in lists])
        counts = np.concatenate([shape.counts for shape in lists])
        return _as_record(_RULE_FIELDS, (list(map(len, rules)), table, levels, probabilities, counts))

    def sizes(self) -> list[int]:
        return sorted(self.by_size)

    def at(self, n_rules: int, schema: Schema) -> Learned:
        shape, classes = self.by_size[n_rules], np.arange(len(schema.classes))
        one_row_for_each_class = Dataset(schema, np.empty((0, len(classes))), classes, shape.counts.sum(axis=0))
        return with_importances(shape, one_row_for_each_class)
