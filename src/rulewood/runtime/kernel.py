"""The project's one wrapper around Numba.

A kernel releases the GIL, keeps IEEE arithmetic (no ``fastmath``, so NaN tests work) and is cached on disk. Four
rules follow from how it is compiled:

- A computed array index is never negative: it is read as unsigned, which drops the wrap-around code from each access.
- Unless declared with ``allocates=True``, it makes no arrays, so it passes arrays without reference counting.
- It holds no closure, comprehension or ``with`` block.
- Each new argument type compiles it again. Pass writable, contiguous arrays of one fixed dtype.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ParamSpec, TypeVar, cast, overload

from numba.core import config, types
from numba.core.registry import CPUDispatcher

from rulewood.runtime.compiler import CalleeCompiler, Compiler
from rulewood.runtime.kernel_cache import KernelCache

P = ParamSpec("P")
R = TypeVar("R")


class _Callee(CPUDispatcher):
    """A kernel as other kernels see it. Numba would build machine code anew at each level of a chain of calls."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # Or else it is compiled again for each constant that a caller passes.
        return super().get_call_template(tuple(types.unliteral(arg) for arg in args), kws)

    def add_overload(self, result: Any) -> None:
        key = object()
        self.targetctx.insert_user_function(key, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result._replace(entry_point=key)


class _Kernel(CPUDispatcher):
    @cached_property
    def _callee(self) -> _Callee:
        return _Callee(self.py_func, targetoptions=dict(self.targetoptions), pipeline_class=CalleeCompiler)

    @property
    def _numba_type_(self) -> Any:
        return self._callee._numba_type_


def _compiled(function: Callable[P, R], **options: bool) -> Callable[P, R]:
    if config.DISABLE_JIT:
        return function
    settings = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    dispatcher = _Kernel(function, targetoptions=settings, pipeline_class=Compiler)
    dispatcher._cache = KernelCache(dispatcher)
    return cast("Callable[P, R]", dispatcher)


@overload
def kernel(function: Callable[P, R], /) -> Callable[P, R]: ...
@overload
def kernel(*, allocates: bool) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def kernel(function: Any = None, /, *, allocates: bool = False) -> Any:
    """Compile a function that Python or another kernel calls."""
    if function is None:
        return lambda function: _compiled(function, _nrt=allocates, forceinline=False)
    return _compiled(function, _nrt=False, forceinline=False)


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a small helper into each kernel that calls it. It must not return an array."""
    return _compiled(function, _nrt=False, forceinline=True)
