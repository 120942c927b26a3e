"""Eight floats that a kernel works on as one, for loops that the compiler cannot vectorise by itself.

They take ``+``, ``-``, ``*`` and ``/``, lane by lane, with each other or with a float. LLVM uses the widest
registers that the processor has, and the results do not depend on which. No bounds are checked.
"""

import operator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from rulewood.runtime.arrays import Floats
from rulewood.runtime.instructions import address_of
from rulewood.runtime.kernel import inline

LANES = 8
Lanes: TypeAlias = Any

_FLOATS, _BITS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(64), LANES)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def aligned_zeros(size: int) -> Floats:
    """An array in which no run of ``LANES`` floats, counted from its start, straddles two cache lines."""
    room = np.zeros(size + LANES)
    return room[-room.ctypes.data % 64 // 8 :][:size]


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _FLOATS:
        return value
    first = builder.insert_element(_FLOATS(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def _operand(kind: Any) -> Any:
    return kind if kind == _LANES else types.float64


def _define(operation: Any, instruction: str) -> None:
    pairs = (_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*(_spread(builder, value) for value in arguments))

    infer_global(operation)(
        type("Arithmetic", (ConcreteTemplate,), {"key": operation, "cases": [_LANES(*pair) for pair in pairs]})
    )
    for pair in pairs:
        lower_builtin(operation, *pair)(build)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """One float in every lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(builder, arguments[0])

    return _LANES(types.float64), build


@intrinsic
def load_lanes(typing: Any, array: Any, place: Any) -> Any:
    """The floats from ``array[place]`` on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(address_of(context, builder, signature, arguments, _FLOATS), align=8)

    return _LANES(array, types.int64), build


@intrinsic
def store_lanes(typing: Any, array: Any, place: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], address_of(context, builder, signature, arguments, _FLOATS), align=8)

    return types.void(array, types.int64, _LANES), build


@intrinsic
def if_above(typing: Any, value: Any, bar: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, ``then if value > bar else otherwise``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, bar, then, otherwise = (_spread(builder, argument) for argument in arguments)
        return builder.select(builder.fcmp_ordered(">", value, bar), then, otherwise)

    return _LANES(*map(_operand, (value, bar, then, otherwise))), build


@intrinsic
def any_positive(typing: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.bitcast(builder.fcmp_ordered(">", arguments[0], _FLOATS(None)), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", flags, flags.type(0))

    return types.boolean(_LANES), build


@intrinsic
def _exponent_and_rest(typing: Any, lanes: Any) -> Any:
    """``e`` and ``m`` of a positive ``m * 2**e``, with ``m`` between the square roots of one half and of two."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits, shift = builder.bitcast(arguments[0], _BITS), _BITS([52] * LANES)
        exponent = builder.ashr(builder.sub(bits, _BITS([0x3FE6A09E667F3BCD] * LANES)), shift)
        rest = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), _FLOATS)
        return context.make_tuple(builder, signature.return_type, [builder.sitofp(exponent, _FLOATS), rest])

    return types.UniTuple(_LANES, 2)(_LANES), build


@inline
def x_ln_x(x: Lanes) -> Lanes:
    """To eleven digits, by the series for the inverse hyperbolic tangent. Zero where ``x`` is not positive."""
    exponent, rest = _exponent_and_rest(x)
    ratio = (rest - 1.0) / (rest + 1.0)
    square = ratio * ratio
    series = 2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7 + square * (2 / 9 + square * (2 / 11)))))
    return if_above(x, 0.0, x * (exponent * 0.6931471805599453 + ratio * series), 0.0)
