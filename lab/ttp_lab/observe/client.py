"""Calls to a running controller's API, for the commands and for jobs written in Python."""

import json
import os
import urllib.error
import urllib.parse
import urllib.request
from http.client import HTTPException
from typing import Any

from ttp_input.errors import InputError, shown
from ttp_lab.errors import LiveError
from ttp_lab.observe.outlets import TOKEN_HEADER, TOKEN_VARIABLE

TIMEOUT_S = 60
QUESTIONS = ("status", "trace", "blame")
ORDERS = ("declare", "drain", "routing")


def call(
    name: str,
    *,
    fabric: str | None = None,
    url: str | None = None,
    plane: int | None = None,
    **arguments: Any,
) -> dict[str, Any]:
    """At a dashboard's address, or else through the folder of a fabric that is up on this machine."""
    if fabric and url:
        raise InputError("give either --fabric or --url")
    arguments = {key: value for key, value in arguments.items() if value is not None}
    if url is None:
        from ttp_lab.live.fabric.running import find

        answer: dict[str, Any] = find(fabric).ask_controller("api", name, arguments, plane=plane)
        return answer
    base = (url if "://" in url else f"http://{url}").partition("#")[0].rstrip("/")
    if not base.startswith(("http://", "https://")):
        raise InputError(f"{shown(url)} is not an address such as http://127.0.0.1:8420")
    if name in QUESTIONS:
        return _fetch(f"{base}/api/{name}?{urllib.parse.urlencode(arguments)}")
    token = os.environ.get(TOKEN_VARIABLE) or _fetch(f"{base}/api/token")["token"]
    headers = {TOKEN_HEADER: token, "Content-Type": "application/json"}
    return _fetch(f"{base}/api/{name}", json.dumps(arguments).encode(), headers)


def _fetch(url: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> dict[str, Any]:
    # A controller is on this machine or its network, where the environment's proxy would not find it.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, body, headers or {}), timeout=TIMEOUT_S) as response:
            return dict(json.load(response))
    except urllib.error.HTTPError as error:
        with error:
            message = error.read(1000).decode(errors="replace")
        raise (InputError(message) if error.code == 400 else LiveError(f"{url}: {message}")) from None
    except (OSError, ValueError, TypeError, HTTPException) as error:
        raise LiveError(f"no controller answers at {url}: {getattr(error, 'reason', error)}") from None
