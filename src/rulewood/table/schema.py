"""What a model knows about the table that it was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rulewood.runtime.errors import DataError, suggestion

Kind: TypeAlias = Literal["number", "category", "date", "datetime", "time", "duration"]
Storage: TypeAlias = Literal["text", "boolean", "integer", "float"]
Label: TypeAlias = bool | int | float | str


@dataclass(frozen=True)
class Column:
    """One input column. Encoded, each of its cells is a float, and NaN if missing.

    A category is its level's position, a date is days since 1970, a datetime is microseconds since 1970 (in UTC if it
    has a time zone), and a time of day or a duration is microseconds.
    """

    name: str
    kind: Kind
    storage: Storage = "float"
    """What the cells were in the user's table; exports write their literals to match."""
    levels: tuple[str, ...] = ()
    """A category's values as text: Booleans are ``false`` and ``true``, whole numbers have no decimal point."""
    has_gaps: bool = False
    """Whether any training cell was missing."""
    time_zone: str | None = None
    lists_all_levels: bool = True
    """False where written rules gave only the levels that they ask for: any other is then no surprise."""

    @property
    def is_category(self) -> bool:
        return self.kind == "category"

    @cached_property
    def code_of(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    target: str = "class"
    classes: tuple[Label, ...] = ()
    """Sorted, which is also the order that settles ties. Empty for regression."""
    named: bool = True
    """False where the table had no column names: they are then x0, x1, ... and match by position."""
    from_pandas: bool = False

    @property
    def is_regression(self) -> bool:
        return not self.classes

    @property
    def n_outputs(self) -> int:
        return max(1, len(self.classes))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def n_levels(self) -> NDArray[np.int32]:
        """For each column; 0 for an ordered one."""
        return np.array([len(column.levels) for column in self.columns], dtype=np.int32)

    @cached_property
    def class_array(self) -> NDArray[Any]:
        return np.array(self.classes, dtype=object if isinstance(self.classes[0], str) else None)

    @cached_property
    def class_names(self) -> tuple[str, ...]:
        return tuple(level_text(label) for label in self.classes)

    def position(self, name: str) -> int:
        found = match_names([name], self.names)[0]
        if found is None:
            raise DataError(f"There is no column {name!r}. {suggestion(name, self.names)}")
        return found


def level_text(value: object) -> str:
    """The text that identifies a level, so that 1, 1.0 and "1" are the same one."""
    if type(value) is str:
        return value
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def match_names(wanted: Sequence[str], offered: Sequence[str]) -> list[int | None]:
    """Where each wanted name is among the offered ones: exactly, or else its only match in another letter case."""
    exact = {name: position for position, name in enumerate(offered)}
    found = [exact.get(name) for name in wanted]
    if None in found:
        loose: dict[str, int | None] = {}
        for position, name in enumerate(offered):
            folded = name.strip().casefold()
            loose[folded] = None if folded in loose else position
        taken = set(found)
        for index, name in enumerate(wanted):
            if found[index] is None and (match := loose.get(name.strip().casefold())) not in taken:
                found[index] = match
                taken.add(match)
    return found
