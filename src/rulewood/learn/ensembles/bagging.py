"""Bagging (Breiman, 1996) over any learner."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from rulewood.learn.ensembles.draws import Sampling
from rulewood.learn.ensembles.folding import fold
from rulewood.learn.ensembles.out_of_bag import OutOfBag
from rulewood.learn.result import Learned
from rulewood.models.committee import as_votes
from rulewood.runtime import progress
from rulewood.runtime.threads import checkpoint, parallel_map
from rulewood.table.dataset import Dataset

Learner: TypeAlias = Callable[[Dataset, int], Learned]
"""Fits one member to a reweighted table, under a seed of its own."""


def learn_bagging(
    data: Dataset, learner: Learner, sampling: Sampling, *, vote: bool, out_of_bag: bool, n_jobs: int | None
) -> Learned:
    def learn(seed: int) -> Learned:
        member = learner(data.reweighted(sampling.draw(data.weights, seed)), seed)
        advance(1)
        return member

    with progress.task("Bagging", sampling.n_members) as advance:
        members = parallel_map(learn, sampling.member_seeds(), n_jobs)
    shape, record = fold(members, np.ones(len(members)), "vote" if vote else "mean")
    if out_of_bag:
        judge = OutOfBag(data)
        for member, seed in zip(members, sampling.member_seeds(), strict=True):
            checkpoint()
            rows = np.flatnonzero(sampling.draw(data.weights, seed) == 0).astype(np.int32)
            outputs = np.ascontiguousarray(member.shape.outputs(data.values_of(rows), n_jobs))
            judge.add(rows, np.arange(len(rows), dtype=np.int32), as_votes(outputs) if vote else outputs)
        record |= judge.record()
    return Learned(shape, record)
