"""Numba's pipeline, cut down to what kernels need, since users wait for it on each learner's first run."""

from functools import cache
from typing import Any

from llvmlite import binding
from numba.core import config, ir, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.llvm_bindings import create_pass_builder

_UNUSED_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.RewriteDynamicRaises,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonRewrites,
    typed_passes.DumpParforDiagnostics,
    typed_passes.AnnotateTypes,
)
_RELEASING_VARIABLES = typed_passes.IRLegalization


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


@cache
def _untuned_machine(features: str) -> Any:
    """This processor's instructions, without its tuning: AMD's unrolls every loop, for much more code and no gain."""
    triple = binding.get_process_triple()
    model = "x86-64" if triple.startswith("x86_64") else ""
    return binding.Target.from_triple(triple).create_target_machine(cpu=model, features=features, opt=config.OPT)


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Only tidy new code. Numba would optimise each function here, and again in the finished module."""
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.run(module, self._codegen._pass_builder())


class _WholeProgram(_Library):
    """The code that Python calls. Its callees are made private, so LLVM drops the arguments that they ignore."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr" and function.name.startswith("_ZN8rulewood"):
                function.linkage = "internal"
            elif function.name.startswith("_ZN7cpython"):  # It is long, and only unpacks the arguments.
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")
        machine = self._codegen._tm if config.CPU_NAME else _untuned_machine(self._codegen._tm_features)
        builder = create_pass_builder(machine, config.OPT, loop_vectorize=True)
        builder.getModulePassManager().run(self._final_module, builder)


class Compiler(CompilerBase):
    library: type[_Library] = _WholeProgram

    def define_pipelines(self) -> list[Any]:
        self.state.library = self.library(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        unused = _UNUSED_PASSES if self.state.flags.nrt else (*_UNUSED_PASSES, _RELEASING_VARIABLES)
        pipeline.passes = [step for step in pipeline.passes if step[0] not in unused]
        pipeline.add_pass_after(_UnsignedIndices, typed_passes.InlineOverloads)
        pipeline.finalize()
        return [pipeline]


class _SourceOnly(_Library):
    """LLVM code that is never optimised or run by itself, only as part of the kernel that Python calls."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class CalleeCompiler(Compiler):
    library = _SourceOnly

    def define_pipelines(self) -> list[Any]:
        self.state.flags.no_compile = self.state.flags.no_cpython_wrapper = True
        return super().define_pipelines()
