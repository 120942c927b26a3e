"""An ONNX graph under construction, and the user's columns in it."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from rulewood.export.conditions import holds_numbers, numeric_levels
from rulewood.models.condition import Condition
from rulewood.models.matching import closed_range
from rulewood.table.schema import Column, Schema

ML = "ai.onnx.ml"
DOUBLE, INT64, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING


class Graph:
    """Values are named by strings. Any other operand becomes a constant."""

    def __init__(self, schema: Schema, columns: Sequence[int]) -> None:
        self.schema = schema
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._prefix = "_"
        while any(name.startswith(self._prefix) for name in schema.names):
            self._prefix += "_"
        used = [schema.columns[position] for position in columns]
        self.inputs = [
            helper.make_tensor_value_info(column.name, DOUBLE if holds_numbers(column) else STRING, ["rows", 1])
            for column in used
        ]
        self.slots = {position: slot for slot, position in enumerate(columns)}
        self.cells = dict(zip(columns, map(self._read, used), strict=True))
        """Each of shape (rows, 1). A missing or unseen level has the code after the last level's."""
        self.matrix = self.op("Concat", *(self.op("Cast", cells, to=DOUBLE) for cells in self.cells.values()), axis=1)

    def op(self, kind: str, *operands: Any, output: str | None = None, **attributes: Any) -> str:
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        output = output or f"{self._prefix}{kind}{len(self.nodes)}"
        arrays = {name: numpy_helper.from_array(a) for name, a in attributes.items() if isinstance(a, np.ndarray)}
        self.nodes.append(helper.make_node(kind, inputs, [output], **(attributes | arrays)))
        return output

    def constant(self, value: Any) -> str:
        name = f"{self._prefix}constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def number(self, flags: str) -> str:
        return self.op("Cast", flags, to=DOUBLE)

    def pick(self, matrix: str, columns: Any) -> str:
        return self.op("Gather", matrix, np.asarray(columns, dtype=np.int64), axis=1)

    def repeated(self, row: Any) -> str:
        """The same values for each row of the input."""
        n_rows = self.op("Shape", self.matrix, end=1)
        return self.op("Expand", np.asarray(row)[None], self.op("Concat", n_rows, [len(row)], axis=0))

    def first_true(self, flags: str) -> str:
        return self.op("ArgMax", self.op("Cast", flags, to=TensorProto.INT32), axis=1, keepdims=0)

    def _read(self, column: Column) -> str:
        if not column.is_category:
            return self.op("Floor", column.name) if column.kind == "date" else column.name
        codes = dict(column.code_of)
        if column.storage == "boolean":
            codes = {"".join(word): codes[level] for level in codes for word in product(*zip(level, level.upper()))}  # noqa: B905
            codes |= {digit: codes[level] for digit, level in (("0", "false"), ("1", "true")) if level in codes}
        if holds_numbers(column):
            keys: dict[str, Any] = {"keys_tensor": np.array(numeric_levels(column, "ONNX"))}
        else:
            keys = {"keys_strings": list(codes)}
        values: dict[str, Any] = {"values_int64s": list(codes.values()), "default_int64": len(column.levels)}
        return self.op("LabelEncoder", column.name, domain=ML, **keys, **values)

    def gates(self, conditions: Sequence[Condition], shares: Sequence[float], gaps: Sequence[Condition | None]) -> str:
        """Shape (rows, conditions): 1 where a condition holds, its share where its gap does, and otherwise 0."""
        on_levels = np.array([condition.levels is not None for condition in conditions])
        parts = []
        for gate, places in ((self._bound_gates, ~on_levels), (self._level_gates, on_levels)):
            if places.any():
                chosen = [(conditions[place], shares[place], gaps[place]) for place in np.flatnonzero(places).tolist()]
                parts.append(gate(self.pick(self.matrix, [self.slots[c.column] for c, _, _ in chosen]), chosen))
        if len(parts) == 1:
            return parts[0]
        return self.pick(self.op("Concat", *parts, axis=1), np.argsort(np.argsort(on_levels, kind="stable")))

    def _bound_gates(self, cells: str, chosen: list[tuple[Condition, float, Condition | None]]) -> str:
        lows, highs = np.array([closed_range(condition) for condition, _, _ in chosen], dtype=np.float64).T
        inside = self.op("And", self.op("GreaterOrEqual", cells, lows), self.op("LessOrEqual", cells, highs))
        if_missing = [share if gap else float(condition.or_missing) for condition, share, gap in chosen]
        return self.op("Where", self.op("IsNaN", cells), if_missing, self.number(inside))

    def _level_gates(self, cells: str, chosen: list[tuple[Condition, float, Condition | None]]) -> str:
        tables = []
        for condition, share, gap in chosen:
            codes = np.append(np.arange(self.schema.n_levels[condition.column]), np.nan)
            tables.append(condition.holds(codes) + (share * gap.holds(codes) if gap else 0.0))
        starts = np.cumsum([0, *map(len, tables[:-1])], dtype=np.int64)
        return self.op("Gather", np.concatenate(tables), self.op("Add", self.op("Cast", cells, to=INT64), starts))
