"""A program's expressions as SQL text."""

import math
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np

from rulewood.export.conditions import comparisons, moment_note, shortest, unused_name
from rulewood.export.outlines import Outline, joined
from rulewood.export.program import (
    AtLeast,
    Both,
    Cell,
    Choice,
    Constant,
    Expression,
    Lookup,
    Operation,
    Ref,
    Test,
    as_choice,
)
from rulewood.export.sql.dialects import Dialect
from rulewood.models.condition import Condition
from rulewood.runtime.errors import ExportError
from rulewood.table.schema import Column, Label, Schema

_INFIX = {"sum": "+", "product": "*", "minus": "-", "divide": "/", "||": "||"}
_FUNCTIONS = {"max": "GREATEST", "min": "LEAST", "exp": "EXP", "ln": "LN", "abs": "ABS", "join": "CONCAT"}
MOST_ARMS = 32
_MOST_OPERANDS = 12  # Engines parse a sum as a chain as deep as it is long, and limit a function's arguments.
_SHORT_LIST = 4
_LINE = 100
_NUMBER = (float, int)


class Writer:
    """``uses`` collects the columns that the text written so far refers to."""

    def __init__(self, dialect: Dialect, schema: Schema, columns: Sequence[int], *, compact: bool) -> None:
        """``compact`` is for models too large to review: levels become numbers, and a tree takes one line."""
        self.dialect, self.schema, self.compact = dialect, schema, compact
        self.uses: set[str] = set()
        self.aliases: dict[int, str] = {}
        self._conditions, self._number = cache(self._condition), lru_cache(None, typed=True)(dialect.number)
        taken: set[str] = set()
        for position in columns:
            stem = re.sub(r"[^A-Za-z0-9\u00c0-\uffff]+", "_", schema.names[position]).strip("_")
            stem = stem.encode(errors="ignore")[:48].decode(errors="ignore").strip()
            if compact or not stem:
                self.aliases[position] = f"_x{position}"
            else:
                taken.add(alias := unused_name(stem, taken))
                self.aliases[position] = dialect.name(alias)

    def reader(self, position: int) -> str:
        """A column of the user's table as the tests take it: NaN and unseen levels are NULL."""
        column, readers = self.schema.columns[position], self.dialect.readers
        source = f"source.{self.dialect.name(column.name)}"
        if not column.is_category:
            return readers["zoned" if column.time_zone else column.kind].format(source)
        read = source if column.storage == "integer" else readers.get(column.storage, readers["number"]).format(source)
        literals = [self._level(column, code) for code in range(len(column.levels))]
        if column.storage == "text" and not self.compact:
            return f"CASE WHEN {read} IN ({', '.join(literals)}) THEN {read} END"
        pairs = [(literal, self._token(column, code)) for code, literal in enumerate(literals)]
        if column.storage == "float":  # 0.1 in single precision is still the level 0.1.
            with np.errstate(over="ignore"):
                singles = enumerate(np.array(column.levels, dtype=np.float64).astype(np.float32))
            pairs += [
                (self.dialect.exact(float(single)), pairs[code][1])
                for code, single in singles
                if str(single) == column.levels[code] != repr(float(single))
            ]
        return f"CASE {read} {' '.join(f'WHEN {literal} THEN {token}' for literal, token in pairs)} END"

    def _level(self, column: Column, code: int) -> str:
        level = column.levels[code]
        if column.storage == "text":
            return self.dialect.level(level)
        if column.storage == "boolean":
            return self.dialect.booleans[level == "true"]
        if not math.isfinite(float(level)):
            raise ExportError(f"Column {column.name!r} has the level {level}, which SQL lacks. Export to Python.")
        return str(int(level)) if column.storage == "integer" else self.dialect.bound(float(level))

    def _token(self, column: Column, code: int) -> str:
        return str(code) if self.compact else self._level(column, code)

    def text(self, expression: Expression, indent: str = "    ") -> str:
        """Later lines start with ``indent``. A name may span lines, so the text is never indented afterwards."""
        if isinstance(expression, _NUMBER):
            return self._number(expression)
        if isinstance(expression, Choice):
            inner = indent + "  "
            arms = [f"WHEN {self.test(test)} THEN {self.text(value, inner)}" for test, value in expression.arms]
            return self._case("CASE", arms, expression.otherwise, indent)
        if isinstance(expression, Outline):
            return self._one_line(expression) if self.compact else self.text(as_choice(expression), indent)
        if isinstance(expression, Ref | Cell):
            self.uses.add(name := expression.name if isinstance(expression, Ref) else self.aliases[expression.column])
            return name
        if isinstance(expression, Operation):
            return self._operation(expression.name, [self.text(o, indent + "  ") for o in expression.operands], indent)
        if isinstance(expression, Lookup):
            return self._lookup(expression, indent)
        return self._constant(expression.value) if isinstance(expression, Constant) else "NULL"

    def _one_line(self, tree: Outline) -> str:
        self.uses.update(self.aliases[column] for column in tree.columns())
        heads, values = tree.test_texts(self._when, " ELSE "), tree.value_texts(self.text, "CASE")
        return "CASE" + joined(heads, values, tree.pick("", " END"))

    def _when(self, condition: Condition) -> str:
        return f" WHEN {self._condition(condition)} THEN "

    def _constant(self, value: Label) -> str:
        if isinstance(value, bool):
            return self.dialect.booleans[value]
        return self.dialect.string(value) if isinstance(value, str) else self.dialect.number(value)

    def _case(self, head: str, arms: list[str], otherwise: Expression, indent: str) -> str:
        if otherwise is not None:
            arms.append(f"ELSE {self.text(otherwise, indent + '  ')}")
        if self.compact or sum(map(len, arms)) + len(indent) < _LINE:
            return f"{head} {' '.join(arms)} END"
        return f"\n{indent}  ".join([head, *arms]) + f"\n{indent}END"

    def _lookup(self, lookup: Lookup, indent: str) -> str:
        """A long one first finds the right stretch of keys, since engines try the arms one by one."""
        entries, commonest = lookup.sparse()
        if not entries:
            return self.text(commonest)
        key = self.text(lookup.key)
        arms = [f"WHEN {number} THEN {self.text(value)}" for number, value in entries]
        if len(arms) <= MOST_ARMS:
            return self._case(f"CASE {key}", arms, commonest, indent)
        cuts = [*range(0, len(arms), math.isqrt(len(arms))), len(arms)]
        stretches = [
            f"WHEN {key} <= {entries[stop - 1][0]} THEN "
            + self._case(f"CASE {key}", arms[start:stop], commonest, indent + "  ")
            for start, stop in pairwise(cuts)
        ]
        return self._case("CASE", stretches, commonest, indent)

    def _operation(self, name: str, operands: list[str], indent: str) -> str:
        if len(operands) > _MOST_OPERANDS:
            groups = [operands[start : start + _MOST_OPERANDS] for start in range(0, len(operands), _MOST_OPERANDS)]
            parts = [group[0] if len(group) == 1 else self._operation(name, group, indent) for group in groups]
            return self._operation(name, parts, indent)
        name = self.dialect.functions.get(name, name)
        space = f"\n{indent}  " if name != "product" and sum(map(len, operands)) > _LINE else " "
        if name in _INFIX:
            return "(" + f"{space}{_INFIX[name]} ".join(operands) + ")"
        return f"{_FUNCTIONS.get(name, name)}({f',{space}'.join(operands)})"

    def test(self, test: Test) -> str:
        if isinstance(test, Condition):
            self.uses.add(self.aliases[test.column])
            return self._conditions(test)
        if isinstance(test, AtLeast):
            return f"{self.text(test.left)} >= {self.text(test.right)}"
        parts = map(self.test, test.tests)
        if not isinstance(test, Both):
            return f"({' OR '.join(parts)})"
        groups = list(parts)
        while len(groups) > _MOST_OPERANDS:
            starts = range(0, len(groups), _MOST_OPERANDS)
            groups = [f"({' AND '.join(groups[start : start + _MOST_OPERANDS])})" for start in starts]
        return " AND ".join(groups)

    def _condition(self, condition: Condition) -> str:
        column, name = self.schema.columns[condition.column], self.aliases[condition.column]
        condition = shortest(condition, column)
        if condition.passes_no_value:
            return f"{name} IS NULL" if condition.or_missing else "1 = 0"
        if condition.passes_every_value:
            return "1 = 1" if condition.or_missing else f"{name} IS NOT NULL"
        if condition.levels is None:
            known = " AND ".join(f"{name} {sign} {self._bound(at, column)}" for sign, at in comparisons(condition))
        else:
            known = self._among(name, [self._token(column, code) for code in condition.levels], condition.negated)
        return f"({known} OR {name} IS NULL)" if condition.or_missing else known

    def _bound(self, bound: float, column: Column) -> str:
        note = None if self.compact else moment_note(bound, column)
        return self.dialect.bound(bound) + (f" /* {note} */" if note else "")

    def _among(self, name: str, tokens: list[str], negated: bool) -> str:
        if len(tokens) == 1:
            return f"{name} {'<>' if negated else '='} {tokens[0]}"
        form = self.dialect.long_list if len(tokens) > _SHORT_LIST else "{0} IN ({1})"
        if negated:
            form = form.replace(" IN ", " NOT IN ") if " IN " in form else f"NOT {form}"
        return form.format(name, ", ".join(tokens))
