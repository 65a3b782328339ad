"""Doing things inside another process's network namespace."""

import contextlib
import ctypes
import os
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ttp_lab.errors import LiveError

CLONE_NEWNET = 0x40000000


@dataclass(frozen=True)
class Namespace:
    """The network namespace of the Mininet shell with this process id."""

    pid: int

    def command(self, arguments: Sequence[str]) -> list[str]:
        """A command line that runs `arguments` inside, where /sys shows this namespace's interfaces."""
        return ["mnexec", "-a", str(self.pid), *arguments]

    def run(self, *arguments: str) -> str:
        """Runs a short command inside and gives its output; its failure is an error."""
        done = subprocess.run(self.command(arguments), capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise LiveError(f"`{' '.join(arguments)}` failed: {done.stderr.strip() or done.stdout.strip()}")
        return done.stdout

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Moves the calling thread inside. A socket opened meanwhile stays there for good."""
        with (
            Path("/proc/thread-self/ns/net").open() as home,
            Path(f"/proc/{self.pid}/ns/net").open() as there,
        ):
            _set_namespace(there.fileno())
            try:
                yield
            finally:
                _set_namespace(home.fileno())


def _set_namespace(descriptor: int) -> None:
    # os.setns came with Python 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
