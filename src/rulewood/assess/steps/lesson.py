"""What every worked example starts from, and the ways of writing that they share."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from rulewood.assess.blocks import Block, Heading, Listing, Table
from rulewood.explain.describe import describe
from rulewood.explain.reasons.reasoner import Reasoner
from rulewood.explain.rule_table import rule_table
from rulewood.explain.rule_text import CUT
from rulewood.explain.wording import conjunction_text, level_label, name_text, value_text
from rulewood.models.condition import Condition, merged
from rulewood.models.forest import Forest
from rulewood.models.model import Model
from rulewood.models.ruleset import RuleSet
from rulewood.models.shape import Shape
from rulewood.runtime.arrays import Floats
from rulewood.table.dataset import Dataset
from rulewood.table.schema import level_text
from rulewood.table.scoring import Scoring

MOST_LINES = 30
"""Of one table or listing, unless every step is wanted."""
_LARGEST_DENOMINATOR = 10_000
_LONG_SUBSET = re.compile(r"( in \{(?:[^,{}\n]*, ){12})[^{}\n]*\}")


@dataclass(frozen=True)
class Lesson:
    estimator: Any
    data: Dataset
    model: Model
    row: Scoring | None
    max_steps: int | None

    @property
    def classes(self) -> list[str]:
        return [level_label(name) for name in self.data.schema.class_names]

    @property
    def max_lines(self) -> int | None:
        return None if self.max_steps is None else max(MOST_LINES, self.max_steps)

    def column_name(self, column: int) -> str:
        return name_text(self.data.schema.names[column])

    def where(self, conditions: Iterable[Condition]) -> str:
        return self.shortened(conjunction_text(merged(conditions), self.data.schema)) or "all rows"

    def shortened(self, text: str) -> str:
        """With only the first levels of each long subset."""
        return text if self.max_steps is None else _LONG_SUBSET.sub(r"\1...}", text)

    def class_counts(self, totals: Floats) -> str:
        return ", ".join(f"{count_text(n)} {name}" for name, n in zip(self.classes, totals, strict=True) if n)

    def cut_short(self, n_shown: int, n_steps: int | None, unit: str) -> Iterator[str]:
        """Say so, if steps were left out. ``n_steps`` is None where the rest were not counted."""
        if n_steps is None or n_shown < n_steps:
            of = "the" if n_steps is None else f"{n_steps:,}"
            yield f"Shown: the first {n_shown:,} of {of} {unit}. For more, raise max_steps (--max-steps)."

    def table(self, head: Sequence[str], rows: Sequence[Sequence[str]], unit: str, **style: Any) -> Iterator[Block]:
        shown = rows[: self.max_lines]
        yield Table(head, shown, **style)
        yield from self.cut_short(len(shown), len(rows), unit)

    def listing(self, shape: Shape) -> Listing:
        """A member, without the heading and the footnotes of a whole model."""
        text = self.shortened(describe(replace(self.model, shape=shape, costs=None, record={}), self.max_lines))
        parts = text.split("\n\n")
        if not (isinstance(shape, RuleSet) or (isinstance(shape, Forest) and shape.is_single_tree)):
            return Listing(text)
        return Listing("\n".join([parts[1], *(line for line in text.splitlines() if line.startswith(CUT))]))

    @property
    def values(self) -> Floats:
        """The row to classify, encoded; by default the table's first."""
        return self.data.values[:, :1].copy() if self.row is None else self.row.values

    def introduce_row(self) -> Iterator[str]:
        values = self.values
        used, columns = self.model.shape.used_columns().tolist(), self.data.schema.columns
        cells = [f"{self.column_name(place)} = {value_text(values[place, 0], columns[place])}" for place in used]
        shown = cells[: self.max_lines]
        yield f"X = ({', '.join(shown + ['...'] * (len(shown) < len(cells)))})"
        if len(used) < len(columns):
            yield "The model reads no other column."
        if self.row is None:
            yield "This is the table's first row. To choose another, give row (--row COL=VALUE)."

    def result(self) -> Iterator[Block]:
        """The finished tree or rules, and what they make of the row."""
        yield Heading("Result")
        yield Listing(self.shortened(describe(self.model, self.max_lines)))
        if self.max_steps is None or self.model.shape.size()[0] <= 100 * self.max_steps:
            yield from self._rules()
        if self.row is not None:
            yield Heading("Classifying the row")
            yield Reasoner(self.model)(self.row, self.model.outputs(self.row.values))[0]
            yield from self.answer(self.row.values)

    def answer(self, values: Floats) -> Iterator[Block]:
        outputs = self.model.outputs(values)
        choice = int(self.model.decide(outputs)[0])
        rows = [[name, exact(share)] for name, share in zip(self.classes, outputs[0], strict=True)]
        yield Table(["class", "probability"], rows, marked=choice)
        yield self.verdict(choice)

    def verdict(self, choice: int) -> str:
        why = "" if self.model.costs is None else ", which has the least expected cost"
        return f"The prediction is {self.classes[choice]}{why}."

    def _rules(self) -> Iterator[Block]:
        rules, total = rule_table(self.model), self.model.totals.sum()
        rows = [
            [self.shortened(text), level_label(level_text(label)), over(n, total), over(accuracy * n, n) if n else "-"]
            for text, label, n, accuracy in zip(*map(rules.get, ("rule", "class", "rows", "accuracy")), strict=True)
        ]
        yield from self.table(["rule", "class", "coverage", "accuracy"], rows, "rules", left=(0, 1))


def figure(value: float) -> str:
    if not math.isfinite(value):
        return "-"
    return f"{value:.3e}" if 1e-300 < abs(value) < 1e-5 else f"{value + 0:.6f}"


def count_text(weight: float) -> str:
    return f"{weight:.3f}".rstrip("0").rstrip(".") if weight >= 0.1 or weight < 1e-12 else f"{weight:.3g}"


def over(part: float, whole: float) -> str:
    """Counts as they stand: 6/9, not 2/3."""
    return f"{count_text(part)}/{count_text(whole)}"


def exact(value: float) -> str:
    """A figure, after the simple fraction that it equals if there is one."""
    fraction = Fraction(value).limit_denominator(_LARGEST_DENOMINATOR)
    if abs(fraction - value) > 1e-14:
        return figure(value)
    return str(fraction) if fraction.denominator == 1 else f"{fraction} = {figure(value)}"
