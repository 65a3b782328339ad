"""How messages name hosts and ports."""

from ttp_controller.config import End
from ttpoe import wire


def host_name(mac: int) -> str:
    """h0, h1, ... for TTPoE nodes 1, 2, ..."""
    node = mac & 0xFFFFFF
    return f"h{node - 1}" if mac >> 24 == wire.NODE_OUI and node else wire.format_mac(mac)


def end_name(end: End) -> str:
    return f"{end[0]}:{end[1]}"
