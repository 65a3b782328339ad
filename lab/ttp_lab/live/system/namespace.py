"""Doing things inside another process's network namespace."""

import contextlib
import ctypes
import os
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ttp_lab.errors import LiveError

CLONE_NEWNET, CLONE_NEWNS = 0x40000000, 0x20000
#: Flags of `mount`.
_BIND, _ALL_PRIVATE = 0x1000, 0x44000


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

    def join(self, hosts_file: str = "") -> None:
        """Moves this process inside for good, as `command` would start it. It must have only one thread.

        It alone then sees `hosts_file` as /etc/hosts, if the kernel allows that.
        """
        folder = Path.cwd()
        for name, kind in (("net", CLONE_NEWNET), ("mnt", CLONE_NEWNS)):
            with Path(f"/proc/{self.pid}/ns/{name}").open() as there:
                _set_namespace(there.fileno(), kind)
        os.chdir(folder)
        libc = ctypes.CDLL(None)
        libc.mount.argtypes = [*[ctypes.c_char_p] * 3, ctypes.c_ulong, ctypes.c_void_p]
        if hosts_file and not (libc.unshare(CLONE_NEWNS) or libc.mount(None, b"/", None, _ALL_PRIVATE, None)):
            libc.mount(os.fsencode(hosts_file), b"/etc/hosts", None, _BIND, None)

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


def _set_namespace(descriptor: int, kind: int = CLONE_NEWNET) -> None:
    # os.setns came with Python 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, kind) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
