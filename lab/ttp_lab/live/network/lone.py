"""One switch of either target on veths whose other ends are free, for data-plane tests and benchmarks."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ttp_lab.live.network import nodes
from ttp_lab.live.network.launch import empty_network
from ttp_lab.live.switches.plan import FABRIC_MTU, LiveTarget, QueueLimit, Switches, SwitchPlan
from ttp_lab.live.system import rpc, state
from ttp_lab.live.system.namespace import Namespace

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
        rpc.call(_control_socket(self.folder), "limit", port, QueueLimit(rate_pps, depth_frames))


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
        nodes.bring_up(namespace, [*outer.values(), *inner.values()], FABRIC_MTU)
        address = f"unix:{claim.folder}/switch.sock"
        plan = SwitchPlan("switch", 1, address, "packets", inner, dict.fromkeys(inner, DEFAULT_LIMIT))
        switches.start([plan])
        pid = switches.children()[0].pid
        lone = LoneSwitch(claim.folder, namespace, address, plan.device_id, outer, claim.environment(), pid)
        with rpc.serving(_Service(lone, switches, plan), _control_socket(claim.folder)):
            yield lone


def attach(folder: Path) -> LoneSwitch:
    """The same switch, for another process."""
    lone: LoneSwitch = rpc.call(_control_socket(folder), "describe")
    return lone


@dataclass(frozen=True)
class _Service:
    lone: LoneSwitch
    switches: Switches
    plan: SwitchPlan

    def describe(self) -> LoneSwitch:
        return self.lone

    def limit(self, port: int, limit: QueueLimit) -> None:
        self.switches.limit(self.plan, port, limit)


def _control_socket(folder: Path) -> Path:
    return folder / "lone.sock"
