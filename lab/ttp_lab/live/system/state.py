"""The state folder: which fabrics exist, whether their owners live, and what is left when they die.

A fabric has one subfolder, which only its user can enter. Its owner holds a lock on that folder for as
long as it lives, so the kernel itself says whether it does.
"""

import contextlib
import fcntl
import os
import re
import secrets
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

from ttp_lab.errors import LiveError
from ttp_lab.live.system import processes

ROOT_VARIABLE = "TTPFABRIC_STATE"
FABRIC_VARIABLE = "TTPFABRIC_FABRIC"
TOKEN_FILE = "ttpfabric-token"
STAYS_UP_FILE = "stays-up"
OWNER_SOCKET = "owner.sock"
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
UNWIND_S = 3.0
# A socket's path has at most 107 bytes, and this leaves room for its own name.
LONGEST_FOLDER_BYTES = 80


@dataclass(frozen=True)
class Claim:
    """A fabric's folder, and the token that marks its processes."""

    folder: Path
    token: str

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def owner_socket(self) -> Path:
        return self.folder / OWNER_SOCKET

    def environment(self) -> dict[str, str]:
        """For a process that belongs to the fabric. No proxy can be reached from its namespaces."""
        kept = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
        return kept | {processes.TOKEN_VARIABLE: self.token, FABRIC_VARIABLE: self.name}


@dataclass(frozen=True)
class Removed:
    name: str
    processes: int


def state_root() -> Path:
    return Path(os.environ.get(ROOT_VARIABLE) or "/run/ttpfabric").absolute()


@contextlib.contextmanager
def claim(name: str) -> Iterator[Claim]:
    """Owns a fabric's name. On leaving, by whatever way but SIGKILL, nothing of the fabric remains."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,31}", name, re.ASCII):
        raise LiveError(f"{name!r} can't name a fabric: use up to 32 letters, digits, '-', '_' and '.'")
    claimed = Claim(state_root() / name, secrets.token_hex(16))
    if len(os.fsencode(claimed.folder)) > LONGEST_FOLDER_BYTES:
        raise LiveError(
            f"{claimed.folder} is too long a path for sockets; set {ROOT_VARIABLE} to a shorter one"
        )
    with unwinding(), _registered(claimed):
        yield claimed


def unwinding() -> contextlib.AbstractContextManager[None]:
    """Meanwhile, the signals that would end this process raise exceptions, so that it can clear up."""
    return _signals_handled_by(_Unwinder())


def private_name(purpose: str) -> str:
    """A name that no other fabric has."""
    return f"{purpose}-{secrets.token_hex(3)}"


def running() -> list[Claim]:
    """The fabrics whose owners are alive."""
    return [found for found in _claims() if _owned(found.folder)]


def staying_up() -> list[Claim]:
    """The fabrics of `ttpfabric up`."""
    return [found for found in _ready() if (found.folder / STAYS_UP_FILE).exists()]


def _ready() -> list[Claim]:
    return [found for found in running() if found.owner_socket.exists()]


def find(name: str | None = None) -> Claim:
    """The fabric of this name. Without one: the one whose shell we are in, or else the only one of `up`."""
    name = name or os.environ.get(FABRIC_VARIABLE)
    lasting = staying_up()
    matching = [found for found in _ready() if found.name == name] if name else lasting
    if len(matching) == 1:
        return matching[0]
    if not lasting:
        raise LiveError("no fabric is up; start one with `ttpfabric up`")
    problem = f"no fabric named {name!r} is up" if name else "several fabrics are up"
    raise LiveError(f"{problem}; choose one of {', '.join(found.name for found in lasting)} with --fabric")


def abandoned() -> list[Claim]:
    return [found for found in _claims() if not _owned(found.folder)]


def clean() -> list[Removed]:
    """Removes every fabric whose owner is dead."""
    if not state_root().is_dir():
        return []
    with _locked(state_root()):
        return [_remove(found) for found in abandoned()]


@contextlib.contextmanager
def _registered(claimed: Claim) -> Iterator[None]:
    folder = claimed.folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LiveError(f"cannot make {folder.parent}: {error.strerror}; set {ROOT_VARIABLE}") from None
    with contextlib.ExitStack() as ownership:
        # Under the root's lock, nobody can take a folder that is still being made for an abandoned one.
        with _locked(folder.parent):
            _make_way(folder)
            folder.mkdir(mode=0o700)
            ownership.enter_context(_locked(folder))
            (folder / TOKEN_FILE).write_text(claimed.token)
        try:
            yield
        finally:
            with _signals_handled_by(signal.SIG_IGN):
                _remove(claimed)


def _make_way(folder: Path) -> None:
    if not folder.exists():
        return
    earlier = _read_claim(folder)
    if earlier is None:
        raise LiveError(f"{folder} is not the folder of a fabric of yours; choose another --name")
    if _owned(folder):
        raise LiveError(f"a fabric named {folder.name!r} is running; stop it, or choose another --name")
    _remove(earlier)


def _claims() -> list[Claim]:
    folders = sorted(state_root().glob("*"))
    return [found for folder in folders if (found := _read_claim(folder))]


def _read_claim(folder: Path) -> Claim | None:
    try:
        token = (folder / TOKEN_FILE).read_text()
        # What another user put there must not choose whom we kill, nor answer our calls.
        return Claim(folder, token) if folder.lstat().st_uid == os.geteuid() else None
    except (FileNotFoundError, NotADirectoryError):
        return None
    except PermissionError:
        raise LiveError(f"{folder} belongs to another user; try again with sudo") from None


def _remove(claimed: Claim) -> Removed:
    ended = processes.end_all(claimed.token)
    shutil.rmtree(claimed.folder, ignore_errors=True)
    return Removed(claimed.name, ended)


def _owned(folder: Path) -> bool:
    try:
        with _locked(folder, fcntl.LOCK_SH | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True
    except FileNotFoundError:  # its owner has just removed it
        return False


@contextlib.contextmanager
def _locked(folder: Path, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)


class _Unwinder:
    """Turns a signal into an exception, and lets no quick repeat of it cut the clearing up short."""

    def __init__(self) -> None:
        self._deaf_until_s = 0.0

    def __call__(self, number: int, _frame: FrameType | None) -> None:
        # Not for good: a callback from compiled code can swallow the exception.
        if time.monotonic() >= self._deaf_until_s:
            self._deaf_until_s = time.monotonic() + UNWIND_S
            raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


@contextlib.contextmanager
def _signals_handled_by(handler: Callable[[int, FrameType | None], None] | signal.Handlers) -> Iterator[None]:
    # Only the main thread may set handlers, and a signal that `nohup` ignores must stay ignored.
    in_main = threading.current_thread() is threading.main_thread()
    numbers = [n for n in ENDING_SIGNALS if in_main and signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
