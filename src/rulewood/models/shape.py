"""What every model shape offers. Scoring, saving, explaining and exporting are written once for each shape."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from rulewood.runtime.arrays import Floats, Ints
from rulewood.runtime.errors import ModelFileError
from rulewood.table.schema import Schema


class Shape(ABC):
    """A frozen dataclass. The model file stores its fields by name and checks them against their annotations."""

    stored: ClassVar[dict[str, type["Shape"]]] = {}
    """The classes that a model file may name."""

    def __init_subclass__(cls, *, storable: bool = True) -> None:
        if storable:
            Shape.stored[cls.__name__] = cls

    @abstractmethod
    def outputs(self, values: Floats, n_jobs: int | None = None) -> Floats:
        """Score encoded values of shape (n_columns, n_rows): class probabilities, or one column of predictions."""

    def log_outputs(self, values: Floats, n_jobs: int | None = None) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.outputs(values, n_jobs))

    def deciding(self, choose: Callable[[Floats], Ints]) -> "Shape | None":
        """Where each output is one of a fixed few: a shape whose one output is the class chosen from it."""
        return None

    @abstractmethod
    def used_columns(self) -> Ints:
        """The columns that scoring reads, in rising order."""

    @abstractmethod
    def validate(self, schema: Schema) -> None:
        """Check every shape and index with ``require``: kernels do not check bounds."""

    def size(self) -> tuple[int, str]:
        """How much there is to read, and in what unit."""
        return len(self.used_columns()), "columns"

    def __getstate__(self) -> dict[str, Any]:
        """Leave cached scoring layouts out of pickles."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}  # type: ignore[attr-defined]


def require(holds: object, what: str) -> None:
    if not holds:
        raise ModelFileError(f"it has {what}")


def within(indices: Any, low: int, high: Any) -> bool:
    """Whether every index is at least ``low`` and below ``high``."""
    return bool(np.all((indices >= low) & (indices < high)))


def are_distributions(rows: Floats) -> bool:
    return bool(np.all(rows >= 0) and np.allclose(rows.sum(axis=-1), 1, atol=1e-6))
