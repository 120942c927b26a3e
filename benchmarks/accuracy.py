"""python -m benchmarks.accuracy [LEARNER...]: ten-fold results on the suite, beside a peer's on the same sets."""

import argparse
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import gather
from benchmarks.tables import SHARED, suite_names, suite_set


class Result(NamedTuple):
    accuracy: float
    log_loss: float
    size: float
    """Conditions for rules, leaves for a tree, NaN for other models."""
    predictions: np.ndarray


def cross_validate(make: Callable[[], Any], name: str) -> Result:
    X, y, folds = suite_set(name)
    predictions, truth, sizes = np.empty_like(y), np.zeros(len(y)), []
    for fold in range(10):
        held = folds == fold
        model = make().fit(X.filter(~held), y[~held])
        probabilities = model.predict_proba(X.filter(held))
        predictions[held] = model.classes_[probabilities.argmax(axis=1)]
        truth[held] = (probabilities * (model.classes_ == y[held, None])).sum(axis=1)
        sizes.append(getattr(model, "n_conditions_", getattr(model, "n_leaves_", np.nan)))
    return Result(np.mean(predictions == y), -np.log(truth.clip(1e-15)).mean(), np.mean(sizes), predictions)


def _line(label: str, peer: str, ours: np.ndarray, theirs: np.ndarray) -> str:
    """Figures have a row for each set. Sizes are geometric means, with a floor of 1."""
    cells = []
    for column, digits in enumerate((4, 3, 1)):
        both = ours[:, column], theirs[:, column]
        mine, other = (np.exp(np.log(part.clip(1)).mean()) if column == 2 else part.mean() for part in both)
        cells.append(
            "" if np.isnan(mine + other) else f"{mine:.{digits}f} / {other:.{digits}f} = {mine / max(other, 1e-9):.3f}"
        )
    return f"| {label} | {peer} | {len(ours)} | {' | '.join(cells)} |"


def main() -> None:
    rows = {row.name: row for row in gather("ACCURACY")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="*", help=f"any of {', '.join(rows)}; all by default")
    parser.add_argument("--sets", nargs="+", default=suite_names())
    parser.add_argument("--each", action="store_true", help="print each set's line too")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    reference = pl.read_csv(SHARED / "reference" / "suite.csv").with_columns(size=pl.coalesce("conditions", "size"))
    print("| learner | peer | sets | accuracy: ours / peer | log loss | size |\n" + "|---" * 6 + "|")
    for row in (rows[name] for name in options.learners or rows):
        peer = reference.filter(pl.col("peer") == row.peer, pl.col("dataset").is_in(options.sets))
        theirs, ours = peer.select("accuracy", "log_loss", "size").to_numpy(), np.empty((len(peer), 3))
        for place, name in enumerate(peer["dataset"]):
            ours[place] = cross_validate(row.make, name)[:3]
            if options.each:
                print(_line(f"{row.name} on {name}", row.peer, ours[[place]], theirs[[place]]), flush=True)
        print(_line(row.name, row.peer, ours, theirs), flush=True)


if __name__ == "__main__":
    main()
