"""``compare`` on a Dask DataFrame: the rows meet on a worker, and its fits are spread over them all."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import dask
import numpy as np

from rulewood.assess.comparison import Comparison, SetUp, concluded
from rulewood.assess.folds import Folds
from rulewood.assess.validation import Tested, Trial, fit_fold, fold_jobs
from rulewood.cluster.clients import announced, connected, with_notices, worker_threads
from rulewood.cluster.partitions import labelled, require_room, task, unlabelled
from rulewood.estimators.base import Estimator
from rulewood.runtime import progress
from rulewood.runtime.errors import ParameterError


def require_names(**given: Any) -> None:
    for role, value in given.items():
        if dask.is_dask_collection(value):
            raise ParameterError(f"With a Dask DataFrame, give {role} as the name of one of its columns.")


def compare(
    X: Any, y: Any, sample_weight: Any, set_up: Callable[..., SetUp], estimators: dict[str, Estimator], metric: str
) -> Comparison:
    """The comparison of the same rows in memory, but without the rows or the prediction for each."""
    frames, header, target = labelled(X, y, sample_weight, regression=next(iter(estimators.values())).is_regressor)
    with connected() as client:
        worker_threads(client)
        n_rows = sum(client.gather(client.compute(list(map(task(len), frames)))))
        require_room(client, n_rows * len(header.names), "Give the workers more memory, or compare")
        prepared = client.compute(task(_prepared, set_up, target)(*frames))
        n_folds = announced(*client.submit(operator.getitem, prepared, 1).result())
        fits = client.compute([task(_fit, job)(prepared) for job in fold_jobs(estimators, n_folds)])
        with progress.task("Cross-validating", len(fits)) as advance:
            for fit in fits:
                fit.exception()  # It waits, and leaves the predictions where they are.
                advance(1)
        return client.compute(task(_concluded, estimators, metric)(prepared, *fits)).result()


def _prepared(set_up: Callable[..., SetUp], target: str, *frames: Any) -> tuple[SetUp, tuple[int, list[str]]]:
    """Beside the rows, what the client needs to hear."""
    ready, notices = with_notices(set_up, *unlabelled(frames, target))
    return ready, (len(ready.trial.folds), notices)


def _fit(job: tuple[Estimator, int], prepared: tuple[SetUp, Any]) -> Tested | str:
    trial = prepared[0].trial
    return with_notices(fit_fold, trial.examples, trial.folds, job)[0]  # Every fold would repeat them.


@dataclass(frozen=True, eq=False)
class _FoldsWithoutRows(Folds):
    test_ratio: float = 0.0


def _concluded(estimators: dict[str, Estimator], metric: str, prepared: tuple[SetUp, Any], *fits: Any) -> Comparison:
    trial = prepared[0].trial
    whole, none = concluded(prepared[0], trial.outcomes(estimators, fits), estimators, metric), np.arange(0)
    examples = trial.examples
    examples = replace(examples, columns=[], y=examples.y[none], weights=np.empty(0), present=examples.present[none])
    folds = _FoldsWithoutRows(trial.folds.kind, np.arange(len(trial.folds), dtype=np.int32), trial.folds.test_ratio)
    results = {
        name: replace(result, outputs=result.outputs[none], choices=result.choices[none])
        for name, result in whole.results.items()
    }
    return replace(whole, trial=Trial(examples, folds, trial.costs), results=results)
