"""python -m benchmarks.j48: how closely C45Classifier follows Weka's J48 on each set of the suite."""

import numpy as np
import polars as pl

import rulewood as rw
from benchmarks.accuracy import cross_validate
from benchmarks.tables import SHARED, suite_names, suite_set


def main() -> None:
    predictions = pl.read_parquet(SHARED / "reference" / "predictions.parquet").filter(peer="weka-j48").sort("row")
    trees = pl.read_csv(SHARED / "reference" / "j48_full.csv").filter(peer="weka-j48")
    shares, n_equal = [], 0
    print("| set | rows predicted otherwise | leaves: ours / J48 |\n|---|---|---|")
    for name in suite_names():
        same = (
            cross_validate(rw.C45Classifier, name).predictions
            == predictions.filter(dataset=name)["predicted"].to_numpy()
        )
        ours, theirs = rw.C45Classifier().fit(*suite_set(name)[:2]).n_leaves_, trees.filter(dataset=name)["leaves"][0]
        shares.append(same.mean())
        n_equal += ours == theirs
        print(f"| {name} | {np.sum(~same)} of {len(same)} | {ours} / {theirs} |")
    print(f"| mean | {1 - np.mean(shares):.3%} | equal on {n_equal} of {len(shares)} |")


if __name__ == "__main__":
    main()
