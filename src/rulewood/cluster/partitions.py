"""A labelled Dask frame that has been surveyed. Each pass reads its partitions afresh, so it takes constant memory."""

import operator
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
from dask.dataframe.dispatch import concat

from rulewood.cluster.clients import add, narrowed, worker_threads
from rulewood.cluster.survey import LABEL, WEIGHT, Brief, Survey, changed_error, merge, settle, summarise
from rulewood.runtime import progress
from rulewood.runtime.errors import DataError, suggestion
from rulewood.table.dataset import Dataset
from rulewood.table.encoding import positions_of, warn_of_identifier
from rulewood.table.frames import Frame, as_frame
from rulewood.table.targets import target_name

SAMPLE_ROWS = 200_000
_SAMPLE_CELLS = 8_000_000
_LEAST_SHARE_OF_A_PARTITION = 0.1
_COPIES = 4  # An in-memory fit holds about this many copies of the table as float64.


def task(function: Callable[..., Any], *fixed: Any, **named: Any) -> Any:
    """As ``dask.delayed``, but Dask neither hashes nor looks inside the arguments that are given here."""
    return dask.delayed(partial(function, *fixed, **named), pure=False)


class Labelled(NamedTuple):
    frames: list[Any]
    """Each partition, not yet read, with its labels and any weights as the columns ``LABEL`` and ``WEIGHT``."""
    header: Frame
    """The columns to learn from, without rows."""
    target: str


def labelled(X: Any, y: Any, sample_weight: Any, *, regression: bool) -> Labelled:
    X, y = _apart(X, y, "y")
    X, weights = (X, None) if sample_weight is None else _apart(X, sample_weight, "sample_weight")
    header, series = as_frame(X._meta), [y] if weights is None else [y, weights]
    if not header.names:
        raise DataError("The table has no column to learn from. Add one.")
    meta = _together(X._meta, *(one._meta for one in series))
    options = {"enforce_metadata": False, "align_dataframes": False, "transform_divisions": False}
    frames = dd.map_partitions(_together, X, *series, meta=meta, **options).to_delayed()
    return Labelled(frames, header, target_name(y, regression))


def unlabelled(frames: Sequence[Any], target: str) -> tuple[Any, Any, Any]:
    """Some of those partitions as one ``X``, ``y`` and ``sample_weight``."""
    X = concat(list(frames), ignore_index=True)
    return X, X.pop(LABEL).rename(target), X.pop(WEIGHT) if WEIGHT in X.columns else None


def require_room(client: Any, n_cells: int, remedy: str) -> None:
    """For in-memory fits to the whole table, one on each thread."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    room = min((worker["memory_limit"] or np.inf) / worker["nthreads"] for worker in workers)
    if (need := _COPIES * 8 * n_cells) > room:
        raise DataError(
            f"Each fit needs the whole table on one worker: about {need / 1e9:,.1f} GB, where there is "
            f"{room / 1e9:,.1f} GB. {remedy} a sample such as table.sample(frac={room / need / 2:.1g}, random_state=0)."
        )


def sample_size(n_columns: int) -> int:
    return min(SAMPLE_ROWS, max(10_000, _SAMPLE_CELLS // n_columns))


class Partitions:
    def __init__(self, client: Any, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
        self.client, self.threads = client, worker_threads(client)
        self.frames, header, target = labelled(X, y, sample_weight, regression=estimator.is_regressor)
        brief = Brief(
            header.names,
            header.named,
            target,
            positions_of(estimator.categorical_features, header.names),
            estimator.is_regressor,
            getattr(estimator, "class_weight", None),
            sample_size(len(header.names)),
        )
        self._surveyed = client.compute(self._survey(brief))
        self._shared_survey = client.submit(operator.getitem, self._surveyed, 0)
        with progress.task("Surveying the partitions", 1):
            self.survey: Survey = self._shared_survey.result()
        for name, n_levels in zip(header.names, self.survey.n_present.tolist(), strict=True):
            warn_of_identifier(name, n_levels, self.survey.n_rows, self.survey.n_rows)
        self.first_rows = (np.cumsum(self.survey.sizes) - self.survey.sizes).tolist()

    def _survey(self, brief: Brief) -> Any:
        share = min(1.0, max(_LEAST_SHARE_OF_A_PARTITION, 4 / len(self.frames)))
        summary = task(summarise, brief=brief, n_drawn=int(share * brief.sample_rows))
        summaries = [summary(frame, index) for index, frame in enumerate(self.frames)]
        return task(settle, brief=brief)(narrowed(summaries, task(merge, brief))[0])

    def from_sample(self, function: Callable[[Dataset], Any]) -> Any:
        """Choose bin edges, on the worker that holds the sample."""
        return self.client.submit(lambda surveyed: function(surveyed[1]), self._surveyed, pure=False).result()

    def each(self, function: Callable[..., Any], *futures: Any) -> dict[int, Any]:
        """For each partition that has rows, the task ``function(data, number of its first row, *futures)``."""
        on_one = task(_on_partition, function)
        return {
            index: on_one(self.frames[index], self._shared_survey, index, self.first_rows[index], *futures)
            for index in np.flatnonzero(self.survey.sizes).tolist()
        }

    def total(self, function: Callable[..., Any], *futures: Any) -> Any:
        """The sum of ``each``."""
        parts = list(self.each(function, *futures).values())
        return self.client.compute(narrowed(parts, task(add))[0]).result()

    @cached_property
    def whole(self) -> Any:
        """A future of the whole table as one ``Dataset``, for fits that each worker makes by itself."""
        n_cells = self.survey.n_rows * len(self.survey.schema.columns)
        require_room(self.client, n_cells, "Leave estimator out, which grows trees from counts, or use")
        return self.client.compute(task(_stacked)(*self.each(lambda data, first_row: data).values()))


def _apart(X: Any, given: Any, what: str) -> tuple[Any, Any]:
    if isinstance(given, str):
        if given not in X.columns:
            raise DataError(f"{what} names {given!r}, which is no column. {suggestion(given, list(map(str, X)))}")
        return X.drop(columns=given), X[given]
    if not isinstance(given, dd.Series):
        raise DataError(f"X is a Dask DataFrame, so {what} must be a Dask Series or the name of one of its columns.")
    if given.npartitions != X.npartitions:
        raise _misaligned()
    return X, given


def _misaligned() -> DataError:
    return DataError("X, y and sample_weight are partitioned differently. Take them from one Dask DataFrame.")


def _together(X: Any, *series: Any) -> Any:
    """Rows are matched by position, as they are in memory."""
    if any(len(one) != len(X) for one in series):
        raise _misaligned()
    return X.assign(**{name: one.set_axis(X.index) for name, one in zip((LABEL, WEIGHT), series, strict=False)})


def _on_partition(function: Any, frame: Any, survey: Survey, index: int, first_row: int, *more: Any) -> Any:
    data = survey.encode(frame)
    if data.n_rows != survey.sizes[index]:
        raise changed_error()
    return function(data, first_row, *more)


def _stacked(*parts: Dataset) -> Dataset:
    arrays = (np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in ("values", "y", "weights"))
    return Dataset(parts[0].schema, *arrays)  # type: ignore[arg-type]
