"""What a learner returns."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewood.models.shape import Shape
from rulewood.runtime.arrays import Floats


class Learned(NamedTuple):
    shape: Shape
    record: dict[str, Floats]
    """Measurements to keep with the model. ``importances`` becomes ``feature_importances_``."""


def as_shares(amounts: NDArray[Any]) -> Floats:
    total = amounts.sum()
    return amounts / total if total > 0 else np.zeros(len(amounts))
