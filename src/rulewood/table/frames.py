"""Any table seen as named columns, and result frames in the library that the user works with."""

import sys
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewood.runtime.errors import DataError, listing
from rulewood.table.cells import Cells, cells_of


@dataclass(frozen=True)
class Frame:
    names: list[str]
    named: bool
    n_rows: int
    column: Callable[[int], Any]
    matrix: NDArray[Any] | None = None
    """The whole table, where it is one array of numbers."""

    def cells(self, position: int) -> Cells:
        return cells_of(self.column(position), self.names[position])


def column_jobs(n_rows: int, n_jobs: int | None) -> int | None:
    return n_jobs if n_rows >= 30_000 else 1  # Shorter columns spend their time holding the GIL.


def is_pandas(table: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(table, pandas.DataFrame | pandas.Series)


def is_dask(table: object) -> bool:
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(table, frames.DataFrame)


def as_frame(table: Any) -> Frame:
    """View a NumPy array, a pandas, polars or Arrow table, a dict of columns, or a list of rows or of dicts."""
    polars, sparse = sys.modules.get("polars"), sys.modules.get("scipy.sparse")
    if isinstance(table, Frame):
        return table
    if isinstance(table, np.ndarray):
        return _of_array(table)
    if is_dask(table):
        raise DataError(
            "Only fit, predict, predict_proba and compare take a Dask DataFrame. This needs the rows in memory: pass "
            "table.compute(), or a sample such as table.sample(frac=0.01, random_state=0).compute()."
        )
    if is_pandas(table) and table.ndim == 2:
        return _of_pandas(table)
    if polars and isinstance(table, polars.LazyFrame):
        table = table.collect()
    if polars and isinstance(table, polars.DataFrame):
        return _of_columns(table.columns, table.height, table.to_series)
    if hasattr(table, "column_names") and hasattr(table, "num_rows"):
        return _of_columns(table.column_names, table.num_rows, table.column)
    if sparse and sparse.issparse(table):
        raise DataError("Sparse input is not supported. Convert it with X.toarray().")
    if isinstance(table, list | tuple) and table and all(isinstance(row, Mapping) for row in table):
        table = {name: [row.get(name) for row in table] for name in dict.fromkeys(key for row in table for key in row)}
    if isinstance(table, Mapping):
        return _of_mapping(table)
    if hasattr(table, "__arrow_c_stream__") and not hasattr(table, "__array__"):
        import polars as pl

        return as_frame(pl.DataFrame(table))
    return _of_array(np.asarray(table, dtype=object if isinstance(table, list | tuple) else None))


def _of_pandas(table: Any) -> Frame:
    kinds = set(table.dtypes.tolist())
    if len(kinds) == 1 and isinstance(kind := kinds.pop(), np.dtype) and kind.kind in "fiu":
        matrix = table.to_numpy()  # Taking each column from pandas costs as much as encoding 10,000 cells.
        return _of_columns(table.columns.tolist(), len(table), lambda position: matrix[:, position], matrix)
    return _of_columns(table.columns.tolist(), len(table), lambda position: table.iloc[:, position])


def _of_mapping(table: Mapping[Any, Any]) -> Frame:
    columns = list(table.values())
    sizes = {-1 if isinstance(column, str) or not hasattr(column, "__len__") else len(column) for column in columns}
    if len(sizes) > 1 or -1 in sizes:
        raise DataError("A dict must map each column name to a list, all of one length. For one row, pass [row].")
    return _of_columns(list(table), sizes.pop() if sizes else 0, columns.__getitem__)


def _of_array(array: NDArray[Any]) -> Frame:
    if array.dtype.names:
        return _of_mapping({name: array[name] for name in array.dtype.names})
    if array.ndim != 2:
        raise DataError(
            f"Expected a 2D table of rows and columns, got a {array.ndim}D array. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    masked = isinstance(array, np.ma.MaskedArray)
    plain = array if masked else np.asarray(array)
    matrix = plain if plain.dtype.kind in "fiu" and not masked else None
    return Frame(_numbered(plain.shape[1]), False, len(plain), lambda position: plain[:, position], matrix)


def _of_columns(
    labels: list[Any], n_rows: int, column: Callable[[int], Any], matrix: NDArray[Any] | None = None
) -> Frame:
    if labels and all(isinstance(label, int | np.integer) for label in labels) and labels == list(range(len(labels))):
        return Frame(_numbered(len(labels)), False, n_rows, column, matrix)
    names = [str(label) for label in labels]
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise DataError(f"The table has duplicate column names: {listing(repeated)}. Give each column its own name.")
    return Frame(names, True, n_rows, column, matrix)


@lru_cache(8)
def _numbered(n_columns: int) -> list[str]:
    return [f"x{position}" for position in range(n_columns)]


def result_frame(columns: Mapping[str, Any], *, pandas: bool, index_of: Any = None) -> Any:
    """A pandas frame if asked for and installed, with the row labels of ``index_of``; otherwise a polars frame."""
    if pandas and find_spec("pandas"):
        import pandas as pd

        return pd.DataFrame(dict(columns), index=index_of.index if is_pandas(index_of) else None)
    import polars as pl

    return pl.DataFrame(
        {name: data.tolist() if getattr(data, "dtype", None) == "O" else data for name, data in columns.items()}
    )
