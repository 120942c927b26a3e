"""Fits gradient boosting for as many rounds as help on rows that it has not seen."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from rulewood.learn.result import Learned
from rulewood.runtime import progress
from rulewood.runtime.arrays import Floats
from rulewood.runtime.threads import parallel_map

_N_FOLDS = 5
_ENOUGH_HELD_ROWS = 1_500
_FEWEST_ROWS = 20
_ROWS_TO_SPARE_A_TENTH = 50_000
_ROUNDS_WITHOUT_A_TEST = 100
_ROUNDS_AT_A_TIME = 10
_LEAST_GAIN = 3e-5


class Schedule(NamedTuple):
    n_rounds: int
    patience: int | None
    """How many rounds past the best one to try. None runs them all, and holds nothing out."""


class Rows(Protocol):
    """Where the rows are: in memory, or on a cluster. A *booster* has ``run(n_rounds, advance)`` and
    ``result(n_rounds)``; a *probe* is one that holds some rows out."""

    n_rows: int
    classifies: bool
    n_jobs: int | None
    """How many probes may run at once."""

    def n_spare(self) -> int:
        """How many rows may be held out. A class's only row never is."""

    def booster(self) -> Any: ...

    def probes(self, n_probes: int, n_folds: int) -> list[Any]:
        """One for each of the first folds."""

    def held_losses(self, probes: list[Any]) -> Floats:
        """The mean loss on all their held-out rows, after each round so far."""


def learn_boosting(rows: Rows, schedule: Schedule) -> Learned:
    """As many rounds as give the least held-out loss.

    A large table holds out a tenth, and keeps that model. A smaller one cross-validates, and then learns from all rows.
    """
    (n_rounds, patience), record = schedule, {}
    if patience is not None and rows.n_spare() < _FEWEST_ROWS:
        n_rounds = min(n_rounds, _ROUNDS_WITHOUT_A_TEST)
    elif patience is not None:
        is_large = rows.n_rows >= _ROWS_TO_SPARE_A_TENTH
        n_folds = 10 if is_large else _N_FOLDS
        probes = rows.probes(min(n_folds, math.ceil(_ENOUGH_HELD_ROWS * n_folds / rows.n_rows)), n_folds)
        record["validation_losses"], best = _probe(rows, probes, n_rounds, patience)
        if is_large:
            shape, learned = probes[0].result(best)
            return Learned(shape, learned | record)
        del probes
        n_rounds = min(n_rounds, round(1.1 * best))  # More rows bear a little more boosting.
    booster = rows.booster()
    with progress.task("Boosting", n_rounds) as advance:
        booster.run(n_rounds, advance)
    shape, learned = booster.result(n_rounds)
    return Learned(shape, learned | record)


def _probe(rows: Rows, probes: list[Any], n_rounds: int, patience: int) -> tuple[Floats, int]:
    """Boost them side by side. Returns their held-out loss by round, and the best number of rounds."""
    losses = np.empty(0)
    with progress.task("Choosing the number of rounds", n_rounds * len(probes)) as advance:
        while True:
            step = min(_ROUNDS_AT_A_TIME, n_rounds - len(losses))
            parallel_map(lambda probe: probe.run(step, advance), probes, rows.n_jobs)  # noqa: B023
            losses = rows.held_losses(probes)
            # Each round must pay for itself, or a table that is already fitted perfectly would never stop.
            scale = float(losses[0] if rows.classifies else losses.min())
            best = 1 + int(np.argmin(losses + np.arange(len(losses)) * _LEAST_GAIN * scale))
            if len(losses) >= min(n_rounds, best + patience):
                return losses, best
