"""A fitted estimator from another library, as a member of an ensemble. It scores, but cannot be saved or exported."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rulewood.models.shape import Shape
from rulewood.runtime.arrays import Floats, Ints
from rulewood.table.schema import Schema


@dataclass(frozen=True, eq=False)
class Foreign(Shape, storable=False):
    estimator: Any
    """Fitted on ``as_matrix``, and for a classifier on class positions."""
    levels: dict[int, Floats | None]
    """For each column that it reads, the levels that get an indicator each; None for an ordered column."""
    n_classes: int

    def outputs(self, values: Floats, n_jobs: int | None = None) -> Floats:
        outputs, matrix = np.zeros((values.shape[1], max(1, self.n_classes))), as_matrix(values, self.levels)
        if not len(matrix):
            return outputs
        if not self.n_classes:
            outputs[:, 0] = self.estimator.predict(matrix)
        elif hasattr(self.estimator, "predict_proba"):
            outputs[:, self.estimator.classes_] = self.estimator.predict_proba(matrix)
        else:
            outputs[np.arange(len(matrix)), self.estimator.predict(matrix)] = 1
        return outputs

    def used_columns(self) -> Ints:
        return np.array(sorted(self.levels), dtype=np.int32)

    def validate(self, schema: Schema) -> None:
        """No model file holds one."""


def as_matrix(values: Floats, levels: dict[int, Floats | None]) -> Floats:
    """A row for each row. A missing number is NaN; a missing level has no indicator set."""
    parts = [values[[column]] if kept is None else values[column] == kept[:, None] for column, kept in levels.items()]
    return np.vstack(parts, dtype=np.float64).T
