"""A rule list under construction."""

from typing import NamedTuple

import numpy as np

from rulewood.learn.one_page.draft import Goal
from rulewood.runtime.arrays import Bytes, Flags, Floats, Ints, Longs


class RuleDraft(NamedTuple):
    """The first rule that a row passes decides. The last has no conditions."""

    lengths: Ints
    columns: Ints
    """Shape (n_rules, room for conditions), as is ``extra_levels``."""
    extra_levels: Ints
    passes: Bytes
    """For each condition, 1 for the bins that pass it."""

    @classmethod
    def empty(cls, n_rules: int, room: int) -> "RuleDraft":
        columns = np.zeros((n_rules, room), dtype=np.int32)
        return cls(np.zeros(n_rules, np.int32), columns, columns.copy(), np.zeros((n_rules, room, 256), np.uint8))

    @classmethod
    def joined(cls, parts: list["RuleDraft"]) -> "RuleDraft":
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    @property
    def n_rules(self) -> int:
        return len(self.lengths)

    @property
    def n_conditions(self) -> int:
        return int(self.lengths.sum())

    def only(self, rules: Flags | Longs) -> "RuleDraft":
        return RuleDraft(self.lengths[rules], self.columns[rules], self.extra_levels[rules], self.passes[rules])

    def copy(self) -> "RuleDraft":
        return self.only(np.arange(self.n_rules))

    def append(self, rule: int, column: int, extra_levels: int, passes: Bytes) -> None:
        slot = self.lengths[rule]
        self.columns[rule, slot], self.extra_levels[rule, slot], self.passes[rule, slot] = column, extra_levels, passes
        self.lengths[rule] += 1

    def drop(self, rule: int, slot: int) -> None:
        self.lengths[rule] -= 1
        for array in self[1:]:
            array[rule, slot] = array[rule, self.lengths[rule]]

    def prices(self, goal: Goal) -> Floats:
        used = np.arange(self.columns.shape[1]) < self.lengths[:, None]
        return goal.test_price * self.lengths + goal.level_price * (self.extra_levels * used).sum(axis=1)
