"""A simulated fabric that Python can boot, run, feed and break."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ttp_p4
from ttp_controller.core import Controller
from ttp_lab.fault_state import Injector
from ttp_lab.faults import Fault, describe_fault
from ttp_lab.flows import PS_PER_S, Flows
from ttp_lab.results.measurements import Event, FrameCounts, LaneCounts
from ttp_lab.results.readings import event_of, moves_in
from ttp_lab.scenario import controller_config
from ttp_lab.scenario.link_layer import has_link_layer
from ttp_lab.scenario.model import Scenario, Transfer
from ttp_lab.sim.control import ControlPlane
from ttp_lab.sim.injector import SimParts
from ttp_lab.sim.network import Network, Tapped
from ttp_lab.sim.timeline import Timeline
from ttp_lab.sim.traffic import Traffic
from ttp_switch.p4runtime.device import Device
from ttp_switch.p4runtime.schema import Schema
from ttp_switch.p4runtime.translation import with_program_widths
from ttp_topologies.graph import Topology
from ttpoe.nic import Counters
from ttpoe.wire import announcement

if TYPE_CHECKING:
    from ttp_lab.sim.any_order.traffic import AnyOrderHosts
    from ttp_lab.sim.link_layer.deadlock import DeadlockWatch
    from ttp_lab.sim.link_layer.layer import LinkLayer

_BOOT_LIMIT_S = 60
_NICS_AT_ONCE = 128


class SimFabric:
    """It starts cold: the switches are empty, and the controller knows only their ports.

    `SimFabric.booted(fat_tree(4), routing="ecmp")` gives one that is ready for traffic.
    """

    def __init__(self, scenario: Scenario, only_own_flows: bool = False) -> None:
        """With `only_own_flows` its NICs have room for the scenario's flows, so connect no others."""
        self.scenario, self.topology = scenario, scenario.topology
        self.program = ttp_p4.load(Path(scenario.program) if scenario.program else None)
        self.network = Network(scenario, self.program, only_own_flows)
        self.timeline = Timeline(self.network)
        self.planes = self._control_planes()
        self.link_layer: LinkLayer | None = None
        self._any_order: AnyOrderHosts | None = None
        self._watch: DeadlockWatch | None = None
        if has_link_layer(scenario) or scenario.receiver == "any-order":
            self._add_link_layer()
        self.injector = Injector(self.topology, SimParts(self.network, self.planes, self.link_layer))
        self._round_s = max(scenario.control_delay_s, 1e-3)
        self.applied: tuple[Fault, ...] = ()
        self._faults: list[tuple[int, Fault]] = []
        self._counted = -1, Counters()  # when, and what
        self._traffic: list[Traffic] = []  # frames and NICs may still point into earlier ones

    @classmethod
    def booted(cls, topology: Topology, **settings: Any) -> "SimFabric":
        """`settings` are a Scenario's."""
        fabric = cls(Scenario(topology, Flows.of([], [], []), **settings))
        if not fabric.boot():
            raise TimeoutError("the controller did not find all hosts")
        return fabric

    def _add_link_layer(self) -> None:
        """The any-order transport runs in its hosts' loop too. Other runs load none of this."""
        from ttp_lab.sim.any_order import host, traffic
        from ttp_lab.sim.link_layer import deadlock, layer, ttp

        if self.scenario.receiver == "any-order":
            self._any_order = traffic.AnyOrderHosts(self.network)
            self.link_layer = layer.LinkLayer(self.network, host.transport, self._any_order.records)
        else:
            self.link_layer = layer.LinkLayer(self.network, ttp.transport)
        if self.link_layer.is_lossless:
            self._watch = deadlock.DeadlockWatch(self.network, self.timeline, self.link_layer)

    def _control_planes(self) -> list[ControlPlane]:
        compiled = self.network.switches[self.topology.switches[0]].pipeline.program
        schema = Schema(with_program_widths(self.program.p4info, compiled))

        def control(plane: int) -> ControlPlane:
            specs = controller_config.switch_specs(self.topology, str, plane)
            make = partial(Controller, specs, self.program, controller_config.options(self.scenario, plane))
            return ControlPlane(self.network, self.timeline, schema, make)

        return [control(plane) for plane in self.topology.planes]

    @property
    def now_s(self) -> float:
        return self.network.now_ps / PS_PER_S

    @property
    def controller(self) -> Controller:
        """The first plane's. What you ask of it goes out when time next passes."""
        return self.planes[0].controller

    @property
    def devices(self) -> dict[str, Device]:
        """The switches that run. `device.switch` is the switch itself."""
        return {name: device for plane in self.planes for name, device in plane.devices.items()}

    def run_until(self, is_done: Callable[[], bool], limit_s: float) -> bool:
        """Whether it came true in time. It is asked when the engine pauses, so it may be noticed late."""
        for plane in self.planes:
            if plane.is_alive:
                plane.dispatch(self.network.now_ps)
        return self.timeline.run(self.network.now_ps + round(limit_s * PS_PER_S), is_done)

    def run_for(self, seconds: float) -> None:
        self.run_until(lambda: False, seconds)

    def boot(self) -> bool:
        """Run until the controller has found the cables and all hosts, and has programmed the switches.

        No result counts the boot's time, so the controller is not charged for it.
        """
        for plane in self.planes:
            plane.is_free_of_cost = True
        try:
            return self._discover()
        finally:
            for plane in self.planes:
                plane.is_free_of_cost = False

    def _discover(self) -> bool:
        while self.now_s < _BOOT_LIMIT_S:
            unknown = self._unknown_hosts()
            if not unknown and self.is_settled:
                return True
            for host, port in unknown:
                self.send(self.topology.hosts[host], announcement(self.topology.mac_of(host, port)), port)
            self.run_for(max(2 * self._round_s, self.now_s / 8))
        return False

    def _unknown_hosts(self) -> list[tuple[int, int]]:
        return [
            (host, port)
            for number, plane in enumerate(self.planes, 1)
            for port in self.topology.ports_in(number)
            for host in range(self.topology.host_count)
            if self.topology.mac_of(host, port) not in plane.controller.view.hosts.by_mac
        ]

    @property
    def is_settled(self) -> bool:
        """Whether the switches hold all that the controllers want them to."""
        return all(plane.controller.ready for plane in self.planes)

    def declare(self, jobs: Mapping[str, Sequence[Sequence[Transfer]]]) -> None:
        """Tell the controllers of some jobs' phases, and run until their placements are written."""
        for number, plane in enumerate(self.planes, 1):
            for job, phases in jobs.items():
                own = controller_config.by_mac(phases, self.topology, number)
                plane.controller.declare(job, own, self.network.now_ps // 1000)
        limit_s = self.now_s + _BOOT_LIMIT_S
        while not self.is_settled and self.now_s < limit_s:
            self.run_for(self._round_s)

    def send(self, host: str, frame: bytes, port: int = 1) -> None:
        """Put a raw frame on a host's cable."""
        self.network.send_from_host(host, port, frame)

    def watch(self, node: str, port: int, absorb: bool = False) -> list[Tapped]:
        """A list that grows by each frame that gets to this port. With `absorb`, the node sees none."""
        far = self.topology.ports[node][port]
        end, frames = self.network.end(far.peer, far.peer_port), list[Tapped]()
        self.network.tap(end, absorb)
        self.timeline.listen(end, frames.append)
        return frames

    def apply(self, fault: Fault) -> None:
        """Now, whatever time the fault names."""
        self.applied += (self.injector.apply(fault),)
        self._faults.append((self.network.now_ps, self.applied[-1]))

    def connect(self, flows: Flows) -> Traffic:
        """Open the TTP links of some flows, which replace earlier ones. A scenario's bring its jobs."""
        make = self._any_order.traffic if self._any_order else Traffic
        traffic = make(self.network, flows, self.scenario.jobs if flows is self.scenario.flows else ())
        self._traffic.append(traffic)
        traffic.open_links()
        step_s = self.network.nics[self.topology.hosts[0], 1].settings.base_rtt_ns * 1e-9
        while traffic.is_opening:
            self.run_for(step_s)
            step_s *= 1.5
        return traffic

    def run_step(self, traffic: Traffic, limit_s: float = 60) -> bool:
        """Start the flows, and run until each has ended or failed. Whether that happened in time."""
        self.start_step(traffic)
        return (
            self.run_until(lambda: not traffic.is_running or bool(self.deadlock), limit_s)
            and not self.deadlock
        )

    def start_step(self, traffic: Traffic) -> None:
        """Start the flows, and watch for a deadlock while they run."""
        traffic.start_step()
        if self._watch:
            self._watch.start(lambda: traffic.is_running)

    @property
    def deadlock(self) -> str | None:
        """Once flow control has one: the cables that wait for each other."""
        return self._watch.found if self._watch else None

    def take_events(self, origin_ps: int = 0) -> list[Event]:
        """The faults and the controller's decisions since the last call."""
        faults, self._faults = self._faults, []
        events = [
            Event((time_ps - origin_ps) / PS_PER_S, "fault", describe_fault(fault, self.topology))
            for time_ps, fault in faults
        ]
        for plane in self.planes:
            events += [event_of(decision, origin_ps / 1000) for decision in plane.take_decisions()]
        return sorted(events, key=lambda event: event.time_s)

    def _totals(self) -> Counters:
        if self._any_order:
            return self._any_order.totals()
        if self._counted[0] != self.network.now_ps:
            tables = [nic.links for nic in self.network.nics.values()]
            sums = (
                Counters.of(*tables[at : at + _NICS_AT_ONCE]) for at in range(0, len(tables), _NICS_AT_ONCE)
            )
            self._counted = self.network.now_ps, sum(sums, Counters())
        return self._counted[1]

    def lane_counts(self) -> LaneCounts:
        totals = self._totals()
        return LaneCounts(totals.used_lanes, totals.lane_failures)

    def frame_counts(self) -> FrameCounts:
        totals = self._totals()
        trimmed = self.network.event_counts()[self.program.constants("Event")["TRIMMED"]]
        return FrameCounts(
            delivered=totals.delivered_frames,
            dropped=self.network.dropped_payloads() + trimmed,
            replayed=totals.replayed_frames,
            reordered=totals.reordered_frames,
            marked=totals.marked_frames,
        )

    def moves(self) -> int:
        return moves_in(self.network.event_counts(), self.program)
