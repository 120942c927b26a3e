"""Compare an export's answers with the model's own."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rulewood.explain.wording import counted
from rulewood.export.engines import Answers, Engine
from rulewood.models.model import Model
from rulewood.runtime import progress
from rulewood.runtime.arrays import Floats
from rulewood.runtime.errors import DataError, ExportError, RulewoodError

if TYPE_CHECKING:
    import polars as pl

_ROWS_AT_A_TIME = 20_000


@dataclass
class Agreement:
    """A regression's differences are relative to the prediction, where that is over 1."""

    engine: str
    tolerance: float
    n_rows: int = 0
    n_mismatches: int = 0
    largest_difference: float = 0.0
    first_mismatch: str = ""

    def add(self, model: Model, outputs: Floats, answers: Answers) -> None:
        if len(answers.predictions) != len(outputs):
            raise ExportError(f"{self.engine} returned {len(answers.predictions):,} rows for {len(outputs):,}.")
        expected = model.predictions(outputs)
        if model.schema.is_regression:
            differences = abs(np.array(answers.predictions, dtype=np.float64) - expected) / np.maximum(1, abs(expected))
            wrong = np.zeros(len(outputs), dtype=np.bool_)
        else:
            differences = abs(answers.probabilities - outputs).max(axis=1)
            wrong = np.array([mine != theirs for mine, theirs in zip(expected, answers.predictions, strict=True)])
        differences[np.isnan(differences)] = np.inf
        wrong |= differences > self.tolerance
        if wrong.any() and not self.n_mismatches:
            row = int(wrong.argmax())
            self.first_mismatch = (
                f"in row {self.n_rows + row + 1:,} the model predicts {expected.tolist()[row]!r} and the export "
                f"{answers.predictions[row]!r}, and their numbers differ by {differences[row]:.2g}"
            )
        self.n_rows += len(outputs)
        self.n_mismatches += int(wrong.sum())
        self.largest_difference = max(self.largest_difference, float(differences.max()))

    def __str__(self) -> str:
        rows = counted(self.n_rows, "row")
        if self.n_mismatches:
            return f"{self.engine} disagrees with the model on {self.n_mismatches:,} of {rows}: {self.first_mismatch}."
        return (
            f"Verified in {self.engine}: {rows}, 0 mismatches. The largest difference is "
            f"{self.largest_difference:.2g}, within {self.tolerance:g}."
        )


def verify(model: Model, engine: Engine, content: Any, batches: Iterable[tuple["pl.DataFrame", Floats]]) -> Agreement:
    """Run ``content`` on batches of rows that come with the model's outputs. Any mismatch is an error."""
    agreement, run = Agreement(engine.name, engine.tolerance), _guarded(engine, engine.load, model, content)
    for rows, outputs in batches:
        with progress.task("Verifying", len(outputs)) as advance:
            for start in range(0, len(outputs), _ROWS_AT_A_TIME):
                part = slice(start, start + _ROWS_AT_A_TIME)
                agreement.add(model, outputs[part], _guarded(engine, run, rows[part]))
                advance(len(outputs[part]))
    if not agreement.n_rows:
        raise DataError("The table has no rows to verify the export on. Give one with rows.")
    if agreement.n_mismatches:
        raise ExportError(f"{agreement} Do not deploy it. Check the columns' types, or use another format.")
    return agreement


def _guarded(engine: Engine, function: Any, *arguments: Any) -> Any:
    """Engines have no exception class in common."""
    try:
        return function(*arguments)
    except (RulewoodError, MemoryError):
        raise
    except Exception as error:
        raise ExportError(f"{engine.name} could not run the export: {str(error)[:500]}") from error
