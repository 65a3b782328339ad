"""The client of the HTTP API. It does without aiohttp, whose import would slow down every command."""

import contextlib
import json
import operator
import os
import socket
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from ttp_input.errors import InputError, shown
from ttp_lab.errors import LiveError, NoAnswerError, SilentError
from ttp_lab.observe.outlets import TOKEN_HEADER, TOKEN_VARIABLE

TIMEOUT_S = 60
QUERIES = ("status", "trace", "blame")
COMMANDS = ("declare", "drain", "routing")


def call(name: str, *, url: str, **arguments: Any) -> dict[str, Any]:
    """A query or a command for the controller whose dashboard is at this address."""
    return Client.at(url).call(name, **arguments)


@dataclass(frozen=True)
class Client:
    #: A Unix socket, or the URL of a dashboard.
    place: Path | str
    #: Only controllers are given one. An owner may take minutes to start a switch.
    timeout_s: float | None = None
    #: What to say if nothing listens there.
    absence: str = ""

    @classmethod
    def at(cls, url: str) -> "Client":
        base = (url if "://" in url else f"http://{url}").partition("#")[0].rstrip("/")
        if not base.startswith(("http://", "https://")):
            raise InputError(f"{shown(url)} is not an address such as http://127.0.0.1:8420")
        return cls(base, TIMEOUT_S)

    def call(self, name: str, **arguments: Any) -> dict[str, Any]:
        given = {key: value for key, value in arguments.items() if value is not None}
        return dict((self.query if name in QUERIES else self.command)(name, **given))

    def query(self, name: str, /, **arguments: object) -> Any:
        return self._request("GET", f"{name}?{urlencode(arguments, errors='replace')}", None, {})

    def command(self, name: str, /, **arguments: object) -> Any:
        headers = {"Content-Type": "application/json"}
        if isinstance(self.place, str):
            headers[TOKEN_HEADER] = os.environ.get(TOKEN_VARIABLE) or self.query("token")["token"]
        return self._request("POST", name, to_json(arguments), headers)

    def _request(self, method: str, route: str, body: str | None, headers: dict[str, str]) -> Any:
        try:
            with contextlib.ExitStack() as stack:
                connection, prefix = self._connect(stack)
                connection.request(method, f"{prefix}/api/{route}", body, headers)
                response = stack.enter_context(connection.getresponse())
                if response.status == 200:
                    return json.load(response)
                message = response.read(2000).decode(errors="replace")
        except (TimeoutError, BlockingIOError):  # the latter if its backlog is full
            raise SilentError(
                f"the controller at {self.place} has not answered for {self.timeout_s} s"
            ) from None
        except (OSError, ValueError, HTTPException) as error:
            who = "no controller" if isinstance(self.place, str) else "nothing"
            raise NoAnswerError(self.absence or f"{who} answers at {self.place}: {error}") from None
        if response.status == 400:
            raise InputError(message)
        raise LiveError(message if response.status == 503 else f"{self.place}: {message}")

    def _connect(self, stack: contextlib.ExitStack) -> tuple[HTTPConnection, str]:
        """Never through the environment's proxy, which would not find a controller on this network."""
        url = urlsplit(self.place if isinstance(self.place, str) else "http://localhost")
        kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
        connection = stack.enter_context(contextlib.closing(kind(url.netloc, timeout=self.timeout_s)))
        if isinstance(self.place, Path):
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(self.timeout_s)
            connection.sock.connect(str(self.place))
        return connection, url.path


def to_json(value: object) -> str:
    """It may hold dataclasses, paths, addresses and NumPy's integers."""
    return json.dumps(value, default=_plain)


def _plain(value: object) -> object:
    from pydantic_core import to_jsonable_python  # most commands send plain values, and need not load it

    return to_jsonable_python(value, fallback=operator.index)
