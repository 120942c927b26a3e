"""Summing missing values out of a network, as joins and sums.

Sums at the same distance from the end of the plan share one query, so the text is as long as the network's tables and
has as many steps as the plan is deep. A row is repeated for each part of each sum, and for each state of the sum's
variables that it lacks. Each copy then finds its cell, among the tables and the earlier sums, by one equality of whole
numbers: with a key of two columns, MariaDB indexes only the first.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from rulewood.export.lowering import by_state
from rulewood.export.program import NEGLIGIBLE, Inference
from rulewood.export.sql.dialects import Dialect
from rulewood.export.sql.expressions import MOST_ARMS, Writer
from rulewood.export.sql.plans import Factor, Sum, levels_of
from rulewood.export.sql.queries import reference
from rulewood.models.network import Member

_LEAST_LOG = -700.0  # Its exponential is still a normal double.
_NO_VARIABLE = -1


def network_steps(inference: Inference, name: str, rows: str, writer: Writer) -> Iterator[tuple[str, str]]:
    """Named queries. The last, ``name``, has the log joint probabilities of each ``_pattern`` (its ``_id``)."""
    network, patterns = inference.network, f"{name}_states"
    states = ["_pattern AS _id"]
    for position, variable in enumerate(network.variables):  # A missing state is minus the number of states.
        if len(variable.edges):
            text = writer.text(by_state(variable, range(variable.n_states), -variable.n_states))
        else:
            text = f"COALESCE({writer.aliases[variable.column]}, {-variable.n_states})"
        states.append(f"{text} AS s{position}")
    yield patterns, "  SELECT DISTINCT\n    " + ",\n    ".join(states) + f"\n  FROM {reference(rows)}"
    shifted, below = min(map(_least_log, network.members)) < _LEAST_LOG, None
    for depth, sums in reversed(list(enumerate(levels_of(network)))):
        level = _Level(f"{name}_{depth}" if depth else name, sums, below, network.variables.n_states.tolist())
        names = [f"l{label}" for label in range(len(network.prior))] if depth else inference.names
        yield level.name, _Query(level, writer.dialect, len(names)).sums(patterns, names, shifted=shifted)
        below = level


def _least_log(member: Member) -> float:
    return math.log(member.weight or 1e-308) + sum(table.log_probabilities.min() for table in member.tables)


class _Level:
    """The sums of one query, as numbers. Their results are its targets, and the members share one."""

    def __init__(self, name: str, sums: list[Sum], below: "_Level | None", n_states: list[int]) -> None:
        self.name, self.below, self.n_states = name, below, n_states
        self.n_axes = max(len(whole.scope) + (whole.variable is not None) for whole in sums)
        self.first_target: dict[Sum, int] = {}
        self.n_targets = 0
        self.cells: list[list[int | float]] = []
        """Those of the factors, each after its number."""
        self.links: list[dict[str, int]] = []
        """One for each part of each sum."""
        self._first_cell: dict[bytes, int] = {}
        for position, whole in enumerate(sums):
            self.first_target[whole] = self.n_targets
            self.links += (self._link(whole, part, position) for part in whole.parts)
            self.n_targets += 0 if whole.variable is None else math.prod(n_states[other] for other in whole.scope)

    def _link(self, whole: Sum, part: Factor | Sum, position: int) -> dict[str, int]:
        """The variable to sum over is axis 0. ``u`` are the axes' strides among the targets, and ``w`` in the part."""
        link = {"target": self.first_target[whole], "term": position}
        if isinstance(part, Sum):
            assert self.below is not None
            link |= {"base": self.below.first_target[part], "by_row": 1, "own": _NO_VARIABLE}
            strides = self._strides(part.scope)
        else:
            link |= {"base": self._place(part), "by_row": 0, "own": _NO_VARIABLE if part.own is None else part.own}
            strides = self._strides(part.variables, 1 if part.own is None else self.n_states[part.own] + 1)
        axes, among_targets = (
            [] if whole.variable is None else [whole.variable, *whole.scope],
            self._strides(whole.scope),
        )
        for axis, variable in enumerate(axes + [_NO_VARIABLE] * (self.n_axes - len(axes))):
            link |= {
                f"v{axis}": variable,
                f"u{axis}": among_targets.get(variable, 0),
                f"w{axis}": strides.get(variable, 0),
            }
        return link

    def _strides(self, variables: Sequence[int], stride: int = 1) -> dict[int, int]:
        strides = {}
        for variable in reversed(variables):
            strides[variable], stride = stride, stride * self.n_states[variable]
        return strides

    def _place(self, factor: Factor) -> int:
        """Members that have the same table share its cells."""
        if (key := factor.logs.tobytes()) not in self._first_cell:
            self._first_cell[key] = len(self.cells)
            rows = factor.logs.reshape(-1, factor.logs.shape[-1]).tolist()
            self.cells += ([number, *logs] for number, logs in enumerate(rows, len(self.cells)))
        return self._first_cell[key]

    def variables(self, field: str) -> list[int]:
        return sorted({link[field] for link in self.links} - {_NO_VARIABLE})


class _Query:
    def __init__(self, level: _Level, dialect: Dialect, n_classes: int) -> None:
        self.level, self.dialect, self.logs = level, dialect, [f"l{label}" for label in range(n_classes)]
        self.span = max(len(level.cells), level.below.n_targets if level.below else 0)
        """The keys for one row's earlier sums start at its ``_id`` times this, which is past the factors' keys."""

    def _copies(self, patterns: str) -> str:
        """For each row and link: the key of its cell, the target that it adds to, and the term of that sum."""
        level, dialect = self.level, self.dialect
        base = f"k.base + k.by_row * r._id * {self.span} + ABS({_state('k.own', level.variables('own'))}) AS base"
        columns = ["r._id", "k.target", "k.term", base]
        key, target, term, joins = ["q.base"], ["q.target"], "q.term", []
        for axis in range(level.n_axes):
            variables = level.variables(f"v{axis}")
            columns += [f"k.u{axis}", f"k.w{axis}", f"{_state(f'k.v{axis}', variables)} AS a{axis}"]
            sizes = sorted({level.n_states[variable] for variable in variables})
            states = dialect.values(dialect, ["gap", "state"], [(-size, at) for size in sizes for at in range(size)])
            joins.append(f"\n      LEFT JOIN ({states} {dialect.fence}) AS g{axis} ON g{axis}.gap = q.a{axis}")
            state = f"COALESCE(g{axis}.state, q.a{axis})"
            key.append(f"{state} * q.w{axis}")
            target, term = ([*target, f"{state} * q.u{axis}"], term) if axis else (target, state)
        links = dialect.values(dialect, list(level.links[0]), [list(link.values()) for link in level.links])
        return (
            f"SELECT q._id, {' + '.join(key)} AS cell, {' + '.join(target)} AS target, {term} AS term\n"
            f"      FROM (SELECT {', '.join(columns)}\n"
            f"      FROM {reference(patterns, 'r')} CROSS JOIN ({links}) AS k {dialect.fence}) AS q"
            f"{''.join(joins)} {dialect.fence}"
        )

    def _cells(self) -> str:
        level, dialect = self.level, self.dialect
        sources = [dialect.values(dialect, ["cell", *self.logs], level.cells)] if level.cells else []
        if level.below:
            cell = f"_id * {self.span} + target AS cell"
            sources.append(f"SELECT {cell}, {', '.join(self.logs)} FROM {reference(level.below.name)}")
        return "\n      UNION ALL ".join(sources) + f" {dialect.fence}"

    def _products(self, patterns: str, *, shifted: bool) -> str:
        columns = ["q._id", "q.target", *(f"SUM(c.{log}) AS {log}" for log in self.logs)]
        if shifted:
            columns += [f"MAX(SUM(c.{log})) OVER (PARTITION BY q._id, q.target) AS top_{log}" for log in self.logs]
        lines = [
            f"SELECT {', '.join(columns)}",
            f"FROM ({self._copies(patterns)}) AS q",
            f"{self.dialect.matching_join} ({self._cells()}) AS c ON c.cell = q.cell",
            "GROUP BY q._id, q.target, q.term" + " HAVING COUNT(q._id) > 0" * ("FULL" in self.dialect.matching_join),
        ]
        return "\n    ".join(lines)

    def sums(self, patterns: str, names: list[str], *, shifted: bool) -> str:
        """``shifted`` takes each sum relative to its largest term, for networks whose products could underflow."""
        ln, greatest = self.dialect.functions.get("ln", "LN"), self.dialect.functions.get("max", "GREATEST")
        template = f"{ln}(SUM(EXP({{0}})))"
        if shifted:
            template = f"MAX(top_{{0}}) + {ln}(SUM(EXP({greatest}({{0}} - top_{{0}}, {NEGLIGIBLE:.0f}))))"
        sums = ", ".join(f"{template.format(log)} AS {name}" for log, name in zip(self.logs, names, strict=True))
        products = self._products(patterns, shifted=shifted)
        return f"  SELECT _id, target, {sums}\n  FROM (\n    {products}\n  ) AS products\n  GROUP BY _id, target"


def _state(field: str, variables: list[int]) -> str:
    """The row's state of the variable that a link names. Engines try the arms one by one, so many go in stretches."""
    if len(variables) <= MOST_ARMS:
        arms = " ".join(f"WHEN {variable} THEN r.s{variable}" for variable in variables)
        return f"CASE {field} {arms} ELSE 0 END" if variables else "0"
    cuts = [len(variables) * part // 8 for part in range(9)]
    arms = " ".join(
        f"WHEN {field} <= {variables[b - 1]} THEN {_state(field, variables[a:b])}" for a, b in pairwise(cuts)
    )
    return f"CASE {arms} END"
