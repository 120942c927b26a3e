"""Places a tree's cards as closely as their outlines allow (Reingold and Tilford, 1981)."""

from typing import NamedTuple

import numpy as np

from rulewood.explain.pictures.drawing import CENTRE, Direction, Drawing, Line, flowing, turned
from rulewood.runtime.arrays import Floats

_BETWEEN_CARDS = 10
_STEM = 6


class Twig(NamedTuple):
    """A node, and the branch into it. The first twig is the root, and parents come before their children."""

    parent: int
    label: Drawing
    card: Drawing
    width: float
    colour: str


def laid_out(twigs: list[Twig], direction: Direction) -> Drawing:
    """A branch bends only in the space between two levels, which is empty, and runs straight under its label."""
    children: list[list[int]] = [[] for _ in twigs]
    depths = np.zeros(len(twigs), dtype=np.intp)
    for place, twig in enumerate(twigs[1:], 1):
        children[twig.parent].append(place)
        depths[place] = depths[twig.parent] + 1
    labels, cards = (np.array([twig[part].extent(direction) for twig in twigs]) for part in (1, 2))  # type: ignore[union-attr]
    across = _across(children, np.maximum(labels[:, 0], cards[:, 0]))
    sways = np.abs(across - across[[max(0, twig.parent) for twig in twigs]])
    label_room, card_room, bend = (_by_level(sizes, depths) for sizes in (labels[:, 1], cards[:, 1], sways))
    bend, label_room = np.clip(18 + bend / 7, 26, 80), label_room + 2 * _STEM
    bend[0] = label_room[0] = 0
    card_starts = np.cumsum(bend + label_room + card_room) - card_room

    drawing = Drawing()
    for parent, own in enumerate(children):
        depth, side = depths[parent], across[parent] - sum(twigs[child].width for child in own) / 2
        for child in own:
            twig, start = twigs[child], card_starts[depth + 1]
            side += twig.width / 2
            stops = [(side, card_starts[depth] + cards[parent, 1] - 2), (side, card_starts[depth] + card_room[depth])]
            stops += [(across[child], start - label_room[depth + 1]), (across[child], start + 2)]
            drawing.marks.append(Line(flowing(stops, direction), twig.colour, twig.width, is_curve=True))
            side += twig.width / 2
    for twig, middle, depth in zip(twigs, across, depths, strict=True):
        drawing.place(twig.label, *turned((middle, card_starts[depth] - label_room[depth] / 2), direction), 0.5, 0.5)
        drawing.place(twig.card, *turned((middle, card_starts[depth]), direction), *turned((CENTRE, 0), direction))
    return drawing


def _by_level(sizes: Floats, depths: np.ndarray) -> Floats:
    largest = np.zeros(depths.max() + 1)
    np.maximum.at(largest, depths, sizes)
    return largest


def _across(children: list[list[int]], breadths: Floats) -> Floats:
    """Each node's middle. An outline is the least and the greatest position that a subtree takes up at each level."""
    offsets = np.zeros(len(children))
    outlines: dict[int, list[tuple[float, float]]] = {}
    for node in reversed(range(len(children))):
        joint: list[tuple[float, float]] = []
        for child in children[node]:
            outline = outlines.pop(child)
            overlaps = [earlier[1] - own[0] + _BETWEEN_CARDS for earlier, own in zip(joint, outline, strict=False)]
            offsets[child] = shift = max(overlaps, default=0)
            joint[: len(outline)] = [
                (joint[level][0] if level < len(joint) else low + shift, high + shift)
                for level, (low, high) in enumerate(outline)
            ]
        middle = offsets[children[node][-1]] / 2 if joint else 0
        offsets[children[node]] -= middle
        outlines[node] = [(-breadths[node] / 2, breadths[node] / 2), *((a - middle, b - middle) for a, b in joint)]
    offsets[0] = -min(low for low, _ in outlines[0])
    for node, own in enumerate(children):
        offsets[own] += offsets[node]
    return offsets
