"""Reasons for Bayes models and ensembles: the columns with the largest terms for the prediction, and against it."""

from typing import NamedTuple

import numpy as np

from rulewood.explain.reasons.sentences import KNOWN, Rows, Texts, cell_text, gap_notes, once_each
from rulewood.explain.terms.shapes import additive_form
from rulewood.explain.wording import condition_text, level_label
from rulewood.models.committee import Committee
from rulewood.models.forest import Forest
from rulewood.models.model import Model
from rulewood.models.network import Network
from rulewood.models.shape import Shape
from rulewood.runtime.arrays import Floats, Longs

_MOST_FOR, _MOST_AGAINST = 3, 2
_MOST_LEAVES_FOR_SHAPLEY = 100_000
"""Shapley values visit every leaf for every row: at this size, some milliseconds a row."""


class Evidence(NamedTuple):
    terms: Floats
    """Shape (n_rows, n_columns): what each column adds for the row's prediction."""
    scales: Texts
    """For each row, a sentence that says what the terms measure."""


class EvidenceReasons:
    def __init__(self, model: Model, approximate: bool | None) -> None:
        self.model, shape = model, model.shape
        most_leaves = _MOST_LEAVES_FOR_SHAPLEY if approximate is None else 0 if approximate else np.inf
        self.approximate = _n_leaves(shape) > most_leaves
        self.additive = additive_form(shape, approximate=self.approximate)
        variables = shape.variables if isinstance(shape, Network) else ()
        self.binned = {variable.column: variable for variable in variables if len(variable.edges)}

    def __call__(self, rows: Rows, n_jobs: int | None) -> Texts:
        terms, scales = self.evidence(rows, n_jobs)
        cells = self.as_read(rows.values)
        if self.model.schema.is_regression:
            texts = self._leading(terms, 1, _MOST_FOR, " with a rise from ", cells, rows)
            leads = np.where(texts == "", " with a fall from ", ", and a fall from ").astype(object)
            texts += self._leading(terms, -1, _MOST_FOR, leads, cells, rows)
        else:
            texts = self._leading(terms, 1, _MOST_FOR, " because ", cells, rows)
            texts[texts == ""] = " from the start"
            texts += self._leading(terms, -1, _MOST_AGAINST, ", although ", cells, rows)
        return texts + ". " + scales + gap_notes(self.model.schema, rows.gaps)

    def evidence(self, rows: Rows, n_jobs: int | None) -> Evidence:
        terms, base, each = self.additive.terms(rows.values, n_jobs), self.additive.base, np.arange(len(rows.outputs))
        names = [level_label(name) for name in self.model.schema.class_names]
        figures = "Figures are approximate and" if self.approximate else "Figures"
        if not names:
            terms = np.where(np.abs(terms[:, :, 0]) > 1e-12 * abs(base[0]), terms[:, :, 0], 0)
            return Evidence(terms, np.full(len(each), f"{figures} add to a start of {base[0]:.6g}.", dtype=object))
        choices = self.model.decide(rows.outputs)
        if not self.additive.is_log or len(names) == 1:
            start = np.ones(1) if self.additive.is_log else base
            scale = once_each(lambda at: f"{figures} add to its probability, which starts at {start[at]:.3f}.", choices)
            return Evidence(terms[each, :, choices].round(3), scale)
        rivals = np.where(np.arange(len(names)) == choices[:, None], -1, rows.outputs).argmax(axis=1)

        def log_odds(choice: int, rival: int) -> str:
            start = round(float(base[choice]) - float(base[rival]), 2) + 0
            return f"{figures} add to its log odds against {names[rival]}, which start at {start:.2f}."

        with np.errstate(invalid="ignore"):
            leads = terms[each, :, choices] - terms[each, :, rivals]
        return Evidence(np.where(np.isnan(leads), 0, leads).round(2), once_each(log_odds, choices, rivals))

    def as_read(self, values: Floats) -> Floats:
        """The values, with its bin in place of each that the model bins."""
        cells = values.copy() if self.binned else values
        for column, variable in self.binned.items():
            cells[column] = np.searchsorted(variable.edges, values[column])
        return cells

    def statement(self, column: int, cell: float, gap: int) -> str:
        """What the model knows of a cell from ``as_read``."""
        if gap == KNOWN and column in self.binned:
            return condition_text(self.binned[column].condition(int(cell)), self.model.schema)
        return cell_text(self.model.schema.columns[column], cell, gap)

    def figure(self, term: float) -> str:
        if self.model.schema.is_regression:
            return f"{float(f'{term:.3g}'):+g}"
        return f"{term:+.2f}" if self.additive.is_log else f"{term:+.3f}"

    def _leading(self, terms: Floats, sign: int, most: int, lead: str | Texts, cells: Floats, rows: Rows) -> Texts:
        """The columns with the largest terms of one sign."""
        left, each = terms * sign, np.arange(len(terms))
        texts = np.full(len(each), "", dtype=object)
        for place in range(most):
            columns: Longs = left.argmax(axis=1)
            found = each[left[each, columns] > 0]
            left[each, columns] = 0
            columns = columns[found]
            joint = ", " if place else lead if isinstance(lead, str) else lead[found]
            statements = once_each(self.statement, columns, cells[columns, found], rows.gaps[columns, found])
            texts[found] += (
                joint + statements + once_each(lambda term: f" ({self.figure(term)})", terms[found, columns])
            )
        return texts


def _n_leaves(shape: Shape) -> int:
    if isinstance(shape, Committee):
        return sum(map(_n_leaves, shape.members))
    return shape.n_leaves if isinstance(shape, Forest) else 0
