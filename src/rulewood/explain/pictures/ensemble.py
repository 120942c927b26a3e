"""Models that are too large to draw: which columns matter, the error by round, and the evidence in one row."""

import numpy as np

from rulewood.explain.pictures.charts import Bar, Series, bar_chart, line_chart
from rulewood.explain.pictures.colours import BLUE, GREEN, ORANGE, OTHERS, RED
from rulewood.explain.pictures.drawing import LEFT, Drawing, beside, stacked, text
from rulewood.explain.pictures.page import page, title_of
from rulewood.explain.pictures.picture import Picture
from rulewood.explain.reasons.evidence import EvidenceReasons
from rulewood.explain.reasons.sentences import Rows, cost_notes, outcome_texts, percent_text
from rulewood.explain.wording import counted
from rulewood.models.committee import Committee
from rulewood.models.forest import Forest
from rulewood.models.model import Model

_CURVES = {
    "errors": ("each member, on its weighted rows", GREEN),
    "training_errors": ("training rows", BLUE),
    "training_losses": ("training rows", BLUE),
    "oob_errors": ("out-of-bag rows", ORANGE),
    "validation_losses": ("held-out rows", ORANGE),
}


def ensemble_picture(model: Model, shape: Forest | Committee, max_columns: int) -> Picture:
    panels = [_importances(model, max_columns), _errors(model)]
    n_members, unit = (shape.n_trees, "tree") if isinstance(shape, Forest) else (len(shape.members), "member")
    size, size_unit = shape.size()
    sizes = f"{counted(n_members, unit)}, {size:,} {size_unit}, {counted(model.totals.sum(), 'training row')}"
    notes = [] if panels[1].marks else ["Train with oob_score=True to see the error as members are added."]
    if "errors" in model.record:
        notes.append("Each round stresses the rows that earlier ones got wrong, so a member's own error tends to rise.")
    return page(beside(panels, 36, LEFT), title_of(model), sizes, notes=notes)


def _importances(model: Model, max_columns: int) -> Drawing:
    shares = np.nan_to_num(model.record.get("importances", np.zeros(0)))
    ranked = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > 0)]
    if not ranked.size:
        return text("No column made a difference in training.")
    bars = [Bar(model.schema.names[at], shares[at], f"{shares[at]:.1%}", BLUE) for at in ranked[:max_columns]]
    if (rest := ranked[max_columns:]).size:
        bars.append(Bar(counted(len(rest), "other column"), 0, f"{shares[rest].sum():.1%} in all", OTHERS))
    return stacked([text("Share of the gain in training", 11, bold=True), bar_chart(bars)], 8)


def _errors(model: Model) -> Drawing:
    curves = {key: model.record[key].ravel() for key in _CURVES if np.isfinite(model.record.get(key, [])).any()}
    if not curves:
        return Drawing()
    series = [Series(_CURVES[key][0], np.arange(1.0, len(y) + 1), y, _CURVES[key][1]) for key, y in curves.items()]
    is_loss = any(key.endswith("losses") for key in curves)
    is_rate = not (is_loss or model.schema.is_regression)
    measure = "Error rate" if is_rate else "Error" if model.schema.is_regression else "Log loss"
    unit = "member" if "oob_errors" in curves else "round"
    chart = line_chart(series, f"{unit}s", y_style=".0%" if is_rate else "g")
    return stacked([text(f"{measure} by {unit}", 11, bold=True), chart], 8)


def evidence_picture(model: Model, row: Rows, max_columns: int) -> Picture:
    """The terms that a reason quotes."""
    reasons = EvidenceReasons(model, None)
    (terms,), (scale,) = reasons.evidence(row, None)
    cells, ranked = reasons.as_read(row.values)[:, 0], np.argsort(-np.abs(terms), kind="stable")
    ranked, bars = ranked[: np.count_nonzero(terms)], []
    for column in ranked[:max_columns].tolist():
        name, term = reasons.statement(column, float(cells[column]), row.gaps[column, 0]), terms[column]
        bars.append(Bar(name, term, reasons.figure(term), BLUE if term > 0 else RED))
    if (rest := ranked[max_columns:]).size:
        total = sum(terms[rest].tolist())
        bars.append(Bar(counted(len(rest), "other column"), float(np.nan_to_num(total)), reasons.figure(total), OTHERS))
    outcome = outcome_texts(model, row.outputs)[0]
    subtitle, key = f"This row gets {outcome}.", [("up", BLUE), ("down", RED)]
    if not model.schema.is_regression:
        share = percent_text(row.outputs[0, model.decide(row.outputs)[0]])
        subtitle = f"This row gets {outcome}, which is {share} likely.{''.join(cost_notes(model, row.outputs))}"
        key = [(f"for {outcome}", BLUE), ("against", RED)]
    body = bar_chart(bars) if bars else text("No column moves this row from the start.")
    return page(body, title_of(model), subtitle, key, [scale])
