"""Models to JSON and arrays, and back. Reading follows the annotations, so a file fills only fields that exist."""

import dataclasses
import math
import types
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from rulewood.models.shape import Shape, require
from rulewood.runtime.errors import ExportError, ModelFileError

_NOT_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}
_PLAIN = frozenset({bool, int, str, types.NoneType})


@cache
def _fields(kind: Any) -> dict[str, Any]:
    """The annotated fields of a dataclass or named tuple; none for any other class."""
    names = (
        [field.name for field in dataclasses.fields(kind)]
        if dataclasses.is_dataclass(kind)
        else getattr(kind, "_fields", ())
    )
    hints = get_type_hints(kind) if names else {}
    return {name: hints[name] for name in names}


def to_document(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """Plain JSON values. Each array is appended to ``arrays`` and stands as its position there."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Shape) and Shape.stored.get(type(value).__name__) is not type(value):
        raise ExportError("This model holds an estimator from another library, so it cannot be saved. Use pickle.")
    if names := _fields(value.__class__):
        tag = {"type": type(value).__name__} if isinstance(value, Shape) else {}
        return tag | {name: to_document(getattr(value, name), arrays) for name in names}
    if isinstance(value, dict):
        return {key: to_document(item, arrays) for key, item in value.items()}
    return [item if type(item) in _PLAIN else to_document(item, arrays) for item in value]


@cache
def _parts(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(kind), get_args(kind)


def from_document(item: Any, kind: Any, arrays: list[NDArray[Any]]) -> Any:
    if type(item) is kind and kind in (str, bool):
        return item
    origin, arguments = _parts(kind)
    if origin in (Union, types.UnionType):
        return _one_of(item, arguments, arrays)
    if origin is Literal:
        if item not in arguments:
            raise ModelFileError(f"it has the unknown value {item!r}")
        return item
    if origin is np.ndarray or origin is NDArray:
        return _array(item, arguments[-1], arrays)
    if origin is tuple:
        require(isinstance(item, list), "something else where a list belongs")
        if arguments[0] is str and set(map(type, item)) <= {str}:
            return tuple(item)
        kinds = arguments[:1] * len(item) if arguments[-1] is ... else arguments
        require(len(kinds) == len(item), "a list of the wrong length")
        return tuple(from_document(part, part_kind, arrays) for part, part_kind in zip(item, kinds, strict=True))
    if origin is dict:
        require(isinstance(item, dict), "something else where a mapping belongs")
        return {key: from_document(part, arguments[1], arrays) for key, part in item.items()}
    if kind in (bool, int, float, str, types.NoneType):
        return _scalar(item, kind)
    return _record(item, kind, arrays)


def _one_of(item: Any, kinds: tuple[Any, ...], arrays: list[NDArray[Any]]) -> Any:
    if type(item) in kinds:
        return _scalar(item, type(item))
    *others, last = (kind for kind in kinds if kind is not types.NoneType)
    for kind in others:
        try:
            return from_document(item, kind, arrays)
        except ModelFileError:
            continue
    return from_document(item, last, arrays)


def _scalar(item: Any, kind: type) -> Any:
    require(type(item) is not int or abs(item) < 2**64, "an integer out of range")
    if kind is float and isinstance(item, dict) and isinstance(item.get("float"), str):
        item = _NOT_FINITE.get(item["float"])
    elif kind is float and type(item) is int:
        item = float(item)
    require(type(item) is kind, f"something else where a value of type {kind.__name__} belongs")
    return item


def _array(item: Any, dtype: Any, arrays: list[NDArray[Any]]) -> NDArray[Any]:
    position = item.get("array") if isinstance(item, dict) else None
    require(type(position) is int and 0 <= position < len(arrays), "something else where an array belongs")
    array = arrays[item["array"]]
    require(array.dtype == np.dtype(get_args(dtype)[0] if get_args(dtype) else dtype), "an array of the wrong type")
    return array


def _record(item: Any, kind: Any, arrays: list[NDArray[Any]]) -> Any:
    require(isinstance(item, dict), f"something else where a {kind.__name__} belongs")
    if issubclass(kind, Shape):
        item = dict(item)
        named = Shape.stored.get(str(item.pop("type", None)))
        require(named is not None and issubclass(named, kind), "an unknown kind of model")
        kind = named or kind
    fields = _fields(kind)
    require(item.keys() <= fields.keys(), f"a {kind.__name__} with unknown parts")
    parts = {name: from_document(part, fields[name], arrays) for name, part in item.items()}
    try:
        return kind(**parts)  # A field that an earlier release did not write takes its default.
    except TypeError as error:
        raise ModelFileError(f"it has a {kind.__name__} with parts missing") from error
