"""What ``contributions`` returns."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from rulewood.explain.terms.additive import row_blocks, rows_at_a_time
from rulewood.explain.terms.shapes import additive_form
from rulewood.models.links import apply_link
from rulewood.models.model import Model
from rulewood.runtime import progress
from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import ParameterError, listing
from rulewood.table.frames import is_pandas, result_frame
from rulewood.table.schema import Label
from rulewood.table.targets import class_position

Scale: TypeAlias = Literal["prediction", "probability", "log-odds", "log-score"]


@dataclass(frozen=True, eq=False, repr=False)
class Contributions:
    """``base + values.sum(axis=1)`` is the model's output, on the scale that ``scale`` names."""

    values: Floats
    """Shape (n_rows, n_columns, n_classes); for regression (n_rows, n_columns)."""
    base: Any
    """One number for each class; for regression one number."""
    scale: Scale
    """Of the last two, the logistic function and the softmax give the probabilities."""
    _model: Model
    _table: Any

    @property
    def columns(self) -> tuple[str, ...]:
        return self._model.schema.names

    @property
    def classes(self) -> tuple[Label, ...]:
        return self._model.schema.classes

    def outputs(self) -> Floats:
        """The sums as ``predict_proba`` gives them, or for regression ``predict``."""
        totals = self.base + self.values.sum(axis=1)
        if self.scale == "log-odds":
            return apply_link("logistic", totals[:, 1:])
        return apply_link("softmax", totals) if self.scale == "log-score" else totals

    def to_frame(self, label: Any = None) -> Any:
        """One class's terms, by default those of each row's prediction, with ``(class)`` and ``(base)`` before them."""
        n_rows = len(self.values)
        if not self.classes:
            leading, terms = {"(base)": np.full(n_rows, self.base)}, self.values
        else:
            chosen = self._model.decide(self.outputs()) if label is None else np.full(n_rows, self._position(label))
            leading = {"(class)": self._model.schema.class_array[chosen], "(base)": self.base[chosen]}
            terms = self.values[np.arange(n_rows), :, chosen]
        if clashes := [name for name in leading if name in self.columns]:
            raise ParameterError(f"The table has its own column {listing(clashes)}. Read .values instead.")
        columns = leading | dict(zip(self.columns, terms.T, strict=True))
        return result_frame(columns, pandas=is_pandas(self._table), index_of=self._table)

    def _position(self, label: Any) -> int:
        if (position := class_position(label, self.classes)) is None:
            raise ParameterError(f"{label!r} is not a class. Use one of {listing(self.classes)}.")
        return position

    def __repr__(self) -> str:
        return (
            f"Contributions(values of shape {self.values.shape}, base={np.round(self.base, 4)}, scale={self.scale!r})"
        )


def contributions(model: Model, X: Any, n_jobs: int | None = None, *, approximate: bool = False) -> Contributions:
    values, n_outputs = model.encode(X, n_jobs).values, model.schema.n_outputs
    base, terms_of, is_log = additive_form(model.shape, approximate=approximate)
    terms = np.empty((values.shape[1], len(values), n_outputs))
    with progress.task("Explaining", len(terms)) as advance:
        for rows, block in row_blocks(values, rows_at_a_time(model.schema)):
            part = terms_of(block, n_jobs)
            terms[rows] = part - part[:, :, ::-1] if is_log and n_outputs == 2 else part
            advance(len(part))
    table = X.iloc[:, :0] if is_pandas(X) else None
    if model.schema.is_regression:
        return Contributions(terms[:, :, 0], float(base[0]), "prediction", model, table)
    if is_log and n_outputs == 2:
        return Contributions(terms, base - base[::-1], "log-odds", model, table)
    return Contributions(terms, base, "log-score" if is_log else "probability", model, table)
