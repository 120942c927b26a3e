"""python -m benchmarks.wide [LEARNER...]: seconds for each operation, as CSV.

A step that outlasts ``--patience`` is ended, with the rest of its line, and reads ``>N``.
"""

import argparse
import os
import signal
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from itertools import product
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.wide.operations import steps
from benchmarks.wide.rows import ROWS
from benchmarks.wide.shapes import TABLES

INTERFACES = ("numpy", "pandas", "polars", "cli", "peer")
OPERATIONS = ("fit", "predict", "explain", "save", "load", "export")


def _serve(pipe: Connection, folder: str, wanted: list[str]) -> None:
    os.setpgid(0, 0)  # So that a peer's own processes end with this one.
    warnings.simplefilter("ignore")
    while True:
        learner, name, interface = pipe.recv()
        for operation, seconds in steps(ROWS[learner], name, interface, Path(folder)):
            if operation in wanted:
                pipe.send(operation)
                try:
                    pipe.send(f"{seconds():.3g}")
                except (ValueError, subprocess.CalledProcessError):
                    pipe.send("refused")
                    break
        pipe.send(None)


def _lines(cells: list[tuple[str, str, str]], wanted: list[str], patience: float, folder: str) -> Iterator[list[str]]:
    """The lines of one worker process: it measures cells, taking them off the list, until one outlasts its time."""
    context = get_context("spawn")
    pipe, other_end = context.Pipe()
    worker = context.Process(target=_serve, args=(other_end, folder, wanted))
    worker.start()
    other_end.close()
    try:
        ended = False
        while cells and not ended:
            cell, times = cells.pop(0), {}
            pipe.send(cell)
            while not ended and (operation := pipe.recv()):
                ended = not pipe.poll(patience)
                times[operation] = f">{patience:g}" if ended else pipe.recv()
            if times:
                yield [*cell, *(times.get(operation, "") for operation in wanted)]
    finally:
        os.killpg(worker.pid, signal.SIGKILL)
        worker.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="*", default=list(ROWS))
    parser.add_argument("--tables", nargs="+", default=list(TABLES), choices=list(TABLES))
    parser.add_argument("--interfaces", nargs="+", default=list(INTERFACES), choices=INTERFACES)
    parser.add_argument("--operations", nargs="+", default=list(OPERATIONS), choices=OPERATIONS)
    parser.add_argument("--patience", type=float, default=600, help="seconds for each step")
    options = parser.parse_args()
    cells = list(product(options.learners, options.tables, options.interfaces))
    print("learner,table,interface," + ",".join(options.operations))
    with tempfile.TemporaryDirectory() as folder:
        while cells:
            for line in _lines(cells, options.operations, options.patience, folder):
                print(",".join(line), flush=True)
