"""Bar and line charts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from rulewood.explain.pictures.colours import FAINT, MUTED, RULE
from rulewood.explain.pictures.drawing import CENTRE, LEFT, RIGHT, Box, Drawing, Line, Point, grid, stacked, text
from rulewood.explain.pictures.page import legend
from rulewood.runtime.arrays import Floats

_BARS_WIDTH, _BAR_HEIGHT, _MOST_POINTS = 240, 13, 1000


class Bar(NamedTuple):
    name: str
    amount: float
    figure: str
    colour: str


class Series(NamedTuple):
    name: str
    x: Floats
    y: Floats
    colour: str


def bar_chart(bars: Sequence[Bar]) -> Drawing:
    """A negative amount runs to the left, and an infinite one a little past the others."""
    amounts = np.array([bar.amount for bar in bars])
    reach = 1.3 * np.abs(amounts).max(where=np.isfinite(amounts), initial=0) or 1
    amounts = amounts.clip(-reach, reach)
    lengths = amounts * _BARS_WIDTH / (amounts.max(initial=0) - amounts.min(initial=0) or 1)
    zero, rows = -lengths.min(initial=0), []
    for bar, length in zip(bars, lengths, strict=True):
        box = Box(zero + min(0, length), 0, abs(length), _BAR_HEIGHT, bar.colour)
        cell = Drawing(0, _BAR_HEIGHT, [box, Line([(zero, -3), (zero, _BAR_HEIGHT + 3)], RULE)])
        cell.place(text(bar.figure, 9), zero + max(0, length) + 5, _BAR_HEIGHT / 2, LEFT, CENTRE)
        rows.append([text(bar.name, width=230, lines=2, align=RIGHT), cell])
    return grid(rows, (8, 6), [RIGHT, LEFT])[0]


def line_chart(
    series: Sequence[Series], x_name: str, size: Point = (330, 220), *, y_style: str = "g", shares: bool = False
) -> Drawing:
    """Points that are not finite are left out. ``y_style`` is a format, such as ``.0%``.

    With ``shares``, both axes run from 0 to 100%.
    """
    kept = [np.column_stack([line.x, line.y])[np.isfinite(line.y)] for line in series]
    xs, ys = np.concatenate(kept).T
    whole_xs = bool(np.all(xs == np.round(xs)))
    x_ticks, y_ticks = _ticks(xs, integer=whole_xs), _ticks(ys, integer=y_style == ".0%", unit=0.01)
    x_style = ",g"
    if shares:
        x_ticks = y_ticks = np.linspace(0, 1, 5)
        x_style = y_style = ".0%"
    labels = [text(format(tick + 0, y_style), 9, MUTED) for tick in y_ticks]
    left, top, chart = max(label.width for label in labels) + 6, 6, Drawing()

    def spot(x: float, y: float) -> Point:
        across, up = ((at - ticks[0]) / (ticks[-1] - ticks[0]) for at, ticks in ((x, x_ticks), (y, y_ticks)))
        return left + across * size[0], top + (1 - up) * size[1]

    for tick, label in zip(y_ticks, labels, strict=True):
        ends = [spot(x_ticks[0], tick), spot(x_ticks[-1], tick)]
        chart.marks.append(Line(ends, RULE if tick == y_ticks[0] else FAINT))
        chart.place(label, left - 6, ends[0][1], RIGHT, CENTRE)
    for tick in x_ticks:
        chart.place(text(format(tick + 0, x_style), 9, MUTED), spot(tick, 0)[0], top + size[1] + 5, CENTRE)
    chart.place(text(x_name, 9, MUTED), left + size[0] / 2, chart.height + 2, CENTRE)
    for line, points in zip(series, kept, strict=True):
        spots = [spot(*points[at]) for at in np.unique(np.linspace(0, len(points) - 1, _MOST_POINTS).astype(int))]
        dot = Box(spots[0][0] - 3, spots[0][1] - 3, 6, 6, line.colour, radius=3)
        chart.marks.append(Line(spots, line.colour, 1.8) if len(spots) > 1 else dot)
    return stacked([legend([(line.name, line.colour) for line in series], chart.width), chart], 8)


def _ticks(numbers: Floats, *, integer: bool, unit: float = 1) -> Floats:
    """Round numbers that enclose ``numbers``; if ``integer``, multiples of ``unit``."""
    low, high = numbers.min() / unit, numbers.max() / unit
    high = max(high, low + 1) if integer or low == high else high
    return np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10], integer=integer).tick_values(low, high)) * unit
