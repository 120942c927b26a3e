"""Turning a table of small codes between its two layouts: by column and by row."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rulewood.runtime.threads import parallel_ranges

Codes = TypeVar("Codes", bound=NDArray[Any])

_CELLS_AT_A_TIME = 500_000


def transposed(codes: Codes, n_jobs: int | None = 1) -> Codes:
    """A contiguous copy, made in pieces that fit the cache and let Ctrl-C in."""
    out = np.empty_like(codes, shape=codes.shape[::-1], order="C")
    source, target = (codes, out.T) if len(codes) > len(out) else (codes.T, out)

    def copy(start: int, stop: int) -> None:
        target[start:stop] = source[start:stop]

    parallel_ranges(copy, len(source), _CELLS_AT_A_TIME // (min(codes.shape) + 1), n_jobs)
    return out
