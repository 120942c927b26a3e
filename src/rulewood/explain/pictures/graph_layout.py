"""Places the cards of a directed graph in layers, with few crossings (Sugiyama, Tagawa and Toda, 1981)."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from itertools import pairwise

import numpy as np

from rulewood.explain.pictures.colours import MUTED
from rulewood.explain.pictures.drawing import Direction, Drawing, Line, Point, fittest, flowing, turned
from rulewood.runtime.arrays import Floats

_BETWEEN_CARDS, _HEAD, _N_SWEEPS = 14, 7, 12


def graph(cards: Sequence[Drawing], arcs: Sequence[tuple[int, int]], direction: Direction | None) -> Drawing:
    """``arcs`` run from parent to child, and form no cycle."""
    parents: dict[int, list[int]] = {node: [] for node in range(len(cards))}
    for parent, child in arcs:
        parents[child].append(parent)
    layers, order = [0] * len(cards), list(TopologicalSorter(parents).static_order())
    for node in order:
        layers[node] = 1 + max((layers[parent] for parent in parents[node]), default=-1)
    for node in reversed(order):  # A parent sits just above its nearest child.
        layers[node] = min((layers[child] - 1 for parent, child in arcs if parent == node), default=layers[node])
    for node in sorted(set(order).difference(*arcs)):
        layers[node] = min(range(max(2, max(layers) + 1)), key=layers.count)
    return layered(cards, arcs, layers, direction)


def layered(
    cards: Sequence[Drawing], arcs: Sequence[tuple[int, int]], layers: Sequence[int], direction: Direction | None
) -> Drawing:
    """An arc that skips a layer is given a lane in it, so that no arc crosses a card."""
    if direction is None:
        return fittest(layered(cards, arcs, layers, "down"), layered(cards, arcs, layers, "right"))
    layers, sizes, routes = list(layers), [card.extent(direction) for card in cards], []
    for parent, child in arcs:
        skipped = range(layers[parent] + 1, layers[child])
        routes.append([parent, *range(len(layers), len(layers) + len(skipped)), child])
        layers, sizes = [*layers, *skipped], sizes + [(0, 0)] * len(skipped)
    members = [[node for node, own in enumerate(layers) if own == layer] for layer in range(max(layers) + 1)]
    breadths, lengths = np.array(sizes).T
    links = [link for route in routes for link in pairwise(route)]
    across = _across(members, breadths, links)
    room = np.array([lengths[nodes].max(initial=0) for nodes in members])
    gap = np.clip(30 + max((abs(across[one] - across[other]) for one, other in links), default=0) / 10, 40, 90)
    middles = (np.cumsum(room + gap) - gap - room / 2)[layers]
    drawing = Drawing()
    for route in routes:
        way, stops = np.sign(layers[route[-1]] - layers[route[0]]), []
        for place, node in enumerate(route):
            spot = across[node] + _port(node, route, routes, across, breadths[node], layers)
            first = lengths[node] if place == 0 else -room[layers[node]]
            last = -lengths[node] if place == len(route) - 1 else room[layers[node]]
            stops += [(spot, middles[node] + way * reach / 2) for reach in (first, last)]
        drawing.marks += arrow(stops, direction)
    for node, card in enumerate(cards):
        drawing.place(card, *turned((across[node], middles[node]), direction), 0.5, 0.5)
    drawing.place(Drawing(), *turned((across.max() + 2, 0), direction))
    return drawing


def arrow(stops: Sequence[Point], direction: Direction) -> list[Line]:
    """A curve through the stops, whose last two are in line with its head."""
    across, tip = stops[-1]
    way = np.sign(tip - stops[0][1])
    neck = tip - way * _HEAD
    stops = [*stops[:-2], (across, way * min(way * stops[-2][1], way * neck)), (across, neck)]
    head = [turned(point, direction) for point in ((across - 3.5, neck), (across, tip), (across + 3.5, neck))]
    return [Line(flowing(stops, direction), MUTED, 1.2, is_curve=True), Line(head, MUTED, 0)]


def _port(
    node: int, route: list[int], routes: list[list[int]], across: Floats, breadth: float, layers: list[int]
) -> float:
    """Arcs that meet one side of a card are spread along it, in the order of their far ends."""
    if node not in (route[0], route[-1]):
        return 0
    neighbour = route[1] if node == route[0] else route[-2]
    others = [other[1] if other[0] == node else other[-2] for other in routes if node in (other[0], other[-1])]
    side = sorted((other for other in others if layers[other] == layers[neighbour]), key=across.__getitem__)
    return (side.index(neighbour) - (len(side) - 1) / 2) * min(12, 0.8 * breadth / len(side))


def _across(members: list[list[int]], breadths: Floats, links: list[tuple[int, int]]) -> Floats:
    """Sweep down and up, moving each node to the mean of its neighbours. The sweep with the fewest crossings wins."""
    from scipy.optimize import isotonic_regression

    layer_of = {node: layer for layer, nodes in enumerate(members) for node in nodes}
    neighbours: list[list[int]] = [[] for _ in breadths]
    for one, other in links:
        neighbours[one].append(other)
        neighbours[other].append(one)
    across, tries = np.zeros(len(breadths)), []

    def settle(nodes: list[int], ways: tuple[int, ...], *, reorder: bool) -> None:
        pulls = {node: [at for at in neighbours[node] if layer_of[at] - layer_of[node] in ways] for node in nodes}
        aims = {node: across[pull or [node]].mean() for node, pull in pulls.items()}
        nodes = sorted(nodes, key=aims.__getitem__ if reorder else across.__getitem__)
        packed = np.cumsum(breadths[nodes] + _BETWEEN_CARDS) - breadths[nodes] / 2
        weights = [len(pulls[node]) or 0.01 for node in nodes]
        across[nodes] = packed + isotonic_regression([aims[node] for node in nodes] - packed, weights=weights).x

    layers = [nodes for nodes in members if nodes]
    for sweep in range(_N_SWEEPS):
        for nodes in layers[:: 1 if sweep % 2 else -1]:
            settle(nodes, (-1,) if sweep % 2 else (1,), reorder=True)
        tries.append((_n_crossings(links, layer_of, across), -sweep, across.copy()))
    across[:] = min(tries, key=lambda attempt: attempt[:2])[2]
    for nodes in layers * _N_SWEEPS:
        settle(nodes, (-1, 1), reorder=False)
    return across - (across - breadths / 2).min()


def _n_crossings(links: list[tuple[int, int]], layer_of: dict[int, int], across: Floats) -> int:
    count = 0
    for layer in {layer_of[one] for one, _ in links}:
        starts, ends = across[np.array([link for link in links if layer_of[link[0]] == layer])].T
        count += int(np.count_nonzero((starts[:, None] < starts) & (ends[:, None] > ends)))
    return count
