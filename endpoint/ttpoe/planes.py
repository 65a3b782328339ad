"""Where two hosts with a port in each of several planes begin. Planes count from 1."""

from typing import Any


def first_plane(mac: Any, peer_mac: Any, vc: Any, planes: int) -> Any:
    """The plane that a pair with one lane uses while it works. Both ends come to the same one.

    It also takes NumPy arrays, and Numba can compile it.
    """
    return 1 + ((mac & 0xFFFFFF) - 1 + (peer_mac & 0xFFFFFF) - 1 + vc) % planes
