"""One switch of either target on veths whose other ends are free, for data-plane tests and benchmarks."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from ttp_lab.live.network import nodes
from ttp_lab.live.network.launch import empty_network
from ttp_lab.live.switches.plan import LiveTarget, QueueLimit, SwitchPlan, fabric_mtu
from ttp_lab.live.system import state
from ttp_lab.live.system.namespace import Namespace
from ttp_lab.observe import serving
from ttp_lab.observe.client import Client
from ttpoe.wire import MAX_PAYLOAD_BYTES

SOCKET = "lone.sock"
DEFAULT_LIMIT = QueueLimit(rate=0, depth_frames=64)


@dataclass(frozen=True)
class LoneSwitch:
    """`interfaces` are the free ends, in `namespace`; `address` serves P4Runtime to any namespace.

    Give `environment` to processes that you start, and they end with the switch.
    """

    folder: Path
    namespace: Namespace
    address: str
    device_id: int
    interfaces: dict[int, str]
    environment: dict[str, str]
    pid: int

    def limit_queue(self, port: int, rate_pps: int, depth_frames: int) -> None:
        """Limits each priority of the port, as BMv2 does, on both targets. A rate of 0 is unlimited."""
        Client(self.folder / SOCKET).command("limit", port=port, queue=QueueLimit(rate_pps, depth_frames))


@contextlib.contextmanager
def lone_switch(target: LiveTarget, ports: Iterable[int]) -> Iterator[LoneSwitch]:
    """A running switch with no pipeline, unlimited rates and queues of 64 frames."""
    outer = {port: f"test{port}" for port in ports}
    inner = {port: f"port{port}" for port in outer}
    with empty_network(target, state.private_name("switch")) as (claim, net, switches):
        namespace = net.switch_namespace
        for port in outer:
            namespace.run(
                "ip", "link", "add", "name", outer[port], "type", "veth", "peer", "name", inner[port]
            )
        nodes.bring_up(namespace, [*outer.values(), *inner.values()], fabric_mtu(MAX_PAYLOAD_BYTES))
        address = f"unix:{claim.folder}/switch.sock"
        plan = SwitchPlan("switch", 1, address, "packets", inner, dict.fromkeys(inner, DEFAULT_LIMIT))
        switches.start([plan])
        pid = switches.children()[0].pid
        lone = LoneSwitch(claim.folder, namespace, address, plan.device_id, outer, claim.environment(), pid)

        def describe() -> LoneSwitch:
            return lone

        def limit(port: int, queue: QueueLimit) -> None:
            switches.limit(plan, port, queue)

        with serving.in_thread(claim.folder / SOCKET, serving.routes([describe], [limit])):
            yield lone


def attach(folder: Path) -> LoneSwitch:
    """The same switch, for another process."""
    return TypeAdapter(LoneSwitch).validate_python(Client(folder / SOCKET).query("describe"))
