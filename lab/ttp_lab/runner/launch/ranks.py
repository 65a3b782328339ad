"""The process that forks a job's ranks and watches them. It imports little, since the ranks inherit all.

Its argument is a pipe from the launcher, which brings the plan. A signal's number or the end of the pipe then
stops the job, so no rank outlives a launcher that was killed.
"""

import ast
import contextlib
import gc
import json
import os
import runpy
import select
import signal
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ttp_lab.live.system.namespace import Namespace

#: How long ranks have between a signal and SIGKILL.
ENDING_S = 2.5

_CHECK_INTERVAL_S = 0.02
#: Importing these changes nothing that PyTorch reads as it loads.
_NEUTRAL_MODULES = sys.stdlib_module_names | {"numpy"}


class Plan(NamedTuple):
    #: A script, or with `is_module` a module, and its arguments.
    command: list[str]
    is_module: bool
    #: For each rank.
    environments: list[dict[str, str]]
    #: The process that holds each rank's namespaces. Empty for this machine's own.
    host_pids: list[int]
    #: How long the others may go on after a rank has failed, to find that out and report it.
    grace_s: float
    #: What they see as /etc/hosts in those namespaces.
    hosts_file: str


def main() -> None:
    with os.fdopen(int(sys.argv[1]), "rb") as launcher:
        plan = Plan(*json.loads(launcher.readline()))
        is_preloaded = not plan.is_module and begins_with_torch(Path(plan.command[0]).read_bytes())
        if is_preloaded:
            from ttpoe.torch.preload import preload

            preload()
            gc.freeze()
        ranks: dict[int, int] = {}
        while len(ranks) < len(plan.environments) and (pid := os.fork()):
            os.setpgid(pid, pid)
            ranks[pid] = len(ranks)
        if pid:
            os._exit(_watch(ranks, launcher.fileno(), plan.grace_s))
    _run(plan, len(ranks))


def begins_with_torch(source: bytes) -> bool:
    """If so, one import can serve all ranks. Any other script may have something to set up first."""
    with contextlib.suppress(SyntaxError, ValueError):
        tree = ast.parse(source)
        for statement in tree.body[ast.get_docstring(tree) is not None :]:
            if not isinstance(statement, ast.Import | ast.ImportFrom):
                break
            names = [each.name for each in statement.names]
            for name in names if isinstance(statement, ast.Import) else [statement.module or ""]:
                if (package := name.partition(".")[0]) not in _NEUTRAL_MODULES:
                    return package == "torch" or name == "ttpoe.torch"
    return False


def _run(plan: Plan, rank: int) -> None:
    os.setpgid(0, 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.update(plan.environments[rank])
    if plan.host_pids:
        Namespace(plan.host_pids[rank]).join(plan.hosts_file)
    sys.argv, program = list(plan.command), plan.command[0]
    sys.path.insert(0, str(Path.cwd() if plan.is_module else Path(program).resolve().parent))
    if plan.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(program, run_name="__main__")


def _watch(ranks: dict[int, int], launcher: int, grace_s: float) -> int:
    """Gives the job's exit status. Each rank leads a process group, and none is reaped until the end."""
    running, status, deadline_s, stop = dict(ranks), 0, float("inf"), signal.SIGTERM
    while running and time.monotonic() < deadline_s:
        if select.select([launcher], [], [], _CHECK_INTERVAL_S)[0]:
            status, stop = 1, signal.Signals((os.read(launcher, 1) or [stop])[0])
            break
        for pid in list(running):
            if (end := _end_of(pid)) is not None:
                rank = running.pop(pid)
                if end:
                    print(f"ttpfabric: rank {rank} {end}", file=sys.stderr, flush=True)
                    status, deadline_s = 1, min(deadline_s, time.monotonic() + grace_s)
    _signal(running, stop)
    deadline_s = time.monotonic() + ENDING_S
    while any(_end_of(pid) is None for pid in running) and time.monotonic() < deadline_s:
        time.sleep(_CHECK_INTERVAL_S)
    _signal(ranks, signal.SIGKILL)
    for pid in ranks:
        os.waitpid(pid, 0)
    return status


def _end_of(pid: int) -> str | None:
    """None while it runs, and empty if it has succeeded."""
    if (end := os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)) is None:
        return None
    if end.si_code == os.CLD_EXITED:
        return f"ended with status {end.si_status}" if end.si_status else ""
    return f"was ended by signal {end.si_status} ({signal.strsignal(end.si_status)})"


def _signal(groups: Iterable[int], number: int) -> None:
    for group in groups:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, number)


if __name__ == "__main__":
    main()
