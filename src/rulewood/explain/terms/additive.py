"""The form in which every shape gives its terms, and the change from log scores to probabilities."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rulewood.models.links import log_softmax
from rulewood.runtime.arrays import Floats
from rulewood.table.schema import Schema

_TERMS_AT_A_TIME = 2**22
_MOST_ROWS_AT_A_TIME = 2**14
_NEVER = 1000.0  # A lead of this many nats leaves a probability of exactly 0.


class Additive(NamedTuple):
    """``base + terms(values, n_jobs).sum(axis=1)`` is the output, or if ``is_log`` has the output as its softmax."""

    base: Floats
    terms: Callable[[Floats, int | None], Floats]
    """From encoded values to shape (n_rows, n_columns, n_outputs)."""
    is_log: bool = False


def rows_at_a_time(schema: Schema) -> int:
    """So many that their terms take little memory."""
    return min(_MOST_ROWS_AT_A_TIME, max(16, _TERMS_AT_A_TIME // (len(schema.columns) * schema.n_outputs)))


def row_blocks(values: Floats, size: int) -> Iterator[tuple[slice, Floats]]:
    """Stretches of rows, each with its values."""
    for start in range(0, values.shape[1], size):
        yield slice(start, start + size), np.ascontiguousarray(values[:, start : start + size])


def on_output_scale(additive: Additive) -> Additive:
    """Terms that add up to probabilities, by the logarithmic mean Divisia method (Ang, 2005), which leaves no rest."""
    if not additive.is_log:
        return additive
    base = np.maximum(log_softmax(additive.base[None]), -_NEVER)

    def terms(values: Floats, n_jobs: int | None) -> Floats:
        logs = additive.terms(values, n_jobs)
        logs[:, :, np.isinf(additive.base)] = -np.inf
        if (ruled_out := np.isinf(logs)).any():
            reach = np.abs(np.where(ruled_out, 0, logs)).sum(axis=(1, 2), keepdims=True)
            logs = np.maximum(logs, -reach - _NEVER)
        end = log_softmax(base + logs.sum(axis=1))
        gap = np.maximum(np.abs(end - base), 1e-300)
        means = (np.exp(np.maximum(end, base)) * -np.expm1(-gap) / gap)[:, None]
        return means * (logs - (means * logs).sum(axis=2, keepdims=True) / means.sum(axis=2, keepdims=True))

    return Additive(np.exp(base[0]), terms)
