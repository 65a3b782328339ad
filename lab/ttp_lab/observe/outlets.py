"""Where a controller shows what it knows: its dashboard, and an outside INT collector."""

from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from ttp_input.errors import InputError, shown
from ttpoe.fabric import REPORT_UDP_PORT

LOOPBACK = "127.0.0.1"
DASHBOARD_PORT = 8420
TOKEN_VARIABLE = "TTPFABRIC_API_TOKEN"
TOKEN_HEADER = "X-Token"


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

    @classmethod
    def of(cls, dashboard: str | None, collector: str | None) -> "Outlets":
        """From the command line's options."""
        if dashboard is None:
            places = [Address(LOOPBACK, DASHBOARD_PORT), Address(LOOPBACK, 0)]
        else:
            places = [] if dashboard.lower() == "off" else [parse_address(dashboard, DASHBOARD_PORT)]
        return cls(tuple(places), None if collector is None else parse_address(collector, REPORT_UDP_PORT))


def parse_address(text: str, usual_port: int) -> Address:
    """HOST, PORT or HOST:PORT."""
    try:
        parts = urlsplit(f"//:{text}" if text.isdigit() else f"//{text}")
        if not text or parts.netloc.lstrip(":") != text.lstrip(":") or "@" in text:
            raise ValueError(text)
        return Address(parts.hostname or LOOPBACK, usual_port if parts.port is None else parts.port)
    except ValueError:
        raise InputError(f"{shown(text)} is not an address such as {LOOPBACK}:{usual_port}") from None
