"""Faults, applied to a simulated fabric."""

from collections.abc import Sequence
from dataclasses import replace

from ttp_lab.faults import ORDERS, Busiest, Fault, FaultKind, drain_of, parts_of
from ttp_lab.sim.control import ControlPlane
from ttp_lab.sim.network import Network
from ttp_topologies.graph import host_mac
from ttpoe.wire import announcement


class Damage:
    """Knows what is broken. What a cable loses follows from its own faults and from those of its ends."""

    def __init__(self, network: Network, planes: Sequence[ControlPlane]) -> None:
        self._network, self._topology, self._planes = network, network.topology, planes
        self._plane_of = {name: plane for plane in planes for name in plane.devices}
        self._stopped: set[str] = set()
        self._cable_faults: dict[int, list[Fault]] = {}
        self.busiest = Busiest(self._topology, lambda: network.read_ports()["sent_bytes"])

    def apply(self, fault: Fault) -> Fault:
        """Gives the fault with a real cable in place of BUSIEST, and with its refusal if any."""
        fault = self.busiest.resolved(fault)
        if fault.refusal:
            return fault
        if fault.kind in ORDERS:
            drain = drain_of(fault, self._topology)
            return replace(fault, refusal=self._plane_of[drain.switch].drain(drain))
        for part in parts_of(fault, self._topology):
            self._change(part)
        return fault

    def _change(self, fault: Fault) -> None:
        if fault.cable is not None:
            self._change_cable(fault.cable, fault)
        elif fault.kind in (FaultKind.SWITCH_STOP, FaultKind.HOST_DOWN):
            self._stop(fault.node)
        elif fault.kind in (FaultKind.SWITCH_START, FaultKind.HOST_UP):
            self._start(fault.node)
        else:
            for plane in self._planes:
                plane.kill() if fault.kind == FaultKind.CONTROLLER_KILL else plane.start()

    def _change_cable(self, index: int, fault: Fault) -> None:
        if fault.kind == FaultKind.CABLE_UP:
            self._cable_faults.pop(index, None)
            self._network.set_rate(index, self._topology.cables[index].rate_bps)
        elif fault.kind == FaultKind.CABLE_SLOW:
            self._network.set_rate(index, fault.rate_bps)
        else:
            self._cable_faults.setdefault(index, []).append(fault)
        self._refresh(index)

    def _stop(self, node: str) -> None:
        if node in self._stopped:
            return
        self._stopped.add(node)
        if node in self._plane_of:
            self._plane_of[node].stop_switch(node)
            self._network.reboot(node)
        for port in self._topology.ports[node].values():
            self._refresh(port.cable)

    def _start(self, node: str) -> None:
        if node in self._plane_of:
            self._stop(node)
            self._network.reboot(node)  # its clock starts now
            self._plane_of[node].start_switch(node)
        self._stopped.discard(node)
        for port in self._topology.ports[node].values():
            self._refresh(port.cable)

    def _refresh(self, index: int) -> None:
        network, cable = self._network, self._topology.cables[index]
        faults = self._cable_faults.get(index, [])
        is_cut = any(fault.kind == FaultKind.CABLE_DOWN for fault in faults)
        has_carrier = not is_cut and not self._stopped & {cable.a, cable.b}
        losses = [fault.loss for fault in faults if fault.kind == FaultKind.CABLE_LOSSY]
        silenced = {fault.node for fault in faults if fault.kind == FaultKind.CABLE_ONE_WAY}
        for node, port in ((cable.a, cable.a_port), (cable.b, cable.b_port)):
            loss = [cable.loss, *losses][-1] if has_carrier and node not in silenced else 1
            network.set_loss(network.end(node, port), loss)
            if node in self._plane_of and node not in self._stopped:
                self._plane_of[node].devices[node].set_port_up(port, has_carrier)
        if has_carrier and cable.a in self._topology.host_index:
            mac = host_mac(self._topology.host_index[cable.a])
            network.send_from_host(cable.a, cable.a_port, announcement(mac))
