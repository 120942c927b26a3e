"""The one row that a picture or a worked example follows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rulewood.models.model import Model
from rulewood.runtime.errors import DataError
from rulewood.table.frames import is_pandas
from rulewood.table.scoring import Scoring


def one_row(model: Model, row: Any) -> Scoring:
    """From a table of one row, a dict, a pandas Series or a sequence of cells."""
    if is_pandas(row) and row.ndim == 1:
        row = row.to_frame().T.infer_objects()
    elif isinstance(row, Mapping):
        row = row if all(np.ndim(cell) for cell in row.values()) else [row]
    elif isinstance(row, list | tuple | np.ndarray) and np.ndim(row) == 1:
        row = row if len(row) and isinstance(row[0], Mapping) else [list(row)]
    scoring = model.encode(row)
    if (n_rows := scoring.values.shape[1]) != 1:
        raise DataError(f"row holds {n_rows:,} rows. Pass one, such as X[:1] or a dict from column to value.")
    return scoring
