"""Bayes models as graphs, with their probabilities on the cards."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, rel_entr

from rulewood.explain.pictures.colours import BLUE, FAINT, INK, MUTED, RULE, WHITE, class_colours, tint
from rulewood.explain.pictures.drawing import (
    CENTRE,
    LEFT,
    RIGHT,
    Box,
    Direction,
    Drawing,
    Line,
    bar,
    beside,
    boxed,
    grid,
    stacked,
    text,
)
from rulewood.explain.pictures.graph_layout import arrow, graph, layered
from rulewood.explain.pictures.labels import condition_label
from rulewood.explain.pictures.page import class_key, page, title_of
from rulewood.explain.pictures.picture import Picture
from rulewood.explain.rule_text import CUT
from rulewood.explain.terms.network import log_likelihoods, log_prior
from rulewood.explain.wording import counted, value_text
from rulewood.models.beliefs import Beliefs
from rulewood.models.model import Model
from rulewood.models.network import CLASS, Network
from rulewood.models.normals import Normals
from rulewood.models.variables import MISSING, Variable
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.table.moments import is_printable
from rulewood.table.schema import Column

_MOST_STATES, _MOST_CLASSES, _MOST_CLASSES_IN_FIGURES = 7, 21, 4
_CURVES_SIZE = (130, 46)


def beliefs_picture(
    model: Model, beliefs: Beliefs, states: Ints | None, max_variables: int, direction: Direction | None
) -> Picture:
    """Each variable's probabilities, given the ``states`` of one case."""
    names, n_variables = model.schema.names, len(beliefs.variables)
    states = np.full((n_variables, 1), MISSING, dtype=np.int32) if states is None else states
    is_given = states[:, 0] != MISSING
    shown = sorted(beliefs.family[:, 0].tolist(), key=lambda variable: not is_given[variable])[:max_variables]
    cards, given, place = [], [], {variable: position for position, variable in enumerate(shown)}
    for variable in shown:
        own, shares = _state_labels(beliefs.variables[variable], model), beliefs.posteriors(states, variable)[0][0]
        inside = _shares(own, shares, [INK if is_given[variable] else BLUE] * len(own), _MOST_STATES)
        cards.append(_card(names[variable], inside, is_given[variable]))
        given += [f"{names[variable]} = {own[states[variable, 0]]}"] * bool(is_given[variable])
    arcs = [(parent, child) for child in range(n_variables) for parent in beliefs.parents(child)]
    sizes = f"{counted(n_variables, 'variable')}, {counted(len(arcs), 'arc')}"
    notes = [f"{CUT} {len(shown):,} of {n_variables:,} variables are shown."] * (len(shown) < n_variables)
    body = graph(cards, _among(arcs, place), direction)
    return page(body, "Bayesian network", f"Given {', '.join(given)}" if given else sizes, notes=notes)


def network_picture(model: Model, network: Network, max_columns: int, direction: Direction | None) -> Picture:
    prior, colours = np.exp(log_prior(network)), class_colours(model)
    cards = _column_cards(model, network, prior, max_columns)
    place = {column: position for position, column in enumerate(cards)}
    target = _shares(model.schema.class_names, prior, colours, _MOST_CLASSES)
    drawn = [*cards.values(), _card(model.schema.target, target, is_marked=True)]
    arcs = _among(_arcs(network), place | {CLASS: len(cards)})
    between = [arc for arc in arcs if len(cards) not in arc]
    notes = ["Each card gives the probability of a column's values within each class, in the class's colour."]
    if not {(len(cards), child) for child in range(len(cards))} <= set(arcs):
        body = graph(drawn, arcs, direction)
    elif between:
        body = _under_class(drawn[-1], graph(drawn[:-1], between, direction))
        notes.append("The class is a parent of every column in the frame. Other parents are summed out of the cards.")
    else:
        body = _star(drawn, arcs, direction)
    if len(network.weights) > 1:
        notes.append(
            f"This is the mean of {len(network.weights):,} networks. In each, one column is a parent of the rest."
        )
    if (n_used := len(network.used_columns())) > len(cards):
        notes.append(f"{CUT} the {len(cards):,} of {n_used:,} columns that say most about the class, and their arcs.")
    sizes = f"{counted(n_used, 'column')}, {counted(model.totals.sum(), 'training row')}"
    return page(body, title_of(model), sizes, class_key(model) if len(prior) <= _MOST_CLASSES_IN_FIGURES else (), notes)


def _arcs(network: Network) -> list[tuple[int, int]]:
    """Between columns, or ``CLASS``. Of several members, only the arcs from the class."""
    if len(network.weights) > 1:
        return [(CLASS, column) for column in network.used_columns().tolist()]
    columns = [*network.variables.columns.tolist(), CLASS]
    arcs = [(CLASS, int(column)) for column in (() if network.normals is None else network.normals.columns)]
    return arcs + [(columns[parent], columns[child]) for parent, child in network.arcs()]


def _among(arcs: list[tuple[int, int]], place: dict[int, int]) -> list[tuple[int, int]]:
    return [(place[parent], place[child]) for parent, child in arcs if parent in place and child in place]


def _star(cards: list[Drawing], arcs: list[tuple[int, int]], direction: Direction | None) -> Drawing:
    """The last card with the others after it, or if they are many, on both sides of it."""
    n_before = len(cards) // 2 if len(cards) > 5 else 0
    middle = int(n_before > 0)
    return layered(cards, arcs, [0] * n_before + [middle + 1] * (len(cards) - 1 - n_before) + [middle], direction)


def _state_labels(variable: Variable, model: Model) -> Sequence[str]:
    if not len(variable.edges):
        return model.schema.columns[variable.column].levels or ["any"]
    return [condition_label(variable.condition(state), model.schema, named=False) for state in range(variable.n_states)]


def _under_class(card: Drawing, columns: Drawing) -> Drawing:
    link = Drawing(30, 8, list(arrow([(4, 0), (4, 15), (4, 30)], "right")))
    return beside([card, link, boxed(columns, (14, 14), tint(FAINT, 0.6), RULE, radius=8)], 0)


def _column_cards(model: Model, network: Network, prior: Floats, max_columns: int) -> dict[int, Drawing]:
    """For the columns with the most mutual information with the class, the most first."""
    variables, normals, schema = network.variables, network.normals, model.schema
    tables = np.split(np.exp(log_likelihoods(network)), np.cumsum(variables.n_states))[:-1]
    by_column = dict(zip(variables.columns.tolist(), tables, strict=True))
    ranges = {}
    for slot, column in enumerate(() if normals is None else normals.columns.tolist()):
        by_column[column], ranges[column] = _densities(normals, slot, prior)  # type: ignore[arg-type]
    information = {
        column: rel_entr(table * prior, np.outer(table @ prior, prior)).sum() for column, table in by_column.items()
    }
    classes, colours, cards = _commonest(prior, _MOST_CLASSES), class_colours(model), {}
    colours = [colours[label] for label in classes]
    for column in sorted(by_column, key=lambda column: -information[column])[:max_columns]:
        table = by_column[column]
        if column in ranges:
            inside = _curves(
                table[:, classes], colours, [_end_text(end, schema.columns[column]) for end in ranges[column]]
            )
        else:
            variable, states = variables[np.searchsorted(variables.columns, column)], _commonest(table @ prior)
            labels = _state_labels(variable, model)
            names = [labels[state] for state in states]
            inside = stacked([_cells(names, table[states][:, classes], colours), _more(len(table) - len(states))], 1)
        cards[column] = _card(schema.names[column], inside)
    return cards


def _commonest(shares: Floats, most: int = _MOST_STATES) -> Longs:
    return np.sort(np.argsort(-shares, kind="stable")[:most])


def _more(count: int) -> Drawing:
    return text(f"and {count:,} more", 8, MUTED) if count else Drawing()


def _card(name: str, inside: Drawing, is_marked: bool = False) -> Drawing:
    heading = text(name, 10.5, bold=True, width=max(140, inside.width), lines=2, align=CENTRE)
    return boxed(stacked([heading, inside], 4, CENTRE), (8, 6), WHITE, *((INK, 1.6) if is_marked else (RULE, 1)))


def _shares(names: Sequence[str], shares: Floats, colours: Sequence[str], most: int) -> Drawing:
    """A bar for each of the likeliest states. Where each has its own colour, this is also the key."""
    rows, states = [], _commonest(shares, most)
    for state in states:
        swatch = bar([9], [colours[state]], 9) if len(set(colours)) > _MOST_CLASSES_IN_FIGURES else Drawing()
        lengths = bar([50 * shares[state], 50 * (1 - shares[state])], [colours[state], FAINT], 9)
        rows.append([text(names[state], 9, width=150), swatch, lengths, text(f"{shares[state]:.1%}", 9)])
    return stacked([grid(rows, (5, 1), [RIGHT, LEFT, LEFT, RIGHT])[0], _more(len(names) - len(states))], 1)


def _cells(names: Sequence[str], table: Floats, colours: Sequence[str]) -> Drawing:
    """A row for each state and a column for each class: figures for a few classes, and bars for more."""
    has_figures, rows = len(colours) <= _MOST_CLASSES_IN_FIGURES, []
    width, height = (30, 14) if has_figures else (min(12, 110 / len(colours)), 16)
    for name, shares in zip(names, table, strict=True):
        cells = Drawing(
            len(colours) * width, height, [Box(0, 0, len(colours) * width, height, FAINT)] * (not has_figures)
        )
        for place, (share, colour) in enumerate(zip(shares.tolist(), colours, strict=True)):
            if has_figures:
                cells.marks.append(Box(place * width, 0, width - 1, height, tint(colour, 0.08 + 0.6 * share)))
                cells.place(text(f"{share:.2f}", 8.5), (place + 0.5) * width - 0.5, height / 2, CENTRE, CENTRE)
            else:
                cells.marks.append(Box(place * width, (1 - share) * height, width - 0.6, share * height, colour))
        rows.append([text(name, 9, width=120), cells])
    return grid(rows, (6, 1 if has_figures else 3), [RIGHT, LEFT])[0]


def _densities(normals: Normals, slot: int, prior: Floats) -> tuple[Floats, tuple[float, float]]:
    """Each class's share in each of many equal stretches of a column, and the range that they cover."""
    shares, means, deviations = normals.shares[slot], normals.means[slot], normals.deviations[slot]
    centres = (shares * means).sum(axis=1)
    spreads = np.sqrt((shares * (deviations**2 + (means - centres[:, None]) ** 2)).sum(axis=1))
    is_real = (shares > 0) & (prior > 0)[:, None]
    low = max((centres - 2.5 * spreads)[prior > 0].min(), (means - 2.5 * deviations)[is_real].min())
    high = min((centres + 2.5 * spreads)[prior > 0].max(), (means + 2.5 * deviations)[is_real].max())
    below = (shares * ndtr((np.linspace(low, high, 81)[:, None, None] - means) / deviations)).sum(axis=2)
    return np.diff(below, axis=0).clip(0), (low, high)


def _end_text(value: float, column: Column) -> str:
    is_moment = column.kind != "number" and is_printable(value, column.kind, column.time_zone)
    return value_text(float(round(value)), column).split(" ")[0][:10] if is_moment else f"{float(f'{value:.3g}'):g}"


def _curves(table: Floats, colours: Sequence[str], ends: Sequence[str]) -> Drawing:
    width, height = _CURVES_SIZE
    drawing, xs = (
        Drawing(width, height, [Line([(0, height), (width, height)], RULE)]),
        np.linspace(0, width, len(table)),
    )
    for shares, colour in zip(table.T / (table.max() or 1), colours, strict=True):
        drawing.marks.append(Line(list(zip(xs.tolist(), (height * (1 - shares)).tolist(), strict=True)), colour, 1.4))
    for end, align in zip(ends, (LEFT, RIGHT), strict=True):
        drawing.place(text(end, 8, MUTED), align * width, height + 2, align)
    return drawing
