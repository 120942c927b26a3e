"""A rule set: a line for each rule, with a bar of the training rows that it covers."""

import numpy as np

from rulewood.explain.pictures.colours import FAINT, INK, MUTED, RULE, class_colours, tint
from rulewood.explain.pictures.drawing import LEFT, RIGHT, Box, Drawing, Line, bar, beside, boxed, grid, stacked, text
from rulewood.explain.pictures.labels import condition_label
from rulewood.explain.pictures.page import class_key, page, title_of
from rulewood.explain.pictures.picture import Picture
from rulewood.explain.reasons.sentences import percent_text
from rulewood.explain.rule_text import CUT, DEFAULT_TEXT, FIRST_MATCH, VOTING
from rulewood.explain.wording import amount_text, counted
from rulewood.models.model import Model
from rulewood.models.ruleset import Rule, RuleSet
from rulewood.runtime.arrays import Floats
from rulewood.table.schema import Schema

_CONDITIONS_WIDTH, _LONGEST_BAR, _MOST_CONDITIONS = 420, 170, 16


def rules_picture(model: Model, shape: RuleSet, max_rules: int, row: Floats | None, reason: str | None) -> Picture:
    fired = np.zeros(shape.n_rules, dtype=np.bool_) if row is None else shape.fired(row)[:, 0]
    covered = shape.counts.sum(axis=1)
    ranked = np.lexsort((-covered, ~fired, np.arange(shape.n_rules) < shape.n_rules - 1))
    shown = np.sort(ranked[: max(max_rules, 1 + fired[:-1].any())]).tolist()
    headings = ["", "If", "Then", *(["Training rows covered", "Right"] if covered.any() else [])]
    rows = [[text(heading, 9, MUTED) for heading in headings]]
    colours, choices = class_colours(model), model.decide(shape.probabilities)
    for rule in shown:
        counts, choice = shape.counts[rule], choices[rule]
        name = text(model.schema.class_names[choice], bold=True, width=170, lines=2)
        cells = [text(str(rule + 1), 9, MUTED), _conditions(shape.rules[rule], model.schema, shape.n_rules)]
        cells.append(boxed(name, (7, 2.5), tint(colours[choice], 0.16), colours[choice]))
        if covered.any():
            order = np.argsort(np.arange(len(counts)) != choice, kind="stable")  # Its own class comes first.
            lengths = bar(counts[order] * _LONGEST_BAR / covered.max(), [colours[label] for label in order], 12)
            cells.append(beside([lengths, text(amount_text(covered[rule]), 9)], 5))
            cells.append(text(percent_text(counts[choice] / covered[rule]) if covered[rule] else "", 9))
        rows.append(cells)
    table, tops = grid(rows, (16, 10), [RIGHT, LEFT, LEFT, LEFT, RIGHT][: len(headings)])
    body = Drawing(width := table.width + 16)
    body.marks += [Line([(0, top), (width, top)], FAINT if place else RULE) for place, top in enumerate(tops[1:])]
    for place in np.flatnonzero(fired[shown]) + 1:
        body.marks.append(Box(0, tops[place], width, tops[place + 1] - tops[place], FAINT, INK, 1.5, 4))
    body.place(table, 8, 0)
    notes = [FIRST_MATCH if shape.votes is None else VOTING]
    if n_hidden := shape.n_rules - len(shown):
        notes.append(f"{CUT} {n_hidden:,} of {shape.n_rules:,} rules, those that cover the fewest rows, are not shown.")
    sizes = f"{counted(shape.n_rules, 'rule')}, {counted(shape.n_conditions, 'condition')}"
    return page(body, title_of(model), reason or sizes, class_key(model), notes)


def _conditions(rule: Rule, schema: Schema, n_rules: int) -> Drawing:
    """Lines break between conditions."""
    if not rule:
        return text(DEFAULT_TEXT if n_rules > 1 else "always", 10, MUTED)
    labels = [condition_label(condition, schema) for condition in rule[:_MOST_CONDITIONS]]
    labels += [f"{len(rule) - len(labels):,} more"] * (len(rule) > len(labels))
    lines: list[list[Drawing]] = [[]]
    for place, label in enumerate(labels):
        label = f"({label})" if len(rule) > 1 and label.endswith(" or missing") else label
        part = text(label, width=_CONDITIONS_WIDTH - 30, lines=3)
        part = beside([text("AND", 8, MUTED, bold=True), part], 6) if place else part
        if sum(earlier.width + 6 for earlier in lines[-1]) + part.width > _CONDITIONS_WIDTH:
            lines.append([])
        lines[-1].append(part)
    return stacked([beside(line, 6) for line in lines], 2)
