"""The report's charts."""

import math
from collections.abc import Iterator

import numpy as np

from rulewood.assess.metrics import METRICS
from rulewood.assess.report.curves import calibration, mirrored, precision_recall, roc
from rulewood.assess.report.study import Study
from rulewood.assess.tallies import Ranking
from rulewood.explain.pictures.charts import Series, line_chart
from rulewood.explain.pictures.colours import BLUE, FAINT, INK, MUTED, ORANGE, PALETTE, RULE, class_colours
from rulewood.explain.pictures.drawing import LEFT, RIGHT, Box, Drawing, Line, grid, text
from rulewood.explain.pictures.picture import Picture

_SIDE, _SCALE_WIDTH, _ROW_HEIGHT = 190, 280, 14
_ENDS = np.array([0.0, 1.0])


def curves(study: Study) -> Iterator[Picture]:
    """Each class against the rest: the rarer of two, or the commonest few of many."""
    if not (rankings := _shown(study)):
        return
    assert study.scores is not None
    colours = dict(zip(rankings, PALETTE, strict=False))
    if study.model and study.model.schema.class_names == study.scores.classes:
        colours = dict(enumerate(class_colours(study.model)))
    share = next(ranking.inside.sum() / (ranking.inside + ranking.outside).sum() for ranking in rankings.values())
    chance = [Series("chance", _ENDS, np.full(2, share), RULE)] * (len(rankings) == 1)
    for title, curve, x_name, guides in (
        ("ROC curve", roc, "share of other cases wrongly flagged", [Series("chance", _ENDS, _ENDS, RULE)]),
        ("Precision-recall curve", precision_recall, "share of the class found (recall)", chance),
        ("Calibration curve", calibration, "probability given", [Series("perfect", _ENDS, _ENDS, RULE)]),
    ):
        lines = [Series(study.scores.classes[at], *curve(ranking), colours[at]) for at, ranking in rankings.items()]
        yield Picture(_with_margin(line_chart([*guides, *lines], x_name, (_SIDE, _SIDE), shares=True)), title)


def _shown(study: Study) -> dict[int, Ranking]:
    rankings = {at: ranking for at, ranking in study.rankings.items() if ranking.inside.any() and ranking.outside.any()}
    if rankings and study.scores and len(study.scores.classes) == 2:
        return {0: mirrored(rankings[1])} if rankings[1].inside.sum() > rankings[1].outside.sum() else rankings
    commonest = sorted(rankings, key=lambda at: -rankings[at].inside.sum())[: len(PALETTE)]
    return {at: rankings[at] for at in sorted(commonest)}


def quality_by_size(study: Study) -> Picture:
    """A line for each model, smallest first, with a dot for its score and a bar for the 95% interval."""
    name, baseline = study.metric, list(study.baselines.values())[-1].metrics[study.metric]
    points = sorted(study.sizes, key=lambda point: point.size)
    marks = np.array(
        [[point.scores.metrics[name], *point.scores.intervals.get(name, (math.nan,) * 2)] for point in points]
    )
    marks = np.where(np.isfinite(marks), marks, marks[:, :1])
    low, high = np.nanmin([*marks.ravel(), baseline]), np.nanmax([*marks.ravel(), baseline])

    def across(value: float) -> float:
        return float(np.nan_to_num(6 + (value - low) / ((high - low) or 1) * (_SCALE_WIDTH - 12)))

    rows = [
        [text(title, 9, MUTED) for title in ("model", "size", f"dot: {METRICS[name].title}; bar: 95% interval", "")]
    ]
    lines = [(p.name, p.size_text, p.is_chosen, mark) for p, mark in zip(points, marks, strict=True)]
    for title, size, is_chosen, (value, *ends) in [("baseline", "no columns", False, [baseline] * 3), *lines]:
        colour, middle = ORANGE if is_chosen else BLUE if size != "no columns" else MUTED, _ROW_HEIGHT / 2
        track = Line([(0, middle), (_SCALE_WIDTH, middle)], FAINT)
        interval = Line([(across(end), middle) for end in ends], colour, 2)
        dot = Box(across(value) - 4, middle - 4, 8, 8, colour, radius=4)
        words = [text(cell, 10, INK, bold=is_chosen, width=200) for cell in (title, size, METRICS[name].text(value))]
        rows.append([*words[:2], Drawing(_SCALE_WIDTH, _ROW_HEIGHT, [track, interval, dot]), words[2]])
    return Picture(_with_margin(grid(rows, (14, 6), [LEFT, RIGHT, LEFT, RIGHT])[0]), "Quality against size")


def _with_margin(drawing: Drawing) -> Drawing:
    whole = Drawing(drawing.width + 8, drawing.height + 8)
    whole.place(drawing, 2, 4)
    return whole
