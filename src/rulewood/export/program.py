"""Scoring as arithmetic on one row: the form from which SQL and PMML are written.

A test of a missing value is false unless its condition says ``or_missing``. Nothing negates a test, so SQL's and PMML's
third truth value, unknown, acts as false.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from rulewood.export.outlines import NESTED, OTHERWISE, Outline
from rulewood.models.condition import Condition
from rulewood.models.network import Network
from rulewood.table.schema import Label

NEVER = -1e300
"""The logarithm of zero, for engines that have no infinity. Millions can be added without overflow."""
NEGLIGIBLE = -200.0
"""The exponential of less than this is taken as zero: PostgreSQL treats underflow as an error."""


class Ref(NamedTuple):
    """An earlier definition."""

    name: str


class Cell(NamedTuple):
    """The encoded value of an ordered column."""

    column: int


class Constant(NamedTuple):
    """A class or a text in the result."""

    value: Label


class Operation(NamedTuple):
    name: Literal["sum", "product", "minus", "divide", "max", "min", "exp", "ln", "abs", "join"]
    operands: Sequence["Expression"]


class Choice(NamedTuple):
    """The value of the first arm whose test holds."""

    arms: Sequence[tuple["Test", "Expression"]]
    otherwise: "Expression"


class Lookup(NamedTuple):
    """``values[key - 1]``."""

    key: Ref
    values: Sequence[float | Constant]

    def sparse(self) -> tuple[list[tuple[int, "Expression"]], "Expression"]:
        """The keys and values of all but the commonest value, and that value."""
        commonest = Counter(self.values).most_common(1)[0][0]
        return [(key, value) for key, value in enumerate(self.values, 1) if value != commonest], commonest


class AtLeast(NamedTuple):
    left: "Expression"
    right: "Expression"


class Both(NamedTuple):
    tests: Sequence["Test"]


class Either(NamedTuple):
    tests: Sequence["Test"]


Test: TypeAlias = Condition | AtLeast | Both | Either
Expression: TypeAlias = float | int | Ref | Cell | Constant | Operation | Choice | Outline | Lookup | None
"""An int numbers a leaf or a class, and None is no value at all."""


class Inference(NamedTuple):
    """A network whose log joint probabilities take more than arithmetic: they define ``names``, one for each class."""

    network: Network
    names: list[str]


@dataclass
class Program:
    max_nesting: int
    """The most choices inside one another. Deeper parts become definitions."""
    max_width: int = 1_000
    """About the most definitions in use at once. Past it, sums are cut into subtotals."""
    definitions: list[tuple[str, Expression] | Inference] = field(default_factory=list)
    results: dict[str, Expression] = field(default_factory=dict)
    breaks: set[int] = field(default_factory=set)
    """The definitions before which a subtotal has just made most earlier ones needless."""
    outcome: Ref | None = None
    """If each row ends at one leaf or rule, its number."""
    _uses: Counter[str] = field(default_factory=Counter)

    @property
    def n_names(self) -> int:
        return self._uses.total()

    def name(self, stem: str) -> str:
        self._uses[stem] += 1
        return f"_{stem}_{self._uses[stem]}"

    def define(self, stem: str, expression: Expression) -> Ref:
        if isinstance(expression, Ref):
            return expression
        self.definitions.append((name := self.name(stem), expression))
        return Ref(name)


def as_choice(outline: Outline) -> Choice:
    """The same tree, for writers that lay it out arm by arm."""
    pending: list[tuple[Test | None, list[tuple[Test, Expression]]]] = [(None, [])]
    for test, place in zip(outline.test.tolist(), outline.value.tolist(), strict=True):
        if place == NESTED:
            pending.append((outline.tests[test], []))
        elif test != OTHERWISE:
            pending[-1][1].append((outline.tests[test], outline.values[place]))
        else:
            entry, arms = pending.pop()
            choice = Choice(arms, outline.values[place])
            if entry is not None:
                pending[-1][1].append((entry, choice))
    return choice


def total(terms: Iterable[Expression]) -> Expression:
    kept = [term for term in terms if not is_zero(term)]
    return combined("sum", kept) if kept else 0.0


def times(factor: float, expression: Expression) -> Expression:
    if factor == 0 or isinstance(expression, float):
        return factor * expression if isinstance(expression, float) else 0.0
    return expression if factor == 1 else Operation("product", (factor, expression))


def combined(name: Literal["sum", "max", "min", "join"], operands: Sequence[Expression]) -> Expression:
    return operands[0] if len(operands) == 1 else Operation(name, operands)


def minus(left: Expression, right: Expression) -> Expression:
    return Operation("minus", (left, right))


def exp(power: Expression) -> Expression:
    return Choice([(AtLeast(NEGLIGIBLE, power), 0.0)], Operation("exp", (power,)))


def is_zero(expression: Expression) -> bool:
    return isinstance(expression, float) and expression == 0
