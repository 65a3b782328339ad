"""One end of a veth, and what can be done to the frames that leave it."""

import contextlib
import socket
import struct
from dataclasses import dataclass
from ipaddress import IPv4Address

from ttp_lab.live.system.namespace import Namespace
from ttpoe.wire import CONTROLLER_MAC, MIN_FRAME_BYTES

# Classic BPF, which every kernel with cls_bpf takes as text; netem is often missing.
LOAD_RANDOM = "32 0 0 4294963256"  # ld [SKF_AD_OFF + SKF_AD_RANDOM]
SKIP_IF_AT_MOST = "37 0 1 {}"  # jgt: on to the next if greater, else over it
PASS = "6 0 0 4294967295"  # ret TC_ACT_UNSPEC: on to the next filter
VANISH = "6 0 0 4"  # ret TC_ACT_STOLEN: unlike a drop, the sender isn't told
CUT_FILTER, LOSS_FILTER = "1", "2"


@dataclass(frozen=True)
class CableEnd:
    node: str
    port: int
    interface: str
    namespace: Namespace
    #: A host's.
    ip: IPv4Address | None = None

    def set_cut(self, cut: bool) -> None:
        """A cut end reports no carrier and sends nothing.

        The interface is not taken down, since libpcap then holds up all of a BMv2's ports until it is back.
        """
        self._set_filter(CUT_FILTER, 1.0 if cut else 0.0)
        self.namespace.run("ip", "link", "set", self.interface, "state", "dormant" if cut else "up")

    def set_loss(self, share: float) -> None:
        """Loses this share of the frames that leave here, at random and in silence."""
        self._set_filter(LOSS_FILTER, share)

    def announce(self) -> None:
        """At a host: makes it known to its leaf, as a NIC does when its cable comes up.

        It is ARP, so that the controller can ask after a host on which no TTP endpoint runs.
        """
        assert self.ip
        with self.namespace.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
            raw.bind((self.interface, 0))
            mac = raw.getsockname()[4]
            reply = struct.pack("!HHHBBH", 0x0806, 1, 0x0800, 6, 4, 2) + 2 * (mac + self.ip.packed)
            with contextlib.suppress(OSError):  # its user has taken the interface down
                raw.send((CONTROLLER_MAC + mac + reply).ljust(MIN_FRAME_BYTES, b"\0"))

    def _set_filter(self, number: str, loss: float) -> None:
        self.namespace.run("tc", "qdisc", "replace", "dev", self.interface, "clsact")
        place = ["dev", self.interface, "egress", "protocol", "all", "pref", number, "handle", "1"]
        self.namespace.run("tc", "filter", "replace", *place, "bpf", "da", "bytecode", _losing(loss))


def _losing(share: float) -> str:
    threshold = round(share * (2**32 - 1))
    program = [LOAD_RANDOM, SKIP_IF_AT_MOST.format(threshold), PASS, VANISH] if share else [PASS]
    return ",".join([str(len(program)), *program])
