"""A finished picture, and its three formats."""

import io
from itertools import groupby
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from rulewood.explain.pictures.drawing import CENTRE, LEFT, RIGHT, Box, Drawing, Label, Line, Mark
from rulewood.explain.pictures.fonts import font_for, own_font, printable, text_width
from rulewood.runtime.errors import ParameterError, listing, notice
from rulewood.runtime.files import PathLike, whole_file

_FORMATS = ("svg", "png", "pdf")
_MOST_PIXELS, _LONGEST_SIDE = 50e6, 30_000
_ANCHORS = {LEFT: "start", CENTRE: "middle", RIGHT: "end"}


def format_of(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()[1:]) not in _FORMATS:
        raise ParameterError(f"Cannot tell the picture format from {str(path)!r}. End the name in .svg, .png or .pdf.")
    return suffix


class Picture:
    """Shows itself in a notebook."""

    def __init__(self, drawing: Drawing, description: str) -> None:
        self.drawing, self.description = drawing, printable(description)

    def save(self, path: PathLike, *, dpi: float = 200) -> None:
        """Write SVG, PNG or PDF, by the name's ending. A PNG has fewer dots to the inch if it would be huge."""
        file_format = format_of(path)
        if not (isinstance(dpi, int | float) and 10 <= dpi <= 2400):
            raise ParameterError(f"dpi is {dpi!r}. Give a number from 10 to 2400.")
        labels = [mark for mark in self.drawing.marks if isinstance(mark, Label)]
        if lacking := sorted({sign for label in labels for sign in label.text if not font_for(sign, label.bold)}):
            result = "They show only where the viewer has one" if file_format == "svg" else "They are drawn as boxes"
            notice(
                f"This machine has no font for {listing(lacking, 5)}. {result}. "
                "Install a font that has them, such as Noto Sans CJK for Chinese (fonts-noto-cjk on Debian and Ubuntu)."
            )
        content = self.to_svg().encode() if file_format == "svg" else _rendered(self.drawing, file_format, dpi)
        with whole_file(path) as file:
            file.write(content)

    def to_svg(self) -> str:
        """One element with no ids, style sheets or scripts, so that a page can hold any number of them."""
        width, height = round(self.drawing.width), round(self.drawing.height)
        attributes = {
            "xmlns": "http://www.w3.org/2000/svg",
            "viewBox": f"0 0 {width} {height}",
            "role": "img",
            "aria-label": self.description,
            "font-family": "'DejaVu Sans', Verdana, sans-serif",
        }
        svg = Element("svg", attributes, width=str(round(width * 1.25)), height=str(round(height * 1.25)))
        svg.extend(map(_element, self.drawing.marks))
        return tostring(svg, encoding="unicode")

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def _repr_html_(self) -> str:
        return f'<div style="overflow-x: auto">{self.to_svg()}</div>'

    def __repr__(self) -> str:
        return f"<Picture: {self.description}>"


def _element(mark: Mark) -> Element:
    if isinstance(mark, Box):
        sizes = {"x": mark.x, "y": mark.y, "width": mark.width, "height": mark.height, "rx": mark.radius or None}
        return _tag("rect", **sizes, fill=mark.fill, stroke=mark.stroke, stroke_width=mark.stroke and mark.stroke_width)
    if isinstance(mark, Line):
        first, *rest = (f"{x:.1f} {y:.1f}" for x, y in mark.points)
        path = f"M{first}{'C' if mark.is_curve else 'L'}{' '.join(rest)}"
        if not mark.width:
            return _tag("path", d=path, fill=mark.colour)
        return _tag("path", d=path, fill="none", stroke=mark.colour, stroke_width=mark.width, stroke_linejoin="round")
    style = {"font_size": mark.size, "font_weight": "bold" if mark.bold else None, "text_anchor": _ANCHORS[mark.align]}
    label = _tag("text", x=mark.x, y=mark.y, fill=mark.colour, **style)
    label.text = mark.text
    if mark.in_full:
        SubElement(label, "title").text = mark.in_full
    return label


def _tag(name: str, **attributes: str | float | None) -> Element:
    texts = {
        key: value if isinstance(value, str | None) else f"{round(value, 1):g}" for key, value in attributes.items()
    }
    return Element(name, {key.replace("_", "-"): value for key, value in texts.items() if value is not None})


def _rendered(drawing: Drawing, file_format: str, dpi: float) -> bytes:
    from matplotlib.figure import Figure
    from matplotlib.patheffects import Normal
    from matplotlib.transforms import Affine2D

    width, height = drawing.width / 72, drawing.height / 72
    figure = Figure(figsize=(width, height), layout="none")
    transform = Affine2D().scale(1 / 72, -1 / 72).translate(0, height) + figure.dpi_scale_trans
    for order, mark in enumerate(drawing.marks):
        for artist in _artists(mark):
            artist.set(transform=transform, zorder=order)
            if file_format == "png" and isinstance(mark, Label):
                artist.set_path_effects([Normal()])  # As outlines: fitting letters to pixels would change their widths.
            figure.add_artist(artist)
    dpi = min(dpi, _LONGEST_SIDE / max(width, height), (_MOST_PIXELS / width / height) ** 0.5)
    undated = {"CreationDate": None} if file_format == "pdf" else None
    figure.savefig(content := io.BytesIO(), format=file_format, dpi=dpi, facecolor="white", metadata=undated)
    return content.getvalue()


def _artists(mark: Mark) -> list[Any]:
    from matplotlib.patches import FancyBboxPatch, PathPatch
    from matplotlib.path import Path as Outline

    if isinstance(mark, Box):
        style = f"round,pad=0,rounding_size={mark.radius}" if mark.radius else "square,pad=0"
        colours = {"facecolor": mark.fill, "edgecolor": mark.stroke or "none", "linewidth": mark.stroke_width}
        return [FancyBboxPatch(mark[:2], mark.width, mark.height, style, **colours)]
    if isinstance(mark, Line):
        codes = [Outline.MOVETO] + [Outline.CURVE4 if mark.is_curve else Outline.LINETO] * (len(mark.points) - 1)
        colours = {"facecolor": "none" if mark.width else mark.colour, "edgecolor": mark.colour}
        return [PathPatch(Outline(mark.points, codes), linewidth=mark.width, joinstyle="round", **colours)]
    return _text_artists(mark)


def _text_artists(label: Label) -> list[Any]:
    """One for each run of characters that share a font."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.text import Text

    artists, x = [], label.x - label.align * text_width(label.text, label.size, label.bold)
    for path, signs in groupby(label.text, lambda sign: font_for(sign, label.bold)):
        run = "".join(signs)
        font = FontProperties(fname=path or own_font(label.bold), size=label.size)
        shown = run if path else "□" * len(run)
        artists.append(Text(x, label.y, shown, color=label.colour, fontproperties=font, usetex=False, parse_math=False))
        x += text_width(run, label.size, label.bold)
    return artists
