"""python -m benchmarks.speed [JOB...]: our time, each peer's and the ratio, as medians after one warm-up."""

import argparse
import statistics
from functools import cache

from benchmarks.harness import Run, Side, gather
from benchmarks.tables import case


@cache  # Jobs may share a slow peer.
def measure(side: Side, table: str, repeats: int) -> Run:
    """With no repeats, the first run is the figure."""
    run = side(case(table))
    if not repeats:
        return run()
    run()
    runs = [run() for _ in range(repeats)]
    while sum(seconds for seconds, _ in runs) < 0.3 and len(runs) < 25:
        runs.append(run())  # Short jobs are noisy.
    return Run(statistics.median(seconds for seconds, _ in runs), runs[-1].accuracy)


def main() -> None:
    rows = {row.name: row for row in gather("SPEED")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(rows)}; all by default")
    parser.add_argument("--tables", nargs="+", help="instead of each job's own, such as dense flights:20000 letter")
    parser.add_argument("--peers", nargs="*", help="only these peers; none if the list is empty")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers-once", action="store_true", help="one run of each peer, for slow separate programs")
    options = parser.parse_args()
    print("| job | table | ours, s | accuracy | peer | peer, s | accuracy | ratio |\n" + "|---" * 8 + "|")
    for row in (rows[name] for name in options.jobs or rows):
        peers = {name: side for name, side in row.peers.items() if options.peers is None or name in options.peers}
        for table in options.tables or row.tables:
            ours = measure(row.ours, table, options.repeats)
            start = f"| {row.name} | {table} | {ours.seconds:.3g} | {ours.accuracy:.4f} |"
            if not peers:
                print(start, "| | | |", flush=True)
            for name, side in peers.items():
                peer = measure(side, table, 0 if options.peers_once else options.repeats)
                ratio = peer.seconds / ours.seconds
                print(f"{start} {name} | {peer.seconds:.3g} | {peer.accuracy:.4f} | {ratio:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
