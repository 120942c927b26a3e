"""python -m benchmarks.networks: queries and structure search on published networks, beside pyAgrum."""

import argparse
import json
import re
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyagrum as gum

import rulewood as rw
from benchmarks.harness import timed
from benchmarks.tables import SHARED

NETWORKS = ("asia", "alarm", "child", "insurance")


def load(name: str) -> tuple[Any, Any]:
    """Ours and pyAgrum's, which needs plainer names for child's states. Both number the states alike."""
    path = SHARED / "files" / f"{name}.bif"
    text = re.sub(r"(?<=[{(,] )[<>=\d][^\s,)]*|(?<=\()[<>=\d][^\s,)]*", _plain_state, path.read_text())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, path.name).write_text(re.sub(r"(?<=[A-Za-z])[/.]", "_", text))
        return rw.BayesianNetwork.from_bif(path), gum.loadBN(f"{folder}/{path.name}")


def _plain_state(found: re.Match) -> str:
    is_number = re.fullmatch(r"[\d.]+(e-\d+)?;?", found[0])
    return found[0] if is_number else "s" + found[0].encode().hex()


def questions(network: Any, n_questions: int) -> list[tuple[str, dict[str, str]]]:
    """A random target, and up to 10 other variables of a sampled row as evidence."""
    rng, found = np.random.default_rng(0), []
    for row in network.sample(n_questions).iter_rows(named=True):
        target, *others = rng.permutation(network.variables)[: rng.integers(2, 12)].tolist()
        found.append((target, {name: row[name] for name in others}))
    return found


def peer_answers(engine: Any, network: Any, asked: list) -> Callable[[], list[list[float]]]:
    coded = [(target, {v: network.states(v).index(state) for v, state in given.items()}) for target, given in asked]

    def answer() -> list[list[float]]:
        answers = []
        for target, given in coded:
            engine.setEvidence(given)
            engine.setTargets({target})
            answers.append(engine.posterior(target).tolist())
        return answers

    return answer


def median_time(work: Callable[[], Any]) -> tuple[float, Any]:
    runs = [timed(work) for _ in range(4)][1:]
    return statistics.median(seconds for seconds, _ in runs), runs[-1][1]


def compare_answers(record: Path | None) -> None:
    recorded = {}
    for name in NETWORKS:
        ours, theirs = load(name)
        asked = questions(ours, 500)
        answers = peer_answers(gum.LazyPropagation(theirs), ours, asked)()
        gaps = (np.subtract(list(ours.query(*one).values()), other) for one, other in zip(asked, answers, strict=True))
        print(f"{name}: 500 queries differ by at most {max(np.abs(gap).max() for gap in gaps):.1e}")
        recorded[name] = [[*one, np.round(other, 9).tolist()] for one, other in zip(asked[:10], answers, strict=False)]
    if record:
        record.write_text(json.dumps(recorded).replace("]], ", "]],\n") + "\n")


def time_queries() -> None:
    ours, theirs = load("alarm")
    asked = questions(ours, 10_000)
    cases = {name: [given for target, given in asked if target == name] for name in ours.variables}
    tables = {name: pl.DataFrame(given, infer_schema_length=None) for name, given in cases.items()}
    singly = median_time(lambda: [ours.query(*one) for one in asked])[0]
    at_once = median_time(lambda: [ours.query(*one) for one in tables.items()])[0]
    print(f"10,000 queries on alarm: {singly:.3g} s one at a time, {at_once:.3g} s as a table for each target")
    for engine in (gum.LazyPropagation, gum.VariableElimination):
        seconds = median_time(peer_answers(engine(theirs), ours, asked))[0]
        print(f"  pyAgrum {engine.__name__}: {seconds:.3g} s, {seconds / singly:.1f}x and {seconds / at_once:.1f}x")


def bic(table: pl.DataFrame, arcs: list[tuple[str, str]]) -> float:
    total = 0.0
    for child in table.columns:
        parents = [parent for parent, other in arcs if other == child]
        counts = table.group_by(child, *parents).len()
        whole = pl.col("len").sum().over(parents) if parents else len(table)
        total += counts.select((pl.col("len") * (pl.col("len") / whole).log()).sum()).item()
        n_settings = np.prod([table[parent].n_unique() for parent in parents])
        total -= np.log(len(table)) / 2 * n_settings * (table[child].n_unique() - 1)
    return total


def time_search(seed: int) -> None:
    truth, _ = load("alarm")
    table = truth.sample(20_000, random_state=seed)
    seconds, learned = median_time(lambda: rw.BayesianNetwork.learn(table))
    with tempfile.TemporaryDirectory() as folder:
        table.write_csv(f"{folder}/rows.csv")
        learner = gum.BNLearner(f"{folder}/rows.csv")  # Its reading and encoding are not timed.
        learner.useGreedyHillClimbing().useScoreBIC().useNoPrior().setNumberOfThreads(2)
        peer_seconds, graph = median_time(learner.learnDAG)
    arcs = [(learner.nameFromId(parent), learner.nameFromId(child)) for parent, child in graph.arcs()]
    print(
        f"search, sample {seed}: {seconds:.3g} s against {peer_seconds:.3g} s, {peer_seconds / seconds:.1f}x; "
        f"BIC {bic(table, learned.arcs):,.0f} against {bic(table, arcs):,.0f}; true {bic(table, truth.arcs):,.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="any of answers, queries, search; all by default")
    parser.add_argument("--samples", type=int, default=3, help="how many tables to search")
    parser.add_argument("--record", type=Path, help="write some of pyAgrum's answers to this file, for the tests")
    options = parser.parse_args()
    jobs = options.jobs or ("answers", "queries", "search")
    if "answers" in jobs:
        compare_answers(options.record)
    if "queries" in jobs:
        time_queries()
    for seed in range(options.samples if "search" in jobs else 0):
        time_search(seed)


if __name__ == "__main__":
    main()
