"""Naive Bayes in three stages: what to count, counts that add up over batches, and the model from the counts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from rulewood.learn.bayes.counting import Rows, count
from rulewood.learn.bayes.densities import N_KERNELS, Moments, measure, normals_from
from rulewood.learn.bayes.discretise import even_edges, learn_variables, with_edges
from rulewood.learn.result import Learned, as_shares
from rulewood.models.network import CLASS, Network
from rulewood.models.variables import Variables
from rulewood.runtime.arrays import Floats, Ints
from rulewood.table.dataset import Dataset
from rulewood.table.schema import Schema


class Design(NamedTuple):
    """What to count. Batches that are counted under one design can be added."""

    variables: Variables
    measured: Ints
    """The ordered columns that get a density."""
    kernel_edges: dict[int, Floats] | None
    """For kernel densities, the bins whose rows share a kernel."""


@dataclass(frozen=True, eq=False)
class NaiveCounts:
    cells: Floats
    """Shape (1 + n_states, n_classes): the class totals, then each variable's states."""
    moments: Moments | None

    def __add__(self, other: "NaiveCounts") -> "NaiveCounts":
        moments = self.moments + other.moments if self.moments and other.moments else None
        return NaiveCounts(self.cells + other.cells, moments)


def design_naive_bayes(data: Dataset, numeric: str, n_jobs: int | None = None) -> Design:
    if numeric == "binned":
        return Design(learn_variables(data, n_jobs=n_jobs), np.empty(0, np.int32), None)
    measured = data.usable_columns[data.schema.n_levels[data.usable_columns] == 0]
    return Design(with_edges(data, {}), measured, even_edges(data, N_KERNELS, n_jobs) if numeric == "kernel" else None)


def naive_family(n_variables: int) -> Ints:
    return np.arange(CLASS, n_variables, dtype=np.int32)[:, None]


def count_naive_bayes(data: Dataset, design: Design, n_jobs: int | None = None) -> NaiveCounts:
    cells = count(Rows.of(data, design.variables, n_jobs), naive_family(len(design.variables)), n_jobs)
    moments = measure(data, design.measured, design.kernel_edges, n_jobs) if design.measured.size else None
    return NaiveCounts(cells, moments)


def naive_bayes_from(counts: NaiveCounts, design: Design, schema: Schema, alpha: float) -> Learned:
    variables, cells = design.variables, counts.cells
    prior, family = as_shares(cells[0]), naive_family(len(variables))
    with np.errstate(divide="ignore"):
        log_cells = np.log(np.vstack([prior, laplace(cells[1:], variables.n_states, alpha)]))
    normals = normals_from(counts.moments, design.measured, schema) if counts.moments else None
    members = np.ones(1), np.array([0, len(family)], np.int32)
    network = Network(
        variables, prior, *members, family, family[:, 0] != CLASS, family[::-1, 0].copy(), log_cells, cells, normals
    )
    return Learned(network, {})


def _sums(cells: Floats, n_states: Ints) -> Floats:
    return np.add.reduceat(cells, np.cumsum(n_states) - n_states) if len(n_states) else cells


def laplace(cells: Floats, n_states: Ints, alpha: float) -> Floats:
    """P(state | class) for each variable. With no weight and no ``alpha``, every state is as likely as the next."""
    empty = np.repeat(_sums(cells, n_states) == 0, n_states, axis=0)
    smoothed = np.where(empty, 1, cells + alpha)
    return smoothed / np.repeat(_sums(smoothed, n_states), n_states, axis=0)


def class_information(cells: Floats, n_states: Ints) -> Floats:
    """Each variable's mutual information with the class where it is known, times that known weight."""
    by_state, by_class = cells.sum(axis=1), _sums(cells, n_states)
    known = by_class.sum(axis=1)
    within_states = _sums(xlogy(cells, cells).sum(axis=1) - xlogy(by_state, by_state), n_states)
    return np.maximum(within_states - xlogy(by_class, by_class).sum(axis=1) + xlogy(known, known), 0)


def learn_naive_bayes(data: Dataset, *, alpha: float, numeric: str, n_jobs: int | None = None) -> Learned:
    design = design_naive_bayes(data, numeric, n_jobs)
    return naive_bayes_from(count_naive_bayes(data, design, n_jobs), design, data.schema, alpha)
