"""Calls between the processes of one fabric, over a socket in its folder.

Arguments are pickled, which is safe here because only the fabric's own user can enter that folder.
"""

import contextlib
import socket
import socketserver
import struct
import threading
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from ttp_lab.errors import LiveError


class NoAnswerError(LiveError):
    """The process has not begun to listen, or has ended."""


class SilentError(NoAnswerError):
    """The process is there, but hangs."""


class _ThreadingServer(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True


@contextlib.contextmanager
def serving(service: object, path: Path, at_once: bool = False) -> Iterator[None]:
    """Answers calls to the service's methods in a thread: one at a time, unless `at_once`."""

    def answer(request: socket.socket, *_: object) -> Any:
        with Connection(request.dup().detach()) as connection, contextlib.suppress(EOFError, OSError):
            connection.send(_outcome(service, *connection.recv()))

    path.unlink(missing_ok=True)
    with (_ThreadingServer if at_once else socketserver.UnixStreamServer)(str(path), answer) as server:
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
            path.unlink(missing_ok=True)


def call(path: Path, method: str, *arguments: object, timeout_s: int = 0) -> Any:
    """The method's result; an exception in it is raised here. A timeout of 0 is none."""
    try:
        with socket.socket(socket.AF_UNIX) as sock:
            # Unlike settimeout, these leave the descriptor blocking, as Connection needs it.
            for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
                sock.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", timeout_s, 0))
            sock.connect(str(path))
            with Connection(sock.detach()) as connection:
                connection.send((method, arguments))
                result, error = connection.recv()
    except BlockingIOError as cause:
        raise SilentError(f"nothing answered at {path} for {timeout_s} s") from cause
    except (EOFError, OSError) as cause:
        raise NoAnswerError(f"nothing answers at {path}") from cause
    if error is not None:
        raise error
    return result


def _outcome(service: object, method: str, arguments: tuple[object, ...]) -> tuple[object, Exception | None]:
    try:
        return getattr(service, method)(*arguments), None
    except Exception as error:
        return None, error
