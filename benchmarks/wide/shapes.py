"""The awkward tables, and each as the frame that a user would hold."""

from typing import Any

import numpy as np
import polars as pl

# Rows, columns and classes.
TABLES = {
    "plain": (20_000, 20, 2),
    "100-rows": (100, 20, 2),
    "2000-columns": (1_000, 2_000, 2),
    "100-classes": (20_000, 20, 100),
    "10000-levels": (20_000, 20, 2),
    "half-missing": (20_000, 20, 2),
    "weighted": (20_000, 20, 2),
    "sorted": (20_000, 20, 2),
    "200000-rows": (200_000, 20, 2),
    "2000000-rows": (2_000_000, 20, 2),
}


def table(
    name: str, n_rows: int | None = None, *, regression: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Features, targets and weights. The last column of ``10000-levels`` holds codes."""
    full, n_columns, n_classes = TABLES[name]
    rng, n_rows = np.random.default_rng(1), n_rows or full
    X = rng.normal(size=(n_rows, n_columns)).round(3)
    score = X[:, 0] + X[:, 1] * X[:, 2] + np.abs(X[:, 3]) + (X[:, 4] > 1) + rng.normal(size=n_rows) / 2
    y = score if regression else np.searchsorted(np.quantile(score, np.arange(1, n_classes) / n_classes), score)
    if name == "10000-levels":
        X[:, -1] = rng.integers(10_000, size=n_rows)
    if name == "half-missing":
        X[rng.random(X.shape) < 0.5] = np.nan
    order = np.lexsort((X[:, 0], y)) if name == "sorted" else slice(None)
    return X[order], y[order], rng.exponential(size=n_rows) if name == "weighted" else None


def as_polars(name: str, X: np.ndarray) -> pl.DataFrame:
    frame = pl.DataFrame(X, orient="row", nan_to_null=True)
    if name == "10000-levels":
        frame = frame.with_columns(pl.format("v{}", pl.nth(-1).cast(pl.Int64)).alias(frame.columns[-1]))
    return frame


def as_input(interface: str, name: str, X: np.ndarray) -> Any:
    if interface == "numpy":
        return X
    frame = as_polars(name, X)
    return frame.to_pandas() if interface == "pandas" else frame
