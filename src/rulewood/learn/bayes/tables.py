"""From a structure to a Network: count each table, and smooth it toward the same table with one parent fewer."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rulewood.learn.bayes.counting import Source, count
from rulewood.learn.bayes.information import class_information, log_rising, rounded
from rulewood.learn.result import Learned, as_shares
from rulewood.models.inference import family_array, strides_and_starts
from rulewood.models.network import CLASS, Network
from rulewood.models.variables import Variables
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.kernel import kernel
from rulewood.table.schema import Schema

_TEMPER = 0.6
"""The power that flattens a simpler table first. It comes from the same rows, so as a prior it is too sure."""
_LEAST_STRENGTH, _MOST_STRENGTH = 2.0, 8192.0


class Smoothing(NamedTuple):
    alpha: float | str = "auto"
    """The imagined rows for each cell. With "auto": 1 where no variable is a parent, else what the counts favour."""
    back_off: bool = True
    """Whether those rows are spread like the table with one parent fewer, or evenly."""


class Node(NamedTuple):
    child: int
    parents: tuple[int, ...] = ()
    """The most telling first: smoothing drops the last one first."""
    given_class: bool = True

    @property
    def simpler(self) -> "Node":
        return Node(self.child, self.parents[:-1], self.given_class)


PRIOR = Node(CLASS, (), False)


class Graph(NamedTuple):
    """One member's structure."""

    nodes: Sequence[Node]
    """Parents before children."""
    order: Sequence[int] | None = None
    """The order of summing out, if it is not last to first."""


class Estimate(NamedTuple):
    """The arrays have shape (n_parent_settings, n_states, n_lanes), with a lane for each class if that is a parent."""

    counts: Floats
    probabilities: Floats
    strength: float
    """The imagined rows for each setting of the parents."""


def count_nodes(source: Source, nodes: Iterable[Node]) -> dict[Node, Floats]:
    """In one pass, the counts of the prior, these nodes, and before each the simpler ones that it leans on."""
    wanted = {PRIOR: None}
    for child, parents, given_class in nodes:
        wanted |= {Node(child, parents[:size], given_class): None for size in range(len(parents) + 1)}
    family = family_array([(node.child, *node.parents) for node in wanted])
    cells, start = source.total(count, family), strides_and_starts(source.n_states, family)[1].tolist()
    counts = {}
    for node, (first, stop) in zip(wanted, pairwise(start), strict=True):
        if node.child == CLASS:
            counts[node] = cells[first:stop, :, None]
        else:
            table = cells[first:stop].reshape(-1, source.n_states[node.child], source.n_classes)
            counts[node] = table if node.given_class else table.sum(axis=2, keepdims=True)
    return counts


def estimate(counts: dict[Node, Floats], smoothing: Smoothing) -> dict[Node, Estimate]:
    """(n + strength * guess) / (N + strength) for each cell. The prior is left as it was counted."""
    found: dict[Node, Estimate] = {}
    tempered: dict[Node, Floats] = {}
    for node, table in counts.items():
        n_states = table.shape[1]
        if node.parents and smoothing.back_off:
            if (guess := tempered.get(simpler := node.simpler)) is None:
                guess = tempered[simpler] = found[simpler].probabilities ** _TEMPER
                guess /= guess.sum(axis=1, keepdims=True)
        else:
            guess = np.full((1, *table.shape[1:]), 1 / n_states)
        if node == PRIOR:
            strength = 0.0
        elif isinstance(smoothing.alpha, str):
            strength = _likeliest_strength(table, guess) if node.parents else float(n_states)
        else:
            strength = float(smoothing.alpha) * n_states
        found[node] = Estimate(table, np.empty(table.shape), strength)
        _smooth(table, guess, strength, found[node].probabilities)
    return found


@kernel
def _likeliest_strength(counts: Floats, guess: Floats) -> float:
    """Double the strength for as long as that raises the Dirichlet-multinomial likelihood of the counts."""
    n_last, strength, best = len(counts) // len(guess), _LEAST_STRENGTH, -np.inf
    while strength <= _MOST_STRENGTH:
        likelihood = 0.0
        for setting in range(len(counts)):
            shares = guess[setting // n_last]
            for lane in range(counts.shape[2]):
                whole = 0.0
                for state in range(counts.shape[1]):
                    likelihood += log_rising(strength * shares[state, lane], counts[setting, state, lane])
                    whole += counts[setting, state, lane]
                likelihood -= log_rising(strength, whole)
        if not likelihood - 1e-9 * abs(likelihood) > best:
            break
        strength, best = 2 * strength, likelihood
    return max(_LEAST_STRENGTH, strength / 2)


@kernel
def _smooth(counts: Floats, guess: Floats, strength: float, out: Floats) -> None:
    """Each of ``guess``'s settings serves a run of settings in ``counts``. One without rows takes the guess."""
    n_last = len(counts) // len(guess)
    for setting in range(len(counts)):
        shares = guess[setting // n_last]
        for lane in range(counts.shape[2]):
            whole = 0.0
            for state in range(counts.shape[1]):
                whole += counts[setting, state, lane]
            pull = strength if whole > 0 else 1.0
            for state in range(counts.shape[1]):
                out[setting, state, lane] = (counts[setting, state, lane] + pull * shares[state, lane]) / (whole + pull)


def smoothed_rows(counts: Floats, lengths: Ints, alpha: float) -> Floats:
    """Laplace's estimate for each run of ``lengths`` along the first axis. An empty run is spread evenly."""

    def sums(cells: Floats) -> Floats:
        return np.repeat(np.add.reduceat(cells, np.cumsum(lengths) - lengths), lengths, axis=0) if len(cells) else cells

    raised = np.where(sums(counts) == 0, 1, counts + alpha)
    return raised / sums(raised)


def assemble(
    schema: Schema,
    variables: Variables,
    graphs: Sequence[Graph],
    estimates: dict[Node, Estimate],
    weights: Floats | None = None,
) -> Learned:
    """A Network over those of ``variables`` that the graphs use."""
    nodes = [node for graph in graphs for node in graph.nodes]
    used = np.array(sorted({node.child for node in nodes} - {CLASS}), dtype=np.int64)
    renumbered = np.full(len(variables) + 1, CLASS, dtype=np.int32)
    renumbered[used] = np.arange(len(used))
    order = [child for graph in graphs for child in graph.order or [node.child for node in reversed(graph.nodes)]]
    prior = as_shares(estimates[PRIOR].counts.ravel())

    def cells(node: Node) -> Floats:
        table = estimates[node].probabilities
        if node.child == CLASS or node.given_class:
            return table.reshape(-1, len(prior))
        return table.reshape(-1, 1).repeat(len(prior), axis=1)

    with np.errstate(divide="ignore"):
        log_cells = np.log(np.concatenate([cells(node) for node in nodes]))
    network = Network(
        variables.subset(used),
        prior,
        np.full(len(graphs), 1 / len(graphs)) if weights is None else weights,
        np.cumsum([0, *(len(graph.nodes) for graph in graphs)], dtype=np.int32),
        renumbered[family_array([(node.child, *node.parents) for node in nodes])],
        np.array([node.given_class for node in nodes]),
        renumbered[order],
        log_cells,
    )
    information = np.zeros(len(schema.columns))
    information[variables.columns] = _information(nodes, estimates, len(variables))
    return Learned(network, {"importances": as_shares(information)})


def _information(nodes: Sequence[Node], estimates: dict[Node, Estimate], n_variables: int) -> Floats:
    """What each variable tells about the class beyond its parents. The class's own parents share what they tell."""
    amounts = np.zeros(n_variables)
    for node in nodes:
        counts = estimates[node].counts
        if node.given_class:
            amounts[node.child] += class_information(counts.reshape(-1, counts.shape[2]), counts.shape[1])
        elif node.child == CLASS and node.parents:
            amounts[list(node.parents)] += class_information(counts[:, :, 0].copy(), len(counts)) / len(node.parents)
    return rounded(amounts)
