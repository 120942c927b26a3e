"""The k-dependence Bayes classifier (Sahami, 1996), and its selective form (Martinez, Webb, Chen and Zaidi, 2016)."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from rulewood.learn.bayes.counting import Rows, Source
from rulewood.learn.bayes.information import relevance, rounded
from rulewood.learn.bayes.pairs import best_partners, pair_information
from rulewood.learn.bayes.tables import PRIOR, Estimate, Graph, Node, Smoothing, assemble, count_nodes, estimate
from rulewood.learn.bayes.width import WidthGuard, cells_allowed
from rulewood.learn.result import Learned
from rulewood.models.inference import family_array
from rulewood.models.variables import Variables
from rulewood.runtime.arrays import Floats, Ints, Longs
from rulewood.runtime.instructions import add_in_any_order
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import parallel_map
from rulewood.table.schema import Schema

_CANDIDATES = 32  # How far down a variable's best partners to look for one that keeps the network narrow.
_LIGHT_ALPHA = 0.5


def learn_kdb(
    source: Source,
    variables: Variables,
    schema: Schema,
    *,
    smoothing: Smoothing,
    max_cells: int,
    k: int,
    selective: bool,
) -> Learned:
    """Three passes as for TAN, and one or two more to select."""
    ranking = np.argsort(-relevance(source), kind="stable")
    nodes = _choose_parents(source, ranking, k, cells_allowed(source, max_cells))
    counts = count_nodes(source, nodes)
    choices = [estimate(counts, smoothing)]
    choice = 0
    if selective and nodes:
        if smoothing.alpha == "auto":  # Likelihood smooths too hard where the columns fix the class exactly.
            choices.append(estimate(counts, smoothing._replace(alpha=_LIGHT_ALPHA)))
        ladders = (_Ladder.of(nodes, estimates, smoothing) for estimates in choices)
        errors = rounded(np.stack([source.total(held_out_errors, ladder).T for ladder in ladders]))
        choice, n_parents, last = map(int, np.unravel_index(errors.argmin(), errors.shape))
        nodes = [Node(node.child, node.parents[:n_parents]) for node in nodes[: last + 1]]
    return assemble(schema, variables, [Graph([PRIOR, *nodes])], choices[choice])


def _choose_parents(source: Source, ranking: Longs, k: int, max_cells: int) -> list[Node]:
    """Every variable gets its first parent before any gets a second, so a smaller k gives a part of a larger one."""
    pairs, amounts, _ = pair_information(source, ranking, max_cells if k else 0)
    partners = best_partners(pairs, amounts, len(ranking), _CANDIDATES, both_ways=False)
    candidates = [iter(own[own >= 0].tolist()) for own in partners]
    parents: dict[int, list[int]] = {child: [] for child in ranking.tolist()}
    guard = WidthGuard(reversed(parents), source.n_states.tolist(), max_cells)
    for _ in range(min(k, _CANDIDATES)):
        for child, chosen in parents.items():
            chosen.extend(islice((other for other in candidates[child] if guard.admit([child, *chosen, other])), 1))
    return [Node(child, tuple(chosen)) for child, chosen in parents.items()]


class _Ladder(NamedTuple):
    """Each variable's counts with none, one, two and so on of its parents. A rung is one such table."""

    family: Ints
    """Shape (n_variables, n_rungs): the child, then its parents, padded with -1."""
    strength: Floats
    first_cell: Longs
    first_setting: Longs
    cells: Floats
    settings: Floats
    """The cells summed over the child's states."""
    class_totals: Floats
    back_off: bool

    @classmethod
    def of(cls, nodes: list[Node], estimates: dict[Node, Estimate], smoothing: Smoothing) -> "_Ladder":
        family = family_array([(node.child, *node.parents) for node in nodes])
        rungs = [
            estimates[Node(node.child, node.parents[:size])] for node in nodes for size in range(len(node.parents) + 1)
        ]
        strength, first_cell, first_setting = np.zeros(family.shape), *np.zeros((2, *family.shape), np.int64)
        strength[family >= 0] = [rung.strength for rung in rungs]
        first_cell[family >= 0] = np.cumsum([0] + [rung.counts[..., 0].size for rung in rungs[:-1]])
        first_setting[family >= 0] = np.cumsum([0] + [len(rung.counts) for rung in rungs[:-1]])
        cells = np.concatenate([rung.counts.reshape(-1, rung.counts.shape[2]) for rung in rungs])
        settings = np.concatenate([rung.counts.sum(axis=1) for rung in rungs])
        totals = estimates[PRIOR].counts.ravel()
        return cls(family, strength, first_cell, first_setting, cells, settings, totals, bool(smoothing.back_off))


def held_out_errors(rows: Rows, ladder: _Ladder, n_jobs: int | None = None) -> Floats:
    """``errors[i, k]``: the Brier score with variables up to i and k parents, each row left out in turn."""
    block = 1 + 2**20 // (ladder.family.size * rows.n_classes)

    def errors_from(start: int) -> Floats:
        errors, odds = np.zeros(ladder.family.shape), np.empty((ladder.family.shape[1] + 1, rows.n_classes))
        _add_errors(rows, ladder, start, min(start + block, len(rows.labels)), odds, errors)
        return errors

    return sum(parallel_map(errors_from, range(0, len(rows.labels), block), n_jobs), np.zeros(ladder.family.shape))


@kernel
def _add_errors(rows: Rows, ladder: _Ladder, start: int, stop: int, odds: Floats, errors: Floats) -> None:
    """A row of weight 3 is three rows, so one unit is left out.

    To keep to one look-up for each table, a missing parent ends the climb, and guesses are not tempered.
    """
    n_rungs, n_classes = ladder.family.shape[1], odds.shape[1]
    chances = odds[n_rungs]
    for row in range(start, stop):
        truth, own = rows.labels[row], min(1.0, rows.weights[row])
        for rung in range(n_rungs):
            for label in range(n_classes):
                odds[rung, label] = max(0.0, ladder.class_totals[label] - own * (label == truth))
        for node in range(len(ladder.family)):
            child = ladder.family[node, 0]
            state, size, setting = rows.states[child, row], rows.n_states[child], 0
            climbing = state >= 0
            for label in range(n_classes):
                chances[label] = 1 / size
            for rung in range(n_rungs):
                if rung and climbing:
                    parent = ladder.family[node, rung]
                    climbing = parent >= 0 and rows.states[parent, row] >= 0
                    if climbing:
                        setting = setting * rows.n_states[parent] + rows.states[parent, row]
                if climbing:
                    cell = ladder.first_cell[node, rung] + setting * size + state
                    whole = ladder.first_setting[node, rung] + setting
                    _climb(ladder, cell, whole, ladder.strength[node, rung], truth, own, size, chances)
                errors[node, rung] += rows.weights[row] * _update(odds, rung, chances, truth)


@inline
def _climb(
    ladder: _Ladder, cell: int, whole: int, strength: float, truth: int, own: float, size: int, chances: Floats
) -> None:
    pull = max(strength, 1e-9)
    for label in range(chances.size):
        less = own if label == truth else 0.0
        agreeing, known = max(0.0, ladder.cells[cell, label] - less), max(0.0, ladder.settings[whole, label] - less)
        guess = chances[label] if ladder.back_off else 1 / size
        chances[label] = (agreeing + pull * guess) / (known + pull)


@inline
def _update(odds: Floats, rung: int, chances: Floats, truth: int) -> float:
    """Multiply one rung's class probabilities by the chances, and return their squared error.

    That of the true class alone would reward wild guesses where classes are many.
    """
    total = squares = 0.0
    for label in range(chances.size):
        odds[rung, label] = max(odds[rung, label] * chances[label], 1e-150)
        total = add_in_any_order(total, odds[rung, label])
    scale = 1 / total
    for label in range(chances.size):
        odds[rung, label] *= scale
        squares = add_in_any_order(squares, (odds[rung, label] - (label == truth)) ** 2)
    return squares / 2
