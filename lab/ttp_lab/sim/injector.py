"""What faults do to a simulated fabric."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

from ttp_lab.fault_state import CableState
from ttp_lab.faults import Drain
from ttp_lab.flows import Ints
from ttp_lab.sim.control import ControlPlane
from ttp_lab.sim.network import Network
from ttpoe.wire import announcement

if TYPE_CHECKING:
    from ttp_lab.sim.link_layer.layer import LinkLayer


class SimParts:
    def __init__(
        self, network: Network, planes: Sequence[ControlPlane], link_layer: "LinkLayer | None"
    ) -> None:
        self._link_layer = link_layer
        self._network, self._topology, self._planes = network, network.topology, planes
        self._plane_of = {name: plane for plane in planes for name in plane.devices}

    def sent_bytes(self) -> Ints:
        return self._network.read_ports()["sent_bytes"]

    def stop_switch(self, switch: str) -> None:
        self._plane_of[switch].stop_switch(switch)
        self._reboot(switch)

    def _reboot(self, switch: str) -> None:
        with self._link_layer.rebooting(switch) if self._link_layer else nullcontext():
            self._network.reboot(switch)

    def start_switches(self, switches: Sequence[str]) -> None:
        for switch in switches:
            self._reboot(switch)  # its clock starts now
            self._plane_of[switch].start_switch(switch)

    def set_cable(self, index: int, before: CableState, after: CableState) -> None:
        network, cable = self._network, self._topology.cables[index]
        if after.rate_bps != before.rate_bps:
            network.set_rate(index, after.rate_bps)
        for node, port, loss in zip(
            (cable.a, cable.b), (cable.a_port, cable.b_port), after.losses, strict=True
        ):
            network.set_loss(network.end(node, port), loss if after.has_carrier else 1)
            if self._link_layer:
                self._link_layer.set_signal(network.end(node, port), after.has_carrier)
            if node in self._plane_of and (device := self._plane_of[node].devices.get(node)):
                device.set_port_up(port, after.has_carrier)
        if after.has_carrier and cable.a in self._topology.host_index:
            mac = self._topology.mac_of(self._topology.host_index[cable.a], cable.a_port)
            network.send_from_host(cable.a, cable.a_port, announcement(mac))

    def has_controller(self) -> bool:
        return any(plane.is_alive for plane in self._planes)

    def kill_controller(self) -> None:
        for plane in self._planes:
            plane.kill()

    def start_controller(self) -> None:
        for plane in self._planes:
            plane.start()

    def drain(self, drain: Drain) -> str:
        return self._plane_of[drain.switch].drain(drain)
