"""Tables that are one array of numbers, which are copied whole instead of column by column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewood.runtime.arrays import Flags, Floats, Ints
from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import parallel_ranges

_CELLS_WORTH_A_THREAD = 400_000
_CELLS_WORTH_A_KERNEL = 20_000


def copy_columns(matrix: NDArray[Any], sources: Ints, targets: Ints, out: Floats, n_jobs: int | None) -> Flags:
    """Copy the ``sources`` columns of a matrix into the ``targets`` rows of ``out``. Returns which hold a NaN."""
    gaps = np.zeros(len(sources), dtype=np.bool_)
    suits_kernel = matrix.flags.forc and matrix.dtype in (np.float32, np.float64)

    def copy_by_kernel(start: int, stop: int) -> None:
        flat = matrix.ravel("K")
        flat.flags.writeable = False  # One signature, whether or not the caller's array is writable.
        row_step, column_step = (matrix.shape[1], 1) if matrix.flags.c_contiguous else (1, len(matrix))
        _copy(flat, row_step, column_step, sources, targets, start, stop, out, gaps)

    def copy_by_numpy(start: int, stop: int) -> None:
        out[targets, start:stop] = block = matrix[start:stop].T[sources]
        if matrix.dtype.kind == "f":
            gaps[np.isnan(block).any(axis=1)] = True

    copy = copy_by_kernel if suits_kernel and matrix.size > _CELLS_WORTH_A_KERNEL else copy_by_numpy
    parallel_ranges(copy, len(matrix), max(128, _CELLS_WORTH_A_THREAD // max(1, len(sources))), n_jobs)
    return gaps


@kernel
def _copy(
    flat: NDArray[Any],
    row_step: int,
    column_step: int,
    sources: Ints,
    targets: Ints,
    start: int,
    stop: int,
    out: Floats,
    gaps: Flags,
) -> None:
    # A block of rows stays in the cache while each column is drawn from it.
    block = 128 if row_step > 1 else stop - start
    for first in range(start, stop, block):
        for slot in range(sources.size):
            cells, target, found = flat[sources[slot] * column_step :], out[targets[slot]], False
            for row in range(first, min(first + block, stop)):
                target[row] = cell = cells[row * row_step]
                found |= cell != cell
            if found:
                gaps[slot] = True
