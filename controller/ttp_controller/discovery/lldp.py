"""The controller's LLDP frames. A keyed hash keeps anyone else from making one.

Scapy takes 1.1 ms to build and read one, and this takes 3 us.
"""

import hashlib
import hmac
import secrets
import struct
from typing import NamedTuple

from ttp_controller.config import End
from ttp_controller.requests import Outbox
from ttp_controller.view.network import View
from ttpoe import fabric
from ttpoe.wire import ETHERNET_BYTES

NO_PORT = 0
"""No switch has a port of this number."""
_NEAREST_BRIDGE, _LLDP_ETHERTYPE = bytes.fromhex("0180c200000e"), b"\x88\xcc"
# Chassis and port (both "locally assigned"), a time to live, and our own TLV. lldp_t in headers.p4 ends
# with frames_sent, which the switch fills in.
_CHASSIS, _PORT, _TTL, _OWN = (
    b"\x02\x05\x07",
    b"\x04\x02\x07",
    b"\x06\x02\x00\x0a",
    b"\xfe\x18\x02\x54\x54\x01",
)
_LAYOUT = struct.Struct("!14s 3sI 3sB 4s 6sIQ8s 7x")
_TAG_END = ETHERNET_BYTES + fabric.size(fabric.TAG)


class Hello(NamedTuple):
    sender: End
    sent_ns: int
    frames_sent: int
    entered_at: int | None
    """If it came through a switch, that one's ingress port."""


class Prober:
    def __init__(self, view: View, outbox: Outbox) -> None:
        self._node_of, self._name_of, self._send = view.node_of, view.name_of, outbox.send
        self._ethernet = _NEAREST_BRIDGE + view.pipeline.controller_mac + _LLDP_ETHERTYPE
        self._secret = secrets.token_bytes(16)

    def probe(self, end: End, now_ns: int) -> None:
        self._send(end, self._encode(end, now_ns))

    def echo(self, switch: str, now_ns: int) -> None:
        """It goes through the switch's pipeline and straight back, over no cable."""
        self._send((switch, NO_PORT), self._encode((switch, NO_PORT), now_ns), as_received=True)

    def probe_through(self, end: End, onward_port: int, now_ns: int) -> None:
        """The switch behind `end` is to send it out of `onward_port`."""
        frame = self._encode(end, now_ns, tagged=True)
        tag = fabric.pack(fabric.TAG, route=onward_port, ether_type=int.from_bytes(_LLDP_ETHERTYPE))
        self._send(end, frame[:12] + fabric.TAG_ETHERTYPE.to_bytes(2) + tag + frame[ETHERNET_BYTES:])

    def decode(self, frame: bytes) -> Hello | None:
        """None unless this controller made the frame."""
        entered_at = None
        if int.from_bytes(frame[12:14]) == fabric.TAG_ETHERTYPE and len(frame) >= _TAG_END:
            # A switch puts its ingress port at the top of the route.
            entered_at = fabric.unpack(fabric.TAG, frame, ETHERNET_BYTES)["route"].to_bytes(
                fabric.ROUTE_BYTES
            )[0]
            frame = frame[:ETHERNET_BYTES] + frame[_TAG_END:]
        if len(frame) < _LAYOUT.size:
            return None
        _, _, node, _, port, _, _, frames_sent, sent_ns, token = _LAYOUT.unpack_from(frame)
        if not hmac.compare_digest(token, self._token(node, port, sent_ns, entered_at is not None)):
            return None
        return Hello((self._name_of[node], port), sent_ns, frames_sent, entered_at)

    def _encode(self, end: End, now_ns: int, tagged: bool = False) -> bytes:
        node, port = self._node_of[end[0]], end[1]
        token = self._token(node, port, now_ns, tagged)
        return _LAYOUT.pack(self._ethernet, _CHASSIS, node, _PORT, port, _TTL, _OWN, 0, now_ns, token)

    def _token(self, node: int, port: int, sent_ns: int, tagged: bool) -> bytes:
        text = b"%d %d %d %d" % (node, port, sent_ns, tagged)
        return hashlib.blake2s(text, key=self._secret, digest_size=8).digest()
