"""Fits gradient boosting for as many rounds as help on rows that it has not seen."""

import math

import numpy as np

from rulewood.learn.ensembles.best_first import BoostingRules
from rulewood.learn.ensembles.gradient_boosting import Booster
from rulewood.learn.result import Learned
from rulewood.runtime import progress
from rulewood.runtime.arrays import Flags, Floats
from rulewood.runtime.threads import parallel_map
from rulewood.table.dataset import Dataset

_N_FOLDS = 5
_ENOUGH_HELD_ROWS = 1_500
_FEWEST_ROWS = 20
ROWS_TO_SPARE_A_TENTH = 50_000
_ROUNDS_WITHOUT_A_TEST = 100
ROUNDS_AT_A_TIME = 10
_LEAST_GAIN = 3e-5


def learn_boosting(
    data: Dataset, loss: int, rules: BoostingRules, n_rounds: int, patience: int | None, seed: int, n_jobs: int | None
) -> Learned:
    """Without ``patience``, all the rounds. With it, as many as give the least held-out loss.

    A large table holds out a tenth, and keeps that model. A smaller one cross-validates, and then learns from all rows.
    """
    record = {}
    if patience is not None and not (folds := _held_out(data, seed)):
        n_rounds = min(n_rounds, _ROUNDS_WITHOUT_A_TEST)
    elif patience is not None:
        probes = [Booster(data, loss, rules, seed, held, n_jobs if len(folds) == 1 else 1) for held in folds]
        losses, best = _probe(probes, n_rounds, patience, n_jobs)
        record["validation_losses"] = losses
        if data.n_rows >= ROWS_TO_SPARE_A_TENTH:
            shape, learned = probes[0].result(best)
            return Learned(shape, learned | record)
        del probes
        n_rounds = min(n_rounds, round(1.1 * best))  # More rows bear a little more boosting.
    booster = Booster(data, loss, rules, seed, None, n_jobs)
    with progress.task("Boosting", n_rounds) as advance:
        booster.run(n_rounds, advance)
    shape, learned = booster.result(n_rounds)
    return Learned(shape, learned | record)


def _held_out(data: Dataset, seed: int) -> list[Flags]:
    """The rows that each probe holds out: none if there are too few to tell anything. A class's only row never is."""
    spare = np.bincount(data.y)[data.y] > 1 if data.n_classes else np.ones(data.n_rows, dtype=np.bool_)
    if np.count_nonzero(spare) < _FEWEST_ROWS:
        return []
    n_folds = 10 if data.n_rows >= ROWS_TO_SPARE_A_TENTH else _N_FOLDS
    folds = data.folds(n_folds, seed)
    n_probes = min(n_folds, math.ceil(_ENOUGH_HELD_ROWS * n_folds / data.n_rows))
    return [held for fold in range(n_probes) if (held := spare & (folds == fold)).any()]


def _probe(probes: list[Booster], n_rounds: int, patience: int, n_jobs: int | None) -> tuple[Floats, int]:
    """Boost them side by side. Returns their held-out loss by round, and the best number of rounds."""
    rows = np.concatenate([probe.held for probe in probes])
    with progress.task("Choosing the number of rounds", n_rounds * len(probes)) as advance:
        while True:
            step = min(ROUNDS_AT_A_TIME, n_rounds - probes[0].n_rounds)
            parallel_map(lambda probe: probe.run(step, advance), probes, n_jobs)  # noqa: B023
            losses = probes[0].mean_losses(np.sum([probe.held_losses for probe in probes], axis=0), rows)
            # Each round must pay for itself, or a table that is already fitted perfectly would never stop.
            best = 1 + int(np.argmin(losses + np.arange(len(losses)) * _LEAST_GAIN * _loss_scale(probes[0], losses)))
            if len(losses) >= min(n_rounds, best + patience):
                return losses, best


def _loss_scale(probe: Booster, losses: Floats) -> float:
    return float(losses[0] if probe.data.n_classes else losses.min())
