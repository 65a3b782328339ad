"""Turning LLVM IR into machine code for this processor.

LLVM meets trouble by ending its process, so this file is run as another one to do the compiling.
"""

import subprocess
import sys

import llvmlite.binding as llvm

from ttp_native.machine import OPTIMISATION_LEVEL, target_machine
from ttp_switch.errors import ProgramError

MAX_COMPILE_S = 600


def assemble(text: str) -> bytes:
    """An object file."""
    command = [sys.executable, "-P", "-m", __name__]
    try:
        return subprocess.run(
            command, input=text.encode(), capture_output=True, check=True, timeout=MAX_COMPILE_S
        ).stdout
    except subprocess.TimeoutExpired:
        raise ProgramError(f"the program takes more than {MAX_COMPILE_S} s to compile") from None
    except subprocess.CalledProcessError as error:
        complaint = error.stderr.decode(errors="replace")[-500:]
        raise ProgramError(f"LLVM ended with status {error.returncode}: {complaint}") from error


def _assemble_here(text: str) -> bytes:
    machine = target_machine()
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(OPTIMISATION_LEVEL))
    builder.getModulePassManager().run(module, builder)
    return bytes(machine.emit_object(module))


if __name__ == "__main__":
    sys.stdout.buffer.write(_assemble_here(sys.stdin.read()))
