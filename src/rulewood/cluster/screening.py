"""The checks that ``train`` makes first, for leaks and identifiers, on a worker.

A small table is checked whole. Of a larger one they see a random sample, with extra rows of rare classes.
"""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import dask
import numpy as np

from rulewood.assess.checking import Check, awkward_classes, screened
from rulewood.cluster.partitions import labelled, sample_size, task, unlabelled
from rulewood.cluster.survey import LABEL, present_rows, sampling_keys
from rulewood.runtime.errors import DataError, RulewoodWarning
from rulewood.table.schema import level_text

_LEAST_DISTINCT_SHARE = 0.4  # No column with fewer distinct values a row counts as an identifier in memory.


def check_table(
    client: Any, table: Any, target: str, weight: str | None, n_rows: int, *, regression: bool, use: Sequence[str]
) -> tuple[Check, int | None]:
    """The check, and the size of its sample, if it had one. ``n_rows`` need only be near."""
    frames, header, target = labelled(table, target, weight, regression=regression)
    size = sample_size(len(header.names))
    samples = map(task(_sampled, size / max(1, n_rows), size / len(frames), regression), frames, range(len(frames)))
    check, counts = client.compute(task(_checked, target, regression, use)(*samples)).result()
    if check.n_rows == counts.total():
        return check, None
    # In a sample, the values of a column with many levels seldom repeat, however often they do in the table.
    sizes = {name: (table[name].dropna().nunique_approx(), table[name].count()) for name in check.identifiers}
    sizes = dask.compute(sizes, scheduler=client)[0] if sizes else {}
    cleared = {name for name, (n_distinct, n_known) in sizes.items() if n_distinct < _LEAST_DISTINCT_SHARE * n_known}
    classes = {name: counts[name] for name in check.classes}
    findings = (
        *check.found("leak"),
        *(finding for finding in check.found("identifier") if finding.columns[0] not in cleared),
        *awkward_classes(classes, target),
    )
    return replace(check, n_rows=counts.total(), classes=classes, findings=findings), check.n_rows


def _sampled(share: float, fewest: float, regression: bool, frame: Any, index: int) -> tuple[Any, Counter]:
    """Some of a partition's rows, in order, and the number of all its rows in each class."""
    frame = present_rows(frame)[0]
    codes, labels = (np.zeros(len(frame), np.int32), np.zeros(1)) if regression else frame[LABEL].factorize()
    counts = zip(map(level_text, labels.tolist()), np.bincount(codes, minlength=len(labels)).tolist(), strict=True)
    share = max(share, fewest / max(1, len(frame)))  # Most rows may have no label, or no weight.
    return frame[sampling_keys(codes, index) < share], Counter(dict(counts))


def _checked(target: str, regression: bool, use: Sequence[str], *samples: tuple[Any, Counter]) -> tuple[Check, Counter]:
    frames, counts = zip(*samples, strict=True)
    if not any(count.total() for count in counts):
        raise DataError(f"No row has a value of {target!r} and a weight above zero. Training needs at least one.")
    with warnings.catch_warnings(action="ignore", category=RulewoodWarning):  # The client says what is left out.
        return screened(*unlabelled(frames, target), regression=regression, use=use)[1], sum(counts, Counter())
