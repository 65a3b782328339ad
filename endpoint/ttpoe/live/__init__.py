"""TTPoE for asyncio programs on Linux: real bytes over a raw socket."""

from ttpoe.live.bond import Bond
from ttpoe.live.endpoint import Endpoint, open_socket
from ttpoe.live.link import Link, LinkError, Transfer
from ttpoe.live.stream import Stream

__all__ = ["Bond", "Endpoint", "Link", "LinkError", "Stream", "Transfer", "open_socket"]
