"""Numba's compiler, made to treat an entry point and all its kernels as one program.

Left alone, Numba optimises each function and makes machine code of it, with all that it calls. The deepest
kernels then go through LLVM once for every level above them.
"""

from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core import compiler, registry
from numba.core.codegen import JITCodeLibrary
from numba.core.types.misc import unliteral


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
        for names in parts.values():
            for name in names:
                module.get_function(name).linkage = llvm.Linkage.internal
        self._linking_libraries = others
        super().finalize()

    def _optimize_final_module(self) -> None:
        """Numba's first pass is for reference counts, and there are none here."""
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
