"""Okabe and Ito's palette, which people with the common kinds of colour blindness can tell apart."""

import numpy as np

from rulewood.models.model import Model

INK, MUTED, RULE, FAINT, WHITE = "#1f2933", "#5f6b76", "#c3cad1", "#eef1f4", "#ffffff"
BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW = PALETTE = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#f0e442",
)
OTHERS = "#9aa3ab"


def blend(colour: str, other: str, share: float) -> str:
    """``share`` of the way from ``colour`` to ``other``."""
    pairs = zip(bytes.fromhex(colour[1:]), bytes.fromhex(other[1:]), strict=True)
    return "#" + bytes(round(mine + share * (theirs - mine)) for mine, theirs in pairs).hex()


def tint(colour: str, strength: float) -> str:
    return blend(WHITE, colour, min(1.0, max(0.0, strength)))


def class_colours(model: Model) -> list[str]:
    """Past seven classes, the rarer ones get darker and then paler shades, and past 21 grey."""
    if len(model.totals) <= len(PALETTE):
        return list(PALETTE[: len(model.totals)])
    shades = [*PALETTE, *(blend(hue, "#000000", 0.45) for hue in PALETTE), *(tint(hue, 0.4) for hue in PALETTE)]
    ranks = np.argsort(np.argsort(-model.totals, kind="stable"))
    return [shades[rank] if rank < len(shades) else OTHERS for rank in ranks]
