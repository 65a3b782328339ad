"""The sockets that carry an endpoint's frames."""

import contextlib
import socket

from ttpoe import wire

LOOPBACK = "127.0.0.1"
UDP_SEGMENT, UDP_GRO = 103, 104
#: What a tunnel puts around a frame's payload beyond what an MTU counts: IP, UDP and its Ethernet header.
TUNNEL_BYTES = 20 + 8 + wire.ETHERNET_BYTES

_ETH_P_ALL = 3
_SO_SNDBUFFORCE, _SO_RCVBUFFORCE = 32, 33
_BUFFER_BYTES = 4 << 20


def open_socket(interface: str, *, over_ip: bool = False) -> socket.socket:
    """A raw socket on an interface of the calling thread's namespace. It needs CAP_NET_RAW.

    With `over_ip` it takes IPv4 frames too.
    """
    sock = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    try:
        sock.bind((interface, _ETH_P_ALL if over_ip else wire.ETHERTYPE))
    except OSError as error:
        sock.close()
        raise OSError(error.errno, error.strerror, interface) from None
    return _enlarged(sock)


def open_tunnel(address: str = LOOPBACK) -> socket.socket:
    """A socket on one of this host's IPv4 addresses. It needs no privilege, and reaches others of its kind.

    Each frame travels whole in a UDP datagram. Its MAC address is made of its port and its address.
    """
    with contextlib.ExitStack() as unused:
        while True:  # an odd port would make a multicast address
            sock = unused.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            sock.bind((address, 0))
            if sock.getsockname()[1] % 2 == 0:
                break
        with contextlib.suppress(OSError):  # since Linux 5.0
            sock.setsockopt(socket.SOL_UDP, UDP_GRO, 1)
        return _enlarged(sock.dup())


def is_tunnel(sock: socket.socket) -> bool:
    """One that is connected to a peer is not."""
    with contextlib.suppress(OSError):
        sock.getpeername()
        return False
    return sock.family == socket.AF_INET


def has_offloads(sock: socket.socket) -> bool:
    """Whether the kernel takes and gives several of a tunnel's frames as one."""
    with contextlib.suppress(OSError):
        return is_tunnel(sock) and bool(sock.getsockopt(socket.SOL_UDP, UDP_GRO))
    return False


def mac_of(sock: socket.socket) -> int:
    if is_tunnel(sock):
        address, port = sock.getsockname()
        return int.from_bytes(port.to_bytes(2, "little") + socket.inet_aton(address))
    if sock.family != socket.AF_PACKET:
        raise ValueError("this socket has no MAC address of its own: give one")
    return int.from_bytes(sock.getsockname()[4])


def _enlarged(sock: socket.socket) -> socket.socket:
    for option, forced in ((socket.SO_RCVBUF, _SO_RCVBUFFORCE), (socket.SO_SNDBUF, _SO_SNDBUFFORCE)):
        sock.setsockopt(socket.SOL_SOCKET, option, _BUFFER_BYTES)
        with contextlib.suppress(PermissionError):  # only CAP_NET_ADMIN may pass the system's limit
            sock.setsockopt(socket.SOL_SOCKET, forced, _BUFFER_BYTES)
    return sock
