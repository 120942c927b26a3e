"""One 64-bit key for each row: equal rows share it, and any two others all but never do."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewood.runtime.arrays import Floats, Words
from rulewood.runtime.instructions import bits_of
from rulewood.runtime.kernel import inline, kernel
from rulewood.runtime.threads import checkpoint


def row_keys(columns: Iterable[NDArray[Any]], n_rows: int, seed: int = 0) -> Words:
    """Cells are compared as 64-bit floats, and NaN equals NaN. The keys can serve as a random order."""
    keys = np.full(n_rows, seed, dtype=np.uint64)
    for cells in columns:
        checkpoint()
        _stir_cells(np.require(cells, np.float64, ("C", "W")), keys)
    return keys


@inline
def stirred(key: np.uint64, word: int) -> np.uint64:
    mixed = key ^ np.uint64(word)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    return mixed ^ mixed >> np.uint64(29)


@kernel
def _stir_cells(cells: Floats, keys: Words) -> None:
    for row in range(keys.size):
        keys[row] = stirred(keys[row], bits_of(cells[row] + 0.0) if cells[row] == cells[row] else 1)
