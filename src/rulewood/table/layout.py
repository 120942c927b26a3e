"""Turning a table of small codes between its two layouts: by column and by row."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rulewood.runtime.kernel import kernel
from rulewood.runtime.threads import parallel_ranges

Codes = TypeVar("Codes", bound=NDArray[Any])

_CELLS_AT_A_TIME = 1_000_000
_BLOCK = 64


def transposed(codes: Codes, n_jobs: int | None = 1) -> Codes:
    """A contiguous copy."""
    source, out = np.ascontiguousarray(codes), np.empty_like(codes, shape=codes.shape[::-1], order="C")
    grain = max(_BLOCK, _CELLS_AT_A_TIME // max(1, len(codes)))
    parallel_ranges(lambda start, stop: _transpose(source, start, stop, out), len(out), grain, n_jobs)
    return out


@kernel
def _transpose(source: NDArray[Any], start: int, stop: int, out: NDArray[Any]) -> None:
    for first in range(start, stop, _BLOCK):
        for line in range(source.shape[0]):
            for place in range(first, min(first + _BLOCK, stop)):
                out[place, line] = source[line, place]
