"""What goes round every picture: its title, its key to the classes and its footnotes."""

from collections.abc import Iterable, Sequence

from rulewood.explain.pictures.colours import MUTED, OTHERS, WHITE, class_colours
from rulewood.explain.pictures.drawing import CENTRE, Drawing, bar, beside, boxed, stacked, text
from rulewood.explain.pictures.picture import Picture
from rulewood.models.model import Model

_NARROWEST = 460


def page(
    body: Drawing, title: str, subtitle: str, key: Sequence[tuple[str, str]] = (), notes: Iterable[str] = ()
) -> Picture:
    """``key`` pairs names with colours."""
    width = max(_NARROWEST, body.width)
    heading = [text(title, 16, bold=True, width=width, lines=2), text(subtitle, 11, MUTED, width=width, lines=6)]
    top = stacked([stacked(heading, 3), legend(key, width)], 9)
    foot = stacked([text(note, 9, MUTED, width=width, lines=4) for note in notes], 2)
    middle = stacked([Drawing(max(top.width, foot.width)), body], 0, CENTRE)
    return Picture(boxed(stacked([top, middle, foot], 18), (22, 20), WHITE, radius=0), f"{title}. {subtitle}")


def legend(key: Sequence[tuple[str, str]], width: float) -> Drawing:
    lines: list[list[Drawing]] = [[]]
    for name, colour in key:
        entry = beside([bar([10], [colour], 10), text(name, width=220)], 5)
        if sum(earlier.width + 14 for earlier in lines[-1]) + entry.width > width:
            lines.append([])
        lines[-1].append(entry)
    return stacked([beside(line, 14) for line in lines], 3)


def class_key(model: Model) -> list[tuple[str, str]]:
    pairs = zip(model.schema.class_names, class_colours(model), strict=False)
    key = [(name, colour) for name, colour in pairs if colour != OTHERS]
    n_others = len(model.schema.classes) - len(key)
    return key + [(f"{n_others:,} more", OTHERS)] * bool(n_others)


def title_of(model: Model) -> str:
    return f"{model.learner} for {model.schema.target}"
