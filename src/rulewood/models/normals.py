"""Numeric columns of a naive Bayes model as normal densities: one for each class, or a mixture of kernels."""

import math
from dataclasses import dataclass

import numpy as np

from rulewood.models.shape import are_distributions, require, within
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.errors import DataError
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import parallel_ranges
from rulewood.table.schema import Schema


@dataclass(frozen=True, eq=False)
class Normals:
    """A known value's density in a class is the sum over kernels of ``share * N(value; mean, deviation)``.

    The three arrays have shape (n_columns, n_classes, n_kernels). Gaussian naive Bayes has one kernel. A kernel of
    share 0 is padding. A missing value contributes a factor of 1.
    """

    columns: Ints
    names: tuple[str, ...]
    shares: Floats
    means: Floats
    deviations: Floats

    @property
    def log_peaks(self) -> Floats:
        """The log of each kernel's height at its mean."""
        with np.errstate(divide="ignore"):
            return np.log(self.shares) - np.log(self.deviations) - math.log(2 * math.pi) / 2

    def add_log_densities(self, values: Floats, scores: Floats, n_jobs: int | None = None) -> None:
        """Add every column's log density to ``scores``, of shape (n_rows, n_classes)."""
        sums = self._log_densities(values, np.zeros(len(self.columns), np.int32), 1, n_jobs)[0]
        if not np.isfinite(best := sums.max(axis=0)).all():
            cells = values[self.columns, np.isfinite(best).argmin()]
            with np.errstate(over="ignore"):
                worst = np.nanargmax(np.abs(cells - self.means[:, 0, 0]) / self.deviations[:, 0, 0])
            raise too_far(self.names[worst], cells[worst])
        scores += sums.T

    def add_each_log_density(self, values: Floats, terms: Floats, n_jobs: int | None = None) -> None:
        """Add each column's to its own row of ``terms``, of shape (n_table_columns, n_rows, n_classes)."""
        terms += self._log_densities(values, self.columns, len(terms), n_jobs).transpose(0, 2, 1)

    def _log_densities(self, values: Floats, targets: Ints, n_targets: int, n_jobs: int | None) -> Floats:
        """Shape (n_targets, n_classes, n_rows): the sums of the columns that have each target."""
        values, sums = np.ascontiguousarray(values), np.zeros((n_targets, self.means.shape[1], values.shape[1]))
        arrays = values, self.columns, targets, self.log_peaks, self.means, self.deviations
        add, grain = _add_normals if self.means.shape[2] == 1 else _add_mixtures, max(256, 4_000_000 // self.means.size)
        parallel_ranges(lambda start, stop: add(*arrays, start, stop, sums), values.shape[1], grain, n_jobs)
        return sums

    def validate(self, schema: Schema) -> None:
        require(self.columns.shape == (len(self.names),) and self.names, "densities without columns")
        require(within(self.columns, 0, len(schema.columns)), "a density whose column does not exist")
        require(np.all(np.diff(self.columns) > 0) and not schema.n_levels[self.columns].any(), "misplaced densities")
        require(
            self.means.ndim == 3 and self.shares.shape == self.means.shape == self.deviations.shape, "bad densities"
        )
        require(self.means.shape[:2] == (len(self.names), len(schema.classes)), "densities of the wrong shape")
        require(np.isfinite(self.means).all() and np.isfinite(self.deviations).all(), "a density that is not finite")
        require(np.all(self.deviations > 0) and are_distributions(self.shares), "bad densities")


def log_sum(terms: Floats) -> Floats:
    """The log of the sum of the exponentials along the first axis. It overwrites ``terms``."""
    top = terms.max(axis=0)
    terms -= np.maximum(top, np.finfo(np.float64).min)
    np.maximum(terms, -100, out=terms)  # Negligible either way, and underflow is slow.
    return top + np.log(np.exp(terms, out=terms).sum(axis=0))


def too_far(name: str, value: float) -> DataError:
    return DataError(
        f"Column {name!r} holds {value}, which has no normal density. "
        "Use numeric='binned', which orders infinite and extreme values, or make such cells null."
    )


@kernel
def _add_normals(
    values: Floats,
    columns: Ints,
    targets: Ints,
    log_peaks: Floats,
    means: Floats,
    deviations: Floats,
    start: int,
    stop: int,
    out: Floats,
) -> None:
    for block in range(start, stop, 1024):
        for slot in range(columns.size):
            cells = values[columns[slot]]
            for label in range(out.shape[1]):
                peak, mean, sharpness = log_peaks[slot, label, 0], means[slot, label, 0], 1 / deviations[slot, label, 0]
                sums = out[targets[slot], label]
                for row in range(block, min(block + 1024, stop)):
                    distance = (cells[row] - mean) * sharpness
                    sums[row] += peak - distance * distance / 2 if distance == distance else 0.0


def _add_mixtures(
    values: Floats,
    columns: Ints,
    targets: Ints,
    log_peaks: Floats,
    means: Floats,
    deviations: Floats,
    start: int,
    stop: int,
    out: Floats,
) -> None:
    """NumPy's exponential is vectorised, and a kernel's is not."""
    block = 1 + 2**17 // means[0].size
    for slot, column in enumerate(columns.tolist()):
        for first in range(start, stop, block):
            cells = values[column, first : min(first + block, stop)]
            terms = np.empty((means.shape[2], means.shape[1], len(cells)))
            _fill_terms(cells, log_peaks[slot], means[slot], deviations[slot], terms)
            out[targets[slot], :, first : first + len(cells)] += np.where(np.isnan(cells), 0, log_sum(terms))


@kernel
def _fill_terms(cells: Floats, log_peaks: Floats, means: Floats, deviations: Floats, out: Floats) -> None:
    for label in range(means.shape[0]):
        for part in range(means.shape[1]):
            peak, mean, sharpness = log_peaks[label, part], means[label, part], 1 / deviations[label, part]
            for row in range(cells.size):
                out[part, label, row] = peak - ((cells[row] - mean) * sharpness) ** 2 / 2
