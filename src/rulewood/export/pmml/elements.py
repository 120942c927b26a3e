"""XML elements, and a model's fields, predicates and expressions in PMML."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

from rulewood.export.conditions import comparisons, holds_numbers, numeric_levels, shortest, unused_name
from rulewood.export.outlines import Outline
from rulewood.export.program import (
    AtLeast,
    Both,
    Cell,
    Choice,
    Constant,
    Either,
    Expression,
    Lookup,
    Operation,
    Ref,
    Test,
    as_choice,
)
from rulewood.models.condition import Condition
from rulewood.runtime.errors import ExportError
from rulewood.table.schema import Column, Schema

_ESCAPES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"} | {c: f"&#{ord(c)};" for c in "\t\n\r"}
)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_PLAIN = re.compile(r'[^\s"\\]+( [^\s"\\]+)*')  # Evaluators disagree on how an Array holds any other text.
_OPERATORS = {"<": "lessThan", "<=": "lessOrEqual", ">": "greaterThan", ">=": "greaterOrEqual"}
_FUNCTIONS = {"minus": "-", "divide": "/"}
_MOST_NESTED_ARMS = 8
DOUBLE = {"optype": "continuous", "dataType": "double"}


def escaped(text: object) -> str:
    if type(text) in (int, float):
        return str(text)
    if _NOT_XML.search(text := str(text)):
        raise ExportError(f"XML cannot hold {text!r}. Remove its control characters, or export to another format.")
    return text.translate(_ESCAPES)


def element(tag: str, *children: str, **attributes: object) -> str:
    opening = tag + "".join([f' {name}="{escaped(value)}"' for name, value in attributes.items()])
    return f"<{opening}>\n" + "\n".join(children) + f"\n</{tag}>" if children else f"<{opening}/>"


def apply(function: str, *operands: str) -> str:
    return element("Apply", *operands, function=function)


def constant(value: object, data_type: str = "double") -> str:
    return f'<Constant dataType="{data_type}">{escaped(value)}</Constant>'


def data_type(column: Column) -> str:
    if column.kind == "date":
        return "date"
    return "double" if holds_numbers(column) else "boolean" if column.storage == "boolean" else "string"


class Fields:
    """``uses`` collects the fields that the elements written so far refer to."""

    def __init__(self, schema: Schema, columns: Sequence[int]) -> None:
        self.schema, self.columns = schema, [schema.columns[position] for position in columns]
        self.uses: dict[str, None] = {}
        taken = {name.casefold() for name in (*schema.names, schema.target)}
        self.own = cache(lambda name: unused_name(name, taken) if name.casefold() in taken else name)
        """A name for a field of ours that is none of the user's."""
        self.names = {
            position: self.own(f"_days_{position}") if column.kind == "date" else column.name
            for position, column in zip(columns, self.columns, strict=True)
        }
        self._predicates = cache(self._predicate)

    def data_fields(self) -> Iterable[str]:
        for column in self.columns:
            if column.is_category and holds_numbers(column):
                numeric_levels(column, "PMML")
            values = [element("Value", value=level) for level in column.levels]
            values += [element("Value", value="NaN", property="missing")] * (data_type(column) == "double")
            optype = "categorical" if column.is_category else "continuous"
            yield element("DataField", *values, name=column.name, optype=optype, dataType=data_type(column))

    def mining_fields(self) -> Iterable[str]:
        for column in self.columns:
            treatment = "asMissing" if column.is_category else "returnInvalid"
            yield element("MiningField", name=column.name, invalidValueTreatment=treatment)

    def days(self) -> Iterable[str]:
        for name, column in zip(self.names.values(), self.columns, strict=True):
            if column.kind == "date":
                date = element("FieldRef", field=column.name)
                since = apply("dateDaysSinceYear", date, constant(1970, "integer"))
                yield element("DerivedField", apply("if", apply("isNotMissing", date), since), name=name, **DOUBLE)

    def predicate(self, test: Test) -> str:
        """For a tree's node, of a condition or several."""
        if isinstance(test, Both):
            return _compound("and", [self.predicate(part) for part in test.tests])
        assert isinstance(test, Condition)
        self.uses[self.names[test.column]] = None
        return self._predicates(test)

    def _predicate(self, condition: Condition) -> str:
        column, name = self.schema.columns[condition.column], self.names[condition.column]
        condition = shortest(condition, column)

        def simple(operator: str, **value: object) -> str:
            return element("SimplePredicate", field=name, operator=operator, **value)

        if condition.passes_no_value:
            return simple("isMissing") if condition.or_missing else "<False/>"
        if condition.passes_every_value:
            return "<True/>" if condition.or_missing else simple("isNotMissing")
        levels = [column.levels[code] for code in condition.levels or ()]
        if not levels:
            known = _compound("and", [simple(_OPERATORS[sign], value=at) for sign, at in comparisons(condition)])
        elif len(levels) > 1 and column.storage == "text" and all(map(_PLAIN.fullmatch, levels)):
            listed = " ".join(f'"{escaped(level)}"' for level in levels)
            operator = "isNotIn" if condition.negated else "isIn"
            array = f'<Array type="string">{listed}</Array>'
            known = element("SimpleSetPredicate", array, field=name, booleanOperator=operator)
        else:
            joint, operator = ("and", "notEqual") if condition.negated else ("or", "equal")
            known = _compound(joint, [simple(operator, value=level) for level in levels])
        return _compound("or", [known, simple("isMissing")]) if condition.or_missing else known

    def expression(self, value: Expression) -> str:
        if isinstance(value, float | int):
            return constant(value)
        if isinstance(value, Ref | Cell):
            return element("FieldRef", field=self.name_of(value))
        if isinstance(value, Operation):
            return apply(_FUNCTIONS.get(value.name, value.name), *map(self.expression, value.operands))
        if isinstance(value, Choice):
            return self._choice(list(value.arms), value.otherwise)
        if isinstance(value, Outline):
            return self.expression(as_choice(value))
        if isinstance(value, Lookup):
            entries, commonest = value.sparse()
            rows = [f"<row><key>{key}</key><value>{found}</value></row>" for key, found in entries]
            table = (
                element("FieldColumnPair", field=self.name_of(value.key), column="key"),
                element("InlineTable", *rows),
            )
            return element("MapValues", *table, outputColumn="value", dataType="double", defaultValue=commonest)
        if isinstance(value, Constant):
            return constant(self.schema.classes.index(value.value))
        return '<Constant dataType="double" missing="true"/>'

    def name_of(self, value: Ref | Cell) -> str:
        self.uses[name := self.own(value.name) if isinstance(value, Ref) else self.names[value.column]] = None
        return name

    def _choice(self, arms: list[tuple[Test, Expression]], otherwise: Expression) -> str:
        """``if`` has one arm. Many are split in halves, or they would nest as deep as they are long."""
        if len(arms) > _MOST_NESTED_ARMS:
            early, late = arms[: len(arms) // 2], arms[len(arms) // 2 :]
            halves = self._choice(early[:-1], early[-1][1]), self._choice(late, otherwise)
            return apply("if", self._truth(Either([test for test, _ in early])), *halves)
        text = self.expression(otherwise)
        for test, value in reversed(arms):
            text = apply("if", self._truth(test), self.expression(value), text)
        return text

    def _truth(self, test: Test) -> str:
        if isinstance(test, AtLeast):
            return apply("greaterOrEqual", self.expression(test.left), self.expression(test.right))
        if not isinstance(test, Condition):
            parts = list(map(self._truth, test.tests))
            return parts[0] if len(parts) == 1 else apply("and" if isinstance(test, Both) else "or", *parts)
        column, cell = self.schema.columns[test.column], self.expression(Cell(test.column))
        test = shortest(test, column)
        if test.passes_no_value or test.passes_every_value:
            known = constant(str(test.passes_every_value).lower(), "boolean")
        elif test.levels is None:
            bounds = [apply(_OPERATORS[sign], cell, constant(at)) for sign, at in comparisons(test)]
            known = bounds[0] if len(bounds) == 1 else apply("and", *bounds)
        else:
            levels = (constant(column.levels[code], data_type(column)) for code in test.levels)
            known = apply("isNotIn" if test.negated else "isIn", cell, *levels)
        return apply("if", apply("isMissing", cell), constant(str(test.or_missing).lower(), "boolean"), known)


def _compound(operator: str, parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else element("CompoundPredicate", *parts, booleanOperator=operator)
