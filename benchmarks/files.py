"""python -m benchmarks.files [TABLE...]: read_table against polars.read_csv on clean CSV files."""

import argparse
import statistics
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

import rulewood as rw
from benchmarks.harness import timed
from benchmarks.tables import SHARED, case
from rulewood.table.encoding import encode_training


def _resampled(table: pl.DataFrame, n_rows: int) -> pl.DataFrame:
    return table.sample(n_rows, with_replacement=True, seed=0)


def _customers(n_rows: int) -> pl.DataFrame:
    """A key, a date, amounts, counts and levels."""
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": "C" + pl.Series(rng.permutation(n_rows)).cast(pl.String),
            "joined": pl.Series(rng.integers(17_000, 20_000, n_rows)).cast(pl.Date),
            **{f"amount{index}": rng.lognormal(5, 1, n_rows).round(2) for index in range(4)},
            **{f"count{index}": rng.poisson(8, n_rows) for index in range(3)},
            **{f"kind{index}": rng.choice(["basic", "plus", "family and friends"], n_rows) for index in range(3)},
        }
    )


def _floats(n_rows: int, n_columns: int) -> pl.DataFrame:
    return pl.DataFrame(np.random.default_rng(0).normal(size=(n_rows, n_columns)))


TABLES: dict[str, Callable[[int], pl.DataFrame]] = {
    "flights": lambda n_rows: _resampled(case("flights").X, n_rows),
    "adult": lambda n_rows: _resampled(pl.read_parquet(SHARED / "suite" / "adult.parquet"), n_rows),
    "titanic": lambda n_rows: _resampled(pl.read_csv(SHARED / "files" / "titanic.csv"), n_rows),
    "customers": _customers,
    "floats": lambda n_rows: _floats(n_rows, 10),
    "wide": lambda n_rows: _floats(n_rows // 200, 2_000),
}


def measure(table: pl.DataFrame, path: Path, repeats: int) -> list[float]:
    """Medians for polars, for us, and for us with a schema. The sides take turns, after one warm-up each."""
    table.write_csv(path)
    some = rw.read_table(path).head(20_000)
    schema = encode_training(some, np.arange(len(some)) % 2).schema
    sides = [
        lambda: pl.read_csv(path),
        lambda: rw.read_table(path),
        lambda: rw.read_table(path, schema=schema, needed=[c.name for c in schema.columns if len(c.levels) < 5_000]),
    ]
    rounds = [[timed(side)[0] for side in sides] for _ in range(repeats + 1)]
    return [statistics.median(seconds) for seconds in zip(*rounds[1:], strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; all by default")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore", rw.RulewoodWarning)
    print(
        "| table | rows | columns | MB | polars, s | ours, s | ratio | with a schema, s | ratio |\n" + "|---" * 9 + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in options.tables or TABLES:
            table, path = TABLES[name](options.rows), Path(folder) / "table.csv"
            peer, *ours = measure(table, path, options.repeats)
            figures = " | ".join(f"{seconds:.2f} | {seconds / peer:.2f}x" for seconds in ours)
            size = f"{table.height:,} | {table.width:,} | {path.stat().st_size / 1e6:.0f}"
            print(f"| {name} | {size} | {peer:.2f} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
