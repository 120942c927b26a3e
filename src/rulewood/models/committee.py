"""A weighted list of models of any shape: the ensembles that do not fold into one Forest."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from rulewood.models.decision import TIE, decide
from rulewood.models.forest import Forest
from rulewood.models.joining import side_by_side
from rulewood.models.shape import Shape, require
from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.threads import parallel_ranges
from rulewood.table.schema import Schema

Combine: TypeAlias = Literal["mean", "vote", "median"]
_OUTPUTS_AT_A_TIME = 4_000_000


@dataclass(frozen=True, eq=False)
class Committee(Shape):
    """Each member has a say in proportion to its weight: its entry in ``shares``.

    - ``mean``: the weighted mean of the members' outputs.
    - ``vote``: each member gives its share to its most probable class, by ``decision.decide`` without costs.
    - ``median``, for regression: the smallest prediction at which the shares, added in rising order of prediction,
      reach ``0.5 - TIE``.
    """

    members: tuple[Shape, ...]
    weights: Floats
    """All above zero."""
    combine: Combine = "mean"

    @cached_property
    def shares(self) -> Floats:
        return self.weights / self.weights.sum()

    def outputs(self, values: Floats, n_jobs: int | None = None) -> Floats:
        if self.combine == "median":
            return self._medians(values, n_jobs)
        total = 0.0
        for share, ballot in zip(self.shares, self.ballots(values, n_jobs), strict=True):
            total = total + share * ballot
        return np.asarray(total)

    def ballots(self, values: Floats, n_jobs: int | None = None) -> Iterator[Floats]:
        """What each member puts in: its outputs, or in a vote 1 for its class and 0 for the others."""
        for member in self.members:
            outputs = member.outputs(values, n_jobs)
            yield as_votes(outputs) if self.combine == "vote" else outputs

    def _medians(self, values: Floats, n_jobs: int | None) -> Floats:
        medians, trees = np.empty((values.shape[1], 1)), self._side_by_side

        def score(start: int, stop: int) -> None:
            rows = np.ascontiguousarray(values[:, start:stop])
            predictions = trees.scores(rows, n_jobs) if trees else np.hstack(list(self.ballots(rows, n_jobs)))
            medians[start:stop, 0] = weighted_medians(predictions, self.shares)

        parallel_ranges(score, len(medians), min(10_000, _OUTPUTS_AT_A_TIME // len(self.members)), n_jobs)
        return medians

    @cached_property
    def _side_by_side(self) -> Forest | None:
        forests = [member for member in self.members if isinstance(member, Forest) and member.link == "identity"]
        return side_by_side(forests) if len(forests) == len(self.members) else None

    def used_columns(self) -> Ints:
        return self._used_columns

    @cached_property
    def _used_columns(self) -> Ints:
        return np.unique(np.concatenate([member.used_columns() for member in self.members])).astype(np.int32)

    def size(self) -> tuple[int, str]:
        amounts, units = zip(*(member.size() for member in self.members), strict=True)
        return (sum(amounts), units[0]) if len(set(units)) == 1 else (len(self.members), "members")

    def validate(self, schema: Schema) -> None:
        require(self.members and self.weights.shape == (len(self.members),), "members without one weight each")
        require(np.all(self.weights > 0) and np.isfinite(self.weights.sum()), "a bad weight for a member")
        unsuited = "vote" if schema.is_regression else "median"
        require(self.combine != unsuited, "a way of combining members that does not suit its target")
        for member in self.members:
            member.validate(schema)


def as_votes(probabilities: Floats) -> Floats:
    """1 for each row's most probable class, 0 for the others."""
    votes = np.zeros(probabilities.shape)
    votes[np.arange(len(votes)), decide(probabilities, None)] = 1
    return votes


def weighted_medians(predictions: Floats, shares: Floats) -> Floats:
    """For predictions of shape (n_rows, n_members), and shares that add up to 1."""
    order = np.argsort(predictions, axis=1)
    middle = (np.cumsum(shares[order], axis=1) >= 0.5 - TIE).argmax(axis=1)
    rows = np.arange(len(predictions))
    return predictions[rows, order[rows, middle]]
