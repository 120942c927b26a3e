"""Terms for Bayes models: each column's log probability given the class and its parents.

In naive Bayes, and in one network under the class with nothing missing, those are the whole score. Otherwise a column
that has no such cell (its parent is missing, or it is the class's parent) takes its log probability given the class
alone, and these columns share what is then left of the score. Several networks give the mean of their terms, and all
known columns share what is left.
"""

from functools import cached_property

import numpy as np

from rulewood.explain.terms.additive import Additive
from rulewood.models.inference import NONE, Layout, find_cells
from rulewood.models.network import CLASS, Network
from rulewood.models.variables import MISSING
from rulewood.runtime.arrays import Flags, Floats, Ints, Longs
from rulewood.runtime.kernel import kernel

_VARIABLES_AT_A_TIME = 64


def log_prior(network: Network) -> Floats:
    return network.log_joint(np.full((len(network.variables), 1), MISSING, dtype=np.int32))[0]


def log_likelihoods(network: Network) -> Floats:
    """log P(state | class) with the other variables summed out: a row for each state of each variable in turn."""
    n_variables, prior = len(network.variables), log_prior(network)
    parts = [np.empty((0, len(prior)))]
    for start in range(0, n_variables, _VARIABLES_AT_A_TIME):
        asked = np.arange(start, min(start + _VARIABLES_AT_A_TIME, n_variables))
        above, kept = network.above(asked) if len(asked) < n_variables else (network, asked)
        sizes = network.variables.n_states[asked]
        states = np.full((len(kept), sizes.sum()), MISSING, np.int32)
        rows = np.arange(sizes.sum())
        states[np.repeat(np.searchsorted(kept, asked), sizes), rows] = rows - np.repeat(np.cumsum(sizes) - sizes, sizes)
        parts.append(above.log_joint(states))
    return np.concatenate(parts) - np.where(np.isinf(prior), 0, prior)


def network_terms(network: Network) -> Additive:
    terms = _Terms(network)
    return Additive(terms.base, terms, is_log=True)


class _Terms:
    def __init__(self, network: Network) -> None:
        self.network, self.base = network, log_prior(network)
        n_states, family = network.variables.n_states, network.family
        self.first_state = np.cumsum(n_states, dtype=np.int64) - n_states
        self.table_weights = np.repeat(network.weights, np.diff(network.first_table))
        self.above_class = np.isin(np.arange(len(n_states)), family[family[:, 0] == CLASS, 1:])

    @cached_property
    def alone(self) -> Floats:
        return log_likelihoods(self.network)

    def __call__(self, values: Floats, n_jobs: int | None) -> Floats:
        network, n_rows = self.network, values.shape[1]
        terms = np.zeros((len(values), n_rows, len(self.base)))
        scores = network.scores(values, n_jobs)
        self._add_densities(values, terms, n_jobs)
        states, columns = network.variables.states(values, n_jobs), network.variables.columns
        is_loose = np.zeros(states.shape, dtype=np.bool_)
        needs_alone = not network.is_naive and (self.above_class.any() or states.min() == MISSING)
        alone = self.alone if needs_alone else np.empty((0, len(self.base)))
        tables = (network.layout, self.table_weights, columns, self.above_class, alone, self.first_state)
        _add_cells(*tables, states, np.empty(n_rows, np.int64), is_loose, terms)
        if not network.is_naive:
            sharing = np.where(is_loose.any(axis=0) & (len(network.weights) == 1), is_loose, states != MISSING)
            self._share_rest(scores, sharing, terms)
        terms[:, np.isinf(scores).all(axis=1)] = 0  # With every class ruled out, the model answers with its prior.
        is_finite = np.isfinite(terms)
        terms -= terms.sum(axis=2, where=is_finite, keepdims=True) / np.maximum(1, is_finite.sum(axis=2, keepdims=True))
        return terms.transpose(1, 0, 2)

    def _add_densities(self, values: Floats, terms: Floats, n_jobs: int | None) -> None:
        if (normals := self.network.normals) is not None:
            normals.add_each_log_density(values, terms, n_jobs)

    def _share_rest(self, scores: Floats, sharing: Flags, terms: Floats) -> None:
        terms[np.isinf(terms) & np.isfinite(scores)] = 0  # One member ruled the class out, but not all.
        with np.errstate(invalid="ignore"):
            rest = (scores - self.base - terms.sum(axis=0)) / np.maximum(1, sharing.sum(axis=0))[:, None]
        rest[np.isnan(rest)] = 0  # The terms already rule the class out.
        terms[self.network.variables.columns] += np.where(sharing[:, :, None], rest, 0)


@kernel
def _add_cells(
    layout: Layout,
    table_weights: Floats,
    columns: Ints,
    above_class: Flags,
    alone: Floats,
    first_state: Longs,
    states: Ints,
    where: Longs,
    is_loose: Flags,
    out: Floats,
) -> None:
    for table in range(table_weights.size):
        child = layout.family[table, 0]
        if child == NONE or table_weights[table] == 0:
            continue
        find_cells(states, layout.family[table], layout.stride[table], layout.start[table], 0, where.size, where)
        for row in range(where.size):
            if states[child, row] == MISSING:
                continue
            loose = where[row] < 0 or above_class[child]
            is_loose[child, row] |= loose
            cells = alone[first_state[child] + states[child, row]] if loose else layout.log_cells[where[row]]
            for label in range(cells.size):
                out[columns[child], row, label] += table_weights[table] * cells[label]
