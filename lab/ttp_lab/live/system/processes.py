"""Finding and ending the processes of one fabric, and no others.

Every process of a fabric inherits a random token in its environment. Unlike a process id or a namespace's
inode, a token is never reused, so it is safe to act on long after the fabric's owner has died. Namespaces
and veths need no removing: they are anonymous, and the kernel frees them with their last process.
"""

import contextlib
import os
import signal
import time
from pathlib import Path

from ttp_lab.errors import LiveError

TOKEN_VARIABLE = "TTPFABRIC_TOKEN"
END_TIMEOUT_S = 30.0


def carrying(token: str) -> list[int]:
    """The ids of the processes that were started with this token."""
    marker = f"{TOKEN_VARIABLE}={token}".encode()
    return [pid for pid in _all_pids() if marker in _environment(pid) and pid != os.getpid()]


def end_all(token: str) -> int:
    """Kills every process that carries the token, waits until they are gone, and counts them."""
    ended: set[int] = set()
    deadline = time.monotonic() + END_TIMEOUT_S
    # Looking again catches what was forked meanwhile.
    while pids := carrying(token):
        if time.monotonic() > deadline:
            raise LiveError(f"processes {pids} outlived SIGKILL; run `ttpfabric clean` later")
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        ended.update(pids)
        time.sleep(0.01)
    return len(ended)


def _all_pids() -> list[int]:
    return [int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit()]


def _environment(pid: int) -> list[bytes]:
    try:
        return Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    except OSError:  # gone, or not ours to read
        return []
