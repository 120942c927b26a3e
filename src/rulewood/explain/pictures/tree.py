"""A single tree: a card for each node, and branches as wide as their rows."""

import heapq
from dataclasses import dataclass, field

import numpy as np

from rulewood.explain.pictures.colours import BLUE, FAINT, INK, MUTED, RULE, WHITE, blend, class_colours, tint
from rulewood.explain.pictures.drawing import CENTRE, Direction, Drawing, bar, boxed, fittest, stacked, text
from rulewood.explain.pictures.labels import condition_label
from rulewood.explain.pictures.page import class_key, page, title_of
from rulewood.explain.pictures.picture import Picture
from rulewood.explain.pictures.tree_layout import Twig, laid_out
from rulewood.explain.reasons.sentences import percent_text
from rulewood.explain.rule_text import CUT
from rulewood.explain.terms.forest import NO_PARENT, parents_of
from rulewood.explain.tree_text import as_shown, branch_conditions, columns_with_plain_gaps, missing_value_notes
from rulewood.explain.wording import counted
from rulewood.models.condition import Condition
from rulewood.models.forest import Forest
from rulewood.models.model import Model
from rulewood.models.walk import reach, room_to_spread
from rulewood.runtime.arrays import Floats

_WIDEST_BRANCH = 24


def tree_picture(
    model: Model,
    tree: Forest,
    max_depth: int | None,
    max_leaves: int,
    direction: Direction | None,
    row: Floats | None,
    reason: str | None,
) -> Picture:
    shares = np.zeros(len(tree.split)) if row is None else _row_shares(tree, row)
    shown = _shown_children(tree, shares, len(tree.split) if max_depth is None else max_depth, max_leaves)
    painter = _Painter(model, tree, shown, shares)
    twigs = painter.twigs()
    body = laid_out(twigs, direction) if direction else fittest(laid_out(twigs, "down"), laid_out(twigs, "right"))
    n_hidden = tree.n_leaves - sum(not tree.children(node) for node in {0}.union(*shown.values()))
    notes = ["A branch is as wide as its share of the training rows."] * bool(shown)
    notes += ["A bar places the mean between the least and the greatest in the tree."] * model.schema.is_regression
    notes += missing_value_notes(tree, painter.plain)
    notes += [f"{CUT} {n_hidden:,} of {tree.n_leaves:,} leaves are not shown."] * bool(n_hidden)
    sizes = f"{counted(tree.n_leaves, 'leaf', 'leaves')}, {counted(tree.weight[0], 'training row')}"
    return page(body, title_of(model), reason or sizes, class_key(model), notes)


def _row_shares(tree: Forest, row: Floats) -> Floats:
    """The share of the row that passes each node."""
    shares, parents, reached = np.zeros(len(tree.split)), parents_of(tree), room_to_spread(tree)
    for leaf in range(reach(tree.nodes, tree.splits, 0, row, 0, reached)):
        node = reached.node[leaf]
        while node != NO_PARENT:
            shares[node] += reached.share[leaf]
            node = parents[node]
    return shares


def _shown_children(tree: Forest, shares: Floats, max_depth: int, max_leaves: int) -> dict[int, list[int]]:
    """Open the nodes on the row's path and then the heaviest, until the picture has ``max_leaves`` ends."""

    def rank(node: int) -> tuple[float, float, int]:
        return -shares[node], -tree.weight[node], node

    shown, frontier, room = {}, [rank(0)], max_leaves - 1
    while frontier and room > 0:
        node = heapq.heappop(frontier)[-1]
        children = list(tree.children(node))
        if not children or tree.depths[node] >= max_depth:
            continue
        if len(children) - 1 > room:
            if node and not shares[node]:
                continue
            children = sorted(sorted(children, key=rank)[:room])  # One more card stands for the others.
            room = 0
        room -= len(children) - 1 if room else 0
        shown[node] = children
        for child in children:
            heapq.heappush(frontier, rank(child))
    return shown


@dataclass
class _Painter:
    model: Model
    tree: Forest
    shown: dict[int, list[int]]
    shares: Floats
    plain: set[int] = field(init=False)

    def __post_init__(self) -> None:
        self.plain, self.colours = columns_with_plain_gaps(self.model, self.tree), class_colours(self.model)
        self.means = self.tree.node_values()
        self.choices = self.model.decide(self.means)
        self.range = self.means.min(), self.means.max()

    def twigs(self) -> list[Twig]:
        """Parents come before their children."""
        tree, twigs = self.tree, [Twig(NO_PARENT, Drawing(), self._card(0), 0, WHITE)]
        pending: list[tuple[int, int, dict[int, Condition]]] = [(0, 0, {})]
        while pending:
            node, place, above = pending.pop()
            if node not in self.shown:
                continue
            conditions = dict(zip(tree.children(node), branch_conditions(tree, node, above), strict=True))
            for child in self.shown[node]:
                condition = conditions.pop(child)
                pending.append((child, len(twigs), above | {condition.column: condition}))
                width, label = self._width(tree.weight[child]), self._label(child, condition)
                twigs.append(Twig(place, label, self._card(child), width, self._branch_colour(child)))
            if conditions:
                weight = tree.weight[list(conditions)].sum()
                lines = [text(f"{len(conditions):,} more branches", 10), text(counted(weight, "row"), 9, MUTED)]
                card = boxed(stacked(lines, 2, CENTRE), (8, 6), FAINT)
                twigs.append(Twig(place, Drawing(), card, self._width(weight), RULE))
        return twigs

    def _width(self, weight: float) -> float:
        return max(1.2, _WIDEST_BRANCH * weight / (self.tree.weight[0] or 1))

    def _is_faded(self, node: int) -> bool:
        return bool(self.shares[0] and not self.shares[node])

    def _colour(self, node: int) -> str:
        return BLUE if self.model.schema.is_regression else self.colours[self.choices[node]]

    def _branch_colour(self, node: int) -> str:
        colour = blend(self._colour(node), "#d9dee3", 0.55)  # Not towards white, where pale classes would vanish.
        return INK if self.shares[node] else tint(colour, 0.45 if self._is_faded(node) else 1)

    def _label(self, node: int, condition: Condition) -> Drawing:
        words = condition_label(as_shown(condition, self.plain), self.model.schema, named=False)
        lines = [text(words, 10, MUTED if self._is_faded(node) else INK, width=104, lines=4, align=CENTRE)]
        if 0 < self.shares[node] < 1 - 1e-9:
            lines.append(text(f"{percent_text(self.shares[node])} of the row", 8, bold=True))
        return boxed(stacked(lines, 0, CENTRE), (4, 1.5), WHITE, radius=3)

    def _card(self, node: int) -> Drawing:
        is_faded, is_leaf, colour = self._is_faded(node), not self.tree.children(node), self._colour(node)
        heading, facts = self._words(node)
        top = text(heading, 11, MUTED if is_faded else INK, bold=True, width=170, lines=3, align=CENTRE)
        lines = [text(fact, 9, INK if is_leaf and not is_faded else MUTED) for fact in facts]
        middle = self._bar(node, max(56, top.width, *(line.width for line in lines)), 0.45 if is_faded else 1)
        fill, edge = WHITE if node in self.shown else FAINT, RULE
        if is_leaf:
            fill, edge = tint(colour, 0.06 if is_faded else 0.16), tint(colour, 0.35 if is_faded else 1)
        outline = (INK, 2) if self.shares[node] else (edge, 1)
        return boxed(stacked([top, middle, stacked(lines, 0, CENTRE)], 3, CENTRE), (8, 5), fill, *outline)

    def _words(self, node: int) -> tuple[str, list[str]]:
        """A card's heading, and the lines under its bar."""
        tree, schema = self.tree, self.model.schema
        rows = counted(tree.weight[node], "row") if tree.weight[node] else "no rows"
        mean = f"{float(f'{self.means[node, 0]:.4g}'):g}"
        if tree.children(node):
            facts = [f"{rows}, mean {mean}" if schema.is_regression else rows]
            facts += [] if node in self.shown else [f"{self._n_leaves_below(node):,} leaves below"]
            return schema.names[tree.splits.column[tree.split[node]]], facts
        if schema.is_regression:
            return mean, [rows]
        share = percent_text(self._class_shares(node)[self.choices[node]])
        return schema.class_names[self.choices[node]], [f"{share} of {rows}" if tree.weight[node] else rows]

    def _bar(self, node: int, width: float, strength: float) -> Drawing:
        """The classes' shares; for regression, where the mean lies between the least and the greatest."""
        if not self.model.schema.is_regression:
            return bar(self._class_shares(node) * width, [tint(colour, strength) for colour in self.colours], 7)
        low, high = self.range
        share = (self.means[node, 0] - low) / (high - low) if high > low else 1
        return bar([share * width, (1 - share) * width], [tint(BLUE, strength), RULE], 7)

    def _class_shares(self, node: int) -> Floats:
        counts = self.tree.counts
        return self.means[node] if counts is None or not counts[node].any() else counts[node] / counts[node].sum()

    def _n_leaves_below(self, node: int) -> int:
        count, pending = 0, [node]
        while pending:
            children = self.tree.children(pending.pop())
            count += not children
            pending += children
        return count
