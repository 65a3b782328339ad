"""This processor, and object files loaded for it."""

import functools
from typing import Any

import llvmlite.binding as llvm

OPTIMISATION_LEVEL = 3


@functools.cache
def _host() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def description() -> bytes:
    """All that machine code depends on, besides the IR."""
    return repr((_host(), llvm.llvm_version_info)).encode()


def target_machine() -> Any:
    triple, processor, features = _host()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(
        processor, features, OPTIMISATION_LEVEL, reloc="pic", codemodel="small"
    )


class Library:
    """An object file in memory. Its functions can be called for as long as this is kept."""

    def __init__(self, object_file: bytes, names: list[str]) -> None:
        self._engine = llvm.create_lljit_compiler(target_machine(), use_jit_link=True)
        builder = llvm.JITLibraryBuilder().add_object_img(object_file).add_current_process()
        for name in names:
            builder.export_symbol(name)
        self._tracker = builder.link(self._engine, "library")
        self.addresses: dict[str, int] = {name: self._tracker[name] for name in names}
