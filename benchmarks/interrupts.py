"""python -m benchmarks.interrupts [NAME...]: how long Ctrl-C takes to end a fit or a command.

Each job is started afresh and sent SIGINT at each of the moments, until it ends by itself. "wait" is the longest time
from the signal to the end of the process. "deaf" is the longest stretch, at any time in a call, in which Python could
not have handled a signal.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numba
import polars as pl

import rulewood as rw
from benchmarks.wide.shapes import TABLES, as_input, as_polars, table
from rulewood.estimators.catalog import LEARNERS, learner_class

_PATIENCE = 10
FITS = [*LEARNERS, *(f"{name}:regression" for name, entry in LEARNERS.items() if entry.regressor)]
READS = {"read-csv": "large.csv", "read-workbook": "large.xlsx"}
COMMANDS = {
    "reading": "check large.csv -t y",
    "reading-workbook": "check large.xlsx -t y",
    "training": "train large.parquet -t y -l c45",
    "comparing": "compare large.parquet -t y --sample 20000",
    "predicting": "predict model.rwm large.csv -o out.csv",
    "compiling": "train small.csv -t y",
    "compiling-ahead": "compile",
}


def _waits(start: Callable[[], tuple[int, Callable[[float], bool]]], moments: Sequence[float]) -> Iterator[float]:
    """``start`` gives a process group, and a function that says whether its leader ends within so many seconds."""
    for moment in moments:
        group, ends = start()
        try:
            if ends(moment):
                return
            began = time.perf_counter()
            os.killpg(group, signal.SIGINT)  # As a terminal does.
            ends(_PATIENCE)
            yield time.perf_counter() - began
        finally:
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
            ends(_PATIENCE)


def _listening(job: Callable[[], object], deaf: Any) -> None:
    os.setpgid(0, 0)
    warnings.simplefilter("ignore")
    heard = time.perf_counter()

    def hear(*_: object) -> None:
        nonlocal heard
        before, heard = heard, time.perf_counter()
        deaf.value = max(deaf.value, heard - before)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGALRM, hear)
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    with suppress(KeyboardInterrupt):
        job()
    hear()
    os._exit(0)  # A notebook would go on, and not wait for the interpreter to shut down.


def call_waits(job: Callable[[], object], method: str, moments: Sequence[float]) -> tuple[list[float], float]:
    context: Any = get_context(method)
    deaf = context.RawValue("d", 0)

    def start() -> tuple[int, Callable[[float], bool]]:
        child = context.Process(target=_listening, args=(job, deaf))
        child.start()
        while os.getpgid(child.pid) != child.pid:
            time.sleep(0.005)
        return child.pid, lambda seconds: child.join(seconds) or not child.is_alive()

    return list(_waits(start, moments)), deaf.value


def _fitting(name: str, shape: str, n_rows: int, *, cold: bool) -> Callable[[], object]:
    learner, _, regression = name.partition(":")
    estimator = learner_class(learner, regression=bool(regression))()
    X, y, weights = table(shape, n_rows, regression=bool(regression))
    X, some = as_input("polars" if shape == "10000-levels" else "numpy", shape, X), max(100, 100_000 // X.shape[1])
    if not cold:
        estimator.fit(X[:some], y[:some], None if weights is None else weights[:some])
    return partial(estimator.fit, X, y, weights)


def _write_inputs(words: Sequence[str], folder: Path, shape: str, n_rows: int) -> None:
    X, y, _ = table(shape, n_rows)
    frame = as_polars(shape, X).with_columns(y=y)
    writers = {
        "small.csv": frame.head(500).write_csv,
        "large.csv": pl.concat([frame] * 4).write_csv,
        "large.xlsx": frame.head(n_rows // 20).write_excel,
        "large.parquet": frame.write_parquet,
        "model.rwm": lambda path: rw.C45Classifier().fit(frame.head(5_000).drop("y"), y[:5_000]).save(path),
    }
    for word in words:
        if word in writers and not (folder / word).exists():
            writers[word](folder / word)


def command_waits(name: str, folder: Path, moments: Sequence[float]) -> tuple[list[float], list[str]]:
    """Also returns whatever the command printed after the signal, other than its notes."""
    noise: list[str] = []

    def start() -> tuple[int, Callable[[float], bool]]:
        cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)} if name.startswith("compiling") else {}
        child = subprocess.Popen(
            [sys.executable, "-m", "rulewood", *COMMANDS[name].split()],
            cwd=folder,
            env=os.environ | cache,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job inherits SIG_IGN.
        )

        def ends(seconds: float) -> bool:
            with suppress(subprocess.TimeoutExpired):
                if child.returncode is None:
                    noise.extend(line for line in child.communicate(timeout=seconds)[1].splitlines() if line)
            return child.returncode is not None

        return child.pid, ends

    return list(_waits(start, moments)), [line for line in noise if not line.startswith("Note:")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=(names := [*FITS, *READS, *COMMANDS]), help=", ".join(names))
    parser.add_argument("--table", default="plain", choices=list(TABLES))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--at", type=float, nargs="+", default=[0.3, 1, 3], help="seconds from the start")
    parser.add_argument("--cold", action="store_true", help="interrupt fits while they compile")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| job | signals | wait, s | deaf, s |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        if options.cold:
            numba.config.CACHE_DIR = os.environ["NUMBA_CACHE_DIR"] = folder
        for name in options.names:
            if name in COMMANDS:
                _write_inputs(COMMANDS[name].split(), Path(folder), options.table, options.rows)
                waits, noise = command_waits(name, Path(folder), options.at)
                last = f"printed {noise[-1]!r}" if noise else ""
            elif name in READS:  # polars cannot work in a forked child.
                _write_inputs([READS[name]], Path(folder), options.table, options.rows)
                waits, deaf = call_waits(partial(rw.read_table, Path(folder) / READS[name]), "spawn", options.at)
                last = f"{deaf:.2f}"
            else:
                job = _fitting(name, options.table, options.rows, cold=options.cold)
                waits, deaf = call_waits(job, "fork", options.at)
                last = f"{deaf:.2f}"
            longest = "" if not waits else f">{_PATIENCE}" if max(waits) >= _PATIENCE else f"{max(waits):.2f}"
            print(f"| {name} | {len(waits)} | {longest} | {last} |", flush=True)


if __name__ == "__main__":
    main()
