"""python -m benchmarks.wide.summary FILE: the CSV that ``benchmarks.wide`` printed, as Markdown tables."""

import csv
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median

from benchmarks.wide.shapes import TABLES
from benchmarks.wide.timing import OPERATIONS

Times = dict[tuple[str, str, str, str], str]
"""By learner, table, interface and operation."""


def _seconds(text: str) -> float | None:
    """For a step that was ended, how long it had run."""
    return float(text.removeprefix(">")) if text and text != "refused" else None


def _short(number: float) -> str:
    return f"{number:.0f}" if number >= 10 else f"{float(f'{number:.2g}'):f}".rstrip("0").rstrip(".")


def _time(text: str, unit: float = 1) -> str:
    return text if (seconds := _seconds(text)) is None else ">" * text.startswith(">") + _short(seconds / unit)


def _lead(times: Times, learner: str, table: str, operation: str) -> tuple[float, str] | None:
    """The peer's time over ours, and how to write it."""
    ours, theirs = (times.get((learner, table, side, operation), "") for side in ("numpy", "peer"))
    if not (mine := _seconds(ours)) or not (other := _seconds(theirs)) or ours[0] == theirs[0] == ">":
        return None
    return other / mine, f"{'>' * (theirs[0] == '>')}{'<' * (ours[0] == '>')}{_short(other / mine)}x"


def _markdown(head: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows)) + "\n"


def _fits(times: Times, learners: list[str]) -> Iterator[list[str]]:
    for learner in learners:
        leads = [_lead(times, learner, table, "fit") for table in TABLES]
        fits = [_time(times.get((learner, table, "numpy", "fit"), "")) for table in TABLES]
        yield [learner, *(f"{fit} ({lead[1]})" if lead else fit for fit, lead in zip(fits, leads, strict=True))]


def _ranges(times: Times, learners: list[str]) -> Iterator[list[str]]:
    for learner in learners:
        cells = [
            [_time(times.get((learner, table, "numpy", operation), ""), 1e-3) for table in ("plain", "2000000-rows")]
            for operation in OPERATIONS[1:]
        ]
        yield [learner, *(" / ".join(pair) for pair in cells)]


def _leads(times: Times, learners: list[str]) -> Iterator[list[str]]:
    for operation in OPERATIONS:
        found = [(lead, name, t) for name in learners for t in TABLES if (lead := _lead(times, name, t, operation))]
        if found:
            ratios, (worst, learner, table) = [lead[0] for lead, _, _ in found], min(found)
            ahead = f"{sum(ratio >= 1 for ratio in ratios)} of {len(ratios)}"
            yield [operation, ahead, f"{_short(median(ratios))}x", f"{worst[1]}, {learner} on {table}"]


def _overheads(times: Times, learners: list[str]) -> Iterator[list[str]]:
    def extra(table: str, interface: str, operation: str) -> str:
        pairs = [[times.get((name, table, side, operation), "") for side in (interface, "numpy")] for name in learners]
        gaps = [float(a) - float(b) for a, b in pairs if a[:1].isdigit() and b[:1].isdigit()]
        return f"{median(gaps) * 1e3:+.1f}" if gaps else ""

    for table in TABLES:
        cells = [[extra(table, side, name) for name in ("fit", "predict")] for side in ("pandas", "polars", "cli")]
        yield [table, *(" / ".join(pair) for pair in cells)]


def main() -> None:
    with Path(sys.argv[1]).open() as file:
        lines = list(csv.DictReader(file))
    times = {(r["learner"], r["table"], r["interface"], name): r[name] for r in lines for name in OPERATIONS}
    learners = list(dict.fromkeys(line["learner"] for line in lines))
    print(_markdown(["fit, s", *TABLES], _fits(times, learners)))
    print(_markdown(["plain / 2000000-rows, ms", *OPERATIONS[1:]], _ranges(times, learners)))
    print(_markdown(["operation", "cells where ours is faster", "median", "worst"], _leads(times, learners)))
    print(_markdown(["fit / predict, ms over NumPy", "pandas", "polars", "command line"], _overheads(times, learners)))


if __name__ == "__main__":
    main()
