"""Faults, done to a live fabric."""

import threading
from collections.abc import Sequence
from dataclasses import replace

from ttp_controller.config import ConfigError
from ttp_lab.faults import ORDERS, Busiest, Fault, FaultKind, drain_of, parts_of
from ttp_lab.live import control
from ttp_lab.live.cables import CableEnd
from ttp_lab.live.control import ControllerProcess
from ttp_lab.live.errors import LiveError
from ttp_lab.live.layout import Layout
from ttp_lab.live.rpc import NoAnswerError
from ttp_lab.live.switches import QueueLimit, Switches


class Injector:
    """A fault that is already in force, or the repair of what is whole, changes nothing."""

    def __init__(self, layout: Layout, switches: Switches, controller: ControllerProcess) -> None:
        self._layout, self._switches, self._controller = layout, switches, controller
        # With the limits that slow cables have now, which a rebooted switch must get too.
        self._plans = dict(layout.switches)
        self._stopped: set[str] = set()
        self._cut_cables: set[int] = set()
        self._gone_hosts: set[str] = set()
        self._deaths: list[str] = []
        self._lock = threading.Lock()
        self.busiest = Busiest(layout.topology, layout.sent_bytes)

    def apply(self, fault: Fault) -> Fault:
        """Gives the fault back, with the cable that BUSIEST stood for, and with its refusal if any."""
        self.deaths()
        with self._lock:
            fault = self.busiest.resolved(fault)
            if fault.refusal:
                return fault
            if fault.kind in ORDERS:
                return replace(fault, refusal=self._drain(fault))
            if fault.cable is None:
                self._apply_to_nodes(parts_of(fault, self._layout.topology))
            else:
                self._apply_to_cable(fault, fault.cable)
        return fault

    def deaths(self) -> list[str]:
        """All so far. A program that crashed or was killed counts as stopped, and can be started again."""
        with self._lock:
            for child in self._switches.children():
                if death := child.death():
                    if child.name not in self._plans:  # it served all switches
                        raise LiveError(death)
                    self._deaths.append(death)
                    self._apply_to_nodes([Fault(FaultKind.SWITCH_STOP, 0, node=child.name)])
            if self._controller.child and (death := self._controller.child.death()):
                self._deaths.append(death)
                self._controller.kill()
            return list(self._deaths)

    def _drain(self, order: Fault) -> str:
        drain = drain_of(order, self._layout.topology)
        try:
            control.ask(self._layout.claim, self._layout.topology.plane_of[drain.switch], "drain", drain)
        except (NoAnswerError, ConfigError) as error:
            return str(error)
        return ""

    def _apply_to_cable(self, fault: Fault, index: int) -> None:
        cable = self._layout.topology.cables[index]
        for end in self._layout.ends[index]:
            match fault.kind:
                case FaultKind.CABLE_ONE_WAY if end.node == fault.node:
                    end.set_loss(1.0)
                case FaultKind.CABLE_LOSSY:
                    end.set_loss(fault.loss)
                case FaultKind.CABLE_SLOW:
                    self._set_rate(end, fault.rate_bps, cable.buffer_frames)
                case FaultKind.CABLE_UP:
                    end.set_loss(cable.loss)
                    self._set_rate(end, cable.rate_bps, cable.buffer_frames)
        if fault.kind in (FaultKind.CABLE_DOWN, FaultKind.CABLE_UP):
            (self._cut_cables.add if fault.kind == FaultKind.CABLE_DOWN else self._cut_cables.discard)(index)
            self._refresh(index)

    def _apply_to_nodes(self, faults: Sequence[Fault]) -> None:
        """They are all of one kind."""
        kind, nodes = faults[0].kind, [fault.node for fault in faults]
        match kind:
            case FaultKind.SWITCH_STOP:
                for switch in (node for node in nodes if node not in self._stopped):
                    self._switches.stop(self._plans[switch])
                    self._stopped.add(switch)
            case FaultKind.SWITCH_START:
                self._switches.start([self._plans[node] for node in nodes if node in self._stopped])
                self._stopped.difference_update(nodes)
            case FaultKind.CONTROLLER_KILL:
                self._controller.kill_whichever_is_in_charge()
            case FaultKind.CONTROLLER_START:
                self._controller.start()
            case FaultKind.HOST_DOWN | FaultKind.HOST_UP:
                (host,) = nodes
                (self._gone_hosts.add if kind == FaultKind.HOST_DOWN else self._gone_hosts.discard)(host)
                for port in self._layout.topology.ports[host].values():
                    self._refresh(port.cable)

    def _refresh(self, index: int) -> None:
        """A cable is dead while it is cut, and while its host is gone."""
        a, b = self._layout.ends[index]
        is_dead = index in self._cut_cables or a.node in self._gone_hosts
        for end in (a, b):
            end.set_cut(is_dead)
        if not is_dead and a.node not in self._plans:
            a.announce()

    def _set_rate(self, end: CableEnd, rate_bps: int, buffer_frames: int) -> None:
        if end.node not in self._plans:  # a host paces itself
            return
        plan = self._plans[end.node]
        limit = QueueLimit.of(rate_bps, buffer_frames, plan.discipline)
        self._plans[end.node] = replace(plan, limits={**plan.limits, end.port: limit})
        if end.node not in self._stopped:
            self._switches.limit(plan, end.port, limit)
