"""python -m benchmarks.command_line [PART...]: whole commands, each in a process of its own."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import rulewood as rw
from benchmarks.harness import timed
from benchmarks.tables import SHARED, suite_names, suite_set

RULEWOOD = [sys.executable, "-m", "rulewood"]
TITANIC = SHARED / "files" / "titanic.csv"
TRAIN = [*RULEWOOD, "train", TITANIC, "--target", "Survived"]

_FLOOR = """
import numba, numpy, polars

@numba.njit(cache=True)
def total(values):
    return values.sum()

total(numpy.ones(10))
"""
# A child's peak memory starts at its parent's, so a small process stands between.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _run(command: list[Any], **environment: str) -> tuple[float, str]:
    settings = {"check": True, "capture_output": True, "text": True, "env": os.environ | environment}
    return timed(lambda: subprocess.run(command, **settings).stdout)


def _median(command: list[Any]) -> float:
    return statistics.median([_run(command)[0] for _ in range(4)][1:])


def start_up(folder: Path) -> Iterator[str]:
    (folder / "floor.py").write_text(_FLOOR)
    floor, model = _median([sys.executable, folder / "floor.py"]), folder / "model.rwm"
    yield f"import Numba and polars, call one cached kernel: {floor:.2f} s"
    commands = {
        "--help": [*RULEWOOD, "--help"],
        "train": [*TRAIN, "--output", model],
        "train --no-cv": [*TRAIN, "--no-cv"],
        "predict": [*RULEWOOD, "predict", model, TITANIC],
        "show": [*RULEWOOD, "show", model],
    }
    for name, command in commands.items():
        seconds = _median(command)
        yield f"{name}: {seconds:.2f} s, {seconds / floor:.2f}x"


def first_run(folder: Path) -> Iterator[str]:
    penguins = [Path(__file__).parents[1] / "examples" / "penguins.csv", "--target", "species"]
    commands = {
        "train": TRAIN,
        "train, part, with a report": [*TRAIN, "--learner", "part", "--report", folder / "report.html"],
        "train, rules, with a report": [*TRAIN, "--learner", "rules", "--report", folder / "report.html"],
        "compare, two classes": [*RULEWOOD, "compare", *TRAIN[-3:]],
        "compare, three classes": [*RULEWOOD, "compare", *penguins],
        "compare, every learner": [*RULEWOOD, "compare", *penguins, "--learner", "all"],
        "compile": [*RULEWOOD, "compile"],
    }
    for place, (title, command) in enumerate(commands.items()):
        yield f"{title}, with nothing compiled: {_run(command, NUMBA_CACHE_DIR=str(folder / str(place)))[0]:.1f} s"


def compare(folder: Path) -> Iterator[str]:
    for name in ("credit-g", "credit-g", "adult"):  # The first warms up.
        pl.read_parquet(SHARED / "suite" / f"{name}.parquet").drop("fold").write_csv(folder / "table.csv")
        seconds, report = _run([*RULEWOOD, "compare", folder / "table.csv", "--target", "class"])
        yield f"compare on {name}: {seconds:.1f} s\n{report}"


def streaming(folder: Path) -> Iterator[str]:
    adult, file, model = pl.read_parquet(SHARED / "suite" / "adult.parquet"), folder / "t.csv", folder / "m.rwm"
    rw.TreeClassifier().fit(adult.drop("fold", "class"), adult["class"]).save(model)
    for copies in (30, 150):
        pl.concat([adult.drop("fold")] * copies).write_csv(file)
        for name in ("predict", "evaluate"):
            seconds, peak = _run([sys.executable, "-c", _PEAK, *RULEWOOD, name, model, file])
            size = f"{copies * adult.height:,} rows ({file.stat().st_size / 1e6:,.0f} MB)"
            yield f"{name} on {size}: {seconds:.1f} s, peak memory {int(peak) * 1024 / 1e6:,.0f} MB"


def shuffled(folder: Path) -> Iterator[str]:
    """With labels that mean nothing, how often a learner seems to beat the baseline. Each set gives 300 rows."""
    warnings.simplefilter("ignore")
    n_better = n_tests = n_recommended = 0
    for name in suite_names():
        X, y, _ = suite_set(name)
        generator = np.random.default_rng(0)
        rows = generator.permutation(len(y))[:300]
        result = rw.compare(X[rows], generator.permutation(y[rows]))
        ahead = list(result.results)[: list(result.results).index("majority")]
        n_better += sum(result.p_value(learner, "majority") < 0.05 for learner in ahead)
        n_tests += len(result.results) - 1
        n_recommended += result.recommended != "majority"
    yield f"shuffled labels: measurably better than the baseline in {n_better} of {n_tests} tests"
    yield f"shuffled labels: a learner is recommended in {n_recommended} of {len(suite_names())} sets"


def main() -> None:
    parts = {part.__name__: part for part in (start_up, first_run, compare, streaming, shuffled)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    for name in parser.parse_args().parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            for line in parts[name](Path(folder)):
                print(line, flush=True)


if __name__ == "__main__":
    main()
