"""Small tables and helpers that many tests use."""

import datetime as dt
import os
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rulewood as rw

EXAMPLES = Path(__file__).parents[1] / "examples"

AWKWARD = [
    "a,b",
    "it's",
    'say "hi"',
    "back\\slash",
    "line\nbreak",
    "<b>",
    "R&D",
    "中文",
    "select",
    "'); DROP TABLE t; --",
]


def needs(present, reason):
    """Skip on a bare clone; fail in CI, where everything must run."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def buys_computer():
    table = pl.read_csv(EXAMPLES / "buys_computer.csv")
    return table.drop("buys_computer"), table["buys_computer"]


def split_pair(low, high, n_low=60, n_high=60):
    """One column, x: ``low`` in the rows of class a and ``high`` in those of class b."""
    return pl.DataFrame({"x": [low] * n_low + [high] * n_high}), np.array(["a"] * n_low + ["b"] * n_high)


def exclusive_or(levels="pq"):
    rows = list(product(levels, repeat=2)) * 30
    return pl.DataFrame(rows, schema=["u", "v"], orient="row"), np.array(["ab"[u != v] for u, v in rows])


def mixed_table(seed, n_rows=300, n_classes=3, gaps=0.1):
    """Numbers, whole numbers, text, Booleans and dates, with gaps, and noisy labels that depend on them all."""
    rng = np.random.default_rng(seed)
    size, count, day = rng.normal(size=n_rows).round(2), rng.integers(8, size=n_rows), rng.integers(400, size=n_rows)
    colour, flag = rng.integers(5, size=n_rows), rng.random(n_rows) < 0.4
    score = (
        size + count / 4 + np.array([0, 2, -1, 1, -2])[colour] * 0.7 + flag + day / 300 + rng.normal(size=n_rows) / 2
    )
    labels = np.searchsorted(np.quantile(score, np.arange(1, n_classes) / n_classes), score)
    X = pl.DataFrame(
        {
            "size": size,
            "count": count,
            "colour": np.array(["red", "green", "blue", "grey", "pink"])[colour],
            "flag": flag,
            "day": [dt.date(2024, 1, 1) + dt.timedelta(days=int(days)) for days in day],
        }
    )
    X = pl.DataFrame([column.clone().scatter(np.flatnonzero(rng.random(n_rows) < gaps), None) for column in X])
    return X, np.array([f"c{label}" for label in labels])


def reloaded(model, folder):
    model.save(folder / "model.rwm")
    return rw.load(folder / "model.rwm")
