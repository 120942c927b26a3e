"""Summing missing values out of a network, as joins and sums.

Buckets at the same distance from the end of the plan are handled by one query, so the text is as long as the tables
and has as many steps as the plan is deep. Rows are matched to a bucket's cells by one equality: a row that knows all of
its variables asks for one cell, and any other asks for them all and keeps those that agree with it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from rulewood.export.buckets import Bucket, buckets_of, shallower
from rulewood.export.lowering import by_state
from rulewood.export.program import NEGLIGIBLE, Inference
from rulewood.export.sql.dialects import Dialect
from rulewood.export.sql.expressions import Writer
from rulewood.export.sql.queries import reference
from rulewood.models.network import Network

_LEAST_LOG = -700.0  # Its exponential is still a normal double.
_NO_VARIABLE = -1


@dataclass
class _Node:
    bucket: Bucket
    children: list["_Node"] = field(default_factory=list)
    first_target: int = 0
    """The number of the first cell of its message, among those of its level."""


def network_steps(inference: Inference, name: str, rows: str, writer: Writer) -> Iterator[tuple[str, str]]:
    """Named queries. The last, ``name``, has the log joint probabilities of each ``_pattern`` (its ``_id``)."""
    network, patterns = inference.network, f"{name}_states"
    states = ["_pattern AS _id"]
    for position in range(len(network.variables)):
        variable = network.variables[position]
        state = by_state(variable, range(variable.n_states), None)
        text = writer.text(state) if len(variable.edges) else writer.aliases[variable.column]
        states.append(f"{text} AS s{position}")
    yield patterns, "  SELECT DISTINCT\n    " + ",\n    ".join(states) + f"\n  FROM {reference(rows)}"
    levels, below = _levels(network), None
    shifted = any(_least_log(network, member) < _LEAST_LOG for member in range(len(network.members)))
    for depth in reversed(range(len(levels))):
        names = [f"l{label}" for label in range(len(network.prior))] if depth else inference.names
        level = _Level(levels[depth], writer.dialect, is_last=not depth)
        query = level.messages(patterns, below, names, shifted=shifted)
        yield (below := f"{name}_{depth}" if depth else name), query


def _least_log(network: Network, position: int) -> float:
    member = network.members[position]
    return math.log(member.weight or 1e-308) + sum(table.log_probabilities.min() for table in member.tables)


def _levels(network: Network) -> list[list[_Node]]:
    levels: list[list[_Node]] = [[]]
    for member in network.members:
        nodes: list[_Node] = []
        for bucket in buckets_of(network, shallower(network, member)):
            nodes.append(_Node(bucket, [nodes[child] for child in bucket.children]))
        levels[0].append(nodes[-1])
    while following := [child for node in levels[-1] for child in node.children]:
        levels.append(following)
    return levels


def _strides(sizes: Sequence[int]) -> list[int]:
    return [math.prod(sizes[place + 1 :]) for place in range(len(sizes))]


class _Level:
    """``cells`` lists the buckets' cells. ``links`` has a row for each pair of a bucket and a child."""

    def __init__(self, nodes: list[_Node], dialect: Dialect, *, is_last: bool) -> None:
        self.dialect = dialect
        self.axes = range(max(len(node.bucket.axes) for node in nodes))
        self.labels = range(nodes[0].bucket.logs.shape[-1])
        self.cells: list[list[int | float]] = []
        self.links: list[list[int]] = []
        n_targets = 0
        for node in nodes:
            node.first_target = n_targets
            self._add(node)
            n_targets += 0 if is_last else math.prod(node.bucket.logs.shape[:-2])  # Members add up to one target.

    def _add(self, node: _Node) -> None:
        axes, logs, _ = node.bucket
        first, sizes, n_spare = len(self.cells), logs.shape[:-1], len(self.axes) - len(axes)
        padding, n_terms = [0] * n_spare, sizes[-1] if sizes else 1
        cells = zip(np.ndindex(sizes), logs.reshape(-1, len(self.labels)).tolist(), strict=True)
        for place, (states, values) in enumerate(cells):
            self.cells.append([first + place, first, node.first_target + place // n_terms, *states, *padding, *values])
        own = [first, *axes, *[_NO_VARIABLE] * n_spare, *_strides(sizes), *padding]
        for child in node.children:
            strides = dict(zip(child.bucket.axes, _strides(child.bucket.logs.shape[:-2]), strict=False))
            self.links.append([*own, child.first_target, *(strides.get(axis, 0) for axis in axes), *padding])
        if not node.children:
            self.links.append([*own, -1, *[0] * len(self.axes)])

    def _each(self, template: str) -> list[str]:
        return [template.format(axis) for axis in self.axes]

    def _asking(self, patterns: str) -> str:
        """For each row and link, the row's states along the bucket's axes."""
        names = ["base", *self._each("v{}"), *self._each("stride{}"), "child", *self._each("w{}")]
        columns = ["r._id", "k.*"]
        for axis in self.axes:
            variables = sorted({link[1 + axis] for link in self.links} - {_NO_VARIABLE})
            arms = " ".join(f"WHEN {variable} THEN r.s{variable}" for variable in variables)
            columns.append(f"CASE k.v{axis} {arms} ELSE 0 END AS a{axis}")
        links = self.dialect.values(self.dialect, names, self.links)
        sources = f"{reference(patterns, 'r')} CROSS JOIN ({links}) AS k"
        return f"SELECT {', '.join(columns)}\n      FROM {sources} {self.dialect.fence}"

    def _offered(self) -> str:
        """Each cell twice: under its own number, and under one that stands for its whole bucket."""
        names = ["cell", "base", "target", *self._each("b{}"), *(f"l{label}" for label in self.labels)]
        return (
            "SELECT CASE two.whole WHEN 0 THEN t.cell ELSE -1 - t.base END AS wanted, t.*\n"
            f"      FROM ({self.dialect.values(self.dialect, names, self.cells)}) AS t\n"
            f"      CROSS JOIN (SELECT 0 AS whole UNION ALL SELECT 1) AS two {self.dialect.fence}"
        )

    def _products(self, patterns: str, below: str | None, *, shifted: bool) -> str:
        columns = ["q._id", "c.target"]
        for label in self.labels:
            product = f"MAX(c.l{label})" + (f" + COALESCE(SUM(m.l{label}), 0)" if below else "")
            columns.append(f"{product} AS l{label}")
            if shifted:
                columns.append(f"MAX({product}) OVER (PARTITION BY q._id, c.target) AS top{label}")
        cell = " + ".join(["q.base", *self._each("q.a{0} * q.stride{0}")])
        matches = [f"c.wanted = COALESCE({cell}, -1 - q.base)", *self._each("COALESCE(q.a{0}, c.b{0}) = c.b{0}")]
        lines = [
            f"SELECT {', '.join(columns)}",
            f"FROM ({self._asking(patterns)}) AS q",
            f"JOIN ({self._offered()}) AS c ON {' AND '.join(matches)}",
        ]
        if below:
            target = " + ".join(["q.child", *self._each("c.b{0} * q.w{0}")])
            messages = reference(below, "m")
            lines.append(f"{self.dialect.matching_join} {messages} ON m._id = q._id AND m.target = {target}")
        return "\n    ".join([*lines, "GROUP BY q._id, c.target, c.cell"])

    def messages(self, patterns: str, below: str | None, names: list[str], *, shifted: bool) -> str:
        """``shifted`` takes each sum relative to its largest term, for networks whose products could underflow."""
        ln, greatest = self.dialect.functions.get("ln", "LN"), self.dialect.functions.get("max", "GREATEST")
        template = f"{ln}(SUM(EXP(l{{0}})))"
        if shifted:
            template = f"MAX(top{{0}}) + {ln}(SUM(EXP({greatest}(l{{0}} - top{{0}}, {NEGLIGIBLE:.0f}))))"
        sums = ", ".join(f"{template.format(label)} AS {name}" for label, name in enumerate(names))
        products = self._products(patterns, below, shifted=shifted)
        return f"  SELECT _id, target, {sums}\n  FROM (\n    {products}\n  ) AS products\n  GROUP BY _id, target"
