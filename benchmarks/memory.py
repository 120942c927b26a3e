"""python -m benchmarks.memory [ROWS...]: the peak memory of growing one tree, over the table's size as float64.

Linux only. Each figure comes from a new process, and counts the caller's float32 table and all that ``fit`` adds.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import rulewood as rw
from benchmarks.tables import case

LEARNERS = {"cart-full": ("CARTClassifier", {"prune": False}), "c45": ("C45Classifier", {})}


def _resident(field: str) -> int:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024


def peak_ratio(learner: str, X, y) -> float:
    name, settings = LEARNERS[learner]
    model = getattr(rw, name)(**settings).fit(X[:2000], y[:2000])
    Path("/proc/self/clear_refs").write_text("5")  # Forget the peak so far.
    before = _resident("VmRSS")
    model.fit(X, y)
    return (_resident("VmHWM") - before + X.nbytes) / (8 * X.size)


def main() -> None:
    print("| learner | rows | peak / table as float64 |\n|---|---|---|")
    table = case("huge")
    for n_rows in map(int, sys.argv[1:] or (200_000, 2_000_000)):
        for learner in LEARNERS:
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                ratio = pool.submit(peak_ratio, learner, table.X[:n_rows], table.y[:n_rows]).result()
            print(f"| {learner} | {n_rows:,} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
