"""Compiled kernels on disk, found by the content of their code.

Numba's own cache keeps a stale callee from another file, and raises where no folder is writable or a file is cut short.
"""

import hashlib
import pickle
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import config, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from rulewood.runtime import progress
from rulewood.runtime.files import whole_file

_CHECKSUM_SIZE = 32


def _folders() -> list[Path]:
    """Numba's order of preference: the folder that the user names, beside the code, the user's cache."""
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR) / "rulewood"]
    import platformdirs

    return [Path(__file__).parent / "__pycache__" / "kernels", platformdirs.user_cache_path("rulewood")]


def _code_parts(code: CodeType, scope: dict[str, Any]) -> list[object]:
    constants = [_code_parts(item, scope) if isinstance(item, CodeType) else item for item in code.co_consts]
    used = [_identity(scope[name]) for name in code.co_names if name in scope and name != code.co_name]
    return [code.co_code, code.co_names, constants, used]


def _identity(value: Any) -> object:
    """Everything about a global that Numba would freeze into a kernel."""
    function = getattr(value, "py_func", None) or getattr(value, "_defn", value)  # A kernel, or an intrinsic.
    if isinstance(function, FunctionType):
        return _fingerprint(function), getattr(value, "targetoptions", None)
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, ModuleType | type):
        return value.__name__, getattr(value, "_fields", None)
    return value if isinstance(value, int | float | str | tuple | np.generic | np.dtype) else type(value).__name__


@cache
def _fingerprint(function: FunctionType) -> str:
    if not function.__module__.startswith("rulewood"):
        return repr((function.__module__, function.__qualname__, _code_parts(function.__code__, {})))
    captured = [_identity(cell.cell_contents) for cell in function.__closure__ or ()]
    parts = (function.__module__, function.__qualname__, function.__defaults__, captured)
    return hashlib.sha256(repr((parts, _code_parts(function.__code__, function.__globals__))).encode()).hexdigest()


def _layout(argument: Any) -> object:
    """An argument's type; a named tuple's own name leaves out its fields."""
    return str(argument), getattr(argument, "fields", None)


class KernelCache(NullCache):
    """One checksummed file for each kernel and signature. A file that cannot be read or written is just a miss."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def _file_name(self, signature: Any) -> str:
        machine = self._dispatcher.targetctx.codegen().magic_tuple()
        tools = (sys.version_info[:2], numba.__version__, np.__version__, config.BOUNDSCHECK)
        key = repr((_identity(self._dispatcher), [_layout(argument) for argument in signature], machine, tools))
        return f"{self._dispatcher.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.bin"

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature)
        for folder in _folders():
            with suppress(OSError):
                stored = (folder / name).read_bytes()
                checksum, payload = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
                if hashlib.sha256(payload).digest() == checksum:
                    # Loading needs only the runtime, not the whole compiler that Numba's cache sets up.
                    rtsys.initialize(context)
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        progress.current().compiling()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            return
        payload = serialize.dumps(result._reduce())
        for folder in _folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                with whole_file(folder / self._file_name(signature), durable=False) as file:
                    file.write(hashlib.sha256(payload).digest() + payload)
                return
