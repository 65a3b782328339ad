"""TTPoE for asyncio programs on Linux: real bytes over a raw socket."""

from ttpoe.live.bond import Bond
from ttpoe.live.connection import LinkError, RemoteWrite, Transfer, WriteState
from ttpoe.live.endpoint import Endpoint
from ttpoe.live.link import Link
from ttpoe.live.memory import Arrival, Region
from ttpoe.live.sockets import open_socket, open_tunnel
from ttpoe.live.stream import Stream

__all__ = [
    "Arrival",
    "Bond",
    "Endpoint",
    "Link",
    "LinkError",
    "Region",
    "RemoteWrite",
    "Stream",
    "Transfer",
    "WriteState",
    "open_socket",
    "open_tunnel",
]
