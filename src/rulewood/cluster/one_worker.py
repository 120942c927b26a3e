"""Many rounds of boosting on a small table. Each pass would cost the scheduler more than it costs the workers."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
from distributed import Reschedule, get_worker

from rulewood.cluster.clients import announced, with_notices
from rulewood.cluster.growing import rows_for_one_worker
from rulewood.cluster.shards import Shard, Shards
from rulewood.cluster.subtrees import NodeRows
from rulewood.cluster.survey import Survey
from rulewood.learn.result import Learned
from rulewood.runtime import progress

_MANY_TREES = 100


def suits_one_worker(survey: Survey, n_rounds: int, n_scores: int = 1) -> bool:
    bytes_a_row = 4 * len(survey.schema.columns) + 8 * n_scores
    return n_rounds * n_scores >= _MANY_TREES and survey.n_rows <= rows_for_one_worker(bytes_a_row)


def learn_on_one_worker(estimator: Any, shards: Shards) -> Learned:
    """The in-memory learner, on the whole binned table."""
    with progress.task("Boosting", 0):
        futures = shards.exchange(_whole, 1, partial(_learned, estimator, shards.survey))
        try:
            return announced(*futures[0].result())
        finally:
            shards.client.cancel(futures)


def _whole(shard: Shard, state: None) -> list[NodeRows]:
    return [NodeRows.of(shard, shard.all_weights(), np.zeros(len(shard.y), np.int32))]


def _learned(estimator: Any, survey: Survey, *pieces: NodeRows) -> tuple[Learned, list[str]]:
    with progress.listening(_WhileWanted()):
        return with_notices(estimator.learn, NodeRows.joined(pieces).over_bins(survey.outline(), survey.bins))


class _WhileWanted(progress.Listener):
    """Ends the task at its next round after Ctrl-C on the client. Dask cannot stop a task that is running."""

    def __init__(self) -> None:
        worker = get_worker()
        self.dask_task = worker.state.tasks[worker.get_current_task()]

    def task(self, label: str, total: float) -> AbstractContextManager[progress.Advance]:
        return nullcontext(self._advance)

    def _advance(self, amount: float) -> None:
        if self.dask_task.state == "cancelled":
            raise Reschedule  # Dask drops it quietly, or runs it afresh if it is wanted again.
