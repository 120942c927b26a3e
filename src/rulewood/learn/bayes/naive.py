"""Naive Bayes in three stages: what to count, counts that add up over batches, and the model from the counts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulewood.learn.bayes.counting import Rows, count
from rulewood.learn.bayes.densities import N_KERNELS, Moments, measure, normals_from
from rulewood.learn.bayes.discretise import learn_edges, with_edges
from rulewood.learn.bayes.information import each_information
from rulewood.learn.bayes.tables import smoothed_rows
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


def design_naive_bayes(data: Dataset, numeric: str, min_bins: int, n_jobs: int | None = None) -> Design:
    if numeric == "binned":
        edges = learn_edges(data, min_bins=min_bins, capped=True, n_jobs=n_jobs)
        return Design(with_edges(data, edges), np.empty(0, np.int32), None)
    measured = data.usable_columns[data.schema.n_levels[data.usable_columns] == 0]
    stretches = learn_edges(data, min_bins=N_KERNELS, supervised=False, n_jobs=n_jobs) if numeric == "kernel" else None
    return Design(with_edges(data, {}), measured, stretches)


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
        log_cells = np.log(np.vstack([prior, smoothed_rows(cells[1:], variables.n_states, alpha)]))
    normals = normals_from(counts.moments, design.measured, schema) if counts.moments else None
    members = np.ones(1), np.array([0, len(family)], np.int32)
    network = Network(
        variables, prior, *members, family, family[:, 0] != CLASS, family[::-1, 0].copy(), log_cells, cells, normals
    )
    return Learned(network, _record(counts, design, schema))


def _record(counts: NaiveCounts, design: Design, schema: Schema) -> dict[str, Floats]:
    """The importances, and what adding a batch needs beyond the network."""
    information, record = np.zeros(len(schema.columns)), {}
    information[design.variables.columns] = each_information(counts.cells[1:], design.variables.n_states)
    if counts.moments:
        information[design.measured] = counts.moments.information()
        record = {"measured": design.measured.astype(np.float64), **vars(counts.moments)}
        if design.kernel_edges is not None:
            record["kernel_edges"] = padded = np.full((len(design.measured), N_KERNELS - 1), np.nan)
            for row, column in zip(padded, design.measured.tolist(), strict=True):
                edges = design.kernel_edges.get(column, ())
                row[: len(edges)] = edges
    return {"importances": as_shares(information), **record}
