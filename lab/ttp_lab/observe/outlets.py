"""Where a controller shows what it knows: its dashboard, and an outside INT collector."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from ttp_input.errors import InputError, shown
from ttp_input.text import read_text
from ttpoe.fabric import REPORT_UDP_PORT

LOOPBACK = "127.0.0.1"
DASHBOARD_PORT = 8420
TOKEN_VARIABLE = "TTPFABRIC_API_TOKEN"
TOKEN_HEADER = "X-Token"
MOST_TOKEN_CHARACTERS = 1000


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Outlets:
    #: The dashboard takes the first of these that is free. With none, there is no dashboard.
    dashboard: tuple[Address, ...] = ()
    collector: Address | None = None
    #: What a command needs. Without one, the controller makes one up and hands it to any program that asks.
    token: str = field(default="", repr=False)

    @classmethod
    def of(cls, dashboard: str | None, collector: str | None, token_file: Path | None = None) -> "Outlets":
        """From the command line's options, and the environment."""
        if dashboard is None:
            places = [Address(LOOPBACK, DASHBOARD_PORT), Address(LOOPBACK, 0)]
        else:
            places = [] if dashboard.lower() == "off" else [parse_address(dashboard, DASHBOARD_PORT)]
        collects_at = None if collector is None else parse_address(collector, REPORT_UDP_PORT)
        return cls(tuple(places), collects_at, _token(token_file))

    def preferring(self, port: int) -> "Outlets":
        """Where any free port would do, this one is tried before all else."""
        wanted = [place._replace(port=port) for place in self.dashboard if place.port == 0]
        return replace(self, dashboard=(*wanted, *self.dashboard))


def _token(file: Path | None) -> str:
    token = (read_text(file, 10**6) if file else os.environ.get(TOKEN_VARIABLE, "")).strip()
    if (
        (file and not token)
        or not (token.isascii() and token.isprintable())
        or len(token) > MOST_TOKEN_CHARACTERS
    ):
        rule = f"one line of 1 to {MOST_TOKEN_CHARACTERS:,} printable ASCII characters"
        raise InputError(f"{'the token' if file else TOKEN_VARIABLE} must be {rule}", file)
    return token


def parse_address(text: str, usual_port: int) -> Address:
    """HOST, PORT or HOST:PORT."""
    try:
        parts = urlsplit(f"//:{text}" if text.isdigit() else f"//{text}")
        if not text or parts.netloc.lstrip(":") != text.lstrip(":") or "@" in text:
            raise ValueError(text)
        return Address(parts.hostname or LOOPBACK, usual_port if parts.port is None else parts.port)
    except ValueError:
        raise InputError(f"{shown(text)} is not an address such as {LOOPBACK}:{usual_port}") from None
