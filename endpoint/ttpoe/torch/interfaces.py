"""A rank's sockets and the settings of its NICs, from the environment."""

import contextlib
import errno
import fcntl
import itertools
import json
import os
import socket
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ttpoe import wire
from ttpoe.live import Bond, Endpoint, open_socket, open_tunnel
from ttpoe.live.sockets import TUNNEL_BYTES, is_tunnel
from ttpoe.settings import Settings
from ttpoe.variables import GIVE_UP_S, INTERFACES, SETTINGS

_TUNNEL = "udp:"
_SIOCGIFADDR, _SIOCGIFMTU = 0x8915, 0x8921
#: For a virtual interface, whose speed says nothing. It is more than the processor can send.
_UNPACED_BPS = 200e9
#: The most that a link has in flight, and the longest round trip that it is to cover.
_WINDOW_BYTES, _WINDOW_S = 1 << 20, 0.002
#: Linux charges a socket's buffer up to twice a frame's size, and two peers may send at once.
_WINDOWS_IN_BUFFER = 4
#: A rank shares its processors with its own computation, so an ACK can be this late with nothing wrong.
_LATE_NS, _MIN_TIMEOUT_S = 5e6, 0.05
#: Few algorithms send much to more peers than this, so the first ones get the lanes.
_BUSY_PEERS = 31
_HEADERS_BYTES = wire.host_mtu(wire.MAX_PAYLOAD_BYTES) - wire.MAX_PAYLOAD_BYTES


class Opened(NamedTuple):
    #: It is not running yet.
    adapter: Endpoint | Bond
    #: Ranks can reach each other only if this is the same for all.
    reach: str
    rate_bps: float


def names() -> list[str]:
    """One interface for each plane. With none, all ranks are on this machine."""
    listed = os.environ.get(INTERFACES, "").replace("{local_rank}", os.environ.get("LOCAL_RANK", "0"))
    return [name for name in map(str.strip, listed.split(",")) if name]


def open_adapter(ranks: int, stack: contextlib.ExitStack) -> Opened:
    """`stack` gives its interfaces back."""
    given, listed = _given(), names()
    if not listed:
        machine = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        namespace = Path("/proc/thread-self/ns/net").stat().st_ino
        reach = f"uses the loopback of {socket.gethostname()} ({machine}-{namespace})"
        listed, sockets = [""], [stack.enter_context(open_tunnel())]
    elif len(listed) == 1 and _needs_tunnel(listed[0]):
        listed = [listed[0].removeprefix(_TUNNEL)]
        reach, sockets = "uses a UDP tunnel", [_open(_tunnel, listed[0], stack)]
    else:
        reach = f"uses {len(listed)} Ethernet interface{'s' * (len(listed) > 1)}"
        sockets = [_open(_raw, name, stack) for name in listed]
    settings = [
        _settings(name, sock, ranks, own) for name, sock, own in zip(listed, sockets, itertools.cycle(given))
    ]
    adapter = Bond(sockets, settings) if len(sockets) > 1 else Endpoint(sockets[0], settings[0])
    return Opened(adapter, reach, sum(each.rate_bps for each in settings))


def _needs_tunnel(name: str) -> bool:
    is_shared = os.environ.get("LOCAL_WORLD_SIZE", "1") != "1" and name == os.environ[INTERFACES].strip()
    try:
        socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0).close()
    except PermissionError:
        return True
    return is_shared or name.startswith(_TUNNEL)


def _raw(name: str, stack: contextlib.ExitStack) -> socket.socket:
    # Two endpoints on one interface would each refuse the other's links. This name is the namespace's.
    stack.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0ttpoe/{name}")
    return open_socket(name)


def _tunnel(name: str, _: contextlib.ExitStack) -> socket.socket:
    return open_tunnel(socket.inet_ntoa(_ask(name, _SIOCGIFADDR)[4:8]))


def _ask(name: str, request: int) -> bytes:
    """Unlike /sys, this sees the namespace that the process is in, however it came there."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        return fcntl.ioctl(sock, request, struct.pack("16s24x", os.fsencode(name)))[16:]


def _open(
    opener: Callable[[str, contextlib.ExitStack], socket.socket], name: str, stack: contextlib.ExitStack
) -> socket.socket:
    try:
        return stack.enter_context(opener(name, stack))
    except OSError as error:
        causes = {
            errno.EADDRINUSE: f"another rank has it; share it as {_TUNNEL}{name}, or give each its own",
            errno.EPERM: "several planes need root or CAP_NET_RAW",
            errno.ENODEV: f"this host has only {', '.join(each for _, each in socket.if_nameindex())}",
            errno.EADDRNOTAVAIL: "it has no IPv4 address for a tunnel; raw frames need root or CAP_NET_RAW, "
            "and an interface for each rank",
        }
        cause = causes.get(error.errno or 0, error.strerror)
        raise ValueError(f"{INTERFACES}: cannot use the interface {name!r}: {cause}") from None


def _given() -> list[dict[str, Any]]:
    try:
        given = json.loads(os.environ.get(SETTINGS) or "{}")
    except (ValueError, RecursionError):
        given = None
    listed = given if isinstance(given, list) and given else [given]
    if not all(isinstance(each, dict) for each in listed):
        raise ValueError(f'{SETTINGS} must be a JSON object such as {{"rate_bps": 25e9}}')
    return listed


def _settings(name: str, sock: socket.socket, ranks: int, given: dict[str, Any]) -> Settings:
    room_bytes = sock.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
    try:
        rate_bps = given.get("rate_bps") or _rate_bps(name)
        window_bytes = min(_WINDOW_BYTES, room_bytes // _WINDOWS_IN_BUFFER)
        usual: dict[str, Any] = {
            "rate_bps": rate_bps,
            "payload_bytes": given.get("payload_bytes") or _payload_bytes(name, sock),
            "base_rtt_ns": 1e9 * min(8 * window_bytes / rate_bps, _WINDOW_S),
            "detour_rtt_ns": _LATE_NS,
            "min_timeout_s": _MIN_TIMEOUT_S,
            "give_up_s": GIVE_UP_S,
            "peers": min(max(ranks - 1, 1), _BUSY_PEERS),
            "max_links": max(ranks, Settings.max_links),
        }
        return Settings(**usual | given)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{SETTINGS}: {str(error).removeprefix('Settings.__init__() ')}") from None


def _rate_bps(name: str) -> float:
    folder = Path("/sys/class/net", name)
    if name and (folder / "device").exists():
        with contextlib.suppress(OSError):  # a driver that does not know, or a cable that is down
            if (megabits := int((folder / "speed").read_text())) > 0:
                return megabits * 1e6
    return _UNPACED_BPS


def _payload_bytes(name: str, sock: socket.socket) -> int:
    mtu = int.from_bytes(_ask(name or "lo", _SIOCGIFMTU)[:4], sys.byteorder)
    return min(mtu - _HEADERS_BYTES - TUNNEL_BYTES * is_tunnel(sock), wire.MAX_PAYLOAD_BYTES)
