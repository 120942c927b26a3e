"""Machine instructions that Numba does not offer, for use in kernels. LLVM finds their like on any processor.

Each array is one-dimensional and contiguous, and no bounds are checked.
"""

import sys
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


def address_of(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any = None) -> Any:
    """Of ``array[place]``, which are the first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    address = builder.gep(array.data, [arguments[1]])
    return address if kind is None else builder.bitcast(address, kind.as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def add_pair(typing: Any, array: Any, place: Any, first: Any, second: Any) -> Any:
    """Add two numbers to ``array[place]`` and ``array[place + 1]``, which are 64-bit integers, in one step."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.VectorType(_INT64, 2)
        pair = builder.insert_element(kind(None), arguments[2], _INT32(0))
        pair = builder.insert_element(pair, arguments[3], _INT32(1))
        address = address_of(context, builder, signature, arguments, kind)
        builder.store(builder.add(builder.load(address, align=8), pair), address, align=8)

    return types.void(array, types.int64, types.int64, types.int64), build


@intrinsic
def take_flags(typing: Any, array: Any, place: Any) -> Any:
    """A bit for each of the 64 bytes from ``array[place]`` on that is not zero. The bytes are cleared."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(ir.IntType(8), 64)
        address = address_of(context, builder, signature, arguments, kind)
        flags = builder.icmp_unsigned("!=", builder.load(address, align=1), kind(None))
        builder.store(kind(None), address, align=1)
        return builder.bitcast(flags, _INT64)

    return types.int64(array, types.int64), build


@intrinsic
def count_below(typing: Any, array: Any, place: Any, value: Any) -> Any:
    """How many of the 16 floats from ``array[place]`` on are below ``value``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(ir.DoubleType(), 16)
        value = builder.insert_element(kind(None), arguments[2], _INT32(0))
        values = builder.shuffle_vector(value, value, ir.VectorType(_INT32, 16)(None))
        floats = builder.load(address_of(context, builder, signature, arguments, kind), align=8)
        flags = builder.bitcast(builder.fcmp_ordered("<", floats, values), ir.IntType(16))
        return builder.ctpop(builder.zext(flags, _INT64))

    return types.int64(array, types.int64, types.float64), build


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit, or 64."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.int64), build


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    """How many bits are set."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), build


@intrinsic
def bits_of(typing: Any, number: Any) -> Any:
    """A float's bits as an integer. Floats of 0 or more keep their order, and integers vectorise in ``max``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], _INT64)

    return types.int64(types.float64), build


@intrinsic
def float_of(typing: Any, bits: Any) -> Any:
    """The inverse of ``bits_of``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.DoubleType())

    return types.float64(types.int64), build


@intrinsic
def choose(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two numbers, with no branch: for a condition that the processor could not predict."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    kind = typing.unify_types(types.unliteral(if_true), types.unliteral(if_false))
    return kind(types.boolean, kind, kind), build


@intrinsic
def add_in_any_order(typing: Any, total: Any, term: Any) -> Any:
    """``total + term``, in a sum that the compiler may vectorise."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments, flags=("reassoc", "nsz"))

    return types.float64(types.float64, types.float64), build


@intrinsic
def prefetch(typing: Any, array: Any, place: Any) -> Any:
    """Start to bring ``array[place]`` into the cache."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = address_of(context, builder, signature, arguments, ir.IntType(8))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))

    return types.void(array, types.int64), build


@intrinsic
def acquire(typing: Any, array: Any, place: Any) -> Any:
    """Read a 64-bit integer, and with it all that the thread which released it had written before."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(address_of(context, builder, signature, arguments), "acquire", 8)

    return types.int64(array, types.int64), build


@intrinsic
def exchange(typing: Any, array: Any, place: Any, expected: Any, value: Any) -> Any:
    """Set a 64-bit integer if it is as expected, and say whether it was. This both acquires and releases."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(address, arguments[2], arguments[3], "acq_rel", "acquire"), 1)

    return types.boolean(array, types.int64, types.int64, types.int64), build


@intrinsic
def give_way(typing: Any) -> Any:
    """Let another thread have this core, if one is waiting for it."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _call(builder, _YIELD, _INT32)

    return types.void(), build


@intrinsic
def keep_apart(typing: Any) -> Any:
    """Keep this kernel from being inlined: a hot loop then has the registers to itself, and is compiled only once."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.function.attributes.add("noinline")

    return types.void(), build
