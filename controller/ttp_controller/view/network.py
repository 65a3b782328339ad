"""All that the controller knows of the fabric."""

from collections.abc import Callable, Mapping, Sequence

from finsy.proto import p4r

from ttp_controller.config import ConfigError, End, Options, SwitchSpec
from ttp_controller.decisions import Decisions
from ttp_controller.discovery.cabling import Cabling
from ttp_controller.discovery.health import Sample
from ttp_controller.discovery.hosts import Hosts
from ttp_controller.discovery.liveness import RollCalls
from ttp_controller.discovery.lldp import Prober
from ttp_controller.pipeline import Pipeline
from ttp_controller.requests import Read, Request, Send
from ttp_controller.routing.planner import Planner
from ttp_controller.routing.policy import load_policy
from ttp_controller.telemetry.counters import Counters
from ttp_controller.telemetry.reports import Report
from ttp_controller.telemetry.thresholds import Thresholds
from ttp_controller.telemetry.traffic import Traffic
from ttp_controller.timing import US, Timing
from ttp_controller.view.port import Port
from ttpoe.wire import WIRE_OVERHEAD_BYTES


class View:
    """One manager for each concern. They ask things of the switches through `request`."""

    def __init__(
        self,
        switches: Sequence[SwitchSpec],
        options: Options,
        pipeline: Pipeline,
        request: Callable[[Request], None],
    ) -> None:
        _check(switches, options, pipeline)
        self.switches = {switch.name: switch for switch in switches}
        self.node_of = {name: node for node, name in enumerate(self.switches, 1)}
        """A switch's INT node id."""
        self.name_of = {node: name for name, node in self.node_of.items()}
        self.tenant_of: Mapping[End, int] = {
            end: number for number, tenant in enumerate(options.tenants, 1) for end in tenant.ports
        }
        self.options = options
        self.pipeline = pipeline
        self.timing = Timing.of(port for switch in switches for port in switch.ports.values())
        self.decisions = Decisions()
        self.prober = Prober(self.node_of, self._send)
        self.online: set[str] = set()
        self.cabling = Cabling(
            switches,
            options,
            self.timing,
            self.decisions,
            self.prober,
            self._count,
            self._count_unsent,
            self.has_hosts,
            self.online,
        )
        calls = RollCalls(self.cabling, self.online, self._send, self._count)
        self.hosts = Hosts(
            pipeline.size("hosts"), self.tenant_of, self.timing, self.decisions, self.cabling, calls
        )
        self.traffic = Traffic(self.timing)
        self.counters = Counters(pipeline)
        self.thresholds = Thresholds(options, self.decisions)
        self.planner = Planner(
            load_policy(options.routing), self.cabling, self.hosts, self.traffic, self.decisions
        )
        self._request = request
        self._metered_ns: dict[str, int] = {}
        """When each switch was last asked what all its ports have sent."""

    def has_hosts(self, end: End) -> bool:
        return end in self.tenant_of or bool(self.hosts.at.get(end))

    def hear(self, end: End, frame: bytes, frames_received: int, now_ns: int) -> str | None:
        """An LLDP frame has come in. Gives the switch that sent it, if other frames came before it."""
        hello, cabling = self.prober.decode(frame), self.cabling
        if hello is None or now_ns - hello.sent_ns > cabling.patience.oldest_ns:
            return None
        port, peer = cabling.ports.get(hello.sender), cabling.ports.get(end)
        if not port or not peer:
            if hello.sender == end:
                cabling.echoed(end[0], hello.sent_ns, now_ns)
        elif hello.entered_at is not None:
            cabling.came_through(port, peer, hello.entered_at, hello.sent_ns)
        elif port is not peer and cabling.admits(port, peer, now_ns):
            if occupied := [side.end for side in (port, peer) if self.has_hosts(side.end)]:
                for each in occupied:
                    self.hosts.contest(each, now_ns)
            else:
                crossed = cabling.heard(
                    port, peer, hello.sent_ns, (hello.frames_sent, frames_received), now_ns
                )
                self._keep_metered(port.end[0], crossed > 0, now_ns)
                return port.end[0] if crossed else None
        return None

    def observe(self, report: Report, now_ns: int) -> tuple[list[str], bool]:
        """Gives the switches that a report tells of, and whether it begins a burst."""
        cabling, hops = self.cabling, report.hops
        _, begins = self.traffic.observe(report, now_ns)
        switches = [self.name_of[hop.node] for hop in hops if hop.node in self.name_of]
        cabling.watch(switches, now_ns)
        samples, left_ns = [], now_ns - hops[-1].latency_us * US
        for hop in hops[-2::-1]:
            if port := cabling.ports.get((self.name_of.get(hop.node, ""), hop.egress_port)):
                samples.append(Sample(port, hop, left_ns))
            left_ns -= hop.latency_us * US
        base_us = max(min([hop.latency_us for hop in hops]), cabling.patience.lateness_ns // US)
        for port in cabling.health.sampled(samples, base_us, 2 * self.traffic.sample_ns, now_ns):
            self._meter(port.end[0], [port], now_ns)
        if begins:
            self.thresholds.burst_began(hops, now_ns)
        return switches, begins

    def _keep_metered(self, switch: str, is_busy: bool, now_ns: int) -> None:
        """A slow cable is told by what it sent since before its backlog, so that must have been read."""
        last_ns = self._metered_ns.get(switch)
        if last_ns is None or (is_busy and now_ns - last_ns > self.cabling.patience.check_ns // 2):
            self._metered_ns[switch] = now_ns
            ports = [self.cabling.ports[switch, number] for number in self.switches[switch].ports]
            self._meter(switch, [port for port in ports if not port.reserved], now_ns)

    def _meter(self, switch: str, ports: Sequence[Port], asked_ns: int) -> None:
        def answered(entities: Sequence[p4r.Entity], now_ns: int) -> None:
            for entity in entities:
                port, sent = (
                    self.cabling.ports[switch, entity.counter_entry.index.index],
                    entity.counter_entry.data,
                )
                wire_bytes = sent.byte_count + WIRE_OVERHEAD_BYTES * sent.packet_count
                self.cabling.changed |= self.cabling.health.sent(port, wire_bytes, asked_ns, now_ns)

        self._request(
            Read(switch, [self.pipeline.counter("port_sent", port.end[1]) for port in ports], answered)
        )

    def _send(self, end: End, frame: bytes, as_received: bool = False) -> None:
        self._request(Send(end[0], self.pipeline.packet_out(frame, end[1], as_received)))

    def _count(self, end: End, then: Callable[[int, int], None]) -> None:
        def answered(entities: Sequence[p4r.Entity], now_ns: int) -> None:
            then(entities[0].counter_entry.data.packet_count, now_ns)

        self._request(Read(end[0], [self.pipeline.counter("port_received", end[1])], answered))

    def _count_unsent(self, end: End, then: Callable[[int, int], None]) -> None:
        def answered(entities: Sequence[p4r.Entity], now_ns: int) -> None:
            frames = {
                self.pipeline.counter_name(e.counter_entry): e.counter_entry.data.packet_count
                for e in entities
            }
            then(frames["port_queued"] - frames["port_sent"], now_ns)

        counters = [self.pipeline.counter(name, end[1]) for name in ("port_queued", "port_sent")]
        self._request(Read(end[0], counters, answered))


def _check(switches: Sequence[SwitchSpec], options: Options, pipeline: Pipeline) -> None:
    if len({switch.name for switch in switches}) != len(switches):
        raise ConfigError("two switches have the same name")
    ports = {(switch.name, number): port for switch in switches for number, port in switch.ports.items()}
    if not ports:
        raise ConfigError("the controller needs at least one switch with a port")
    for (name, number), port in ports.items():
        if not 0 < number < pipeline.cpu_port:
            raise ConfigError(f"{name} has a port {number}; ports run from 1 to {pipeline.cpu_port - 1}")
        if min(port) <= 0:
            raise ConfigError(f"port {number} of {name} needs a positive rate and buffer size")
    for name, number in options.host_ports:
        if (name, number) not in ports:
            raise ConfigError(f"port {number} of {name}, which is given to hosts, doesn't exist")
    taken: set[End] = set()
    for tenant in options.tenants:
        for end in tenant.ports:
            if end not in ports or end in taken:
                problem = "belongs to another tenant" if end in taken else "doesn't exist"
                raise ConfigError(f"port {end[1]} of {end[0]}, in the tenant {tenant.name}, {problem}")
            taken.add(end)
