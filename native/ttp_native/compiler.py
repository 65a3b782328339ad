"""Numba's compiler, made to treat an entry point and all its kernels as one program.

Left alone, Numba optimises each function and makes machine code of it, with all that it calls. The deepest
kernels then go through LLVM once for every level above them.
"""

import ctypes
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import compiler, registry, types
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.types import containers
from numba.core.types.misc import unliteral
from numba.np.numpy_support import as_dtype

from ttp_native.code import Code, Compiled

_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_UNWRAPPED = {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}


class _Part(JITCodeLibrary):  # type: ignore[misc]
    """One kernel's IR, and the libraries that it calls. It never runs by itself."""

    codegen = SimpleNamespace(set_env=lambda _name, _environment: None)

    def add_llvm_module(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        self._final_module.link_in(module)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, _name: str) -> int:
        self._ensure_finalized()
        return 0


class _Program(JITCodeLibrary):  # type: ignore[misc]
    _linking_libraries: list[Any]

    def finalize(self) -> None:
        parts: dict[_Part, list[str]] = {}
        others, waiting = [], list(self._linking_libraries)
        while waiting:
            library = waiting.pop()
            if not isinstance(library, _Part):
                others.append(library)
            elif library not in parts:
                parts[library] = [function.name for function in library.get_defined_functions()]
                waiting += library._linking_libraries
        module = self._final_module
        for part in parts:
            module.link_in(part._final_module, preserve=True)
        symbols = (function.name for function in module.functions)
        self._wrapped = [name.removeprefix("cfunc.") for name in symbols if name.startswith("cfunc.")]
        for names in (*parts.values(), self._wrapped):
            for name in names:
                module.get_function(name).linkage = llvm.Linkage.internal
        self._linking_libraries = others
        super().finalize()

    def _optimize_final_module(self) -> None:
        """Numba's first pass is for reference counts, and there are none here."""
        # A second round finds that a callback never raises, and drops its wrapper's calls to Python.
        for _ in range(2 if self._wrapped else 1):
            passes, builder = self._codegen._module_pass_manager()
            passes.run(self._final_module, builder)


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    library_class: type

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class KernelCompiler(_Compiler):
    library_class = _Part


class ProgramCompiler(_Compiler):
    library_class = _Program


class Kernel(registry.CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """One version serves all constant arguments. LLVM folds them where it pays."""
        return super().get_call_template([unliteral(each) for each in arguments], keywords)


def kernel(function: Any, is_inline: bool) -> Kernel:
    options = {"forceinline": is_inline, **_UNWRAPPED}
    return Kernel(function, targetoptions=options, pipeline_class=KernelCompiler)


def type_of(function: Any) -> Any:
    context = registry.cpu_target.typing_context
    context.refresh()  # an intrinsic may have been defined since the compiler started
    return context.resolve_value_type(function)


def entry_point(function: Any, arguments: Sequence[Any]) -> Compiled:
    dispatcher = registry.CPUDispatcher(function, targetoptions=_UNWRAPPED, pipeline_class=ProgramCompiler)
    dispatcher.compile(tuple(map(numba.typeof, arguments)))
    (result,) = dispatcher.overloads.values()
    return _compiled(result.library, result.fndesc.llvm_func_name, _format(result.fndesc.restype), dispatcher)


def callback(function: Any, dtypes: Sequence[Any], gives_int: bool) -> Compiled:
    signature = tuple(map(numba.from_dtype, dtypes)), numba.int64 if gives_int else numba.void
    wrapper: Any = CFunc(function, signature, {}, _OPTIONS, ProgramCompiler)
    wrapper.compile()
    return _compiled(wrapper._library, wrapper.native_name, "", wrapper)


def _format(kind: Any) -> str:
    if isinstance(kind, containers.BaseTuple):
        return f"({''.join(map(_format, kind))})"
    return "" if kind == types.none else str(as_dtype(unliteral(kind)).char)


def _compiled(library: Any, symbol: str, result: str, owner: object) -> Compiled:
    code = Code(library.get_pointer_to_function(symbol), result, owner)
    return Compiled(code, symbol, library._get_compiled_object() if _stands_alone(library) else None)


def _stands_alone(library: Any) -> bool:
    """Whether it needs only the C library, and no address that only this process has."""
    process = ctypes.CDLL(None)
    needed = [function.name for function in library._final_module.functions if function.is_declaration]
    return not library.has_dynamic_globals and all(
        name.startswith("llvm.") or ("Py" not in name and hasattr(process, name)) for name in needed
    )
