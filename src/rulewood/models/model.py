"""A fitted model: everything that predicting, explaining and exporting need, and all that a model file holds."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewood.models.decision import decide, level_ties
from rulewood.models.shape import Shape, require
from rulewood.runtime.arrays import Floats, Ints
from rulewood.table.schema import Schema
from rulewood.table.scoring import Scoring, encode_scoring

_RECORD_SHAPES: dict[str, tuple[int | None, ...]] = {
    "alpha": (1,),
    "oob_score": (1,),
    "votes": (None,),
    "measured": (None,),
    "pruning_path": (None, 4),
}
_LEVEL_VALUE: dict[str, Any] = {"boolean": ("false", "true").index, "integer": int, "float": float}


@dataclass(frozen=True, eq=False)
class Model:
    learner: str
    """The name of the estimator class that made it."""
    schema: Schema
    shape: Shape
    totals: Floats
    """The training weight of each class; for regression, one number, the whole weight."""
    costs: Floats | None = None
    """``costs[actual, predicted]``."""
    record: dict[str, Floats] = field(default_factory=dict)
    """What training measured, such as ``importances``. Scoring never reads it."""

    def encode(self, X: Any, n_jobs: int | None = None) -> Scoring:
        return encode_scoring(X, self.schema, self.shape.used_columns(), n_jobs, owner=self.learner)

    def outputs(self, values: Floats, n_jobs: int | None = None) -> Floats:
        """Class probabilities, or for regression one column of predictions."""
        outputs = np.ascontiguousarray(self.shape.outputs(values, n_jobs))
        if not self.schema.is_regression:
            level_ties(outputs)
        return outputs

    def decide(self, outputs: Floats) -> Ints:
        return decide(outputs, self.costs)

    def predictions(self, outputs: Floats) -> NDArray[Any]:
        """The user's own labels, or the predicted numbers."""
        return outputs[:, 0] if self.schema.is_regression else self.schema.class_array[self.decide(outputs)]

    def predict(self, values: Floats, n_jobs: int | None = None) -> NDArray[Any]:
        """``predictions`` of ``outputs``, if possible without a probability for each row and class."""
        if self._deciding is None:
            return self.predictions(self.outputs(values, n_jobs))
        return self.schema.class_array[self._deciding.outputs(values, n_jobs)[:, 0].astype(np.intp)]

    @cached_property
    def _deciding(self) -> Shape | None:
        def choose(outputs: Floats) -> Ints:
            level_ties(outputs := outputs.copy())
            return self.decide(outputs)

        return None if self.schema.is_regression else self.shape.deciding(choose)

    def validate(self) -> None:
        _validate_schema(self.schema)
        n_outputs = self.schema.n_outputs
        require(self.totals.shape == (n_outputs,) and np.all(self.totals >= 0), "bad training totals")
        require(0 < self.totals.sum() < np.inf, "bad training totals")
        if self.costs is not None:
            require(self.costs.shape == (n_outputs, n_outputs), "costs of the wrong shape")
            require(np.all(np.isfinite(self.costs) & (self.costs >= 0)), "a bad cost")
        for name, shape in (_RECORD_SHAPES | {"importances": (len(self.schema.columns),)}).items():
            if (found := self.record.get(name)) is not None:
                wanted = [length if size is None else size for size, length in zip(shape, found.shape, strict=False)]
                require(len(shape) == found.ndim and wanted == list(found.shape), f"{name} of the wrong shape")
        self.shape.validate(self.schema)


def _validate_schema(schema: Schema) -> None:
    require(schema.columns and len(set(schema.names)) == len(schema.names), "no columns, or two of one name")
    require(len(set(map(type, schema.classes))) <= 1, "classes of mixed types")
    require(list(schema.classes) == sorted(set(schema.classes)), "classes out of order")
    for column in schema.columns:
        require(column.is_category == bool(column.levels), "levels that do not suit their column")
        require(len(column.code_of) == len(column.levels), "a level listed twice")
        try:
            for level in column.levels if column.storage != "text" else ():
                _LEVEL_VALUE[column.storage](level)
        except ValueError:
            require(False, "levels that do not suit their column")
