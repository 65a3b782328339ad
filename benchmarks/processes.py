"""Commands as a user starts them, with their time and memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any, NamedTuple

TTPFABRIC = [sys.executable, "-m", "ttp_lab.cli"]


class Finished(NamedTuple):
    output: str
    wall_s: float
    peak_mb: float


def execute(command: list[str], **variables: str) -> Finished:
    """In a folder of its own, since htsim writes logs there. Python keeps its bytecode, as is usual."""
    environment = {name: text for name, text in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        began_s = time.perf_counter()
        child = subprocess.Popen(command, stdout=output, cwd=folder, env=environment | variables)
        _, status, usage = os.wait4(child.pid, 0)
        wall_s, child.returncode = time.perf_counter() - began_s, os.waitstatus_to_exitcode(status)
        if child.returncode:
            sys.exit(f"{' '.join(command)} exited with {child.returncode}")
        output.seek(0)
        return Finished(output.read(), wall_s, usage.ru_maxrss / 1024)


def run_json(*arguments: str, **variables: str) -> tuple[dict[str, Any], Finished]:
    finished = execute([*TTPFABRIC, "run", *arguments, "--json"], **variables)
    return json.loads(finished.output), finished
