"""How a host with a port in each of several planes uses them. Simulated and live hosts both follow this.

Planes count from 1. The functions of integers also take NumPy arrays, and Numba can compile them.
"""

from dataclasses import replace
from typing import Any

from ttpoe.settings import Settings

#: With another plane to go to, a TTP link gives the fabric this many timeouts to find it a path.
TIMEOUTS_IN_A_PLANE = 3.5
#: A peer is tried this many times in every plane before it counts as unreachable.
ROUNDS = 4


def first_plane(mac: Any, peer_mac: Any, vc: Any, planes: int) -> Any:
    """Where a TTP link starts. Both ends come to the same plane."""
    return 1 + ((mac & 0xFFFFFF) - 1 + (peer_mac & 0xFFFFFF) - 1 + vc) % planes


def next_plane(plane: int, planes: int) -> int:
    """Where the bytes go that a TTP link in this plane left unacknowledged."""
    return plane % planes + 1


def has_tried_all(failures: int, planes: int) -> bool:
    """`failures` counts the TTP links that failed since a byte was last acknowledged."""
    return failures > ROUNDS * planes


def in_one_plane(settings: Settings, planes: int) -> Settings:
    """For each of a host's NICs."""
    if planes == 1:
        return settings
    return replace(settings, give_up_s=TIMEOUTS_IN_A_PLANE * settings.timeout_ps * 1e-12)
