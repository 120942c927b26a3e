"""Drawings: boxes, lines and labels, in points from the top left corner, and ways to put drawings together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from rulewood.explain.pictures.colours import INK
from rulewood.explain.pictures.fonts import printable, text_width, wrapped

Point: TypeAlias = tuple[float, float]
LEFT, CENTRE, RIGHT = 0.0, 0.5, 1.0
Direction: TypeAlias = Literal["down", "right"]
_LINE_HEIGHT = 1.3


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    fill: str
    stroke: str | None = None
    stroke_width: float = 1.0
    radius: float = 0.0


class Line(NamedTuple):
    points: Sequence[Point]
    colour: str
    width: float = 1.0
    """0 fills the outline instead."""
    is_curve: bool = False
    """Whether the points after the first are those of cubic Bézier curves, three for each."""


class Label(NamedTuple):
    x: float
    y: float
    """The baseline."""
    text: str
    size: float
    colour: str
    bold: bool
    align: float
    in_full: str | None
    """The whole text, where this is cut short."""


Mark: TypeAlias = Box | Line | Label


@dataclass
class Drawing:
    width: float = 0.0
    height: float = 0.0
    marks: list[Mark] = field(default_factory=list)

    def place(self, other: "Drawing", x: float, y: float, across: float = LEFT, down: float = 0.0) -> None:
        """Draw ``other`` on top, so that the point ``across`` and ``down`` it, as shares, is at (x, y)."""
        x, y = x - across * other.width, y - down * other.height
        for mark in other.marks:
            if isinstance(mark, Line):
                self.marks.append(mark._replace(points=[(at[0] + x, at[1] + y) for at in mark.points]))
            else:
                self.marks.append(mark._replace(x=mark.x + x, y=mark.y + y))
        self.width, self.height = max(self.width, x + other.width), max(self.height, y + other.height)

    def extent(self, direction: Direction) -> Point:
        """Its size across a direction, and along it."""
        return turned((self.width, self.height), direction)


def turned(point: Point, direction: Direction) -> Point:
    """From a position across and along a direction to x and y, or back."""
    return point if direction == "down" else (point[1], point[0])


def text(
    words: str,
    size: float = 10,
    colour: str = INK,
    *,
    bold: bool = False,
    width: float = 400,
    lines: int = 1,
    align: float = LEFT,
) -> Drawing:
    """Text wrapped to ``width``, on at most so many ``lines``."""
    shown = wrapped(words, width, size, bold, lines)
    in_full = printable(words[:2000]) if shown[-1].endswith("…") else None
    width = max(text_width(line, size, bold) for line in shown)
    labels: list[Mark] = [
        Label(align * width, (number * _LINE_HEIGHT + 1) * size, line, size, colour, bold, align, in_full)
        for number, line in enumerate(shown)
        if line
    ]
    return Drawing(width, len(shown) * _LINE_HEIGHT * size, labels)


def stacked(parts: Iterable[Drawing], gap: float, align: float = LEFT, direction: Direction = "down") -> Drawing:
    parts = [part for part in parts if part.width or part.height]
    whole, along = Drawing(), 0.0
    breadth = max((part.extent(direction)[0] for part in parts), default=0)
    for part in parts:
        whole.place(part, *turned((align * breadth, along), direction), *turned((align, 0), direction))
        along += part.extent(direction)[1] + gap
    return whole


def beside(parts: Iterable[Drawing], gap: float, align: float = CENTRE) -> Drawing:
    return stacked(parts, gap, align, "right")


def grid(rows: Sequence[Sequence[Drawing]], gaps: Point, aligns: Sequence[float]) -> tuple[Drawing, list[float]]:
    """A table, and where each of its rows starts and the last one ends."""
    widths = [max(cell.width for cell in column) for column in zip(*rows, strict=True)]
    table, tops = Drawing(), [0.0]
    for row in rows:
        x, height = 0.0, max(cell.height for cell in row) + gaps[1]
        for cell, width, align in zip(row, widths, aligns, strict=True):
            table.place(cell, x + align * width, tops[-1] + height / 2, align, CENTRE)
            x += width + gaps[0] * bool(width)
        tops.append(tops[-1] + height)
    table.height = tops[-1]
    return table, tops


def boxed(
    inside: Drawing, padding: Point, fill: str, stroke: str | None = None, stroke_width: float = 1, radius: float = 5
) -> Drawing:
    width, height = inside.width + 2 * padding[0], inside.height + 2 * padding[1]
    card = Drawing(width, height, [Box(0, 0, width, height, fill, stroke, stroke_width, radius)])
    card.place(inside, *padding)
    return card


def bar(lengths: Iterable[float], colours: Iterable[str], height: float) -> Drawing:
    """Coloured lengths end to end."""
    drawing = Drawing(0, height)
    for length, colour in zip(lengths, colours, strict=True):
        if length > 0.05:
            drawing.marks.append(Box(drawing.width, 0, float(length), height, colour))
        drawing.width += float(length)
    return drawing


def flowing(stops: Sequence[Point], direction: Direction) -> list[Point]:
    """The points of a curve that passes each stop, given across and along, heading in the direction."""
    points = [stops[0]]
    for across, along in stops[1:]:
        middle = (points[-1][1] + along) / 2
        points += [(points[-1][0], middle), (across, middle), (across, along)]
    return [turned(point, direction) for point in points]


def fittest(down: Drawing, right: Drawing) -> Drawing:
    """The layout that shrinks less to fit a slide, favouring the one that runs down."""

    def shrinkage(drawing: Drawing) -> float:
        return max(1, drawing.width / 1100, drawing.height / 700)

    return down if shrinkage(down) <= 1.1 * shrinkage(right) else right
