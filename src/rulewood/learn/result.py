"""What a learner returns."""

from typing import NamedTuple

import numpy as np

from rulewood.models.shape import Shape
from rulewood.runtime.arrays import Floats


class Learned(NamedTuple):
    shape: Shape
    record: dict[str, Floats]
    """Measurements to keep with the model. ``importances`` becomes ``feature_importances_``."""


def as_shares(amounts: Floats) -> Floats:
    total = amounts.sum()
    return amounts / total if total > 0 else np.zeros(len(amounts))
