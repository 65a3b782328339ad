"""What faults do to a live fabric."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from ttp_input.errors import InputError
from ttp_lab import fault_state
from ttp_lab.dashboard.cable_faults import FaultHistory, kind_of
from ttp_lab.errors import LiveError, NoAnswerError
from ttp_lab.fault_state import CableState
from ttp_lab.faults import Drain, Fault, FaultKind, describe_fault
from ttp_lab.flows import Ints
from ttp_lab.live.controller import control
from ttp_lab.live.controller.control import ControllerProcess
from ttp_lab.live.network.cables import CableEnd
from ttp_lab.live.network.layout import Layout
from ttp_lab.live.switches.plan import QueueLimit, Switches
from ttp_lab.observe.injected import Broken, Injected, Injection

KEPT_INJECTIONS = 32


class Injector(fault_state.Injector):
    """It also serves several threads, and notices programs that die by themselves."""

    def __init__(self, layout: Layout, switches: Switches, controller: ControllerProcess) -> None:
        super().__init__(layout.topology, _LiveParts(layout, switches, controller))
        self._layout, self._switches, self._controller = layout, switches, controller
        self._deaths: list[str] = []
        self._lock = threading.Lock()
        self._history = FaultHistory(layout.topology)
        #: For the dashboard and `status`.
        self.injected = Injected()

    def apply(self, fault: Fault) -> Fault:
        self.deaths()
        with self._lock:
            return self._applied(fault)

    def _applied(self, fault: Fault) -> Fault:
        time_ns, topology = time.monotonic_ns(), self._layout.topology
        fault = super().apply(fault)
        changed = [topology.cables[index] for index in self._history.add(time_ns / 1e9, fault)]
        ends = [(cable.b, cable.b_port) for cable in changed]
        injection = Injection(time_ns, kind_of(fault), describe_fault(fault, topology), ends)
        # The controller itself knows what is drained.
        states = [
            (topology.cables[index], word)
            for index, word in self._history.states.items()
            if word != "drained"
        ]
        broken = [Broken((cable.a, cable.a_port), (cable.b, cable.b_port), word) for cable, word in states]
        self.injected = Injected(broken, [*self.injected.log, injection][-KEPT_INJECTIONS:])
        return fault

    def deaths(self) -> list[str]:
        """All so far. A program that crashed or was killed counts as stopped, and can be started again."""
        with self._lock:
            for child in self._switches.children():
                if death := child.death():
                    if child.name not in self._layout.switches:  # it served all switches
                        raise LiveError(death)
                    self._deaths.append(death)
                    self._applied(Fault(FaultKind.SWITCH_STOP, 0, node=child.name))
            if self._controller.child and (death := self._controller.child.death()):
                self._deaths.append(death)
                self._controller.kill()
            return list(self._deaths)


class _LiveParts:
    def __init__(self, layout: Layout, switches: Switches, controller: ControllerProcess) -> None:
        self._layout, self._switches, self._controller = layout, switches, controller
        # With the limits that slow cables have now, which a rebooted switch must get too.
        self._plans = dict(layout.switches)
        self._running = set(layout.switches)

    def sent_bytes(self) -> Ints:
        return self._layout.sent_bytes()

    def stop_switch(self, switch: str) -> None:
        self._switches.stop(self._plans[switch])
        self._running.remove(switch)

    def start_switches(self, switches: Sequence[str]) -> None:
        self._switches.start([self._plans[switch] for switch in switches])
        self._running.update(switches)

    def set_cable(self, index: int, before: CableState, after: CableState) -> None:
        ends = self._layout.ends[index]
        for end, old_loss, loss in zip(ends, before.losses, after.losses, strict=True):
            if loss != old_loss:
                end.set_loss(loss)
            if after.rate_bps != before.rate_bps:
                self._set_rate(end, after.rate_bps, self._layout.topology.cables[index].buffer_frames)
            if after.has_carrier != before.has_carrier:
                end.set_cut(not after.has_carrier)
        if after.has_carrier and ends[0].node not in self._plans:
            ends[0].announce()

    def has_controller(self) -> bool:
        return bool(self._controller.child or self._controller.pid_in_charge())

    def kill_controller(self) -> None:
        self._controller.kill_whichever_is_in_charge()

    def start_controller(self) -> None:
        self._controller.start()

    def drain(self, drain: Drain) -> str:
        plane = self._layout.topology.plane_of[drain.switch]
        try:
            control.in_charge(self._layout.claim, plane).command("drain_port", drain=drain)
        except (NoAnswerError, InputError) as error:
            return str(error)
        return ""

    def _set_rate(self, end: CableEnd, rate_bps: int, buffer_frames: int) -> None:
        if end.node not in self._plans:  # a host paces itself
            return
        plan = self._plans[end.node]
        limit = QueueLimit.of(rate_bps, buffer_frames, plan.discipline, self._layout.topology.frame_bits)
        self._plans[end.node] = replace(plan, limits={**plan.limits, end.port: limit})
        if end.node in self._running:
            self._switches.limit(plan, end.port, limit)
