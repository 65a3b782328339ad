"""Where the parts of a running fabric are. Its owner hands this to the commands that join it."""

import contextlib
import fcntl
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ttp_input.errors import InputError, unknown
from ttp_input.units import format_rate
from ttp_lab.errors import LiveError
from ttp_lab.flows import Ints
from ttp_lab.live.network.cables import CableEnd
from ttp_lab.live.switches.plan import Discipline, LiveTarget, SwitchPlan
from ttp_lab.live.system.namespace import Namespace
from ttp_lab.live.system.state import Claim
from ttp_topologies.graph import Topology


@dataclass(frozen=True)
class Layout:
    claim: Claim
    target: LiveTarget
    counting: Discipline
    topology: Topology
    switches: dict[str, SwitchPlan]
    #: For each of the topology's cables, its end `a` and its end `b`.
    ends: list[tuple[CableEnd, CableEnd]]

    def end(self, node: str, port: int = 1) -> CableEnd:
        if node not in self.topology.ports:
            raise InputError(unknown("switch or host", node, self.topology.ports))
        place = self.topology.ports[node][port]
        return self.ends[place.cable][place.end]

    def namespace(self, node: str) -> Namespace:
        return self.end(node, min(self.topology.ports.get(node, [1]))).namespace

    def switch(self, name: str) -> SwitchPlan:
        if name not in self.switches:
            raise InputError(unknown("switch", name, self.switches))
        return self.switches[name]

    @contextlib.contextmanager
    def reserved(self, host: str) -> Iterator[None]:
        """Two endpoints on one host would each refuse the other's TTP links."""
        with (self.claim.folder / f"{host}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise LiveError(
                    f"another command is using TTPoE on {host}, or has attached an interface in its place"
                ) from None
            yield

    def summary(self) -> str:
        topology = self.topology
        rate_bps = topology.host_rate_bps
        planes = f" in {len(topology.planes)} planes" if len(topology.planes) > 1 else ""
        return (
            f"fabric {self.claim.name!r} is up: {topology.name} on {self.target}, "
            f"{topology.host_count} hosts at {format_rate(rate_bps)} "
            f"({rate_bps / topology.frame_bits:,.0f} frames/s), {len(topology.switches)} switches{planes}; "
            f"logs are in {self.claim.folder}"
        )

    def sent_bytes(self) -> Ints:
        """What each end has sent, shaped (cables, 2), by the kernel's count."""
        counts = _interface_bytes(self.namespace(self.topology.switches[0]))
        # End `b` is always at a switch, and has received whatever `a` sent.
        return np.array([counts[b.interface] for _, b in self.ends], dtype=np.int64)


def _interface_bytes(namespace: Namespace) -> dict[str, tuple[int, int]]:
    counts = {}
    for line in Path(f"/proc/{namespace.pid}/net/dev").read_text().splitlines()[2:]:
        name, _, columns = line.partition(":")
        received, _, _, _, _, _, _, _, sent, *_ = columns.split()
        counts[name.strip()] = int(received), int(sent)
    return counts
