"""The allowed values of parameters."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from rulewood.runtime.errors import ParameterError, listing


class Allowed(NamedTuple):
    accepts: Callable[[Any], bool]
    wording: str

    def __or__(self, other: "Allowed") -> "Allowed":
        return Allowed(lambda value: self.accepts(value) or other.accepts(value), f"{self.wording}, or {other.wording}")

    def check(self, name: str, value: object) -> None:
        if not self.accepts(value):
            raise ParameterError(f"{name} is {value!r}. It must be {self.wording}.")


def _is(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def whole(least: int, most: int = 2**31 - 1) -> Allowed:
    wording = f"a whole number, {least} or more" if most == 2**31 - 1 else f"a whole number from {least} to {most:,}"
    return Allowed(lambda value: _is(value, Integral) and least <= value <= most, wording)


def number(least: float, most: float = math.inf, *, above: bool = False) -> Allowed:
    """A finite number in a range, which leaves out ``least`` itself with ``above``."""
    wording = f"a number {'above' if above else 'of at least'} {least:g}" + (
        f" and at most {most:g}" if most < math.inf else ""
    )
    return Allowed(
        lambda value: (
            _is(value, Real) and math.isfinite(value) and least <= value <= most and not (above and value == least)
        ),
        wording,
    )


def one_of(*choices: str) -> Allowed:
    wording = f"one of {listing(choices)}" if len(choices) > 1 else repr(choices[0])
    return Allowed(lambda value: isinstance(value, str) and value in choices, wording)


NONE = Allowed(lambda value: value is None, "None")
FLAG = Allowed(lambda value: isinstance(value, bool | np.bool_), "True or False")

COMMON = {
    "n_jobs": Allowed(lambda value: _is(value, Integral) and value != 0, "a whole number other than 0") | NONE,
    "random_state": whole(0, 2**32 - 1) | Allowed(lambda value: hasattr(value, "bytes"), "a NumPy generator") | NONE,
}


def seed_of(random_state: Any) -> int:
    """A whole-number seed. None is 0, not a fresh one: the same data gives the same model."""
    if random_state is None or isinstance(random_state, Integral):
        return int(random_state or 0)
    return int.from_bytes(random_state.bytes(4), "little")
