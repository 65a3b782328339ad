"""p4lang's p4runtime-shell, in an environment of its own: it needs an older protobuf than finsy does."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ttp_lab.errors import LiveError
from ttp_native.cache import cache_root, content_key

REQUIREMENTS = ("p4runtime-shell==0.0.6", "protobuf==3.20.3", "googleapis-common-protos==1.73.0")


class ShellError(LiveError):
    """p4runtime-shell could not be installed."""


def shell_python() -> Path:
    """The Python that has p4runtime-shell. The first call installs it with pip, into the user's cache."""
    key = content_key(part.encode() for part in (*REQUIREMENTS, sys.version, sys.base_prefix))
    home = cache_root() / f"p4runtime-shell-{key}"
    if not home.exists():
        print(f"Installing p4runtime-shell into {home}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
            draft = Path(scratch) / "environment"
            _run(sys.executable, "-m", "venv", draft)
            _run(draft / "bin/python", "-m", "pip", "install", "--only-binary", ":all:", *REQUIREMENTS)
            # Only a whole environment gets the name. If another process was quicker, use its.
            with contextlib.suppress(OSError):
                draft.rename(home)
    return home / "bin/python"


def shell_environment() -> dict[str, str]:
    """gRPC would send even loopback traffic to a proxy, and PYTHONPATH might bring the newer protobuf."""
    return {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy") and k != "PYTHONPATH"}


@contextlib.contextmanager
def interrupts_left_to_shell() -> Iterator[None]:
    """Ctrl-C reaches both processes, and is meant for the prompt. SIG_IGN would be inherited by it."""
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def run_shell(address: str, device_id: int, election_id: int, arguments: list[str]) -> int:
    """Give the terminal to the shell until it ends, and return its status."""
    high, low = divmod(election_id, 1 << 64)
    options = [f"--grpc-addr={address}", f"--device-id={device_id}", f"--election-id={high},{low}"]
    command = [str(shell_python()), "-m", "p4runtime_sh", *options, *arguments]
    return subprocess.call(command, env=shell_environment())


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode:
        reason = "\n".join(done.stdout.splitlines()[-5:])
        raise ShellError(f"could not install p4runtime-shell:\n{reason}")
