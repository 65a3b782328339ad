"""All that the controller knows of the fabric. Discovery and reports fill it; routing only reads it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ttp_controller.config import ConfigError, End, Options, SwitchSpec
from ttp_controller.decisions import Decisions
from ttp_controller.pipeline import Pipeline
from ttp_controller.telemetry.counters import Counters
from ttp_controller.telemetry.reports import Report
from ttp_controller.telemetry.thresholds import Thresholds
from ttp_controller.telemetry.traffic import Traffic
from ttp_controller.timing import Timing
from ttp_controller.view.cabling import Cabling
from ttp_controller.view.hosts import HostChanges, Hosts
from ttp_controller.view.timeouts import Timeouts


class Changes(NamedTuple):
    """What is new in the view since the last decision."""

    cables: bool
    """Or the routing, which also bears on every path."""
    hosts: HostChanges
    thresholds: bool


class View:
    def __init__(self, switches: Sequence[SwitchSpec], options: Options, pipeline: Pipeline) -> None:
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
        self.timeouts = Timeouts(self.timing)
        self.decisions = Decisions()
        self.online: set[str] = set()
        self.cabling = Cabling(switches, options)
        self.hosts = Hosts(self.tenant_of)
        self.traffic = Traffic(self.timing)
        self.counters = Counters(pipeline)
        self.thresholds = Thresholds(options, self.decisions)
        self._taken = self.cabling.revision, options, self.thresholds.shallow

    @property
    def has_changes(self) -> bool:
        return self.hosts.has_changes or self._is_recabled() or self.thresholds.shallow != self._taken[2]

    def take_changes(self) -> Changes:
        shallow = self.thresholds.shallow
        changes = Changes(self._is_recabled(), self.hosts.take_changes(), shallow != self._taken[2])
        self._taken = self.cabling.revision, self.options, shallow
        return changes

    def observe(self, report: Report, now_ns: int) -> bool:
        """Returns whether the report begins a burst."""
        begins = self.traffic.observe(report, self.options.adaptive, now_ns)
        if begins:
            self.thresholds.burst_began(report.hops, now_ns)
        return begins

    def _is_recabled(self) -> bool:
        return self.cabling.revision != self._taken[0] or self.options is not self._taken[1]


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
