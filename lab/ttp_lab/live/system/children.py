"""The long-running programs of a fabric: switches and the controller."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ttp_lab.errors import LiveError
from ttp_lab.live.system.state import Claim

# Ahead of ordinary programs, so that results depend less on what else the machine is doing.
NICENESS = -10
# Long enough for a first start, which compiles, on a busy machine.
START_TIMEOUT_S = 600.0
LOG_TAIL_LINES = 12

T = TypeVar("T")


class Child:
    """One program, with its output in a log in the fabric's folder."""

    def __init__(self, claim: Claim, name: str, command: Sequence[str]) -> None:
        self.name = name
        self.log = claim.folder / f"{name}.log"
        with self.log.open("ab") as log, prioritised():
            # In a process group of its own, it doesn't hear the Ctrl-C that ends a ping at Mininet's prompt.
            self._process = subprocess.Popen(
                command,
                env=claim.environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def status(self) -> int | None:
        """None while it runs."""
        return self._process.poll()

    def death(self) -> str | None:
        """If the program has ended: how, and with what last words."""
        if (status := self._process.poll()) is None:
            return None
        if status == -signal.SIGKILL:
            return f"{self.name} was killed"
        return "\n  ".join([f"{self.name} ended with status {status}", *self.last_words()])

    def check(self) -> None:
        if death := self.death():
            raise LiveError(death)

    def last_words(self) -> list[str]:
        return self.log.read_text(errors="replace").splitlines()[-LOG_TAIL_LINES:]

    def once_started(self, attempt: Callable[[], T]) -> T:
        """Repeats a call that fails until the program listens."""
        deadline = time.monotonic() + START_TIMEOUT_S
        while time.monotonic() < deadline:
            self.check()
            with contextlib.suppress(LiveError):
                return attempt()
            time.sleep(0.02)
        raise LiveError(f"{self.name} did not start within {START_TIMEOUT_S:.0f} s")

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


def python_command(module: str, *arguments: object) -> list[str]:
    # -P: a file in the user's working folder must not stand in for a module.
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


@contextlib.contextmanager
def prioritised() -> Iterator[None]:
    """The calling thread, and the threads and programs that it starts meanwhile, go before others."""
    earlier = os.getpriority(os.PRIO_PROCESS, 0)
    with contextlib.suppress(PermissionError):  # containers lack CAP_SYS_NICE
        os.setpriority(os.PRIO_PROCESS, 0, min(earlier, NICENESS))
    try:
        yield
    finally:
        os.setpriority(os.PRIO_PROCESS, 0, earlier)
