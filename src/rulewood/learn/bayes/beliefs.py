"""Learning a Bayesian network from a table. Gaps are met by expectation maximisation (Lauritzen, 1995)."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulewood.learn.bayes.arcs import parent_lists
from rulewood.learn.bayes.counting import Rows, Source, count
from rulewood.learn.bayes.scores import Scorer
from rulewood.learn.bayes.search import Arc, Rules, candidate_pairs, search
from rulewood.learn.bayes.tables import smoothed_rows
from rulewood.models.beliefs import Beliefs
from rulewood.models.elimination import check_table_sizes
from rulewood.models.variables import Variables
from rulewood.runtime import progress
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.errors import notice
from rulewood.runtime.hashing import row_keys

_MOST_FAMILY_CELLS = 2**16
_STRUCTURE_ROUNDS = 3
_STEPS_IN_A_ROUND = 5
_SETTLED = 1e-8  # Nats for each row.
_LEAK = 1e-3  # So that starting tables rule out no row.


def unlabelled(states: Ints, variables: Variables, weights: Floats) -> Rows:
    return Rows(states, variables.n_states, np.zeros(len(weights), np.int32), 1, weights)


def learn_beliefs(
    rows: Rows,
    variables: Variables,
    names: Sequence[str],
    *,
    rules: Rules,
    searching: bool,
    alpha: float,
    max_iter: int,
    seed: int,
    n_jobs: int | None,
) -> Beliefs:
    """Without ``searching``, the required arcs are the whole graph.

    With gaps, the first search sees each family only in the rows that know it all, which hides weak arcs. So the gaps
    are drawn from the network so far and the search goes on, a few times: a stochastic structural EM.
    """
    parents = parent_lists(rules.required, len(variables))
    check_table_sizes(parents, variables.n_states.tolist(), names)
    if searching:
        pairs, sizes = candidate_pairs(Source.of(rows, n_jobs), _MOST_FAMILY_CELLS), rows.n_states.astype(np.int64)

        def searched(rows: Rows, start: list[Arc]) -> list[list[int]]:
            scorer = Scorer(rows, rules.criterion, rules.equivalent_rows, n_jobs)
            return search(scorer, rules, pairs, sizes, _MOST_FAMILY_CELLS, start)

        parents = searched(rows, [])
        for turn in range(_STRUCTURE_ROUNDS if rows.states.min() < 0 else 0):
            counted = _counted(rows, variables, parents, names, n_jobs)
            rough, _ = _maximise(counted, rows, 1.0, _STEPS_IN_A_ROUND, n_jobs)
            filled = rows._replace(states=rough.completed(rows.states, seed + turn, n_jobs)[0])
            parents = searched(filled, [(parent, child) for child, own in enumerate(parents) for parent in own])
    return learn_tables(_counted(rows, variables, parents, names, n_jobs), rows, alpha, max_iter, n_jobs)


def _counted(
    rows: Rows, variables: Variables, parents: list[list[int]], names: Sequence[str], n_jobs: int | None
) -> Beliefs:
    """Tables for EM to start from: those of the rows that know each family."""
    sizes = (math.prod(variables.n_states[[child, *own]].tolist()) for child, own in enumerate(parents))
    blank = Beliefs.of(variables, parents, [np.ones(size) for size in sizes], names)
    return blank if rows.states.min() >= 0 else _from_counts(blank, count(rows, blank.family, n_jobs)[:, 0], 1.0)


def _from_counts(beliefs: Beliefs, counts: Floats, alpha: float) -> Beliefs:
    n_states = beliefs.variables.n_states[beliefs.family[:, 0]]
    lengths = np.repeat(n_states, np.diff(beliefs.layout.start) // n_states)
    return replace(beliefs, cells=smoothed_rows(counts, lengths, alpha))


def learn_tables(start: Beliefs, rows: Rows, alpha: float, max_iter: int, n_jobs: int | None) -> Beliefs:
    """The same graph with the tables that best fit the rows. Where they have gaps, EM sets out from ``start``."""
    beliefs, settled = _maximise(_from_counts(start, start.cells, _LEAK), rows, alpha, max_iter, n_jobs)
    if not settled:
        notice(f"The tables were still changing after {max_iter:,} rounds of EM. Raise max_iter to let them settle.")
    return beliefs


def _maximise(beliefs: Beliefs, rows: Rows, alpha: float, max_iter: int, n_jobs: int | None) -> tuple[Beliefs, bool]:
    known, gappy = count(rows, beliefs.family, n_jobs)[:, 0], rows.states.min(axis=0) < 0
    if not gappy.any():
        return _from_counts(beliefs, known, alpha), True
    states, weights = _distinct(rows.states.compress(gappy, axis=1), rows.weights[gappy])
    whole = rows._replace(
        states=rows.states.compress(~gappy, axis=1), labels=rows.labels[~gappy], weights=rows.weights[~gappy]
    )
    pulls = count(whole, beliefs.family, n_jobs)[:, 0] + alpha
    plan, before = beliefs.plan(states), -np.inf
    with progress.task("Estimating tables", 0):
        for _ in range(max_iter):
            expected, evidence = beliefs.expected_counts(states, weights, plan, n_jobs)
            fit = weights @ evidence + pulls[pulls > 0] @ beliefs.layout.log_cells[pulls > 0, 0]
            beliefs = _from_counts(beliefs, known + expected, alpha)
            if fit - before < _SETTLED * rows.weights.sum():
                return beliefs, True
            before = float(fit)
    return beliefs, False


def _distinct(states: Ints, weights: Floats) -> tuple[Ints, Floats]:
    """Rows that agree, as one."""
    _, places, inverse = np.unique(row_keys(states, len(weights)), return_index=True, return_inverse=True)
    return states.take(places, axis=1), np.bincount(inverse, weights).astype(np.float64)
