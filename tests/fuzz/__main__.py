"""python -m tests.fuzz [PARSER...]: feed damaged files to our parsers, and use whatever they accept.

Kernels check their bounds, and each input has a cap on memory and time. Anything but a result or one of rulewood's own
errors is a fault. To repeat fault N, pass --first N --seconds 0; the input is then left in the folder.
"""

import argparse
import sys
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

from tests.fuzz.attempts import PARSERS, capped, outcomes


def fuzz(child, parser, first, seconds, folder):
    counts, shown, spent, slowest = Counter(), set(), 0.0, 0.0
    for number, outcome in outcomes(child, parser, count(first), folder):
        counts[outcome if outcome in ("used", "refused") else "faults"] += 1
        if (
            outcome not in ("used", "refused")
            and (where := outcome.rpartition("File ")[2].partition("\n")[0]) not in shown
        ):
            shown.add(where)
            print(f"{parser} {number}: {outcome[:3_000]}", file=sys.stderr)
        spent, slowest = spent + child.seconds, max(slowest, child.seconds)
        if spent >= seconds:
            break
    figures = " | ".join(
        f"{figure:,}" for figure in (counts.total(), counts["used"], counts["refused"], counts["faults"])
    )
    print(f"| {parser} | {spent:.0f} | {figures} | {slowest:.2f} |", flush=True)
    return counts["faults"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parsers", nargs="*", default=list(PARSERS), help=", ".join(PARSERS))
    parser.add_argument("--seconds", type=float, default=180, help="of processor time for each parser")
    parser.add_argument("--first", type=int, default=0)
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="rulewood-fuzz-"))
    print(f"Inputs are written to {folder}.", file=sys.stderr)
    print("| parser | seconds | inputs | used | refused | faults | slowest, s |\n" + "|---" * 7 + "|")
    with capped(NUMBA_BOUNDSCHECK="1") as child:
        sys.exit(any([fuzz(child, name, options.first, options.seconds, folder) for name in options.parsers]))  # noqa: C419


if __name__ == "__main__":
    main()
