"""The project's one wrapper around Numba.

A kernel releases the GIL, keeps IEEE arithmetic (no ``fastmath``, so NaN tests work) and is cached on disk. Three
rules follow from how it is compiled:

- A computed array index is never negative: it is read as unsigned, which drops the wrap-around code from each access.
- Unless declared with ``allocates=True``, it makes no arrays, so it passes arrays without reference counting.
- Each new argument type compiles it again. Pass writable, contiguous arrays of one fixed dtype.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ParamSpec, TypeVar, cast, overload

from numba.core import config, ir, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.registry import CPUDispatcher
from numba.core.typed_passes import NopythonRewrites

from rulewood.runtime.kernel_cache import KernelCache

P = ParamSpec("P")
R = TypeVar("R")


def _unsigned(index: Any) -> Any:
    if isinstance(index, types.Integer):
        return types.uintp
    if isinstance(index, types.BaseTuple) and all(isinstance(part, types.Integer) for part in index):
        return types.UniTuple(types.uintp, len(index))
    return index


@register_pass(mutates_CFG=False, analysis_only=False)
class _UnsignedIndices(FunctionPass):
    _name = "rulewood_unsigned_indices"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        for step, signature in list(state.calltypes.items()):
            indexes = isinstance(step, ir.SetItem) or (isinstance(step, ir.Expr) and step.op == "getitem")
            if indexes and signature is not None and isinstance(signature.args[0], types.Array):
                array, index, *value = signature.args
                del state.calltypes[step]  # The map refuses to overwrite a key.
                state.calltypes[step] = signature.replace(args=(array, _unsigned(index), *value))
        return True


class _WholeProgram(JITCodeLibrary):
    """The code that Python calls. Its callees are made private, so LLVM drops the arguments that they ignore."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr" and function.name.startswith("_ZN8rulewood"):
                function.linkage = "internal"
        super()._optimize_final_module()


class _Compiler(CompilerBase):
    library: type[JITCodeLibrary] = _WholeProgram

    def define_pipelines(self) -> list[Any]:
        self.state.library = self.library(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_UnsignedIndices, NopythonRewrites)
        passes.finalize()
        return [passes]


class _SourceOnly(JITCodeLibrary):
    """LLVM code that is never optimised or run by itself, only as part of the kernel that Python calls."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _CalleeCompiler(_Compiler):
    library = _SourceOnly

    def define_pipelines(self) -> list[Any]:
        self.state.flags.no_compile = self.state.flags.no_cpython_wrapper = True
        return super().define_pipelines()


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
        return _Callee(self.py_func, targetoptions=dict(self.targetoptions), pipeline_class=_CalleeCompiler)

    @property
    def _numba_type_(self) -> Any:
        return self._callee._numba_type_


def _compiled(function: Callable[P, R], **options: bool) -> Callable[P, R]:
    if config.DISABLE_JIT:
        return function
    settings = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    dispatcher = _Kernel(function, targetoptions=settings, pipeline_class=_Compiler)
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
