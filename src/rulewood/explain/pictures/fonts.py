"""Which font draws each character, and how wide text is."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font, LoadFlags

from rulewood.runtime.arrays import Longs

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_PLAIN = re.compile("sans|hei|yh|gothic|pingfang", re.IGNORECASE)
_STYLED = re.compile("bold|italic|oblique|light|thin|black|medium|mono|serif|lastresort", re.IGNORECASE)
_PIECES = re.compile(r"[^\s\u2e80-\uffef]+\s*|\S\s*|\s+")  # Chinese and Japanese lines may break anywhere.


def printable(text: str) -> str:
    """With escapes for the characters that no picture can hold."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


@cache
def own_font(bold: bool) -> str:
    """DejaVu Sans comes with matplotlib, so layouts are the same on every machine."""
    return str(Path(matplotlib.get_data_path(), "fonts", "ttf", f"DejaVuSans{'-Bold' * bold}.ttf"))


@cache
def machine_fonts() -> list[str]:
    """Upright sans-serif faces first. matplotlib's own list is not used, as it misses fonts installed after it."""

    def rank(path: str) -> tuple[bool, bool, str]:
        return bool(_STYLED.search(Path(path).name)), not _PLAIN.search(Path(path).name), path

    return sorted(font_manager.findSystemFonts(), key=rank)


@cache
def _characters(path: str) -> Longs:
    with suppress(OSError, RuntimeError):  # A machine's fonts include broken files and bitmaps.
        if (font := FT2Font(path)).scalable:
            return np.fromiter(font.get_charmap(), np.int64)
    return np.empty(0, np.int64)


@cache
def font_for(character: str, bold: bool) -> str | None:
    if ord(character) in _characters(own_font(bold)):
        return own_font(bold)
    return next((path for path in machine_fonts() if ord(character) in _characters(path)), None)


@cache
def _advance(character: str, bold: bool) -> float:
    if (path := font_for(character, bold)) is None:
        return 1.0
    font = font_manager.get_font(path)
    font.set_size(100, 72)
    return float(font.load_char(ord(character), flags=LoadFlags.NO_HINTING).linearHoriAdvance / 2**16 / 100)


def text_width(text: str, size: float, bold: bool = False) -> float:
    return size * sum(_advance(character, bold) for character in text)


def wrapped(text: str, width: float, size: float, bold: bool = False, most_lines: int = 1) -> list[str]:
    """Printable lines no wider than ``width``. If the text does not fit, the last ends in an ellipsis."""
    lines = [""]

    def fits(line: str) -> bool:
        return text_width(line.rstrip(), size, bold) <= width

    for word in _PIECES.findall(printable(text[:4000])):
        for piece in [word] if fits(word) and (len(lines) < most_lines or fits(lines[-1] + word)) else word:
            if not fits(lines[-1] + piece):
                if len(lines) == most_lines:
                    while lines[-1] and not fits(lines[-1] + "…"):
                        lines[-1] = lines[-1][:-1]
                    return [*map(str.rstrip, lines[:-1]), lines[-1].rstrip() + "…"]
                lines.append("")
            lines[-1] += piece
    return [line.rstrip() for line in lines]
